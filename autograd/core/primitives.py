"""The few ops that the engine itself needs, to undo broadcasts, cast, add up gradients and batch."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core.op import Kind, Op
from autograd.core.shortcuts import Linear, elementwise
from autograd.core.tensor_base import TensorBase
from autograd.kernels.runtime import buffers


def is_large(x: Any) -> bool:
    """Whether `x` is a float array big enough to be worth a kernel."""
    return type(x) is np.ndarray and x.size >= kernels.SMALL and x.dtype.kind == "f"


def copy_array(x: Any) -> np.ndarray:
    """A copy in the same memory order."""
    return kernels.copy(x, out=buffers.empty_like(x)) if is_large(x) else np.array(x)


def binary(name: str, ufunc: np.ufunc) -> Callable[[Any, Any], Any]:
    """A NumPy function of two operands, which hands large arrays to the kernel of that name."""
    small, ndarray = kernels.SMALL, np.ndarray

    def compute(x: Any, y: Any) -> Any:
        big = (type(x) is ndarray and x.size >= small) or (type(y) is ndarray and y.size >= small)
        if big and (is_large(x) or is_large(y)):
            return kernels.elementwise(name, x, y)
        return ufunc(x, y)

    return compute


def add_in_place(total: np.ndarray, addend: Any) -> None:
    """`total += addend`."""
    if total.size >= kernels.SMALL and is_large(total):
        kernels.elementwise("add", total, addend, out=total)
    else:
        total += addend


def _passes(grad: Any) -> Any:
    return grad


_multiply = binary("mul", np.multiply)


def times(grad: Any, y: Any) -> Any:
    """`grad * y`, for the rules that training spends its time in: large arrays go to the kernel."""
    if type(grad) is np.ndarray and grad.size >= kernels.SMALL and not isinstance(y, TensorBase):
        return _multiply(grad, y)
    return grad * y


def _where(condition: Any, x: Any, y: Any) -> Any:
    for operand in condition, x, y:
        if type(operand) is np.ndarray and operand.size >= kernels.SMALL and np.result_type(x, y).kind == "f":
            return kernels.where(condition, x, y)
    return np.where(condition, x, y)


add = elementwise("add", binary("add", np.add), _passes, _passes)
mul = elementwise("mul", _multiply, times, lambda grad, x: times(grad, x))
clone = elementwise("clone", lambda x: copy_array(x), _passes)
cast = elementwise("to", lambda x, *, dtype: np.asarray(x).astype(dtype), _passes)  # the engine casts back
where: Op = elementwise(
    "where",
    _where,
    None,
    lambda grad, condition: where(condition, grad, 0),
    lambda grad, condition: where(condition, 0, grad),
    selects=True,
)


def _reshape(x: np.ndarray, *, shape: tuple[int, ...]) -> np.ndarray:
    if x.size < kernels.SMALL or not is_large(x):
        return x.reshape(shape)
    try:
        return x.reshape(shape, copy=False)
    except ValueError:
        return kernels.copy(x).reshape(shape)


def _reshape_back(grad: Any, x_shape: tuple[int, ...]) -> Any:
    small = type(grad) is np.ndarray and grad.size < kernels.SMALL
    return grad.reshape(x_shape) if small else reshape(grad, shape=x_shape)


# Settings arrive checked: dimensions count from 0, and a shape holds no -1.
reshape: Op = Linear(
    "reshape",
    _reshape,
    _reshape_back,
    kind=Kind.MOVES,
    view=True,
    batch=lambda _, x, shape: reshape(x, shape=(x.shape[0], *shape)),
)
permute: Op = Linear(
    "permute",
    lambda x, *, dims: x.transpose(dims),
    lambda grad, dims: permute(grad, dims=tuple(map(dims.index, range(len(dims))))),
    kind=Kind.MOVES,
    view=True,
    batch=lambda _, x, dims: permute(x, dims=(0, *(dim + 1 for dim in dims))),
)
expand: Op = Linear(
    "expand",
    lambda x, *, shape: np.broadcast_to(x, shape),
    _passes,  # the engine undoes every broadcast
    kind=Kind.MOVES,
    view=True,
    batch=lambda _, x, shape: expand(align(x, len(shape)), shape=(x.shape[0], *shape)),
)


def align(batch: Any, ndim: int) -> Any:
    """Give each example of a batch `ndim` dimensions, so that it broadcasts as it would alone."""
    missing = ndim + 1 - len(batch.shape)
    return reshape(batch, shape=(batch.shape[0], *(1,) * missing, *batch.shape[1:])) if missing > 0 else batch


def move_dim(x: Any, source: int, destination: int) -> Any:
    """Move one dimension to another place."""
    dims = list(range(len(x.shape)))
    dims.insert(destination % len(dims), dims.pop(source))
    return x if dims == sorted(dims) else permute(x, dims=tuple(dims))


def _sum(x: np.ndarray, *, dims: tuple[int, ...], keepdim: bool = False) -> np.ndarray:
    if x.size >= kernels.SMALL and dims and is_large(x):
        return kernels.sum_over(x, dims, keepdim)  # NumPy's long float32 sums stall at 2**24
    dtype = None if x.dtype.kind == "f" else np.int64
    return np.add.reduce(x, dims, dtype, None, keepdim)  # type: ignore[call-overload]


def kept(result: Any, shape: Sequence[int], dims: Sequence[int]) -> Any:
    """A reduction's result, or its gradient, shaped to broadcast against the input's `shape`."""
    if not 0 < len(result.shape) < len(shape):
        return result
    return reshape(result, shape=tuple([1 if dim in dims else size for dim, size in enumerate(shape)]))


def spread(grad: Any, x_shape: tuple[int, ...], dims: Sequence[int]) -> Any:
    """Repeat a reduction's result, or its gradient, over the `dims` that it removed from `x_shape`."""
    grad = kept(grad, x_shape, dims)
    if not isinstance(grad, TensorBase) and math.prod(x_shape) < 1024:
        repeated = np.empty(x_shape, grad.dtype)  # for a handful of elements, faster than making a view
        repeated[...] = grad
        return repeated
    return expand(grad, shape=x_shape)


total: Op = Linear(
    "sum",
    _sum,
    spread,
    kind=Kind.MOVES,
    batch=lambda _, x, dims, keepdim=False: total(x, dims=tuple(dim + 1 for dim in dims), keepdim=keepdim),
)


def sum_to(x: Any, shape: tuple[int, ...]) -> Any:
    """Undo a broadcast from `shape`, by summing over the copies."""
    dims = _broadcast_dims(shape, x.shape)
    if type(x) is np.ndarray:
        return np.asarray(_sum(x, dims=dims)).reshape(shape)
    x = total(x, dims=dims)
    return x if x.shape == shape else reshape(x, shape=shape)


@functools.lru_cache(1024)
def _broadcast_dims(small: tuple[int, ...], large: tuple[int, ...]) -> tuple[int, ...]:
    extra = len(large) - len(small)
    return tuple(dim for dim, size in enumerate(large) if dim < extra or size != small[dim - extra])


def _cat(*xs: np.ndarray, dim: int) -> np.ndarray:
    if xs[0].dtype.kind == "f" and sum([x.size for x in xs]) >= kernels.SMALL:
        return kernels.concatenate(xs, dim)
    return np.concatenate(xs, dim)


def _split(grad: Any, wanted: list[bool], xs_shape: tuple[tuple[int, ...], ...], dim: int) -> list[Any]:
    parts, before, start = [], (slice(None),) * dim, 0
    for shape, wants in zip(xs_shape, wanted, strict=True):
        parts.append(grad[(*before, slice(start, start + shape[dim]))] if wants else None)
        start += shape[dim]
    return parts


def batch_all(batched: Sequence[bool], xs: Sequence[Any]) -> list[Any]:
    """Give the inputs that have no batch dimension one, by repeating them."""
    size = next(x.shape[0] for x, flag in zip(xs, batched, strict=True) if flag)
    return [
        x if flag or x is None else expand(x, shape=(size, *x.shape))
        for x, flag in zip(xs, batched, strict=True)
    ]


cat: Op = Op(
    "cat",
    _cat,
    joint=_split,
    kind=Kind.MOVES,
    batch=lambda batched, *xs, dim: cat(*batch_all(batched, xs), dim=dim + 1),
)
stack: Op = Op(
    "stack",
    lambda *xs, dim: _cat(*[x[(*(slice(None),) * dim, None)] for x in xs], dim=dim),
    joint=lambda grad, wanted, dim: [
        grad[(*(slice(None),) * dim, i)] if wants else None for i, wants in enumerate(wanted)
    ],
    kind=Kind.MOVES,
    batch=lambda batched, *xs, dim: stack(*batch_all(batched, xs), dim=dim + 1),
)
