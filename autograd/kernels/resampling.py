"""Average pooling and upsampling, and their gradients, on one kernel.

Each of them multiplies an image by a band matrix along its height and by another along its width. The
gradient does the same with the two matrices transposed.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd.kernels import buffers
from autograd.kernels.copies import packed
from autograd.kernels.jit import helper, kernel
from autograd.kernels.pooling import CHANNELS_LAST, Pair, cache_by_length, image_shape, window_starts
from autograd.kernels.simd import fma, lanes, load, splat, store
from autograd.kernels.strided import check_shape, float_dtype, prefetch
from autograd.kernels.sums import sum_over
from autograd.kernels.threads import get_num_threads, split

Array = np.ndarray
Scales = Sequence[float | None]

_UNROLLED = 3
_SIDE_BY_SIDE = 8  # rows that the processor can read as streams at once, adding them in registers
_LONG_SPAN = 128  # a float32 sum of more terms drifts, so it is done in float64
_READ_AHEAD = 256  # elements


class _Band(NamedTuple):
    """A matrix in which output `o` takes the inputs `first[o]` up to `end[o]`. Neither bound ever falls.

    The weights are `1 / divisors[o]`, or else fall off linearly with the distance from `centres[o]`.
    """

    first: Array
    end: Array
    divisors: Array | None = None
    centres: Any = None


def _pool_band(
    size: int, window: int, stride: int, pad: int, ceil: bool, count_pad: bool, divisor: Any
) -> _Band:
    starts = window_starts("avg_pool", size, window, stride, pad, 1, ceil)
    first, end = np.maximum(starts, 0), np.minimum(starts + window, size)
    counts = np.minimum(starts + window, size + pad) - starts if count_pad else end - first
    return _Band(first, end, counts if divisor is None else np.full(len(starts), divisor))


def _output_places(op: str, count: int) -> Array:
    if operator.index(count) < 1:
        raise ValueError(f"{op}: the output size must be positive, not {count}")
    return np.arange(count)


def _adaptive_band(size: int, count: int) -> _Band:
    places = _output_places("adaptive_avg_pool", count)
    first, end = places * size // count, -(-(places + 1) * size // count)
    return _Band(first, end, end - first)


def _upsample_band(size: int, count: int, mode: str, align_corners: bool, scale: float | None) -> _Band:
    places = _output_places("upsample", count)
    if scale is not None and not 0 < scale < np.inf:
        raise ValueError(f"upsample: the scale factor must be positive, not {scale}")
    # Dividing last keeps a place that is a whole number exact.
    numerator, denominator = (size, count) if scale is None else (1, scale)
    if mode in ("nearest", "nearest-exact"):
        centres = places + (0.5 if mode == "nearest-exact" else 0)
        inputs = np.minimum(centres * numerator / denominator + 1e-9, size - 1).astype(np.intp)
        return _Band(inputs, inputs + 1, np.ones(count))
    if mode != "bilinear":
        raise ValueError(f"upsample: the mode must be nearest, nearest-exact or bilinear, not {mode!r}")
    if align_corners:
        source = places * (size - 1) / max(count - 1, 1)
    else:
        source = np.clip((places + 0.5) * numerator / denominator - 0.5, 0, size - 1)
    return _Band(np.floor(source).astype(np.intp), np.ceil(source).astype(np.intp) + 1, centres=source)


def _matrix(band: _Band, size: int, dtype: np.dtype, transposed: bool) -> tuple[Array, Array, int]:
    """A band over `size` inputs as the kernel reads it: `spans`, `weights` and `stride`.

    Output `o` has `first, count, start = spans[o]`, and gives input `first + i` the weight at
    `start + i * stride`. So an average takes no more memory for being long.
    """
    first, end = band.first, band.end
    if transposed:
        first, end = (np.searchsorted(bound, np.arange(size), "right") for bound in (end, first))
    count, own = end - first, np.arange(len(first))
    if band.divisors is not None:
        start, weights, stride = first if transposed else own, 1 / band.divisors, int(transposed)
    else:
        start, stride = np.cumsum(count) - count, 1
        rows = own.repeat(count)
        columns = np.arange(len(rows)) + (first - start)[rows]
        weights = 1 - abs(band.centres[columns] - rows if transposed else band.centres[rows] - columns)
    return np.stack([first, count, start], 1), weights.astype(dtype), stride


@helper
def _span(matrix: Any, output: int) -> tuple[int, int, int]:
    spans, row = matrix[0], np.uintp(output)
    return spans[row, 0], spans[row, 1], spans[row, 2]


@helper
def _weight(matrix: Any, start: int, tap: int) -> float:
    return matrix[1][np.uintp(start + tap * matrix[2])]


@helper
def _blend_rows(line: Any, x: Any, image: int, length: int, down: Any, row: int) -> None:
    """Fill `line` with the weighted sum of an image's rows that makes the output's `row`."""
    first, count, start = _span(down, row)
    if not count:
        line[:] = 0
    if _UNROLLED < count <= _SIDE_BY_SIDE:
        for c in range(0, length, 2 * lanes(x)):
            left = right = splat(x, 0)
            for tap in range(count):
                weight, source = _weight(down, start, tap), image + (first + tap) * length + c
                left = fma(load(x, source, length - c), weight, left)
                right = fma(load(x, source + lanes(x), length - c - lanes(x)), weight, right)
            store(line, c, left)
            store(line, c + lanes(x), right, length - c - lanes(x))
        return
    for tap in range(count):
        weight, source, c = _weight(down, start, tap), image + (first + tap) * length, 0
        while c + lanes(x) <= length:
            prefetch(x, source + c + _READ_AHEAD)
            store(line, c, fma(load(x, source + c), weight, load(line, c) if tap else splat(x, 0)))
            c += lanes(x)
        store(line, c, fma(load(x, source + c, length - c), weight, load(line, c) if tap else splat(x, 0)))


@helper
def _repeats(down: Any, row: int) -> bool:
    """Whether an output row is the same as the one above, as most are in upsampling."""
    (first, count, start), above = _span(down, row), _span(down, max(row - 1, 0))
    return (
        row > 0
        and count == above[1] == 1
        and first == above[0]
        and _weight(down, start, 0) == _weight(down, above[2], 0)
    )


@helper
def _blend_pixels(out: Any, target: int, line: Any, across: Any, channels: int) -> None:
    """Write a row of the output from `line`. Lanes past the last channel are computed, but not stored."""
    for column in range(len(across[0])):
        (first, count, start), c = _span(across, column), 0
        while c < channels:
            total, at = splat(line, 0), first * channels + c
            for tap in range(_UNROLLED):  # most spans are this short, and then need no loop
                if tap < count:
                    total = fma(load(line, at + tap * channels), _weight(across, start, tap), total)
            for tap in range(_UNROLLED, count):
                total = fma(load(line, at + tap * channels), _weight(across, start, tap), total)
            store(out, target + column * channels + c, total, channels - c)
            c += lanes(line)


@helper
def _blend_one_channel(out: Any, target: int, line: Any, across: Any) -> None:
    """`_blend_pixels` without the vectors, which one channel would leave empty."""
    for column in range(len(across[0])):
        first, count, start = _span(across, column)
        total = line[np.uintp(first)] * _weight(across, start, 0) if count else np.float32(0)
        tap = 1
        while tap < count:
            total += line[np.uintp(first + tap)] * _weight(across, start, tap)
            tap += 1
        out[np.uintp(target + column)] = total


@kernel
def _resample(
    lo: int, hi: int, thread: int, out: Any, x: Any, lines: Any, down: Any, across: Any, sizes: Any
) -> None:
    channels, height, length, step = sizes
    out_height, out_length, line = len(down[0]), len(across[0]) * channels, lines[thread]
    line[length:] = 0  # spare lanes are never stored, but denormal numbers in them would be slow
    for row in range(lo * step, min(hi * step, len(out) // out_length)):
        target = row * out_length
        if row > lo * step and _repeats(down, row % out_height):
            for i in range(0, out_length, lanes(x)):
                store(out, target + i, load(out, target - out_length + i, out_length - i), out_length - i)
            continue
        _blend_rows(line, x, row // out_height * height * length, length, down, row % out_height)
        if channels == 1:
            _blend_one_channel(out, target, line, across)
        else:
            _blend_pixels(out, target, line, across, channels)


@cache_by_length
def _plan(
    length: int, op: str, shape: tuple, dtype: np.dtype, transposed: bool, band: Any, *per_axis: tuple
) -> Any:
    """The shapes of the operand and of the result, the number of tasks, and the kernel's last arguments."""
    n, channels, *size = shape = image_shape(op, shape)
    bands = [band(*settings) for settings in zip(size, *per_axis, strict=True)]
    down, across = (_matrix(one, inputs, dtype, transposed) for one, inputs in zip(bands, size, strict=True))
    resampled = n, channels, len(bands[0].first), len(bands[1].first)
    source, result = (resampled, shape) if transposed else (shape, resampled)
    if dtype == np.float32 and max(down[0][:, 1].max(), across[0][:, 1].max()) > _LONG_SPAN:
        return _plan(length, op, shape, np.dtype(np.float64), transposed, band, *per_axis)
    work = down[0][:, 1].max() * source[3] + across[0][:, 1].sum()
    tasks, step = split(n * result[2], int(work) * max(channels, 4))
    return source, result, tasks, (down, across, (channels, source[2], source[3] * channels, step))


def _apply(op: str, x: Array, input_shape: Any, band: Callable[..., _Band], *per_axis: Sequence) -> Array:
    """Resample `x`. Given the `input_shape` of a forward pass, take `x` as the gradient of its result."""
    transposed, dtype = input_shape is not None, float_dtype(op, x)
    image = tuple(input_shape) if transposed else x.shape
    shape, out_shape, tasks, tables = _plan(
        sum(image[2:] + x.shape[2:]), op, image, dtype, transposed, band, *map(tuple, per_axis)
    )
    if transposed:
        check_shape(op, "the gradient", x, shape)
    result_dtype, dtype = dtype, tables[0][1].dtype
    out = buffers.empty((out_shape[0], *out_shape[2:], out_shape[1]), dtype)
    if out.size:
        threads = min(tasks, get_num_threads())
        lines = buffers.empty((threads, (shape[3] * shape[1] + 63) // 32 * 32), dtype)
        _resample(tasks, threads, out.ravel(), packed(x, dtype, CHANNELS_LAST), lines, *tables)
    return (out if dtype is result_dtype else out.astype(result_dtype)).transpose(0, 3, 1, 2)


def _avg_pool(
    x: Array, input_shape: Any, *window: Pair, ceil: bool, count_pad: bool, divisor: int | None
) -> Array:
    if divisor == 0:
        raise ValueError("avg_pool: divisor_override must not be 0")
    divisors = (None, None) if divisor is None else (divisor, 1)
    return _apply(
        "avg_pool", x, input_shape, _pool_band, *window, (ceil, ceil), (count_pad, count_pad), divisors
    )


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
    return _apply("adaptive_avg_pool", x, None, _adaptive_band, size)


def adaptive_avg_pool2d_grad(grad: Array, input_shape: Sequence[int]) -> Array:
    """The transpose of `adaptive_avg_pool2d`."""
    size = image_shape("adaptive_avg_pool", grad.shape)[2:]
    return _apply("adaptive_avg_pool", grad, input_shape, _adaptive_band, size)


def upsample2d(
    x: Array, size: Pair, mode: str = "nearest", align_corners: bool = False, scales: Scales = (None, None)
) -> Array:
    """Resize images to `size`. `scales` are the factors that `size` came from, if it did."""
    return _apply("upsample", x, None, _upsample_band, size, [mode] * 2, [align_corners] * 2, scales)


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
        "upsample", grad, input_shape, _upsample_band, size, [mode] * 2, [align_corners] * 2, scales
    )
