"""The one parser of equations, weights, formula terms, answers and derived quantities.

Names and numbers are lifted out first, so Python's `ast` sees only placeholders and arithmetic. Its tree is copied
through an allow-list and never run.
"""

import ast
import difflib
import math
import re
from collections.abc import Callable

from squarely.errors import DataError
from squarely.models.expressions.calculus import FUNCTIONS, SYNONYMS
from squarely.models.expressions.tree import PI, Node, call, leaves, negate, number, rewrite

MAX_LENGTH = 4000
MAX_DEPTH = 100

_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_LETTER, _WORD = rf"[^\W\d{_SUPERSCRIPTS}]", rf"[^\W{_SUPERSCRIPTS}]"
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    rf"|`(?P<quoted>[^`]+)`|(?P<name>{_LETTER}{_WORD}*(?:\.{_WORD}*)*)"
    rf"|(?P<raised>[{_SUPERSCRIPTS}]+)|(?P<symbol>\*\*|[-+*/^(),−×·÷])|(?P<space>\s+)|(?P<other>.)"
)
_SYMBOLS = {"^": "**", "−": "-", "×": "*", "·": "*", "÷": "/"}
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}


def syntax_error(text: str, place: int, problem: str) -> DataError:
    start = max(place - 50, 0)
    return DataError(
        f"{problem} (at character {place + 1}):\n  {' '.join(text[start : place + 25].splitlines())}\n  "
        f"{' ' * (place - start)}^"
    )


def check_length(text: str) -> None:
    if len(text) > MAX_LENGTH:
        raise DataError(f"The expression has {len(text):,} characters, and the limit is {MAX_LENGTH:,}.")


def parse(text: str, start: int = 0, stop: int | None = None) -> Node:
    """Parse an expression, or the part of `text` between two places. Its names are left unbound."""
    check_length(text)
    stop = len(text) if stop is None else stop
    code, places, atoms, last = "", [], [], ""
    opened: list[int] = []
    for token in _TOKEN.finditer(text, start, stop):
        kind, word = str(token.lastgroup), token[str(token.lastgroup)]
        if kind == "space":
            continue
        if kind == "other" or (word == ")" and kind == "symbol" and not opened):
            raise syntax_error(text, token.start(), f"{word!r} has no meaning here")
        if kind == "raised":
            atoms.append(number(int(word[:9].translate(str.maketrans(_SUPERSCRIPTS, "0123456789")))))
            piece, kind = f"**v{len(atoms) - 1}", "number"
        elif kind == "symbol":
            piece, kind = _SYMBOLS.get(word, word), word
            opened = [*opened, token.start()] if word == "(" else opened[:-1] if word == ")" else opened
        else:
            atoms.append(number(float(word)) if kind == "number" else Node("name", (), word))
            piece = f"v{len(atoms) - 1}"
        if len(opened) > MAX_DEPTH:
            raise syntax_error(text, token.start(), f"Brackets nest more than {MAX_DEPTH} deep, which is the limit")
        if last in ("number", ")") and kind in ("name", "quoted", "("):
            if last == "number" and re.search(r"/ v\d+ $", code) and not _is_fraction(code, atoms):
                raise syntax_error(text, token.start(), "Add brackets or a * to say whether this is below the line")
            piece = "*" + piece  # 1.68x, 2(x + 1) and (a)(b) are products.
        code, last = code + piece + " ", kind
        places += [token.start()] * (len(piece) + 1)
    if opened:
        raise syntax_error(text, opened[-1], "This bracket is never closed")

    def fail(offset: int, problem: str) -> DataError:
        return syntax_error(text, places[offset] if 0 <= offset < len(places) else stop, problem)

    try:
        return _copy(ast.parse(code, mode="eval").body, atoms, fail, 0)
    except SyntaxError as error:
        raise fail((error.offset or 0) - 1, "An operator or a value is missing") from None
    except (RecursionError, MemoryError):
        raise fail(0, f"Operations nest more than {MAX_DEPTH} deep, which is the limit") from None


def _is_fraction(code: str, atoms: list[Node]) -> bool:
    """Tell 3/2x, which is a fraction of x, from t/2tau, which people write for t/(2*tau)."""
    above = re.search(r"(?<!\*\* )(?<!\*\*)v(\d+) / v\d+ $", code)
    return bool(above and atoms[int(above[1])].op == "number")


def _copy(node: ast.expr, atoms: list[Node], fail: Callable[[int, str], DataError], depth: int) -> Node:
    if depth > MAX_DEPTH:
        raise fail(node.col_offset, f"Operations nest more than {MAX_DEPTH} deep, which is the limit")

    def inner(child: ast.expr) -> Node:
        return _copy(child, atoms, fail, depth + 1)

    match node:
        case ast.Name(id=placeholder):
            return atoms[int(placeholder[1:])]
        case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
            return negate(inner(node.operand)) if isinstance(node.op, ast.USub) else inner(node.operand)
        case ast.BinOp() if type(node.op) in _OPERATORS:
            return Node(_OPERATORS[type(node.op)], (inner(node.left), inner(node.right)))
        case ast.Call(func=ast.Name(id=placeholder), keywords=[]):
            written = atoms[int(placeholder[1:])].value
            name = re.sub(r"^(?:np|numpy|math)\.", "", written)
            name = SYNONYMS.get(name, name)
            if name not in FUNCTIONS:
                near = difflib.get_close_matches(name.lower(), FUNCTIONS, 1)
                advice = f"Did you mean `{near[0]}`?" if near else f"For a product, write `{written}*(...)`."
                raise fail(
                    node.col_offset, f"`{written}` is not a function. {advice} The functions are {', '.join(FUNCTIONS)}"
                )
            if len(node.args) != FUNCTIONS[name].arity:
                raise fail(node.col_offset, f"`{name}` takes {FUNCTIONS[name].arity} argument(s), not {len(node.args)}")
            return call(name, *map(inner, node.args))
    raise fail(node.col_offset, "This is not arithmetic")


def outside_backticks(text: str, mark: str) -> list[int]:
    """List the places of a character, other than in quoted names."""
    return [match.start() for match in re.finditer(rf"`[^`]*`|{re.escape(mark)}", text) if match[0] == mark]


def parse_equation(text: str) -> tuple[Node | None, Node]:
    """Return the two sides of an equation. The left is None if there is no equals sign."""
    check_length(text)
    signs = outside_backticks(text, "=")
    if len(signs) > 1:
        raise syntax_error(text, signs[1], "An equation has one equals sign")
    if not signs:
        return None, parse(text)
    called = re.fullmatch(r"\s*(\w+)\s*\(\s*\w+\s*\)\s*", text[: signs[0]])  # f(x) = ...
    if called and called[1] not in FUNCTIONS and called[1] not in SYNONYMS:
        return Node("name", (), called[1]), parse(text, signs[0] + 1)
    return parse(text, 0, signs[0]), parse(text, signs[0] + 1)


def bind(node: Node, known: Callable[[str], Node | None], unknown: Callable[[str], Node]) -> Node:
    """Replace every name. Unless `known` claims them, pi is a constant, and so is an e that is only ever raised."""

    def raise_e(node: Node) -> Node:
        if node.op == "^" and node.args[0] == Node("name", (), "e"):
            return call("exp", raise_e(node.args[1]))
        return node._replace(args=tuple(map(raise_e, node.args)))

    if known("e") is None and "e" not in leaves(raised := raise_e(node), "name"):
        node = raised

    def change(leaf: Node) -> Node:
        if leaf.op == "number" and not math.isfinite(leaf.value):
            raise DataError("A number in the expression is too large for float64.")
        if leaf.op != "name":
            return leaf
        return known(leaf.value) or (PI if leaf.value in ("pi", "π", "np.pi", "math.pi") else unknown(leaf.value))

    return rewrite(node, change)
