"""Passes over one row of a staged block, from which its shift and scale are chosen."""

import math

from squarely.kernels.jit import helper
from squarely.kernels.lanes import View, floor, greatest, larger, least, log, smaller, splat, steps, total

_LARGEST_LOG = 700.0  # exp(709) overflows


@helper
def survey(view: View, row: int, count: int) -> tuple[float, float, float]:
    """Return a row's least and greatest values and its largest fractional part, which is NaN if any is not finite."""
    low, high, fraction, gaps = splat(math.inf), splat(-math.inf), splat(0.0), splat(0.0)
    for step in range(steps(count)):
        value = view[row, step]
        part = value - floor(value)
        low, high = smaller(low, value), larger(high, value)
        fraction, gaps = larger(fraction, part), gaps + part  # `larger` may lose a NaN, but a sum keeps it.
    return least(low), greatest(high), greatest(fraction) + 0.0 * total(gaps)


@helper
def sum_of_logs(view: View, count: int, low: float, high: float) -> float:
    """Add up the logs of column 0, taking as few as the range of its values allows: the log of a product serves."""
    factors = max(int(_LARGEST_LOG / (max(-math.log(low), math.log(high)) + 1.0)), 1)
    logs = splat(0.0)
    for first in range(0, steps(count), factors):
        product = splat(1.0)
        for step in range(first, min(first + factors, steps(count))):
            product = product * view[0, step]
        logs = logs + log(product)
    return total(logs)


@helper
def weighted_mean(view: View, column: int, count: int, anchor: float, scale: float) -> float:
    """Return the mean, measured from the heaviest row so that it is exactly that row's value when the row dominates."""
    weight, moment = splat(0.0), splat(0.0)
    for step in range(steps(count)):
        square = view[0, step] * view[0, step]
        weight, moment = weight + square, moment + square * (view[column, step] * scale - anchor * scale)
    return anchor + total(moment) / total(weight) / scale


@helper
def subtracts_exactly(shift: float, low: float, high: float) -> bool:
    """Sterbenz's lemma: floats within a factor of two of each other subtract with no rounding."""
    return min(0.5 * shift, 2.0 * shift) <= low and high <= max(0.5 * shift, 2.0 * shift)


@helper
def exact_shift(previous: float, value: float, low: float, high: float) -> float:
    """Return a shift that subtracts exactly from a range: the last block's, which saves work in merging, or a value."""
    if subtracts_exactly(previous, low, high):
        return previous
    # Values that span more than a factor of two are near enough to zero already.
    return value if subtracts_exactly(value, low, high) else 0.0
