"""A linear model with factors, as a few dense columns and each row's place among the sparse ones.

A sparse column is a product of levels, such as g[a]*h[b], times a numeric *base*, which may be 1. Those with the same
factors and the same base share a *slot*, and in each slot a row has one column at most that is not zero. So the work
and the memory go by the number of slots, not of levels. `kernels/linear/sparse.py` forms the sums.
"""

import math
from functools import lru_cache, reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from squarely.kernels import twice
from squarely.kernels.lanes import Array
from squarely.kernels.linear.solve import COEFFICIENT, CURVE_ROWS
from squarely.kernels.linear.sparse import Widening
from squarely.kernels.linear.state import SCALE, SHIFT
from squarely.kernels.linear.sums import uncompiled_seconds
from squarely.kernels.threads import spans
from squarely.models.expressions.evaluation import evaluate
from squarely.models.expressions.tree import ONE, Node, leaves, times
from squarely.models.model import Terms
from squarely.table.coding import coded, crossed
from squarely.table.lazy_polars import pl
from squarely.table.levels import level_codes
from squarely.table.rows import Numbers, Rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A job that NumPy does this quickly with every column in full is done so, since the sparse sums must be compiled.
SMALL_SECONDS = 0.3
_CELLS_AT_ONCE = 4096
_PAIR = slice(COEFFICIENT, COEFFICIENT + 2)  # the rows of a curve that hold its coefficients


class Slot(NamedTuple):
    factors: tuple[str, ...]
    base: int  # its variable in the narrow terms, counting from 1; 0 if the columns are plain indicators
    columns: dict[tuple[str, ...], int]  # by their level of each factor


class Sparse(NamedTuple):
    narrow: Terms  # the dense variables, and then the bases
    slots: list[Slot]
    levels: dict[str, dict[str, int]]  # those of each factor that some column has, numbered from 1
    widening: Widening

    def places(self, rows: Rows) -> Array:
        """Return each row's column in each slot, or 0 where it has none."""
        codes = {name: level_codes(rows.labels[name], list(known)) + 1 for name, known in self.levels.items()}
        places = np.empty((rows.size, len(self.slots)), np.int32)
        for k, slot in enumerate(self.slots):
            # Take one factor at a time, and tell each row by one of the columns that agree with it so far.
            of_rows = of_columns = np.zeros(1, np.int32)
            for name, levels in zip(slot.factors, zip(*slot.columns)):
                own = [self.levels[name][level] for level in levels]
                table = np.zeros((of_columns.max() + 1, len(self.levels[name]) + 1), np.int32)
                table[of_columns, own] = list(slot.columns.values())
                of_rows, of_columns = table[of_rows, codes[name]], table[of_columns, own]
            places[:, k] = of_rows
        return places

    def unlabelled(self, rows: Rows) -> list[Array]:
        """Return the places of the rows that lack a label, for each factor that has such rows."""
        labels = (rows.labels[name] for name in self.levels)
        return [np.flatnonzero(each.is_null().to_numpy()) for each in labels if each.has_nulls()]

    @np.errstate(all="ignore")
    def narrowed(self, frame: Array, variables: list[Numbers | None], places: Array) -> tuple[Array, Numbers]:
        """Return a curve of the narrow terms and a y, whose residuals are those of the whole curve."""
        narrow = np.zeros((CURVE_ROWS, self.narrow.layout.sum()))
        narrow[SCALE] = 1.0
        for part, (own, whole) in ((slice(COEFFICIENT), self.widening.variables.T), (_PAIR, self.widening.columns.T)):
            narrow[part, own] = frame[part, whole]
        (column, v, _), y = self.widening.sparse.T, len(self.narrow.degrees) + 1
        effects = np.zeros((2, frame.shape[1]))
        effects[:, column] = frame[_PAIR, column] * frame[SCALE, v] / narrow[SCALE, y]
        # A curve that was summed with every column in full has shifted them, which its intercept makes up for.
        moves = twice.multiply(tuple(frame[_PAIR, column]), (-frame[SHIFT, v] * frame[SCALE, v], 0.0))
        parts = np.concatenate([narrow[_PAIR, 0], *moves]).tolist()
        narrow[_PAIR, 0] = (high := math.fsum(parts)), math.fsum([*parts, -high])
        # y is shifted first, so that a large constant in it costs no digits.
        rest = twice.add(variables[-1].pair() if variables[-1] else (0.0, 0.0), (-narrow[SHIFT, y], 0.0))
        narrow[SHIFT, y] = 0.0
        for slot, own in zip(self.slots, places.T):
            effect, base = (-effects[0, own], -effects[1, own]), variables[slot.base - 1] if slot.base else None
            rest = twice.add(rest, twice.multiply(effect, base.pair()) if base else effect)
        return narrow, Numbers(*rest)


def _multiplied(node: Node) -> list[Node]:
    return [part for arg in node.args for part in _multiplied(arg)] if node.op == "*" else [node]


def _widening(terms: Terms, dense: list[int], slots: list[Slot], narrow: Terms) -> Widening:
    starts, narrow_starts = (np.cumsum([0, *each.layout]) for each in (terms, narrow))
    variables = [(0, 0), *enumerate(dense, 1), (len(narrow.degrees) + 1, len(terms.degrees) + 1)]
    columns = [(narrow_starts[own] + k, starts[v] + k) for own, v in variables for k in range(terms.layout[v])]
    variable_at = {start: v for v, start in enumerate(starts.tolist())}
    sparse = [(column, variable_at[column], slot.base) for slot in slots for column in slot.columns.values()]
    bases = narrow_starts[[slot.base for slot in slots]]
    return Widening(variables=np.array(variables), columns=np.array(columns), sparse=np.array(sparse), slots=bases)


@lru_cache(8)
def _split(terms: Terms) -> Sparse | None:
    dense: list[int] = []
    found: dict[tuple[tuple[str, ...], Node], dict[tuple[str, ...], int]] = {}
    levels: dict[str, dict[str, int]] = {}
    starts = np.cumsum(terms.layout).tolist()
    for v, (variable, degree) in enumerate(zip(terms.variables, terms.degrees), 1):
        parts = _multiplied(variable)
        pairs = sorted(part.value for part in parts if part.op == "level")
        factors, own = tuple(name for name, _ in pairs), tuple(level for _, level in pairs)
        key = factors, reduce(times, [part for part in parts if part.op != "level"], ONE)
        if not pairs or degree > 1 or own in found.get(key, ()):
            dense.append(v)
            continue
        found.setdefault(key, {})[own] = starts[v - 1]
        for name, level in pairs:
            known = levels.setdefault(name, {})
            known.setdefault(level, len(known) + 1)
    if not found:
        return None
    bases = list(dict.fromkeys(base for _, base in found if base != ONE))
    slots = [
        Slot(factors, 0 if base == ONE else len(dense) + 1 + bases.index(base), columns)
        for (factors, base), columns in found.items()
    ]
    variables = (*(terms.variables[v - 1] for v in dense), *bases)
    degrees = (*(terms.degrees[v - 1] for v in dense), *[1] * len(bases))
    narrow = Terms(terms.intercept, variables, degrees, offset=terms.offset)
    return Sparse(narrow, slots, levels, _widening(terms, dense, slots, narrow))


def sparse_form(terms: Terms, rows: Rows) -> Sparse | None:
    """Return the sparse form of some terms, if they have one and these rows are enough to gain by it."""
    if not rows.labels or uncompiled_seconds(len(terms.columns) + 1, rows.size, 1) <= SMALL_SECONDS:
        return None
    return _split(terms)


def sparse_matrix(values: Array, places: Array, width: int) -> "csr_array":
    """Return the matrix that has each row of `values` in the columns that `places` gives."""
    from scipy.sparse import csr_array

    starts = np.arange(len(values) + 1) * values.shape[1]
    return csr_array((values.flatten(), places.flatten(), starts), (len(values), width))


def evaluate_by_cell(node: Node, rows: Rows) -> Numbers:
    """Evaluate a tree of many levels once for each distinct row, and on few enough at a time to hold its steps."""
    keys = [rows.labels[name] for name in dict(leaves(node, "level"))]
    keys += [pl.Series(rows.columns[name].high) for name in leaves(node, "column")]
    cells = crossed([coded(key) for key in keys])
    distinct = rows.take(cells.of_some_row(np.arange(rows.size)))
    parts = [evaluate(node, distinct.take(span)).high for span in spans(cells.size, cells.size // _CELLS_AT_ONCE)]
    return Numbers(np.concatenate(parts)[cells.codes])


def sparse_width(terms: Terms) -> int:
    """Count the numbers that stand for a row of a long table."""
    sparse = _split(terms)
    return len(sparse.narrow.columns) + len(sparse.slots) if sparse else len(terms.columns)
