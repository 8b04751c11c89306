"""The one solve: from a state to coefficients, standard errors and a bound on their rounding error.

Symmetric elimination (Cholesky without the roots) factors the cross-products as S = L D L'. Row k of T = inverse(L)
is the combination of columns that is left of column k once the earlier ones are fitted, and D[k] is its sum of
squares. So the last row of T holds the coefficients, negated, and the last D is the residual sum of squares.
Expanding the rows of T about zero gives the user's coefficients and a root of their covariance.

An error of EPSILON * |column i| * |column j| in each sum moves D[k] by at most EPSILON * reach[k]**2, where
reach[k] = sum over j of |T[k, j]| * |column j|. The same quantities bound the coefficients' errors.

Nothing here branches on a value, so it solves one state or a set of lanes of them, and `0.0 * value` is a zero of
either kind. Throughout, `first` is the first column fitted (1 if there is no intercept) and `y` is the last column.
"""

import numpy as np

from squarely.kernels.jit import LINEAR, helper
from squarely.kernels.lanes import Array, Lanes, View, if_at_most, larger, root, smaller
from squarely.kernels.linear.state import COUNT, HIGH, LOW, ROUNDING, SCALE, SHIFT, SUMS, TALLY, copy, load, store
from squarely.kernels.twice import Pair, add, multiply, reciprocal, subtract_product

EPSILON = 2e-30  # of a sum, relative to the product of its columns' lengths
RESIDUAL_EPSILON = 2e-32  # of a residual formed in twice precision, relative to the terms that cancel in it
WORST_PIVOT = 1e-3  # a pivot with a larger relative error counts as zero
SECOND_PASS = 1e-15  # an answer whose ERROR is larger gains from a second pass
_NOISE_MARGIN = 100.0  # squared residuals within this factor of their own noise make a perfect fit
_UNEXPLAINED = 0.01  # the most of a collinear column's spread that the others may leave: an offset is not collinearity
_LAST_BIT = 2.0**-52  # of a float, relative to its size
_BELOW_ZERO = -5e-324  # the float next to zero, which turns "at most" into "less than"
_SECONDS_A_SOLVE, _SECONDS_A_STEP = 3e-4, 2e-6  # uncompiled; elimination takes size**3 steps

# The rows of an answer. It opens with the curve: SHIFT and SCALE as in a state, then these high and low parts.
COEFFICIENT = 2
CURVE_ROWS = 4
PARAM = 4  # the user's coefficients, with whatever is below its own rounding error set to zero
RAW = 5  # and the next row: the same before that, in twice precision
STDERR = 7
EFFECT = 8  # the signed root of what each column takes off the sum of squares; the last is the root of what remains
LENGTH, REACH, UNIT, INVERSE_ROOT = 9, 10, 11, 12  # of column k: |column k|, reach[k], its scale and 1 / root(D[k])
BOUND = 13  # the error in each column from the data's rounding, and later that in each coefficient from ours
SCALARS = 14  # one value a row, in column 0
R_SQUARED, ERROR, DEPENDENT, NOISE, RSS = range(SCALARS, SCALARS + 5)  # NOISE bounds the error in the residuals
MATRICES = SCALARS + 5  # the whitening matrix, then the covariance root


@helper
def _subtract_row(state: View, i: int, factor: Pair, k: int, start: int, stop: int) -> None:
    for j in range(np.uint64(start), np.uint64(stop)):  # The compiler uses vectors only if no index can be negative.
        store(state, i, j, subtract_product(load(state, i, j), factor, load(state, k, j)))


@helper
def _eliminate(state: View, first: int, size: int) -> None:
    """Leave T below the diagonal, D on it and D L' above it."""
    for k in range(first, size - 1):
        inverse = reciprocal(load(state, k, k))
        for i in range(k + 1, size):
            factor = multiply(load(state, k, i), inverse)
            factor = add(factor, (0.0 * factor[0], 0.0 * factor[0]))  # Adding zero tidies the low part.
            _subtract_row(state, i, factor, k, first, k)
            store(state, i, k, (-factor[0], -factor[1]))
            _subtract_row(state, i, factor, k, i, size)


@helper
def _expand(state: View, degrees: Array, k: int) -> None:
    """Rewrite row k of T, with 1 on its diagonal, in powers of the scaled but unshifted variables (Horner's rule)."""
    column = 1
    for v in range(1, len(degrees)):
        shift = state[SHIFT, v] * state[SCALE, v]
        degree = min(degrees[v], k + 1 - column)
        for sweep in range(degree):
            for power in range(degree - 1, sweep - 1, -1):
                j = column + power - 1 if power else 0
                moved = subtract_product(load(state, k, j), (shift, 0.0 * shift), load(state, k, column + power))
                store(state, k, j, moved)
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
def _carried(state: View, first: int, k: int, answer: View, row: int) -> Lanes:
    """Carry a size for each column through row k of T: the sum over j of |T[k, j]| * answer[row, j]."""
    carried = answer[row, k]
    for j in range(first, k):
        carried = carried + abs(load(state, k, j)[0]) * answer[row, j]
    return carried


@helper
def _factor(state: View, first: int, size: int, answer: View) -> None:
    """Eliminate, and fill LENGTH and REACH. For now EFFECT holds what the mean takes off each column's squares."""
    for j in range(size):
        answer[LENGTH, j] = root(load(state, j, j)[0])
        answer[EFFECT, j] = load(state, 0, j)[0] * load(state, 0, j)[0] / load(state, 0, 0)[0]
    _eliminate(state, first, size)
    for k in range(first, size):
        answer[REACH, k] = _carried(state, first, k, answer, LENGTH)


@helper
def _rounding_range(state: View, v: int, zero: Lanes) -> Lanes:
    """Return the range within which a variable is constant, as 0.1 + 0.2 and 0.3 are; -1 if its values are exact."""
    magnitude = larger(abs(state[LOW, v]), abs(state[HIGH, v]))
    last_bit = if_at_most(state[ROUNDING, v], zero, zero - 1.0, magnitude * _LAST_BIT)
    return if_at_most(magnitude, 1.0 / _LAST_BIT, last_bit, zero - 1.0)  # Larger floats are whole, and exact.


@helper
def _first_dependent(state: View, degrees: Array, first: int, answer: View) -> Lanes:
    """Return the first column that the earlier ones explain, to within the data's own rounding; 0 if there is none.

    Powers that we generate carry no rounding of their own, so only arithmetic limits them.
    """
    found = zero = 0.0 * state[SCALE, 0]
    column = 1
    for v in range(1, len(degrees) - 1):
        uncentred = answer[LENGTH, column] + abs(state[SHIFT, v] * state[SCALE, v]) * answer[LENGTH, 0]
        for k in range(column, column + degrees[v]):
            answer[BOUND, k] = state[ROUNDING, v] * uncentred if degrees[v] == 1 else zero
            pivot, noise = load(state, k, k)[0], _carried(state, 1, k, answer, BOUND)
            # The column's sum of squares: about its mean if there is an intercept, and otherwise about zero.
            spread = answer[LENGTH, k] * answer[LENGTH, k] - (1.0 - first) * answer[EFFECT, k]
            limit = smaller(noise * noise, _UNEXPLAINED * spread) if k > 1 else zero
            limit = larger(limit, EPSILON / WORST_PIVOT * answer[REACH, k] * answer[REACH, k])
            if k == column and first == 0:  # A variable that is constant to within rounding gets limit = pivot.
                limit = if_at_most(state[HIGH, v] - state[LOW, v], _rounding_range(state, v, zero), pivot, limit)
            dependent = if_at_most(limit - pivot, _BELOW_ZERO, zero, zero + float(k))  # 0 only if pivot > limit
            found = if_at_most(found, zero, dependent, found)  # The first that was found stays.
        column += degrees[v]
    return found


@helper
def _residual_squares(state: View, y: int, df: Lanes, noise: Lanes, again: bool, answer: View) -> Lanes:
    """Return the residual sum of squares, or 0 if it is only rounding. Start ERROR at its relative error."""
    zero, rss = 0.0 * state[SCALE, 0], load(state, y, y)[0]
    rounding = EPSILON * answer[REACH, y] * answer[REACH, y]
    rss = if_at_most(rss, rounding + _NOISE_MARGIN * noise * noise, zero, rss)
    rss = if_at_most(df, zero, zero, rss)
    # Only a second pass can show that a fit is perfect, unless it has no rows to spare or y is constant.
    error = if_at_most(rss, zero, zero if again else zero + 1.0, rounding / rss + noise / root(rss))
    answer[ERROR, 0] = if_at_most(smaller(df, answer[REACH, y]), zero, zero, error)
    return rss


@helper
def _effects(state: View, first: int, y: int, rss: Lanes, y_unit: Lanes, again: bool, answer: View) -> None:
    """Share y's sum of squares among the columns. Fill EFFECT, INVERSE_ROOT and RSS, and what follows from them."""
    explained = zero = 0.0 * state[SCALE, 0]
    weight_unit = 1.0 / state[SCALE, 0]
    for k in range(first, y):
        inverse_root = answer[INVERSE_ROOT, k] = 1.0 / root(load(state, k, k)[0])
        growth = answer[REACH, k] * inverse_root
        answer[ERROR, 0] = larger(answer[ERROR, 0], EPSILON * growth * growth)
        effect = load(state, k, y)[0] * inverse_root
        effect = if_at_most(abs(effect), EPSILON * answer[REACH, y] * growth, zero, effect)
        explained = explained + (effect * effect if k else zero)
        answer[EFFECT, k] = effect * y_unit * weight_unit
    answer[EFFECT, y] = root(rss) * y_unit * weight_unit
    answer[RSS, 0] = rss * (y_unit * weight_unit) * (y_unit * weight_unit)
    if not again:  # These describe y itself, not its residuals.
        answer[R_SQUARED, 0] = explained / (explained + rss)
        answer[NOISE, 0] = RESIDUAL_EPSILON * answer[REACH, y] * y_unit * weight_unit


@helper
def _copy_curve(state: View, first: int, y: int, answer: View) -> None:
    """Keep the coefficients of the shifted columns, from which predictions lose no digits."""
    zero = 0.0 * state[SCALE, 0]
    for j in range(y + 1):
        high, low = load(state, y, j) if first <= j < y else (zero, zero)
        answer[SHIFT, j], answer[SCALE, j] = state[SHIFT, j], state[SCALE, j]
        answer[COEFFICIENT, j], answer[COEFFICIENT + 1, j] = -high, -low


@helper
def _unshift(state: View, degrees: Array, first: int, y: int, noise: Lanes, answer: View) -> None:
    """Expand T about zero. Fill UNIT and MATRICES, and add up each coefficient's variance in STDERR, and its BOUND."""
    zero = 0.0 * state[SCALE, 0]
    column = 0
    for v in range(len(degrees) - 1):
        unit = zero + 1.0
        for j in range(column, column + degrees[v]):
            answer[UNIT, j] = unit = unit * state[SCALE, v] if v else unit
            answer[STDERR, j] = answer[BOUND, j] = zero
        column += degrees[v]
    for k in range(first, y + 1):
        store(state, k, k, (zero + 1.0, zero))
        stop = k + 1 if k < y else 0  # The last row holds the coefficients, and is in neither matrix.
        for j in range(first, stop):
            answer[MATRICES + k, j] = load(state, k, j)[0] * answer[INVERSE_ROOT, k] * state[SCALE, 0]
        if first == 0:
            _expand(state, degrees, k)
        for j in range(first, stop):
            entry = load(state, k, j)[0] * answer[INVERSE_ROOT, k]
            answer[MATRICES + y + 1 + k, j] = entry * answer[UNIT, j] * state[SCALE, 0]
            answer[STDERR, j] = answer[STDERR, j] + entry * entry
            effect_error = EPSILON * answer[REACH, y] * answer[REACH, k] * answer[INVERSE_ROOT, k] + noise
            answer[BOUND, j] = answer[BOUND, j] + abs(entry) * effect_error


@helper
def _estimate(state: View, j: int, y: int, variance: Lanes, y_unit: Lanes, again: bool, answer: View) -> Lanes:
    """Fill RAW and PARAM for one coefficient, in the user's units. Return its standard error from the scatter."""
    zero, unit = 0.0 * state[SCALE, 0], answer[UNIT, j] * y_unit
    high, low = load(state, y, j)
    value = (-high * unit, -low * unit)
    if again:
        value = add(value, (answer[RAW, j], answer[RAW + 1, j]))
    answer[RAW, j], answer[RAW + 1, j] = value
    bound, scatter = answer[BOUND, j] * unit, root(answer[STDERR, j] * variance) * unit
    # This is 0, or NaN for a coefficient beyond the range of floats at either end.
    out_of_range = if_at_most(abs(high), answer[BOUND, j], zero, 0.0 * value[0] + 0.0 / (high * unit))
    answer[PARAM, j] = if_at_most(abs(value[0]), bound, zero, value[0]) + out_of_range
    error = if_at_most(abs(value[0]), bound, zero, bound / larger(scatter, abs(value[0])))
    answer[ERROR, 0] = larger(answer[ERROR, 0], error)
    return scatter


@helper
def solve_state(state: View, degrees: Array, y: int, centred: bool, absolute: bool, again: bool, answer: View) -> None:
    """Fill `answer` from `state`, which is overwritten.

    `absolute` takes the weights as exact, not relative. With `again`, the state holds the residuals from the curve
    already in `answer`, and the answer is corrected.
    """
    first = 0 if centred else 1
    df = state[TALLY, COUNT] - float(y - first)
    y_scale = state[SCALE, len(degrees) - 1]
    y_unit = 1.0 / y_scale
    noise = answer[NOISE, 0] * y_scale * state[SCALE, 0] if again else 0.0 * state[SCALE, 0]
    _factor(state, first, y + 1, answer)
    answer[DEPENDENT, 0] = _first_dependent(state, degrees, first, answer)
    rss = _residual_squares(state, y, df, noise, again, answer)
    _effects(state, first, y, rss, y_unit, again, answer)
    if not again:
        _copy_curve(state, first, y, answer)
    _unshift(state, degrees, first, y, noise, answer)
    variance = rss / df
    for j in range(first, y):
        scatter = _estimate(state, j, y, variance, y_unit, again, answer)
        # Until here, STDERR has held the variance for errors of size 1.
        answer[STDERR, j] = root(answer[STDERR, j]) * answer[UNIT, j] * state[SCALE, 0] if absolute else scatter


@LINEAR.kernel(seconds_to_compile=4)
def _solve(states: Array, degrees: Array, options: tuple[bool, bool, bool], work: Array, answers: Array) -> None:
    centred, absolute, again = options
    for k in range(len(states)):
        copy(states[k], work)
        solve_state(work, degrees, states.shape[2] - 1, centred, absolute, again, answers[k])


def solve(states: Array, degrees: Array, centred: bool, absolute: bool, before: Array | None = None) -> Array:
    """Return an answer for each state. For states of the residuals from earlier answers, pass those as `before`."""
    count, rows, size = states.shape
    answers = np.zeros((count, MATRICES + 2 * size, size)) if before is None else before.copy()
    compiled = _solve.compiling(count * (_SECONDS_A_SOLVE + size**3 * _SECONDS_A_STEP))
    _solve(compiled, states, degrees, (centred, absolute, before is not None), np.empty((rows, size)), answers)
    if before is not None:  # The columns' effects are on y, and the second pass saw only its residuals.
        answers[:, EFFECT, :-1] = before[:, EFFECT, :-1]
    return answers
