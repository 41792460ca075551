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
from typing import TypeVar

import numpy as np
from llvmlite import ir

from autograd.kernels.runtime.machine_code import address_of
from autograd.kernels.runtime.threads import MAX_THREADS
from autograd.kernels.vectors.emit import WORD, emit_call
from autograd.kernels.vectors.words import Variable, Word, each, function_of_words, while_below

# The board is an array of int64. Fields that threads write often have a cache line each.
LINE = 16
LAUNCH, SIZE, BUSY = (
    0,
    1,
    2,
)  # the launcher's address; the threads allowed; whether a caller has it
OPEN, FUNCTION, ARGUMENTS, TASKS, THREADS, LAST_JOB = range(LINE, LINE + 6)  # OPEN: the job's number, or 0
INSIDE = 2 * LINE  # the workers that may be reading the job
SEATS = 3 * LINE  # then a line for each thread:
NEXT_TASK, ASLEEP, ALARM, BOARD, INDEX = range(5)
BOARD_SIZE = SEATS + MAX_THREADS * LINE

CLAIMS_PER_SHARE = 8
IDLE_YIELDS = 2000  # about a millisecond: longer than Python takes between two kernels of a model
PATIENT_SPINS = 200_000  # a yield can cost a whole time slice, so the caller tries without one first

Count = TypeVar("Count", int, Word)

_INT = ir.IntType(32)
_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"


class _Shared:
    """Words that several threads use. Every access is atomic, and all threads see them in one order."""

    def __init__(self, address: Word) -> None:
        self.address, self.builder = address, address.builder

    def _pointer(self, field: int) -> ir.Value:
        return self.builder.inttoptr((self.address + 8 * field).value, WORD.as_pointer())

    def __getitem__(self, field: int) -> Word:
        return Word(self.builder, self.builder.load_atomic(self._pointer(field), "seq_cst", 8))

    def __setitem__(self, field: int, word: Word | int) -> None:
        self.change("xchg", field, word)

    def change(self, operation: str, field: int, word: Word | int) -> Word:
        """Add a word to a field, or exchange them. Gives what was there."""
        value = word.value if isinstance(word, Word) else WORD(word)
        return Word(self.builder, self.builder.atomic_rmw(operation, self._pointer(field), value, "seq_cst"))

    def seat(self, thread: Word) -> "_Shared":
        """A thread's line of the board."""
        return _Shared(self.address + (thread * LINE + SEATS) * 8)


def share(tasks: Count, threads: Count, thread: Count) -> tuple[Count, Count]:
    """The tasks that `thread` starts with. No two shares differ by more than one task."""
    return tasks * thread // threads, tasks * (thread + 1) // threads


def _emit_work(board: _Shared, thread: Word) -> None:
    function, arguments, tasks, threads = (board[x] for x in (FUNCTION, ARGUMENTS, TASKS, THREADS))
    claim = (tasks // (threads * CLAIMS_PER_SHARE)).at_least(1)
    with each(0, threads) as turn:
        owner = (thread + turn) % threads
        seat, end = board.seat(owner), share(tasks, threads, owner)[1]
        with while_below(upcoming := Variable(seat[NEXT_TASK]), end):
            lo = seat.change("add", NEXT_TASK, claim)
            with board.builder.if_then(lo < end):
                function.call(arguments, lo, (lo + claim).at_most(end), thread)
            upcoming.now = seat[NEXT_TASK]


def _emit_launch(name: str, _: None) -> ir.Module:
    builder, (address, function, arguments, tasks, most_threads) = function_of_words(name, 5)
    board, zero = _Shared(address), Word(builder, 0)
    with builder.if_then(board.change("xchg", BUSY, 1) > 0):  # another Python thread has the team
        function.call(arguments, 0, tasks, 0)
        builder.ret_void()
    threads = board[SIZE].at_most(most_threads).at_most(tasks)
    board[FUNCTION], board[ARGUMENTS], board[TASKS], board[THREADS] = function, arguments, tasks, threads
    with each(0, threads) as thread:
        board.seat(thread)[NEXT_TASK] = share(tasks, threads, thread)[0]
    board[OPEN] = board.change("add", LAST_JOB, 1) + 1
    with each(1, threads) as thread:
        seat = board.seat(thread)
        with builder.if_then(seat[ASLEEP] > 0), builder.if_then(seat.change("xchg", ASLEEP, 0) > 0):
            emit_call(builder, "PyThread_release_lock", ir.VoidType(), seat[ALARM].value)
    _emit_work(board, zero)
    # A worker counts itself in before it checks OPEN, so after these two steps none can touch the job.
    board[OPEN], spins = 0, Variable(zero)
    with while_below(minus_inside := Variable(zero - board[INSIDE]), zero):
        spins.now += 1
        with builder.if_then(spins.now > PATIENT_SPINS):
            emit_call(builder, _YIELD, _INT)
        minus_inside.now = zero - board[INSIDE]
    board[BUSY] = 0
    builder.ret_void()
    return builder.module


def _emit_serve(name: str, _: None) -> ir.Module:
    builder, (address,) = function_of_words(name, 1)
    seat, zero = _Shared(address), Word(builder, 0)
    board, thread, done, idle = _Shared(seat[BOARD]), seat[INDEX], Variable(zero), Variable(zero)
    builder.branch(forever := builder.append_basic_block())
    builder.position_at_end(forever)
    with builder.if_then((job := board[OPEN]) > done.now):
        done.now = job
        board.change("add", INSIDE, 1)
        with builder.if_then(board[OPEN].equals(job)), builder.if_then(thread < board[THREADS]):
            _emit_work(board, thread)
            idle.now = zero
        board.change("add", INSIDE, -1)
        builder.branch(forever)
    with builder.if_then(idle.now < IDLE_YIELDS):
        idle.now += 1
        emit_call(builder, _YIELD, _INT)
        builder.branch(forever)
    seat[ASLEEP], idle.now = 1, zero
    emit_call(builder, "PyThread_acquire_lock", _INT, seat[ALARM].value, _INT(1))
    builder.branch(forever)
    return builder.module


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
        launch, serve = address_of(_emit_launch), address_of(_emit_serve)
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
