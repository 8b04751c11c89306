"""The effects of some factors that best fit one column, by conjugate gradients.

Let F hold the indicators of the factor with the most levels, G those of the rest, and W the weights. Given the rest,
F's effects are weighted means. Eliminating them leaves A b = G'W (1 - P) v, where P takes the means and
A = G'W (1 - P) G. For two factors, A is the Laplacian of the graph in which workers who move link their firms.
A worker who never moves adds nothing to A, so such rows are left out of it. The preconditioner M is the weight of each
level's remaining rows, and a product with A is a few passes over them. If that is slow to converge, the M of
`elimination` takes over.

A residual r leaves the fitted column wrong by a length of at most root(r' inverse(M) r / λ), where λ is the least
eigenvalue that is not zero. It is small in a poorly connected graph, where a small residual alone would mislead. The
steps are those of Lanczos, and the trace of the inverse of his tridiagonal matrix stands in for 1/λ.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from squarely.kernels.effects import level_sums
from squarely.kernels.lanes import Array
from squarely.solvers.solution import norm
from squarely.table.coding import Coded

if TYPE_CHECKING:
    from squarely.solvers.absorbed.elimination import Elimination

_TOLERANCE = 1e-12  # of the error, relative to the column's length
_FLAT = 1e-14  # A direction with less curvature than this is, but for rounding, one that A does not determine.
_PLAIN_STEPS = 100  # These cost about as much as an elimination.
_MOST_STEPS = 10_000  # in one round. The error that is reported allows for stopping there.
_NEAR, _DIVERGING = 1e-8, 1000  # Once the error has been this small, so many times more means that rounding rules.
_SAFE_SQUARES = (1e-280, 1e280)
_PROBES = 2


class Projection(NamedTuple):
    effects: list[Array]  # of each factor
    error: float  # the length of what they leave of the column that other effects could still fit
    length: float  # of the column


class _Descent(NamedTuple):
    effects: Array
    error: float
    trace: float
    is_finished: bool


class Links(NamedTuple):
    """What the rows leave undetermined. Each list has an array for each factor, with an entry for each level."""

    sets: list[Array]  # the number of the set of levels that rows connect it to
    drifts: list[Array]  # rows of random changes to the effects that change no fitted value


def length_of(values: Array, weights: Array | None) -> float:
    with np.errstate(over="ignore"):
        square = float(np.einsum("i,i", values, values if weights is None else values * weights))
    if _SAFE_SQUARES[0] < square < _SAFE_SQUARES[1]:
        return math.sqrt(square)
    return float(norm(values if weights is None else values * np.sqrt(weights)))


def rounding_of_means(counts: Sequence[Array]) -> float:
    """Return the error of sums by level, relative to the length of the column, given each level's number of rows."""
    return math.ulp(1) * math.sqrt(max(each.max() for each in counts))


class Graph:
    """Rows, as links between the levels of some factors."""

    def __init__(self, factors: Sequence[Coded], weights: Array | None) -> None:
        self.factors, self.weights = factors, weights
        self.totals = [each.counts * 1.0 if weights is None else self._sums(weights, each) for each in factors]
        self._place = int(np.argmax([each.size for each in factors]))
        self._first, self._rest = factors[self._place], [each for k, each in enumerate(factors) if k != self._place]
        self._cuts = np.cumsum([each.size for each in self._rest])[:-1]
        self._rounding = rounding_of_means([each.counts for each in factors])
        if self._rest:
            self._keep_movers()

    @staticmethod
    def _sums(values: Array, factor: Coded, weights: Array | None = None) -> Array:
        return level_sums(values, factor.codes, factor.size, weights)

    def _keep_movers(self) -> None:
        first, moves = self._first, np.zeros(self._first.size, bool)
        for other in self._rest:
            moves |= self._sums(first.departs(other.codes).astype(float), first) > 0
        rows = slice(None) if moves.all() else np.flatnonzero(moves[first.codes])
        self._own, self._others = first.codes[rows], [each.codes[rows] for each in self._rest]
        self._links = None if self.weights is None else self.weights[rows]
        ones = np.ones(len(self._own))
        self._diagonal = [level_sums(ones, c, each.size, self._links) for c, each in zip(self._others, self._rest)]
        diagonal = np.concatenate(self._diagonal)
        self._inverse = np.divide(1, diagonal, np.zeros(len(diagonal)), where=diagonal > 0)

    def _times(self, direction: Array) -> Array:
        """Return the product with A."""
        parts = list(zip(np.split(direction, self._cuts), self._others))
        sums = sum(level_sums(part, self._own, self._first.size, self._links, codes) for part, codes in parts)
        means, found = sums / self.totals[self._place], []
        for (part, codes), diagonal in zip(parts, self._diagonal):
            across = (level_sums(other, codes, len(part), self._links, of) for other, of in parts if of is not codes)
            found.append(sum(across, diagonal * part) - level_sums(means, codes, len(part), self._links, self._own))
        return np.concatenate(found)

    def _descend(self, residual: Array, precondition: Callable[[Array], Array], steps: int) -> _Descent:
        """Take steps towards a solution. Return the best effects that were reached."""
        effects, direction = np.zeros(len(residual)), precondition(residual)
        square, stretch, trace = float(residual @ direction), 1.0, 1.0
        best, travelled = _Descent(effects, math.inf, trace, True), 1.0
        for _ in range(steps):
            product = self._times(direction)
            curvature = float(direction @ product)
            if not curvature > _FLAT * stretch * square:  # The direction's squared length is stretch * square.
                return min(best, _Descent(effects, math.sqrt(square * trace), trace, True), key=lambda each: each.error)
            step = square / curvature
            effects, residual = effects + step * direction, residual - step * product
            trace, travelled = trace + step * stretch, travelled + step**2 * stretch * square
            scaled = precondition(residual)
            square, before = abs(float(residual @ scaled)), square
            if (error := math.sqrt(square * trace)) < best.error:
                best = _Descent(effects, error, trace, True)
            is_lost = square < math.ulp(1) ** 2 * travelled or best.error < min(_NEAR, error / _DIVERGING)
            if error < _TOLERANCE or is_lost:
                return best
            direction, stretch = scaled + square / before * direction, 1 + square / before * stretch
        return best._replace(is_finished=False)

    @cached_property
    def _elimination(self) -> "Elimination | None":
        from squarely.solvers.absorbed.elimination import elimination_of

        weights = np.ones(len(self._own)) if self._links is None else self._links
        sizes = [each.size for each in self._rest]
        return elimination_of(self._own, self._others, sizes, weights, self.totals[self._place])

    def _solve(self, sums: Array) -> tuple[Array, float]:
        """Solve with A, for a column of length 1. Return the effects and their error."""
        precondition: Callable[[Array], Array] = self._inverse.__mul__
        if (found := self._descend(sums, precondition, _PLAIN_STEPS)).is_finished:
            return found.effects, found.error + self._rounding * math.sqrt(found.trace)
        precondition = self._elimination.solve if self._elimination else precondition
        found = self._descend(sums, precondition, _MOST_STEPS)
        residual = sums - self._times(found.effects)  # Large effects round badly, which the steps' own does not show.
        error = max(found.error, math.sqrt(abs(residual @ precondition(residual)) * found.trace))
        return found.effects, error + self._rounding * math.sqrt(found.trace)

    def project(self, values: Array) -> Projection:
        first, weights, totals = self._first, self.weights, self.totals[self._place]
        length, means = length_of(values, weights), self._sums(values, first, weights) / totals
        if not (self._rest and length):
            effects = [means if each is first else np.zeros(each.size) for each in self.factors]
            return Projection(effects, self._rounding * length, length)
        within = values - means[first.codes]
        unit = length_of(within, weights) or length
        found, error = self._solve(np.concatenate([self._sums(within, each, weights) for each in self._rest]) / unit)
        effects = np.split(found * unit, self._cuts)
        for own, each in zip(effects, self._rest):
            means -= level_sums(own, first.codes, first.size, weights, each.codes) / totals
        effects.insert(self._place, means)
        return Projection(effects, error * unit + self._rounding * length, length)

    def _drift(self, seed: int) -> list[Array]:
        """Return what is left of random effects when the effects that fit their sums are taken away."""
        random = np.random.default_rng(seed)
        effects = [random.standard_normal(each.size) for each in self.factors]
        for _ in range(2):  # The second time takes away the error of the first.
            found = self.project(np.sum([own[each.codes] for own, each in zip(effects, self.factors)], axis=0))
            effects = [own - fitted for own, fitted in zip(effects, found.effects)]
        return effects

    @cached_property
    def links(self) -> Links:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        starts = np.cumsum([0, *(each.size for each in self.factors)])
        ends = np.concatenate([each.codes + start for each, start in zip(self.factors[1:], starts[1:])])
        edges = (np.ones(len(ends), bool), (np.tile(self.factors[0].codes, len(self._rest)), ends))
        sets = connected_components(coo_array(edges, shape=(starts[-1],) * 2), directed=False)[1]
        drifts = [np.array(each) for each in zip(*map(self._drift, range(_PROBES)))]
        return Links(np.split(sets, starts[1:-1]), drifts)
