"""The textbook formulas for eight unweighted lines at once, where none of the general solve's cares apply.

They take under half its time. Whatever is near an edge is left to it: a nearly constant x, a nearly perfect fit,
a coefficient that may be zero, and numbers that could leave the range of floats.
"""

from typing import Any

from squarely.kernels.jit import helper
from squarely.kernels.lanes import Array, Lanes, if_at_most, root, splat, total
from squarely.kernels.linear.state import SCALE, SHIFT
from squarely.kernels.twice import Pair, add, multiply, reciprocal, subtract_product


@helper
def _doubted(doubts: Lanes, floor: Lanes, value: Lanes) -> Lanes:
    """Mark the lanes where a value is below its floor, or NaN."""
    return if_at_most(floor, value, doubts, 1.0)


@helper
def solve_lines(n: Lanes, x: Pair, y: Pair, xx: Pair, xy: Pair, yy: Pair, frame: Array, out: Any) -> bool:
    """Write the figures from the shifted and scaled sums, and say whether they stand. Unused lanes have n = 0."""
    x_scale, y_scale, zero = frame[SCALE, 1], frame[SCALE, 2], splat(0.0)
    if not (2.0**-300 < x_scale < 2.0**300 and 2.0**-300 < y_scale < 2.0**300):
        return False
    x_shift, y_shift, count = frame[SHIFT, 1] * x_scale, frame[SHIFT, 2] * y_scale, (n, zero)
    per_row, per_df, y_unit = 1.0 / n, 1.0 / (n - 2.0), 1.0 / y_scale
    # Each of these is n times the textbook's sum about the means.
    sxx = subtract_product(multiply(count, xx), x, x)
    sxy = subtract_product(multiply(count, xy), x, y)
    syy = subtract_product(multiply(count, yy), y, y)
    x_sum, y_sum = add(x, multiply(count, (splat(x_shift), zero))), add(y, multiply(count, (splat(y_shift), zero)))
    # Dividing last keeps the chain of dependent operations short.
    inverse = reciprocal(sxx)
    unexplained = subtract_product(multiply(sxx, syy), sxy, sxy)[0]
    slope, intercept = multiply(sxy, inverse), subtract_product(multiply(y_sum, sxx), sxy, x_sum)[0]
    b, a = slope[0] + slope[1], intercept * (inverse[0] * per_row)
    b_error = root(unexplained * per_df) * inverse[0]
    a_error = b_error * (root(sxx[0] + x_sum[0] * x_sum[0]) * per_row)
    slope_unit = x_scale * y_unit
    out[0, 0], out[1, 0], out[2, 0], out[3, 0] = a * y_unit, a_error * y_unit, b * slope_unit, b_error * slope_unit
    out[4, 0], out[5, 0], out[6, 0] = sxy[0] * sxy[0] / (sxx[0] * syy[0]), zero, zero

    doubts = _doubted(zero, 1e-24 * x_sum[0] * x_sum[0] + 1e-60, sxx[0])
    doubts = _doubted(doubts, xx[0] + yy[0], splat(1e60))
    doubts = _doubted(doubts, 1e-13 * n * (yy[0] * sxx[0] + xx[0] * syy[0]) + 1e-120, unexplained)
    doubts = _doubted(doubts, 1e-20 * sxx[0] * syy[0], sxy[0] * sxy[0])
    doubts = _doubted(doubts, 1e-26 * yy[0] * sxx[0] * (sxx[0] + x_sum[0] * x_sum[0]) * n, intercept * intercept)
    doubts = _doubted(doubts, 1e-13 * abs(y_sum[0]) * sxx[0], abs(intercept))
    return total(if_at_most(n, 0.0, zero, doubts)) == 0.0
