"""Generalised least squares for errors that follow an AR(1) process from row to row, estimated by REML."""

import math

import numpy as np

from squarely.errors import DataError
from squarely.noise.base import Observed
from squarely.noise.serial import Series
from squarely.solvers.linear.curve import LinearCurve
from squarely.solvers.linear.sums import solve_observed
from squarely.solvers.problem import Problem
from squarely.solvers.solution import Details, Estimates, Solution, Uncertainty, matrix_root, norm
from squarely.solvers.solving import Settings

_LIMIT = 5.0  # of atanh(rho), so |rho| < 0.9999
_STEP = 0.25  # of the scan that brackets the best atanh(rho)
_WANDERING = 0.99  # Above this rho, the errors cannot be told from a random walk.


def _best_rho(series: Series, df: int) -> float:
    """Minimise the restricted deviance: df*log(RSS) + log det(X'X) - log(1 - rho²), of the whitened rows."""
    from scipy.optimize import minimize_scalar

    def deviance(angle: float) -> float:
        rho = math.tanh(angle)
        logs = 2 * np.log(np.diag(np.linalg.cholesky(series.products(rho))))
        return float(df * logs[-1] + logs[:-1].sum() - math.log1p(-rho * rho))

    near = min(np.arange(-_LIMIT, _LIMIT + _STEP, _STEP), key=deviance)
    bracket = max(near - _STEP, -_LIMIT), min(near + _STEP, _LIMIT)
    return math.tanh(minimize_scalar(deviance, bounds=bracket, options={"xatol": 1e-10}).x)


def solve_ar1(problem: Problem, observed: Observed, settings: Settings) -> Solution:
    """Regress the plain fit's residuals on its basis, both whitened, which gives the step to the generalised fit."""
    plain = solve_observed(problem, observed)
    curve, n, df = plain.curve, plain.n, plain.df
    assert isinstance(curve, LinearCurve)
    if df < 3:
        needed = n - df + 3
        raise DataError(
            f"There are {n} usable rows, but {settings.method.name} needs {needed} to estimate the correlation too."
        )
    if not plain.sigma:
        return plain._replace(details=Details(rho=math.nan))
    residuals = observed.whiten(curve.residuals(observed.rows, observed.y))
    unit = norm(residuals)
    series = Series(np.column_stack([observed.whiten(curve.basis(observed.rows)), residuals / unit]))
    rho = _best_rho(series, df)
    sums = series.products(rho)
    inverse = np.linalg.inv(sums[:-1, :-1])
    step = inverse @ sums[:-1, -1]
    innovation = math.sqrt(sums[-1, -1] - sums[:-1, -1] @ step) * float(unit) / math.sqrt(df)
    sigma = innovation / math.sqrt(1 - rho * rho)
    # Satterthwaite's degrees of freedom for a variance that is proportional to 1 / (1 - rho)**2.
    test_df = 1 / (1 / df + 2 * (1 + rho) / ((1 - rho) * n)) if rho > 0 else df
    note = "The errors wander like a random walk, so the level is barely determined. Consider fitting differences."
    return plain._replace(
        curve=curve.moved(step * unit),
        estimates=Estimates(
            params=plain.params + (step * unit) @ curve.root,
            sigma=sigma,
            rss=sigma * sigma * df,
            r_squared=1 - (1 - plain.estimates.r_squared) * float(1 + step @ step),
            log_weight=plain.estimates.log_weight - (n - 1) * math.log1p(-rho * rho),
        ),
        uncertainty=Uncertainty.of(curve, matrix_root(inverse) * innovation, max(test_df, 1.0)),
        details=Details(rho=rho),
        notes=(note,) if rho > _WANDERING else (),
    )
