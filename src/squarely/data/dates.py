"""Dates and times as people write them in cells."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from squarely.data.cells import MISSING
from squarely.errors import DataError
from squarely.kernels.lanes import Array

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WEEKDAY = r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+"
_EITHER_ORDER = r"^(\d\d?)[-/](\d\d?)[-/]\d\d"
# Rewrites into spellings that strptime can take. The patterns mean the same to Polars and to `re`.
_TIDYING = [
    (_WEEKDAY, ""),
    ("\u202f", " "),
    (r"(\d)(?:st|nd|rd|th)\b|([Ss]ep)t\b", "${1}${2}"),
    (r"(:\d\d),(\d)", "${1}.${2}"),
    (rf"(?i)^(\d\d?)({_MONTH})(\d+):", "${1}${2}${3} "),  # 26DEC2023:10:00:00, as SAS and Stata write
    (rf"(?i)^(\d\d?)({_MONTH})(\d)", "${1} ${2} ${3}"),
    (rf"(?i)^({_MONTH}) +(\d\d?) (\d\d:\S+(?: \S+)?) (\d{{4}})$", "${1} ${2} ${4} ${3}"),  # as C's ctime writes
    (r" ?(?:UTC|GMT)$", "Z"),
]
# Each spelling of a day: the pattern of each field and its strptime code. Separators lie between the fields.
_DAYS = [
    [(r"\d{4}", "%Y"), (r"\d\d?", "%m"), (r"\d\d?", "%d")],
    [(r"\d\d?", "first"), (r"\d\d?", "second"), (r"\d{4}|\d\d", "year")],
    [(r"\d\d?", "%d"), (_MONTH, "%B"), (r"\d{4}|\d\d", "year")],
    [(_MONTH, "%B"), (r"\d\d?", "%d"), (r"\d{4}", "%Y")],
    [(r"\d{4}", "%Y"), (_MONTH, "%B"), (r"\d\d?", "%d")],
    [(_MONTH, "%B"), (r"\d{4}", "%Y")],
]
_TIME = (
    r"(?:(?P<gap>T|,? +|_)\d\d?:\d\d(?P<seconds>:\d\d(?:[.,]\d+)?)?(?P<half> ?[ap]m)?"
    r"(?P<zone> ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?))?)?"
)
_SPELLINGS = [
    (re.compile(r"([-/]|[.,]? |\.)".join(f"({field})" for field, _ in day) + _TIME, re.I), [code for _, code in day])
    for day in _DAYS
]
_SPELLINGS += [
    (re.compile(r"((?:19|20)\d\d)([-/])(0\d|1[012])" + _TIME), ["%Y", "%m"]),
    (re.compile(r"(\d\d)(/)((?:19|20)\d\d)" + _TIME), ["%m", "%Y"]),
]
COMPACT = re.compile(r"((?:19|20)\d\d)()(0[1-9]|1[012])()([0-3]\d)(?P<digits>T?[012]\d[0-5]\d[0-5]\d)?" + _TIME)
UNSURE = "?"  # an order that no amount of data will settle
_DURATION = r"^(\d+):([0-5]\d)(?::([0-5]\d)(?:[.,](\d{1,9}))?)?\s?([AaPp][Mm])?$"


class AmbiguousDateError(DataError):
    """The cells seen do not say whether the day or the month comes first."""


class Times(NamedTuple):
    values: Array
    zone: str | None  # the first time's offset, if it has one; the values are then in UTC


def _spelling(cell: str) -> tuple[re.Match[str], list[str]] | None:
    for pattern, codes in _SPELLINGS:
        if (match := pattern.fullmatch(cell)) and (len(codes) == 2 or match[2] == match[4] or "%B" in codes):
            return match, codes
    return None


def _tidy_cell(cell: str) -> str:
    for pattern, replacement in _TIDYING:
        cell = re.sub(pattern, replacement.replace("${", r"\g<").replace("}", ">"), cell)
    return cell


def is_time(cell: str) -> bool:
    return len(cell) < 60 and bool(
        re.match(_DURATION, cell) or _spelling(_tidy_cell(cell)) or ("T" in cell and COMPACT.fullmatch(cell))
    )


def date_order(cells: Any) -> str | None:
    """Say what the cells show of the order of day and month in dates such as 03/04/2024."""
    fields = cells.str.strip_chars().str.replace(_WEEKDAY, "").str.extract_groups(_EITHER_ORDER).struct.unnest()
    first, second = ((column.cast(int) > 12).sum() for column in fields)
    return ("dmy" if first > second else "mdy") if first or second else None


def year_may_lead(cells: Sequence[str]) -> bool:
    """Say whether dates such as 24-03-11 might open with the year: by their dashes, or by that field never changing."""
    found = [match for cell in cells if (match := re.match(r"(\d\d)([-/.])(?:0\d|1[012])\2([012]\d|3[01])\b", cell))]
    firsts, lasts = ({match[k] for match in found} for k in (1, 3))
    return (
        len(found) == len(cells) > 0
        and (found[0][2] == "-" or len(firsts) == 1)
        and len(lasts) > len(firsts) - (found[0][2] == "-")
    )


def _format(match: re.Match[str], codes: list[str], order: str | None) -> str | None:
    """Write the strptime format of one cell, or None if it depends on an order that is unknown."""
    if "first" in codes:
        order = order or ("dmy" if match[2][0] == "." else UNSURE)  # Dates with dots never put the month first.
        if order == UNSURE:
            return None
        codes = [{"d": "%d", "m": "%m", "y": "year"}[field] for field in order]
    text = ""
    for k, code in enumerate(codes):
        year = "%Y" if len(match[2 * k + 1]) == 4 else "%y"
        text += (match[2 * k] if k else "") + (year if code == "year" else code)
    if digits := match.groupdict().get("digits"):
        text += digits[:-6] + "%H%M%S"
    if match["gap"]:
        text += match["gap"] + ("%I:%M" if match["half"] else "%H:%M") + (":%S" if match["seconds"] else "")
        text += "%.f" * (len(match["seconds"] or "") > 3)  # Polars is several times quicker without it.
        text += (match["half"] or "")[:-2] + ("%p" if match["half"] else "")
        text += (" " * match["zone"].startswith(" ") + "%#z") if match["zone"] else ""
    return text


def parse_times(cells: Any, order: str | None, where: Callable[[int], str]) -> Times:
    """Convert a Polars series of text to datetimes, or to durations if its cells are times of day."""
    import polars as pl

    cells = cells.str.strip_chars()
    text, todo = cells, cells.is_not_null().arg_true()
    values, zoned, tidied = np.full(len(cells), "NaT", "M8[us]"), None, False
    while len(todo):
        part = text if len(todo) == len(text) else text[todo]
        cell = part[0]
        if zoned is None and re.match(_DURATION, cell):
            return Times(_parse_durations(cells, where), None)
        compact = COMPACT.fullmatch(cell)
        spelling = (compact, ["%Y", "%m", "%d"]) if compact else _spelling(cell)
        parsed = None
        if spelling:
            order = order or (date_order(cells) if "first" in spelling[1] else None)
            if (form := _format(*spelling, order)) is None:
                raise AmbiguousDateError(
                    f"{where(todo[0])} is {cell!r}, and the order of {'year, ' * (order == UNSURE)}day and "
                    "month is ambiguous. "
                    "Give it with --dates dmy, mdy or ymd (dates= in Python)."
                )
            parsed = part.str.to_datetime(form, time_unit="us", strict=False, cache=False)
            if "%Y" in form and (parsed.dt.year().min() or 100) < 100:  # %Y would take 24 for the year 24.
                parsed = parsed.set(parsed.dt.year() < 100, None)
            if "%y" in form and (parsed.dt.year().max() or 0) - (parsed.dt.year().min() or 0) > 60:
                raise DataError(
                    f"{where(todo[0])} has a year of two digits, and the column's centuries are unclear. "
                    "Write all four."
                )
        if parsed is None or parsed[0] is None:
            if tidied:
                raise DataError(
                    f"{where(todo[0])} is {cells[todo[0]][:60]!r}, which is not a date in this column's order. "
                    "Correct it (2024-03-31 and 2024-03-31 14:05:00+01:00 are safe forms), or leave it empty."
                )
            tidied, todo = True, todo.filter(~part.str.to_lowercase().is_in(MISSING))
            for pattern, replacement in _TIDYING:
                text = text.str.replace_all(pattern, replacement)
            continue
        if zoned is not None and zoned != (parsed.dtype.time_zone is not None):
            raise DataError(
                f"{where(todo[0])} is {cell!r}, but only some times in the column have a zone. Give all one, or none."
            )
        zoned, found = parsed.dtype.time_zone is not None, parsed.is_not_null()
        if (
            "%.f" in str(form)
            and part.str.contains(r"\.\d{7}").any()
            and 1678 < parsed.min().year <= parsed.max().year < 2262
        ):
            values, parsed = values.astype("M8[ns]"), part.str.to_datetime(form, time_unit="ns", strict=False)
        if found.all() and len(todo) == len(cells):
            return Times(parsed.to_numpy(), _offset(cells) if zoned else None)
        values[todo.filter(found).to_numpy()] = parsed.filter(found).to_numpy()
        todo = todo.filter(~found).cast(pl.UInt32)
    return Times(values, _offset(cells) if zoned else None)


def _offset(cells: Any) -> str:
    found = re.search(r"([-+]\d\d):?(\d\d)?$", cells.filter(cells.str.len_bytes() > 10)[0])
    return f"{found[1]}:{found[2] or '00'}" if found and found[0].strip("+-0:") else "UTC"


def _parse_durations(cells: Any, where: Callable[[int], str]) -> Array:
    hours, minutes, seconds, fraction, half = cells.str.extract_groups(_DURATION).struct.unnest()
    hours = hours.cast(int, strict=False)
    bad = (hours.is_null() | (hours > 10**6)) & ~cells.str.to_lowercase().is_in(MISSING)
    if bad.any():
        i = bad.arg_true()[0]
        raise DataError(f"{where(i)} is {cells[i][:60]!r}, which is not a time such as 14:05:00. Correct it.")
    hours = hours.zip_with(half.is_null(), hours % 12 + 12 * (half.str.to_lowercase() == "pm").cast(int))
    whole = (hours * 60 + minutes.cast(int)) * 60 + seconds.cast(int).fill_null(0)
    known = whole.drop_nulls()
    falls = (known.diff() < 0).arg_true()
    if (
        len(falls) == 1
        and known[-1] < known[0]
        and known[falls[0] - 1] - known[falls[0]] > 43_200
        and known.max() < 86_400
    ):
        raise DataError(
            f"{where(whole.is_not_null().arg_true()[falls[0]])} is past midnight, so the times need their "
            "dates. Add them."
        )
    nanoseconds = whole * 10**9 + fraction.str.pad_end(9, "0").cast(int).fill_null(0)
    return nanoseconds.fill_null(np.iinfo(np.int64).min).to_numpy().view("m8[ns]")
