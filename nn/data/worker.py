"""Reading a data set, and what it means to do so as a loader's worker."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import random
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

import autograd as ag
from nn.data import streams
from nn.data.collate import default_collate
from nn.data.dataset import fetch_batch, fetch_examples

if TYPE_CHECKING:
    from nn.data.processes import Crew

# The persistent workers of each loader that is between two passes.
resting: weakref.WeakKeyDictionary[Any, Crew] = weakref.WeakKeyDictionary()


def dismiss_workers(*loaders: object) -> None:
    """End these loaders' persistent workers. The next pass starts new ones."""
    for loader in list(resting):
        if any(loader is other for other in loaders):
            resting.pop(loader).close()


@dataclasses.dataclass(frozen=True)
class Reader:
    """Makes batches. `stream` gives an iterable data set's examples, in lists if it `is_batched`."""

    dataset: Any
    collate: Callable[[Any], Any]
    is_batched: bool
    stream: Iterable | None

    def batches(self, indices: Iterable) -> Iterator[Any]:
        """Those of the stream, or else one for each index or list of indices."""
        return map(self.batch, indices if self.stream is None else self.stream)

    def batch(self, item: Any) -> Any:
        """From what the sampler or the stream gave."""
        try:
            if self.stream is not None:
                return self.collate(item)
            if not self.is_batched:
                return self.collate(self.dataset[item])
            if self.collate is default_collate:
                return fetch_batch(self.dataset, item)
            return self.collate(fetch_examples(self.dataset, item))
        except StopIteration as error:  # it would pass for the end of the epoch
            raise RuntimeError(f"{type(self.dataset).__name__} raised StopIteration for {item}") from error

    def generators(self) -> dict[str, Any]:
        """The random streams that the data set, its transforms and the collate function hold, by path."""
        found = streams.find_streams({"dataset": self.dataset, "collate": self.collate})
        return {path: stream for path, stream in found.items() if stream not in (np.random, random)}


@dataclasses.dataclass(frozen=True)
class WorkerInfo:
    """What a worker may ask about itself. `dataset` is its own copy."""

    dataset: Any
    seed: int
    id: int = 0
    num_workers: int = 1


class this_process:
    """Set in a worker's process."""

    info: WorkerInfo | None = None
    has_asked = False


_this_thread: contextvars.ContextVar[WorkerInfo | None] = contextvars.ContextVar("worker", default=None)


def get_worker_info() -> WorkerInfo | None:
    """In a loader's worker, its `id`, `num_workers`, `seed` and `dataset`. Anywhere else, None."""
    this_process.has_asked = True
    return _this_thread.get() or this_process.info


def seed_globally(seed: int) -> None:
    """Seed our default generator, Python's and NumPy's, which then all give different numbers."""
    ag.manual_seed(seed)
    random.seed(seed)
    streams.restart(np.random, [seed])


class InThisThread:
    """A loader's batches where no process can serve: the calling thread acts as worker 0 of 1.

    It has random streams of its own, as a process would, so `prepare` may seed them.
    """

    def __init__(
        self, reader: Reader, indices: Iterable, seed: int, prepare: Callable[[int], None] | None
    ) -> None:
        self.reader, self.info, self.positions = reader, WorkerInfo(reader.dataset, seed), _positions()
        with self._working():
            seed_globally(seed)
            if prepare is not None:
                prepare(0)
            self.stream = None if reader.stream is None else reader.batches(())
        self.indices = iter(indices)

    def __iter__(self) -> InThisThread:
        return self

    def __next__(self) -> Any:
        item = (
            next(self.indices) if self.stream is None else None
        )  # a sampler draws from the program's streams
        with self._working():
            return self.reader.batch(item) if self.stream is None else next(self.stream)

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        token, outer = _this_thread.set(self.info), _positions()
        try:
            _move_to(self.positions)
            yield
        finally:
            self.positions = _positions()
            _move_to(outer)
            _this_thread.reset(token)


def _positions() -> list[tuple[Any, Any]]:
    return [(stream, streams.position_of(stream)) for stream in (ag.default_generator, np.random, random)]


def _move_to(positions: list[tuple[Any, Any]]) -> None:
    for stream, position in positions:
        streams.move_to(stream, position)
