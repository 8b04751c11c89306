"""The bytes of a file or a stream, readable any number of times."""

import gzip
import io
import os
import shutil
import stat
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from squarely.errors import DataError

# Smaller inputs are held in memory, where a later change to the file cannot reach them.
HELD_BYTES = 4 * 2**20


def _stamp(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


class Blob:
    """A file's contents. A large stream is kept in a private temporary file, since checks need a second look."""

    def __init__(self, origin: str | IO[Any], name: str) -> None:
        self.name = name
        path = origin if isinstance(origin, str) else getattr(origin, "name", None)
        self.files = [os.path.abspath(path)] if isinstance(path, str) and os.path.isfile(path) else []
        self.target: str | bytes
        try:
            if not isinstance(origin, str):
                self._keep(origin)
            elif stat.S_ISREG((status := os.stat(origin)).st_mode) and status.st_size > HELD_BYTES:
                self.target = os.path.abspath(origin)
            else:
                with open(origin, "rb") as stream:
                    self._keep(stream)
            self._stamp = _stamp(self.target) if isinstance(self.target, str) else (len(self.target), 0)
        except OSError as error:
            raise DataError(f"Cannot read {name}: {error.strerror or error}.") from error
        self.size = self._stamp[0]
        with self.raw() as stream:
            self.zipped = stream.read(2) == b"\x1f\x8b"

    def _keep(self, stream: IO[Any]) -> None:
        start = stream.read(HELD_BYTES + 1)
        if isinstance(start, str):
            self.target = (start + stream.read()).encode()
        elif len(start) <= HELD_BYTES:
            self.target = start
        else:
            handle, self.target = tempfile.mkstemp(prefix="squarely-")
            weakref.finalize(self, _remove, self.target, os.getpid())
            with open(handle, "wb") as spool:
                spool.write(start)
                shutil.copyfileobj(stream, spool, 2**20)

    def raw(self) -> IO[bytes]:
        if isinstance(self.target, bytes):
            return io.BytesIO(self.target)
        if not os.path.exists(self.target) or _stamp(self.target) != self._stamp:
            raise DataError(f"{self.name} has changed since it was first read. Fit it again.")
        return open(self.target, "rb")

    @contextmanager
    def open(self) -> Iterator[tuple[Any, IO[bytes]]]:
        """Yield the contents, unzipped if need be, and the raw stream, whose position shows the progress."""
        with self.raw() as raw:
            try:
                yield (gzip.GzipFile(fileobj=raw) if self.zipped else raw), raw
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                cause = f"{self.name} is a truncated or damaged gzip file ({error}). Fetch it again."
                raise DataError(cause) from error

    def head(self, size: int) -> bytes:
        with self.open() as (stream, _):
            return stream.read(size)


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:
        Path(path).unlink(missing_ok=True)
