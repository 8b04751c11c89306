"""Paths, globs and streams to a source."""

import glob
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import IO, Any, NamedTuple

from squarely.data.blob import Blob
from squarely.data.forking import need_polars_threads
from squarely.data.rows import FILE_STEP, Numbering
from squarely.data.source import Batch, Source
from squarely.data.text_columns import Reading
from squarely.errors import DataError


def is_file(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(item, str | os.PathLike) for item in value)
    return isinstance(value, str | os.PathLike) or hasattr(value, "readline")


def expand(data: Any) -> list[str]:
    """List the files that paths and globs name. A file that exists wins over reading its name as a glob."""
    paths = []
    for item in data if isinstance(data, list | tuple) else [data]:
        path = os.path.expanduser(os.fspath(item))
        found = (
            [path]
            if path == "-" or os.path.exists(path)
            else sorted(filter(os.path.isfile, glob.glob(path, recursive=True)))
        )
        if not found:
            raise DataError(
                f"There is no file {'matching ' * bool(set(path) & set('*?'))}{path}. Check the name and the folder."
            )
        paths += found
    return list({os.path.realpath(path): path for path in paths}.values())  # Overlapping globs count no row twice.


def open_file(origin: str | IO[Any], reading: Reading) -> Source:
    """Open one file by what its first bytes say it is."""
    need_polars_threads()
    if origin == "-":
        blob = Blob(sys.stdin.buffer, "standard input")
    else:
        blob = Blob(origin, origin if isinstance(origin, str) else str(getattr(origin, "name", "the stream")))
    start = blob.head(4096)
    if not start.strip() and len(start) < 4096:
        raise DataError(f"There is no data: {blob.name} is empty.")
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from squarely.data.workbook import Worksheet

        return Worksheet(blob, reading)
    if reading.sheet is not None:
        raise DataError(f"`sheet` is for workbooks, and {blob.name} is not one.")
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip()
    for magic, form in (
        (b"PAR1", "Parquet"),
        (b"ARROW1", "Arrow"),
        (b"\xff\xff\xff\xff", "Arrow stream"),
        (b"{", "JSON Lines"),
    ):
        if text.startswith(magic):
            from squarely.data.typed import Typed

            return Typed(blob, reading, form)
    from squarely.data.delimited import Delimited

    return Delimited(blob, reading)


def open_files(data: Any, reading: Reading) -> Source:
    if hasattr(data, "readline"):
        return open_file(data, reading)
    paths = expand(data)
    return open_file(paths[0], reading) if len(paths) == 1 else Files(paths, reading)


class Files(Source):
    """Several files end to end. Each has its own dialect and order of columns, and only the first stays open."""

    def __init__(self, paths: list[str], reading: Reading) -> None:
        if "-" in paths:
            raise DataError("Standard input cannot be read together with files. Pipe them all in, or name them all.")
        self.paths, self.reading = paths, reading
        for path in paths:
            self._first = open_file(path, reading)
            if self._first.length != 0:
                break
        self.names, self.aliases = self._first.names, self._first.aliases
        self.numbering = Numbering(self._first.numbering.word, tuple(paths))
        self._targets = [os.path.abspath(path) for path in paths]
        self._stamps = self._stamp()
        self._zoned: dict[str, str | None] = {}
        self._notes = dict.fromkeys([f"{len(paths)} files"])
        sizes = [size for size, _ in self._stamps]
        self.length = (self._first.length or 0) * sum(sizes) // max(sizes[0], 1)

    def _stamp(self) -> list[tuple[int, int]]:
        found = [os.stat(path) if os.path.exists(path) else None for path in self._targets]
        return [(status.st_size, status.st_mtime_ns) if status else (0, 0) for status in found]

    def share_of_values(self, name: str) -> float:
        return self._first.share_of_values(name)

    def levels(self, name: str) -> tuple[str, ...] | None:
        return self._first.levels(name)

    def holds_times(self, name: str) -> bool:
        return self._first.holds_times(name)

    def files(self) -> list[str]:
        return self._targets

    def zone(self, name: str) -> str | None:
        if name not in self._zoned:
            self._zoned[name] = self._first.clock(name, "day", thorough=False).zone if self.holds_times(name) else None
        return self._zoned[name]

    def notes(self) -> list[str]:
        return list(self._notes)[:8]

    def members(self, numeric: Sequence[str]) -> list["Member"]:
        if self._stamp() != self._stamps:
            raise DataError("The files have changed since they were first read. Fit them again.")
        zones = {name: self.zone(name) is not None for name in numeric if self.holds_times(name)}
        kinds = {
            name: Kind(zones.get(name), self._first.unit(name), self._first.comma_dialect(name)) for name in numeric
        }
        return [Member(path, k, self.reading, self.numbering, kinds) for k, path in enumerate(self._targets)]

    def batches(self, numeric: Sequence[str], labels: Sequence[str] = ()) -> Iterator[Batch]:
        for member in self.members(numeric):
            yield from member.batches(numeric, labels)
            self._notes |= dict.fromkeys(member.notes())
            if self.progress:
                self.progress(member.index + 1, len(self.paths))


class Kind(NamedTuple):
    """What a column holds in the first file."""

    zoned: bool | None  # None for numbers
    unit: str
    comma_dialect: str | None


class Member(Source):
    """One of several files, under the first one's names. It holds only a path, so it can be sent to a worker."""

    def __init__(self, path: str, index: int, reading: Reading, numbering: Numbering, kinds: dict[str, Kind]) -> None:
        self._path, self.index, self._reading, self.numbering, self._kinds = path, index, reading, numbering, kinds
        self._notes: list[str] = []

    def notes(self) -> list[str]:
        return self._notes

    def batches(self, numeric: Sequence[str], labels: Sequence[str] = ()) -> Iterator[Batch]:
        offset = self.index * FILE_STEP
        try:
            source = open_file(self._path, self._reading)
            own = {name: source.resolve(name) for name in (*numeric, *labels)}
            if any(source.may_share(own[name], k.comma_dialect) for name, k in self._kinds.items()):
                source = open_file(self._path, replace(self._reading, decimal=","))  # so that 1.100 is not misread
            for name, (_, unit, _) in self._kinds.items():
                other = source.unit(own[name])
                if other != unit and source.length and ((other and unit) or "%" in other + unit):
                    raise DataError(
                        f"`{name}` is in {other or 'no unit'} here, but in {unit or 'no unit'} in the first "
                        "file. Convert one."
                    )
            for batch in source.batches([own[name] for name in numeric], [own[name] for name in labels]):
                columns, numbers = {name: batch.columns[own[name]] for name in numeric}, batch.numbers
                for name, values in columns.items():
                    zoned = source.zone(own[name]) is not None if values.dtype.kind in "mM" else None
                    if zoned != self._kinds[name].zoned and source.share_of_values(own[name]) >= 0:
                        raise DataError(
                            f"`{name}` must hold numbers, dates or dates with zones, as it does in the first file."
                        )
                numbers = (
                    range(numbers.start + offset, numbers.stop + offset)
                    if isinstance(numbers, range)
                    else numbers + offset
                )
                yield Batch(columns, {name: batch.labels[own[name]] for name in labels}, numbers, self.numbering)
            self._notes = source.notes()
        except DataError as error:
            raise DataError(f"{self.numbering.files[self.index]}: {error}") from error
