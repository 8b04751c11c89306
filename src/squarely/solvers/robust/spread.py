"""How far a new row may lie from a resistant fit.

A robust scale makes a poor prediction interval: on few rows it is too small, and it varies far more than Student's t
allows for. So the interval comes from least squares on the rows that are not wild, where t is exact. The resistant fit
differs from that one by a step d, which depends only on the residuals and so is independent of its error. The resistant
fit's error therefore has the covariance s² (X'X)⁻¹ + dd', which also counts any pull of the wild rows.

Rows near the resistant fit are kept first. Each of the others is then let back in unless it fails a t test against the
rows that are kept, much as in Hadi and Simonoff (1993), so that clean data seldom lose a row.
"""

import math

import numpy as np

from squarely.kernels.lanes import Array
from squarely.solvers.solution import Spread, norm

_NEAR = 3.0  # robust scales; the rows within this are kept without a test
_FALSE_ALARMS = 0.02  # the chance that the tests reject any clean row
_LEAST_CHANCE = 0.001  # for each row, so that a long table does not excuse ever wilder ones
_RIDGE = 1e-14  # gives vast leverage to a row that the kept ones cannot predict, and so lets it back in
_NO_SCATTER = 1e-9  # robust scales; below this the kept rows tie on a line
_MOST_ROUNDS = 10  # Any further ones would add few rows.


def _least_squares(basis: Array, residuals: Array) -> tuple[Array, Array, float]:
    """Return a root of (X'X)⁻¹, the step to the least-squares fit, and that fit's residual SD."""
    lengths = norm(basis, axis=0)
    lengths[lengths == 0] = 1
    scaled = basis / lengths
    values, vectors = np.linalg.eigh(scaled.T @ scaled)
    root = vectors.T / np.sqrt(np.maximum(values, _RIDGE))[:, None] / lengths
    step = root.T @ (root @ (basis.T @ residuals))
    return root, step, float(norm(residuals - basis @ step)) / math.sqrt(len(basis) - len(step))


def _wild_limit(n: int, df: int) -> float:
    from scipy import special

    return -float(special.stdtrit(df, max(_FALSE_ALARMS / n, _LEAST_CHANCE) / 2))


@np.errstate(all="ignore")
def spread_about(basis: Array, residuals: Array, scale: float) -> Spread | None:
    """Measure the spread from whitened rows. Return None where they show no scatter to measure."""
    n, p = basis.shape
    if n <= p or not scale > 0 or not np.isfinite(basis).all():
        return None
    # With each column in one piece, sums down the rows are several times faster.
    basis, residuals = np.divide(basis, scale, order="F"), residuals / scale
    majority = (n + p) // 2  # the place of the last row in the smallest set that outvotes the rest
    kept = np.abs(residuals) <= max(_NEAR, np.partition(np.abs(residuals), majority)[majority])
    for _ in range(_MOST_ROUNDS):
        root, step, sigma = _least_squares(basis.T.compress(kept, axis=1).T, residuals[kept])
        df, others = int(kept.sum()) - p, np.flatnonzero(~kept)
        if not len(others):
            break
        errors = sigma * np.hypot(1, norm(basis[others] @ root.T))
        back = others[np.abs(residuals[others] - basis[others] @ step) <= _wild_limit(n, df) * errors]
        if not len(back):
            break
        kept[back] = True
    if not sigma > _NO_SCATTER:
        return None
    return Spread(sigma * scale, np.asarray(np.linalg.qr(np.vstack([sigma * root, step]), mode="r")), float(df))
