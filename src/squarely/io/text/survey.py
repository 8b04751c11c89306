"""Finding the tables among a file's lines.

A table is a run of lines of one shape. Any line with enough values starts one, and the lines from there on give the
shape. Faulty rows that touch a table stay in it, so that reading refuses them and none is lost in silence.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from squarely.io.text.headers import FirstRows, Header, find_header, first_row_is_header, header_at
from squarely.io.text.lines import Line
from squarely.io.text.shapes import Role, Shape, shape_of
from squarely.table.cells.formats import SAMPLE_ROWS
from squarely.table.cells.kinds import EMPTY, WORD, count_values
from squarely.table.reading import Reading

LEAST_ROWS = 3  # Fewer, of another shape than the table's, are settings in a preamble or results in a footer.
_SHAPE_ROWS = 100  # that settle a shape


class Table(NamedTuple):
    shape: Shape
    header: Header
    above: Sequence[Line]  # back to the table before
    body: Sequence[Line]
    doubtful: bool = False  # whether its first row may be a header

    def rows(self) -> list[Line]:
        """Return the first rows."""
        repeats = [line.cells for line in self.header.lines]
        roles = (Role.ROW, Role.FAULTY)
        rows = (line for line in self.body if self.shape.role(line) in roles and line.cells not in repeats)
        return list(islice(rows, SAMPLE_ROWS))


def run_from(lines: Sequence[Line], start: int) -> list[Line]:
    """Return the lines with values from one on, up to a line of words or a change of width after a gap."""
    run = [lines[start]]
    for k in range(start + 1, min(start + 3 * _SHAPE_ROWS, len(lines))):
        line = lines[k]
        if line.is_blank or (line.is_marked and not run[0].is_marked):
            continue
        is_words = WORD in line.kinds and not count_values(line.kinds)
        if is_words or len(run) == _SHAPE_ROWS or (lines[k - 1].is_blank and len(line.kinds) != len(run[-1].kinds)):
            break
        run.append(line)
    return run


def _opening(line: Line) -> str:
    return "".join(re.findall(r"[^\W\d]+", line.text)[:1])


def _is_preamble(line: Line, shape: Shape) -> bool:
    """Say whether a line is too short for a row, and holds words or just a whole number, such as a count of rows."""
    is_count = len(line.kinds.strip(EMPTY)) == 1 and line.cells[0].isdecimal()
    return is_count or (WORD in line.kinds and len(line.kinds) <= max(shape.values))


class Survey:
    def __init__(self, lines: Sequence[Line], delimiter: str, reading: Reading) -> None:
        self._lines, self._delimiter, self._reading = lines, delimiter, reading
        self._ceiling = 0  # where the last table of any length ended; a header may lie above a shorter one

    def tables(self, least_values: int, *, marked: bool = False) -> Iterator[Table]:
        """Yield the tables with at least so many columns of values. With `marked`, a row may open as a comment does."""
        lines, floor, k, previous = self._lines, 0, 0, None
        self._ceiling = 0
        while k < len(lines):
            line, skipped = lines[k], lines[k].number <= (self._reading.header or 0)
            if count_values(line.kinds) >= least_values and (marked or not line.is_marked) and not skipped:
                shape = shape_of(run_from(lines, k))
                if shape.role(line) is Role.ROW and shape.hits(line) >= least_values:
                    previous, floor = self._table(floor, k, shape, previous)
                    k, self._ceiling = floor - 1, floor if len(previous.body) >= LEAST_ROWS else self._ceiling
                    yield previous
            k += 1

    def _table(self, floor: int, seed: int, shape: Shape, previous: Table | None) -> tuple[Table, int]:
        """Grow a table both ways from one row. Return it, and the place of the line after it."""
        lines = self._lines
        start = self._start(floor, seed, shape)
        rows = FirstRows([lines[start], *run_from(lines, seed)[start == seed :]], shape, self._delimiter)
        header = self.header(lines[max(self._ceiling, floor - _SHAPE_ROWS) : start], rows)
        verdict = False if self._reading.header is not None else first_row_is_header(rows, header, self._reading)
        if verdict and len(rows.lines) > 1:
            names = rows.names_in(lines[start]) or lines[start].cells
            header, start = header_at(lines[start], names, lines[floor:start], rows), start + 1
        elif not header.line or self._interrupts(header, previous, floor):
            header, start = self._headless(floor, start, rows, previous, header)
        end = self._end(max(seed, start), shape, header, lines[floor:start])
        return Table(shape, header, lines[floor:start], lines[start:end], verdict is None), end

    def header(self, above: Sequence[Line], rows: FirstRows) -> Header:
        if self._reading.header is None:
            return find_header(above, rows, self._reading)
        named = next((line for line in above if line.number == self._reading.header), None)
        return header_at(named, rows.names_in(named, is_known=True) or named.cells, above, rows) if named else Header()

    def _interrupts(self, header: Header, previous: Table | None, floor: int) -> bool:
        """Say whether a supposed header is just words among the rows of the table before, with none of its names."""
        touches = previous is not None and header.line is self._lines[floor] and not header.count(self._reading.asked)
        return bool(touches and previous and not header.count(list(filter(None, previous.header.names))))

    def _headless(
        self, floor: int, start: int, rows: FirstRows, previous: Table | None, own: Header
    ) -> tuple[Header, int]:
        """Look for a header past any rows with a word among their values, and then in the table before."""
        lines, top = self._lines, start
        while top > floor and rows.shape.holds(lines[top - 1]) and rows.shape.hits(lines[top - 1]):
            top -= 1
        if top < start and (header := self.header(lines[max(floor, top - 3) : top], rows)).line:
            return header, top
        if previous and previous.shape.role(rows.lines[-1]) is Role.ROW and previous.shape.width == rows.shape.width:
            return previous.header, start
        return own, start

    def _start(self, floor: int, seed: int, shape: Shape) -> int:
        """Return the place of a table's first row, which may have too few values to have started it."""
        lines, start = self._lines, seed
        for k in range(seed - 1, floor - 1, -1):
            role, line = shape.role(lines[k]), lines[k]
            if line.number <= (self._reading.header or 0):
                break
            if role is Role.ROW or (role is Role.FAULTY and k == start - 1 and not _is_preamble(line, shape)):
                start = k
            elif role not in (Role.BLANK, Role.COMMENT):
                break
        return start

    def _end(self, first: int, shape: Shape, header: Header, above: Sequence[Line]) -> int:
        lines, end = self._lines, first + 1
        repeats = [line.cells for line in header.lines]
        titles = {_opening(line) for line in above[-_SHAPE_ROWS:] if line.cells not in repeats} - {""}
        after_gap = titled = False
        for k in range(end, len(lines)):
            line, role = lines[k], shape.role(lines[k])
            if role is Role.BLANK or line.cells in repeats:
                after_gap |= role is Role.BLANK
            elif role in (Role.COMMENT, Role.LABEL):
                titled |= bool(line.cells[0]) and (after_gap or _opening(line) in titles)
            elif not titled and (role is Role.ROW or (not after_gap and self._is_stray(k, shape, titles))):
                end, after_gap = k + 1, False
            else:
                break
        return end

    def _is_stray(self, k: int, shape: Shape, titles: set[str]) -> bool:
        """Say whether a line that follows a row is a faulty one, and not the start of a footer or another table."""
        line, following = self._lines[k], self._lines[k + 1 : k + 2]
        if _opening(line) in titles and WORD in line.kinds[:1]:
            return False
        between_rows = any(shape.role(other) is Role.ROW for other in following)
        return shape.role(line) is Role.FAULTY or bool(between_rows and shape.holds(line) and shape.hits(line))
