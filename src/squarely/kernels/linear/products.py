"""Sums of products in twice precision, at little more than the cost of plain ones.

By Cauchy-Schwarz, no partial sum of a * b passes bound = |a| |b|. Each running sum starts at BIAS * bound, so it stays
between 2.5 and 4.5 bounds. Any two of its values are then within a factor of two, and subtract exactly. So one FMA
adds a product, a second recovers the rounding error, and the lanes add exactly once the bias is taken off.
"""

from squarely.kernels.jit import helper
from squarely.kernels.lanes import (
    Array,
    Lanes,
    View,
    biased_error,
    has_many_registers,
    keep_rolled,
    multiply_add,
    root,
    splat,
    steps,
    total,
)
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
def _add_terms(running: Pair, view: View, size: int, with_low: bool, i: int, j: int, step: int) -> Pair:
    """Add the product of columns i and j, at one step, to a biased sum."""
    high, low = add_product(running, view[i, step], view[j, step])
    if with_low:
        low = low + multiply_add(view[i, step], view[size + j, step], view[size + i, step] * view[j, step])
    return high, low


@helper
def multiply_columns(view: View, count: int, with_low: bool, norms: Array, state: Array) -> None:
    """Store every sum of products, a tile of several at a time.

    A tile is enough independent work to fill the FMA units, and must stay in registers. That is four sums with
    AVX-512, and otherwise two, each of which spans several registers. No sum's bits depend on its tile.
    """
    size = state.shape[1]
    for j in range(size):
        squares = splat(0.0)
        for step in range(steps(count)):
            squares = squares + view[j, step] * view[j, step]
        norms[j] = root(total(squares))
    for a in range(0, size, 4 if has_many_registers() else 2):
        for j in range(a, size):
            b, c, d = min(a + 1, j), min(a + 2, j), min(a + 3, j)
            reach = BIAS * norms[j]
            biases = (reach * norms[a], reach * norms[b], reach * norms[c], reach * norms[d])
            sum_a, sum_b, sum_c, sum_d = biased(biases[0]), biased(biases[1]), biased(biases[2]), biased(biases[3])
            for step in range(steps(count)):
                keep_rolled()
                sum_a = _add_terms(sum_a, view, size, with_low, a, j, step)
                sum_b = _add_terms(sum_b, view, size, with_low, b, j, step)
                if has_many_registers():
                    sum_c = _add_terms(sum_c, view, size, with_low, c, j, step)
                    sum_d = _add_terms(sum_d, view, size, with_low, d, j, step)
            store(state, a, j, unbiased(sum_a, biases[0]))
            store(state, b, j, unbiased(sum_b, biases[1]))
            if has_many_registers():
                store(state, c, j, unbiased(sum_c, biases[2]))
                store(state, d, j, unbiased(sum_d, biases[3]))
