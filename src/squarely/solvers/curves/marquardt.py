"""Levenberg-Marquardt on a batch of problems, within bounds.

Steps are damped in Moré's scaling, by each derivative's greatest length so far, so no unit of x, y or a parameter
matters. Progress is measured by the offset: the part of the residual that a full Gauss-Newton step would remove.
Unlike the sum of squares, it can be resolved right down to rounding error (Bates and Watts 1981).
"""

from typing import NamedTuple

import numpy as np

from squarely.kernels.lanes import Array
from squarely.solvers.curves.surface import Data, Surface, back_substitute, triangle
from squarely.solvers.solution import norm

EPSILON = 2.0**-52


class Points(NamedTuple):
    """Where each problem stands."""

    theta: Array
    r: Array  # see `surface`
    rss: Array
    offset: Array
    noise: Array  # the length of the rounding error in the residuals
    held: Array  # which parameters a bound holds back

    def take(self, which: Array | slice) -> "Points":
        return Points(*(field[which] for field in self))

    def put(self, which: Array, others: "Points") -> None:
        for field, new in zip(self, others):
            field[which] = new

    def converged(self, df: Array | int) -> Array:
        """Say whether what is left of the step is under a thousandth of a standard error, or is rounding error."""
        return np.isfinite(self.rss) & (self.offset <= 1e-3 * np.sqrt(self.rss / np.maximum(df, 1)) + 4 * self.noise)


def _step(r: Array, split: int, held: Array, damping: Array) -> tuple[Array, Array]:
    """Return the damped step in the searched parameters, and the length of the residual that it removes."""
    q = r.shape[1] - 1 - split
    stack = np.zeros((q + 1, len(r), 2 * q))
    stack[:, :, :q] = r[:, split:-1, split:].transpose(2, 0, 1)
    stack[:q][held[:, split:].T] = 0
    stack[np.arange(q), :, q + np.arange(q)] = damping.T
    reduced = triangle(stack)
    return back_substitute(reduced, reduced[:, :q, q]), np.sqrt(np.vecdot(reduced[:, :q, q], reduced[:, :q, q]))


def _stand(
    surface: Surface, theta: Array, data: Data, low: Array, high: Array, y_length: Array, reproject: bool
) -> Points:
    split = surface.split
    if reproject and split:
        theta = surface.project(theta, data)[0]
    r = surface.linearise(theta, data)
    theta = theta.copy()
    theta[:, :split] += back_substitute(r, r[:, :split, -1])
    along = r[:, split:-1, -1]
    offset = np.sqrt(np.vecdot(along, along))
    held = (theta <= low) | (theta >= high)
    if held.any():
        downhill = np.einsum("kij,ki->kj", r[:, split:-1, :-1], along)
        held = ((theta <= low) & (downhill <= 0)) | ((theta >= high) & (downhill >= 0))
        offset = _step(r, split, held, np.zeros_like(along))[1]
    rss = np.vecdot(r[:, split:, -1], r[:, split:, -1])
    noise = EPSILON * (y_length + np.abs(r[:, :, :-1] * theta[:, None]).max(axis=1).sum(axis=1))
    # Terms so large that their rounding swamps y can seem to leave no residual at all.
    meaningful = np.isfinite(rss + noise) & ((noise <= 1e-2 * y_length) | (y_length == 0))
    return Points(theta, r, np.where(meaningful, rss, np.inf), offset, noise, held)


@np.errstate(all="ignore")
def marquardt(
    surface: Surface,
    theta: Array,
    data: Data,
    iterations: int,
    tolerance: float,
    *,
    close: bool = False,
    box: tuple[Array, Array] | None = None,
) -> Points:
    """Descend until each offset is below `tolerance` times its residual, or no step helps.

    `close` says that the starts are near their minima, which saves damping and a projection in each step.
    `box` gives each problem bounds of its own.
    """
    split = surface.split
    low, high = (np.broadcast_to(edge, theta.shape) for edge in box or (surface.low, surface.high))
    squares = np.vecdot(data.y, data.y) * data.weights[:, 0] ** 2 if data.weights.shape[1] == 1 else np.inf
    y_length = np.broadcast_to(
        np.sqrt(squares) if np.all(np.isfinite(squares)) else norm(data.y * data.weights), len(theta)
    )
    now = _stand(surface, np.clip(theta, low, high), data, low, high, y_length, not close)
    scales = np.zeros((len(theta), theta.shape[1] - split))
    damping, refusals = np.full(len(theta), 1e-14 if close else 1e-3), np.zeros(len(theta))
    for _ in range(iterations):
        going = (now.offset > tolerance * np.sqrt(now.rss) + 0.02 * now.noise) & (
            refusals < np.where(now.offset < now.noise, 1, 12)
        )
        if not len(active := np.flatnonzero(going & np.isfinite(now.rss))):
            break
        old = now if len(active) == len(theta) else now.take(active)
        scales[active] = np.maximum(0.5 * scales[active], np.abs(old.r[:, split:-1, split:-1]).max(axis=1))
        step, _ = _step(old.r, split, old.held, np.sqrt(damping[active])[:, None] * scales[active])
        trial = old.theta.copy()
        trial[:, split:] = np.clip(old.theta[:, split:] + step, low[active, split:], high[active, split:])
        change = np.einsum("kij,kj->ki", old.r[:, :-1, split:-1], (trial - old.theta)[:, split:])
        trial[:, :split] -= back_substitute(old.r, change[:, :split])
        hoped = np.vecdot(change[:, split:], 2 * old.r[:, split:-1, -1] - change[:, split:])
        some = data if len(active) == len(theta) else data.sets(active)
        new = _stand(surface, trial, some, low[active], high[active], y_length[active], not close)
        blur = 4 * old.noise * (np.sqrt(old.rss) + old.noise)  # how far rounding can move a sum of squares
        unclear = np.abs(new.rss - old.rss) <= np.minimum(blur, 1e-3 * old.rss + 16 * old.noise**2)
        better = np.where(unclear, new.offset < old.offset, new.rss < old.rss)
        gain = np.where(unclear, 1.5 - new.offset / old.offset, (old.rss - new.rss) / hoped)
        # In a very narrow valley, damping can shrink a step until its gain is lost in rounding. Then damp less.
        timid = unclear & (hoped < blur) & (old.offset**2 > 100 * blur) & (refusals[active] == 0)
        timid &= damping[active] > 1e-29
        better, gain = better | timid, np.where(timid, 1.0, gain)
        refusals[active] = np.where(better, 0, refusals[active] + 1)
        eased = damping[active] * np.where(gain > 0.9, 0.03, np.where(gain > 0.6, 0.25, np.where(gain > 0.25, 1, 2)))
        damping[active] = np.where(
            better, np.maximum(eased, 1e-30), damping[active] * 3.0 ** np.minimum(refusals[active], 8)
        )
        now.put(active[better], new.take(better))
    return now
