"""A fitted linear model with absorbed factors: its coefficients, and an effect for each level."""

from typing import NamedTuple

import numpy as np

from squarely.kernels.lanes import Array
from squarely.models.expressions.evaluation import evaluate_twice
from squarely.models.model import Terms
from squarely.solvers.absorbed.graph import Graph, Links
from squarely.solvers.linear.curve import where_known
from squarely.table.coding import look_up
from squarely.table.lazy_polars import DataFrame
from squarely.table.rows import Numbers, Rows

_DRIFTING = 1e-5  # Drifts are about 1 in size. Where they cancel, they leave only the iteration's error.


class Levels(NamedTuple):
    """The levels of one absorbed factor."""

    keys: DataFrame
    counts: Array  # of rows
    totals: Array  # of the rows' weights

    @property
    def name(self) -> str:
        return "^".join(self.keys.columns)


def places_of_known(factors: tuple[Levels, ...], rows: Rows) -> Array:
    """Return the places of the rows whose levels are all among these."""
    return np.flatnonzero(np.all([look_up(each.keys, rows.labels) >= 0 for each in factors], axis=0))


class AbsorbedCurve(NamedTuple):
    terms: Terms
    params: Array
    root: Array
    factors: tuple[Levels, ...]
    effects: list[Array]  # of each factor's levels
    means: Array | None  # with one factor: a row for each column, of its mean at each level
    graph: Graph | Links | None  # with more. A saved fit has only the links.

    @property
    def links(self) -> Links | None:
        return self.graph.links if isinstance(self.graph, Graph) else self.graph

    def _codes(self, rows: Rows) -> list[Array]:
        return [look_up(each.keys, rows.labels) for each in self.factors]

    @np.errstate(all="ignore")
    def values(self, rows: Rows) -> Array:
        """A value is NaN at an unseen level, and at levels whose effects no rows set against each other."""
        codes, values = self._codes(rows), np.zeros(rows.size)
        for coefficient, node in zip([*self.params, 1.0], filter(None, [*self.terms.columns, self.terms.offset])):
            values += coefficient * evaluate_twice(node, rows).high
        for effects, own in zip(self.effects, codes):
            values += np.where(own < 0, np.nan, effects[own])
        if links := self.links:
            drift = np.sum([drifts[:, own] for drifts, own in zip(links.drifts, codes)], axis=0)
            values[np.abs(drift).max(axis=0) > _DRIFTING] = np.nan
        return where_known(self.terms, values, rows)

    def residuals(self, rows: Rows, y: Numbers) -> Array:
        return y.high - self.values(rows)

    @np.errstate(all="ignore")
    def basis(self, rows: Rows) -> Array:
        """A step in a coordinate moves the effects too, which stay the best for the coefficients."""
        if self.means is None:
            return np.full((rows.size, len(self.params)), np.nan)
        (codes,) = self._codes(rows)
        columns = np.array([evaluate_twice(node, rows).high for node in self.terms.columns])
        return (self.root @ (columns - np.where(codes < 0, np.nan, self.means[:, codes]))).T

    def variance_of_means(self, rows: Rows) -> Array:
        """Return the variance of the mean of y at each row's level, for errors of variance 1 and one factor."""
        return 1 / self.factors[0].totals[self._codes(rows)[0]]
