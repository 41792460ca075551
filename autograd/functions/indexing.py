"""Reading and writing at positions or masks. An element that was not selected gets gradient 0."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from autograd import ops
from autograd.core import OpError, array_of, as_tensor, wrap
from autograd.core.indexing import ARRAY
from autograd.core.tensor_base import NUMBERS, current
from autograd.core.views.strides import in_c_order
from autograd.functions.arguments import Shape, dim_of, in_dtype, numpy_names, ordered_like
from autograd.functions.creation import full
from autograd.functions.shapes import at_least_1d, broadcast_tensors, expand, flatten, narrow, view
from autograd.ops.gathering import along

if TYPE_CHECKING:
    from autograd._tensor import Tensor


def every_element(x: Any) -> np.ndarray:
    """The elements of a tensor, for checking them. Under `vmap`, those of every example."""
    x = as_tensor(x)
    while current(x)._level is not None:
        x = x._data
    return x._data


def _mask(name: str, mask: Any) -> Any:
    if isinstance(mask, (bool, np.bool_)):
        return mask
    mask = as_tensor(mask)
    if mask.dtype.kind != "b":
        raise OpError(f"{name}: the mask of shape {mask.shape} must hold bools, not {mask.dtype}")
    return mask


def _values(values: Any, dtype: np.dtype) -> Tensor:
    return full((), values, dtype=dtype) if isinstance(values, NUMBERS) else in_dtype(values, dtype)


def where(condition: Any, input: Any = None, other: Any = None) -> Any:
    """`input` where `condition` holds, else `other`.

    The branch not taken adds nothing to a gradient, not even NaN. With a condition alone, this is
    `nonzero(condition, as_tuple=True)`.
    """
    if input is None and other is None:
        return nonzero(condition, as_tuple=True)
    if input is None or other is None:
        raise TypeError("where needs both branches, or neither")
    return ops.where.apply(_mask("where", condition), input, other)


def masked_fill(input: Any, mask: Any, value: Any) -> Tensor:
    """The input, with `value` wherever `mask` holds."""
    input = as_tensor(input)
    return in_c_order(ops.where.apply(_mask("masked_fill", mask), _values(value, input.dtype), input))


def masked_select(input: Any, mask: Any) -> Tensor:
    """A vector of the elements where `mask` holds."""
    input, mask = broadcast_tensors(input, _mask("masked_select", mask))
    return input[mask]


def nonzero(input: Any, *, as_tuple: bool = False) -> Any:
    """The positions of the nonzero elements: a row for each, or a tuple of a vector for each dimension."""
    array = array_of(as_tensor(input))
    if as_tuple:
        return tuple(wrap(np.array(line)) for line in np.atleast_1d(array).nonzero())
    return wrap(np.array(np.argwhere(array), order="C"))


def _positions(name: str, index: Any, shape: Shape, dim: int, negative: bool = False) -> Tensor:
    """Positions along `dim`, checked: a stray -1 or -100 must not count from the end."""
    index, size = as_tensor(index), (shape or (1,))[dim]
    found = every_element(index)
    if found.size == 0:
        return in_dtype(index, np.int64)
    if index.dtype.kind not in "iu":
        raise OpError(f"{name} of shape {shape}: the index must hold integers, not {index.dtype}")
    for position in found.min(), found.max():
        if not -size * negative <= position < size:
            raise IndexError(f"{name}: index {position} is out of range for dimension {dim} of shape {shape}")
    return index


def _check_fit(name: str, shape: Shape, dim: int, index: Tensor) -> None:
    fits = len(shape or (1,)) == index.ndim and all(
        d == dim or size <= limit for d, (size, limit) in enumerate(zip(index.shape, shape, strict=False))
    )
    if not fits:
        raise OpError(
            f"{name}: an index of shape {index.shape} does not fit shape {shape} along dimension {dim}"
        )


def _coordinates(name: str, shape: Shape, dim: int, index: Tensor) -> list[Any]:
    """For each element of `index`, its own coordinates, with its value in the place of that along `dim`."""
    _check_fit(name, shape, dim, index)
    lines = np.indices(index.shape, sparse=True)
    return [index if d == dim else wrap(line) for d, line in enumerate(lines)]


@numpy_names
def gather(input: Any, dim: int, index: Any, *, sparse_grad: bool = False) -> Tensor:
    """For `dim` 1, `out[i, j] = input[i, index[i, j]]`, and likewise for others."""
    input = as_tensor(input)
    dim = dim_of("gather", dim, input.shape)
    index = _positions("gather", index, input.shape, dim)
    if 0 in index.shape:
        return take(input, index)
    x, picks = at_least_1d(input), at_least_1d(index)
    _check_fit("gather", input.shape, dim, picks)
    used = (*picks.shape[:dim], x.shape[dim], *picks.shape[dim + 1 :])
    out = ops.gather.apply(x if used == x.shape else x[tuple(map(slice, used))], picks, dim=dim)
    return out if index.shape else view(out, ())


@numpy_names
def take_along_dim(input: Any, indices: Any, dim: int | None = None) -> Tensor:
    """`gather`, where the other dimensions broadcast. With no `dim`, both are flattened."""
    if dim is None:
        return take(input, flatten(indices))
    input = as_tensor(input)
    dim = dim_of("take_along_dim", dim, input.shape)
    indices = _positions("take_along_dim", indices, input.shape, dim, negative=True)
    if indices.ndim != input.ndim:
        raise OpError(f"take_along_dim: shapes {input.shape} and {indices.shape} differ in length")
    lines = [
        indices if d == dim else wrap(line) for d, line in enumerate(np.indices(input.shape, sparse=True))
    ]
    return ops.take.apply(input, *lines, index=(ARRAY,) * input.ndim)


def take(input: Any, index: Any) -> Tensor:
    """The elements at `index` in the flattened input."""
    input = flatten(input)
    return ops.take.apply(input, _positions("take", index, input.shape, 0, negative=True), index=(ARRAY,))


def _scattering(name: str, input: Tensor, dim: int, index: Any, src: Any) -> tuple[Tensor, list[Any]]:
    """The values that a scatter writes, and their coordinates."""
    dim = dim_of(name, dim, input.shape)
    index = at_least_1d(_positions(name, index, input.shape, dim))
    if 0 in index.shape:
        index = view(index, (0,) * (input.ndim or 1))
    src = _values(src, input.dtype)
    if not src.shape:
        src = expand(src, index.shape)
    elif src.ndim != index.ndim or any(
        have < need for have, need in zip(src.shape, index.shape, strict=True)
    ):
        raise OpError(f"{name}: a source of shape {src.shape} does not cover an index of shape {index.shape}")
    elif src.shape != index.shape:
        src = src[tuple(map(slice, index.shape))]
    return src, _coordinates(name, input.shape, dim, index)


def _written(input: Tensor, values: Tensor, arrays: list[Any], index: tuple[Any, ...]) -> Tensor:
    out = ops.put.apply(at_least_1d(input), values, *arrays, index=index)
    return out if input.shape else view(out, ())


def _added(input: Tensor, values: Tensor, arrays: list[Any], index: tuple[Any, ...]) -> Tensor:
    addend = ops.scatter.apply(values, *arrays, index=index, shape=input.shape or (1,))
    return in_c_order(input + (addend if input.shape else view(addend, ())))


@numpy_names
def scatter(
    input: Any, dim: int, index: Any, src: Any = None, *, value: Any = None, reduce: str | None = None
) -> Tensor:
    """For `dim` 1, a copy with `out[i, index[i, j]] = src[i, j]`. Of two writes to one place, the last wins.

    `src` may be one number. With `reduce`, it is added ("add") or multiplied in ("multiply") instead.
    """
    if (src is None) == (value is None) or reduce not in (None, "add", "multiply"):
        raise OpError('scatter takes either src or value, and a reduce of None, "add" or "multiply"')
    input = as_tensor(input)
    src, arrays = _scattering("scatter", input, dim, index, value if src is None else src)
    pattern = (ARRAY,) * len(arrays)
    if reduce != "multiply":
        return (_added if reduce else _written)(input, src, arrays, pattern)
    out, ones = input.clone(), input.new_ones(input.shape)
    for i in range(src.shape[dim]):  # one slice of the index names no place twice
        out = out * scatter(ones, dim, narrow(arrays[dim], dim, i, 1), narrow(src, dim, i, 1))
    return in_c_order(out)


@numpy_names
def scatter_add(input: Any, dim: int, index: Any, src: Any) -> Tensor:
    """For `dim` 1, a copy with `out[i, index[i, j]] += src[i, j]`."""
    input = as_tensor(input)
    src, arrays = _scattering("scatter_add", input, dim, index, src)
    dim = dim_of("scatter_add", dim, input.shape)
    if input.shape and all(d == dim or size == input.shape[d] for d, size in enumerate(src.shape)):
        return in_c_order(input + ops.scatter_add.apply(src, arrays[dim], dim=dim, size=input.shape[dim]))
    return _added(input, src, arrays, (ARRAY,) * len(arrays))


def _slices(
    name: str, input: Tensor, dim: int, index: Any, negative: bool = False
) -> tuple[Tensor, Any, Shape]:
    """The index as a vector, the pattern that puts it at `dim`, and the shape of the slices that it names."""
    dim, shape = dim_of(name, dim, input.shape), input.shape or (1,)
    index = at_least_1d(_positions(name, index, input.shape, dim, negative))
    if index.ndim > 1:
        raise OpError(
            f"{name} of shape {input.shape}: the index must be a vector, not of shape {index.shape}"
        )
    pattern = along(dim, len(shape))
    return index, pattern, (*shape[:dim], *index.shape, *shape[dim + 1 :])


def _source(name: str, source: Any, dtype: np.dtype, shape: Shape) -> Tensor:
    source = at_least_1d(in_dtype(source, dtype))
    if source.shape != shape:
        raise OpError(
            f"{name}: the source has shape {source.shape}, and the index names slices of shape {shape}"
        )
    return source


@numpy_names
def index_select(input: Any, dim: int, index: Any) -> Tensor:
    """The slices along `dim` that the vector `index` names."""
    input = as_tensor(input)
    index, pattern, _ = _slices("index_select", input, dim, index)
    out = ops.index_select.apply(at_least_1d(input), index, dim=pattern.index(ARRAY))
    return out if input.shape else view(out, ())


@numpy_names
def index_add(input: Any, dim: int, index: Any, source: Any, *, alpha: Any = 1) -> Tensor:
    """A copy with `alpha` times slice i of `source` added to slice `index[i]`, along `dim`."""
    input = as_tensor(input)
    index, pattern, shape = _slices("index_add", input, dim, index)
    source = _source("index_add", source, input.dtype, shape)
    return _added(input, source if alpha == 1 else source * _values(alpha, input.dtype), [index], pattern)


@numpy_names
def index_copy(input: Any, dim: int, index: Any, source: Any) -> Tensor:
    """A copy with slice i of `source` in the place of slice `index[i]`, along `dim`."""
    input = as_tensor(input)
    index, pattern, shape = _slices("index_copy", input, dim, index)
    return _written(input, _source("index_copy", source, input.dtype, shape), [index], pattern)


@numpy_names
def index_fill(input: Any, dim: int, index: Any, value: Any) -> Tensor:
    """A copy with `value` in the slices along `dim` that `index` names."""
    input = as_tensor(input)
    index, pattern, _ = _slices("index_fill", input, dim, index, negative=True)
    return ordered_like(_written(input, _values(value, input.dtype), [index], pattern), input)


def bincount(input: Any, weights: Any = None, minlength: int = 0) -> Tensor:
    """How often each integer from 0 up occurs in a vector, or the sum of its `weights`."""
    input = as_tensor(input)
    weights = input.new_ones(input.shape, dtype=np.int64) if weights is None else as_tensor(weights)
    length = max(int(array_of(input).max()) + 1 if input.numel() else 0, minlength)
    return index_add(weights.new_zeros(length), 0, input, weights)
