"""Copying a text file or a workbook with some cells filled in and some columns added. Nothing else changes."""

import io
import re
import zipfile
from collections.abc import Mapping, Sequence
from typing import IO, Any, NamedTuple
from xml.sax.saxutils import escape

import numpy as np

from squarely.data.delimited import Delimited
from squarely.data.dialect import TOKENS
from squarely.data.sheet_cells import column_index
from squarely.data.workbook import Worksheet, sheet_member
from squarely.errors import DataError
from squarely.kernels.lanes import Array

Cell = float | bool | str | None


class Edit(NamedTuple):
    column: str
    headings: Sequence[str]  # of the added columns
    rows: Array  # the numbers of all the rows of data
    usual: Sequence[Cell]  # the added cells of a row that is not filled
    filled: Mapping[int, Sequence[Cell]]  # by row number: the new value, and then the added cells


def _written(cell: Cell, decimal: str, sign: str, delimiter: str) -> str:
    if cell is None or cell != cell:
        return "NA" if delimiter in TOKENS else ""
    text = str(cell).replace(".", decimal) + sign if isinstance(cell, float) else str(cell).lower()
    return f'"{text}"' if delimiter in text else text


def rewrite_text(source: Delimited, edit: Edit, out: IO[bytes]) -> None:
    delimiter, width, place = source.delimiter, len(source.names), source.names.index(edit.column)
    mark, decimal = re.escape(delimiter), source.decimal(edit.column) or "."
    sign = source.signs[edit.column] if source.signs[edit.column] in "%‰" else ""
    field = TOKENS.get(delimiter) or re.compile(rf'(?:^|(?<={mark}))(?: *"(?:[^"]|"")*"[^{mark}]*|[^{mark}]*)')
    unclosed = re.compile(rf'(?:(?: *"(?:[^"]|"")*+"[^{mark}]*+|(?! *")[^{mark}]*+){mark})*+ *"(?:[^"]|"")*+')
    # Naming the byte order keeps a byte-order mark as a character, and escaping keeps any stray byte.
    encoding = {"utf_16": "utf-16-be" if source.blob.head(2) == b"\xfe\xff" else "utf-16-le"}.get(
        source.encoding, source.encoding
    )
    errors = "surrogatepass" if source.encoding == "utf_16" else "surrogateescape"

    def tail(cells: Sequence[Cell]) -> str:
        return "".join(delimiter + _written(cell, decimal, sign, delimiter) for cell in cells)

    def changed(body: str, line: int) -> str:
        if delimiter in TOKENS or '"' in body:
            spans = [match.span() for match in field.finditer(body)]
            cells = [body[start:stop] for start, stop in spans]
        else:
            cells = body.split(delimiter)
        if delimiter not in TOKENS:  # Line the added cells up, whether the row stops short or has empty cells to spare.
            wanted = width - (source.unnamed_labels and line == source.layout.header_line)
            cells = cells[:wanted] + [""] * (wanted - len(cells))
        if not (new := edit.filled.get(line)):
            added = tail(edit.headings) if line == source.layout.header_line else usual
            return (body if delimiter in TOKENS else delimiter.join(cells)) + added
        cells[place] = _written(new[0], decimal, sign, delimiter)
        if delimiter in TOKENS:
            return body[: spans[place][0]] + cells[place] + body[spans[place][1] :] + tail(new[1:])
        return delimiter.join(cells) + tail(new[1:])

    usual, number, marks = tail(edit.usual), 0, -1 if delimiter in TOKENS else width - 1
    # For each line: 0 to copy it, 1 for a row that is not filled, and 2 for the others.
    kinds = np.zeros(edit.rows[-1] + 1, np.uint8)
    kinds[edit.rows], kinds[[*edit.filled, source.layout.header_line or 0]] = 1, 2
    kind_of, done = kinds.tobytes(), []
    with source.blob.open() as (stream, _):
        lines = io.TextIOWrapper(stream, encoding, errors, newline="")
        for record in lines:
            first = number = number + 1
            if first < len(kind_of) and (kind := kind_of[first]):
                while '"' in record and delimiter not in TOKENS and unclosed.fullmatch(record):
                    if not (more := lines.readline()):
                        break
                    record, number = record + more, number + 1
                body = record.rstrip("\r\n")
                ordinary = kind == 1 and '"' not in body and body.count(delimiter) == marks
                record = (body + usual if ordinary else changed(body, first)) + record[len(body) :]
            done.append(record)
            if len(done) == 4096:
                out.write("".join(done).encode(encoding, errors))
                done.clear()
    out.write("".join(done).encode(encoding, errors))


def _letters(index: int) -> str:
    return (_letters(index // 26 - 1) if index >= 26 else "") + chr(65 + index % 26)


def _cell_xml(index: int, row: int, cell: Cell, style: bytes = b"") -> bytes:
    start = f'<c r="{_letters(index)}{row}"{style.decode()}'
    if isinstance(cell, str):
        return f'{start} t="inlineStr"><is><t>{escape(cell)}</t></is></c>'.encode()
    if isinstance(cell, bool):
        return f'{start} t="b"><v>{int(cell)}</v></c>'.encode()
    return b"" if cell is None or cell - cell != 0 else f"{start}><v>{cell!r}</v></c>".encode()


def rewrite_workbook(source: Worksheet, edit: Edit, out: IO[bytes]) -> None:
    """Edit the sheet's XML in place, so that formats, formulas, charts and the other sheets all survive."""
    place, beyond = source.first_column + source.names.index(edit.column), source.free_column
    rows, pattern, done = (
        set(edit.rows.tolist()),
        re.compile(rb'<c [^>]*?\br="([A-Z]+)\d+"[^>]*?(?:/>|>.*?</c>)', re.S),
        set(),
    )

    last = _letters(beyond + len(edit.headings) - 1).encode()

    def changed(match: re.Match[bytes]) -> Any:
        row = int(match[2])
        if row not in rows and row != source.layout.header_line:
            return match[0]
        cells = {column_index(cell[1]): cell[0] for cell in pattern.finditer(match[3])}
        if len(cells) != len(re.findall(rb"<c[ >]", match[3])):
            return match[0]
        added = edit.usual if row in rows else edit.headings
        if new := edit.filled.get(row):
            if b"<f" in cells.get(place, b""):
                raise DataError(
                    f"`{edit.column}` in row {row} is a formula, which filling would destroy. "
                    "Clear the cell, or write to CSV."
                )
            style = re.search(rb' s="\d+"', cells.get(place, b""))
            cells[place], added = _cell_xml(place, row, new[0], style[0] if style else b""), new[1:]
        cells |= {beyond + k: _cell_xml(beyond + k, row, cell) for k, cell in enumerate(added)}
        done.add(row)
        return re.sub(rb' spans="[^"]*"', b"", match[1]) + b"".join(cells[k] for k in sorted(cells)) + b"</row>"

    with (
        zipfile.ZipFile(io.BytesIO(source.blob.head(-1))) as old,
        zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as copy,
    ):
        sheet = sheet_member(old, source.sheet)
        for member in old.infolist():
            contents = old.read(member)
            if member.filename == sheet:
                contents = re.sub(rb'(<row [^>]*?\br="(\d+)"[^>]*(?<!/)>)(.*?)</row>', changed, contents, flags=re.S)
                contents = re.sub(
                    rb'(<dimension ref="\w+:)([A-Z]+)',
                    lambda m: m[1] + max(m[2], last, key=column_index),
                    contents,
                    count=1,
                )
            copy.writestr(member, contents)
    if rows - done:
        raise DataError(
            f"{source.blob.name} is laid out in a way that cannot be edited in place. Write to CSV or Parquet instead."
        )
