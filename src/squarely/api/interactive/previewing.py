"""How a table and a model are read, before anything is fitted."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple

from squarely.api.arguments import Arguments
from squarely.api.options import Options
from squarely.api.request import make_request
from squarely.errors import DataError
from squarely.io.blob import Blob
from squarely.io.text.chunks import TextFile
from squarely.models.model import Indexed, Model
from squarely.table.source import Column, Source

if TYPE_CHECKING:
    import polars as pl

_OPENING = 2**14  # bytes of a text file that are shown as they are
_EITHER_MARK = re.compile(r"(?<![\d.,])[1-9]\d{0,2}[.,]\d{3}(?![\d.,])")  # a decimal mark, or one of thousands
_EITHER_ORDER = re.compile(r"\s*(\d\d?)[-/.](\d\d?)[-/.]\d\d")  # of day, month and year


class Preview(NamedTuple):
    kinds: dict[str, str]  # of each column: "numbers", "times", "labels" or "empty"
    cells: list[list[str]]  # of the first rows, as they are written
    numbers: list[int]  # of those rows, as `exclude` takes them
    is_whole: bool  # whether those are all the rows
    length: int
    notes: list[str]  # on what was inferred
    x: str | None  # the columns that a fit would take; where it would ask, the first two that it could
    y: str | None
    settled: dict[str, str]  # of a whole table: the options of reading that some cells settle for the others


class Parameters(NamedTuple):
    names: Sequence[str]  # without their indexes
    takes_starts: bool


def _kind(column: Column) -> str:
    return "empty" if column.share < 0 else "labels" if column.is_factor else "times" if column.times else "numbers"


def _duration(value: timedelta) -> str:
    minutes, seconds = divmod(abs(value), timedelta(minutes=1))
    clock = f"{minutes // 60}:{minutes % 60:02}:{seconds.total_seconds():09.6f}".removesuffix(".000000")
    return f"-{clock}" if value < timedelta() else clock


def _written(cells: "pl.Series") -> list[str]:
    """Write cells so that they read back as the same values."""
    import polars as pl

    if cells.dtype == pl.Duration:
        return ["" if value is None else _duration(value) for value in cells]
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        return ["" if value is None else str(value) for value in cells.to_list()]
    return (cells.cast(float) if cells.dtype == pl.Float32 else cells).cast(str).fill_null("").to_list()


def _order(source: Source, name: str, cells: Sequence[str]) -> str:
    """Find which order of day, month and year a column of dates was read in."""
    dates = [date for batch in source.batches([name]) for date in batch.columns[name].astype("M8[D]").tolist()]
    written = [(found, date) for found, date in zip(map(_EITHER_ORDER.match, cells), dates) if found and date]
    if all((int(found[1]), int(found[2])) == (date.day, date.month) for found, date in written):
        return "dmy"
    return "mdy" if all((int(found[1]), int(found[2])) == (date.month, date.day) for found, date in written) else "ymd"


def _settled(source: Source, kinds: Mapping[str, str], columns: Mapping[str, Sequence[str]]) -> dict[str, str]:
    settled: dict[str, str] = {}
    for name, cells in columns.items():
        if kinds[name] == "numbers" and any(map(_EITHER_MARK.search, cells)):
            _, mark = source.dialect() or ("", ".")
            settled |= {"decimal": mark} if mark else {}
        elif kinds[name] == "times" and any(map(_EITHER_ORDER.match, cells)) and not source.reading.dates:
            with suppress(DataError):
                settled["dates"] = _order(source, name, cells)
    return settled


def _roles(
    arguments: Arguments, kinds: Mapping[str, str], columns: Mapping[str, Sequence[str]]
) -> tuple[str | None, str | None]:
    """Where a fit would ask, pass over a column that is constant, or that is empty wherever x is not."""
    with suppress(DataError):
        xs, y = arguments.roles()
        return xs[0], y
    usable = [name for name in arguments.usable_columns() if name not in (*arguments.xs, arguments.y)]
    usable.sort(key=lambda name: (len(set(columns.get(name, ()))) == 1, kinds.get(name) != "times"))
    x = next(iter([*arguments.xs, *usable]), None)
    ys = [name for name in usable if name != x and kinds.get(name) != "times"]
    beside_x = [name for name in ys if any(map(all, zip(columns.get(str(x), ()), columns.get(name, ()))))]
    return x, next(filter(None, [arguments.y, *beside_x, *ys]), None)


def preview(options: Options, most_rows: int, most_columns: int) -> Preview:
    """Read the first rows of the first columns. The options are `data`, those of reading, and any x and y."""
    arguments = Arguments(options, {})
    source = arguments.source
    kinds = {name: _kind(source.describe(name)) for name in source.names}
    shown, batches = source.names[:most_columns], source.batches([], source.names[:most_columns])
    batch = next(batches)
    length = len(batch.numbers) + sum(len(each.numbers) for each in batches)
    batch = batch.part(slice(most_rows))
    columns = {name: _written(batch.labels[name]) for name in shown}
    x, y = _roles(arguments, kinds, columns)
    return Preview(
        kinds=kinds,
        cells=list(map(list, zip(*columns.values()))),
        numbers=list(map(int, batch.numbers)),
        is_whole=length <= most_rows,
        length=length,
        notes=source.notes(),
        x=x,
        y=y,
        settled=_settled(source, kinds, columns) if length <= most_rows else {},
    )


def parameters_of(model: Model) -> Parameters:
    plain = model.body.template if isinstance(model.body, Indexed) else model
    return Parameters(plain.names, takes_starts=not plain.terms)


def parameters_asked(options: Options) -> Parameters:
    return parameters_of(make_request(options).problem.model)


def opening_lines(path: str) -> list[str]:
    """Return the first lines of a text file, and nothing for any other."""
    with suppress(DataError, StopIteration):
        blob = Blob(path, path)
        lines = next(TextFile(blob).chunks(_OPENING)).texts().read().splitlines()
        return [] if any("\0" in line for line in lines) else lines
    return []
