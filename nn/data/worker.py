"""The one worker of a loader that has a `worker_init_fn`: a role that the calling thread takes."""

import contextlib
import contextvars
import dataclasses
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

import autograd as ag


@dataclasses.dataclass(frozen=True)
class WorkerInfo:
    """What a worker may ask about itself."""

    dataset: Any
    seed: int
    id: int = 0
    num_workers: int = 1


_current: contextvars.ContextVar[WorkerInfo | None] = contextvars.ContextVar("worker", default=None)


def get_worker_info() -> WorkerInfo | None:
    """Worker 0 of 1 while a loader with workers and a `worker_init_fn` reads its data set, and else None."""
    return _current.get()


class Worker:
    """It has random streams of its own, as a process would: seeding them leaves the program's alone."""

    def __init__(self, dataset: Any, seed: int) -> None:
        self.info = WorkerInfo(dataset, seed)
        self.streams: tuple = (
            ag.Generator().manual_seed(seed).get_state(),
            np.random.RandomState(seed % 2**32).get_state(),
            random.Random(seed).getstate(),
        )

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Run a block as this worker."""
        token, outer = _current.set(self.info), _swap_streams(*self.streams)
        try:
            yield
        finally:
            self.streams = _swap_streams(*outer)
            _current.reset(token)


def _swap_streams(ours: ag.Tensor, numpys: tuple, pythons: tuple) -> tuple:
    before = ag.get_rng_state(), np.random.get_state(), random.getstate()
    ag.set_rng_state(ours)
    np.random.set_state(numpys)
    random.setstate(pythons)
    return before
