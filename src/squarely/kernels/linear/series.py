"""The states of many series that share one design, with a lane for each series.

The design's terms are made once, about one shift and scale. A series with no gaps takes the design's own sums as they
are, and adds only its products with y. One with gaps, or with weights of its own, sums the design's products again
with a weight of 0 in each gap. Nothing is subtracted, so a row that a series lacks leaves no trace in it.

y is shifted by its first value and is not scaled, so that one pass will do. A series whose sizes do not allow that, or
that holds a value which cannot be used, gets sums of NaN, and must be summed alone.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from squarely.kernels.jit import LINEAR, helper
from squarely.kernels.lanes import WIDTH, Array, Columns, View, if_at_most, lanes, larger, root, splat, steps, total
from squarely.kernels.linear.blocks import UNWEIGHTED, WEIGHTS, Design, make_terms, root_weights, stage
from squarely.kernels.linear.state import COUNT, HIGH, LOW, SCALE, SHIFT, SUMS, TALLY
from squarely.kernels.linear.sums import scratch
from squarely.kernels.twice import Pair, add, multiply, reciprocal, two_sum

BLOCK = 32  # rows that are added before the low part is tidied
_WEIGHT, _WEIGHTED, _PARTS = 0, 2, 4  # the pairs of a staged row: its weight, and a column times that
_TINY, _HUGE = 1e-60, 1e60  # products of four numbers in this range neither overflow nor underflow
# A series' range of x is at least this share of its distance from the shift, or else the solve's error bound is large.
_LEAST_RANGE = 2.0**-24
_SECONDS_A_STEP, _SECONDS_A_PRODUCT = 4e-5, 4e-8  # uncompiled: for a row of any width, and for each series in it

Tile = tuple[Array, Array]  # y and its own weights, rows by series. Both are contiguous, and a multiple of WIDTH wide.


class SharedDesign(NamedTuple):
    design: Design
    terms: Array  # the high parts of each weighted column, and then the low parts
    state: Array  # of every row, with y as zero
    own_weighting: int  # what each series' own weights are, if it has any


class _Job(NamedTuple):
    design: Design
    own_weighting: int
    terms: Array
    y: Array
    weights: Array
    first: int  # the design's row at which the tile begins
    staged: Array
    sums: Array  # the states, with a row for each entry and a column for each series


@helper
def _term(job: _Job, column: int, row: int) -> Pair:
    return splat(job.terms[column, job.first + row]), splat(job.terms[len(job.terms) // 2 + column, job.first + row])


@helper
def _load(staged: View, part: int, i: int) -> Pair:
    return staged[_PARTS * i + part, 0], staged[_PARTS * i + part + 1, 0]


@helper
def _store(staged: View, part: int, i: int, value: Pair) -> None:
    staged[_PARTS * i + part, 0], staged[_PARTS * i + part + 1, 0] = value


@helper
def _weight(job: _Job, row: int, step: int) -> Pair:
    """Return each series' weight in a row: 0 in a gap, and NaN where it is negative."""
    count, zero = job.y.shape[1], splat(0.0)
    y = lanes(job.y, count)[row, step]
    if job.own_weighting == UNWEIGHTED:
        return if_at_most(y, y, splat(1.0), zero), zero
    stated = lanes(job.weights, count)[row, step]
    weight = (stated, zero)
    if job.own_weighting != WEIGHTS:
        weight = reciprocal(multiply(weight, weight))
    both = abs(y) + abs(stated)
    return if_at_most(both, both, weight[0] + 0.0 * root(stated), zero), if_at_most(both, both, weight[1], zero)


@helper
def _gathered(running: Pair, value: Pair) -> Pair:
    """Add without tidying the low part."""
    high, error = two_sum(running[0], value[0])
    return high, running[1] + (error + value[1])


@helper
def _add_to(job: _Job, i: int, j: int, step: int, value: Pair) -> None:
    size, sums = len(job.terms) // 2, lanes(job.sums, job.y.shape[1])
    high, low = (SUMS + 2 * i) * size + j, (SUMS + 2 * i + 1) * size + j
    sums[high, step], sums[low, step] = add((sums[high, step], sums[low, step]), value)


@helper
def _times_column(job: _Job, staged: View, column: int, start: int, stop: int) -> Pair:
    """Return the sum of the staged, weighted values times a column of the design."""
    running = (splat(0.0), splat(0.0))
    is_ones = column == 0 and job.design.weighting == UNWEIGHTED
    for row in range(start, stop):
        value = _load(staged, _WEIGHTED, row - start)
        running = _gathered(running, value if is_ones else multiply(value, _term(job, column, row)))
    return running


@helper
def _sum_y(job: _Job, start: int, stop: int, step: int) -> None:
    """Add a block's count and its products with y. HIGH keeps the greatest distance of y from its shift."""
    size, v, count, zero = len(job.terms) // 2, len(job.design.degrees) - 1, job.y.shape[1], splat(0.0)
    sums, staged, squares = lanes(job.sums, count), lanes(job.staged, count), (zero, zero)
    shift, reach, n = sums[SHIFT * size + v, step], sums[HIGH * size + v, step], sums[TALLY * size + COUNT, step]
    for row in range(start, stop):
        weight = _weight(job, row, step)
        value = if_at_most(weight[0], zero, shift, lanes(job.y, count)[row, step])
        if job.design.centred:
            shift = if_at_most(n, zero, value, shift)
        y = two_sum(value, -shift)
        reach, n = larger(reach, abs(y[0])), n + if_at_most(weight[0], zero, zero, splat(1.0))
        if job.design.weighting != UNWEIGHTED:
            y = multiply(y, _term(job, 0, row))
        weighted = y if job.own_weighting == UNWEIGHTED else multiply(weight, y)
        squares = _gathered(squares, multiply(weighted, y))
        _store(staged, _WEIGHTED, row - start, weighted)
    sums[SHIFT * size + v, step], sums[HIGH * size + v, step], sums[TALLY * size + COUNT, step] = shift, reach, n
    _add_to(job, size - 1, size - 1, step, squares)
    for j in range(size - 1):
        _add_to(job, j, size - 1, step, _times_column(job, staged, j, start, stop))


@helper
def _sum_design(job: _Job, start: int, stop: int, step: int) -> None:
    """Add the products of a block of the design's columns, with each series' weights."""
    columns, staged = len(job.terms) // 2 - 1, lanes(job.staged, job.y.shape[1])
    for row in range(start, stop):
        _store(staged, _WEIGHT, row - start, _weight(job, row, step))
    for i in range(columns):
        for row in range(start, stop):
            _store(staged, _WEIGHTED, row - start, multiply(_load(staged, _WEIGHT, row - start), _term(job, i, row)))
        for j in range(i, columns):
            _add_to(job, i, j, step, _times_column(job, staged, j, start, stop))


@LINEAR.kernel(seconds_to_compile=3)
def _sum_tile(job: _Job, of_design: bool, wanted: Array) -> None:
    rows, count = job.y.shape
    for start in range(0, rows, BLOCK):
        stop = min(start + BLOCK, rows)
        for step in range(steps(count)):
            if not of_design:
                _sum_y(job, start, stop, step)
            elif total(lanes(wanted, count)[0, step]) > 0.0:
                _sum_design(job, start, stop, step)


@np.errstate(all="ignore")
def shared_design(columns: Columns, design: Design, state: Array, own_weighting: int) -> SharedDesign:
    """Make the terms of rows with no gaps, in the frame of their state. `columns` are as `accumulate` takes them."""
    size, count = state.shape[1], int(state[TALLY, COUNT])
    terms, column = np.zeros((2 * size, count)), 1
    stage(columns, design, 0, count, terms)
    root_weights(design.weighting, state[SCALE, 0], count, terms)
    for v, degree in enumerate(design.degrees[1:-1].tolist(), 1):
        make_terms(lanes(terms, count), size, count, column, degree, state[SHIFT, v], state[SCALE, v])
        column += degree
    return SharedDesign(design, terms, state, own_weighting)


def is_compiled(shared: SharedDesign, count: int, width: int) -> bool:
    """Say whether so many series, in tiles of this width, are to be summed by machine code."""
    products = shared.terms.size * count
    return _sum_tile.compiling(products * (_SECONDS_A_STEP / width + _SECONDS_A_PRODUCT))


def _narrow_ranges(states: Array, degrees: Array, which: Array) -> None:
    """Give series that lack rows a range of x no wider than their own. The solve needs it only to spot a constant."""
    for v, column in enumerate(np.cumsum(degrees[:-2]).tolist(), 1):
        distance = np.sqrt(states[SUMS + 2 * column, column] / states[SUMS, 0]) / states[SCALE, v]
        for row, sign in ((LOW, -1), (HIGH, 1)):
            np.copyto(states[row, v], states[SHIFT, v] + sign * _LEAST_RANGE * distance, where=which)


@np.errstate(all="ignore")
def sum_series(
    shared: SharedDesign, read: Callable[[slice], Tile], parts: Sequence[slice], count: int, compiled: bool
) -> Array:
    """Return the states of `count` series, whose rows `read` gives a part at a time. Parts are whole blocks."""
    design, terms, whole, own_weighting = shared
    size, y = whole.shape[1], len(design.degrees) - 1
    sums, staged = scratch(whole.size, count), scratch(_PARTS * BLOCK, WIDTH if compiled else count)
    states, tile = sums.reshape(len(whole), size, -1), lru_cache(1)(lambda k: read(parts[k]))

    def sum_parts(of_design: bool, wanted: Array) -> None:
        for k, part in enumerate(parts):
            job = _Job(design, own_weighting, terms, *tile(k), first=part.start, staged=staged, sums=sums)
            _sum_tile(compiled, job, of_design, wanted[None].astype(float))

    sum_parts(False, np.zeros(0))
    n, reach = states[TALLY, COUNT], states[HIGH, y]
    differs = (n > 0) & ((n < terms.shape[1]) | (own_weighting != UNWEIGHTED))
    if differs.any():
        sum_parts(True, differs)
    np.copyto(states[SUMS:, :-1], whole[SUMS:, :-1, None], where=~differs)
    states[:TALLY, :y], states[SCALE, y] = whole[:TALLY, :y, None], 1.0
    _narrow_ranges(states, design.degrees, differs)
    weight = states[SUMS, 0]
    is_sound = ((reach == 0) | ((reach > _TINY) & (reach < _HUGE))) & (weight > _TINY) & (weight < _HUGE)
    states[SUMS:, :, ~(is_sound & np.isfinite(states[-2, -1]))] = np.nan
    return np.ascontiguousarray(states.transpose(2, 0, 1))
