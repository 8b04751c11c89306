"""Checks that the errors are independent and normal."""

import math

import numpy as np

from squarely.inference.checks import residual_tests as tests
from squarely.inference.checks.evidence import ENOUGH, TOO_FEW, Evidence, Finding, strongest
from squarely.kernels.lanes import Array


def independence(evidence: Evidence) -> Finding:
    solution = evidence.solution
    if solution.uncertainty.cov_type == "hac" or solution.problem.cluster:
        return Finding(True, "The standard errors allow for correlated rows.")
    if evidence.blind or evidence.df < ENOUGH - 2:
        return evidence.blind or TOO_FEW
    test = tests.durbin_watson(evidence.q, evidence.e)
    if not strongest([test], 0.1)[1]:
        return Finding(True, "Neighbouring residuals are not alike.", test)
    rho = float(np.clip(test.effect, -0.99, 0.99))
    can_whiten = evidence.model.terms and not evidence.model.bounds
    remedy = evidence.remedy(**solution.method.for_correlation) if can_whiten else evidence.remedy(cov="hac")
    verb, size = ("resembles", "small") if rho > 0 else ("opposes", "large")
    message = (
        f"Each residual {verb} the one before (correlation {rho:.2f}), so the standard errors are likely too {size}."
    )
    return Finding(False, message, test, remedy, -evidence.n / 2 * math.log1p(-rho * rho) - 1)


def _skew_gain(z: Array) -> float:
    """Return the log-likelihood that a shifted lognormal gains over the normal, on standardised values."""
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
    e = evidence.e[evidence.leverage < 1 - 1e-9]
    if evidence.blind or len(e) < ENOUGH or evidence.df < 4:
        return evidence.blind or TOO_FEW
    test = tests.shapiro_wilk(e)
    if not strongest([test], 0.01)[1]:
        return Finding(True, "The residuals are near enough to normal.", test)
    skewed, tailed = _skew_gain(z := tests.standardised(e)), _tail_gain(z)
    shape = "skewed" if skewed > max(tailed, 2) else "heavy-tailed" if tailed > 0 else "not bell-shaped"
    message = f"The residuals are {shape}, so prediction intervals{' and p-values' * (len(e) < 200)} are unreliable."
    # Heavy tails will explain almost any fault in part, so they must win by a margin.
    return Finding(False, message, test, evidence.resistant_remedy(), max(skewed - 1, tailed - 4))
