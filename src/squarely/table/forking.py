"""Polars's threads do not survive a fork, and it then waits for them for ever. Refuse instead.

Labels that are numbers can be ordered by NumPy. Files and text cannot do without: Polars parses every cell.
"""

import os
import sys
import threading
from functools import cache

from squarely.errors import DataError
from squarely.table.lazy_polars import pl

_inherited = False


def _after_fork() -> None:
    global _inherited
    _inherited = "polars" in sys.modules
    _responds.cache_clear()


@cache
def _responds() -> bool:
    """Try it, since the threads may not have been started before the fork."""
    probe = threading.Thread(target=lambda: pl.read_csv(b"a\n1")["a"].rank(), daemon=True)
    probe.start()
    probe.join(5)
    return not probe.is_alive()


def may_lack_threads() -> bool:
    return _inherited


def need_polars_threads() -> None:
    if may_lack_threads() and not _responds():
        raise DataError(
            "This needs Polars, which cannot run in a process forked after it was used. "
            "Start workers with multiprocessing.get_context('spawn'), or pass arrays of numbers."
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
