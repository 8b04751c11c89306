"""Errors that follow an AR(1) process: each is rho times the one before, plus a fresh one.

Whitening keeps the fresh parts: z[i] - rho*z[i-1], and sqrt(1 - rho²)*z[0] for the first row. Written as
(z[i] - z[i-1]) + (1 - rho)*z[i-1], it keeps its digits as rho nears 1.
"""

import math
from functools import cached_property

import numpy as np

from squarely.kernels.lanes import Array


def _fresh(change: Array, previous: Array, rho: float) -> Array:
    return change + (1 - rho) * previous


class Series:
    """Residuals, or a matrix with a row for each, in order."""

    def __init__(self, values: Array) -> None:
        self._first, self._change, self._previous = values[:1], np.diff(values, axis=0), values[:-1]

    def whitened(self, rho: float) -> Array:
        return np.concatenate([math.sqrt(1 - rho * rho) * self._first, _fresh(self._change, self._previous, rho)])

    @cached_property
    def _sums(self) -> Array:
        return np.array([[a.T @ b for b in (self._change, self._previous)] for a in (self._change, self._previous)])

    def products(self, rho: float) -> Array:
        """Return a matrix's whitened cross-products. Whitening is linear, so it can act on sums that serve any rho."""
        with_change, with_previous = _fresh(self._sums[0], self._sums[1], rho)
        return _fresh(with_change, with_previous, rho) + (1 - rho * rho) * self._first.T @ self._first
