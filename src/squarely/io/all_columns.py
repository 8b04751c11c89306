"""Every column of a source as one frame."""

from typing import Any

import numpy as np

from squarely.errors import DataError
from squarely.io.columnar import Columnar
from squarely.table.columns import library, to_labels
from squarely.table.lazy_polars import Series, pl
from squarely.table.memory import Memory
from squarely.table.rows import stacked
from squarely.table.source import Source


def spells(text: Any, values: Any) -> bool:
    """Say whether a column is text that any program would read as these numbers."""
    return str(text.dtype) == "String" and (text.cast(float, strict=False).eq_missing(values) | text.is_null()).all()


def _converted(source: Source, text: Series, as_typed: bool) -> Series:
    """Turn a column of text into numbers or dates only if that loses nothing, so 007 and +4917 stay as they are."""
    name, column = text.name, source.describe(text.name)
    if column.share != 1 or column.is_factor or text.str.contains(r"^(?:0\d+|\+\d+|\d{16,})$|%").any():
        return text
    if as_typed and column.times:
        return text
    try:
        numbers = np.concatenate([batch.columns[name] for batch in source.batches([name])])
    except DataError:
        return text
    values = pl.Series(name, numbers, nan_to_null=True)
    if as_typed and (not values.dtype.is_float() or spells(text, values)):
        return text
    if values.dtype.is_float() and text.str.contains(r"^-?\d+$").all():
        return values.cast(pl.Int64)
    if values.dtype.is_float() and values.n_unique() < text.n_unique() and text.is_unique().all():
        return text  # names such as 1.1 and 1.10
    return values.dt.replace_time_zone("UTC") if column.zone else values


def whole_table(source: Source, *, as_typed: bool = False) -> Any:
    """Read every column. With `as_typed`, dates and plain numbers stay text, so that 3.00 keeps its zeros."""
    if isinstance(source, Memory):
        others = {name: to_labels(source.normal(name)) for name, c in source.columns.items() if library(c) != "polars"}
        return pl.DataFrame(source.columns | others)
    if isinstance(source, Columnar):
        return pl.concat([frame for frame, _ in source.frames(None)], how="diagonal_relaxed")
    batches = source.batches([], source.names)
    table = stacked([pl.DataFrame(dict(batch.labels)) for batch in batches])
    return table.with_columns(_converted(source, column, as_typed) for column in table if column.dtype == pl.String)
