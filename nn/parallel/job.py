"""This process's part in an MPI job: joining it, waiting for the others, and ending it.

MPI by itself waits for ever on a rank that has raised or exited. So every exchange here is non-blocking, and
a rank that leaves tells the others how many it took part in: one that waits on a later exchange ends the job.
"""

import atexit
import contextlib
import functools
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from autograd import kernels
from autograd.kernels.threads import usable_cores

PATIENCE = 1.0  # seconds of eager polling, after which a waiting rank naps between polls
GRACE = 3.0  # seconds that a failing rank waits to see if all are failing
NAP = 0.001

_yield_core = getattr(os, "sched_yield", lambda: None)


def _launched_size() -> int:
    """The number of ranks that the launcher announced: MPICH's and Intel's, Open MPI's, or Slurm's."""
    size = os.environ.get("PMI_SIZE") or os.environ.get("OMPI_COMM_WORLD_SIZE")
    if not size and "PMIX_RANK" in os.environ:
        size = os.environ.get("SLURM_STEP_NUM_TASKS")
    return int(size or 1)


@functools.cache
def current_job() -> "Job | None":
    """The job that this process belongs to, joined on the first call. None if it runs alone."""
    size = _launched_size()
    if size == 1 and "mpi4py.MPI" not in sys.modules:
        return None
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise RuntimeError(
            f"this is one of {size} MPI processes, but mpi4py did not load ({str(error).splitlines()[0]}): "
            "install it with pip install 'numbagrad[mpi]'"
        ) from None
    if MPI.COMM_WORLD.size < size:
        raise RuntimeError(
            f"{size} processes were launched, but MPI sees {MPI.COMM_WORLD.size}: "
            "use the launcher of the MPI library that mpi4py loads"
        )
    return Job(MPI) if MPI.COMM_WORLD.size > 1 else None


def fail(message: str) -> NoReturn:
    """Print an error and end the whole job with status 1. If all ranks fail alike, it is printed once."""
    job = None
    with contextlib.suppress(RuntimeError):  # the message may be that MPI cannot start
        job = current_job()
    if job is None:
        _report(message)
    elif not job.all_are_failing():
        job.abort(f"rank {job.rank}: {message}")
    elif messages := job.failures.gather(message):
        alike = len(set(messages)) == 1
        _report(message if alike else "\n".join(f"rank {i}: {text}" for i, text in enumerate(messages)))
    sys.exit(1)


class Job:
    """The ranks of `MPI.COMM_WORLD`. All must start the same exchanges on a channel in the same order."""

    def __init__(self, mpi: Any) -> None:
        self.mpi, self.rank, self.size = mpi, mpi.COMM_WORLD.rank, mpi.COMM_WORLD.size
        self.exchanges = 0
        self.departed: dict[int, int] = {}  # each rank that has left, and its count of exchanges
        self._pid, self._report_exception = os.getpid(), sys.excepthook
        self._witness = _start_witness(self.rank)
        sys.excepthook = self._on_exception
        # Gradients have a channel of their own, since ranks may have them ready at different moments.
        self.main, self.gradients, self.failures = (mpi.COMM_WORLD.Dup() for _ in range(3))
        self._share_cores()
        atexit.register(self._leave)

    def start_sum(self, array: np.ndarray, channel: Any) -> Any:
        """Start replacing a contiguous array by its sum over all ranks."""
        self.exchanges += 1
        return channel.Iallreduce(self.mpi.IN_PLACE, array)

    def start_broadcast(self, array: np.ndarray, root: int) -> Any:
        """Start replacing a contiguous array by that of rank `root`."""
        self.exchanges += 1
        return self.main.Ibcast(array, root)

    def advance(self, requests: list[Any]) -> bool:
        """Let MPI work on exchanges, which it does only when called, and say whether they are complete."""
        return self.mpi.Request.Testall(requests)

    def wait(self, *requests: Any) -> None:
        """Return when the exchanges are complete, or end the job if they never can be."""
        pending = list(requests)

        def done() -> bool:
            if self.advance(pending):
                return True
            for rank, exchanges in self._read_goodbyes().items():
                if exchanges < self.exchanges:
                    self.abort(f"rank {rank} exited while rank {self.rank} was waiting for it")
            return False

        _poll(done)

    def all_are_failing(self) -> bool:
        """Whether every rank calls this within a moment."""
        everyone, deadline = self.failures.Ibarrier(), time.monotonic() + GRACE
        _poll(lambda: everyone.Test() or time.monotonic() > deadline)
        return everyone.Test()

    def abort(self, message: str) -> NoReturn:
        """Print a message and end every rank."""
        _report(message)
        self._dismiss_witness()
        time.sleep(0.1)  # the launcher drops output that it has not forwarded yet
        self.mpi.COMM_WORLD.Abort(1)
        os._exit(1)

    def _share_cores(self) -> None:
        """Divide the cores among the ranks that may run on them, unless the user chose a thread count."""
        mine = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
        host = self.main.Split_type(self.mpi.COMM_TYPE_SHARED)
        sharers = sum(not mine.isdisjoint(theirs) for theirs in host.allgather(mine))
        host.Free()
        chosen = os.environ.get("NUMBAGRAD_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS")
        if not chosen and kernels.get_num_threads() == usable_cores():
            kernels.set_num_threads(max(1, usable_cores() // sharers))

    def _on_exception(self, kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        self._report_exception(kind, error, traceback)
        if os.getpid() == self._pid and not self.mpi.Is_finalized():
            self.abort(f"rank {self.rank} of {self.size} failed with {kind.__name__}: {error}")

    def _read_goodbyes(self) -> dict[int, int]:
        while self.failures.iprobe():
            rank, exchanges = self.failures.recv()
            self.departed[rank] = exchanges
        return self.departed

    def _leave(self) -> None:
        if os.getpid() != self._pid:
            return
        if not self.mpi.Is_finalized():
            others = [rank for rank in range(self.size) if rank != self.rank]
            sent = [self.failures.isend((self.rank, self.exchanges), rank) for rank in others]
            _poll(lambda: len(self._read_goodbyes()) == len(others) and self.advance(sent))
        self._dismiss_witness()

    def _dismiss_witness(self) -> None:
        if self._witness:
            self._witness.communicate(b"\n")
            self._witness = None


def _poll(done: Callable[[], bool]) -> None:
    """Wait without holding on to the core, which the rank that is waited for may need."""
    start = time.monotonic()
    while not done():
        if time.monotonic() - start < PATIENCE:
            _yield_core()
        else:
            time.sleep(NAP)


def _start_witness(rank: int) -> subprocess.Popen[bytes] | None:
    """A shell that names this rank if it is killed. MPICH's launcher would give only a process number.

    The shell holds the launcher's socket open, so it has spoken before the launcher clears the job away.
    """
    if "PMI_FD" not in os.environ:
        return None
    last_words = f"rank {rank} (process {os.getpid()} on {socket.gethostname()}) died"
    command = ["/bin/sh", "-c", 'read -r _ || echo "$0" >&2', last_words]
    with contextlib.suppress(OSError):
        return subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[int(os.environ["PMI_FD"])])
    return None


def _report(message: str) -> None:
    sys.stdout.flush()
    sys.stderr.write(message + "\n")  # one write, so that the lines of two ranks do not mix
    sys.stderr.flush()
