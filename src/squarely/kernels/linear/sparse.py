"""The sums of sparse columns: those that are zero outside the rows of some levels.

The other columns are dense. They are summed as usual, into a *narrow* state, together with the *bases*: the variables
that sparse columns equal where they are not zero. That settles the shifts and scales, and one more pass then adds only
the products in which a sparse column is not zero. Sparse columns are never shifted, since that would fill them in.

Sparse columns of which a row can have one at most share a *slot*, as those of one factor do.
"""

from typing import NamedTuple

import numpy as np

from squarely.kernels.jit import LINEAR, helper
from squarely.kernels.lanes import WIDTH, Array, Columns, Inputs, lanes
from squarely.kernels.linear import state as summed
from squarely.kernels.linear.blocks import Design, make_terms, root_weights, stage
from squarely.kernels.linear.state import COUNT, HIGH, LOW, ROUNDING, SCALE, SHIFT, SUMS, TALLY, load, store
from squarely.kernels.linear.sums import addresses, scratch, subtract_curve
from squarely.kernels.twice import Pair, add, multiply, two_sum

_BLOCK = 512  # rows, which stay in cache
_SECONDS_A_PRODUCT = 1e-5  # uncompiled


class Widening(NamedTuple):
    """Where the parts of a narrow state belong in the whole. In the narrow one, the bases come just before y."""

    variables: Array  # a row for each dense variable, the ones and y included: its narrow place and its whole one
    columns: Array  # the same for the dense columns
    sparse: Array  # a row for each sparse column: its column, its variable, and its base's narrow variable (0 if none)
    slots: Array  # the narrow column of each slot's base


@helper
def _add_product(state: Array, carry: Array, i: int, j: int, a: Pair, b: Pair) -> None:
    """Add to a sum of three parts. With two, a million roundings would add up to more than the solve allows for."""
    i, j = min(i, j), max(i, j)
    (high, low), product = load(state, i, j), multiply(a, b)
    high, error = two_sum(high, product[0])
    low, rest = two_sum(low, error)
    low, more = two_sum(low, product[1])
    store(state, i, j, (high, low))
    carry[i, j] += rest + more


@helper
def _add_row(buffer: Array, i: int, places: Array, widening: Widening, state: Array, carry: Array) -> None:
    """Add the products of row i of a block of terms. `places` has its column in each slot, or 0."""
    size = len(buffer) // 2
    for slot in range(len(places)):
        column = places[slot]
        if column:
            base = widening.slots[slot]
            term = (buffer[base, i], buffer[size + base, i])
            carry[-1, column] += 1.0
            for d in range(len(widening.columns)):
                j = widening.columns[d, 0]
                _add_product(state, carry, column, widening.columns[d, 1], term, (buffer[j, i], buffer[size + j, i]))
            for other in range(slot + 1):
                if places[other]:
                    j = widening.slots[other]
                    _add_product(state, carry, column, places[other], term, (buffer[j, i], buffer[size + j, i]))


@helper
def _make_terms(design: Design, narrow: Array, count: int, buffer: Array) -> None:
    root_weights(design.weighting, narrow[SCALE, 0], count, buffer)
    column = 1
    for v in range(1, len(design.degrees)):
        degree = design.degrees[v]
        make_terms(lanes(buffer, count), len(buffer) // 2, count, column, degree, narrow[SHIFT, v], narrow[SCALE, v])
        column += degree


@helper
def _settle(state: Array, carry: Array) -> None:
    """Round each sum to two parts, and clear the third."""
    for i in range(state.shape[1]):
        for j in range(i, state.shape[1]):
            high, low = load(state, i, j)
            store(state, i, j, add(two_sum(high, low), (carry[i, j], 0.0)))
            carry[i, j] = 0.0


@LINEAR.kernel(seconds_to_compile=3)
def _add_sparse(
    columns: Inputs,
    design: Design,
    places: Array,
    widening: Widening,
    edges: Array,
    curves: Array,
    narrows: Array,
    buffer: Array,
    carry: Array,
    states: Array,
    counts: Array,
) -> None:
    for k in range(len(states)):
        state = states[k]
        for start in range(edges[k, 0], edges[k, 1], _BLOCK):
            count = min(_BLOCK, edges[k, 1] - start)
            stage(columns, design, start, count, buffer)
            if len(curves):
                subtract_curve(curves[k], design.degrees, count, buffer)
            _make_terms(design, narrows[k], count, buffer)
            for i in range(count):
                _add_row(buffer, i, places[start + i], widening, state, carry)
        _settle(state, carry)
        for j in range(state.shape[1]):  # The last row of `carry` has counted each column's rows.
            counts[k, j], carry[-1, j] = carry[-1, j], 0.0


def _copy_dense(narrows: Array, widening: Widening, states: Array) -> None:
    own, whole = widening.variables.T
    states[:, :TALLY, whole] = narrows[:, :TALLY, own]
    states[:, TALLY, :2] = narrows[:, TALLY, :2]
    own, whole = widening.columns.T
    for part in (SUMS, SUMS + 1):
        states[:, part + 2 * whole[:, None], whole] = narrows[:, part + 2 * own[:, None], own]


def _describe_sparse(narrows: Array, widening: Widening, counts: Array, states: Array) -> None:
    """Give each sparse column its base's scale and rounding, and a range that holds its values."""
    column, v, base = widening.sparse.T
    is_used, has_zeros = counts[:, column] > 0, counts[:, column] < narrows[:, TALLY, COUNT, None]
    low, high = (np.where(base > 0, narrows[:, row, base], 1.0) * is_used + 0.0 for row in (LOW, HIGH))
    states[:, LOW, v] = np.where(has_zeros, np.minimum(low, 0), low)
    states[:, HIGH, v] = np.where(has_zeros, np.maximum(high, 0), high)
    states[:, SCALE, v] = np.where(is_used, np.where(base > 0, narrows[:, SCALE, base], 1.0), summed.scale_for(0.0))
    states[:, ROUNDING, v] = narrows[:, ROUNDING, base] * (is_used & (base > 0))


def widen(
    narrows: Array, columns: Columns, design: Design, places: Array, widening: Widening, edges: Array, curves: Array
) -> Array:
    """Return the whole state of each (start, stop) in `edges`, from its narrow one, which is overwritten.

    No row may have a gap. `places` has a row for each, with its column in each slot or 0.
    """
    size = len(widening.columns) + len(widening.sparse)
    for base in set(widening.sparse[:, 2].tolist()) - {0}:
        reaches = np.abs(narrows[:, [LOW, HIGH], base]).max(axis=1).tolist()
        narrows[:, SHIFT, base], narrows[:, SCALE, base] = 0.0, list(map(summed.scale_for, reaches))
    states, counts = summed.empty_states(len(edges), size), np.zeros((len(edges), size))
    products = int(np.diff(edges).sum()) * len(widening.slots) * (len(widening.columns) + len(widening.slots))
    compiled = _add_sparse.compiling((products + len(edges) * size * size) * _SECONDS_A_PRODUCT)
    inputs = addresses(columns) if compiled else columns
    buffer, carry = scratch(2 * narrows.shape[2], _BLOCK + WIDTH), np.zeros((size + 1, size))
    _add_sparse(compiled, inputs, design, places, widening, edges, curves, narrows, buffer, carry, states, counts)
    _copy_dense(narrows, widening, states)
    _describe_sparse(narrows, widening, counts, states)
    return states
