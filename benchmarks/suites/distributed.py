"""Data-parallel training under `mpiexec`: a step on several one-thread ranks, beside a step on one."""

import argparse
import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Case, Entrant, Goal
from benchmarks.peers import OURS, Job

BATCH = 32  # on each rank
LEAST_SPEED_UP = 1.7  # of two ranks over one


def _mpiexec() -> str | None:
    return shutil.which(
        "mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    )


def _serve(address: str, synchronised: bool) -> None:
    """One rank: train a step for each byte that arrives. In between it sleeps."""
    import autograd as ag
    import nn
    import optim

    ag.manual_seed(0)  # the same batch on every rank, so that any number of ranks must give the same losses
    model = nn.models.resnet18(num_classes=10, small_stem=True)
    images, labels = ag.randn(BATCH, 3, 32, 32), ag.arange(BATCH) % 10
    replica = nn.parallel.DistributedDataParallel(model) if synchronised else model
    optimizer = optim.Adam(model.parameters(), lr=1e-5)
    with socket.socket(socket.AF_UNIX) as line:
        line.connect(address)
        while line.recv(1):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(replica(images), labels)
            loss.backward()
            optimizer.step()
            line.sendall(np.float64(loss.item()).tobytes())


def ranks_job(ranks: int, synchronised: bool = True) -> Job:
    """Start the ranks, which end when this process does."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/ranks")
        listener.listen(ranks)
        listener.settimeout(120)
        script = f"from {__name__} import _serve; _serve({address!r}, {synchronised})"
        subprocess.Popen(
            [str(_mpiexec()), "-n", str(ranks), sys.executable, "-c", script],
            env=os.environ | {"NUMBAGRAD_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            cwd=Path(__file__).parents[2],
            stdin=subprocess.DEVNULL,
        )
        lines = [listener.accept()[0] for _ in range(ranks)]

    def step() -> float:
        for line in lines:
            line.sendall(b"s")
        return max(np.frombuffer(line.recv(8, socket.MSG_WAITALL)).item() for line in lines)

    return Job(step, [np.array([step(), step()])])


def distributed(options: argparse.Namespace) -> Iterator[Case]:
    """ResNet-18 on 2, 4, ... one-thread MPI ranks, up to --threads, with the same batch on each."""
    if not (_mpiexec() and importlib.util.find_spec("mpi4py")) or options.threads < 2:
        print(
            "The distributed suite needs mpi4py, mpiexec and two threads, and is left out.", file=sys.stderr
        )
        return
    counts = [2**i for i in range(1, options.threads.bit_length())]
    entrants = [Entrant("1 rank", OURS, partial(ranks_job, 1))]
    entrants += [Entrant(f"{ranks} ranks", OURS, partial(ranks_job, ranks)) for ranks in counts]
    # Ranks that exchange nothing show what sharing the machine costs by itself.
    entrants += [Entrant(f"{counts[-1]} unconnected", OURS, partial(ranks_job, counts[-1], False))]
    goal = Goal("2 ranks", most=round(2 / LEAST_SPEED_UP, 3))
    yield Case(f"ResNet-18, batch {BATCH} on each rank", entrants, seconds=5, tolerance=1e-3, goals=[goal])
