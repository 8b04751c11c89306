"""The error with which a linear fit predicts rows that it has not seen.

Fitted without a row, it would miss that row by e/(1 - h), for its residual e and leverage h. So one pass gives the sum
of the squared misses (PRESS), with no refits. Each miss is measured in y's own units, whatever function of y is fitted.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from squarely.inference.estimates import is_quadratic
from squarely.inference.fitted import Fitted
from squarely.inference.scales.original import has_own_units, has_positive_roots
from squarely.inference.scales.squares import as_measured
from squarely.kernels.lanes import Array
from squarely.models.expressions.inverse import undone
from squarely.noise.base import Observed
from squarely.solvers.absorbed.curve import AbsorbedCurve
from squarely.solvers.linear.basis import basis_of, pieces, sparse_basis
from squarely.solvers.solution import Solution, norm

MOST_ROWS = 10**6  # With more, the error is all but the residual SD, and the pass would cost more than the fit.
MOST_PRODUCTS = 10**10  # rows times coefficients squared, which is about a second's work
_NO_ROOM = 1e-10  # A leverage this near 1 is 1 but for rounding.


class LeftOut(NamedTuple):
    rmse: float = math.nan
    reason: str | None = None  # why there is none


class _Sums(NamedTuple):
    weight: float
    length: float  # of the weighted misses
    leverage: float  # the greatest


def _why_none(fitted: Fitted) -> str | None:
    solution, model, noise = fitted.solution, fitted.solution.problem.model, fitted.solution.problem.noise
    obstacles = {
        "it has several responses": model.responses,
        "it absorbs several factors": len(model.absorbed) > 1,
        "its weights follow the fit": noise.follows_curve,
        "it is not linear in its parameters, or has bounds": not is_quadratic(solution.problem) or model.bounds,
        "its method or its errors tie the rows together": not (
            solution.method.is_least_squares and noise.rows_separate
        ),
        "it was saved without its rows": not fitted.has_rows,
        "the table is too large": solution.n > MOST_ROWS or solution.n * len(solution.params) ** 2 > MOST_PRODUCTS,
    }
    if reason := next((words for words, applies in obstacles.items() if applies), None):
        return reason
    return None if model.response.op == "column" or has_own_units(fitted) else f"{model.measured} cannot be recovered"


def _leverages(solution: Solution, observed: Observed) -> Array:
    """The weighted columns are orthonormal in the curve's coordinates, so a row's leverage is its squared length."""
    if sparse := sparse_basis(solution.curve, observed.rows):
        return sparse.scaled(observed.roots).lengths() ** 2
    parts = pieces(observed.rows.size, len(solution.params))
    bases = (basis_of(solution.curve, part.rows).scaled(part.roots) for part in map(observed.take, parts))
    leverages = np.concatenate([basis.lengths() for basis in bases]) ** 2
    if isinstance(solution.curve, AbsorbedCurve):  # Each row also has its share of its level's mean.
        leverages += observed.roots**2 * solution.curve.variance_of_means(observed.rows)
    return leverages


@np.errstate(all="ignore")
def _of_batch(solution: Solution, positive: bool, observed: Observed) -> _Sums:
    if not observed.rows.size:
        return _Sums(0.0, 0.0, 0.0)
    model, leverages = solution.problem.model, _leverages(solution, observed)
    misses = solution.residuals(observed) / (1 - leverages)
    if model.response.op != "column":
        guesses = undone(model.response, model.measured, observed.y.high - misses, observed.rows, positive)
        observed = as_measured(model, observed)
        misses = observed.y.high - guesses
    return _Sums(np.sum(observed.roots**2), norm(observed.whiten(misses)), leverages.max())


def _combined(parts: list[_Sums]) -> _Sums:
    weights, lengths, leverages = np.array(parts).T
    return _Sums(weights.sum(), norm(lengths), leverages.max())


def leave_one_out(fitted: Fitted) -> LeftOut:
    """Return the root of the mean squared miss, with the fit's weights."""
    if reason := _why_none(fitted):
        return LeftOut(reason=reason)
    sums = fitted.dataset.reduce(partial(_of_batch, fitted.solution, has_positive_roots(fitted)), _combined)
    if not sums.leverage < 1 - _NO_ROOM:
        return LeftOut(reason="one row alone decides a coefficient")
    rmse = float(sums.length / math.sqrt(sums.weight))
    return LeftOut(rmse) if math.isfinite(rmse) else LeftOut(reason="a prediction has no value in y's own units")
