"""The one mergeable state under every linear fit: the cross-products of [1, X, y] in twice precision.

The variables are numbered from 1, with y last, and variable v contributes `degrees[v]` columns: the powers of
`(value - shift) * scale`. Variable 0 is the column of ones. Each row is multiplied by the root of its weight,
which has a scale of its own. Scales are powers of two, so they cost no digits.

Two states add once they share their shifts and scales. Moving a shift by d turns the column u into u - d * ones, so
its sums change by d times those of the ones. Higher powers follow by repeating that step (Horner's rule).

A state is a 2-D array with as many columns as the cross-product matrix. Its first rows are indexed by variable.
"""

import math

import numpy as np

from squarely.kernels.jit import LINEAR, helper
from squarely.kernels.lanes import Array, View
from squarely.kernels.twice import Pair, add, subtract_product, two_sum

SHIFT, SCALE, LOW, HIGH = 0, 1, 2, 3  # LOW and HIGH are the least and greatest values
ROUNDING = 4  # the relative error that a variable's values may carry: 0 while all are whole numbers
TALLY = 5  # holds COUNT and LOG_WEIGHT
SUMS = 6  # the upper triangle, each row of high parts followed by its row of low parts

COUNT, LOG_WEIGHT = 0, 1

_SCALE_STEP = 16  # scales move by this many powers of two, so that they seldom change
_MAX_EXPONENT = 992  # keeps a scale and its reciprocal well inside the range of floats
_LEAST_SPREAD = 2.0**-54  # of a variable's size: stands in for the spread of a constant
_SECONDS_A_SUM = 2e-5  # to merge, uncompiled


def empty_states(count: int, size: int) -> Array:
    return np.zeros((count, SUMS + 2 * size, size))


@helper
def load(state: View, i: int, j: int) -> Pair:
    return state[SUMS + 2 * i, j], state[SUMS + 2 * i + 1, j]


@helper
def store(state: View, i: int, j: int, value: Pair) -> None:
    state[SUMS + 2 * i, j], state[SUMS + 2 * i + 1, j] = value


@helper
def add_to(state: View, i: int, j: int, value: Pair) -> None:
    store(state, i, j, add(load(state, i, j), value))


@helper
def copy(source: Array, target: Array) -> None:
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            target[i, j] = source[i, j]


@helper
def scale_for(reach: float) -> float:
    """Return a power of two that brings `reach` near 1."""
    exponent = math.frexp(reach)[1] if reach > 0.0 else -_MAX_EXPONENT
    exponent = (exponent + _SCALE_STEP // 2) // _SCALE_STEP * _SCALE_STEP
    return math.ldexp(1.0, -max(-_MAX_EXPONENT, min(_MAX_EXPONENT, exponent)))


@helper
def scale_between(low: float, high: float, centred: bool) -> float:
    size = max(abs(low), abs(high))
    return scale_for(max(0.5 * high - 0.5 * low, size * _LEAST_SPREAD) if centred else size)


@helper
def _blend(a: float, a_weight: float, b: float, b_weight: float) -> float:
    """Return the weighted mean of two values, exactly the heavier one where the other hardly counts."""
    if a_weight < b_weight:
        a, a_weight, b, b_weight = b, b_weight, a, a_weight
    return a + 2.0 * b_weight / (a_weight + b_weight) * (0.5 * b - 0.5 * a)


@helper
def _rescale_column(state: Array, column: int, factor: float) -> None:
    for other in range(state.shape[1]):
        i, j = min(column, other), max(column, other)
        high, low = load(state, i, j)
        again = factor if i == j else 1.0
        store(state, i, j, (high * factor * again, low * factor * again))


@helper
def _subtract_column(state: Array, column: int, source: int, amount: Pair) -> None:
    """Update the sums for `column -= amount * source`, where source comes first."""
    square = subtract_product(load(state, column, column), amount, load(state, source, column))
    for other in range(state.shape[1]):
        i, j = min(column, other), max(column, other)
        taken = load(state, min(source, other), max(source, other))
        store(state, i, j, subtract_product(load(state, i, j), amount, taken))
    store(state, column, column, subtract_product(square, amount, load(state, source, column)))


@helper
def _move(state: Array, column: int, degree: int, amount: Pair) -> None:
    """Turn the powers of u, which begin at `column`, into those of u - amount."""
    for sweep in range(degree):
        for power in range(degree - 1, sweep - 1, -1):
            _subtract_column(state, column + power, column + power - 1 if power else 0, amount)


@helper
def _reframe(state: Array, variable: int, column: int, degree: int, shift: float, scale: float) -> None:
    """Express one variable's columns, which begin at `column`, about a new shift and scale."""
    if scale != state[SCALE, variable]:
        factor = 1.0
        for power in range(degree):
            factor *= scale / state[SCALE, variable]
            _rescale_column(state, column + power, factor)
    if shift != state[SHIFT, variable]:
        _move(state, column, degree, two_sum(shift * scale, -state[SHIFT, variable] * scale))
    state[SHIFT, variable], state[SCALE, variable] = shift, scale


@helper
def _mean(state: Array, variable: int, column: int) -> float:
    weight = state[SUMS, 0]
    return state[SHIFT, variable] + (state[SUMS, column] / weight / state[SCALE, variable] if weight > 0.0 else 0.0)


@helper
def _rescale_weights(state: Array, scale: float) -> None:
    if scale != state[SCALE, 0]:
        factor = scale / state[SCALE, 0]
        for i in range(SUMS, state.shape[0]):
            for j in range(state.shape[1]):
                state[i, j] = state[i, j] * factor * factor
        state[SCALE, 0] = scale


@helper
def _share_frame(state: Array, other: Array, v: int, column: int, degree: int, centred: bool) -> None:
    """Express variable v of both states about their joint mean, on a scale that suits their joint range."""
    low, high = min(state[LOW, v], other[LOW, v]), max(state[HIGH, v], other[HIGH, v])
    shift = state[SHIFT, v]
    if shift != other[SHIFT, v]:
        shift = _blend(_mean(state, v, column), state[SUMS, 0], _mean(other, v, column), other[SUMS, 0])
    for side in (state, other):
        _reframe(side, v, column, degree, shift, scale_between(low, high, centred))
    state[LOW, v], state[HIGH, v] = low, high
    state[ROUNDING, v] = max(state[ROUNDING, v], other[ROUNDING, v])


@helper
def merge_into(state: Array, other: Array, degrees: Array, centred: bool) -> None:
    """Add the rows of `other` to `state`. `other` is overwritten."""
    if other[TALLY, COUNT] == 0.0:
        return
    if state[TALLY, COUNT] == 0.0:
        copy(other, state)
        return
    for side in (state, other):
        _rescale_weights(side, min(state[SCALE, 0], other[SCALE, 0]))
    column = 1
    for v in range(1, len(degrees)):
        _share_frame(state, other, v, column, degrees[v], centred)
        column += degrees[v]
    state[TALLY, COUNT] += other[TALLY, COUNT]
    state[TALLY, LOG_WEIGHT] += other[TALLY, LOG_WEIGHT]
    for i in range(state.shape[1]):
        for j in range(i, state.shape[1]):
            add_to(state, i, j, load(other, i, j))


@LINEAR.kernel(seconds_to_compile=1)
def _merge(states: Array, targets: Array, others: Array, degrees: Array, centred: bool) -> None:
    for k in range(len(others)):
        merge_into(states[targets[k]], others[k], degrees, centred)


def merge(states: Array, targets: Array, others: Array, degrees: Array, centred: bool) -> None:
    """Add each of `others`, in order, to the state that `targets` names. `others` is overwritten."""
    compiled = _merge.compiling(len(others) * others.shape[2] ** 2 * _SECONDS_A_SUM)
    _merge(compiled, states, targets, others, degrees, centred)


@np.errstate(all="ignore")
def move_origin(state: Array, degrees: Array, variable: int, origin: Pair, centred: bool) -> None:
    """Subtract a constant from one variable in every row that the state holds."""
    low, high, shift = (add((state[row, variable], 0.0), (-origin[0], -origin[1]))[0] for row in (LOW, HIGH, SHIFT))
    shift *= centred
    # The new shift is rounded, or is zero, so the sums must move by what it leaves over.
    move = add(add(origin, (shift, 0.0)), (-state[SHIFT, variable], 0.0))
    scale = state[SCALE, variable]
    _move(state, int(degrees[:variable].sum()), degrees[variable], (move[0] * scale, move[1] * scale))
    state[LOW, variable], state[HIGH, variable], state[SHIFT, variable] = low, high, shift
