"""Views: the same elements in another shape or order. A write to a view is a write to its base."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd import ops
from autograd.core import OpError, as_tensor
from autograd.core.indexing import ALL
from autograd.core.views import writes
from autograd.functions.arguments import (
    Dims,
    Shape,
    broadcast_shape,
    dim_of,
    dims_of,
    integers,
    numpy_names,
    sizes,
)
from autograd.ops import windows

if TYPE_CHECKING:
    from autograd._tensor import Tensor


def _fitted(name: str, wanted: Shape, shape: Shape) -> Shape:
    """The wanted shape, with its -1 worked out so that it holds as many elements as `shape`."""
    count, product = math.prod(shape), math.prod(wanted)
    if product < 0 and -1 in wanted:
        place = wanted.index(-1)
        result = (*wanted[:place], count // -product, *wanted[place + 1 :])
        product *= -result[place]
    else:
        result = wanted
    if product != count or (result and min(result) < 0):
        raise OpError(f"{name}: the {count} elements of shape {shape} do not determine a shape {wanted}")
    return result


def view(input: Any, *sizes: Any, size: Any = None) -> Tensor:
    """The elements in another shape, in which one size may be -1. A view, whatever the memory layout."""
    input = as_tensor(input)
    return ops.reshape.apply(input, shape=_fitted("view", integers("view", sizes, size), input.shape))


def view_as(input: Any, other: Any) -> Tensor:
    """`view` with the shape of `other`."""
    return view(input, as_tensor(other).shape)


def _reshaped(input: Tensor, shape: Shape) -> Tensor:
    aliases = writes.reshape_aliases(input, shape)
    return ops.reshape.apply(input if aliases else ops.contiguous.apply(input), shape=shape)


def reshape(input: Any, *sizes: Any, shape: Any = None) -> Tensor:
    """The elements in another shape, in which one size may be -1. A view where PyTorch's is, else a copy."""
    input = as_tensor(input)
    return _reshaped(input, _fitted("reshape", integers("reshape", sizes, shape), input.shape))


def reshape_as(input: Any, other: Any) -> Tensor:
    """`reshape` to the shape of `other`."""
    return reshape(input, as_tensor(other).shape)


def flatten(input: Any, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the dimensions from `start_dim` to `end_dim`, both included."""
    input = as_tensor(input)
    shape = input.shape
    start, end = dim_of("flatten", start_dim, shape), dim_of("flatten", end_dim, shape)
    if start > end:
        raise OpError(f"flatten of shape {shape}: start_dim {start_dim} comes after end_dim {end_dim}")
    if start == end and shape:
        return input
    return _reshaped(input, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


def ravel(input: Any) -> Tensor:
    """All the elements as a vector."""
    return flatten(input)


def unflatten(input: Any, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one dimension into several, of which one may be -1."""
    input = as_tensor(input)
    shape, dim = input.shape, dim_of("unflatten", dim, input.shape)
    parts = _fitted(f"unflatten of shape {shape}", integers("unflatten", (sizes,)), shape[dim : dim + 1])
    return ops.reshape.apply(input, shape=(*shape[:dim], *parts, *shape[dim + 1 :]))


@numpy_names
def squeeze(input: Any, dim: Dims = None, *more: int) -> Tensor:
    """Drop the dimensions of size 1: all of them, or those among `dim`."""
    input = as_tensor(input)
    dims = dims_of("squeeze", (dim, *more) if more else dim, input.shape)
    shape = tuple(size for d, size in enumerate(input.shape) if size != 1 or d not in dims)
    return ops.reshape.apply(input, shape=shape)


@numpy_names
def unsqueeze(input: Any, dim: int) -> Tensor:
    """Insert a dimension of size 1."""
    input = as_tensor(input)
    shape, dim = input.shape, dim_of("unsqueeze", dim, input.shape, new=1)
    return ops.reshape.apply(input, shape=(*shape[:dim], 1, *shape[dim:]))


def at_least_1d(input: Tensor) -> Tensor:
    """A 0-d tensor as a vector, and any other as it is."""
    return input if input.shape else ops.reshape.apply(input, shape=(1,))


def permute(input: Any, *order: Any, dims: Any = None) -> Tensor:
    """Put the dimensions in another order."""
    input = as_tensor(input)
    order = integers("permute", order, dims)
    if len(order) != input.ndim:
        raise OpError(f"permute: {order} does not name each dimension of shape {input.shape}")
    return ops.permute.apply(input, dims=dims_of("permute", order, input.shape))


def transpose(input: Any, dim0: int, dim1: int) -> Tensor:
    """Swap two dimensions."""
    input = as_tensor(input)
    a, b = dim_of("transpose", dim0, input.shape), dim_of("transpose", dim1, input.shape)
    return ops.permute.apply(
        input, dims=tuple([b if d == a else a if d == b else d for d in range(input.ndim)])
    )


def t(input: Any) -> Tensor:
    """The transpose of a matrix. A vector or a 0-d tensor stays as it is."""
    input = as_tensor(input)
    if input.ndim > 2:
        raise OpError(f"t takes at most 2 dimensions, not shape {input.shape}: use transpose or mT")
    return reverse_dims(input)


def reverse_dims(input: Tensor) -> Tensor:
    """The dimensions in reverse order: a matrix's transpose."""
    return ops.permute.apply(input, dims=tuple(range(input.ndim - 1, -1, -1)))


def transpose_matrices(input: Tensor) -> Tensor:
    """The last two dimensions, swapped."""
    if input.ndim == 1:
        raise OpError(f"mT needs matrices, not shape {input.shape}")
    return transpose(input, -2, -1) if input.shape else reverse_dims(input)


def movedim(input: Any, source: Dims, destination: Dims) -> Tensor:
    """Move dimensions to new places. The others keep their order."""
    input = as_tensor(input)
    sources, places = dims_of("movedim", source, input.shape), dims_of("movedim", destination, input.shape)
    if len(sources) != len(places):
        raise OpError(f"movedim of shape {input.shape}: {source} and {destination} differ in length")
    order = [d for d in range(input.ndim) if d not in sources]
    for place, dim in sorted(zip(places, sources, strict=True)):
        order.insert(place, dim)
    return ops.permute.apply(input, dims=tuple(order))


def expand(input: Any, *sizes: Any, size: Any = None) -> Tensor:
    """Repeat dimensions of size 1, and add leading ones, with no copy. A size of -1 stays as it is."""
    input, wanted = as_tensor(input), integers("expand", sizes, size)
    new = len(wanted) - input.ndim
    pairs = list(zip(input.shape, wanted[new:], strict=False))
    shape = (*wanted[:new], *[old if size == -1 else size for old, size in pairs])
    if new < 0 or min(shape, default=0) < 0 or any(old != 1 and size not in (-1, old) for old, size in pairs):
        raise OpError(f"expand: shape {input.shape} does not broadcast to {wanted}")
    return ops.expand.apply(input, shape=shape)


def expand_as(input: Any, other: Any) -> Tensor:
    """`expand` to the shape of `other`."""
    return expand(input, as_tensor(other).shape)


def broadcast_tensors(*tensors: Any) -> tuple[Tensor, ...]:
    """Each tensor, expanded to the shape that they broadcast to."""
    tensors = tuple(map(as_tensor, tensors))
    shape = broadcast_shape("broadcast_tensors", *[x.shape for x in tensors])
    return tuple(ops.expand.apply(x, shape=shape) for x in tensors)


def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Coordinate grids from vectors. With "ij" vector i runs along dimension i; "xy" swaps the first two."""
    given = tensors[0] if len(tensors) == 1 and isinstance(tensors[0], (list, tuple)) else tensors
    lines = [at_least_1d(as_tensor(x)) for x in given]
    if indexing not in (None, "ij", "xy") or any(line.ndim > 1 for line in lines):
        raise OpError(
            f'meshgrid takes vectors and "ij" or "xy", not {[x.shape for x in lines]} and {indexing!r}'
        )
    grids = broadcast_tensors(*[view(x, *x.shape, *(1,) * (len(lines) - 1 - i)) for i, x in enumerate(lines)])
    return tuple(transpose(grid, 0, 1) for grid in grids) if indexing == "xy" and len(grids) > 1 else grids


def along_dim(name: str, input: Any, dim: int) -> tuple[Tensor, int, int]:
    """The input as a tensor, the dimension counted from 0, and its size."""
    input = as_tensor(input)
    if not input.shape:
        raise IndexError(f"{name}: a tensor of shape () has no dimension")
    dim = dim_of(name, dim, input.shape)
    return input, dim, input.shape[dim]


def _at(input: Tensor, dim: int, part: int | slice) -> Tensor:
    return ops.select.apply(input, index=(*(ALL,) * dim, part, ...))


def _parts(input: Tensor, dim: int, parts: Iterable[int | slice]) -> tuple[Tensor, ...]:
    before, at = (ALL,) * dim, ops.select.apply
    return tuple([at(input, index=(*before, part, ...)) for part in parts])


def select(input: Any, dim: int, index: int) -> Tensor:
    """The slice at `index` along `dim`, without that dimension."""
    input, dim, _ = along_dim("select", input, dim)
    return _at(input, dim, operator.index(index))


def narrow(input: Any, dim: int, start: int, length: int) -> Tensor:
    """`length` slices along `dim`, from `start` on."""
    input, dim, size = along_dim("narrow", input, dim)
    start, length = integers("narrow", (start, length))
    first = start + size if start < 0 else start
    if first < 0 or length < 0 or first + length > size:
        raise OpError(
            f"narrow: dimension {dim} of shape {input.shape} has no {length} slices from {start} on"
        )
    return _at(input, dim, slice(first, first + length))


@numpy_names
def unbind(input: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Every slice along `dim`, without that dimension."""
    input, dim, size = along_dim("unbind", input, dim)
    return _parts(input, dim, range(size))


def _cut(input: Tensor, dim: int, cuts: Sequence[int | None]) -> tuple[Tensor, ...]:
    return _parts(input, dim, map(slice, cuts, cuts[1:]))


@numpy_names
def split(
    tensor: Any, split_size_or_sections: Any = None, dim: int = 0, *, split_size: Any = None
) -> tuple[Tensor, ...]:
    """Pieces along `dim`: of one size, except perhaps the last, or of each size in a sequence."""
    input, dim, size = along_dim("split", tensor, dim)
    wanted = split_size_or_sections if split_size is None else split_size
    pieces = sizes("split", (wanted,))
    if np.ndim(wanted) == 0 and pieces[0]:
        return _cut(input, dim, [*range(0, size or 1, pieces[0]), size])
    if sum(pieces) != size:
        raise OpError(f"split: the sizes {pieces} do not add up to dimension {dim} of shape {input.shape}")
    return _cut(input, dim, [0, *itertools.accumulate(pieces)])


@numpy_names
def chunk(input: Any, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """At most `chunks` pieces along `dim`, all of one size except perhaps the last."""
    input, dim, size = along_dim("chunk", input, dim)
    if chunks < 1:
        raise OpError(f"chunk: cannot cut shape {input.shape} into {chunks} pieces")
    return split(input, -(-size // chunks) if size else [0] * chunks, dim)


@numpy_names
def tensor_split(input: Any, indices_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Pieces along `dim`: that many, as equal as can be, or cut at each index in a sequence."""
    input, dim, size = along_dim("tensor_split", input, dim)
    cuts = integers("tensor_split", (indices_or_sections,))
    if type(indices_or_sections) is not int and np.ndim(indices_or_sections):
        return _cut(input, dim, [0, *cuts, None])
    if cuts[0] < 1:
        raise OpError(f"tensor_split: cannot cut shape {input.shape} into {cuts[0]} pieces")
    least, longer = divmod(size, cuts[0])
    return _cut(input, dim, [i * least + min(i, longer) for i in range(cuts[0] + 1)])


def diagonal(input: Any, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """The diagonal of two dimensions, as the last one. A positive `offset` is above the main diagonal."""
    input = as_tensor(input)
    dims = dims_of("diagonal", (dim1, dim2), input.shape)
    if dims != (input.ndim - 2, input.ndim - 1):
        input = movedim(input, dims, (-2, -1))
    return ops.diagonal.apply(input, offset=operator.index(offset))


def unfold(input: Any, dimension: int, size: int, step: int) -> Tensor:
    """Windows of `size` elements, `step` apart along a dimension. Each lies along a new last dimension."""
    input, (size, step) = as_tensor(input), integers("unfold", (size, step))
    dim, length = dim_of("unfold", dimension, input.shape), (input.shape or (1,))[dimension]
    if not 0 <= size <= length or step < 1:
        raise OpError(
            f"unfold: dimension {dim} of shape {input.shape} has no windows of {size}, {step} apart"
        )
    out = windows.unfold.apply(at_least_1d(input), dim=dim, size=size, step=min(step, length + 1))
    return out if input.shape else _at(out, 0, 0)
