"""Writing to a tensor in place. `core/views/writes.py` keeps the graph and the tensor's views right."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from autograd import ops
from autograd.core import OpError, as_tensor, tensor_base
from autograd.core.modes import setting, state
from autograd.core.views import writes
from autograd.core.views.strides import copy_strides
from autograd.functions.creation import full
from autograd.functions.shapes import diagonal

if TYPE_CHECKING:
    from autograd._tensor import Tensor


def in_place(function: Callable[..., Any]) -> Callable[..., Tensor]:
    """The form of a function that stores its result in its first argument, and returns that."""

    def method(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return writes.update(input, function, *args, **kwargs)

    return _named_after(function, method)


def rearranging(function: Callable[..., Any]) -> Callable[..., Tensor]:
    """The form of `transpose` or `squeeze` that changes the tensor's own shape. Its views keep theirs."""

    def method(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        is_parameter = input.requires_grad and input.is_leaf
        if is_parameter and state.grad_enabled:
            raise RuntimeError(
                f"{function.__name__}_ cannot change a leaf of shape {input.shape} that requires grad: "
                f"use {function.__name__}"
            )
        with setting("grad_enabled", True):
            view = function(input, *args, **kwargs)
        if input._view is not None:
            input._view, input._reordered = view._view, view._reordered
        else:
            copy_strides(input, view)
            op, settings, _ = view._view.last_step
            inverse = {"shape": input.shape} if op is ops.reshape else settings  # a swap undoes itself
            input._rearranged += (functools.partial(op, **inverse),)
            input._memory.writes += 1
        tensor_base.become(input, view)
        if is_parameter:
            input._node = input._grad = None
            input.requires_grad = True
        return input

    return _named_after(function, method)


def _named_after(function: Callable[..., Any], method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    method.__name__ = method.__qualname__ = f"{function.__name__}_"
    method.__doc__ = f"`{function.__name__}` in place: {function.__doc__}"
    return method


def copy_(input: Tensor, src: Any, non_blocking: bool = False) -> Tensor:
    """Overwrite with `src`, which broadcasts and takes this tensor's dtype."""
    writes.assign(input, src)
    return input


def fill_(input: Tensor, value: Any) -> Tensor:
    """Overwrite every element with a number or a 0-d tensor."""
    if not isinstance(value, (float, int)) and as_tensor(value).shape:
        raise OpError(f"fill_ takes one number, not a tensor of shape {as_tensor(value).shape}: use copy_")
    return copy_(input, value if hasattr(value, "shape") else full((), value, dtype=input.dtype))


def zero_(input: Tensor) -> Tensor:
    """Overwrite every element with 0."""
    return copy_(input, 0)


def fill_diagonal_(input: Tensor, fill_value: Any) -> Tensor:
    """Overwrite a matrix's main diagonal."""
    if input.ndim != 2:
        raise OpError(f"fill_diagonal_ takes a matrix, not shape {input.shape}")
    fill_(diagonal(input), fill_value)
    return input
