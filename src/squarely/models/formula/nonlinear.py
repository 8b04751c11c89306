"""Telling R's nls equations, which also have a ~, from formulas."""

import re

from squarely.errors import DataError
from squarely.models.equation import Roles, column_binder, misspelt
from squarely.models.expressions.functions import FUNCTIONS
from squarely.models.expressions.parser import bind
from squarely.models.expressions.statements import read_statements
from squarely.models.expressions.tree import Node, added, column, leaves, parameter, walk
from squarely.table.source import Source


def _as_equation(text: str, source: Source, roles: Roles) -> Node | None:
    """Read the right side as an equation's, with parameters for the names that are not columns, if it can be one."""
    if re.search(r"\bC\s*\(\s*(?:`[^`]+`|[\w.]+)\s*\)", text):  # a factor, though it could be a product
        return None
    if re.search(r"\b[bn]s\s*\(", text):  # a spline, though it could be b*s*(...)
        return None
    try:
        return bind(read_statements(text, frozenset(source.names)).right, column_binder(source, roles), parameter)
    except DataError:
        return None


def is_nonlinear(text: str, source: Source, roles: Roles) -> bool:
    """Say whether a `~` is that of R's nls: a name that is not a column is inside a function, a power or a quotient.

    What could as well be a formula with a column misnamed, such as y ~ x + log(sensr), is left to be refused as one.
    """
    right = _as_equation(text, source, roles)
    if right is None:
        return False
    names = leaves(right, "parameter")
    inner = [node for node in walk(right) if node.op in (*FUNCTIONS, "^", "/") and leaves(node, "parameter")]
    left = added([*map(column, leaves(read_statements(text, frozenset(source.names)).left, "name"))])
    if not inner or len(misspelt(left, right, tuple(source.names))) == len(names):
        return False
    return len(names) > 1 or any(leaves(node, "column") for node in inner)
