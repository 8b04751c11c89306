"""Huber and MM fits of linear models: find each row's weight in float64, then fit exactly with those weights."""

import numpy as np

from squarely.errors import DataError, FitError
from squarely.kernels.lanes import Array
from squarely.noise.base import Observed
from squarely.solvers.linear.curve import design, variables_of
from squarely.solvers.linear.sums import solve_observed, terms_of
from squarely.solvers.problem import Problem
from squarely.solvers.robust import scales
from squarely.solvers.solution import Counts, Estimates, Solution, Uncertainty, norm
from squarely.solvers.solving import Settings


def _conditioned(problem: Problem, observed: Observed) -> tuple[Array, Array, float]:
    """Return the weighted columns and y about their medians, so that a wild row costs no digits; and y's unit."""
    terms = terms_of(problem)
    variables = variables_of(terms, observed.rows, observed.y)
    shifts, scales = np.zeros(len(variables) + 1), np.ones(len(variables) + 1)
    for v, variable in enumerate(variables, 1):
        assert variable
        some = variable.high[:: len(variable.high) // 1000 + 1]
        shifts[v] = np.median(some) if terms.intercept else 0.0
        spread = np.median(np.abs(some - shifts[v])) or np.abs(variable.high - shifts[v]).max() or 1.0
        scales[v] = 2.0 ** -np.clip(np.round(np.log2(spread)), -1000, 1000)
    root_weights = observed.roots
    typical = np.median(root_weights[:: len(root_weights) // 1000 + 1])
    y = variables[-1]
    assert y
    centred = (y.high - shifts[-1] + y.pair()[1]) * scales[-1]
    root_weights = root_weights / typical
    return (
        design(terms, variables, shifts, scales, len(centred)) * root_weights,
        centred * root_weights,
        typical / scales[-1],
    )


def finish(
    final: Solution, observed: Observed, method: str, weights: Array, scale: float, s_residuals: Array | None
) -> Solution:
    """Turn the last weighted fit into the robust one, which counts every row and has robust standard errors."""
    n, root_weights = observed.rows.size, observed.roots
    residuals = final.curve.residuals(observed.rows, observed.y) * root_weights
    basis = final.curve.basis(observed.rows) * root_weights[:, None]
    mix: Array | float = 0.0
    if scale and method == "huber":
        mix = scales.huber_mix(basis, residuals, scale)
    elif scale:
        mix = scales.mm_mix(basis, residuals, residuals if s_residuals is None else s_residuals, scale)
    df = final.df + n - final.n
    length = float(norm(residuals))
    notes: tuple[str, ...] = (
        "`yerr` sets only the rows' relative weights here: the errors are rescaled by the robust scale.",
    ) * observed.noise.is_absolute
    if not scale and not weights.all():
        notes += ("Most rows lie exactly on the fit, so the robust scale is zero and the intervals ignore the rest.",)
    return final._replace(
        estimates=Estimates(final.params, scale, length * length, final.estimates.r_squared),
        uncertainty=Uncertainty.of(final.curve, mix, df),
        counts=Counts(n, df, observed.incomplete, observed.weightless),
        details=final.details._replace(scale=scale, row_weights=weights),
        notes=final.notes + notes,
    )


def check_room(n: int, p: int, method: str) -> None:
    if n <= p + (method == "robust"):
        raise DataError(
            f"There are {n} usable rows, but a {method} fit of {p} coefficients needs {p + 1 + (method == 'robust')}."
        )


@np.errstate(all="ignore")
def solve_robust(problem: Problem, observed: Observed, settings: Settings) -> Solution:
    method = settings.method.name
    plain = solve_observed(problem, observed)
    n, p = plain.n, plain.n - plain.df
    check_room(n, p, method)
    columns, y, unit = _conditioned(problem, observed)
    floor = 1e-13 * (np.median(np.abs(y)) or 1e-3)  # a scale below this is rounding error: most rows fit exactly
    s_residuals = None
    if method == "huber":
        # From afar, updated residuals would keep the rounding of the first ones. So begin near the answer.
        near = (
            y - scales.s_search(columns, y, 20, 1) @ columns
            if plain.sigma > 1e3 * unit
            else y - scales.weighted_step(columns, y, np.ones(n)) @ columns
        )
        residuals, scale = scales.reweight(
            columns, near, np.ones(1), lambda r, _: scales.median_scale(r), scales.HUBER, floor
        )
        weights = scales.huber_weights(residuals, scales.HUBER * scale)
    else:
        residuals = y - scales.s_search(columns, y, 500, 30) @ columns
        start = scales.robust_scale(residuals, n - p, 2)
        residuals, scale = scales.reweight(
            columns, residuals, start, lambda r, s: scales.scale_step(r, s, n - p), scales.BREAKDOWN, floor
        )
        s_residuals = residuals * unit
        if scale:
            residuals, _ = scales.reweight(columns, residuals, np.array([scale]), lambda _, s: s, scales.BISQUARE, 0.0)
        weights = scales.bisquare_weights(residuals, scales.BISQUARE * scale)
    if not scale:
        weights = 1.0 * (np.abs(residuals) <= 1e3 * floor + 1e-14 * np.abs(y))
    try:
        final = solve_observed(problem, observed.reweighted(weights))
    except (FitError, DataError) as error:
        raise FitError(f"The rows that the {method} fit keeps do not determine it. Among them: {error}") from error
    return finish(final._replace(ranges=plain.ranges), observed, method, weights, float(scale * unit), s_residuals)
