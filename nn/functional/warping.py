"""Reading images at any points, as in spatial transformer networks (Jaderberg et al. 2015)."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd import Tensor
from autograd.core import wrap
from autograd.functions.arguments import floats
from autograd.ops import warping
from nn.functional.arguments import check_choice, explained, per_axis


@explained
def grid_sample(
    input: Any,
    grid: Any,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Images (N, C, H, W) at the points (x, y) of a grid (N, H', W', 2). Likewise volumes, at (x, y, z).

    -1 and 1 are the image's edges, or with `align_corners` the centres of its outer pixels. The mode is
    "bilinear", "nearest" or "bicubic". Outside lie "zeros", the "border", or the image's "reflection".
    """
    x, grid = floats("grid_sample", input), floats("grid_sample", grid)
    check_choice("mode", mode, warping.FILTERS)
    check_choice("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    if x.ndim not in (4, 5) or 0 in x.shape[2:]:
        raise ValueError("the input must be (N, C, H, W) or (N, C, D, H, W), with at least one pixel")
    images, _, *sizes = x.shape
    if grid.ndim != x.ndim or (grid.shape[0], grid.shape[-1]) != (images, len(sizes)):
        raise ValueError(f"the grid must have {x.ndim} dimensions, as in ({images}, ..., {len(sizes)})")
    how = warping.Sampling(tuple(sizes), mode, padding_mode, bool(align_corners))
    return warping.grid_sample(x, grid, how)


@functools.lru_cache(8)
def _centres(sizes: tuple[int, ...], align_corners: bool, dtype: np.dtype) -> np.ndarray:
    """A column (x, y, ..., 1) for each pixel."""
    lines = [(2 * np.arange(n) + 1 - n) / max(n - align_corners, 1) for n in sizes]
    coordinates = np.meshgrid(*lines, indexing="ij")[::-1]
    return np.array([*coordinates, np.ones(sizes)], dtype).reshape(len(sizes) + 1, -1)


@explained
def affine_grid(theta: Any, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for `grid_sample` that maps the pixels of images of `size` (N, C, H, W) by `theta` (N, 2, 3).

    For volumes, `theta` is (N, 3, 4).
    """
    theta, rank = floats("affine_grid", theta), len(size) - 2
    if rank not in (2, 3) or theta.shape != (size[0], rank, rank + 1):
        raise ValueError(f"theta must be (N, 2, 3) or (N, 3, 4), to suit the size (N, C, ...), {tuple(size)}")
    sizes = per_axis("the size", size[2:], rank)
    points = theta @ wrap(_centres(sizes, bool(align_corners), theta.dtype))
    return points.mT.contiguous().view(len(theta), *sizes, rank)
