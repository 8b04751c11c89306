"""Order statistics of the slopes between all pairs of points, in O(n log n) time and O(n) memory.

Sorted by y - t*x, two points change places as t passes their slope. So a merge sort from the order at one t to the
order at a higher one counts the slopes in between, and can pick out any of them by its place in that count. A random
pick shows where to cut the interval next, until few enough slopes are left to list (Matousek 1991; Dillencourt, Mount
and Netanyahu 1992). The sort keys are in twice precision, so ties are counted exactly.
"""

import math
from collections.abc import Iterable
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from squarely.kernels.jit import LINEAR, helper
from squarely.kernels.lanes import Array, product_error
from squarely.kernels.threads import in_parallel
from squarely.kernels.twice import add, two_sum

_TINY = 1e-140  # x and y are scaled to about 1, so this stands in for the step from 0 to the next slope
_ROUNDING = 2.0**-51  # of a slope: two subtractions and a division
_SAME_SLOPE = 16  # an interval this many roundings wide is not cut again
_MARGIN = 1.5  # times the root of a sample's size, is at least three standard deviations of a quantile's place in it
_FEW_ROWS = 200  # up to here, listing every pair is quicker than sorting
_SECONDS_A_PAIR = 1e-7  # to list them
_LISTABLE = 30_000  # slopes that may be held at once, or a quarter of the rows if that is more
_MANY_ROWS = 300_000  # each cut holds an order of the rows, so from here they are used one at a time and dropped
_NO_PICKS = np.zeros(0, np.int64)
_NEVER = 2**62  # beyond any count of pairs


@helper
def _fill_keys(x: Array, y: Array, t: float, order: Array, keys: Array) -> None:
    """Store y - t*x in twice precision for each row, in the given order."""
    for place in range(len(x)):
        row = order[place]
        if t == math.inf:
            keys[place, 0], keys[place, 1] = -x[row], 0.0
        else:
            product = t * x[row]
            keys[place, 0], keys[place, 1] = add(two_sum(y[row], -product), (-product_error(t, x[row], product), 0.0))


@helper
def _precedes(keys: Array, a: Any, b: Any) -> Any:
    return (keys[a, 0] < keys[b, 0]) | ((keys[a, 0] == keys[b, 0]) & (keys[a, 1] < keys[b, 1]))


@helper
def _move(keys: Array, order: Array, source: Any, target: Any) -> None:
    keys[target, 0], keys[target, 1], order[target] = keys[source, 0], keys[source, 1], order[source]


@LINEAR.kernel(seconds_to_compile=1)
def _sort(x: Array, y: Array, t: float, keys: Array, order: Array, picks: Array, slopes: Array) -> int:
    """Merge-sort `order` by y - t*x and count the pairs that change places. Store the slopes of those in `picks`.

    `keys` and `order` have room for the rows twice. Only the overlap of two runs is moved, by way of the far end of
    that room, so an order that is nearly right costs little.
    """
    _fill_keys(x, y, t, order, keys)
    # Unsigned indices need no test for a negative, and the merge has no branch for the processor to mispredict.
    n, width, end, one = len(x), 1, np.uint64(len(order)), np.uint64(1)
    count: Any = 0
    picked = 0
    wanted = picks[0] if len(picks) else _NEVER
    while width < n:
        for middle in range(width, n, 2 * width):
            start, stop = np.uint64(middle - width), np.uint64(min(middle + width, n))
            i, j, k = end, np.uint64(middle), np.uint64(middle)
            while k > start and _precedes(keys, j, k - one):
                i, k = i - one, k - one
                _move(keys, order, k, i)
            while i < end and j < stop:
                overtakes = np.uint64(_precedes(keys, j, i))
                count += np.int64(overtakes * (end - i))  # Row j passes the rest of the first run.
                while wanted < count:
                    a, b = order[len(order) - (count - wanted)], order[j]
                    slopes[picked] = (y[b] - y[a]) / (x[b] - x[a])
                    picked += 1
                    wanted = picks[picked] if picked < len(picks) else _NEVER
                _move(keys, order, i - overtakes * (i - j), k)
                i, j, k = i + one - overtakes, j + overtakes, k + one
            while i < end:
                _move(keys, order, i, k)
                i, k = i + one, k + one
        width *= 2
    return count


class _Cut(NamedTuple):
    slope: float
    below: int  # how many slopes are less
    order: Array


def tied_pairs(*columns: Array) -> tuple[int, Array]:
    """Count the pairs that agree in every column, given rows that are sorted on them. Also return the runs' lengths."""
    changes = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    runs = np.diff(np.flatnonzero(np.concatenate([[True], changes, [True]])))
    runs = runs[runs > 1]
    return int((runs * (runs - 1) // 2).sum()), runs.astype(float)


class Slopes:
    """The slopes of all pairs with different x."""

    def __init__(self, x: Array, y: Array, x_scale: float, y_scale: float) -> None:
        """The scales are powers of two that bring the spreads of x and y near 1. Slopes are in those units."""
        order = np.argsort(x)
        if tied_pairs(x[order])[0]:
            order = np.lexsort((y, x))
        n = len(x)
        self.x, self.y = x[order], y[order]
        self.x *= x_scale
        self.y *= y_scale
        self.count = n * (n - 1) // 2 - tied_pairs(self.x)[0]
        self._listable = max(n // 4, _LISTABLE)
        self._all: Array | None = None
        self._first = _Cut(-math.inf, 0, np.arange(n, dtype=np.int32))
        if n <= _FEW_ROWS or not _sort.compiling(n * n * _SECONDS_A_PAIR):
            self._all = np.sort(self._between(*np.triu_indices(n, 1)))
            _sort.spend(n * n * _SECONDS_A_PAIR if n > _FEW_ROWS else 0.0)

    def _between(self, i: Array, j: Array) -> Array:
        run = self.x[j] - self.x[i]
        return (self.y[j] - self.y[i])[run != 0] / run[run != 0]

    def _advance(self, cut: _Cut, slope: float, picks: Array = _NO_PICKS) -> tuple[_Cut, Array]:
        """Move a cut up to a slope. Also return the sorted slopes that `picks` chooses from those passed."""
        n = len(self.x)
        order, slopes = np.empty(2 * n, np.int32), np.empty(len(picks))
        order[:n] = cut.order
        count = _sort(True, self.x, self.y, slope, np.empty((2 * n, 2)), order, picks, slopes)
        slopes.sort()
        return _Cut(slope, cut.below + count, order[:n].copy()), slopes

    def below(self, slope: float) -> int:
        """Count the slopes that are less than a value."""
        if self._all is not None:
            return int(np.searchsorted(self._all, slope))
        return self._advance(self._first, slope)[0].below

    def select(self, ranks: Iterable[int]) -> list[float]:
        """Return the slopes of these ranks, from 0. A rank off either end gives an infinity."""
        ranks = list(ranks)
        inside = sorted({rank for rank in ranks if 0 <= rank < self.count})
        if self._all is not None:
            found = {rank: float(self._all[rank]) for rank in inside}
        else:
            found = self._narrow(self._first, _Cut(math.inf, self.count, self._first.order), inside)
        return [found.get(rank, -math.inf if rank < 0 else math.inf) for rank in ranks]

    def _sample(self, low: _Cut, high: _Cut) -> Array:
        """Return a sorted random sample of the slopes between two cuts."""
        size, random = high.below - low.below, np.random.default_rng(0)
        if size == self.count and 4 * size > len(self.x) ** 2:  # Over half of all pairs of rows will do.
            return np.sort(self._between(*random.integers(len(self.x), size=(2, self._listable), dtype=np.int32)))
        picks = (np.arange(self._listable) + random.random(self._listable)) * (size / self._listable)
        picks = np.minimum(picks.astype(np.int64), size - 1)  # one from each of many equal stretches
        return self._advance(low, high.slope, picks)[1]

    def _narrow(self, low: _Cut, high: _Cut, ranks: list[int]) -> dict[int, float]:
        """Find the slopes of some ranks that lie between two cuts."""
        size = high.below - low.below
        if size <= self._listable:
            slopes = self._advance(low, high.slope, np.arange(size))[1]
            return {rank: float(slopes[rank - low.below]) for rank in ranks}
        sample = self._sample(low, high)
        places = [int((rank - low.below + 0.5) / size * len(sample)) for rank in ranks]
        if high.slope - low.slope <= _SAME_SLOPE * _gap(sample[0]):
            return {rank: float(sample[place]) for rank, place in zip(ranks, places)}
        edges = [value for value in _cuts(sample, places) if low.slope < value < high.slope]
        edges = edges or [value for value in _around(sample[places[0]]) if low.slope < value < high.slope]
        del sample
        work: Any = map if len(self.x) >= _MANY_ROWS else lambda job, items: in_parallel(job, list(items))
        cuts = chain(accumulate(edges, lambda cut, value: self._advance(cut, float(value))[0], initial=low), [high])
        parts = ((a, b, [rank for rank in ranks if a.below <= rank < b.below]) for a, b in pairwise(cuts))
        results = work(lambda part: self._narrow(*part), (part for part in parts if part[2]))
        return {rank: slope for result in results for rank, slope in result.items()}


def _gap(slope: float) -> float:
    return abs(slope) * _ROUNDING + _TINY


def _around(slope: float) -> tuple[float, float]:
    return slope - _gap(slope), slope + _gap(slope)


def _cuts(sample: Array, places: list[int]) -> list[float]:
    """Choose slopes that very likely bracket each place in a sorted sample, and that fence in any heavy tie."""
    margin = int(_MARGIN * math.sqrt(len(sample)))
    spans = [[places[0] - margin, places[0] + margin]]
    for place in places[1:]:
        if place - margin <= spans[-1][1]:
            spans[-1][1] = place + margin
        else:
            spans.append([place - margin, place + margin])
    cuts = set()
    for span in spans:
        ends = sample[np.clip(span, 0, len(sample) - 1)]
        cuts |= {ends[0] - _gap(ends[0]), ends[1] + _gap(ends[1])}
        for value in ends:
            if np.diff(np.searchsorted(sample, _around(value)))[0] > margin:
                cuts.update(_around(value))
    return sorted(cuts)
