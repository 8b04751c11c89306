"""Times that come with no date: times of day, elapsed times and the names of months. All are read as durations."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from squarely.table.cells.dates import MONTH
from squarely.table.clock import UNITS
from squarely.table.lazy_polars import Series, pl
from squarely.table.reading import Reading

CLOCK_TIME = r"^(\d{1,6}):([0-5]\d)(?::([0-5]\d))?(?:[.,](\d{1,9}))?\s?([AaPp][Mm])?$"
MONTH_NAME = rf"(?i)^({MONTH})\.?$"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_HEADINGS = {
    "mm:ss": re.compile(r"(?i)(?<![h:])m+:s+|^[^:]*\b(?:min(?:ute)?s?|sec(?:ond)?s?)\b(?!:)|min:s"),
    "hh:mm": re.compile(r"(?i)h+\]?:m+|\b(?:h|hrs?|hours?|clock|of day|utc|gmt|local|uhr\w*|heure|hora)\b"),
}
_EARLIEST_HOUR = 4  # Few runs by the clock start before 04:00, and most runs by a stopwatch do.


@dataclass(frozen=True)
class ClockTimes:
    """Times such as 14:05:00. `form` says what one of two fields, such as 14:05, means."""

    form: str
    stated: bool = True  # If not, a stopwatch gives way to the first sign of a clock, and a clock to a stopwatch's.

    @property
    def note(self) -> str:
        return "times as minutes:seconds" if self.form == "mm:ss" else ""

    def read(self, cells: Series) -> Series:
        *fields, fraction, half = cells.str.extract_groups(CLOCK_TIME).struct.unnest()
        first, second, third = (field.cast(int) for field in fields)
        first = first.zip_with(half.is_null(), first % 12 + 12 * (half.str.to_lowercase() == "pm").cast(int))
        short = third.is_null() & first.is_not_null()
        seconds = (60 * first + second) * 60 + third.fill_null(0)
        if self.form == "mm:ss":
            seconds = (60 * first + second).zip_with(short, seconds).set(short & half.is_not_null(), None)
        else:
            seconds = seconds.set(short & fraction.is_not_null(), None)
        if not self.stated and short.any() and _likely_form(first, short) not in (None, self.form):
            seconds = seconds.set(short, None)
        return (seconds * 10**9 + fraction.str.pad_end(9, "0").cast(int).fill_null(0)).cast(pl.Duration("ns"))


def _likely_form(first_fields: Any, short: Any) -> str | None:
    """Say what times of two fields are, where their range or the times of three fields beside them show it."""
    leading = first_fields.filter(short)
    if len(leading) < first_fields.count():  # A stopwatch gains a field after 59:59.
        return "mm:ss" if leading.max() >= 24 and first_fields.filter(~short).min() < 24 else "hh:mm"
    starts_late = leading.min() >= _EARLIEST_HOUR and (leading.max() <= 24 or leading.is_sorted())
    passes_noon = leading.min() >= 1 and leading.max() <= 12 and leading[0] > leading.min() + 6
    return "hh:mm" if starts_late or passes_noon or leading.max() in (23, 24) else None


@dataclass(frozen=True)
class MonthNames:
    """January is 1 month, and December 12."""

    form = "month"
    note = ""

    def read(self, cells: Series) -> Series:
        lengths = {name: k * UNITS["month"] for k, name in enumerate(_MONTHS, 1)}
        names = cells.str.extract(MONTH_NAME).str.head(3).str.to_lowercase()
        return names.replace_strict(lengths, default=None, return_dtype=pl.Int64).cast(pl.Duration("ns"))


def time_formats(name: str, cells: Sequence[str], reading: Reading) -> list[ClockTimes]:
    """List the ways to read a column of times, from its name and its first cells."""
    stated = [word for word in reading.dates if word in _HEADINGS]
    stated += [form for form, heading in _HEADINGS.items() if heading.search(name)]
    stated += ["mm:ss"] if any(re.fullmatch(r"\d+:\d\d[.,]\d+", cell) for cell in cells) else []
    halves = (asked.casefold().partition(" ")[2] for asked in (*reading.asked, *reading.hints))  # as in "Date Time"
    beside_date = any(f"{name.casefold()} ".startswith(f"{half} ") for half in halves if half)
    stated += ["hh:mm"] if beside_date or "none" in reading.dates else []
    return [ClockTimes(stated[0])] if stated else [ClockTimes(form, stated=False) for form in ("hh:mm", "mm:ss")]
