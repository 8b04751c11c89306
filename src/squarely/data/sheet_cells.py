"""A sheet's cells as text, with what fastexcel would round, hide or pass off as data put right."""

import re
from collections.abc import Callable
from typing import Any

from squarely.data.cells import Style, infer_style
from squarely.data.layout import MAX_COLUMNS

FORMULA_COLUMN = re.compile(rb'<c [^>]*?\br="([A-Z]+)\d+"[^>]*><f')
_ERROR_CELL = re.compile(rb'<c (?=[^>]*\bt="e")[^>]*?\br="([A-Z]+)(\d+)"[^>]*>(?:<f[^<]*(?:</f>)?)?<v>([^<]*)')
_UNCALCULATED = re.compile(
    rb'<c (?![^>]*\bt="str")[^>]*?\br="([A-Z]+)(\d+)"[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)
_MERGED_DOWN = re.compile(rb'<mergeCell ref="([A-Z]+)(\d+):\1(\d+)"')
_OF_OWN_COLUMN = re.compile(
    rb'<c [^>]*?\br="([A-Z]+)(\d+)"[^>]*><f(?:[^>]*?\bref="\1\2:([A-Z]+)\2")?[^>]*>(?:SUBTOTAL\(\d+,\w*\[[^\]@]*\]'
    rb"|(?:_xlfn\.)?(?:SUM|AVERAGE|MEDIAN|STDEV[.SP]*|MIN|MAX|COUNT|SUBTOTAL)\((?:\d+,)?\$?\1\$?\d+:\$?\1\$?(\d+))\)</f>"
)


def column_index(letters: bytes) -> int:
    return sum((letter - 64) * 26**k for k, letter in enumerate(reversed(letters))) - 1


def _with_plain_times(cells: Any) -> Any:
    """Write times and durations, which arrive as dates at the start of the calendar, as hours:minutes:seconds."""
    if not cells.str.starts_with("1899-12-31 ").any():
        return cells
    date, hour, rest = cells.str.extract_groups(r"^(1899-12-31|190\d-\d\d-\d\d) (\d\d)(:.*)").struct.unnest()
    days = date.str.to_date("%F", strict=False).cast(int) + 25568  # Spreadsheets also count a 29 February 1900.
    return ((24 * (days + (days > 59)) + hour.cast(int)).cast(str) + rest).fill_null(cells)


def exact_text(text: Any, load: Callable[[str], Any], decimal: str | None) -> tuple[list[Any], list[int]]:
    """Return the columns of a sheet that was loaded as text, and those that must keep their decimal points.

    `load` reads the sheet again as another type.
    """
    # As text, fastexcel rounds numbers to 9 decimals. As floats, it turns TRUE into 1 and other text into null.
    columns = [
        number.cast(str)
        .str.strip_suffix(".0")
        .zip_with(((number - word.cast(float, strict=False)).abs() > 0).fill_null(False), _with_plain_times(word))
        for word, number in zip(text, load("float"))
    ]
    pointed = []
    if decimal == "," or (not decimal and any(column.str.contains(r"\d,\d").any() for column in columns)):
        # True numbers must take the decimal mark of any typed as text beside them. Only they read as booleans.
        for j, true in enumerate(column.is_not_null() for column in load("boolean")):
            typed = columns[j].filter(~true & columns[j].str.contains(r"^\W*\d"))
            if not len(typed):
                pointed.append(j)
            elif (decimal or infer_style(typed, Style()).decimal) == ",":
                columns[j] = columns[j].str.replace(".", ",", literal=True).zip_with(true, columns[j])
    return columns, pointed


def hidden_cells(xml: bytes, columns: list[Any], first_column: int) -> dict[int, dict[int, str]]:
    """Return, by column and row, the cells that are read as empty but must not pass for missing."""
    faults = _ERROR_CELL.findall(xml) if b't="e"' in xml else []
    if b"<f" in xml:
        faults += [(*cell, b"=(a formula with no saved value)") for cell in _UNCALCULATED.findall(xml)]
    cells: dict[int, dict[int, str]] = {}
    for letters, row, shown in faults:
        cells.setdefault(column_index(letters) - first_column, {})[int(row) - 1] = shown.decode()
    for letters, top, bottom in _MERGED_DOWN.findall(xml) if b"<mergeCell" in xml else ():  # One cell shows in all.
        j = column_index(letters) - first_column
        if 0 <= j < len(columns) and (rows := range(int(top), min(int(bottom), len(columns[j])))):
            cells.setdefault(j, {}).update(dict.fromkeys(rows, columns[j][rows[0] - 1]))
    return cells


def summary_cells(xml: bytes) -> list[tuple[int, int]]:
    """List the row and column of each formula, such as a SUM, that summarises the cells above it."""
    return [
        (int(row), j)
        for first, row, last, bottom in (_OF_OWN_COLUMN.findall(xml) if b"<f" in xml else ())
        if int(bottom or 0) < int(row)
        for j in range(column_index(first), min(column_index(last or first), MAX_COLUMNS) + 1)
    ]
