"""Linear maps of images: average pooling, resizing, and cutting into patches.

Each comes with its transpose, and each of the two is the other's derivative.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from autograd import kernels
from autograd.core.op import Kind, Op
from autograd.core.primitives import expand
from autograd.kernels.geometry import ConvGeometry, Pair
from autograd.kernels.images.bands import Adaptive, Axes, Band
from autograd.ops.image_batching import image_op


def _times_band(x: np.ndarray, band: Band) -> np.ndarray:
    """Along the first spatial axis, which becomes the last. One call for each restores their order."""
    x, terms = np.moveaxis(x, 2, -1), []
    for tap in range(band.counts.max(initial=1)):
        inside = tap < band.counts
        term = x[..., (band.firsts + tap) * inside]
        if band.weights is not None and band.starts is not None:
            term = term * band.weights[(band.starts + tap) * inside]
        terms.append(np.where(inside, term, term.dtype.type(0)))
    total = functools.reduce(np.add, terms)
    return total if band.divisors is None else total / band.divisors


def _blend(x: np.ndarray, bands: list[Band]) -> np.ndarray:
    wide = x.astype(np.float64) if x.dtype.kind == "f" else x
    return functools.reduce(_times_band, bands, wide).astype(x.dtype)


def _banded(name: str, floating: bool = True) -> Op:
    """The op that multiplies each spatial axis by its band."""

    def rule(grad: Any, x_shape: tuple[int, ...], axes: Axes) -> Any:
        if type(axes[0]) is Adaptive and math.prod(grad.shape[2:]) == 1:  # all pixels share one gradient
            return expand(grad / math.prod(x_shape[2:]), shape=x_shape)
        return back(grad, axes=axes)

    op: Op = image_op(
        name,
        lambda x, *, axes: _blend(x, [axis.band() for axis in axes]),
        rule,
        kind=Kind.LINEAR,
        floating=floating,
        plan=lambda x, *, axes: kernels.plan_blend(x, axes, transposed=False),
    )
    back: Op = image_op(
        f"{name}_grad",
        lambda x, *, axes: _blend(x, [axis.band().transposed() for axis in axes]),
        lambda grad, axes: op(grad, axes=axes),
        kind=Kind.LINEAR,
        plan=lambda x, *, axes: kernels.plan_blend(x, axes, transposed=True),
    )
    return op


avg_pool, adaptive_avg_pool, upsample = map(_banded, ("avg_pool", "adaptive_avg_pool", "upsample"))
upsample_nearest = _banded("upsample", floating=False)  # a map of class labels stays one


def _with_border(like: Any, shape: tuple[int, ...], geometry: ConvGeometry) -> tuple[Any, Any]:
    """Padded images of zeros, and the view of them that is not padding."""
    (top, bottom), (left, right) = geometry.padding
    images, channels, height, width = shape
    padded = np.zeros_like(
        like, order="C", shape=(images, channels, top + height + bottom, left + width + right)
    )
    return padded, padded[..., top : top + height, left : left + width]


def _unfold(x: Any, *, kernel: Pair, geometry: ConvGeometry) -> Any:
    (images, channels), counts = x.shape[:2], geometry.output_size(x.shape[2:], kernel)
    if any(map(any, geometry.padding)):
        padded, inside = _with_border(x, x.shape, geometry)
        inside[...], x = x, padded
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(kernel, geometry.dilation, strict=True)]
    steps: Any = [slice(None, None, step) for step in geometry.stride + geometry.dilation]
    patches = sliding_window_view(x, spans, (2, 3))[..., *steps].transpose(0, 1, 4, 5, 2, 3)
    return patches.copy().reshape(images, channels * kernel[0] * kernel[1], counts[0] * counts[1])


def _fold(y: Any, *, size: Pair, kernel: Pair, geometry: ConvGeometry) -> Any:
    images, channels, counts = (
        len(y),
        y.shape[1] // (kernel[0] * kernel[1]),
        geometry.output_size(size, kernel),
    )
    padded, inside = _with_border(y, (images, channels, *size), geometry)
    patches = y.reshape(images, channels, *kernel, *counts)
    for tap in itertools.product(*map(range, kernel)):
        axes = zip(tap, geometry.dilation, geometry.stride, counts, strict=True)
        seen = [slice(i * gap, i * gap + (count - 1) * step + 1, step) for i, gap, step, count in axes]
        padded[..., *seen] += patches[:, :, *tap]
    return padded if inside.shape == padded.shape else inside.copy()


unfold: Op = image_op(
    "unfold",
    _unfold,
    lambda grad, x_shape, kernel, geometry: fold(grad, size=x_shape[2:], kernel=kernel, geometry=geometry),
    kind=Kind.LINEAR,
    generated=True,
)
fold: Op = image_op(
    "fold",
    _fold,
    lambda grad, kernel, geometry: unfold(grad, kernel=kernel, geometry=geometry),
    kind=Kind.LINEAR,
    generated=True,
)
