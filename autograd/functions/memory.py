"""A tensor's block of memory: where it is, changing its size, and sharing it with other processes."""

from __future__ import annotations

import math
import os
import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd.core import array_of, wrap
from autograd.core.tensor_base import current, share
from autograd.core.views.strides import copy_strides, stand_in
from autograd.functions.arguments import dim_of, sizes
from autograd.functions.conversion import attributes, rebuild

if TYPE_CHECKING:
    from autograd._tensor import Tensor


def stride(input: Tensor, dim: int | None = None) -> Any:
    """The steps between neighbours, in elements, that PyTorch's tensor would have; or one of them."""
    array = stand_in(input)
    steps = tuple(step // array.itemsize for step in array.strides)
    return steps if dim is None else steps[dim_of("stride", dim, input.shape)]


def data_ptr(input: Tensor) -> int:
    """The address of the first element."""
    return share(input).ctypes.data


def resize_(input: Tensor, *shape: Any) -> Tensor:
    """Take another shape. The first elements stay, and new ones are 0."""
    shape = sizes("resize_", shape)
    if shape == input.shape:
        return input
    if input.requires_grad:
        raise RuntimeError(f"resize_ cannot change a tensor of shape {input.shape} that requires grad")
    flat, count = input.detach().flatten(), math.prod(shape)
    if count > len(flat):
        flat, old = input.new_zeros(count), flat
        flat[: len(old)] = old
    input.data = flat[:count].view(shape)
    return input


def resize_as_(input: Tensor, other: Tensor) -> Tensor:
    """`resize_` to the other's shape."""
    return resize_(input, other.shape)


def is_shared(input: Tensor) -> bool:
    """Whether `share_memory_` has moved the elements to where other processes see them."""
    return hasattr(current(input)._memory, "arena")


def share_memory_(input: Tensor) -> Tensor:
    """Move to memory that a process of `multiprocessing` shares, when it inherits or is sent this tensor."""
    from multiprocessing import heap, reduction  # slow to import

    if not is_shared(input):
        values = array_of(input).copy("K")
        moved = _in_arena(heap.Arena(max(values.nbytes, 1)), values.shape, values.dtype, 0, values.strides)
        moved._data[...] = values
        if input._view is None:
            copy_strides(moved, input)
        input.data = moved
    for cls in {type(input), type(input.detach())}:
        reduction.ForkingPickler.register(cls, _for_another_process)
    return input


def _in_arena(arena: Any, shape: Any, dtype: np.dtype, offset: int, strides: Any) -> Tensor:
    tensor = wrap(np.ndarray(shape, dtype, arena.buffer, offset, strides))
    vars(tensor._memory).update(shared=True, exported=True, arena=arena)
    return tensor


def _for_another_process(tensor: Tensor) -> tuple[Any, ...]:
    if not is_shared(tensor):
        return tensor.__reduce__()
    arena, array = vars(tensor._memory)["arena"], array_of(tensor)
    offset = array.ctypes.data - np.frombuffer(arena.buffer, np.uint8).ctypes.data
    place = arena, array.shape, array.dtype, offset, array.strides
    return _from_another_process, (type(tensor), place, tensor.requires_grad), attributes(tensor)


def _from_another_process(cls: type[Tensor], place: tuple[Any, ...], requires_grad: bool) -> Tensor:
    arena = place[0]
    if hasattr(arena, "fd") and not hasattr(arena, "closing"):  # only its maker's copy closes itself
        arena.closing = weakref.finalize(arena, os.close, arena.fd)
    return share_memory_(rebuild(cls, _in_arena(*place), requires_grad))
