"""Wald's statistic: g' inverse(G V G') g, for restrictions with values g and slopes G, and a covariance V.

A linear fit's restrictions are first rewritten in the coefficients of its shifted columns, which are known to twice
precision and have a well-conditioned covariance. No digits are then lost, however far x is from zero.
"""

import math
from collections import defaultdict
from decimal import Decimal

import numpy as np

from squarely.inference import estimates
from squarely.inference.hypotheses.algebra import Echelon, Point, Tangent
from squarely.kernels.lanes import Array
from squarely.kernels.linear.solve import COEFFICIENT
from squarely.kernels.linear.state import SCALE, SHIFT
from squarely.models.expressions.tree import Node
from squarely.solvers.linear.curve import LinearCurve
from squarely.solvers.solution import Solution, norm

_SINGULAR = 1e-7  # A sandwich's root is of a matrix of floats, so it has only half their digits.

Combinations = dict[str, dict[str, Decimal]]


def _expansion(curve: LinearCurve, names: tuple[str, ...]) -> Combinations:
    """Write each parameter in the shifted columns' coefficients, which go by the same names: the binomial theorem."""
    terms, first = curve.terms, int(curve.terms.intercept)
    found: Combinations = {name: {} for name in names} | ({names[0]: {names[0]: Decimal(1)}} if first else {})
    for v, degree in enumerate(terms.degrees, 1):
        shift, scale = Decimal(curve.frame[SHIFT, v]), Decimal(curve.frame[SCALE, v])
        powers = [names[0], *names[first : first + degree]]
        for k in range(1, degree + 1):
            found[powers[k]][powers[k]] = scale**k
            for m in range(k if shift else 0):
                found[powers[m]][powers[k]] = scale**k * math.comb(k, m) * (-shift) ** (k - m)
        first += degree
    factors = terms.factors or [1.0] * len(names)
    return {name: {k: c / Decimal(f) for k, c in found[name].items()} for name, f in zip(names, factors)}


def _shifted_curve(solution: Solution) -> LinearCurve | None:
    """Return a linear fit's curve, unless the fit is exact: then its reported values are free of rounding."""
    return solution.curve if isinstance(solution.curve, LinearCurve) and solution.sigma > 0 else None


def precise_estimates(solution: Solution) -> Point:
    names = solution.problem.model.free
    if not (curve := _shifted_curve(solution)):
        return dict(zip(names, map(Decimal, solution.params.tolist())))
    terms, y = curve.terms, len(curve.terms.degrees) + 1
    highs, lows = curve.frame[COEFFICIENT:, 1 - terms.intercept : -1].tolist()
    unit = 1 / Decimal(curve.frame[SCALE, y])
    shifted = {name: (Decimal(high) + Decimal(low)) * unit for name, high, low in zip(names, highs, lows)}
    shifted[names[0]] += Decimal(curve.frame[SHIFT, y]) if terms.intercept else 0
    return {
        name: sum((c * shifted[k] for k, c in parts.items()), Decimal())
        for name, parts in _expansion(curve, names).items()
    }


def _in_shifted(tangent: Tangent, expansion: Combinations) -> Tangent:
    slopes: dict[str, Decimal] = defaultdict(Decimal)
    for name, slope in tangent.slopes.items():
        for other, c in expansion[name].items():
            slopes[other] += slope * c
    return tangent._replace(slopes={name: slope for name, slope in slopes.items() if slope})


def _gaps_and_changes(solution: Solution, tangents: list[Tangent]) -> tuple[Array, Array]:
    """Return equivalent restrictions' values, and a column for each of its change for a step in each coordinate."""
    names = solution.problem.model.free
    if curve := _shifted_curve(solution):
        expansion = _expansion(curve, names)
        tangents, columns = [_in_shifted(each, expansion) for each in tangents], dict(zip(names, curve.whitening.T))
    else:
        columns = estimates.root_columns(solution, [name for each in tangents for name in each.slopes])
    rows = Echelon(tangents, rounding=Decimal()).rows
    gaps = [float(row.gap / row.slopes[pivot]) for pivot, row in rows.items()]
    changes = [
        sum(columns[name] * float(slope / row.slopes[pivot]) for name, slope in row.slopes.items())
        for pivot, row in rows.items()
    ]
    return np.array(gaps), np.array(changes).T


def changes_in(solution: Solution, restrictions: list[Node], point: Point) -> Array:
    """Return a column for each restriction, of its change for a step in each of the curve's coordinates."""
    return _gaps_and_changes(solution, [Tangent.of(tree, point) for tree in restrictions])[1]


@np.errstate(all="ignore")
def standardised(gaps: Array, changes: Array, mix: float | Array) -> Array:
    """Return each restriction's gap in standard errors, given those before it. All are NaN if they cannot be judged.

    The squares of the first k add up to Wald's statistic for the first k restrictions.
    """
    from scipy.linalg import solve_triangular

    lengths = norm(changes, axis=0)
    if not (np.isfinite(changes := changes / lengths).all() and np.isfinite(mix).all()):
        return np.full(len(gaps), np.nan)
    if not isinstance(mix, np.ndarray):
        return solve_triangular(np.linalg.qr(changes, "r"), gaps / lengths, "T") / mix
    q, r = np.linalg.qr(changes)
    root = np.linalg.qr(mix @ q, "r")
    sizes = np.linalg.svd(root, compute_uv=False)
    if not sizes[-1] > _SINGULAR * sizes[0]:
        return np.full(len(gaps), np.nan)
    return solve_triangular(root, solve_triangular(r, gaps / lengths, "T"), "T")


@np.errstate(all="ignore")
def wald_statistic(solution: Solution, restrictions: list[Node], point: Point) -> float:
    """Return the statistic on the scale of chi-square. It is NaN if the covariance cannot judge the restrictions."""
    tangents, mix = [Tangent.of(tree, point) for tree in restrictions], solution.uncertainty.mix
    errors = estimates.errors(solution)
    if any(math.isnan(errors[name]) for tangent in tangents for name in tangent.slopes):
        return math.nan
    if not np.any(mix):
        return math.nan if all(tangent.is_met for tangent in tangents) else math.inf
    gaps, changes = _gaps_and_changes(solution, tangents)
    return math.nan if len(gaps) < len(restrictions) else float(norm(standardised(gaps, changes, mix)) ** 2)
