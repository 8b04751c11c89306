"""A fit as the checks can take it, where it has a parameter for each of many groups or levels.

A global fit is checked on the groups that are determined, or a sample of them. A formula with long factors is fitted
again to the rows of some levels, among which are those of any wild rows.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from squarely.errors import SquarelyError
from squarely.inference.fitted import Fitted
from squarely.inference.sample import ends_of, sample_of, weighted_residuals
from squarely.models.expressions.evaluation import is_level
from squarely.models.expressions.tree import ZERO, leaves, plus
from squarely.models.indexing import with_levels
from squarely.models.model import Linear, Model, Origin, Terms, from_terms
from squarely.noise.base import Observed
from squarely.solvers.dataset import Held, join
from squarely.solvers.indexed.curve import IndexedCurve
from squarely.solvers.linear.curve import LinearCurve
from squarely.solvers.solving import Settings, solve
from squarely.table.columns import level_names

_MOST_PARAMETERS = 120  # The checks' regressions grow as the square of this.
_MOST_COLUMNS = 250  # Up to here every level is checked, which keeps neighbouring rows together for the serial tests.
_WILD, _MOST_WILD = 6, 20  # residual SDs, which chance does not reach; and the most such rows that are looked into

Levels = dict[str, tuple[str, ...]]


def _wild_levels(fitted: Fitted) -> dict[str, set[str]]:
    """Return the levels of the rows that lie furthest from the fit, or at the ends of a predictor."""
    usual, wild = sample_of(fitted)
    observed = wild or usual
    sizes = np.abs(weighted_residuals(fitted.solution, observed))
    worst = np.argsort(-sizes)[:_MOST_WILD]
    far = worst[sizes[worst] > _WILD * fitted.solution.sigma]
    rows = observed.rows.take(np.union1d(far, ends_of(fitted.solution, observed)))
    return {name: set(level_names(labels)) for name, labels in rows.labels.items()}


def _some_levels(fitted: Fitted, terms: Terms) -> Levels:
    """Halve the longest factor until few columns are left. A reference level, which has no column, always stays."""
    levels, needs = fitted.solution.problem.model.levels, [set(leaves(node, "level")) for node in terms.variables]
    kept, coded = dict(levels), set().union(*needs)
    while sum(map(_pairs(kept).issuperset, needs)) > _MOST_PARAMETERS:
        longest = max(kept, key=lambda name: len(kept[name]))
        if len(kept[longest]) <= 2:
            break
        kept[longest] = kept[longest][::2]
    wild = _wild_levels(fitted)
    return {
        name: tuple(each for each in own if each in kept[name] or each in wild[name] or (name, each) not in coded)
        for name, own in levels.items()
    }


def _pairs(levels: Levels) -> set[tuple[str, str]]:
    return {(name, level) for name, own in levels.items() for level in own}


def _with_only(model: Model, terms: Terms, levels: Levels) -> Model:
    """Return a formula's model without the columns of other levels."""
    pairs, first = _pairs(levels), int(terms.intercept)
    stays = [pairs.issuperset(leaves(node, "level")) for node in terms.variables]
    columns = np.repeat(stays, terms.degrees)
    groups = Counter(compress((label for label, width in terms.groups for _ in range(width)), columns))
    variables, degrees = tuple(compress(terms.variables, stays)), tuple(compress(terms.degrees, stays))
    terms = replace(terms, variables=variables, degrees=degrees, groups=tuple(groups.items()))
    some = from_terms(model.response, terms, list(compress(model.free[first:], columns)))
    body = Linear(plus(some.right, terms.offset or ZERO), terms)
    return replace(model, body=body, parameters=some.parameters, levels=levels)


def _rows_in(levels: Levels, observed: Observed) -> Observed:
    tests = [is_level(observed.rows.labels[name], own).to_numpy() for name, own in levels.items()]
    return observed.take(np.flatnonzero(np.all(tests, axis=0)))


def _of_some_levels(fitted: Fitted, terms: Terms) -> Fitted:
    solution, levels, cov = fitted.solution, _some_levels(fitted, terms), fitted.options.get("cov")
    problem = solution.problem._replace(model=_with_only(solution.problem.model, terms, levels))
    rows = fitted.dataset.reduce(partial(_rows_in, levels), join).rows
    settings = Settings(method=solution.method, cov=cov and cov.lower(), lags=fitted.options.get("lags"))
    solution = solve(problem, problem.observe(rows), settings)
    return Fitted(solution, Held(fitted.dataset, solution.problem.observe(rows)), fitted.options)


def checkable(fitted: Fitted) -> Fitted:
    solution, model = fitted.solution, fitted.solution.problem.model
    is_long = model.origin is Origin.FORMULA and model.levels and len(model.free) > _MOST_COLUMNS
    if is_long and isinstance(solution.curve, LinearCurve) and not solution.method.estimates_correlation:
        with suppress(SquarelyError):  # Those rows may not determine the model, and then all are checked.
            return _of_some_levels(fitted, solution.curve.terms)
    if not isinstance(curve := solution.curve, IndexedCurve):
        return fitted
    blocks, layout = curve.blocks, curve.layout
    determined = np.flatnonzero(~np.isnan(blocks.own_root[:, 0, 0]))
    kept = determined[:: -(-len(determined) * len(layout.own) // _MOST_PARAMETERS)]
    if len(kept) == len(blocks.own):
        return fitted
    some = with_levels(model, layout.column, tuple(model.levels[layout.column][k] for k in kept))
    places = {name: k for k, name in enumerate(model.free)}
    free = [places[name] for name in some.free]
    observed = fitted.dataset.load()
    observed = observed.take(np.flatnonzero(np.isin(curve.codes(observed.rows), kept)))
    blocks = blocks._replace(own=blocks.own[kept], own_root=blocks.own_root[kept], following=blocks.following[kept])
    solution = solution._replace(
        problem=solution.problem._replace(model=some),
        curve=IndexedCurve(some, blocks),
        estimates=solution.estimates._replace(params=solution.params[free]),
        uncertainty=solution.uncertainty._replace(stderr=solution.stderr[free]),
        counts=solution.counts._replace(n=observed.rows.size, df=observed.rows.size - len(free)),
    )
    return Fitted(solution, Held(fitted.dataset, observed), fitted.options)
