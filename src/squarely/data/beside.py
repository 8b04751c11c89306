"""A file with extra columns that the caller holds in memory, such as an array of weights."""

from collections.abc import Iterator, Sequence

from squarely.data.memory import Memory
from squarely.data.source import Batch, Source
from squarely.errors import DataError


class Beside(Source):
    def __init__(self, table: Source, extra: Memory) -> None:
        self._table, self._extra = table, extra
        self.names, self.numbering, self.length = table.names + extra.names, table.numbering, table.length

    def _owner(self, name: str) -> Source:
        return self._extra if name in self._extra.names else self._table

    def share_of_values(self, name: str) -> float:
        return self._owner(name).share_of_values(name)

    def holds_times(self, name: str) -> bool:
        return self._owner(name).holds_times(name)

    def files(self) -> list[str]:
        return self._table.files()

    def zone(self, name: str) -> str | None:
        return self._owner(name).zone(name)

    def notes(self) -> list[str]:
        return self._table.notes()

    def batches(self, numeric: Sequence[str], labels: Sequence[str] = ()) -> Iterator[Batch]:
        def owned(source: Source) -> list[list[str]]:
            return [[name for name in names if self._owner(name) is source] for names in (numeric, labels)]

        extra, done = next(self._extra.batches(*owned(self._extra))), 0
        if not any(owned(self._table)):
            yield extra
            return
        wanted = any(owned(self._extra))
        for batch in self._table.batches(*owned(self._table)):
            part = extra.part(slice(done, done + len(batch.numbers)))
            done += len(batch.numbers)
            if not wanted or done <= len(extra.numbers):
                yield batch._replace(columns={**batch.columns, **part.columns}, labels={**batch.labels, **part.labels})
        if wanted and done != len(extra.numbers):
            raise DataError(f"`{self._extra.names[0]}` has {len(extra.numbers)} values, but the table has {done} rows.")
