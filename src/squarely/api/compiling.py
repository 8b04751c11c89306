"""Filling the cache of compiled code ahead of time.

A kernel is compiled for the types of its first call. So small fits that reach every kernel serve for all.
"""

import os
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

import squarely as sq
from squarely.kernels import jit
from squarely.kernels.curves.entries import CURVES
from squarely.kernels.rates.trajectories import RATES

_ROWS, _LEVELS = 2000, 200  # enough for a factor to be summed in its sparse form
_SERIES = 8  # enough to share their design's sums


class Cache(NamedTuple):
    folder: Path
    kernels: int
    added: int


def leave_compiling_to_another_process() -> None:
    """From now on, load what appears in the cache, and compile only for a job that justifies it alone."""
    import_module("numba")  # Without it, a cache that was found empty is not looked at again.
    jit.Kernel.saves_up = False


def _fit_curves() -> None:
    x, y = [0, 1, 2, 3, 4], [9.1, 5.4, 3.4, 1.9, 1.3]
    sq.fit(x, y, model="dy/dx = -k*y")  # first, since rate equations cannot be fitted uncompiled
    sq.fit(x, y, model="y = a*exp(-k*x)")


def _fit_linear_models() -> None:
    row = np.arange(_ROWS)
    x, y = row / 2, row % 7 + row / 3
    data = {"x": x, "y": y, "g": row % _LEVELS, "day": row.astype("M8[D]")}
    _ = sq.fit("day", "y", data=data).residuals
    sq.Accumulator().update(x, y).update(x, y).fit()
    sq.fit_groups("x", "y", by="g", data=data)
    sq.fit(x, y, method="theil-sen")
    sq.fit(data=data, model="y ~ x | g")
    sq.fit(data=data, model="y ~ x + C(g)")
    sq.fit_groups(x, y[:, None] + np.arange(_SERIES))
    sq.fit_rolling(x, y, window=10)


def _kernels() -> list[jit.Kernel]:
    """Return those that have been imported."""
    return [*jit.LINEAR.kernels, *CURVES.kernels, *RATES.kernels]


def _seals() -> list[Path]:
    seals = [kernel.seal for kernel in _kernels()]
    if None in seals:
        raise sq.SquarelyError("There is nowhere to keep compiled code. Set NUMBA_CACHE_DIR to a writable folder.")
    return [seal for seal in seals if seal]


def fill_cache() -> Cache:
    """Compile every kernel that the cache lacks."""
    if jit.IS_DISABLED:
        raise sq.SquarelyError("NUMBA_DISABLE_JIT is set, so nothing can be compiled. Unset it, or set it to 0.")
    _seals()  # Refuse before the wait.
    with jit.at_once():
        _fit_curves()
        _fit_linear_models()
    seals = _seals()
    folder = Path(os.path.commonpath(seals))
    if not all(seal.exists() for seal in seals):
        raise sq.SquarelyError(f"Cannot write to {folder}. Free some space, or set NUMBA_CACHE_DIR to another folder.")
    added = sum(kernel.was_built for kernel in _kernels())
    return Cache(folder=folder, kernels=len(seals), added=added)
