"""A process that holds one peer's job and times it on request. Between its turns it is stopped."""

import contextlib
import ctypes
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from benchmarks.peers import Job

_COLD_SECONDS = 0.1  # in a shorter run, caches that the other peers emptied matter: the first is not timed
_WARMING_SECONDS = 0.02  # a shared cache takes several runs to give up what the other peers left in it


class BenchmarkError(RuntimeError):
    """A job failed, or the peers' results differ."""


class Crash(RuntimeError):
    """The process of the entrant `label` died, or stopped answering."""

    def __init__(self, label: str, what: str) -> None:
        super().__init__(f"{label} {what}")
        self.label = label


class _Bench:
    """The worker's side. Its methods are the requests."""

    def __init__(self) -> None:
        self.compiled: list[str] = []

    def prepare(self, build: Callable[[], Job]) -> Any:
        self.job = build()
        self.needs_warming = False
        return self.job.results

    def time(self, seconds: float) -> float:
        """The mean time of as many runs as fit into `seconds`, and at least one."""
        run, count, batch = self.job.run, 0, 1
        start = time.perf_counter()
        while self.needs_warming:
            run()
            self.needs_warming = time.perf_counter() - start < min(seconds, _WARMING_SECONDS)
        start = time.perf_counter()
        while batch > 0:
            for _ in range(batch):
                run()
            count += batch
            each = (time.perf_counter() - start) / count
            batch = min(count, round(seconds / each) - count)
        self.needs_warming = each < _COLD_SECONDS
        return each

    def peak_bytes(self) -> int | None:
        """The most memory that this process has had resident. Not on Windows."""
        if sys.platform == "win32":
            return None
        import resource

        status = Path("/proc/self/status")
        if status.exists():  # on Linux, getrusage counts the parent's memory at the fork too
            return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    def steady_bytes(self) -> int | None:
        """The same during one more run, which leaves out what only the first runs need. Linux only."""
        if sys.platform != "linux":
            return None
        Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from what is resident now
        self.job.run()
        return self.peak_bytes()

    def facts(self) -> dict[str, Any]:
        return {name: getattr(self.job, name) for name in ("traffic", "flops", "first_seconds")}

    def has_compiled(self) -> bool:
        return bool(self.compiled)


def _serve(pipe: Connection, threads: int, is_ours: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":  # JAX takes its number of threads from the affinity
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    bench = _Bench()
    if is_ours:
        from autograd import kernels

        kernels.on_compile(bench.compiled.append)
    while True:
        request, *arguments = pipe.recv()
        try:
            pipe.send(getattr(bench, request)(*arguments))
        except Exception:
            pipe.send(BenchmarkError(traceback.format_exc()))


def use_threads(threads: int) -> None:
    """Set the environment that workers inherit, so that every library uses this many threads."""
    for library in "NUMBAGRAD", "OMP", "MKL", "OPENBLAS":
        os.environ[f"{library}_NUM_THREADS"] = str(threads)
    for handicap in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":  # NumPy should pick its best kernels
        os.environ.pop(handicap, None)
    os.environ["JAX_PLATFORMS"] = "cpu"


class Worker:
    """The parent's side. Stopping the process keeps its spinning threads out of the other peers' turns."""

    def __init__(self, label: str, threads: int, is_ours: bool) -> None:
        self.label = label
        self.patience: float | None = None  # the seconds to wait for an answer
        self.pipe, far_end = multiprocessing.Pipe()
        context = multiprocessing.get_context("spawn")
        self.process: Any = context.Process(target=_serve, args=(far_end, threads, is_ours))
        self.process.start()
        far_end.close()

    def _set_running(self, runs: bool) -> None:
        if sys.platform == "win32":
            switch = ctypes.windll.ntdll.NtResumeProcess if runs else ctypes.windll.ntdll.NtSuspendProcess
            switch(ctypes.c_void_p(self.process.sentinel))
        else:
            os.kill(self.process.pid, signal.SIGCONT if runs else signal.SIGSTOP)

    def send(self, *request: Any) -> None:
        """Start on a request, without waiting for it."""
        with contextlib.suppress(ConnectionError, ProcessLookupError):  # `receive` reports a crash
            self._set_running(True)
            self.pipe.send(request)

    def receive(self) -> Any:
        """Wait for the answer."""
        try:
            if not self.pipe.poll(self.patience):
                raise Crash(self.label, f"gave no answer in {self.patience:.0f} s")
            answer = self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            raise Crash(self.label, f"crashed with exit code {self.process.exitcode}") from None
        self._set_running(False)
        if isinstance(answer, BenchmarkError):
            raise answer
        return answer

    def ask(self, *request: Any) -> Any:
        """`send`, then `receive`."""
        self.send(*request)
        return self.receive()

    def close(self) -> None:
        """End the process."""
        self.process.kill()
        self.process.join()
