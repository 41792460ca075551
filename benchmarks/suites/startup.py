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
from benchmarks.peers import COMPILED, JAX, OUR_SIDES, OURS, TORCH, Job

# Each has a script, and the peers that can run it.
_FIRST_STEPS = {
    "LeNet-5": (
        "from benchmarks import networks, peers; peers.network_job({!r}, 'training', networks.lenet5())",
        (OURS, TORCH, JAX),
    ),
    "A transformer": ("from benchmarks.peers import language; language.first_steps({!r})", (OURS, TORCH)),
}
_FAMILY_STEPS = "from benchmarks.families import FAMILIES, sides; sides.eager_job({!r}, FAMILIES[{!r}], {})"
_SECONDS_TO_COMPILE = {"PPO": 2, "recurrent cell": 2, "GPT": 10}  # the most, for these families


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
    """A new process's first training steps, with a warm and an empty cache, and what compiling adds."""
    for name, (script, peers) in _FIRST_STEPS.items():
        warm = [Entrant(peer, peer, partial(command_job, script.format(peer))) for peer in peers]
        yield Case(f"{name} from a new process, warm cache", warm, goals=[Goal(TORCH, least=1)])
        cold = Entrant(OURS, OURS, partial(command_job, script.format(OURS), empty_cache=True))
        yield Case(f"{name} from a new process, empty cache", [cold], least_rounds=2)
    for name, seconds in _SECONDS_TO_COMPILE.items():
        commands = {side: _FAMILY_STEPS.format(side, name, options.seed) for side in OUR_SIDES}
        sides = [Entrant(side, OURS, partial(command_job, code, True)) for side, code in commands.items()]
        goals = [Goal(COMPILED, most=seconds, adds=True)]
        yield Case(f"What compiling adds: {name}, empty cache", sides, least_rounds=3, goals=goals)
