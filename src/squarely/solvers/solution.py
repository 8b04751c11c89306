"""The record that every solver returns."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from squarely.kernels.lanes import Array
from squarely.solvers.problem import Problem
from squarely.table.rows import Numbers, Rows


class Curve(Protocol):
    """A fitted function, with coordinates for its parameters in which their uncertainty is well conditioned."""

    @property
    def root(self) -> Array:
        """Row k is the change in the free parameters for a unit step in coordinate k."""

    def values(self, rows: Rows) -> Array: ...

    def residuals(self, rows: Rows, y: Numbers) -> Array: ...

    def basis(self, rows: Rows) -> Array:
        """Return the change in each row's value for a unit step in each coordinate."""


class Solution(NamedTuple):
    problem: Problem
    curve: Curve
    params: Array  # the free parameters
    stderr: Array
    mix: float | Array  # the coordinates' covariance is mix' mix
    n: int
    df: int
    test_df: float  # of the t distribution for tests and intervals; infinite where the errors are known
    sigma: float  # the residual standard deviation, at weight 1
    rss: float
    r_squared: float
    ranges: Mapping[str, tuple[float, float]]  # of each input
    incomplete: int = 0
    weightless: int = 0
    log_weight: float = 0.0  # the log of the determinant of the weights; NaN for a method with no likelihood
    effects: Array | None = None  # of a linear fit: the signed root of each column's sequential sum of squares
    digits: float = np.nan  # how many of the digits in the estimates and their errors can be trusted
    method: str = "least-squares"
    cov_type: str = "classical"
    details: Mapping[str, Any] = {}  # figures that only some methods have
    notes: tuple[str, ...] = ()
    row_weights: Array | None = None  # what a resistant method made of each row, from 0 to 1
    excluded: int = 0

    def mixed(self, coordinates: Array) -> Array:
        """Scale changes per unit coordinate, one column for each quantity, so that their norms are standard errors."""
        with np.errstate(all="ignore"):
            return self.mix @ coordinates if isinstance(self.mix, np.ndarray) else self.mix * coordinates

    def with_mix(self, mix: float | Array, **changes: Any) -> "Solution":
        changed = self._replace(mix=mix, **changes)
        return changed._replace(stderr=norm(changed.mixed(changed.curve.root), axis=0))

    @property
    def resistant(self) -> bool:
        return self.method in ("robust", "huber", "theil-sen", "passing-bablok")

    @property
    def known_errors(self) -> bool:
        return self.problem.yerr is not None and self.method in ("least-squares", "york")


def norm(values: Array, axis: int = -1) -> Any:
    """Return Euclidean lengths, even where their squares would overflow or underflow."""
    with np.errstate(all="ignore"):
        unit = np.ldexp(0.5, np.frexp(np.max(np.abs(values), axis, keepdims=True, initial=0))[1])
        return np.sqrt(np.sum((values / unit) ** 2, axis)) * np.squeeze(unit, axis)


def matrix_root(covariance: Array) -> Array:
    """Return M such that M'M is a covariance matrix, treating any negative part as zero."""
    if not np.isfinite(covariance).all():
        return np.full_like(covariance, np.nan)
    scale = np.sqrt(np.abs(np.diag(covariance)))
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
    return np.sqrt(np.maximum(values, 0))[:, None] * vectors.T * scale


def ranges_of(rows: Rows, names: list[str]) -> dict[str, tuple[float, float]]:
    highs = {name: rows.columns[name].high for name in names}
    return {name: (float(x.min(initial=np.inf)), float(x.max(initial=-np.inf))) for name, x in highs.items()}
