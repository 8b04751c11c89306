"""A sheet's cells as text, with what fastexcel would round, hide or pass off as data put right."""

import re
from collections.abc import Callable
from typing import Any

from squarely.data.cells import Style, infer_style

FORMULA_COLUMN = re.compile(rb'<c [^>]*?\br="([A-Z]+)\d+"[^>]*><f')
_ERROR_CELL = re.compile(rb'<c (?=[^>]*\bt="e")[^>]*?\br="([A-Z]+)(\d+)"[^>]*>(?:<f[^<]*(?:</f>)?)?<v>([^<]*)')
_UNCALCULATED = re.compile(
    rb'<c (?![^>]*\bt="str")[^>]*?\br="([A-Z]+)(\d+)"[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)
_MERGED_DOWN = re.compile(rb'<mergeCell ref="([A-Z]+)(\d+):\1(\d+)"')
_OF_OWN_COLUMN = re.compile(
    rb'<c [^>]*?\br="([A-Z]+)(\d+)"[^>]*><f[^>]*>(?:_xlfn\.)?(?:SUM|AVERAGE|MEDIAN|STDEV[.SP]*|MIN|MAX|COUNT|SUBTOTAL)'
    rb"\((?:\d+,)?(?:\$?\1\$?\d+:\$?\1\$?\d+|\w*\[[^\]@]*\])\)</f>"
)
_TYPED_NUMBER = re.compile(rb'<c (?![^>]*\bt="[^n])[^>]*><v>')


def column_index(letters: bytes) -> int:
    return sum((letter - 64) * 26**k for k, letter in enumerate(reversed(letters))) - 1


def _with_plain_times(cells: Any) -> Any:
    """Write times and durations, which arrive as dates at the start of the calendar, as hours:minutes:seconds."""
    if not cells.str.starts_with("1899-12-31 ").any():
        return cells
    day, hour, rest = cells.str.extract_groups(r"^(?:1899-12-31|1900-01-(\d\d)) (\d\d)(:.*)").struct.unnest()
    return ((24 * day.cast(int).fill_null(0) + hour.cast(int)).cast(str) + rest).fill_null(cells)


def exact_text(text: Any, load: Callable[[str], Any], decimal: str | None) -> list[Any]:
    """Return the columns of a sheet that was loaded as text. `load` reads it again as another type."""
    import polars as pl

    # As text, fastexcel rounds numbers to 9 decimals. As floats, it turns TRUE into 1 and other text into null.
    columns = [
        number.cast(pl.String)
        .str.strip_suffix(".0")
        .zip_with(((number - word.cast(pl.Float64, strict=False)).abs() > 0).fill_null(False), _with_plain_times(word))
        for word, number in zip(text, load("float"))
    ]
    if decimal == "," or (not decimal and any(column.str.contains(r"\d,\d").any() for column in columns)):
        # True numbers must take the decimal mark of the cells that were typed as text. Only they read as booleans.
        numbers = [column.is_not_null() for column in load("boolean")]
        typed = pl.concat([column.filter(~true).alias("") for column, true in zip(columns, numbers)])
        if (decimal or infer_style(typed.drop_nulls(), Style()).decimal) == ",":
            return [c.str.replace(".", ",", literal=True).zip_with(true, c) for c, true in zip(columns, numbers)]
    return columns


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


def summary_rows(xml: bytes) -> list[int]:
    """List the rows in which a formula such as SUM summarises its own column, and no number was typed."""
    rows = {}
    for match in _OF_OWN_COLUMN.finditer(xml) if b"<f" in xml else ():
        if (row := int(match[2])) not in rows:
            start, stop = xml.rfind(b"<row ", 0, match.start()), xml.find(b"</row>", match.start())
            rows[row] = not _TYPED_NUMBER.search(xml, start, stop)
    return [row for row, summary in rows.items() if summary]
