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
from autograd.kernels.jit import helper, kernel
from autograd.kernels.pooling import CHANNELS_LAST, Pair, image_shape, window_starts
from autograd.kernels.simd import fma, lanes, load, splat, store
from autograd.kernels.strided import check_shape, float_dtype
from autograd.kernels.sums import sum_over
from autograd.kernels.threads import get_num_threads, split

Array = np.ndarray
Scales = Sequence[float | None]

_FEW_CHANNELS = 4  # with fewer, single elements are faster than mostly empty vectors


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


def _matrix(
    entries: Callable[..., _Entries], settings: tuple, dtype: np.dtype, transposed: bool, channels: int
) -> Any:
    """A matrix's number of inputs, and its places and weights as (taps, outputs), repeated for `channels`.

    Every output has as many taps: a spare one has weight 0, and points just past the input.
    """
    height, rows, columns, weights = entries(*settings)
    width = settings[0]
    if transposed:
        height, width, rows, columns = width, height, columns, rows
    order = np.argsort(rows, kind="stable")
    rows = rows[order]
    taps = np.arange(len(rows)) - np.searchsorted(rows, rows)
    places, table = np.full((taps.max() + 1, height), width), np.zeros((taps.max() + 1, height), dtype)
    places[taps, rows], table[taps, rows] = columns[order], weights[order]
    places = (places[..., None] * channels + np.arange(channels)).reshape(len(places), -1)
    return width, (places.astype(np.uintp), table.repeat(channels, 1))


@helper
def _blend_rows(line: Any, x: Any, image: int, length: int, down: Any, row: int) -> None:
    """Fill `line` with the weighted sum of an image's rows that makes the output's `row`."""
    places, weights = down
    for tap in range(len(places)):
        weight, source = weights[tap, row], image + np.intp(places[tap, row]) * length
        c, end = 0, length if weight != 0 else 0  # a spare tap reads nothing
        while c + lanes(x) <= end:
            store(line, c, fma(load(x, source + c), weight, load(line, c) if tap else splat(x, 0)))
            c += lanes(x)
        while c < (end if tap else length):
            store(line, c, fma(load(x, source + c, end - c), weight, load(line, c) if tap else splat(x, 0)))
            c += lanes(x)


@helper
def _blend_pixels(out: Any, target: int, line: Any, across: Any, channels: int) -> None:
    places, weights = across
    for column in range(places.shape[1]):
        c = 0
        while c < channels:
            total = splat(line, 0)
            for tap in range(len(places)):
                total = fma(
                    load(line, np.intp(places[tap, column]) * channels + c), weights[tap, column], total
                )
            store(out, target + column * channels + c, total, channels - c)
            c += lanes(line)


@helper
def _blend_elements(out: Any, target: int, line: Any, across: Any) -> None:
    places, weights = across
    for tap in range(len(places)):
        for column in range(places.shape[1]):
            i, term = np.uintp(target + column), weights[tap, column] * line[places[tap, column]]
            out[i] = out[i] + term if tap else term


@kernel
def _resample(
    lo: int, hi: int, thread: int, out: Any, x: Any, lines: Any, down: Any, across: Any, sizes: Any
) -> None:
    """`channels` is 1 where `across` names single elements."""
    channels, height, length, step = sizes
    out_height, out_length, line = down[0].shape[1], across[0].shape[1] * channels, lines[thread]
    line[length:] = 0  # where spare taps point
    for row in range(lo * step, min(hi * step, len(out) // out_length)):
        _blend_rows(line, x, row // out_height * height * length, length, down, row % out_height)
        if channels == 1:
            _blend_elements(out, row * out_length, line, across)
        else:
            _blend_pixels(out, row * out_length, line, across, channels)


@functools.lru_cache(256)
def _plan(
    op: str,
    shape: tuple,
    dtype: np.dtype,
    transposed: bool,
    entries: Callable[..., _Entries],
    *per_axis: tuple,
) -> Any:
    """The shapes of the operand and of the result, the number of tasks, and the kernel's last arguments."""
    n, channels, *size = image_shape(op, shape)
    along_height, along_width = zip(size, *per_axis, strict=True)
    singly = channels if 0 < channels < _FEW_CHANNELS else 1
    height, down = _matrix(entries, along_height, dtype, transposed, 1)
    width, across = _matrix(entries, along_width, dtype, transposed, singly)
    out_shape = n, channels, down[0].shape[1], across[0].shape[1] // singly
    tasks, step = split(n * out_shape[2], (len(down[0]) * width + across[0].size) * max(channels, 4))
    sizes = channels // singly, height, width * channels, step
    return (n, channels, height, width), out_shape, tasks, (down, across, sizes)


def _apply(
    op: str, x: Array, input_shape: Any, entries: Callable[..., _Entries], *per_axis: Sequence
) -> Array:
    """Resample `x`. Given the `input_shape` of a forward pass, take `x` as the gradient of its result."""
    transposed, dtype = input_shape is not None, float_dtype(op, x)
    image = tuple(input_shape) if transposed else x.shape
    shape, out_shape, tasks, tables = _plan(op, image, dtype, transposed, entries, *map(tuple, per_axis))
    check_shape(op, "the gradient", x, shape)
    out = buffers.empty_channels_last(out_shape, dtype)
    if out.size:
        threads = min(tasks, get_num_threads())
        lines = buffers.empty((threads, ((shape[3] + 1) * shape[1] + 63) // 32 * 32), dtype)
        _resample(tasks, threads, out.ravel("K"), packed(x, dtype, CHANNELS_LAST), lines, *tables)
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
