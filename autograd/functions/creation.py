"""Making tensors: from data, from other libraries' memory, or filled by a rule."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd.core import OpError, dtypes, tensor_base, wrap
from autograd.core.modes import quiet, state
from autograd.core.primitives import assign
from autograd.core.tensor_base import TensorBase, ValueBase, array_of
from autograd.core.views.strides import adopt_strides
from autograd.core.views.writes import detach
from autograd.devices import check_device, preserve_format, strided
from autograd.functions.arguments import Size, in_dtype, ordered_like, sizes
from autograd.functions.capsules import array_in_capsule
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.taping import is_stand_in, tapes

if TYPE_CHECKING:
    from autograd._tensor import Tensor


def with_options(
    tensor: Tensor,
    *,
    device: Any = None,
    requires_grad: bool = False,
    layout: Any = None,
    pin_memory: bool = False,
    memory_format: Any = None,
) -> Tensor:
    """Apply the `options` that every function which makes a tensor takes. `pin_memory` is a hint."""
    check_device(device)
    if layout not in (None, strided):
        raise ValueError(
            f"this makes only the layout ag.strided, not {layout!r}: call to_sparse() on its result"
        )
    if memory_format not in (None, preserve_format):
        ordered_like(tensor, tensor, memory_format)
    if requires_grad:
        tensor_base.set_requires_grad(tensor, True)
    return tensor


def dtype_or(dtype: Any, default: np.dtype | None = None) -> np.dtype:
    """The dtype that was asked for, or else `default`, or else the default float."""
    if dtype is not None:
        return dtypes.as_dtype(dtype)
    return dtypes.get_default_dtype() if default is None else default


def number_of(x: Any) -> Any:
    """A number, or a tensor of one element, as a Python number. It refuses to cut a graph."""
    if isinstance(x, ValueBase) or (isinstance(x, TensorBase) and x.dtype.kind == "f"):
        return float(x)  # type: ignore[arg-type]
    if isinstance(x, TensorBase) and x.dtype.kind == "c":
        return complex(x)  # type: ignore[call-overload]
    if isinstance(x, (str, bytes)) or x is None:  # which NumPy would turn into numbers
        raise TypeError(f"expected a number, not {x!r}")
    return x.item() if hasattr(x, "item") else x


def tensor(data: Any, dtype: Any = None, **options: Any) -> Tensor:
    """A new leaf with a copy of `data`: a number, nested lists, an array or a tensor.

    Python's floats become the default dtype, and arrays keep theirs. The `options`, here and in every
    function that makes a tensor, are `requires_grad`, and `device`, which must be the CPU.
    """
    if isinstance(data, (TensorBase, ValueBase)):
        return with_options(in_dtype(detach(tensor_base.as_tensor(data)), dtype).clone(), **options)
    if is_stand_in(data):
        return full((), data, dtype=dtype_or(dtype, dtypes.to_array(data.value).dtype), **options)
    try:
        array = dtypes.to_array(data) if dtype is None else np.asarray(data)
    except RuntimeError:  # a tensor in a list refused to become an array
        if not isinstance(data, (list, tuple)):
            raise
        return tensor(_finished(data), dtype, **options)
    if array.dtype.kind not in "biufc" or (
        array.dtype.kind == "c" and dtype_or(dtype, array.dtype).kind != "c"
    ):
        raise TypeError(
            f"a tensor of {'numbers' if dtype is None else np.dtype(dtype)} cannot hold {array.dtype}"
        )
    converted = quiet().run(array.astype, dtype_or(dtype, array.dtype))
    narrowed = array.dtype.kind == "i" and converted.dtype.kind in "iu" and converted.dtype != array.dtype
    if narrowed and not isinstance(data, np.ndarray) and (lost := array[converted != array]).size:
        raise OpError(f"tensor: {lost[0]} does not fit a tensor of {converted.dtype}")
    return with_options(adopt_strides(wrap(converted), converted), **options)


def _finished(data: Any) -> Any:
    """Nested lists with their tensors detached, such as losses that backward has been through."""
    if isinstance(data, (list, tuple)):
        return [_finished(item) for item in data]
    if isinstance(data, TensorBase) and state.grad_enabled and tensor_base.would_cut_graph(data):
        raise RuntimeError("ag.tensor would cut the tensors in this list off from their graph: use ag.stack")
    return (
        array_of(data)
        if isinstance(data, TensorBase)
        else np.asarray(data)
        if hasattr(data, "shape")
        else data
    )


def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    """`data` as a tensor. A tensor or array of that dtype is not copied, and a tensor stays in its graph."""
    check_device(device)
    if isinstance(data, np.ndarray):
        data = tensor_base.as_tensor(data)
        adopt_strides(data, data._data)
    return in_dtype(data, dtype) if isinstance(data, (TensorBase, ValueBase)) else tensor(data, dtype)


def from_numpy(ndarray: np.ndarray) -> Tensor:
    """A tensor that shares the array's memory. Backward does not notice writes to the array."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy takes a NumPy array, not {type(ndarray).__name__}: use ag.tensor")
    if dtypes.as_dtype(ndarray.dtype) != ndarray.dtype:
        raise TypeError("from_numpy cannot share an array of another byte order: use ag.tensor")
    result = wrap(np.asarray(ndarray).view())
    result._memory.shared = result._memory.exported = True
    return adopt_strides(result, ndarray)


def from_dlpack(ext_tensor: Any, *, device: Any = None, copy: bool | None = None) -> Tensor:
    """A tensor that shares the memory of another library's array, or of a DLPack capsule."""
    check_device(device)
    if hasattr(ext_tensor, "__dlpack__"):
        return from_numpy(np.from_dlpack(ext_tensor, copy=copy))
    array = array_in_capsule(ext_tensor)
    return from_numpy(array.copy("K") if copy else array)


def _fill(array: np.ndarray, number: Any) -> None:
    if tapes and type(number) is np.ndarray:  # in a call that is being compiled, the number may vary
        assign(array, number)
    elif is_stand_in(number):
        assign(array, tensor_base.array_of_number(number, array.dtype))
    else:
        array.fill(number)


def full(size: Any, fill_value: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    """A tensor with `fill_value` everywhere. By default its dtype follows that number's type."""
    number = number_of(fill_value)
    array = buffers.empty(sizes("full", (size,)), dtype_or(dtype, dtypes.dtype_of_number(number)))
    try:
        quiet().run(_fill, array, number)
    except (OverflowError, TypeError, ValueError):
        raise OpError(f"full: {number!r} does not fit a tensor of {array.dtype}") from None
    return with_options(wrap(array), **options)


def zeros(*shape: Any, size: Any = None, dtype: Any = None, **options: Any) -> Tensor:
    """A tensor of zeros. The sizes go one by one, or as a sequence."""
    return with_options(wrap(np.zeros(sizes("zeros", shape, size), dtype_or(dtype))), **options)


def ones(*shape: Any, size: Any = None, dtype: Any = None, **options: Any) -> Tensor:
    """A tensor of ones."""
    return full(sizes("ones", shape, size), 1, dtype=dtype_or(dtype), **options)


def empty(*shape: Any, size: Any = None, dtype: Any = None, **options: Any) -> Tensor:
    """A tensor to fill in later. It starts as zeros, so a forgotten element is the same in every run."""
    return zeros(sizes("empty", shape, size), dtype=dtype, **options)


def full_like(input: Any, fill_value: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    """`full` with the input's shape and dtype."""
    input = tensor_base.as_tensor(input)
    if input._level is not None:
        result = full(input.shape, fill_value, dtype=dtype_or(dtype, input.dtype), **options)
        return result if options.get("memory_format") else ordered_like(result, input)
    # In the input's memory order, since the two are likely to meet in an elementwise op.
    array = buffers.empty_like(tensor_base.current(input)._data, dtype_or(dtype, input.dtype))
    _fill(array, full((), fill_value, dtype=array.dtype)._data)
    return with_options(ordered_like(wrap(array), input), **options)


def zeros_like(input: Any, **options: Any) -> Tensor:
    """Zeros with the input's shape and dtype."""
    return full_like(input, 0, **options)


def ones_like(input: Any, **options: Any) -> Tensor:
    """Ones with the input's shape and dtype."""
    return full_like(input, 1, **options)


def empty_like(input: Any, **options: Any) -> Tensor:
    """`empty` with the input's shape and dtype."""
    return zeros_like(input, **options)


def eye(n: int, m: int | None = None, *, dtype: Any = None, **options: Any) -> Tensor:
    """An `n` by `m` matrix with ones on its diagonal."""
    n, m = sizes("eye", (n, n if m is None else m))
    return with_options(wrap(np.eye(n, m, dtype=dtype_or(dtype))), **options)


def arange(start: Any = 0, end: Any = None, step: Any = 1, *, dtype: Any = None, **options: Any) -> Tensor:
    """The numbers from `start` up to `end`, which is left out. A single argument is the end."""
    start, end, step = map(number_of, (0, start, step) if end is None else (start, end, step))
    if step == 0 or not math.isfinite(end - start) or not (end - start) * step >= 0:
        raise OpError(f"arange: steps of {step} do not lead from {start} to {end}")
    if all(isinstance(number, int) for number in (start, end, step)):
        return tensor(np.arange(start, end, step), dtype_or(dtype, dtypes.int64), **options)
    steps = np.arange(math.ceil((end - start) / step), dtype=np.float64)
    return tensor(start + step * steps, dtype_or(dtype), **options)


def linspace(start: Any, end: Any, steps: int, *, dtype: Any = None, **options: Any) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`, both included."""
    array = np.linspace(number_of(start), number_of(end), sizes("linspace", (steps,))[0])
    return tensor(array, dtype_or(dtype), **options)


def logspace(
    start: Any, end: Any, steps: int, base: float = 10.0, *, dtype: Any = None, **options: Any
) -> Tensor:
    """`base ** linspace(start, end, steps)`."""
    return tensor(base ** linspace(start, end, steps, dtype=np.float64), dtype_or(dtype), **options)


def new_tensor(input: Tensor, data: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    """`tensor`, by default with this tensor's dtype."""
    return tensor(data, dtype_or(dtype, input.dtype), **options)


def new_full(input: Tensor, size: Any, fill_value: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    """`full`, by default with this tensor's dtype."""
    return full(size, fill_value, dtype=dtype_or(dtype, input.dtype), **options)


def new_zeros(input: Tensor, *shape: Any, dtype: Any = None, **options: Any) -> Tensor:
    """`zeros`, by default with this tensor's dtype."""
    return zeros(*shape, dtype=dtype_or(dtype, input.dtype), **options)


def new_ones(input: Tensor, *shape: Any, dtype: Any = None, **options: Any) -> Tensor:
    """`ones`, by default with this tensor's dtype."""
    return ones(*shape, dtype=dtype_or(dtype, input.dtype), **options)


def new(input: Tensor, *data_or_sizes: Any, device: Any = None) -> Tensor:
    """A tensor of this one's dtype, from data or from sizes."""
    return TypedTensor(input.dtype)(*data_or_sizes, device=device)


class TypedTensor:
    """A name such as `FloatTensor`: called with data or sizes, given to `Tensor.type` or to `isinstance`."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = np.dtype(dtype)

    def __call__(self, *data_or_sizes: Any, device: Any = None) -> Tensor:
        if data_or_sizes and all(isinstance(x, (int, np.integer, Size)) for x in data_or_sizes):
            return zeros(*data_or_sizes, dtype=self.dtype, device=device)
        if len(data_or_sizes) > 1:
            raise TypeError("a tensor is made from one list or array, or from integer sizes")
        data = data_or_sizes[0] if data_or_sizes else ()
        make = as_tensor if isinstance(data, TensorBase) else tensor
        return make(data, self.dtype, device=device)

    def __instancecheck__(self, x: Any) -> bool:
        return isinstance(x, TensorBase) and x.dtype == self.dtype


FloatTensor, DoubleTensor = TypedTensor(np.float32), TypedTensor(np.float64)
LongTensor, IntTensor = TypedTensor(np.int64), TypedTensor(np.int32)
ByteTensor, BoolTensor = TypedTensor(np.uint8), TypedTensor(np.bool_)
ShortTensor, CharTensor, HalfTensor = TypedTensor(np.int16), TypedTensor(np.int8), FloatTensor


def set_default_tensor_type(t: TypedTensor | str) -> None:
    """`set_default_dtype`, by `FloatTensor` or `DoubleTensor` or the name of one."""
    named = {"torch.FloatTensor": FloatTensor, "torch.DoubleTensor": DoubleTensor}
    if t not in (*named, *named.values()):
        raise TypeError(f"the default tensor type must be FloatTensor or DoubleTensor, on the CPU, not {t!r}")
    dtypes.set_default_dtype((named[t] if isinstance(t, str) else t).dtype)
