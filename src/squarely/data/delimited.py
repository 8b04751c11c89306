"""CSV and its relatives, in batches.

The head of the file settles the dialect. Each chunk then goes to Polars, straight to floats if it can, and as text if
not. Polars pads short rows and cannot number lines, so a chunk that is at all irregular is split here instead.
"""

import io
import re
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np

from squarely.data.blob import Blob
from squarely.data.cells import Style
from squarely.data.dialect import DELIMITERS, MAX_LINE, SPACES, TOKENS, find_delimiter, single_spaced, split_lines
from squarely.data.footer import TAIL, describe_footer, footer_length
from squarely.data.grid import Grid
from squarely.data.layout import Layout, Record, filled_width, find_layout, is_comment
from squarely.data.rows import Numbering
from squarely.data.source import Batch
from squarely.data.text_columns import Reading
from squarely.errors import DataError
from squarely.kernels.lanes import Array
from squarely.kernels.threads import ahead

CHUNK = 2**23
ENCODINGS = ("utf_8", "utf_16", "cp1252")  # Bytes that are valid in one are rarely meant as a later one.
_HEAD_LINES = 1000


def _decode_head(blob: Blob) -> tuple[str, str, bool]:
    """Return the file's first whole lines, its encoding, and whether they are all of it."""
    from charset_normalizer import from_bytes

    head = blob.head(2 * MAX_LINE)
    whole = len(head) < 2**17
    if not whole:
        ends = [match.end() for match, _ in zip(re.finditer(rb"\n|\r(?!\0?\n)", head), range(_HEAD_LINES))]
        if not ends and len(head) > MAX_LINE:
            raise DataError(
                f"Line 1 of {blob.name} is over {MAX_LINE:,} bytes long, which is the limit. Is it a table?"
            )
        end = ends[-1] + (head[ends[-1] :][:1] == b"\0" and ends[-1] % 2) if ends else len(head)
        head, whole = head[:end], end == len(head) < 2 * MAX_LINE
    matches = from_bytes(head, cp_isolation=list(ENCODINGS), threshold=1.0)
    match = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if match is None or re.search(r"[\x00-\x08]", str(match)):
        raise DataError(
            f"{blob.name} is a binary file, or text that is not UTF-8, UTF-16 or Windows-1252. Save it as CSV."
        )
    return str(match).removeprefix("\ufeff"), match.encoding, whole


def _has_unnamed_labels(layout: Layout, body: list[Record], delimiter: str, text: str) -> bool:
    """Spot the row labels that R and pandas write with no name above them."""
    if not body or any(len(cells) != len(layout.names) + 1 for _, cells in body):
        return False
    labels = [cells[0] for _, cells in body]
    counted, worded = all(map(str.isdecimal, labels)), 0 not in layout.numeric
    if text.startswith('"') and f'\n"{labels[0]}"{delimiter}' in text and delimiter != ",":
        return counted or worded
    return delimiter in (*TOKENS, "\t") and (worded or (counted and labels[0] in "01"))


class Delimited(Grid):
    def __init__(self, blob: Blob, reading: Reading) -> None:
        self.blob, self.numbering = blob, Numbering("line")
        text, self.encoding, whole = _decode_head(blob)
        self.delimiter = find_delimiter(text)
        self._native = self.encoding == "utf_8" and not re.search(r"\r(?!\n)", text)
        head = [record for record, _ in zip(split_lines(text, self.delimiter), range(_HEAD_LINES))]
        whole = whole and len(head) < _HEAD_LINES
        if re.match(r'(?i)"?sep=', text):
            head = head[1:]
        layout = find_layout(head, reading.header)
        body = [record for record in head if record[0] >= layout.start]
        body = body[: len(body) - footer_length(body, layout.numeric)] if whole else body
        self.unnamed_labels = _has_unnamed_labels(layout, body, self.delimiter, text)
        layout = layout._replace(names=["", *layout.names]) if self.unnamed_labels else layout
        notes = (
            [] if self.delimiter == "," else [f"separated by {DELIMITERS.get(self.delimiter, repr(self.delimiter))}"]
        )
        notes += ["a first column of row labels, with no name"] * self.unnamed_labels
        notes += {"utf_16": ["UTF-16"], "cp1252": ["Windows-1252"]}.get(self.encoding, [])
        super().__init__(
            layout._replace(notes=notes + layout.notes),
            [record for record in head if record[0] < layout.start] + body,
            reading,
            Style(point_is_safe=self.delimiter != ";", may_group=self.delimiter != ","),
        )
        self.length = len(body) if whole else blob.size * (5 if blob.zipped else 1) * len(head) // len(text)

    def comma_dialect(self, name: str) -> str | None:
        return self.delimiter if self.decimal(name) == "," else None

    def may_share(self, name: str, comma_dialect: str | None) -> bool:
        return comma_dialect == self.delimiter != "," and not self.decimal(name)

    def _chunks(self) -> Iterator[tuple[bytes, bool]]:
        """Yield the body as UTF-8, in whole records, and whether each chunk is the last."""
        with self.blob.open() as (stream, raw):
            reader: IO[Any] = stream if self._native else io.TextIOWrapper(stream, self.encoding, "replace")
            for _ in range(self.layout.start - 1):
                reader.readline(MAX_LINE)
            chunk = self._read(reader).removeprefix(b"\xef\xbb\xbf")
            while True:
                following = self._read(reader)
                if len(following) < 2**16:  # A footer must not straddle two chunks.
                    yield chunk + following if following else chunk, True
                    return
                yield chunk, False
                chunk = following
                if self.progress:
                    self.progress(raw.tell(), self.blob.size)

    def _read(self, reader: IO[Any]) -> bytes:
        def encoded(part: Any) -> bytes:
            return part if self._native else part.encode()

        if self._native and not self.blob.zipped:  # Finding the line's end first spares a copy of the whole chunk.
            start = reader.tell()
            reader.seek(start + CHUNK)
            rest = reader.readline(MAX_LINE)
            reader.seek(start)
            parts = [reader.read(CHUNK + len(rest))]
        else:
            parts = [encoded(reader.read(CHUNK)), rest := encoded(reader.readline(MAX_LINE))]
        if len(rest) >= MAX_LINE:
            raise DataError(f"{self.blob.name} has a line over {MAX_LINE:,} bytes long, which is the limit.")
        quotes = sum(part.count(b'"') for part in parts if b'"' in part)
        while quotes % 2 and len(parts) < 1000 and (line := encoded(reader.readline(MAX_LINE))):
            parts.append(line)
            quotes += line.count(b'"')
        return b"".join(parts)

    def batches(self, numeric: Sequence[str], labels: Sequence[str] = ()) -> Iterator[Batch]:
        line = self.layout.start
        floats = [name for name in numeric if self._judged[name].plain and name not in labels]

        def parse(job: tuple[bytes, bool]) -> tuple[bytes, list[Record], Any]:
            chunk, footer = self._without_footer(job[0]) if job[1] else (job[0], [])
            cells = self._by_polars(chunk, floats) if floats else None
            return chunk, footer, self._by_polars(chunk, []) if cells is None else cells

        for chunk, footer, cells in (ahead if self.blob.size > CHUNK // 8 else map)(parse, self._chunks()):
            numbers: range | Array
            if cells is None:
                cells, numbers, lines = self._by_line(chunk, line, [*numeric, *labels])
            else:
                lines = len(cells)
                cells, numbers = _without_empty_rows(cells, range(line, line + lines))
            line += lines
            self._remark(describe_footer([(line + k, words) for k, words in footer]))
            yield self._batch(cells, numbers, numeric, labels)

    def _without_footer(self, chunk: bytes) -> tuple[bytes, list[Record]]:
        """Return the last chunk less its footer, and the footer's lines, numbered from 0."""
        cut = len(chunk)
        for _ in range(TAIL):
            if (cut := chunk.rfind(b"\n", 0, cut)) < max(len(chunk) - 2**17, 0):
                break
        tail = chunk[cut + 1 :].splitlines(keepends=True)
        records = list(split_lines(b"".join(tail).decode(errors="replace").rstrip("\x1a"), self.delimiter, 0))
        count = footer_length(records, self.layout.numeric)
        if not count:
            return chunk.rstrip(b"\x1a"), []
        first = records[-count][0]
        return chunk[: cut + 1 + sum(map(len, tail[:first]))], [(k - first, cells) for k, cells in records[-count:]]

    def _by_polars(self, chunk: bytes, floats: Sequence[str]) -> Any:
        """Parse a regular chunk, one row to a line, with the named columns as floats. Return None if that is unsafe."""
        import polars as pl

        width, styles = len(self.names), {self._judged[name].style for name in floats}
        comma = any(style.decimal == "," for style in styles)
        if self.delimiter == SPACES and b'"' not in chunk:
            chunk = single_spaced(chunk)
        elif self.delimiter in TOKENS or not self.delimiter.isascii():
            return None
        if b'"' in chunk and chunk.count(b'"') % 2:  # Polars can panic at a quote that never closes.
            return None
        if comma and any(style.decimal != "," for style in styles):
            return None
        # Polars reads 1.234 as a decimal whatever the mark.
        if (
            any(style.decimal == "," or not (style.decimal or style.point_is_safe) for style in styles)
            and b"." in chunk
        ):
            return None
        if any(
            mark[:1] in chunk and (chunk.startswith(mark) or b"\n" + mark in chunk) for mark in (b"#", b"//", b"% ")
        ):
            return None
        schema = dict.fromkeys(self._position.values(), pl.String) | {
            self._position[name]: pl.Float64 for name in floats
        }
        try:
            cells: Any = pl.read_csv(
                chunk,
                has_header=False,
                separator=self.delimiter,
                schema=schema,
                decimal_comma=comma,
                encoding="utf8" if len(floats) == width else "utf8-lossy",
            )
        except pl.exceptions.PolarsError:
            return None
        if b'"' in chunk and (b' "' in chunk or len(cells) != chunk.count(b"\n") + (not chunk.endswith(b"\n"))):
            return None
        if (
            cells[:, -1].has_nulls() or chunk[:1] in b"\r\n"
        ):  # Polars has refused long rows, so a count shows short ones.
            marks = np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord(self.delimiter))
            quoted = (c.str.count_matches(self.delimiter, literal=True).sum() for c in cells if c.dtype == pl.String)
            if marks - (sum(quoted) if b'"' in chunk else 0) != len(cells) * (width - 1) or chunk[:1] in b"\r\n":
                return None
        for name in floats:  # Whole numbers this long need more bits than a float has.
            column = cells[self._position[name]]
            if max(column.max() or 0, -(column.min() or 0)) >= 2.0**53:
                return None
        return cells

    def _by_line(self, chunk: bytes, line: int, wanted: Sequence[str]) -> tuple[Any, Array, int]:
        """Split any chunk, passing over remarks and empty lines. Return its cells, their lines, and its length."""
        import polars as pl

        width, numeric = len(self.names), self.layout.numeric
        # A row may stop early if only remarks are left out. Between spaces, there is no telling which cell is missing.
        needed = width if self.delimiter in TOKENS else max([*numeric, min(width - 1, 1)]) + 1
        rows, numbers, quoted = [], [], b'"' in chunk
        for number, cells in split_lines(chunk.decode(errors="replace"), self.delimiter, line, strict=True):
            if not any(cells) or (cells[0][:1] in "#/%" and is_comment(cells, numeric)):
                continue
            if quoted and any(cell[:1] == self.delimiter and cell.count(self.delimiter) >= width - 1 for cell in cells):
                raise DataError(
                    f'A lone " in line {number} opens a quote that swallows the next line. Write the value out.'
                )
            if len(cells) != width:
                if len(cells) < needed or filled_width(cells) > width:
                    hint = " If commas are its decimal marks, separate the cells with semicolons." * (
                        self.delimiter == "," and len(cells) > width
                    )
                    raise DataError(
                        f"In {self.blob.name}, line {number} has {len(cells)} field{'s' * (len(cells) != 1)}, "
                        f"but {width} "
                        f"are expected: {self.delimiter.join(cells)[:60]!r}. Correct or remove that line.{hint}"
                    )
                cells += [""] * (width - len(cells))
            rows.append(cells)
            numbers.append(number)
        positions = {self._position[name] for name in wanted}
        frame = pl.DataFrame([pl.Series(j, [cells[int(j)] for cells in rows], pl.String) for j in positions])
        return frame, np.array(numbers, np.int64), len(chunk.splitlines())


def _without_empty_rows(cells: Any, numbers: range) -> tuple[Any, range | Array]:
    import polars as pl

    if not all(column.has_nulls() for column in cells):
        return cells, numbers
    kept = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return cells.filter(kept), numbers.start + np.flatnonzero(kept.to_numpy())
