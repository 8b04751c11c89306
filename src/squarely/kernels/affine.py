"""A change of origin and unit in twice precision."""

import numpy as np

from squarely.kernels.jit import LINEAR
from squarely.kernels.lanes import WIDTH, Array, lanes, splat, steps
from squarely.kernels.twice import Pair, add, multiply, two_sum

_SECONDS_A_ROW = 1e-7  # uncompiled


@LINEAR.kernel(seconds_to_compile=1)
def _affine(buffer: Array, count: int, origin: Pair, factor: Pair) -> None:
    view = lanes(buffer, count)
    for step in range(steps(count)):
        moved = add((view[0, step], view[1, step]), (splat(-origin[0]), splat(-origin[1])))
        high, low = multiply(moved, (splat(factor[0]), splat(factor[1])))
        view[0, step], view[1, step] = two_sum(high, low)


def affine(high: Array, low: Array | None, origin: Pair, factor: Pair) -> Pair:
    """Return ((high + low) - origin) * factor."""
    count = len(high)
    buffer = np.empty((2, count + WIDTH))
    buffer[0, :count], buffer[1, :count] = high, 0.0 if low is None else low
    buffer[:, count:] = 0.0
    _affine(_affine.compiling(count * _SECONDS_A_ROW), buffer, count, origin, factor)
    return buffer[0, :count], buffer[1, :count]
