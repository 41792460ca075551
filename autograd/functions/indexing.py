"""Reading and writing at positions or masks. An element that was not selected gets gradient 0."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd import ops
from autograd.core import Op, OpError, array_of, as_tensor, wrap
from autograd.core.indexing import Pattern, parse, without_leading_ones
from autograd.core.tensor_base import NUMBERS
from autograd.core.views.strides import in_c_order
from autograd.functions.arguments import Shape, broadcast_shape, dim_of, in_dtype, numpy_names, ordered_like
from autograd.functions.creation import full
from autograd.functions.shapes import at_least_1d, expand, flatten, view
from autograd.ops import gathering, masking, merging
from autograd.ops.gathering import elements_along, slices_along

if TYPE_CHECKING:
    from autograd._tensor import Tensor

_MERGES = {"prod": merging.scatter_prod, "amax": merging.scatter_amax, "amin": merging.scatter_amin}


def _mask(name: str, mask: Any) -> Any:
    if isinstance(mask, (bool, np.bool_)):
        return mask
    mask = as_tensor(mask)
    if mask.dtype.kind != "b":
        raise OpError(f"{name}: the mask of shape {mask.shape} must hold bools, not {mask.dtype}")
    return mask


def _with_mask(name: str, input: Any, mask: Any) -> tuple[Tensor, Tensor]:
    """Both in the shape that they broadcast to."""
    input, mask = as_tensor(input), as_tensor(_mask(name, mask))
    if input.shape == mask.shape:
        return input, mask
    shape = broadcast_shape(name, input.shape, mask.shape)
    input, mask = [x if x.shape == shape else ops.expand.apply(x, shape=shape) for x in (input, mask)]
    return input, mask


def _values(values: Any, dtype: np.dtype) -> Tensor:
    if type(values) is float and dtype.kind == "f" and abs(values) < 6e4:  # which fits every float
        return wrap(np.array(values, dtype))
    return (
        full((), values, dtype=dtype) if isinstance(values, (NUMBERS, complex)) else in_dtype(values, dtype)
    )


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
    input, mask = _with_mask("masked_select", input, mask)
    return input[mask]


def nonzero(input: Any, *, as_tuple: bool = False) -> Any:
    """The positions of the nonzero elements: a row for each, or a tuple of a vector for each dimension."""
    array = array_of(as_tensor(input))
    if as_tuple:
        return tuple(wrap(np.array(line)) for line in np.atleast_1d(array).nonzero())
    return wrap(np.array(np.argwhere(array), order="C"))


def _positions(name: str, index: Any, shape: Shape) -> Tensor:
    """The ops check their range."""
    index = as_tensor(index)
    if index.dtype.kind in "iu":
        return index
    if 0 not in index.shape:
        raise OpError(f"{name} of shape {shape}: the index must hold integers, not {index.dtype}")
    return in_dtype(index, np.int64)


def _check_fit(name: str, shape: Shape, dim: int, index: Shape) -> None:
    fits = index == shape or (
        len(shape or (1,)) == len(index)
        and all(d == dim or size <= limit for d, (size, limit) in enumerate(zip(index, shape, strict=False)))
    )
    if not fits:
        raise OpError(f"{name}: an index of shape {index} does not fit shape {shape} along dimension {dim}")


@numpy_names
def gather(input: Any, dim: int, index: Any, *, sparse_grad: bool = False) -> Tensor:
    """For `dim` 1, `out[i, j] = input[i, index[i, j]]`, and likewise for others."""
    input = as_tensor(input)
    shape = input.shape
    dim, index = dim_of("gather", dim, shape), _positions("gather", index, shape)
    if 0 in (picked := index.shape):
        return take(input, index)
    _check_fit("gather", shape, dim, picked or (1,))
    if not (shape and picked):
        return view(gather(at_least_1d(input), 0, at_least_1d(index)), picked)
    return gathering.gather.apply(input, index, index=elements_along(dim, len(shape)), wraps=False)


@numpy_names
def take_along_dim(input: Any, indices: Any, dim: int | None = None) -> Tensor:
    """`gather`, where the other dimensions broadcast. With no `dim`, both are flattened."""
    if dim is None:
        return take(input, flatten(indices))
    input = as_tensor(input)
    dim, indices = (
        dim_of("take_along_dim", dim, input.shape),
        _positions("take_along_dim", indices, input.shape),
    )
    if indices.ndim != input.ndim:
        raise OpError(f"take_along_dim: shapes {input.shape} and {indices.shape} differ in length")
    if not input.shape:
        return gather(input, dim, indices)
    own, other = ((*x.shape[:dim], 1, *x.shape[dim + 1 :]) for x in (input, indices))
    if own != other:
        lines = broadcast_shape("take_along_dim", own, other)
        input, indices = (expand(x, *lines[:dim], -1, *lines[dim + 1 :]) for x in (input, indices))
    return gathering.take_along_dim.apply(input, indices, index=elements_along(dim, input.ndim))


def take(input: Any, index: Any) -> Tensor:
    """The elements at `index` in the flattened input."""
    input = as_tensor(input)
    return gathering.take_flat.apply(input, _positions("take", index, input.shape), dims=input.ndim)


def _scattering(name: str, input: Tensor, dim: int, index: Any, src: Any) -> tuple[Tensor, Tensor, Pattern]:
    """The values that a scatter writes, their positions, and the pattern."""
    dim, index = dim_of(name, dim, input.shape), at_least_1d(_positions(name, index, input.shape))
    if 0 in index.shape:
        index = view(index, (0,) * (input.ndim or 1))
    src = _values(src, input.dtype)
    if not src.shape:
        src = expand(src, index.shape)
    elif src.shape != index.shape:
        if src.ndim != index.ndim or any(map(operator.lt, src.shape, index.shape)):
            raise OpError(
                f"{name}: a source of shape {src.shape} does not cover an index of shape {index.shape}"
            )
        src = src[tuple(map(slice, index.shape))]
    _check_fit(name, input.shape, dim, index.shape)
    return src, index, elements_along(dim, index.ndim)


def _changed(
    op: Op, input: Tensor, values: Tensor, index: Tensor, pattern: Pattern, wraps: bool = False
) -> Tensor:
    out = op.apply(at_least_1d(input), values, index, index=pattern, wraps=wraps)
    return out if input.shape else view(out, ())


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
    src, index, pattern = _scattering("scatter", input, dim, index, value if src is None else src)
    if reduce == "multiply":
        return scatter_reduce(input, dim, index, src, "prod")
    return _changed(gathering.scatter_add if reduce else gathering.scatter_over, input, src, index, pattern)


@numpy_names
def scatter_add(input: Any, dim: int, index: Any, src: Any) -> Tensor:
    """For `dim` 1, a copy with `out[i, index[i, j]] += src[i, j]`."""
    input = as_tensor(input)
    return _changed(gathering.scatter_add, input, *_scattering("scatter_add", input, dim, index, src))


def _neutral(reduce: str, dtype: np.dtype) -> Any:
    """The number that changes nothing in a reduction."""
    if reduce not in ("amax", "amin"):
        return reduce == "prod"
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if reduce == "amax" else np.iinfo(dtype).max
    return reduce == "amin" if dtype.kind == "b" else -math.inf if reduce == "amax" else math.inf


@numpy_names
def scatter_reduce(
    input: Any, dim: int, index: Any, src: Any, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`scatter`, where what meets at a place is reduced: by "sum", "prod", "mean", "amax" or "amin".

    Without `include_self`, the input's own element takes no part. Ties share the gradient.
    """
    if reduce not in ("sum", "mean", *_MERGES):
        raise OpError(
            f'scatter_reduce: reduce must be "sum", "prod", "mean", "amax" or "amin", not {reduce!r}'
        )
    input = as_tensor(input)
    src, index, pattern = _scattering("scatter_reduce", input, dim, index, src)
    table, dtype = at_least_1d(input), input.dtype
    if not include_self:
        table = _changed(
            gathering.scatter_over, table, _values(_neutral(reduce, dtype), dtype), index, pattern
        )
    if reduce in _MERGES:
        out = _MERGES[reduce].apply(table, src, index, dim=dim % table.ndim)
    else:
        out = _changed(gathering.scatter_add, table, src, index, pattern)
    if reduce == "mean":
        ones = expand(full((), 1, dtype=dtype if dtype.kind == "f" else np.int64), index.shape)
        counts = ops.scatter.apply(ones, index, index=pattern, shape=table.shape)
        counts = counts + 1 if include_self else counts.clamp(min=1)
        out = in_c_order(out / counts if dtype.kind in "fc" else in_dtype(out // counts, dtype))
    return out if input.shape else view(out, ())


def index_put(input: Any, indices: Sequence[Any], values: Any, accumulate: bool = False) -> Tensor:
    """A copy after `out[indices] = values`. With `accumulate` they are added, each time a place is named."""
    if not isinstance(indices, (tuple, list)) or not indices:
        raise TypeError(f"index_put takes a tuple of index tensors, not {type(indices).__name__}")
    input = as_tensor(input)
    arrays = [as_tensor(index) for index in indices]
    target, pattern, arrays = parse(
        input, tuple([at_least_1d(x) if x.dtype.kind in "iu" else x for x in arrays])
    )
    values = without_leading_ones(_values(values, input.dtype))
    if accumulate:
        picked = broadcast_shape("index_put", *[x.shape for x in arrays]) + target.shape[len(arrays) :]
        values = expand(values, picked)
    out = (gathering.index_put_add if accumulate else ops.put).apply(target, values, *arrays, index=pattern)
    return ordered_like(out if out.shape == input.shape else view(out, input.shape), input)


def masked_scatter(input: Any, mask: Any, source: Any) -> Tensor:
    """A copy with the elements of `source`, in their order, at the places where `mask` holds."""
    input, mask = _with_mask("masked_scatter", input, mask)
    return masking.masked_scatter.apply(input, mask, in_dtype(source, input.dtype))


def _slices(name: str, input: Tensor, dim: int, index: Any) -> tuple[Tensor, Pattern, Shape]:
    """The index as a vector, the pattern that puts it at `dim`, and the shape of the slices that it names."""
    dim, shape = dim_of(name, dim, input.shape), input.shape or (1,)
    index = at_least_1d(_positions(name, index, input.shape))
    if index.ndim > 1:
        raise OpError(
            f"{name} of shape {input.shape}: the index must be a vector, not of shape {index.shape}"
        )
    return index, slices_along(dim, len(shape)), (*shape[:dim], *index.shape, *shape[dim + 1 :])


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
    out = gathering.index_select.apply(at_least_1d(input), index, index=pattern, wraps=False)
    return out if input.shape else view(out, ())


@numpy_names
def index_add(input: Any, dim: int, index: Any, source: Any, *, alpha: Any = 1) -> Tensor:
    """A copy with `alpha` times slice i of `source` added to slice `index[i]`, along `dim`."""
    input = as_tensor(input)
    index, pattern, shape = _slices("index_add", input, dim, index)
    source = _source("index_add", source, input.dtype, shape)
    source = source if alpha == 1 else source * _values(alpha, input.dtype)
    return _changed(gathering.index_add, input, source, index, pattern)


@numpy_names
def index_copy(input: Any, dim: int, index: Any, source: Any) -> Tensor:
    """A copy with slice i of `source` in the place of slice `index[i]`, along `dim`."""
    input = as_tensor(input)
    index, pattern, shape = _slices("index_copy", input, dim, index)
    return _changed(
        gathering.index_copy, input, _source("index_copy", source, input.dtype, shape), index, pattern
    )


@numpy_names
def index_fill(input: Any, dim: int, index: Any, value: Any) -> Tensor:
    """A copy with `value` in the slices along `dim` that `index` names."""
    input = as_tensor(input)
    index, pattern, _ = _slices("index_fill", input, dim, index)
    out = _changed(gathering.index_fill, input, _values(value, input.dtype), index, pattern, wraps=True)
    return ordered_like(out, input)


def bincount(input: Any, weights: Any = None, minlength: int = 0) -> Tensor:
    """How often each integer from 0 up occurs in a vector, or the sum of its `weights`."""
    input = as_tensor(input)
    weights = input.new_ones(input.shape, dtype=np.int64) if weights is None else as_tensor(weights)
    length = max(int(array_of(input).max()) + 1 if input.numel() else 0, minlength)
    return index_add(weights.new_zeros(length), 0, input, weights)
