"""`squarely compile`. It runs in this process, so it builds only what no other test has."""

import pkgutil
from importlib import import_module
from pathlib import Path

from squarely import kernels
from squarely.kernels import jit


def every_kernel():
    modules = [import_module(each.name) for each in pkgutil.walk_packages(kernels.__path__, "squarely.kernels.")]
    return {value for module in modules for value in vars(module).values() if isinstance(value, jit.Kernel)}


def test_it_reaches_every_kernel_and_says_where_they_are(cli, monkeypatch):
    reached, call, patience = set(), jit.Kernel.__call__, jit.ONE_CALL

    def noting(kernel, compiled, *arguments):
        assert compiled
        reached.add(kernel)
        return call(kernel, compiled, *arguments)

    monkeypatch.setattr(jit.Kernel, "__call__", noting)
    run = cli("compile")
    assert not [kernel._function.__name__ for kernel in every_kernel() - reached], "Add a fit to api/compiling.py."
    assert run.status == 0 and f"of {len(reached)} kernels" in run.out and patience == jit.ONE_CALL
    folder = Path(run.out.split("The cache is in ")[1].strip())
    assert all(kernel.is_cached() and kernel.seal.is_relative_to(folder) for kernel in reached)


def test_it_refuses_where_compiling_is_switched_off(cli, monkeypatch):
    monkeypatch.setattr(jit, "IS_DISABLED", True)
    run = cli("compile")
    assert run.status == 1 and "NUMBA_DISABLE_JIT" in run.err


def test_it_refuses_where_there_is_no_cache(cli, monkeypatch):
    monkeypatch.setattr(jit.Kernel, "seal", property(lambda kernel: None))
    run = cli("compile")
    assert run.status == 1 and "NUMBA_CACHE_DIR" in run.err
