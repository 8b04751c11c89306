"""Reading a call in a formula, such as ns(x, df=4), whose arguments come by place or by name as in R."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from squarely.errors import DataError
from squarely.models.expressions.evaluation import Program
from squarely.models.expressions.parser import bind, parse
from squarely.models.expressions.tokens import syntax_error
from squarely.models.expressions.tree import Node

_MARK = re.compile(r"""`[^`]*`|'[^']*'|"[^"]*"|[][(),]""")
_DEPTH = {"(": 1, "[": 1, ")": -1, "]": -1}
_CALL = re.compile(r"(?P<name>[^\W\d][\w.]*)\s*\(")
_KEYWORD = re.compile(r"\s*(?:(?P<name>[A-Za-z][\w.]*)\s*=(?!=))?\s*")
_TRUTH = dict.fromkeys(["TRUE", "True", "T"], True) | dict.fromkeys(["FALSE", "False", "F"], False)


def closing(text: str, start: int) -> int:
    """Return the place after the bracket that closes the one at `start`."""
    depth = 0
    for match in _MARK.finditer(text, start):
        if not (depth := depth + _DEPTH.get(match[0], 0)):
            return match.end()
    raise syntax_error(text, start, "This bracket is never closed")


class Piece(NamedTuple):
    """A stretch of a formula. It keeps the whole text, for errors to point into."""

    formula: str
    start: int
    stop: int

    @property
    def text(self) -> str:
        return self.formula[self.start : self.stop].strip()

    @property
    def label(self) -> str:
        """The text with standard spacing."""
        return re.sub(r" ?, ?", ", ", re.sub(r" ?= ?", "=", " ".join(self.text.split())))

    @property
    def function(self) -> str | None:
        """The name of the function, if the whole piece is one call."""
        call = _CALL.match(self.formula, self.start, self.stop)
        return call["name"] if call and closing(self.formula, call.end() - 1) == self.start + len(self.text) else None

    def fail(self, problem: str) -> DataError:
        return syntax_error(self.formula, self.start, problem)

    def items(self) -> list["Piece"]:
        """Split what is inside the first brackets at its commas."""
        depth, edges = 0, []
        for match in _MARK.finditer(self.formula, self.start, self.stop):
            depth += _DEPTH.get(match[0], 0)
            if (match[0], depth) in (("(", 1), ("[", 1), (",", 1), (")", 0), ("]", 0)):
                edges.append(match.start())
        return [Piece(self.formula, start + 1, stop) for start, stop in pairwise(edges)]

    def arguments(self, names: Sequence[str]) -> Mapping[str, "Piece"]:
        """Match a call's arguments to names, the first of which must be given."""
        usage = f"{self.function}() takes {', '.join(names)}"
        named: dict[str, Piece] = {}
        unnamed = []
        for item in self.items():
            keyword = _KEYWORD.match(self.formula, item.start, item.stop)
            assert keyword
            value, name = item._replace(start=keyword.end()), (keyword["name"] or "").replace("_", ".")
            if not name:
                unnamed.append(value)
            elif name in names and name not in named:
                named[name] = value
            else:
                raise item.fail(f"{usage}, once each; not `{name}`")
        free = [name for name in names if name not in named]
        if len(unnamed) > len(free) or (names[0] in free and not unnamed):
            raise self.fail(usage)
        return named | dict(zip(free, unnamed))

    @property
    def is_truth(self) -> bool:
        return self.text in _TRUTH

    def truth(self) -> bool:
        if not self.is_truth:
            raise self.fail(f"This must be TRUE or FALSE, not {self.text}")
        return _TRUTH[self.text]

    def number(self) -> float:
        def refuse(name: str) -> Node:
            raise self.fail(f"This must be a number written out, not `{name}`")

        tree = bind(parse(*self), lambda name: None, refuse)
        if not math.isfinite(value := float(Program([tree])({}, {})[0])):
            raise self.fail(f"This must be a finite number, not {self.text}")
        return value

    def whole(self, least: int, most: int) -> int:
        if not (value := self.number()).is_integer() or not least <= value <= most:
            raise self.fail(f"This must be a whole number from {least} to {most}, not {self.text}")
        return int(value)

    def numbers(self) -> list[float]:
        """Read one number, R's c(1, 2) or Python's [1, 2]."""
        is_list = self.function == "c" or self.text[:1] == "[" or (self.text[:1] == "(" and len(self.items()) > 1)
        return [item.number() for item in (self.items() if is_list else [self])]
