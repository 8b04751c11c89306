"""Sums of products in twice precision, at little more than the cost of plain ones.

By Cauchy-Schwarz, no partial sum of a * b passes bound = |a| |b|. Each running sum starts at BIAS * bound, so it stays
between 2.5 and 4.5 bounds. Any two of its values are then within a factor of two, and subtract exactly. So one FMA
adds a product, a second recovers the rounding error, and the lanes add exactly once the bias is taken off.
"""

from squarely.kernels.jit import helper
from squarely.kernels.lanes import Array, Lanes, View, biased_error, multiply_add, root, splat, steps, total
from squarely.kernels.linear.state import store
from squarely.kernels.twice import Pair, two_sum

BIAS = 3.5


@helper
def biased(bias: float) -> Pair:
    return splat(bias), splat(0.0)


@helper
def add_product(running: Pair, a: Lanes, b: Lanes) -> Pair:
    """Add a * b to a biased sum."""
    high = multiply_add(a, b, running[0])
    return high, running[1] + biased_error(a, b, running[0] - high)


@helper
def unbiased(running: Pair, bias: float) -> Pair:
    return two_sum(total(running[0] - bias), total(running[1]))


@helper
def _with_low_parts(running: Pair, view: View, size: int, i: int, j: int, step: int) -> Pair:
    cross = multiply_add(view[i, step], view[size + j, step], view[size + i, step] * view[j, step])
    return running[0], running[1] + cross


@helper
def multiply_columns(view: View, count: int, with_low: bool, norms: Array, state: Array) -> None:
    """Store every sum of products, four at a time: enough independent work to fill the FMA units."""
    size = state.shape[1]
    for j in range(size):
        squares = splat(0.0)
        for step in range(steps(count)):
            squares = squares + view[j, step] * view[j, step]
        norms[j] = root(total(squares))
    for a in range(0, size, 4):
        for j in range(a, size):
            b, c, d = min(a + 1, j), min(a + 2, j), min(a + 3, j)
            reach = BIAS * norms[j]
            biases = (reach * norms[a], reach * norms[b], reach * norms[c], reach * norms[d])
            sum_a, sum_b, sum_c, sum_d = biased(biases[0]), biased(biases[1]), biased(biases[2]), biased(biases[3])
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
