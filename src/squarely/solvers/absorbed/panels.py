"""Rows with their levels of the absorbed factors: held in memory, or streamed where there is one factor.

A singleton is a row that is alone in a level. Its effect fits it exactly, so it says nothing of the coefficients, and
would only inflate the counts of rows and clusters. Both kinds of panel leave singletons out.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from squarely.errors import DataError
from squarely.kernels.effects import expect_rows, less_effects, level_sums
from squarely.kernels.lanes import Array
from squarely.kernels.threads import in_parallel, spans
from squarely.models.expressions.evaluation import evaluate_twice
from squarely.models.expressions.tree import Node, minus
from squarely.noise.base import Observed
from squarely.solvers.absorbed.curve import Levels
from squarely.solvers.absorbed.graph import Graph, Projection, length_of, rounding_of_means
from squarely.solvers.problem import Problem, check_defined
from squarely.table.coding import Coded, coded, crossed, look_up
from squarely.table.lazy_polars import DataFrame
from squarely.table.rows import Numbers, Rows, stacked
from squarely.table.source import Source

T = TypeVar("T")

Taken = Sequence[Projection]  # the effects that have been taken out of one column, round by round
Job = Callable[[Observed, list[Array]], T]  # of some rows, and their codes for each factor

_PIECE = 2**18  # values, which stay in cache
_LEAST_PIECE = 4096  # rows


def columns_of(problem: Problem) -> list[Node]:
    """Return the model's columns, and then the response less any offset."""
    terms, response = problem.model.terms, problem.model.response
    assert terms
    return [*terms.columns, minus(response, terms.offset) if terms.offset else response]


def within(node: Node, taken: Taken, rows: Rows, codes: list[Array]) -> Numbers:
    """Return a column less the effects that have been found for it."""
    values = evaluate_twice(node, rows)
    if not taken and node.op != "column":
        check_defined(node, values, rows)
    for projection in taken:
        for effects, own in zip(projection.effects, codes):
            values = Numbers(*less_effects(values.high, values.low, effects, own))
    return values


def _weights(observed: Observed) -> Array | None:
    return observed.roots**2 if observed.stated else None


def _in_pieces(job: Job[T], observed: Observed, codes: list[Array], width: int) -> list[T]:
    pieces = spans(n := observed.rows.size, n // max(_PIECE // width, _LEAST_PIECE))
    return in_parallel(lambda span: job(observed.take(span), [own[span] for own in codes]), pieces)


def _no_rows(problem: Problem, singletons: int) -> DataError:
    if not singletons:
        return DataError("No row has a value for every column of the formula, and a weight above 0. Check the columns.")
    return DataError(
        f"No rows are left to fit once {problem.model.absorbed_text} is absorbed: all {singletons:,} are singletons, "
        "each fitted exactly by an effect. Absorb factors that have several rows to a level."
    )


def _without_singletons(factors: list[Coded]) -> Array | None:
    """Return the places of the rows to keep, or None for all. Dropping one singleton may make another."""
    codes, counts, kept = [each.codes for each in factors], [each.counts for each in factors], None
    while any((own == 1).any() for own in counts):
        rows = np.flatnonzero(np.all([(own > 1)[each] for own, each in zip(counts, codes)], axis=0))
        codes, kept = [each[rows] for each in codes], rows if kept is None else kept[rows]
        counts = [np.bincount(each) for each in codes]
    return kept


class HeldPanel:
    """Rows in memory, with any number of factors."""

    def __init__(self, problem: Problem, observed: Observed) -> None:
        self.problem, self.columns, absorbed = problem, columns_of(problem), problem.model.absorbed
        expect_rows(observed.rows.size)
        names = list(dict.fromkeys([*problem.model.absorbed_columns, *problem.cluster]))
        labels = dict(zip(names, in_parallel(coded, [observed.rows.labels[name] for name in names])))
        factors = {parts: crossed([labels[name] for name in parts]) for parts in absorbed}
        factors |= {(name,): labels[name] for name in problem.cluster}
        self.incomplete, self.weightless, self.singletons = observed.incomplete, observed.weightless, 0
        if (kept := _without_singletons([factors[parts] for parts in absorbed])) is not None:
            self.singletons = observed.rows.size - len(kept)
            observed, factors = observed.take(kept), {parts: each.take(kept) for parts, each in factors.items()}
        if not observed.rows.size:
            raise _no_rows(problem, self.singletons)
        self.observed, self.clusters = observed, [factors[name,] for name in problem.cluster]
        self.graph = Graph([factors[parts] for parts in absorbed], _weights(observed))
        self._codes = [each.codes for each in self.graph.factors]
        self.levels = tuple(
            Levels(each.keys({name: observed.rows.labels[name] for name in parts}), each.counts, totals)
            for parts, each, totals in zip(absorbed, self.graph.factors, self.graph.totals)
        )

    def project(self, taken: Sequence[Taken]) -> list[Projection]:
        """Find the effects that best fit what is left of each column."""

        def one(k: int) -> Projection:
            return self.graph.project(within(self.columns[k], taken[k], self.observed.rows, self._codes).high)

        return in_parallel(one, range(len(self.columns)))

    def reduce(self, job: Job[T], combine: Callable[[list[T]], T]) -> T:
        return combine(_in_pieces(job, self.observed, self._codes, len(self.columns)))


class _Tally(NamedTuple):
    """What one pass keeps of some rows. Tallies merge, so a file of any length takes memory only for its levels."""

    keys: DataFrame
    sums: Array  # for each level: a row of counts, a row of weights, and then each column's weighted sum
    lengths: Array  # of the columns
    left_out: Array  # the numbers of incomplete and of weightless rows


def _known(problem: Problem, keys: DataFrame, rows: Rows) -> tuple[Observed, list[Array]]:
    observed = problem.observe(rows)
    codes = look_up(keys, observed.rows.labels)
    kept = np.flatnonzero(codes >= 0)
    return (observed, [codes]) if len(kept) == len(codes) else (observed.take(kept), [codes[kept]])


def _tally(problem: Problem, keys: DataFrame | None, taken: Sequence[Taken], rows: Rows) -> _Tally:
    """Sum what is left of each column: by the levels in `keys`, or on the first pass by those that the rows have."""
    if keys is None:
        observed = problem.observe(rows)
        labels = {name: observed.rows.labels[name] for name in problem.model.absorbed_columns}
        factor = crossed(list(map(coded, labels.values())))
        keys, codes = factor.keys(labels), factor.codes
    else:
        observed, (codes,) = _known(problem, keys, rows)
    weights, ones, lengths = _weights(observed), np.ones(len(codes)), []
    sums = [level_sums(ones, codes, len(keys)), level_sums(ones, codes, len(keys), weights)]
    for node, own in zip(columns_of(problem), taken):
        values = within(node, own, observed.rows, [codes]).high
        sums.append(level_sums(values, codes, len(keys), weights))
        lengths.append(length_of(values, weights))
    return _Tally(keys, np.array(sums), np.array(lengths), np.array([observed.incomplete, observed.weightless]))


def _merged(parts: list[_Tally]) -> _Tally:
    labels = stacked([part.keys for part in parts]).to_dict()
    factor = crossed(list(map(coded, labels.values())))
    sums = [level_sums(row, factor.codes, factor.size) for row in np.hstack([part.sums for part in parts])]
    lengths = np.hypot.reduce([part.lengths for part in parts])
    return _Tally(factor.keys(labels), np.array(sums), lengths, np.sum([part.left_out for part in parts], axis=0))


def _on_known(problem: Problem, keys: DataFrame, job: Job[T], combine: Callable[[list[T]], T], rows: Rows) -> T:
    return combine(_in_pieces(job, *_known(problem, keys, rows), len(problem.model.free) + 1))


class StreamedPanel:
    """A table that is read once for the means of one factor's levels, and again for whatever else is asked."""

    graph = None

    def __init__(self, problem: Problem, source: Source) -> None:
        self.problem, self._source = problem, source
        self._first = first = self._over_rows(partial(_tally, problem, None, [()] * len(columns_of(problem))), _merged)
        kept = first.sums[0] > 1
        self.singletons, (self.incomplete, self.weightless) = int((~kept).sum()), first.left_out.tolist()
        if not kept.any():
            raise _no_rows(problem, self.singletons)
        self.levels = (Levels(first.keys.filter(kept), first.sums[0, kept].astype(int), first.sums[1, kept]),)

    def _over_rows(self, job: Callable[[Rows], T], combine: Callable[[list[T]], T]) -> T:
        problem = self.problem
        return self._source.reduce_rows(job, combine, problem.numeric(), problem.labels(), problem.clocks)

    def project(self, taken: Sequence[Taken]) -> list[Projection]:
        """Find each level's mean of what is left of each column."""
        (levels,) = self.levels
        tally = self._over_rows(partial(_tally, self.problem, levels.keys, taken), _merged) if taken[0] else self._first
        means = tally.sums[2:, look_up(tally.keys, levels.keys.to_dict())] / levels.totals
        rounding = rounding_of_means([levels.counts])
        return [Projection([own], rounding * length, length) for own, length in zip(means, tally.lengths.tolist())]

    def reduce(self, job: Job[T], combine: Callable[[list[T]], T]) -> T:
        return self._over_rows(partial(_on_known, self.problem, self.levels[0].keys, job, combine), combine)
