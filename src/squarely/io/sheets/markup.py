"""What a sheet says about its cells beyond their values."""

import re
from dataclasses import dataclass, field

from squarely.errors import DataError

MAX_CELLS = 30_000_000  # in the rectangle that a sheet's cells span
UNCALCULATED = "=(a formula with no saved value)"
_SUMMARY = re.compile(
    r"SUBTOTAL\(\d+,\w*\[[^\]@]*\]\)"
    r"|(?:_xlfn\.)?(?:SUM|AVERAGE|MEDIAN|STDEV[.SP]*|MIN|MAX|COUNT|SUBTOTAL)\((?:\d+[,;])?([A-Z]+)\d+:\1(\d+)\)"
)

Place = tuple[int, int]  # a row and a column, from 0


def column_letters(column: int) -> str:
    return (column_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def is_percent_format(code: str) -> bool:
    return "%" in re.sub(r'"[^"]*"|[\\_*].', "", code)


@dataclass
class Markup:
    hidden_rows: set[int] = field(default_factory=set)
    percentages: set[Place] = field(default_factory=set)
    shown: dict[Place, str] = field(default_factory=dict)  # text that stands in place of a cell's value
    summaries: set[Place] = field(default_factory=set)  # formulas, such as a SUM, of the cells above them
    merged: list[tuple[Place, Place]] = field(default_factory=list)
    height: int = 0
    width: int = 0  # with the formulas that show nothing

    def occupy(self, row: int, column: int) -> None:
        """Note a cell that holds something. Refuse far-flung ones, since reading fills in the whole rectangle."""
        self.height, self.width = max(self.height, row + 1), max(self.width, column + 1)
        if self.height * self.width > MAX_CELLS:
            raise DataError(f"The sheet spans more than {MAX_CELLS:,} cells, which is the limit. Save it as CSV.")

    def add_formula(self, place: Place, formula: str) -> None:
        found = _SUMMARY.fullmatch(formula.replace("$", ""))
        if found and (not found[1] or (found[1] == column_letters(place[1]) and int(found[2]) <= place[0])):
            self.summaries.add(place)
