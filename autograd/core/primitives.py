"""The few ops that the engine itself needs, to undo broadcasts, cast, add up gradients and batch."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.core.elementwise_op import elementwise
from autograd.core.facts import PRODUCT, SUM, Facts, Infix, Role
from autograd.core.op import Kind, Op
from autograd.kernels.dispatch import Dispatcher, composed
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.taping import tapes
from autograd.kernels.runtime.threads import TASK_ELEMENTS

_MOST_IN_ONE_PLAN = 8


def _passes(grad: Any) -> Any:
    return grad


def _cast(x: Any, *, dtype: np.dtype) -> Any:
    if not hasattr(x, "astype"):
        return np.array(x, dtype)
    return (x.real if x.dtype.kind == "c" and np.dtype(dtype).kind not in "cb" else x).astype(dtype)


add = elementwise(
    "add", np.add, _passes, _passes, facts=Facts(infix=Infix(" + ", " + ", SUM), role=Role.COMBINES)
)
mul = elementwise(
    "mul",
    np.multiply,
    lambda grad, y: grad * y,
    lambda grad, x: grad * x,
    facts=Facts(infix=Infix(" * ", "·", PRODUCT), role=Role.SCALES),
)
clone = elementwise("clone", lambda x: np.copy(x), _passes, facts=Facts(role=Role.COPIES))
cast = elementwise("to", _cast, _passes, facts=Facts(role=Role.COPIES))  # the engine casts back
where: Op = elementwise(
    "where",
    lambda condition, x, y: np.where(condition, x, y),
    None,
    lambda grad, condition: where(condition, grad, 0),
    lambda grad, condition: where(condition, 0, grad),
    selects=True,
    facts=Facts(role=Role.COMBINES),
)


# NumPy copies as fast as a kernel that has no second thread.
copy_array = Dispatcher(np.copy, smallest=2 * TASK_ELEMENTS)  # in the same memory order
in_c_order = Dispatcher(lambda x: x.copy("C"))


def _assign(out: np.ndarray, values: Any) -> None:
    out[...] = values


assign = Dispatcher(_assign, smallest=4 * TASK_ELEMENTS)  # the two must not overlap


@Dispatcher
def add_to(total: np.ndarray, addend: Any) -> None:
    """`total += addend`, which must not overlap."""
    total += addend


def add_in_place(total: np.ndarray, addend: Any) -> None:
    """`total += addend`."""
    add_to(total, copy_array(addend) if np.may_share_memory(total, addend) else addend)


@Dispatcher
def copy_like(x: np.ndarray, model: np.ndarray) -> np.ndarray:
    """A copy of `x` in the memory order of another array."""
    out = np.empty_like(model, x.dtype)
    out[...] = x
    return out


def _reshape(x: np.ndarray, *, shape: tuple[int, ...]) -> np.ndarray:
    try:
        return x.reshape(shape, copy=False)
    except ValueError:
        return in_c_order(x).reshape(shape)


@functools.lru_cache(1024)
def _broadcast_strides(shape: tuple[int, ...], itemsize: int, larger: tuple[int, ...]) -> tuple[int, ...]:
    return np.broadcast_to(np.empty(shape, f"V{itemsize}"), larger).strides


def _expand(x: np.ndarray, *, shape: tuple[int, ...]) -> np.ndarray:
    if type(x) is not np.ndarray or not x.flags.c_contiguous:
        return np.broadcast_to(x, shape)
    view = np.ndarray(
        shape, x.dtype, x, 0, _broadcast_strides(x.shape, x.itemsize, shape)
    )  # a sixth the time
    view.flags.writeable = False
    return view


# Settings arrive checked: dimensions count from 0, and a shape holds no -1.
reshape: Op = Op(
    "reshape",
    _reshape,
    lambda grad, x_shape: reshape(grad, shape=x_shape),
    kind=Kind.MOVES,
    view=True,
    batch=lambda _, x, shape: reshape(x, shape=(x.shape[0], *shape)),
)
permute: Op = Op(
    "permute",
    lambda x, *, dims: x.transpose(dims),
    lambda grad, dims: permute(grad, dims=tuple(map(dims.index, range(len(dims))))),
    kind=Kind.MOVES,
    view=True,
    batch=lambda _, x, dims: permute(x, dims=(0, *(dim + 1 for dim in dims))),
    facts=Facts(role=Role.REORDERS),
)
expand: Op = Op(
    "expand",
    _expand,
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
    if x.dtype.kind == "c":  # it has no kernel to keep a long sum from drifting, but its parts do
        pairs = total(np.asarray(x)[..., None].view(x.real.dtype), dims=dims, keepdim=keepdim)
        return np.ascontiguousarray(pairs).view(x.dtype)[..., 0]
    dtype = None if x.dtype.kind == "f" else np.int64
    return np.add.reduce(x, dims, dtype, None, keepdim)  # type: ignore[call-overload]


def kept(result: Any, shape: Sequence[int], dims: Sequence[int]) -> Any:
    """A reduction's result, or its gradient, shaped to broadcast against the input's `shape`."""
    if not 0 < len(result.shape) < len(shape):
        return result
    return reshape(result, shape=tuple([1 if dim in dims else size for dim, size in enumerate(shape)]))


def spread(grad: Any, x_shape: tuple[int, ...], dims: Sequence[int]) -> Any:
    """Repeat a reduction's result, or its gradient, over the `dims` that it removed from `x_shape`."""
    return expand(kept(grad, x_shape, dims), shape=x_shape)


total: Op = Op(
    "sum",
    _sum,
    spread,
    kind=Kind.MOVES,
    generated=True,
    batch=lambda _, x, dims, keepdim=False: total(x, dims=tuple(dim + 1 for dim in dims), keepdim=keepdim),
)


def sum_to(x: Any, shape: tuple[int, ...]) -> Any:
    """Undo a broadcast from `shape`, by summing over the copies."""
    x = total(x, dims=_broadcast_dims(shape, x.shape))
    return x if x.shape == shape else reshape(x, shape=shape)


@functools.lru_cache(1024)
def _broadcast_dims(small: tuple[int, ...], large: tuple[int, ...]) -> tuple[int, ...]:
    extra = len(large) - len(small)
    return tuple(dim for dim, size in enumerate(large) if dim < extra or size != small[dim - extra])


_cat_few = Dispatcher(lambda *xs, dim: np.concatenate(xs, dim), smallest=4 * TASK_ELEMENTS)


def _cat(*xs: np.ndarray, dim: int) -> np.ndarray:
    """A plan for a long list would be slow to make, and seldom used again. There each part has its own."""
    if len(xs) <= _MOST_IN_ONE_PLAN or not xs[0].ndim:
        return _cat_few(*xs, dim=dim)
    first, before, start = xs[0], (slice(None),) * dim, 0
    if len({(len(shape), *shape[:dim], *shape[dim + 1 :]) for shape in {x.shape for x in xs}}) > 1:
        raise ValueError(f"the shapes differ outside dimension {dim}")
    shape = (*first.shape[:dim], sum([x.shape[dim] for x in xs]), *first.shape[dim + 1 :])
    out = buffers.empty_in_order(shape, np.result_type(*{x.dtype for x in xs}), buffers.memory_order(first))
    if not tapes and out.size < TASK_ELEMENTS * len(xs):
        return np.concatenate(xs, dim, out)  # NumPy would copy each of them anyway
    for x in xs:
        assign(out[(*before, slice(start, start := start + x.shape[dim]))], x)
    return out


def _stack(*xs: np.ndarray, dim: int) -> np.ndarray:
    new = (*(slice(None),) * dim, None)
    return _cat(*[x[new] for x in xs], dim=dim)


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
    composed(_cat),
    inputs=["*xs"],
    joint=_split,
    kind=Kind.MOVES,
    batch=lambda batched, *xs, dim: cat(*batch_all(batched, xs), dim=dim + 1),
)
stack: Op = Op(
    "stack",
    composed(_stack),
    inputs=["*xs"],
    joint=lambda grad, wanted, dim: [
        grad[(*(slice(None),) * dim, i)] if wants else None for i, wants in enumerate(wanted)
    ],
    kind=Kind.MOVES,
    batch=lambda batched, *xs, dim: stack(*batch_all(batched, xs), dim=dim + 1),
)
