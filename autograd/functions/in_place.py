"""Writing to a tensor in place. `core/writes.py` keeps the graph and the tensor's views right."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from autograd.core import OpError, as_tensor, writes
from autograd.functions.creation import full
from autograd.functions.shapes import diagonal

if TYPE_CHECKING:
    from autograd._tensor import Tensor


def in_place(function: Callable[..., Any]) -> Callable[..., Tensor]:
    """The form of a function that stores its result in its first argument, and returns that."""

    def method(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return writes.update(input, function, *args, **kwargs)

    method.__name__ = method.__qualname__ = f"{function.__name__}_"
    method.__doc__ = f"`{function.__name__}` in place: {function.__doc__}"
    return method


def copy_(input: Tensor, src: Any, non_blocking: bool = False) -> Tensor:
    """Overwrite with `src`, which broadcasts and takes this tensor's dtype."""
    writes.assign(input, src)
    return input


def fill_(input: Tensor, value: Any) -> Tensor:
    """Overwrite every element with a number or a 0-d tensor."""
    if as_tensor(value).shape:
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
