"""Max pooling. Given the winners it is linear: `pick` reads at their places, and `unpool` adds there.

A place counts through one channel of one image, and is -1 for a window that holds only padding.
"""

from __future__ import annotations

import itertools
import math

import numpy as np

from autograd import kernels
from autograd.core.op import Kind, Op
from autograd.kernels.images.bands import Axes, place_dtype
from autograd.ops.image_batching import image_op


def _planes(x: np.ndarray) -> np.ndarray:
    return x.reshape(*x.shape[:2], math.prod(x.shape[2:]))


def _max_pool(x: np.ndarray, *, axes: Axes) -> tuple[np.ndarray, np.ndarray]:
    """Among equal values the first wins. A NaN beats all that came before it."""
    bands, planes = [axis.band() for axis in axes], _planes(x)
    shape = *x.shape[:2], *[len(band.counts) for band in bands]
    lowest = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -math.inf if x.dtype.kind == "f" else False
    best, argmax = np.full(shape, lowest, x.dtype), np.full(shape, -1, place_dtype(axes))
    for taps in itertools.product(*[range(band.counts.max()) for band in bands]):
        places, inside = np.array(0), np.array(True)
        for band, tap in zip(bands, taps, strict=True):
            places = places[..., None] * band.size + band.firsts + tap * band.step
            inside = inside[..., None] & (tap < band.counts)
        values = planes[:, :, places * inside]
        wins = inside & ((values > best) | (values != values) | (argmax < 0))
        np.copyto(best, values, where=wins)
        np.copyto(argmax, places, where=wins)
    return best, argmax


def _pick(x: np.ndarray, argmax: np.ndarray, *, axes: Axes) -> np.ndarray:
    values = np.take_along_axis(_planes(x), _planes(argmax), 2).reshape(argmax.shape)
    return np.where(argmax < 0, x.dtype.type(0), values)


def _unpool(x: np.ndarray, argmax: np.ndarray, *, axes: Axes) -> np.ndarray:
    sizes = [axis.size for axis in axes]
    planes = np.zeros((*x.shape[:2], math.prod(sizes) + 1), x.dtype)  # place -1 is the spare one
    np.add.at(planes, (*np.indices((*x.shape[:2], 1), sparse=True)[:2], _planes(argmax)), _planes(x))
    return planes[..., :-1].copy().reshape(*x.shape[:2], *sizes)


pick: Op = image_op(
    "pick", _pick, lambda grad, argmax, axes: unpool(grad, argmax, axes=axes), kind=Kind.LINEAR
)
unpool: Op = image_op(
    "max_unpool",
    _unpool,
    lambda grad, argmax, axes: pick(grad, argmax, axes=axes),
    kind=Kind.LINEAR,
    plan=lambda x, argmax, *, axes: kernels.plan_to_winners(x, argmax, axes),
)
max_pool, adaptive_max_pool = (
    image_op(
        name,
        _max_pool,
        lambda grad, argmax, axes: unpool(grad, argmax, axes=axes),
        outputs=("out", "argmax"),
        plan=lambda x, *, axes: kernels.plan_largest(x, axes),
    )
    for name in ("max_pool", "adaptive_max_pool")
)
