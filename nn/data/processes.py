"""Starting a loader's workers, hearing from them, and making sure that they end."""

from __future__ import annotations

import ast
import contextlib
import linecache
import multiprocessing
import multiprocessing.connection
import os
import signal
import socket
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Iterator
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import ForkingPickler
from typing import Any

from nn.data.channel import Channel, Packet, pack
from nn.data.serving import GRACE, Job, serve

POLL = 0.25  # seconds between two looks at whether the workers are alive

# A worker ends when its socket closes, so no other child may keep our end of it open.
_our_ends: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _close_our_ends() -> None:
    for end in list(_our_ends):
        end.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_our_ends)


class NoWorkers(Exception):
    """Why this loader cannot be served by other processes."""


class Crew:
    """The processes of one loader. Each answers its requests in the order in which it got them."""

    def __init__(self, job: Job, context: Any) -> None:
        context = _context(context)
        forks = context.get_start_method() == "fork"
        if not forks and _main_would_run_again():
            raise NoWorkers(
                'each worker would run the script again: put it under `if __name__ == "__main__":`'
            )
        self.owner = os.getpid()
        self.processes: list[BaseProcess] = []
        self.channels: list[Channel] = []
        self.unanswered = [0] * job.workers
        self.failure: str | None = None
        self.close = weakref.finalize(self, _end, self.owner, self.processes, self.channels)
        try:
            parcels = [
                self._start(context, number, job if forks else _Parcel(job)) for number in range(job.workers)
            ]
            for number, parcel in enumerate(parcels):
                if isinstance(parcel, _Parcel):
                    self.ask(number, parcel.content)
                    self.unanswered[number] = 0
        except BaseException:
            self.close()
            raise

    def _start(self, context: Any, number: int, job: Job | _Parcel) -> Job | _Parcel:
        ours, theirs = socket.socketpair()
        _our_ends.add(ours)
        ours.settimeout(POLL)
        processes = self.processes
        self.channels.append(Channel(ours, lambda: _check_alive(processes)))
        arguments = theirs, number, job, threading.current_thread() is threading.main_thread()
        process = context.Process(
            target=serve, args=arguments, name=f"DataLoader worker {number}", daemon=True
        )
        # A daemon, such as a pool's worker, may start no children lest it orphan them. These end with it.
        parent = multiprocessing.current_process()
        was_daemon, parent.daemon = parent.daemon, False
        try:
            process.start()
        finally:
            parent.daemon = was_daemon
            theirs.close()
        self.processes.append(process)
        return job

    @property
    def is_sound(self) -> bool:
        """Whether it can take more requests."""
        return self.owner == os.getpid() and self.close.alive

    def ask(self, number: int, request: Any) -> None:
        """Send a request. If the worker is dead, waiting for its answer will say so."""
        packet = pack(request)
        with self._all_or_nothing(), contextlib.suppress(EOFError, OSError):
            self.unanswered[number] += 1
            self.channels[number].send(packet)

    def answer(self, number: int, timeout: float = 0) -> Packet:
        """A worker's next answer. After a timeout, or Ctrl-C during the wait, one may wait again."""
        channel, deadline = self.channels[number], time.monotonic() + timeout
        while self.is_sound and not multiprocessing.connection.wait(
            [channel.end], min(POLL, timeout or POLL)
        ):
            with self._all_or_nothing():
                channel.check()
            if timeout and time.monotonic() > deadline:
                raise RuntimeError(
                    f"DataLoader timed out after {timeout} seconds, waiting for worker {number}"
                )
        with self._all_or_nothing():
            try:
                packet = channel.receive()
            except (EOFError, OSError):
                self.processes[number].join(GRACE)
                raise RuntimeError(_obituary(self.processes[number])) from None
            self.unanswered[number] -= 1
        return packet

    def drain(self, timeout: float) -> None:
        """Drop the answers that an abandoned pass has left."""
        for number, count in enumerate(self.unanswered):
            for _ in range(count):
                self.answer(number, timeout)

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Half a message, or a lost worker, ends the crew. Every later use says why."""
        if not self.is_sound:
            raise RuntimeError(self.failure or "this pass over a DataLoader belongs to another process")
        try:
            yield
        except BaseException as error:
            self.failure = str(error) or "this pass over a DataLoader was interrupted: begin another"
            self.close()
            raise


class _Parcel:
    """A job for a process that is not forked. It is pickled as the process starts, and sent afterwards.

    Locks and shared values can be pickled only at that moment. And `start` would wait for ever, if a child
    died before it had read a large job.
    """

    def __init__(self, job: Job) -> None:
        self.job, self.content = job, b""

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            self.content = bytes(ForkingPickler.dumps(self.job))
        except Exception as error:
            raise NoWorkers(
                f"the data set or one of the loader's functions cannot be pickled ({error})"
            ) from None
        return type(None), ()


def _context(wanted: Any) -> Any:
    """Fork where that is safe and nothing else was chosen: it starts at once, and takes any data set."""
    if wanted is None:
        wanted = multiprocessing.get_start_method(allow_none=True) or (
            "fork" if sys.platform == "linux" else "spawn"
        )
    return multiprocessing.get_context(wanted) if isinstance(wanted, str) else wanted


def _main_would_run_again() -> bool:
    """Whether the script's current line is one that a new process would reach, as it imports the script."""
    main = vars(sys.modules["__main__"])
    if "__file__" not in main or getattr(main.get("__spec__"), "name", "").endswith("__main__"):
        return False
    stack = traceback.walk_stack(sys._current_frames()[threading.main_thread().ident or 0])
    lines = [line for frame, line in stack if frame.f_globals is main and frame.f_code.co_name == "<module>"]
    source = "".join(linecache.getlines(main["__file__"]))
    if not (lines and source):
        return not os.path.exists(main["__file__"])
    return not any(
        isinstance(node, ast.If)
        and node.lineno <= lines[-1] <= (node.end_lineno or 0)
        and "__name__" in ast.unparse(node.test)
        for node in ast.walk(ast.parse(source))
    )


def _check_alive(processes: list[BaseProcess]) -> None:
    for process in processes:
        if not process.is_alive():
            raise RuntimeError(_obituary(process))


def _obituary(process: BaseProcess) -> str:
    cause = f"exited unexpectedly with status {process.exitcode}"
    if process.exitcode is not None and process.exitcode < 0:
        cause = f"was killed by signal {-process.exitcode} ({signal.strsignal(-process.exitcode)})"
    return f"{process.name} (pid {process.pid}) {cause}: num_workers=0 runs its code in this process"


def _end(owner: int, processes: list[BaseProcess], channels: list[Channel]) -> None:
    if os.getpid() != owner:
        return
    for channel in channels:
        with contextlib.suppress(OSError):
            channel.end.shutdown(socket.SHUT_RDWR)
        channel.end.close()
    deadline = time.monotonic() + GRACE
    for process in processes:
        process.join(max(0, deadline - time.monotonic()))
        process.kill()
        process.join()
