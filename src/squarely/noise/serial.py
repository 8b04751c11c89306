"""Errors that follow an AR(1) process: each is rho times the one before, plus a fresh one.

Whitening keeps the fresh parts: z[i] - rho*z[i-1], and sqrt(1 - rho²)*z[0] for the first row. Written as
(z[i] - z[i-1]) + (1 - rho)*z[i-1], it keeps its digits as rho nears 1.
"""

import math

import numpy as np

from squarely.kernels.lanes import Array


class Series:
    """Residuals, or a matrix with a row for each, in order."""

    def __init__(self, values: Array) -> None:
        self._first, self._change, self._previous = values[:1], np.diff(values, axis=0), values[:-1]

    def whitened(self, rho: float) -> Array:
        return np.concatenate([math.sqrt(1 - rho * rho) * self._first, self._change + (1 - rho) * self._previous])

    def condense(self) -> None:
        """Swap a matrix's rows for a few with the same cross-products at every rho, so that many can be tried."""
        self._change, self._previous = np.hsplit(np.linalg.qr(np.hstack([self._change, self._previous]), "r"), 2)
