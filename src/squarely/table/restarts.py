"""Written times that start again: at midnight, at one o'clock on a twelve-hour clock, or in January."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from squarely.errors import DataError
from squarely.kernels.lanes import Array
from squarely.table.clock import UNITS, ticks
from squarely.table.reading import Reading

_HOURS = {"noon": 12, "midnight": 24, "new year": UNITS["year"] / UNITS["hour"]}
_LONGEST_STEP = 3  # across a restart, in usual steps
_SHUFFLED = 1 / 4  # Where more of the steps than this go backwards, the rows are in no order.


def _hours(values: Array) -> Array:
    counts, length = ticks(values)
    return counts[~np.isnat(values)] * float(length) / UNITS["hour"]


def possible_cycle(values: Array, form: str) -> str | None:
    """Say at which point some times could start again."""
    hours, is_dated = _hours(values), values.dtype.kind == "M"
    if form == "month":
        return "new year"
    of_day = hours % 24 if is_dated else hours
    if form != "mm:ss" and of_day.min() >= 1 and of_day.max() < 13:
        return "noon"
    return None if is_dated or form == "mm:ss" or hours.max() >= 24 else "midnight"


def find_restart(values: Array, form: str, keys: Sequence[Any]) -> tuple[int, str] | None:
    """Return the place of the first time that has gone round, within a group of equal keys, and at which point."""
    counts, _ = ticks(values)
    if len(counts) < 2 or (counts[1:] >= counts[:-1]).all():
        return None
    places, hours = np.flatnonzero(~np.isnat(values)), _hours(values)
    steps = np.diff(hours)
    falls = np.flatnonzero(steps < 0)
    is_ordered = 0 < len(falls) <= max(1, _SHUFFLED * len(steps))
    if not (is_ordered and (cycle := possible_cycle(values, form))):
        return None
    onward = (steps[falls] + _HOURS[cycle]) / (np.median(np.abs(steps)) or 1)
    is_next = (onward > 0) & (onward < _LONGEST_STEP) & ((onward > 0.9) | (hours[0] > 0))
    ends_earlier = len(falls) == 1 and hours[-1] < hours[0]
    for k in falls[(steps[falls] < -_HOURS[cycle] / 2) & (onward > 0) & (is_next | ends_earlier)]:
        before, after = places[k : k + 2].tolist()
        if all(series[before] == series[after] for series in keys):
            return after, cycle
    return None


def restart_error(name: str, place: str, cycle: str, reading: Reading) -> DataError:
    cause = {
        "noon": "goes back as a twelve-hour clock does. Add AM and PM, or write the hours up to 23.",
        "midnight": "is past midnight, so the times need their dates. Add them; or if another column holds them, "
        f"name both as x, as in 'Date {name}'.",
        "new year": "starts another year, so the months need their years, as in Jan 2025.",
    }[cycle]
    return DataError(f"`{name}` in {place} {cause}", [reading.choose_dates("none", "take each as it is written")])
