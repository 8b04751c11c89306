"""What every table offers, wherever it is kept: names, batches of columns, and a way to work through them."""

import difflib
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from squarely.data.clock import Clock, earliest
from squarely.data.numbers import to_numbers
from squarely.data.rows import Numbering, Rows, concatenate
from squarely.errors import DataError
from squarely.kernels.lanes import Array
from squarely.kernels.threads import in_parallel, spans

T = TypeVar("T")


class MidnightError(DataError):
    """Times of day run on past midnight."""


class Batch(NamedTuple):
    """Consecutive rows as they were read: arrays of any real or time type, and Polars series of labels."""

    columns: Mapping[str, Array]
    labels: Mapping[str, Any]
    numbers: range | Array
    numbering: Numbering

    def part(self, span: slice) -> "Batch":
        columns = {name: values[span] for name, values in self.columns.items()}
        return Batch(columns, {name: s[span] for name, s in self.labels.items()}, self.numbers[span], self.numbering)

    def rows(self, clocks: Mapping[str, Clock]) -> Rows:
        columns = {}
        for name, values in self.columns.items():
            clock, kind = clocks.get(name), values.dtype.kind
            if kind in "mM" and (clock is None or (clock.origin is None) != (kind == "m")):
                raise DataError(f"`{name}` holds {'dates' if kind == 'M' else 'durations'} here, but not in the fit.")
            columns[name] = clock.measure(values) if clock and kind in "mM" else to_numbers(values)
        return Rows(columns, self.labels, self.numbers, self.numbering)


Names = Sequence[str]
Job = Callable[[Batch], T]
Combine = Callable[[list[T]], T]


def piece_count(rows: int, columns: int) -> int:
    """Say how many jobs to cut rows into. It depends on the size alone, so the bits never depend on the threads."""
    values = rows * max(columns, 1)
    return 1 if values < 2**17 else 2 if values < 2**19 else 4 * -(-values // 2**23)


def unique_names(names: Sequence[str]) -> list[str]:
    """Name blank columns by position, and tell repeated names apart by position."""
    counts = Counter(names)
    return [
        f"column {j}" if not name else f"{name} (column {j})" if counts[name] > 1 else name
        for j, name in enumerate(names, 1)
    ]


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def listing(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(f"`{name}`" for name in names[:most]) + (
        f" and {len(names) - most} more" if len(names) > most else ""
    )


class Source:
    """A table that can be read any number of times."""

    names: list[str]
    numbering = Numbering()
    frame_kind = "polars"  # the library that tables made from this one come back in
    length: int | None = None  # the number of rows, where it is known or has been estimated
    progress: Callable[[int, int], None] | None = None
    cyclic = False  # whether times of day may start again, with no dates to tell the days apart
    aliases: Mapping[str, int] = {}

    def batches(self, numeric: Sequence[str], labels: Sequence[str] = ()) -> Iterator[Batch]:
        """Yield the named columns, in order, in at least one batch."""
        raise NotImplementedError

    def share_of_values(self, name: str) -> float:
        """Estimate how much of a column is numbers or times, as against other text; -1 if it is empty."""
        raise NotImplementedError

    def holds_times(self, name: str) -> bool:
        raise NotImplementedError

    def zone(self, name: str) -> str | None:
        """Return a column's time zone. It is known once the column has been read."""
        return None

    def unit(self, name: str) -> str:
        """Return the unit that the table states for a column, if any."""
        return ""

    def levels(self, name: str) -> tuple[str, ...] | None:
        """Return the levels, in order, of a column that is declared to hold categories or truth values."""
        return None

    def original(self, name: str) -> Any:
        """Return a column as the caller gave it, with any unit that it carries. A file's columns have none."""
        return None

    def comma_dialect(self, name: str) -> str | None:
        """Return the delimiter, if this is a text file and the column has decimal commas."""
        return None

    def may_share(self, name: str, comma_dialect: str | None) -> bool:
        """Say whether a column that shows no decimal mark is written like another file's, which has commas."""
        return False

    def notes(self) -> list[str]:
        """Say what was inferred in reading, if the table is not plain."""
        return []

    def files(self) -> list[str]:
        """List the files that are read, which must never be written over."""
        return []

    def reduce(self, job: Job[T], combine: Combine[T], numeric: Names, labels: Names = ()) -> T:
        """Run a job on every piece of the table, on all cores, and combine the results in order."""
        results: list[T] = []
        for batch in self.batches(numeric, labels):
            size = len(batch.numbers)
            pieces = piece_count(size, len(numeric))
            results += [job(batch)] if pieces == 1 else in_parallel(job, [batch.part(s) for s in spans(size, pieces)])
            if len(results) > 1:
                results = [combine(results)]
        return results[0]

    def reduce_rows(
        self, job: Callable[[Rows], T], combine: Combine[T], numeric: Names, labels: Names, clocks: Mapping[str, Clock]
    ) -> T:
        """Like `reduce`, for a job that uses all cores by itself and gains from having many rows at a time."""
        results: list[T] = []
        waiting: list[Rows] = []
        for batch in chain(self.batches(numeric, labels), [None]):
            waiting += [batch.rows(clocks)] if batch else []
            if waiting and (not batch or sum(rows.size for rows in waiting) * (len(numeric) + 2 * len(labels)) > 2**22):
                results.append(job(concatenate(waiting)))
                results, waiting = [combine(results)] if len(results) > 1 else results, []
        return results[0]

    def clock(self, name: str, per: str, *, thorough: bool) -> Clock:
        """Set a clock at a column's earliest time: of all rows, or only of the first batch that has one."""
        origin = None
        try:
            for batch in self.batches([name]):
                values = batch.columns[name]
                if values.dtype.kind == "m":
                    return Clock(per, None)
                if (first := earliest(values)) is not None:
                    origin = first if origin is None else min(origin, first)
                    if not thorough:
                        break
        except MidnightError:  # The fit's own pass will judge that, with the groups and any dates in view.
            return Clock(per, None)
        return Clock(per, origin or 0, self.zone(name))

    def find(self, name: Any) -> str | None:
        """Match a name exactly, then whatever its case or padding, then as a position from 1."""
        text = str(name)
        if text in self.names:
            return text
        alike = [known for known in self.names if _folded(known) == _folded(text)]
        alike = alike or [known for known in self.names if _folded(known).startswith(f"{_folded(text)} (column ")]
        alike = alike or [self.names[j] for alias, j in self.aliases.items() if _folded(alias) == _folded(text)]
        if len(alike) > 1:
            raise DataError(f"`{text}` could be any of {listing(alike)}. Give the exact name, or the position from 1.")
        if not alike and text.isdecimal() and len(text) < 9 and 1 <= int(text) <= len(self.names):
            return self.names[int(text) - 1]
        return alike[0] if alike else None

    def resolve(self, name: Any) -> str:
        found = self.find(name)
        if found is None:
            raise DataError(
                f"There is no column `{name}`. {self.suggest(str(name))}The columns are {listing(self.names)}."
            )
        return found

    def nearest(self, name: str, cutoff: float = 0.6) -> list[str]:
        folded = {_folded(known): known for known in self.names}
        near = difflib.get_close_matches(_folded(name), folded, 3, cutoff)
        near += [
            known
            for known in folded
            if known.startswith((_folded(name) + " ", _folded(name) + "_")) and known not in near
        ]
        return [folded[known] for known in near[:3]]

    def suggest(self, name: str) -> str:
        near = self.nearest(name)
        return f"Did you mean {' or '.join(f'`{known}`' for known in near)}? " if near else ""
