"""The functions that expressions may use, exact derivatives, and finding the parameters that enter linearly."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from squarely.kernels.lanes import Array
from squarely.models.expressions.tree import ONE, TWO, ZERO, Node, call, minus, negate, number, over, plus, power, times


class Function(NamedTuple):
    compute: Callable[..., Array]
    slope: Callable[[Node, Node], Node] | None = None  # from the argument u and the function's own value f
    arity: int = 1


def _special(name: str, value: Array) -> Array:
    from scipy import special

    return getattr(special, name)(value)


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
    "erf": Function(partial(_special, "erf"), lambda u, f: _bell(u)),
    "erfc": Function(partial(_special, "erfc"), lambda u, f: negate(_bell(u))),
    "min": Function(np.minimum, arity=2),
    "max": Function(np.maximum, arity=2),
}
SYNONYMS = {"ln": "log", "arcsin": "asin", "arccos": "acos", "arctan": "atan"}


def _power_rule(f: Node, a: Node, b: Node, da: Node, db: Node) -> Node:
    lowered = number(b.value - 1) if b.op == "number" else minus(b, ONE)
    return plus(times(times(b, power(a, lowered)), da), times(times(f, call("log", a)), db))


# The derivative of f = a op b, from those of a and b. min and max equal (a + b -/+ |a - b|) / 2.
_RULES: dict[str, Callable[[Node, Node, Node, Node, Node], Node]] = {
    "neg": lambda f, a, b, da, db: negate(da),
    "+": lambda f, a, b, da, db: plus(da, db),
    "-": lambda f, a, b, da, db: minus(da, db),
    "*": lambda f, a, b, da, db: plus(times(da, b), times(a, db)),
    "/": lambda f, a, b, da, db: over(minus(da, times(f, db)), b),
    "^": _power_rule,
    "min": lambda f, a, b, da, db: over(minus(plus(da, db), times(call("sign", minus(a, b)), minus(da, db))), TWO),
    "max": lambda f, a, b, da, db: over(plus(plus(da, db), times(call("sign", minus(a, b)), minus(da, db))), TWO),
}


def derivative(node: Node, leaf: Node) -> Node:
    """Differentiate with respect to a parameter or a column."""
    if not node.args:
        return ONE if node == leaf else ZERO
    a, b = node.args[0], node.args[-1]
    da = derivative(a, leaf)
    db = derivative(b, leaf) if len(node.args) > 1 else ZERO
    if da == db == ZERO:
        return ZERO
    if node.op in FUNCTIONS and (slope := FUNCTIONS[node.op].slope):
        return times(slope(a, node), da)
    return _RULES[node.op](node, a, b, da, db)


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
    for name in candidates:
        if name in (separate(node, [*chosen, name]) or ()):
            chosen.append(name)
    return chosen
