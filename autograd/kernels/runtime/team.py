"""The one pool of threads: native workers that run any kernel's tasks, given a function pointer.

The caller posts a job on a shared board and starts on it at once. Each thread has an even share of the
tasks, so that successive kernels find their data in the same core's cache, and helps with the other shares
when its own is done. The caller waits only for tasks that are running, never for a worker to wake: when
the cores are busy, a job simply runs on fewer threads. Idle workers yield the core for a moment, then sleep.
"""

import ctypes
import os
import sys
import threading
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from autograd.kernels.runtime.compiler import callback, helper
from autograd.kernels.runtime.launches import TASK_FUNCTION
from autograd.kernels.runtime.threads import MAX_THREADS

# The board is an array of int64. Fields that threads write often have a cache line each.
LINE = 16
LAUNCH, SIZE, BUSY = 0, 1, 2  # the address of `_launch`; the threads allowed; whether a caller has the board
OPEN, FUNCTION, ARGUMENTS, TASKS, THREADS, LAST_JOB = range(LINE, LINE + 6)  # OPEN: the job's number, or 0
INSIDE = 2 * LINE  # the workers that may be reading the job
SEATS = 3 * LINE  # then a line for each thread:
NEXT_TASK, ASLEEP, ALARM, BOARD, INDEX = range(5)
BOARD_SIZE = SEATS + MAX_THREADS * LINE

CLAIMS_PER_SHARE = 8
IDLE_YIELDS = 2000  # about a millisecond: longer than Python takes between two kernels of a model
PATIENT_SPINS = 200_000  # a yield can cost a whole time slice, so the caller tries without one first

_WORD = cgutils.intp_t

_yield_core = types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32()
)
_wait_for = types.ExternalFunction("PyThread_acquire_lock", types.int32(types.intp, types.int32))
_ring = types.ExternalFunction("PyThread_release_lock", types.void(types.intp))


def _field(builder: ir.IRBuilder, board: ir.Value, index: ir.Value) -> ir.Value:
    return builder.gep(builder.inttoptr(board, _WORD.as_pointer()), [index])


def _atomic(operation: str) -> Any:
    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return builder.atomic_rmw(operation, _field(builder, args[0], args[1]), args[2], "seq_cst")

    return intrinsic(lambda typing, board, index, value: (types.intp(*[types.intp] * 3), codegen))


_add, _swap = _atomic("add"), _atomic("xchg")  # both return the old value


@intrinsic
def _read(typing: Any, board: Any, index: Any) -> Any:
    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return builder.load_atomic(_field(builder, *args), "seq_cst", 8)

    return types.intp(types.intp, types.intp), codegen


@intrinsic
def _call(typing: Any, function: Any, arguments: Any, lo: Any, hi: Any, thread: Any) -> Any:
    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        builder.call(builder.inttoptr(args[0], TASK_FUNCTION.as_pointer()), args[1:])

    return types.void(*[types.intp] * 5), codegen


@helper
def share(tasks: int, threads: int, thread: int) -> tuple[int, int]:
    """The tasks that `thread` starts with. No two shares differ by more than one task."""
    return tasks * thread // threads, tasks * (thread + 1) // threads


@helper
def _work(board: int, thread: int) -> None:
    function, arguments = _read(board, FUNCTION), _read(board, ARGUMENTS)
    tasks, threads = _read(board, TASKS), _read(board, THREADS)
    claim = max(1, tasks // (threads * CLAIMS_PER_SHARE))
    for turn in range(threads):
        owner = (thread + turn) % threads
        counter, end = SEATS + owner * LINE + NEXT_TASK, share(tasks, threads, owner)[1]
        while _read(board, counter) < end:
            lo = _add(board, counter, claim)
            if lo < end:
                _call(function, arguments, lo, min(lo + claim, end), thread)


@callback(types.void(*[types.intp] * 5))
def _launch(board: int, function: int, arguments: int, tasks: int, most_threads: int) -> None:
    if _swap(board, BUSY, 1):  # another Python thread has the team
        _call(function, arguments, 0, tasks, 0)
        return
    threads = min(_read(board, SIZE), most_threads, tasks)
    _swap(board, FUNCTION, function)
    _swap(board, ARGUMENTS, arguments)
    _swap(board, TASKS, tasks)
    _swap(board, THREADS, threads)
    for thread in range(threads):
        _swap(board, SEATS + thread * LINE + NEXT_TASK, share(tasks, threads, thread)[0])
    _swap(board, OPEN, _add(board, LAST_JOB, 1) + 1)
    for seat in range(SEATS + LINE, SEATS + threads * LINE, LINE):
        if _read(board, seat + ASLEEP) and _swap(board, seat + ASLEEP, 0):
            _ring(_read(board, seat + ALARM))
    _work(board, 0)
    # A worker counts itself in before it checks OPEN, so after these two steps none can touch the job.
    _swap(board, OPEN, 0)
    spins = 0
    while _read(board, INSIDE):
        spins += 1
        if spins > PATIENT_SPINS:
            _yield_core()
    _swap(board, BUSY, 0)


@callback(types.void(types.intp))
def _serve(seat: int) -> None:
    board, thread = _read(seat, BOARD), _read(seat, INDEX)
    done = idle = 0
    while True:
        job = _read(board, OPEN)
        if job and job != done:
            done = job
            _add(board, INSIDE, 1)
            if _read(board, OPEN) == job and thread < _read(board, THREADS):
                _work(board, thread)
                idle = 0
            _add(board, INSIDE, -1)
        elif idle < IDLE_YIELDS:
            idle += 1
            _yield_core()
        else:
            _swap(seat, ASLEEP, 1)
            _wait_for(_read(seat, ALARM), 1)
            idle = 0


def _python_api(name: str, *arguments: int) -> int:
    return ctypes.PYFUNCTYPE(ctypes.c_size_t, *[ctypes.c_size_t] * len(arguments))((name, ctypes.pythonapi))(
        *arguments
    )


class _Team:
    """The board and its workers. Neither is ever freed: a worker may still be spinning as Python exits."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """Start afresh: a forked child has none of its parent's threads."""
        self.address, self.size, self.seated = 0, 0, 1
        self.lock = threading.Lock()

    def resize(self, size: int) -> None:
        launch, serve = _launch(), _serve()
        with self.lock:
            if not self.address:
                self.address = -(-_python_api("PyMem_RawCalloc", BOARD_SIZE + LINE, 8) // 128) * 128
            board = np.ctypeslib.as_array((ctypes.c_int64 * BOARD_SIZE).from_address(self.address))
            for thread in range(self.seated, size):
                self.seated = thread + 1  # first, so that no interrupt can lead to two workers in one seat
                seat, alarm = board[SEATS + thread * LINE :], _python_api("PyThread_allocate_lock")
                _python_api("PyThread_acquire_lock", alarm, 1)
                seat[[ALARM, BOARD, INDEX]] = alarm, self.address, thread
                # If the system refuses a thread, the others take its share.
                _python_api("PyThread_start_new_thread", serve, seat.ctypes.data)
            board[[LAUNCH, SIZE]] = launch, size
            self.size = size


_team = _Team()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_team.forget)


def board_for(threads: int) -> int:
    """The address of the board, with workers seated for `threads` threads."""
    if _team.size != threads:
        _team.resize(threads)
    return _team.address
