"""Polars, imported on first use. That takes longer than a whole fit of small arrays, which never needs it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any


class _LazyPolars:
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("polars"), name)


if TYPE_CHECKING:
    import polars as pl
    from polars import DataFrame, Series
else:
    pl, DataFrame, Series = _LazyPolars(), Any, Any
