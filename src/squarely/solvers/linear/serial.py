"""Generalised least squares for errors that follow an AR(1) process from row to row, estimated by REML."""

import math

import numpy as np

from squarely.errors import DataError
from squarely.kernels.lanes import Array
from squarely.solvers.linear.curve import LinearCurve
from squarely.solvers.linear.sums import solve_observed
from squarely.solvers.problem import Observed, Problem
from squarely.solvers.solution import Solution, matrix_root, norm

_LIMIT = 5.0  # of atanh(rho), so |rho| < 0.9999


def solve_ar1(problem: Problem, observed: Observed) -> Solution:
    from scipy.optimize import minimize_scalar

    plain = solve_observed(problem, observed)
    curve, n, df = plain.curve, plain.n, plain.df
    assert isinstance(curve, LinearCurve)
    if df < 3:
        raise DataError(f"There are {n} usable rows, but ar1 needs {n - df + 3} to estimate the correlation too.")
    if not plain.sigma:
        return plain._replace(method="ar1", details={"rho": math.nan})
    root_weights = observed.root_weights()
    residuals = curve.residuals(observed.rows, observed.y) * root_weights
    unit = norm(residuals)
    z = np.column_stack([curve.basis(observed.rows) * root_weights[:, None], residuals / unit])
    # Built from differences, the whitened cross-products keep their digits as rho nears 1.
    change = np.diff(z, axis=0)
    changes, mixed, levels = change.T @ change, change.T @ z[:-1], z[:-1].T @ z[:-1]

    def whitened(rho: float) -> Array:
        return (
            changes + (1 - rho) * (mixed + mixed.T) + (1 - rho) ** 2 * levels + (1 - rho * rho) * np.outer(z[0], z[0])
        )

    def deviance(angle: float) -> float:
        rho = math.tanh(angle)
        logs = 2 * np.log(np.diag(np.linalg.cholesky(whitened(rho))))
        return float(df * logs[-1] + logs[:-1].sum() - math.log1p(-rho * rho))

    grid = np.linspace(-_LIMIT, _LIMIT, 41)
    near = min(grid, key=deviance)
    angle = minimize_scalar(
        deviance, bounds=(max(near - 0.25, -_LIMIT), min(near + 0.25, _LIMIT)), options={"xatol": 1e-10}
    ).x
    rho = math.tanh(angle)
    sums = whitened(rho)
    inverse = np.linalg.inv(sums[:-1, :-1])
    step = inverse @ sums[:-1, -1]
    length = math.sqrt(sums[-1, -1] - sums[:-1, -1] @ step) * float(unit)
    innovation = length / math.sqrt(df)
    # Satterthwaite's degrees of freedom for a variance that is proportional to 1 / (1 - rho)**2.
    test_df = 1 / (1 / df + 2 * (1 + rho) / ((1 - rho) * n)) if rho > 0 else df
    notes = ("The errors wander like a random walk, so the level is barely determined. Consider fitting differences.",)
    sigma = innovation / math.sqrt(1 - rho * rho)
    return plain.with_mix(
        matrix_root(inverse) * innovation,
        curve=curve.moved(step * unit),
        params=plain.params + (step * unit) @ curve.root,
        test_df=max(test_df, 1.0),
        sigma=sigma,
        rss=sigma * sigma * df,
        r_squared=1 - (1 - plain.r_squared) * (1 + step @ step),
        log_weight=plain.log_weight - (n - 1) * math.log1p(-rho * rho),
        effects=None,
        digits=math.nan,
        method="ar1",
        details={"rho": rho},
        notes=notes if rho > 0.99 else (),
    )
