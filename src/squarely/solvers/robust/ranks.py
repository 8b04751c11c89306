"""Lines from the median of the slopes between pairs of rows: Theil-Sen, and Passing-Bablok."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from squarely.errors import FitError
from squarely.kernels.lanes import Array
from squarely.kernels.slopes import Slopes, tied_pairs
from squarely.noise.base import Observed
from squarely.solvers.centred import Centred
from squarely.solvers.methods import Method
from squarely.solvers.problem import Problem
from squarely.solvers.robust import scales
from squarely.solvers.solution import Details, Solution
from squarely.solvers.solving import Settings

Intervals = dict[str, tuple[float, float]]


def _as_typed(x: Array, y: Array) -> tuple[Array, Array]:
    """Scale both columns by the power of ten that makes them whole, if they are short decimals.

    Then pairs that tie in decimal tie exactly: (0.1, 0.3) and (0.2, 0.2) have a slope of -1.
    """
    largest = max(np.abs(x).max(), np.abs(y).max())
    for places in range(23):
        if largest * 10.0**places > 1e15:
            break
        if all((np.rint(v[:n] * 10.0**places) / 10.0**places == v[:n]).all() for n in (20, len(x)) for v in (x, y)):
            return np.rint(x * 10.0**places), np.rint(y * 10.0**places)
    return x, y


def _variance(n: float | Array) -> float:
    return float(np.sum(n * (n - 1) * (2 * n + 5) / 18))


class RankedLine:
    """The ranked slopes of one method. Slopes here are in the units of `Centred`."""

    def __init__(self, problem: Problem, observed: Observed, method: Method) -> None:
        self.line = line = Centred(problem, observed, method)
        self.names, n = problem.model.free, observed.rows.size

        # Centring may round, so it is only for values that one float cannot hold.
        x = line.x.high if line.x.low is None else line.u / line.x_scale
        y = observed.y.high if observed.y.low is None else line.v / line.y_scale
        if method.name == "theil-sen":
            self.slopes = Slopes(x, y, line.x_scale, line.y_scale)
            self.used, self.skipped = self.slopes.count, 0
            self.variance = (
                _variance(n) - _variance(tied_pairs(self.slopes.x)[1]) - _variance(tied_pairs(np.sort(y))[1])
            )
            return
        # Passing and Bablok (1983) drop slopes of -1, and count those below -1 as lying beyond the vertical ones.
        x, y = _as_typed(x, y)
        self.slopes = Slopes(x, y, line.x_scale, line.y_scale)
        repeats = tied_pairs(self.slopes.x, self.slopes.y)[0]
        opposite = tied_pairs(np.sort(x + y))[0] - repeats
        self.used, self.skipped = (
            n * (n - 1) // 2 - repeats - opposite,
            self.slopes.below(-1 / line.slope_unit) + opposite,
        )
        self.variance = _variance(n)
        if 2 * self.slopes.below(0.0) > self.slopes.count:
            raise FitError(
                "Passing-Bablok compares two methods that rise together, but here y falls as x rises. "
                "Use theil-sen or deming."
            )

    def _limits(self, level: float) -> list[int]:
        reach = NormalDist().inv_cdf(0.5 + level / 2) * math.sqrt(max(self.variance, 0))
        low = round((self.used - reach) / 2) - 1
        return [low, round((self.used + reach) / 2) if self.line.method.name == "theil-sen" else self.used - low - 1]

    def _select(self, ranks: Sequence[int]) -> list[float]:
        return self.slopes.select(rank + self.skipped if rank >= 0 else rank for rank in ranks)

    def _level(self, slope: float) -> float:
        return float(np.median(self.line.v - slope * self.line.u))

    def intervals(self, level: float, slopes: Sequence[float] | None = None) -> Intervals:
        """Return the distribution-free interval of the slope and, for Passing-Bablok, of the intercept."""
        low, high = slopes or self._select(self._limits(level))
        intervals = {self.names[1]: (low * self.line.slope_unit, high * self.line.slope_unit)}
        if self.line.method.name == "passing-bablok":
            ends = (
                [self.line.intercept(self._level(b), b) for b in (high, low)]
                if math.isfinite(high - low)
                else [-math.inf, math.inf]
            )
            intervals[self.names[0]] = (min(ends), max(ends))
        return intervals

    def solution(self) -> Solution:
        line = self.line
        *middle, low, high = self._select([(self.used - 1) // 2, self.used // 2, *self._limits(0.95)])
        slope = sum(middle) / 2
        if not math.isfinite(slope):
            raise FitError("The median slope is vertical, because too many rows share a value of x. Swap x and y.")
        level = self._level(slope)
        residuals = line.v - level - slope * line.u
        scale, spread = scales.median_scale(residuals).item(), math.sqrt(np.mean(residuals**2))
        if scale < 1e-14 < spread:  # Most rows tie on the line, but the others show that there is scatter.
            scale = spread
        # Standard errors are the slope's interval read as a normal one, and the large-sample error of a median.
        slope_error = (high - low) / (2 * NormalDist().inv_cdf(0.975)) if math.isfinite(high - low) else math.nan
        if high == low and spread > 1e-14:  # Ties have closed the interval, so fall back on the scatter.
            slope_error = scale / math.sqrt(line.u.var() * len(residuals))
        mix = np.array(
            [[scale * math.sqrt(math.pi / 2 / len(residuals)), 0], [-line.u.mean() * slope_error, slope_error]]
        )
        with np.errstate(all="ignore"):
            weights = scales.bisquare_weights(residuals, scales.BISQUARE * max(scale, 1e-14))
        intervals = self.intervals(0.95, (low, high))
        details = Details(slopes_used=self.used, row_weights=weights, usual_intervals=intervals)
        return line.solution(level, slope, mix, details, sigma=scale / line.y_scale)


def solve_ranked(problem: Problem, observed: Observed, settings: Settings) -> Solution:
    return RankedLine(problem, observed, settings.method).solution()
