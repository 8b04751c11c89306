"""A linear fit of each of many series that share their predictors, a tile of series at a time.

A tile is summed about the shared design's own shifts (`kernels/linear/series.py`). Those may not suit a series that has
only a few of the rows, and a fit that is nearly perfect needs a second pass. The solve's error bound shows both. Such a
series is then fitted from its own rows, as is one with a value to refuse. So each gets the digits of its own fit.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from squarely.errors import DataError
from squarely.kernels.lanes import WIDTH, Array
from squarely.kernels.linear import series as kernels
from squarely.kernels.linear import solve as solved
from squarely.kernels.linear import state as summed
from squarely.kernels.linear.blocks import UNWEIGHTED, Design
from squarely.kernels.threads import in_parallel
from squarely.models.expressions.evaluation import evaluate
from squarely.models.expressions.tree import Node, leaves
from squarely.noise.base import EQUAL, Observed
from squarely.solvers.dataset import CHANGED
from squarely.solvers.linear.curve import kernel_columns
from squarely.solvers.linear.sums import checked_variables, solve_observed, sum_segments, terms_of
from squarely.solvers.many.groups import GroupFits, covariance_roots, observe_in_place
from squarely.solvers.many.segments import (
    ERRORS,
    ESTIMATES,
    OK,
    TOO_FEW,
    Results,
    blank_results,
    figures_of,
    judge,
    segment_states,
    solve_states,
)
from squarely.solvers.problem import Problem
from squarely.solvers.solution import Solution
from squarely.table.rows import Numbers, Rows

_TILE = 2**18  # values that are read at a time, and stay in cache
_WIDEST, _NARROWEST = 2056, 264  # series in a tile. Neither is a power of two, whose rows would share cache sets.
_JOBS = 4  # tiles to share among the threads, where there are too few series for wide ones
_STATES = 2**20  # numbers in the states of a tile, which for a wide design are its bulk
_EVERY_DIGIT = 1e-18  # An answer with a smaller error bound has the digits that any other frame would give it.
_SAME = 1e-9  # of a standard error and an estimate: a series that now gives another estimate has been changed

Places = slice | Array
Reader = Callable[[Places, Places], Numbers]  # takes rows and series, and gives the values row after row


class Series(NamedTuple):
    """Columns that every series shares, and others in which each has its own values."""

    shared: Rows  # Their numbers are their places in the other columns.
    own: Mapping[str, Reader]
    keys: Any  # a Polars frame, with a row for each series

    def long(self, problem: Problem, which: Array) -> tuple[Observed, Array]:
        """Return the usable rows of some series, one series after another, and where each one's lie."""
        length = self.shared.size
        rows = self.shared.take(np.tile(np.arange(length), len(which)))
        order = np.arange(length * len(which)).reshape(length, len(which)).T.ravel()
        own = {name: read(_as_slice(self.shared.number_array()), which).take(order) for name, read in self.own.items()}
        observed, places = observe_in_place(problem, rows._replace(columns={**rows.columns, **own}))
        edges = length * (np.arange(len(which))[:, None] + np.array([0, 1]))
        return observed, edges if places is None else np.searchsorted(places, edges)


def _is_own(series: Series, tree: Node | None) -> bool:
    return tree is not None and not series.own.keys().isdisjoint(leaves(tree, "column"))


def _design(problem: Problem, series: Series) -> tuple[kernels.SharedDesign, Rows] | None:
    """Return the shared design and its usable rows, or None if the series must be fitted apart."""
    terms, noise = terms_of(problem), problem.noise
    is_own = _is_own(series, noise.rule)
    is_mixed = any(_is_own(series, each) for each in terms.variables) or (
        is_own and noise.rule and leaves(noise.rule, "level")
    )
    if len(series.keys) < WIDTH or terms.offset or is_mixed:
        return None
    with suppress(DataError):  # The fault may be in a row that no series has.
        rows, shared = series.shared.complete(), EQUAL if is_own else noise
        observed = shared.sift(Observed(rows, Numbers(np.zeros(rows.size)), shared, shared.stated(rows)))
        variables = checked_variables(terms, observed)
        states = sum_segments(terms, variables, shared.weighting, np.array([[0, observed.rows.size]]))
        if states is not None and observed.rows.size:
            design = Design(degrees=terms.layout, centred=terms.intercept, weighting=shared.weighting, with_low=True)
            own_weighting = noise.weighting if is_own else UNWEIGHTED
            made = kernels.shared_design(kernel_columns(variables), design, states[0], own_weighting)
            return made, observed.rows._replace(labels={})
    return None


class _Tiles:
    """The series of a problem, cut into tiles."""

    def __init__(self, problem: Problem, series: Series) -> None:
        self.problem, self.series, self.design = problem, series, _design(problem, series)
        count, length = len(series.keys), max(series.shared.size, 1)
        self.most_apart = max(_TILE // length, 1)
        most_states = _STATES // summed.empty_states(1, int(terms_of(problem).layout.sum())).size
        width = max(min(max(count // _JOBS + WIDTH, _NARROWEST), _WIDEST, most_states) // WIDTH, 1) * WIDTH
        self.spans = [np.arange(first, min(first + width, count)) for first in range(0, count, width)]
        self.compiled = bool(self.design and kernels.is_compiled(self.design[0], count, len(self.spans[0])))

    def _values(self, tree: Node, shared: Rows, which: Array) -> Array:
        """Evaluate an expression in a tile. What is undefined, or needs more than a float, is made infinite."""
        own, tile = self.series.own, (_as_slice(shared.number_array()), _as_slice(which))
        columns = {
            name: own[name](*tile)
            if name in own
            else shared.columns[name].take(np.arange(shared.size).repeat(len(which)))
            for name in leaves(tree, "column")
        }
        rows = Rows(columns, {}, range(shared.size * len(which)), shared.numbering)
        values, low, _ = evaluate(tree, rows)
        if tree.args:
            is_gap = np.any([np.isnan(column.high) for column in rows.columns.values()], axis=0)
            values = np.where(is_gap, np.nan, np.where(np.isnan(values), np.inf, values))
        if low is not None:
            values = np.where(low == 0, values, np.inf)
        return np.require(values.reshape(shared.size, -1), requirements=["C", "A", "W"])

    def _shared_states(self, which: Array) -> Array:
        assert self.design
        (shared, rows), rule = self.design, self.problem.noise.rule
        padded = np.pad(which, (0, -len(which) % WIDTH), "edge")
        height = max(_TILE // len(padded) // kernels.BLOCK, 1) * kernels.BLOCK

        def read(part: slice) -> kernels.Tile:
            y = self._values(self.problem.model.response, rows.take(part), padded)
            return y, self._values(rule, rows.take(part), padded) if rule and shared.own_weighting != UNWEIGHTED else y

        parts = [slice(first, first + height) for first in range(0, rows.size, height)]
        return kernels.sum_series(shared, read, parts, len(padded), self.compiled)[: len(which)]

    def _together(self, which: Array) -> tuple[Array, Results, Array]:
        """Return the states and results in the shared frame, and the places of the series whose results fall short."""
        problem, terms, states = self.problem, terms_of(self.problem), self._shared_states(which)
        results = blank_results(problem, states[:, summed.TALLY, summed.COUNT].astype(np.int64))
        results.figures[:], results.status[:] = np.nan, TOO_FEW
        is_settled, enough = ~np.isnan(states[:, summed.SUMS, 0]), np.flatnonzero(results.n >= len(terms.columns))
        answers = solved.solve(states[enough], terms.layout, terms.intercept, problem.noise.is_absolute)
        figures = figures_of(problem, answers)
        status = judge(problem, results.n[enough], figures, answers[:, solved.DEPENDENT, 0])
        results.figures[:, enough], results.status[enough] = figures, status
        is_settled[enough] &= (status == OK) & (answers[:, solved.ERROR, 0] <= _EVERY_DIGIT)
        return states, results, np.flatnonzero(~is_settled)

    def fit(self, which: Array) -> tuple[Array, Results]:
        """Return the states and the results of one tile."""
        problem, size = self.problem, int(terms_of(self.problem).layout.sum())
        if self.design:
            states, results, left = self._together(which)
        else:
            states, left = summed.empty_states(len(which), size), np.arange(len(which))
            results = blank_results(problem, np.zeros(len(which), np.int64))
        for first in range(0, len(left), self.most_apart):
            some = left[first : first + self.most_apart]
            states[some], own = _apart(problem, *self.series.long(problem, which[some]))
            results.n[some], results.figures[:, some], results.status[some] = own[:3]
        return states, results


def _as_slice(places: Array) -> Places:
    """Return rising places as a slice if they are consecutive, since that is quicker to read."""
    return slice(places[0], places[-1] + 1) if len(places) and (places[1:] - places[:-1] == 1).all() else places


def _apart(problem: Problem, observed: Observed, edges: Array) -> tuple[Array, Results]:
    sums = partial(segment_states, problem, observed)
    states = sums(edges)
    return states, solve_states(problem, states, lambda which, curves: sums(edges[which], curves))[0]


def _joined(parts: Sequence[Results]) -> Results:
    n, figures, status = (np.concatenate(each, axis=-1) for each in zip(*(part[:3] for part in parts)))
    return Results(n, figures, status, parts[0].reasons)


def fit_series(problem: Problem, series: Series) -> GroupFits:
    """Fit a linear model to each series."""
    tiles = _Tiles(problem, series)
    results = _joined(in_parallel(lambda which: tiles.fit(which)[1], tiles.spans))

    def solution(k: int) -> Solution:
        found = solve_observed(problem, series.long(problem, np.array([k]))[0])
        known, errors = results.figures[ESTIMATES, k], np.nan_to_num(results.figures[ERRORS, k])
        if not (np.abs(found.params - known) <= _SAME * (np.abs(known) + errors)).all():
            raise DataError(CHANGED)
        return found

    @cache
    def roots() -> Array:
        def of_tile(which: Array) -> Array:
            return covariance_roots(problem, tiles.fit(which)[0], results.figures[ERRORS][0, which])

        return np.concatenate(in_parallel(np.errstate(all="ignore")(of_tile), tiles.spans))

    rows = cache(lambda: series.long(problem, np.arange(len(series.keys))))
    return GroupFits(series.keys, results, solution, lambda which: roots()[which], rows)
