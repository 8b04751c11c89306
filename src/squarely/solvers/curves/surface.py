"""The sum of squares of a curve, for a batch of parameter vectors at once.

Parameters that enter linearly are solved for at every point (variable projection), so only the rest are searched.
Each evaluation reduces the weighted columns [linear terms, other derivatives, residual] to a triangle `r` with the
same inner products. Its last column holds the residual's components: along the linear terms, along the other
derivatives, and what no step can remove. Solving the first block gives the best linear parameters, and the squares of
the components that remain add up to the sum of squares there.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from squarely.kernels.lanes import Array
from squarely.kernels.threads import spans
from squarely.models.evaluators import Columns, Evaluator, Values
from squarely.solvers.solution import norm

_CACHED = 2**15  # values in a column of one piece of work
_BLOCK = 9000  # rows in one dot product; past 10,000, OpenBLAS starts threads that fight with ours
_SHORT_COLUMN = 4000  # Shorter columns are updated in one call. Longer ones go singly, to stay in cache.
_SAFE_SQUARE = 1e250  # A column whose square is beyond this, or its inverse, is rescaled lest products overflow.
_DEPENDENT = 1e-28  # A column that keeps less than this share of its square is rounding error.

Bounds = Mapping[str, tuple[float, float]]


class DataSets(NamedTuple):
    """Arrays of shape (data sets, rows). One data set serves every candidate, or else each has its own."""

    columns: Columns
    y: Array
    weights: Array  # the root of each row's weight, over a unit of y; one column if all are equal; 0 pads a group
    x: Array  # the first predictor

    @property
    def n(self) -> int:
        return self.y.shape[1]

    def each(self, change: Callable[[Array], Array]) -> "DataSets":
        columns = {key: change(column) for key, column in self.columns.items()}
        return DataSets(columns=columns, y=change(self.y), weights=change(self.weights), x=change(self.x))

    def take(self, which: Array | slice) -> "DataSets":
        return self if len(self.y) == 1 else self.each(lambda array: array[which])

    def rows(self, which: Array | slice) -> "DataSets":
        return self.each(lambda array: array[:, which] if array.shape[1] > 1 else array)

    def sample(self, most: int) -> "DataSets":
        """Keep a seeded random sample of long data. Unlike every k-th row, it cannot alias a frequency."""
        if self.n <= most:
            return self
        return self.rows(np.sort(np.random.default_rng(0).choice(self.n, most, replace=False, shuffle=False)))

    def about_median(self) -> Array:
        """Return the weighted residuals from a level line, which stand in until there is a curve."""
        return (self.y - np.median(self.y, axis=1, keepdims=True)) * self.weights

    def y_lengths(self) -> Array:
        """Return the length of each weighted y: in one pass, if the weights are equal and nothing overflows."""
        squares = np.vecdot(self.y, self.y) * self.weights[:, 0] ** 2 if self.weights.shape[1] == 1 else np.inf
        return np.sqrt(squares) if np.isfinite(squares).all() else norm(self.y * self.weights)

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


def triangle(stack: Array) -> Array:
    """Reduce columns (c, K, n) to R (K, c, c) by modified Gram-Schmidt. A dependent column gets a zero row.

    The stack is overwritten. Derivatives that are undefined where the value is not (0 * log 0) count as zero.
    """
    count = len(stack)
    squares, units = np.vecdot(stack, stack), np.ones(stack.shape[:2])
    if not (safe := (squares > 1 / _SAFE_SQUARE) & (squares < _SAFE_SQUARE)).all():
        unsafe = np.nonzero(~safe)
        columns = stack[unsafe]
        columns[~np.isfinite(columns) & (unsafe[0] < count - 1)[:, None]] = 0
        units[unsafe] = np.ldexp(0.5, np.frexp(np.abs(columns).max(axis=1))[1])
        stack[unsafe] = columns = columns / units[unsafe][:, None]
        squares[unsafe] = np.vecdot(columns, columns)
    result = np.zeros((count, count, stack.shape[1]))
    for j in range(count - 1):
        dots = np.vecdot(stack[j], stack[j:])
        inverse = np.where(dots[0] > _DEPENDENT * squares[j], 1 / dots[0], 0)
        result[j, j:] = dots * np.sqrt(inverse)
        shares = (dots[1:] * inverse)[:, :, None]
        for part in spans(len(shares), len(shares) if stack[0].size > _SHORT_COLUMN else 1):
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


def _block_triangles(columns: list[Array], weights: Array, count: int, rows: int) -> Array:
    """Weight the columns of `count` problems, and return for each the triangles of its blocks of rows, stacked."""
    blocks = -(-rows // _BLOCK)
    length = -(-rows // blocks)
    stack = np.empty((len(columns), count, blocks * length))
    stack[:, :, rows:] = 0
    for j, column in enumerate(columns):
        np.multiply(column, weights, out=stack[j, :, :rows])
    triangles = triangle(stack.reshape(len(columns), count * blocks, length))
    return triangles.reshape(count, blocks * len(columns), len(columns))


class Surface:
    """A model's sum of squares. Vectors `theta` are ordered as `names`: the linear parameters, then the searched."""

    def __init__(self, evaluator: Evaluator, linear: Sequence[str], bounds: Bounds) -> None:
        self.evaluator, self.bounds = evaluator, bounds
        self.linear, self.n_linear = tuple(linear), len(linear)
        self.searched = [name for name in evaluator.names if name not in linear]
        self.names = [*linear, *self.searched]
        self.order = [evaluator.names.index(name) for name in self.names]  # picks theta from the model's order,
        self.model_order = np.argsort(self.order)  # and this undoes it
        self.low, self.high = np.array([bounds.get(name, (-np.inf, np.inf)) for name in self.names]).T

    def vector(self, values: Mapping[str, float]) -> Array:
        """Return a batch of one vector, with zero for any parameter that is not given."""
        return np.array([[values.get(name, 0.0) for name in self.names]], float)

    def pinned(self, j: int, values: Array) -> tuple[Array, Array]:
        """Return bounds for a batch of problems, which hold the j-th parameter at each of these values."""
        low, high = np.tile(self.low, (len(values), 1)), np.tile(self.high, (len(values), 1))
        low[:, j] = high[:, j] = values
        return low, high

    def values(self, theta: Array) -> dict[str, Array]:
        return {name: theta[:, j : j + 1] for j, name in enumerate(self.names)}

    def within_bounds(self, theta: Array) -> Array:
        return np.all((theta >= self.low) & (theta <= self.high), axis=1)

    def residuals(self, theta: Array, data: DataSets) -> Array:
        return (data.y - self.evaluator.value(data.columns, self.values(theta))) * data.weights

    def _reduce(self, theta: Array, data: DataSets, evaluate: Callable[[Columns, Values], list[Array]]) -> Array:
        """Return the triangles of some columns followed by y less a value, working in pieces that fit in cache."""
        count, n = len(theta), data.n

        @np.errstate(all="ignore")
        def piece(job: tuple[Array, DataSets]) -> Array:
            vectors, part = job
            *columns, value = evaluate(part.columns, self.values(vectors))
            return _block_triangles([*columns, part.y - value], part.weights, len(vectors), part.n)

        if count * n <= 2 * _CACHED:
            stacked = piece((theta, data))
        elif n <= 2 * _CACHED:
            jobs = [(theta[span], data.take(span)) for span in spans(count, count * n // _CACHED)]
            stacked = np.concatenate(self.evaluator.run_all(piece, jobs))
        else:
            jobs = [(theta, data.rows(span)) for span in spans(n, n // _CACHED)]
            stacked = np.concatenate(self.evaluator.run_all(piece, jobs), axis=1)
        # The triangles of several blocks of rows reduce to the triangle of them all.
        return stacked if n <= _BLOCK else triangle(np.ascontiguousarray(stacked.transpose(2, 0, 1)))

    def project(self, theta: Array, data: DataSets) -> tuple[Array, Array]:
        """Return the vectors with their linear parameters solved for, and their sums of squares."""

        def terms(columns: Columns, values: Values) -> list[Array]:
            *found, rest = self.evaluator.terms(columns, values, self.linear)
            # `triangle` would take an undefined term for zero, so its NaN is passed on to the residual.
            undefined = 0.0 * sum(np.sum(term, -1, keepdims=True) for term in found if np.ndim(term))
            return [*found, rest + undefined]

        r = self._reduce(theta, data, terms)
        theta = np.concatenate([back_substitute(r, r[:, :-1, -1]), theta[:, self.n_linear :]], axis=1)
        return theta, np.where(np.isfinite(theta.sum(1) + r[:, -1, -1]), r[:, -1, -1] ** 2, np.inf)

    def linearise(self, theta: Array, data: DataSets) -> Array:
        """Return the triangles of the derivatives and the residual."""

        def derivatives(columns: Columns, values: Values) -> list[Array]:
            value, *slopes = self.evaluator.slopes(columns, values)
            return [*(slopes[j] for j in self.order), value]

        return self._reduce(theta, data, derivatives)


def surface_for(evaluator: Evaluator, bounds: Bounds, data: DataSets, pinned: str | None = None) -> Surface:
    """Project out every linear parameter that has no bound, and is not to be pinned."""
    unbounded = [name for name in evaluator.names if name not in bounds and name != pinned]
    return Surface(evaluator, evaluator.linear(unbounded, data.columns), bounds)
