"""Standard errors that hold when the errors' variance differs by row, or the errors are correlated.

In a curve's own coordinates the weighted columns are orthonormal, so the "bread" is the identity and the covariance
is the sum of the outer products of the scores.
"""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from squarely.errors import DataError, FitError
from squarely.kernels.lanes import Array
from squarely.noise.base import Observed
from squarely.solvers.linear.basis import Basis, basis_of, pieces
from squarely.solvers.solution import Solution, Spread, Uncertainty, matrix_root, norm
from squarely.table.coding import Coded, coded, crossed

_NO_ROOM = 1e-10  # A leverage this near 1 is 1 but for rounding.
_LEAST_SEEN = 0.25  # The correction of a windowed covariance is first-order, so it is allowed only to double an error.
_BARTLETT_DF = 1.5  # for each window's length of rows
_ROUNDING = 1e-12  # An eigenvalue that is negative by less than this share of the largest is zero.
_MENDED = (
    "Clustering several ways gave some combination of the coefficients a negative variance, which was set to zero. "
    "That is a sign of too few clusters, so treat the standard errors with caution."
)


def with_covariance(solution: Solution, covariance: Array, unit: float, test_df: float, kind: str) -> Solution:
    """Give a solution the covariance of its curve's coordinates, which is measured in a unit of y."""
    uncertainty = Uncertainty.of(solution.curve, matrix_root(covariance) * unit, test_df, kind)
    return solution._replace(uncertainty=uncertainty._replace(digits=solution.uncertainty.digits))


def _without_negative_part(covariance: Array, root: Array) -> Array | None:
    """Set to zero any negative eigenvalues of the parameters' covariance, as fixest does. Return None for none."""
    if not (np.isfinite(covariance).all() and np.isfinite(root).all()):
        return None
    if (own := np.linalg.eigvalsh(covariance))[0] >= -_ROUNDING * own[-1]:
        return None
    values, vectors = np.linalg.eigh(root.T @ covariance @ root)
    negative = np.linalg.pinv(root.T, rcond=0) @ (vectors * np.sqrt(np.maximum(-values, 0)))
    return covariance + negative @ negative.T


def with_clusters(
    solution: Solution, scores: Basis, unit: float, ways: Sequence[Coded], kind: str | None, df: int
) -> Solution:
    """Cluster one way or more. Pairs of rows that share a cluster in two ways are counted twice, and taken off once.

    That is the method of Cameron, Gelbach and Miller (2011). The small-sample factor goes by the fewest clusters.
    """
    counts = {name: each.size for name, each in zip(solution.problem.cluster, ways)}
    if (fewest := min(counts.values())) < 2:
        name = min(counts, key=counts.__getitem__)
        raise DataError(f"`{name}` has one value only, and clustered errors need at least two clusters.")
    subsets = [subset for size in range(len(ways)) for subset in combinations(ways, size + 1)]
    covariance = np.sum([(-1) ** (len(each) - 1) * scores.products(crossed(each)) for each in subsets], axis=0)
    covariance *= 1.0 if kind == "hc0" else fewest / (fewest - 1) * (solution.n - 1) / max(df, 1)
    if len(ways) > 1 and (mended := _without_negative_part(covariance, solution.curve.root)) is not None:
        covariance, solution = mended, solution._replace(notes=(*solution.notes, _MENDED))
    details = solution.details._replace(clusters=fewest, cluster_counts=counts if len(ways) > 1 else None)
    return with_covariance(
        solution._replace(details=details), covariance, unit, fewest - 1.0, f"cluster-{kind or 'hc1'}"
    )


def _by_leverage(scores: Basis, basis: Basis, observed: Observed, kind: str) -> Basis:
    """Inflate each score by how far its row has pulled the fit towards itself."""
    room = 1 - basis.lengths() ** 2
    if room.min() < _NO_ROOM:
        row = observed.rows.name(room.argmin())
        raise FitError(f"{kind} is undefined, because {row} alone decides a coefficient. Use hc1.")
    return scores.scaled(1 / (room if kind == "hc3" else np.sqrt(room)))


def _by_window(scores: Basis, lags: int) -> Array:
    """Bartlett's weights make the covariance a sum over all windows of lags + 1 rows, which is linear in n."""
    if lags >= (n := len(scores.values)):
        raise DataError(f"`lags` is {lags}, but it must be less than the number of rows, {n}.")
    width = scores.part(slice(0)).shape[1]
    products = np.zeros((width, width))
    for ends in pieces(n + lags, width, least=lags):  # the last rows of some windows
        first = ends.start - lags
        margins = (1 + max(-first, 0), max(ends.stop - n, 0))
        running = np.cumsum(np.pad(scores.part(slice(max(first, 0), ends.stop)), (margins, (0, 0))), axis=0)
        sums = running[lags + 1 :] - running[: -lags - 1]
        products += sums.T @ sums
    return products / (lags + 1)


def _windowed_spread(solution: Solution, mix: Array, window: int) -> Spread:
    """Correct Newey and West's covariance, which is too small and too uncertain for a new row's interval on few rows.

    Each coefficient absorbs about a window's worth of the residuals. What the fit absorbs in all is the trace of its
    covariance, so adding that to the sum of squares restores the errors' variance.
    """
    n, df = solution.n, solution.df
    mix = mix / math.sqrt(max(1 - window * (n - df) / n, _LEAST_SEEN))
    length = math.hypot(solution.sigma * math.sqrt(df), norm(mix.ravel()))
    return Spread(length / math.sqrt(n), mix, min(float(df), _BARTLETT_DF * df / window))


def with_sandwich(solution: Solution, observed: Observed, kind: str | None, lags: int | None) -> Solution:
    n, df, details = solution.n, solution.df, solution.details
    basis = basis_of(solution.curve, observed.rows).scaled(observed.roots).defined()
    residuals = observed.whiten(solution.residuals(observed))
    unit = norm(residuals) or 1.0
    scores = basis.scaled(residuals / unit if df else np.full(n, np.nan))
    if cluster := solution.problem.cluster:
        return with_clusters(solution, scores, unit, [coded(observed.rows.labels[name]) for name in cluster], kind, df)
    if kind in ("hc2", "hc3") and df:
        scores = _by_leverage(scores, basis, observed, kind)
    if kind == "hac":
        lags = math.floor(4 * (n / 100) ** (2 / 9)) if lags is None else lags  # Newey and West (1994)
        covariance, details = _by_window(scores, lags), details._replace(lags=lags)
    else:
        covariance = scores.products() * (n / max(df, 1) if kind == "hc1" else 1.0)
    solution = with_covariance(solution._replace(details=details), covariance, unit, float(df), str(kind))
    if details.lags and df and np.isfinite(mix := np.asarray(solution.uncertainty.mix)).all():
        return solution._replace(spread=_windowed_spread(solution, mix, details.lags + 1))
    return solution
