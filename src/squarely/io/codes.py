"""Codes for a missing value, such as -99.99, which would pass for numbers."""

import re
from collections.abc import Iterator

import numpy as np

from squarely.errors import DataError
from squarely.kernels.lanes import Array
from squarely.table.numbers import to_numbers
from squarely.table.source import Batch

_ALL_NINES = re.compile(r"(?:-9\.?9|(?:9\.?){3}|9\.9(?=e))[9.]*(?:e\+\d+)?")
# How many ranges of the other values must lie between them and a code. Real data reach 999 more often than -999.
_GAP_BELOW, _GAP_ABOVE = 0.5, 3


def _is_code(value: float) -> bool:
    return bool(_ALL_NINES.fullmatch(f"{value:.7g}"))


def _as_written(code: float) -> float:
    return int(code) if code % 1 == 0 and code < 1e15 else float(f"{code:.7g}")


class _Extremes:
    """A column's outermost values that look like codes, each with its first row, and the range of the rest."""

    def __init__(self) -> None:
        self.low, self.high = np.inf, -np.inf
        self.codes: dict[float, int] = {}

    def add(self, values: Array, numbers: range | Array) -> None:
        low, high = float(np.fmin.reduce(values, initial=np.inf)), float(np.fmax.reduce(values, initial=-np.inf))
        if code := next(filter(_is_code, (low, high)), None):
            self.codes.setdefault(code, int(numbers[np.argmax(values == code)]))
            self.add(np.where(values == code, np.nan, values), numbers)
        else:
            self.low, self.high = min(self.low, low), max(self.high, high)

    def is_far(self, code: float) -> bool:
        if self.low > self.high:
            return False
        if code < 0:
            return self.low >= 0 or self.low - code > _GAP_BELOW * (self.high - self.low)
        return code - self.high > _GAP_ABOVE * (self.high - self.low)


def watched_for_codes(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Pass batches on. After the last, refuse a code of all nines that lies far outside the rest of its column."""
    columns: dict[str, _Extremes] = {}
    for batch in batches:
        for name, values in batch.sifted().columns.items() if "none" not in batch.reading.missing else ():
            if values.dtype.kind in "fi":
                columns.setdefault(name, _Extremes()).add(to_numbers(values).high, batch.numbers)
        yield batch
    far = [(name, code) for name, found in columns.items() for code in found.codes if found.is_far(code)]
    if far:
        name, code = far[0]
        missing = batch.reading.choose_missing(dict.fromkeys(_as_written(code) for _, code in far), "it is missing")
        raise DataError(
            f"`{name}` in {batch.numbering(columns[name].codes[code])} is {code:.7g}, far from the rest of its column. "
            "That is a common code for a missing value.",
            [missing, batch.reading.choose_missing(["none"], "it is real")],
        )
