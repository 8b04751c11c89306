"""`bs` and `ns`: regression splines, with the columns that R's splines package gives.

Each column is a tree that finds the stretch between knots which x is in, and evaluates that stretch's polynomial.
Beyond the boundary knots, `bs` continues its end polynomials and `ns` goes straight on.
"""

import math
from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from squarely.kernels.lanes import Array
from squarely.models.expressions.tree import ZERO, Node, call, minus, number, plus, times
from squarely.models.formula.bases import Basis
from squarely.models.formula.calls import Piece
from squarely.models.formula.context import Context

MAX_COLUMNS, MAX_SPLINE_DEGREE = 200, 10
_CUBIC = 3
_NUDGE = 1 / 8  # of the way to the next knot, as in R


def _boundary(given: Mapping[str, Piece], values: Array) -> tuple[float, float]:
    if "Boundary.knots" not in given:
        return float(values.min()), float(values.max())
    if len(ends := sorted(given["Boundary.knots"].numbers())) != 2 or ends[0] == ends[1]:
        raise given["Boundary.knots"].fail("Boundary.knots takes two different numbers, as in c(0, 10)")
    return ends[0], ends[1]


def _at_quantiles(df: Piece, values: Array, count: int, low: float, high: float) -> Array:
    """Place knots at quantiles. Ties can put some on the boundary, and those move a little way in."""
    if not len(inside := values[(values >= low) & (values <= high)]):
        raise df.fail("No value lies between the boundary knots. Widen them")
    knots = np.quantile(inside, np.linspace(0, 1, count + 2)[1:-1])
    for end in (low, high):
        if (on_end := knots == end).any():
            if on_end.all():
                raise df.fail(f"So many values are {end:g} that every knot falls there. Give knots=c(...) instead")
            others = knots[~on_end]
            knots[on_end] += (others[np.abs(others - end).argmin()] - end) * _NUDGE
    return knots


def _knots(given: Mapping[str, Piece], values: Array, degree: int, least_df: int) -> Array:
    """Return all the knots, with those of the boundary repeated. `least_df` is the columns with no inner knot."""
    low, high = _boundary(given, values)
    inner = np.empty(0)
    if "knots" in given:
        inner = np.sort(given["knots"].numbers())
        if inner[0] <= low or inner[-1] >= high or len(inner) > MAX_COLUMNS:
            raise given["knots"].fail(
                f"Give up to {MAX_COLUMNS} knots between the boundary knots, {low:g} and {high:g}; "
                "or move those with Boundary.knots=c(low, high)"
            )
    elif "df" in given:
        inner = _at_quantiles(given["df"], values, given["df"].whole(least_df, MAX_COLUMNS) - least_df, low, high)
    return np.concatenate([[low] * (degree + 1), inner, [high] * (degree + 1)])


def _taylor(knots: Array, degree: int, at: Array) -> Array:
    """Return each B-spline's polynomial about some points, indexed by point, power and spline."""
    from scipy.interpolate import BSpline

    splines = BSpline(knots, np.eye(len(knots) - degree - 1), degree)
    return np.stack([splines(at, k) / math.factorial(k) for k in range(degree + 1)], axis=1)


def _piecewise(x: Node, pieces: Sequence[tuple[float, Node]]) -> Node:
    """Choose by bisection among trees, each with the x at which it starts. The first has no lower limit."""
    if not (half := len(pieces) // 2):
        return pieces[0][1]
    is_below = call("<", x, number(pieces[half][0]))
    return call("if", is_below, _piecewise(x, pieces[:half]), _piecewise(x, pieces[half:]))


def _column(x: Node, origins: Array, polynomials: Array) -> Node:
    pieces: list[tuple[float, Node]] = []
    for origin, coefficients in zip(origins.tolist(), polynomials):
        step = minus(x, number(origin))
        tree = reduce(lambda inner, c: plus(number(c), times(step, inner)), coefficients[::-1].tolist(), ZERO)
        if not pieces or tree != pieces[-1][1]:
            pieces.append((origin, tree))
    return _piecewise(x, pieces)


def _basis(call: Piece, x: Node, origins: Array, polynomials: Array) -> Basis:
    return Basis.numbered(call.label, [_column(x, origins, own) for own in polynomials.transpose(2, 0, 1)])


def bs(call: Piece, context: Context) -> Basis:
    given = call.arguments(["x", "df", "knots", "degree", "intercept", "Boundary.knots"])
    degree = given["degree"].whole(1, MAX_SPLINE_DEGREE) if "degree" in given else _CUBIC
    intercept = "intercept" in given and given["intercept"].truth()
    x, values = context.values(given["x"])
    knots = _knots(given, values, degree, degree + intercept)
    origins = np.unique(knots)[:-1]
    return _basis(call, x, origins, _taylor(knots, degree, origins)[:, :, 1 - intercept :])


def ns(call: Piece, context: Context) -> Basis:
    given = call.arguments(["x", "df", "knots", "intercept", "Boundary.knots"])
    intercept = "intercept" in given and given["intercept"].truth()
    x, values = context.values(given["x"])
    knots = _knots(given, values, _CUBIC, 1 + intercept)
    origins = np.concatenate([knots[:1], np.unique(knots)])  # The first and the last are of the straight ends.
    polynomials = _taylor(knots, _CUBIC, origins)[:, :, 1 - intercept :]
    # Keep the combinations with no curvature at either end. Householder's reflections choose the same ones as R.
    straight = np.linalg.qr(polynomials[[0, -1], 2].T + 0.0, mode="complete")[0][:, 2:]
    polynomials = polynomials @ straight
    polynomials[[0, -1], 2:] = 0
    return _basis(call, x, origins, polynomials)
