"""Sources whose rows are spread over Dask workers. Each worker sends back only its results, merged in a tree.

The tasks are pure, so Dask may run one again after losing a worker, and no row is lost or counted twice.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from operator import methodcaller
from typing import Any, TypeVar

import numpy as np

from squarely.errors import DataError, require
from squarely.io.files import Files, expand
from squarely.table.clock import Clock, earliest
from squarely.table.columns import library, row_labels
from squarely.table.memory import numbered
from squarely.table.reading import Reading
from squarely.table.rows import FILE_STEP, Numbering, Rows
from squarely.table.source import Batch, Column, Combine, Job, Names, Source

T = TypeVar("T")

_FAN_IN = 8
_HEAD_ROWS = 1000
_UNCLEAR_PAIRS = "so it is unclear which values pair up. Make them columns of one Dask frame, and pass their names."


def _on_part(method: str, arguments: tuple[Any, ...], part: Source) -> Any:
    return getattr(part, method)(*arguments)


def _all_batches(numeric: Sequence[str], labels: Sequence[str], part: Source) -> list[Batch]:
    return list(part.batches(numeric, labels))


def _first_time(name: str, batch: Batch) -> int | None:
    return earliest(values) if (values := batch.sifted().columns[name]).dtype.kind == "M" else None


def _least(times: list[int | None]) -> int | None:
    return min((time for time in times if time is not None), default=None)


class Distributed(Source):
    """`parts` gives a source, or a delayed one, for each piece of the table. `head` shows what the columns hold."""

    def __init__(
        self,
        head: Source,
        parts: Callable[[Sequence[str], Sequence[str]], list[Any]],
        numbering: Numbering,
        address: str | None = None,
    ) -> None:
        self._head, self._parts, self._address = head, parts, address
        self.names, self.numbering, self.frame_kind, self.length = head.names, numbering, head.frame_kind, head.length
        self.reading = head.reading

    def describe(self, name: str) -> Column:
        return self._head.describe(name)

    def files(self) -> list[str]:
        return self._head.files()

    def _compute(self, task: Any) -> Any:
        if self._address is None:
            return task.compute()
        distributed = require("distributed", "dask")
        try:
            client = distributed.Client(self._address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise DataError(
                f"Cannot reach a Dask scheduler at {self._address}. Check that `dask scheduler` is running there."
            ) from error
        with client:
            try:
                client.wait_for_workers(1, timeout=30)
                return client.compute(task).result()
            except (TimeoutError, distributed.KilledWorker) as error:
                raise DataError(
                    f"The cluster at {self._address} has no working workers. "
                    f"Start some with `dask worker {self._address}`."
                ) from error

    def _tree(
        self, method: str, job: Any, combine: Any, numeric: Sequence[str], labels: Sequence[str], *more: Any
    ) -> Any:
        delayed = require("dask", "dask").delayed
        tasks = [
            delayed(partial(_on_part, method, (job, combine, numeric, labels, *more)), name=None)(part)
            for part in self._parts(numeric, labels)
        ]
        while len(tasks) > 1:
            tasks = [delayed(partial(_merged, combine))(*tasks[k : k + _FAN_IN]) for k in range(0, len(tasks), _FAN_IN)]
        return self._compute(tasks[0])

    def reduce(self, job: Job[T], combine: Combine[T], numeric: Names, labels: Names = ()) -> T:
        return self._tree("reduce", job, combine, numeric, labels)

    def reduce_rows(
        self, job: Callable[[Rows], T], combine: Combine[T], numeric: Names, labels: Names, clocks: Mapping[str, Clock]
    ) -> T:
        return self._tree("reduce_rows", job, combine, numeric, labels, clocks)

    def batches(self, numeric: Sequence[str], labels: Sequence[str] = ()) -> Iterator[Batch]:
        """Bring the rows here, a part at a time, for the methods that need them all."""
        for part in self._parts(numeric, labels):
            yield from self._compute(require("dask", "dask").delayed(partial(_all_batches, numeric, labels))(part))

    def clock(self, name: str, per: str | None, *, thorough: bool, keys: Names = (), dated: bool = False) -> Clock:
        clock = self._head.clock(name, per, thorough=False, keys=keys, dated=dated)
        return (
            clock
            if clock.origin is None
            else clock._replace(origin=self.reduce(partial(_first_time, name), _least, [name]) or 0)
        )


def _merged(combine: Callable[[list[T]], T], *results: T) -> T:
    return combine(list(results))


def _partition_numbering(count: int) -> Numbering:
    return Numbering("row", tuple(f"partition {k}" for k in range(count)))


def _frame_part(reading: Reading, index: int, numbering: Numbering, frame: Any) -> Source:
    return numbered(frame, reading, index * FILE_STEP, numbering)


def _array_part(names: Sequence[str], reading: Reading, first: int, *columns: Any) -> Source:
    return numbered(dict(zip(names, columns)), reading, first, Numbering())


def _first_rows(data: Any) -> Any:
    """Return a Dask frame or series with no rows; or, if it holds text, with enough to show what that is."""
    dtypes = data.dtypes if data.ndim == 2 else [data.dtype]
    if all(dtype.kind in "fiubmM" for dtype in dtypes):
        return data._meta
    heads = (partition.map_partitions(methodcaller("head", _HEAD_ROWS)).compute() for partition in data.partitions)
    return next((head for head in heads if len(head)), data._meta)


def _head_of(rows: Any, reading: Reading, numbering: Numbering) -> Source:
    head = numbered(rows, reading, 0, numbering)
    head.frame_kind = "pandas"
    return head


def open_source(data: Any, scheduler: str | None, reading: Reading) -> Source:
    """Open files that a scheduler's workers will read, or a Dask frame."""
    delayed = require("dask", "dask").delayed
    if scheduler:
        files = Files(expand(data), reading)
        return Distributed(files, lambda numeric, _: files.members(numeric), files.numbering, scheduler)
    if not hasattr(data, "columns"):
        raise DataError("`data` must be a Dask frame. Pass Dask arrays as x and y.")
    numbering, own = _partition_numbering(data.npartitions), {str(name): name for name in data.columns}
    head = _head_of(_first_rows(data), reading, numbering)

    def parts(numeric: Sequence[str], labels: Sequence[str]) -> list[Any]:
        frames = data[[own[name] for name in dict.fromkeys([*numeric, *labels])]].to_delayed()
        return [delayed(partial(_frame_part, reading, k, numbering))(frame) for k, frame in enumerate(frames)]

    return Distributed(head, parts, numbering)


def _series_part(names: Sequence[str], reading: Reading, index: int, numbering: Numbering, *series: Any) -> Source:
    return numbered(dict(zip(names, series)), reading, index * FILE_STEP, numbering)


def _from_series(columns: Mapping[str, Any], reading: Reading) -> Source:
    """Line up Dask series. Each partition checks that their indexes agree, as it would for pandas series."""
    delayed, counts = require("dask", "dask").delayed, {column.npartitions for column in columns.values()}
    if len(counts) > 1:
        raise DataError(f"The Dask series are partitioned differently, {_UNCLEAR_PAIRS}")
    numbering = _partition_numbering(counts.pop())
    head = _head_of({name: _first_rows(column) for name, column in columns.items()}, reading, numbering)

    def parts(numeric: Sequence[str], labels: Sequence[str]) -> list[Any]:
        names = list(dict.fromkeys([*numeric, *labels]))
        pieces = zip(*(columns[name].to_delayed(optimize_graph=False) for name in names))
        return [delayed(partial(_series_part, names, reading, k, numbering))(*piece) for k, piece in enumerate(pieces)]

    return Distributed(head, parts, numbering)


def from_arrays(columns: Mapping[str, Any], table: Source | None, reading: Reading) -> Source:
    """Line up Dask arrays or series, and any ordinary arrays among them."""
    if table:
        raise DataError(
            "Dask arrays cannot be mixed with `data`. Make them columns of one Dask frame, and pass their names."
        )
    series = [column for column in columns.values() if library(column) == "dask" and hasattr(column, "index")]
    if len(series) == len(columns):
        return _from_series(columns, reading)
    labelled = [column for column in columns.values() if library(column) != "dask" and row_labels(column) is not None]
    if series and len(series) + len(labelled) > 1:
        raise DataError(f"Dask series are mixed with other kinds of column, {_UNCLEAR_PAIRS}")
    array, delayed = require("dask.array", "dask"), require("dask", "dask").delayed
    arrays = {
        name: c.to_dask_array(lengths=True) if hasattr(c, "to_dask_array") else array.asarray(c)
        for name, c in columns.items()
    }
    arrays = {name: c.copy().compute_chunk_sizes() if np.isnan(c.size) else c for name, c in arrays.items()}
    if len({c.shape for c in arrays.values()}) > 1 or any(c.ndim != 1 for c in arrays.values()):
        raise DataError(
            "The columns must have the same length, but their shapes are "
            f"{', '.join(f'`{n}` {c.shape}' for n, c in arrays.items())}."
        )
    chunks = max((c.chunks for c in arrays.values()), key=lambda chunks: len(chunks[0]))
    head = numbered({name: np.zeros(0, c.dtype) for name, c in arrays.items()}, reading, 0, Numbering())

    def parts(numeric: Sequence[str], labels: Sequence[str]) -> list[Any]:
        names = list(dict.fromkeys([*numeric, *labels]))
        blocks = zip(*(arrays[name].rechunk(chunks).to_delayed() for name in names))
        return [
            delayed(partial(_array_part, names, reading, int(first)))(*block)
            for first, block in zip(np.cumsum([0, *chunks[0]]), blocks)
        ]

    return Distributed(head, parts, Numbering())
