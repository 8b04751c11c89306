"""Reweighted fits of curves: each round is a least-squares fit that starts from the one before."""

from collections.abc import Mapping

import numpy as np

from squarely.kernels.lanes import Array
from squarely.kernels.threads import spans
from squarely.noise.base import Observed
from squarely.solvers.curves.single import solve_curve
from squarely.solvers.problem import Problem
from squarely.solvers.robust import scales
from squarely.solvers.robust.reweighting import ON_THE_FIT, Round, Stage, estimator_for, finish, reweight
from squarely.solvers.solution import Solution, ranges_of
from squarely.solvers.solving import Settings

_ROUNDING = 1e-12  # of y's typical size; a smaller scale means that most rows fit exactly
_SETTLED = 1e-7  # the largest change in any weight; past _MANY_ROWS, it is allowed to grow as sqrt(n)
_MANY_ROWS = 10_000
_SCALE_SETTLED = 1e-3  # The error of a scale at its minimum is the square of this.
_NEIGHBOURS = 3  # on each side; their median withstands three wild rows together
_STANDS_OUT = 6  # median deviations, or about four standard deviations
_CACHED_ROWS = 2**13  # whose neighbours fit in cache


class _CurveRefitter:
    """A refit is costly, so the S-scale is solved in full before each."""

    most_rounds = 500

    def __init__(self, problem: Problem, observed: Observed, name: str) -> None:
        self.problem, self.observed = problem, observed
        self.floor = _ROUNDING * np.median(np.abs(observed.whiten(observed.y.high)))
        self.failure = f"The {name} fit did not converge. Try least squares, or a simpler model."

    def fit(self, weights: Array, scale: float, start: Mapping[str, float], nearby: bool = False) -> Round:
        solution = solve_curve(self.problem, self.observed.reweighted(weights), start, nearby=nearby)
        residuals = self.observed.whiten(solution.curve.residuals(self.observed.rows, self.observed.y))
        return Round(residuals, scale, weights=weights, solution=solution)

    def fit_from(self, last: Round, weights: Array, scale: float) -> Round:
        assert last.solution
        return self.fit(weights, scale, last.solution.start, nearby=True)

    def s_scale(self, last: Round) -> float:
        return scales.s_scale(last.residuals, len(last.residuals) - len(self.problem.model.free)).item()

    def refit(self, last: Round, stage: Stage, scale: float) -> Round:
        weights = stage.weigh(last.residuals, stage.tuning * scale)
        tolerance = _SCALE_SETTLED if stage.for_scale else _SETTLED * max(len(weights) / _MANY_ROWS, 1) ** 0.5
        changes = np.abs(weights - last.weights)
        if last.solution and np.isnan(last.solution.params).any():  # An undetermined group's curve may creep for ever.
            changes = changes[np.isfinite(last.solution.curve.basis(self.observed.rows)).all(axis=1)]
        settled = changes.max(initial=0) < tolerance + self.floor / scale
        return self.fit_from(last, weights, scale)._replace(settled=settled)


def _unlike_neighbours(problem: Problem, observed: Observed) -> Array:
    """Weigh down the rows that stand far from the median of their neighbours in x. This needs no model."""
    order = np.argsort(observed.rows.columns[problem.model.inputs[0]].high, kind="stable")
    y = observed.y.high[order]
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(y, _NEIGHBOURS, mode="reflect"), 2 * _NEIGHBOURS + 1)
    middle, local = np.empty((2, len(y)))
    for span in spans(len(y), len(y) // _CACHED_ROWS):  # Sorting so few values is quicker than `np.median`.
        middle[span] = np.sort(windows[span])[:, _NEIGHBOURS]
        local[span] = np.sort(np.abs(windows[span] - middle[span, None]))[:, _NEIGHBOURS]
    limits = _STANDS_OUT * np.maximum(local, np.median(local)) + scales.TINY
    weights = np.empty(len(y))
    weights[order] = scales.bisquare_weights(y - middle, limits)
    return weights


def _start(refitter: _CurveRefitter, start: Mapping[str, float]) -> Round:
    """Wild rows can lead least squares to the wrong basin, so a second search leaves out the likely ones."""
    found, failures = [], []
    for weights in (np.ones(refitter.observed.rows.size), _unlike_neighbours(refitter.problem, refitter.observed)):
        try:
            found.append(refitter.fit(weights, scale=1.0, start=start))
        except ValueError as error:
            failures.append(error)
    if not found:
        raise failures[0]
    return min(found, key=refitter.s_scale)


@np.errstate(all="ignore")
def solve_robust_curve(problem: Problem, observed: Observed, settings: Settings) -> Solution:
    estimator = estimator_for(settings.method, observed.rows.size, len(problem.model.free))
    refitter = _CurveRefitter(problem, observed, settings.method.name)
    first_residuals, last = reweight(estimator, refitter, _start(refitter, settings.start))
    if not last.scale:
        last = refitter.fit_from(last, 1.0 * (np.abs(last.residuals) <= ON_THE_FIT * refitter.floor), scale=0.0)
    assert last.solution
    final = last.solution._replace(ranges=ranges_of(observed.rows, problem.model.inputs))
    return finish(estimator, final, observed, first_residuals, last)
