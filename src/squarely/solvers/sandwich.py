"""Standard errors that hold when the errors' variance differs by row, or the errors are correlated.

In a curve's own coordinates the weighted columns are orthonormal, so the "bread" is the identity and the covariance
is the sum of the outer products of the scores.
"""

import math

import numpy as np

from squarely.errors import DataError, FitError
from squarely.solvers.problem import Observed
from squarely.solvers.solution import Solution, matrix_root, norm
from squarely.table.forking import need_polars_threads


def with_sandwich(solution: Solution, observed: Observed, kind: str | None, lags: int | None) -> Solution:
    n, df, cluster = solution.n, solution.df, solution.problem.cluster
    root_weights = observed.root_weights()
    basis = solution.curve.basis(observed.rows) * root_weights[:, None]
    residuals = (
        solution.curve.residuals(observed.rows, observed.y) * root_weights * bool(solution.rss or solution.sigma)
    )
    unit = norm(residuals) or 1.0
    scores = basis * (residuals / unit if df else np.full(n, np.nan))[:, None]
    factor, test_df, details = 1.0, float(df), {}
    if cluster:
        import polars as pl

        need_polars_threads()
        frame = pl.DataFrame(scores, orient="row").with_columns(cluster=observed.rows.labels[cluster])
        scores = frame.group_by("cluster", maintain_order=True).sum().drop("cluster").to_numpy()
        if (groups := len(scores)) < 2:
            raise DataError(f"`{cluster}` has one value only, and clustered errors need at least two clusters.")
        factor = 1.0 if kind == "hc0" else groups / (groups - 1) * (n - 1) / max(df, 1)
        kind, test_df, details = f"cluster-{kind or 'hc1'}", groups - 1.0, {"clusters": groups}
    elif kind == "hc1":
        factor = n / max(df, 1)
    elif kind in ("hc2", "hc3") and df:
        room = 1 - np.einsum("ij,ij->i", basis, basis)
        if room.min() < 1e-10:
            raise FitError(
                f"{kind} is undefined, because {observed.rows.name(room.argmin())} alone decides a "
                "coefficient. Use hc1."
            )
        scores /= (room if kind == "hc3" else np.sqrt(room))[:, None]
    covariance = scores.T @ scores
    if kind == "hac":
        lags = math.floor(4 * (n / 100) ** (2 / 9)) if lags is None else lags  # Newey and West (1994)
        if lags >= n:
            raise DataError(f"`lags` is {lags}, but it must be less than the number of rows, {n}.")
        # Bartlett's weights make this the sum over all windows of lags + 1 rows, which is linear in n.
        running = np.cumsum(np.pad(scores, ((lags + 1, lags), (0, 0))), axis=0)
        windows = running[lags + 1 :] - running[: -lags - 1]
        covariance, details = windows.T @ windows / (lags + 1), {"lags": lags}
    mix = matrix_root(covariance * factor) * unit
    return solution.with_mix(mix, cov_type=kind, test_df=test_df, details={**solution.details, **details})
