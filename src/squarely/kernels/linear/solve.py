"""The one solve: from a state to coefficients, standard errors and a bound on their rounding error.

Symmetric elimination (Cholesky without the roots) factors the cross-products as S = L D L'. Row k of T = inverse(L)
is the combination of columns that is left of column k once the earlier ones are fitted, and D[k] is its sum of
squares. So the last row of T holds the coefficients, negated, and the last D is the residual sum of squares.
Expanding the rows of T about zero gives the user's coefficients and a root of their covariance.

An error of EPSILON * |column i| * |column j| in each sum moves D[k] by at most EPSILON * reach[k]**2, where
reach[k] = sum over j of |T[k, j]| * |column j|. The same quantities bound the coefficients' errors.

Nothing here branches on a value, so it solves one state or a set of lanes of them.
"""

from typing import Any

import numpy as np

from squarely.kernels.jit import Kernel, compiling, helper
from squarely.kernels.lanes import Array, Lanes, if_at_most, larger, root, smaller
from squarely.kernels.linear.state import COUNT, HIGH, LOW, ROUNDING, SCALE, SHIFT, SUMS, TALLY, copy_rows, load, store
from squarely.kernels.twice import add, multiply, reciprocal, subtract_product

EPSILON = 2e-30  # of a sum, relative to the product of its columns' lengths
RESIDUAL_EPSILON = 2e-32  # of a residual formed in twice precision, relative to the terms that cancel in it
WORST_PIVOT = 1e-3  # a pivot with a larger relative error counts as zero

# The rows of an answer. It opens with the curve: SHIFT and SCALE as in a state, then these high and low parts.
COEFFICIENT = 2
CURVE = 4
PARAM = 4  # the user's coefficients, with whatever is below its own rounding error set to zero
RAW = 5  # and the next row: the same before that, in twice precision
STDERR = 7
EFFECT = 8  # the signed root of what each column takes off the sum of squares; the last is the root of what remains
LENGTH, REACH, UNIT, INVERSE_ROOT, BOUND = 9, 10, 11, 12, 13  # working values
SCALARS = 14  # one value a row, in column 0
R_SQUARED, ERROR, DEPENDENT, NOISE, RSS = range(SCALARS, SCALARS + 5)
MATRICES = SCALARS + 5  # the whitening matrix, then the covariance root: see `solvers.linear_curve`

SECOND_PASS = 1e-15  # an answer whose ERROR is larger gains from a second pass


@helper
def _eliminate(state: Any, first: int, size: int) -> None:
    """Leave T below the diagonal, D on it and D L' above it."""
    for k in range(first, size - 1):
        inverse = reciprocal(load(state, k, k))
        for i in range(k + 1, size):
            factor = multiply(load(state, k, i), inverse)
            factor = add(factor, (0.0 * factor[0], 0.0 * factor[0]))
            for j in range(first, k):
                store(state, i, j, subtract_product(load(state, i, j), factor, load(state, k, j)))
            store(state, i, k, (-factor[0], -factor[1]))
            for j in range(i, size):
                store(state, i, j, subtract_product(load(state, i, j), factor, load(state, k, j)))


@helper
def _expand(state: Any, degrees: Any, k: int) -> None:
    """Rewrite row k of T, with 1 on its diagonal, in powers of the scaled but unshifted variables (Horner's rule)."""
    column = 1
    for v in range(1, len(degrees)):
        shift = state[SHIFT, v] * state[SCALE, v]
        degree = min(degrees[v], k + 1 - column)
        for sweep in range(degree):
            for power in range(degree - 1, sweep - 1, -1):
                j = column + power - 1 if power else 0
                store(
                    state,
                    k,
                    j,
                    subtract_product(load(state, k, j), (shift, 0.0 * shift), load(state, k, column + power)),
                )
        column += degrees[v]


def dependent_row(state: Array, degrees: Array, first: int, k: int) -> Array:
    """Return the combination of unshifted columns that nearly cancels column k."""
    leading = state.copy()
    for pivot in range(first, k):  # in float64, which is enough to name the columns
        factors = leading[SUMS + 2 * pivot, pivot + 1 : k + 1] / leading[SUMS + 2 * pivot, pivot]
        rows = leading[SUMS + 2 * pivot + 2 : SUMS + 2 * k + 2 : 2]
        rows -= np.outer(factors, leading[SUMS + 2 * pivot])
        rows[:, pivot] = -factors
    leading[SUMS + 1 :: 2] = 0.0
    leading[SUMS + 2 * k, k] = 1.0
    if not first:
        _expand(leading, degrees, k)
    return leading[SUMS + 2 * k, : k + 1]


@helper
def _first_dependent(state: Any, degrees: Any, first: int, answer: Any) -> Lanes:
    """Return the first column that the earlier ones explain, to within the data's own rounding; 0 if there is none.

    Powers that we generate carry no rounding of their own, so only arithmetic limits them.
    """
    zero = 0.0 * state[SCALE, 0]
    found, column = zero, 1
    for v in range(1, len(degrees) - 1):
        magnitude = larger(abs(state[LOW, v]), abs(state[HIGH, v]))
        uncentred = answer[LENGTH, column] + abs(state[SHIFT, v] * state[SCALE, v]) * answer[LENGTH, 0]
        for k in range(column, column + degrees[v]):
            answer[BOUND, k] = state[ROUNDING, v] * uncentred if degrees[v] == 1 else zero
            pivot, noise = load(state, k, k)[0], answer[BOUND, k]
            for j in range(1, k):
                noise = noise + abs(load(state, k, j)[0]) * answer[BOUND, j]
            # A large offset alone is not collinearity: the other predictors must explain most of this one.
            centred = answer[LENGTH, k] * answer[LENGTH, k] - (1.0 - first) * answer[EFFECT, k]
            limit = smaller(noise * noise, 0.01 * centred) if k > 1 else zero
            limit = larger(limit, EPSILON / WORST_PIVOT * answer[REACH, k] * answer[REACH, k])
            if k == column and first == 0:  # constant but for the last bit or so, as 0.1 + 0.2 and 0.3 are
                last_bits = if_at_most(state[ROUNDING, v], zero, zero - 1.0, magnitude * 2.0**-52)
                last_bits = if_at_most(magnitude, 2.0**52, last_bits, zero - 1.0)
                limit = if_at_most(state[HIGH, v] - state[LOW, v], last_bits, pivot, limit)
            sound = if_at_most(limit - pivot, -5e-324, zero, zero + float(k))
            found = if_at_most(found, zero, sound, found)
        column += degrees[v]
    return found


@helper
def solve_state(state: Any, degrees: Any, size: int, centred: bool, absolute: bool, again: bool, answer: Any) -> None:
    """Fill `answer` from `state`, which is overwritten.

    `absolute` takes the weights as exact, not relative. With `again`, the state holds the residuals from the curve
    already in `answer`, and the answer is corrected.
    """
    first, y, last = 0 if centred else 1, size - 1, len(degrees) - 1
    zero = 0.0 * state[SCALE, 0]
    one, y_unit = zero + 1.0, 1.0 / state[SCALE, last]
    weight_unit = 1.0 / state[SCALE, 0]
    for j in range(size):
        answer[LENGTH, j] = root(load(state, j, j)[0])
        answer[EFFECT, j] = load(state, 0, j)[0] * load(state, 0, j)[0] / load(state, 0, 0)[0]
    _eliminate(state, first, size)
    for k in range(first, size):
        reach = answer[LENGTH, k]
        for j in range(first, k):
            reach = reach + abs(load(state, k, j)[0]) * answer[LENGTH, j]
        answer[REACH, k] = reach
    answer[DEPENDENT, 0] = _first_dependent(state, degrees, first, answer)

    # `noise` bounds the error in the residuals themselves, and `blur` the error in their sum of squares.
    y_reach = answer[REACH, y]
    noise = answer[NOISE, 0] * state[SCALE, last] * state[SCALE, 0] if again else zero
    blur = EPSILON * y_reach * y_reach
    rss = load(state, y, y)[0]
    rss = if_at_most(rss, blur + 100.0 * noise * noise, zero, rss)
    df = state[TALLY, COUNT] - float(y - first)
    rss = if_at_most(df, zero, zero, rss)
    error = if_at_most(rss, zero, zero if again else one, blur / rss + noise / root(rss))
    error = if_at_most(smaller(df, y_reach), zero, zero, error)
    explained, slack = zero, zero
    for k in range(first, y):
        inverse_root = answer[INVERSE_ROOT, k] = 1.0 / root(load(state, k, k)[0])
        growth = answer[REACH, k] * inverse_root
        error = larger(error, EPSILON * growth * growth)
        effect = load(state, k, y)[0] * inverse_root
        effect = if_at_most(abs(effect), EPSILON * y_reach * growth, zero, effect)
        explained, slack = explained + (effect * effect if k else zero), larger(slack, growth)
        answer[EFFECT, k] = effect * y_unit * weight_unit
    answer[EFFECT, y] = root(rss) * y_unit * weight_unit
    answer[RSS, 0] = rss * (y_unit * weight_unit) * (y_unit * weight_unit)
    if not again:
        answer[R_SQUARED, 0] = explained / (explained + rss)
        answer[NOISE, 0] = RESIDUAL_EPSILON * y_reach * y_unit * weight_unit
        for j in range(size):
            high, low = load(state, y, j) if first <= j < y else (zero, zero)
            answer[SHIFT, j], answer[SCALE, j] = state[SHIFT, j], state[SCALE, j]
            answer[COEFFICIENT, j], answer[COEFFICIENT + 1, j] = -high, -low

    column = 0
    for v in range(last):
        unit = one
        for j in range(column, column + degrees[v]):
            answer[UNIT, j] = unit = unit * state[SCALE, v] if v else one
            answer[STDERR, j] = answer[BOUND, j] = zero
        column += degrees[v]
    for k in range(first, size):
        store(state, k, k, (one, zero))
        for j in range(first, k + 1 if k < y else 0):
            answer[MATRICES + k, j] = load(state, k, j)[0] * answer[INVERSE_ROOT, k] * state[SCALE, 0]
        if centred:
            _expand(state, degrees, k)
        for j in range(first, k + 1 if k < y else 0):
            entry = load(state, k, j)[0] * answer[INVERSE_ROOT, k]
            answer[MATRICES + size + k, j] = entry * answer[UNIT, j] * state[SCALE, 0]
            answer[STDERR, j] = answer[STDERR, j] + entry * entry
            moved = EPSILON * y_reach * answer[REACH, k] * answer[INVERSE_ROOT, k] + noise
            answer[BOUND, j] = answer[BOUND, j] + abs(entry) * moved

    variance = rss / df
    for j in range(first, y):
        unit = answer[UNIT, j] * y_unit
        high, low = load(state, y, j)
        value = (-high * unit, -low * unit)
        if again:
            value = add(value, (answer[RAW, j], answer[RAW + 1, j]))
        answer[RAW, j], answer[RAW + 1, j] = value
        bound, scatter = answer[BOUND, j] * unit, root(answer[STDERR, j] * variance) * unit
        # A coefficient beyond the range of floats, at either end, becomes NaN.
        in_range = if_at_most(abs(high), answer[BOUND, j], zero, 0.0 * value[0] + 0.0 / (high * unit))
        answer[PARAM, j] = if_at_most(abs(value[0]), bound, zero, value[0]) + in_range
        answer[STDERR, j] = root(answer[STDERR, j]) * answer[UNIT, j] * state[SCALE, 0] if absolute else scatter
        error = larger(error, if_at_most(abs(value[0]), bound, zero, bound / larger(scatter, abs(value[0]))))
    answer[ERROR, 0] = error


@Kernel
def _solve(states: Array, degrees: Array, options: tuple[bool, bool, bool], work: Array, answers: Array) -> None:
    size = states.shape[2]
    for k in range(len(states)):
        copy_rows(states[k], work, SUMS + 2 * size, size)
        solve_state(work, degrees, size, options[0], options[1], options[2], answers[k])


def solve(states: Array, degrees: Array, centred: bool, absolute: bool, before: Array | None = None) -> Array:
    """Return an answer for each state. For states of the residuals from earlier answers, pass those as `before`."""
    count, rows, size = states.shape
    answers = np.zeros((count, MATRICES + 2 * size, size)) if before is None else before.copy()
    compiled = compiling(count * (3e-4 + size**3 * 2e-6))
    _solve(compiled, states, degrees, (centred, absolute, before is not None), np.empty((rows, size)), answers)
    if before is not None:
        answers[:, EFFECT, :-1] = before[:, EFFECT, :-1]
    return answers
