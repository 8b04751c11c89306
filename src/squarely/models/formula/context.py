"""The table that a formula is about, and the values in it that settle knots, scalings and levels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from squarely.kernels.lanes import Array
from squarely.models.equation import Roles, bind_columns
from squarely.models.expressions.evaluation import evaluate
from squarely.models.expressions.parser import parse
from squarely.models.expressions.tree import Node, leaves
from squarely.models.formula.calls import Piece
from squarely.table.clock import Clock
from squarely.table.rows import Rows
from squarely.table.source import Source


@dataclass
class Context:
    source: Source
    roles: Roles
    per: str | None
    references: dict[str, tuple[Piece, bool]] = field(default_factory=dict)  # and whether a number may be a place
    _clocks: dict[str, Clock] = field(default_factory=dict)

    def bound(self, piece: Piece) -> Node:
        return bind_columns(parse(*piece), self.source, self.roles)

    def column(self, piece: Piece, function: str | None) -> str:
        if (node := self.bound(piece)).op != "column":
            raise piece.fail(f"{function}() takes the name of one column")
        return str(node.value)

    def clock(self, name: str) -> Clock:
        if name not in self._clocks:
            self._clocks[name] = self.source.clock(name, self.per, thorough=True, dated=True)
        return self._clocks[name]

    def complete_rows(self, numeric: Sequence[str], labels: Sequence[str] = ()) -> Iterator[Rows]:
        clocks = {name: self.clock(name) for name in numeric if self.source.holds_times(name)}
        return (batch.rows(clocks).complete() for batch in self.source.batches(numeric, labels))

    def values(self, piece: Piece) -> tuple[Node, Array]:
        """Return an expression with its values. As in R, a row counts even if it lacks the model's other columns."""
        node = self.bound(piece)
        if not (names := leaves(node, "column")):
            raise piece.fail("This must be a column, or an expression in columns")
        values = np.concatenate([evaluate(node, rows).high for rows in self.complete_rows(names)])
        values = values[np.isfinite(values)]
        if not len(values) or values.min() == values.max():
            raise piece.fail(f"`{piece.text}` needs at least two different values")
        return node, values
