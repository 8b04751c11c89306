"""Tail areas and quantiles. An infinite number of degrees of freedom means the normal or chi-square limit."""

import math

import numpy as np

from squarely.errors import DataError
from squarely.kernels.lanes import Array

_UNDERFLOWING = 1e-290  # SciPy's tail areas lose digits below this.
_LARGEST_DF = 1e15  # stands in for infinity; t is then normal to the last digit
_FRACTION_TERMS = 30  # The continued fraction needs only a few this far out.


def check_level(level: float) -> None:
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise DataError(f"`level` must lie between 0 and 1, as 0.95 does, but it is {level!r}.")


def t_quantile(level: float, df: float) -> float:
    """Return how many standard errors a two-sided interval reaches."""
    from scipy import special

    check_level(level)
    tail = (1 - level) / 2
    return -float(special.ndtri(tail) if df == math.inf else special.stdtrit(df, tail))


def t_pvalue(t: Array | float, df: float) -> Array:
    from scipy import special

    return 2 * (special.ndtr(-np.abs(t)) if df == math.inf else special.stdtr(df, -np.abs(t)))


def chi_square_pvalue(value: float, df: float) -> float:
    from scipy import special

    return float(special.chdtrc(df, value)) if df > 0 else math.nan


def f_pvalue(f: float, df1: float, df2: float) -> float:
    from scipy import special

    return chi_square_pvalue(f * df1, df1) if df2 == math.inf else float(special.fdtrc(df1, df2, f))


def log_f_pvalue(f: float, df1: float, df2: float) -> float:
    """Return the natural log of `f_pvalue`, also where that underflows.

    The area is the incomplete beta function I_x(a, b) = x^a (1 - x)^b / (a B(a, b) fraction), by DLMF 8.17.22.
    """
    from scipy import special

    p = f_pvalue(f, df1, df2)
    if not p < _UNDERFLOWING or f == math.inf:
        return math.log(p) if p else -math.inf
    df2 = min(df2, _LARGEST_DF)
    if df1 == 1 and df2 == _LARGEST_DF:
        return float(special.log_ndtr(-math.sqrt(f))) + math.log(2)
    a, b, x = df2 / 2, df1 / 2, df2 / (df2 + df1 * f)
    fraction = 1.0
    for m in range(_FRACTION_TERMS, -1, -1):
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        fraction = 1 - (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)) / (1 + even / fraction)
    log_powers = -a * math.log1p(df1 * f / df2) - b * math.log1p(df2 / (df1 * f))
    return log_powers - math.log(a * fraction) - float(special.betaln(a, b))
