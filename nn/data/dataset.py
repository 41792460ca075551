"""The data set protocol, and data sets made of tensors or of other data sets."""

import bisect
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

import autograd as ag
from autograd.core.random import numpy_generator
from nn.data.collate import as_array, default_collate, emptied

Example = TypeVar("Example", covariant=True)


class Dataset(Generic[Example]):
    """Examples by number. A subclass defines `__getitem__` and `__len__`.

    It may also define `__getitems__(indices)`, which returns a list of examples in one step.
    """

    def __getitem__(self, index: Any) -> Example:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __add__(self, other: "Dataset") -> "ConcatDataset":
        return ConcatDataset([self, other])


class IterableDataset(Dataset[Example]):
    """A stream of examples. A subclass defines `__iter__`."""

    def __iter__(self) -> Iterator[Example]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __add__(self, other: Dataset) -> "ChainDataset":  # type: ignore[override]
        return ChainDataset([self, other])


def fetch_examples(dataset: Any, indices: Sequence[Any]) -> Any:
    """The examples at `indices`: in one step if the data set has `__getitems__`, else one by one."""
    getitems = _own_getitems(dataset)
    return getitems(indices) if getitems else [dataset[index] for index in indices]


def fetch_batch(dataset: Any, indices: Sequence[Any]) -> Any:
    """The collated examples at `indices`.

    The built-in data sets give the same without making single examples, in `_numbagrad_batch`: a name that
    no subclass picks by chance. It stands in for its own class's methods alone, never for a subclass's.
    """
    kind = type(dataset)
    owner: Any = next((cls for cls in kind.__mro__ if "_numbagrad_batch" in vars(cls)), None)
    if owner and kind.__getitem__ is owner.__getitem__:
        getitems = _own_getitems(dataset)
        if getattr(getitems, "__func__", getitems) is getattr(owner, "__getitems__", None):
            return dataset._numbagrad_batch(indices)
    return collate_examples(dataset, indices)


def collate_examples(dataset: Any, indices: Sequence[Any]) -> Any:
    """Fetch the examples at `indices`, and collate them."""
    if len(indices) == 0:  # a rank's share of a short batch can be empty, yet needs the right shapes
        return emptied(default_collate(fetch_examples(dataset, [0])))
    return default_collate(fetch_examples(dataset, indices))


def _own_getitems(dataset: Any) -> Callable[[Sequence[Any]], Any] | None:
    # Not one that `__getattr__` borrows from a wrapped data set: that would bypass the wrapper.
    if hasattr(type(dataset), "__getitems__") or "__getitems__" in getattr(dataset, "__dict__", ()):
        return dataset.__getitems__
    return None


class TensorDataset(Dataset[tuple]):
    """Example `i` is row `i` of each tensor (or array)."""

    def __init__(self, *tensors: Any) -> None:
        self.tensors = tuple(ag.as_tensor(tensor) for tensor in tensors)
        if len({len(tensor) for tensor in self.tensors}) != 1:
            raise ValueError(f"TensorDataset needs tensors of one length, not {[len(t) for t in tensors]}")

    def __len__(self) -> int:
        return len(self.tensors[0])

    def __getitem__(self, index: Any) -> tuple:
        return tuple(tensor[index] for tensor in self.tensors)

    def _numbagrad_batch(self, indices: Sequence[int]) -> list:
        return list(self[np.asarray(indices, np.int64)])


class Subset(Dataset):
    """The examples of `dataset` at `indices`."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = as_array(indices).tolist() if isinstance(indices, ag.Tensor) else indices

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, list):
            return self.dataset[[self.indices[i] for i in index]]
        return self.dataset[self.indices[index]]

    def __getitems__(self, indices: Sequence[int]) -> list:
        kind = type(self)
        if kind.__getitem__ is not Subset.__getitem__ and kind.__getitems__ is Subset.__getitems__:
            return [self[index] for index in indices]
        return fetch_examples(self.dataset, [self.indices[i] for i in indices])

    def _numbagrad_batch(self, indices: Sequence[int]) -> Any:
        return fetch_batch(self.dataset, [self.indices[i] for i in indices])


class ConcatDataset(Dataset):
    """Several data sets, end to end."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise ValueError("ConcatDataset needs at least one data set")
        if any(isinstance(dataset, IterableDataset) for dataset in self.datasets):
            raise TypeError("ConcatDataset cannot index an IterableDataset: use ChainDataset")
        self.cumulative_sizes = self.cumsum(self.datasets)

    @staticmethod
    def cumsum(sequence: Iterable[Any]) -> list[int]:
        """Where each data set ends."""
        return list(itertools.accumulate(map(len, sequence)))

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]

    def __getitem__(self, index: int) -> Any:
        index = range(len(self))[index]
        part = bisect.bisect_right(self.cumulative_sizes, index)
        return self.datasets[part][index - (self.cumulative_sizes[part - 1] if part else 0)]


class ChainDataset(IterableDataset):
    """Several streams, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = datasets

    def __len__(self) -> int:
        return sum(map(len, self.datasets))

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.datasets)


def random_split(
    dataset: Any, lengths: Sequence[float], generator: ag.Generator | None = None
) -> list[Subset]:
    """Deal the examples at random into parts. `lengths` are counts, or fractions that add up to 1."""
    total = len(dataset)
    counts = [int(length) for length in lengths]
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(total * fraction) for fraction in lengths]
        for left_over in range(total - sum(counts)):
            counts[left_over % len(counts)] += 1
    if sum(counts) != total or min(lengths) < 0:
        raise ValueError(f"random_split: lengths {list(lengths)} must add up to 1 or to the {total} examples")
    order = numpy_generator(generator).permutation(total)
    return [Subset(dataset, part.tolist()) for part in np.split(order, np.cumsum(counts)[:-1])]
