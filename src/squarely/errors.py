"""The refusals that Squarely raises."""

from importlib import import_module
from typing import Any


class SquarelyError(ValueError):
    """A refusal whose message names the cause and the way out."""


class DataError(SquarelyError):
    """The input cannot be used as it stands."""


class FitError(SquarelyError):
    """No answer exists, or none was found."""


class CollinearError(FitError):
    """A predictor adds nothing to those before it."""

    column = ""


def require(module: str, extra: str) -> Any:
    """Import a module that comes with an extra, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise SquarelyError(
            f"This needs {module.partition('.')[0]}, which comes with the `{extra}` extra. "
            f'In a clone of Squarely, run: pip install ".[{extra}]"'
        ) from error
