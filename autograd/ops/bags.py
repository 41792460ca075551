"""Weighted sums of rows from a table: three bilinear ops, of which each one's derivatives are the other two.

An entry is a place in the table and a weight; place -1 names nothing. The entries of a bag make one sum. They
run from `starts[bag]` to the next start, or with no starts they are `places[:, bag]`. In the table and in the
sums a row runs along dimension 1, and places count through all the others. So the rows of images are pixels.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import Kind, Op
from autograd.ops.lookup import checked_index

Array = np.ndarray
Shape = tuple[int, ...]


def _rows(x: Array) -> Array:
    return np.moveaxis(x, 1, -1).reshape(math.prod((x.shape[0], *x.shape[2:])), x.shape[1])


def _entries(places: Array, starts: Array | None) -> tuple[Array, Array, Array]:
    """For each entry that counts, its own number, its place and its bag."""
    flat, numbers = places.reshape(-1), np.arange(places.size)
    numbers = numbers[(flat >= 0) & (numbers < (flat.size if starts is None else starts[-1]))]
    if starts is None:
        return numbers, flat[numbers], numbers % max(math.prod(places.shape[1:]), 1)
    return numbers, flat[numbers], np.searchsorted(starts, numbers, "right") - 1


def _added_up(terms: Array, rows: Array, shape: Shape) -> Array:
    out = np.zeros((shape[0], *shape[2:], shape[1]), terms.dtype)
    np.add.at(out.reshape(math.prod(out.shape[:-1]), shape[1]), rows, terms)
    return np.moveaxis(out, -1, 1)


def _sums(table: Array, weights: Array, places: Array, starts: Array | None, *, shape: Shape) -> Array:
    numbers, rows, bags = _entries(places, starts)
    return _added_up(_rows(table)[rows] * weights.reshape(-1, 1)[numbers], bags, shape)


def _spread(weights: Array, sums: Array, places: Array, starts: Array | None, *, shape: Shape) -> Array:
    numbers, rows, bags = _entries(places, starts)
    return _added_up(_rows(sums)[bags] * weights.reshape(-1, 1)[numbers], rows, shape)


def _dots(table: Array, sums: Array, places: Array, starts: Array | None) -> Array:
    (numbers, rows, bags), out = _entries(places, starts), np.zeros(places.shape, table.dtype)
    out.reshape(-1)[numbers] = (_rows(table)[rows] * _rows(sums)[bags]).sum(1)
    return out


_BILINEAR: dict[str, Any] = {"kind": Kind.MULTILINEAR, "floating": True, "smallest": 1}
bag_sums: Op = Op(
    "weighted_rows",
    _sums,
    lambda grad, weights, places, starts, table_shape: spread(
        weights, grad, places, starts, shape=table_shape
    ),
    lambda grad, table, places, starts: dots(table, grad, places, starts),
    plan=kernels.planner("plan_bag_sums"),
    **_BILINEAR,
)
spread: Op = Op(
    "weighted_rows_grad",
    _spread,
    lambda grad, sums, places, starts: dots(grad, sums, places, starts),
    lambda grad, weights, places, starts, sums_shape: bag_sums(
        grad, weights, places, starts, shape=sums_shape
    ),
    plan=kernels.planner("plan_bag_spread"),
    **_BILINEAR,
)
dots: Op = Op(
    "row_weights_grad",
    _dots,
    lambda grad, sums, places, starts, table_shape: spread(grad, sums, places, starts, shape=table_shape),
    lambda grad, table, places, starts, sums_shape: bag_sums(table, grad, places, starts, shape=sums_shape),
    plan=kernels.planner("plan_bag_dots"),
    **_BILINEAR,
)


def _bagged(
    indices: Array,
    offsets: Array | None,
    *,
    rows: int,
    padding_idx: int | None,
    has_end: bool,
    mean: bool,
    dtype: np.dtype,
) -> tuple[Array, Array, Array]:
    places = checked_index(indices.reshape(-1), count=rows)
    if offsets is None:
        starts = np.arange(len(indices) + 1) * indices.shape[1]
    else:
        starts = np.concatenate([offsets, [len(places)][has_end:]], dtype=np.int64, casting="unsafe")
    sizes = starts[1:] - starts[:-1]
    if len(sizes) and (starts[0] or starts[-1] > len(places) or sizes.min() < 0):
        raise ValueError(f"offsets must rise from 0 to at most {len(places)}")
    counts, weights = sizes, np.ones(len(places), dtype)
    if padding_idx is not None:
        places = np.where(places == padding_idx, -1, places)
    if mean and len(sizes):
        if padding_idx is not None:
            counts = np.diff(np.searchsorted(np.flatnonzero(places >= 0), starts))
        weights[: starts[-1]] = (1 / np.maximum(counts, 1)).repeat(sizes)
    return weights, places, starts


# The weights, places and starts of `embedding_bag`'s entries.
bagged = Op("bags", _bagged, constants=("indices", "offsets"), outputs=("weights", "places", "starts"))


def _winners(table: Array, places: Array, starts: Array) -> Array:
    out = np.full((len(starts) - 1, table.shape[1]), -1)
    for bag, (start, end) in enumerate(itertools.pairwise(starts)):
        if len(rows := places[start:end][places[start:end] >= 0]):
            out[bag] = rows[table[rows].argmax(0)]
    return out


# For each bag and column, the first row with the largest value or a NaN, or -1 if the bag is empty.
winners = Op(
    "argmax", _winners, constants=("places", "starts"), plan=kernels.planner("plan_bag_winners"), smallest=1
)
