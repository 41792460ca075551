"""The hardware and the versions that the figures belong to."""

import importlib.metadata
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.harness import Case, Entrant, Harness
from benchmarks.peers import OURS, PACKAGES, Job

_FLOPS = 1 << 30


def _peak_job() -> Job:
    from benchmarks.peak import multiply_adds  # this loads numba, which only the worker should

    return Job(multiply_adds(_FLOPS))


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    return names[0].partition(":")[2].strip() if names else platform.processor() or platform.machine()


def describe(harness: Harness, peers: Sequence[str]) -> dict[str, Any]:
    """The CPU, its measured float32 peak on the harness's threads, and the versions of the packages."""
    peak = harness.measure(Case("peak", [Entrant(OURS, OURS, _peak_job)], seconds=1))[0][OURS]
    packages = dict.fromkeys([*(PACKAGES[peer] for peer in peers), "numpy", "numba"])
    return {
        "processor": _processor(),
        "system": f"{platform.system()} {platform.machine()}",
        "threads": harness.threads,
        "peak_gflops": _FLOPS / min(peak.samples) / 1e9,
        "versions": {
            "python": platform.python_version(),
            **{p: importlib.metadata.version(p) for p in packages},
        },
    }
