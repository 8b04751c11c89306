"""One fit for each group of rows."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from squarely.kernels.lanes import Array
from squarely.kernels.linear import solve as solved
from squarely.kernels.linear import state as summed
from squarely.models.model import Origin
from squarely.noise.base import Observed
from squarely.noise.weights import Weights
from squarely.solvers.dataset import Dataset, load_rows
from squarely.solvers.linear.sums import Sums, solve_sums, terms_of
from squarely.solvers.many.segments import (
    ERRORS,
    ESTIMATES,
    Results,
    can_batch,
    fit_singly,
    fit_together,
    segment_states,
    solve_states,
)
from squarely.solvers.problem import Problem
from squarely.solvers.solution import Solution, norm
from squarely.solvers.solving import Settings, solve
from squarely.table.grouping import gathered, group, places_in
from squarely.table.rows import Numbers, Rows, stacked
from squarely.table.source import Source

T = TypeVar("T")

_PLACE = "\0place"  # No column can have this name.


class GroupSums(NamedTuple):
    keys: Any  # a Polars frame
    states: Array


class GroupFits(NamedTuple):
    keys: Any
    results: Results
    solution: Callable[[int], Solution]  # of one group, or the error that says why there is none
    roots: Callable[[Array], Array]  # of these groups' covariances: an R for each, such that R'R is the covariance
    rows: Callable[[], tuple[Observed, Array]]  # in order of group, and where each group's lie


class GroupDataset(Dataset):
    """One group's rows, taken from those of all the groups, so that visiting every group reads the table once."""

    def __init__(self, problem: Problem, source: Source, fits: GroupFits, k: int) -> None:
        super().__init__(problem, source)
        self._rows, self._k = fits.rows, k

    def load(self) -> Observed:
        observed, edges = self._rows()
        own = observed.take(slice(*edges[self._k]))
        return self.problem.observe(own.rows) if own.noise.follows_curve or self.problem.model.responses else own

    def reduce(self, job: Callable[[Observed], T], combine: Callable[[list[T]], T]) -> T:
        return combine([job(self.load())])


def roots_of(solution: Callable[[int], Solution], which: Array) -> Array:
    return np.array([each.mixed(each.curve.root) for each in map(solution, which.tolist())])


def covariance_roots(problem: Problem, states: Array, first_errors: Array) -> Array:
    """Return a root of each linear fit's covariance. Its first standard error, from any second pass, sets the scale."""
    terms = terms_of(problem)
    answers = solved.solve(states, terms.layout, terms.intercept, problem.noise.is_absolute)
    own = slice(1 - terms.intercept, -1)
    unscaled = answers[:, solved.MATRICES + states.shape[2] :][:, own, own] / np.array(terms.factors or 1.0)
    return unscaled * (first_errors / norm(unscaled[:, :, 0]))[:, None, None]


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
    """Merge the parts, which are used up. The first one's states grow in place, since they fill most of the memory."""
    terms, keys, states = terms_of(problem), parts[0].keys, np.require(parts[0].states, requirements=["C", "O", "W"])
    for part in parts[1:]:
        keys = stacked([keys, part.keys.head(0)])
        places = places_in(keys, part.keys)
        if (new := places < 0).any():
            places[new] = len(keys) + np.arange(new.sum())
            keys = stacked([keys, part.keys.filter(new)])
            states.resize((len(keys), *states.shape[1:]), refcheck=False)  # with zeros, which are empty states
        summed.merge(states, places, part.states, terms.layout, terms.intercept)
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

    def roots(which: Array) -> Array:
        return covariance_roots(problem, states[which], results.figures[ERRORS][0, which])

    @cache
    def rows() -> tuple[Observed, Array]:
        again, observed, edges = arranged(problem, keys, load_rows(problem, source, labels=keys))
        return observed, edges[places_in(again, found)]

    return GroupFits(found, results, solution, roots, rows)


def _fit_in_memory(problem: Problem, observed: Observed, edges: Array, settings: Settings) -> Results:
    """Fit each group. One with no estimates may still have the R² of the best curve that was seen."""
    results, todo = fit_together(problem, observed, edges, settings)
    if len(todo) and not problem.model.terms:
        from squarely.solvers.many.scouting import fit_remaining

        return fit_remaining(problem, observed, edges, settings, results, todo)
    return fit_singly(problem, observed, edges, settings, results, todo)


def fit_by(problem: Problem, source: Source, keys: Sequence[str], settings: Settings) -> GroupFits:
    if settings.sums_suffice(problem):
        return _streamed(problem, source, keys)
    found, observed, edges = arranged(problem, keys, load_rows(problem, source, labels=keys))
    results = _fit_in_memory(problem, observed, edges, settings)

    def solution(k: int) -> Solution:
        known, own = results.figures[ESTIMATES, k], observed.take(slice(*edges[k]))
        if not np.isfinite(known).all():
            return solve(problem, own, settings)
        start = dict(zip(problem.model.free, known.tolist()))
        if can_batch(problem, settings):
            from squarely.solvers.curves.single import solve_curve

            return solve_curve(problem, own, start, nearby=True)
        return solve(problem, own, settings._replace(start=start))

    return GroupFits(found, results, solution, partial(roots_of, solution), lambda: (observed, edges))
