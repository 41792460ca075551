"""Layers that take the size of their input from the first one that they see, or from a state dict."""

from __future__ import annotations

import inspect
from typing import Any

from autograd import Tensor
from nn.layers import convolution, normalization
from nn.layers.linear import Linear
from nn.members import TENSORS, own_members, register
from nn.module import Module
from nn.parameter import Parameter, UninitializedBuffer, UninitializedParameter, is_lazy


class LazyModuleMixin:
    """Put this before `Module` among the bases, and define `initialize_parameters(*inputs)`.

    That is called before the first `forward`, and must `materialize` each uninitialised tensor. The module's
    class then becomes `cls_to_become`, if there is one.
    """

    cls_to_become: type | None = None

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._initialize_hook = self.register_forward_pre_hook(_before_first_call, with_kwargs=True)
        self._load_hook = self.register_load_state_dict_pre_hook(_before_loading)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Give the tensors their shapes and values, for these inputs."""
        raise NotImplementedError(f"{type(self).__name__} does not define initialize_parameters()")

    def has_uninitialized_params(self: Any) -> bool:
        """Whether one of its own tensors has no shape yet."""
        return any(is_lazy(member.value) for member in own_members(self, *TENSORS))


def _before_first_call(module: Any, args: tuple, kwargs: dict[str, Any]) -> None:
    module.initialize_parameters(*args, **kwargs)
    if module.has_uninitialized_params():
        raise RuntimeError(f"{type(module).__name__}.initialize_parameters left a tensor without a shape")
    for name in "_initialize_hook", "_load_hook":
        vars(module).pop(name).remove()
    for member in own_members(module, *TENSORS):
        member.value.__class__ = getattr(member.value, "cls_to_become", type(member.value))
    module.__class__ = module.cls_to_become or type(module)


def _before_loading(module: Any, state: dict[str, Any], prefix: str, *reports: Any) -> None:
    """The tensors keep their class for now, so that a load which fails can be undone."""
    for name, tensor, *_ in own_members(module, *TENSORS):
        if is_lazy(tensor) and isinstance(source := state.get(prefix + name), Tensor):
            tensor.data = tensor.new_zeros(source.shape)


class _LazyLayer(LazyModuleMixin):
    """A layer's lazy form: it takes the same arguments but the first, which is the size of its input."""

    cls_to_become: type[Module]
    __size__: str  # the name of that argument
    __signature__: inspect.Signature

    def __init_subclass__(cls) -> None:
        if layer := vars(cls).get("cls_to_become"):
            size, *others = inspect.signature(layer).parameters.values()
            cls.__size__, cls.__signature__ = size.name, inspect.Signature(others)

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        self.__arguments = self.__signature__.bind(*args, **kwargs).arguments
        super().__init__(self.__arguments.get("groups", 1), *args, **kwargs)  # the smallest size will do
        setattr(self, self.__size__, 0)
        for name, tensor, kind, *_ in own_members(self, *TENSORS):
            if tensor.ndim:
                blank = UninitializedParameter if isinstance(tensor, Parameter) else UninitializedBuffer
                register(self, name, blank(tensor.requires_grad, dtype=tensor.dtype), kind)

    def __size_of__(self: Any, input: Tensor) -> int:
        return input.shape[1]

    def initialize_parameters(self: Any, input: Tensor, *args: Any, **kwargs: Any) -> None:
        """Take over the tensors of a layer of the right size. Those that were loaded keep their values."""
        size = self.__size_of__(input)
        model = self.cls_to_become(size, **self.__arguments)
        pairs = [(member.value, getattr(model, member.name)) for member in own_members(self, *TENSORS)]
        if any(not is_lazy(tensor) and tensor.shape != fresh.shape for tensor, fresh in pairs):
            name = type(self).__name__
            raise RuntimeError(f"{name} has loaded weights that do not fit an input of shape {input.shape}")
        for tensor, fresh in pairs:
            fresh = fresh.detach().to(tensor.dtype)
            tensor.data = fresh if is_lazy(tensor) else fresh.copy_(tensor.detach())
        setattr(self, self.__size__, size)
        del self.__arguments


class _LazyConvolution(_LazyLayer):
    def __size_of__(self: Any, input: Tensor) -> int:
        rank = self.__rank__
        if input.ndim - rank not in (1, 2):
            ranks = f"{rank + 1} or {rank + 2}"
            raise RuntimeError(f"{type(self).__name__} takes {ranks} dimensions, not the shape {input.shape}")
        return input.shape[-rank - 1]


class LazyLinear(_LazyLayer, Linear):
    """`Linear`, without `in_features`."""

    cls_to_become = Linear

    def __size_of__(self, input: Tensor) -> int:
        return input.shape[-1]


class LazyConv1d(_LazyConvolution, convolution.Conv1d):
    """`Conv1d`, without `in_channels`."""

    cls_to_become = convolution.Conv1d


class LazyConv2d(_LazyConvolution, convolution.Conv2d):
    """`Conv2d`, without `in_channels`."""

    cls_to_become = convolution.Conv2d


class LazyConv3d(_LazyConvolution, convolution.Conv3d):
    """`Conv3d`, without `in_channels`."""

    cls_to_become = convolution.Conv3d


class LazyConvTranspose1d(_LazyConvolution, convolution.ConvTranspose1d):
    """`ConvTranspose1d`, without `in_channels`."""

    cls_to_become = convolution.ConvTranspose1d


class LazyConvTranspose2d(_LazyConvolution, convolution.ConvTranspose2d):
    """`ConvTranspose2d`, without `in_channels`."""

    cls_to_become = convolution.ConvTranspose2d


class LazyBatchNorm1d(_LazyLayer, normalization.BatchNorm1d):
    """`BatchNorm1d`, without `num_features`."""

    cls_to_become = normalization.BatchNorm1d


class LazyBatchNorm2d(_LazyLayer, normalization.BatchNorm2d):
    """`BatchNorm2d`, without `num_features`."""

    cls_to_become = normalization.BatchNorm2d


class LazyBatchNorm3d(_LazyLayer, normalization.BatchNorm3d):
    """`BatchNorm3d`, without `num_features`."""

    cls_to_become = normalization.BatchNorm3d
