"""Profile intervals: how far each parameter can move, the others following, before the fit is significantly worse."""

import numpy as np

from squarely.inference.distributions import t_quantile
from squarely.noise.base import Observed
from squarely.solvers.curves.marquardt import marquardt
from squarely.solvers.curves.minima import sample_rows
from squarely.solvers.curves.minimising import LONG, data_of, surface_for
from squarely.solvers.solution import Solution


@np.errstate(all="ignore")
def profile_intervals(solution: Solution, observed: Observed, level: float) -> dict[str, tuple[float, float]]:
    """Solve sqrt(RSS(value) - RSS) = t * sigma on each side. A side that never gets there is infinite, or its bound."""
    model = solution.problem.model
    shape, data, unit = data_of(model, observed)
    t, sigma = (
        t_quantile(level, solution.uncertainty.test_df),
        (1.0 if solution.known_errors else solution.sigma) / unit,
    )
    root, long, sides = solution.mixed(solution.curve.root), observed.rows.size > LONG, np.array([-1.0, 1.0])
    best = marquardt(
        plain := surface_for(shape, model, data), solution.params[None, plain.order], data, 0, 0, close=True
    )
    found, few = {}, sample_rows(data, 200)
    for index, name in enumerate(model.free):
        centre, error = solution.params[index], solution.stderr[index]
        # Where the residuals are little more than rounding error, the profile cannot be measured; nor does it bend.
        if not error > 1e-13 * abs(centre) or best.noise[0] * np.sqrt(best.rss[0]) > 1e-3 * sigma**2:
            continue
        surface = surface_for(shape, model, data, name)
        j = surface.names.index(name)
        trend = ((root / error).T @ root[:, index])[surface.order]  # how the others follow, per standard error
        edges, mirrored = np.array([surface.low[j], surface.high[j]]), solution.params[None, surface.order].copy()
        here = surface.residuals(mirrored, few)
        mirrored[0, j] *= -1
        if centre and np.array_equal(here, surface.residuals(mirrored, few)):  # Its sign means nothing, as a width's.
            edges = np.maximum(edges, 0) if centre > 0 else np.minimum(edges, 0)
        room = np.abs(edges - centre) / error
        # Distances are in standard errors. `inner` is known to fall short of the limit, and `outer` to pass it.
        inner, outer, inner_gap, outer_gap = np.zeros(2), np.full(2, np.inf), np.full(2, -t), np.full(2, np.inf)
        origin = np.tile(solution.params[surface.order], (2, 1))
        anchor, slope = origin.copy(), np.outer(sides, trend)
        distance, done, last = np.minimum(t if long else t / 2, room), np.zeros(2, bool), np.zeros(2)
        for _ in range(120):
            low, high = np.tile(surface.low, (2, 1)), np.tile(surface.high, (2, 1))
            low[:, j] = high[:, j] = centre + sides * distance * error
            points = marquardt(
                surface, anchor + slope * (distance - inner)[:, None], data, 30, 1e-7, close=long, box=(low, high)
            )
            # The straight guess may overshoot a bend, and the last point may have drifted somewhere barren.
            for other, iterations in () if long else ((anchor, 30), (origin, 200)):
                excess = (points.rss - best.rss[0]) / sigma**2
                suspect = ~done & (excess > t * t) & (~points.converged(solution.df) | (excess > (t + 1) ** 2))
                if suspect.any():
                    again = marquardt(surface, other, data, iterations, 1e-7, box=(low, high))
                    points.put(better := suspect & (again.rss < points.rss), again.take(better))
            gap = np.sqrt(np.maximum(points.rss - best.rss[0], 0)) / sigma - t
            short = ~done & (gap < 0)
            past, rise = ~done & ~short, gap - inner_gap
            slope[short] = ((points.theta - anchor) / (distance - inner)[:, None])[short]
            anchor[short], step = points.theta[short], (distance - inner) * -gap / (gap - inner_gap)
            # Illinois's rule: halving a stale end's gap keeps false position from creeping.
            outer_gap[short & (last < 0)] /= 2
            inner_gap[past & (last > 0)] /= 2
            inner[short], inner_gap[short], outer[past], outer_gap[past], last = (
                distance[short],
                gap[short],
                distance[past],
                gap[past],
                gap,
            )
            onward = inner + np.where((step > 0) & (step < 3 * inner), step, 3 * inner)
            between = np.where(
                np.isfinite(outer_gap),
                inner - inner_gap * (outer - inner) / (outer_gap - inner_gap),
                (inner + outer) / 2,
            )
            # The profile has levelled off, or has stayed low until another parameter overflowed.
            endless = short & np.isinf(outer) & (distance > 1e7) & ((rise < -1e-3 * gap) | (distance > 1e40))
            closed = outer - inner < 1e-13 * np.maximum(inner, 1)
            endless |= closed & (np.abs(anchor).max(axis=1) > 1e200 * max(np.abs(solution.params).max(), 1))
            near = np.abs(gap) < (1e-3 if long else 1e-8)
            following = np.where(
                near, distance * t / (t + gap * long), np.minimum(np.where(np.isinf(outer), onward, between), room)
            )
            distance = np.where(done, distance, np.where(endless, np.inf, following))
            done |= near | endless | (short & (inner >= room)) | closed
            if done.all():
                break
        ends = np.where(distance >= room, edges, centre + sides * distance * error)
        found[name] = (float(ends[0]), float(ends[1]))
    return found
