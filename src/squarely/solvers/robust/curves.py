"""Huber and MM fits of curves, by reweighting."""

from collections.abc import Callable

import numpy as np

from squarely.errors import FitError
from squarely.kernels.lanes import Array
from squarely.noise.base import Observed
from squarely.solvers.curves.minimising import solve_curve
from squarely.solvers.problem import Problem
from squarely.solvers.robust import scales
from squarely.solvers.robust.linear import check_room, finish
from squarely.solvers.solution import Solution, ranges_of
from squarely.solvers.solving import Settings


def _unlike_neighbours(problem: Problem, observed: Observed) -> Array:
    """Weigh down the rows that stand far from the median of their neighbours in x. This needs no model."""
    order = np.argsort(observed.rows.columns[problem.model.inputs[0]].high, kind="stable")
    y = observed.y.high[order]
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(y, 3, mode="reflect"), 7)
    middle = np.median(windows, axis=1)
    local = np.median(np.abs(windows - middle[:, None]), axis=1)
    weights = np.empty(len(y))
    weights[order] = scales.bisquare_weights(y - middle, 6 * np.maximum(local, np.median(local)) + 1e-300)
    return weights


@np.errstate(all="ignore")
def solve_robust_curve(problem: Problem, observed: Observed, settings: Settings) -> Solution:
    start, method = settings.start, settings.method.name
    n, p, root_weights = observed.rows.size, len(problem.model.free), observed.roots
    check_room(n, p, method)
    floor = 1e-12 * np.median(np.abs(observed.y.high * root_weights))

    def residuals_of(fit: Solution) -> Array:
        return fit.curve.residuals(observed.rows, observed.y) * root_weights

    def iterate(fit: Solution, rescale: Callable[[Array], Array], tuning: float) -> tuple[Solution, Array, float]:
        weigh = scales.huber_weights if tuning == scales.HUBER else scales.bisquare_weights
        # The S-scale is at a minimum, so it settles long before its weights do.
        before, tolerance = np.zeros(n), 1e-3 if tuning == scales.BREAKDOWN else 1e-7 * max(n / 1e4, 1) ** 0.5
        for _ in range(500):
            residuals = residuals_of(fit)
            scale = rescale(residuals).item()
            weights = weigh(residuals, tuning * scale) if scale > floor else 1.0 * (np.abs(residuals) <= 1e3 * floor)
            fit = solve_curve(
                problem, observed.reweighted(weights), dict(zip(problem.model.free, fit.params)), nearby=True
            )
            if np.abs(weights - before).max() < tolerance + floor / max(scale, floor):
                return fit, weights, scale if scale > floor else 0.0
            before = weights
        raise FitError(f"The {method} fit did not converge. Try least squares, or a simpler model.")

    # Wild rows can lead least squares to the wrong basin, so a second search leaves out the likely ones.
    starts, failure = [], None
    for weights in (np.ones(n), _unlike_neighbours(problem, observed)):
        try:
            starts.append(solve_curve(problem, observed.reweighted(weights), start))
        except ValueError as error:
            failure = failure or error
    if failure and not starts:
        raise failure
    first = min(starts, key=lambda fit: scales.robust_scale(residuals_of(fit), n - p).item())
    s_residuals = None
    if method == "huber":
        fit, weights, scale = iterate(first, scales.median_scale, scales.HUBER)
    else:
        fit, weights, scale = iterate(first, lambda residuals: scales.robust_scale(residuals, n - p), scales.BREAKDOWN)
        s_residuals, fixed = residuals_of(fit), np.array(scale)
        if scale:
            fit, weights, _ = iterate(fit, lambda _: fixed, scales.BISQUARE)
    return finish(
        fit._replace(ranges=ranges_of(observed.rows, problem.model.inputs)),
        observed,
        method,
        weights,
        scale,
        s_residuals,
    )
