"""Lines for data with errors on both axes: York's where the errors are known, and Deming's where their ratio is.

Both minimise the sum of r²/var(r), where r = v - level - slope*u is a row's residual in the centred coordinates, and
var(r) = vv + slope²*uu - 2*slope*uv comes from the variances and the covariance of its errors. With the same errors in
every row that has a closed form, which is Deming's.
"""

import math
from typing import NamedTuple

import numpy as np

from squarely.errors import DataError, FitError
from squarely.kernels.lanes import Array
from squarely.noise.base import Observed
from squarely.noise.both_axes import BothAxes
from squarely.solvers.centred import Centred
from squarely.solvers.problem import Problem
from squarely.solvers.solution import Details, Solution, matrix_root
from squarely.solvers.solving import Settings

_VERTICAL = (
    "The best line is vertical, or every direction fits equally well, so there is no slope. Swap x and y to fit it."
)


_ANGLES, _SCANNED_ROWS = 120, 5000  # in the scan that brackets York's minimum
_ROUNDING = 1e-13  # relative; sums of squares that are closer than this are equal


class _York(NamedTuple):
    """Centred rows, with the variances and the covariance of their errors."""

    u: Array
    v: Array
    uu: Array
    vv: Array
    uv: Array

    def at(self, slope: float) -> tuple[float, Array, Array, Array]:
        """Return the best level for a slope, the weights, the residuals, and the adjusted u."""
        weights = 1 / np.maximum(self.vv + slope * (slope * self.uu - 2 * self.uv), 1e-200)
        residuals = self.v - slope * self.u
        level = weights @ residuals / weights.sum()
        residuals -= level
        return level, weights, residuals, self.u + weights * residuals * (slope * self.uu - self.uv)

    def chi_square(self, angle: float) -> float:
        _, weights, residuals, _ = self.at(math.tan(angle))
        return float(weights @ residuals**2)

    def fall(self, angle: float) -> float:
        """Return a multiple of how fast chi-square falls as the angle rises."""
        _, weights, residuals, adjusted = self.at(math.tan(angle))
        return float((weights * residuals) @ (adjusted - weights @ adjusted / weights.sum()))

    def best_angle(self) -> float:
        """York's own iteration can settle on a maximum, so a scan of all angles brackets the least minimum first."""
        from scipy.optimize import brentq

        width, some = math.pi / _ANGLES, _York(*(each[:: len(each) // _SCANNED_ROWS + 1] for each in self))
        best = min((np.arange(_ANGLES) - (_ANGLES - 1) / 2) * width + 1e-3, key=some.chi_square)
        low, high = best - width, best + width
        for _ in range(_ANGLES):  # The scan saw only some rows, so the bracket may have to move.
            if self.fall(high) > 0:
                low, high = high, high + width
            elif not self.fall(low) > 0:
                low, high = low - width, low
            else:
                return brentq(self.fall, low, high, xtol=1e-300, rtol=1e-15, maxiter=300, disp=False)
        raise FitError(_VERTICAL)


@np.errstate(divide="ignore", invalid="ignore")
def solve_york(problem: Problem, observed: Observed, settings: Settings) -> Solution:
    """Minimise chi-square over the line's angle. The standard errors are those of York et al. (2004), not rescaled."""
    assert isinstance(problem.noise, BothAxes)
    line = Centred(problem, observed, settings.method)
    sx, sy, correlation = problem.noise.errors(observed)
    sx, sy = sx * line.x_scale, sy * line.y_scale
    unit = max(sx.max(), sy.max())
    rows = _York(line.u, line.v, (sx / unit) ** 2, (sy / unit) ** 2, correlation * (sx / unit) * (sy / unit))
    slope = math.tan(angle := rows.best_angle())
    if rows.chi_square(angle) >= rows.chi_square(math.pi / 2) * (1 - _ROUNDING):
        raise FitError(_VERTICAL)
    level, weights, residuals, adjusted = rows.at(slope)
    centre = weights @ adjusted / weights.sum()
    slope_error = 1 / math.sqrt(weights @ (adjusted - centre) ** 2)
    mix = np.array([[1 / math.sqrt(weights.sum()), 0], [-centre * slope_error, slope_error]]) * unit
    chi2 = float(weights @ (residuals / unit) ** 2)
    return line.solution(level, slope, mix, Details(), rss=chi2, sigma=math.sqrt(chi2 / max(line.plain.df, 1)))


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def solve_deming(problem: Problem, observed: Observed, settings: Settings) -> Solution:
    """Fit with var(y's error) = ratio * var(x's error). The standard errors come from the jackknife."""
    ratio = settings.variance_ratio
    if not 0 < ratio < math.inf:
        raise DataError(f"`variance_ratio` is var(y's error) / var(x's error), so it must be positive, not {ratio}.")
    line = Centred(problem, observed, settings.method)
    n, means = len(line.u), (line.u.mean(), line.v.mean())
    u, v = line.u - means[0], line.v - means[1]
    stretch = math.sqrt(ratio) / line.slope_unit  # the ratio of the errors' sizes in v and u

    def slope_of(uu: Array, vv: Array, uv: Array) -> Array:
        half = (vv / stretch - uu * stretch) / 2
        reach = np.hypot(half, uv)
        return stretch * np.where(half > 0, (half + reach) / uv, uv / (reach - half))  # neither form cancels

    uu, vv, uv = u @ u, v @ v, u @ v
    if abs(uv) <= 1e-15 * math.sqrt(uu * vv) and vv / stretch >= uu * stretch * (1 - 1e-15):
        raise FitError(_VERTICAL)
    slope, share = float(slope_of(uu, vv, uv)), n / (n - 1)
    slopes = slope_of(uu - share * u * u, vv - share * v * v, uv - share * u * v)
    slopes[uu - share * u * u < _ROUNDING * uu] = np.nan  # Without that row, x is constant.
    levels = (slopes * u - v) / (n - 1) - slopes * means[0]
    mix = matrix_root(np.cov([levels, slopes], bias=True) * (n - 1))
    return line.solution(means[1] - slope * means[0], slope, mix, Details(variance_ratio=ratio))
