"""Working, or failing cleanly, wherever the program finds itself."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from support import EXAMPLES, Y, i

import squarely as sq
from squarely.kernels import machine

CARS = str(EXAMPLES / "cars.csv")
# It compiles one small kernel, which measures times.
COMPILING = """
import numpy as np
from squarely.kernels import jit
from squarely.table.clock import Clock
jit.ONE_CALL = -1
print(Clock("day", 0).measure(np.array([3], "M8[D]")).high)
"""


def python(*words, stdout=subprocess.PIPE, **environment):
    return subprocess.run([sys.executable, *words], env=os.environ | environment, stdout=stdout, stderr=subprocess.PIPE)


def test_a_damaged_cache_is_rebuilt(tmp_path):
    def run():
        done = python("-c", COMPILING, NUMBA_CACHE_DIR=str(tmp_path))
        return done.stdout.strip(), b"compiling" in done.stderr

    assert [run(), run()] == [(b"[3.]", True), (b"[3.]", False)]
    (code,) = tmp_path.rglob("*.nbc")
    contents = code.read_bytes()
    middle = len(contents) // 2
    code.write_bytes(contents[: middle - 2048] + bytes(4096) + contents[middle + 2048 :])
    assert run() == (b"[3.]", True)


def test_compiling_can_be_switched_off():
    assert python("-c", COMPILING, NUMBA_DISABLE_JIT="1").stdout.strip() == b"[3.]"


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job", {"cpu.max": "50000 100000", "job/memory.max": "3000", "job/memory.stat": "anon 1000"}),
        (
            "2:cpu:/\n1:memory:/",
            {
                "cpu/cpu.cfs_quota_us": "100000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "3000",
                "memory/memory.stat": "total_rss 1000",
            },
        ),
    ],
)
def test_cores_and_memory_are_the_containers(tmp_path, monkeypatch, membership, files):
    for name, contents in (files | {"self": membership}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(contents)
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(machine, "_core_quota", machine._core_quota.__wrapped__)
    assert (machine.cores(), machine.free_memory()) == (1, 2000)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="this system has no device that is always full")
def test_a_full_standard_output_gives_one_line():
    with open("/dev/full", "w") as full:
        done = python("-m", "squarely", "fit", CARS, stdout=full)
    assert (done.returncode, done.stderr) == (1, b"squarely: No space left on device.\n")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "arrow", "xlsx"])
def test_a_full_disk_gives_one_line_and_no_file(tmp_path, suffix):
    pytest.importorskip("resource")
    limited = "import resource, squarely.__main__ as m; resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50)); m.run()"
    done = python("-B", "-c", limited, "fit", CARS, "--window", "3", "-o", tmp_path / f"out.{suffix}")
    assert done.returncode == 1 and done.stderr.startswith(b"squarely: Cannot write") and done.stderr.count(b"\n") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("page", ["cp1252", "cp437"])
def test_a_pipe_in_a_code_page_gets_plain_symbols(page):
    shown = python(
        "-m", "squarely", "fit", CARS, "--yerr", "0.3", "--steps", "--derive", "slope", PYTHONIOENCODING=page
    )
    assert shown.stdout.isascii() and b"\\" not in shown.stdout and b"chi^2" in shown.stdout


def test_plotting_from_threads_leaves_the_settings_alone(tmp_path):
    before, fit = dict(matplotlib.rcParams), sq.fit(i, Y)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fit.plot, [tmp_path / f"{k}.svg" for k in range(6)]))
    assert dict(matplotlib.rcParams) == before


def test_a_model_with_a_thousand_terms_prints_and_saves(tmp_path):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(1003, 1000)), random.normal(size=1003)
    fit = sq.Accumulator().update(x, y).fit()
    fit.save(tmp_path / "fit.json")
    assert "x1000" in str(fit) and sq.load(tmp_path / "fit.json")(x[0]) == fit(x[0])
