"""Settling the `TableSpec` of a file without splitting all its lines.

The file's first lines settle the spec. Where the table runs on past them, it is taken to reach the end of the file.
If reading then meets a line that is not a row, the rest is skimmed too, which settles where the table ends. So a long
file gives what a short one would, and a clean one is read only once.
"""

from dataclasses import replace

from squarely.errors import Choice, DataError
from squarely.io.text.chunks import PIECE, Chunk, TextFile, read_regular
from squarely.io.text.lines import Line
from squarely.io.text.shapes import Shape, shape_of
from squarely.io.text.spec import TableSpec, settle
from squarely.table.reading import LAST_LINE, Reading

_RUNNING_ROWS = 20  # at the end of what has been seen, to show that a table is running on


class Skim:
    def __init__(self, file: TextFile, delimiter: str, reading: Reading, word: str) -> None:
        self._file, self._delimiter, self._reading, self._word = file, delimiter, reading, word
        self._running: Shape | None = None  # of the last lines, if they are all rows
        self.lines: list[Line] = []  # all so far, but for the middles of pieces that only continue a table
        self.is_open = False  # whether the table is only assumed to reach the end of the file
        self.spec = self._open()

    def _open(self) -> TableSpec:
        """Skim the file, but only until the table that is meant is seen to be running on."""
        tried = 0
        for piece in self._file.chunks(PIECE):
            if self._running and len(self.lines) > 2 * tried:  # Doubling keeps the cost of all the tries linear.
                tried = len(self.lines)
                if spec := self._running_spec():
                    self.is_open = not self._reading.lines
                    return spec
            self._add(piece)
        return settle(self.lines, self._delimiter, self._reading, self._word)

    def _running_spec(self) -> TableSpec | None:
        try:
            spec = settle(self.lines, self._delimiter, self._reading, self._word)
        except DataError:  # The rest of the file may settle it, or add to the choices.
            return None
        seen = next(line.last for line in reversed(self.lines) if not line.is_blank)
        is_wanted = spec.is_wanted or (self._reading.lines and not self._reading.asked)
        if not (is_wanted and spec.spans and spec.spans[-1][1] >= seen):
            return None
        last = self._reading.lines[1] if self._reading.lines else LAST_LINE
        return replace(spec, spans=(*spec.spans[:-1], (spec.spans[-1][0], last)))

    def close(self, first: int, chunk_size: int) -> None:
        """Find where the table ends, given that it runs on at least to the line before `first`."""
        if first > self.lines[-1].last + 1:  # One row stands for all that were read but not skimmed.
            self.lines.append(self.spec.sample[-1]._replace(number=first - 1, last=first - 1))
        start, first = self.spec.spans[0][0], self.lines[-1].last + 1
        self._running = self.spec.shape
        for chunk in self._file.chunks(chunk_size, first):
            self._add(chunk)
        whole = settle(self.lines, self._delimiter, self._reading, self._word)
        if whole.spans[0][0] != start:
            choices = [Choice({"lines": f"{a}:{b}"}, "a table") for a, b in ((start, first - 1), *whole.spans)]
            raise DataError("The file holds more than one table that could be meant.", choices)
        self.spec = replace(self.spec, spans=whole.spans, notes=whole.notes, header=whole.header)
        self.is_open = False

    def _add(self, chunk: Chunk) -> None:
        shape = self._running
        if shape and read_regular(chunk, self._delimiter, shape, {}) is not None:
            ends = (chunk.within(number, number) for number in sorted({chunk.first, chunk.numbers[-1]}))
            self.lines += (line for end in ends for line in end.lines(self._delimiter))
            return
        if len(pieces := list(chunk.pieces())) > 1:
            for piece in pieces:
                self._add(piece)
            return
        lines = list(chunk.lines(self._delimiter))
        if shape and shape.is_continued_by(lines):
            self.lines += lines[:2] + lines[2:][-2:]
            return
        self.lines += lines
        recent = [line for line in self.lines[-3 * _RUNNING_ROWS :] if not line.is_blank][-_RUNNING_ROWS:]
        shape = shape_of(recent) if len(recent) == _RUNNING_ROWS else None
        self._running = shape if shape and shape.values and shape.is_continued_by(recent) else None
