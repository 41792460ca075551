"""A tensor as something else: another dtype, an array, a Python number, a copy or a pickle."""

from __future__ import annotations

import copy
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd import devices
from autograd.core import OpError, array_of, as_tensor, dtypes, tensor_base, wrap
from autograd.core.modes import state
from autograd.core.tensor_base import TensorBase
from autograd.core.views.strides import copy_strides
from autograd.functions.arguments import Size, broadcast_shape, in_dtype, ordered_like
from autograd.kernels.runtime.taping import current_tape, tapes

if TYPE_CHECKING:
    from autograd._tensor import Tensor


def is_tensor(obj: Any) -> bool:
    """Whether this is a `Tensor`."""
    return isinstance(obj, TensorBase)


def is_floating_point(input: Any) -> bool:
    """Whether the elements are floats."""
    return as_tensor(input).dtype.kind == "f"


def numel(input: Any) -> int:
    """The number of elements."""
    return math.prod(as_tensor(input).shape)


def to(
    input: Tensor,
    *targets: Any,
    device: Any = None,
    dtype: Any = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: Any = None,
) -> Tensor:
    """The tensor in a dtype, or in another tensor's; itself if it has that. A device must be the CPU."""
    switches = [target for target in targets if type(target) is bool]  # non_blocking, then copy
    for target in targets[: len(targets) - len(switches)]:
        if isinstance(target, (str, int, devices.device)):
            device = target
        elif target is not None:
            dtype = target.dtype if isinstance(target, (TensorBase, np.ndarray)) else target
    devices.check_device(device)
    result = tensor_base.current(in_dtype(input, dtype))
    if result is not input:
        return result if memory_format is None else ordered_like(result, input, memory_format)
    reorders = memory_format is devices.channels_last and input.ndim == 4
    if copy or any(switches[1:]) or (reorders and not input.is_contiguous(memory_format)):
        return input.clone(memory_format=memory_format)
    return input


def is_tracked(tensor: TensorBase) -> bool:
    """Whether what is computed from the tensor now would get a gradient or a tangent."""
    if tensor_base.current(tensor)._level is not None and tensor_base.would_cut_graph(tensor):
        return True
    return state.grad_enabled and tensor_base.requires_grad(tensor)


def numpy(input: Tensor, *, force: bool = False) -> np.ndarray:
    """An array that shares the tensor's memory. Backward does not notice writes to it."""
    if not force and is_tracked(input):
        raise RuntimeError(
            f"an array would cut this tensor of shape {input.shape}, which requires grad, off from its "
            "graph: use .detach().numpy() if you mean that"
        )
    return tensor_base.share(input).view()


def item(input: Tensor) -> Any:
    """The only element, as a Python number."""
    if tapes and (tape := current_tape()) and (number := tape.item(input)) is not None:
        return number
    array = array_of(input)
    if array.size != 1:
        raise OpError(f"a tensor of shape {input.shape} is not a single number: reduce it, or use .tolist()")
    return array.item()


# What the engine keeps on a tensor. All other attributes are the user's, and go with a copy.
_ENGINE_FIELDS = frozenset(TensorBase.__annotations__) | set(vars(TensorBase))


def attributes(tensor: Tensor) -> dict[str, Any]:
    """The attributes that the user has set, such as `name`."""
    return {name: value for name, value in vars(tensor).items() if name not in _ENGINE_FIELDS}


def rebuild(cls: type[Tensor], data: Any, requires_grad: bool) -> Tensor:
    """A leaf of any subclass around an array or a tensor. Pickles name this function: it must not move."""
    if isinstance(data, np.ndarray):
        data = wrap(np.require(data, requirements="W").view(dtypes.as_dtype(data.dtype)))
    tensor = object.__new__(cls)
    tensor._view = data._view
    if data._reordered:
        tensor._reordered, tensor._strides = True, data._strides
    tensor_base.become(tensor, data)
    tensor_base.set_requires_grad(tensor, requires_grad)
    return tensor


def deep_copy(input: Tensor, memo: dict[int, Any]) -> Tensor:
    """A leaf with its own memory, gradient and attributes. A view is a view of its base's copy."""
    if not input.is_leaf:
        raise RuntimeError(
            f"only a leaf can be deep-copied, not this result of {input.grad_fn.name()}: use clone()"
        )
    view = input._view  # up to date, after `is_leaf`
    data = array_of(input).copy("K") if view is None else view.replay(copy.deepcopy(view.base, memo))
    twin = memo[id(input)] = rebuild(type(input), data, input.requires_grad)
    if view is None:
        copy_strides(twin, input)
    twin.grad = None if input.grad is None else input.grad.detach().clone()
    vars(twin).update(copy.deepcopy(attributes(input), memo))
    return twin


def result_type(tensor: Any, other: Any) -> np.dtype:
    """The dtype of `tensor + other`."""
    empty = [
        as_tensor(x).new_zeros((0,) * min(x.ndim, 1)) if hasattr(x, "ndim") else x for x in (tensor, other)
    ]
    return as_tensor(empty[0] + empty[1]).dtype


def promote_types(type1: Any, type2: Any) -> np.dtype:
    """The dtype of the sum of two vectors of these dtypes."""
    return dtypes.promote([(dtypes.as_dtype(dtype), dtypes.TENSOR) for dtype in (type1, type2)])


def broadcast_shapes(*shapes: Any) -> Size:
    """The shape that tensors of these shapes broadcast to."""
    return Size(broadcast_shape("broadcast_shapes", (), *[(x,) if isinstance(x, int) else x for x in shapes]))
