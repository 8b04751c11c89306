"""When and how kernels are compiled.

Importing numba and loading its cache takes half a second, and compiling a kernel takes up to ten. So every kernel
first runs from the same source under NumPy (see `lanes`). Nobody knows how much more work will follow, so there is one
rule: switch once the work done, with the job in hand, has cost a good part of what switching does. Loading is paid for
once, so a family's kernels pool their work for that. Compiling is paid for by each kernel, so only its own work counts.
"""

import hashlib
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

# Seconds of uncompiled work that justify loading compiled code: if numba must be imported, and if it already is.
# Set both to -1 to compile every call, or to infinity for none.
ONE_CALL = 0.4
MANY_CALLS = 0.1
_SECONDS_TO_LOAD = 0.5  # Compiling waits longer than ONE_CALL in the ratio of its cost to this.

# fastmath must be spelt out, or a helper inherits it. Kernels allocate nothing, so they skip reference counting.
_OPTIONS = {"fastmath": False, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

IS_DISABLED = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")

_unregistered: list[tuple[Callable[..., Any], bool]] = []  # and whether to inline each
_lock = threading.RLock()


def helper(function: F) -> F:
    """Make a function callable from kernels. It stays an ordinary Python function too."""
    _unregistered.append((function, True))
    return function


def routine(function: F) -> F:
    """Make a helper that is too long to be copied into each of its callers."""
    _unregistered.append((function, False))
    return function


@contextmanager
def at_once() -> Iterator[None]:
    """Run every kernel as machine code, however small its job."""
    global ONE_CALL
    usual, ONE_CALL = ONE_CALL, -1
    try:
        yield
    finally:
        ONE_CALL = usual


class Family:
    """Kernels with the same primitives, which are loaded from the cache once their work together justifies it."""

    def __init__(self, twins: str) -> None:
        self.twins = twins  # the module that defines their primitives for numba
        self.spent = 0.0
        self.kernels: list[Kernel] = []

    def kernel(self, seconds_to_compile: float) -> Callable[[Callable[..., Any]], "Kernel"]:
        """Make an entry point. Its cost is rough, and at least the second that numba takes to start."""
        return partial(Kernel, family=self, seconds_to_compile=seconds_to_compile)

    def is_worth_loading(self, seconds: float) -> bool:
        is_due = self.spent + seconds > (MANY_CALLS if "numba" in sys.modules else ONE_CALL)
        if is_due:
            self.spent = math.inf
        return is_due


LINEAR = Family("squarely.kernels.vectors")


class Kernel:
    """An entry point that runs as machine code without the GIL, or as plain Python."""

    saves_up: ClassVar[bool] = True  # Where another process fills the cache, past work is no reason to compile.

    def __init__(self, function: Callable[..., Any], family: Family, seconds_to_compile: float) -> None:
        self._function, self._family, self._seconds_to_compile = function, family, seconds_to_compile
        self._machine_code: Callable[..., Any] | None = None
        self._spent = 0.0
        self.was_built = False  # in this process, and not loaded from the cache
        self.__doc__ = function.__doc__
        family.kernels.append(self)

    def compiling(self, seconds: float) -> bool:
        """Say whether a job that would take this long uncompiled should run compiled. A yes holds from then on."""
        if IS_DISABLED:
            return False
        is_due = self._spent + seconds > ONE_CALL * self._seconds_to_compile / _SECONDS_TO_LOAD or (
            self._family.is_worth_loading(seconds) and self.is_cached()
        )
        if is_due:
            self._spent = self._family.spent = math.inf
        return is_due

    def spend(self, seconds: float) -> None:
        """Count work that machine code would have saved."""
        self._family.spent += seconds
        if self.saves_up:
            self._spent += seconds

    def __call__(self, compiled: bool, *arguments: Any) -> Any:
        """Run the kernel. Every call must pass the same types: only the first call's are compiled."""
        if compiled:
            return (self._machine_code or self._compile(arguments))(*arguments)
        began = time.thread_time()  # The clock on the wall would count a wait for the GIL as work.
        result = self.under_numpy(*arguments)
        self.spend(time.thread_time() - began)
        return result

    def under_numpy(self, *arguments: Any) -> Any:
        """Run uncompiled, without counting that as a reason to compile."""
        with np.errstate(all="ignore"):
            return self._function(*arguments)

    def _dispatcher(self) -> Any:
        import numba

        # numba names its cache files after the function, and would not notice an edit to a helper's file.
        self._function.__qualname__ = f"{self._function.__name__}_{_build_digest()}"
        return numba.njit(nogil=True, **_OPTIONS)(self._function)

    @cached_property
    def seal(self) -> Path | None:
        """The file that vouches for the kernel's cached code, or None if there is nowhere to write a cache."""
        with suppress(RuntimeError, OSError):
            (dispatcher := self._dispatcher()).enable_caching()
            return _seal(Path(dispatcher.stats.cache_path), self._function.__qualname__)
        return None

    def is_cached(self) -> bool:
        """Look afresh each time, since another process may have compiled it."""
        if "numba" not in sys.modules and _is_cache_empty():
            return False
        return self.seal is not None and os.path.exists(self.seal)

    def _compile(self, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        import numba
        from numba.core.event import Listener, install_listener
        from numba.extending import register_jitable

        import_module(self._family.twins)

        class Announce(Listener):
            def on_start(self, event: Any) -> None:
                _announce()

            def on_end(self, event: Any) -> None:
                pass

        with _lock, install_listener("numba:compile", Announce()):
            if self._machine_code:
                return self._machine_code
            while _unregistered:
                function, inline = _unregistered.pop()
                register_jitable(forceinline=inline, **_OPTIONS)(function)
            signature = tuple(numba.typeof(argument) for argument in arguments)
            dispatcher = self._dispatcher()
            try:
                dispatcher.enable_caching()
                with _verified_cache(Path(dispatcher.stats.cache_path), self._function.__qualname__):
                    dispatcher.compile(signature)
            except (RuntimeError, OSError):  # There is nowhere to write a cache.
                dispatcher = self._dispatcher()
                dispatcher.compile(signature)
            self._machine_code, self.was_built = dispatcher, bool(dispatcher.stats.cache_misses)
            return dispatcher


@cache  # so that it is said once
def _announce() -> None:
    print(
        "squarely: compiling fast code for this processor (once; `squarely compile` does it beforehand)",
        file=sys.stderr,
    )


def _digest(paths: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()[:12]


@cache
def _is_cache_empty() -> bool:
    """Say whether that is plain without importing numba, which moves on to another folder if it cannot write to one."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    folder = Path(chosen or Path(__file__).parent)
    is_in_use = os.access(folder, os.W_OK) or not os.path.exists(folder)
    return is_in_use and not any(folder.glob("*/*.sha256" if chosen else "**/*.sha256"))


def _seal(folder: Path, name: str) -> Path:
    return folder / f"{name}.py{sys.version_info.major}{sys.version_info.minor}.sha256"


@contextmanager
def _verified_cache(folder: Path, name: str) -> Iterator[None]:
    """Remove a kernel's cached files if they have changed since numba wrote them. It would run them as they are."""
    pattern = f"*.{name}-*.py{sys.version_info.major}{sys.version_info.minor}*.nb[ic]"
    seal = _seal(folder, name)
    sealed = seal.read_bytes() if seal.exists() else b""
    if sealed != _digest(folder.glob(pattern)).encode():
        for path in folder.glob(pattern):
            path.unlink(missing_ok=True)
    yield
    with suppress(OSError):
        if sealed != (digest := _digest(folder.glob(pattern)).encode()):
            seal.write_bytes(digest)


@cache
def _build_digest() -> str:
    """Identify all that machine code depends on, so that a seal vouches only for code that numba will accept."""
    import numba
    from llvmlite.binding import get_host_cpu_name
    from numba.core.codegen import get_host_cpu_features

    name, features = (getattr(numba.config, key) for key in ("CPU_NAME", "CPU_FEATURES"))
    target = name or get_host_cpu_name(), get_host_cpu_features() if features is None else features
    source = _digest(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(repr((source, numba.__version__, target)).encode()).hexdigest()[:12]


if hasattr(os, "register_at_fork"):
    # A child must not inherit the lock, or numba's, from a thread that was compiling.
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
