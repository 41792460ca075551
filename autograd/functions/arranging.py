"""NumPy's conveniences for joining, cutting and turning, each a line or two of the general functions."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd.core import OpError, as_tensor
from autograd.devices import contiguous_format
from autograd.functions.arguments import dims_of, integers
from autograd.functions.copies import cat, clone, diag_embed, flip, several, stack
from autograd.functions.shapes import flatten, meshgrid, tensor_split, transpose, view
from autograd.ops import layout

if TYPE_CHECKING:
    from autograd._tensor import Tensor


def _with_rank(x: Any, rank: int) -> Tensor:
    """A vector becomes a row, and a matrix gets a last dimension."""
    x = as_tensor(x)
    if x.ndim >= rank:
        return x
    return view(x, (*(1, 1, *x.shape)[-min(rank, 2) :], 1)[:rank])


def _each_with_rank(tensors: Sequence[Any], rank: int) -> Any:
    if len(tensors) == 1 and not isinstance(tensors[0], (list, tuple)):
        return _with_rank(tensors[0], rank)
    return tuple([_with_rank(x, rank) for x in (tensors[0] if len(tensors) == 1 else tensors)])


def atleast_1d(*tensors: Any) -> Any:
    """A tensor, or a tuple of several, with at least one dimension."""
    return _each_with_rank(tensors, 1)


def atleast_2d(*tensors: Any) -> Any:
    """A tensor, or a tuple of several, with at least two dimensions. A vector becomes a row."""
    return _each_with_rank(tensors, 2)


def atleast_3d(*tensors: Any) -> Any:
    """A tensor, or a tuple of several, with at least three dimensions. A matrix gets a last one."""
    return _each_with_rank(tensors, 3)


def dstack(tensors: Iterable[Any]) -> Tensor:
    """Join one behind another: along dimension 2, after `atleast_3d`."""
    return cat(_each_with_rank([several("dstack", tensors)], 3), 2)


def block_diag(*tensors: Any) -> Tensor:
    """The matrices corner to corner along a diagonal, among zeros. A vector is a row."""
    blocks = [_with_rank(x, 2) for x in tensors]
    if any(x.ndim > 2 for x in blocks):
        raise OpError(f"block_diag takes at most matrices, not shapes {[x.shape for x in blocks]}")
    return layout.block_diag.apply(*blocks) if blocks else view(as_tensor([]), 1, 0)


def cartesian_prod(*tensors: Any) -> Tensor:
    """A row for each way to take one element from every vector. A single vector stays as it is."""
    lines = several("cartesian_prod", tensors)
    if any(x.ndim != 1 for x in lines):
        raise OpError(f"cartesian_prod takes vectors, not shapes {[x.shape for x in lines]}")
    return lines[0] if len(lines) == 1 else flatten(stack(meshgrid(lines), -1), 0, -2)


def diagflat(input: Any, offset: int = 0) -> Tensor:
    """A matrix of zeros, with all the input's elements along a diagonal."""
    return diag_embed(flatten(input), offset)


def _with_dims(name: str, input: Any, least: int) -> Tensor:
    input = as_tensor(input)
    if input.ndim < least:
        raise OpError(f"{name} needs at least {least} dimensions, not shape {input.shape}")
    return input


def _split_evenly(name: str, input: Any, cuts: Any, least: int, dim: int) -> tuple[Tensor, ...]:
    input = _with_dims(name, input, least)
    dim = min(dim, input.ndim - 1)
    if np.ndim(cuts) == 0 and (operator.index(cuts) < 1 or input.shape[dim] % cuts):
        raise OpError(f"{name}: dimension {dim} of shape {input.shape} does not divide into {cuts} pieces")
    return tensor_split(input, cuts, dim)


def hsplit(input: Any, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """Pieces along dimension 1, or along a vector: that many equal ones, or cut at each index."""
    return _split_evenly("hsplit", input, indices_or_sections, 1, 1)


def vsplit(input: Any, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """Pieces along dimension 0 of at least a matrix. See `hsplit`."""
    return _split_evenly("vsplit", input, indices_or_sections, 2, 0)


def dsplit(input: Any, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """Pieces along dimension 2. See `hsplit`."""
    return _split_evenly("dsplit", input, indices_or_sections, 3, 2)


def fliplr(input: Any) -> Tensor:
    """A copy with the columns in reverse order."""
    return flip(_with_dims("fliplr", input, 2), 1)


def flipud(input: Any) -> Tensor:
    """A copy with the rows in reverse order."""
    return flip(_with_dims("flipud", input, 1), 0)


def rot90(input: Any, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """A copy, after `k` quarter turns from the first of `dims` towards the second."""
    input, turns = _with_dims("rot90", input, 2), operator.index(k) % 4
    plane = dims_of("rot90", integers("rot90", (dims,)), input.shape)
    if len(plane) != 2:
        raise OpError(f"rot90 of shape {input.shape} turns in a plane of two dimensions, not {dims}")
    if turns % 2:
        return transpose(flip(input, plane[turns == 1]), *plane)
    return flip(input, plane) if turns else clone(input, memory_format=contiguous_format)
