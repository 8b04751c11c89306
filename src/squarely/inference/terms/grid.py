"""The reference grid of R's emmeans: every level of each factor, with each covariate at its mean.

A covariate with just two values, such as 0 and 1, is kept at both. The whole grid can be vast and is never formed: each
column of the model is averaged over the few axes that it depends on.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from squarely.errors import DataError
from squarely.inference.fitted import Fitted
from squarely.kernels.lanes import Array
from squarely.models.expressions.evaluation import Program
from squarely.models.expressions.tree import Node, leaves
from squarely.noise.base import Observed
from squarely.table.lazy_polars import pl
from squarely.table.rows import Numbering, Numbers, Rows

Axes = Mapping[str, Sequence[str] | Sequence[float]]
COVARIATES = "covariates"  # the key under which a fit keeps their values, and saves them


def _tallies(ranges: Mapping[str, tuple[float, float]], observed: Observed) -> Array:
    """Return each column's sum above its least value, and how many of its values lie between its ends."""
    columns = [(observed.rows.columns[name].high, *ends) for name, ends in ranges.items()]
    return np.array([(np.sum(x - low), np.count_nonzero((x != low) & (x != high))) for x, low, high in columns])


def _from_rows(fitted: Fitted) -> dict[str, list[float]]:
    ranges, n = fitted.solution.ranges, fitted.solution.n
    tallies = fitted.dataset.reduce(partial(_tallies, ranges), partial(np.sum, axis=0)).tolist()
    return {
        name: [low + total / n] if between else sorted({low, high})
        for (name, (low, high)), (total, between) in zip(ranges.items(), tallies)
    }


def covariates(fitted: Fitted) -> dict[str, list[float]]:
    """Return the value of each numeric predictor in the grid, or its two values."""
    if not fitted.solution.ranges:
        return {}
    if not fitted.has_rows and COVARIATES not in fitted.cache:
        raise DataError("This needs the means of the predictors, which this fit does not hold. Fit the data again.")
    return fitted.once(COVARIATES, partial(_from_rows, fitted))


def corner(axes: Axes) -> Rows:
    """Return the grid's first point."""
    factors = [name for name, values in axes.items() if isinstance(values[0], str)]
    columns = {name: Numbers(np.array(values[:1])) for name, values in axes.items() if name not in factors}
    return Rows(columns, {name: pl.Series(axes[name][:1]) for name in factors}, range(1), Numbering())


def departures(column: Node, axes: Axes, kept: Sequence[str]) -> Array:
    """Return a column's average in each cell of the kept axes, less its value at the corner. The first is fastest."""
    levels, numeric = leaves(column, "level"), leaves(column, "column")
    own = [name for name in (*dict(levels), *numeric) if len(axes[name]) > 1]
    order = list(dict.fromkeys([*reversed(kept), *own]))

    def along(name: str, values: Array) -> Array:
        return values.reshape([-1 if each == name else 1 for each in order])

    given: dict[object, Array] = {name: along(name, np.array(axes[name], float)) for name in numeric}
    for name, level in levels:
        given[name, level] = along(name, np.eye(1, len(axes[name]), axes[name].index(level))[0])
    values = Program([column])(given, {})[0] + np.zeros([1] * len(order))
    means = (values - values.flat[0]).mean(axis=tuple(range(len(kept), len(order))))
    return np.broadcast_to(means, [len(axes[name]) for name in reversed(kept)]).ravel()


def cells(axes: Axes, kept: Sequence[str]) -> dict[str, Array]:
    """Return a column for each kept axis, of its value in each cell."""
    sizes = [len(axes[name]) for name in kept]
    places = np.unravel_index(np.arange(math.prod(sizes)), sizes, order="F")
    return {name: np.array(axes[name])[own] for name, own in zip(kept, places)}
