"""The sum of squares of a curve, for a batch of parameter vectors at once.

Parameters that enter linearly are solved for at every point (variable projection), so only the rest are searched.
Each evaluation reduces the columns [linear terms, other derivatives, residual] to a triangle R. Its last column
holds the residual's components: along the linear terms, along the other derivatives, and what no step can remove.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from squarely.kernels.lanes import Array
from squarely.kernels.threads import in_parallel, spans
from squarely.models.shape import Shape

_CACHED = 2**15  # values in a column of one piece of work
_BLOCK = 9000  # rows in one dot product; past 10,000, OpenBLAS starts threads that fight with ours


class Data(NamedTuple):
    """Arrays of shape (G, n). One data set serves every candidate, or else each has its own."""

    columns: Mapping[str, Array]
    y: Array
    weights: Array  # the root of each row's weight, over a unit of y; shape (G, 1) if all are equal; 0 pads a group
    x: Array  # the first predictor

    def each(self, change: Callable[[Array], Array]) -> "Data":
        return Data(
            {key: change(c) for key, c in self.columns.items()}, change(self.y), change(self.weights), change(self.x)
        )

    def total_squares(self) -> Array:
        """Return each data set's weighted sum of squares about its mean; NaN if y is constant."""
        moved = self.y - self.y[:, :1]
        if self.weights.shape[1] > 1:
            shares = (self.weights / self.weights.max(axis=1, keepdims=True)) ** 2
            moved -= (np.vecdot(moved, shares) / shares.sum(axis=1))[:, None]
        else:
            moved -= moved.mean(axis=1, keepdims=True)
        moved *= self.weights
        return np.where((total := np.vecdot(moved, moved)) > 0, total, np.nan)

    def sets(self, which: Any) -> "Data":
        return self if len(self.y) == 1 else self.each(lambda array: array[which])

    def rows(self, which: Any) -> "Data":
        return self.each(lambda array: array[:, which] if array.shape[1] > 1 else array)


def triangle(stack: Array) -> Array:
    """Reduce columns (c, K, n) to R (K, c, c) by modified Gram-Schmidt. A dependent column gets a zero row.

    The stack is overwritten. Derivatives that are undefined where the value is not (0 * log 0) count as zero.
    """
    count = len(stack)
    squares, units = np.vecdot(stack, stack), np.ones(stack.shape[:2])
    if not (sound := (squares > 1e-250) & (squares < 1e250)).all():
        odd = np.nonzero(~sound)
        columns = stack[odd]
        columns[~np.isfinite(columns) & (odd[0] < count - 1)[:, None]] = 0
        units[odd] = np.ldexp(0.5, np.frexp(np.abs(columns).max(axis=1))[1])
        stack[odd] = columns = columns / units[odd][:, None]
        squares[odd] = np.vecdot(columns, columns)
    result = np.zeros((count, count, stack.shape[1]))
    for j in range(count - 1):
        dots = np.vecdot(stack[j], stack[j:])
        inverse = np.where(dots[0] > 1e-28 * squares[j], 1 / dots[0], 0)
        result[j, j:] = dots * np.sqrt(inverse)
        shares = (dots[1:] * inverse)[:, :, None]
        # One column at a time stays in cache, but costs more calls.
        for part in spans(len(shares), len(shares) if stack[0].size > 4000 else 1):
            stack[j + 1 :][part] -= shares[part] * stack[j]
    result[-1, -1] = np.sqrt(np.vecdot(stack[-1], stack[-1]))
    return (result * units).transpose(2, 0, 1)


def back_substitute(r: Array, right: Array) -> Array:
    """Solve triangles (K, c, c) for right sides (K, c). An unknown with a zero row stays at zero."""
    result = np.zeros_like(right)
    for j in reversed(range(right.shape[1])):
        rest = right[:, j] - np.vecdot(r[:, j, j + 1 : right.shape[1]], result[:, j + 1 :])
        result[:, j] = np.where(r[:, j, j] != 0, rest / r[:, j, j], 0)
    return result


class Surface:
    """Parameter vectors here are ordered as `names`: the linear parameters first."""

    def __init__(self, shape: Shape, linear: Sequence[str], bounds: Mapping[str, tuple[float, float]]) -> None:
        self.shape, self.linear, self.split = shape, tuple(linear), len(linear)
        self.names = [*linear, *(name for name in shape.names if name not in linear)]
        self.order = [shape.names.index(name) for name in self.names]
        self.low, self.high = np.array([bounds.get(name, (-np.inf, np.inf)) for name in self.names]).T

    def values(self, theta: Array) -> dict[str, Array]:
        return {name: theta[:, j : j + 1] for j, name in enumerate(self.names)}

    def residuals(self, theta: Array, data: Data) -> Array:
        return (data.y - self.shape.value(data.columns, self.values(theta))) * data.weights

    def _reduce(self, theta: Array, data: Data, evaluate: Callable[[Any, Any], list[Any]]) -> Array:
        """Return the triangles of some columns followed by y less a value, working in pieces that fit in cache."""
        count, n = len(theta), data.y.shape[1]

        @np.errstate(all="ignore")
        def piece(job: tuple[Array, Data]) -> Array:
            *columns, value = evaluate(job[1].columns, self.values(job[0]))
            rows = job[1].y.shape[1]
            blocks = -(-rows // _BLOCK)
            stack = np.empty((len(columns) + 1, len(job[0]), -(-rows // blocks) * blocks))
            stack[:, :, rows:] = 0
            for j, column in enumerate([*columns, job[1].y - value]):
                np.multiply(column, job[1].weights, out=stack[j, :, :rows])
            triangles = triangle(stack.reshape(len(stack), len(job[0]) * blocks, stack.shape[2] // blocks))
            return triangles.reshape(len(job[0]), blocks * len(stack), len(stack))

        work = in_parallel if self.shape.tree else lambda function, jobs: list(map(function, jobs))
        if count * n <= 2 * _CACHED:
            stacked = piece((theta, data))
        elif n <= 2 * _CACHED:
            stacked = np.concatenate(
                work(piece, [(theta[s], data.sets(s)) for s in spans(count, count * n // _CACHED)])
            )
        else:
            stacked = np.concatenate(work(piece, [(theta, data.rows(s)) for s in spans(n, n // _CACHED)]), axis=1)
        # The triangles of several blocks of rows reduce to the triangle of them all.
        return stacked if n <= _BLOCK else triangle(np.ascontiguousarray(stacked.transpose(2, 0, 1)))

    def project(self, theta: Array, data: Data) -> tuple[Array, Array]:
        """Return the vectors with their linear parameters solved for, and their sums of squares."""

        def terms(columns: Any, values: Any) -> list[Any]:
            *found, rest = self.shape.terms(columns, values, self.linear)
            return [
                *found,
                rest + 0.0 * sum(np.sum(term, -1, keepdims=True) for term in found if np.ndim(term)),
            ]  # NaN must show

        r = self._reduce(theta, data, terms)
        theta = np.concatenate([back_substitute(r, r[:, :-1, -1]), theta[:, self.split :]], axis=1)
        return theta, np.where(np.isfinite(theta.sum(1) + r[:, -1, -1]), r[:, -1, -1] ** 2, np.inf)

    def linearise(self, theta: Array, data: Data) -> Array:
        def columns(arrays: Any, values: Any) -> list[Any]:
            value, *slopes = self.shape.slopes(arrays, values)
            return [*(slopes[j] for j in self.order), value]

        return self._reduce(theta, data, columns)
