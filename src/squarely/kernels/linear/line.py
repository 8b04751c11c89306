"""The unweighted line at memory speed: one pass, straight from the caller's arrays.

`blocks` looks at a block before it chooses shifts and biases. This loop bets that the next block will resemble the
last, checks the bet afterwards, and hands back any block that breaks it.
"""

import math
from typing import Any

from squarely.kernels.jit import helper
from squarely.kernels.lanes import WIDTH, Array, greatest, in_place, larger, least, multiply_add, smaller, splat
from squarely.kernels.linear.blocks import add_product, subtracts_exactly, unbiased
from squarely.kernels.linear.state import COUNT, HIGH, LOW, SCALE, SHIFT, TALLY, load, store
from squarely.kernels.twice import add

_HEADROOM = 4.0  # how far a block's sum of squares may exceed the last one's


@helper
def extend_line(columns: Any, start: int, stop: int, block: int, state: Array) -> int:
    """Add whole blocks to a state that holds one block, while they suit its shifts. Return the first row not added."""
    x_scale, y_scale, x_shift, y_shift = state[SCALE, 1], state[SCALE, 2], state[SHIFT, 1], state[SHIFT, 2]
    xx, yy, zero, one = load(state, 1, 1), load(state, 2, 2), splat(0.0), splat(1.0)
    while start + block <= stop:
        xs, ys = in_place(columns, 2, start), in_place(columns, 4, start)
        x_room, y_room = _HEADROOM * xx[0], _HEADROOM * yy[0]
        x_bias, y_bias = 3.5 * math.sqrt(x_room * block), 3.5 * math.sqrt(y_room * block)
        xy_bias = 3.5 * math.sqrt(x_room) * math.sqrt(y_room)
        sum_x, sum_y, sum_xy = (splat(x_bias), zero), (splat(y_bias), zero), (splat(xy_bias), zero)
        sum_xx, sum_yy = (splat(3.5 * x_room), zero), (splat(3.5 * y_room), zero)
        x_low = x_high = xs[0, 0]
        y_low = y_high = ys[0, 0]
        for step in range(block // WIDTH):
            x, y = xs[0, step], ys[0, step]
            x_low, x_high, y_low, y_high = smaller(x_low, x), larger(x_high, x), smaller(y_low, y), larger(y_high, y)
            x, y = multiply_add(x, x_scale, -x_shift * x_scale), multiply_add(y, y_scale, -y_shift * y_scale)
            sum_x, sum_y, sum_xy = add_product(sum_x, x, one), add_product(sum_y, y, one), add_product(sum_xy, x, y)
            sum_xx, sum_yy = add_product(sum_xx, x, x), add_product(sum_yy, y, y)
        xx, yy = unbiased(sum_xx, 3.5 * x_room), unbiased(sum_yy, 3.5 * y_room)
        lows, highs = (least(x_low), least(y_low)), (greatest(x_high), greatest(y_high))
        if not (
            xx[0] <= x_room < 1e100
            and yy[0] <= y_room < 1e100
            and (x_shift == 0.0 or subtracts_exactly(x_shift, lows[0], highs[0]))
            and (y_shift == 0.0 or subtracts_exactly(y_shift, lows[1], highs[1]))
        ):
            break
        sums = (
            (float(block), 0.0),
            unbiased(sum_x, x_bias),
            unbiased(sum_y, y_bias),
            xx,
            unbiased(sum_xy, xy_bias),
            yy,
        )
        k = 0
        for i in range(3):
            for j in range(i, 3):
                store(state, i, j, add(load(state, i, j), sums[k]))
                k += 1
        for k in range(2):
            state[LOW, k + 1], state[HIGH, k + 1] = min(state[LOW, k + 1], lows[k]), max(state[HIGH, k + 1], highs[k])
        state[TALLY, COUNT] += block
        start += block
    return start
