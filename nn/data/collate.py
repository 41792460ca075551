"""Joining single examples into a batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import autograd as ag
from autograd.core import array_of


def as_array(values: Any) -> np.ndarray:
    """The numbers in a tensor, an array or a list, to read. A tensor keeps its layout in memory."""
    return array_of(values) if isinstance(values, ag.Tensor) else np.asarray(values)


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack tensors, arrays and numbers along a new first axis, inside any dicts, tuples and lists."""
    first = batch[0]
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, ag.Tensor):
        return ag.stack(list(batch))
    if isinstance(first, np.ndarray | np.generic | int | float):
        return ag.from_numpy(np.stack(batch) if isinstance(first, np.ndarray) else np.array(batch))
    if isinstance(first, Mapping):
        return {key: default_collate([example[key] for example in batch]) for key in first}
    if isinstance(first, Sequence):
        if any(len(example) != len(first) for example in batch):
            raise RuntimeError("cannot batch examples of different lengths: pad them in a collate_fn")
        columns = [default_collate(column) for column in zip(*batch, strict=True)]
        return type(first)(*columns) if hasattr(first, "_fields") else columns
    raise TypeError(
        f"cannot batch examples of type {type(first).__name__}: turn them into tensors, arrays or numbers "
        "(images with transforms.ToTensor), or give a collate_fn"
    )
