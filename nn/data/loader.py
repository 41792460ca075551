"""`DataLoader`: a data set, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic

import autograd as ag
from nn.data.collate import default_collate, default_convert
from nn.data.dataset import Example, IterableDataset
from nn.data.samplers import BatchSampler, RandomSampler, SequentialSampler
from nn.data.worker import Reader
from nn.data.worker import get_worker_info as get_worker_info


class DataLoader(Generic[Example]):
    """Batches of a data set, in order or shuffled anew for each pass. The arguments are PyTorch's.

    With `num_workers` above 0, that many processes each prepare `prefetch_factor` batches ahead, and the
    batches still come in order. `batch_size=None` gives single examples.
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
        if (
            num_workers < 0
            or timeout < 0
            or (num_workers and prefetch_factor is not None and prefetch_factor < 1)
        ):
            raise ValueError(
                "num_workers and timeout must not be negative, and prefetch_factor must be positive"
            )
        if num_workers and prefetch_factor is None:
            prefetch_factor = 2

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
        self.sampler = loader._index_sampler
        stream = self.sampler if isinstance(loader.dataset, IterableDataset) else None
        reader = Reader(loader.dataset, loader.collate_fn, loader.batch_sampler is not None, stream)
        if loader.num_workers > 0:
            from nn.data.prefetching import from_workers  # which loads `multiprocessing`

            self.batches = from_workers(loader, reader, self.sampler)
        else:
            self.batches = reader.batches(self.sampler)

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> "_Pass":
        return self

    def __next__(self) -> Any:
        return next(self.batches)
