"""Numbers, tables and paragraphs as plain text."""

import math
import textwrap
import unicodedata
from collections.abc import Sequence
from typing import Any

WIDTH = 80
UNDEFINED = "undefined"


class Text(str):
    """Text that shows as itself at a prompt."""

    def __repr__(self) -> str:
        return str(self)


def printable(text: str) -> str:
    """Spell out control characters, so that a name from a file cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(
        repr(c)[1:-1] if c != "\n" and unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp") else c for c in text
    )


def figure(value: float, digits: int = 4) -> str:
    if math.isnan(value):
        return UNDEFINED
    text = f"{value + 0.0:.{digits}g}"
    if "e+" in text and abs(value) < 1e7:  # 12000 reads better than 1.2e+04.
        return f"{float(text):.0f}"
    return text.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def share(value: float, digits: int = 4) -> str:
    """Write a figure that may be very near 1 without rounding it up to 1."""
    gap = 1 - abs(value)
    return figure(value, min(max(digits, 1 - math.floor(math.log10(gap))), 16) if gap > 0 else digits)


def p_value(p: float, equals: bool = False) -> str:
    return "< 1e-300" if p < 1e-300 else "= " * equals + figure(p, 3)


def against(value: float, error: float, least: int = 4, spare: int = 2) -> str:
    """Write a value with enough digits to show `spare` digits of a difference as small as `error`."""
    if not (value and error and math.isfinite(value) and math.isfinite(error)):
        return figure(value, max(least, 6))
    return figure(
        value, min(max(least, math.floor(math.log10(abs(value))) - math.floor(math.log10(abs(error))) + spare), 16)
    )


def rounded_to(error: float, *values: float) -> list[str]:
    """Write values to the place of the second digit of an error."""
    if not 0 < error < math.inf:
        return [figure(value, 10) for value in values]
    place = int(f"{error:.1e}".partition("e")[2]) - 1
    top = max(math.floor(math.log10(abs(value))) for value in (error, *values) if value and math.isfinite(value))
    if top - place > 16:
        return [against(value, error, 2) for value in values]
    power = 0 if place > -8 and place < 5 else top
    return [
        f"{round(value / 10.0**power, power - place) + 0.0:.{max(power - place, 0)}f}" + f"e{power}" * bool(power)
        if math.isfinite(value)
        else figure(value)
        for value in values
    ]


def plus_minus(value: float, error: float) -> str:
    return " ± ".join(rounded_to(error, value, error))


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def paragraph(text: str, first: str = "", rest: str | None = None) -> str:
    rest = " " * len(first) if rest is None else rest
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_on_hyphens=False,
        break_long_words=False,
    )


def flowed(items: Sequence[str]) -> str:
    """Lay short items out across lines without splitting any."""
    lines = [""]
    for item in map(printable, items):
        if lines[-1] and len(lines[-1]) + 3 + len(item) > WIDTH:
            lines.append("")
        lines[-1] += "   " * bool(lines[-1]) + item
    return "\n".join(lines)


def _columns(text: str) -> int:
    return (
        len(text)
        if text.isascii()
        else sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
    )


def table(header: Sequence[str], rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    """Align cells in columns: to the right, but for those in `left`."""
    cells = [[printable(cell).replace("\n", " ") for cell in row] for row in (header, *rows)]
    widths = [max(map(_columns, column)) for column in zip(*cells)]

    def padded(j: int, cell: str) -> str:
        gap = " " * (widths[j] - _columns(cell))
        return cell + gap if j in left else gap + cell

    return "\n".join("  ".join(padded(j, cell) for j, cell in enumerate(row)).rstrip() for row in cells)


def cell(value: Any, name: str = "") -> str:
    if isinstance(value, float):
        writer: Any = {"p": p_value, "r_squared": share}.get(name)
        return writer(value) if writer else figure(value, 4 if name.endswith("_se") else 6)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value).removesuffix(" 00:00:00")


def frame_text(frame: Any, most: int = 40) -> str:
    """Write a Polars frame, leaving out the middle of a long one."""

    def cells(part: Any) -> list[list[str]]:
        return [[cell(value, name) for value, name in zip(row, frame.columns)] for row in part.iter_rows()]

    left = [j for j, dtype in enumerate(frame.dtypes) if not dtype.is_numeric()]
    if len(frame) <= most:
        return table(frame.columns, cells(frame), left)
    rows = [*cells(frame.head(most // 4)), ["..."] * frame.width, *cells(frame.tail(most // 4))]
    return (
        f"{table(frame.columns, rows, left)}\n{len(frame):,} rows in all: "
        "write them with --output FILE, or print them with --json."
    )
