"""The command: how it starts, and that it leaves nothing behind however it stops."""

import http.client
import json
import os
import signal
import socket
import time
from urllib.parse import urlsplit

import psutil
import pytest
from support import EXAMPLES

from squarely.app.store import MOST_BYTES

LONG_FIT = {"model": "30 voigt + line"}  # of the example "spectrum"


def send(address, path, body=None, **headers):
    """Return a connection on which a request awaits its answer."""
    parts = urlsplit(address)
    connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    headers["Content-Type"] = "application/json"
    connection.request("GET" if body is None else "POST", parts.path + path, body and json.dumps(body), headers)
    return connection


def long_fit(address, ticket):
    state = json.load(send(address, "data/example/spectrum", {}).getresponse())
    return send(address, "draw", {"ticket": ticket, "state": state | LONG_FIT})


def await_that(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def busy_worker(server):
    """Wait until a worker has taken a job, by which it enters the folder of the data."""

    def busy():
        return [each for each in psutil.Process(server.pid).children() if "squarely-app-" in each.cwd()]

    await_that(busy)
    return busy()[0]


@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_nothing_is_left_of_a_server_that_is_stopped_while_busy(running, tmp_path, stop):
    with running(tmp_path) as server:
        waiting = long_fit(server.stdout.readline().strip(), "1")
        busy_worker(server)
        children = psutil.Process(server.pid).children()
        server.send_signal(getattr(signal, stop))
        _, errors = server.communicate(timeout=60)
        await_that(lambda: all(map(has_ended, children)))
        waiting.close()
    assert not list(tmp_path.iterdir())
    assert errors.count("\n") == 1, errors
    assert server.returncode == (-signal.SIGKILL if stop == "SIGKILL" else 0)


def test_ctrl_c_is_quiet_while_the_workers_start(running, tmp_path):
    with running(tmp_path) as server:
        await_that(lambda: len(psutil.Process(server.pid).children()) > 2)
        time.sleep(0.05)
        os.killpg(server.pid, signal.SIGINT)  # as a terminal does, to the group that the server leads
        _, errors = server.communicate(timeout=60)
    assert "Traceback" not in errors
    assert not list(tmp_path.iterdir())


def test_a_server_opens_its_data_drops_work_that_nobody_awaits_and_ends_on_sigterm(running, tmp_path):
    with running(tmp_path, EXAMPLES / "heights.csv") as server:
        address = server.stdout.readline().strip()
        assert {each.laddr.ip for each in psutil.Process(server.pid).net_connections()} == {"127.0.0.1"}
        assert send(address, "", Host="localhost:1").getresponse().status == 403
        assert send(address, "data/file", {}, **{"Content-Length": MOST_BYTES + 1}).getresponse().status == 413

        waiting = long_fit(address, "abandoned")
        worker = busy_worker(server)
        waiting.close()
        await_that(lambda: has_ended(worker))

        send(address, "cancel", {"ticket": "overtaken"}).getresponse()
        assert long_fit(address, "overtaken").getresponse().status == 204

        opening = json.loads(send(address, "").getresponse().read().decode().split("data-opening='")[1].split("'")[0])
        data = send(address, "export/data", {"ticket": "data", "state": opening}).getresponse().read()
        assert data == (EXAMPLES / "heights.csv").read_bytes()
        children = psutil.Process(server.pid).children()
    await_that(lambda: all(map(has_ended, children)))
    assert (server.returncode, list(tmp_path.iterdir())) == (0, [])


def test_a_busy_port_or_a_missing_file_is_explained(running, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        cases = {"Give another --port": ["--port", busy.getsockname()[1]], "Cannot read absent.csv": ["absent.csv"]}
        for message, arguments in cases.items():
            with running(tmp_path, *arguments) as server:
                address, errors = server.communicate(timeout=60)
            assert (address, bool(server.returncode), list(tmp_path.iterdir())) == ("", True, [])
            assert message in errors
            assert "Traceback" not in errors
