"""Sums and solves for trailing windows, at a cost per row that does not depend on their length.

A run of windows all hold one row, the pivot. Each of them is a suffix of the rows up to the pivot plus a prefix of
the rows after it (van Herk 1992). Both are built by adding only, so a row that has left a window leaves no trace.
The pivot is also the shift, so it is always near the window's own rows.

Running sums are kept with two rows, high and low, for each entry of the cross-product matrix, and a column for each
row of data. The solve takes eight windows at a time.
"""

from typing import Any

import numpy as np

from squarely.kernels.jit import Kernel, compiling, helper
from squarely.kernels.lanes import (
    WIDTH,
    Array,
    eight_at,
    flipped,
    lanes,
    last_lane,
    root,
    sets,
    slid,
    splat,
    steps,
    value_at,
    width,
)
from squarely.kernels.linear.blocks import UNWEIGHTED, make_terms, root_weights, stage
from squarely.kernels.linear.solve import DEPENDENT, ERROR, LENGTH, MATRICES, PARAM, R_SQUARED, STDERR, solve_state
from squarely.kernels.linear.state import COUNT, HIGH, LOW, ROUNDING, SCALE, SHIFT, SUMS, TALLY, load, scale_for, store
from squarely.kernels.linear.sums import Columns, addresses, scratch
from squarely.kernels.linear.window_lines import solve_lines
from squarely.kernels.twice import Pair, multiply, two_sum

_BLOCK = 256


@helper
def _add_loosely(a: Pair, b: Pair) -> Pair:
    """Add without tidying the low part, which a few additions in a row can do without."""
    high, error = two_sum(a[0], b[0])
    return high, error + (a[1] + b[1])


@helper
def _scan(
    columns: Any, degrees: Array, weighting: int, start: int, count: int, backwards: bool, room: Any, sums: Any
) -> None:
    """Fill `sums` with the running sums of a block of rows, on from those in `carry`, which is updated."""
    frame, buffer, carry = room
    size, view, column, entry = len(buffer) // 2, lanes(buffer, count), 1, 0
    stage(columns, degrees, weighting, start, count, True, buffer)
    root_weights(weighting, frame[SCALE, 0], count, buffer)
    for v in range(1, len(degrees)):
        make_terms(view, size, count, column, degrees[v], frame[SHIFT, v], frame[SCALE, v])
        column += degrees[v]
    for i in range(size):
        for j in range(i, size):
            if j == 0 and weighting == UNWEIGHTED:  # That sum is the count.
                entry += 2
                continue
            before = (splat(carry[entry]), splat(carry[entry + 1]))
            for k in range(steps(count)):
                step = steps(count) - 1 - k if backwards else k
                pair = multiply((view[i, step], view[size + i, step]), (view[j, step], view[size + j, step]))
                pair, distance = (flipped(pair[0]), flipped(pair[1])) if backwards else pair, 1
                while distance < width(count):
                    pair, distance = (
                        _add_loosely(pair, (slid(pair[0], distance), slid(pair[1], distance))),
                        2 * distance,
                    )
                pair = _add_loosely(pair, before)
                before = (splat(last_lane(pair[0])), splat(last_lane(pair[1])))
                sums[entry, step], sums[entry + 1, step] = (flipped(pair[0]), flipped(pair[1])) if backwards else pair
            carry[entry], carry[entry + 1] = two_sum(last_lane(before[0]), last_lane(before[1]))
            entry += 2


@helper
def _picked(sums: Array, edges: Array, base: int, count: int, origin: int, consecutive: bool, spare: Array) -> Any:
    """View the running sums at one edge of each of some windows: in place if those are consecutive rows."""
    if consecutive:
        return eight_at(sums, edges[base] - origin)
    for entry in range(len(sums)):
        for lane in range(count):
            spare[entry, lane] = sums[entry, edges[base + lane] - origin]
    return eight_at(spare, 0)


@helper
def _joined(suffixes: Any, prefixes: Any, entry: int) -> Pair:
    high, low = 2 * entry, 2 * entry + 1
    return _add_loosely((suffixes[high, 0], suffixes[low, 0]), (prefixes[high, 0], prefixes[low, 0]))


@helper
def _solve_eight(
    early: Any, late: Any, degrees: Array, size: int, options: Any, frame: Array, state: Any, answer: Any, out: Any
) -> None:
    if size == 3 and options[0] and options[1] == UNWEIGHTED:
        x, y, xx = _joined(early, late, 1), _joined(early, late, 2), _joined(early, late, 3)
        if solve_lines(state[TALLY, COUNT], x, y, xx, _joined(early, late, 4), _joined(early, late, 5), frame, out):
            return
    entry, column, first = 0, 1, 0 if options[0] else 1
    for i in range(size):
        for j in range(i, size):
            store(state, i, j, two_sum(*_joined(early, late, entry)))
            entry += 1
    if options[1] == UNWEIGHTED:
        store(state, 0, 0, (state[TALLY, COUNT], splat(0.0)))
    for v in range(len(degrees)):
        state[SHIFT, v], state[SCALE, v], state[ROUNDING, v] = (
            splat(frame[SHIFT, v]),
            splat(frame[SCALE, v]),
            splat(frame[ROUNDING, v]),
        )
    for v in range(1, len(degrees) - 1):  # The solve needs a range only to spot a constant, and the spread will do.
        spread = root(load(state, column, column)[0] / load(state, 0, 0)[0]) * (0.5 / frame[SCALE, v])
        state[LOW, v], state[HIGH, v] = frame[SHIFT, v] - spread, frame[SHIFT, v] + spread
        column += degrees[v]
    solve_state(state, degrees, size, options[0], options[2], False, answer)
    for j in range(first, size - 1):
        out[2 * (j - first), 0], out[2 * (j - first) + 1, 0] = answer[PARAM, j], answer[STDERR, j]
    last = 2 * (size - 1 - first)
    out[last, 0], out[last + 1, 0] = answer[R_SQUARED, 0], answer[ERROR, 0]
    out[last + 2, 0] = answer[DEPENDENT, 0] + 0.0 * (answer[LENGTH, 1] + answer[LENGTH, size - 1])  # NaN on overflow


@Kernel
def _roll(
    columns: Any, degrees: Array, options: Any, edges: Any, usual: Array, room: Any, work: Any, out: Array
) -> None:
    (starts, stops), (frame, buffer, carry), (suffixes, prefixes, spares, state, answer) = edges, room, work
    base, size = 0, len(buffer) // 2
    while base < len(starts):
        oldest, after = starts[base], stops[base]  # The pivot is the row before `after`.
        if oldest == after:
            out[-1, base], base = 0.0, base + 1
            continue
        end = max(base + 1, min(base + after - oldest, len(starts)))  # exactly right for full windows of rows
        while starts[end - 1] >= after:
            end -= 1
        while end < len(starts) and starts[end] < after:
            end += 1
        for v in range(1, len(degrees)):
            value = value_at(columns, 2 * v, after - 1)
            frame[SHIFT, v] = value if options[0] else 0.0
            if not 2.0**-20 < abs(value) * frame[SCALE, v] < 2.0**20:
                frame[SCALE, v] = scale_for(abs(value)) if value else usual[SCALE, v]
        for entry in range(len(carry)):
            carry[entry] = prefixes[entry, 0] = 0.0
        for start in range(oldest + (after - 1 - oldest) // _BLOCK * _BLOCK, oldest - 1, -_BLOCK):
            count = min(_BLOCK, after - start)
            place = start - oldest if start <= starts[end - 1] else 0  # No window starts in the later blocks.
            _scan(columns, degrees, options[1], start, count, True, room, lanes(suffixes, count, place))
        for entry in range(len(carry)):
            carry[entry] = 0.0
        # Column k of `prefixes` holds the sums from the pivot up to row `origin + k`, as far as `reached`.
        origin = reached = after
        while base < end:
            while reached < max(stops[base], min(after + 1, stops[end - 1])):
                for entry in range(len(carry)):
                    prefixes[entry, 0] = carry[entry]
                origin, count = reached, min(_BLOCK, stops[end - 1] - reached)
                _scan(columns, degrees, options[1], origin, count, False, room, lanes(prefixes, count, 1))
                reached += count
            count = min(WIDTH, end - base)
            while stops[base + count - 1] > reached:
                count -= 1
            starts_skip = stops_skip = 0
            for lane in range(WIDTH):
                k = np.uint64(base + min(lane, count - 1))
                starts_skip |= starts[k] - starts[base] - min(lane, count - 1)
                stops_skip |= stops[k] - stops[base] - min(lane, count - 1)
                state[TALLY, COUNT * WIDTH + lane] = stops[k] - starts[k] if lane < count else 0
            early = _picked(suffixes, starts, base, count, oldest, not starts_skip, spares[0])
            late = _picked(prefixes, stops, base, count, origin, not stops_skip, spares[1])
            _solve_eight(early, late, degrees, size, options, frame, sets(state), sets(answer), eight_at(out, base))
            base += count


def roll(
    columns: Columns, degrees: Array, options: tuple[bool, int, bool], starts: Array, stops: Array, usual: Array
) -> Array:
    """Fit the rows from each start to its stop; neither may ever fall. `usual` holds each SCALE and ROUNDING.

    `options` says whether there is an intercept, the weighting, and whether the weights are absolute. The rows of the
    result are each coefficient and its standard error, then R², the error bound and the dependent column.
    """
    size, count = int(degrees.sum()), len(starts)
    entries, kept = size * (size + 1), min(int((stops - starts).max()), int(starts[-1] - starts[0]))
    room = (usual.copy(), scratch(2 * size, _BLOCK + WIDTH), np.zeros(entries))
    work = (
        scratch(entries, kept + _BLOCK + WIDTH),
        scratch(entries, _BLOCK + 3 * WIDTH),
        np.zeros((2, entries, WIDTH)),
        scratch(SUMS + 2 * size, size * WIDTH),
        scratch(MATRICES + 2 * size, size * WIDTH),
    )
    out, compiled = np.empty((2 * (size - 2 + options[0]) + 3, count + WIDTH)), compiling(count * size * 1e-4)
    table = addresses(columns) if compiled else columns
    _roll(compiled, table, degrees, options, (starts, stops), usual, room, work, out)
    return out[:, :count]
