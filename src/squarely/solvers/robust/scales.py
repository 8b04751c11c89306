"""Huber's and Tukey's losses, and estimates with them on a matrix of columns (one to a row).

The S-estimate minimises a robust scale of the residuals, and withstands up to half the rows being wrong. It is found
as in the fast-S algorithm of Salibian-Barrera and Yohai (2006), from a fixed seed.
"""

from collections.abc import Callable
from itertools import combinations
from math import comb

import numpy as np

from squarely.errors import FitError
from squarely.kernels.lanes import Array
from squarely.solvers.solution import matrix_root

HUBER = 1.345  # 95% efficient on normal errors
BISQUARE = 4.685061  # likewise
BREAKDOWN = 1.54764  # with this, the bisquare scale of normal errors is their standard deviation
_SEARCH_ROWS = 500


def bisquare_room(residuals: Array, limit: Array | float) -> Array:
    """Return 1 - (r / limit)^2, or 0 beyond the limit. The weight is its square, and the loss is 1 less its cube."""
    room = residuals / limit
    room *= room
    return np.subtract(1, np.fmin(room, 1, out=room), out=room)


def bisquare_weights(residuals: Array, limit: Array | float) -> Array:
    room = bisquare_room(residuals, limit)
    return np.multiply(room, room, out=room)


def huber_weights(residuals: Array, limit: Array | float) -> Array:
    return np.fmin(limit / np.abs(residuals), 1)


def median_scale(residuals: Array) -> Array:
    return np.median(np.abs(residuals), axis=-1, keepdims=True) / 0.6745


def scale_step(residuals: Array, scale: Array, df: int) -> Array:
    """Take a guarded Newton step towards the scale at which the losses add up to half the degrees of freedom."""
    room = bisquare_room(residuals, BREAKDOWN * scale)
    weights = room * room
    cubes = np.vecdot(weights, room)[..., None]
    excess = residuals.shape[-1] - cubes - df / 2
    slope = 6 * (weights.sum(-1, keepdims=True) - cubes)
    return scale * np.exp(np.clip(excess / np.maximum(slope, 1e-300), -0.5, 0.5))


def robust_scale(residuals: Array, df: int, steps: int = 30) -> Array:
    scale = median_scale(residuals)
    for _ in range(steps):
        scale, before = scale_step(residuals, scale, df), scale
        if np.all(np.abs(scale - before) <= 1e-13 * before):
            break
    return scale


def weighted_step(columns: Array, residuals: Array, weights: Array, curvatures: Array | None = None) -> Array:
    """Return the change in the coefficients from one reweighted fit, for one set of residuals or a batch of them."""
    if residuals.ndim == 1 or len(columns) > 12:
        gram = (columns * (weights if curvatures is None else curvatures)[..., None, :]) @ columns.T
    else:
        gram = (weights @ (columns[:, None] * columns).reshape(-1, columns.shape[1]).T).reshape(
            -1, len(columns), len(columns)
        )
    unit = np.sqrt(np.maximum(np.abs(np.diagonal(gram, axis1=-2, axis2=-1)), 1e-300))
    gram = gram / unit[..., None] / unit[..., None, :] + 1e-14 * np.eye(len(columns))
    return np.linalg.solve(gram, ((weights * residuals) @ columns.T / unit)[..., None])[..., 0] / unit


def reweight(
    columns: Array,
    residuals: Array,
    scale: Array,
    rescale: Callable[[Array, Array], Array],
    tuning: float,
    floor: float,
) -> tuple[Array, float]:
    """Refit until nothing moves or the scale falls to `floor`. Return the residuals and their scale."""
    moved = np.inf
    for _ in range(5000):
        scale, before = rescale(residuals, scale), scale
        if not scale.item() > floor:
            return residuals, 0.0
        if tuning == HUBER:
            step = weighted_step(columns, residuals, huber_weights(residuals, tuning * scale))
        else:  # Close to the minimum, the loss's true curvature gives Newton's method.
            room = bisquare_room(residuals, tuning * scale)
            step = weighted_step(columns, residuals, room * room, room * (5 * room - 4) if moved < 1e-3 else None)
        change = step @ columns
        residuals = residuals - change
        moved = max(np.sqrt(np.mean(np.fmin(np.abs(change / scale), 1) ** 2)), abs(1 - before.item() / scale.item()))
        if moved < 1e-12:
            break
    if moved > 1e-6:
        raise FitError("The robust fit did not converge. Try method='theil-sen' for a line, or fewer terms.")
    return residuals, scale.item()


def s_search(columns: Array, y: Array, starts: int, polish: int) -> Array:
    """Return coefficients near the S-estimate: the best of many exact fits to a few rows, each improved in turn."""
    (p, n), random = columns.shape, np.random.default_rng(0)
    if n > (most := max(_SEARCH_ROWS, 10 * p)):
        sample = random.choice(n, most, replace=False)
        few = np.flatnonzero(~columns[:, sample].any(axis=1))  # Keep some rows of each rare level.
        sample = np.concatenate([sample, *(np.flatnonzero(columns[j])[:10] for j in few)])
        columns, y, n = columns[:, sample], y[sample], len(sample)
    starts = max(20, min(starts, 10**9 // (n * p * p)))
    if comb(n, p) <= starts:
        subsets = np.array(list(combinations(range(n), p)))
    else:
        subsets = np.argpartition(random.random((starts, n)), p, axis=1)[:, :p]
    weights = np.zeros((len(subsets) + 1, n))
    np.put_along_axis(weights[1:], subsets, 1.0, axis=1)
    weights[0] = 1  # Least squares is a candidate too.
    coefficients = weighted_step(columns, np.broadcast_to(y, weights.shape), weights)
    for keep, rounds in ((len(subsets) // 10 + 5, 1), (5, 3), (1, polish)):
        residuals = y - coefficients @ columns
        scale = np.maximum(robust_scale(residuals, n - p, 1), 1e-300)
        for _ in range(rounds):
            coefficients += weighted_step(columns, residuals, bisquare_weights(residuals, BREAKDOWN * scale))
            residuals = y - coefficients @ columns
            scale = np.maximum(scale_step(residuals, scale, n - p), 1e-300)
        coefficients = coefficients[np.argsort(scale_step(residuals, scale, n - p)[:, 0], kind="stable")[:keep]]
    return coefficients[0]


def huber_mix(basis: Array, residuals: Array, scale: float) -> Array:
    """Huber's covariance with its small-sample correction, as MASS::rlm reports it."""
    n, p = basis.shape
    scaled = np.clip(residuals / scale, -HUBER, HUBER)
    inside = np.abs(scaled) < HUBER
    correction = 1 + p * inside.var(ddof=1) / (n * inside.mean() ** 2)
    deviation = scale * np.sqrt(scaled @ scaled / (n - p)) * correction / inside.mean()
    return np.linalg.inv(np.linalg.qr(basis, mode="r")).T * deviation


def mm_mix(basis: Array, residuals: Array, s_residuals: Array, scale: float) -> Array:
    """The sandwich of Croux, Dhaene and Hoorelbeke (2003), which allows for the estimated scale, as in lmrob."""
    n = len(basis)
    room, s_room = bisquare_room(residuals, BISQUARE * scale), bisquare_room(s_residuals, BREAKDOWN * scale)
    scaled = np.where(room > 0, residuals / scale, 0)
    pull, curvature, loss = scaled * room * room, room * (5 * room - 4), 1 - s_room**3
    bread = np.linalg.pinv((basis.T * curvature) @ basis, hermitian=True)
    through_scale = bread @ (basis.T @ (curvature * scaled)) / np.mean(6 * s_room**2 * (1 - s_room))
    shared = np.outer(through_scale, bread @ (basis.T @ (pull * loss)))
    own = bread @ ((basis.T * pull**2) @ basis) @ bread
    return (
        matrix_root(own + (np.mean(loss**2 - 0.25) * np.outer(through_scale, through_scale) - shared - shared.T) / n)
        * scale
    )
