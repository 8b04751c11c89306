"""Every column of a source as one frame."""

from typing import Any

import numpy as np

from squarely.data.columns import library, to_labels
from squarely.data.memory import Memory
from squarely.data.source import Source
from squarely.errors import DataError


def whole_table(source: Source) -> Any:
    """Read every column. One of text becomes numbers or dates only if that loses nothing, so 007 stays 007."""
    import polars as pl

    if isinstance(source, Memory):
        return pl.DataFrame(
            {
                name: column if library(column) == "polars" else to_labels(source.normal(name))
                for name, column in source.columns.items()
            }
        )
    table = pl.concat(
        [pl.DataFrame(dict(batch.labels)) for batch in source.batches([], source.names)], how="vertical_relaxed"
    )
    for name in source.names:
        if (
            table[name].dtype == pl.String
            and source.share_of_values(name) == 1
            and not table[name].str.contains(r"^0\d+$|%|^\d{16,}$").any()
        ):
            try:
                values = pl.Series(
                    name, np.concatenate([batch.columns[name] for batch in source.batches([name])]), nan_to_null=True
                )
            except DataError:
                continue
            whole = values.dtype.is_float() and table[name].str.contains(r"^-?\d+$").all()
            table = table.with_columns(
                values.cast(pl.Int64) if whole else values.dt.replace_time_zone("UTC") if source.zone(name) else values
            )
    return table
