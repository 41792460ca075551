"""The data set protocol, and data sets made of tensors or of other data sets."""

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

import autograd as ag
from autograd.core.random import numpy_generator
from nn.data.collate import as_array, default_collate

Example = TypeVar("Example", covariant=True)


class Dataset(Generic[Example]):
    """Examples by number. A subclass defines `__getitem__` and `__len__`.

    It may also define `get_batch(indices)`, which returns many examples, already collated, in one step.
    """

    def __getitem__(self, index: Any) -> Example:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __add__(self, other: "Dataset") -> "ConcatDataset":
        return ConcatDataset([self, other])


class IterableDataset(Dataset[Example]):
    """A stream of examples. A subclass defines `__iter__`."""

    def __iter__(self) -> Iterator[Example]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


def fetch_batch(dataset: Any, indices: Sequence[Any]) -> Any:
    """The collated examples at `indices`: in one step if the data set can, else one by one."""
    # A subclass that changes `__getitem__` must not be bypassed by the `get_batch` that it inherits.
    for cls in type(dataset).__mro__:
        if "get_batch" in vars(cls) and issubclass(cls, Dataset):
            return dataset.get_batch(indices)
        if "__getitem__" in vars(cls):
            break
    return collate_each(dataset, indices)


def collate_each(dataset: Any, indices: Sequence[Any]) -> Any:
    """Fetch the examples at `indices` one by one, and collate them."""
    if len(indices) == 0:  # a rank's share of a short batch can be empty, yet needs the right shapes
        return [part[:0] for part in default_collate([dataset[0]])]
    return default_collate([dataset[index] for index in indices])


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

    def get_batch(self, indices: Sequence[int]) -> list:
        """The rows at `indices` of each tensor."""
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

    def get_batch(self, indices: Sequence[int]) -> Any:
        """A batch from the whole data set, as fast as that one gives it."""
        return fetch_batch(self.dataset, [self.indices[i] for i in indices])


class ConcatDataset(Dataset):
    """Several data sets, end to end."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise ValueError("ConcatDataset needs at least one data set")
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]

    def __getitem__(self, index: int) -> Any:
        index = range(len(self))[index]
        part = bisect.bisect_right(self.cumulative_sizes, index)
        return self.datasets[part][index - (self.cumulative_sizes[part - 1] if part else 0)]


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
