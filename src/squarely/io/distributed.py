"""Sources whose rows are spread over Dask workers. Each worker sends back only its results, merged in a tree.

The tasks are pure, so Dask may run one again after losing a worker, and no row is lost or counted twice.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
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
from squarely.table.source import Batch, Combine, Job, Names, Source, View

T = TypeVar("T")

_FAN_IN = 8
_HEAD_ROWS = 1000
_UNCLEAR_PAIRS = "so it is unclear which values pair up. Make them columns of one Dask frame, and pass their names."


def _all_batches(numeric: Names, labels: Names, part: Source) -> list[Batch]:
    return list(part.batches(numeric, labels))


def _first_time(name: str, batch: Batch) -> int | None:
    return earliest(values) if (values := batch.sifted().columns[name]).dtype.kind == "M" else None


def _least(times: list[int | None]) -> int | None:
    return min((time for time in times if time is not None), default=None)


def _merged(combine: Combine[T], *results: T) -> T:
    return combine(list(results))


def _delayed(function: Callable[..., Any]) -> Any:
    return require("dask", "dask").delayed(function)


class Distributed(View):
    """`parts` gives a source, or a delayed one, for each piece of the table. `head` shows what the columns hold."""

    def __init__(self, head: Source, parts: Callable[[Names, Names], list[Any]], address: str | None = None) -> None:
        super().__init__(head)
        self._parts, self._address = parts, address

    def index(self) -> None:
        return None  # The head has the index and the notes of its own rows alone.

    def notes(self) -> list[str]:
        return []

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

    def _tree(self, on_part: Callable[[Source], T], combine: Combine[T], numeric: Names, labels: Names) -> T:
        tasks = [_delayed(on_part)(part) for part in self._parts(numeric, labels)]
        while len(tasks) > 1:
            merge = _delayed(partial(_merged, combine))
            tasks = [merge(*tasks[k : k + _FAN_IN]) for k in range(0, len(tasks), _FAN_IN)]
        return self._compute(tasks[0])

    def reduce(self, job: Job[T], combine: Combine[T], numeric: Names, labels: Names = ()) -> T:
        return self._tree(methodcaller("reduce", job, combine, numeric, labels), combine, numeric, labels)

    def reduce_rows(
        self, job: Callable[[Rows], T], combine: Combine[T], numeric: Names, labels: Names, clocks: Mapping[str, Clock]
    ) -> T:
        on_part = methodcaller("reduce_rows", job, combine, numeric, labels, clocks)
        return self._tree(on_part, partial(_on_copies, combine), numeric, labels)

    def batches(self, numeric: Sequence[str], labels: Sequence[str] = ()) -> Iterator[Batch]:
        """Bring the rows here, a part at a time, for the methods that need them all."""
        for part in self._parts(numeric, labels):
            yield from self._compute(_delayed(partial(_all_batches, numeric, labels))(part))

    def clock(self, name: str, per: str | None, *, thorough: bool, keys: Names = (), dated: bool = False) -> Clock:
        clock = self.table.clock(name, per, thorough=False, keys=keys, dated=dated)
        if clock.origin is None:
            return clock
        return clock._replace(origin=self.reduce(partial(_first_time, name), _least, [name]) or 0)


def _on_copies(combine: Combine[T], results: list[T]) -> T:
    """Dask may run a task again, so none may change its inputs."""
    return combine(deepcopy(results))


def _part(names: Names | None, reading: Reading, first: int, numbering: Numbering, *pieces: Any) -> Source:
    """Wrap a piece of each named column or, with no names, one piece of a frame."""
    return numbered(pieces[0] if names is None else dict(zip(names, pieces)), reading, first, numbering)


def _in_pieces(head: Source, firsts: Sequence[int], data: Any, cut: Callable[[Any], Any]) -> Distributed:
    """Open a Dask frame, or a dict of Dask columns. `cut` gives the delayed pieces, whose rows count from `firsts`."""

    def parts(numeric: Names, labels: Names) -> list[Any]:
        names = list(dict.fromkeys([*numeric, *labels]))
        is_frame = not isinstance(data, Mapping)
        if is_frame:
            own = {str(name): name for name in data.columns}
            wholes = [data[[own[name] for name in names]]]
        else:
            wholes = [data[name] for name in names]
        return [
            _delayed(partial(_part, None if is_frame else names, head.reading, first, head.numbering))(*pieces)
            for first, pieces in zip(firsts, zip(*map(cut, wholes)))
        ]

    return Distributed(head, parts)


def _first_rows(data: Any) -> Any:
    """Return a Dask frame or series with no rows; or, if it holds text, with enough to show what that is."""
    dtypes = data.dtypes if data.ndim == 2 else [data.dtype]
    if all(dtype.kind in "fiubmM" for dtype in dtypes):
        return data._meta
    heads = (partition.map_partitions(methodcaller("head", _HEAD_ROWS)).compute() for partition in data.partitions)
    return next((head for head in heads if len(head)), data._meta)


def _partitioned(data: Any, first_rows: Any, count: int, reading: Reading) -> Distributed:
    """Open a frame or some series in `count` partitions. Each checks that its series' indexes agree."""
    head = numbered(first_rows, reading, 0, Numbering("row", tuple(f"partition {k}" for k in range(count))))
    head.frame_kind = "pandas"
    cut = methodcaller("to_delayed", optimize_graph=not isinstance(data, Mapping))
    return _in_pieces(head, range(0, count * FILE_STEP, FILE_STEP), data, cut)


def open_source(data: Any, scheduler: str | None, reading: Reading) -> Source:
    """Open files that a scheduler's workers will read, or a Dask frame."""
    require("dask", "dask")
    if scheduler:
        files = Files(expand(data), reading)
        return Distributed(files, lambda numeric, _: files.members(numeric), scheduler)
    if not hasattr(data, "columns"):
        raise DataError("`data` must be a Dask frame. Pass Dask arrays as x and y.")
    return _partitioned(data, _first_rows(data), data.npartitions, reading)


def from_arrays(columns: Mapping[str, Any], table: Source | None, reading: Reading) -> Source:
    """Line up Dask arrays or series, and any ordinary arrays among them."""
    if table:
        raise DataError(
            "Dask arrays cannot be mixed with `data`. Make them columns of one Dask frame, and pass their names."
        )
    series = [column for column in columns.values() if library(column) == "dask" and hasattr(column, "index")]
    if len(series) == len(columns):
        if len({column.npartitions for column in series}) > 1:
            raise DataError(f"The Dask series are partitioned differently, {_UNCLEAR_PAIRS}")
        first_rows = {name: _first_rows(column) for name, column in columns.items()}
        return _partitioned(columns, first_rows, series[0].npartitions, reading)
    labelled = [column for column in columns.values() if library(column) != "dask" and row_labels(column) is not None]
    if series and len(series) + len(labelled) > 1:
        raise DataError(f"Dask series are mixed with other kinds of column, {_UNCLEAR_PAIRS}")
    array = require("dask.array", "dask")
    arrays = {
        name: c.to_dask_array(lengths=True) if hasattr(c, "to_dask_array") else array.asarray(c)
        for name, c in columns.items()
    }
    arrays = {name: c.copy().compute_chunk_sizes() if np.isnan(c.size) else c for name, c in arrays.items()}
    if len({c.shape for c in arrays.values()}) > 1 or any(c.ndim != 1 for c in arrays.values()):
        shapes = ", ".join(f"`{name}` {column.shape}" for name, column in arrays.items())
        raise DataError(f"The columns must have the same length, but their shapes are {shapes}.")
    chunks = max((c.chunks for c in arrays.values()), key=lambda chunks: len(chunks[0]))
    head = numbered({name: np.zeros(0, c.dtype) for name, c in arrays.items()}, reading, 0, Numbering())
    return _in_pieces(head, np.cumsum([0, *chunks[0]]).tolist(), arrays, lambda c: c.rechunk(chunks).to_delayed())
