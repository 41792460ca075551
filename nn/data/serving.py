"""The life of a worker's process: it answers each request with a batch, until its socket closes."""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
import enum
import gc
import os
import pickle
import queue
import signal
import socket
import stat
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import autograd as ag
from autograd.core.modes import state
from nn.data import streams
from nn.data.channel import Channel, Packet, pack, unpack
from nn.data.collate import default_collate
from nn.data.worker import Reader, WorkerInfo, seed_globally, this_process

GRACE = 1.0  # seconds in which a dismissed worker may finish its batch
_PR_SET_PDEATHSIG, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = 1, -1, -3


class Job(NamedTuple):
    """What all the workers of a loader are told."""

    reader: Reader
    prepare: Callable[[int], None] | None
    workers: int
    seed: int
    generator_seeds: dict[str, int]
    default_dtype: np.dtype


class Answer(enum.Enum):
    """An answer is one of these, its content, and whether the workers share a stream between them."""

    BATCH = "the batch"
    ERROR = "the exception"
    END = "of this worker's stream"
    CANNOT = "why the job or the batch cannot pass between processes"


def serve(end: socket.socket, number: int, job: Job | None, dies_with_thread: bool) -> None:
    """A worker's main function. One that was not forked gets its job as the first message."""
    _leave_parent(dies_with_thread)
    end.settimeout(None)
    channel = Channel(end)
    requests: queue.SimpleQueue[Packet] = queue.SimpleQueue()
    answers: queue.SimpleQueue[Packet] = queue.SimpleQueue()
    dismissed = threading.Event()

    # With a thread for each direction, neither side ever waits for room in the socket.
    def listen() -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                requests.put(channel.receive())
        dismissed.set()
        requests.put([])
        time.sleep(GRACE)
        os._exit(0)

    def speak() -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                channel.send(answers.get())

    for task in listen, speak:
        threading.Thread(target=task, daemon=True).start()
    try:
        answer = _Worker(job or pickle.loads(unpack(requests.get())), number).answer
    except Exception as error:
        refusal = pack((Answer.CANNOT, f"a worker cannot rebuild the data set ({error!r})", True))
        answer = lambda request: refusal  # noqa: E731
    while (request := requests.get()) and not dismissed.is_set():
        answers.put(answer(request))


class _Worker:
    def __init__(self, job: Job, number: int) -> None:
        self.job, self.number = job, number
        self.stream: Iterator[Any] = iter(())
        self.failure: Exception | None = None
        try:
            self._prepare()
        except Exception as error:
            self.failure = error

    def _prepare(self) -> None:
        job, reader = self.job, self.job.reader
        ag.set_num_threads(1)
        ag.set_default_dtype(job.default_dtype)
        # A copied generator would repeat its numbers in each worker and each pass. The workers of a stream
        # may count on shuffling alike, before each takes its share.
        for path, generator in reader.generators().items():
            streams.restart(
                generator, [job.generator_seeds.get(path, 0), self.number * (reader.stream is None)]
            )
        seed_globally(job.seed + self.number)
        this_process.info = WorkerInfo(reader.dataset, job.seed + self.number, self.number, job.workers)
        this_process.has_asked = job.prepare is not None or self.number > 0
        if job.prepare is not None:
            job.prepare(self.number)

    def answer(self, request: Packet) -> Packet:
        """For a stream, the request says whether a pass begins. Otherwise it holds the indices."""
        try:
            kind, content = Answer.BATCH, self._batch(unpack(request))
        except StopIteration:
            kind, content = Answer.END, None
        except Exception as error:
            kind, content = Answer.ERROR, self._sendable(error)
        info = this_process.info
        if self.job.reader.stream is not None and info and not this_process.has_asked:
            this_process.info = info = dataclasses.replace(
                info, num_workers=1
            )  # it has given all its examples
        try:
            is_fresh = self.job.reader.collate is default_collate  # other code may fill one array again
            return pack((kind, content, info is None or info.num_workers > 1), copies=not is_fresh)
        except Exception as error:
            return pack((Answer.CANNOT, f"a batch cannot leave its worker ({error})", True))

    def _batch(self, request: Any) -> Any:
        reader = self.job.reader
        if self.failure is not None and (reader.stream is None or request):
            raise self.failure
        if reader.stream is None:
            return reader.batch(request)
        if request:
            self.stream = iter(())
            self.stream = reader.batches(())
        return next(self.stream)

    def _sendable(self, error: Exception) -> Exception:
        """The error with its traceback as a note, or one that tells of it."""
        text = f"In worker {self.number} of the DataLoader:\n{''.join(traceback.format_exception(error))}"
        try:
            copy = unpack(pack(error))
            if str(copy) != str(error):
                raise ValueError
        except Exception:  # its constructor has other arguments than its `args`
            try:
                return _Rebuilt(type(error), str(error), text).checked()
            except Exception:
                copy = RuntimeError(f"{type(error).__name__}: {error}")
        copy.add_note(text)
        return copy


class _Rebuilt(Exception):
    """It is unpickled as an exception of another class, whose constructor is not called."""

    def __reduce__(self) -> tuple[Any, ...]:
        cls, message, note = self.args
        return _bare, (cls, message), {"__notes__": [note]}

    def checked(self) -> _Rebuilt:
        str(unpack(pack(self)))
        return self


def _bare(cls: type[Exception], message: str) -> Exception:
    error = cls.__new__(cls)
    error.args = (message,)
    return error


def _leave_parent(dies_with_thread: bool) -> None:
    """Set the process up, and undo what a fork should not have copied."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.freeze()  # the parent's garbage may have finalizers, which delete its files
    state.observers = ()
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        if hasattr(libc, "mallopt"):  # keep one batch's pages for the next: new ones cost more than a copy
            libc.mallopt(_M_MMAP_THRESHOLD, 1 << 25)
            libc.mallopt(_M_TRIM_THRESHOLD, 1 << 29)
        if dies_with_thread:  # even if it hangs in code that holds the GIL
            libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        _reopen_files()


def _reopen_files() -> None:
    """Take a position of one's own in each file that is open for reading. Workers would move each other's."""
    import fcntl

    with contextlib.suppress(OSError):
        for old in map(int, os.listdir("/proc/self/fd")):
            with contextlib.suppress(OSError):
                is_read_only = fcntl.fcntl(old, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
                if is_read_only and stat.S_ISREG(os.fstat(old).st_mode):
                    with open(f"/proc/self/fd/{old}", "rb", buffering=0) as new:
                        new.seek(os.lseek(old, 0, os.SEEK_CUR))
                        os.dup2(new.fileno(), old, os.get_inheritable(old))
