"""From a formula's terms to the columns of a linear model."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import islice, product

from squarely.errors import DataError
from squarely.models.equation import NO_COLUMN, Roles, bind_columns
from squarely.models.expressions.parser import parse
from squarely.models.expressions.tokens import check_length, outside_backticks
from squarely.models.expressions.tree import Node, added, leaves, show, times
from squarely.models.formula.expansion import Product, structure_of
from squarely.models.formula.variables import Variable, lift
from squarely.models.model import MAX_TERMS, Model, Origin, chain, from_terms
from squarely.models.seasons import Season
from squarely.table.levels import levels_of
from squarely.table.source import Source


def _factor_levels(source: Source, factors: Sequence[str], numeric: Sequence[str]) -> dict[str, tuple[str, ...]]:
    levels = levels_of(source, factors, numeric, MAX_TERMS)
    for name, found in levels.items():
        if len(found) < 2:
            raise DataError(
                f"`{name}` has {len(found)} level(s) in the complete rows, but a factor needs two. Leave it out."
            )
    return levels


def _label(variable: Node | Variable) -> str:
    if isinstance(variable, Node):
        return str(variable.value) if variable.op == "column" else show(variable)
    if isinstance(variable, Season):
        return variable.label
    return variable if isinstance(variable, str) else "+".join(map(_label, variable))


def _columns_of(
    products: Sequence[Product], variables: Sequence[Variable], levels: Mapping[str, tuple[str, ...]]
) -> Iterator[tuple[Node, ...]]:
    """Yield each column of a term as the factors of a product. The first varies fastest, as in R."""
    for parts in filter(None, products):
        choices = [
            [Node("level", (), (v, level)) for level in levels[v][reduced:]]
            if isinstance(v := variables[k], str)
            else v
            for k, reduced in sorted(parts, reverse=True)
        ]
        yield from (backwards[::-1] for backwards in product(*choices))


def formula_model(text: str, source: Source, roles: Roles, per: str | None = None) -> Model:
    check_length(text)
    tilde = outside_backticks(text, "~")[0]
    wrapped = re.match(r"\s*I(?=\s*\()", text)
    try:
        response = bind_columns(parse(text, wrapped.end() if wrapped else 0, tilde), source, roles)
        code, variables = lift(text, tilde + 1, response, source, roles, per)
    except DataError as error:
        if not error.cause.startswith(NO_COLUMN):
            raise
        raise error.reworded(f"{error.cause} For an equation with parameters, write = in place of ~.") from None
    structure = structure_of(code, variables)
    used = [variables[k] for k in sorted({k for members, _ in structure for k in members})]
    if (response,) in used:
        raise DataError(f"`{show(response)}` stands on both sides of the formula. Take it off the right.")
    numeric = leaves(added([response, *(node for v in used if not isinstance(v, str) for node in v)]), "column")
    levels = _factor_levels(source, [v for v in used if isinstance(v, str)], numeric)
    factored: list[tuple[Node, ...]] = []
    groups = []
    for members, products in structure:
        factored += (own := list(islice(_columns_of(products, variables, levels), MAX_TERMS + 1)))
        if len(factored) > MAX_TERMS:
            raise DataError(f"The formula makes more than {MAX_TERMS:,} columns, which is the limit.")
        groups += [(":".join(_label(variables[k]) for k in sorted(members)), len(own))] if own else []
    intercept = any(not members for members, _ in structure)
    if not factored and not intercept:
        raise DataError("The formula has no terms, so there is nothing to fit.")
    columns = [reduce(times, factors) for factors in factored]
    terms = chain(columns, 1.0 if intercept else None)
    if terms.factors:  # A coefficient belongs to its term as written, so a constant factor stays in the column.
        terms = replace(terms, variables=tuple(columns), degrees=(1,) * len(columns), factors=None)
    waves = dict(wave for v in used if isinstance(v, Season) for wave in v.waves)
    labels = [":".join(waves.get(node) or _label(node) for node in factors) for factors in factored]
    terms = replace(terms, groups=tuple(groups))
    return from_terms(response, terms, labels, levels=levels, origin=Origin.FORMULA, text=text)
