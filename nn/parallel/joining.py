"""The time before a rank has joined its job, in which MPI cannot yet tell the ranks about each other."""

import atexit
import contextlib
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator

from nn.parallel.witness import has_own_process_group

_EARLY_WITNESS = """
import contextlib, os, sys, time
rank, group, last_words = sys.argv[1:]
orders = sys.stdin.read()  # until the rank is gone, or runs another program in its place
time.sleep(0.2)
if os.getppid() != int(rank):
    if not orders:
        os.write(2, f"{last_words}\\n".encode())
    with contextlib.suppress(ProcessLookupError):
        os.killpg(int(group), 9)
"""

_ALARM = """
import os, sys, threading
seconds, victim, message = sys.argv[1:]
reader = threading.Thread(target=os.read, args=(0, 1), daemon=True)
reader.start()
try:
    reader.join(float(seconds))
except KeyboardInterrupt:  # the rank cannot act on it
    os.kill(int(victim), 9)
if reader.is_alive():
    os.write(2, f"{message}\\n".encode())
    os.kill(int(victim), 9)
"""


def _python(script: str, *arguments: object) -> list[str]:
    return [sys.executable, "-I", "-S", "-c", script, *map(str, arguments)]


class EarlyWitness:
    """A process that names a rank that is killed before it joins, and kills what the rank has started.

    It has a process group of its own, so it also speaks when the launcher clears away a rank that hangs.
    """

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, rank: int) -> None:
        """Begin to watch this process. Windows has no process groups to do that with."""
        if sys.platform == "win32":
            return
        who = f"rank {rank} (process {os.getpid()} on {socket.gethostname()})"
        words = f"{who} ended before its first call into nn.parallel"
        command = _python(_EARLY_WITNESS, os.getpid(), os.getpgrp(), words)
        self._process = subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, process_group=0)
        os.register_at_fork(after_in_child=self._let_go)
        atexit.register(self.dismiss)

    def silence(self) -> None:
        """The rank has made its first call, or has said why it stops."""
        if self._process and self._process.stdin:
            with contextlib.suppress(OSError):
                self._process.stdin.write(b"silence\n")

    def dismiss(self) -> None:
        """The rank has joined, or is leaving of its own accord."""
        process, self._process = self._process, None
        if process:
            process.kill()
            process.communicate()

    def _let_go(self) -> None:
        process, self._process = self._process, None
        if process and process.stdin:
            process.stdin.close()


@contextlib.contextmanager
def killed_after(seconds: float, message: str) -> Iterator[None]:
    """Print a message and kill this rank if the block lasts too long.

    That takes another process: while MPI waits for all ranks to start, no Python thread runs.
    """
    victim = 0 if has_own_process_group() else os.getpid()
    command = _python(_ALARM, min(seconds, threading.TIMEOUT_MAX), victim, message)
    with subprocess.Popen(command, stdin=subprocess.PIPE) as alarm:
        try:
            yield
        finally:
            alarm.kill()
