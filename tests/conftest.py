import io
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from squarely.cli.main import main
from squarely.io import blob
from squarely.io.text import reader
from squarely.kernels import jit

matplotlib.use("Agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(params=["uncompiled", "compiled"])
def either_path(request, monkeypatch):
    """Run a test under NumPy and again as machine code."""
    compiled = request.param == "compiled"
    monkeypatch.setattr(jit, "ONE_CALL", -1 if compiled else float("inf"))
    monkeypatch.setattr(jit, "MANY_CALLS", -1 if compiled else float("inf"))


@pytest.fixture
def write(tmp_path):
    def write(contents, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return str(path)

    return write


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} is not strict JSON"))

    @property
    def words(self):
        return " ".join(self.out.split())


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the command line in this process."""

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(
            sys, "argv", ["squarely", *(str(a) if isinstance(a, Path | int | float) else a for a in arguments)]
        )
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        code = stop.value.code
        return Run(1, out, err + code) if isinstance(code, str) else Run(code or 0, out, err)

    return run


@pytest.fixture
def small_chunks(monkeypatch):
    """Stream even a modest file from disk in several chunks."""
    monkeypatch.setattr(reader, "CHUNK", 70_000)
    monkeypatch.setattr(blob, "HELD_BYTES", 1000)


@pytest.fixture(autouse=True)
def close_figures():
    """Close the figures that a test drew."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
