"""Copying an .xlsx file with some cells filled in and some columns added.

The sheet's XML is edited in place. Saving through openpyxl would lose every formula's value, and any shape.
"""

import zipfile
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import IO, Any, NamedTuple

from lxml import etree
from openpyxl.formula.tokenizer import Tokenizer, TokenizerError
from openpyxl.formula.translate import Translator, TranslatorError
from openpyxl.utils.cell import range_boundaries

from squarely.errors import DataError
from squarely.io.sheets import xlsx
from squarely.io.sheets.markup import Place, column_letters
from squarely.io.sheets.workbook import Sheet
from squarely.io.text.rewriting import Edit, Value

_LAST_ROW, _LAST_COLUMN = 2**20, 2**14
_BEFORE_CALCULATION = ("sheets", "functionGroups", "externalReferences", "definedNames")  # in the order of the schema


class Area(NamedTuple):
    sheet: str
    rows: range
    columns: range


def _reference(place: Place) -> str:
    return f"{column_letters(place[1])}{place[0] + 1}"


def _new_cell(row: Any, value: Value, style: str | None) -> Any:
    namespace = row.tag.removesuffix("row")
    cell = row.makeelement(f"{namespace}c")
    if isinstance(value, str):
        cell.set("t", "inlineStr")
        etree.SubElement(etree.SubElement(cell, f"{namespace}is"), f"{namespace}t").text = value
    elif isinstance(value, bool):
        cell.set("t", "b")
        etree.SubElement(cell, f"{namespace}v").text = str(int(value))
    elif value is not None and value - value == 0:
        cell.attrib.update({"s": style} if style else {})
        etree.SubElement(cell, f"{namespace}v").text = repr(value)
    return cell


def _edit_rows(root: Any, source: Sheet, edit: Edit) -> list[Place]:
    """Fill and add the cells, and return the places of those that were filled."""
    column = source.book.first_columns[source.sheet] + source.names.index(edit.column)
    beyond, header = source.markup.width, source.spec.header.line
    rows, filled = set(edit.rows.tolist()), []
    headers = {line.number for line in source.skim.lines if header and line.cells == header.cells}
    percent = min({i + 1 for i, j in source.markup.percentages if j == column} & rows - set(edit.filled), default=None)
    grid = {i + 1: (row, dict(xlsx.numbered_cells(row))) for i, row in xlsx.numbered_rows(root.iter("{*}row"))}
    for number in sorted((rows | headers) & grid.keys()):
        (row, cells), added, style = grid[number], edit.usual if number in rows else edit.headings, None
        if new := edit.filled.get(number):
            if column in cells and cells[column].find("{*}f") is not None:
                raise DataError(
                    f"`{edit.column}` in row {number} is a formula, which filling would destroy. "
                    "Clear the cell, or write to CSV."
                )
            style = grid[percent or number][1].get(column, {}).get("s")
            new = [value / 100 if percent and type(value) is float else value for value in new]
            cells[column], added = _new_cell(row, new[0], style), new[1:]
            filled.append((number - 1, column))
        cells |= {beyond + k: _new_cell(row, value, style) for k, value in enumerate(added) if value is not None}
        for j, cell in cells.items():
            cell.set("r", _reference((number - 1, j)))
        row[:] = [cells[j] for j in sorted(cells)]
        row.set("r", str(number))
        row.attrib.pop("spans", None)
    for dimension in root.iter("{*}dimension"):
        dimension.set("ref", f"A1:{_reference((max(grid) - 1, beyond + len(edit.headings) - 1))}")
    return filled


def _areas(sheet: str, formula: str, written_at: Place, place: Place) -> list[Area] | None:
    """List the cells that a formula uses, or return None if it finds some by a name or by calculation."""
    areas = []
    try:
        moved = Translator(f"={formula}", _reference(written_at)).translate_formula(_reference(place))
        for token in Tokenizer(moved).items:
            if token.type == token.FUNC and token.value.upper().startswith(("INDIRECT", "OFFSET")):
                return None
            if token.subtype == token.RANGE:
                name, _, cells = token.value.rpartition("!")
                left, top, right, bottom = range_boundaries(cells)
                if ":" in name or (":" not in cells and None in (left, top)):
                    return None
                rows = range((top or 1) - 1, bottom or _LAST_ROW)
                columns = range((left or 1) - 1, right or _LAST_COLUMN)
                areas.append(Area(name.strip("'").replace("''", "'") or sheet, rows, columns))
    except (ValueError, TokenizerError, TranslatorError):
        return None
    return areas


def _formula_cells(roots: Mapping[str, Any]) -> Iterator[tuple[str, Place, Any, list[Area] | None]]:
    for sheet, root in roots.items():
        formulas = xlsx.Formulas()
        for i, row in xlsx.numbered_rows(root.iter("{*}row")):
            for j, cell in xlsx.numbered_cells(row):
                if formula := formulas.of(cell, (i, j)):
                    yield sheet, (i, j), cell, _areas(sheet, *formula, (i, j))


def _clear_stale_results(roots: Mapping[str, Any], sheet: str, changed: list[Place]) -> set[str]:
    """Remove the saved value of every formula that depends on a changed cell. Return the sheets that had any."""
    stale: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))  # by sheet and column, the rows
    for i, j in changed:
        stale[sheet][j].append(i)

    def is_stale(area: Area) -> bool:
        columns = (rows for j, rows in stale[area.sheet].items() if j in area.columns)
        return any(bisect_left(rows, area.rows.start) < bisect_left(rows, area.rows.stop) for rows in columns)

    waiting, touched = list(_formula_cells(roots)) if changed else [], set()
    while waiting:
        fresh: list[Any] = []
        for name, (i, j), cell, areas in waiting:
            if areas is not None and not any(map(is_stale, areas)):
                fresh.append((name, (i, j), cell, areas))
                continue
            insort(stale[name][j], i)
            touched.add(name)
            cell[:] = [cell.find("{*}f")]
            cell.attrib.pop("t", None)
        waiting = fresh[::-1] if len(fresh) < len(waiting) else []  # A chain may run up a sheet as well as down.
    return touched


def _ask_for_calculation(book: Any) -> None:
    if (settings := book.find("{*}calcPr")) is None:
        settings = book.makeelement(book.tag.removesuffix("workbook") + "calcPr")
        [part for part in book if etree.QName(part).localname in _BEFORE_CALCULATION][-1].addnext(settings)
    settings.set("fullCalcOnLoad", "1")


def rewrite_workbook(source: Sheet, edit: Edit, out: IO[bytes]) -> None:
    archive = source.book.archive
    assert archive
    members = xlsx.sheet_members(archive)
    texts = {name: archive.read(member) for name, member in members.items()}
    roots = {name: xlsx.parse(xml) for name, xml in texts.items() if name == source.sheet or xlsx.has_formulas(xml)}
    stale = _clear_stale_results(roots, source.sheet, _edit_rows(roots[source.sheet], source, edit))
    edited = {members[name]: roots[name] for name in {source.sheet, *stale}}
    if stale:
        _ask_for_calculation(edited.setdefault(xlsx.WORKBOOK, xlsx.parse(archive.read(xlsx.WORKBOOK))))
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as copy:
        for name in archive.namelist():
            written = name in edited and etree.tostring(edited[name], encoding="UTF-8", standalone=True)
            copy.writestr(name, written or archive.read(name))
