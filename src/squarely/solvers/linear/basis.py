"""What is asked of a curve's basis at many rows, without a number for each row and coordinate if it has factors.

The basis of such a curve is a sparse matrix times a square one, so sums of squares can be taken from the sparse one.
That squares any cancellation in the product, as when a slope by level is of timestamps. So the cancellation is
measured, and where it is too great the product is formed after all, a piece at a time.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from squarely.kernels.effects import level_sums
from squarely.kernels.lanes import Array
from squarely.kernels.threads import spans
from squarely.solvers.linear.curve import LinearCurve
from squarely.solvers.linear.factors import sparse_form, sparse_matrix
from squarely.solvers.solution import Curve, norm
from squarely.table.coding import Coded
from squarely.table.rows import Rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_PIECE = 2**20  # numbers
# A sum of squares may be this many times smaller than its terms. Plain levels cancel by about half of their count.
_MOST_CANCELLING = 2000


def pieces(length: int, width: int, least: int = 0) -> list[slice]:
    """Cut a matrix's rows into pieces that are small to hold, but no shorter than they are wide, or than `least`."""
    return spans(length, length // max(_PIECE // width, width, least))


class DenseBasis(NamedTuple):
    """A row for each row of data, and a column for each coordinate."""

    values: Array

    def scaled(self, factors: Array) -> "DenseBasis":
        """Multiply each row by a factor."""
        return DenseBasis(self.values * factors[:, None])

    def defined(self) -> "DenseBasis":
        """Put zero for what is NaN, as an undetermined group's is."""
        return DenseBasis(np.nan_to_num(self.values))

    def part(self, span: slice) -> Array:
        return self.values[span]

    def lengths(self) -> Array:
        """Return the length of each row."""
        return norm(self.values)

    def products(self, clusters: Coded | None = None) -> Array:
        """Return the sum of the rows' outer products. The rows of a cluster are first added together."""
        sums = self.values.T
        if clusters:
            sums = np.array([level_sums(column, clusters.codes, clusters.size) for column in sums])
        return sums @ sums.T


class SparseBasis(NamedTuple):
    """The same, where each row is a few `values` times the rows of `whitening` that are in its `places`."""

    values: Array
    places: Array
    whitening: Array

    def scaled(self, factors: Array) -> "SparseBasis":
        return self._replace(values=self.values * factors[:, None])

    def defined(self) -> "SparseBasis":
        return self

    def mixed(self, mix: float | Array) -> "SparseBasis":
        """Turn to coordinates in which lengths are standard errors."""
        return self._replace(whitening=self.whitening @ mix.T if isinstance(mix, np.ndarray) else self.whitening * mix)

    def _matrix(self, which: slice | Array = slice(None)) -> "csr_array":
        return sparse_matrix(self.values[which], self.places[which], len(self.whitening))

    def part(self, span: slice) -> Array:
        return self._matrix(span) @ self.whitening

    def _formed(self, matrix: "csr_array") -> Iterator[Array]:
        return (matrix[span] @ self.whitening for span in pieces(*matrix.shape))

    @np.errstate(all="ignore")
    def lengths(self) -> Array:
        sizes = norm(self.whitening)
        directions = np.nan_to_num(self.whitening / sizes[:, None])
        cosines, lengths = directions @ directions.T, np.empty(len(self.values))
        for span in spans(len(lengths), self.values.size * 8 // _PIECE):
            places = self.places[span].T
            terms = np.ascontiguousarray(self.values[span].T * sizes[places])
            terms /= (whole := norm(terms, axis=0))
            share = 1 + 2 * sum(
                terms[i] * terms[j] * cosines[places[i], places[j]] for i in range(len(terms)) for j in range(i)
            )
            lengths[span] = np.where(share * _MOST_CANCELLING > 1, whole * np.sqrt(share), np.nan)
        doubtful = np.flatnonzero(np.isnan(lengths))
        lengths[doubtful] = np.concatenate([norm(piece) for piece in self._formed(self._matrix(doubtful))])
        return lengths

    @np.errstate(all="ignore")
    def products(self, clusters: Coded | None = None) -> Array:
        matrix = self._matrix()
        if clusters:
            members = clusters.codes[:, None]
            matrix = sparse_matrix(np.ones(members.shape), members, clusters.size).T.tocsr() @ matrix
        inner = (matrix.T @ matrix).toarray()
        products = self.whitening.T @ inner @ self.whitening
        if (inner.diagonal() @ self.whitening**2 < _MOST_CANCELLING * products.diagonal()).all():
            return products
        return sum((piece.T @ piece for piece in self._formed(matrix)), np.zeros_like(products))


Basis = DenseBasis | SparseBasis


def sparse_basis(curve: Curve, rows: Rows) -> SparseBasis | None:
    """Return a curve's basis in sparse form, if it has factors and these rows are enough to gain by that."""
    if isinstance(curve, LinearCurve) and (sparse := sparse_form(curve.terms, rows)):
        return SparseBasis(*curve.factored_basis(sparse, rows))
    return None


def basis_of(curve: Curve, rows: Rows) -> Basis:
    return sparse_basis(curve, rows) or DenseBasis(curve.basis(rows))
