"""Dates and times as people write them in cells."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from squarely.data.cells import MISSING
from squarely.data.times_of_day import DURATION, parse_durations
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
    (r" ?(?:UTC|GMT)([-+])(\d)$", "${1}0${2}"),
    (r" ?(?:UTC|GMT)([-+]\d\d)", "${1}"),
    (r"^(\d{4})(?:年|\. )(\d\d?)(?:月|\. )(\d\d?)[日.]?", "${1}-${2}-${3}"),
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
_SPELLINGS += [(re.compile(rf"({_MONTH})(-)(\d\d)" + _TIME, re.I), ["%B", "%y"])]  # as spreadsheets show a month
# These could be numbers, so they count only where the whole column and its name agree.
_COMPACT = r"((?:19|20)\d\d)()(0[1-9]|1[012])"
_NUMERALS = [
    (re.compile(rf"{_COMPACT}()([0-3]\d)(?P<digits>[T_]?[012]\d(?:[0-5]\d){{1,2}})?{_TIME}"), ["%Y", "%m", "%d"]),
    (re.compile(_COMPACT + _TIME), ["%Y", "%m"]),
    (re.compile(r"(0[1-9]|1[012])(\.)((?:19|20)\d\d)" + _TIME), ["%m", "%Y"]),
]
_NUMERAL_NAMES = (r"dat(e|um)|day|stamp", r"dat(e|um)|mon(th|at)", r"dat(e|um)|mon(th|at)")
_GIVE_ORDER = "month is ambiguous. Give it with --dates dmy, mdy or ymd (dates= in Python)."


class AmbiguousDateError(DataError):
    """The cells seen do not say whether the day or the month comes first."""


class Times(NamedTuple):
    values: Array
    zone: str | None  # the first time's offset, if it has one; the values are then in UTC


def _spelling(cell: str, spellings: list[Any]) -> tuple[re.Match[str], list[str]] | None:
    for pattern, codes in spellings:
        if (match := pattern.fullmatch(cell)) and (len(codes) == 2 or match[2] == match[4] or "%B" in codes):
            return match, codes
    return None


def _tidy_cell(cell: str) -> str:
    for pattern, replacement in _TIDYING:
        cell = re.sub(pattern, replacement.replace("${", r"\g<").replace("}", ">"), cell)
    return cell


def is_time(cell: str) -> bool:
    if len(cell) >= 60 or sum(map(str.isdigit, cell)) < 2:
        return False
    return bool(
        re.match(DURATION, cell)
        or _spelling(_tidy_cell(cell), _SPELLINGS)
        or (not cell.isdecimal() and _NUMERALS[0][0].fullmatch(cell))
    )


def are_numeral_dates(name: str, cells: list[str]) -> bool:
    """Spot 20240314, 202403 and 03.2024, by the column's name or by a leading zero that no number has."""
    return bool(cells) and any(
        all(map(pattern.fullmatch, cells)) and (re.search(names, name, re.I) or min(cells) < "1")
        for (pattern, _), names in zip(_NUMERALS, _NUMERAL_NAMES)
    )


def date_order(cells: Any) -> str | None:
    """Say what the cells show of the order of day and month in dates such as 03/04/2024."""
    fields = cells.str.strip_chars().str.replace(_WEEKDAY, "").str.extract_groups(_EITHER_ORDER).struct.unnest()
    first, second = ((column.cast(int) > 12).sum() for column in fields)
    return ("dmy" if first > second else "mdy") if first or second else None


def _year_may_lead(cells: Any, order: str) -> bool:
    """Say whether dates such as 24/03/11 make more sense with the year first: in order, closer together, or later."""
    days = cells.str.head(8).drop_nulls().unique(maintain_order=True)
    fields = days.str.extract_groups(r"^(\d\d)\D(\d\d)\D(\d\d)$").struct.unnest().drop_nulls()
    first, second, third = (column.cast(int).to_numpy() for column in fields)
    if len(fields) < len(days) / 2 or max(second) > 12 or not 0 < min(third) <= max(third) < 32:
        return False
    month, day = (first, second) if order == "mdy" else (second, first)
    leading, trailing = (
        (len(set(np.sign(np.diff(counts)))) > 1, np.ptp(counts))
        for counts in (372 * first + 31 * second + third, 372 * third + 31 * month + day)
    )
    return bool(leading < trailing or (leading == trailing and first[0] > third[0] + 10))


def _are_fiscal_years(months: Any) -> bool:
    """Spot 2008-09, 2009-10, 2010-11."""
    return bool(months.n_unique() > 1 and ((months.dt.year() + 1) % 100 == months.dt.month()).all())


def _check_two_digit_years(parsed: Any, form: str, cell: str) -> None:
    years, steps = parsed.dt.year(), parsed.drop_nulls().diff().dt.total_days().drop_nulls()
    if years.max() - years.min() > 60 or years.max() >= 2050:
        raise DataError(f"{cell} has a year of two digits, and the column's centuries are unclear. Write all four.")
    if form == "%B-%y" and steps.abs().is_between(1, 184).sum() < 0.75 * (steps != 0).sum():
        raise DataError(f"{cell} could be a month and a year, or a month and a day. Write the year in full.")


def _format(match: re.Match[str], codes: list[str], order: str | None) -> str | None:
    """Write the strptime format of one cell, or None if it depends on an order that is unknown."""
    if "first" in codes:
        if order is None:
            return None
        codes = [{"d": "%d", "m": "%m", "y": "year"}[field] for field in order]
    text = ""
    for k, code in enumerate(codes):
        year = "%Y" if len(match[2 * k + 1]) == 4 else "%y"
        text += (match[2 * k] if k else "") + (year if code == "year" else code)
    if digits := match.groupdict().get("digits"):
        text += digits.rstrip("0123456789") + "%H%M" + "%S" * (len(digits) > 5)
    if match["gap"]:
        text += match["gap"] + ("%I:%M" if match["half"] else "%H:%M") + (":%S" if match["seconds"] else "")
        text += "%.f" * (len(match["seconds"] or "") > 3)  # Polars is several times quicker without it.
        text += (match["half"] or "")[:-2] + ("%p" if match["half"] else "")
        text += (" " * match["zone"].startswith(" ") + "%#z") if match["zone"] else ""
    return text


def parse_times(cells: Any, order: str | None, stated: bool, where: Callable[[int], str]) -> Times:
    """Convert a Polars series of text to datetimes, or to durations if its cells are times of day.

    `stated` says that the order of day, month and year is the user's word, and not an inference.
    """
    import polars as pl

    cells = cells.str.strip_chars()
    text, todo = cells, cells.is_not_null().arg_true()
    values, zoned, tidied = np.full(len(cells), "NaT", "M8[us]"), None, False
    while len(todo):
        part = text if len(todo) == len(text) else text[todo]
        cell = part[0]
        if zoned is None and re.match(DURATION, cell):
            return Times(parse_durations(cells, where), None)
        spelling, parsed = _spelling(cell, _NUMERALS + _SPELLINGS), None
        if spelling:
            if "first" in spelling[1]:  # Dates with dots never put the month first.
                order = order or date_order(cells) or ("dmy" if spelling[0][2][0] == "." else None)
                if not stated and len(spelling[0][5]) == 2 and _year_may_lead(part, order or "dmy"):
                    raise DataError(f"{where(todo[0])} is {cell!r}, and the order of year, day and {_GIVE_ORDER}")
            if (form := _format(*spelling, order)) is None:
                raise AmbiguousDateError(f"{where(todo[0])} is {cell!r}, and the order of day and {_GIVE_ORDER}")
            parsed = part.str.to_datetime(form, time_unit="us", strict=False, cache=False)
            if "%Y" in form and (parsed.dt.year().min() or 100) < 100:  # %Y would take 24 for the year 24.
                parsed = parsed.set(parsed.dt.year() < 100, None)
            if form[:2] + form[3:] == "%Y%m" and _are_fiscal_years(parsed):
                raise DataError(f"{where(todo[0])} is {cell!r}, which could be a month or a fiscal year. Write a date.")
            if "%y" in form and parsed[0] is not None:
                _check_two_digit_years(parsed, form, where(todo[0]))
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
