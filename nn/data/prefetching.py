"""A pass whose batches come from workers: which of them is asked for what, and in which order they answer."""

from __future__ import annotations

import collections
import contextlib
import itertools
import warnings
import weakref
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import autograd as ag
from autograd.core.random import numpy_generator
from nn.data import streams
from nn.data.channel import unpack
from nn.data.processes import Crew, NoWorkers
from nn.data.serving import Answer, Job
from nn.data.worker import InThisThread, Reader, resting

if TYPE_CHECKING:
    from nn.data.loader import DataLoader


def from_workers(loader: DataLoader, reader: Reader, sampler: Iterable) -> Iterator[Any]:
    """The batches of one pass. A loader that cannot have workers says why, and works in this thread."""
    seed = int(numpy_generator(loader.generator).integers(2**62))
    own_seeds = {path: streams.draw_seed(stream) for path, stream in reader.generators().items()}
    job = Job(reader, loader.worker_init_fn, loader.num_workers, seed, own_seeds, ag.get_default_dtype())
    indices = iter(sampler if reader.stream is None else ())
    try:
        return _Prefetching(loader, job, indices)
    except NoWorkers as reason:
        return _without_workers(job, indices, str(reason))


def _without_workers(job: Job, indices: Iterator[Any], reason: str) -> Iterator[Any]:
    warnings.warn(f"this DataLoader works without its workers, since {reason}", stacklevel=5)
    return InThisThread(job.reader, indices, job.seed, job.prepare)


def _crew_for(loader: DataLoader, job: Job) -> Crew:
    crew = resting.pop(loader, None) if loader.persistent_workers else None
    if crew is not None and crew.is_sound and len(crew.processes) == job.workers:
        with contextlib.suppress(RuntimeError):  # a worker was lost in batches that nobody wanted
            crew.drain(loader.timeout)
            return crew
    return Crew(job, loader.multiprocessing_context)


def _release(crew: Crew, loader: DataLoader) -> None:
    if loader.persistent_workers and crew.is_sound:
        resting[loader] = crew
    else:
        crew.close()


class _Request(NamedTuple):
    worker: int
    indices: Any = None
    error: Exception | None = None  # the sampler's, to raise when its turn comes


class _Prefetching:
    """Workers take turns, and each answer makes room for one request. So nothing depends on their timing."""

    def __init__(self, loader: DataLoader, job: Job, indices: Iterator[Any]) -> None:
        self.job, self.indices, self.timeout = job, indices, loader.timeout
        self.crew, self.ahead = _crew_for(loader, job), loader.prefetch_factor or 2
        self.release = weakref.finalize(self, _release, self.crew, loader)
        self.requests: collections.deque[_Request] = collections.deque()
        self.begun: set[int] = set()
        self.is_first = True
        self.instead: Iterator[Any] | None = None
        # A stream that never asks which worker reads it would come once from each. Worker 0 finds out.
        self.is_probing = job.reader.stream is not None and job.prepare is None
        for worker in [0] if self.is_probing else [*range(job.workers)] * self.ahead:
            self._ask(worker)

    def __iter__(self) -> _Prefetching:
        return self

    def __next__(self) -> Any:
        while self.requests:
            worker, _, error = self.requests[0]
            packet = [] if error else self.crew.answer(worker, self.timeout)
            request = self.requests.popleft()
            try:
                kind, content, is_shared = (Answer.ERROR, error, True) if error else unpack(packet)
            except Exception as failure:
                kind, content, is_shared = Answer.CANNOT, f"a batch cannot be rebuilt ({failure!r})", True
            if kind is Answer.CANNOT and (self.is_first or self.job.reader.stream is None):
                self._take_over([request, *self.requests], str(content))
                break
            if self.is_probing:
                for other in [*range(1, self.job.workers if is_shared else 1), 0] * self.ahead:
                    self._ask(other)
            elif kind is not Answer.END:
                self._ask(worker)
            self.is_first = self.is_probing = False
            if kind is Answer.BATCH:
                return content
            if kind is not Answer.END:
                try:
                    raise content if kind is Answer.ERROR else RuntimeError(content)
                finally:
                    del content, error, request  # a cycle through this frame would keep the workers alive
        if self.instead is not None:
            return next(self.instead)
        self.release()
        raise StopIteration

    def _ask(self, worker: int) -> None:
        try:
            is_stream = self.job.reader.stream is not None
            indices = worker not in self.begun if is_stream else next(self.indices)
            self.crew.ask(worker, indices)
            self.begun.add(worker)
            self.requests.append(_Request(worker, indices))
        except StopIteration:
            pass
        except Exception as error:
            self.requests.append(_Request(worker, error=error))

    def _take_over(self, requests: list[_Request], reason: str) -> None:
        self.requests.clear()
        self.crew.close()
        self.instead = _without_workers(
            self.job, itertools.chain(map(_indices_of, requests), self.indices), reason
        )


def _indices_of(request: _Request) -> Any:
    if request.error is not None:
        raise request.error
    return request.indices
