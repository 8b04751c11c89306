"""Starting the app on loopback, and leaving nothing behind when it stops."""

import logging
import secrets
import signal
import sys
import tempfile
import threading
import webbrowser
from contextlib import closing
from pathlib import Path
from typing import Any

import flask
import waitress

import squarely as sq
from squarely.api.interactive.reproducing import is_typed_data
from squarely.app import examples
from squarely.app.routes import create_app
from squarely.app.state import State
from squarely.app.store import MOST_BYTES, Store
from squarely.app.workers import Workers

_LOOPBACK = "127.0.0.1"
_THREADS = 16  # A request for a long fit holds one while it waits.


def _opening_state(data: str | None, store: Store) -> State:
    if data is None:
        return examples.opened(examples.FIRST, store)
    if data == "-":
        return {"data": store.add_file("input.txt", sys.stdin.buffer)}
    if is_typed_data(data):
        return {"data": store.add_text(data)}
    try:
        with Path(data).expanduser().open("rb") as stream:
            return {"data": store.add_file(Path(data).name, stream)}
    except OSError as error:
        raise sq.DataError(f"Cannot read {data}: {error.strerror}. The app opens one file.") from error


def _exit_on_signals(workers: Workers) -> None:
    """Those that were ignored already, as under `nohup`, stay so."""
    known = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    heeded = [each for each in known if signal.getsignal(each) != signal.SIG_IGN]

    def stop(*_: object) -> None:
        for each in heeded:
            signal.signal(each, signal.SIG_IGN)  # A second Ctrl-C must not cut the tidying short.
        workers.close()  # first, or the server would wait for the requests that wait for them
        sys.exit()

    for each in heeded:
        signal.signal(each, stop)


def _listen(app: flask.Flask, port: int) -> Any:
    try:
        return waitress.create_server(
            app,
            host=_LOOPBACK,
            port=port,
            threads=_THREADS,
            max_request_body_size=MOST_BYTES + 1,
            channel_request_lookahead=1,  # so that a request can tell when its tab has gone
        )
    except OSError as error:
        raise sq.DataError(f"Cannot listen on port {port}: {error.strerror}. Give another --port.") from error


def serve(data: str | None, port: int, *, opens_browser: bool) -> None:
    """Print the app's address, and answer until interrupted."""
    logging.getLogger("waitress.queue").disabled = True
    token = secrets.token_urlsafe(24)
    with tempfile.TemporaryDirectory(prefix="squarely-app-") as folder, closing(Workers(folder)) as workers:
        _exit_on_signals(workers)
        store = Store(Path(folder))
        server = _listen(create_app(token, store, workers, _opening_state(data, store)), port)
        address = f"http://{_LOOPBACK}:{server.effective_port}/{token}/"
        print(address, flush=True)
        print("Squarely is running at that address, on this machine only. Ctrl-C stops it.", file=sys.stderr)
        if opens_browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.run()
