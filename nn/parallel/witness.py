"""What happens after a rank's death, which the rank cannot see to itself.

MPICH's launcher gives only the number of a process that was killed. And it waits until that rank's output is
closed, so for as long as any child of the rank lives. It kills the children of the other ranks, but it cannot
find those of a rank that it has already reaped. Nor does it end the job if it has reaped a script that
wrapped the rank before the rank's socket closes.
"""

import contextlib
import os
import socket
import subprocess
import sys

# The rank holds the other end of standard input, so reading fails when the rank is gone.
# Standard output is the launcher's socket, on which "abort" is a command of the PMI protocol.
_SCRIPT = """
trap "" PIPE
read -r order || echo "$1" >&2
[ "$order" = leave ] && exit
read -r _
[ -z "$order" ] && sleep 0.1 && echo "cmd=abort exitcode=1" 2>/dev/null
[ "$2" = True ] && kill -s KILL 0
"""


class Witness:
    """A shell that outlives this rank. If the rank dies, it says so, and ends its children and the job.

    It holds the launcher's socket open, so it has spoken before the launcher clears the job away.
    """

    def __init__(self, rank: int) -> None:
        self._shell: subprocess.Popen[bytes] | None = None
        if "PMI_FD" not in os.environ:  # another kind of launcher
            return
        self._launcher = int(os.environ["PMI_FD"])
        last_words = f"rank {rank} (process {os.getpid()} on {socket.gethostname()}) died"
        command = ["/bin/sh", "-c", _SCRIPT, "witness", last_words, str(has_own_process_group())]
        try:
            self._shell = subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=self._launcher)
        except OSError:  # the socket was not handed down to this process
            return
        os.register_at_fork(after_in_child=self._let_go)

    def silence(self) -> None:
        """The rank is about to end the job, and has said why."""
        if self._shell and self._shell.stdin:
            with contextlib.suppress(OSError, ValueError):  # the shell is gone: Ctrl-C reaches it too
                self._shell.stdin.write(b"silence\n")

    def dismiss(self) -> None:
        """The rank is leaving the job in good order."""
        if self._shell:
            self._shell.communicate(b"leave\n")
            self._shell = None

    def _let_go(self) -> None:
        """Keep a forked child that outlives the rank from hiding its death."""
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), self._launcher)
        if self._shell and self._shell.stdin:
            self._shell.stdin.close()


def is_launched_process() -> bool:
    """Whether this is what MPICH's launcher ran, and not a program that inherits the variables from it."""
    pid = str(os.getpid())
    return "PMI_RANK" in os.environ and os.environ.setdefault("NUMBAGRAD_RANK_PROCESS", pid) == pid


def kill_rank() -> None:
    """Kill this process, along with its children and any script that wraps it."""
    os.kill(0 if has_own_process_group() else os.getpid(), 9)  # SIGKILL, which Windows has no name for


def has_own_process_group() -> bool:
    """Whether MPICH's launcher began a session for this rank, so that no other rank is in its group."""
    return sys.platform != "win32" and "MPI_LOCALRANKID" in os.environ and os.getpgrp() == os.getsid(0)
