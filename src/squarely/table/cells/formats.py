"""A column of text and the formats that it may be in.

The first cells give an ordered list of formats. Reading strikes out those that a cell contradicts, and refuses if the
survivors disagree. So whichever format is left in the end, it reads every cell as that cell was read.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from squarely.errors import Choice, DataError
from squarely.kernels.lanes import Array
from squarely.table.cells.dates import NUMERALS, Dates, date_formats, zone_of
from squarely.table.cells.kinds import EMPTY, MISSING, NUMBER, TIME, count_values, kinds_of
from squarely.table.cells.numbers import FOOTNOTE, UNIT_SIGN, Decimals, exact_numbers, shown_decimals
from squarely.table.cells.times import CLOCK_TIME, MONTH_NAME, ClockTimes, MonthNames, time_formats
from squarely.table.reading import Reading
from squarely.table.rows import Numbering
from squarely.table.source import Column

SAMPLE_ROWS = 1000
_DATE_HEADING = re.compile(r"(?i)dat(e|um)|day|stamp|mon(th|at)|yyyy")
_MOST_SPELLINGS, _MOST_ROWS = 8, 30  # to offer in one choice


class Format(Protocol):
    @property
    def form(self) -> str:
        """What a clock must know to read new times likewise."""

    @property
    def note(self) -> str: ...

    def choice(self, reading: Reading) -> Choice: ...

    def read(self, cells: Any) -> Any:
        """Convert a Polars series of stripped text, with null for whatever is not in this format."""


class Habits(NamedTuple):
    """What the rest of a table suggests about a column that shows no decimal mark of its own."""

    delimiter: str = ","
    mark: Callable[[], str | None] = lambda: None  # the one that the other columns show


class UnreadableError(DataError):
    """Some cells are in none of their column's formats. `rows` has their numbers."""

    rows: Array


def _number_formats(cells: Sequence[str], reading: Reading, habits: Habits) -> list[Decimals]:
    if reading.decimal:
        return [Decimals(reading.decimal, grouped=True)]
    if shown := shown_decimals(cells):
        return [shown]
    # After 800 and 900, 1.000 may be a thousand; but not where commas part the cells.
    has_hundreds = habits.delimiter != "," and any(re.fullmatch(r"[1-9]\d\d", cell) for cell in cells)
    mark = habits.mark()
    if mark == "," or (mark == "." and not (has_hundreds and any("." in cell for cell in cells))):
        return [Decimals(mark, grouped=True)]
    return [Decimals(".", grouped=True), Decimals(",", grouped=has_hundreds or habits.delimiter == ";")]


def _numeral_formats(name: str, cells: Sequence[str], reading: Reading) -> list[Format] | None:
    """Return the formats of numbers that may be dates, such as 20240314, or None if these cannot be."""
    spelt = [codes for codes, spelling in NUMERALS if all(map(spelling.fullmatch, cells))]
    if not spelt or "number" in reading.dates:
        return None
    if "ymd" in reading.dates or _DATE_HEADING.search(name) or min(cells) < "1":
        return [Dates(None)]
    return [Dates(None), _PlainNumbers()] if spelt[0] != "mY" else None


class _PlainNumbers(Decimals):
    """The rival of dates that are written as numbers."""

    def __init__(self) -> None:
        super().__init__(".", grouped=False)

    def choice(self, reading: Reading) -> Choice:
        return reading.choose_dates("number", "numbers")


def _partial_dates(name: str, cells: Sequence[str]) -> str | None:
    """Say what numbers could be if they are dates without a whole year, such as 3/14 and 240314."""
    is_dated = bool(_DATE_HEADING.search(name))
    if is_dated and all(re.fullmatch(r"\d\d(?:0[1-9]|1[012])[0-3]\d", cell) for cell in cells):
        return "a date or a number"
    found = [re.fullmatch(r"([0-3]?\d)/([0-3]?\d)", cell) for cell in cells]
    if not all(match and min(map(int, match.groups())) <= 12 for match in found):
        return None
    # A fraction would be written in its lowest terms, and with no leading zero.
    is_odd = any(re.search(r"\b0", match[0]) or math.gcd(*map(int, match.groups())) > 1 for match in found if match)
    return "a date or a fraction" if is_dated or is_odd else None


def _formats(name: str, values: Sequence[str], kinds: str, reading: Reading, habits: Habits) -> Sequence[Format]:
    if 2 * kinds.count(TIME) <= len(kinds):
        numbers = [cell for cell, kind in zip(values, kinds) if kind == NUMBER]
        return (numbers and _numeral_formats(name, numbers, reading)) or _number_formats(numbers, reading, habits)
    times = [cell for cell, kind in zip(values, kinds) if kind == TIME]
    return time_formats(name, times, reading) if re.match(CLOCK_TIME, times[0]) else date_formats(times, reading)


def all_open_with_digits(cells: Any) -> bool:
    """Say so of a Polars series of text. This is many times quicker than matching a pattern."""
    return (cells.min() or "") >= "0" and cells.max() < ":"


def without_missing(cells: Any, words: Sequence[str]) -> Any:
    """Strip a Polars series of text, and make null whatever spells a missing value."""
    cells = cells.str.strip_chars()
    if not any(word[:1].isdigit() for word in words) and all_open_with_digits(cells):
        return cells
    short = cells.filter(cells.str.len_bytes() <= max(len(word.encode()) for word in words)).unique()
    spelt = short.filter(short.str.to_lowercase().is_in(words))
    return cells.set(cells.is_in(spelt.implode()), None) if len(spelt) else cells


class TextColumn:
    """How to read one column of text, from its name and its first cells."""

    def __init__(self, name: str, sample: Sequence[str], reading: Reading, habits: Habits, unit: str = "") -> None:
        self.name, self._reading = name, reading
        sample = [cell for cell in sample if cell.lower() not in reading.missing_words] if reading.missing else sample
        present = [(cell, kind) for cell, kind in zip(sample, kinds_of(sample)) if kind not in (EMPTY, MISSING)]
        values = [cell for cell, kind in present if kind in (NUMBER, TIME)]
        kinds = "".join(kind for _, kind in present if kind in (NUMBER, TIME))
        named_months = 2 * sum(bool(re.match(MONTH_NAME, cell)) for cell, _ in present[:24]) > len(present[:24])
        self.formats = (
            [MonthNames()] if named_months else list(_formats(f"{name} {unit}".strip(), values, kinds, reading, habits))
        )
        times = not isinstance(self.formats[0], Decimals)
        self._doubt = _partial_dates(name, values) if values and not times and "number" not in reading.dates else None
        self.sign = "" if times else "".join(re.findall(UNIT_SIGN, " ".join(values))[:1])
        self.description = Column(
            share=1.0 if named_months else count_values(kinds) / len(present) if present else -1.0,
            times=times,
            written=True,
            zone=zone_of(values[0]) if times and values else None,
            form=self.formats[0].form,
            unit=f"{unit} {self.sign}".strip(),
        )
        self.notes: dict[str, None] = {}

    @property
    def mark(self) -> str | None:
        """The decimal mark with which Polars may read the cells: "" if only whole numbers, and None if none at all."""
        numeric = [form for form in self.formats if isinstance(form, Decimals)]
        if len(numeric) < len(self.formats) or self._doubt or self.sign or not self.description.share:
            return None
        return "" if len(numeric) > 1 and numeric[-1].grouped else numeric[0].mark

    def read(
        self, cells: Any, numbers: range | Array, numbering: Numbering, everything: Callable[[], Iterable[Any]] = tuple
    ) -> Array:
        """Convert a Polars series of text. `everything` yields the whole column, should these cells leave a doubt."""
        cells = without_missing(cells, self._reading.missing_words)
        if len(excluded := self._reading.excluded(numbers)):  # These may hold anything, but keep what can be read.
            cells = cells.scatter(excluded[self.formats[0].read(cells[excluded]).is_null().to_numpy()], None)

        def place(i: int) -> str:
            return f"`{self.name}` in {numbering(numbers[i])} is {cells[i][:60]!r}"

        if self._doubt and cells.count():
            choice = self._reading.choose_dates("number", "they are numbers")
            first = cells.is_not_null().arg_true()[0]
            raise DataError(f"{place(first)}, which could be {self._doubt}. A date needs its whole year.", [choice])
        readings = self._strike_out(cells)
        if (doubt := _first_disagreement(readings)) is not None:
            for more in everything():
                if len(self._strike_out(without_missing(more, self._reading.missing_words))) == 1:
                    return self.read(cells, numbers, numbering)
            raise self._ambiguous(place(doubt))
        values = readings[0]
        if values.null_count() > cells.null_count():
            raise self._unreadable(cells, (values.is_null() & cells.is_not_null()).arg_true(), numbers, numbering)
        self.notes[self.formats[0].note] = None
        if (
            isinstance(self.formats[0], ClockTimes)
            and not self.formats[0].note
            and cells.str.contains(r"^\d+:\d\d$").any()
        ):
            self.notes[f"`{self.name}` as hours:minutes"] = None
        if self.description.times:
            return values.to_numpy()
        self._check_adornments(cells, values, place)
        return exact_numbers(cells, values)

    def _strike_out(self, cells: Any) -> list[Any]:
        """Keep the formats that read the most cells, and return their readings."""
        readings = [form.read(cells) for form in self.formats]
        fewest = min(values.null_count() for values in readings)
        self.formats = [form for form, values in zip(self.formats, readings) if values.null_count() == fewest]
        return [values for values in readings if values.null_count() == fewest]

    def _ambiguous(self, place: str) -> DataError:
        first = self.formats[0]
        if isinstance(first, Decimals):
            doubt = "its separator is ambiguous, a decimal mark or one of thousands"
        elif isinstance(first, Dates) and first.order:
            doubt = f"the order of {'year, ' if self.formats[-1] == Dates('ymd') else ''}day and month is ambiguous"
        else:
            doubt = "that is ambiguous"
        return DataError(f"{place}, and {doubt}.", [form.choice(self._reading) for form in self.formats])

    def _unreadable(self, cells: Any, bad: Any, numbers: range | Array, numbering: Numbering) -> DataError:
        cause, choices = self._fault(cells[bad[0]])
        words = [word for word in cells[bad].unique(maintain_order=True).head(100) if kinds_of([word]) != TIME]
        if 0 < len(words) <= _MOST_SPELLINGS and not choices:
            choices.append(self._reading.choose_missing(words, "such cells are missing values"))
        rows = np.asarray(numbers)[bad.to_numpy()]
        if len(rows) <= min(_MOST_ROWS, cells.count() / 2) and numbering.excludable:
            choices.append(self._reading.choose_exclude(rows, f"leave out {numbering.several(rows, 3)}"))
        error = UnreadableError(f"`{self.name}` in {numbering(rows[0])} is {cells[bad[0]][:60]!r}{cause}", choices)
        error.rows = rows
        return error

    def _fault(self, cell: str) -> tuple[str, list[Choice]]:
        """Say what is wrong with a cell, and which options would make it readable."""
        form = self.formats[0]
        if isinstance(form, Decimals) and re.fullmatch(r"[-+]?\d*[.,]\d+(?:[eE][-+]?\d+)?", cell):
            among = "commas" if form.mark == "," else "points"
            thousands = Choice({"decimal": form.mark}, "the other mark separates thousands")
            choices = [thousands] if re.search(r"[.,]\d{3}$", cell) and not form.grouped else []
            return f" among decimal {among}: its separator is ambiguous. Correct the cell.", choices
        if isinstance(form, Dates) and kinds_of([cell]) == TIME and (zone_of(cell) is not None) != form.zoned:
            return ", but only some times in the column have a zone. Give all one, or none.", []
        if not isinstance(form, Decimals) or re.search(r"\d:\d\d|(?:19|20)\d\d\D+\d|\D(?:19|20)\d\d$", cell[:60]):
            what = "a number" if isinstance(form, Decimals) else "a date or time in this column's form"
            return f", which is not {what}. For a date, 2024-03-31 and 2024-03-31 14:05:00+01:00 are safe forms.", []
        return ", which is not a number. Correct it, or leave it empty to drop the row.", []

    def _check_adornments(self, cells: Any, values: Any, place: Callable[[int], str]) -> None:
        """Refuse dollars among euros, and 5% among plain numbers, which could mean 5 or 0.05."""
        if not (self.sign or cells.str.contains(r"[^-+.,\deE]").any()):
            return
        signs = cells.str.extract(f"({UNIT_SIGN})")
        if sign := self.sign or signs.drop_nulls().first():
            odd = signs.ne_missing(sign) & (values != 0) if sign in "%‰" else signs != sign
            if odd.any():
                raise DataError(f"{place(odd.arg_true()[0])}, but other cells are in {sign}. Put them all in one unit.")
            self.notes[f"`{self.name}` read without its {sign} sign"] = None
        if marked := cells.str.contains(rf"\d ?{FOOTNOTE}").sum():
            self.notes[f"footnote marks ignored on {marked:,} of `{self.name}`"] = None


def _first_disagreement(readings: Sequence[Any]) -> int | None:
    first, *others = readings
    for other in others:
        if other.dtype != first.dtype:
            differs = first.is_not_null()
        else:
            differs = first.ne_missing(other) & (first.is_not_null() & other.is_not_null())
        if differs.any():
            return differs.arg_true()[0]
    return None
