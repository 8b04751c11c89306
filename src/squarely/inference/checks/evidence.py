"""What the checks look at, and what they return."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from squarely.inference.checks.residual_tests import Test
from squarely.inference.fitted import Fitted
from squarely.inference.influence import orthonormal, weighted_basis
from squarely.inference.sample import sample_of, weighted_residuals
from squarely.kernels.lanes import Array
from squarely.noise.base import Observed
from squarely.noise.serial import Series
from squarely.solvers.solution import norm
from squarely.table.rows import FILE_STEP

# Five checks on the residuals share a 5% chance of a false alarm, with a margin for their approximations.
ALPHA = 0.008
ENOUGH = 8  # rows


@dataclass(frozen=True)
class Check:
    """A verdict on one assumption. `passed` is None where the data cannot tell."""

    name: str
    passed: bool | None
    message: str
    rows: list[int] = field(default_factory=list)  # numbered as in the user's file, or from 0 in memory
    remedy: Mapping[str, Any] = field(default_factory=dict)  # keyword arguments for `fit`
    test: str | None = None
    statistic: float = np.nan
    p: float = np.nan


class Finding(NamedTuple):
    """What one check found. `gain` is the log-likelihood that its remedy would add, by which failures are ranked."""

    passed: bool | None
    message: str
    test: Test | None = None
    remedy: Mapping[str, Any] = {}
    gain: float = 0.0
    rows: Sequence[int] = ()

    def named(self, name: str) -> Check:
        test, rows = self.test, [int(row) % FILE_STEP for row in self.rows]
        figures = (test.name, float(test.statistic), float(test.p)) if test else (None, np.nan, np.nan)
        return Check(name, self.passed, self.message, rows, dict(self.remedy), *figures)


TOO_FEW = Finding(None, "There are too few rows to tell.")
NO_PREDICTOR = Finding(None, "The model has no numeric predictor.")


def strongest(tests: list[Test | None], least_effect: float = 0.0) -> tuple[Test | None, bool]:
    """Return the most significant test, and whether it fails when they share one check's false alarms."""
    made = [test for test in tests if test]
    failed = [test for test in made if test.p < ALPHA / len(made) and abs(test.effect) >= least_effect]
    return min(failed or made, key=lambda test: test.p, default=None), bool(failed)


class Evidence:
    """The sampled rows, less any that a resistant fit set aside, with least-squares residuals of unit variance."""

    def __init__(
        self,
        fitted: Fitted,
        without: Array | None = None,
        *,
        evening: Callable[[Observed], Array] = lambda _: np.ones(1),
        rho: float = 0.0,
        moved: Callable[[Observed], Observed] = lambda observed: observed,
    ) -> None:
        """The keywords make the views of `allowances`: roots of further weights, a correlation, and other rows."""
        self.fitted, self.solution, self.model = fitted, fitted.solution, fitted.solution.problem.model
        solution, (observed, self.wild) = self.solution, sample_of(fitted)
        observed, self.evening = moved(observed), evening
        residuals = weighted_residuals(solution, observed)
        if solution.method.is_resistant or without is not None:
            kept = (
                np.flatnonzero(np.abs(residuals) < 4 * solution.sigma)
                if without is None
                else np.delete(np.arange(len(residuals)), without)
            )
            observed, residuals = observed.take(kept), residuals[kept]
        self.observed, self.values = observed, solution.curve.values(observed.rows)
        weights = observed.roots
        roots = evening(observed)
        weights, residuals = weights * roots, residuals * roots
        self.root_weights = weights / weights.max(initial=1e-300)
        self.basis = weighted_basis(solution, observed) * roots[:, None]
        self.rho = float(np.nan_to_num(rho if solution.details.rho is None else solution.details.rho))
        self.q, residuals = orthonormal(self.whitened(self.basis)), self.whitened(residuals)
        self.leverage = np.einsum("ij,ij->i", self.q, self.q)
        self.n, self.df = len(residuals), len(residuals) - self.q.shape[1]
        residuals = residuals - self.q @ (residuals @ self.q)
        self.sigma = float(norm(residuals)) / np.sqrt(max(self.df, 1))
        rounding = 2.0**-52 * np.median(np.abs(observed.y.high) * weights) if self.n else 0.0
        self.blind: Finding | None = None  # why the residuals can tell nothing
        if self.df < 2 and solution.sigma:
            self.blind = TOO_FEW
        elif not (solution.sigma and self.sigma > rounding * (2 if self.model.terms else 100)):
            self.blind = Finding(None, "The fit is exact, so there are no residuals to test.")
        self.e = residuals / (self.sigma or 1.0)
        self.suspects = np.zeros(0, int)  # the places of any outliers, once that check has run

    def whitened(self, values: Array) -> Array:
        """Take out any fitted correlation from row to row."""
        return Series(values).whitened(self.rho) if self.rho else values

    def resistant_remedy(self) -> dict[str, Any]:
        changes = self.solution.method.for_outliers
        return self.remedy(**changes) if changes else {}

    def predictors(self) -> list[np.ndarray]:
        return [self.observed.rows.columns[name].high for name in self.model.inputs]

    def along(self) -> Array:
        """Return what the rows are ordered by in a plot: x, or the fitted value where there is no one x."""
        return self.predictors()[0] if self.model.x else self.values

    def remedy(self, **changes: Any) -> dict[str, Any]:
        """Complete a change of options by clearing those that it cannot go with."""
        solution, cleared = self.solution, []
        if "method" in changes:
            cleared = ["cov", "cluster", "lags", "variance_ratio"]
        elif solution.method.is_for_lines_only or ("cov" in changes and not solution.method.is_least_squares):
            cleared = ["method", "variance_ratio"]
        cleared += (
            ["xerr", "corr"] * bool(cleared)
            + ["degree", "intercept"] * ("model" in changes)
            + ["model"] * ("degree" in changes)
        )
        stale = {name: None for name in cleared if self.fitted.options.get(name) is not None}
        return stale | changes
