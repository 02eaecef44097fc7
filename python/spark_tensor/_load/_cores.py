"""How many cores this process can count on."""

import contextlib
import functools
import math
import os
import sys
from pathlib import Path

from spark_tensor._load import _worker_rank

_CGROUP = Path("/sys/fs/cgroup")


def available() -> int:
    """Returns a Spark task's own, or a rank's share of those that its machine or container has."""
    ranks = _worker_rank.on_this_machine()
    task = getattr(sys.modules.get("pyspark"), "TaskContext", None)
    if ranks is None and task is not None and task.get() is not None:
        return min(int(task.get().cpus()), len(_allowed(0)))
    # A launcher that binds each rank to cores of its own still has all of them.
    shared = min(len(_allowed(0) | _allowed(os.getppid())), _quota())
    return int(max(1, min(len(_allowed(0)), shared // (ranks or 1))))


def _allowed(process: int) -> set[int]:
    try:
        return os.sched_getaffinity(process)
    except (AttributeError, OSError):  # macOS binds nothing.
        return set(range(os.cpu_count() or 1))


@functools.cache
def _quota() -> float:
    """Returns a container's limit, from either version of cgroups."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(
                int, " ".join((_CGROUP / name).read_text() for name in names).split()
            )
            if quota > 0:
                return math.ceil(quota / period)
    return math.inf
