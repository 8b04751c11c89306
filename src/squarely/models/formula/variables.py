"""Lifting the variables out of a formula's text."""

import re

from squarely.models.equation import Roles, bind_columns
from squarely.models.expressions.parser import parse
from squarely.models.expressions.tokens import syntax_error
from squarely.models.expressions.tree import Node, column, leaves, number, power
from squarely.models.model import MAX_DEGREE
from squarely.models.seasons import MAX_HARMONICS, Season, season
from squarely.table.source import Source

_PIECE = re.compile(
    r"(?P<variable>`[^`]+`|[^\W\d][\w.]*)(?P<call>\s*\()?|(?P<dot>\.)|(?P<operator>\*\*|[-+*:/^()]|\d+|\s+)|"
    r"(?P<other>.)"
)
_SEASON = re.compile(r"season\s*\(\s*(?P<t>`[^`]+`|[\w.]+)\s*,\s*(?:k\s*=\s*)?(?P<k>\d{1,9})\s*\)")

# A variable of a formula is either the numeric columns it stands for, or the name of a column of labels.
Variable = tuple[Node, ...] | Season | str


def _closing(text: str, start: int) -> int:
    depth = 0
    for match in re.compile(r"`[^`]*`|[()]").finditer(text, start):
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        if not depth:
            return match.end()
    raise syntax_error(text, start, "This bracket is never closed")


def _season(text: str, start: int, stop: int, source: Source, roles: Roles, per: str | None) -> Season:
    parts = _SEASON.fullmatch(text, start, stop)
    if not parts or not 1 <= int(parts["k"]) <= MAX_HARMONICS:
        rule = f"Write season(t, 2): a column of dates or years, and from 1 to {MAX_HARMONICS} harmonics of a year"
        raise syntax_error(text, start, rule)
    node = bind_columns(parse(text, *parts.span("t")), source, roles)
    if node.op != "column":
        raise syntax_error(text, parts.start("t"), "season() takes the name of one column")
    return season(source, node.value, int(parts["k"]), per)


def _is_factor(name: str, text: str, source: Source) -> bool:
    """Months and quarters are labels, unless the formula takes their seasons, which makes them times."""
    is_time = source.holds_times(name) and any(parts["t"].strip("`") == name for parts in _SEASON.finditer(text))
    return source.describe(name).is_factor and not is_time


def _variable(text: str, start: int, stop: int, source: Source, roles: Roles, per: str | None) -> Variable:
    def bound(begin: int, end: int) -> Node:
        return bind_columns(parse(text, begin, end), source, roles)

    wrapper = re.compile(r"(I|C|factor|as\.factor|poly|season)\s*\(").match(text, start, stop)
    if not wrapper:
        node = bound(start, stop)
        return node.value if node.op == "column" and _is_factor(node.value, text, source) else (node,)
    if wrapper[1] == "season":
        return _season(text, start, stop, source, roles, per)
    if wrapper[1] == "I":
        return (bound(wrapper.end(), stop - 1),)
    if wrapper[1] == "poly":
        raw = re.compile(r",\s*(\d\d?)\s*,\s*raw\s*=\s*(?:TRUE|True|T)\s*\)$").search(text, start, stop)
        if not raw or not 1 <= int(raw[1]) <= MAX_DEGREE:
            raise syntax_error(
                text,
                start,
                f"Write poly(x, 3, raw=TRUE), up to degree {MAX_DEGREE}: the coefficients are those of plain powers",
            )
        return tuple(power(bound(wrapper.end(), raw.start()), number(k + 1)) for k in range(int(raw[1])))
    node = bound(wrapper.end(), stop - 1)
    if node.op != "column":
        raise syntax_error(text, wrapper.end(), f"{wrapper[1]}() takes the name of one column")
    return str(node.value)


def lift(
    text: str, place: int, response: Node, source: Source, roles: Roles, per: str | None
) -> tuple[str, list[Variable]]:
    """Return the right side with placeholders v0, v1, ... and the variables that they stand for."""
    code = ""
    variables: list[Variable] = []

    def placeholder(variable: Variable) -> str:
        if variable not in variables:
            variables.append(variable)
        return f" v{variables.index(variable)} "

    while piece := _PIECE.match(text, place):
        place = _closing(text, piece.end() - 1) if piece["call"] else piece.end()
        if piece["other"]:
            raise syntax_error(text, piece.start(), f"{piece[0]!r} has no meaning in a formula")
        if piece["variable"]:
            code += placeholder(_variable(text, piece.start(), place, source, roles, per))
        elif piece["dot"]:
            others = [name for name in source.names if name not in leaves(response, "column")]
            code += (
                "(" + "+".join(placeholder(n if _is_factor(n, text, source) else (column(n),)) for n in others) + ")"
            )
        else:
            if piece[0] in ("^", "**") and not re.search(r"\+[^(]*\)\s*$", code):
                raise syntax_error(
                    text, piece.start(), "In a formula, ^ crosses terms and is not a power. For a square, write I(x^2)"
                )
            code += piece[0]
    return code, variables
