"""Copying a text file with some cells filled in and some columns added. Nothing else changes."""

import io
import re
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import IO, NamedTuple

import numpy as np

from squarely.io.text.lines import TOKENS, records, split
from squarely.io.text.reader import TextTable
from squarely.kernels.lanes import Array

Value = float | bool | str | None
_RECORDS_AT_ONCE = 4096


class Edit(NamedTuple):
    column: str
    headings: Sequence[str]  # of the added columns
    rows: Array  # the numbers of all the rows of data
    usual: Sequence[Value]  # the added cells of a row that is not filled
    filled: Mapping[int, Sequence[Value]]  # by row number: the new value, and then the added cells


class _Editor:
    """Writes cells in a file's own dialect, and puts them into its lines."""

    def __init__(self, source: TextTable, edit: Edit) -> None:
        column, self._delimiter = source.text_column(edit.column), source.spec.delimiter
        self._width, self._place = len(source.names), source.names.index(edit.column)
        self._mark = getattr(column.formats[0], "mark", ".")
        self._sign = column.sign if column.sign in "%‰" else ""
        mark = re.escape(self._delimiter)
        quoted_or_plain = rf'(?:^|(?<={mark}))(?: *"(?:[^"]|"")*"[^{mark}]*|[^{mark}]*)'
        self._field = TOKENS.get(self._delimiter) or re.compile(quoted_or_plain)

    def _written(self, cell: Value) -> str:
        if cell is None or cell != cell:
            return "NA" if self._delimiter in TOKENS else ""
        text = str(cell).replace(".", self._mark) + self._sign if isinstance(cell, float) else str(cell).lower()
        return f'"{text}"' if self._delimiter in text else text

    def tail(self, cells: Sequence[Value]) -> str:
        return "".join(self._delimiter + self._written(cell) for cell in cells)

    def row(self, body: str, tail: str, value: Value = None, width: int | None = None) -> str:
        """Put added cells after a row's last column and before any remarks, and a value in place of its gap."""
        spans, width = [match.span() for match in self._field.finditer(body)], width or self._width
        end = spans[:width][-1][1]
        padding = self.tail([None] * (width - len(spans)))
        remarks = body[end:] if body[end:].strip(f"{self._delimiter} ") else ""
        body = body[:end] + padding
        if value is not None:
            start, stop = next(islice(self._field.finditer(body), self._place, None)).span()
            body = body[:start] + self._written(value) + body[stop:]
        return body + tail + remarks

    def header(self, body: str, tail: str, names: Sequence[str]) -> str:
        is_short = self._delimiter in TOKENS or (not names[0] and len(split(body, self._delimiter)) < self._width)
        return body + tail if is_short else self.row(body, tail)


def rewrite_text(source: TextTable, edit: Edit, out: IO[bytes]) -> None:
    editor, delimiter, header = _Editor(source, edit), source.spec.delimiter, source.spec.header
    # Naming the byte order keeps a byte-order mark as a character, and escaping keeps any stray byte.
    encoding, errors = source.file.encoding, "surrogateescape"
    if encoding == "utf_16":
        encoding, errors = "utf-16-be" if source.file.blob.head(2) == b"\xfe\xff" else "utf-16-le", "surrogatepass"
    is_row = np.zeros(edit.rows[-1] + 1, bool)
    is_row[edit.rows] = True
    rows, usual, marks = is_row.tobytes(), editor.tail(edit.usual), -1 if delimiter in TOKENS else len(source.names) - 1

    def changed(record: str, number: int) -> str:
        body = record.rstrip("\r\n")
        if number >= len(rows) or not rows[number]:
            is_header = (
                header.line and number < len(rows) and split(body.lstrip("\ufeff"), delimiter) == header.line.cells
            )
            new = editor.header(body, editor.tail(edit.headings), header.names) if is_header else body
        elif cells := edit.filled.get(number):
            new = editor.row(body, editor.tail(cells[1:]), cells[0])
        else:
            new = body + usual if '"' not in body and body.count(delimiter) == marks else editor.row(body, usual)
        return new + record[len(body) :]

    with source.file.blob.open() as (stream, _):
        remaining, number = records(io.TextIOWrapper(stream, encoding, errors, newline=""), delimiter), 1
        while some := list(islice(remaining, _RECORDS_AT_ONCE)):
            done = []
            for parts, _ in some:
                done.append(changed("".join(parts), number))
                number += len(parts)
            out.write("".join(done).encode(encoding, errors))
