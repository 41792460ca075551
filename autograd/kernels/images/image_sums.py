"""Average pooling with one window, the whole image, as at the end of most convolutional networks.

Its speed is that of memory, so it reads each image once, from start to end.
"""

from typing import Any

import numpy as np

from autograd.kernels.copies import packed
from autograd.kernels.images.pooling import CHANNELS_LAST
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.addressing import first_element, handles_of
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.runtime.threads import split
from autograd.kernels.vectors.simd import lanes, load, prefetch, splat, store

LEAST_CHANNELS = 8  # fewer leave most lanes idle
MOST_PIXELS = 256  # a longer float32 sum drifts
_RUN = 4  # the pixels added in registers between two visits to the sums


@helper
def _add_block(sums: Any, x: Any, count: int, channels: int, is_first: bool, n: int) -> None:
    """Add up `n` channels, two vectors at most, of `count` pixels."""
    low = high = splat(x, 0)
    if not is_first:
        low, high = load(sums, 0, n), load(sums, lanes(x), n - lanes(x))
    for pixel in range(count):
        at = pixel * channels
        prefetch(x, at + _RUN * channels)
        low, high = low + load(x, at, n), high + load(x, at + lanes(x), n - lanes(x))
    store(sums, 0, low, n)
    store(sums, lanes(x), high, n - lanes(x))


@helper
def _add_pixels(sums: Any, x: Any, count: int, channels: int, is_first: bool) -> None:
    whole = channels - channels % (2 * lanes(x))
    for c in range(0, whole, 2 * lanes(x)):
        _add_block(sums + c, x + c, count, channels, is_first, 2 * lanes(x))
    if whole < channels:
        _add_block(sums + whole, x + whole, count, channels, is_first, channels - whole)


@kernel
def _sum_images(lo: int, hi: int, handles: tuple, weight: Any, sizes: tuple) -> None:
    images, pixels, channels, step = sizes
    rest = pixels % _RUN
    for image in range(lo * step, min(hi * step, images)):
        sums = first_element(weight, handles[0]) + image * channels
        x = first_element(weight, handles[1]) + image * pixels * channels
        for pixel in range(0, pixels - _RUN + 1, _RUN):
            _add_pixels(sums, x + pixel * channels, _RUN, channels, pixel == 0)
        if rest:
            _add_pixels(sums, x + (pixels - rest) * channels, rest, channels, rest == pixels)
        for c in range(0, channels, lanes(x)):
            store(sums, c, load(sums, c, channels - c) * weight, channels - c)


class ImageSums:
    """The plan for `weight` times the sum over each channel of each image of (N, C, H, W)."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, weight: float) -> None:
        images, channels, height, width = shape
        self.tasks, step = split(images, channels * height * width)
        self.shape, self.dtype, self.weight = (images, channels, 1, 1), dtype, dtype.type(weight)
        self.sizes = images, height * width, channels, step

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The sums, as images of one pixel."""
        out, values = buffers.empty(self.shape, self.dtype), packed(x, self.dtype, CHANNELS_LAST)
        _sum_images(self.tasks, handles_of(out, values), self.weight, self.sizes)
        return out
