"""One table of a text file, read strictly by its `TableSpec`.

The file's first lines settle the spec. Where the table runs on past them, it is taken to reach the end of the file.
If reading then meets a line that is not a row, the rest is surveyed too, which settles where the table ends. So a long
file gives what a short one would, and a clean one is read only once.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from squarely.errors import Choice, DataError
from squarely.io.blob import Blob
from squarely.io.codes import watched_for_codes
from squarely.io.text.chunks import PIECE, Chunk, TextFile, read_regular
from squarely.io.text.lines import Line, find_delimiter
from squarely.io.text.shapes import Role, Shape, shape_of
from squarely.io.text.spec import TableSpec, settle
from squarely.io.text.splitting import RawBatch, RowSplitter
from squarely.io.text.summaries import without_summaries
from squarely.io.text.survey import LEAST_ROWS
from squarely.kernels.lanes import Array
from squarely.kernels.threads import ahead
from squarely.table.cells.formats import Habits, TextColumn, UnreadableError, without_missing
from squarely.table.cells.kinds import NUMBER
from squarely.table.cells.numbers import shown_decimals
from squarely.table.reading import LAST_LINE, Reading
from squarely.table.rows import Numbering
from squarely.table.source import Batch, Column, Source

CHUNK = 6 * 2**20  # bytes
_RUNNING_ROWS = 20  # at the end of what has been seen, to show that a table is running on
_WITNESSES = 3  # columns of numbers that say whether a row is a summary, unless two were asked for


class Skimmer:
    """Splits pieces of a file into lines, but for the middle of a piece that only continues a table."""

    def __init__(self, delimiter: str, shape: Shape | None = None) -> None:
        self._delimiter, self.running = delimiter, shape
        self._recent: list[Line] = []

    def lines(self, chunk: Chunk) -> list[Line]:
        shape = self.running
        if shape and read_regular(chunk, self._delimiter, shape, {}) is not None:
            ends = (chunk.within(number, number) for number in sorted({chunk.first, chunk.numbers[-1]}))
            return [line for end in ends for line in end.lines(self._delimiter)]
        if len(pieces := list(chunk.pieces())) > 1:
            return [line for piece in pieces for line in self.lines(piece)]
        lines = list(chunk.lines(self._delimiter))
        if shape and all(shape.role(line) in (Role.ROW, Role.BLANK) for line in lines):
            return lines[:2] + lines[2:][-2:]
        self._recent = [line for line in self._recent + lines[-3 * _RUNNING_ROWS :] if not line.is_blank][
            -_RUNNING_ROWS:
        ]
        shape = shape_of(self._recent) if len(self._recent) == _RUNNING_ROWS else None
        rows = shape and shape.values and all(shape.role(line) is Role.ROW for line in self._recent)
        self.running = shape if rows else None
        return lines


class TextTable(Source):
    def __init__(self, blob: Blob, reading: Reading, word: str = "line", delimiter: str | None = None) -> None:
        self.file, self.reading, self.numbering = TextFile(blob), reading, Numbering(word)
        delimiter = delimiter or find_delimiter(
            text for piece in self.file.chunks(PIECE, (reading.lines or (1,))[0]) for text in piece.texts()
        )
        self.head: list[Line] = []  # the lines that were surveyed
        self._delimiter, self._is_open = delimiter, False
        self._columns: dict[str, TextColumn] = {}
        self._remarks: dict[str, None] = {}
        self.spec = self._settle()
        self.names, self.aliases = list(self.spec.names), self.spec.aliases
        self._place = {name: j for j, name in enumerate(self.names)}
        self._habits = Habits(delimiter, cache(self._shown_mark))
        self.length = self._estimate_length()

    def _settle(self) -> TableSpec:
        """Survey the file, but only until the table that is meant is seen to be running on."""
        skimmer, tried = Skimmer(self._delimiter), 0
        for piece in self.file.chunks(PIECE):
            if skimmer.running and len(self.head) > 2 * tried and (spec := self._running_spec()):
                self._is_open = not self.reading.lines
                return spec
            tried = len(self.head) if skimmer.running and len(self.head) > 2 * tried else tried
            self.head += skimmer.lines(piece)
        return self._spec_of(self.head)

    def _spec_of(self, lines: Sequence[Line]) -> TableSpec:
        return settle(lines, self._delimiter, self.reading, self.numbering.word)

    def _running_spec(self) -> TableSpec | None:
        try:
            spec = self._spec_of(self.head)
        except DataError:  # The rest of the file may settle it, or add to the choices.
            return None
        last = next(line.last for line in reversed(self.head) if not line.is_blank)
        is_wanted = spec.has_all_asked and (self.reading.asked or self.reading.lines or len(spec.shape.values) > 1)
        if not (is_wanted and spec.spans and spec.spans[-1][1] >= last):
            return None
        return replace(spec, spans=(*spec.spans[:-1], (spec.spans[-1][0], (self.reading.lines or (1, LAST_LINE))[1])))

    def _close(self, first: int) -> None:
        """Find where the table ends, given that it runs on at least to the line before `first`."""
        first = max(first, self.head[-1].last + 1)
        skimmer, lines = Skimmer(self._delimiter, self.spec.shape), list(self.head)
        if first > self.head[-1].last + 1:
            lines.append(self.spec.sample[-1]._replace(number=first - 1, last=first - 1))
        for chunk in self.file.chunks(CHUNK // 8, first):
            lines += skimmer.lines(chunk)
        whole = self._spec_of(lines)
        if whole.spans[0][0] != self.spec.spans[0][0]:
            choices = [
                Choice({"lines": f"{a}:{b}"}, "a table") for a, b in ((self.spec.spans[0][0], first - 1), *whole.spans)
            ]
            raise DataError("The file holds more than one table that could be meant.", choices)
        self.spec, self._is_open = replace(self.spec, spans=whole.spans, notes=whole.notes, header=whole.header), False

    def _estimate_length(self) -> int:
        if not self.spec.spans or self.spec.spans[-1][1] < LAST_LINE:
            return sum(last + 1 - first for first, last in self.spec.spans)
        size = self.file.blob.size * (5 if self.file.blob.zipped else 1)
        return size * len(self.spec.sample) // sum(len(line.text) for line in self.spec.sample)

    def _shown_mark(self) -> str | None:
        """Return the decimal mark that the table's numbers show, or else those of a like file that was read before."""
        rows = self.spec.sample[:100]
        shown = shown_decimals(cell for row in rows for cell, kind in zip(row.cells[:50], row.kinds) if kind == NUMBER)
        delimiter, mark = self.reading.like or (None, None)
        return shown.mark if shown else mark if delimiter == self._delimiter else None

    def text_column(self, name: str) -> TextColumn:
        if name not in self._columns:
            j = self._place[name]
            sample = [row.cells[j] for row in self.spec.sample if j < len(row.cells)]
            unit = "".join(self.spec.header.units[j : j + 1])
            self._columns[name] = TextColumn(name, sample, self.reading, self._habits, unit)
        return self._columns[name]

    def describe(self, name: str) -> Column:
        return self.text_column(name).description

    def dialect(self) -> tuple[str, str | None]:
        return self._delimiter, self._habits.mark()

    def files(self) -> list[str]:
        return self.file.blob.files

    def notes(self) -> list[str]:
        encoding = {"utf_16": "UTF-16", "cp1252": "Windows-1252", "latin_1": "Latin-1"}.get(self.file.encoding)
        read = (note for column in self._columns.values() for note in column.notes)
        return list(dict.fromkeys(filter(None, [*self.spec.notes, encoding, *read, *self._remarks])))

    def batches(self, numeric: Sequence[str], labels: Sequence[str] = ()) -> Iterator[Batch]:
        return watched_for_codes(self._batches(numeric, labels))

    def _batches(self, numeric: Sequence[str], labels: Sequence[str]) -> Iterator[Batch]:
        witnesses, tags = self._witnesses(), self._tags()
        marks: dict[int, str | None] = {
            j: self.text_column(self.names[j]).mark for j in (*self.spec.shape.values[:1], 0)
        }
        marks |= {self._place[name]: self.text_column(name).mark for name in (*witnesses, *numeric)}
        marks |= dict.fromkeys([*tags, *(self._place[name] for name in labels)])
        parts = self._cells(marks, 1)
        if not self.reading.lines:
            readers = {str(self._place[name]): self.text_column(name).formats[0].read for name in witnesses}
            tagged = [str(j) for j in {*tags, *self.spec.shape.values[:1], 0}]
            parts = without_summaries(parts, readers, tagged, self.reading, self.numbering, self._remarks)
        for part in parts:
            columns = {name: self._values(name, part) for name in numeric}
            series = {name: self._labels(name, part) for name in labels}
            yield Batch(columns, series, part.numbers, self.numbering, self.reading)

    def _witnesses(self) -> list[str]:
        """Name the columns whose numbers say whether a row is a summary. They are the same in every pass."""
        asked = [name for name in map(self.find, self.reading.asked) if name]
        numeric = [
            name for name in asked if self._place[name] in self.spec.shape.values and not self.describe(name).times
        ]
        others = (self.names[j] for j in self.spec.shape.values[: _WITNESSES + 1])
        numeric += [] if len(numeric) > 1 else [name for name in others if not self.describe(name).times]
        return list(dict.fromkeys(numeric))[:_WITNESSES]

    def _tags(self) -> list[int]:
        """Return the columns of words in which a summary would have its label."""
        rows, shape = self.spec.sample, self.spec.shape
        words = sorted(set(range(shape.width)) - set(shape.values))
        used = [j for j in words if j < 2 or any(any(row.cells[j : j + 1]) for row in rows[:_RUNNING_ROWS])]
        return used[:2] + used[2:][-1:]

    def _cells(self, marks: Mapping[int, str | None], first: int) -> Iterator[RawBatch]:
        """Yield some columns of the table's rows from one line on, in at least one part."""
        spec, splitter = self.spec, RowSplitter(self.spec, sorted(marks), self.reading, self.numbering, self._remarks)

        def parse(chunk: Chunk) -> tuple[Chunk, Any]:
            cells = read_regular(chunk, spec.delimiter, spec.shape, marks)
            if cells is None and any(mark is not None for mark in marks.values()):
                cells = read_regular(chunk, spec.delimiter, spec.shape, dict.fromkeys(marks))
            return chunk, cells

        chunk = None
        for chunk, cells in (ahead if self.file.blob.size > CHUNK // 8 else map)(parse, self._chunks(first)):
            if cells is None and self._is_open and (foreign := splitter.first_foreign_piece(chunk)):
                self._close(foreign)
                yield from self._cells(marks, chunk.first)
                return
            yield splitter.split(chunk) if cells is None else splitter.complete(cells, chunk.numbers)
            if self.progress and self.file.position < self.file.blob.size:
                self.progress(self.file.position, self.file.blob.size)
        if chunk is None:
            yield splitter.split(Chunk(first, 0, b""))

    def _chunks(self, first: int) -> Iterator[Chunk]:
        spans = [(max(start, first), last) for start, last in reversed(self.spec.spans) if last >= first]
        for chunk in self.file.chunks(CHUNK, spans[-1][0]) if spans else ():
            while spans and spans[-1][0] <= chunk.numbers[-1]:
                yield chunk.within(*spans[-1])
                if spans[-1][1] > chunk.numbers[-1]:
                    break
                spans.pop()
            if not spans:
                return

    def _values(self, name: str, part: RawBatch) -> Any:
        column, cells = self.text_column(name), part.frame[str(self._place[name])]
        if cells.dtype.is_float():
            column.notes[column.formats[0].note] = None
            return cells.to_numpy()

        def everything() -> Iterable[Any]:
            return (batch.labels[name] for batch in self._batches([], [name]))

        try:
            return column.read(cells, part.numbers, self.numbering, everything)
        except UnreadableError as error:
            raise DataError(error.cause, [*error.choices, *self._runs_around(error.rows)]) from None

    def _runs_around(self, rows: Array) -> list[Choice]:
        """Offer the lines before some faulty rows, the first run of those, and the lines after them all."""
        first, last = next((span for span in self.spec.spans if span[1] >= rows[0]), self.spec.spans[-1])
        run = rows[rows - rows[0] == np.arange(len(rows))]
        runs = {"before that": (first, rows[0] - 1), "after those": (rows[-1] + 1, last)}
        runs |= {"like that": (run[0], run[-1])} if len(run) >= LEAST_ROWS and len(run) <= last - first else {}
        return [
            Choice({"lines": f"{a}:{b if b < LAST_LINE else ''}"}, f"only the {self.numbering.word}s {where}")
            for where, (a, b) in runs.items()
            if b > a and not self.reading.table
        ]

    def _labels(self, name: str, part: RawBatch) -> Any:
        text = part.frame[str(self._place[name])]
        if (damaged := text.str.contains("\ufffd", literal=True)).any():
            raise DataError(
                f"`{name}` in {self.numbering(np.asarray(part.numbers)[damaged.arg_true()[0]])} is not in the encoding "
                "of the file's first lines. Save the file as UTF-8."
            )
        # Words such as NA and None are fair labels, unless they stand among numbers.
        among_numbers = self.describe(name).share > 0.5
        return without_missing(text, self.reading.missing_words if among_numbers else ["", *self.reading.missing])
