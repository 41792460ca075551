"""A layer as statements: those that pack its weight, which a compiled call does once, and one product."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from autograd import kernels
from autograd.kernels.codegen.symbols import Symbol
from autograd.kernels.codegen.trace import PRODUCT, Access, Statement, dense
from autograd.kernels.gemm.blocking import ceil_div
from autograd.kernels.gemm.tuning import MAX_DEPTH
from autograd.kernels.geometry import ConvGeometry
from autograd.kernels.layers.planning import Layer, tile_for
from autograd.kernels.vectors.target import lane_count

Shape = tuple[int, ...]

_MOST_ROWS, _MOST_TAPS = 1 << 17, 63  # for the table of rows, in which each tap has a bit
_FEWEST_COLUMNS, _SHORTEST_RUN = 8, 3
_THIN = 4  # so few channels are read where they lie, in any order
_WORTH_A_PASS = 1.25  # another algorithm must gain this much, since nothing is fused with it


def in_panels(weight: Any, width: int) -> Symbol:
    """(depth..., columns) as (panels, depth..., width), filled up with zeros."""
    *depth, columns = weight.shape
    whole, rest = divmod(columns, width)
    panels = np.empty_like(weight, order="C", shape=(whole + bool(rest), *depth, width))
    if whole:
        panels[:whole] = np.moveaxis(weight[..., : whole * width].reshape(*depth, whole, width), -2, 0)
    if rest:
        panels[whole, ..., :rest], panels[whole, ..., rest:] = weight[..., whole * width :], 0
    return panels  # type: ignore[return-value]


def _product(
    x: Symbol, weight: Any, rows: np.ndarray, taps: list[int], step: int, is_depthwise: bool
) -> Symbol:
    """(rows, columns), for a weight of (taps..., channels, columns). `taps` has their offsets in `x`."""
    (channels, columns), dtype, trace = weight.shape[-2:], x.dtype, x.trace
    length = ceil_div(channels, ceil_div(channels, MAX_DEPTH))
    runs = [
        ((offset + start * step) * dtype.itemsize, 1 << tap, min(length, channels - start))
        for tap, offset in enumerate(taps)
        for start in range(0, channels, length)
    ]
    depth = len(taps) * channels
    tile = tile_for(columns, dtype, is_depthwise)
    zeros = np.zeros(max(tile.width, length * step), dtype)
    tables = [Symbol.of(trace, table) for table in (zeros, rows, np.array(runs, np.int64))]
    places = [operand.place for operand in (x, in_panels(weight, tile.width), *tables)]

    out = dense(dtype, (len(rows), columns), (0, 1))
    size, in_a_block = out.buffer.size, ceil_div(len(runs), ceil_div(len(runs), MAX_DEPTH // length))
    reads = tuple([Access(place.buffer, place.offset, ((size, 0),)) for place in places])
    step, input_bytes, reach = (n * dtype.itemsize for n in (step, x.size, taps[-1] // 2))
    layer = Layer(depth, columns, tile, len(runs), in_a_block, step, input_bytes, reach)
    trace.add(Statement(PRODUCT, out.walk(out.shape, (0, 1)), reads, (dtype,), size, detail=layer))
    return Symbol(trace, out)


@functools.lru_cache(32)
def _table_of_rows(shape: Shape, strides: Shape, kernel: Shape, geometry: ConvGeometry) -> np.ndarray:
    """For each window over (images, positions...), its corner's offset and the taps that are outside."""
    offsets, outside = np.arange(shape[0]) * strides[0], np.zeros((1, 1), bool)
    axes = zip(shape[1:], strides[1:], kernel, *geometry[:3], strict=True)
    for size, step, taps, stride, (before, after), dilation in axes:
        corners = np.arange(-before, size + after - (taps - 1) * dilation, stride)
        read = corners[:, None] + np.arange(taps) * dilation
        offsets = (offsets[:, None] + corners * step).ravel()
        outside = outside[:, None, :, None] | ((read < 0) | (read >= size))[:, None]
        outside = outside.reshape(-1, outside.shape[2] * taps)
    bits = (outside << np.arange(outside.shape[1], dtype=np.int64)).sum(1)
    return np.stack([offsets, np.tile(bits, shape[0])], 1)


def _suits(x: Symbol, weight: Symbol, rows: int, columns: int) -> bool:
    is_float = x.dtype == weight.dtype and x.dtype.kind == "f"
    return is_float and 0 < rows <= _MOST_ROWS and columns >= _FEWEST_COLUMNS and weight.size > 0


def steady_product(x: Any, weight: Any) -> Any:
    """`x @ weight` for symbols, or NotImplemented."""
    if not (weight.ndim == 2 and x.shape[-1:] == weight.shape[:1] and x.trace.is_steady(weight.place.buffer)):
        return NotImplemented
    rows = math.prod(x.shape[:-1])
    if not _suits(x, weight, rows, weight.shape[1]):
        return NotImplemented
    left = (x if x.place.strides[-1] == 1 else x.copy()).reshape(rows, x.shape[-1])
    table = _table_of_rows((rows,), (left.place.strides[0] * x.itemsize,), (), ConvGeometry((), (), ()))  # type: ignore[arg-type]
    return _product(left, weight, table, [0], 1, False).reshape(*x.shape[:-1], -1)


def _is_best_done_directly(x: Symbol, weight: Symbol, geometry: ConvGeometry) -> bool:
    (count, channels, *size), (columns, _, *kernel) = x.shape, weight.shape
    if channels < _SHORTEST_RUN or len(size) == 1:
        return channels >= _SHORTEST_RUN
    # Each slice of a volume's result comes from an image with the channels of all the slices that it sees.
    count, channels = count * math.prod(size[:-2]), channels * math.prod(kernel[:-2])
    planes = ConvGeometry(geometry.stride[-2:], geometry.padding[-2:], geometry.dilation[-2:])
    shapes = (count, channels, *size[-2:]), (columns, channels, *kernel[-2:])
    return kernels.gain_over_direct(*shapes, planes, x.dtype) <= _WORTH_A_PASS


def steady_conv(x: Any, weight: Any, bias: Any, *, geometry: ConvGeometry) -> Any:
    """A convolution for symbols, or NotImplemented."""
    (columns, channels, *kernel), (stride, padding, dilation, groups) = weight.shape, geometry
    if not (x.trace.is_steady(weight.place.buffer) and x.size and math.prod(kernel) <= _MOST_TAPS):
        return NotImplemented
    spans = [(taps - 1) * step + 1 for taps, step in zip(kernel, dilation, strict=True)]
    axes = zip(x.shape[2:], padding, spans, stride, strict=True)
    size = [max(0, (length + sum(pad) - span) // step + 1) for length, pad, span, step in axes]
    is_depthwise = groups == columns == x.shape[1] and channels == 1
    if not (_suits(x, weight, len(x) * math.prod(size), columns) and (is_depthwise or groups == 1)):
        return NotImplemented
    if columns < lane_count(x.dtype) or not (is_depthwise or _is_best_done_directly(x, weight, geometry)):
        return NotImplemented

    images: Any = np.moveaxis(x, 1, -1)
    if images.place.strides[-1] != 1 and not (x.shape[1] <= _THIN and images.place.strides[-1] >= 0):
        images = images.copy()
    *strides, step = images.place.strides
    table = _table_of_rows(images.shape[:-1], tuple([n * x.itemsize for n in strides]), (*kernel,), geometry)
    taps = [int(np.dot(tap, np.multiply(strides[1:], dilation))) for tap in np.ndindex(*kernel)]
    out: Any = _product(images, weight.transpose(*range(2, x.ndim), 1, 0), table, taps, step, is_depthwise)
    return np.moveaxis((out if bias is None else out + bias).reshape(len(x), *size, columns), -1, 1)
