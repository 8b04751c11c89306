"""Processes that do the fitting, so that a long fit holds up no other tab and can be stopped.

A job that is no longer wanted is given a moment to end by itself, since a new process takes a second or two to start.
Compiling would hold up a job, and be lost with it. So one more process fills the cache, and the workers load from that.
"""

import io
import multiprocessing
import os
import shutil
import signal
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from queue import Empty, LifoQueue
from typing import NamedTuple

import squarely as sq
from squarely.app.jobs import Job

_LEAST, _MOST = 2, 8  # processes. With two, a change need not wait for the checks of the one before.
_GRACE = 1.0  # seconds
_GLANCE = 0.05  # seconds between looks at whether a job is still wanted
_MOST_CANCELLED = 1000  # tickets that are remembered, since a cancellation may overtake its job
_NICENESS = 10  # of the process that compiles
_DIED = "The fit stopped without an answer, perhaps for want of memory. Try fewer rows, or `squarely fit`."


class Superseded(Exception):
    """The job was cancelled."""


class Progress(NamedTuple):
    share: float


class Refused(NamedTuple):
    message: str


def _end_with_server(folder: str) -> None:
    """A server that is killed outright can neither stop its workers nor remove its folder, so they do both."""
    if server := multiprocessing.parent_process():
        server.join()
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)


def _follow_server(folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then stops its workers.
    threading.Thread(target=_end_with_server, args=[folder], daemon=True).start()
    tempfile.tempdir = folder


def _compile(folder: str) -> None:
    """Fill the cache in silence, with the processor time that nothing else wants."""
    _follow_server(folder)
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    from squarely.api.compiling import fill_cache

    with redirect_stderr(io.StringIO()), suppress(sq.SquarelyError):  # Fits work without a cache.
        fill_cache()


def _work(connection: Connection, folder: str) -> None:
    """Do jobs until the server has gone."""
    _follow_server(folder)
    from squarely.api.compiling import leave_compiling_to_another_process
    from squarely.app.page import tasks

    leave_compiling_to_another_process()
    tasks.warm_up()
    with connection, suppress(EOFError, OSError):
        connection.send(None)
        while True:
            job = connection.recv()
            os.chdir(job.data.path.parent)  # Messages and commands then give the file's name alone.
            try:
                connection.send(tasks.do(job, lambda done, total: connection.send(Progress(done / max(total, 1)))))
            except sq.SquarelyError as error:
                connection.send(Refused(str(error)))
    _end_with_server(folder)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A process that is started meanwhile is deaf to Ctrl-C from the first, and not only once it has imported us."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # Its own start would lift the mask.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _spawn(target: Callable[..., None], *arguments: object) -> BaseProcess:
    process = multiprocessing.get_context("spawn").Process(target=target, args=arguments, daemon=True)
    with _interrupts_held():
        process.start()
    return process


class Worker:
    def __init__(self, folder: str) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        self.process = _spawn(_work, theirs, folder)
        theirs.close()


class Workers:
    """Each job has a ticket, which the tab makes up and by which it can follow or cancel the job."""

    def __init__(self, folder: str) -> None:
        self._folder, self._lock = folder, threading.RLock()
        self._all: set[Worker] = set()
        self._idle: LifoQueue[Worker] = LifoQueue()  # The last to work is the likeliest to hold the fit.
        self._starting = 0
        self._progress: dict[str, float] = {}
        self._cancelled: deque[str] = deque(maxlen=_MOST_CANCELLED)
        self._is_closed = False
        for _ in range(_LEAST):
            self._start()
        self._compiler = _spawn(_compile, folder)

    def _start(self) -> None:
        def await_ready() -> None:
            try:
                worker.connection.recv()
                self._idle.put(worker)
            except (EOFError, OSError):
                self._all.discard(worker)
            with self._lock:
                self._starting -= 1

        with self._lock:
            if self._is_closed:
                return
            self._all.add(worker := Worker(self._folder))
            self._starting += 1
        threading.Thread(target=await_ready, daemon=True).start()

    def _stop(self, worker: Worker) -> None:
        self._all.discard(worker)
        worker.process.kill()
        worker.process.join()

    def _replace(self, worker: Worker) -> None:
        with self._lock:
            self._stop(worker)
            if len(self._all) < _LEAST:
                self._start()

    def _take(self, is_wanted: Callable[[], bool]) -> Worker:
        """Wait for an idle worker. If all stay busy, start another."""
        began = time.monotonic()
        while is_wanted():
            with suppress(Empty):
                return self._idle.get(timeout=_GLANCE)
            with self._lock:
                if time.monotonic() > began + _GRACE and not self._starting and len(self._all) < _MOST:
                    self._start()
        raise Superseded

    def _answer(self, worker: Worker, ticket: str, job: Job, is_wanted: Callable[[], bool]) -> bytes | Refused:
        worker.connection.send(job)
        began = time.monotonic()
        while is_wanted() or time.monotonic() < began + _GRACE:
            if not worker.connection.poll(_GLANCE):
                continue
            if not isinstance(message := worker.connection.recv(), Progress):
                return message
            self._progress[ticket] = message.share
        raise Superseded

    def run(self, ticket: str, job: Job, has_left: Callable[[], bool]) -> bytes:
        """`has_left` says whether the tab has been closed or reloaded, which cancels its job too."""

        def is_wanted() -> bool:
            return not (self._is_closed or ticket in self._cancelled or has_left())

        worker = self._take(is_wanted)
        try:
            answer = self._answer(worker, ticket, job, is_wanted)
        except (Superseded, EOFError, OSError):
            self._replace(worker)
            raise (sq.FitError(_DIED) if is_wanted() else Superseded()) from None
        finally:
            self._progress.pop(ticket, None)
        self._idle.put(worker)
        if isinstance(answer, Refused):
            raise sq.SquarelyError(answer.message)
        return answer

    def progress(self, ticket: str) -> float | None:
        return self._progress.get(ticket)

    def cancel(self, ticket: str) -> None:
        self._cancelled.append(ticket)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._compiler.kill()
            self._compiler.join()
            for worker in list(self._all):
                self._stop(worker)
