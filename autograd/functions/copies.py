"""New tensors from the elements of others: joined, repeated, reversed, rolled or cut to a triangle."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd import ops
from autograd.core import OpError, array_of, as_tensor
from autograd.core.indexing import ALL
from autograd.core.tensor_base import current
from autograd.core.views import writes
from autograd.core.views.strides import in_c_order, stand_in
from autograd.devices import channels_last, contiguous_format
from autograd.functions.arguments import Dims, dim_of, dims_of, integers, numpy_names, ordered_like, sizes
from autograd.functions.indexing import every_element, index_select
from autograd.functions.shapes import at_least_1d, diagonal, flatten, movedim, narrow, unsqueeze, view
from autograd.ops.layout import on_diagonal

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


def _several(name: str, tensors: Iterable[Any]) -> list[Tensor]:
    if hasattr(tensors, "shape"):
        raise TypeError(f"{name} takes a sequence of tensors, not one tensor")
    found = list(map(as_tensor, tensors))
    if not found:
        raise OpError(f"{name} needs at least one tensor")
    return found


@numpy_names
def cat(tensors: Iterable[Any], dim: int = 0) -> Tensor:
    """Join tensors along a dimension that they have. One of shape (0,) fits beside any."""
    parts = _several("cat", tensors)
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
    parts = _several("stack", tensors)
    return ops.stack.apply(*parts, dim=dim_of("stack", dim, parts[0].shape, new=1))


def hstack(tensors: Iterable[Any]) -> Tensor:
    """Join side by side: vectors end to end, and others along dimension 1."""
    parts = [at_least_1d(x) for x in _several("hstack", tensors)]
    return cat(parts, 0 if parts[0].ndim == 1 else 1)


def vstack(tensors: Iterable[Any]) -> Tensor:
    """Join one below another. A vector is a row."""
    return cat([x if x.ndim > 1 else unsqueeze(at_least_1d(x), 0) for x in _several("vstack", tensors)])


def column_stack(tensors: Iterable[Any]) -> Tensor:
    """Join side by side. A vector is a column."""
    return hstack(
        [x if x.ndim > 1 else unsqueeze(at_least_1d(x), 1) for x in _several("column_stack", tensors)]
    )


def repeat(input: Any, *counts: Any, repeats: Any = None) -> Tensor:
    """Copies of the whole tensor, so many along each dimension. Extra counts add leading dimensions."""
    input, counts = as_tensor(input), sizes("repeat", counts, repeats)
    if len(counts) < input.ndim:
        raise OpError(f"repeat: {counts} does not give a count for each dimension of shape {input.shape}")
    pairs = list(zip(counts, (1,) * (len(counts) - input.ndim) + input.shape, strict=True))
    one = view(input, [n for _, size in pairs for n in (1, size)])
    copies = ops.expand.apply(one, shape=tuple(n for pair in pairs for n in pair))
    return view(ops.contiguous.apply(copies), [math.prod(pair) for pair in pairs])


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
    dim, counts = dim_of("repeat_interleave", dim or 0, input.shape), array_of(as_tensor(repeats))
    size = input.shape[dim]
    if counts.dtype.kind not in "iu" or counts.shape not in ((), (1,), (size,)) or (counts < 0).any():
        raise OpError(f"repeat_interleave of shape {input.shape} needs 1 or {size} integer counts >= 0")
    positions = np.repeat(np.arange(size), counts)
    if output_size not in (None, len(positions)):
        raise OpError(f"repeat_interleave: the counts add up to {len(positions)}, not to {output_size}")
    return index_select(input, dim, positions)


def flip(input: Any, *which: Any, dims: Any = None) -> Tensor:
    """A copy with the order along these dimensions reversed."""
    input = as_tensor(input)
    which = dims_of("flip", integers("flip", which, dims), input.shape)
    index = [slice(None, None, -1) if dim in which else ALL for dim in range(input.ndim)]
    return clone(ops.select.apply(input, index=(*index, ...)))


def roll(input: Any, shifts: Any, dims: Dims = None) -> Tensor:
    """Shift elements along `dims`, or in the flattened tensor. What falls off comes in at the other end."""
    input, shifts = as_tensor(input), integers("roll", (shifts,))
    along = () if dims is None else integers("roll", (dims,))
    if len(shifts) != (len(along) or 1):
        raise OpError(f"roll of shape {input.shape}: the shifts {shifts} do not match the dimensions {along}")
    if not along:
        return view(roll(flatten(input), shifts, 0), input.shape)
    for shift, dim in zip(shifts, along, strict=True):
        size = (input.shape or (1,))[dim_of("roll", dim, input.shape)]
        cut = -shift % (size or 1)
        input = cat([narrow(input, dim, cut, size - cut), narrow(input, dim, 0, cut)], dim)
    return input


@numpy_names
def diff(input: Any, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    """Each slice along `dim` less the one before it, `n` times over."""
    if n < 0:
        raise OpError(f"diff: the order must not be negative, and is {n}")
    out = cat([x for x in (prepend, input, append) if x is not None] if n else [input], dim)
    if prepend is None and append is None:
        ordered_like(out, as_tensor(input))
    for _ in range(min(n, out.shape[dim])):
        length = out.shape[dim] - 1
        out = (ops.ne if out.dtype.kind == "b" else ops.sub)(
            narrow(out, dim, 1, length), narrow(out, dim, 0, length)
        )
    return out


def _lower_triangle(name: str, input: Tensor, diagonal: int) -> np.ndarray:
    if input.ndim < 2:
        raise OpError(f"{name} needs matrices, not shape {input.shape}")
    return np.tri(input.shape[-2], input.shape[-1], diagonal, dtype=bool)


def tril(input: Any, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros above a diagonal."""
    input = as_tensor(input)
    return in_c_order(ops.where.apply(_lower_triangle("tril", input, diagonal), input, False))


def triu(input: Any, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros below a diagonal."""
    input = as_tensor(input)
    return in_c_order(ops.where.apply(_lower_triangle("triu", input, diagonal - 1), False, input))


def diag_embed(input: Any, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices of zeros, with the input's last dimension along a diagonal."""
    input = at_least_1d(as_tensor(input))
    side = input.shape[-1] + abs(offset)
    matrices = on_diagonal(input, (*input.shape[:-1], side, side), offset)
    return contiguous(movedim(matrices, (-2, -1), (dim1, dim2)))


def diag(input: Any, diagonal: int = 0) -> Tensor:
    """A vector as a diagonal matrix, or a copy of a matrix's diagonal."""
    input = as_tensor(input)
    if input.ndim not in (1, 2):
        raise OpError(f"diag takes a vector or a matrix, not shape {input.shape}")
    return diag_embed(input, diagonal) if input.ndim == 1 else clone(input.diagonal(diagonal))


def trace(input: Any) -> Tensor:
    """The sum of a matrix's diagonal."""
    input = as_tensor(input)
    if input.ndim != 2:
        raise OpError(f"trace takes a matrix, not shape {input.shape}")
    return diagonal(input).sum()
