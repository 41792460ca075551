"""Joining single examples into a batch."""

import copy
from collections.abc import Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any

import numpy as np

import autograd as ag
from autograd.core import array_of


def as_array(values: Any) -> np.ndarray:
    """The numbers in a tensor, an array or a list, to read. A tensor keeps its layout in memory."""
    return array_of(values) if isinstance(values, ag.Tensor) else np.asarray(values)


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack tensors, arrays and numbers along a new first axis, inside any dicts, tuples and lists.

    A container keeps its class, except that a tuple without field names becomes a list.
    """
    first = batch[0]
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, ag.Tensor):
        return ag.stack(list(batch))
    if isinstance(first, np.ndarray | np.generic | int | float):
        return ag.from_numpy(np.stack(batch) if isinstance(first, np.ndarray) else np.array(batch))
    if isinstance(first, Mapping):
        return _refilled(first, {key: default_collate([example[key] for example in batch]) for key in first})
    if isinstance(first, Sequence):
        if any(len(example) != len(first) for example in batch):
            raise RuntimeError("cannot batch examples of different lengths: pad them in a collate_fn")
        return _refilled(first, [default_collate(column) for column in zip(*batch, strict=True)])
    raise TypeError(
        f"cannot batch examples of type {type(first).__name__}: turn them into tensors, arrays or numbers "
        "(images with transforms.ToTensor), or give a collate_fn"
    )


def default_convert(data: Any) -> Any:
    """One example, with its NumPy numbers as tensors. Containers are treated as in `default_collate`."""
    if isinstance(data, np.ndarray | np.generic):
        return data if data.dtype.kind in "SUO" else ag.as_tensor(data)
    if isinstance(data, Mapping):
        return _refilled(data, {key: default_convert(data[key]) for key in data})
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return _refilled(data, [default_convert(part) for part in data])
    return data


def emptied(batch: Any) -> Any:
    """A batch of no examples, with the structure, dtypes and other sizes of the given one."""
    if isinstance(batch, ag.Tensor) or (isinstance(batch, Sequence) and _holds_text(batch)):
        return batch[:0]
    if isinstance(batch, Mapping):
        return _refilled(batch, {key: emptied(batch[key]) for key in batch})
    return _refilled(batch, [emptied(part) for part in batch])


def _holds_text(batch: Sequence[Any]) -> bool:
    return all(isinstance(part, str | bytes) for part in batch)


def _refilled(container: Any, contents: dict | list) -> Any:
    """A container like the given one that holds `contents`, or those alone if its class cannot hold them."""
    kind = type(container)
    if isinstance(container, tuple):
        return kind(*contents) if hasattr(container, "_fields") else contents
    if kind is type(contents):
        return contents
    try:
        if not isinstance(container, MutableMapping | MutableSequence):
            return kind(contents)
        twin: Any = _twin(container)  # not a call of the class, whose arguments are unknown
        for key, value in contents.items() if isinstance(contents, dict) else enumerate(contents):
            twin[key] = value
        return twin
    except TypeError:
        return contents


def _twin(container: Any) -> Any:
    """A copy that can be filled without changing the data set's own example."""
    twin, attributes = copy.copy(container), getattr(container, "__dict__", {})
    if attributes is container:  # the idiom that makes a dict's keys its attributes
        twin.__dict__ = twin
        return twin
    for name, value in attributes.items():
        if isinstance(value, dict | list):  # where a wrapper keeps its items
            vars(twin)[name] = copy.copy(value)
    return twin
