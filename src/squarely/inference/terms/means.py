"""Least-squares means, and their differences: the fit's average over a reference grid, in each level of some factors.

Each is found as the fit at one corner of the grid, plus a combination of the coefficients. A covariate that is in no
interaction drops out of that combination, so no digits are lost however far it lies from zero.
"""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from squarely.errors import DataError, FitError
from squarely.inference.distributions import t_quantile
from squarely.inference.fitted import Fitted
from squarely.inference.scales import original
from squarely.inference.scales.laws import log_of_base
from squarely.inference.terms import grid
from squarely.inference.terms.structure import spelling, with_levels_for
from squarely.inference.terms.tukey import Tukey
from squarely.kernels.lanes import Array
from squarely.models.expressions.evaluation import evaluate
from squarely.models.expressions.tree import ZERO, Node, leaves
from squarely.models.formula.factors import CALENDAR
from squarely.models.model import Model
from squarely.solvers.linear.curve import ESTIMABLE, LinearCurve
from squarely.solvers.solution import norm
from squarely.table.names import listing

MOST_MEANS = 10_000  # Each has a row of as many numbers as there are coefficients.
MOST_PAIRED = 500  # means, which have 124,750 pairs


class Means(NamedTuple):
    """The means in the cells of some axes, as departures from the fit at the grid's corner."""

    axes: grid.Axes
    cells: dict[str, Array]
    values: Array
    changes: Array  # a column for each, of its change for a step in each of the curve's coordinates
    gaps: Array  # 0 for each that can be estimated, and not for one that averages over an empty cell


class Table(NamedTuple):
    keys: dict[str, Array]  # the levels of each row, by factor; or the name of each pair
    figures: dict[str, Array]

    def columns(self) -> dict[str, Array]:
        return {
            name + "_key" if name in self.figures else name: each for name, each in self.keys.items()
        } | self.figures


def _names_in(given: Iterable[object], model: Model) -> list[str]:
    """Read the names of factors. One text may hold several, parted by commas, colons or stars outside brackets."""
    assert model.terms
    known = [*model.levels, *model.inputs, *(factor for factor, _, _ in model.terms.indicators)]
    spelt = {spelling(name): name for name in known}
    names: list[str] = []
    for text in (str(one) for each in given for one in (each if isinstance(each, list | tuple) else [each])):
        parts = re.split(r"[,:*](?![^(]*\))", text)
        names += [text] if text in known else [spelt.get(spelling(part), part.strip()) for part in parts]
    return list(dict.fromkeys(names))


def _check_kept(kept: list[str], axes: grid.Axes) -> None:
    factors = [name for name, values in axes.items() if len(values) > 1]
    if unknown := [name for name in kept or [""] if name not in factors]:
        choice = f"Choose from {listing(factors)}." if factors else "It has none: write one in a formula, as y ~ C(g)."
        raise DataError(f"Means are for the levels of a factor of the model, and {unknown[0]!r} is not one. {choice}")
    if (count := math.prod(len(axes[name]) for name in kept)) > MOST_MEANS:
        raise DataError(f"{listing(kept)} make {count:,} means, and the limit is {MOST_MEANS:,}. Name fewer factors.")


def means_by(fitted: Fitted, given: Iterable[object]) -> Means:
    solution, model = fitted.solution, fitted.solution.problem.model
    if not model.terms or model.responses:
        raise FitError(
            "Least-squares means are for a linear model of one response with a factor, such as y ~ x + group. "
            "For other models, use predict() at the values that you want."
        )
    if model.absorbed:
        raise FitError(
            "Means are not averaged over absorbed factors. Write those before |, or use test() or predict()."
        )
    if both := [name for name in model.levels if name in model.inputs]:
        raise FitError(
            f"`{both[0]}` is both a factor and a number in this model, so it has no one mean. Use predict()."
        )
    kept = _names_in(given, model)
    plain = with_levels_for(model, lambda factor: factor.partition("(")[0] in CALENDAR or factor in kept)
    assert plain.terms
    axes: grid.Axes = {**plain.levels, **grid.covariates(fitted)}
    _check_kept(kept, axes)
    corner = grid.corner(axes)

    def average(column: Node, less: Node) -> Array:
        """Average a column of the grid, less a tree at the corner, where the date may be in any month."""
        return grid.departures(column, axes, kept) + (evaluate(column, corner).high - evaluate(less, corner).high)

    steps = np.array(list(map(average, plain.terms.columns, model.terms.columns)))
    steps *= np.reshape(model.terms.factors or 1.0, (-1, 1))
    values = solution.params @ steps + grid.departures(model.terms.offset or ZERO, axes, kept)
    gaps = average(plain.terms.unknown or ZERO, ZERO)
    return Means(axes, grid.cells(axes, kept), values, solution.curve.root @ steps, gaps)


def is_of_one_column(model: Model) -> bool:
    return leaves(model.response, "column") == [model.measured]


def _in_own_units(fitted: Fitted, means: Means, figures: dict[str, Array]) -> dict[str, Array]:
    model = fitted.solution.problem.model
    if not is_of_one_column(model):
        raise DataError(f"{model.response_name} holds several columns, so a mean of it cannot be undone. Omit `scale`.")
    stack = np.array([figures[name] for name in ("mean", "ci_low", "ci_high")])
    median, *ends = original.medians(fitted, stack, grid.corner(means.axes))
    return {"median": median, "df": figures["df"], "ci_low": np.minimum(*ends), "ci_high": np.maximum(*ends)}


def if_known(values: Array, gaps: Array) -> Array:
    return np.where(np.abs(gaps) > ESTIMABLE, np.nan, values)


@np.errstate(invalid="ignore")
def _each(fitted: Fitted, means: Means, level: float, undone: bool) -> Table:
    solution, df = fitted.solution, float(fitted.solution.uncertainty.test_df)
    corner, curve = grid.corner(means.axes), solution.curve
    if isinstance(curve, LinearCurve) and curve.terms.unknown:  # The corner may itself be in an empty cell.
        curve = curve._replace(terms=replace(curve.terms, unknown=None))
    values = if_known(curve.values(corner) + means.values, means.gaps)
    errors = if_known(norm(solution.mixed(curve.basis(corner).T + means.changes), axis=0), means.gaps)
    reach = t_quantile(level, df) * errors
    figures = {"mean": values, "stderr": errors, "df": np.full(len(values), df)}
    figures |= {"ci_low": values - reach, "ci_high": values + reach}
    return Table(means.cells, _in_own_units(fitted, means, figures) if undone else figures)


def _as_ratios(model: Model, figures: dict[str, Array]) -> dict[str, Array]:
    if not (unit := log_of_base(model)):
        raise DataError(
            f"Only a difference of logs has a meaning in the units of `{model.measured}`, as a ratio, but the response "
            f"is {model.response_name}. Omit `scale`."
        )
    tests = {name: figures[name] for name in ("df", "t", "p")}
    ends = dict(zip(("ci_low", "ci_high"), np.sort(np.exp([unit * figures["ci_low"], unit * figures["ci_high"]]), 0)))
    return {"ratio": np.exp(unit * figures["difference"]), **tests, **ends}


@np.errstate(all="ignore")
def _pairs(fitted: Fitted, means: Means, level: float, undone: bool) -> Table:
    solution, count = fitted.solution, len(means.values)
    if count > MOST_PAIRED:
        raise DataError(f"Pairs are for at most {MOST_PAIRED} means, but there are {count:,}. Test some with test().")
    mixed, df = solution.mixed(means.changes), float(solution.uncertainty.test_df)
    first, second = np.triu_indices(count, 1)
    values = means.values[first] - means.values[second]
    errors = np.concatenate([norm(mixed[:, i + 1 :] - mixed[:, [i]], axis=0) for i in range(count)])
    values, errors = (if_known(each, means.gaps[first] - means.gaps[second]) for each in (values, errors))
    # The family is as large as its estimable differences make it: one more mean than there are independent ones.
    tukey = Tukey(max(len(np.unique(second[~np.isnan(values)])), 1) + 1, df)
    reach, t = tukey.quantile(level) * errors, values / errors
    figures = {"difference": values, "stderr": errors, "df": np.full(len(t), df), "t": t, "p": tukey.pvalues(t)}
    figures |= {"ci_low": values - reach, "ci_high": values + reach}
    labels = [" ".join(v if isinstance(v, str) else f"{v:g}" for v in cell) for cell in zip(*means.cells.values())]
    names = np.array([f"{labels[i]} {'/' if undone else '-'} {labels[j]}" for i, j in zip(first, second)])
    return Table({"pair": names}, _as_ratios(solution.problem.model, figures) if undone else figures)


def tabulate(fitted: Fitted, means: Means, level: float, *, pairs: bool, scale: str = original.FITTED) -> Table:
    """Return each mean with its interval, or each difference with Tukey's test and interval."""
    undone = original.is_original(scale) and fitted.solution.problem.model.response.op != "column"
    return (_pairs if pairs else _each)(fitted, means, level, undone)
