"""What the calls in one of PyTorch's pickles mean here. Every argument is the file's, and is checked."""

from __future__ import annotations

import dataclasses
import pkgutil
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from autograd._tensor import Tensor
from autograd.core import dtypes, wrap
from autograd.core.tensor_base import Memory, TensorBase
from autograd.core.views.strides import adopt_strides
from autograd.devices import device
from autograd.functions.arguments import Size
from autograd.functions.conversion import rebuild
from autograd.serialization.torch_names import PARAMETER, STORAGE_CLASSES, UNTYPED
from autograd.sparse import SparseTensor
from autograd.sparse.creation import sparse_coo_tensor, sparse_csr_tensor
from autograd.value import Value

_MOST_DIMENSIONS = 64  # NumPy's


class Unsupported(Exception):
    """A sound file holds something that has no counterpart here."""


@dataclasses.dataclass(frozen=True)
class StorageClass:
    """Such as `torch.FloatStorage`."""

    dtype: np.dtype


def _dtype(name: str) -> np.dtype:
    return np.dtype(getattr(ml_dtypes, name, name))


def _widened(dtype: np.dtype) -> np.dtype:
    """The dtype of a tensor that holds such numbers."""
    if "float" in dtype.name and dtype.itemsize < 4:
        return dtypes.float32
    try:
        return dtypes.as_dtype(dtype)
    except TypeError:
        raise Unsupported(f"a tensor of {dtype}") from None


class Storage:
    """A block of numbers that tensors share. In the older format it is filled after they have been made."""

    def __init__(self, size: int) -> None:
        self.content: np.ndarray | None = np.zeros(size, np.uint8)
        self.size, self.is_filled, self.is_swapped = size, False, False
        self._numbers: np.ndarray | None = None
        self._saved_as: np.dtype | None = None
        self.memory = Memory()
        self.memory.shared = self.memory.exported = True  # so that no tensor moves away from the others
        self.memory.borrowed = True  # until it is filled

    def numbers(self, dtype: np.dtype) -> np.ndarray:
        """The same array for every tensor."""
        if self._numbers is None:
            assert self.content is not None
            saved, wide = self.content.view(dtype), _widened(dtype)
            self._saved_as, self._numbers = dtype, saved if wide == dtype else np.zeros(saved.shape, wide)
            if self.is_filled:
                self.filled(self.is_swapped)
        if dtype != self._saved_as:
            raise ValueError("one of its storages has two dtypes")
        return self._numbers

    def filled(self, is_swapped: bool) -> None:
        """`content` now holds the file's bytes, which may be in the other byte order."""
        self.is_filled, self.is_swapped, self.memory.borrowed = True, is_swapped, False
        if self._numbers is not None and self._saved_as is not None and self.content is not None:
            saved = self.content.view(self._saved_as)
            if is_swapped:
                part = self._numbers.real.itemsize if saved.dtype.kind == "c" else saved.itemsize
                self.content.view(f"u{part}").byteswap(inplace=True)
            if saved.dtype.kind == "b":
                np.minimum(self.content, 1, out=self.content)  # kernels count on 0 or 1
            if saved.dtype != self._numbers.dtype:
                with np.errstate(invalid="ignore"):
                    self._numbers[...] = saved
            self.content = None


@dataclasses.dataclass(frozen=True)
class TypedStorage:
    """What a pickle's reference to a storage gives. Before PyTorch 0.4 it could be to a part."""

    storage: Storage
    dtype: np.dtype
    start: int = 0


def _counts(items: Any) -> tuple[int, ...]:
    is_short = isinstance(items, (tuple, list)) and len(items) <= _MOST_DIMENSIONS
    if not is_short or not all(type(item) is int and 0 <= item < 2**63 for item in items):
        raise ValueError("a tensor's sizes, strides or offset are not counts")
    return tuple(items)


def _tensor(
    source: TypedStorage,
    offset: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    requires_grad: bool = False,
    hooks: Any = None,
    flags: dict[str, bool] | None = None,
) -> Tensor:
    if (
        type(source) is not TypedStorage
        or type(requires_grad) is not bool
        or not isinstance(flags, dict | None)
    ):
        raise ValueError("a tensor is described wrongly")
    (offset,), shape, strides = _counts([offset]), _counts(shape), _counts(strides)
    numbers = source.storage.numbers(source.dtype)[source.start + offset :]
    steps = [stride if size > 1 else 0 for size, stride in zip(shape, strides, strict=True)]
    if 0 in shape:
        array = np.empty(shape, numbers.dtype)
    elif sum((size - 1) * step for size, step in zip(shape, steps, strict=True)) < len(numbers):
        array = np.ndarray(shape, numbers.dtype, numbers, 0, [step * numbers.itemsize for step in steps])
        array = array.reshape(-1).reshape(shape) if array.flags.c_contiguous else array  # the usual strides
        array.flags.writeable = all(step or size == 1 for size, step in zip(shape, steps, strict=True))
    else:
        raise ValueError(f"a tensor of shape {shape} reaches past its {len(numbers)} numbers")
    if flags and (flags.get("neg") is True or flags.get("conj") is True):
        if not source.storage.is_filled or array.size > len(numbers):
            raise Unsupported("a lazily negated or conjugated tensor")
        array = np.array(array.conj() if flags.get("conj") is True else array)
        return wrap(np.negative(array, array) if flags.get("neg") is True else array).requires_grad_(
            requires_grad
        )
    return adopt_strides(wrap(array, None, source.storage.memory), array).requires_grad_(requires_grad)


def _tensor_of_dtype(source: TypedStorage, *arguments: Any) -> Tensor:
    *view, dtype = arguments[:6]
    if type(source) is not TypedStorage or not isinstance(dtype, np.dtype):
        raise ValueError("a tensor is described wrongly")
    return _tensor(TypedStorage(source.storage, _dtype(dtype.name)), *view, *arguments[6:])


def _as(cls: type[Tensor], data: Tensor, requires_grad: bool, state: Any = None) -> Tensor:
    """A tensor as one of a subclass, with the attributes that its owner gave it."""
    if not isinstance(data, Tensor) or type(requires_grad) is not bool or not isinstance(state, dict | None):
        raise ValueError("a tensor is described wrongly")
    tensor = rebuild(cls, data.detach(), requires_grad)
    for name, value in (state or {}).items():
        if type(name) is str and name not in TensorBase.__annotations__ and not hasattr(Tensor, name):
            vars(tensor)[name] = value
    return tensor


def _parameter(data: Tensor, requires_grad: bool = True, hooks: Any = None, state: Any = None) -> Tensor:
    return _as(pkgutil.resolve_name(PARAMETER), data, requires_grad, state)


def _sparse(layout: str, parts: tuple[Any, ...]) -> Tensor:
    if layout not in ("torch.sparse_coo", "torch.sparse_csr"):
        raise Unsupported("a sparse tensor that is neither COO nor CSR")
    is_coo = layout == "torch.sparse_coo"
    *tensors, size = parts[: 3 if is_coo else 4]
    for x in tensors:
        if type(x) is not Tensor or x._data.nbytes > getattr(x._data.base, "nbytes", 0):
            raise ValueError("a sparse tensor is described wrongly")
        if x._memory.borrowed:
            raise Unsupported("a sparse tensor in the format from before PyTorch 1.6")
    make: Callable[..., SparseTensor] = sparse_coo_tensor if is_coo else sparse_csr_tensor
    made = make(*tensors, _counts(size))
    return made.coalesce() if is_coo and parts[3:] == (True,) else made


def _tensor_class(*_: Any) -> None:
    raise Unsupported("a tensor of PyTorch 0.1")


def _tensor_of_class(make: Callable[..., Tensor], cls: Any, arguments: tuple[Any, ...], state: Any) -> Tensor:
    cls = Tensor if cls is _tensor_class else pkgutil.resolve_name(PARAMETER) if cls is _parameter else cls
    is_sound = isinstance(cls, type) and issubclass(cls, Tensor) and type(arguments) is tuple
    if not is_sound or not (make is _tensor or make is _tensor_of_dtype):
        raise ValueError("a tensor is described wrongly")
    data = make(*arguments)
    return _as(cls, data, data.requires_grad, state)


def _value(data: float, name: str | None, requires_grad: bool) -> Value:
    if not (isinstance(data, int | float) and isinstance(name, str | None) and type(requires_grad) is bool):
        raise ValueError("a Value is described wrongly")
    return Value(data, name, requires_grad)


def _device(kind: str, index: int | None = None) -> device:
    if not (isinstance(kind, str) and isinstance(index, int | None)):
        raise ValueError("a device is described wrongly")
    return device(kind, index)


TORCH_GLOBALS: dict[str, Any] = {
    "autograd.value.Value": _value,
    "torch.Size": lambda sizes: Size(_counts(sizes)),
    "torch.Tensor": _tensor_class,
    "torch._tensor._rebuild_from_type_v2": _tensor_of_class,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch._utils._rebuild_sparse_tensor": _sparse,
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_tensor_v3": _tensor_of_dtype,
    "torch.device": _device,
    "torch.nn.parameter.Parameter": _parameter,
    "torch.serialization._get_layout": lambda name: name,
    "torch.storage.UntypedStorage": StorageClass(np.dtype(np.uint8)),
    **{f"torch.{name}": _dtype(name) for name in (*STORAGE_CLASSES, *UNTYPED)},
    **{
        f"{module}.{cls}": StorageClass(_dtype(name))
        for name, cls in STORAGE_CLASSES.items()
        for module in ("torch", "torch.cuda")
    },
}

# By a part of the name that gives them away.
UNSUPPORTED = {
    "_rebuild_qtensor": "a quantized tensor",
    "_rebuild_meta": "a tensor of the meta device, which has no values",
    "_rebuild_nested": "a nested tensor",
}
