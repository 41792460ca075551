"""How many threads kernels use, and how their work is cut into tasks. The threads live in `team.py`."""

import functools
import math
import operator
import os
from pathlib import Path

MAX_THREADS = 1024

# Below this many elements, handing work to another core costs more than it saves.
TASK_ELEMENTS = 16384


def _read_numbers(*files: Path) -> list[int]:
    try:
        return [int(word) for file in files for word in file.read_text().split()]
    except (OSError, ValueError):  # no such controller here, or the quota is "max"
        return []


def _cpu_mounts(top: Path, controllers: str) -> list[Path]:
    """Where a hierarchy's CPU quotas lie. Version 1 names a folder after its controllers, in any order."""
    if not controllers:
        return [top]
    if "cpu" not in controllers.split(","):
        return []
    return [folder for folder in top.glob("*") if "cpu" in folder.name.split(",")]


def _cpu_quota(root: Path) -> float:
    """The tightest CPU quota, in cores, of this process's control groups and their ancestors."""
    membership = root / "proc/self/cgroup"
    quota = math.inf
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        mounts = _cpu_mounts(root / "sys/fs/cgroup", controllers)
        for folder in (mount / part for mount in mounts for part in (group, *group.parents)):
            numbers = _read_numbers(folder / "cpu.max")
            numbers = numbers or _read_numbers(folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us")
            if numbers and numbers[0] > 0:
                quota = min(quota, numbers[0] / numbers[1])
    return quota


def usable_cores(root: Path = Path("/")) -> int:
    """The cores that this process may really use: its affinity, capped by its container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(min(cores, _cpu_quota(root), MAX_THREADS)))


@functools.cache
def core_cache_bytes(root: Path = Path("/")) -> int:
    """The size of a core's second cache, taken as 0.5 to 1.5 MiB. A larger one may serve several cores."""
    try:
        text = (root / "sys/devices/system/cpu/cpu0/cache/index2/size").read_text()
        return min(max(int(text.strip().removesuffix("K")) << 10, 1 << 19), 3 << 19)
    except (OSError, ValueError):
        return 1 << 20


def _default_count() -> int:
    for variable in "NUMBAGRAD_NUM_THREADS", "OMP_NUM_THREADS":
        if text := os.environ.get(variable, "").split(",")[0].strip():
            if not (text.isdecimal() and 1 <= int(text) <= MAX_THREADS):
                raise ValueError(f"{variable} must be a number from 1 to {MAX_THREADS}, not {text!r}")
            return int(text)
    return usable_cores()


_count = 0


def get_num_threads() -> int:
    """The number of threads that kernels use, the caller's included."""
    global _count
    _count = _count or _default_count()
    return _count


def set_num_threads(count: int) -> None:
    """Make kernels use `count` threads, in the whole process."""
    global _count
    if not 1 <= operator.index(count) <= MAX_THREADS:
        raise ValueError(f"set_num_threads needs a number from 1 to {MAX_THREADS}, not {count}")
    _count = operator.index(count)


def split(items: int, elements_each: int = 1) -> tuple[int, int]:
    """Cut `items` into tasks worth handing to a thread: the number of tasks, and the items in each.

    The cut depends on the sizes alone, so sums over tasks give the same bits for any number of threads.
    """
    step = max(1, TASK_ELEMENTS // max(1, elements_each))
    return -(-items // step), step
