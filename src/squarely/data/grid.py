"""What text files and worksheets have in common: a laid-out table whose cells are text."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, repeat
from typing import Any

from squarely.data.blob import Blob
from squarely.data.cells import MISSING, SIGN, Style
from squarely.data.dates import AmbiguousDateError, date_order
from squarely.data.footer import find_subtotal
from squarely.data.layout import Layout, Record, is_comment
from squarely.data.source import Batch, Source, unique_names
from squarely.data.text_columns import Reading, judge
from squarely.data.times_of_day import check_midnight
from squarely.errors import DataError
from squarely.kernels.lanes import Array


def _intruder(body: Sequence[Record], numeric: Sequence[int]) -> tuple[int, int, str, str] | None:
    """Find a labelled row that is probably not meant as data. Return its line, the label's column and text, and why."""
    rows = [(line, cells) for line, cells in body if cells and not is_comment(cells, numeric)]
    hashed = [(line, 0, cells[0]) for line, cells in rows if re.match(r"#(?!N/?A$|.*[!?]$)[^\W\d]", cells[0])]
    if 0 < 2 * len(hashed) < len(rows):
        return *hashed[0], "looks commented out"
    return (*found, "summarises other rows") if (found := find_subtotal(rows, numeric)) else None


class Grid(Source):
    """Subclasses find the layout and supply frames of cells, with column j named `str(j)`."""

    blob: Blob

    def __init__(self, layout: Layout, head: Sequence[Record], reading: Reading, style: Style) -> None:
        self.layout, self.aliases = layout, {cell: j for j, cell in enumerate(layout.second) if cell}
        self.names = unique_names([" ".join(name.split()) for name in layout.names])
        body = [cells for line, cells in head if line >= layout.start and not is_comment(cells, layout.numeric)]
        samples = [[cells[j] for cells in body if j < len(cells)] for j in range(len(self.names))]
        self._judged = dict(zip(self.names, judge(self.names, samples, reading, style)))
        self.signs = {name: "".join(re.findall(SIGN, " ".join(cells))[:1]) for name, cells in zip(self.names, samples)}
        self._units = {
            name: f"{second} {self.signs[name]}".strip()
            for name, second in zip(self.names, chain(layout.second, repeat("")))
        }
        self._position = {name: str(j) for j, name in enumerate(self.names)}
        self._remarks: dict[str, None] = dict.fromkeys(layout.notes)
        self._zones: dict[str, str | None] = {}
        self.cyclic = reading.dates == "none"
        self._above = [record for record in head if record[0] < layout.start]
        # The head of a slightly longer table ends in part of its footer.
        self._intruder = _intruder([record for record in head[:900] if record[0] >= layout.start], layout.numeric)

    def share_of_values(self, name: str) -> float:
        return self._judged[name].share

    def holds_times(self, name: str) -> bool:
        return self._judged[name].holds_times

    def files(self) -> list[str]:
        return self.blob.files

    def zone(self, name: str) -> str | None:
        return self._zones.get(name)

    def unit(self, name: str) -> str:
        return self._units[name]

    def notes(self) -> list[str]:
        return list(self._remarks)

    def decimal(self, name: str) -> str | None:
        return self._judged[name].style.decimal

    def suggest(self, name: str) -> str:
        line = next((line for line, cells in self._above if name.casefold() in map(str.casefold, cells)), None)
        return f"If the names are in {self.numbering(line)}, pass --header {line}. " if line else super().suggest(name)

    def _remark(self, text: str | None) -> None:
        if text:
            self._remarks[text] = None

    def _batch(
        self, cells: Any, numbers: range | Array, numeric: Sequence[str], labels: Sequence[str], label_cells: Any = None
    ) -> Batch:
        if self._intruder and numeric and str(self._intruder[1]) not in map(self._position.get, labels):
            line, _, label, why = self._intruder
            raise DataError(
                f"The row labelled {label!r} in {self.numbering(line)} {why}, but would be fitted as data. "
                "Remove it and any others like it, or group by its column."
            )
        columns = {name: self._values(name, cells[self._position[name]], numbers) for name in numeric}
        series = {}
        for name in labels:
            text = (cells if label_cells is None else label_cells)[self._position[name]].str.strip_chars()
            if (damaged := text.str.contains("\ufffd", literal=True)).any():
                raise DataError(
                    f"`{name}` in {self.numbering(numbers[damaged.arg_true()[0]])} is not in the encoding of the "
                    "file's first lines. Save the file as UTF-8."
                )
            # Words such as NA and None are fair labels, unless they stand among numbers.
            gaps = text.str.to_lowercase().is_in(MISSING) if self._judged[name].share > 0.5 else text == ""
            series[name] = text.set(gaps, None) if gaps.any() else text
        batch = Batch(columns, series, numbers, self.numbering)
        if not self.cyclic:
            check_midnight(batch, list(numeric))
        return batch

    def _values(self, name: str, cells: Any, numbers: range | Array) -> Array:
        judged = self._judged[name]
        if judged.style.decimal == "," and not judged.holds_times:
            self._remark("decimal commas")
        if cells.dtype.is_float():
            return cells.to_numpy()
        try:
            values, sign = judged.parse(cells, lambda i: f"`{name}` in {self.numbering(numbers[i])}")
        except AmbiguousDateError:
            orders = (date_order(batch.labels[name]) for batch in self.batches([], [name]))
            if judged.order or not (order := next(filter(None, orders), None)):
                raise
            self._judged[name] = replace(judged, order=order)
            return self._values(name, cells, numbers)
        if not judged.holds_times:
            self._remark(sign and f"`{name}` read without its {sign} sign")
            return values
        if cells.null_count() < len(cells) and bool(self._zones.setdefault(name, sign)) != bool(sign):
            raise DataError(
                f"Only some times in `{name}` have a zone (see {self.numbering(numbers[0])} on). Give all one, or none."
            )
        if order := judged.order or date_order(cells.head(1000)):
            self._judged[name] = replace(judged, order=order)
            self._remark(f"dates with the { {'d': 'day', 'm': 'month', 'y': 'year'}[order[0]] } first")
        elif cells.head(100).str.contains(r"^\s*\d\d?\.\d\d?\.\d\d").any():
            self._remark("dates with the day first")
        if values.dtype.kind == "m" and cells.head(100).str.contains(r"^\s*\d+:\d\d\s*$").any():
            self._remark(f"`{name}` as hours:minutes")
        return values
