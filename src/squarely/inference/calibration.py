"""Reading x from y.

The interval holds every x whose prediction interval holds the reading (Fieller's interval, for a line). The standard
error is the textbook one: the prediction's standard error over the slope.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from squarely.errors import DataError, FitError
from squarely.inference.distributions import t_quantile
from squarely.inference.estimates import line_coefficients
from squarely.inference.prediction import rows_along, scatter, standard_errors
from squarely.kernels.lanes import Array
from squarely.kernels.threads import spans
from squarely.noise.base import Observed
from squarely.solvers.solution import Solution
from squarely.table.memory import Memory

OK = "ok"
FLAT = "flat: the reading barely constrains x"
TWO_VALUED = "two-valued: the curve has this value at more than one x"
UNREACHED = "out of reach: the curve never has this value"
NO_WEIGHT = "no interval: the reading's weight is unknown"
MISSING = "missing"


def readings_of(y: Any, replicates: Any) -> tuple[Array, Array]:
    """Return each unknown's mean reading and the number of readings in it. A nested list holds replicates."""

    def numbers(values: Any) -> Array:
        source = Memory({"y": values if np.ndim(values) else [values]})
        rows = next(source.batches(["y"])).rows({})
        rows.usable()
        return rows.columns["y"].high

    nested = (isinstance(y, list | tuple) and any(np.ndim(item) for item in y)) or (
        isinstance(y, np.ndarray) and y.ndim == 2
    )
    if nested:
        groups = [(values := numbers(item))[~np.isnan(values)] for item in y]
        means, counts = (
            np.array([g.mean() if len(g) else np.nan for g in groups]),
            np.array([max(len(g), 1) for g in groups]),
        )
    else:
        means = numbers(y)
        counts = np.ones(len(means), int)
    given = np.asarray(replicates)
    if given.dtype.kind not in "iu" or given.size not in (1, len(means)) or (given < 1).any():
        raise DataError(
            f"`replicates` is the number of readings in each mean: a whole number from 1, not {replicates!r}."
        )
    return means, counts * given


def _solve(function: Callable[..., Array], low: Array, high: Array, *arguments: Array) -> Array:
    from scipy.optimize.elementwise import find_root

    if not len(low):
        return low
    found = find_root(function, (np.minimum(low, high), np.maximum(low, high)), args=arguments).x
    return np.where(np.isnan(found), low, found)


class Inverter:
    """A curve on a grid that covers the data, and runs on beyond each end for as long as it keeps its direction."""

    def __init__(self, solution: Solution) -> None:
        name = solution.problem.model.x
        if name is None:
            raise FitError("Reading x from y needs a model with exactly one predictor, and a numeric one.")
        self.solution, self.name = solution, name
        self.low, self.high = low, high = solution.ranges[name]
        inside = np.union1d(np.linspace(low, high, 201), np.geomspace(low, high, 100) if low > 0 else [])
        steps, halves = ((high - low) or abs(high) or 1.0) * 1.5 ** np.arange(-12, 90), 0.5 ** np.arange(1, 60)
        below = np.union1d(low - steps, [*low * halves, 0.0] if low > 0 else [])[::-1]
        self.grid = (
            np.concatenate(
                [self._onward(below, inside[1], low)[::-1], inside, self._onward(high + steps, inside[-2], high)]
            )
            if high > low
            else np.union1d(below, [low, *high + steps])
        )
        self.values = self.at(self.grid)
        if not np.ptp(self.values[np.isfinite(self.values)]):
            raise FitError(f"The fit is flat, so {solution.problem.model.response_name} says nothing about {name}.")

    def at(self, x: Array) -> Array:
        return self.solution.curve.values(rows_along(self.name, x))

    def _onward(self, x: Array, before: float, end: float) -> Array:
        changes = np.diff(self.at(np.concatenate([[before, end], x])))
        return x[np.logical_and.accumulate(np.isfinite(changes[1:]) & (changes[1:] * np.sign(changes[0]) >= 0))]

    def x_for(self, y: Array) -> tuple[Array, Array]:
        """Return the x of each value, and its status. A solution among the data wins over any beyond them."""
        sides = np.sign(self.values - y[:, None])
        crossed = (sides[:, :-1] != sides[:, 1:]) & (sides[:, :-1] * sides[:, 1:] <= 0) & (sides[:, 1:] != 0)
        crossed[:, -1] |= (sides[:, -1] == 0) & (sides[:, -2] != 0) & (self.grid[-1] == self.high)
        within = crossed & (self.grid[:-1] >= self.low) & (self.grid[:-1] <= self.high)
        crossed = np.where(within.any(axis=1, keepdims=True), within, crossed)
        counts, x = crossed.sum(axis=1), np.full(len(y), np.nan)
        cells = crossed.argmax(axis=1)[counts == 1]
        x[counts == 1] = _solve(lambda x, y: self.at(x) - y, self.grid[cells], self.grid[cells + 1], y[counts == 1])
        status = np.array([UNREACHED, OK, TWO_VALUED, MISSING], object)[np.where(np.isnan(y), 3, np.minimum(counts, 2))]
        return x, status

    def errors(self, x: Array, counts: Array, given: Array, option: str | None) -> tuple[Array, Array]:
        """Return the curve at x, and the standard error of a mean reading's distance from it."""
        rows = rows_along(self.name, x)
        values = self.solution.curve.values(rows)
        noise = scatter(self.solution, rows, values, **({option: given} if option else {}))
        return values, np.hypot(standard_errors(self.solution, rows), noise / np.sqrt(counts))

    def limits(self, x: Array, y: Array, counts: Array, given: Array, option: str | None, t: float) -> list[Array]:
        def beyond(x: Array, y: Array, counts: Array, given: Array) -> Array:
            values, errors = self.errors(x, counts, given, option)
            return np.abs(values - y) - t * np.nan_to_num(errors, nan=0.0)

        rows = rows_along(self.name, self.grid)
        noise: Any = (
            np.reshape(scatter(self.solution, rows_along(self.name, x), y, **{option: given}), (-1, 1))
            if option
            else scatter(self.solution, rows, self.values)
        )
        band = t * np.hypot(standard_errors(self.solution, rows), np.nan_to_num(noise) / np.sqrt(counts)[:, None])
        outside, ends = np.abs(self.values - y[:, None]) > band, []
        for side in (-1, 1):
            grid, ahead = self.grid[::side], (outside & (side * (self.grid - x[:, None]) > 0))[:, ::side]
            found, end = ahead.any(axis=1), np.full(len(x), side * np.inf)
            first = ahead.argmax(axis=1)[found]
            inner = side * np.maximum(side * grid[np.maximum(first - 1, 0)], side * x[found])
            end[found] = _solve(beyond, inner, grid[first], y[found], counts[found], given[found])
            ends.append(end)
        return ends


@np.errstate(all="ignore")
def invert(
    solution: Solution, y: Array, counts: Array, level: float, weights: Any = None, yerr: Any = None
) -> dict[str, Any]:
    """Return a row for each reading. Refuse only if none of them has an answer."""
    curve, t = Inverter(solution), t_quantile(level, solution.uncertainty.test_df)
    scatter(solution, rows_along(curve.name, y), y, weights, yerr)  # It refuses weights that do not suit the fit.
    option = "yerr" if yerr is not None else "weights" if weights is not None else None
    given = np.broadcast_to(np.asarray({"yerr": yerr, "weights": weights, None: 1}[option], float), len(y))
    x, error, low, high = np.full((4, len(y)), np.nan)
    status = np.full(len(y), OK, object)
    for span in spans(len(y), len(y) // 2000):
        x[span], status[span] = curve.x_for(y[span])
        i = span.start + np.flatnonzero(status[span] == OK)
        step = 1e-6 * np.where(
            x[i] > 0, np.minimum(x[i], curve.high - curve.low or np.inf), curve.high - curve.low or 1.0
        ) + 4 * np.spacing(np.abs(x[i]))
        slope = (curve.at(x[i] + step) - curve.at(x[i] - step)) / ((x[i] + step) - (x[i] - step))
        slope = (
            np.float64(line_coefficients(solution)[1])
            if solution.problem.model.is_line and not solution.problem.model.fixed
            else slope
        )
        error[i] = curve.errors(x[i], counts[i], given[i], option)[1] / np.abs(slope)
        i = i[~np.isnan(error[i])]
        low[i], high[i] = curve.limits(x[i], y[i], counts[i], given[i], option, t)
    if np.isnan(x).all() and not np.isnan(y).all():
        i = int(np.flatnonzero(~np.isnan(y))[0])
        raise FitError(
            f"The reading {y[i]:g} is {status[i]}. "
            "Calibrate over a range where the curve only rises or only falls, and reaches it."
        )
    status[(status == OK) & (np.isinf(low) | np.isinf(high))] = FLAT
    status[(status == OK) & np.isnan(error) & bool(solution.df)] = NO_WEIGHT
    slack = 1e-12 * (curve.high - curve.low)
    outside = (x < curve.low - slack) | (x > curve.high + slack)
    if clock := solution.problem.clocks.get(curve.name):
        x, low, high = map(clock.times, (x, low, high))
    return {
        "y": y,
        "x": x,
        "stderr": error,
        "ci_low": low,
        "ci_high": high,
        "extrapolated": outside,
        "status": status.tolist(),
    }


class Limits(NamedTuple):
    """The limits of detection and quantification, in the units of x."""

    lod: float
    loq: float
    method: str


@np.errstate(all="ignore")
def detection_limits(solution: Solution) -> Limits:
    """Find where the curve leaves its value at x = 0 by 3.3 and by 10 standard deviations, as in ICH Q2."""
    curve, zero = Inverter(solution), rows_along(str(solution.problem.model.x), np.zeros(1))
    if solution.problem.clocks:
        raise FitError("Limits of detection are for amounts, and this fit's x is a time.")
    blank = solution.curve.values(zero)
    sigma, source = float(np.ravel(scatter(solution, zero, blank))[0]), "the residual SD"
    if solution.problem.noise.rule:
        source = "the SD of a reading at x = 0"
        if not 0 < sigma < math.inf:  # Weights such as 1/x^2 say nothing usable about a blank.
            sigma, source = float(standard_errors(solution, zero)[0]), "the standard error of the intercept"
    direction = np.sign(curve.at(np.array([curve.high])) - blank)
    lod, loq = curve.x_for(blank + direction * sigma * np.array([3.3, 10]))[0].tolist()
    return Limits(lod, loq, f"ICH Q2: 3.3 and 10 times {source} from the fit at x = 0")


@np.errstate(all="ignore")
def standards(solution: Solution, observed: Observed) -> dict[str, Any]:
    """Read each standard back from the curve."""
    curve, y = Inverter(solution), observed.y.high
    x = observed.rows.columns[curve.name].high
    back = np.concatenate([curve.x_for(y[span])[0] for span in spans(len(y), len(y) // 2000)])
    percent = np.where(x != 0, 100 * (back - x) / np.abs(x), np.nan)
    return {
        "row": observed.rows.number_array() % 2**44,
        "x": x.copy(),
        "y": y.copy(),
        "back_calculated": back,
        "error": back - x,
        "error_percent": percent,
    }
