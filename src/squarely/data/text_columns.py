"""What a column of text holds, judged from its first cells, and its conversion on that judgement."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from squarely.data.cells import NUMBER_LIKE, Style, infer_style, is_missing, parse_numbers
from squarely.data.dates import are_numeral_dates, is_time, parse_times
from squarely.errors import DataError
from squarely.kernels.lanes import Array

_PLAIN = {mark: re.compile(rf"[-+]?(?:\d{{1,15}}|\d*[{mark}]\d+)(?:[eE][-+]?\d+)?|") for mark in ".,"}


@dataclass(frozen=True)
class Reading:
    """What the user has said about how to read the data. Whatever is None is inferred."""

    sheet: str | int | None = None
    header: int | None = None  # the line of the column names, or 0 for none
    decimal: str | None = None
    dates: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise DataError(f"`decimal` must be '.' or ',', not {self.decimal!r}.")
        if self.dates not in (None, "dmy", "mdy", "ymd", "none"):
            raise DataError(f"`dates` must be 'dmy', 'mdy', 'ymd' or 'none', not {self.dates!r}.")
        if self.header is not None and (type(self.header) is not int or self.header < 0):
            raise DataError(f"`header` is the line of the column names, from 1, or 0 for none; not {self.header!r}.")


@lru_cache(4096)
def is_value(cell: str) -> bool:
    """Say whether a stripped cell looks like a number, a date or a time."""
    return len(cell) < 400 and bool(NUMBER_LIKE.fullmatch(cell) or is_time(cell))


@dataclass(frozen=True)
class TextColumn:
    share: float  # of the cells that are not missing, how many are values; -1 if all are missing
    holds_times: bool
    plain: bool  # whether Polars can read it as floats with no help
    style: Style
    order: str | None  # of the fields in a date such as 03/04/2024
    order_stated: bool

    def parse(self, cells: Any, where: Callable[[int], str]) -> tuple[Array, str | None]:
        """Return the values, and the zone or the sign of a unit that came with them."""
        if self.holds_times:
            times = parse_times(cells, self.order, self.order_stated, where)
            return times.values, times.zone
        return parse_numbers(cells, self.style, where)


def _has_hundreds(cells: Sequence[str]) -> bool:
    """Spot 800 or 900, after which 1.000 could be a whole thousand."""
    return any(re.fullmatch(r"[1-9]\d\d", cell) for cell in cells)


def judge(names: Sequence[str], samples: Sequence[Sequence[str]], reading: Reading, default: Style) -> list[TextColumn]:
    """Judge the columns of a table from their first cells. One that shows no decimal mark follows the others."""
    import polars as pl

    columns: list[TextColumn] = []
    doubtful, order = set(), None if reading.dates == "none" else reading.dates
    for name, sample in zip(names, samples):
        cells = [cell for cell in sample if not is_missing(cell)]
        few = cells[:: len(cells) // 50 + 1]
        values = [cell for cell in few if is_value(cell)]
        times = sum(map(is_time, values)) * 2 > len(values)
        times |= are_numeral_dates(name, few)
        style = default._replace(decimal=reading.decimal, grouped=True) if reading.decimal else default
        if values and not times and not reading.decimal:
            text = " ".join(cells)
            if "," not in text and default.point_is_safe and not re.search(r"\.\d{3}\.", text):
                style = default._replace(decimal="." if re.search(r"\b0\.|\.(?!\d{3}\b)", text) else None)
            else:
                style = infer_style(pl.Series(cells, dtype=pl.String), default)
            if default.may_group and style.decimal is None and _has_hundreds(cells):
                style = style._replace(point_is_safe=False)
                doubtful |= {len(columns)} if "." in text else set()
        plain = not times and all(map(_PLAIN[style.decimal or "."].fullmatch, sample))
        columns.append(
            TextColumn(
                len(values) / len(few) if few else -1.0,
                times,
                plain,
                style,
                order,
                bool(order),
            )
        )
    marks = {column.style.decimal for column in columns} - {None}
    if len(marks) == 1:
        shared = default._replace(decimal=marks.pop(), grouped=any(column.style.grouped for column in columns))
        columns = [
            c if j in doubtful and shared.decimal == "." else replace(c, style=shared) for j, c in enumerate(columns)
        ]
    return columns
