"""The unweighted line at memory speed: one pass, straight from the caller's arrays.

`blocks` looks at a block before it chooses shifts and biases. This loop bets that the next block will resemble the
last, checks the bet afterwards, and hands back any block that breaks it.
"""

import math

from squarely.kernels.jit import helper
from squarely.kernels.lanes import WIDTH, Array, Inputs, greatest, in_place, larger, least, multiply_add, smaller, splat
from squarely.kernels.linear.products import BIAS, add_product, biased, unbiased
from squarely.kernels.linear.state import COUNT, HIGH, LOW, SCALE, SHIFT, TALLY, add_to, load
from squarely.kernels.linear.survey import subtracts_exactly

X, Y = 1, 2  # a line's variables, which are also its columns
_HEADROOM = 4.0  # how far a block's sum of squares may exceed the last one's
_LARGEST_SQUARES = 1e100  # beyond this the scale no longer suits the values


@helper
def _bet_held(squares: float, room: float, shift: float, low: float, high: float) -> bool:
    return squares <= room < _LARGEST_SQUARES and (shift == 0.0 or subtracts_exactly(shift, low, high))


@helper
def extend_line(columns: Inputs, start: int, stop: int, block: int, state: Array) -> int:
    """Add whole blocks to a state that holds one block, while they suit its shifts. Return the first row not added."""
    x_scale, y_scale, x_shift, y_shift = state[SCALE, X], state[SCALE, Y], state[SHIFT, X], state[SHIFT, Y]
    xx, yy, one = load(state, X, X), load(state, Y, Y), splat(1.0)
    while start + block <= stop:
        xs, ys = in_place(columns, 2 * X, start), in_place(columns, 2 * Y, start)
        x_room, y_room = _HEADROOM * xx[0], _HEADROOM * yy[0]
        x_bias, y_bias = BIAS * math.sqrt(x_room * block), BIAS * math.sqrt(y_room * block)
        xy_bias = BIAS * math.sqrt(x_room) * math.sqrt(y_room)
        sum_x, sum_y, sum_xy = biased(x_bias), biased(y_bias), biased(xy_bias)
        sum_xx, sum_yy = biased(BIAS * x_room), biased(BIAS * y_room)
        x_lows = x_highs = xs[0, 0]
        y_lows = y_highs = ys[0, 0]
        for step in range(block // WIDTH):
            x, y = xs[0, step], ys[0, step]
            x_lows, x_highs = smaller(x_lows, x), larger(x_highs, x)
            y_lows, y_highs = smaller(y_lows, y), larger(y_highs, y)
            x, y = multiply_add(x, x_scale, -x_shift * x_scale), multiply_add(y, y_scale, -y_shift * y_scale)
            sum_x, sum_y, sum_xy = add_product(sum_x, x, one), add_product(sum_y, y, one), add_product(sum_xy, x, y)
            sum_xx, sum_yy = add_product(sum_xx, x, x), add_product(sum_yy, y, y)
        xx, yy = unbiased(sum_xx, BIAS * x_room), unbiased(sum_yy, BIAS * y_room)
        x_low, x_high, y_low, y_high = least(x_lows), greatest(x_highs), least(y_lows), greatest(y_highs)
        if not (_bet_held(xx[0], x_room, x_shift, x_low, x_high) and _bet_held(yy[0], y_room, y_shift, y_low, y_high)):
            break
        add_to(state, 0, 0, (float(block), 0.0))
        add_to(state, 0, X, unbiased(sum_x, x_bias))
        add_to(state, 0, Y, unbiased(sum_y, y_bias))
        add_to(state, X, X, xx)
        add_to(state, X, Y, unbiased(sum_xy, xy_bias))
        add_to(state, Y, Y, yy)
        state[LOW, X], state[HIGH, X] = min(state[LOW, X], x_low), max(state[HIGH, X], x_high)
        state[LOW, Y], state[HIGH, Y] = min(state[LOW, Y], y_low), max(state[HIGH, Y], y_high)
        state[TALLY, COUNT] += block
        start += block
    return start
