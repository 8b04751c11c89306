"""The kind of thing that a cell looks like. A row's kinds, one letter to a cell, are all that finding tables needs."""

import re
from collections.abc import Sequence
from functools import lru_cache

from squarely.table.cells.dates import is_date
from squarely.table.cells.numbers import NUMBER_LIKE
from squarely.table.cells.times import CLOCK_TIME
from squarely.table.reading import MISSING_WORDS

NUMBER, TIME, WORD, SPOILT, MISSING, EMPTY = "n", "t", "w", "s", "m", "e"
VALUES = NUMBER + TIME

_LONGEST_VALUE = 400  # characters; the largest float has 309 digits
# What stands in place of a number, and is no name: <0.5, n.d., #DIV/0!, ***, 3o. A format such as 14n is a word.
_SPOILT = re.compile(
    r"(?i)[<>≤≥~]=? ?(?:[-\d.,]+|L+O[DQ]).*|n\.?d\.?|n/d|b[dl][lq]|err(?:or)?|#[A-Z/0_]+[!?]|\*+|#{4,}"
    r"|(?!\d+[sdn]$)[-+]?\d[^a-z]*(?:[a-zµ]{1,3}[^a-z]*)?"
)
_ZEROED = str.maketrans("123456789", "0" * 9)


@lru_cache(2**14)
def _kind_of_shape(cell: str) -> str:
    if cell.lower() in MISSING_WORDS:
        return MISSING if cell else EMPTY
    if len(cell) > _LONGEST_VALUE:
        return WORD
    if "00" in cell and not re.fullmatch(r"[-+]?0*[.,]?0*", cell) and (re.match(CLOCK_TIME, cell) or is_date(cell)):
        return TIME
    return NUMBER if NUMBER_LIKE.fullmatch(cell) else SPOILT if _SPOILT.fullmatch(cell) else WORD


def shapes_of(cells: Sequence[str]) -> list[str]:
    """Write every digit as 0. A column has few shapes, however many cells it has."""
    shapes = "\0".join(cells).translate(_ZEROED).split("\0")
    return shapes if len(shapes) == len(cells) else [cell.translate(_ZEROED) for cell in cells]


def kinds_of(cells: Sequence[str]) -> str:
    return "".join(map(_kind_of_shape, shapes_of(cells)))


def count_values(kinds: str) -> int:
    return kinds.count(NUMBER) + kinds.count(TIME)


def is_value(cell: str) -> bool:
    return kinds_of([cell]) in VALUES
