"""`DataLoader`: a data set, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic

import numpy as np

import autograd as ag
from nn.data.collate import default_collate
from nn.data.dataset import Example, IterableDataset, fetch_batch
from nn.data.samplers import BatchSampler, RandomSampler, SequentialSampler


class DataLoader(Generic[Example]):
    """Batches of a data set, in order or shuffled anew for each pass. The arguments are PyTorch's.

    Loading happens in the calling thread, since the cores are busy training: `num_workers`, `pin_memory`
    and the other worker settings are accepted and have no effect. A data set with `get_batch`, as the
    built-in ones are, is indexed once per batch. `batch_size=None` gives single examples.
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
        self._is_stream = isinstance(dataset, IterableDataset)
        if self._is_stream and (shuffle or sampler is not None or batch_sampler is not None):
            raise ValueError("an IterableDataset has its own order: it takes no shuffle or sampler")
        if shuffle and sampler is not None:
            raise ValueError("a DataLoader takes shuffle=True or a sampler, not both")
        if batch_sampler is not None and (batch_size != 1 or shuffle or sampler is not None or drop_last):
            raise ValueError("batch_sampler replaces batch_size, shuffle, sampler and drop_last")

        if self._is_stream:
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
        self.collate_fn = collate_fn or (_to_tensors if batch_sampler is None else default_collate)
        self.generator, self.num_workers, self.pin_memory = generator, num_workers, pin_memory

    def __len__(self) -> int:
        return len(self.sampler if self.batch_sampler is None else self.batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        if self.batch_sampler is None:
            return (self.collate_fn(self._example(item)) for item in self.sampler)
        if self.collate_fn is default_collate and not self._is_stream:
            return (fetch_batch(self.dataset, indices) for indices in self.batch_sampler)
        return (self.collate_fn([self._example(item) for item in items]) for items in self.batch_sampler)

    def _example(self, item: Any) -> Any:
        return item if self._is_stream else self.dataset[item]


def get_worker_info() -> None:
    """None, which tells an `IterableDataset` that it has no other workers to share its examples with."""


def _to_tensors(example: Any) -> Any:
    if isinstance(example, np.ndarray):
        return ag.as_tensor(example)
    if type(example) is dict:
        return {key: _to_tensors(part) for key, part in example.items()}
    return [_to_tensors(part) for part in example] if type(example) in (tuple, list) else example
