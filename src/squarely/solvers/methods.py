"""From a problem and the user's choice of method to the solver for it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from squarely.solvers.linear.sums import solve_observed
from squarely.solvers.problem import Observed, Problem
from squarely.solvers.solution import Solution

METHODS = ("least-squares", "robust", "huber", "theil-sen", "deming", "passing-bablok", "ar1", "york")
DOWNWEIGHTED = 0.5  # Rows below this weight are listed.


class Method(NamedTuple):
    name: str = "least-squares"
    cov: str | None = None
    lags: int | None = None
    variance_ratio: float = 1.0
    start: Mapping[str, float] = {}

    def sums_suffice(self, problem: Problem) -> bool:
        """Say whether the fit can be streamed, with no need to hold the rows."""
        return (
            self.name == "least-squares"
            and not (self.cov or problem.cluster or problem.model.bounds)
            and problem.model.terms is not None
        )


def _least_squares(problem: Problem, observed: Observed, method: Method) -> Solution:

    model, start = problem.model, method.start
    if model.terms:
        if method.name == "least-squares":
            solution = solve_observed(problem, observed)
        elif method.name == "ar1":
            from squarely.solvers.linear.serial import solve_ar1

            return solve_ar1(problem, observed)
        else:
            from squarely.solvers.robust.linear import solve_robust

            solution = solve_robust(problem, observed, method.name)
        start = dict(zip(model.free, solution.params.tolist()))
        if all(low <= start[name] <= high for name, (low, high) in model.bounds.items() if name in start):
            return solution
        problem = problem._replace(
            model=replace(model, terms=None)
        )  # A bound holds, so the answer is not the linear one.
    if method.name == "least-squares":
        from squarely.solvers.curves.minimising import solve_curve

        return solve_curve(problem, observed, start)
    from squarely.solvers.robust.curves import solve_robust_curve

    return solve_robust_curve(problem, observed, start, method.name)


def solve(problem: Problem, observed: Observed, method: Method) -> Solution:
    """Fit rows that are all in memory."""
    if method.name in ("theil-sen", "passing-bablok"):
        from squarely.solvers.robust.ranks import RankedLine

        solution = RankedLine(problem, observed, method.name).solution()
    elif method.name in ("york", "deming"):
        from squarely.solvers.errors_in_x import solve_deming, solve_york

        solution = (
            solve_york(problem, observed)
            if method.name == "york"
            else solve_deming(problem, observed, method.variance_ratio)
        )
    else:
        solution = _least_squares(problem, observed, method)
    if method.cov or problem.cluster:
        from squarely.solvers.sandwich import with_sandwich

        solution = with_sandwich(solution, observed, method.cov, method.lags)
    if solution.row_weights is not None:
        low = np.flatnonzero(solution.row_weights < DOWNWEIGHTED)
        solution = solution._replace(
            details={**solution.details, "downweighted": observed.rows.take(low).number_array().tolist()}
        )
    return solution
