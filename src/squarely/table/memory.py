"""Tables already in memory: lists, arrays, series and frames."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np

from squarely.errors import DataError
from squarely.kernels.lanes import Array
from squarely.kernels.threads import in_parallel, spans
from squarely.table.cells.formats import SAMPLE_ROWS, TextColumn
from squarely.table.cells.numbers import Habits
from squarely.table.columns import (
    as_array,
    declared_levels,
    frame_columns,
    from_objects,
    is_text,
    normalise,
    row_labels,
    to_labels,
)
from squarely.table.forking import need_polars_threads
from squarely.table.reading import NO_READING, Reading
from squarely.table.rows import Numbering
from squarely.table.source import Batch, Column, Combine, Job, Names, Source, piece_count

T = TypeVar("T")

_NUMBERS = Column()
_LEAST_PIECE = 30_000  # rows; smaller chunks are cheaper to copy than to make jobs of


class Memory(Source):
    """Named columns in memory. A column is looked at only when it is used, and a large one is never copied whole."""

    def __init__(self, columns: Mapping[str, Any], reading: Reading = NO_READING, frame_kind: str = "polars") -> None:
        self.names, self.frame_kind = list(columns), frame_kind
        self.columns, self.reading = dict(columns), reading
        self.first_number: range | Array | int = 0
        self._ready: dict[str, tuple[Any, TextColumn | None]] = {}
        self._converted: dict[str, Any] = {}  # text that was held as Python objects, which are slow to read again

    def normal(self, name: str) -> Any:
        """Return a column as a 1-D NumPy array or a Polars series."""
        if name in self._converted:
            return self._converted[name]
        column = normalise(original := self.columns[name], name)
        if not isinstance(column, np.ndarray) and str(getattr(original, "dtype", "")) == "object":
            self._converted[name] = column
        return column

    def _text(self, name: str) -> tuple[Any, TextColumn | None]:
        """Return a column in normal form and, if it is text, how to read it."""
        if name not in self._ready:
            column, text = self.normal(name), None
            if isinstance(column, np.ndarray) and column.dtype.kind in "OUST":
                column = from_objects(column.astype(str) if column.dtype.kind == "S" else column, name)
            if not isinstance(column, np.ndarray) and is_text(column):
                need_polars_threads()
                sample = [cell.strip() for cell in column.drop_nulls().head(SAMPLE_ROWS).cast(str)]
                text = TextColumn(name, sample, self.reading, Habits())
            self._ready[name] = column, text
        return self._ready[name]

    def _numeric(self, name: str) -> Any:
        column, text = self._text(name)
        if text:
            return text.read(column.cast(str), self.numbers(len(column)), self.numbering)
        if isinstance(column, np.ndarray) and column.dtype.kind not in "fiubOmM":
            what = "complex numbers" if column.dtype.kind == "c" else f"values of type {column.dtype}"
            raise DataError(f"`{name}` holds {what}, but must hold real numbers. Fit one real quantity at a time.")
        return column

    def numbers(self, length: int) -> range | Array:
        first = self.first_number
        return range(first, first + length) if isinstance(first, int) else first

    def describe(self, name: str) -> Column:
        original = self.columns[name]
        if type(original) is np.ndarray and original.dtype.kind in "fiu":
            return _NUMBERS
        try:
            column, text = self._text(name)
        except DataError:  # Reading it will say why.
            return Column(share=0.0)
        if text:
            found = text.description if str(column.dtype) == "String" else text.description._replace(share=0.0)
        elif isinstance(column, np.ndarray):
            found = Column(times=column.dtype.kind in "mM")
        else:
            zone = getattr(column.dtype, "time_zone", None)
            found = Column(share=float(not column.dtype.is_nested()), times=column.dtype.is_temporal(), zone=zone)
        return found._replace(levels=declared_levels(original), original=original)

    def index(self) -> Any:
        return next((column.index for column in self.columns.values() if hasattr(column, "iloc")), None)

    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for _, text in self._ready.values() if text for note in text.notes if note))

    def _gather(self, numeric: Sequence[str], labels: Sequence[str]) -> Batch:
        """Return some columns whole and as they are held, which may be as Polars series."""
        columns = {name: self._numeric(name) for name in numeric}
        series = {name: to_labels(self.normal(name)) for name in labels} if labels else {}
        self.length = self._common_length(columns | series)
        return Batch(columns, series, self.numbers(self.length), self.numbering, self.reading)

    def changeable(self, names: Sequence[str]) -> list[Array]:
        columns = [self._ready[name][0] if name in self._ready else self.columns[name] for name in names]
        return [column for column in columns if isinstance(column, np.ndarray)]

    def _common_length(self, columns: Mapping[str, Any]) -> int:
        """Check that the columns' values pair up, and return how many there are."""
        first, length, indexed = "", 0, None
        for name, column in columns.items():
            if not first:
                first, length = name, len(column)
            elif len(column) != length:
                raise DataError(
                    f"The columns must have the same length, but `{first}` has {length}, `{name}` has "
                    f"{len(column)} values."
                )
            if type(self.columns[name]) is np.ndarray or (index := row_labels(self.columns[name])) is None:
                continue
            indexed = indexed or (name, index)
            if not index.equals(indexed[1]):
                raise DataError(
                    f"The indexes of `{indexed[0]}` and `{name}` differ, so it is unclear which values pair up. "
                    "Put them in one DataFrame to pair by label, or pass .to_numpy() to pair by position."
                )
        return length

    def whole(self, numeric: Sequence[str], labels: Sequence[str] = ()) -> Batch:
        return _as_arrays(self._gather(numeric, labels))

    def batches(self, numeric: Sequence[str], labels: Sequence[str] = ()) -> Iterator[Batch]:
        yield self.whole(numeric, labels)

    def reduce(self, job: Job[T], combine: Combine[T], numeric: Names, labels: Names = ()) -> T:
        whole = self._gather(numeric, labels)
        if (pieces := piece_count(len(whole.numbers), len(numeric))) == 1:
            return job(_as_arrays(whole))
        return combine(in_parallel(lambda span: job(_as_arrays(whole.part(span))), _cuts(whole, pieces)))


def _as_arrays(batch: Batch) -> Batch:
    series = [name for name, column in batch.columns.items() if not isinstance(column, np.ndarray)]
    if not series:
        return batch
    return batch._replace(columns={**batch.columns, **{name: as_array(batch.columns[name], name) for name in series}})


def _cuts(whole: Batch, pieces: int) -> list[slice]:
    """Cut rows into about so many slices. Cutting where a Polars column's chunks end lets each piece be a view."""
    length, chunked = len(whole.numbers), (c for c in whole.columns.values() if hasattr(c, "chunk_lengths"))
    ends = {end for column in chunked for end in accumulate(column.chunk_lengths())}
    edges = sorted({0, length} | ends) if len(ends) * _LEAST_PIECE < length else [0, length]
    cuts = [(a, spans(b - a, -(-pieces * (b - a) // length))) for a, b in pairwise(edges)]
    return [slice(a + span.start, a + span.stop) for a, parts in cuts for span in parts]


def numbered(frame: Any, reading: Reading, first: range | Array | int, numbering: Numbering) -> Memory:
    """Wrap part of a larger table, so that its rows keep their numbers."""
    part = Memory(frame_columns(frame), reading)
    part.first_number, part.numbering = first, numbering
    return part
