"""The studentized range Q: the range of k standard normals, over an independent estimate s of their deviation.

SciPy's takes milliseconds for each value and finds a small tail as 1 less the rest, but pairs can be very many.
Here the tail of the range itself is tabulated once, and averaged over s. Both integrands are smooth and die away on
each side, so the trapezoidal rule converges geometrically.
"""

import math

import numpy as np

from squarely.inference.distributions import check_level, t_quantile
from squarely.kernels.lanes import Array

_RANGES = np.linspace(0, 50, 2501)  # The tail beyond these is under 1e-270.
_REACH = 12.0  # standard deviations, at which a normal density is 1e-31 of its peak
_OFFSETS = np.linspace(-_REACH, _REACH, 241)
_FOLDS = 40.0  # e-foldings, after which the density of log s no longer counts
_LARGEST_STEP = 0.02  # in log s: under half the spread of the log of the range, for k in the thousands
_PIECE = 2**18  # values of the integrand at a time


def _log_range_tails(k: int) -> Array:
    """Return log P(range > w) at each of the ranges: the largest is z, and not all the others are within w of it."""
    from scipy.special import ndtr

    z = _RANGES[:, None] / 2 + _OFFSETS
    below = ndtr(z)
    with np.errstate(divide="ignore"):
        outside = -np.expm1((k - 1) * np.log1p(-np.minimum(ndtr(z - _RANGES[:, None]) / below, 1)))
    density = k * np.exp(-z * z / 2) / math.sqrt(2 * math.pi) * below ** (k - 1)
    return np.log((density * outside).sum(axis=1) * (_OFFSETS[1] - _OFFSETS[0]))


class Tukey:
    """Tests and intervals that hold for all the pairs of k means at once, in terms of t = Q/√2."""

    def __init__(self, k: int, df: float) -> None:
        from scipy.interpolate import make_interp_spline

        self._k, self._df = k, df
        self._log_tail = make_interp_spline(_RANGES, _log_range_tails(k), k=7)

    def _range_tail(self, w: Array) -> Array:
        return np.where(w > _RANGES[-1], 0.0, np.exp(self._log_tail(np.minimum(w, _RANGES[-1]))))

    def _density(self, log_s: Array) -> Array:
        """Return the density of log s, up to a constant."""
        return np.exp(self._df * (log_s - np.expm1(2 * log_s) / 2))

    @np.errstate(all="ignore")
    def pvalues(self, t: Array) -> Array:
        size, df = np.abs(t), self._df
        if not 0 < df < math.inf:
            return np.minimum(self._range_tail(math.sqrt(2) * size), 1) if df > 0 else size * np.nan
        spread = 1 / math.sqrt(2 * df)
        nodes = np.arange(-_REACH * spread - _FOLDS / df, _REACH * spread, min(spread / 2, _LARGEST_STEP))
        sums = []
        for part in np.array_split(size[:, None], len(size) * len(nodes) // _PIECE + 1):
            log_s = nodes - np.log1p(part**2 / df) / 2  # A large t most likely comes of a small s.
            sums.append((self._range_tail(math.sqrt(2) * part * np.exp(log_s)) * self._density(log_s)).sum(axis=1))
        return np.where(np.isinf(size), 0.0, np.minimum(np.concatenate(sums) / self._density(nodes).sum(), 1))

    def quantile(self, level: float) -> float:
        """Return how many standard errors the intervals reach: more than for one pair, and less than Bonferroni's."""
        from scipy.optimize import brentq

        check_level(level)
        least, most = (t_quantile(1 - (1 - level) / count, self._df) for count in (1, self._k**2))
        if self._k == 2 or math.isnan(least):
            return least
        return float(brentq(lambda t: self.pvalues(np.array([t]))[0] - (1 - level), least, most, xtol=1e-14))
