"""The ops that move elements: views, joins, padding, and reading and writing at an index."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd import ops
from autograd.core import Op
from autograd.core.dtypes import int64
from autograd.core.indexing import ALL, ARRAY, SAME, Pattern
from autograd.onnx.graph import Number, Varying, Wire, each
from autograd.onnx.rules.elementwise import Rule, wide
from autograd.onnx.sizes import SizedGraph
from autograd.ops import gathering, layout, lookup, masking, padding, resampling, windows

_FAR = np.iinfo(np.int64).max


def reshape(g: SizedGraph, x: Wire, shape: Sequence[Number]) -> Wire:
    """A single free size is what is left over, and needs no formula."""
    if sum(isinstance(size, Varying) for size in shape) == 1 and 0 not in shape:
        return g("Reshape", x, g.numbers([-1 if isinstance(size, Varying) else size for size in shape]))
    return g.reshape(x, g.numbers(shape))


def _slice(g: SizedGraph, x: Wire, cuts: dict[int, slice]) -> Wire:
    steps = [1 if cut.step is None else operator.index(cut.step) for cut in cuts.values()]
    pairs = list(zip(cuts.values(), steps, strict=True))
    starts = [(0 if step > 0 else -1) if cut.start is None else cut.start for cut, step in pairs]
    stops = [(_FAR if step > 0 else -_FAR) if cut.stop is None else cut.stop for cut, step in pairs]
    return g("Slice", x, *map(g.numbers, (starts, stops, list(cuts), steps))) if cuts else x


def _cuts(parts: Sequence[Any]) -> dict[int, slice]:
    return {dim: part for dim, part in enumerate(parts) if isinstance(part, slice) and part != ALL}


def _spelled_out(index: Pattern, ndim: int) -> list[Any]:
    parts = list(index)
    place = next((i for i, part in enumerate(parts) if part is ...), len(parts))
    parts[place : place + 1] = [ALL] * (ndim - sum(part is not None and part is not ... for part in parts))
    return parts


def check_slices(g: SizedGraph, shape: Sequence[Number], index: Pattern) -> None:
    """A slice stops at the end of its dimension, so its length may bend at a size that no probe had."""
    for dim, cut in _cuts([part for part in _spelled_out(index, len(shape)) if part is not None]).items():
        bounds = shape[dim], cut.start, cut.stop, cut.step
        if any(isinstance(bound, Varying) for bound in bounds):
            length = each(lambda size, *ends: len(range(size)[slice(*ends)]), *bounds)
            found = _slice(g, g.positions(g.number(shape[dim])), {0: cut}).length(0)
            g.learn(length, found, "a slice is cut short at this size, unlike at those of the export")


def _sliced(g: SizedGraph, x: Wire, shape: Sequence[Number], parts: Sequence[Any]) -> Wire:
    check_slices(g, shape, tuple(parts))
    return _slice(g, x, _cuts(parts))


def _select(g: SizedGraph, x: Wire, index: Pattern, shape: Sequence[Number] | None = None) -> Wire:
    shape = x.shape if shape is None else shape
    parts = _spelled_out(index, len(shape))
    old = [part for part in parts if part is not None]
    x = _sliced(g, x, shape, old)
    for dim, part in reversed(list(enumerate(old))):
        x = x if isinstance(part, slice) else g("Gather", x, g.number(part), axis=dim)
    new = [part for part in parts if part is None or isinstance(part, slice)]
    return g.along("Unsqueeze", x, [dim for dim, part in enumerate(new) if part is None])


def _take(
    g: SizedGraph, x: Wire, *arrays: Wire, index: Pattern, wraps: bool = True, shape: Any = None
) -> Wire:
    shape, ndim = x.shape if shape is None else shape, max(len(array.shape) for array in arrays)
    dims, positions = [dim for dim, part in enumerate(index) if part is ARRAY], [y.to(int64) for y in arrays]
    x = _sliced(g, x, shape, index)
    if len(dims) == 1:
        return g(
            "GatherElements" if any(part is SAME for part in index) else "Gather",
            x,
            positions[0],
            axis=dims[0],
        )
    common = g("Shape", functools.reduce(operator.add, positions))
    joined = g(
        "Concat", *[g.along("Unsqueeze", g("Expand", y, common), [ndim]) for y in positions], axis=ndim
    )
    others = [dim for dim in range(len(shape)) if dim not in dims]
    out = g("GatherND", g("Transpose", x, perm=dims + others), joined)
    before = dims[0] if dims[-1] - dims[0] < len(dims) else 0  # as in NumPy, neighbours stay in their place
    order = [*range(ndim, ndim + before), *range(ndim), *range(ndim + before, ndim + len(others))]
    return g("Transpose", out, perm=order) if before else out


def _writing(**reduction: Any) -> Rule:
    """Any write is a scatter into the flattened tensor, at the positions that the same index would read."""

    def rule(g: SizedGraph, x: Wire, values: Wire, *arrays: Wire, index: Pattern, **_: Any) -> Wire:
        shape, flat = g("Shape", x), g.numbers([-1])
        if index == (...,) and not reduction:
            return g("Expand", values, shape)
        places = g.reshape(g.positions(g("Size", x)), shape)
        places = (
            _take(g, places, *arrays, index=index, shape=x.shape)
            if arrays
            else _select(g, places, index, x.shape)
        )
        values = g("Expand", wide(values), g("Shape", places))
        return g.reshape(
            g("ScatterElements", *[g("Reshape", y, flat) for y in (wide(x), places, values)], **reduction),
            shape,
        )

    return rule


def _masked_scatter(g: SizedGraph, x: Wire, mask: Wire, source: Wire) -> Wire:
    """Each place reads the element whose turn it is, so no shape depends on the mask's values."""
    flat = g.numbers([-1])
    turns = g("CumSum", g("Reshape", mask.to(int64), flat), g.number(0))
    chosen = g("Gather", g("Pad", g("Reshape", wide(source), flat), g.numbers([1, 0])), turns)
    return g("Where", mask, g.reshape(chosen, g("Shape", x)), wide(x))


def _by_dimension(g: SizedGraph, x: Wire, settings: Sequence[Any], idle: Any, positions: Any) -> Wire:
    """Along each dimension whose setting is not `idle`, read at `positions(size, setting)`."""
    for dim, setting in enumerate(settings):
        x = x if setting == idle else g("Gather", x, positions(x.length(dim), setting), axis=dim)
    return x


def _repeat(g: SizedGraph, x: Wire, counts: Sequence[Number], interleaved: bool) -> Wire:
    if not interleaved:
        return g("Tile", x, g.numbers(counts)) if counts else x
    return _by_dimension(
        g,
        x,
        counts,
        1,
        lambda size, count: g.positions(size * g.number(count)) / g("Max", g.number(count), 1),
    )


def _pad(g: SizedGraph, x: Wire, widths: Any, value: float = 0, mode: str = "constant") -> Wire:
    if not widths:
        return x
    if mode == "circular":
        return _by_dimension(
            g,
            x,
            widths,
            (0, 0),
            lambda size, pair: g("Mod", g("Range", -g.number(pair[0]), size + g.number(pair[1]), 1), size),
        )
    pads = g.numbers([pair[side] for side in (0, 1) for pair in widths])
    return g("Pad", wide(x), pads, g.real(value, wide(x).dtype), mode=mode.replace("replicate", "edge"))


def _offsets(g: SizedGraph, x: Wire) -> Wire:
    """For each place in a matrix, how far it lies above the diagonal."""
    return g.positions(x.length(-1)) - g.along("Unsqueeze", g.positions(x.length(-2)), [1])


def _diagonal(g: SizedGraph, x: Wire, offset: int) -> Wire:
    down, right = max(-operator.index(offset), 0), max(offset, 0)
    count = g("Min", x.length(-2) - down, x.length(-1) - right)
    places = (g.positions(count) + down) * x.length(-1) + g.positions(count) + right
    rows = g.reshape(x, g.numbers([*x.shape[:-2], x.length(-2) * x.length(-1)]))
    return g("Gather", rows, places, axis=-1)


def _unfold(g: SizedGraph, x: Wire, kernel: Any, geometry: Any) -> Wire:
    images, x = x.shape[0], _pad(g, x, ((0, 0), (0, 0), *geometry.padding))
    for dim in 3, 2:
        taps, step, gap = (
            operator.index(pair[dim - 2]) for pair in (kernel, geometry.stride, geometry.dilation)
        )
        starts = g("Range", 0, x.length(dim) - (taps - 1) * gap, step)
        x = g("Gather", x, starts + gap * np.arange(taps)[:, None], axis=dim)
    x = g("Transpose", x, perm=[0, 1, 2, 4, 3, 5])
    return g.reshape(x, g.numbers([images, x.length(1) * (kernel[0] * kernel[1]), x.length(4) * x.length(5)]))


def _windows(g: SizedGraph, x: Wire, dim: int, size: Number, step: Number) -> Wire:
    starts = g("Range", 0, x.length(dim) - g.number(size) + 1, g.number(step))
    out = g("Gather", x, g.along("Unsqueeze", starts, [1]) + g.positions(g.number(size)), axis=dim)
    return _permute(g, out, [*range(dim + 1), *range(dim + 2, len(x.shape) + 1), dim + 1])


def _on_diagonal(g: SizedGraph, x: Wire, sides: Sequence[Number], offset: int) -> Wire:
    rows = _pad(g, x, (*[(0, 0)] * (len(x.shape) - 1), (max(-operator.index(offset), 0), max(offset, 0))))
    offsets = g.positions(g.number(sides[1])) - g.along("Unsqueeze", g.positions(g.number(sides[0])), [1])
    return g("Where", g("Equal", offsets, offset), g.along("Unsqueeze", rows, [-1]), 0)


def _permute(g: SizedGraph, x: Wire, dims: Sequence[int]) -> Wire:
    return x if list(dims) == sorted(dims) else g("Transpose", x, perm=dims)


RULES: dict[Op, Rule] = {
    ops.reshape: reshape,
    ops.permute: _permute,
    ops.expand: lambda g, x, shape: g("Expand", x, g.numbers(shape)),
    ops.cat: lambda g, *xs, dim: g("Concat", *xs, axis=dim),
    ops.stack: lambda g, *xs, dim: g("Concat", *[g.along("Unsqueeze", x, [dim]) for x in xs], axis=dim),
    ops.select: _select,
    **dict.fromkeys([ops.take, gathering.gather, gathering.index_select, gathering.take_along_dim], _take),
    **dict.fromkeys(
        [ops.put, gathering.scatter_over, gathering.index_copy, gathering.index_fill], _writing()
    ),
    **dict.fromkeys(
        [gathering.scatter_add, gathering.index_add, gathering.index_put_add], _writing(reduction="add")
    ),
    gathering.take_flat: lambda g, x, places, dims: g(
        "Gather", g("Reshape", x, g.numbers([-1, *x.shape[dims:]])), places.to(int64)
    ),
    masking.masked_scatter: _masked_scatter,
    lookup.embedding: lambda g, table, indices, padding_idx: g("Gather", table, indices.to(int64)),
    lookup.one_hot: lambda g, x, count: g(
        "Equal", g.along("Unsqueeze", x.to(int64), [-1]), g.positions(g.number(count))
    ),
    layout.flip: lambda g, x, steps: _slice(
        g, x, {dim: slice(None, None, -1) for dim, step in enumerate(steps) if step < 0}
    ),
    layout.roll: lambda g, x, shifts: _by_dimension(
        g, x, shifts, 0, lambda size, shift: g("Mod", g.positions(size) - g.number(shift), g("Max", size, 1))
    ),
    layout.repeat: _repeat,
    layout.rearrange: lambda g, x, parts, dims, shape: reshape(
        g, _permute(g, reshape(g, x, parts), dims), shape
    ),
    layout.tril: lambda g, x, offset: g("Where", _offsets(g, x) > g.number(offset), 0, wide(x)),
    layout.triu: lambda g, x, offset: g("Where", _offsets(g, x) < g.number(offset), 0, wide(x)),
    layout.diagonal: _diagonal,
    layout.diag: _diagonal,
    layout.trace: lambda g, x: g.along("ReduceSum", wide(_diagonal(g, x, 0)), [len(x.shape) - 2], keepdims=0),
    **dict.fromkeys([padding.pad, padding.pad_with, padding.extend], _pad),
    layout.on_diagonal: _on_diagonal,
    resampling.unfold: _unfold,
    windows.unfold: _windows,
}
