"""The data that tabs have sent. Each is kept unchanged until the app stops, so that undo can return to it."""

import csv
import io
import re
import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Literal, NamedTuple

import squarely as sq

MOST_BYTES = 10**9  # of one upload
MOST_IN_ALL = 5 * MOST_BYTES
_BLOCK = 2**20
_LONGEST_NAME = 60  # characters. At four bytes each, they still make a file's name.
_UNSAFE = re.compile(r'[\\/:*?"<>|\x00-\x1f\x7f]|^[-~.]')
_TOO_LARGE = f"The app takes up to {MOST_BYTES / 1e9:g} GB at a time. `squarely fit` streams a file of any length."
_FULL = f"The app holds up to {MOST_IN_ALL / 1e9:g} GB of data. Start it again to make room."

Kind = Literal["file", "text", "grid"]


class Stored(NamedTuple):
    """A file in a folder of its own, where it keeps the name that the user knows."""

    path: Path
    kind: Kind

    def text(self) -> str:
        """Return what was pasted or typed."""
        return self.path.read_text(encoding="utf-8")

    def grid(self) -> list[list[str]]:
        return list(csv.reader(io.StringIO(self.text()), delimiter="\t"))


class Store:
    """Data by a random key, which is all that a page can name."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._size = folder, 0
        self._stored: dict[str, Stored] = {}

    def get(self, key: str) -> Stored:
        if key not in self._stored:
            raise sq.DataError("These data are no longer held. Open them again.")
        return self._stored[key]

    def _copy(self, stream: IO[bytes], path: Path) -> None:
        with path.open("wb") as file:
            while block := stream.read(_BLOCK):
                file.write(block)
                if file.tell() > min(MOST_BYTES, MOST_IN_ALL - self._size):
                    raise sq.DataError(_TOO_LARGE if file.tell() > MOST_BYTES else _FULL)
            self._size += file.tell()

    def add_file(self, name: str, stream: IO[bytes], kind: Kind = "file") -> str:
        key = secrets.token_hex(8)
        path = self._folder / key / (_UNSAFE.sub("_", name[-_LONGEST_NAME:]) or "data")
        try:
            path.parent.mkdir()
            self._copy(stream, path)
        except (sq.DataError, OSError) as error:
            shutil.rmtree(path.parent, ignore_errors=True)
            if isinstance(error, OSError):
                raise sq.DataError(f"Cannot copy the data to the temporary folder: {error.strerror}.") from error
            raise
        self._stored[key] = Stored(path, kind)
        return key

    def add_text(self, text: str) -> str:
        return self.add_file("pasted.txt", io.BytesIO(text.encode(errors="replace")), "text")

    def add_grid(self, rows: Sequence[Sequence[object]]) -> str:
        """Keep a grid whose first row is its header, without the empty rows and columns that end it."""
        cells = [[" ".join(str(cell).split()) for cell in row] for row in rows]
        filled = [(i, j) for i, row in enumerate(cells) for j, cell in enumerate(row) if cell] or [(0, 0)]
        height, width = (max(places) + 1 for places in zip(*filled))
        text = io.StringIO()
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows(row[:width] for row in cells[:height])
        return self.add_file("typed.tsv", io.BytesIO(text.getvalue().encode(errors="replace")), "grid")
