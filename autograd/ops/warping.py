"""Where `grid_sample` reads: each point of a grid as a few pixels and their weights. `bags.py` sums them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from autograd import kernels
from autograd.core import Fused, elementwise
from autograd.core.primitives import reshape, total, where
from autograd.kernels.codegen.symbols import positions
from autograd.kernels.dispatch import Dispatcher
from autograd.ops import bags
from autograd.ops.activations import hardtanh
from autograd.ops.arithmetic import abs, floor, round, sign
from autograd.ops.special import polynomial

_MOST_READS = 64  # for one point, of a kernel that reads an element at a time
_A = -0.75  # of Keys's cubic (1981)
# For each pixel that a point reads: its offset, and its weight as a polynomial in the point's own offset.
FILTERS: dict[str, dict[int, list[float]]] = {
    "nearest": {0: [1, 0]},
    "bilinear": {0: [1, -1], 1: [0, 1]},
    "bicubic": {
        -1: [0, _A, -2 * _A, _A],
        0: [1, 0, -_A - 3, _A + 2],
        1: [0, -_A, 2 * _A + 3, -_A - 2],
        2: [0, 0, _A, -_A],
    },
}


def _as_integer(x: Any, *, narrow: bool) -> Any:
    """No kernel casts floats to integers, but adding a large number leaves a whole one in the low bits."""
    large, dtype = (np.float32(1.5 * 2**23), np.int32) if narrow else (np.float64(1.5 * 2**52), np.int64)
    return (x.astype(large.dtype) + large).view(dtype) - large.view(dtype)


as_integer = elementwise("to", _as_integer)


class Sampling(NamedTuple):
    """The images' spatial sizes, and the settings of `grid_sample`."""

    sizes: tuple[int, ...]
    mode: str
    padding: str
    align_corners: bool

    @property
    def taps(self) -> int:
        """How many pixels a point reads."""
        return int(len(FILTERS[self.mode]) ** len(self.sizes))

    def padded(self, x: Any, size: int) -> tuple[Any, Any]:
        """A coordinate, moved inside the image unless there are zeros around it, and the slope of that."""
        slope = 1.0
        if self.padding == "reflection":
            edge, period = (0, 2 * max(size - 1, 1)) if self.align_corners else (-0.5, 2 * size)
            rest = x - edge - period * round((x - edge) / period, decimals=0)
            x, slope = abs(rest) + edge, sign(rest)
        return (x, slope) if self.padding == "zeros" else _clamped(x, slope, 0, size - 1)

    def located(self, x: Any, size: int) -> tuple[Any, Any]:
        """A coordinate from -1 to 1 in units of pixels, and its slope."""
        scale = (size - self.align_corners) / 2
        x = (x + 1) * scale - (0 if self.align_corners else 0.5)
        x, slope = (x, 1.0) if self.mode == "bicubic" else self.padded(x, size)  # it pads each pixel
        if self.padding == "zeros" or (self.mode, self.padding) == ("bicubic", "border"):
            x, slope = _clamped(x, slope, -3, size + 2)  # nothing changes further out
        return x, slope * scale


def _clamped(x: Any, slope: Any, low: int, high: int) -> tuple[Any, Any]:
    return hardtanh(x, low=low, high=high), where((x <= low) | (x >= high), 0, x * 0 + slope)


class _Axis(NamedTuple):
    """The pixels along one axis. They run along a leading dimension that is the axis's own."""

    pixels: Any
    weights: Any
    slopes: Any  # of the weights, by the grid


def _axes(grid: Any, how: Sampling) -> Iterator[_Axis]:
    rank, taps = len(how.sizes), FILTERS[how.mode]
    for axis, size in enumerate(how.sizes):
        shape = len(taps), *[1] * (rank - axis + 1)
        x, slope = how.located(grid[..., rank - 1 - axis], size)
        base = round(x, decimals=0) if how.mode == "nearest" else floor(x)
        pixels = where(base == base, base, 0) + np.array(list(taps), grid.dtype).reshape(shape)
        curve = list(np.array(list(taps.values()), grid.dtype).T.reshape(-1, *shape))
        slopes = polynomial(x - base, [k * coefficient for k, coefficient in enumerate(curve)][1:]) * slope
        pixels = how.padded(pixels, size)[0] if how.mode == "bicubic" else pixels
        yield _Axis(pixels, polynomial(x - base, curve), slopes)


def _taps(grid: Any, *, how: Sampling) -> tuple[Any, Any]:
    axes, (images, points, _) = list(_axes(grid, how)), grid.shape
    narrow = max(how.sizes) < 2**21 and (images + 1) * math.prod([size + 9 for size in how.sizes]) < 2**31
    places, inside = positions(images, grid, np.int32 if narrow else np.int64)[:, None], True
    for axis, size in zip(axes, how.sizes, strict=True):
        places = as_integer(axis.pixels, narrow=narrow) + places * size
        inside = (axis.pixels >= 0) & (axis.pixels < size) & inside
    shape = how.taps, images, points
    weights = math.prod([axis.weights for axis in axes[1:]], start=axes[0].weights)
    return reshape(weights, shape=shape), reshape(where(inside, places, -1), shape=shape)


def _taps_backward(grad: Any, wanted: list[bool], grid: Any, how: Sampling) -> list[Any]:
    axes, rank, to_grid = list(_axes(grid, how)), len(how.sizes), np.empty_like(grid)
    grad = reshape(grad, shape=(*[len(FILTERS[how.mode])] * rank, *grid.shape[:2]))
    for i in range(rank):
        terms = math.prod(
            [axis.slopes if j == i else axis.weights for j, axis in enumerate(axes)], start=grad
        )
        to_grid[..., rank - 1 - i] = total(terms, dims=tuple(range(rank)))
    return [to_grid]


# From points (N, P, rank) to the weights and places (taps, N, P) of the pixels that each reads.
taps = Fused("grid_taps", _taps, _taps_backward, outputs=("out", "places"), floating=True)


def _points(grid: Any) -> Any:
    return reshape(grid, shape=(grid.shape[0], math.prod(grid.shape[1:-1]), grid.shape[-1]))


def _sampled(x: Any, grid: Any, *, how: Sampling) -> Any:
    return bags.bag_sums(x, *taps(_points(grid), how=how), None, shape=(*x.shape[:2], *grid.shape[1:-1]))


def _sampled_back(grad: Any, x: Any, grid: Any, *, wanted: tuple[bool, ...], how: Sampling) -> list[Any]:
    weights, places = taps(points := _points(grid), how=how)
    to_weights = np.zeros_like(weights) if how.taps == 1 else bags.dots(x, grad, places, None)
    (to_points,) = _taps_backward(to_weights, [True], points, how)
    to_x = bags.spread(weights, grad, places, None, shape=x.shape)
    return [to_x if wanted[0] else None, to_points.reshape(grid.shape) if wanted[1] else None]


_gradients = Dispatcher(_sampled_back, kernels.planner("plan_grid_sample_grad"), smallest=1)
_in_one_pass = Fused(
    "grid_sample",
    _sampled,
    lambda grad, wanted, x, grid, how: _gradients(grad, x, grid, wanted=wanted, how=how),
    Dispatcher(_sampled, kernels.planner("plan_grid_sample"), smallest=1),
    inputs=("x", "grid"),
    floating=True,
)


def grid_sample(x: Any, grid: Any, how: Sampling) -> Any:
    """Storing the taps pays where each serves many channels, since `bags.py` runs vectors along those."""
    if how.mode == "bicubic" or how.taps * x.shape[1] > _MOST_READS:
        return _sampled(x, grid, how=how)
    return _in_one_pass.apply(x, grid, how=how)
