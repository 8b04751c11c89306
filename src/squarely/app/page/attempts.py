"""Work that may be refused. A refusal is kept as a value, so that the page can show whatever is left."""

import traceback
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import squarely as sq
from squarely.app.store import Stored

T = TypeVar("T")

_KEPT = 8  # tables, fits and charts that a worker remembers


def attempt(work: Callable[[], T]) -> T | sq.SquarelyError:
    """Return a result, or the reason that there is none. A fault of ours must not cost the user the page."""
    try:
        return work()
    except sq.SquarelyError as error:
        return error
    except MemoryError:
        return sq.FitError("There is not enough memory for this.")
    except Exception as error:
        traceback.print_exc()
        return sq.SquarelyError(f"Squarely failed here, through no fault of yours: {error!r}. The terminal has more.")


def granted(result: T | sq.SquarelyError) -> T:
    """Return the result of an attempt, or raise its refusal."""
    if isinstance(result, sq.SquarelyError):
        raise result
    return result


def or_none(result: T | sq.SquarelyError) -> T | None:
    return None if isinstance(result, sq.SquarelyError) else result


@lru_cache(_KEPT)
def _memory(data: Stored, key: str) -> dict[str, Any]:
    """Return the place for what is known of some data under some options."""
    return {}


def remembered(data: Stored, key: object, work: Callable[[], T]) -> T:
    """Return a result or raise its refusal, doing the work only once for a key."""
    if not (memory := _memory(data, repr(key))):
        memory["result"] = attempt(work)
    result: T | sq.SquarelyError = memory["result"]
    return granted(result)
