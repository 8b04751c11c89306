"""Worksheets. Their cells become text with every digit, and then go the way of a text file's."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np

from squarely.data.blob import Blob
from squarely.data.cells import Style
from squarely.data.footer import TAIL, describe_footer, footer_length
from squarely.data.grid import Grid
from squarely.data.layout import Record, find_layout, is_comment
from squarely.data.rows import Numbering
from squarely.data.sheet_cells import FORMULA_COLUMN, column_index, exact_text, hidden_cells, summary_cells
from squarely.data.source import Batch, listing
from squarely.data.text_columns import Reading
from squarely.errors import DataError

MAX_UNZIPPED = 2**30  # bytes
MAX_CELLS = 30_000_000  # in the rectangle that a sheet's cells span


def sheet_member(archive: zipfile.ZipFile, name: str) -> str | None:
    """Find a sheet's XML within an .xlsx file. The other kinds of workbook have none."""
    if "xl/workbook.xml" not in archive.namelist():
        return None
    book, links = (
        ElementTree.fromstring(archive.read(part)) for part in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    )
    sheet = next(element for element in book.iter() if element.tag.endswith("sheet") and element.get("name") == name)
    key = next(value for attribute, value in sheet.items() if attribute.endswith("}id"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _sheet_xml(contents: bytes, name: str) -> bytes:
    if not contents.startswith(b"PK"):
        return b""
    with zipfile.ZipFile(io.BytesIO(contents)) as archive:
        member = sheet_member(archive, name)
        return archive.read(member) if member else b""


def _check_extent(xml: bytes, name: str) -> None:
    """Refuse a sheet with far-flung cells, since the reader fills in the whole rectangle."""
    letters = (
        set(re.findall(rb'<c [^>]*?\br="([A-Z]+)\d+"[^>]*(?<!/)>', xml))
        if re.search(rb'<c [^>]*?\br="[A-Z]{2}', xml)
        else {b"Z"}
    )
    last = re.search(rb'\br="(\d+)"', xml[xml.rfind(b"<row ") :])
    if last and letters and int(last[1]) * (max(map(column_index, letters)) + 1) > MAX_CELLS:
        raise DataError(f"Sheet `{name}` spans more than {MAX_CELLS:,} cells, which is the limit. Save it as CSV.")


class Worksheet(Grid):
    def __init__(self, blob: Blob, reading: Reading) -> None:
        import fastexcel

        self.blob, self.numbering = blob, Numbering("row")
        try:
            self._load(blob.head(MAX_UNZIPPED), reading)
        except (fastexcel.FastExcelError, zipfile.BadZipFile, ElementTree.ParseError, KeyError, StopIteration) as error:
            reason = str(error).partition("\n")[0]
            raise DataError(f"{blob.name} is not a workbook, or is truncated or damaged ({reason}).") from error
        head = self._records(0, 1000)
        layout = find_layout(head, reading.header, "row")
        tail = [record for record in self._records(max(len(self.cells) - TAIL, 0), TAIL) if record[0] >= layout.start]
        footer = tail[len(tail) - footer_length(tail, layout.numeric) :]
        self._stop = footer[0][0] if footer else len(self.cells) + 1
        if layout.header_line is None or len(layout.names) < self.cells.width:
            layout = layout._replace(names=layout.names + [""] * (self.cells.width - len(layout.names)))
        layout = layout._replace(notes=[f"sheet `{self.sheet}`", *layout.notes])
        super().__init__(layout, [record for record in head if record[0] < self._stop], reading, Style())
        for name in (self.names[j] for j in self._pointed):
            self._judged[name] = replace(self._judged[name], style=Style("."))
        self._remark(describe_footer(footer, "row"))
        if rows := ", ".join(map(str, self._summaries[:8])) + " and more" * (len(self._summaries) > 8):
            self._remark(f"dropped the formulas that summarise other rows, in row {rows}")
        self.length = len(self.cells)

    def _load(self, contents: bytes, reading: Reading) -> None:
        import fastexcel
        import polars as pl

        if contents.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(contents)) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_UNZIPPED:
                    raise DataError(
                        f"{self.blob.name} unzips to over {MAX_UNZIPPED:,} bytes, which is the limit. Save it as CSV."
                    )
        book = fastexcel.read_excel(contents)
        sheets, wanted = book.sheet_names, reading.sheet
        if wanted is not None:
            named = [name for name in sheets if name.strip().casefold() == str(wanted).strip().casefold()]
            if not (named := named or [name for k, name in enumerate(sheets, 1) if str(k) == str(wanted)]):
                raise DataError(f"There is no sheet `{wanted}`. The sheets are {listing(sheets)}.")
            sheets = named
        for self.sheet in sheets:  # Unless told, take the first visible sheet with numbers in two columns.
            xml = _sheet_xml(contents, self.sheet)
            _check_extent(xml, self.sheet)
            loaded = book.load_sheet(self.sheet, header_row=None, skip_rows=0, dtypes="string")
            text = loaded.to_polars()
            if (loaded.visible == "visible" or wanted) and sum(
                c.str.contains(r"^\W{0,3}\d").sum() > 1 for c in text
            ) > 1:
                break
        else:
            if len(sheets) > 1:
                raise DataError(f"No sheet has two columns of numbers. Choose among {listing(sheets)} with --sheet.")
        self.first_column = loaded.selected_columns[0].absolute_index if text.width else 0
        formulas = set(FORMULA_COLUMN.findall(xml)) if b"<f" in xml else ()  # They may show nothing.
        self.free_column = max([self.first_column + text.width, *(column_index(letters) + 1 for letters in formulas)])

        def load(dtypes: Any) -> Any:
            return book.load_sheet(self.sheet, header_row=None, skip_rows=0, dtypes=dtypes).to_polars()

        columns, self._pointed = exact_text(text, load, reading.decimal)
        changed: dict[int, dict[int, Any]] = hidden_cells(xml, columns, self.first_column)
        summaries = summary_cells(xml)
        for row, j in summaries:
            changed.setdefault(j - self.first_column, {})[row - 1] = None
        self._summaries = list(dict.fromkeys(row for row, _ in summaries))
        for j, found in changed.items():
            if 0 <= j < len(columns) and (found := {row: shown for row, shown in found.items() if row < len(text)}):
                columns[j] = columns[j].scatter(list(found), pl.Series(list(found.values()), dtype=pl.String))
        self.cells = pl.DataFrame([column.alias(str(j)) for j, column in enumerate(columns)])

    def _records(self, first: int, count: int) -> list[Record]:
        rows = self.cells.slice(first, count).iter_rows()
        return [(number, [(cell or "").strip() for cell in row]) for number, row in enumerate(rows, first + 1)]

    def batches(self, numeric: Sequence[str], labels: Sequence[str] = ()) -> Iterator[Batch]:
        import polars as pl

        start = self.layout.start
        cells: Any = self.cells[start - 1 : self._stop - 1]
        kept = (
            cells.select(pl.any_horizontal(pl.all().str.strip_chars() != ""))
            .to_series()
            .fill_null(False)
            .to_numpy()
            .copy()
        )
        for i in cells[:, 0].str.starts_with("#").arg_true():
            kept[i] = not is_comment([cell or "" for cell in cells.row(i)], self.layout.numeric)
        yield self._batch(cells.filter(kept), start + np.flatnonzero(kept), numeric, labels)
