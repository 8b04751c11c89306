"""The functions that expressions may use, exact derivatives, and finding the parameters that enter linearly."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from squarely.models.expressions.tree import (
    ONE,
    TWO,
    ZERO,
    Node,
    call,
    leaves,
    minus,
    negate,
    number,
    over,
    plus,
    power,
    times,
)


class Function(NamedTuple):
    compute: Callable[..., Any]
    slope: Callable[[Node, Node], Node] | None = None  # from the argument and the function's own value
    arity: int = 1


def _special(name: str) -> Callable[..., Any]:
    def compute(value: Any) -> Any:
        from scipy import special

        return getattr(special, name)(value)

    return compute


def _square(u: Node) -> Node:
    return power(u, TWO)


def _bell(u: Node) -> Node:
    return times(number(2 / math.sqrt(math.pi)), call("exp", negate(_square(u))))


FUNCTIONS = {
    "exp": Function(np.exp, lambda u, f: f),
    "expm1": Function(np.expm1, lambda u, f: call("exp", u)),
    "log": Function(np.log, lambda u, f: over(ONE, u)),
    "log1p": Function(np.log1p, lambda u, f: over(ONE, plus(ONE, u))),
    "log2": Function(np.log2, lambda u, f: over(number(1 / math.log(2)), u)),
    "log10": Function(np.log10, lambda u, f: over(number(1 / math.log(10)), u)),
    "sqrt": Function(np.sqrt, lambda u, f: over(number(0.5), f)),
    "abs": Function(np.abs, lambda u, f: call("sign", u)),
    "sign": Function(np.sign, lambda u, f: ZERO),
    "sin": Function(np.sin, lambda u, f: call("cos", u)),
    "cos": Function(np.cos, lambda u, f: negate(call("sin", u))),
    "tan": Function(np.tan, lambda u, f: plus(ONE, _square(f))),
    "asin": Function(np.arcsin, lambda u, f: over(ONE, call("sqrt", minus(ONE, _square(u))))),
    "acos": Function(np.arccos, lambda u, f: over(number(-1), call("sqrt", minus(ONE, _square(u))))),
    "atan": Function(np.arctan, lambda u, f: over(ONE, plus(ONE, _square(u)))),
    "sinh": Function(np.sinh, lambda u, f: call("cosh", u)),
    "cosh": Function(np.cosh, lambda u, f: call("sinh", u)),
    "tanh": Function(np.tanh, lambda u, f: minus(ONE, _square(f))),
    "erf": Function(_special("erf"), lambda u, f: _bell(u)),
    "erfc": Function(_special("erfc"), lambda u, f: negate(_bell(u))),
    "min": Function(np.minimum, arity=2),
    "max": Function(np.maximum, arity=2),
}
SYNONYMS = {"ln": "log", "arcsin": "asin", "arccos": "acos", "arctan": "atan"}


def derivative(node: Node, leaf: Node) -> Node:
    """Differentiate with respect to a parameter or a column."""
    if not node.args:
        return ONE if node == leaf else ZERO
    a, b = node.args[0], node.args[-1]
    da = derivative(a, leaf)
    db = derivative(b, leaf) if len(node.args) > 1 else ZERO
    if da == db == ZERO:
        return ZERO
    match node.op:
        case "neg":
            return negate(da)
        case "+":
            return plus(da, db)
        case "-":
            return minus(da, db)
        case "*":
            return plus(times(da, b), times(a, db))
        case "/":
            return over(minus(da, times(node, db)), b)
        case "^":
            lowered = number(b.value - 1) if b.op == "number" else minus(b, ONE)
            return plus(times(times(b, power(a, lowered)), da), times(times(node, call("log", a)), db))
        case "min" | "max":  # They equal (a + b -/+ |a - b|) / 2.
            kink = times(call("sign", minus(a, b)), minus(da, db))
            return over((plus if node.op == "max" else minus)(plus(da, db), kink), TWO)
    slope = FUNCTIONS[node.op].slope
    assert slope
    return times(slope(a, node), da)


def separate(node: Node, linear: Collection[str]) -> dict[str | None, Node] | None:
    """Write a tree as a sum of parameters times their coefficients, with the rest under None; None if it is not."""
    if node.op == "parameter" and node.value in linear:
        return {node.value: ONE}
    parts = [separate(arg, linear) for arg in node.args]
    found = [part for part in parts if part is not None]
    if len(found) < len(parts):
        return None
    if all(part.keys() == {None} for part in found):
        return {None: node}
    a, b = found[0], found[-1]
    if node.op == "neg":
        return {name: negate(term) for name, term in a.items()}
    if node.op in ("+", "-"):
        return {name: (plus if node.op == "+" else minus)(a.get(name, ZERO), b.get(name, ZERO)) for name in a | b}
    if node.op in ("*", "/") and b.keys() == {None}:
        return {name: (times if node.op == "*" else over)(term, b[None]) for name, term in a.items()}
    if node.op == "*" and a.keys() == {None}:
        return {name: times(a[None], term) for name, term in b.items()}
    return None


def linear_parameters(node: Node, candidates: Sequence[str]) -> list[str]:
    """Choose parameters that are linear together. In `a*(x + b)` either is, but not both."""
    chosen: list[str] = []
    present = leaves(node, "parameter")
    for name in candidates:
        if name in present and separate(node, [*chosen, name]) is not None:
            chosen.append(name)
    return chosen
