"""Tables on their way out, in the caller's own kind of frame."""

from typing import Any

import numpy as np

from squarely.table.columns import library, offset_zones
from squarely.table.lazy_polars import pl


def frame_kind(*values: Any, default: str = "polars") -> str:
    """Name the frame library of the first value that belongs to one."""
    for value in values:
        if value is None or type(value) is np.ndarray:
            continue
        kind = "pandas" if hasattr(value, "iloc") else library(value)
        if kind in ("pandas", "pyarrow", "polars"):
            return kind
    return default


def as_kind(table: Any, kind: str, index: Any = None) -> Any:
    """Convert a Polars frame, or a dict of columns. A pandas result takes `index`."""
    frame = pl.DataFrame(table) if isinstance(table, dict) else table
    if kind == "pyarrow":
        with offset_zones():
            return frame.to_arrow()
    if kind != "pandas":
        return frame
    import pandas as pd

    def convert(series: Any) -> Any:  # Polars's own conversion needs pyarrow, which pandas does not.
        if zone := getattr(series.dtype, "time_zone", None):
            return pd.DatetimeIndex(series.to_numpy(), tz="UTC").tz_convert(zone).array
        if series.dtype.is_integer() and series.has_nulls():
            return pd.array(series.to_list())
        return series.to_numpy(writable=True)

    return pd.DataFrame({series.name: convert(series) for series in frame}, index=index, copy=False)
