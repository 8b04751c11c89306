"""Which coefficients make up each term of a linear model, and which terms contain which."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from squarely.models.expressions.tree import ZERO, Node
from squarely.models.model import Linear, Model, Origin


class Term(NamedTuple):
    name: str
    places: range  # among the free parameters
    variables: frozenset[str]

    def contains(self, other: "Term") -> bool:
        """Say whether this is an interaction of the other with something more."""
        return self.variables > other.variables


def _variables(name: str, model: Model) -> frozenset[str]:
    """Cut a term's name at its colons, but for those in the name of a column."""
    for column in sorted([*model.inputs, *model.levels], key=len, reverse=True):
        name = name.replace(column, column.replace(":", "\0"))
    return frozenset(name.split(":"))


def spelling(label: str) -> frozenset[str]:
    """Return what all the ways of writing one term have in common, such as `C(g, ref='a'):x` and `x:g`."""
    bare = re.sub(r",\s*ref\s*=\s*(?:'[^']*'|\"[^\"]*\"|[^)]*)", "", label)
    bare = re.sub(r"\b(?:I|C|factor|as\.factor|relevel)\((.+?)\)", r"\1", bare)
    return frozenset(re.sub(r"[\s`]|\bk\s*=", "", bare).split(":"))


def with_levels_for(model: Model, is_wanted: Callable[[str], bool]) -> Model:
    """Rewrite the terms as if some computed factors, such as month(date), were columns of labels."""
    assert model.terms
    wanted = [each for each in model.terms.indicators if is_wanted(each[0])]
    as_level = {node: Node("level", (), (factor, level)) for factor, level, node in wanted}
    levels = dict(model.levels)
    for factor, level, _ in wanted:
        levels[factor] = (*levels.get(factor, ()), level)

    def changed(node: Node) -> Node:
        if node.op != "named":
            return node._replace(args=tuple(map(changed, node.args)))
        is_of_wanted = str(node.args[0].value).rpartition("[")[0] in levels  # though perhaps a level with no rows
        return as_level.get(node, ZERO if is_of_wanted else node)

    variables, unknown = tuple(map(changed, model.terms.variables)), model.terms.unknown
    terms = replace(model.terms, variables=variables, unknown=unknown and changed(unknown))
    return replace(model, body=Linear(model.right, terms), levels=levels)


def terms_in(model: Model) -> list[Term]:
    """List the terms but the intercept. Outside a formula, each coefficient is one."""
    assert model.terms
    first = int(model.terms.intercept)
    names = model.inputs if model.is_line and model.origin is Origin.PLAIN else model.free[first:]
    groups = model.terms.groups or tuple((name, 1) for name in names)
    starts = accumulate((width for _, width in groups), initial=first)
    return [Term(name, range(at, at + width), _variables(name, model)) for (name, width), at in zip(groups, starts)]
