"""New tensors from the elements of others: joined, repeated, reversed, rolled or cut to a triangle."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd import ops
from autograd.core import Op, OpError, array_of, as_tensor, wrap
from autograd.core.indexing import ALL
from autograd.core.tensor_base import current, every_element
from autograd.core.views import writes
from autograd.core.views.strides import stand_in
from autograd.devices import channels_last, contiguous_format
from autograd.functions.arguments import Dims, dim_of, dims_of, integers, numpy_names, ordered_like, sizes
from autograd.functions.indexing import index_select
from autograd.functions.shapes import (
    along_dim,
    at_least_1d,
    flatten,
    movedim,
    unsqueeze,
    view,
)
from autograd.ops import layout

if TYPE_CHECKING:
    from autograd._tensor import Tensor


def clone(input: Any, *, memory_format: Any = None) -> Tensor:
    """A copy that stays in the graph."""
    result = ops.clone.apply(input)
    return result if memory_format is None else ordered_like(result, as_tensor(input), memory_format)


def contiguous(input: Any, memory_format: Any = None) -> Tensor:
    """The tensor itself if `is_contiguous`, and otherwise a copy that is. No op needs it."""
    input = as_tensor(input)
    if is_contiguous(input, memory_format):
        return input
    if memory_format is channels_last:
        return clone(input, memory_format=memory_format)
    return ordered_like(ops.contiguous.apply(input), input, memory_format or contiguous_format)


def is_contiguous(input: Tensor, memory_format: Any = None) -> bool:
    """False where it is in PyTorch: for a view that skips or reorders elements, or for `x.T * 2`."""
    if memory_format is channels_last:
        return input.ndim == 4 and stand_in(current(input)).transpose(0, 2, 3, 1).flags.c_contiguous
    if input._memory.exported and not every_element(input).flags.c_contiguous:
        return False
    return writes.is_contiguous(input)


def several(name: str, tensors: Iterable[Any]) -> list[Tensor]:
    """A sequence of at least one tensor."""
    if hasattr(tensors, "shape"):
        raise TypeError(f"{name} takes a sequence of tensors, not one tensor")
    found = list(map(as_tensor, tensors))
    if not found:
        raise OpError(f"{name} needs at least one tensor")
    return found


@numpy_names
def cat(tensors: Iterable[Any], dim: int = 0) -> Tensor:
    """Join tensors along a dimension that they have. One of shape (0,) fits beside any."""
    return _cat(several("cat", tensors), dim)


def _cat(parts: list[Tensor], dim: int) -> Tensor:
    shapes = [x.shape for x in parts]
    if (0,) in shapes:
        shape = max(shapes, key=len)
        dim = 0 if set(shapes) == {(0,)} else dim_of("cat", dim, shape)
        nothing = (*shape[:dim], 0, *shape[dim + 1 :])
        parts, shapes = [view(x, nothing) if x.shape == (0,) else x for x in parts], [shape]
    return ops.cat.apply(*parts, dim=dim_of("cat", dim, shapes[0]))


@numpy_names
def stack(tensors: Iterable[Any], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    parts = several("stack", tensors)
    return ops.stack.apply(*parts, dim=dim_of("stack", dim, parts[0].shape, new=1))


def hstack(tensors: Iterable[Any]) -> Tensor:
    """Join side by side: vectors end to end, and others along dimension 1."""
    parts = [at_least_1d(x) for x in several("hstack", tensors)]
    return _cat(parts, 0 if parts[0].ndim == 1 else 1)


def vstack(tensors: Iterable[Any]) -> Tensor:
    """Join one below another. A vector is a row."""
    return _cat([x if x.ndim > 1 else unsqueeze(at_least_1d(x), 0) for x in several("vstack", tensors)], 0)


def column_stack(tensors: Iterable[Any]) -> Tensor:
    """Join side by side. A vector is a column."""
    parts = several("column_stack", tensors)
    return _cat([x if x.ndim > 1 else unsqueeze(at_least_1d(x), 1) for x in parts], 1)


def repeat(input: Any, *counts: Any, repeats: Any = None) -> Tensor:
    """Copies of the whole tensor, so many along each dimension. Extra counts add leading dimensions."""
    input, counts = as_tensor(input), sizes("repeat", counts, repeats)
    if len(counts) < input.ndim:
        raise OpError(f"repeat: {counts} does not give a count for each dimension of shape {input.shape}")
    if len(counts) > input.ndim:
        input = view(input, (1,) * (len(counts) - input.ndim) + input.shape)
    return layout.repeat.apply(input, counts=counts, interleaved=False)


def tile(input: Any, *counts: Any, dims: Any = None) -> Tensor:
    """`repeat`, where missing leading counts are 1."""
    input, counts = as_tensor(input), sizes("tile", counts, dims)
    return repeat(input, (1,) * (input.ndim - len(counts)) + counts)


@numpy_names
def repeat_interleave(
    input: Any, repeats: Any = None, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Each slice along `dim` (or each element) several times in a row. With counts alone, each index."""
    input = as_tensor(input)
    if repeats is None:
        input, repeats = as_tensor(np.arange(math.prod(input.shape))), input
    input = flatten(input) if dim is None else at_least_1d(input)
    dim = dim_of("repeat_interleave", dim or 0, input.shape)
    size = input.shape[dim]
    if type(repeats) is int and repeats >= 0:
        counts = tuple([repeats if d == dim else 1 for d in range(input.ndim)])
        out = layout.repeat.apply(input, counts=counts, interleaved=True)
    else:
        each = array_of(as_tensor(repeats))  # which decides the result's shape
        if each.dtype.kind not in "iu" or each.shape not in ((), (1,), (size,)) or np.count_nonzero(each < 0):
            raise OpError(f"repeat_interleave of shape {input.shape} needs 1 or {size} integer counts >= 0")
        out = index_select(input, dim, wrap(np.arange(size).repeat(each)))
    if output_size not in (None, out.shape[dim]):
        raise OpError(f"repeat_interleave: the counts add up to {out.shape[dim]}, not to {output_size}")
    return out


def flip(input: Any, *which: Any, dims: Any = None) -> Tensor:
    """A copy with the order along these dimensions reversed."""
    input = as_tensor(input)
    which = dims_of("flip", integers("flip", which, dims), input.shape)
    steps = tuple([-1 if dim in which else 1 for dim in range(input.ndim)])
    return ordered_like(layout.flip.apply(input, steps=steps), input)


def roll(input: Any, shifts: Any, dims: Dims = None) -> Tensor:
    """Shift elements along `dims`, or in the flattened tensor. What falls off comes in at the other end."""
    input, shifts = as_tensor(input), integers("roll", (shifts,))
    along = () if dims is None else integers("roll", (dims,))
    if len(shifts) != (len(along) or 1):
        raise OpError(f"roll of shape {input.shape}: the shifts {shifts} do not match the dimensions {along}")
    if not along:
        return view(roll(flatten(input), shifts, 0), input.shape)
    each = [0] * (input.ndim or 1)
    for shift, dim in zip(shifts, along, strict=True):
        each[dim_of("roll", dim, input.shape)] += shift
    return layout.roll.apply(input, shifts=tuple(each[: input.ndim]))


@numpy_names
def diff(input: Any, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    """Each slice along `dim` less the one before it, `n` times over."""
    if n < 0:
        raise OpError(f"diff: the order must not be negative, and is {n}")
    input, dim, size = along_dim("diff", input, dim)
    if n and (prepend is not None or append is not None):
        out = cat([x for x in (prepend, input, append) if x is not None], dim)
    else:
        out = input if n and size else clone(input)
    for _ in range(min(n, out.shape[dim])):
        later, earlier = (
            ops.select.apply(out, index=(*(ALL,) * dim, part)) for part in (slice(1, None), slice(-1))
        )
        out = (ops.ne if out.dtype.kind == "b" else ops.sub).apply(later, earlier)
    return out


def _triangle(op: Op, input: Any, diagonal: int) -> Tensor:
    input = as_tensor(input)
    if input.ndim < 2:
        raise OpError(f"{op.name} needs matrices, not shape {input.shape}")
    return op.apply(input, offset=operator.index(diagonal))


def tril(input: Any, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros above a diagonal."""
    return _triangle(layout.tril, input, diagonal)


def triu(input: Any, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros below a diagonal."""
    return _triangle(layout.triu, input, diagonal)


def diag_embed(input: Any, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices of zeros, with the input's last dimension along a diagonal."""
    input = at_least_1d(as_tensor(input))
    side = input.shape[-1] + abs(offset)
    matrices = layout.on_diagonal.apply(input, sides=(side, side), offset=operator.index(offset))
    return matrices if (dim1, dim2) == (-2, -1) else contiguous(movedim(matrices, (-2, -1), (dim1, dim2)))


def diag(input: Any, diagonal: int = 0) -> Tensor:
    """A vector as a diagonal matrix, or a copy of a matrix's diagonal."""
    input = as_tensor(input)
    if input.ndim not in (1, 2):
        raise OpError(f"diag takes a vector or a matrix, not shape {input.shape}")
    return (
        diag_embed(input, diagonal)
        if input.ndim == 1
        else layout.diag.apply(input, offset=operator.index(diagonal))
    )


def trace(input: Any) -> Tensor:
    """The sum of a matrix's diagonal."""
    input = as_tensor(input)
    if input.ndim != 2:
        raise OpError(f"trace takes a matrix, not shape {input.shape}")
    return layout.trace.apply(input)
