"""Tables already in memory: lists, arrays, series and frames."""

import datetime as dt
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np

from squarely.data.cells import Style
from squarely.data.numbers import is_real
from squarely.data.rows import Numbering
from squarely.data.source import Batch, Source, piece_count, unique_names
from squarely.data.text_columns import Reading, TextColumn, judge
from squarely.errors import DataError
from squarely.kernels.lanes import Array
from squarely.kernels.threads import in_parallel, spans

T = TypeVar("T")

# Up to this many rows, a fit keeps its own copy, so later edits to the caller's arrays cannot touch it.
COPIED_ROWS = 10_000
_NO_READING = Reading()


def library(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def is_frame(value: Any) -> bool:
    return (
        (hasattr(value, "columns") and getattr(value, "ndim", 2) == 2)
        or isinstance(value, Mapping)
        or bool(getattr(getattr(value, "dtype", None), "names", None))
    )


def frame_columns(frame: Any) -> dict[str, Any]:
    """Return a frame's columns by name, sharing their memory."""
    if isinstance(frame, Mapping):
        pairs = list(frame.items())
    elif isinstance(frame, np.ndarray) and frame.dtype.names:
        pairs = [(name, frame[name]) for name in frame.dtype.names]
    elif hasattr(frame, "iloc"):
        pairs = list(frame.items())
    elif library(frame) == "polars" and hasattr(frame, "get_columns"):
        return {series.name: series for series in frame.get_columns()}
    else:
        import narwhals

        try:
            other = narwhals.from_native(frame)
        except TypeError:
            raise DataError(
                f"`data` must be a path, a dict of columns or a data frame, not a {type(frame).__name__}."
            ) from None
        if library(frame) == "pyarrow":
            return dict(zip(unique_names(frame.column_names), frame.columns))
        return frame_columns((other.collect() if isinstance(other, narwhals.LazyFrame) else other).to_polars())
    return dict(zip(unique_names([str(name) for name, _ in pairs]), (column for _, column in pairs)))


def _from_pandas(series: Any) -> Any:
    """Return an array, or a Polars series where only that can carry a zone or labels."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return series.to_numpy()
    if dtype.name.startswith("period"):
        return series.array.to_timestamp().to_numpy()
    if zone := getattr(dtype, "tz", None):
        import polars as pl

        instants = pl.Series(series.array.tz_convert(None).as_unit("ns").to_numpy()).dt.replace_time_zone("UTC")
        return instants.dt.convert_time_zone(zone.key) if hasattr(zone, "key") else instants
    if hasattr(dtype, "pyarrow_dtype") or getattr(dtype, "storage", None) == "pyarrow":
        return _normalise(series.array.__arrow_array__(), "")
    if dtype.kind in "iufb" and hasattr(dtype, "numpy_dtype"):
        return np.ma.array(series.to_numpy(dtype.numpy_dtype, na_value=0), mask=np.asarray(series.isna()))
    if dtype.name == "category" and dtype.categories.dtype.kind not in "iufbmM":
        import polars as pl

        levels, codes = [str(level) for level in dtype.categories], pl.Series(series.array.codes)
        return pl.Series(levels, dtype=pl.Enum(levels)).gather(codes.set(codes < 0, None))
    return np.where(np.asarray(series.isna()), None, series.to_numpy(object))


def _normalise(column: Any, name: str) -> Any:
    """Return a 1-D NumPy array or a Polars series."""
    if type(column) is not np.ndarray:
        kind = library(column)
        if kind == "polars" and hasattr(column, "n_chunks") and not is_frame(column):
            return column
        if kind == "pyarrow" and not is_frame(column):
            import polars as pl

            return pl.from_arrow(column, rechunk=False)
        if kind == "pandas" and getattr(column, "ndim", 0) == 1 and hasattr(column, "array"):
            return _normalise(_from_pandas(column), name)
        if not isinstance(column, np.ma.MaskedArray):
            column = _to_array(column, name)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        raise DataError(f"`{name}` must be one column of values, but its shape is {column.shape}.")
    if isinstance(column, np.ma.MaskedArray) and column.dtype.kind in "mMO":
        return column.filled(column.dtype.type("NaT")) if column.dtype != object else np.array(column.tolist(), object)
    return column.copy() if len(column) <= COPIED_ROWS else column


def _to_array(values: Any, name: str) -> Array:
    if isinstance(values, set | frozenset):
        raise DataError(f"`{name}` is a set, which has no order. Pass a list or an array.")
    if hasattr(values, "__iter__") and not hasattr(values, "__array__") and not isinstance(values, Sequence):
        values = list(values)
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"`{name}` holds rows of unequal lengths. Give every row the same number of values.") from None
    mixed = array.dtype.kind == "U" or (
        array.dtype == np.float64 and array.size and np.fmax.reduce(np.abs(array), None) >= 2.0**53
    )
    return np.array(values, object) if mixed and isinstance(values, list | tuple) else array


def _from_objects(values: Array, name: str) -> Any:
    """Sort Python objects into numbers, times or text."""
    items = [
        None if type(v).__name__ in ("NAType", "NaTType", "MaskedConstant") or v != v else v for v in values.tolist()
    ]
    present = [item for item in items if item is not None]
    if all(map(is_real, present)):
        return np.array(items, object)
    import polars as pl

    if all(isinstance(item, dt.timedelta | np.timedelta64) for item in present):
        return np.array(items, "m8[us]")
    if not all(isinstance(item, str | dt.date | dt.time | np.datetime64) or is_real(item) for item in present):
        row, odd = next(
            (i, v) for i, v in enumerate(items) if not (v is None or isinstance(v, str | dt.date) or is_real(v))
        )
        raise DataError(f"`{name}` must hold real numbers, but row {row} is {odd!r:.60} ({type(odd).__name__}).")
    return pl.Series(
        [None if v is None else v.isoformat() if hasattr(v, "isoformat") else str(v) for v in items], dtype=pl.String
    )


def series_to_array(series: Any, name: str) -> Array:
    """Return a Polars series of numbers or times as an array: a view where it can be."""
    import polars as pl

    dtype = series.dtype
    if dtype == pl.Time:
        return series.cast(pl.Duration("ns")).to_numpy()
    if dtype.is_decimal() or dtype == pl.Null:
        return series.cast(pl.String).cast(pl.Float64).to_numpy()
    if dtype in (pl.Int128, pl.UInt128):
        return np.array(series.to_list(), object)
    if (dtype.is_integer() or dtype == pl.Boolean) and series.has_nulls():
        return np.ma.array(series.fill_null(strategy="zero").to_numpy(), mask=series.is_null().to_numpy())
    if not (dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean):
        raise DataError(f"`{name}` must hold real numbers or dates, but its type is {dtype}.")
    return series.to_numpy()


def to_labels(column: Any) -> Any:
    """Return any column as a Polars series in which everything missing is null."""
    import polars as pl

    if isinstance(column, np.ndarray):
        if column.dtype.kind in "OS" or isinstance(column, np.ma.MaskedArray):
            items = [None if type(v).__name__ == "NAType" or v != v else v for v in column.tolist()]
            column = pl.Series(items, strict=False)
        else:
            coarse = column.dtype.kind in "mM" and np.datetime_data(column.dtype)[0] not in ("ms", "us", "ns")
            column = pl.Series(column.astype(f"{column.dtype.kind}8[us]") if coarse else column)
    return column.fill_nan(None) if column.dtype.is_float() else column


def _is_text(series: Any) -> bool:
    return str(series.dtype).startswith(("String", "Categorical", "Enum"))


class Memory(Source):
    """Named columns in memory. A column is looked at only when it is used, and a large one is never copied whole."""

    def __init__(self, columns: Mapping[str, Any], reading: Reading = _NO_READING, frame_kind: str = "polars") -> None:
        self.names, self.frame_kind = list(columns), frame_kind
        self.columns, self._reading = dict(columns), reading
        self.first_number: range | Array | int = 0
        self._ready: dict[str, Any] = {}
        self._zones: dict[str, str | None] = {}

    def normal(self, name: str) -> Any:
        """Return a column as a 1-D NumPy array or a Polars series."""
        return _normalise(self.columns[name], name)

    def _text(self, name: str) -> tuple[Any, TextColumn | None]:
        """Return a column in normal form and, if it is text, a judgement of it."""
        if name not in self._ready:
            column, judged = self.normal(name), None
            if isinstance(column, np.ndarray) and column.dtype.kind in "OUST":
                column = _from_objects(column.astype(str) if column.dtype.kind == "S" else column, name)
            if not isinstance(column, np.ndarray) and _is_text(column):
                sample = [cell.strip() for cell in column.drop_nulls().head(1000).cast(str)]
                judged = judge([name], [sample], self._reading, Style())[0]
            self._ready[name] = column, judged
        return self._ready[name]

    def _numeric(self, name: str) -> Any:
        column, judged = self._text(name)
        if judged:
            numbers = self._numbers(len(column))
            column, sign = judged.parse(column.cast(str), lambda i: f"`{name}` in {self.numbering(numbers[i])}")
            self._zones[name] = sign if judged.holds_times else None
        elif isinstance(column, np.ndarray) and column.dtype.kind not in "fiubOmM":
            what = "complex numbers" if column.dtype.kind == "c" else f"values of type {column.dtype}"
            raise DataError(f"`{name}` holds {what}, but must hold real numbers. Fit one real quantity at a time.")
        return column

    def _numbers(self, length: int) -> range | Array:
        first = self.first_number
        return range(first, first + length) if isinstance(first, int) else first

    def share_of_values(self, name: str) -> float:
        try:
            column, judged = self._text(name)
        except DataError:
            return 0.0
        if judged:
            return judged.share if str(column.dtype) == "String" else 0.0
        return float(isinstance(column, np.ndarray) or not column.dtype.is_nested())

    def holds_times(self, name: str) -> bool:
        column, judged = self._text(name)
        if judged:
            return judged.holds_times
        return column.dtype.kind in "mM" if isinstance(column, np.ndarray) else column.dtype.is_temporal()

    def zone(self, name: str) -> str | None:
        return self._zones.get(name) or getattr(self._text(name)[0].dtype, "time_zone", None)

    def _gather(self, numeric: Sequence[str], labels: Sequence[str]) -> tuple[Callable[[slice], Batch], list[slice]]:
        """Return a function that reads a slice of the columns, and the slices to read."""
        columns = {name: self._numeric(name) for name in numeric}
        series = {name: to_labels(self.normal(name)) for name in labels}
        length = self.length = self._common_length(columns | series)
        numbers = self._numbers(length)

        def read(span: slice) -> Batch:
            arrays = {
                n: c[span] if isinstance(c, np.ndarray) else series_to_array(c[span], n) for n, c in columns.items()
            }
            return Batch(arrays, {name: s[span] for name, s in series.items()}, numbers[span], self.numbering)

        pieces = piece_count(length, len(numeric))
        if pieces == 1:
            return read, [slice(0, length)]
        # Cutting where a Polars column's chunks end lets each piece be a view.
        ends = {end for c in columns.values() if hasattr(c, "chunk_lengths") for end in accumulate(c.chunk_lengths())}
        edges = sorted({0, length} | ends) if len(ends) * 30_000 < length else [0, length]
        cuts = [(a, spans(b - a, -(-pieces * (b - a) // length))) for a, b in pairwise(edges)]
        return read, [slice(a + span.start, a + span.stop) for a, parts in cuts for span in parts]

    def changeable(self, names: Sequence[str]) -> list[Array]:
        """Return those of the columns that are, or may be views of, the caller's own NumPy arrays."""
        columns = [self._ready[name][0] if name in self._ready else self.columns[name] for name in names]
        return [column for column in columns if isinstance(column, np.ndarray)]

    def _common_length(self, columns: Mapping[str, Any]) -> int:
        """Check that the columns' values pair up, and return how many there are."""
        first, length, indexed = "", 0, None
        for name, column in columns.items():
            if not first:
                first, length = name, len(column)
            elif len(column) != length:
                raise DataError(
                    f"The columns must have the same length, but `{first}` has {length}, `{name}` has "
                    f"{len(column)} values."
                )
            if not hasattr(self.columns[name], "iloc"):
                continue
            indexed = indexed or name
            if not self.columns[name].index.equals(self.columns[indexed].index):
                raise DataError(
                    f"The pandas indexes of `{indexed}` and `{name}` differ, so it is unclear which values pair up. "
                    "Put them in one DataFrame to pair by label, or pass .to_numpy() to pair by position."
                )
        return length

    def batches(self, numeric: Sequence[str], labels: Sequence[str] = ()) -> Iterator[Batch]:
        read, pieces = self._gather(numeric, labels)
        yield read(slice(0, pieces[-1].stop))

    def reduce(
        self,
        job: Callable[[Batch], T],
        combine: Callable[[list[T]], T],
        numeric: Sequence[str],
        labels: Sequence[str] = (),
    ) -> T:
        read, pieces = self._gather(numeric, labels)
        return job(read(pieces[0])) if len(pieces) == 1 else combine(in_parallel(lambda span: job(read(span)), pieces))


def numbered(frame: Any, reading: Reading, first: range | Array | int, numbering: Numbering) -> Memory:
    """Wrap part of a larger table, so that its rows keep their numbers."""
    part = Memory(frame_columns(frame), reading)
    part.first_number, part.numbering = first, numbering
    return part
