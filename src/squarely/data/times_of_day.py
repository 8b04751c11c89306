"""Times of day, and durations that are written like them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from squarely.data.cells import MISSING
from squarely.data.source import Batch, MidnightError
from squarely.errors import DataError
from squarely.kernels.lanes import Array

DURATION = r"^(\d+):([0-5]\d)(?::([0-5]\d)(?:[.,](\d{1,9}))?)?\s?([AaPp][Mm])?$"


def parse_durations(cells: Any, where: Callable[[int], str]) -> Array:
    hours, minutes, seconds, fraction, half = cells.str.extract_groups(DURATION).struct.unnest()
    hours = hours.cast(int, strict=False)
    bad = (hours.is_null() | (hours > 10**6)) & ~cells.str.to_lowercase().is_in(MISSING)
    if bad.any():
        i = bad.arg_true()[0]
        raise DataError(f"{where(i)} is {cells[i][:60]!r}, which is not a time such as 14:05:00. Correct it.")
    hours = hours.zip_with(half.is_null(), hours % 12 + 12 * (half.str.to_lowercase() == "pm").cast(int))
    whole = (hours * 60 + minutes.cast(int)) * 60 + seconds.cast(int).fill_null(0)
    nanoseconds = whole * 10**9 + fraction.str.pad_end(9, "0").cast(int).fill_null(0)
    return nanoseconds.fill_null(np.iinfo(np.int64).min).to_numpy().view("m8[ns]")


def check_midnight(batch: Batch, written: list[str]) -> None:
    """Refuse times of day that run on past midnight, unless dates come with them. `written` names columns of text."""
    kinds = {name: values.dtype.kind for name, values in batch.columns.items()}
    for name in written if "M" not in kinds.values() else ():
        if kinds[name] != "m":
            continue
        places = np.flatnonzero(~np.isnat(batch.columns[name]))
        days = batch.columns[name][places] / np.timedelta64(1, "D")
        steps = np.diff(days)
        falls = np.flatnonzero(steps < 0)
        if not len(falls) or days.max() >= 1 or len(falls) > max(1, len(steps) / 4):
            continue
        alone = len(falls) == 1 and days[-1] < days[0]
        onward = (steps[falls] + 1) / (np.median(np.abs(steps)) or 1)  # the step across midnight, over the usual one
        for k in falls[(steps[falls] < -0.5) & (alone | ((onward < 3) & ((onward > 0.9) | (days[0] > 0))))]:
            before, after = places[k : k + 2].tolist()
            if all(series[before] == series[after] for series in batch.labels.values()):
                raise MidnightError(
                    f"`{name}` in {batch.numbering(batch.numbers[after])} is past midnight, so the times need their "
                    f"dates. Add them; or if another column holds them, name both as x, as in 'Date {name}'. "
                    "To fit the time of day itself, pass --dates none (dates= in Python)."
                )
