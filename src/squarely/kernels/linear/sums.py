"""Passes over columns of numbers: their sums, and their distances from a fitted curve.

`columns` lists a high and a low float64 array for the weight and then for each variable. Any low part, and the
weight, may be None. Arrays of any stride are read where they lie.
"""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from squarely.kernels.jit import Kernel, compiling, helper
from squarely.kernels.lanes import WIDTH, Array, lanes, splat, steps
from squarely.kernels.linear.blocks import UNWEIGHTED, drop_gaps, shifted, stage, sum_block
from squarely.kernels.linear.line import extend_line
from squarely.kernels.linear.solve import COEFFICIENT, CURVE
from squarely.kernels.linear.state import SCALE, SHIFT, empty_states, merge_into
from squarely.kernels.twice import add, multiply, subtract_product

Columns = Sequence[Array | None]

# Rows in a block: compiled, what stays in cache; uncompiled, enough to hide NumPy's cost per call.
_BLOCK = {True: 1024, False: 8192}
_NO_CURVES = np.zeros((0, CURVE, 1))
_scratch = threading.local()


@helper
def _subtract_curve(curve: Array, degrees: Array, count: int, buffer: Array) -> None:
    """Replace y in a staged block by its residual, in twice precision."""
    size, y, view = len(buffer) // 2, len(degrees) - 1, lanes(buffer, count)
    for step in range(steps(count)):
        rest = shifted(view, size - 1, size, step, curve[SHIFT, y], curve[SCALE, y])
        rest = add(rest, (splat(-curve[COEFFICIENT, 0]), splat(-curve[COEFFICIENT + 1, 0])))
        column = 1
        for v in range(1, y):
            value = shifted(view, column, size, step, curve[SHIFT, v], curve[SCALE, v])
            inner = (splat(0.0), splat(0.0))
            for j in range(column + degrees[v] - 1, column - 1, -1):
                inner = add(multiply(inner, value), (splat(curve[COEFFICIENT, j]), splat(curve[COEFFICIENT + 1, j])))
            rest = subtract_product(rest, inner, value)
            column += degrees[v]
        unit = 1.0 / curve[SCALE, y]
        view[size - 1, step], view[2 * size - 1, step] = rest[0] * unit, rest[1] * unit


@Kernel
def _accumulate(
    columns: Any,
    degrees: Array,
    options: tuple[bool, int, bool, bool],
    edges: Array,
    curves: Array,
    room: Any,
    states: Array,
) -> bool:
    centred, weighting, with_low, line = options
    buffer, marks, norms, part = room
    block, gappy = buffer.shape[1] - WIDTH, False
    for k in range(len(states)):
        start, stop = edges[k, 0], edges[k, 1]
        for v in range(len(degrees)):
            part[SHIFT, v] = 0.0
        while start < stop:
            count = kept = min(block, stop - start)
            stage(columns, degrees, weighting, start, count, with_low, buffer)
            if gappy:
                kept = drop_gaps(degrees, weighting, count, with_low, buffer, marks)
            if kept and len(curves):
                _subtract_curve(curves[k], degrees, kept, buffer)
            if kept and not sum_block(degrees, centred, weighting, with_low, kept, buffer, norms, part):
                if gappy:
                    return False
                gappy = True  # Look for gaps in this block, and in the next ones until there are none.
                continue
            start, gappy = start + count, kept < count
            if line and not gappy:
                start = extend_line(columns, start, stop, block, part)
            if kept:
                merge_into(states[k], part, degrees, centred)
    return True


@Kernel
def _residuals(columns: Any, degrees: Array, curve: Array, buffer: Array, out: Array) -> None:
    block, last = buffer.shape[1] - WIDTH, len(buffer) // 2 - 1
    for start in range(0, len(out), block):
        count = min(block, len(out) - start)
        stage(columns, degrees, UNWEIGHTED, start, count, True, buffer)
        _subtract_curve(curve, degrees, count, buffer)
        for i in range(count):
            out[start + i] = buffer[last, i]


def scratch(rows: int, length: int) -> Array:
    """Return a buffer of zeros whose rows are aligned for vectors."""
    length = -(-length // WIDTH) * WIDTH
    raw = np.zeros(rows * length + WIDTH)
    return raw[-raw.ctypes.data % 64 // 8 :][: rows * length].reshape(rows, length)


def _room(size: int, compiled: bool) -> tuple[Array, ...]:
    """Return this thread's scratch space. The buffer's rows are padded so that they use different cache sets."""
    if getattr(_scratch, "key", None) != (size, compiled):
        length = _BLOCK[compiled] + WIDTH
        _scratch.room = scratch(2 * size, length), scratch(1, length), np.zeros(size), empty_states(1, size)[0]
        _scratch.key = size, compiled
    return _scratch.room


def addresses(columns: Columns) -> Array:
    """Return each array's address and stride, so that one compiled signature serves any number of columns."""
    table = np.zeros((len(columns), 2), np.int64)
    for k, column in enumerate(columns):
        if column is not None:
            table[k, 0], table[k, 1] = column.ctypes.data, column.strides[0]
    return table


def seconds_to_sum(rows: int, size: int, segments: int = 1) -> float:
    """Estimate how long `accumulate` takes uncompiled."""
    return size * size * (rows * 1e-8 + segments * 5e-5)


def accumulate(
    columns: Columns, degrees: Array, centred: bool, weighting: int, edges: Array, curves: Array | None = None
) -> Array | None:
    """Return a state for each (start, stop) in `edges`, or None if a value is infinite or a weight is not positive.

    Rows with a NaN are left out. With `curves`, one for each state, the residuals from them stand in for y.
    """
    size = sum(degrees.tolist())
    compiled = compiling(0.0) or compiling(seconds_to_sum(int(np.diff(edges).sum()), size, len(edges)))
    with_low = weighting != UNWEIGHTED or size > len(degrees) or curves is not None
    with_low = with_low or any(low is not None for low in columns[1::2])
    table: Any = addresses(columns) if compiled else columns
    line = compiled and size == 3 and not with_low and bool(table[2, 1] == table[4, 1] == 8)
    states = empty_states(len(edges), size)
    options, curves = (centred, weighting, with_low, line), _NO_CURVES if curves is None else curves
    clean = _accumulate(compiled, table, degrees, options, edges, curves, _room(size, compiled), states)
    return states if clean else None


def residuals(columns: Columns, degrees: Array, curve: Array, out: Array) -> None:
    """Fill `out` with y less the curve, rounded once. With y absent, that is minus the curve."""
    size = curve.shape[1]
    compiled = compiling(len(out) * size * 5e-8)
    _residuals(compiled, addresses(columns) if compiled else columns, degrees, curve, _room(size, compiled)[0], out)
