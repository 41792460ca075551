"""The tensors that a module registers when they are assigned to it."""

from __future__ import annotations

from typing import Any, Self

import autograd as ag
from autograd.core.dtypes import as_dtype
from autograd.core.tensor_base import aliasing, become, is_sparse
from autograd.core.views.strides import copy_strides
from autograd.devices import check_device


class Parameter(ag.Tensor):
    """A leaf tensor that `Module.parameters` yields. It shares a tensor's memory, and copies an array."""

    def __new__(cls, /, *args: Any, **kwargs: Any) -> Self:
        parameter = super().__new__(cls)
        if cls.__new__ is not Parameter.__new__:  # a subclass written for PyTorch hands its data on here
            parameter.__fill(*args, **kwargs)
        return parameter

    def __init__(self, data: Any = (), requires_grad: bool = True, *args: Any, **kwargs: Any) -> None:
        if type(self).__new__ is Parameter.__new__:
            self.__fill(data, requires_grad, *args, **kwargs)

    def __fill(self, data: Any = (), requires_grad: bool = True) -> None:
        self._view = None
        if is_sparse(data):
            raise TypeError("a Parameter is dense: make one of the values, and a sparse tensor in forward")
        if isinstance(data, ag.Tensor):
            data = aliasing(data.detach())
        else:
            data = ag.tensor(() if data is None else data)
        become(self, data)
        copy_strides(self, data)
        self.requires_grad_(requires_grad)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(ag.Tensor):
    """A tensor that a module registers as a buffer when it is assigned. It shares the memory of `data`."""

    persistent = True  # whether it is in the state dict

    def __init__(self, data: Any = None, *, persistent: bool = True) -> None:
        source = Parameter(data, getattr(data, "requires_grad", False))
        self._view, self.persistent = None, persistent
        become(self, source.detach())
        copy_strides(self, source)
        self.requires_grad_(source.requires_grad)


class _Uninitialized:
    cls_to_become: type[ag.Tensor]

    def materialize(self: Any, shape: Any, device: Any = None, dtype: Any = None) -> None:
        """Take this shape, filled with zeros, and become an ordinary tensor. It stays the same object."""
        self.data = ag.zeros(shape, dtype=self.dtype if dtype is None else dtype, device=device)
        self.__class__ = self.cls_to_become

    def __repr__(self: Any) -> str:
        return f"<{type(self).__name__}>" if is_lazy(self) else super().__repr__()


class UninitializedParameter(_Uninitialized, Parameter):
    """A lazy layer's parameter, which has no elements until the layer knows its shape."""

    cls_to_become = Parameter

    def __init__(self, requires_grad: bool = True, device: Any = None, dtype: Any = None) -> None:
        super().__init__(ag.empty(0, dtype=float_dtype(device, dtype)), requires_grad)


class UninitializedBuffer(_Uninitialized, Buffer):
    """A lazy layer's buffer, which has no elements until the layer knows its shape."""

    cls_to_become = Buffer

    def __init__(
        self, requires_grad: bool = False, device: Any = None, dtype: Any = None, persistent: bool = True
    ) -> None:
        empty = ag.empty(0, dtype=float_dtype(device, dtype), requires_grad=requires_grad)
        super().__init__(empty, persistent=persistent)


def is_lazy(param: Any) -> bool:
    """Whether a tensor is still waiting for its shape."""
    return isinstance(param, (UninitializedParameter, UninitializedBuffer)) and param.shape == (0,)


def float_dtype(device: Any, dtype: Any) -> Any:
    """The dtype of a layer's weights, from its `device` and `dtype` arguments."""
    check_device(device)
    return ag.get_default_dtype() if dtype is None else as_dtype(dtype)


def blank(shape: int | tuple[int, ...], device: Any = None, dtype: Any = None) -> Parameter:
    """A parameter that its layer's `reset_parameters` will fill."""
    return Parameter(ag.empty(shape, dtype=float_dtype(device, dtype)))
