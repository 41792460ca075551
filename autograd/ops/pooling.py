"""Max pooling. Given the winners it is linear: `pick` reads at their places, and `unpool` adds there.

A place is `h * W + w` within one channel of one image, or -1 for a window that holds only padding.
"""

from __future__ import annotations

import math

import numpy as np

from autograd import kernels
from autograd.core.op import Kind, Op
from autograd.ops.image_batching import image_op


def _pick(x: np.ndarray, argmax: np.ndarray) -> np.ndarray:
    planes = x.reshape(*x.shape[:2], math.prod(x.shape[2:]))
    places = argmax.reshape(*argmax.shape[:2], math.prod(argmax.shape[2:]))
    return np.where(places < 0, x.dtype.type(0), np.take_along_axis(planes, places, 2)).reshape(argmax.shape)


def _adaptive_windows(size: int, count: int) -> np.ndarray:
    """The places in each of `count` windows that cover an axis. A short window repeats its last place."""
    windows = np.arange(count)[:, None]
    first, end = windows * size // count, -(-(windows + 1) * size // count)
    return np.minimum(first + np.arange((end - first).max()), end - 1)


def _adaptive_max_pool(x: np.ndarray, *, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    height, width = x.shape[2:]
    if height % size[0] == 0 and width % size[1] == 0:
        window = height // size[0], width // size[1]
        return kernels.max_pool2d(x, window, window)
    rows, columns = _adaptive_windows(height, size[0]), _adaptive_windows(width, size[1])
    places = (rows[:, None, :, None] * width + columns[None, :, None, :]).reshape(*size, -1)
    winners = x.reshape(*x.shape[:2], height * width)[:, :, places].argmax(-1)
    argmax = places[*np.indices(size, sparse=True), winners]
    return _pick(x, argmax), argmax


pick: Op = image_op(
    "pick",
    _pick,
    lambda grad, argmax, x_shape: unpool(grad, argmax, size=x_shape[2:]),
    kind=Kind.LINEAR,
)
unpool: Op = image_op(
    "max_unpool2d",
    lambda x, argmax, *, size: kernels.max_pool2d_grad(x, argmax, (*x.shape[:2], *size)),
    lambda grad, argmax: pick(grad, argmax),
    kind=Kind.LINEAR,
)
# `window` is (kernel size, stride, padding, dilation, ceil_mode).
max_pool = image_op(
    "max_pool2d",
    lambda x, *, window: kernels.max_pool2d(x, *window),
    lambda grad, argmax, x_shape: unpool(grad, argmax, size=x_shape[2:]),
    outputs=("out", "argmax"),
    floating=True,
)
adaptive_max_pool = image_op(
    "adaptive_max_pool2d",
    _adaptive_max_pool,
    lambda grad, argmax, x_shape: unpool(grad, argmax, size=x_shape[2:]),
    outputs=("out", "argmax"),
    floating=True,
)
