"""Lines for data with errors on both axes: York's where the errors are known, and Deming's where their ratio is."""

import math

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


@np.errstate(divide="ignore", invalid="ignore")
def solve_york(problem: Problem, observed: Observed, settings: Settings) -> Solution:
    """Minimise chi-square over the line's angle. The standard errors are those of York et al. (2004), not rescaled.

    York's own iteration can settle on a maximum, so a scan of all angles brackets the least minimum first.
    """
    from scipy.optimize import brentq

    line = Centred(problem, observed, settings.method)
    assert isinstance(problem.noise, BothAxes)
    sx, sy, correlation = problem.noise.errors(observed)
    sx, sy = sx * line.x_scale, sy * line.y_scale
    unit = max(sx.max(), sy.max())
    data = np.array([line.u, line.v, (sx / unit) ** 2, (sy / unit) ** 2, correlation * (sx / unit) * (sy / unit)])

    def at(slope: float, data: Array = data) -> tuple[float, Array, Array, Array]:
        """Return the best level for a slope, the weights, the residuals, and the adjusted u."""
        u, v, uu, vv, uv = data
        weights = 1 / np.maximum(vv + slope * (slope * uu - 2 * uv), 1e-200)
        residuals = v - slope * u
        level = weights @ residuals / weights.sum()
        residuals -= level
        return level, weights, residuals, u + weights * residuals * (slope * uu - uv)

    def chi_square(angle: float, data: Array = data) -> float:
        _, weights, residuals, _ = at(math.tan(angle), data)
        return float(weights @ residuals**2)

    def downhill(slope: float) -> float:
        _, weights, residuals, adjusted = at(slope)
        return float((weights * residuals) @ (adjusted - weights @ adjusted / weights.sum()))

    width = math.pi / 120
    angles = np.arange(-59.5, 60) * width + 1e-3
    some = data[:, :: data.shape[1] // 5000 + 1]
    scan = np.array([chi_square(angle, some) for angle in angles])
    low, high = (best := angles[scan.argmin()]) - width, best + width
    for _ in range(120):  # The scan saw only some rows, so the bracket may have to move.
        falls = downhill(math.tan(low)) > 0, downhill(math.tan(high)) > 0
        if falls == (True, False):
            break
        low, high = (high, high + width) if falls[1] else (low - width, low)
    else:
        raise FitError(_VERTICAL)
    slope = math.tan(
        brentq(lambda angle: downhill(math.tan(angle)), low, high, xtol=1e-300, rtol=1e-15, maxiter=300, disp=False)
    )
    if chi_square(math.atan(slope)) >= chi_square(math.pi / 2) * (1 - 1e-13):
        raise FitError(_VERTICAL)
    level, weights, residuals, adjusted = at(slope)
    centre = weights @ adjusted / weights.sum()
    slope_error = 1 / math.sqrt(weights @ (adjusted - centre) ** 2)
    mix = np.array([[1 / math.sqrt(weights.sum()), 0], [-centre * slope_error, slope_error]]) * unit
    chi2, df = float(weights @ (residuals / unit) ** 2), line.plain.df
    return line.solution(level, slope, mix, Details(), rss=chi2, sigma=math.sqrt(chi2 / max(df, 1)))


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
    slopes[uu - share * u * u < 1e-13 * uu] = np.nan  # Without that row, x is constant.
    levels = (slopes * u - v) / (n - 1) - slopes * means[0]
    mix = matrix_root(np.cov([levels, slopes], bias=True) * (n - 1))
    return line.solution(means[1] - slope * means[0], slope, mix, Details(variance_ratio=ratio))
