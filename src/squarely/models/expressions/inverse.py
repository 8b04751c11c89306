"""Recovering a column from a transformed response, such as y from log(y).

The response is peeled from the outside in. Each `Step` undoes one operation, and knows which values that operation can
take, so that an interval which runs beyond them ends where y does: at 0 for sqrt(y), and at infinity for 1/y.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from squarely.errors import DataError
from squarely.kernels.lanes import Array
from squarely.models.expressions.calculus import separate
from squarely.models.expressions.evaluation import Program, float_columns
from squarely.models.expressions.tree import (
    ONE,
    TWO,
    ZERO,
    Node,
    call,
    column,
    leaves,
    minus,
    negate,
    number,
    over,
    parameter,
    plus,
    power,
    show,
    substitute,
    times,
)
from squarely.table.rows import Rows

V = parameter("v")  # the value of the operation that is undone


class Step(NamedTuple):
    undo: Node  # in terms of V
    low: float = -math.inf  # the range of V
    high: float = math.inf
    pole: Node | None = None  # `undo` is infinite where this is zero


_FUNCTIONS = {
    "neg": Step(negate(V)),
    "log": Step(call("exp", V)),
    "log2": Step(power(TWO, V)),
    "log10": Step(power(number(10), V)),
    "log1p": Step(call("expm1", V)),
    "exp": Step(call("log", V), 0),
    "expm1": Step(call("log1p", V), -1),
    "sqrt": Step(power(V, TWO), 0),
    "cbrt": Step(power(V, number(3))),
    "asin": Step(call("sin", V), -math.pi / 2, math.pi / 2),
    "acos": Step(call("cos", V), 0, math.pi),
    "atan": Step(call("tan", V), -math.pi / 2, math.pi / 2),
    "sinh": Step(call("asinh", V)),
    "asinh": Step(call("sinh", V)),
    "tanh": Step(call("atanh", V), -1, 1),
    "atanh": Step(call("tanh", V)),
}
# Given V = a op b, these find a from b, and b from a.
_LEFT = {"+": minus, "-": plus, "*": over, "/": times}
_RIGHT = {
    "+": lambda a: Step(minus(V, a)),
    "-": lambda a: Step(minus(a, V)),
    "*": lambda a: Step(over(V, a)),
    "/": lambda a: Step(over(a, V), pole=V),
    "^": lambda a: Step(over(call("log", V), call("log", a)), 0),
}


def _root(exponent: Node, positive: bool) -> Step | None:
    if leaves(exponent, "column") or not (value := float(Program([exponent])({}, {})[0])):
        return None
    if value == -1:
        return Step(over(ONE, V), pole=V)
    root = call("sqrt", V) if value == 2 else power(V, over(ONE, exponent))
    return Step(root, 0) if positive or not value.is_integer() else None


def _ratio(node: Node, name: str) -> Step | None:
    """Undo (p*y + q)/(r*y + s), such as the odds y/(1 - y)."""
    above, below = (separate(substitute(side, "column", {name: V}), [V.value]) for side in node.args)
    if above is None or below is None:
        return None
    p, q, r, s = (side.get(key, ZERO) for side in (above, below) for key in (V.value, None))
    pole = minus(p, times(r, V))
    return Step(over(minus(times(s, V), q), pole), pole=pole)


def _peeled(node: Node, name: str, positive: bool) -> tuple[Step | None, Node]:
    """Return the step that undoes the outermost operation, and what is then left."""
    left, right = node.args[0], node.args[-1]
    if node.op == "named":
        return Step(V), right
    if node.op not in _RIGHT:
        return _FUNCTIONS.get(node.op), left
    if name not in leaves(left, "column"):
        return _RIGHT[node.op](left), right
    if name in leaves(right, "column"):
        return _ratio(node, name) if node.op == "/" else None, column(name)
    return _root(right, positive) if node.op == "^" else Step(_LEFT[node.op](V, right)), left


def steps(response: Node, name: str, positive: bool = False) -> Iterator[Step]:
    """Yield the steps from the response to the column. A whole power is undone only if its base is `positive`."""
    node = response
    while node.args:
        step, node = _peeled(node, name, positive)
        if step is None:
            raise DataError(
                f"`{name}` cannot be recovered from {show(response)}. "
                f"Fit `{name}` itself, or a log, root or ratio of it."
            )
        yield step


def solved(response: Node, name: str, right: Node) -> Node:
    """Solve `response = right` for the column, with the positive root of any power."""
    while len(response.args) == 1 and response.op == right.op:  # as in log(y) = log(a*x + b)
        response, right = response.args[0], right.args[0]
    for step in steps(response, name, positive=True):
        right = substitute(step.undo, "parameter", {V.value: right})
    return right


def _applied(tree: Node, values: Array, rows: Rows) -> Array:
    return Program([tree])(float_columns(rows, tree), {V.value: values})[0]


@np.errstate(all="ignore")
def undone_around(response: Node, name: str, values: Array, rows: Rows, positive: bool = False) -> Array:
    """Undo a stack of values: first the centres, and then the ends of intervals around them."""
    for step in steps(response, name, positive):
        given = np.clip(values, step.low, step.high)
        values = _applied(step.undo, given, rows)
        if step.pole:  # An end that has passed the pole comes back from the other infinity.
            sides = np.sign(_applied(step.pole, given, rows))
            values = np.where(sides * sides[0] < 0, np.copysign(np.inf, values[0] - values), values)
    return values


def undone(response: Node, name: str, values: Array, rows: Rows, positive: bool = False) -> Array:
    """Solve `response = values` for the column."""
    return undone_around(response, name, np.asarray(values)[None], rows, positive)[0]
