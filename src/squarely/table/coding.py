"""Factors of any number of levels, as a code for each row. No Python object is made for a level."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from squarely.kernels.lanes import Array
from squarely.table.columns import is_text, level_names
from squarely.table.forking import need_polars_threads
from squarely.table.grouping import codes_of, places_in
from squarely.table.lazy_polars import DataFrame, Series, pl

_GLANCE = 2000  # rows, which nearly always show that one factor is not nested in another


class Coded(NamedTuple):
    """Each row's level, from 0. Every level has rows."""

    codes: Array
    counts: Array  # of each level's rows

    @property
    def size(self) -> int:
        return len(self.counts)

    @staticmethod
    def of(codes: Array, bound: int) -> "Coded":
        """Close the gaps among codes below a bound."""
        counts = np.bincount(codes, minlength=bound)
        if (used := counts > 0).all():
            return Coded(codes, counts)
        return Coded((np.cumsum(used) - 1)[codes], counts[used])

    def take(self, rows: Array) -> "Coded":
        return Coded.of(self.codes[rows], self.size)

    def of_some_row(self, values: Array) -> Array:
        """Return, for each level, the value in one of its rows."""
        found = np.empty(self.size, values.dtype)
        found[self.codes[: len(values)]] = values
        return found

    def keys(self, labels: Mapping[str, Series]) -> DataFrame:
        """Return the labels that the levels stand for."""
        rows = self.of_some_row(np.arange(len(self.codes)))
        keys = (series.gather(rows).alias(name) for name, series in labels.items())
        return pl.DataFrame([named(series) if is_text(series) else series for series in keys])

    def departs(self, values: Array) -> Array:
        """Mark rows, among the first len(values), such that a level has a mark unless its values are all equal."""
        return self.of_some_row(values)[self.codes[: len(values)]] != values

    def is_nested_in(self, other: "Coded") -> bool:
        return self is other or not (self.departs(other.codes[:_GLANCE]).any() or self.departs(other.codes).any())


def _is_misspelt(labels: Series) -> bool:
    """Say whether text may write one level in two ways, as 4 and 4.0."""
    return is_text(labels) and bool(labels.cast(pl.String).str.contains(".0", literal=True).any())


def named(labels: Series) -> Series:
    """Write labels as text, such that a level has one spelling whatever its type: midnight is just a date."""
    if labels.dtype == pl.Datetime:
        return labels.cast(pl.String).str.replace(r"( 00:00:00)?\.0+$", "")
    return level_names(labels) if _is_misspelt(labels) or not is_text(labels) else labels.cast(pl.String)


def coded(labels: Series) -> Coded:
    if not is_text(labels):
        return Coded.of(*codes_of(labels))
    need_polars_threads()
    found = Coded.of(*codes_of(labels))
    keys = labels.gather(found.of_some_row(np.arange(len(labels))))
    if not _is_misspelt(keys):
        return found
    codes, bound = codes_of(level_names(keys))
    return Coded.of(codes[found.codes], bound)


def crossed(factors: Sequence[Coded]) -> Coded:
    """Return the factor that has a level for each combination that occurs."""
    found, *others = factors
    for other in others:
        found = Coded.of(*codes_of(pl.Series(found.codes * other.size + other.codes)))
    return found


def look_up(keys: DataFrame, labels: Mapping[str, Series]) -> Array:
    """Return the level of each row, or -1 if it is none of the keys. Labels of other types are matched as text."""
    known, asked = [], []
    for own in keys:
        given = labels[own.name].alias(own.name)
        is_alike = own.dtype == given.dtype and not is_text(own)
        known.append(own if is_alike else named(own))
        asked.append(given if is_alike else named(given))
    return places_in(pl.DataFrame(known), pl.DataFrame(asked))
