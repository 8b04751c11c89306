"""Judging where a descent has stopped: whether it is a sound minimum, and if not, why."""

import numpy as np

from squarely.errors import FitError
from squarely.kernels.lanes import Array
from squarely.solvers.curves.marquardt import Points
from squarely.solvers.curves.search import sample_rows, unexplained
from squarely.solvers.curves.surface import Data, Surface, triangle
from squarely.solvers.solution import norm
from squarely.table.source import listing


def free_triangle(points: Points) -> Array:
    """Return the triangles of the derivatives that no bound holds back."""
    with np.errstate(all="ignore"):
        stack = points.r.transpose(2, 0, 1).copy()
        stack[:-1][points.held.T] = 0
        return (triangle(stack) if points.held.any() else points.r)[:, :-1, :-1]


def confounded(points: Points, precision: float) -> Array:
    """Say which parameters do nothing that the earlier ones cannot do."""
    r = free_triangle(points)
    return ~(np.abs(np.diagonal(r, axis1=1, axis2=2)) > precision * np.abs(r).max(axis=1)) & ~points.held


def sound(surface: Surface, points: Points, df: Array | int) -> Array:
    return points.converged(df) & ~confounded(points, surface.shape.precision).any(axis=1)


@np.errstate(all="ignore")
def doubtful(surface: Surface, points: Points, data: Data) -> Array:
    """Say whether minima may be only local ones: they leave a pattern, or explain little."""
    residuals = surface.residuals(points.theta, data)
    left = np.vecdot(residuals, residuals)
    rough = np.sqrt(left) > 1e3 * points.noise
    return rough & (
        unexplained(data, residuals) | (left > (0.7 if data.y.shape[1] > 30 else 0.05) * data.total_squares())
    )


def lost_in_rounding(surface: Surface, points: Points, data: Data) -> bool:
    """Say whether a drift stopped only because the equation began to cancel, as 1 - exp(-b*x) does when b nears 0.

    Then the residuals are mostly rounding error, far more of it than the sizes of the terms would explain.
    """
    lengths = norm(points.r[0, :-1, :-1], axis=0)
    if (np.abs(np.diag(points.r[0]))[:-1] > 1e-4 * lengths).all():
        return False
    # Steps this small leave only rounding error in a fourth difference.
    nudge = min(1e-4 * np.sqrt(data.total_squares()[0]) / (lengths @ np.abs(points.theta[0])), 1e-4)
    nudged = points.theta * (1 + nudge * np.arange(5)[:, None])
    jitter = norm(np.diff(surface.residuals(nudged, sample_rows(data, 200)), 4, axis=0)[0]) / 8
    return bool(jitter > max(0.01 * np.sqrt(points.rss[0]), 1e4 * points.noise[0]))


def failure(surface: Surface, points: Points, df: int) -> FitError:
    values = ", ".join(f"{name} = {value:.4g}" for name, value in zip(surface.names, points.theta[0]))
    tied = confounded(points, surface.shape.precision)[0]
    r = points.r[0, :-1, :-1]
    lengths = norm(r, axis=0)
    if (idle := tied & ~(lengths > 0)).any():
        names = listing([name for name, flag in zip(surface.names, idle) if flag])
        return FitError(
            f"{names} cannot be determined: at the best fit ({values}) the curve does not depend on it. "
            "Fix it, or simplify the model."
        )
    direction = np.abs(np.linalg.svd(np.nan_to_num(r / lengths))[2][-1])
    names = listing(
        [name for name in surface.shape.names if direction[surface.names.index(name)] > 0.02 * direction.max()]
    )
    if tied.any():
        return FitError(
            f"{names} cannot be told apart: a change in one is undone by the others (near {values}). "
            "Fix one with `fixed`, or use a simpler model."
        )
    return FitError(
        f"The fit did not converge: the sum of squares keeps falling as {names} drift (now {values}). The data do not "
        "reach the part of the curve that would settle them. Try a simpler model, or `start`, `bounds` or `fixed`."
    )
