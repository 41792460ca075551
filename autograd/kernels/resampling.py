"""Average pooling and upsampling, and their gradients, on one kernel.

Each of them multiplies an image by a sparse matrix along its height and by another along its width. The
gradient does the same with the two matrices transposed.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd.kernels import buffers
from autograd.kernels.copies import packed
from autograd.kernels.jit import kernel
from autograd.kernels.pooling import CHANNELS_LAST, Pair, image_shape, window_starts
from autograd.kernels.simd import fma, lanes, load, splat, store
from autograd.kernels.strided import check_shape, float_dtype
from autograd.kernels.sums import sum_over
from autograd.kernels.threads import split

Array = np.ndarray
Scales = Sequence[float | None]


class _Entries(NamedTuple):
    """A sparse matrix with `size` rows: `output[outputs] += weights * input[inputs]`."""

    size: int
    outputs: Array
    inputs: Array
    weights: Array


def _averages(first: Array, end: Array, divisors: Array) -> _Entries:
    counts = end - first
    outputs = np.repeat(np.arange(len(counts)), counts)
    inputs = np.arange(len(outputs)) + (end - np.cumsum(counts))[outputs]
    return _Entries(len(counts), outputs, inputs, 1 / divisors[outputs])


def _pool_entries(
    size: int, window: int, stride: int, pad: int, ceil: bool, count_pad: bool, divisor: Any
) -> _Entries:
    starts = window_starts("avg_pool", size, window, stride, pad, 1, ceil)
    first, end = np.maximum(starts, 0), np.minimum(starts + window, size)
    counts = np.minimum(starts + window, size + pad) - starts if count_pad else end - first
    return _averages(first, end, counts if divisor is None else np.full(len(starts), divisor))


def _output_places(op: str, count: int) -> Array:
    if operator.index(count) < 1:
        raise ValueError(f"{op}: the output size must be positive, not {count}")
    return np.arange(count)


def _adaptive_entries(size: int, count: int) -> _Entries:
    places = _output_places("adaptive_avg_pool", count)
    first, end = places * size // count, -(-(places + 1) * size // count)
    return _averages(first, end, end - first)


def _upsample_entries(size: int, count: int, mode: str, align_corners: bool, scale: float | None) -> _Entries:
    places = _output_places("upsample", count)
    if scale is not None and not 0 < scale < np.inf:
        raise ValueError(f"upsample: the scale factor must be positive, not {scale}")
    # Dividing last keeps a place that is a whole number exact.
    numerator, denominator = (size, count) if scale is None else (1, scale)
    if mode in ("nearest", "nearest-exact"):
        centres = places + (0.5 if mode == "nearest-exact" else 0)
        inputs = np.minimum(centres * numerator / denominator + 1e-9, size - 1).astype(np.intp)
        return _Entries(count, places, inputs, np.ones(count))
    if mode != "bilinear":
        raise ValueError(f"upsample: the mode must be nearest, nearest-exact or bilinear, not {mode!r}")
    if align_corners:
        source = places * (size - 1) / max(count - 1, 1)
    else:
        source = np.clip((places + 0.5) * numerator / denominator - 0.5, 0, size - 1)
    below = source.astype(np.intp)
    weights = np.concatenate([1 - (source - below), source - below])
    used = weights > 0
    return _Entries(count, np.tile(places, 2)[used], np.concatenate([below, below + 1])[used], weights[used])


@functools.lru_cache(1024)
def _matrix(entries: Callable[..., _Entries], settings: tuple, dtype: np.dtype, transposed: bool) -> Any:
    """The number of columns of a matrix, and its compressed rows: starts, columns and weights."""
    height, rows, columns, weights = entries(*settings)
    width = settings[0]
    if transposed:
        height, width, rows, columns = width, height, columns, rows
    order = np.argsort(rows, kind="stable")
    starts = np.searchsorted(rows[order], np.arange(height + 1))
    return width, (starts.astype(np.uintp), columns[order], weights[order].astype(dtype))


@kernel
def _resample(lo: int, hi: int, out: Any, x: Any, down: Any, across: Any, sizes: Any, step: int) -> None:
    (row_starts, rows, row_weights), (column_starts, columns, column_weights) = down, across
    channels, height, width = sizes
    out_height, out_width, one = len(row_starts) - 1, len(column_starts) - 1, np.uintp(1)
    first, end = lo * step, min(hi * step, len(out) // channels)
    for line in range(first // out_width, (end - 1) // out_width + 1):
        image = line // out_height * height
        top, bottom = row_starts[line % out_height], row_starts[line % out_height + 1]
        for column in range(max(first - line * out_width, 0), min(end - line * out_width, out_width)):
            left, right = column_starts[np.uintp(column)], column_starts[np.uintp(column + 1)]
            c = 0
            while c < channels:
                total, i = splat(x, 0), top
                while i < bottom:
                    source, part, j = (image + rows[i]) * width * channels + c, splat(x, 0), left
                    while j < right:
                        part = fma(
                            load(x, source + columns[j] * channels, channels - c), column_weights[j], part
                        )
                        j += one
                    total = fma(part, row_weights[i], total)
                    i += one
                store(out, (line * out_width + column) * channels + c, total, channels - c)
                c += lanes(x)


def _apply(
    op: str, x: Array, input_shape: Any, entries: Callable[..., _Entries], *per_axis: Sequence
) -> Array:
    """Resample `x`. Given the `input_shape` of a forward pass, take `x` as the gradient of its result."""
    transposed, dtype = input_shape is not None, float_dtype(op, x)
    n, channels, *size = image_shape(op, input_shape if transposed else x.shape)
    settings = list(zip(size, *per_axis, strict=True))
    (height, down), (width, across) = (_matrix(entries, axis, dtype, transposed) for axis in settings)
    check_shape(op, "the gradient", x, (n, channels, height, width))
    out = buffers.empty_channels_last((n, channels, len(down[0]) - 1, len(across[0]) - 1), dtype)
    if out.size:
        taps = len(down[1]) * len(across[1]) // (out.shape[2] * out.shape[3])
        tasks, step = split(out.size // channels, max(channels, 16) * max(taps, 1))
        values = packed(x, dtype, CHANNELS_LAST)
        _resample(tasks, out.ravel("K"), values, down, across, (channels, height, width), step)
    return out


def _avg_pool(
    x: Array, input_shape: Any, *window: Pair, ceil: bool, count_pad: bool, divisor: int | None
) -> Array:
    if divisor == 0:
        raise ValueError("avg_pool: divisor_override must not be 0")
    divisors = (None, None) if divisor is None else (divisor, 1)
    return _apply("avg_pool", x, input_shape, _pool_entries, *window, [ceil] * 2, [count_pad] * 2, divisors)


def avg_pool2d(
    x: Array,
    kernel: Pair,
    stride: Pair,
    padding: Pair = (0, 0),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    """The mean of each window, with the arguments of `nn.functional.avg_pool2d`."""
    return _avg_pool(
        x,
        None,
        kernel,
        stride,
        padding,
        ceil=ceil_mode,
        count_pad=count_include_pad,
        divisor=divisor_override,
    )


def avg_pool2d_grad(
    grad: Array,
    input_shape: Sequence[int],
    kernel: Pair,
    stride: Pair,
    padding: Pair = (0, 0),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    """The transpose of `avg_pool2d`."""
    window = kernel, stride, padding
    return _avg_pool(
        grad, input_shape, *window, ceil=ceil_mode, count_pad=count_include_pad, divisor=divisor_override
    )


def adaptive_avg_pool2d(x: Array, size: Pair) -> Array:
    """The means of `size` windows that cover the image evenly."""
    height, width = image_shape("adaptive_avg_pool", x.shape)[2:]
    if tuple(size) == (1, 1) and height * width > 256:  # a long sum needs float64
        return sum_over(x, (2, 3), keepdims=True) / (height * width)
    return _apply("adaptive_avg_pool", x, None, _adaptive_entries, size)


def adaptive_avg_pool2d_grad(grad: Array, input_shape: Sequence[int]) -> Array:
    """The transpose of `adaptive_avg_pool2d`."""
    size = image_shape("adaptive_avg_pool", grad.shape)[2:]
    return _apply("adaptive_avg_pool", grad, input_shape, _adaptive_entries, size)


def upsample2d(
    x: Array, size: Pair, mode: str = "nearest", align_corners: bool = False, scales: Scales = (None, None)
) -> Array:
    """Resize images to `size`. `scales` are the factors that `size` came from, if it did."""
    return _apply("upsample", x, None, _upsample_entries, size, [mode] * 2, [align_corners] * 2, scales)


def upsample2d_grad(
    grad: Array,
    input_shape: Sequence[int],
    mode: str = "nearest",
    align_corners: bool = False,
    scales: Scales = (None, None),
) -> Array:
    """The transpose of `upsample2d`."""
    size = image_shape("upsample", grad.shape)[2:]
    return _apply(
        "upsample", grad, input_shape, _upsample_entries, size, [mode] * 2, [align_corners] * 2, scales
    )
