"""Sums and solves for trailing windows, at a cost per row that does not depend on their length.

A run of windows all hold one row, the pivot. Each of them is a suffix of the rows up to the pivot plus a prefix of
the rows after it (van Herk 1992). Both are built by adding only, so a row that has left a window leaves no trace.
The pivot is also the shift, so it is always near the window's own rows.

Sums run with one lane for each entry of the cross-product matrix. The solve runs with one lane for each window.
"""

from typing import Any

import numpy as np

from squarely.kernels.blocks import UNWEIGHTED, WEIGHTS
from squarely.kernels.jit import Kernel, compiling, helper
from squarely.kernels.lanes import WIDTH, Array, lanes, multiply_add, root, sets, splat, steps, value_at
from squarely.kernels.solve import DEPENDENT, ERROR, LENGTH, MATRICES, PARAM, R_SQUARED, STDERR, solve_state
from squarely.kernels.state import COUNT, HIGH, LOW, ROUNDING, SCALE, SHIFT, SUMS, TALLY, load, scale_for
from squarely.kernels.sums import Columns, addresses
from squarely.kernels.twice import add, multiply, reciprocal, square_root, two_sum


@helper
def _add_row(
    columns: Any,
    degrees: Any,
    weighting: int,
    row: int,
    frame: Array,
    masks: Any,
    terms: Array,
    sums: Any,
    source: int,
    target: int,
    entries: int,
) -> None:
    """Set the sums at `target` to those at `source` plus one row's products."""
    weight = (1.0, 0.0)
    if weighting != UNWEIGHTED:
        weight = (value_at(columns, 0, row), value_at(columns, 1, row))
        weight = square_root(weight) if weighting == WEIGHTS else reciprocal(weight)
        weight = (weight[0] * frame[SCALE, 0], weight[1] * frame[SCALE, 0])
    terms[0, 0], terms[0, 1], size = weight[0], weight[1], 1
    for v in range(1, len(degrees)):
        high, low = two_sum(value_at(columns, 2 * v, row), -frame[SHIFT, v])
        high, low = two_sum(high, low + value_at(columns, 2 * v + 1, row))
        value, term = (high * frame[SCALE, v], low * frame[SCALE, v]), weight
        for power in range(degrees[v]):
            term = multiply(term, value) if power or weighting != UNWEIGHTED else value
            terms[size, 0], terms[size, 1] = term
            size += 1
    for step in range(steps(entries)):
        a, b = (splat(0.0), splat(0.0)), (splat(0.0), splat(0.0))
        for j in range(size):  # Masks of 0 and 1 deal each term out to the entries that it is a factor of.
            left, right = masks[2 * j, step], masks[2 * j + 1, step]
            a = (multiply_add(left, terms[j, 0], a[0]), multiply_add(left, terms[j, 1], a[1]))
            b = (multiply_add(right, terms[j, 0], b[0]), multiply_add(right, terms[j, 1], b[1]))
        sums[2 * target, step], sums[2 * target + 1, step] = add(
            (sums[2 * source, step], sums[2 * source + 1, step]), multiply(a, b)
        )


@Kernel
def _roll(
    columns: Any, degrees: Any, options: tuple[bool, int, bool], edges: Array, usual: Array, room: Any, out: Array
) -> None:
    centred, weighting, absolute = options
    frame, mask_rows, terms, sum_rows, state, answer = room
    size = len(terms)
    entries, first = size * (size + 1) // 2, 0 if centred else 1
    masks, sums = lanes(mask_rows, entries), lanes(sum_rows, entries)
    zero, passing, prefix, both, suffixes = 0, 1, 2, 3, 4  # places in `sums`
    pivot, reached, oldest = -1, 0, 0
    for base in range(0, len(edges), WIDTH):
        count = min(WIDTH, len(edges) - base)
        for lane in range(count):
            start, stop = edges[base + lane, 0], edges[base + lane, 1]
            if start > pivot and stop > start:
                pivot, reached, oldest = stop - 1, stop, start
                for v in range(1, len(degrees)):
                    value = value_at(columns, 2 * v, pivot)
                    frame[SHIFT, v] = value if centred else 0.0
                    if not 2.0**-12 < abs(value) * frame[SCALE, v] < 2.0**12:
                        frame[SCALE, v] = scale_for(abs(value)) if value else usual[SCALE, v]
                for step in range(steps(entries)):
                    sums[2 * prefix, step], sums[2 * prefix + 1, step] = splat(0.0), splat(0.0)
                source, kept = zero, min(pivot, edges[len(edges) - 1, 0])
                for row in range(pivot, start - 1, -1):
                    target = suffixes + row - oldest if row <= kept else passing
                    _add_row(columns, degrees, weighting, row, frame, masks, terms, sums, source, target, entries)
                    source = target
            while reached < stop and stop > start:
                _add_row(columns, degrees, weighting, reached, frame, masks, terms, sums, prefix, prefix, entries)
                reached += 1
            source = suffixes + start - oldest if stop > start else zero
            for step in range(steps(entries)):
                pair = add(
                    (sums[2 * source, step], sums[2 * source + 1, step]),
                    (sums[2 * prefix, step], sums[2 * prefix + 1, step]),
                )
                sums[2 * both, step], sums[2 * both + 1, step] = pair
            entry = 0
            for i in range(size):
                for j in range(i, size):
                    state[SUMS + 2 * i, j * WIDTH + lane] = sum_rows[2 * both, entry]
                    state[SUMS + 2 * i + 1, j * WIDTH + lane] = sum_rows[2 * both + 1, entry]
                    entry += 1
            for v in range(len(degrees)):
                state[SHIFT, v * WIDTH + lane], state[SCALE, v * WIDTH + lane] = frame[SHIFT, v], frame[SCALE, v]
            state[TALLY, COUNT * WIDTH + lane] = stop - start
        view, answers, column = sets(state), sets(answer), 1
        for v in range(1, len(degrees)):  # The solve needs the range only to spot a constant, and the spread will do.
            spread = 0.5 * root(load(view, column, column)[0] / load(view, 0, 0)[0]) / view[SCALE, v]
            view[LOW, v], view[HIGH, v], view[ROUNDING, v] = (
                view[SHIFT, v] - spread,
                view[SHIFT, v] + spread,
                splat(usual[ROUNDING, v]),
            )
            column += degrees[v]
        solve_state(view, degrees, size, centred, absolute, False, answers)
        answers[DEPENDENT, 0] = answers[DEPENDENT, 0] + 0.0 * (
            answers[LENGTH, 1] + answers[LENGTH, size - 1]
        )  # NaN on overflow
        for lane in range(count):
            for j in range(first, size - 1):
                out[2 * (j - first), base + lane] = answer[PARAM, j * WIDTH + lane]
                out[2 * (j - first) + 1, base + lane] = answer[STDERR, j * WIDTH + lane]
            last = 2 * (size - 1 - first)
            out[last, base + lane], out[last + 1, base + lane] = answer[R_SQUARED, lane], answer[ERROR, lane]
            out[last + 2, base + lane] = answer[DEPENDENT, lane]


def roll(
    columns: Columns, degrees: Array, options: tuple[bool, int, bool], edges: Array, usual: Array, out: Array
) -> None:
    """Fit each (start, stop) in `edges`; neither may ever fall. `usual` is a state of all the rows.

    The rows of `out` get each coefficient and its standard error, then R², the error bound and the dependent column.
    """
    size = int(degrees.sum())
    pairs, length = np.triu_indices(size), -(-size * (size + 1) // 2 // WIDTH) * WIDTH
    masks = np.zeros((2 * size, length))
    masks[2 * pairs[0], np.arange(len(pairs[0]))] = masks[2 * pairs[1] + 1, np.arange(len(pairs[0]))] = 1
    suffixes = min(int((edges[:, 1] - edges[:, 0]).max()), int(edges[-1, 0] - edges[0, 0]) + 1)
    room = (
        usual[: SUMS].copy(), masks, np.zeros((size, 2)), np.zeros((2 * (suffixes + 4), length)),
        np.zeros((SUMS + 2 * size, size * WIDTH)), np.zeros((MATRICES + 2 * size, size * WIDTH)),
    )  # fmt: skip
    compiled = compiling(len(edges) * size * 1e-4)
    _roll(compiled, addresses(columns) if compiled else columns, degrees, options, edges, usual, room, out)
