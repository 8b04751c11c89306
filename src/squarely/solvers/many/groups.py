"""One fit for each group of rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from squarely.kernels.lanes import Array
from squarely.kernels.linear import solve as solved
from squarely.kernels.linear import state as summed
from squarely.models.model import Origin
from squarely.noise.base import Observed
from squarely.noise.weights import Weights
from squarely.solvers.dataset import load_rows
from squarely.solvers.linear.sums import Sums, solve_sums, terms_of
from squarely.solvers.many.segments import ESTIMATES, Results, fit_each, segment_states, solve_states
from squarely.solvers.problem import Problem
from squarely.solvers.solution import Solution
from squarely.solvers.solving import Settings, solve
from squarely.table.grouping import gathered, group, places_in
from squarely.table.rows import Numbers, Rows, stacked
from squarely.table.source import Source

_PLACE = "\0place"  # No column can have this name.


class GroupSums(NamedTuple):
    keys: Any  # a Polars frame
    states: Array


class GroupFits(NamedTuple):
    keys: Any
    results: Results
    solution: Callable[[int], Solution]  # of one group, or the error that says why there is none


def observe_in_place(problem: Problem, rows: Rows) -> tuple[Observed, Array | None]:
    """Sift rows, and say where those that are left stood: None if all are."""
    if not isinstance(problem.noise, Weights) and rows.usable() is None:
        return problem.observe(rows), None
    observed = problem.observe(rows._replace(columns={**rows.columns, _PLACE: Numbers(np.arange(rows.size))}))
    return observed, observed.rows.columns[_PLACE].high


def arranged(problem: Problem, keys: Sequence[str], rows: Rows, *, gaps: bool = False) -> tuple[Any, Observed, Array]:
    """Return the groups' keys, the usable rows in order of group, and where each group's rows lie.

    With `gaps`, incomplete rows may stay, since the sums pass over them.
    """
    found, partition = group({name: rows.labels[name] for name in keys})
    rows = gathered(rows._replace(labels={name: rows.labels[name] for name in problem.labels()}), partition)
    plain = problem.model.origin is Origin.PLAIN and not problem.noise.rule
    if gaps and plain and not any(np.isinf(column.high).any() for column in rows.columns.values()):
        return found, problem.unchecked(rows), partition.edges
    observed, places = observe_in_place(problem, rows)
    return found, observed, partition.edges if places is None else np.searchsorted(places, partition.edges)


def _sum_groups(problem: Problem, keys: Sequence[str], earlier: GroupSums | None, rows: Rows) -> GroupSums:
    """Sum each group's rows; or, given `earlier` curves for some groups, those groups' residuals."""
    found, observed, edges = arranged(problem, keys, rows, gaps=True)
    if earlier is None:
        return GroupSums(found, segment_states(problem, observed, edges))
    places = places_in(earlier.keys, found)
    asked = places >= 0
    states = segment_states(problem, observed, edges[asked], earlier.states[places[asked]])
    return GroupSums(found.filter(asked), states)


def _merge_groups(problem: Problem, parts: list[GroupSums]) -> GroupSums:
    terms, keys, states = terms_of(problem), parts[0].keys, parts[0].states.copy()
    for part in parts[1:]:
        keys = stacked([keys, part.keys.head(0)])
        places = places_in(keys, part.keys)
        if (new := places < 0).any():
            places[new] = len(keys) + np.arange(new.sum())
            keys = stacked([keys, part.keys.filter(new)])
            states = np.concatenate([states, summed.empty_states(int(new.sum()), states.shape[2])])
        summed.merge(states, places, part.states.copy(), terms.layout, terms.intercept)
    return GroupSums(keys, states)


def _streamed(problem: Problem, source: Source, keys: Sequence[str]) -> GroupFits:
    labels = list(dict.fromkeys([*keys, *problem.labels()]))

    def over_rows(earlier: GroupSums | None) -> GroupSums:
        job, merge = partial(_sum_groups, problem, keys, earlier), partial(_merge_groups, problem)
        return source.reduce_rows(job, merge, problem.numeric(), labels, problem.clocks)

    def again(which: Array, answers: Array) -> Array:
        second = over_rows(GroupSums(found[which], np.ascontiguousarray(answers[:, : solved.CURVE_ROWS])))
        return second.states[places_in(second.keys, found[which])]

    found, states = over_rows(None)
    results, seconds = solve_states(problem, states, again)

    def solution(k: int) -> Solution:
        second = (lambda _: Sums(seconds[k][None], 0, 0, {})) if k in seconds else None
        return solve_sums(problem, Sums(states[k : k + 1], 0, 0, {}), second)

    return GroupFits(found, results, solution)


def fit_by(problem: Problem, source: Source, keys: Sequence[str], settings: Settings) -> GroupFits:
    if settings.sums_suffice(problem):
        return _streamed(problem, source, keys)
    found, observed, edges = arranged(problem, keys, load_rows(problem, source, labels=keys))
    results = fit_each(problem, observed, edges, settings)

    def solution(k: int) -> Solution:
        known = results.figures[ESTIMATES, k]
        start = dict(zip(problem.model.free, known.tolist())) if np.isfinite(known).all() else settings.start
        return solve(problem, observed.take(slice(*edges[k])), settings._replace(start=start))

    return GroupFits(found, results, solution)
