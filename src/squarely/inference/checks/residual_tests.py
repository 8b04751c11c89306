"""Tests on least-squares residuals `e`, given an orthonormal basis `q` of the columns that were fitted."""

import math
from typing import NamedTuple

import numpy as np

from squarely.inference.distributions import chi_square_pvalue, f_pvalue, t_pvalue
from squarely.inference.influence import orthonormal
from squarely.kernels.lanes import Array


class Test(NamedTuple):
    name: str
    statistic: float
    p: float
    effect: float = 0.0  # its size, on a scale that suits the test


def standardised(values: Array) -> Array:
    centred = values - values.mean()
    centred /= np.abs(centred).max() or 1.0
    return centred / (centred.std() or 1.0)


def _f_test(name: str, gained: float, count: int, e: Array, df: int) -> Test | None:
    """Test what `count` more terms take off the sum of squares. The effect is the share that they take, less chance."""
    if count < 1 or df - count < 1:
        return None
    share = min(gained / (e @ e), 1 - 1e-15)
    f = share / count / ((1 - share) / (df - count))
    return Test(name, f, f_pvalue(f, count, df - count), max(1 - (1 - share) * df / (df - count), 0.0))


def added_terms(name: str, q: Array, e: Array, extra: Array) -> Test | None:
    lengths = np.linalg.norm(extra, axis=0)
    for _ in range(2):
        extra = extra - q @ (q.T @ extra)
    left, values, _ = np.linalg.svd(extra / np.where(lengths > 0, lengths, 1), full_matrices=False)
    new = left[:, values > 1e-8]
    return _f_test(name, float(np.sum((e @ new) ** 2)), new.shape[1], e, len(e) - q.shape[1])


def lack_of_fit(q: Array, e: Array, groups: Array, root_weights: Array) -> Test | None:
    """Compare the fit with the means of the rows that share their predictors."""
    totals = np.bincount(groups, root_weights * e)
    gained = float(np.sum(totals**2 / np.bincount(groups, root_weights**2)))
    return (
        _f_test("lack of fit", gained, len(totals) - q.shape[1], e, len(e) - q.shape[1])
        if len(e) - len(totals) > 1
        else None
    )


def durbin_watson(q: Array, e: Array) -> Test:
    """Two-sided, by the normal approximation with the statistic's exact mean and variance. The effect is rho."""
    (n, p), steps = q.shape, np.diff(q, axis=0)
    statistic, inner = float(np.sum(np.diff(e) ** 2) / (e @ e)), steps.T @ steps
    trace = 2 * (n - 1) - np.trace(inner)
    trace_of_square = 2 * (3 * n - 4) - 2 * np.sum(np.diff(steps, axis=0, prepend=0, append=0) ** 2) + np.sum(inner**2)
    mean = trace / (n - p)
    variance = 2 * (trace_of_square - trace * mean) / ((n - p) * (n - p + 2))
    return Test(
        "Durbin-Watson",
        statistic,
        float(t_pvalue((statistic - mean) / math.sqrt(variance), math.inf)),
        (mean - statistic) / 2,
    )


def breusch_pagan(e: Array, columns: Array) -> Test | None:
    """Koenker's form, which does not assume normal errors."""
    z, squares = orthonormal(columns - columns.mean(axis=0)), e * e - np.mean(e * e)
    if not z.shape[1] or not squares @ squares > 1e-20 * np.mean(e * e) ** 2:
        return None
    statistic = float(len(e) * np.sum((squares @ z) ** 2) / (squares @ squares))
    return Test("Breusch-Pagan", statistic, chi_square_pvalue(statistic, z.shape[1]))


def ranks(values: Array) -> Array:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[inverse]


def spread_trend(sizes: Array, along: Array) -> Test | None:
    """Spearman's correlation of the residuals' sizes with a variable. It sees a fan that heavy tails would hide."""
    if not np.ptp(along) or not np.ptp(sizes):
        return None
    r = float(np.clip(np.mean(standardised(ranks(sizes)) * standardised(ranks(along))), -1 + 1e-15, 1 - 1e-15))
    return Test(
        "Spearman on |residual|", r, float(t_pvalue(r * math.sqrt((len(sizes) - 2) / (1 - r * r)), len(sizes) - 2))
    )


def normal_scores(n: int) -> Array:
    from scipy.special import ndtri

    return ndtri((np.arange(1, n + 1) - 0.375) / (n + 0.25))


def shapiro_wilk(e: Array) -> Test:
    """By Royston's (1992) approximation, which holds from 6 to 5,000 values; more are thinned. The effect is 1 - W."""
    e = np.sort(e[:: -(-len(e) // 5000)])
    n, scores, polynomial = len(e), normal_scores(len(e)), np.polynomial.polynomial.polyval
    outer = scores[:-3:-1] / np.linalg.norm(scores) + [
        polynomial(n**-0.5, [0, 0.221157, -0.147981, -2.07119, 4.434685, -2.706056]),
        polynomial(n**-0.5, [0, 0.042981, -0.293762, -1.752461, 5.682633, -3.582633]),
    ]
    weights = scores * math.sqrt((1 - 2 * outer @ outer) / (scores[2:-2] @ scores[2:-2]))
    weights[:2], weights[:-3:-1] = -outer, outer
    w = min(float((weights @ e) ** 2 / (n * e.var())), 1 - 1e-15)
    if n < 12:
        score = -math.log(max(0.459 * n - 2.273 - math.log1p(-w), 1e-300))
        mean, log_sd = (
            polynomial(n, [0.544, -0.39978, 0.025054, -6.714e-4]),
            polynomial(n, [1.3822, -0.77857, 0.062767, -0.0020322]),
        )
    else:
        score = math.log1p(-w)
        mean, log_sd = (
            polynomial(math.log(n), [-1.5861, -0.31082, -0.083751, 0.0038915]),
            polynomial(math.log(n), [-0.4803, -0.082676, 0.0030302]),
        )
    return Test("Shapiro-Wilk", w, math.erfc((score - mean) / math.exp(log_sd) / math.sqrt(2)) / 2, 1 - w)
