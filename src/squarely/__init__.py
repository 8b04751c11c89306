"""Least-squares fitting that gets every digit right, needs no starting values and shows its work."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from squarely.errors import DataError, FitError, SquarelyError

if TYPE_CHECKING:
    from squarely.accumulator import Accumulator
    from squarely.comparing import compare, fit_models
    from squarely.filling import fill
    from squarely.fitting import fit
    from squarely.groups import Groups, fit_groups
    from squarely.inference.evidence import Check
    from squarely.result import Fit, load
    from squarely.rolling import fit_rolling

__version__ = "0.1.0"
__all__ = [
    "Accumulator",
    "Check",
    "DataError",
    "Fit",
    "FitError",
    "Groups",
    "SquarelyError",
    "compare",
    "fill",
    "fit",
    "fit_groups",
    "fit_models",
    "fit_rolling",
    "load",
]

# Each name is imported when it is first used, so that a small job starts quickly.
_HOMES = {
    "Accumulator": "accumulator",
    "Check": "inference.evidence",
    "Fit": "result",
    "Groups": "groups",
    "compare": "comparing",
    "fill": "filling",
    "fit": "fitting",
    "fit_groups": "groups",
    "fit_models": "comparing",
    "fit_rolling": "rolling",
    "load": "result",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'squarely' has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"squarely.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return __all__
