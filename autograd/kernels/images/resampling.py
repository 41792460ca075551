"""Average pooling and upsampling, and their gradients, on one kernel.

Each of them multiplies an image by a band matrix along its height and by another along its width. The
gradient does the same with the two matrices transposed.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd.kernels.codegen.trace import Shape
from autograd.kernels.copies import packed
from autograd.kernels.dispatch import Dispatcher
from autograd.kernels.images.image_sums import LEAST_CHANNELS, MOST_PIXELS, ImageSums
from autograd.kernels.images.pooling import CHANNELS_LAST, Pair, cache_by_length, image_shape, window_starts
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.runtime.operands import check_shape, float_dtype
from autograd.kernels.runtime.threads import get_num_threads, split
from autograd.kernels.vectors.simd import fma, lanes, load, prefetch, splat, store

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


def _mean_weights(band: _Band, dtype: np.dtype) -> Array:
    """`1 / divisors`, rounded down where ones would average to more than 1: probabilities must stay such."""
    assert band.divisors is not None
    weights = (1 / band.divisors).astype(dtype)
    for count in np.unique(band.divisors[band.divisors == band.end - band.first]):
        weight = dtype.type(1 / count)
        while (total := np.full(int(count), weight).cumsum()[-1]) > 1:
            weight = min(weight / total, np.nextafter(weight, dtype.type(0)))
        weights[band.divisors == count] = weight
    return weights


def _matrix(band: _Band, size: int, transposed: bool) -> tuple[Array, Array, int]:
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
    return np.stack([first, count, start], 1), weights, stride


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


class _Resampling:
    """The plan for two bands, or for their transposes, over images of one shape."""

    def __init__(self, shape: Shape, dtype: np.dtype, bands: list[_Band], transposed: bool) -> None:
        n, channels, *size = shape
        self.dtype = self.result_dtype = dtype
        down, across = (_matrix(*axis, transposed) for axis in zip(bands, size, strict=True))
        if max(down[0][:, 1].max(), across[0][:, 1].max()) > _LONG_SPAN:
            self.dtype = np.dtype(np.float64)
        matrices = []
        for band, (spans, weights, stride) in zip(bands, (down, across), strict=True):
            is_mean = band.divisors is not None and not transposed
            weights = _mean_weights(band, self.dtype) if is_mean else weights.astype(self.dtype)
            matrices.append((spans, weights, stride))

        resampled = n, channels, len(bands[0].first), len(bands[1].first)
        self.source: Shape = resampled if transposed else shape
        result = shape if transposed else resampled
        height, width = self.source[2:]
        work = down[0][:, 1].max() * width + across[0][:, 1].sum()
        self.tasks, step = split(n * result[2], int(work) * max(channels, 4))
        self.tables = *matrices, (channels, height, width * channels, step)
        self.stored_shape, self.line_length = (n, *result[2:], channels), (width * channels + 63) // 32 * 32

    def __call__(self, x: Array) -> Array:
        out = buffers.empty(self.stored_shape, self.dtype)
        if out.size:
            threads, values = min(self.tasks, get_num_threads()), packed(x, self.dtype, CHANNELS_LAST)
            lines = buffers.empty((threads, self.line_length), self.dtype)
            _resample(self.tasks, threads, out.ravel(), values, lines, *self.tables)
        return out.astype(self.result_dtype, copy=False).transpose(0, 3, 1, 2)


def _is_one_window(band: _Band, size: int) -> bool:
    return band.divisors is not None and (band.first.tolist(), band.end.tolist()) == ([0], [size])


@cache_by_length
def _plan(
    length: int, op: str, shape: Shape, dtype: np.dtype, transposed: bool, make_bands: Any, settings: tuple
) -> Any:
    shape = image_shape(op, shape)
    bands = make_bands(shape[2:], *settings)
    suits_sums = not transposed and shape[1] >= LEAST_CHANNELS and shape[2] * shape[3] <= MOST_PIXELS
    if suits_sums and all(map(_is_one_window, bands, shape[2:])):
        return ImageSums(shape, dtype, 1 / math.prod(one.divisors.item() for one in bands))
    return _Resampling(shape, dtype, bands, transposed)


def _apply(
    op: str, x: Array, input_shape: Any, make_bands: Callable[..., list[_Band]], settings: tuple
) -> Array:
    """Resample `x`. Given the `input_shape` of a forward pass, take `x` as the gradient of its result."""
    transposed, dtype = input_shape is not None, float_dtype(op, x)
    image = tuple(input_shape) if transposed else x.shape
    plan = _plan(sum(image[2:] + x.shape[2:]), op, image, dtype, transposed, make_bands, settings)
    if transposed:
        check_shape(op, "the gradient", x, plan.source)
    return plan(x)


def _pool_bands(
    size: Pair,
    kernel: Pair,
    stride: Pair,
    padding: Pair = (0, 0),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> list[_Band]:
    if divisor_override == 0:
        raise ValueError("avg_pool: divisor_override must not be 0")
    divisors = (None, None) if divisor_override is None else (divisor_override, 1)
    axes = zip(size, kernel, stride, padding, divisors, strict=True)
    return [_pool_band(n, k, s, p, ceil_mode, count_include_pad, divisor) for n, k, s, p, divisor in axes]


def _adaptive_bands(size: Pair, counts: Pair) -> list[_Band]:
    return [_adaptive_band(*axis) for axis in zip(size, counts, strict=True)]


def _upsample_bands(size: Pair, counts: Pair, mode: str, align_corners: bool, scales: Scales) -> list[_Band]:
    axes = zip(size, counts, scales, strict=True)
    return [_upsample_band(old, new, mode, align_corners, scale) for old, new, scale in axes]


def avg_pool2d(x: Array, *window: Any) -> Array:
    """The mean of each window. The arguments are those of `nn.functional.avg_pool2d`, with tuples of two."""
    return _apply("avg_pool", x, None, _pool_bands, window)


def avg_pool2d_grad(grad: Array, input_shape: Sequence[int], *window: Any) -> Array:
    """The transpose of `avg_pool2d`."""
    return _apply("avg_pool", grad, input_shape, _pool_bands, window)


_image_means = Dispatcher(lambda x: np.sum(x, (2, 3), keepdims=True) / (x.shape[2] * x.shape[3]))


def adaptive_avg_pool2d(x: Array, size: Pair) -> Array:
    """The means of `size` windows that cover the image evenly."""
    height, width = image_shape("adaptive_avg_pool", x.shape)[2:]
    if tuple(size) == (1, 1) and height * width > MOST_PIXELS:  # a long sum needs float64
        return _image_means(x)
    return _apply("adaptive_avg_pool", x, None, _adaptive_bands, (tuple(size),))


def adaptive_avg_pool2d_grad(grad: Array, input_shape: Sequence[int]) -> Array:
    """The transpose of `adaptive_avg_pool2d`."""
    size = image_shape("adaptive_avg_pool", grad.shape)[2:]
    return _apply("adaptive_avg_pool", grad, input_shape, _adaptive_bands, (tuple(size),))


def upsample2d(
    x: Array, size: Pair, mode: str = "nearest", align_corners: bool = False, scales: Scales = (None, None)
) -> Array:
    """Resize images to `size`. `scales` are the factors that `size` came from, if it did."""
    return _apply("upsample", x, None, _upsample_bands, (tuple(size), mode, align_corners, tuple(scales)))


def upsample2d_grad(
    grad: Array,
    input_shape: Sequence[int],
    mode: str = "nearest",
    align_corners: bool = False,
    scales: Scales = (None, None),
) -> Array:
    """The transpose of `upsample2d`."""
    size = image_shape("upsample", grad.shape)[2:]
    return _apply("upsample", grad, input_shape, _upsample_bands, (size, mode, align_corners, tuple(scales)))
