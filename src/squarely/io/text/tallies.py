"""Running figures of a table's rows, against which a supposed summary is checked. A few digits of them are enough."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from squarely.kernels.lanes import Array


class Tally(NamedTuple):
    """Each figure has an entry for each column."""

    count: Array  # type: ignore[assignment]
    sum: Array
    squares: Array
    low: Array
    high: Array

    @staticmethod
    def of(columns: Iterable[Array], start: int = 0, stop: int | None = None) -> "Tally":
        figures = []
        for values in (column[start:stop] for column in columns):
            if not np.isfinite(total := values.sum()):
                values = values[np.isfinite(values)]
                total = values.sum()
            ends = values.min(initial=np.inf), values.max(initial=-np.inf)
            figures.append((len(values), total, np.einsum("i,i", values, values), *ends))
        return Tally(*np.array(figures).reshape(-1, 5).T)

    @property
    def rows(self) -> int:
        return int(self.count.max(initial=0))

    @property
    def peak(self) -> Array:
        return np.maximum(self.high, -self.low)

    def plus(self, other: "Tally") -> "Tally":
        return Tally(
            count=self.count + other.count,
            sum=self.sum + other.sum,
            squares=self.squares + other.squares,
            low=np.minimum(self.low, other.low),
            high=np.maximum(self.high, other.high),
        )

    def figures(self, name: str) -> list[Array]:
        """Return what a summary of this name could hold. A row of totals may average some columns, and so on."""
        n, mean = self.count, self.sum / self.count
        variances = [(self.squares - self.sum * mean) / df for df in (n - 1, n)]
        sd = np.sqrt(variances[0])
        return {
            "sum": [self.sum, mean],
            "mean": [mean, self.sum],
            "sd": list(np.sqrt(variances)),
            "sem": [sd / np.sqrt(n)],
            "cv": [sd / mean, 100 * sd / mean],
            "variance": variances,
            "count": [n],
            "min": [self.low],
            "max": [self.high],
            "range": [self.high - self.low],
        }.get(name, [])


class Blocks(NamedTuple):
    """The sets of rows that a summary could be of."""

    every: Tally  # all so far, but for summaries
    latest: Tally  # since the last summary
    before: Tally  # those which that summary followed

    @staticmethod
    def empty(columns: int) -> "Blocks":
        return Blocks(*[Tally.of(np.zeros((columns, 0)))] * 3)

    def plus(self, rows: Tally) -> "Blocks":
        return self._replace(every=self.every.plus(rows), latest=self.latest.plus(rows))

    def closed(self) -> "Blocks":
        """Return the blocks as they stand after a summary."""
        return Blocks(self.every, Blocks.empty(len(self.every.sum)).latest, self.latest) if self.latest.rows else self

    def choices(self) -> tuple[Tally, Tally]:
        """Return what the next summary could be of: the last block that has any rows, or all of them."""
        return self.latest if self.latest.rows else self.before, self.every
