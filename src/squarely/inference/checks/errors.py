"""Checks that the errors are independent and normal."""

import math

import numpy as np

from squarely.inference.checks import residual_tests as tests
from squarely.inference.checks.evidence import LEAST_DF, LEAST_ROWS, TOO_FEW, Evidence, Finding, strongest
from squarely.kernels.lanes import Array

_LEAST_RHO = 0.1  # A weaker correlation moves the standard errors by under a tenth.
_LARGEST_RHO = 0.99  # keeps the gain finite
_LEAST_DEPARTURE = 0.01  # 1 - W; a smaller departure from normal does no harm, however significant
_SKEW_GAIN = 2  # Residuals are called skewed only if a lognormal gains this much.
_TAIL_HANDICAP = 4  # Heavy tails will explain almost any fault in part, so they must win by a margin.
_AVERAGING_ROWS = 200  # From here on the estimates are near normal, whatever the errors are.


def independence(evidence: Evidence) -> Finding:
    solution = evidence.solution
    if solution.uncertainty.cov_type == "hac" or solution.problem.cluster:
        return Finding(True, "The standard errors allow for correlated rows.")
    if evidence.blind or evidence.df < LEAST_ROWS - 2:
        return evidence.blind or TOO_FEW
    test = tests.durbin_watson(evidence.q, evidence.e)
    if not strongest([test], _LEAST_RHO)[1]:
        return Finding(True, "Neighbouring residuals are not alike.", test)
    rho = float(np.clip(test.effect, -_LARGEST_RHO, _LARGEST_RHO))
    can_whiten = evidence.model.terms and not evidence.model.bounds
    remedy = evidence.remedy(**solution.method.for_correlation) if can_whiten else evidence.remedy(cov="hac")
    verb, size = ("resembles", "small") if rho > 0 else ("opposes", "large")
    message = (
        f"Each residual {verb} the one before (correlation {rho:.2f}), so the standard errors are likely too {size}."
    )
    return Finding(False, message, test, remedy, gain=-evidence.n / 2 * math.log1p(-rho * rho) - 1)


def _skew_gain(z: Array) -> float:
    """Return the log-likelihood that the best of a grid of shifted lognormals gains over the standard normal."""
    logs = [np.log(side * z - (side * z).min() + margin) for side in (1, -1) for margin in np.geomspace(0.03, 10, 12)]
    return max(-len(z) / 2 * math.log(values.var()) - values.sum() for values in logs)


def _tail_gain(z: Array) -> float:
    """Likewise for Student's t."""
    squares = (z - np.median(z)) ** 2

    def gain(df: int, scale: float) -> float:
        each = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.log(df / 2) / 2 + 0.5 - math.log(scale)
        return len(z) * each - (df + 1) / 2 * np.log1p(squares / (df * scale * scale)).sum()

    return max(gain(df, scale) for df in (1, 2, 3, 5, 8, 15) for scale in np.geomspace(0.1, 1, 14))


def normality(evidence: Evidence) -> Finding:
    if evidence.solution.method.is_resistant:
        return Finding(True, "This method does not rely on normal errors.")
    e = evidence.e[evidence.free]
    if evidence.blind or len(e) < LEAST_ROWS or evidence.df < LEAST_DF:
        return evidence.blind or TOO_FEW
    test = tests.shapiro_wilk(e)
    if not strongest([test], _LEAST_DEPARTURE)[1]:
        return Finding(True, "The residuals are near enough to normal.", test)
    z = tests.standardised(e)
    skewed, tailed = _skew_gain(z), _tail_gain(z)
    shape = "skewed" if skewed > max(tailed, _SKEW_GAIN) else "heavy-tailed" if tailed > 0 else "not bell-shaped"
    harmed = "prediction intervals and p-values" if len(e) < _AVERAGING_ROWS else "prediction intervals"
    message = f"The residuals are {shape}, so {harmed} are unreliable."
    remedy = evidence.remedy(**evidence.solution.method.for_outliers)
    return Finding(False, message, test, remedy, gain=max(skewed - 1, tailed - _TAIL_HANDICAP))
