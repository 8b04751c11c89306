"""Processes that do the fitting, so that a long fit holds up no other tab and can be stopped.

A job that is no longer wanted is given a moment to end by itself, since a new process takes a second or two to start.
"""

import multiprocessing
import os
import signal
import tempfile
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import Empty, LifoQueue
from typing import NamedTuple

import squarely as sq
from squarely.app.jobs import Job

_LEAST, _MOST = 2, 8  # processes. With two, a change need not wait for the checks of the one before.
_GRACE = 1.0  # seconds
_GLANCE = 0.05  # seconds between looks at whether a job is still wanted
_DIED = "The fit stopped without an answer, perhaps for want of memory. Try fewer rows, or `squarely fit`."


class Superseded(Exception):
    """The job was cancelled."""


class Progress(NamedTuple):
    share: float


class Refused(NamedTuple):
    message: str


def _work(connection: Connection, folder: str) -> None:
    """Do jobs until the server has gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then stops its workers.
    tempfile.tempdir = folder
    from squarely.app.page import tasks

    tasks.warm_up()
    with suppress(EOFError, OSError):
        connection.send(None)
        while True:
            job = connection.recv()
            os.chdir(job.data.path.parent)  # Messages and commands then give the file's name alone.
            try:
                connection.send(tasks.do(job, lambda done, total: connection.send(Progress(done / max(total, 1)))))
            except sq.SquarelyError as error:
                connection.send(Refused(str(error)))


class Worker:
    def __init__(self, folder: str) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=(theirs, folder), daemon=True)
        self.process.start()
        theirs.close()


class Workers:
    """Each job has a ticket, which the tab makes up and by which it can follow or cancel the job."""

    def __init__(self, folder: str) -> None:
        self._folder, self._lock = folder, threading.RLock()
        self._all: set[Worker] = set()
        self._idle: LifoQueue[Worker] = LifoQueue()  # The last to work is the likeliest to hold the fit.
        self._starting = 0
        self._wanted: dict[str, float | None] = {}  # each job's progress
        for _ in range(_LEAST):
            self._start()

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
            self._all.add(worker := Worker(self._folder))
            self._starting += 1
        threading.Thread(target=await_ready, daemon=True).start()

    def _stop(self, worker: Worker) -> None:
        self._all.discard(worker)
        worker.process.kill()
        worker.process.join()

    def _replace(self, worker: Worker) -> None:
        with self._lock:
            is_open = worker in self._all
            self._stop(worker)
            if is_open and len(self._all) < _LEAST:
                self._start()

    def _take(self, ticket: str) -> Worker:
        """Wait for an idle worker. If all stay busy, start another."""
        while ticket in self._wanted:
            with suppress(Empty):
                return self._idle.get(timeout=_GRACE)
            with self._lock:
                if not self._starting and len(self._all) < _MOST:
                    self._start()
        raise Superseded

    def _answer(self, worker: Worker, ticket: str, job: Job) -> bytes | Refused:
        worker.connection.send(job)
        began = time.monotonic()
        while ticket in self._wanted or time.monotonic() < began + _GRACE:
            if not worker.connection.poll(_GLANCE):
                continue
            if not isinstance(message := worker.connection.recv(), Progress):
                return message
            with self._lock:
                if ticket in self._wanted:
                    self._wanted[ticket] = message.share
        raise Superseded

    def run(self, ticket: str, job: Job) -> bytes:
        self._wanted[ticket] = None
        worker = self._take(ticket)
        try:
            answer = self._answer(worker, ticket, job)
        except (Superseded, EOFError, OSError) as error:
            self._replace(worker)
            raise (error if isinstance(error, Superseded) else sq.FitError(_DIED)) from None
        finally:
            self.cancel(ticket)
        self._idle.put(worker)
        if isinstance(answer, Refused):
            raise sq.SquarelyError(answer.message)
        return answer

    def progress(self, ticket: str) -> float | None:
        return self._wanted.get(ticket)

    def cancel(self, ticket: str) -> None:
        with self._lock:
            self._wanted.pop(ticket, None)

    def close(self) -> None:
        with self._lock:
            self._wanted.clear()
            for worker in list(self._all):
                self._stop(worker)
