"""Recovering a column from a transformed response, such as y from log(y)."""

from collections.abc import Callable

import numpy as np

from squarely.errors import DataError
from squarely.kernels.lanes import Array
from squarely.models.expressions.evaluation import evaluate
from squarely.models.expressions.tree import Node, leaves, show
from squarely.table.rows import Rows

_UNDO: dict[str, Callable[[Array], Array]] = {
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda v: 10.0**v,
    "log1p": np.expm1,
    "exp": np.log,
    "neg": np.negative,
    "sqrt": lambda v: np.maximum(v, 0) ** 2,
}


def undone(node: Node, name: str, values: Array, rows: Rows) -> Array:
    """Solve `node = values` for the one column in it that is being filled."""
    if not node.args:
        return values
    if node.op in _UNDO:
        return undone(node.args[0], name, _UNDO[node.op](values), rows)
    sides = [name in leaves(arg, "column") for arg in node.args]
    if node.op not in ("+", "-", "*", "/") or all(sides):
        raise DataError(
            f"`{name}` cannot be recovered from {show(node)}. Fit `{name}` itself, or a log, root or ratio of it."
        )
    other = evaluate(node.args[sides[0]], rows).high
    solved = {
        "+": values - other,
        "*": values / other,
        "-": values + other if sides[0] else other - values,
        "/": values * other if sides[0] else other / values,
    }
    return undone(node.args[sides[1]], name, solved[node.op], rows)
