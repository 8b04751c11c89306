"""Loops over rows that are coded by level: sums by level, and the exact subtraction of each level's effect.

NumPy's `bincount` adds in the order of the rows, as the loops do, so both ways give the same bits.
"""

import numpy as np

from squarely.kernels.jit import LINEAR, helper
from squarely.kernels.lanes import Array
from squarely.kernels.partition import frozen
from squarely.kernels.twice import Pair, two_sum

_SECONDS_A_ROW = 2e-6  # for all the passes of a usual fit, uncompiled
_UNWEIGHTED = frozen(np.empty(0))


@LINEAR.kernel(seconds_to_compile=1)
def _carry(values: Array, sources: Array, targets: Array, weights: Array, out: Array) -> None:
    for i in range(len(targets)):
        value = values[np.uint64(sources[i])] if len(sources) else values[i]
        out[np.uint64(targets[i])] += value * weights[i] if len(weights) else value


def level_sums(values: Array, codes: Array, size: int, weights: Array | None = None, of: Array | None = None) -> Array:
    """Sum the rows' weighted values by level. With `of`, another factor's codes, the values are those of its levels."""
    if not _carry.compiling(len(codes) * _SECONDS_A_ROW):
        values = values if of is None else values[of]
        return np.bincount(codes, values if weights is None else values * weights, size).astype(float, copy=False)
    out, sources = np.zeros(size), frozen(codes[:0] if of is None else of)
    _carry(True, frozen(values), sources, frozen(codes), _UNWEIGHTED if weights is None else frozen(weights), out)
    return out


@helper
def _less(high: Array, low: Array | float, effect: Array) -> Pair:
    rounded, error = two_sum(high, -effect)
    return two_sum(rounded, error + low)


@LINEAR.kernel(seconds_to_compile=1)
def _subtract(high: Array, low: Array, effects: Array, codes: Array, out: Array) -> None:
    for i in range(len(codes)):
        out[0, i], out[1, i] = _less(high[i], low[i] if len(low) else 0.0, effects[np.uint64(codes[i])])


def less_effects(high: Array, low: Array | None, effects: Array, codes: Array) -> Pair:
    """Subtract its level's effect from each value, in twice precision."""
    if not _subtract.compiling(len(codes) * _SECONDS_A_ROW):
        return _less(high, 0.0 if low is None else low, effects[codes])
    out = np.empty((2, len(codes)))
    _subtract(True, frozen(high), frozen(high[:0] if low is None else low), frozen(effects), frozen(codes), out)
    return out[0], out[1]


def expect_rows(rows: int) -> None:
    """Let the kernels know the size of a fit whose pieces are each too small to tell."""
    for kernel in (_carry, _subtract):
        kernel.compiling(rows * _SECONDS_A_ROW)
