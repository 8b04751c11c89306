"""Nonlinear least squares: from a start if there is a good one, and by search if not. Failures are named."""

import math
from collections.abc import Mapping

import numpy as np

from squarely.errors import FitError
from squarely.kernels.lanes import Array
from squarely.models.model import Model
from squarely.models.shape import Shape, shape_of
from squarely.noise.base import Observed
from squarely.solvers.curves.curve import NonlinearCurve
from squarely.solvers.curves.marquardt import Points, marquardt
from squarely.solvers.curves.minima import doubtful, failure, free_triangle, lost_in_rounding, sample_rows, sound
from squarely.solvers.curves.search import Search
from squarely.solvers.curves.surface import Data, Surface
from squarely.solvers.curves.symmetry import conventional
from squarely.solvers.linear.sums import too_few
from squarely.solvers.problem import Problem, check_defined
from squarely.solvers.solution import Counts, Details, Estimates, Solution, Uncertainty, norm, ranges_of
from squarely.solvers.solving import Settings
from squarely.table.rows import Numbers
from squarely.table.source import listing

LONG = 20_000  # Past this many rows, a sample leads the way.
TOLERANCE = 1e-12


def data_of(model: Model, observed: Observed) -> tuple[Shape, Data, float]:
    """Return the rows as one data set, and the unit in which its weighted residuals are measured."""
    shape, rows, y = shape_of(model), observed.rows, observed.y.high
    columns = shape.columns(rows)
    for part, values in zip(shape.fixed_parts, columns.values()):
        if part.op != "column":
            check_defined(part, Numbers(values), rows)
    weights = observed.roots if observed.stated else np.ones(1)
    unit = math.ldexp(
        0.5, math.frexp(max(y.max(initial=0), -y.min(initial=0)) * float(weights.max(initial=0)) or 1.0)[1]
    )
    x = rows.columns[model.inputs[0]].high if model.inputs else np.zeros(len(y))
    return (
        shape,
        Data({key: column[None] for key, column in columns.items()}, y[None], weights[None] / unit, x[None]),
        unit,
    )


def surface_for(shape: Shape, model: Model, data: Data, pinned: str | None = None) -> Surface:
    """Project out every linear parameter that has no bound."""
    return Surface(
        shape,
        shape.linear([n for n in shape.names if n not in model.bounds and n != pinned], data.columns),
        model.bounds,
    )


def _at_corner(surface: Surface, points: Points, data: Data, df: int) -> Points | None:
    """Settle a minimum where the model has a corner, as when a knot falls on a row. No derivative vanishes there.

    Pin one parameter, and let the others follow. It is a minimum if a nudge either way makes the fit worse.
    """
    theta, variance = points.theta[0], points.rss[0] / max(df, 1)
    lengths = norm(points.r[0, surface.split : -1, :-1], axis=0)
    for j in range(surface.split, len(theta)):
        low, high = np.tile(surface.low, (3, 1)), np.tile(surface.high, (3, 1))
        nudge = max(1e-3 * np.sqrt(variance) / lengths[j], 1e-9 * abs(theta[j]))
        low[:, j] = high[:, j] = np.clip(theta[j] + nudge * np.array([0, -1, 1]), surface.low[j], surface.high[j])
        trio = marquardt(surface, np.tile(theta, (3, 1)), data, 30, TOLERANCE, box=(low, high))
        if trio.converged(df).all() and (trio.rss[1:] > trio.rss[0] + 1e-8 * variance).all():
            gentler = 1 + int(np.argmin(norm(trio.r[1:, :, j], axis=1)))  # whose derivatives give the larger errors
            held = trio.held[:1] & (np.arange(len(theta)) != j)
            return trio.take(slice(1))._replace(r=trio.r[[gentler]], held=held)
    return None


def polish(surface: Surface, theta: Array, data: Data, df: int) -> Points:
    """Converge fully, on all the rows, from near a minimum."""
    long = data.y.shape[1] > LONG
    # Gauss-Newton closes in so fast on many rows that a looser offset already gives every digit that matters.
    points = (
        marquardt(surface, theta, data, 8 if long else 0, 1e-8 / math.sqrt(data.y.shape[1]) * 30, close=True)
        if long
        else None
    )
    if points is None or not points.converged(df)[0]:
        points = marquardt(
            surface,
            theta if points is None or np.isinf(points.rss[0]) else points.theta,
            data,
            30 if long else 400,
            TOLERANCE,
        )
    if surface.shape.cornered and np.isfinite(points.rss[0]) and not points.converged(df)[0]:
        return _at_corner(surface, points, data, df) or points
    return points


def _by_search(shape: Shape, model: Model, data: Data, start: Mapping[str, float]) -> Array:
    """Return the best minima found, as vectors in the model's own order."""
    surface = surface_for(shape, model, data)
    # Projecting out bounded parameters too is far quicker, and is right whenever the best fit respects the bounds.
    linear = shape.linear(shape.names, data.columns)
    relaxed = Surface(shape, linear, {name: pair for name, pair in model.bounds.items() if name not in linear})
    searches = [relaxed] if relaxed.names == surface.names and relaxed.split == surface.split else [relaxed, surface]
    found = np.zeros((0, len(shape.names)))
    low, high = (edge[np.argsort(surface.order)] for edge in (surface.low, surface.high))
    for each in searches:
        few = sample_rows(data, LONG)
        theta = (
            Search(each, data, start)().theta
            if each.split < len(each.names)
            else each.project(np.zeros((1, each.split)), few)[0]
        )
        theta = conventional(each, theta, few, start)[:, np.argsort(each.order)]
        found = np.concatenate([found, np.clip(theta, low, high)])
        if len(theta) and np.array_equal(found[0], theta[0]):
            break
    return found


@np.errstate(all="ignore")
def minimise(
    shape: Shape, model: Model, data: Data, start: Mapping[str, float]
) -> tuple[Surface, Points, tuple[str, ...]]:
    """Find the least squares of one data set. Return where it lies, and anything that the user should be told."""
    surface, few = surface_for(shape, model, data), sample_rows(data, LONG)
    df, few_df = data.y.shape[1] - len(shape.names), few.y.shape[1] - len(shape.names)
    local, notes = None, []
    if surface.split < len(surface.names) and not np.ptp(data.y):  # Only a curve that goes flat at zero is determined.
        flat = marquardt(surface, np.zeros((1, len(surface.names))), data, 0, 0)
        if not (sound(surface, flat, df)[0] and np.sqrt(flat.rss[0]) < 1e3 * flat.noise[0]):
            names = listing(surface.names[surface.split :])
            raise FitError(f"y is constant, so {names} cannot be determined. Check the column, or fit a line.")
        return surface, flat, ()
    if started := bool(start) and all(name in start for name in surface.names[surface.split :]):
        local = marquardt(
            surface,
            np.array([[start.get(name, 0.0) for name in surface.names]]),
            few,
            400,
            TOLERANCE if few is data else 1e-4,
        )
        if not sound(surface, local, few_df if few is data else 1)[0]:
            local = None
        elif not doubtful(surface, local, few)[0]:
            theta = conventional(surface, local.theta, few, start)
            points = local if few is data and np.array_equal(theta, local.theta) else polish(surface, theta, data, df)
            if sound(surface, points, df)[0] and not lost_in_rounding(surface, points, few):
                return surface, points, ()
    theta = _by_search(shape, model, data, start)[:, surface.order]
    if not len(theta) and not local:
        raise FitError(
            "The model is undefined or infinite in some row for every set of parameters tried. "
            "Check its domain, or give `start`."
        )
    theta = np.concatenate([conventional(surface, local.theta, few, start), theta]) if local else theta
    field = marquardt(surface, theta, few, 30, 1e-6)
    order = np.argsort(field.rss * np.where(np.arange(len(theta)) == 0, 1 - 1e-6, 1), kind="stable")
    best = None
    for k in order:
        if best and field.rss[k] > field.rss[order[0]] * (1 + 6 / max(few_df, 1)):
            break
        if best and not shape.cornered and field.rss[k] < field.rss[order[0]] * 1.001 and not field.converged(1)[k]:
            continue  # It is drifting down the same valley as the one that failed.
        # What fails on a large sample would only fail more slowly on all the rows.
        points = polish(surface, field.theta[k : k + 1], few, few_df)
        theta = conventional(surface, points.theta, few, start)
        if sound(surface, points, few_df)[0] and not (few is data and np.array_equal(theta, points.theta)):
            points = polish(surface, theta, data, df)
        if sound(surface, points, df)[0] and not lost_in_rounding(surface, points, few):
            if best and best.rss[0] < points.rss[0] * (1 - 1e-6):
                notes.append(
                    "This is the best proper minimum. "
                    "A degenerate curve, with no finite parameters, fits insignificantly better."
                )
            if started and not (local and k == 0):
                notes.append("The start led to no good minimum, so this fit comes from a search.")
            return surface, points, tuple(notes)
        best = best or points
    assert best
    raise failure(surface, best)


@np.errstate(all="ignore")
def covariance_roots(points: Points) -> Array:
    """Return inverse(R)', with nothing for a parameter that is held."""
    r = free_triangle(points) + points.held[:, None] * np.eye(points.held.shape[1])
    units = np.abs(np.diagonal(r, axis1=1, axis2=2))[:, None]
    return np.linalg.inv(r / units).transpose(0, 2, 1) / units * ~points.held[:, None]


def solve_curve(problem: Problem, observed: Observed, start: Mapping[str, float], *, nearby: bool = False) -> Solution:
    """Fit a curve. With `nearby`, the start is the answer to almost the same problem, and is trusted."""
    model, n = problem.model, observed.rows.size
    df = n - len(model.free)
    if df < 0:
        raise too_few(n, len(model.free), observed.incomplete + observed.weightless)
    shape, data, unit = data_of(model, observed)
    ranges = ranges_of(observed.rows, model.inputs)
    if model.x and len(model.free) > 1 and ranges[model.x][0] == ranges[model.x][1]:
        raise FitError(
            f"`{model.x}` is constant ({ranges[model.x][0]:.15g} in every row), so no curve can be fitted to it."
        )
    notes: tuple[str, ...] = ()
    surface = surface_for(shape, model, data)
    points = polish(surface, np.array([[start[name] for name in surface.names]]), data, df) if nearby else None
    if points is None or not sound(surface, points, df)[0]:
        surface, points, notes = minimise(shape, model, data, start)
    back = np.argsort(surface.order)
    params, held, root = points.theta[0, back], points.held[0, back], covariance_roots(points)[0][:, back] / unit
    length = math.sqrt(points.rss[0]) * unit
    sigma, absolute = length / math.sqrt(df) if df else math.nan, observed.noise.is_absolute
    stuck = {name: float(value) for name, value, flag in zip(model.free, params, held) if flag}
    notes += tuple(
        f"`{name}` is stuck at its bound, {value:g}: the best fit lies beyond it, and it has no standard error."
        for name, value in stuck.items()
    )
    curve = NonlinearCurve(model, params, root)
    r_squared = 1 - float(points.rss[0] / data.total_squares()[0])
    log_weight = 2 * float(np.log(observed.roots).sum()) if observed.stated else 0.0
    uncertainty = Uncertainty.of(curve, 1.0 if absolute else sigma, math.inf if absolute else df)
    return Solution(
        problem=problem,
        curve=curve,
        estimates=Estimates(params, sigma, length * length, r_squared, log_weight),
        uncertainty=uncertainty._replace(stderr=np.where(held, np.nan, uncertainty.stderr)),
        counts=Counts(n, df, observed.incomplete, observed.weightless),
        ranges=ranges,
        details=Details(at_bound=stuck or None),
        notes=notes,
    )


def least_squares(problem: Problem, observed: Observed, settings: Settings) -> Solution:
    return solve_curve(problem, observed, settings.start)
