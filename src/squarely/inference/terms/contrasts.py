"""The coefficients that a fit would have had with sum contrasts, whatever its coding was.

For a factor of K levels, let c be a level's indicator less 1/K. The indicator of any level but the first is then
1/K + c, and that of the first is 1/K less all the others' c. Multiplying these out writes each column as a sum of
pieces: its numeric part, times one c from each of some factors. A piece belongs to the first term that it appears in,
and a term's pieces span just what its columns would under sum contrasts.
"""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import product

import numpy as np

from squarely.kernels.lanes import Array
from squarely.models.expressions.tree import ONE, Node, factors_of
from squarely.models.model import Model


def _centred(indicator: Node, model: Model) -> list[tuple[Node | None, float]]:
    """Write an indicator as multiples of 1, which is None, and of the centred indicators."""
    factor, level = indicator.value
    first, *others = model.levels[factor]
    centred = [(Node("level", (), (factor, each)), -1.0) for each in others] if level == first else [(indicator, 1.0)]
    return [(None, 1 / (len(others) + 1)), *centred]


def _pieces(column: Node, model: Model) -> Iterator[tuple[object, float]]:
    factors = factors_of(column)
    numeric = frozenset(Counter(each for each in factors if each[1].op != "level" and each[1] != ONE).items())
    for choice in product(*(_centred(node, model) for _, node in factors if node.op == "level")):
        centred = frozenset(node for node, _ in choice if node)
        if numeric or centred or not model.absorbed:  # A constant is absorbed.
            yield (numeric, centred), math.prod(size for _, size in choice)


def sum_contrasts(model: Model) -> tuple[Array, Array]:
    """Return a row for each piece, of its multiple in each column; and the first column that each piece is in."""
    assert model.terms
    columns, rows = model.terms.columns, dict[object, Array]()
    for j, column in enumerate(columns):
        for piece, size in _pieces(column, model):
            if piece not in rows:
                rows[piece] = np.zeros(len(columns))
            rows[piece][j] = size
    matrix = np.array(list(rows.values()))
    return matrix, np.argmax(matrix != 0, axis=1)
