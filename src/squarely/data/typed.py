"""Files whose columns have types: Parquet, Arrow and JSON Lines."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from squarely.data.blob import Blob
from squarely.data.dialect import MAX_LINE
from squarely.data.memory import numbered
from squarely.data.rows import Numbering
from squarely.data.source import Batch, Source
from squarely.data.text_columns import Reading
from squarely.errors import DataError
from squarely.kernels.lanes import Array

_VALUES = 2**22  # in a batch


class Typed(Source):
    def __init__(self, blob: Blob, reading: Reading, form: str) -> None:
        self.blob, self.form, self._reading = blob, form, reading
        self.numbering = Numbering("line" if form == "JSON Lines" else "row")
        self._zones: dict[str, str | None] = {}
        with self._refusing():
            if form == "JSON Lines":
                head, _ = next(self.frames(None, 2**18))
                self.length = blob.size // 20
            else:
                import polars as pl

                head, self.length = self._scan().head(1000).collect(), self._scan().select(pl.len()).collect().item()
        self._head = numbered(head, reading, 1, self.numbering)
        self.names = self._head.names

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        import polars as pl

        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            reason = str(error).partition("\n")[0][:200]
            raise DataError(
                f"{self.blob.name} is truncated or damaged: it cannot be read as {self.form} ({reason})."
            ) from error

    def _scan(self) -> Any:
        import polars as pl

        self.blob.raw().close()
        target = self.blob.head(-1) if self.blob.zipped else self.blob.target
        if self.form == "Arrow stream":
            return pl.read_ipc_stream(target).lazy()
        return (pl.scan_parquet if self.form == "Parquet" else pl.scan_ipc)(target, glob=False, hive_partitioning=False)

    def frames(self, names: Sequence[str] | None, chunk: int = 2**23) -> Iterator[tuple[Any, int | Array]]:
        """Yield the named columns (or all) as frames, each with its first row's number or every row's."""
        import polars as pl

        with self._refusing():
            if self.form != "JSON Lines":
                scan = (
                    self._scan()
                    if names is None
                    else self._scan().select(pl.nth(self.names.index(n)).alias(n) for n in names)
                )
                step = max(_VALUES // len(names or self.names), 1000)
                for start in range(0, self.length or 1, step):
                    yield scan.slice(start, step).collect(), start + 1
                    if self.progress:
                        self.progress(start + step, self.length or 1)
                return
            line = 1
            with self.blob.open() as (stream, raw):
                while text := (stream.read(chunk) + stream.readline(MAX_LINE)).removeprefix(b"\xef\xbb\xbf"):
                    # As text, so that a late word is reported and not refused as a change of type.
                    schema = None if names is None else dict.fromkeys(names, pl.String)
                    text = re.sub(rb'(?<=":) ?NaN(?= ?[,}])', b"null", text) if b"NaN" in text else text  # from Python
                    frame = pl.read_ndjson(io.BytesIO(text), schema=schema, infer_schema_length=None)
                    lines = text.count(b"\n")
                    whole = len(frame) == lines + (not text.endswith(b"\n"))
                    yield (
                        frame,
                        line if whole else line + np.flatnonzero([bool(row.strip()) for row in text.split(b"\n")]),
                    )
                    line += lines
                    if self.progress:
                        self.progress(raw.tell(), self.blob.size)

    def share_of_values(self, name: str) -> float:
        return self._head.share_of_values(name)

    def levels(self, name: str) -> tuple[str, ...] | None:
        return self._head.levels(name)

    def holds_times(self, name: str) -> bool:
        return self._head.holds_times(name)

    def files(self) -> list[str]:
        return self.blob.files

    def zone(self, name: str) -> str | None:
        return self._zones.get(name)

    def batches(self, numeric: Sequence[str], labels: Sequence[str] = ()) -> Iterator[Batch]:
        for frame, first in self.frames(list(dict.fromkeys([*numeric, *labels]))):
            part = numbered(frame, self._reading, first, self.numbering)
            batch = next(part.batches(numeric, labels))
            self._zones |= {name: part.zone(name) for name in numeric}
            yield batch
