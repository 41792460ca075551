"""The hardware and the versions that the figures belong to."""

import importlib.metadata
import platform
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import Case, Entrant, Harness
from benchmarks.peers import OURS, PACKAGES, Job

_FLOPS = 1 << 30


def _peak_job() -> Job:
    from benchmarks.peak import multiply_adds  # this loads numba, which only the worker should

    return Job(multiply_adds(_FLOPS))


def _copy_job(elements: int) -> Job:
    from benchmarks.peak import copies

    run, traffic = copies(elements)
    return Job(run, traffic=traffic)


def _best(harness: Harness, build: Callable[[], Job], seconds: float) -> tuple[float, int]:
    found = harness.measure(Case("peak", [Entrant(OURS, OURS, build)], seconds))[0][OURS]
    return min(found.samples), found.traffic


def bandwidth(harness: Harness, elements: int) -> float:
    """The GB/s, read plus written, of a threaded copy. It depends on which cache holds this many elements."""
    seconds, traffic = _best(harness, partial(_copy_job, elements), 0.05)
    return traffic / seconds / 1e9


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    facts = dict(re.findall(r"(.+?)\s*: (.*)", info.read_text())) if info.exists() else {}
    if "model name" not in facts:
        return platform.processor() or platform.machine()
    # A virtual machine's name for its CPU often leaves out the generation.
    return f"{facts['model name']} (family {facts.get('cpu family')}, model {facts.get('model')})"


def describe(harness: Harness, peers: Sequence[str]) -> dict[str, Any]:
    """The CPU, its measured float32 peak on the harness's threads, and the versions of the packages."""
    packages = dict.fromkeys([*(PACKAGES[peer] for peer in peers), "numpy", "numba"])
    return {
        "processor": _processor(),
        "system": f"{platform.system()} {platform.machine()}",
        "threads": harness.threads,
        "peak_gflops": _FLOPS / _best(harness, _peak_job, 0.2)[0] / 1e9,
        "versions": {
            "python": platform.python_version(),
            **{p: importlib.metadata.version(p) for p in packages},
        },
    }
