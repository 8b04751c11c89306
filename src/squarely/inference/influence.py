"""How much each row pulls on the fit."""

from typing import Any

import numpy as np

from squarely.errors import FitError
from squarely.inference.responses.parts import response_column
from squarely.inference.sample import linearised, weighted_residuals
from squarely.kernels.lanes import Array
from squarely.noise.base import Observed
from squarely.solvers.linear.basis import sparse_basis
from squarely.solvers.linear.sums import solve_observed
from squarely.solvers.solution import Solution
from squarely.table.rows import FILE_STEP

_WELL_SPREAD = 1e-4  # Eigenvalues of X'X within this ratio lose at most four digits.
_SPANNED = 1e-10  # A singular value below this share of the largest is rounding error.
_WHOLE_LEVERAGE = 1 - 1e-13  # 1, but for rounding
_REFITS = 3  # Few rows can each hold nearly all of the residuals.
_CANCELLING = 1 - 1e-4  # Where a squared residual is this share of df, df less it has lost four digits.


def orthonormal(columns: Array) -> Array:
    """Return an orthonormal basis of the columns, without any direction that they barely span."""
    lengths = np.abs(columns).max(axis=0, initial=0)
    columns = columns[:, lengths > 0] / lengths[lengths > 0]
    values, vectors = np.linalg.eigh(columns.T @ columns)
    if len(values) and values[0] > _WELL_SPREAD * values[-1]:  # nearly always, and far quicker than the SVD
        return columns @ (vectors / np.sqrt(values))
    left, values, _ = np.linalg.svd(columns, full_matrices=False)
    return left[:, values > _SPANNED * values.max(initial=0)]


def weighted_basis(solution: Solution, observed: Observed) -> Array:
    if solution.problem.model.absorbed:
        raise FitError(
            "Leverage, and all that follows from it, is not worked out with absorbed factors. "
            "Use `residuals` and `plot`; or, if it has few levels, write the factor before |, as in y ~ x + C(firm)."
        )
    observed = linearised(solution, observed)
    return observed.noise.decorrelate(observed, solution.curve.basis(observed.rows))


def leverages(solution: Solution, observed: Observed) -> Array:
    """Return the diagonal of the hat matrix. Of a sample of the rows, it is on the scale of them all."""
    is_orthonormal = solution.estimates.effects is not None and not solution.problem.noise.follows_curve
    if is_orthonormal and (sparse := sparse_basis(solution.curve, observed.rows)):
        return sparse.scaled(observed.roots).lengths() ** 2
    basis = orthonormal(weighted_basis(solution, observed))
    return np.einsum("ij,ij->i", basis, basis) * (observed.rows.size / solution.n)


@np.errstate(all="ignore")
def influence(solution: Solution, observed: Observed) -> dict[str, Any]:
    """Return R's hatvalues, rstandard, rstudent and cooks.distance. A curve is taken as linear near its fit."""
    leverage, df = leverages(solution, observed), solution.df
    leverage[leverage > _WHOLE_LEVERAGE] = 1
    scaled = weighted_residuals(solution, observed) / (solution.sigma or np.nan)
    student = standard = np.where(leverage < 1, scaled / np.sqrt(1 - leverage), np.nan)
    if not solution.method.is_resistant:  # A robust scale does not depend on the row, so nothing is left out of it.
        student = standard * np.sqrt((df - 1) / np.maximum(df - standard**2, 0))
    if solution.method.is_least_squares and solution.problem.model.terms and df > 1 and solution.n == len(leverage):
        for i in np.flatnonzero(standard**2 > df * _CANCELLING)[:_REFITS]:
            student[i] = _studentised_by_refit(solution, observed, i, leverage[i])
    return {
        "row": observed.rows.number_array() % FILE_STEP,
        **response_column(solution.problem.model, observed.rows),
        "leverage": leverage,
        "standardized": standard,
        "studentized": student,
        "cooks_distance": standard**2 * leverage / (1 - leverage) / len(solution.params),
    }


def _studentised_by_refit(solution: Solution, observed: Observed, i: int, leverage: float) -> float:
    others = solve_observed(solution.problem, observed.take(np.delete(np.arange(solution.n), i)))
    residual = weighted_residuals(solution, observed.take(slice(i, i + 1)))[0]
    return float(residual / np.float64(others.sigma) / np.sqrt(1 - leverage))
