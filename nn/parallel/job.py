"""This process's part in an MPI job: joining it, waiting for the others, and ending it.

MPI by itself waits for ever on a rank that has raised, exited or gone on to something else. So every exchange
here is non-blocking, and a rank that leaves or is stuck tells the others how many exchanges it has started.
From that, a waiting rank can see that its wait will never end, and it ends the job. A rank that hangs tells
nothing. So once a wait has lasted too long there is a roll call, and the ranks that do not answer are named.
"""

import atexit
import contextlib
import functools
import os
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from autograd import kernels
from autograd.kernels.runtime.taping import refuse
from autograd.kernels.runtime.threads import usable_cores
from nn.parallel.joining import EarlyWitness, killed_after
from nn.parallel.witness import Witness, has_own_process_group, is_launched_process, kill_rank

PATIENCE = 1.0  # seconds of eager polling, after which a waiting rank naps between polls
GRACE = 3.0  # seconds in which the other ranks can say that they are failing, or waiting, too
NAP = 0.001
DEFAULT_TIMEOUT = 1800.0  # seconds that a rank waits for the others
TIMEOUT_VARIABLE = "NUMBAGRAD_MPI_TIMEOUT"

_ADVICE = f"if that is too short, set {TIMEOUT_VARIABLE} or call nn.parallel.set_timeout"
_chosen_timeout: float | None = None
_early_witness = EarlyWitness()


def set_timeout(seconds: float) -> None:
    """Set how long this rank waits for others before it ends the job. `math.inf` sets no limit."""
    global _chosen_timeout
    _chosen_timeout = _positive("the timeout", seconds)


def _timeout() -> float:
    return _chosen_timeout or _positive(TIMEOUT_VARIABLE, os.environ.get(TIMEOUT_VARIABLE) or DEFAULT_TIMEOUT)


def _positive(name: str, seconds: float | str) -> float:
    with contextlib.suppress(TypeError, ValueError):
        if float(seconds) > 0:
            return float(seconds)
    raise ValueError(f"{name} must be a number of seconds above 0, not {seconds!r}")


def _launched_size() -> int:
    """The number of ranks that the launcher announced: MPICH's and Intel's, Open MPI's, or Slurm's."""
    size = os.environ.get("PMI_SIZE") or os.environ.get("OMPI_COMM_WORLD_SIZE")
    if not size and "PMIX_RANK" in os.environ:
        size = os.environ.get("SLURM_STEP_NUM_TASKS")
    return int(size or 1)


def _launched_rank() -> int:
    names = "PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK"
    return int(next((os.environ[name] for name in names if name in os.environ), 0))


def launched_place() -> tuple[int, int, int]:
    """This process's rank, its rank on its machine, and the number of ranks; without joining the job."""
    local = os.environ.get("MPI_LOCALRANKID") or os.environ.get("OMPI_COMM_WORLD_LOCAL_RANK")
    return _launched_rank(), int(local or os.environ.get("SLURM_LOCALID", "0")), _launched_size()


@functools.cache
def current_job() -> "Job | None":
    """The job that this process belongs to, joined on the first call. None if it runs alone."""
    size = _launched_size()
    if size == 1 and "mpi4py.MPI" not in sys.modules:
        return None
    rank, seconds = _launched_rank(), _timeout()
    others = f"rank {1 - rank}" if size == 2 else "all ranks"
    complaint = (
        f"rank {rank} waited {seconds:g} s for {others} to make a first call into nn.parallel; {_ADVICE}"
    )
    _early_witness.silence()
    with killed_after(seconds, complaint):
        job = _join(size)
    _early_witness.dismiss()
    return job


def _join(size: int) -> "Job | None":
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
    with contextlib.suppress(RuntimeError, ValueError):  # the message may be that MPI cannot start
        job = current_job()
    if job is None:
        _report(message)
    elif not job.all_are_failing():
        job.abort(f"rank {job.rank}: {message}")
    elif messages := job.failures.gather(message):
        alike = len(set(messages)) == 1
        _report(message if alike else "\n".join(f"rank {i}: {text}" for i, text in enumerate(messages)))
    sys.exit(1)


@functools.cache
def end_job_on_exception() -> None:
    """Have an exception that nothing catches end the whole job, even before this rank has joined it."""
    show, pid = sys.excepthook, os.getpid()

    def hook(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        show(kind, error, traceback)
        if os.getpid() != pid:
            return
        job = current_job() if current_job.cache_info().currsize else None
        if job and not job.mpi.Is_finalized():
            job.abort(f"rank {job.rank} failed with {kind.__name__}: {error}")
        elif not job and is_launched_process() and _launched_size() > 1:
            # MPICH's launcher ignores an exit at this stage, and the others would wait. It heeds a signal.
            _report(f"rank {os.environ['PMI_RANK']} failed with {kind.__name__}: {error}")
            _early_witness.silence()
            kill_rank()

    sys.excepthook = hook


class _Notice(NamedTuple):
    """The exchanges that a rank has started on each channel. It has left, or has waited for a while."""

    rank: int
    main: int
    gradients: int
    has_left: bool
    answers_roll_call: bool


class Job:
    """The ranks of `MPI.COMM_WORLD`. All must start the same exchanges on a channel in the same order."""

    def __init__(self, mpi: Any) -> None:
        self.mpi, self.rank, self.size = mpi, mpi.COMM_WORLD.rank, mpi.COMM_WORLD.size
        self._started = {"main": 0, "gradients": 0}
        self._notices: dict[int, _Notice] = {}  # the latest from each other rank
        self._outbox: list[Any] = []
        self.pid = os.getpid()
        self._witness = Witness(self.rank)
        # MPI deletes this attribute when the user finalizes it. After that, any way out is in order.
        mpi.COMM_SELF.Set_attr(mpi.Comm.Create_keyval(delete_fn=lambda *_: self._witness.dismiss()), True)
        end_job_on_exception()
        # Gradients have a channel of their own, since ranks may have them ready at different moments.
        self._channels = {name: mpi.COMM_WORLD.Dup() for name in self._started}
        self.failures = mpi.COMM_WORLD.Dup()
        self._share_cores()
        atexit.register(self._leave)

    def start_sum(self, array: np.ndarray, channel: str = "main") -> Any:
        """Start replacing a contiguous array by its sum over all ranks."""
        self._started[channel] += 1
        return self._channels[channel].Iallreduce(self.mpi.IN_PLACE, array)

    def start_broadcast(self, array: np.ndarray, root: int) -> Any:
        """Start replacing a contiguous array by that of rank `root`."""
        self._started["main"] += 1
        return self._channels["main"].Ibcast(array, root)

    def start_gather(self, mine: np.ndarray, everyone: np.ndarray, lengths: list[int]) -> Any:
        """Start filling `everyone` with the ranks' arrays, one after another."""
        self._started["main"] += 1
        return self._channels["main"].Iallgatherv(mine, [everyone, lengths])

    def wait(self, exchange: Any, channel: str = "main") -> None:
        """Return when an exchange is complete, or end the job if it never can be."""
        refuse("it talks to other ranks")
        if _poll(exchange.Test, PATIENCE):
            return
        if channel == "gradients":
            self._tell_others()
        self._wait_in_naps(exchange.Test, lambda: self._check_others(channel), waited=PATIENCE)

    def _wait_in_naps(
        self, done: Callable[[], bool], check: Callable[[], None] = lambda: None, waited: float = 0
    ) -> None:
        while not _poll(done, PATIENCE / 10, NAP):
            check()
            waited += PATIENCE / 10  # not by the clock, which runs on while the whole job is suspended
            if waited >= _timeout() or any(other.answers_roll_call for other in self._notices.values()):
                self._call_the_roll()

    def _call_the_roll(self) -> NoReturn:
        """End the job. The lowest of the ranks that are waiting names those that are not."""

        def present() -> set[int]:
            answers = [other for other in self._read_notices() if other.answers_roll_call]
            return {self.rank, *(other.rank for other in answers)}

        self._tell_others(answers_roll_call=True)
        _poll(lambda: len(present()) == self.size, GRACE, NAP)
        waiting = present()
        if self.rank != min(waiting):
            time.sleep(2 * GRACE)
        hung = ", ".join(f"rank {rank}" for rank in range(self.size) if rank not in waiting)
        if not hung:
            self.abort(f"all ranks were still waiting for each other after {_timeout():g} s; {_ADVICE}")
        self.abort(f"{hung} hung: rank {self.rank} had no answer after {_timeout():g} s; {_ADVICE}")

    def all_are_failing(self) -> bool:
        """Whether every rank calls this within a moment."""
        return _poll(self.failures.Ibarrier().Test, GRACE, NAP)

    def abort(self, message: str) -> NoReturn:
        """Print a message and end every rank."""
        _report(message)
        self._witness.silence()
        time.sleep(0.1)  # the launcher drops output that it has not forwarded yet
        self.mpi.COMM_WORLD.Abort(1)
        os._exit(1)

    def _share_cores(self) -> None:
        """Divide the cores among the ranks that may run on them, unless the user chose a thread count."""
        mine = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
        host = self.mpi.COMM_WORLD.Split_type(self.mpi.COMM_TYPE_SHARED)
        sharers = sum(not mine.isdisjoint(theirs) for theirs in host.allgather(mine))
        host.Free()
        chosen = os.environ.get("NUMBAGRAD_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS")
        if not chosen and kernels.get_num_threads() == usable_cores():
            kernels.set_num_threads(max(1, usable_cores() // sharers))

    def _tell_others(self, has_left: bool = False, answers_roll_call: bool = False) -> None:
        notice = _Notice(
            self.rank, self._started["main"], self._started["gradients"], has_left, answers_roll_call
        )
        self._outbox = [letter for letter in self._outbox if not letter.Test()]
        self._outbox += [self.failures.isend(notice, rank) for rank in range(self.size) if rank != self.rank]

    def _read_notices(self) -> list[_Notice]:
        while self.failures.iprobe():
            notice = self.failures.recv()
            self._notices[notice.rank] = notice
        return list(self._notices.values())

    def _check_others(self, channel: str) -> None:
        for other in self._read_notices():
            if getattr(other, channel) >= self._started[channel]:
                continue
            if other.has_left:
                self.abort(f"rank {other.rank} exited while rank {self.rank} was waiting for it")
            if other.gradients > self._started["gradients"]:
                self.abort(
                    f"rank {other.rank} is in a backward pass that rank {self.rank} has skipped: "
                    "every rank must take the same number of steps"
                )

    def _leave(self) -> None:
        if os.getpid() != self.pid:
            return
        if not self.mpi.Is_finalized():
            self._tell_others(has_left=True)
            self._wait_in_naps(lambda: sum(other.has_left for other in self._read_notices()) == self.size - 1)
            self.mpi.Request.Waitall(self._outbox)
        self._witness.dismiss()


def _poll(done: Callable[[], bool], seconds: float, nap: float = 0) -> bool:
    """Whether `done()` comes true in time. It yields the core, which the awaited rank may need."""
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            return False
        if nap or not hasattr(os, "sched_yield"):
            time.sleep(nap)
        else:
            os.sched_yield()
    return True


def _report(message: str) -> None:
    sys.stdout.flush()
    sys.stderr.write(message + "\n")  # one write, so that the lines of two ranks do not mix
    sys.stderr.flush()


if is_launched_process():
    end_job_on_exception()
    if _launched_size() > 1 and has_own_process_group():
        _early_witness.start(_launched_rank())
