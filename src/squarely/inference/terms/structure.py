"""Which coefficients make up each term of a linear model, and which terms contain which."""

from itertools import accumulate
from typing import NamedTuple

from squarely.models.model import Model, Origin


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


def terms_in(model: Model) -> list[Term]:
    """List the terms but the intercept. Outside a formula, each coefficient is one."""
    assert model.terms
    first = int(model.terms.intercept)
    names = model.inputs if model.is_line and model.origin is Origin.PLAIN else model.free[first:]
    groups = model.terms.groups or tuple((name, 1) for name in names)
    starts = accumulate((width for _, width in groups), initial=first)
    return [Term(name, range(at, at + width), _variables(name, model)) for (name, width), at in zip(groups, starts)]
