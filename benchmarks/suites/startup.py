"""From a new process to the end of its first work."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Case, Entrant, Goal
from benchmarks.peers import JAX, OURS, TORCH, Job

# Each has a script, and the peers that can run it.
_FIRST_STEPS = {
    "LeNet-5": (
        "from benchmarks import networks, peers; peers.network_job({!r}, 'training', networks.lenet5())",
        (OURS, TORCH, JAX),
    ),
    "A transformer": ("from benchmarks.peers import language; language.first_steps({!r})", (OURS, TORCH)),
}


def command_job(script: str, empty_cache: bool = False) -> Job:
    """Run `script` in a new interpreter, which exits at once. A run beforehand fills the cache."""

    def run() -> None:
        with tempfile.TemporaryDirectory() as folder:
            environment = {**os.environ, "NUMBAGRAD_CACHE_DIR": folder} if empty_cache else None
            command = [sys.executable, "-c", f"{script}; import os; os._exit(0)"]
            subprocess.run(command, check=True, env=environment, cwd=Path(__file__).parents[2])

    if not empty_cache:
        run()
    return Job(run)


def startup(options: argparse.Namespace) -> Iterator[Case]:
    """A new process that trains LeNet-5 or a transformer for two steps, with a warm and an empty cache."""
    for name, (script, peers) in _FIRST_STEPS.items():
        warm = [Entrant(peer, peer, partial(command_job, script.format(peer))) for peer in peers]
        yield Case(f"{name} from a new process, warm cache", warm, goals=[Goal(TORCH, least=1)])
        cold = Entrant(OURS, OURS, partial(command_job, script.format(OURS), empty_cache=True))
        yield Case(f"{name} from a new process, empty cache", [cold], least_rounds=2)
