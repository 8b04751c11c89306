"""Our own threads for kernels that release the GIL.

numba's threading layers either die after a fork or abort when two threads call at once. Results come back in the
order of the jobs, so the number of threads never changes an answer.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import count
from typing import TYPE_CHECKING, Any, TypeVar

from squarely.kernels.machine import cores

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

T = TypeVar("T")
R = TypeVar("R")

_inside = threading.local()


def thread_count() -> int:
    """Return SQUARELY_THREADS or NUMBA_NUM_THREADS if set, or else the number of cores that we may use."""
    chosen = os.environ.get("SQUARELY_THREADS") or os.environ.get("NUMBA_NUM_THREADS") or ""
    if chosen.isdecimal() and int(chosen):
        return int(chosen)
    return cores()


@cache
def _pool(size: int) -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(size, thread_name_prefix="squarely")


def in_parallel(function: Callable[[T], R], jobs: Sequence[T]) -> list[R]:
    """Map a function over jobs on all cores. If some fail, raise the error of the first."""
    if len(jobs) < 2 or getattr(_inside, "busy", False) or (threads := thread_count()) < 2:
        return [function(job) for job in jobs]
    results: list[Any] = [None] * len(jobs)
    failures: dict[int, BaseException] = {}
    tickets = count()

    def work() -> None:
        _inside.busy = True
        while not failures and (index := next(tickets)) < len(jobs):
            try:
                results[index] = function(jobs[index])
            except BaseException as error:
                failures[index] = error
        _inside.busy = False

    others = [_pool(threads - 1).submit(work) for _ in range(min(threads, len(jobs)) - 1)]
    work()
    for other in others:
        if not other.cancel():
            other.result()
    if failures:
        raise failures[min(failures)]
    return results


def ahead(function: Callable[[T], R], jobs: Iterable[T]) -> Iterator[R]:
    """Map a function over a stream of jobs, keeping two in hand, so that reading overlaps with the work."""
    from concurrent.futures import Future, ThreadPoolExecutor

    with ThreadPoolExecutor(2, thread_name_prefix="squarely") as pool:
        waiting: deque[Future[R]] = deque()
        for job in jobs:
            waiting.append(pool.submit(function, job))
            if len(waiting) > 2:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def spans(length: int, pieces: int) -> list[slice]:
    """Cut a length into nearly equal slices."""
    pieces = max(1, min(pieces, length))
    return [slice(length * i // pieces, length * (i + 1) // pieces) for i in range(pieces)]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
