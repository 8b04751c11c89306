"""How many cores and how much memory this process may use. In a container that is less than the machine has."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _groups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's control groups and those above them, in either of Linux's layouts."""
    with suppress(OSError):
        for _, controllers, path in (line.split(":", 2) for line in MEMBERSHIP.read_text().splitlines()):
            if not controllers or controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                yield from (CGROUPS / controllers / folder for folder in (own, *own.parents))


def _numbers(folder: Path, *names: str) -> list[float]:
    """Return the numbers in those of some files that exist. No limit is infinite."""
    words = [word for name in names if (folder / name).exists() for word in (folder / name).read_text().split()]
    return [math.inf if word in ("max", "-1") else float(word) for word in words]


@cache
def _core_quota() -> float:
    limits = (_numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") for group in _groups("cpu"))
    return min((limit[0] / limit[1] for limit in limits if len(limit) == 2), default=math.inf)


def cores() -> int:
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(visible, _core_quota()))


def _held(group: Path) -> float:
    """Return the memory that a group's processes hold. Cached files do not count, since they give way."""
    with suppress(OSError):
        figures = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        return float(figures.get("anon") or figures.get("total_rss") or 0)
    return 0.0


def free_memory() -> float:
    import psutil

    limits = ((group, _numbers(group, "memory.max", "memory.limit_in_bytes")) for group in _groups("memory"))
    return min([psutil.virtual_memory().available, *(limit[0] - _held(group) for group, limit in limits if limit)])
