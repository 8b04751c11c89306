"""Known errors in x as well as in y."""

from dataclasses import dataclass

import numpy as np

from squarely.kernels.lanes import Array
from squarely.models.expressions.evaluation import evaluate
from squarely.models.expressions.tree import ZERO, Node
from squarely.noise.base import Observed
from squarely.noise.weights import ErrorBars


@dataclass(frozen=True)
class BothAxes(ErrorBars):
    """A residual from a line of slope b has the variance of y's error less b times x's, so it depends on the fit."""

    xerr: Node = ZERO
    correlation: Node | None = None  # between each row's errors in x and y

    options = ("yerr", "xerr", "corr")
    rows_separate = False

    def _allows(self, deviations: Array) -> Array:
        return deviations >= 0

    def errors(self, observed: Observed) -> tuple[Array, Array, Array]:
        """Return each row's standard deviations in x and y, and their correlation."""
        rows, sy = observed.rows, observed.given
        sx, correlation = (evaluate(tree or ZERO, rows).high for tree in (self.xerr, self.correlation))
        way_out = "Correct that row."
        self.demand("xerr", sx, (sx >= 0) & (sx + sy > 0), rows, "positive (or 0, where `yerr` is not)", way_out)
        self.demand("corr", correlation, np.abs(correlation) < 1, rows, "between -1 and 1", way_out)
        return sx, sy, correlation

    def roots(self, observed: Observed) -> Array:
        return np.ones(observed.rows.size)

    def standardise(self, observed: Observed, residuals: Array, params: Array) -> Array:
        (sx, sy, correlation), slope = self.errors(observed), params[1]
        return residuals / np.hypot(sy - correlation * slope * sx, np.sqrt(1 - correlation**2) * slope * sx)
