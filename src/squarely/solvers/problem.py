"""A model together with what is known of the errors, and the rows that are fit to use for it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from squarely.errors import DataError
from squarely.kernels.lanes import Array
from squarely.models.expressions.evaluation import evaluate, evaluate_twice
from squarely.models.expressions.tree import Node, leaves, show
from squarely.models.model import Model
from squarely.table.clock import Clock
from squarely.table.rows import Numbers, Rows


class Observed(NamedTuple):
    """Rows with their response and their weights or standard deviations, and counts of the rows left out."""

    rows: Rows
    y: Numbers
    weights: Numbers | None = None
    yerr: Numbers | None = None
    incomplete: int = 0
    weightless: int = 0

    def take(self, which: slice | Array) -> "Observed":
        return Observed(
            self.rows.take(which),
            self.y.take(which),
            self.weights and self.weights.take(which),
            self.yerr and self.yerr.take(which),
        )

    def root_weights(self) -> Array:
        if self.yerr:
            with np.errstate(divide="ignore"):
                return 1 / self.yerr.high
        return np.sqrt(self.weights.high) if self.weights else np.ones(self.rows.size)


class Problem(NamedTuple):
    model: Model
    clocks: Mapping[str, Clock]
    weights: Node | None = None
    yerr: Node | None = None
    xerr: Node | None = None
    correlation: Node | None = None  # between each row's errors in x and y
    cluster: str | None = None
    units: Mapping[str, str] = {}  # of the columns that were quantities

    def numeric(self) -> list[str]:
        names = self.model.numeric
        for node in (self.weights, self.yerr, self.xerr, self.correlation):
            if node:
                names = list(dict.fromkeys(names + leaves(node, "column")))
        return names

    def labels(self) -> list[str]:
        return list({**self.model.levels, self.cluster: ()} if self.cluster else self.model.levels)

    def unchecked(self, rows: Rows) -> Observed:
        weights, yerr = self.weights and evaluate(self.weights, rows), self.yerr and evaluate(self.yerr, rows)
        return Observed(rows, evaluate_twice(self.model.response, rows), weights, yerr)

    def observe(self, rows: Rows) -> Observed:
        """Leave out the incomplete rows and those of zero weight, and refuse any value that cannot be used."""
        observed = self.unchecked(complete := rows.complete())
        if self.model.response.op != "column":
            check_defined(self.model.response, observed.y, complete)
        if self.yerr and observed.yerr:
            sound = observed.yerr.high >= 0 if self.xerr else observed.yerr.high > 0
            demand(
                sound,
                "yerr",
                self.yerr,
                observed.yerr,
                complete,
                "positive",
                "Correct that row, or omit `yerr` for an unweighted fit.",
            )
        if self.weights and observed.weights:
            way_out = "Correct or remove that row (a weight of 0 leaves it out), or choose other weights."
            demand(
                observed.weights.high >= 0,
                "weights",
                self.weights,
                observed.weights,
                complete,
                "finite and not negative",
                way_out,
            )
            if not observed.weights.high.all():
                observed = observed.take(np.flatnonzero(observed.weights.high))
        return observed._replace(incomplete=rows.size - complete.size, weightless=complete.size - observed.rows.size)


def _inputs_at(node: Node, rows: Rows, index: int) -> str:
    values = [f"`{name}` is {rows.columns[name].high[index]:g}" for name in leaves(node, "column")]
    return f", where {' and '.join(values)}" if values and node.op != "column" else ""


def demand(sound: Array, option: str, node: Node, values: Numbers, rows: Rows, rule: str, way_out: str) -> None:
    """Refuse the first row of an option's values that is not sound and finite."""
    if not (sound := sound & np.isfinite(values.high)).all():
        i = int(sound.argmin())
        name = f"`{option}`" if show(node) == option else f"`{option}` ({show(node)})"
        raise DataError(
            f"{name} must be {rule}, but {rows.name(i)} is {values.high[i]:g}{_inputs_at(node, rows, i)}. {way_out}"
        )


def check_defined(node: Node, values: Numbers, rows: Rows) -> None:
    if not (sound := np.isfinite(values.high)).all():
        i = int(sound.argmin())
        raise DataError(
            f"`{show(node)}` is undefined or infinite in {rows.name(i)}{_inputs_at(node, rows, i)}. "
            "Remove that row, or choose a model that is defined there."
        )
