"""Samplers choose the order in which a loader visits the examples."""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np

import autograd as ag
from autograd.core.random import numpy_generator
from nn import parallel
from nn.data.collate import as_array
from nn.data.derived import derived

Item = TypeVar("Item", covariant=True)
DRAWS_AT_ONCE = 4096


def _check_positive(name: str, count: int) -> int:
    if not isinstance(count, int | np.integer) or isinstance(count, bool) or count < 1:
        raise ValueError(f"{name} must be a positive integer, not {count!r}")
    return int(count)


class Sampler(Generic[Item]):
    """An iterable of indices. A subclass defines `__iter__`, and `__len__` if it can."""

    def __iter__(self) -> Iterator[Item]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __len__(self) -> int:
        return len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))


class RandomSampler(Sampler[int]):
    """Indices in random order. They are drawn as they are needed, so `num_samples` may be huge."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: ag.Generator | None = None,
    ) -> None:
        if len(data_source) == 0:
            raise ValueError("cannot shuffle an empty data set")
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = None if num_samples is None else _check_positive("num_samples", num_samples)

    @derived
    def num_samples(self) -> int:
        """How many indices one pass gives."""
        return self._num_samples or len(self.data_source)

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[int]:
        size, left = len(self.data_source), self.num_samples
        while left > 0 and size > 0:
            rng = numpy_generator(self.generator)
            drawn = rng.integers(size, size=DRAWS_AT_ONCE) if self.replacement else rng.permutation(size)
            yield from drawn[:left].tolist()
            left -= len(drawn)


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in random order."""

    def __init__(self, indices: Sequence[int], generator: ag.Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[int]:
        indices = self.indices.tolist() if isinstance(self.indices, ag.Tensor | np.ndarray) else self.indices
        return (indices[i] for i in numpy_generator(self.generator).permutation(len(indices)).tolist())


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn with a probability in proportion to its weight."""

    def __init__(
        self, weights: Any, num_samples: int, replacement: bool = True, generator: ag.Generator | None = None
    ) -> None:
        chances = as_array(weights).astype(np.float64)
        if chances.ndim != 1 or (chances < 0).any() or not 0 < chances.sum() < np.inf:
            raise ValueError("weights must be a vector of finite numbers, none negative and not all zero")
        self.weights, self.num_samples = ag.from_numpy(chances), _check_positive("num_samples", num_samples)
        self.replacement, self.generator = replacement, generator

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[int]:
        weights = as_array(self.weights).astype(np.float64)
        chances = weights / weights.sum()
        rng = numpy_generator(self.generator)
        return iter(rng.choice(len(chances), self.num_samples, self.replacement, chances).tolist())


class BatchSampler(Sampler[list]):
    """What `sampler` gives, in lists of `batch_size`. `drop_last` leaves out a short last list."""

    def __init__(self, sampler: Iterable, batch_size: int, drop_last: bool) -> None:
        self.sampler: Any = sampler
        self.batch_size, self.drop_last = _check_positive("batch_size", batch_size), drop_last

    def __len__(self) -> int:
        full, rest = divmod(len(self.sampler), self.batch_size)
        return full + (rest > 0 and not self.drop_last)

    def __iter__(self) -> Iterator[list]:
        items = iter(self.sampler)

        def next_batch() -> list:
            batch = list(itertools.islice(items, self.batch_size))
            return [] if self.drop_last and len(batch) < self.batch_size else batch

        return iter(next_batch, [])  # a generator would end at the first error of a stream


class _SharedOrder(Sampler[Item]):
    """An order of the examples that depends on the seed and the epoch alone, so every rank knows it."""

    def __init__(self, dataset: Sized, ranks: int | None, rank: int | None, shuffle: bool, seed: int) -> None:
        self.dataset, self.shuffle, self.seed, self.epoch = dataset, shuffle, seed, 0
        self.num_replicas = parallel.world_size() if ranks is None else ranks
        self.rank = parallel.rank() if rank is None else rank
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(f"rank {self.rank} is not one of {self.num_replicas} ranks")

    def set_epoch(self, epoch: int) -> None:
        """Call this before each epoch, on every rank, for a new order. `nn.training.fit` does."""
        self.epoch = epoch


def _epoch_order(sampler: _SharedOrder) -> np.ndarray:
    if sampler.shuffle:
        return np.random.default_rng([sampler.seed % 2**64, sampler.epoch]).permutation(len(sampler.dataset))
    return np.arange(len(sampler.dataset))


class DistributedSampler(_SharedOrder[int]):
    """This rank's share of the indices.

    Every rank gets as many as the others: a few examples are repeated or, with `drop_last`, left out.
    To count each example once, use `GlobalBatchSampler`.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        super().__init__(dataset, num_replicas, rank, shuffle, seed)
        self.drop_last = drop_last

    @derived
    def num_samples(self) -> int:
        """How many indices this rank gets."""
        each, rest = divmod(len(self.dataset), self.num_replicas)
        return each + (rest > 0 and not self.drop_last)

    @derived
    def total_size(self) -> int:
        """How many indices all the ranks get together."""
        return self.num_samples * self.num_replicas

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[int]:
        order = np.resize(_epoch_order(self), self.total_size)
        return iter(order[self.rank :: self.num_replicas].tolist())


class GlobalBatchSampler(_SharedOrder[list]):
    """This rank's share of each batch, for a loader's `batch_sampler`.

    The batches are the same on any number of ranks, and each example is in exactly one share. Shares may
    be uneven, or empty. A single example left over joins the last batch, since batch norm needs two.
    """

    def __init__(
        self,
        dataset: Sized,
        batch_size: int,
        shuffle: bool = True,
        seed: int = 0,
        num_replicas: int | None = None,
        rank: int | None = None,
    ) -> None:
        super().__init__(dataset, num_replicas, rank, shuffle, seed)
        self.batch_size = _check_positive("batch_size", batch_size)

    def __len__(self) -> int:
        full, rest = divmod(len(self.dataset), self.batch_size)
        return full + (rest > (1 if full else 0))

    def __iter__(self) -> Iterator[list]:
        starts = [number * self.batch_size for number in range(1, len(self))]
        for batch in np.split(_epoch_order(self), starts)[: len(self)]:
            yield batch[self.rank :: self.num_replicas].tolist()
