"""Linear maps of images: average pooling, upsampling, and cutting into patches.

Each comes with its transpose, and each of the two is the other's derivative.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core.op import Kind, Op
from autograd.kernels.geometry import ConvGeometry, Pair
from autograd.ops.image_batching import image_op


def _with_transpose(
    name: str,
    forward: Callable[..., Any],
    transpose: Callable[..., Any],
    *,
    transpose_name: str = "",
    floating: bool = True,
) -> tuple[Op, Op]:
    """The ops for `forward(x, *window)` and for `transpose(y, x_shape, *window)`."""
    op: Op = image_op(
        name,
        lambda x, *, window: forward(x, *window),
        lambda grad, x_shape, window: back(grad, image=x_shape[1:], window=window),
        kind=Kind.LINEAR,
        floating=floating,
    )
    back: Op = image_op(
        transpose_name or f"{name}_grad",
        lambda y, *, image, window: transpose(y, (len(y), *image), *window),
        lambda grad, window: op(grad, window=window),
        kind=Kind.LINEAR,
        floating=floating,
    )
    return op, back


# `window` is (kernel size, stride, padding, ceil_mode, count_include_pad, divisor_override).
avg_pool, avg_pool_grad = _with_transpose(
    "avg_pool2d", lambda *args: kernels.avg_pool2d(*args), lambda *args: kernels.avg_pool2d_grad(*args)
)
# `window` is (output size,).
adaptive_avg_pool, adaptive_avg_pool_grad = _with_transpose(
    "adaptive_avg_pool2d",
    lambda x, size: kernels.adaptive_avg_pool2d(x, size),
    lambda y, x_shape, size: kernels.adaptive_avg_pool2d_grad(y, x_shape),
)
# `window` is (output size, mode, align_corners, scale factors).
upsample, upsample_grad = _with_transpose(
    "upsample",
    lambda x, size, *how: kernels.upsample2d(x, size, *how),
    lambda y, x_shape, size, *how: kernels.upsample2d_grad(y, x_shape, *how),
)


def _taps(kernel: Pair, geometry: ConvGeometry, counts: Pair) -> Iterator[tuple[Any, Any]]:
    """For each place in the kernel: its index into (N, C, *kernel, *counts), and into the padded images."""
    for tap in itertools.product(*map(range, kernel)):
        axes = zip(tap, geometry.dilation, geometry.stride, counts, strict=True)
        seen = [slice(i * gap, i * gap + (count - 1) * step + 1, step) for i, gap, step, count in axes]
        yield (slice(None), slice(None), *tap), (..., *seen)


def _unfold(x: np.ndarray, kernel: Pair, geometry: ConvGeometry) -> np.ndarray:
    images, channels, height, width = x.shape
    counts = geometry.output_size((height, width), kernel)
    padded = np.pad(x, ((0, 0), (0, 0), *geometry.padding))
    patches = np.empty((images, channels, *kernel, *counts), x.dtype)
    for tap, seen in _taps(kernel, geometry, counts):
        patches[tap] = padded[seen]
    return patches.reshape(images, channels * kernel[0] * kernel[1], counts[0] * counts[1])


def _fold(y: np.ndarray, shape: tuple[int, ...], kernel: Pair, geometry: ConvGeometry) -> np.ndarray:
    images, channels, height, width = shape
    counts = geometry.output_size((height, width), kernel)
    (top, bottom), (left, right) = geometry.padding
    padded = np.zeros((images, channels, top + height + bottom, left + width + right), y.dtype)
    patches = y.reshape(images, channels, *kernel, *counts)
    for tap, seen in _taps(kernel, geometry, counts):
        padded[seen] += patches[tap]
    return np.ascontiguousarray(padded[..., top : top + height, left : left + width])


# `window` is (kernel size, geometry).
unfold, fold = _with_transpose("unfold", _unfold, _fold, transpose_name="fold", floating=False)
