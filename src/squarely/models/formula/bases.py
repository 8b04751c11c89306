"""Sets of columns that make one term, and `poly`, whose constants come from the data and are written into its trees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from squarely.kernels.lanes import Array
from squarely.models.expressions.tree import Node, minus, named, number, over, power, times
from squarely.models.formula.calls import Piece
from squarely.models.formula.context import Context
from squarely.models.model import MAX_DEGREE


@dataclass(frozen=True)
class Basis:
    """Numeric columns that are one term."""

    label: str
    columns: tuple[Node, ...]

    @staticmethod
    def numbered(label: str, trees: Sequence[Node]) -> "Basis":
        names = [f"{label}{k + 1}" for k in range(len(trees))] if len(trees) > 1 else [label]
        return Basis(label, tuple(map(named, names, trees)))

    def __iter__(self) -> Iterator[Node]:
        return iter(self.columns)


def _orthonormal(x: Node, values: Array, degree: int) -> list[Node]:
    """Return the polynomials that are orthonormal on some values.

    Stieltjes' recurrence gives a tridiagonal matrix, and the eigenvalues of its leading blocks are each polynomial's
    roots. A product over its roots is short, and keeps its digits at any degree.
    """
    centre, width = float(values.mean()), float(np.ptp(values))
    u, at = over(minus(x, number(centre)), number(width)), (values - centre) / width
    jacobi, size = np.zeros((degree + 1, degree + 1)), float(np.sqrt(len(values)))
    before, last, trees = np.zeros(len(at)), np.full(len(at), 1 / size), []
    for k in range(degree):
        jacobi[k, k] = at * last @ last
        following = (at - jacobi[k, k]) * last - jacobi[k, k - 1] * before
        jacobi[k + 1, k] = np.linalg.norm(following)
        before, last, size = last, following / jacobi[k + 1, k], size * jacobi[k + 1, k]
        roots = np.linalg.eigvalsh(jacobi[: k + 1, : k + 1])
        trees.append(over(reduce(times, [minus(u, number(root)) for root in roots]), number(size)))
    return trees


def poly(call: Piece, context: Context) -> Basis:
    given = call.arguments(["x", "degree", "raw"])
    degree = given["degree"].whole(1, MAX_DEGREE) if "degree" in given else 1
    if "raw" in given and given["raw"].truth():
        return Basis(call.label, tuple(power(context.bound(given["x"]), number(k + 1)) for k in range(degree)))
    x, values = context.values(given["x"])
    if (distinct := len(np.unique(values))) <= degree:
        raise call.fail(f"`{given['x'].text}` has {distinct} distinct values, so the degree must be below {distinct}")
    return Basis.numbered(call.label, _orthonormal(x, values, degree))
