"""From a block of rows to a state.

A block is copied into a buffer whose row j holds the high parts of column j and whose row `size + j` holds the low
parts. The values become terms in place, and then the terms are multiplied in pairs.

Each running sum of products starts at a bias above anything it can reach (Cauchy-Schwarz gives the bound). Its
exponent then barely moves, so one FMA adds a product, a second recovers the rounding error, and the lanes add exactly.
"""

import math
from typing import Any

from squarely.kernels.jit import helper
from squarely.kernels.lanes import (
    Array,
    Lanes,
    biased_error,
    compress,
    fetch,
    floor,
    greatest,
    if_at_most,
    lanes,
    larger,
    least,
    log,
    multiply_add,
    padded,
    root,
    smaller,
    splat,
    steps,
    total,
)
from squarely.kernels.linear.state import (
    COUNT,
    HIGH,
    LOG_WEIGHT,
    LOW,
    ROUNDING,
    SCALE,
    SHIFT,
    TALLY,
    scale_between,
    scale_for,
    store,
)
from squarely.kernels.twice import Pair, add, multiply, reciprocal, square_root, two_sum

UNWEIGHTED, WEIGHTS, DEVIATIONS = 0, 1, 2

# Spreadsheets keep 15 digits, so a float64 that is not a whole number is trusted that far.
FLOAT_ROUNDING = 5e-15
_LARGEST = 1.7976931348623157e308


@helper
def _pad(buffer: Array, row: int, count: int) -> None:
    for i in range(count, padded(count)):
        buffer[row, i] = buffer[row, 0]


@helper
def stage(columns: Any, degrees: Array, weighting: int, start: int, count: int, with_low: bool, buffer: Array) -> None:
    """Copy a block of the weight and of every variable into the buffer. Unused lanes repeat the first row."""
    column = first = 0 if weighting != UNWEIGHTED else 1
    for v in range(first, len(degrees)):
        for part in range(2 if with_low else 1):
            fetch(columns, 2 * v + part, start, count, buffer, part * (len(buffer) // 2) + column)
            _pad(buffer, part * (len(buffer) // 2) + column, count)
        column += degrees[v]


@helper
def drop_gaps(degrees: Array, weighting: int, count: int, with_low: bool, buffer: Array, marks: Array) -> int:
    """Close up a staged block over its rows with a NaN, but not those with an infinity. Return how many are left."""
    view, marked, kept = lanes(buffer, count), lanes(marks, count), 0
    column = first = 0 if weighting != UNWEIGHTED else 1
    for v in range(first, len(degrees)):
        for step in range(steps(count)):  # An infinity's mark outweighs any number of NaNs'.
            size = abs(view[column, step])
            mark = if_at_most(size, _LARGEST, 0.0, if_at_most(size, math.inf, -1e9, 1.0))
            marked[0, step] = mark if v == first else marked[0, step] + mark
        column += degrees[v]
    column = first
    for v in range(first, len(degrees)):
        for part in range(2 if with_low else 1):
            kept = compress(buffer, part * (len(buffer) // 2) + column, count, marks)
            _pad(buffer, part * (len(buffer) // 2) + column, kept)
        column += degrees[v]
    return kept


@helper
def shifted(view: Any, column: int, size: int, step: int, shift: float, scale: float) -> Pair:
    """Return (value - shift) * scale with no rounding."""
    high, low = two_sum(view[column, step] * scale, splat(-shift * scale))
    return add((high, low), (view[size + column, step] * scale, splat(0.0)))


@helper
def _survey(view: Any, row: int, count: int) -> tuple[float, float, float]:
    """Return a row's least and greatest values and its largest fractional part, which is NaN if any is not finite."""
    low, high, fraction, gaps = splat(math.inf), splat(-math.inf), splat(0.0), splat(0.0)
    for step in range(steps(count)):
        value = view[row, step]
        part = value - floor(value)
        low, high, fraction, gaps = smaller(low, value), larger(high, value), larger(fraction, part), gaps + part
    return least(low), greatest(high), greatest(fraction) + 0.0 * total(gaps)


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
def make_terms(view: Any, size: int, count: int, column: int, degree: int, shift: float, scale: float) -> None:
    """Turn one staged variable into its weighted powers, in twice precision."""
    for step in range(steps(count)):
        value, term = shifted(view, column, size, step, shift, scale), (view[0, step], view[size, step])
        for j in range(column, column + degree):
            term = multiply(term, value)
            view[j, step], view[size + j, step] = term


@helper
def _weigh(weighting: int, count: int, buffer: Array, state: Array) -> int:
    """Fill column 0, and choose its scale. Return the heaviest row, or -1 for an unusable weight."""
    state[SCALE, 0], state[TALLY, LOG_WEIGHT], heaviest = 1.0, 0.0, 0
    if weighting != UNWEIGHTED:
        low, high, fraction = _survey(lanes(buffer, count), 0, count)
        if not (low > 0.0 and fraction >= 0.0):
            return -1
        while buffer[0, heaviest] != (high if weighting == WEIGHTS else low):
            heaviest += 1
        logs = _sum_of_logs(lanes(buffer, count), count, low, high) - (padded(count) - count) * math.log(buffer[0, 0])
        state[TALLY, LOG_WEIGHT] = logs if weighting == WEIGHTS else -2.0 * logs
        state[SCALE, 0] = scale_for(math.sqrt(high)) if weighting == WEIGHTS else 1.0 / scale_for(low)
    root_weights(weighting, state[SCALE, 0], count, buffer)
    return heaviest


@helper
def _sum_of_logs(view: Any, count: int, low: float, high: float) -> float:
    """Add up the logs of column 0, taking as few as the range of its values allows: the log of a product serves."""
    safe, logs = max(int(700.0 / (max(-math.log(low), math.log(high)) + 1.0)), 1), splat(0.0)
    for first in range(0, steps(count), safe):
        product = splat(1.0)
        for step in range(first, min(first + safe, steps(count))):
            product = product * view[0, step]
        logs = logs + log(product)
    return total(logs)


@helper
def subtracts_exactly(shift: float, low: float, high: float) -> bool:
    """Sterbenz's lemma: floats within a factor of two of each other subtract with no rounding."""
    return min(0.5 * shift, 2.0 * shift) <= low and high <= max(0.5 * shift, 2.0 * shift)


@helper
def _weighted_mean(view: Any, column: int, count: int, anchor: float, scale: float) -> float:
    """Return the mean, measured from the heaviest row so that it is exactly that row's value when the row dominates."""
    weight, moment = splat(0.0), splat(0.0)
    for step in range(steps(count)):
        square = view[0, step] * view[0, step]
        weight, moment = weight + square, moment + square * (view[column, step] * scale - anchor * scale)
    return anchor + total(moment) / total(weight) / scale


@helper
def add_product(running: Pair, a: Lanes, b: Lanes) -> Pair:
    """Add a * b to a biased sum."""
    high = multiply_add(a, b, running[0])
    return high, running[1] + biased_error(a, b, running[0] - high)


@helper
def unbiased(running: Pair, bias: float) -> Pair:
    return two_sum(total(running[0] - bias), total(running[1]))


@helper
def _with_low_parts(running: Pair, view: Any, size: int, i: int, j: int, step: int) -> Pair:
    cross = multiply_add(view[i, step], view[size + j, step], view[size + i, step] * view[j, step])
    return running[0], running[1] + cross


@helper
def _multiply_columns(view: Any, count: int, with_low: bool, norms: Array, state: Array) -> None:
    """Store every sum of products, four at a time: enough independent work to fill the FMA units."""
    size, zero = state.shape[1], splat(0.0)
    for a in range(0, size, 4):
        for j in range(a, size):
            b, c, d = min(a + 1, j), min(a + 2, j), min(a + 3, j)
            reach = 3.5 * norms[j]
            biases = (reach * norms[a], reach * norms[b], reach * norms[c], reach * norms[d])
            sum_a, sum_b = (splat(biases[0]), zero), (splat(biases[1]), zero)
            sum_c, sum_d = (splat(biases[2]), zero), (splat(biases[3]), zero)
            for step in range(steps(count)):
                term = view[j, step]
                sum_a, sum_b = add_product(sum_a, view[a, step], term), add_product(sum_b, view[b, step], term)
                sum_c, sum_d = add_product(sum_c, view[c, step], term), add_product(sum_d, view[d, step], term)
                if with_low:
                    sum_a = _with_low_parts(sum_a, view, size, a, j, step)
                    sum_b = _with_low_parts(sum_b, view, size, b, j, step)
                    sum_c = _with_low_parts(sum_c, view, size, c, j, step)
                    sum_d = _with_low_parts(sum_d, view, size, d, j, step)
            store(state, a, j, unbiased(sum_a, biases[0]))
            store(state, b, j, unbiased(sum_b, biases[1]))
            store(state, c, j, unbiased(sum_c, biases[2]))
            store(state, d, j, unbiased(sum_d, biases[3]))


@helper
def sum_block(
    degrees: Array,
    centred: bool,
    weighting: int,
    with_low: bool,
    count: int,
    buffer: Array,
    norms: Array,
    state: Array,
) -> bool:
    """Overwrite `state` with the sums of a staged block. Return False for a weight or value that is unusable.

    Without `with_low` every term is one float: the rows are unweighted, there are no powers, and each shift is exact.
    """
    size, view = state.shape[1], lanes(buffer, count)
    heaviest = _weigh(weighting, count, buffer, state)
    if heaviest < 0:
        return False
    column = 1
    for v in range(1, len(degrees)):
        low, high, fraction = _survey(view, column, count)
        if not fraction >= 0.0:
            return False
        scale, shift = scale_between(low, high, centred), state[SHIFT, v]
        if not centred:
            shift = 0.0
        elif with_low:
            shift = _weighted_mean(view, column, count, buffer[column, heaviest], scale)
        elif not subtracts_exactly(shift, low, high):  # The last block's shift, if it serves, saves work in merging.
            # Values that span more than a factor of two are near enough to zero already.
            shift = buffer[column, 0] if subtracts_exactly(buffer[column, 0], low, high) else 0.0
        state[SHIFT, v], state[SCALE, v], state[LOW, v], state[HIGH, v] = shift, scale, low, high
        state[ROUNDING, v] = FLOAT_ROUNDING if fraction > 0.0 or max(-low, high) > 2.0**53 else 0.0
        if with_low:
            make_terms(view, size, count, column, degrees[v], shift, scale)
        else:
            for step in range(steps(count)):
                view[column, step] = (view[column, step] * scale - shift * scale) * view[0, step]
        column += degrees[v]
    for j in range(size):
        squares = splat(0.0)
        for step in range(steps(count)):
            squares = squares + view[j, step] * view[j, step]
        norms[j] = root(total(squares))
    _multiply_columns(view, count, with_low, norms, state)
    state[TALLY, COUNT] = count
    return True
