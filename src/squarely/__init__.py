"""Least-squares fitting that gets every digit right, needs no starting values and shows its work."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from squarely.errors import DataError, FitError, SquarelyError

if TYPE_CHECKING:
    from squarely.api.accumulator import Accumulator
    from squarely.api.comparing import compare, fit_models
    from squarely.api.filling import fill
    from squarely.api.fitting import fit
    from squarely.api.groups import Groups, fit_groups
    from squarely.api.result import Fit, load
    from squarely.api.rolling import fit_rolling
    from squarely.inference.checks.evidence import Check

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
    "Accumulator": "api.accumulator",
    "Check": "inference.checks.evidence",
    "Fit": "api.result",
    "Groups": "api.groups",
    "compare": "api.comparing",
    "fill": "api.filling",
    "fit": "api.fitting",
    "fit_groups": "api.groups",
    "fit_models": "api.comparing",
    "fit_rolling": "api.rolling",
    "load": "api.result",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'squarely' has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"squarely.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return __all__
