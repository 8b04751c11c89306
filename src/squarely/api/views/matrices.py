"""Arrays with a column for each series, as one long table. They are read where they lie, a piece at a time.

This is `Stacked` for arrays, which may have a great many series. An array's first axis runs along the table's rows,
and its others number the series, as `ravel` would.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial

import numpy as np

from squarely.api.views.stacked import SeriesView
from squarely.kernels.lanes import Array
from squarely.present.tables import unused
from squarely.solvers.many.series import Places, Reader
from squarely.table.columns import COPIED_ROWS, to_labels
from squarely.table.lazy_polars import pl
from squarely.table.rows import Numbers
from squarely.table.source import Batch, Column, Names, Source

_BATCH = 2**20  # values


def _flattened(values: Array) -> Array:
    """Give an array one axis of series, if that takes no copy."""
    if values.ndim != 2:
        with suppress(ValueError):
            return np.reshape(values, (len(values), math.prod(values.shape[1:])), copy=False)
    return values


class Matrices(SeriesView):
    """`arrays` has y, and then anything else that has a value for each of y's. `named` gives the column of each."""

    def __init__(self, table: Source, arrays: Mapping[str, Array]) -> None:
        super().__init__(table)
        self.named = {role: unused(role, table.names, "_all") for role in arrays}
        self.key = unused("series", [*table.names, *self.named.values()], "_key")
        self._arrays = {
            self.named[role]: _flattened(values.copy() if values.size <= COPIED_ROWS else values)
            for role, values in arrays.items()
        }
        self.names = [*table.names, *self._arrays, self.key]
        length, *others = next(iter(arrays.values())).shape
        self.keys = pl.Series(np.arange(math.prod(others)))
        self.length = length * len(self.keys)

    def describe(self, name: str) -> Column:
        if name == self.key:
            return Column(share=0.0, levels=tuple(map(str, range(len(self.keys)))))
        return Column() if name in self._arrays else self.table.describe(name)

    def changeable(self, names: Names) -> list[Array]:
        return self.table.changeable([name for name in names if name in self.table.names])

    def _tile(self, name: str, rows: Places, series: Places) -> Array:
        values = self._arrays[name]
        if values.ndim == 2:
            places: tuple[Places, ...] = (series,)
        else:
            numbers = np.arange(series.start, series.stop) if isinstance(series, slice) else series
            places = np.unravel_index(numbers, values.shape[1:])
        if not isinstance(rows, slice) and not isinstance(places[0], slice):
            rows = rows[:, None]
        return values[(rows, *places)].ravel()

    def _read(self, name: str, rows: Places, series: Places) -> Numbers:
        values = self._tile(name, rows, series)
        return (
            Batch({name: values}, {}, range(len(values)), self.numbering, self.reading)
            .unexcluded()
            .rows({})
            .columns[name]
        )

    def readers(self, numeric: Names) -> dict[str, Reader]:
        return {name: partial(self._read, name) for name in self._arrays if name in numeric}

    def batches(self, numeric: Names, labels: Names = ()) -> Iterator[Batch]:
        width, shared = len(self.keys), self.table.names
        own_numeric, own_labels = ([name for name in names if name in shared] for names in (numeric, labels))
        (whole,) = self.table.batches(own_numeric, own_labels or ([] if own_numeric else shared[:1]))
        length, height = len(whole.numbers), max(_BATCH // width, 1)
        for first in range(0, max(length, 1), height):
            part = slice(first, min(first + height, length))
            rows, places = np.divmod(np.arange(part.start * width, part.stop * width), width)
            long, used = whole.part(rows), [name for name in self._arrays if name in (*numeric, *labels)]
            columns = {**long.columns, self.key: places} | {n: self._tile(n, part, slice(0, width)) for n in used}
            series = {name: long.labels[name] if name in shared else to_labels(columns[name]) for name in labels}
            yield long._replace(columns={name: columns[name] for name in numeric}, labels=series)
