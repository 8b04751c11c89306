"""The parts of an .xlsx file, and the markup of a sheet in one.

openpyxl would give the same facts, but takes ten times as long as reading the values does.
"""

import io
import string
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from lxml import etree

from squarely.io.sheets.markup import UNCALCULATED, Markup, Place, is_percent_format

WORKBOOK = "xl/workbook.xml"
_PERCENT_FORMATS = {"9", "10"}  # of those that are built in
_FORMULA_TAGS = (b"<f>", b"<f ", b":f>", b":f ")
_ONE_LETTER = bytes.maketrans(string.ascii_uppercase.encode(), b"A" * 26)


def parse(xml: bytes) -> Any:
    return etree.fromstring(xml, etree.XMLParser(resolve_entities=False))


def sheet_members(archive: zipfile.ZipFile) -> dict[str, str]:
    """Return, by each sheet's name, the member of the archive that holds it."""
    targets = {link.get("Id"): link.get("Target") for link in parse(archive.read("xl/_rels/workbook.xml.rels"))}
    members = {}
    for sheet in parse(archive.read(WORKBOOK)).iter("{*}sheet"):
        target = targets[next(value for name, value in sheet.items() if name.endswith("}id"))]
        members[sheet.get("name")] = target[1:] if target.startswith("/") else f"xl/{target}"
    return members


def has_formulas(xml: bytes) -> bool:
    return any(tag in xml for tag in _FORMULA_TAGS)


def numbered_rows(rows: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    """Yield each row with its place from 0. A row or a cell that does not state one follows the one before."""
    place = -1
    for row in rows:
        yield (place := int(row.get("r", place + 2)) - 1), row


def numbered_cells(row: Any) -> Iterator[tuple[int, Any]]:
    place = -1
    for cell in row.iterchildren("{*}c"):
        letters = cell.get("r", "").rstrip(string.digits)
        place = (
            sum((ord(letter) - 64) * 26**k for k, letter in enumerate(reversed(letters))) - 1 if letters else place + 1
        )
        yield place, cell


class Formulas:
    """The text of a sheet's formulas, met in order. One that is shared is written out in its first cell alone."""

    def __init__(self) -> None:
        self._shared: dict[str, tuple[str, Place]] = {}

    def of(self, cell: Any, place: Place) -> tuple[str, Place] | None:
        """Return a cell's formula, and the place for which it was written."""
        if (formula := cell.find("{*}f")) is None:
            return None
        if formula.get("t") == "shared":
            return self._shared.setdefault(formula.get("si"), (formula.text or "", place))
        return formula.text or "", place


def _percent_styles(archive: zipfile.ZipFile) -> set[str]:
    if "xl/styles.xml" not in archive.namelist():
        return set()
    styles = parse(archive.read("xl/styles.xml"))
    own = {form.get("numFmtId") for form in styles.iter("{*}numFmt") if is_percent_format(form.get("formatCode", ""))}
    used = enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(k) for k, style in used if style.get("numFmtId") in own | _PERCENT_FORMATS}


def _streamed_rows(xml: bytes) -> Iterator[Any]:
    for _, row in etree.iterparse(io.BytesIO(xml), tag="{*}row", resolve_entities=False):
        yield row
        row.clear()


def read_markup(archive: zipfile.ZipFile, sheet: str) -> Markup:
    xml, percent, markup = archive.read(sheet_members(archive)[sheet]), _percent_styles(archive), Markup()
    is_wide = b'r="AA' in xml.translate(_ONE_LETTER)
    if not (percent or is_wide or has_formulas(xml) or b'hidden="1' in xml or b'hidden="t' in xml):
        return markup
    formulas, results = Formulas(), defaultdict[int, dict[Place, str | None]](dict)
    for i, row in numbered_rows(_streamed_rows(xml)):
        if row.get("hidden") in ("1", "true"):
            markup.hidden_rows.add(i)
        for j, cell in numbered_cells(row):
            if len(cell):
                markup.occupy(i, j)
            if cell.get("s") in percent:
                markup.percentages.add((i, j))
            if len(cell) and cell[0].tag.endswith("}f") and (formula := formulas.of(cell, (i, j))):
                markup.add_formula(formula[1], formula[0])
                markup.summaries |= {(i, j)} if formula[1] in markup.summaries else set()
                results[j][i, j] = cell.findtext("{*}v") or ("text" if cell.get("t") == "str" else None)
    markup.shown |= dict.fromkeys(_uncalculated(archive, results.values()), UNCALCULATED)
    return markup


def _uncalculated(archive: zipfile.ZipFile, columns: Iterable[dict[Place, str | None]]) -> Iterator[Place]:
    """Yield the places of the formulas with no true result, given each column's saved results."""
    # A program that cannot calculate saves 0 for every formula, and asks whatever opens the file to do so.
    settings = parse(archive.read(WORKBOOK)).iter("{*}calcPr")
    is_deferred = any(setting.get("fullCalcOnLoad") in ("1", "true") for setting in settings)
    for column in columns:
        unsaved = {None, "0"} if is_deferred and set(column.values()) <= {None, "0"} else {None}
        yield from (place for place, result in column.items() if result in unsaved)
