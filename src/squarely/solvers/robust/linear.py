"""Reweighted fits of linear models: find each row's weight in float64, then fit exactly with those weights."""

from dataclasses import dataclass

import numpy as np

from squarely.errors import DataError, FitError
from squarely.kernels.lanes import Array
from squarely.noise.base import Observed
from squarely.solvers.linear.curve import design, variables_of
from squarely.solvers.linear.sums import solve_observed, terms_of
from squarely.solvers.problem import Problem
from squarely.solvers.robust import scales
from squarely.solvers.robust.reweighting import ON_THE_FIT, Estimator, Round, Stage, estimator_for, finish, reweight
from squarely.solvers.solution import Solution
from squarely.solvers.solving import Settings

_TYPICAL_ROWS = 1000  # A median of this many is enough for a centre or a unit.
_ROUNDING = 1e-13  # of y's typical size; a smaller scale means that most rows fit exactly
_SETTLED = 1e-12  # scales, which is as near as float64 residuals come
_NEWTON_RANGE = 1e-3  # scales; this near the minimum, the loss's true curvature is safe to use
_DRAGGED = 1e3  # units of y; least squares with more scatter than this has been dragged far by a wild row


@dataclass
class _LinearRefitter:
    """A refit costs little more than a pass over the residuals, so the S-scale takes only one step beside each."""

    columns: Array
    floor: float
    failure: str
    most_rounds: int = 5000

    def s_scale(self, last: Round) -> float:
        return scales.scale_step(last.residuals, last.scale, len(last.residuals) - len(self.columns)).item()

    def refit(self, last: Round, stage: Stage, scale: float) -> Round:
        limit = stage.tuning * scale
        if stage.newton and last.moved < _NEWTON_RANGE:
            step = scales.weighted_step(self.columns, last.residuals, *stage.newton(last.residuals, limit))
        else:
            step = scales.weighted_step(self.columns, last.residuals, stage.weigh(last.residuals, limit))
        change = step @ self.columns
        moved = max(np.sqrt(np.mean(np.fmin(np.abs(change / scale), 1) ** 2)), abs(1 - last.scale / scale))
        return Round(last.residuals - change, scale, settled=moved < _SETTLED, moved=moved)


def _conditioned(problem: Problem, observed: Observed) -> tuple[Array, Array, float]:
    """Return the weighted columns and y about their medians, so that a wild row costs no digits; and y's unit."""
    terms = terms_of(problem)
    some = slice(None, None, observed.rows.size // _TYPICAL_ROWS + 1)
    variables = [variable for variable in variables_of(terms, observed.rows, observed.y) if variable]
    shifts, factors = np.zeros(len(variables) + 1), np.ones(len(variables) + 1)
    for v, variable in enumerate(variables, 1):
        shifts[v] = np.median(variable.high[some]) if terms.intercept else 0.0
        spread = np.median(np.abs(variable.high[some] - shifts[v])) or np.abs(variable.high - shifts[v]).max() or 1.0
        factors[v] = 2.0 ** -np.clip(np.round(np.log2(spread)), -1000, 1000)  # a power of two, within float64's range
    typical = np.median((roots := observed.roots)[some])
    roots = roots / typical
    y = (variables[-1].high - shifts[-1] + variables[-1].pair()[1]) * factors[-1]
    return design(terms, [*variables], shifts, factors, len(y)) * roots, y * roots, typical / factors[-1]


def _start(estimator: Estimator, columns: Array, y: Array, dragged: bool) -> Round:
    if not estimator.convex:
        residuals = y - scales.s_search(columns, y, starts=500, polish=30) @ columns
        return Round(residuals, scales.s_scale(residuals, len(y) - len(columns), steps=2).item())
    if dragged:  # From afar, updated residuals would keep the rounding of the first ones. So begin near the answer.
        return Round(y - scales.s_search(columns, y, starts=20, polish=1) @ columns, scale=1.0)
    return Round(y - scales.weighted_step(columns, y, np.ones(len(y))) @ columns, scale=1.0)


@np.errstate(all="ignore")
def solve_robust(problem: Problem, observed: Observed, settings: Settings) -> Solution:
    method = settings.method
    plain = solve_observed(problem, observed)
    estimator = estimator_for(method, plain.n, plain.n - plain.df)
    columns, y, unit = _conditioned(problem, observed)
    floor = _ROUNDING * (np.median(np.abs(y)) or 1 / ON_THE_FIT)
    refitter = _LinearRefitter(columns, floor, f"The robust fit did not converge. Try {method.for_no_convergence}.")
    first_residuals, last = reweight(estimator, refitter, _start(estimator, columns, y, plain.sigma > _DRAGGED * unit))
    if last.scale:
        weights = estimator.stages[-1].weigh(last.residuals, estimator.stages[-1].tuning * last.scale)
    else:  # A far row is allowed the rounding of its own y too.
        weights = 1.0 * (np.abs(last.residuals) <= ON_THE_FIT * floor + _ROUNDING / 10 * np.abs(y))
    try:
        final = solve_observed(problem, observed.reweighted(weights))._replace(ranges=plain.ranges)
    except (FitError, DataError) as error:
        raise FitError(f"The rows that the {method.name} fit keeps do not determine it. Among them: {error}") from error
    last = last._replace(scale=float(last.scale * unit), weights=weights)
    return finish(estimator, final, observed, first_residuals * unit, last)
