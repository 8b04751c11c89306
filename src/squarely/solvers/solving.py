"""From a problem and the user's choice of method to the solver for it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from squarely.models.model import Equation
from squarely.noise.base import Observed
from squarely.solvers.methods import LEAST_SQUARES, Method, imported
from squarely.solvers.problem import Problem
from squarely.solvers.solution import Solution

DOWNWEIGHTED = 0.5  # Rows below this weight are listed.


class Settings(NamedTuple):
    """A method, with the options that steer it."""

    method: Method = LEAST_SQUARES
    cov: str | None = None
    lags: int | None = None
    variance_ratio: float = 1.0
    is_nearby: bool = False  # whether the start is the answer to almost the same problem
    start: Mapping[str, float] = {}

    def is_classical(self, problem: Problem) -> bool:
        return self.method.is_least_squares and problem.noise.rows_separate and not (self.cov or problem.cluster)

    def sums_suffice(self, problem: Problem) -> bool:
        """Say whether the fit can be streamed, with no need to hold the rows."""
        model = problem.model
        is_special = model.bounds or model.response_key or model.absorbed
        return self.is_classical(problem) and model.terms is not None and not is_special


Solver = Callable[[Problem, Observed, Settings], Solution]


def _estimate(problem: Problem, observed: Observed, settings: Settings) -> Solution:
    model = problem.model
    if model.terms:
        solution = imported(settings.method.solver)(problem, observed, settings)
        found = dict(zip(model.free, solution.params.tolist()))
        if all(low <= found[name] <= high for name, (low, high) in model.bounds.items() if name in found):
            return solution
        # A bound holds, so the answer is not the linear one.
        problem = problem._replace(model=replace(model, body=Equation(model.right)))
        settings = settings._replace(start=found)
    return imported(settings.method.curve_solver)(problem, observed, settings)


def _estimate_with_noise(problem: Problem, observed: Observed, settings: Settings) -> Solution:
    if problem.noise.follows_curve:
        solver = "counts:solve_counts" if problem.noise.is_discrete else "following:solve_following"
        return imported(solver)(problem, observed, settings, _estimate)
    return _estimate(problem, observed, settings)


def solve(problem: Problem, observed: Observed, settings: Settings) -> Solution:
    """Fit rows that are all in memory."""
    if problem.model.absorbed:
        return imported("absorbed.solving:solve_held")(problem, observed, settings)
    if problem.model.response_key:
        solution = imported("responses.likelihood:solve_responses")(problem, observed, settings, _estimate_with_noise)
    else:
        solution = _estimate_with_noise(problem, observed, settings)
    if solution.problem.noise is not problem.noise:
        observed = solution.problem.observe(observed.rows)
    if solution.method is not settings.method:
        solution = solution._replace(method=settings.method)
    if settings.cov or problem.cluster:
        from squarely.solvers.sandwich import with_sandwich

        solution = with_sandwich(solution, observed, settings.cov, settings.lags)
    if (weights := solution.details.row_weights) is not None:
        rows = observed.rows.take(np.flatnonzero(weights < DOWNWEIGHTED)).number_array().tolist()
        solution = solution._replace(details=solution.details._replace(downweighted=rows))
    return solution
