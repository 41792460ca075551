"""`DataLoader`: a data set, a batch at a time."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic

import autograd as ag
from autograd.core.random import numpy_generator
from nn.data.collate import default_collate, default_convert
from nn.data.dataset import Example, IterableDataset, fetch_batch, fetch_examples
from nn.data.samplers import BatchSampler, RandomSampler, SequentialSampler
from nn.data.worker import Worker
from nn.data.worker import get_worker_info as get_worker_info


class DataLoader(Generic[Example]):
    """Batches of a data set, in order or shuffled anew for each pass. The arguments are PyTorch's.

    Loading happens in the calling thread, since the cores are busy training. With `num_workers` above 0, a
    `worker_init_fn` is called before each pass, as worker 0 of 1. `batch_size=None` gives single examples.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable | None = None,
        batch_sampler: Iterable | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: ag.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        is_stream = isinstance(dataset, IterableDataset)
        if is_stream and (shuffle or sampler is not None or batch_sampler is not None):
            raise ValueError("an IterableDataset has its own order: it takes no shuffle or sampler")
        if shuffle and sampler is not None:
            raise ValueError("a DataLoader takes shuffle=True or a sampler, not both")
        if batch_sampler is not None and (batch_size != 1 or shuffle or sampler is not None or drop_last):
            raise ValueError("batch_sampler replaces batch_size, shuffle, sampler and drop_last")

        if is_stream:
            sampler = dataset
        elif sampler is None:
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)
        self.sampler: Any = sampler
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(self.sampler, batch_size, drop_last)

        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, drop_last
        self.batch_sampler: Any = batch_sampler
        self.collate_fn = collate_fn or (default_convert if batch_sampler is None else default_collate)
        self.generator, self.num_workers, self.pin_memory = generator, num_workers, pin_memory
        self.timeout, self.worker_init_fn, self.in_order = timeout, worker_init_fn, in_order
        self.prefetch_factor, self.persistent_workers = prefetch_factor, persistent_workers
        self.multiprocessing_context, self.pin_memory_device = multiprocessing_context, pin_memory_device

    def __len__(self) -> int:
        return len(self._index_sampler)

    def __iter__(self) -> Iterator[Any]:
        return self._get_iterator()

    # PyTorch's names, which subclasses override.

    @property
    def _index_sampler(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def _get_iterator(self) -> Iterator[Any]:
        return _Pass(self)


class _Pass:
    """One pass over a loader. Unlike a generator, it has a length and outlives an error in one batch."""

    def __init__(self, loader: DataLoader) -> None:
        self.dataset, self.collate, self.sampler = loader.dataset, loader.collate_fn, loader._index_sampler
        self.is_batched = loader.batch_sampler is not None
        self.is_stream = isinstance(self.dataset, IterableDataset)
        self.as_worker: Callable[[], contextlib.AbstractContextManager] = contextlib.nullcontext
        if loader.num_workers > 0 and loader.worker_init_fn is not None:
            seed = int(numpy_generator(loader.generator).integers(2**63))
            self.as_worker = Worker(self.dataset, seed).working
            with self.as_worker():
                loader.worker_init_fn(0)
        with self.as_worker() if self.is_stream else contextlib.nullcontext():
            self.items = iter(self.sampler)  # a stream's examples, or else indices

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> "_Pass":
        return self

    def __next__(self) -> Any:
        if self.is_stream:
            with self.as_worker():
                return self.collate(next(self.items))
        item = next(self.items)
        try:
            with self.as_worker():
                return self._fetch(item)
        except StopIteration as error:  # it would pass for the end of the epoch
            raise RuntimeError(f"{type(self.dataset).__name__} raised StopIteration for {item}") from error

    def _fetch(self, item: Any) -> Any:
        if not self.is_batched:
            return self.collate(self.dataset[item])
        if self.collate is default_collate:
            return fetch_batch(self.dataset, item)
        return self.collate(fetch_examples(self.dataset, item))
