"""Tensors as sets and bins: membership, counting, and lists of indices."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from autograd.core import OpError, array_of, as_tensor, dtypes, wrap
from autograd.functions.arguments import dim_of, floats
from autograd.functions.creation import arange, dtype_or, tensor
from autograd.functions.indexing import nonzero
from autograd.functions.ordering import searchsorted

if TYPE_CHECKING:
    from autograd._tensor import Tensor


class Mode(NamedTuple):
    """The commonest values, and where they are."""

    values: Tensor
    indices: Tensor


def _read(x: Any) -> np.ndarray:
    return array_of(as_tensor(x).detach())


def isin(elements: Any, test_elements: Any, *, assume_unique: bool = False, invert: bool = False) -> Tensor:
    """Which of `elements` are among `test_elements`."""
    elements, wanted = as_tensor(elements), as_tensor(test_elements).flatten().sort().values
    if not len(wanted):
        return elements.new_full(elements.shape, invert, dtype=dtypes.boolean)
    found = wanted[searchsorted(wanted, elements).clamp(max=len(wanted) - 1)] == elements
    return ~found if invert else found


def bucketize(input: Any, boundaries: Any, *, out_int32: bool = False, right: bool = False) -> Tensor:
    """For each element, how many of the rising `boundaries` lie below it; with `right`, or at it."""
    if as_tensor(boundaries).ndim != 1:
        raise OpError(
            f"bucketize: the boundaries must be a vector, not of shape {as_tensor(boundaries).shape}"
        )
    places = searchsorted(boundaries, input, right=right)
    return places.int() if out_int32 else places


def histc(input: Any, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """The counts in equal bins from `min` to `max`. If those are equal, the data's range is used."""
    values = _read(floats("histc", input))
    if min == max and values.size:
        min, max = values.min().item(), values.max().item()
    if not -np.inf < min <= max < np.inf or bins < 1:
        raise OpError(f"histc: there are no {bins} bins from {min} to {max}")
    counts, _ = np.histogram(values, bins, (min, max) if min < max else (min - 1, max + 1))
    return wrap(counts.astype(values.dtype))


def mode(input: Any, dim: int = -1, keepdim: bool = False) -> Mode:
    """The commonest value along `dim`, and its last place. Of equally common ones, the smallest."""
    input = as_tensor(input)
    dim = dim_of("mode", dim, input.shape)
    ordered, places = input.detach().movedim(dim, -1).sort(-1)
    ranks = arange(ordered.shape[-1])
    run_starts = ranks.where(ordered != ordered.roll(1, -1), 0).cummax(-1).values
    indices = places.gather(-1, (ranks - run_starts).argmax(-1, keepdim=True)).movedim(-1, dim)
    values = input.gather(dim, indices)
    return Mode(values, indices) if keepdim else Mode(values.squeeze(dim), indices.squeeze(dim))


def unique_consecutive(
    input: Any, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """The first of each run of equal elements, or of equal slices along `dim`; as `unique` returns them."""
    input = as_tensor(input)
    source, axis = (
        (input.flatten(), 0) if dim is None else (input, dim_of("unique_consecutive", dim, input.shape))
    )
    rows = np.moveaxis(_read(source), axis, 0)
    is_first = np.ones(len(rows), bool)
    is_first[1:] = (rows[1:] != rows[:-1]).any(tuple(range(1, rows.ndim)))
    starts, runs = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    results = [source.index_select(axis, wrap(starts))]
    results += [wrap(runs.reshape(input.shape) if dim is None else runs)] * return_inverse
    results += [wrap(np.diff(starts, append=len(rows)))] * return_counts
    return results[0] if len(results) == 1 else tuple(results)


def argwhere(input: Any) -> Tensor:
    """The indices of the nonzero elements, one row for each."""
    return nonzero(input)


def tril_indices(row: int, col: int, offset: int = 0, *, dtype: Any = None, **options: Any) -> Tensor:
    """The rows, then the columns, of what `tril` keeps of such a matrix."""
    return tensor(np.stack(np.tril_indices(row, offset, col)), dtype_or(dtype, dtypes.int64), **options)


def triu_indices(row: int, col: int, offset: int = 0, *, dtype: Any = None, **options: Any) -> Tensor:
    """The rows, then the columns, of what `triu` keeps of such a matrix."""
    return tensor(np.stack(np.triu_indices(row, offset, col)), dtype_or(dtype, dtypes.int64), **options)


def combinations(input: Any, r: int = 2, with_replacement: bool = False) -> Tensor:
    """Each choice of `r` of a vector's elements, as a row."""
    input = as_tensor(input)
    if input.ndim != 1 or r < 1:
        raise OpError(f"combinations takes a vector and an r of at least 1, not shape {input.shape} and {r}")
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    return input[np.array(list(choose(range(len(input)), r)), np.int64).reshape(-1, r)]


def unravel_index(indices: Any, shape: Any) -> tuple[Tensor, ...]:
    """For positions in a flattened tensor of this shape, the index along each dimension."""
    return tuple(map(tensor, np.unravel_index(_read(indices), shape)))
