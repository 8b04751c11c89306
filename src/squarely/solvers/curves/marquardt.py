"""Levenberg-Marquardt on a batch of problems, within bounds.

`Surface.linearise` reduces a problem at `theta` to a triangle `r`. Call its block for the searched parameters J, and
the part of its last column that lies beside that block f. To first order, a step s changes the sum of squares from
|f|² + c to |f - J s|² + c, where c is beyond the reach of any step. Each iteration is then:

1. `propose_step` minimises |f - J s|² + damping |scales * s|², and predicts a fall of (J s) . (2 f - J s). No damping
   gives the Gauss-Newton step, and much gives a short step downhill. The scales follow the sizes of J's columns, so
   that no unit of x, y or a parameter matters (Moré 1978).
2. `accept_step` takes the step if the sum of squares fell. The gain is that fall over the predicted one.
3. `update_damping` damps less after a high gain, and more after a low gain or a refusal.

Progress is measured by the offset |f|, which is zero at a minimum. Unlike the sum of squares, it can be resolved right
down to rounding error (Bates and Watts 1981), so it also judges a step whose fall is lost in rounding.

Only `_evaluate` calls the model. The other steps are arithmetic on arrays whose first axis is the problem.
"""

from typing import NamedTuple

import numpy as np

from squarely.kernels.lanes import Array
from squarely.solvers.curves.surface import DataSets, Surface, back_substitute, triangle

_EPSILON = 2.0**-52
_CONVERGED = 1e-3  # of a standard error: a step this short changes no conclusion
_NOISE_MARGIN = 4  # `noise` is an estimate, and true rounding error may be this many times more
_NOISE_FLOOR = 0.02  # It may also be far less, so descent goes on until the offset is this share of it.
_SWAMPED = 1e-2  # Terms whose rounding passes this share of y can seem to leave no residual at all.
_CLEAR_CHANGE = 1e-3  # A sum of squares that moves by this share has truly moved, unless it is all rounding.
_CLEAR_ROOM = 100  # A squared offset of this many resolutions is a fall that could be measured.
_FAR_DAMPING = 1e-3  # Marquardt's usual first value
_CLOSE_DAMPING = 1e-14  # Gauss-Newton, in effect
_LEAST_DAMPING = 1e-30  # near epsilon squared, below which it changes nothing
_SCALE_MEMORY = 0.5  # Old scales fade, so that one steep point does not damp a parameter for good.
_GAINS = np.array([0.25, 0.6, 0.9])  # These part the gains into poor, fair, good and excellent,
_DAMPING_FACTORS = np.array([2, 1, 0.25, 0.03])  # after which the damping is multiplied by these.
_REFUSAL_FACTOR = 3.0  # The k-th refusal in a row multiplies the damping by this to the power of k,
_MOST_POWER = 8  # up to this power.
_MOST_REFUSALS = 12  # By then the damping has grown by 1e32, so no step helps.


class Iterates(NamedTuple):
    """Where each problem of a batch stands."""

    theta: Array
    r: Array  # the triangle from `Surface.linearise`
    rss: Array  # infinite where the model is undefined
    offset: Array
    noise: Array  # the length of the rounding error in the residuals
    held: Array  # which parameters a bound holds back

    def take(self, which: Array | slice) -> "Iterates":
        return Iterates(*(field[which] for field in self))

    def put(self, which: Array, others: "Iterates") -> None:
        for field, new in zip(self, others):
            field[which] = new

    def converged(self, df: Array | int) -> Array:
        """Say whether what is left of the step is negligible beside a standard error, or is rounding error."""
        sigma = np.sqrt(self.rss / np.maximum(df, 1))
        return np.isfinite(self.rss) & (self.offset <= _CONVERGED * sigma + _NOISE_MARGIN * self.noise)


def _damped_solve(r: Array, n_linear: int, held: Array, diagonal: Array) -> tuple[Array, Array]:
    """Return the s that minimises |f - J s|² + |diagonal * s|², and the length of the residual that it removes."""
    size = r.shape[1] - 1 - n_linear
    stack = np.zeros((size + 1, len(r), 2 * size))  # the columns of [J, f] above those of [diagonal, 0]
    stack[:, :, :size] = r[:, n_linear:-1, n_linear:].transpose(2, 0, 1)
    stack[:size][held[:, n_linear:].T] = 0
    stack[np.arange(size), :, size + np.arange(size)] = diagonal.T
    reduced = triangle(stack)
    removed = reduced[:, :size, size]
    return back_substitute(reduced, removed), np.sqrt(np.vecdot(removed, removed))


def measure(theta: Array, r: Array, n_linear: int, low: Array, high: Array, y_length: Array) -> Iterates:
    """Read the state of each problem from its triangle, with the linear parameters at their best."""
    theta = theta.copy()
    theta[:, :n_linear] += back_substitute(r, r[:, :n_linear, -1])
    f = r[:, n_linear:-1, -1]
    offset = np.sqrt(np.vecdot(f, f))
    held = (theta <= low) | (theta >= high)
    if held.any():  # A bound holds a parameter only while the way down leads out, and then the offset is the others'.
        downhill = np.einsum("kij,ki->kj", r[:, n_linear:-1, :-1], f)
        held = ((theta <= low) & (downhill <= 0)) | ((theta >= high) & (downhill >= 0))
        offset = _damped_solve(r, n_linear, held, np.zeros_like(f))[1]
    rss = np.vecdot(r[:, n_linear:, -1], r[:, n_linear:, -1])
    # Rounding y, or any parameter, moves the residuals by epsilon times its part in them.
    noise = _EPSILON * (y_length + np.abs(r[:, :, :-1] * theta[:, None]).max(axis=1).sum(axis=1))
    meaningful = np.isfinite(rss + noise) & ((noise <= _SWAMPED * y_length) | (y_length == 0))
    return Iterates(theta=theta, r=r, rss=np.where(meaningful, rss, np.inf), offset=offset, noise=noise, held=held)


def unfinished(now: Iterates, refusals: Array, tolerance: float) -> Array:
    """Say which problems need another step. Within rounding error of a minimum, one refusal ends the descent."""
    far = now.offset > tolerance * np.sqrt(now.rss) + _NOISE_FLOOR * now.noise
    return far & np.isfinite(now.rss) & (refusals < np.where(now.offset < now.noise, 1, _MOST_REFUSALS))


def propose_step(old: Iterates, n_linear: int, diagonal: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """Return the next parameters to try, cut back to their bounds, and the fall that is predicted there."""
    step, _ = _damped_solve(old.r, n_linear, old.held, diagonal)
    trial = old.theta.copy()
    trial[:, n_linear:] = np.clip(old.theta[:, n_linear:] + step, low[:, n_linear:], high[:, n_linear:])
    change = np.einsum("kij,kj->ki", old.r[:, :-1, n_linear:-1], (trial - old.theta)[:, n_linear:])
    trial[:, :n_linear] -= back_substitute(old.r, change[:, :n_linear])  # The linear parameters follow.
    return trial, np.vecdot(change[:, n_linear:], 2 * old.r[:, n_linear:-1, -1] - change[:, n_linear:])


def accept_step(old: Iterates, new: Iterates, predicted: Array, damping: Array, refusals: Array) -> tuple[Array, Array]:
    """Return which steps to take, and their gains."""
    resolution = _NOISE_MARGIN * old.noise * (np.sqrt(old.rss) + old.noise)  # how far rounding moves a sum of squares
    clear_change = _CLEAR_CHANGE * old.rss + (_NOISE_MARGIN * old.noise) ** 2
    tied = np.abs(new.rss - old.rss) <= np.minimum(resolution, clear_change)
    # The offset breaks a tie. Halving it counts as a gain of 1.
    accepted = np.where(tied, new.offset < old.offset, new.rss < old.rss)
    gain = np.where(tied, 1.5 - new.offset / old.offset, (old.rss - new.rss) / predicted)
    # In a very narrow valley, damping can shrink a step until its fall is lost in rounding. Then damp less.
    overdamped = tied & (predicted < resolution) & (old.offset**2 > _CLEAR_ROOM * resolution)
    overdamped &= (refusals == 0) & (damping > 10 * _LEAST_DAMPING)
    return accepted | overdamped, np.where(overdamped, 1.0, gain)


def update_damping(damping: Array, refusals: Array, accepted: Array, gain: Array) -> tuple[Array, Array]:
    """Return the next damping, and the number of steps that have now been refused in a row."""
    refusals = np.where(accepted, 0, refusals + 1)
    after_success = np.maximum(damping * _DAMPING_FACTORS[_GAINS.searchsorted(gain)], _LEAST_DAMPING)
    after_refusal = damping * _REFUSAL_FACTOR ** np.minimum(refusals, _MOST_POWER)
    return np.where(accepted, after_success, after_refusal), refusals


def _evaluate(surface: Surface, theta: Array, data: DataSets, close: bool) -> tuple[Array, Array]:
    """Return the parameters and their triangles. Far from a minimum, the linear ones are first solved for afresh."""
    if surface.n_linear and not close:
        theta = surface.project(theta, data)[0]
    return theta, surface.linearise(theta, data)


def stand(surface: Surface, theta: Array, data: DataSets, *, close: bool = False) -> Iterates:
    """Measure each problem where it is, without taking a step."""
    return marquardt(surface, theta, data, iterations=0, tolerance=0, close=close)


@np.errstate(all="ignore")
def marquardt(
    surface: Surface,
    theta: Array,
    data: DataSets,
    iterations: int,
    tolerance: float,
    *,
    close: bool = False,
    box: tuple[Array, Array] | None = None,
) -> Iterates:
    """Descend until each offset is below `tolerance` times its residual, or no step helps.

    `close` says that the starts are near their minima, which saves damping and a projection in each step.
    `box` gives each problem bounds of its own.
    """
    n_linear, count = surface.n_linear, len(theta)
    low, high = (np.broadcast_to(edge, theta.shape) for edge in box or (surface.low, surface.high))
    y_length = np.broadcast_to(data.y_lengths(), count)
    now = measure(*_evaluate(surface, np.clip(theta, low, high), data, close), n_linear, low, high, y_length)
    scales = np.zeros_like(now.theta[:, n_linear:])
    damping = np.full(count, _CLOSE_DAMPING if close else _FAR_DAMPING)
    refusals = np.zeros(count)
    for _ in range(iterations):
        active = np.flatnonzero(unfinished(now, refusals, tolerance))
        if not len(active):
            break
        k = slice(None) if len(active) == count else active  # A slice copies nothing.
        old = now.take(k)
        scales[k] = np.maximum(_SCALE_MEMORY * scales[k], np.abs(old.r[:, n_linear:-1, n_linear:-1]).max(axis=1))
        trial, predicted = propose_step(old, n_linear, np.sqrt(damping[k])[:, None] * scales[k], low[k], high[k])
        new = measure(*_evaluate(surface, trial, data.take(k), close), n_linear, low[k], high[k], y_length[k])
        accepted, gain = accept_step(old, new, predicted, damping[k], refusals[k])
        damping[k], refusals[k] = update_damping(damping[k], refusals[k], accepted, gain)
        now.put(active[accepted], new.take(accepted))
    return now
