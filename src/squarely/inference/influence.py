"""How much each row pulls on the fit."""

from typing import Any

import numpy as np

from squarely.inference.sample import weighted_residuals
from squarely.kernels.lanes import Array
from squarely.noise.base import Observed
from squarely.solvers.solution import Solution
from squarely.table.rows import FILE_STEP


def orthonormal(columns: Array) -> Array:
    """Return an orthonormal basis of the columns, without any direction that they barely span."""
    lengths = np.abs(columns).max(axis=0, initial=0)
    columns = columns[:, lengths > 0] / lengths[lengths > 0]
    values, vectors = np.linalg.eigh(columns.T @ columns)
    if len(values) and values[0] > 1e-4 * values[-1]:  # nearly always, and far quicker than the SVD
        return columns @ (vectors / np.sqrt(values))
    left, values, _ = np.linalg.svd(columns, full_matrices=False)
    return left[:, values > 1e-10 * values.max(initial=0)]


def weighted_basis(solution: Solution, observed: Observed) -> Array:
    return observed.whiten(solution.curve.basis(observed.rows))


@np.errstate(all="ignore")
def influence(solution: Solution, observed: Observed) -> dict[str, Any]:
    """Return R's hatvalues, rstandard, rstudent and cooks.distance. A curve is taken as linear near its fit."""
    basis, df = orthonormal(weighted_basis(solution, observed)), solution.df
    leverage = np.einsum("ij,ij->i", basis, basis) * (observed.rows.size / solution.n)
    leverage[leverage > 1 - 1e-13] = 1
    standard = np.where(
        leverage < 1, weighted_residuals(solution, observed) / solution.sigma / np.sqrt(1 - leverage), np.nan
    )
    standard = standard if solution.sigma else standard * np.nan
    # A robust scale does not depend on the row, so there is nothing to leave out.
    student = (
        standard if solution.method.is_resistant else standard * np.sqrt((df - 1) / np.maximum(df - standard**2, 0))
    )
    if solution.method.is_least_squares and df > 1 and solution.n == observed.rows.size:
        for i in np.flatnonzero(standard**2 > df * (1 - 1e-4))[:3]:  # That subtraction cancels for an extreme outlier.
            student[i] = _studentised_by_refit(solution, observed, i, leverage[i], student[i])
    return {
        "row": observed.rows.number_array() % FILE_STEP,
        "leverage": leverage,
        "standardized": standard,
        "studentized": student,
        "cooks_distance": standard**2 * leverage / (1 - leverage) / len(solution.params),
    }


def _studentised_by_refit(solution: Solution, observed: Observed, i: int, leverage: float, fallback: float) -> float:
    from squarely.solvers.linear.sums import solve_observed

    if not solution.problem.model.terms:
        return fallback
    others = solve_observed(solution.problem, observed.take(np.delete(np.arange(solution.n), i)))
    return float(
        weighted_residuals(solution, observed.take(slice(i, i + 1)))[0]
        / np.float64(others.sigma)
        / np.sqrt(1 - leverage)
    )
