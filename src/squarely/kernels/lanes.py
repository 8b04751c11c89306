"""Operations on lanes: several numbers handled at once.

Kernels are written once, on lanes. Uncompiled, a lane holds a whole NumPy row and these are the definitions.
Compiled, `vectors` gives each one a twin on eight-wide machine vectors. Most take plain floats as well.
Kernels never use `+=` on lanes, because NumPy would write through to the buffer.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Lanes = Any
Array = NDArray[Any]

WIDTH = 8


def lanes(buffer: Array, count: int, first: int = 0) -> Any:
    """View `count` columns of a 2-D buffer so that `view[row, step]` is a set of lanes."""
    return buffer[:, None, first : first + count]


def eight_at(buffer: Array, first: int) -> Any:
    """View eight columns, so that `view[row, 0]` goes with the sets of `sets`."""
    return buffer[:, None, first : first + WIDTH]


def sets(buffer: Array) -> Any:
    """View a 2-D buffer so that `view[row, j]` is the j-th set of eight numbers in a row."""
    return buffer.reshape(len(buffer), -1, WIDTH)


def steps(count: int) -> int:
    """Return how many sets of lanes hold `count` numbers."""
    return 1


def width(count: int) -> int:
    """Return how many lanes each of those sets has."""
    return count


def padded(count: int) -> int:
    """Return how many numbers those sets hold, counting the unused lanes of the last."""
    return count


def splat(value: float) -> Lanes:
    """Return lanes that all hold one value."""
    return value


def total(values: Lanes) -> float:
    """Add the lanes up, in no promised order."""
    return np.sum(values)


def least(values: Lanes) -> float:
    return np.min(values)


def greatest(values: Lanes) -> float:
    return np.max(values)


def last_lane(values: Lanes) -> float:
    return np.ravel(values)[-1]


def flipped(values: Lanes) -> Lanes:
    return values[::-1]


def slid(values: Lanes, distance: int) -> Lanes:
    """Move each value up by a power of two, with zeros coming in."""
    return np.concatenate([np.zeros(distance), values[:-distance]])


def smaller(a: Lanes, b: Lanes) -> Lanes:
    return np.minimum(a, b)


def larger(a: Lanes, b: Lanes) -> Lanes:
    return np.maximum(a, b)


def root(value: Lanes) -> Lanes:
    return np.sqrt(value)


def log(value: Lanes) -> Lanes:
    return np.log(value)


def floor(value: Lanes) -> Lanes:
    return np.floor(value)


def if_at_most(a: Lanes, b: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    """Choose lane by lane on `a <= b`, which is false for NaN."""
    chosen: Lanes = np.where(a <= b, then, otherwise)
    return chosen[()]


def product_error(a: Lanes, b: Lanes, product: Lanes) -> Lanes:
    """Return `a * b - product` exactly, where `product` is `a * b` rounded: one FMA, or Dekker's splitting."""
    a_high, b_high = _leading_half(a), _leading_half(b)
    a_low, b_low = a - a_high, b - b_high
    return ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _leading_half(value: Lanes) -> Lanes:
    small = value * 2.0**-28  # so that the next product cannot overflow
    stretched = small * (2.0**27 + 1)
    return (stretched - (stretched - small)) * 2.0**28


def multiply_add(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """Return `a * b + c`, with one rounding or two."""
    return a * b + c


def biased_error(a: Lanes, b: Lanes, change: Lanes) -> Lanes:
    """Return `a * b + change` with one rounding, where `change` nearly cancels the product."""
    product = a * b
    return (product + change) + product_error(a, b, product)


def fetch(columns: Any, index: int, start: int, count: int, buffer: Array, row: int) -> None:
    """Copy part of one input column into a row of the buffer. A column that is absent reads as zeros.

    Uncompiled, `columns` is a list of arrays or None. Compiled, it is a table of addresses and strides.
    """
    buffer[row, :count] = 0.0 if columns[index] is None else columns[index][start : start + count]


def compress(buffer: Array, row: int, count: int, marks: Array) -> int:
    """Move a row's values whose marks are not positive to its front. Return how many there are."""
    kept = buffer[row, :count][marks[0, :count] <= 0]
    buffer[row, : len(kept)] = kept
    return len(kept)


def value_at(columns: Any, index: int, row: int) -> float:
    """Read one value of an input column, as `fetch` does many."""
    return 0.0 if columns[index] is None else columns[index][row]


def in_place(columns: Any, index: int, start: int) -> Any:
    """View a contiguous input column as one row of lanes, without copying. Compiled only."""
    raise NotImplementedError
