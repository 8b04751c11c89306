"""Expressions as immutable trees, with builders that simplify as they go."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple


class Node(NamedTuple):
    """An operator or function with its arguments, or a leaf.

    The leaves are `number`, `name` (not yet bound), `column`, `parameter` and `level`, whose value is a column and one
    of its labels: 1 in the rows with that label and 0 in the rest. A `title` is the name of a `named` tree.
    """

    op: str
    args: tuple["Node", ...] = ()
    value: Any = None  # a float, a name, or (column, label), as `op` says


def number(value: float) -> Node:
    return Node("number", (), float(value))


def unbound(name: str) -> Node:
    return Node("name", (), name)


def column(name: str) -> Node:
    return Node("column", (), name)


def parameter(name: str) -> Node:
    return Node("parameter", (), name)


def call(function: str, *args: Node) -> Node:
    return Node(function, args)


def named(name: str, tree: Node) -> Node:
    """Return a tree that is computed as it stands, but shown by a short name."""
    return Node("named", (Node("title", (), name), tree))


ZERO, ONE, TWO, PI = number(0), number(1), number(2), number(math.pi)


def negate(a: Node) -> Node:
    if a.op == "number":
        return number(-a.value)
    return a.args[0] if a.op == "neg" else Node("neg", (a,))


def plus(a: Node, b: Node) -> Node:
    return b if a == ZERO else a if b == ZERO else Node("+", (a, b))


def minus(a: Node, b: Node) -> Node:
    return a if b == ZERO else negate(b) if a == ZERO else Node("-", (a, b))


def times(a: Node, b: Node) -> Node:
    return ZERO if ZERO in (a, b) else b if a == ONE else a if b == ONE else Node("*", (a, b))


def over(a: Node, b: Node) -> Node:
    return a if a == ZERO or b == ONE else Node("/", (a, b))


def power(a: Node, b: Node) -> Node:
    return a if b == ONE else ONE if b == ZERO else Node("^", (a, b))


def added(terms: Sequence[Node]) -> Node:
    """Add terms in a balanced tree, which stays shallow however many there are."""
    if half := len(terms) // 2:
        return plus(added(terms[:half]), added(terms[half:]))
    return terms[0] if terms else ZERO


def walk(node: Node) -> Iterator[Node]:
    """Yield every node, from left to right."""
    stack = [node]
    while stack:
        yield (node := stack.pop())
        stack += reversed(node.args)


def leaves(node: Node | None, op: str) -> list[Any]:
    """List the values of one kind of leaf, once each, in order of appearance."""
    if node is None or not node.args:
        return [node.value] if node and node.op == op else []
    return list(dict.fromkeys(leaf.value for leaf in walk(node) if leaf.op == op))


def rewrite(node: Node, change: Callable[[Node], Node]) -> Node:
    """Apply a change to every leaf."""
    return Node(node.op, tuple([rewrite(arg, change) for arg in node.args])) if node.args else change(node)


def substitute(node: Node, op: str, replacements: Mapping[str, Node]) -> Node:
    return rewrite(node, lambda leaf: replacements.get(leaf.value, leaf) if leaf.op == op else leaf)


def terms_of(node: Node, sign: int = 1) -> list[tuple[int, Node]]:
    """Flatten a sum into signed terms."""
    if node.op == "neg":
        return terms_of(node.args[0], -sign)
    if node.op in ("+", "-"):
        return terms_of(node.args[0], sign) + terms_of(node.args[1], sign if node.op == "+" else -sign)
    return [(sign, node)]


def factors_of(node: Node, exponent: int = 1) -> list[tuple[int, Node]]:
    """Flatten a product into factors, each with its exponent of 1 or -1."""
    if node.op == "neg":
        return [(1, number(-1)), *factors_of(node.args[0], exponent)]
    if node.op in ("*", "/"):
        return factors_of(node.args[0], exponent) + factors_of(node.args[1], exponent if node.op == "*" else -exponent)
    return [(exponent, node)]


def quoted(name: str) -> str:
    """Write a name as the parser reads it."""
    parts = re.sub(r"\[[0-9]+\]$", "", name).split(".")
    return name if all(part.isidentifier() for part in parts) else f"`{name}`"


# How tightly each operator binds. A part is bracketed if it binds less tightly than its place needs.
OR, AND, NOT, COMPARISON, SUM, PRODUCT, POWER, ATOM = range(1, 9)
BINDING = {"or": OR, "and": AND, "not": NOT, "+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "neg": PRODUCT, "^": POWER}
BINDING |= dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], COMPARISON)


def show(node: Node, leaf: Callable[[Node], str | None] = lambda node: None, need: int = OR) -> str:
    """Write a tree as text, with no more brackets than it needs. `leaf` may supply the text of any leaf."""
    binding = BINDING.get(node.op, ATOM)
    if node.op == "solution":  # of rate equations, which is known by its state's name
        return show(node.args[0], leaf)
    if node.op == "named":  # Unless its name is a call, it needs brackets among other things.
        text = node.args[0].value
        binding = ATOM if re.fullmatch(r"[\w.]+\(.*\)(?:\d*|\[\w+\])", text) and "'" not in text else OR
    elif not node.args:
        text = leaf(node) or _show_leaf(node)
        binding = PRODUCT if text.startswith("-") and node.op != "column" else ATOM
    elif node.op == "neg":
        inner = show(node.args[0], leaf, PRODUCT)
        text = inner[1:] if inner.startswith("-") else f"-{inner}"
    elif node.op == "not":
        text = f"not {show(node.args[0], leaf, ATOM)}"
    elif binding == SUM:
        right = show(node.args[1], leaf, SUM if node.op == "+" else PRODUCT)
        sign = "-" if (node.op == "-") != right.startswith("-") else "+"  # a + -b is written a - b.
        text = f"{show(node.args[0], leaf, SUM)} {sign} {right.removeprefix('-')}"
    elif binding < ATOM:
        left = show(node.args[0], leaf, binding + 1 if binding in (POWER, COMPARISON) else binding)
        text = left + (node.op if binding > SUM else f" {node.op} ") + show(node.args[1], leaf, binding + 1)
    else:
        text = f"{node.op}({', '.join(show(arg, leaf) for arg in node.args)})"
    return f"({text})" if binding < need else text


def _show_leaf(node: Node) -> str:
    if node.op == "number":
        return "pi" if node == PI else repr(node.value).removesuffix(".0")
    if node.op == "label":
        return repr(node.value)
    return f"{node.value[0]}[{node.value[1]}]" if node.op == "level" else quoted(node.value)
