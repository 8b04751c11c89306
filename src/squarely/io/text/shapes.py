"""The shape of a table's rows: their width, and which columns hold values."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from squarely.io.text.lines import Line
from squarely.table.cells.kinds import EMPTY, SPOILT, WORD, count_values


class Role(Enum):
    """What a line could be to a table."""

    BLANK = auto()
    COMMENT = auto()
    ROW = auto()
    FAULTY = auto()  # a row of the wrong width, or with a word where its first value should be
    LABEL = auto()  # a row's label with nothing beside it, or else a title
    TEXT = auto()


@dataclass(frozen=True)
class Shape:
    width: int
    values: tuple[int, ...]  # the columns that hold numbers or times
    words: tuple[int, ...] = field(default=(), compare=False)  # those that hold labels or remarks
    _roles: dict[str, Role] = field(default_factory=dict, compare=False, repr=False)

    def own(self, kinds: str) -> str:
        """Return the kinds of a line's cells in the columns of values."""
        return "".join(kinds[j] for j in self.values if j < len(kinds))

    def hits(self, line: Line) -> int:
        """Count a line's values in the columns of values."""
        return count_values(self.own(line.kinds))

    def holds(self, line: Line) -> bool:
        """Say whether a line reaches every column of values, and has nothing beyond the table."""
        return len(line.kinds.rstrip(EMPTY)) <= self.width and len(line.kinds) > max(self.values, default=0)

    def role(self, line: Line) -> Role:
        if line.is_blank:
            return Role.BLANK
        role = self._roles.get(line.kinds) or self._roles.setdefault(line.kinds, self._role_by_kinds(line))
        if not line.is_marked:
            return role
        # A mark such as # opens a comment, unless it is part of the label of a whole row.
        is_label = 0 not in self.values and re.search(r"\w", line.cells[0]) and self.hits(line)
        return role if role is Role.ROW and is_label else Role.COMMENT

    def is_continued_by(self, lines: Iterable[Line]) -> bool:
        return all(self.role(line) in (Role.ROW, Role.BLANK) for line in lines)

    def _role_by_kinds(self, line: Line) -> Role:
        own, hits = self.own(line.kinds), self.hits(line)
        if not self.values:
            return Role.ROW
        if line.kinds.replace(EMPTY, "") == WORD and WORD not in own and len(self.values) > 1:
            return Role.LABEL if self.holds(line) else Role.TEXT
        words = {j for j, kind in enumerate(line.kinds) if kind == WORD}
        has_gaps_only = not count_values(line.kinds) and words.issubset(self.words)
        if self.holds(line) and own[0] != WORD and (hits or has_gaps_only):
            return Role.ROW
        pushed_right = count_values(self.own(line.kinds[-self.width :])) == len(self.values) > 1  # by a label's spaces
        return Role.FAULTY if hits >= min(2, len(self.values)) or pushed_right or not words else Role.TEXT


def shape_of(lines: Sequence[Line]) -> Shape:
    """Return the commonest width among some lines, and the columns in which values outnumber words."""
    width = Counter(len(line.kinds) for line in lines).most_common(1)[0][0]
    rows = "".join(line.kinds for line in lines if len(line.kinds) == width)
    columns = [rows[j::width] for j in range(width)]
    values = tuple(j for j, kinds in enumerate(columns) if _holds_values(kinds))
    words = tuple(j for j, kinds in enumerate(columns) if WORD in kinds and not _holds_values(kinds))
    return Shape(width, values, words)


def _holds_values(kinds: str) -> bool:
    values = count_values(kinds)
    return values > 0 and values + kinds.count(SPOILT) >= kinds.count(WORD)
