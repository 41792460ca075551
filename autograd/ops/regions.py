"""Pooling regions of images. A region is a row of `rois`: its image's index, then x1, y1, x2 and y2.

`roi_align` is linear in the images, and `spread` is its transpose. `roi_pool` is linear given its winners:
`pick` reads at their places, and `unpool` adds there. A place counts through one channel of one image, and is
-1 for a bin that lies outside it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from autograd import kernels
from autograd.core import Kind, Op
from autograd.core.facts import Facts
from autograd.kernels.codegen.symbols import holds

FARTHEST = 1 << 20  # in pixels of the pooled image; the work for a region grows with its sides
Shape = tuple[int, ...]


class Bins(NamedTuple):
    """How a region is cut up. The last two are for `roi_align`."""

    size: Shape  # rows and columns
    scale: float
    samples: int = 0  # along each side of a bin; 0 for about one to a pixel
    aligned: bool = False


def _checked(rois: np.ndarray, *, images: int, scale: float) -> np.ndarray:
    if not holds((rois[:, 0] >= 0) & (rois[:, 0] < images)):
        raise IndexError(f"a box's first column must be the index of one of the {images} images")
    if not holds(np.abs(rois[:, 1:] * scale) <= FARTHEST):
        raise ValueError(f"a box's corners, times spatial_scale, must be numbers within ±{FARTHEST}")
    return rois.astype(rois.dtype, "C")


def _weights(start: np.floating, end: np.floating, count: int, pixels: int, bins: Bins) -> np.ndarray:
    """Along one axis, each pixel's share in each of `count` bins: the mean over the bin's samples."""
    real = start.dtype.type
    start, end = (edge * real(bins.scale) - real(bins.aligned / 2) for edge in (start, end))
    step = (end - start if bins.aligned else max(end - start, real(1))) / real(count)
    samples, weights = bins.samples or max(math.ceil(step), 0), np.zeros((count, pixels + 1), real)
    for i, row in enumerate(weights):
        points = start + real(i) * step + (np.arange(samples, dtype=real) + real(0.5)) * step / real(samples)
        points = points[(points >= -1) & (points <= pixels)].clip(0, pixels - 1)
        fractions, before = np.modf(points)
        np.add.at(row, before.astype(int), (1 - fractions) / samples)
        np.add.at(row, before.astype(int) + 1, fractions / samples)
    return weights[:, :-1]


def _shares(rois: np.ndarray, shape: Shape, bins: Bins) -> Iterator[tuple[tuple, tuple, np.ndarray]]:
    """For each bin: its index, the index of the pixels that have a share in it, and their shares."""
    for k, (image, x1, y1, x2, y2) in enumerate(rois):
        down = _weights(y1, y2, bins.size[0], shape[2], bins)
        across = _weights(x1, x2, bins.size[1], shape[3], bins)
        for i, j in np.ndindex(bins.size):
            ys, xs = np.nonzero(shares := np.outer(down[i], across[j]))
            yield np.s_[k, :, i, j], np.s_[int(image), :, ys, xs], shares[ys, xs, None]


def _align(x: np.ndarray, rois: np.ndarray, *, bins: Bins) -> np.ndarray:
    out = np.zeros((len(rois), x.shape[1], *bins.size), x.dtype)
    for cell, pixels, shares in _shares(rois, x.shape, bins):
        out[cell] = (shares * x[pixels]).sum(0)
    return out


def _spread(x: np.ndarray, rois: np.ndarray, *, bins: Bins, shape: Shape) -> np.ndarray:
    out = np.zeros(shape, x.dtype)
    for cell, pixels, shares in _shares(rois, shape, bins):
        out[pixels] += shares * x[cell]
    return out


def _spans(start: np.floating, end: np.floating, count: int, pixels: int, scale: float) -> list[np.ndarray]:
    """Along one axis, each bin's pixels. Edges round away from 0, and the last one is included."""
    real = start.dtype.type
    first, last = (int(float(edge * real(scale)) + math.copysign(0.5, edge)) for edge in (start, end))
    edges = np.arange(count + 1, dtype=real) * (real(max(last - first + 1, 1)) / real(count))
    lows, highs = (np.clip(first + rounded(edges), 0, pixels).astype(int) for rounded in (np.floor, np.ceil))
    return list(map(np.arange, lows[:-1], highs[1:]))


def _pool(x: np.ndarray, rois: np.ndarray, *, bins: Bins) -> tuple[np.ndarray, np.ndarray]:
    """Among equal values the first wins, and so does the first NaN."""
    argmax = np.full((len(rois), x.shape[1], *bins.size), -1, np.int32)
    for k, (image, x1, y1, x2, y2) in enumerate(rois):
        down = _spans(y1, y2, bins.size[0], x.shape[2], bins.scale)
        across = _spans(x1, x2, bins.size[1], x.shape[3], bins.scale)
        for i, j in np.ndindex(bins.size):
            if len(places := np.add.outer(down[i] * x.shape[3], across[j]).ravel()):
                ys, xs = np.divmod(places, x.shape[3])
                argmax[k, :, i, j] = places[x[int(image), :, ys, xs].argmax(0)]
    return _pick(x, rois, argmax), argmax


def _winners(rois: np.ndarray, argmax: np.ndarray, width: int) -> tuple[np.ndarray, ...]:
    """The index of the images' elements that won, in the order of `argmax[argmax >= 0]`."""
    regions, channels, *_ = found = np.nonzero(argmax >= 0)
    return rois[regions, 0].astype(int), channels, *np.divmod(argmax[found], width)


def _pick(x: np.ndarray, rois: np.ndarray, argmax: np.ndarray) -> np.ndarray:
    out = np.zeros(argmax.shape, x.dtype)
    out[argmax >= 0] = x[_winners(rois, argmax, x.shape[3])]
    return out


def _unpool(x: np.ndarray, rois: np.ndarray, argmax: np.ndarray, *, shape: Shape) -> np.ndarray:
    out = np.zeros(shape, x.dtype)
    np.add.at(out, _winners(rois, argmax, shape[3]), x[argmax >= 0])
    return out


def _survivors(boxes: np.ndarray, groups: np.ndarray, *, threshold: float) -> np.ndarray:
    """Each box that is still there, in order, removes the later ones of its group that overlap it more."""
    alive, areas = np.ones(len(boxes), bool), (boxes[:, 2:] - boxes[:, :2]).prod(1)
    for i, box in enumerate(boxes):
        if alive[i]:
            shared = (np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])).clip(0).prod(1)
            overlaps = shared / (areas[i] + areas - shared) > np.float64(threshold)
            alive[i + 1 :] &= ~(overlaps & (groups == groups[i]))[i + 1 :]
    return alive


def _to_winners(grad: np.ndarray, rois: np.ndarray, argmax: np.ndarray, x_shape: Shape) -> np.ndarray:
    return unpool(grad, rois, argmax, shape=x_shape)


_CHANNELS = Facts(unit_axis=1)
checked_rois = Op("regions", _checked, generated=True)  # a copy, which nobody can change after the check
roi_align: Op = Op(
    "roi_align",
    _align,
    lambda grad, rois, bins, x_shape: spread(grad, rois, bins=bins, shape=x_shape),
    kind=Kind.LINEAR,
    plan=kernels.planner("plan_roi_align"),
    smallest=1,
    facts=_CHANNELS,
)
spread: Op = Op(
    "roi_spread",
    _spread,
    lambda grad, rois, bins: roi_align(grad, rois, bins=bins),
    kind=Kind.LINEAR,
    plan=kernels.planner("plan_roi_spread"),
    smallest=1,
)
roi_pool = Op(
    "roi_pool",
    _pool,
    _to_winners,
    outputs=("out", "argmax"),
    plan=kernels.planner("plan_roi_pool"),
    smallest=1,
    facts=_CHANNELS,
)
pick = Op("roi_pick", _pick, _to_winners, kind=Kind.LINEAR)
unpool: Op = Op(
    "roi_unpool",
    _unpool,
    lambda grad, rois, argmax: pick(grad, rois, argmax),
    kind=Kind.LINEAR,
    plan=kernels.planner("plan_roi_unpool"),
    smallest=1,
)
survivors = Op("nms", _survivors, plan=kernels.planner("plan_survivors"), smallest=1)
