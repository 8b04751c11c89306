"""From a block of rows to a state.

A block is copied into a buffer whose row j holds the high parts of column j and whose row `size + j` holds the low
parts. The values become terms in place, and then `products` multiplies the terms in pairs.
"""

import math
import sys
from typing import NamedTuple

from squarely.kernels.jit import helper
from squarely.kernels.lanes import Array, Inputs, View, compress, fetch, if_at_most, lanes, padded, splat, steps
from squarely.kernels.linear import state as summed
from squarely.kernels.linear.products import multiply_columns
from squarely.kernels.linear.state import COUNT, HIGH, LOG_WEIGHT, LOW, ROUNDING, SCALE, SHIFT, TALLY
from squarely.kernels.linear.survey import exact_shift, sum_of_logs, survey, weighted_mean
from squarely.kernels.twice import Pair, add, multiply, reciprocal, square_root, two_sum

UNWEIGHTED, WEIGHTS, DEVIATIONS = 0, 1, 2

FLOAT_ROUNDING = 5e-15  # Spreadsheets keep 15 digits, so a float64 that is not a whole number is trusted that far.
_LARGEST_WHOLE = 2.0**53  # beyond this, a whole number may have been rounded too
_LARGEST = sys.float_info.max
_GAP, _INFINITY = 1.0, -1e9  # A row is dropped if its marks add up to over 0, so one with an infinity stays.


class Design(NamedTuple):
    """How the input columns become terms."""

    degrees: Array
    centred: bool
    weighting: int
    with_low: bool  # Without it every term is one float: no weights, no powers, and each shift is exact.


@helper
def _pad(buffer: Array, row: int, count: int) -> None:
    for i in range(count, padded(count)):
        buffer[row, i] = buffer[row, 0]


@helper
def stage(columns: Inputs, design: Design, start: int, count: int, buffer: Array) -> None:
    """Copy a block of the weight and of every variable into the buffer. Unused lanes repeat the first row."""
    column = first = 0 if design.weighting != UNWEIGHTED else 1
    for v in range(first, len(design.degrees)):
        for part in range(2 if design.with_low else 1):
            fetch(columns, 2 * v + part, start, count, buffer, part * (len(buffer) // 2) + column)
            _pad(buffer, part * (len(buffer) // 2) + column, count)
        column += design.degrees[v]


@helper
def drop_gaps(design: Design, count: int, buffer: Array, marks: Array) -> int:
    """Close up a staged block over its rows with a NaN, but not those with an infinity. Return how many are left."""
    view, marked = lanes(buffer, count), lanes(marks, count)
    column = first = 0 if design.weighting != UNWEIGHTED else 1
    for v in range(first, len(design.degrees)):
        for step in range(steps(count)):
            size = abs(view[column, step])
            mark = if_at_most(size, _LARGEST, 0.0, if_at_most(size, math.inf, _INFINITY, _GAP))
            marked[0, step] = mark if v == first else marked[0, step] + mark
        column += design.degrees[v]
    column, kept = first, 0
    for v in range(first, len(design.degrees)):
        for part in range(2 if design.with_low else 1):
            kept = compress(buffer, part * (len(buffer) // 2) + column, count, marks)
            _pad(buffer, part * (len(buffer) // 2) + column, kept)
        column += design.degrees[v]
    return kept


@helper
def shifted(view: View, column: int, size: int, step: int, shift: float, scale: float) -> Pair:
    """Return (value - shift) * scale with no rounding."""
    high, low = two_sum(view[column, step] * scale, splat(-shift * scale))
    return add((high, low), (view[size + column, step] * scale, splat(0.0)))


@helper
def root_weights(weighting: int, scale: float, count: int, buffer: Array) -> None:
    """Turn column 0 into the scaled root of each row's weight, which is 0 in unused lanes."""
    size, view = len(buffer) // 2, lanes(buffer, count)
    for step in range(steps(count)):
        value = (splat(1.0), splat(0.0))
        if weighting != UNWEIGHTED:
            value = (view[0, step], view[size, step])
            value = square_root(value) if weighting == WEIGHTS else reciprocal(value)
        view[0, step], view[size, step] = value[0] * scale, value[1] * scale
    for i in range(count, padded(count)):
        buffer[0, i], buffer[size, i] = 0.0, 0.0


@helper
def make_terms(view: View, size: int, count: int, column: int, degree: int, shift: float, scale: float) -> None:
    """Turn one staged variable into its weighted powers, in twice precision."""
    for step in range(steps(count)):
        value, term = shifted(view, column, size, step, shift, scale), (view[0, step], view[size, step])
        for j in range(column, column + degree):
            term = multiply(term, value)
            view[j, step], view[size + j, step] = term


@helper
def _weigh(weighting: int, count: int, buffer: Array, state: Array) -> int:
    """Fill column 0, and choose its scale. Return the heaviest row, or -1 for an unusable weight."""
    state[SCALE, 0], state[TALLY, LOG_WEIGHT] = 1.0, 0.0
    heaviest = 0
    if weighting != UNWEIGHTED:
        low, high, fraction = survey(lanes(buffer, count), 0, count)
        if not (low > 0.0 and fraction >= 0.0):
            return -1
        while buffer[0, heaviest] != (high if weighting == WEIGHTS else low):
            heaviest += 1
        logs = sum_of_logs(lanes(buffer, count), count, low, high) - (padded(count) - count) * math.log(buffer[0, 0])
        state[TALLY, LOG_WEIGHT] = logs if weighting == WEIGHTS else -2.0 * logs
        state[SCALE, 0] = summed.scale_for(math.sqrt(high)) if weighting == WEIGHTS else 1.0 / summed.scale_for(low)
    root_weights(weighting, state[SCALE, 0], count, buffer)
    return heaviest


@helper
def _fill_columns(design: Design, v: int, column: int, heaviest: int, count: int, buffer: Array, state: Array) -> bool:
    """Choose a staged variable's shift and scale, and turn it into terms. Return False if a value is not finite."""
    view = lanes(buffer, count)
    low, high, fraction = survey(view, column, count)
    if not fraction >= 0.0:
        return False
    shift, scale = 0.0, summed.scale_between(low, high, design.centred)
    if design.with_low:
        if design.centred:
            shift = weighted_mean(view, column, count, buffer[column, heaviest], scale)
        make_terms(view, state.shape[1], count, column, design.degrees[v], shift, scale)
    else:
        if design.centred:
            shift = exact_shift(state[SHIFT, v], buffer[column, 0], low, high)
        for step in range(steps(count)):
            view[column, step] = (view[column, step] * scale - shift * scale) * view[0, step]
    state[SHIFT, v], state[SCALE, v], state[LOW, v], state[HIGH, v] = shift, scale, low, high
    state[ROUNDING, v] = FLOAT_ROUNDING if fraction > 0.0 or max(-low, high) > _LARGEST_WHOLE else 0.0
    return True


@helper
def sum_block(design: Design, count: int, buffer: Array, norms: Array, state: Array) -> bool:
    """Overwrite `state` with the sums of a staged block. Return False for a weight or value that is unusable."""
    heaviest = _weigh(design.weighting, count, buffer, state)
    if heaviest < 0:
        return False
    column = 1
    for v in range(1, len(design.degrees)):
        if not _fill_columns(design, v, column, heaviest, count, buffer, state):
            return False
        column += design.degrees[v]
    multiply_columns(lanes(buffer, count), count, design.with_low, norms, state)
    state[TALLY, COUNT] = count
    return True
