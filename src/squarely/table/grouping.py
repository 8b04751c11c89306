"""Numbering the distinct keys of rows, and bringing each group's rows together."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from squarely.kernels.lanes import Array
from squarely.kernels.partition import Partition
from squarely.table.forking import need_polars_threads
from squarely.table.rows import Numbers, Rows
from squarely.table.source import Batch, Column, Source


class Grouping(NamedTuple):
    keys: Any  # a Polars frame with a row for each group, in no promised order; a missing key is a group too
    partition: Partition


def _codes(series: Any) -> tuple[Array, int]:
    """Give equal values equal small whole numbers. Return those, and a bound on them."""
    import polars as pl

    if series.dtype == pl.String:
        series = series.cast(pl.Categorical(pl.Categories.random()))
    series = series.to_physical()
    whole = series.dtype.is_integer() and series.null_count() < len(series)
    low, high = (series.min(), series.max()) if whole else (0, 0)
    if not whole or high - low > 2 * len(series) + 1000:
        need_polars_threads()
        series, low = series.rank("dense"), 0
        high = series.max() or 0
    if series.has_nulls() or not 0 <= low <= 1000:
        series = series.cast(pl.Int128 if high >= 2**63 else pl.Int64) - low
        series = series.scatter(np.flatnonzero(series.is_null().to_numpy()), high - low + 1)
        high, low = high - low + 1, 0
    return series.cast(pl.Int64).to_numpy(), high + 1


def group(labels: Mapping[str, Any]) -> Grouping:
    import polars as pl

    first, *others = labels.values()
    codes, bound = _codes(first)
    for series in others:
        more, more_bound = _codes(series)
        codes, bound = _codes(pl.Series(codes * more_bound + more))
    partition = Partition(codes, bound)
    return Grouping(
        pl.DataFrame({name: series.gather(partition.first_rows) for name, series in labels.items()}), partition
    )


def gathered(rows: Rows, partition: Partition) -> Rows:
    """Return the rows in order of group, and within a group in their own order."""
    if partition.in_order:
        return rows
    columns = {
        name: Numbers(
            partition.arrange(column.high),
            None if column.low is None else partition.arrange(column.low),
            column.rounding,
        )
        for name, column in rows.columns.items()
    }
    order = partition.order() if rows.labels else None
    numbers: Any = _Arranged(rows, partition)
    return Rows(columns, {name: series[order] for name, series in rows.labels.items()}, numbers, rows.numbering)


class _Arranged:
    """Row numbers in order of group. They are seldom wanted, so they are worked out when they are."""

    def __init__(self, rows: Rows, partition: Partition) -> None:
        self._before, self._partition = rows._replace(columns={}, labels={}), partition

    def __len__(self) -> int:
        return self._before.size

    @cached_property
    def _numbers(self) -> Array:
        return self._before.number_array()[self._partition.order()]

    def __array__(self, *_: Any, **__: Any) -> Array:
        return self._numbers

    def __getitem__(self, which: Any) -> Any:
        return self._numbers[which]


def sorted_keys(keys: Any) -> Array:
    """Return the order of the groups: by value, with numbers in text as numbers, and missing keys last."""
    import polars as pl

    columns = []
    for series in keys:
        series = series.cast(pl.String) if series.dtype == pl.Categorical else series
        if (
            series.dtype == pl.String
            and (numbers := series.cast(pl.Float64, strict=False)).null_count() == series.null_count()
        ):
            columns.append(numbers)
        columns.append(series)
    if all(series.dtype in (pl.Int64, pl.Int32) and not series.has_nulls() for series in columns):
        return np.lexsort([series.to_numpy() for series in reversed(columns)])
    need_polars_threads()
    frame = pl.DataFrame([series.alias(str(k)) for k, series in enumerate(columns)])
    return frame.select(pl.arg_sort_by(frame.columns, nulls_last=True)).to_series().to_numpy().astype(np.int64)


def places_in(known: Any, keys: Any) -> Array:
    """Return the row of `known` that has each row of `keys`, or -1."""
    import polars as pl

    need_polars_threads()
    known = known.cast({name: pl.String for name, dtype in known.schema.items() if dtype == pl.Enum})
    keys = keys.cast(dict(known.schema), strict=False)
    joined = keys.join(
        known.with_row_index("\x01place"), on=keys.columns, how="left", nulls_equal=True, maintain_order="left"
    )
    return joined[:, -1].cast(int).fill_null(-1).to_numpy(writable=True)


class OneGroup(Source):
    """The rows of a source that have one key."""

    def __init__(self, source: Source, key: Any) -> None:
        self._source, self._key = source, key
        self.names, self.numbering, self.frame_kind = source.names, source.numbering, source.frame_kind

    def describe(self, name: str) -> Column:
        return self._source.describe(name)

    def index(self) -> Any:
        return self._source.index()

    def files(self) -> list[str]:
        return self._source.files()

    def batches(self, numeric: Sequence[str], labels: Sequence[str] = ()) -> Iterator[Batch]:
        import polars as pl

        for batch in self._source.batches(numeric, list(dict.fromkeys([*labels, *self._key.columns]))):
            rows = np.flatnonzero(
                places_in(self._key, pl.DataFrame({name: batch.labels[name] for name in self._key.columns})) == 0
            )
            yield batch._replace(labels={name: batch.labels[name] for name in labels}).part(rows)
