"""How a table is read, before anything is fitted."""

from contextlib import suppress
from typing import NamedTuple

from squarely.api.arguments import Arguments
from squarely.api.options import Options
from squarely.errors import DataError
from squarely.io.blob import Blob
from squarely.io.text.chunks import TextFile
from squarely.table.source import Column

_OPENING = 2**14  # bytes of a text file that are shown as they are


class Preview(NamedTuple):
    kinds: dict[str, str]  # of each column: "numbers", "times", "labels" or "empty"
    cells: list[list[str]]  # of the first rows, as they are written
    numbers: list[int]  # of those rows, as `exclude` takes them
    is_whole: bool  # whether those are all the rows
    length: int
    notes: list[str]  # on what was inferred
    x: str | None  # the columns that a fit would take; where it would ask, the first two that it could
    y: str | None


def _kind(column: Column) -> str:
    return "empty" if column.share < 0 else "labels" if column.is_factor else "times" if column.times else "numbers"


def _roles(arguments: Arguments, kinds: dict[str, str]) -> tuple[str | None, str | None]:
    with suppress(DataError):
        xs, y = arguments.roles()
        return xs[0], y
    usable = [name for name in arguments.usable_columns() if name not in (*arguments.xs, arguments.y)]
    usable.sort(key=lambda name: kinds.get(name) != "times")
    x = next(iter([*arguments.xs, *usable]), None)
    return x, arguments.y or next((name for name in usable if name != x and kinds.get(name) != "times"), None)


def preview(options: Options, most_rows: int, most_columns: int) -> Preview:
    """Read the first rows of the first columns. The options are `data`, those of reading, and any x and y."""
    arguments = Arguments(options, {})
    source = arguments.source
    kinds = {name: _kind(source.describe(name)) for name in source.names}
    shown, batches = source.names[:most_columns], source.batches([], source.names[:most_columns])
    batch = next(batches)
    length = len(batch.numbers) + sum(len(each.numbers) for each in batches)
    batch = batch.part(slice(most_rows))
    columns = [batch.labels[name].cast(str).fill_null("").to_list() for name in shown]
    x, y = _roles(arguments, kinds)
    return Preview(
        kinds=kinds,
        cells=list(map(list, zip(*columns))),
        numbers=list(map(int, batch.numbers)),
        is_whole=length <= most_rows,
        length=length,
        notes=source.notes(),
        x=x,
        y=y,
    )


def opening_lines(path: str) -> list[str]:
    """Return the first lines of a text file, and nothing for any other."""
    with suppress(DataError, StopIteration):
        blob = Blob(path, path)
        lines = next(TextFile(blob).chunks(_OPENING)).texts().read().splitlines()
        return [] if any("\0" in line for line in lines) else lines
    return []
