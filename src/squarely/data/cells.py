"""Numbers as people write them in cells."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from squarely.errors import DataError
from squarely.kernels.lanes import Array

MISSING: tuple[str, ...] = (
    "",
    "na",
    "n/a",
    "#n/a",
    "#na",
    "n.a.",
    "<na>",
    "nan",
    "-nan",
    "nat",
    "null",
    "none",
    "nil",
    "missing",
)
MISSING += ("-", "--", "---", "–", "—", ".", "?", "\\n")

_CURRENCY = r"(?:US|[RCA])?[$€£¥₹₩₽₺₪¢]|USD|EUR|GBP|CHF|JPY|CAD|AUD|SEK|NOK|DKK|PLN|kr\.?|zł|Kč"
SIGN = rf"%|‰|{_CURRENCY}"
_SPACE = " \u00a0\u202f\u2009'’"
_MINUS = "−–‒﹣－"
# Loose on purpose: it tells numeric columns from text ones. `parse_numbers` is the judge of each cell.
NUMBER_LIKE = re.compile(
    rf"['(]?[-+{_MINUS}]?\s?(?:{SIGN})?\s?[-+({_MINUS}]?(?:[.,]?\d(?:[\d.,]|"
    rf"[{_SPACE}]\d\d\d)*(?:[eEdD][-+{_MINUS}]?\d+)?"
    rf"|(?i:inf(?:inity)?))\s?(?:{SIGN})?[-)]?"
)


class Style(NamedTuple):
    """How a column writes its numbers."""

    decimal: str | None = None  # None while the cells seen do not say
    grouped: bool = False  # whether the other mark is known to separate thousands
    point_is_safe: bool = True  # whether a lone 1.234 can be taken at face value; not so between semicolons
    may_group: bool = False  # whether the file is of a kind in which a point could mark thousands


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def _grouped(mark: str) -> str:
    """Match a whole part in thousands (or, with commas, in lakhs)."""
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if mark == "," else ""
    return rf"(?:[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+{lakhs})"


def _bare(cells: Any) -> Any:
    """Strip padding, signs of units and spaces between thousands, and write minus signs and exponents plainly."""
    return (
        cells.str.replace(SIGN, "")
        .str.strip_chars()
        .str.strip_prefix("'")
        .str.replace_all(f"[{_MINUS}]", "-")
        .str.replace(r"^\(\s*(.*?)\s*\)$|^(.*\d)-$", "-${1}${2}")
        .str.replace(r"^([-+])\s+", "${1}")
        .str.replace(r"([\d.,])[dD]([-+]?\d+)$", "${1}e${2}")
        .str.replace(
            rf"^([-+]?\d{{1,3}})[{_SPACE}](\d{{3}})" + rf"(?:[{_SPACE}](\d{{3}}))?" * 5 + r"([.,]|$)",
            "${1}${2}${3}${4}${5}${6}${7}${8}",
        )
    )


def infer_style(cells: Any, default: Style) -> Style:
    """Read the decimal mark off the cells that leave no doubt, by majority."""
    bare, votes, grouped = _bare(cells), {}, {}
    for mark, other in (".,", ",."):
        thousands = bare.str.contains(
            rf"^[-+]?(?:{_grouped(other)}[{mark}]\d*|[1-9]\d{{0,2}}(?:[{other}]\d{{3}}){{2,}})$"
        )
        fraction = bare.str.contains(rf"^[-+]?\d*[{mark}]\d+(?:[eE][-+]?\d+)?$")
        doubtful = bare.str.contains(rf"^[-+]?{_grouped(mark)}$")
        grouped[mark], votes[mark] = thousands.any(), (thousands | (fraction & ~doubtful)).sum()
    if not any(votes.values()):
        return default
    mark = max(votes, key=votes.__getitem__)
    return default._replace(decimal=mark, grouped=grouped[mark] or (default.grouped and default.decimal == mark))


def parse_numbers(cells: Any, style: Style, where: Callable[[int], str]) -> tuple[Array, str | None]:
    """Convert a Polars series of text. Return the values, and the percent or currency sign that they carried.

    Raise on the first cell that is neither a number nor a spelling of missing. `where` names a cell by its position.
    """
    import polars as pl

    cells = cells.str.strip_chars()
    if style.decimal == "," or not (style.decimal or style.point_is_safe):
        plain = cells.str.replace(".", "!", literal=True)
        plain = plain.str.replace(",", ".", literal=True) if style.decimal else plain
    else:
        plain = cells
    values = plain.cast(pl.Float64, strict=False)
    unread = (values.is_null() & cells.is_not_null()).arg_true()
    unread = unread.filter(~cells[unread].str.to_lowercase().is_in(MISSING))
    sign = None
    if len(unread):
        style = style if style.decimal else infer_style(cells[unread], style)
        tidied = _tidy(cells[unread], style, lambda i: where(unread[i]))
        signs = cells[unread].str.extract(f"({SIGN})")
        sign = signs.drop_nulls().first()
        _check_one_unit(cells, values, unread, signs, where)
        plain = plain.scatter(unread, tidied)
        values = plain.cast(pl.Float64, strict=False)
    return _keep_long_integers(plain, values), sign


def _tidy(cells: Any, style: Style, where: Callable[[int], str]) -> Any:
    """Rewrite cells as plain numbers, or raise."""
    import polars as pl

    mark = style.decimal or "."
    other = "," if mark == "." else "."
    bare = _bare(cells)
    in_thousands = bare.str.contains(rf"^[-+]?{_grouped(other)}(?:[{mark}]\d*)?$")
    foreign = bare.str.contains(other, literal=True) & ~(in_thousands & style.grouped)
    if not style.grouped:  # A cell such as 1,234.5 speaks for itself.
        foreign &= ~(in_thousands & bare.str.contains(rf"[{mark}]|[{other}].*[{other}]"))
    if not (style.decimal or style.point_is_safe):
        foreign |= bare.str.contains(".", literal=True)
    tidied = bare.str.replace_all(other, "", literal=True).str.replace(",", ".", literal=True)
    bad = foreign | tidied.cast(pl.Float64, strict=False).is_null()
    if not bad.any():
        return tidied
    i = bad.arg_true()[0]
    if foreign[i] and re.fullmatch(r"[-+]?\d*[.,]\d+(?:[eE][-+]?\d+)?", bare[i]):
        among = f" among decimal {'commas' if mark == ',' else 'points'}" if style.decimal else ""
        raise DataError(
            f"{where(i)} is {cells[i]!r}{among}: its separator is ambiguous, a decimal mark or one of thousands. "
            "Correct the cell, or name the decimal mark with --decimal . or --decimal , (decimal= in Python)."
        )
    dated = re.search(r"\d:\d\d|(?:19|20)\d\d\D+\d|\D(?:19|20)\d\d$", cells[i][:60])
    advice = "If it is a date or a time, write it as 2024-03-31 14:05:00+01:00" if dated else "Correct it"
    raise DataError(
        f"{where(i)} is {cells[i][:60]!r}, which is not a number. {advice}, or leave it empty to drop the row."
    )


def _check_one_unit(cells: Any, values: Any, unread: Any, signs: Any, where: Callable[[int], str]) -> None:
    """Refuse dollars among euros, and 5% among plain numbers, which could mean 5 or 0.05."""
    if (sign := signs.drop_nulls().first()) is None:
        return
    odd = unread.filter(signs.ne_missing(sign) if sign in "%‰" else signs != sign).to_list()
    if sign in "%‰":
        odd += ((values != 0) & values.is_not_nan()).arg_true().head(1).to_list()
    if odd:
        raise DataError(
            f"{where(min(odd))} is {cells[min(odd)]!r}, but other cells are in {sign}. "
            "Put the whole column in one unit."
        )


def _keep_long_integers(plain: Any, values: Any) -> Array:
    """Return the floats, or integers where some have more digits than a float holds."""
    import polars as pl

    long = values.abs() >= 2.0**53
    if not (long.any() and plain.filter(long).str.contains(r"^[-+]?\d+$").any()):
        return values.to_numpy()
    whole = plain.cast(pl.Int64, strict=False)
    if whole.null_count() == values.null_count():
        return np.ma.array(whole.fill_null(0).to_numpy(), mask=whole.is_null().to_numpy())
    exact = plain.cast(pl.Int128, strict=False)
    return np.array([value if digits is None else digits for digits, value in zip(exact, values)], object)
