"""The compiled path: other processors, threads, forks, caches and memory."""

import json
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import EXAMPLES, close, listed, rational_fit

import squarely as sq
from squarely.kernels import jit, lanes, twice

FLOATS = st.floats(1e-100, 1e100) | st.floats(-1e100, -1e-100)
COMPILED = (
    "import json, numpy as np, squarely as sq; from squarely.kernels import jit; jit.ONE_CALL = -1; "
    "x = 1.7e9 + np.arange(3001) / 3; y = np.arange(3001) % 7 / 9\n"
)


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True, check=True
    )


@given(FLOATS, FLOATS)
def test_error_free_transformations(a, b):
    assert sum(map(Fraction, twice.two_sum(a, b))) == Fraction(a) + Fraction(b)
    assert Fraction(a * b) + Fraction(lanes.product_error(a, b, a * b)) == Fraction(a) * Fraction(b)


@pytest.mark.parametrize("processor", ["generic", "haswell"])
def test_other_processors(processor):
    if (
        processor == "haswell"
        and "avx2"
        not in python(
            "import llvmlite.binding as b; print([f for f, on in b.get_host_cpu_features().items() if on])"
        ).stdout
    ):
        pytest.skip("this processor cannot run AVX2")
    code = (
        "print(json.dumps([list(f.params.values()) for f in (sq.fit(x, y), sq.fit(x, y, degree=3, weights=1 + y), "
        "sq.fit([x, x % 5, x % 3], y))]))"
    )
    found = json.loads(python(COMPILED + code, NUMBA_CPU_NAME=processor, NUMBA_CPU_FEATURES="").stdout)
    x, y = 1.7e9 + np.arange(3001) / 3, np.arange(3001) % 7 / 9
    for ours, exact in zip(
        found, (rational_fit([x], y), rational_fit([x], y, 3, weights=1 + y), rational_fit([x, x % 5, x % 3], y))
    ):
        assert ours == close(exact[0])


@jit.at_once()
def test_the_bits_do_not_depend_on_the_threads(monkeypatch):
    random = np.random.default_rng(0)
    x, results = random.normal(size=(700_000, 3)), []
    sq.fit(x, x[:, 0] ** 2)
    for threads in "127":
        monkeypatch.setenv("SQUARELY_THREADS", threads)
        results.append(sq.fit(x, x[:, 0] ** 2)._fitted.solution.curve.frame.tobytes())
    with ThreadPoolExecutor(4) as pool:
        results += pool.map(lambda _: sq.fit(x, x[:, 0] ** 2)._fitted.solution.curve.frame.tobytes(), range(8))
    assert len(set(results)) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_forked_child_can_fit():
    code = (
        "import os; x = np.arange(10**6); sq.fit(x, x % 7)\nif not os.fork(): "
        "print(sq.fit(x, 2 * x).slope, flush=True); os._exit(0)\nos.wait()"
    )
    assert python(COMPILED + code).stdout == "2.0\n"


def test_a_damaged_or_unwritable_cache_does_no_harm(tmp_path):
    code = (
        COMPILED
        + "from squarely.kernels.affine import affine; print(affine(np.ones(1), None, (3.0, 0.0), (2.0, 0.0))[0][0])"
    )
    first, second = (python(code, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert (first.stdout, second.stdout, second.stderr) == ("-4.0\n", "-4.0\n", "") and "compiling" in first.stderr
    for suffix in ("nbc", "nbi"):
        for path in tmp_path.rglob(f"*.{suffix}"):
            path.write_bytes(b"")
        assert python(code, NUMBA_CACHE_DIR=str(tmp_path)).stdout == "-4.0\n"
    blocked = (
        "import tempfile\ndef refuse(*a, **k): "
        "raise PermissionError\ntempfile.TemporaryFile = refuse\n"
    )  # numba's test of a folder
    assert python(blocked + code).stdout == "-4.0\n"


def test_a_small_table_never_loads_the_compiler():
    arguments = ["squarely", "fit", str(EXAMPLES / "cars.csv"), "--steps", "--at", "3", "--inverse", "4"]
    code = (
        f"import atexit, sys; atexit.register(lambda: print('numba' in sys.modules)); sys.argv = {arguments}; "
        "import squarely.__main__ as m; m.run()"
    )
    assert python(code).stdout.endswith("\nFalse\n")


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame])
@jit.at_once()
def test_float64_input_is_not_copied(kind):
    x = np.arange(2e6)
    data = kind({"x": x, "y": x % 7, "w": x + 1})
    expected = listed(sq.fit("x", "y", data=data, weights="w").params)
    tracemalloc.start()
    assert listed(sq.fit("x", "y", data=data, weights="w").params) == expected
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10


@pytest.fixture
def new_kernels(monkeypatch):
    """Make a family of two kernels that take 2 and 10 s to compile. The first are in the cache, as many as is asked."""

    def make(cached=0):
        family = jit.Family("")
        kernels = [family.kernel(seconds_to_compile=cost)(lambda: None) for cost in (2, 10)]
        monkeypatch.setattr(jit.Kernel, "is_cached", lambda kernel: kernel in kernels[:cached])
        return kernels

    return make


@pytest.mark.parametrize(("spent", "job", "is_due"), [(0, 7, False), (7, 0, False), (0, 9, True), (5, 4, True)])
def test_a_kernel_is_compiled_for_work_that_costs_nearly_as_much(new_kernels, spent, job, is_due):
    _, dear = new_kernels()
    dear.spend(spent)
    assert (dear.compiling(job), dear.compiling(0)) == (is_due, is_due)


@pytest.mark.parametrize("cached", [0, 1])
def test_one_kernels_work_compiles_no_other(new_kernels, cached):
    cheap, dear = new_kernels(cached)
    cheap.spend(100)
    assert cheap.compiling(0) and not dear.compiling(0.001)


def test_cached_kernels_are_loaded_once_their_family_has_worked_a_little(new_kernels):
    cheap, dear = new_kernels(cached=2)
    assert not dear.compiling(0.01)
    cheap.spend(0.5)
    assert dear.compiling(0)


def test_where_another_process_compiles_only_the_job_in_hand_counts(new_kernels, monkeypatch):
    monkeypatch.setattr(jit.Kernel, "saves_up", False)
    cheap, _ = new_kernels()
    cheap.spend(100)
    assert not cheap.compiling(0.1) and cheap.compiling(2)


def test_an_empty_cache_is_seen_without_loading_the_compiler(tmp_path):
    code = (
        COMPILED + "import sys; jit.ONE_CALL = 0.4; jit.LINEAR.spent = 1; sq.fit(x, y); print('numba' in sys.modules)"
    )
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)).stdout == "False\n"


def test_a_cache_for_another_processor_is_not_taken_for_ours(tmp_path):
    look = "from squarely.kernels.partition import *; from squarely.kernels.partition import _count; "
    look += "print(_count.is_cached())"
    fill = COMPILED + look + "; Partition(np.arange(3), 3); print(_count.is_cached())"
    assert python(fill, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_CPU_NAME="generic").stdout == "False\nTrue\n"
    assert python(look, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_CPU_NAME="haswell").stdout == "False\n"
