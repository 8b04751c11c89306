"""Writing files: whole or not at all, and never over an input."""

import contextlib
import datetime as dt
import gzip
import io
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

from squarely.errors import DataError
from squarely.table.clock import UNITS
from squarely.table.lazy_polars import DataFrame, Series, pl

_SHEET_ROWS = 2**20
_ROWS_AT_ONCE = 500_000  # as text, which bounds the memory that writing takes
_FIRST_SHEET_DAY = dt.date(1900, 3, 1)  # Before it, spreadsheets disagree with the calendar and with each other.
_HOUR = UNITS["hour"]
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, ".parquet", ".arrow", ".feather", ".jsonl", ".ndjson", ".xlsx")


def check_output(path: Any, inputs: Sequence[str]) -> None:
    name = os.path.expanduser(path)
    if os.path.exists(name) and any(os.path.exists(each) and os.path.samefile(name, each) for each in inputs):
        raise DataError(f"{name} is an input, and writing would destroy it. Choose another name.")
    if os.path.exists(name) and not os.path.isfile(name):
        raise DataError(f"Cannot write {name}: it is a folder or a device. Name a file.")
    if not os.path.isdir(os.path.dirname(os.path.realpath(name))):
        raise DataError(f"Cannot write {name}: its folder does not exist.")


@contextlib.contextmanager
def atomic(path: Any, inputs: Sequence[str]) -> Iterator[Any]:
    """Write beside the target, and move the file into place only when it is complete."""
    check_output(path, inputs)
    target = Path(os.path.realpath(os.path.expanduser(path)))
    draft = target.with_name(f".squarely-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            is_zipped = os.fspath(path).endswith(".gz")
            with gzip.GzipFile("", "wb", 6, stream, 0) if is_zipped else contextlib.nullcontext(stream) as contents:
                yield contents
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise DataError(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def table_suffix(path: Any) -> str:
    suffix = Path(os.fspath(path).removesuffix(".gz")).suffix.lower()
    if suffix not in TABLE_SUFFIXES:
        raise DataError(f"A table is written as {', '.join(TABLE_SUFFIXES)}, but the name given is {os.fspath(path)}.")
    return suffix


def _inert(cells: Series) -> Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = cells.str.contains(r"^\s*[=+\-@]|^[\t\r]") & cells.cast(float, strict=False).is_null() & (cells != "-")
    return ("'" + cells).zip_with(risky.fill_null(False), cells).alias(cells.name)


def _flat(column: Series) -> Series:
    """Write lists, records and bytes as JSON text."""
    if not (column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object)):
        return column
    return pl.Series(column.name, [v if v is None else json.dumps(v, default=str) for v in column.to_list()], pl.String)


def _elapsed(column: Series) -> Series:
    """Write durations as hours:minutes:seconds, which is how they are read."""
    nanoseconds = column.dt.total_nanoseconds()
    hours, rest = nanoseconds.abs() // _HOUR, (nanoseconds.abs() % _HOUR).cast(pl.Time).dt.to_string(":%M:%S%.f")
    return ((nanoseconds < 0).replace_strict({True: "-", False: ""}) + hours.cast(str) + rest).alias(column.name)


def _for_sheet(column: Series) -> Series:
    """Write as text what a cell's float would spoil: a time's zone, an early date, and a long whole number."""
    if getattr(column.dtype, "time_zone", None):
        return column.dt.to_string("%F %T%.f%:z")
    if column.dtype in (pl.Date, pl.Datetime) and (column.cast(pl.Date) < _FIRST_SHEET_DAY).any():
        return column.dt.to_string("%F" if column.dtype == pl.Date else "%F %T%.f")
    if column.dtype.is_integer() and (column.cast(float).abs() >= 1e15).any():
        return column.cast(str)
    return column.fill_nan(None) if column.dtype.is_float() else column


def _for_csv(column: Series) -> Series:
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return _inert(column.cast(str))
    if column.dtype == pl.Duration:
        return _elapsed(column)
    return column.fill_nan(None) if column.dtype.is_float() else column


@contextlib.contextmanager
def _workbook(stream: IO[bytes], options: dict[str, Any]) -> Iterator[Any]:
    """Open a workbook that keeps its rows in temporary files, and fails as a file does if those cannot be written."""
    import xlsxwriter

    with tempfile.TemporaryDirectory() as folder:
        yield (book := xlsxwriter.Workbook(stream, options | {"constant_memory": True, "tmpdir": folder}))
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None


def _write_workbook(frame: DataFrame, stream: IO[bytes]) -> None:
    if len(frame) >= _SHEET_ROWS:
        raise DataError(
            f"The table has {len(frame):,} rows, and a worksheet holds {_SHEET_ROWS - 1:,}. Write CSV or Parquet."
        )
    options = {"strings_to_formulas": False, "strings_to_urls": False, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with _workbook(stream, options) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))  # Even {=1+1} stays text.
        sheet.add_write_handler(
            float,
            lambda sheet, row, j, value, *_: None if value - value == 0 else sheet.write_string(row, j, str(value)),
        )
        for kind, code in ((dt.time, "hh:mm:ss"), (dt.timedelta, "[h]:mm:ss")):
            style = book.add_format({"num_format": code})
            sheet.add_write_handler(
                kind, lambda sheet, i, j, time, *_, style=style: sheet.write_datetime(i, j, time, style)
            )
        sheet.set_column(0, frame.width - 1, 18)
        for k, row in enumerate([frame.columns, *frame.select(map(_for_sheet, map(_flat, frame))).iter_rows()]):
            sheet.write_row(k, 0, row)


def write_table(frame: DataFrame, path: Any, inputs: Sequence[str]) -> None:
    """Write a Polars frame in the format that the name's suffix implies."""
    suffix = table_suffix(path)
    with atomic(path, inputs) as stream:
        if suffix in TEXT_SUFFIXES:
            separator = "\t" if suffix == ".tsv" else ","
            safe = pl.DataFrame(dict(zip(_inert(pl.Series(frame.columns)), map(_for_csv, map(_flat, frame)))))
            for start in range(0, max(len(safe), 1), _ROWS_AT_ONCE):
                rows = safe.slice(start, _ROWS_AT_ONCE)
                stream.write(rows.write_csv(separator=separator, include_header=not start).encode())
        elif suffix in (".jsonl", ".ndjson"):
            stream.write(frame.write_ndjson().encode())
        else:  # These libraries would hide a full disk behind errors of their own.
            writers: dict[str, Any] = {".xlsx": partial(_write_workbook, frame), ".parquet": frame.write_parquet}
            writers.get(suffix, frame.write_ipc)(packed := io.BytesIO())
            stream.write(packed.getbuffer())
