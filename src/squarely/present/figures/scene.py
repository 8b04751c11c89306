"""What a plot of a fit shows, as arrays. Drawing them is for `plots` and `terminal`."""

from typing import Any, NamedTuple

import numpy as np

from squarely.inference import prediction
from squarely.inference.fitted import Fitted
from squarely.inference.sample import sample_of, weighted_residuals
from squarely.kernels.lanes import Array
from squarely.models.expressions.evaluation import evaluate
from squarely.solvers.dataset import join
from squarely.solvers.solution import Solution


class Points(NamedTuple):
    x: Array  # the predictor; with several, the fitted value
    y: Array
    residuals: Array  # weighted
    xerr: Array | None
    yerr: Array | None
    downweighted: Array
    sampled: bool


def points_of(fitted: Fitted, most: int) -> Points:
    solution, (observed, wild) = fitted.solution, sample_of(fitted, most)
    problem, observed = solution.problem, join([observed, wild]) if wild else observed
    x = observed.rows.columns[problem.model.x].high if problem.model.x else solution.curve.values(observed.rows)
    marked = solution.details.downweighted
    return Points(
        x=x,
        y=observed.y.high,
        residuals=weighted_residuals(solution, observed) * bool(solution.estimates.rss or solution.sigma > 0),
        xerr=evaluate(xerr, observed.rows).high if (xerr := problem.noise.trees().get("xerr")) else None,
        yerr=observed.given if problem.noise.is_absolute else None,
        downweighted=np.isin(observed.rows.number_array(), marked) if marked else np.zeros(len(x), bool),
        sampled=wild is not None,
    )


def curve_of(solution: Solution, at: Any = None, count: int = 400) -> tuple[Array, dict[str, Array]]:
    """Return a grid over the data and any points in `at`, and the predictions on it."""
    problem, name = solution.problem, str(solution.problem.model.x)
    ends = np.array(solution.ranges[name])
    if at is not None:
        ends = np.append(ends, prediction.new_rows(problem, at).columns[name].high)
    low, high = np.nanmin(ends), np.nanmax(ends)
    count = count if problem.model.terms else 5 * count  # A curve may have narrow peaks or many cycles.
    grid = np.union1d(
        np.linspace(low, high, count), [*ends[:2], *(np.geomspace(low, high, count // 4) if low > 0 else [])]
    )
    return grid, prediction.predict(solution, prediction.rows_along(name, grid), 0.95)


def on_axis(solution: Solution, x: Array) -> Array:
    """Return x as it should be drawn: dates as dates."""
    clock = solution.problem.clocks.get(str(solution.problem.model.x))
    return clock.times(x) if clock and clock.origin is not None else x


def axis_labels(solution: Solution) -> tuple[str, str]:
    model = solution.problem.model
    if not model.x:
        return f"fitted {model.response_name}", f"observed {model.response_name}"
    clock = solution.problem.clocks.get(model.x)
    if clock and clock.origin is None:
        return f"{model.x} ({clock.per}s)", model.response_name
    return f"{model.x} (UTC)" if clock and clock.zone else model.x, model.response_name
