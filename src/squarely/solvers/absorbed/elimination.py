"""A preconditioner for poorly connected levels: exact elimination of those that have few neighbours.

Chains, trees and narrow bands of firms are what make conjugate gradients slow, and they are just what Gaussian
elimination does cheaply. Each stage eliminates levels of which no two are neighbours, so its pivots are a diagonal.
What remains is a well connected core, which would fill up, and for which its diagonal does well enough.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, hstack

from squarely.kernels.lanes import Array

_MOST_NEIGHBOURS = 40  # Eliminating a level links all its neighbours, at a cost of their number squared.
_LEAST_GAIN = 0.01  # A stage that would eliminate a smaller share of the levels is not worth its time.
_MOST_FILL = 2  # times the entries at the start
_MOST_ENTRIES = 30  # for each row of the table, which keeps memory in proportion
_VANISHED = 1e-10  # The last pivot of a connected set is zero, but for rounding of less than this share.


class _Stage(NamedTuple):
    gone: Array  # places among the levels that the stage began with
    kept: Array
    pivots: Array
    multipliers: csr_array  # a row for each level that is gone, and a column for each that is kept


def _apart(matrix: csr_array, random: np.random.Generator) -> Array:
    """Mark the levels that have few neighbours, and fewer than any of those has. Ties are broken at random."""
    degrees = np.diff(matrix.indptr)
    ranks = degrees + random.random(len(degrees))
    least = ranks.copy()
    np.minimum.at(least, np.repeat(np.arange(len(ranks)), degrees), ranks[matrix.indices])
    return (ranks == least) & (degrees <= _MOST_NEIGHBOURS)


class Elimination:
    """An approximate inverse of a positive semidefinite matrix, which is itself positive definite."""

    def __init__(self, matrix: csr_array, sizes: Array) -> None:
        """`sizes` are what the diagonal was before anything cancelled in it. They replace pivots that vanish."""
        self._stages: list[_Stage] = []
        random, most = np.random.default_rng(0), _MOST_FILL * matrix.nnz
        while True:
            diagonal, apart = matrix.diagonal(), _apart(matrix, random)
            self._pivots = np.where(diagonal > _VANISHED * sizes, diagonal, sizes)
            if apart.all() or apart.mean() < _LEAST_GAIN or matrix.nnz > most:
                return
            gone, kept = np.flatnonzero(apart), np.flatnonzero(~apart)
            links = matrix[gone][:, kept]
            multipliers = csr_array(diags_array(1 / self._pivots[gone]) @ links)
            self._stages.append(_Stage(gone, kept, self._pivots[gone], multipliers))
            matrix, sizes = csr_array(matrix[kept][:, kept] - links.T @ multipliers), sizes[kept]

    def solve(self, values: Array) -> Array:
        parts = []
        for stage in self._stages:
            parts.append(values[stage.gone])
            values = values[stage.kept] - parts[-1] @ stage.multipliers
        values = values / self._pivots
        for stage, part in zip(self._stages[::-1], parts[::-1]):
            whole = np.empty(len(part) + len(values))
            whole[stage.gone], whole[stage.kept] = part / stage.pivots - stage.multipliers @ values, values
            values = whole
        return values


def elimination_of(
    first: Array, others: Sequence[Array], sizes: Sequence[int], weights: Array, totals: Array
) -> Elimination | None:
    """Form the matrix A of `graph` from rows' codes, and eliminate. Return None if it might be too large."""
    rows, ones = np.arange(len(first)), np.ones(len(first))
    own = csr_array((weights, (first, rows)), (len(totals), len(rows)))
    rest = csr_array(hstack([csr_array((ones, (rows, codes)), (len(rows), n)) for codes, n in zip(others, sizes)]))
    shared = own @ rest
    if min(np.sum(np.diff(shared.indptr).astype(float) ** 2), sum(sizes) ** 2) > _MOST_ENTRIES * len(rows):
        return None
    whole = rest.T @ diags_array(weights) @ rest
    diagonal = whole.diagonal()
    matrix = csr_array(whole - shared.T @ diags_array(1 / totals) @ shared)
    return Elimination(matrix, np.where(diagonal > 0, diagonal, np.inf))
