"""Recovering a column from a transformed response, such as y from log(y)."""

from collections.abc import Callable
from operator import add, mul, sub, truediv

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
# Given v = a op b, these find a from (v, b), and b from (v, a).
_SOLVE_LEFT: dict[str, Callable[[Array, Array], Array]] = {"+": sub, "-": add, "*": truediv, "/": mul}
_SOLVE_RIGHT = _SOLVE_LEFT | {"-": lambda v, a: a - v, "/": lambda v, a: a / v}


def undone(node: Node, name: str, values: Array, rows: Rows) -> Array:
    """Solve `node = values` for the one column in it that is being filled."""
    if not node.args:
        return values
    if node.op in _UNDO:
        return undone(node.args[0], name, _UNDO[node.op](values), rows)
    left, right = node.args[0], node.args[-1]
    in_left, in_right = name in leaves(left, "column"), name in leaves(right, "column")
    if node.op not in _SOLVE_LEFT or (in_left and in_right):
        raise DataError(
            f"`{name}` cannot be recovered from {show(node)}. Fit `{name}` itself, or a log, root or ratio of it."
        )
    if in_left:
        return undone(left, name, _SOLVE_LEFT[node.op](values, evaluate(right, rows).high), rows)
    return undone(right, name, _SOLVE_RIGHT[node.op](values, evaluate(left, rows).high), rows)
