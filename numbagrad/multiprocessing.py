"""`torch.multiprocessing`: Python's own, and `spawn`. A tensor travels as a copy, unless it is shared."""

import multiprocessing
import multiprocessing.connection
import sys
import traceback
from collections.abc import Callable, Sequence
from multiprocessing import *  # noqa: F403
from typing import Any

from nn import parallel


class ProcessRaisedException(Exception):
    """One of the processes of `spawn` raised an exception, whose traceback is the message."""


class ProcessExitedException(Exception):
    """One of the processes of `spawn` was killed, or exited with a status other than 0."""


class ProcessContext:
    """The processes that `spawn` has started."""

    def __init__(self, processes: list[Any], reports: list[Any]) -> None:
        self.processes, self.reports = processes, reports

    def pids(self) -> list[int]:
        """Their process numbers."""
        return [process.pid for process in self.processes]

    def join(self, timeout: float | None = None) -> bool:
        """Wait for one more to end, and say whether all have. If one fails, the others are ended."""
        if running := [process for process in self.processes if process.exitcode is None]:
            open_reports = [report for report in self.reports if not report.closed]
            multiprocessing.connection.wait([*(p.sentinel for p in running), *open_reports], timeout)
        for i, (process, report) in enumerate(zip(self.processes, self.reports, strict=True)):
            if text := _read(report):
                self._fail(ProcessRaisedException(f"process {i} failed:\n{text}"))
            if process.exitcode:
                self._fail(ProcessExitedException(f"process {i} ended with status {process.exitcode}"))
        return all(process.exitcode == 0 for process in self.processes)

    def _fail(self, error: Exception) -> None:
        for process in self.processes:
            process.kill()
            process.join()
        raise error


def _read(report: Any) -> str | None:
    try:
        return report.recv() if not report.closed and report.poll() else None
    except EOFError:
        report.close()
        return None


def _work(fn: Callable[..., Any], index: int, args: Sequence[Any], report: Any) -> None:
    from numbagrad.running.missing import explain

    try:
        fn(index, *args)
    except Exception as error:
        explain(error)
        report.send(traceback.format_exc())
        sys.exit(1)


def spawn(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Call `fn(i, *args)` in each of `nprocs` new processes. Under `mpiexec`, those are the ranks."""
    if (ranks := parallel.world_size()) > 1:
        if nprocs != ranks:
            raise ValueError(f"spawn wants {nprocs} processes, and mpiexec has started {ranks}")
        fn(parallel.rank(), *args)
        parallel.barrier()
        return None if join else ProcessContext([], [])
    starter: Any = multiprocessing.get_context(start_method)
    context = ProcessContext([], [])
    for index in range(nprocs):
        reader, writer = starter.Pipe(duplex=False)
        context.reports.append(reader)
        context.processes.append(starter.Process(target=_work, args=(fn, index, args, writer), daemon=daemon))
        context.processes[-1].start()
        writer.close()
    while join and not context.join():
        pass
    return None if join else context


start_processes = spawn


def set_sharing_strategy(new_strategy: str) -> None:
    """A hint that changes nothing."""
