"""Empty cells: the combinations of crossed factors that no row has.

An empty cell makes some column of the interaction a combination of earlier ones. Which one depends only on the cells
that occur, so it is found here, before any fitting, from a design with one row for each cell. That column is left out,
and any dependence that the solver still meets is among the numbers and is refused.

The same combinations say which new rows the fit can predict: those in which they still hold.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from squarely.kernels.lanes import Array
from squarely.models.expressions.evaluation import evaluate
from squarely.models.expressions.tree import ONE, Node, added, number, times
from squarely.models.formula.factors import Computed, Factor, factor_label
from squarely.table.levels import level_codes
from squarely.table.names import listing
from squarely.table.rows import Rows

_DEPENDENT = 1e-9  # of a column's sum of squares. The columns hold 0 and 1, so a true remainder is far larger.
_MOST_NAMED = 5  # empty cells in a note

Levels = Mapping[str, tuple[str, ...]]


class Column(NamedTuple):
    """A column of a formula: the product of its parts."""

    parts: tuple[Node, ...]
    cell: Mapping[Factor, int]  # the code of the level that it is of, in each of its factors
    indicator: Node  # the product of the parts that are levels
    numeric: tuple[Node, ...]  # the other parts


class Cells(NamedTuple):
    """The combinations of levels that occur."""

    factors: Sequence[Factor]
    codes: Array  # a row for each combination, and a column for each factor

    def of(self, factors: Sequence[Factor]) -> "Cells":
        return Cells(factors, _distinct(self.codes[:, [self.factors.index(factor) for factor in factors]]))

    def holding(self, column: Column) -> Array:
        places = [self.factors.index(factor) for factor in column.cell]
        return np.flatnonzero((self.codes[:, places] == list(column.cell.values())).all(axis=1))


def _distinct(codes: Array) -> Array:
    import polars as pl

    return pl.DataFrame(codes, orient="row").unique().to_numpy() if len(codes) else codes


def _codes(factor: Factor, rows: Rows, levels: Levels) -> Array:
    if isinstance(factor, Computed):
        return evaluate(factor.code, rows).high
    return level_codes(rows.labels[factor], levels[factor])


def cells_in(batches: Iterator[Rows], factors: Sequence[Factor], levels: Levels) -> Cells:
    found = np.empty((0, len(factors)), int)
    for rows in batches:
        codes = np.column_stack([_codes(factor, rows, levels) for factor in factors])
        codes = codes[(codes >= 0).all(axis=1)]  # Rows in which a comparison is undefined are refused later.
        found = _distinct(np.concatenate([found, codes.astype(int)]))
    return Cells(factors, found)


def _names(factor: Factor, levels: Levels) -> dict[int, str]:
    if isinstance(factor, Computed):
        return {code: factor.names[code] for code in factor.order}
    return dict(enumerate(levels[factor]))


def count_empty(cells: Cells, levels: Levels) -> int:
    return math.prod(len(_names(factor, levels)) for factor in cells.factors) - len(cells.codes)


def describe_empty(cells: Cells, levels: Levels) -> str:
    """Name the first few empty cells of one crossing."""
    names, present = [_names(factor, levels) for factor in cells.factors], set(map(tuple, cells.codes.tolist()))
    empty = islice((cell for cell in product(*names) if cell not in present), _MOST_NAMED)
    shown = [
        ":".join(f"{factor_label(factor)}[{own[code]}]" for factor, own, code in zip(cells.factors, names, cell))
        for cell in empty
    ]
    more = count_empty(cells, levels) - len(shown)
    return listing(shown) + (f" and {more:,} more" if more else "")


def _relations(holding: Sequence[Array], count: int) -> Iterator[tuple[int, Array]]:
    """Yield each indicator that earlier ones add up to, with weights on them all that give zero in every cell."""
    from scipy.linalg import solve_triangular
    from scipy.sparse import csr_array

    starts, size = np.cumsum([0, *map(len, holding)]), len(holding)
    design = csr_array((np.ones(starts[-1]), np.concatenate(holding), starts), (size, count))
    products, root = (design @ design.T).toarray(), np.eye(size)
    for k in range(size):  # Cholesky's factorisation, in which a dependent column keeps its row of the identity
        remainder = products[k, k:] - root[:k, k] @ root[:k, k:]
        if remainder[0] > _DEPENDENT * products[k, k]:
            root[k, k:] = remainder / math.sqrt(remainder[0])
        else:
            yield k, -solve_triangular(root, np.eye(1, size, k)[0], check_finite=False)


def undefined_columns(columns: Sequence[Column], cells: Cells) -> tuple[set[int], Node]:
    """Return the places of the columns that empty cells leave undefined, and a tree that is 0 where none is needed."""
    by_numbers: dict[frozenset[Node], list[int]] = {}
    for k, column in enumerate(columns):
        if all(factor in cells.factors for factor in column.cell):
            by_numbers.setdefault(frozenset(column.numeric), []).append(k)
    undefined, weights = set(), np.zeros(len(columns))
    mixing = np.random.default_rng(0)  # With unrelated weights, one sum is zero only where every relation holds.
    for places in by_numbers.values():
        for k, relation in _relations([cells.holding(columns[place]) for place in places], len(cells.codes)):
            if len(columns[places[k]].cell) > 1:  # Factors that merely repeat each other are refused as collinear.
                undefined.add(places[k])
                weights[places] += mixing.uniform(1, 2) * np.where(np.abs(relation) > _DEPENDENT, relation, 0)
    return undefined, added([times(number(w), column.indicator) for w, column in zip(weights, columns) if w])


def product_of(parts: Sequence[Node]) -> Node:
    return reduce(times, parts, ONE)
