"""Reading the arguments that many functions share: dimensions, shapes and dtypes."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from autograd import devices, ops
from autograd.core import OpError, as_tensor, dtypes
from autograd.core.tensor_base import current
from autograd.core.views.strides import adopt_strides, follow_operands, in_c_order

if TYPE_CHECKING:
    from autograd._tensor import Tensor

Shape = tuple[int, ...]
Dims = int | Sequence[int] | None
_Result = TypeVar("_Result")
_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}


class Size(tuple[int, ...]):
    """What `Tensor.size()` returns: a tuple that can count its elements."""

    def numel(self) -> int:
        """The product of the sizes."""
        return math.prod(self)

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return Size(part) if isinstance(index, slice) else part


class ValuesAndIndices(NamedTuple):
    """The elements that an op chose along a dimension, and their positions along it."""

    values: Tensor
    indices: Tensor


def numpy_names(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Let a function take `axis` for `dim`, and `keepdims` for `keepdim`."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> _Result:
        if not kwargs:
            return function(*args)
        if "axis" in kwargs or "keepdims" in kwargs:
            renamed = {_NUMPY_NAMES.get(name, name): value for name, value in kwargs.items()}
            if len(renamed) < len(kwargs):
                raise TypeError(f"{function.__name__} got one argument under two names: {', '.join(kwargs)}")
            kwargs = renamed
        return function(*args, **kwargs)

    return call


def dim_of(name: str, dim: int, shape: Shape, new: int = 0) -> int:
    """A dimension counted from 0, among those of `shape` and `new` more. A 0-d tensor answers to 0 and -1."""
    ndim = len(shape) + new or 1
    try:
        dim = operator.index(dim)
    except TypeError:
        raise TypeError(f"{name}: a dimension must be an integer, not {dim!r}") from None
    if not -ndim <= dim < ndim:
        raise IndexError(f"{name}: dimension {dim} is out of range for shape {shape}")
    return dim % ndim


def dims_of(name: str, dims: Any, shape: Shape) -> tuple[int, ...]:
    """One dimension or several, counted from 0. None stands for all of them."""
    if dims is None:
        return tuple(range(len(shape)))
    if type(dims) is int and 0 <= dims < len(shape):
        return (dims,)
    if not isinstance(dims, (tuple, list, range)):
        dim = dim_of(name, dims, shape)
        return (dim,) if shape else ()
    found = tuple([dim_of(name, dim, shape) for dim in dims])
    if len(set(found)) < len(found):
        raise OpError(f"{name}: the dimensions {tuple(dims)} of shape {shape} name one twice")
    return found if shape else ()


def integers(name: str, given: Sequence[Any], by_keyword: Any = None) -> Shape:
    """Integers that were passed one by one, as one sequence, or by keyword."""
    if by_keyword is not None:
        given = (*given, by_keyword)
    if len(given) == 1 and (isinstance(given[0], (tuple, list, range)) or getattr(given[0], "shape", None)):
        given = given[0]
    try:
        return tuple(map(operator.index, given))
    except TypeError:
        raise TypeError(f"{name}: expected integers, not {tuple(given)!r}") from None


def sizes(name: str, given: Sequence[Any], by_keyword: Any = None) -> Shape:
    """`integers`, none of which is negative."""
    shape = integers(name, given, by_keyword)
    if shape and min(shape) < 0:
        raise OpError(f"{name}: the sizes {shape} must not be negative")
    return shape


def in_dtype(input: Any, dtype: Any) -> Tensor:
    """The input as a tensor, converted if `dtype` is given and is not its own."""
    input = as_tensor(input)
    if dtype is None or dtype is input._data.dtype:
        return input
    dtype = dtypes.as_dtype(dtype)
    if dtype == input.dtype:
        return current(input)
    dtypes.warn_of_lost_parts(input.dtype, dtype)
    return ops.cast.apply(input, dtype=dtype)


def ordered_like(result: Tensor, input: Tensor, format: Any = None) -> Tensor:
    """A new result, which counts as having the input's order of dimensions, or that of a `memory_format`."""
    in_c_order(result)
    if format is None or format is devices.preserve_format:
        return follow_operands(result, (current(input),)) if input._reordered else result
    if not isinstance(format, devices.memory_format):
        raise TypeError(f"memory_format must be one such as ag.channels_last, not {format!r}")
    if format is devices.channels_last and result.ndim == 4:
        batch, channels, height, width = result.shape
        adopt_strides(result, np.empty((batch, height, width, channels), bool).transpose(0, 3, 1, 2))
    return result


def floats(name: str, input: Any, dtype: Any = None) -> Tensor:
    """`in_dtype`, for a function that has no meaning on integers."""
    input = in_dtype(input, dtype)
    if input._data.dtype.kind not in "fc":
        raise OpError(f"{name} of shape {input.shape} needs floats, not {input.dtype}: call .float() first")
    return input


def matrices(name: str, A: Any) -> Tensor:
    """`A` as a tensor of floats with two dimensions or more."""
    A = floats(name, A)
    if A.ndim < 2:
        raise OpError(f"{name} needs matrices, not shape {A.shape}")
    return A


def squares(name: str, A: Any) -> Tensor:
    """`matrices`, which are square."""
    A = floats(name, A)
    if A.ndim < 2 or A.shape[-1] != A.shape[-2]:
        raise OpError(f"{name} needs square matrices, not shape {A.shape}")
    return A


def broadcast_shape(name: str, *shapes: Shape) -> Shape:
    """The shape that these shapes broadcast to."""
    ndim = max(map(len, shapes), default=0)
    columns = [
        set(column) - {1} for column in zip(*[(1,) * (ndim - len(s)) + s for s in shapes], strict=True)
    ]
    if any(len(column) > 1 for column in columns):
        raise OpError(f"{name}: the shapes {', '.join(map(str, shapes))} do not broadcast")
    return tuple(column.pop() if column else 1 for column in columns)
