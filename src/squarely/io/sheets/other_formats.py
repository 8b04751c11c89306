"""The markup of a sheet in an .xls or .ods file."""

import io
import re
import zipfile
from itertools import product
from typing import Any

from lxml import etree

from squarely.io.sheets.markup import UNCALCULATED, Markup, Place, is_percent_format

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_DURATION = re.compile(r"PT(\d+)H(\d+)M(\d+)(\.\d+)?S")


def xls_markup(contents: bytes, name: str) -> Markup:
    import xlrd

    options = {"formatting_info": True, "on_demand": True, "ragged_rows": True, "logfile": io.StringIO()}
    try:
        book = xlrd.open_workbook(file_contents=contents, **options)
        sheet = book.sheet_by_name(name)
    except Exception as error:  # xlrd fails in many ways on a damaged file.
        raise ValueError(error) from error
    codes = {key: form.format_str or "" for key, form in book.format_map.items()}
    percent = {k for k, style in enumerate(book.xf_list) if is_percent_format(codes.get(style.format_key, ""))}
    markup = Markup(hidden_rows={i for i, row in sheet.rowinfo_map.items() if row.hidden})
    for i in range(sheet.nrows) if percent else ():
        markup.percentages |= {(i, j) for j, cell in enumerate(sheet.row(i)) if cell.xf_index in percent}
    return markup


def _note_ods_cell(markup: Markup, cell: Any, place: Place) -> None:
    kind, formula = cell.get(f"{_OFFICE}value-type"), cell.get(f"{_TABLE}formula")
    if kind == "percentage":
        markup.percentages.add(place)
    if duration := _DURATION.fullmatch(cell.get(f"{_OFFICE}time-value", "")):
        markup.shown[place] = f"{duration[1]}:{duration[2]:0>2}:{duration[3]:0>2}{duration[4] or ''}"
    if formula:
        markup.add_formula(place, re.sub(r"^\w*:?=|\[\.|(?<=:)\.|\]", "", formula))
        text = "".join(cell.itertext()).strip()
        if text.startswith(("#", "Err:")) or not (kind or len(cell)):
            markup.shown[place] = text or UNCALCULATED
    if (down := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
        across = int(cell.get(f"{_TABLE}number-columns-spanned", 1))
        markup.merged.append((place, (place[0] + down - 1, place[1] + across - 1)))


def ods_markups(archive: zipfile.ZipFile) -> dict[str, Markup]:
    """Return every sheet's markup. A row or a cell stands for as many like ones as it says."""
    markups: dict[str, Markup] = {}
    for _, table in etree.iterparse(archive.open("content.xml"), tag=f"{_TABLE}table", resolve_entities=False):
        markup, rows = markups.setdefault(table.get(f"{_TABLE}name"), Markup()), range(0)
        for row in table.iter(f"{_TABLE}table-row"):
            rows, columns = range(rows.stop, rows.stop + int(row.get(f"{_TABLE}number-rows-repeated", 1))), range(0)
            for cell in row:
                columns = range(columns.stop, columns.stop + int(cell.get(f"{_TABLE}number-columns-repeated", 1)))
                if len(cell) or cell.get(f"{_OFFICE}value-type") or cell.get(f"{_TABLE}formula"):
                    markup.occupy(rows[-1], columns[-1])
                    for place in product(rows, columns):
                        _note_ods_cell(markup, cell, place)
            if row.get(f"{_TABLE}visibility") in ("collapse", "filter") and rows.start < markup.height:
                markup.hidden_rows.update(rows)
        table.clear()
    return markups
