"""Affine and perspective warps of an image, as in `torchvision.transforms.functional`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

import autograd as ag
from nn.data.transforms import basics, resampling
from nn.data.transforms.resampling import InterpolationMode

if TYPE_CHECKING:
    from nn.data.transforms.basics import Fill, Picture

__all__ = ["affine", "perspective"]

Corners = Sequence[Sequence[float]]


def _warp(img: Picture, backwards: np.ndarray, interpolation: int, fill: Fill) -> Picture:
    """`backwards` takes a new point (x, y, 1) to where it comes from. The top left corner is at (0, 0)."""
    _, height, width = basics.get_dimensions(img)
    mode = basics.warping_mode(interpolation)
    if not isinstance(img, ag.Tensor):
        from PIL.Image import Transform

        is_affine = not backwards[2, :2].any()
        kind, numbers = (Transform.AFFINE, 6) if is_affine else (Transform.PERSPECTIVE, 8)
        settings = backwards.ravel()[:numbers].tolist(), basics.pillow_filter(mode)
        return img.transform(img.size, kind, *settings, fillcolor=basics.pillow_colour(fill, img))
    centres = np.stack(
        [*np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5), np.ones((height, width))]
    )
    x, y, depth = np.tensordot(backwards, centres, 1)
    outside = None if fill is None else basics.tensor_fill(fill, img)
    return resampling.sample(img, x / depth - 0.5, y / depth - 0.5, mode, outside)


def affine(
    img: Picture,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: int = InterpolationMode.NEAREST,
    fill: Fill = None,
    center: Sequence[float] | None = None,
) -> Picture:
    """Shear by degrees (along x, or along both), scale, turn clockwise about `center`, and move by (x, y)."""
    if not scale > 0 or len(translate) != 2:
        raise ValueError(f"affine needs a scale above 0 and a move of (x, y), not {scale} and {translate}")
    _, height, width = basics.get_dimensions(img)
    turn, (along_x, along_y) = np.radians(angle), np.radians([*np.ravel(shear), 0][:2])
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    shearing = np.array([[1, 0], [-np.tan(along_y), 1]]) @ np.array([[1, -np.tan(along_x)], [0, 1]])
    undo = np.linalg.inv(scale * rotation @ shearing)
    pivot = np.array([width / 2, height / 2] if center is None else center)
    backwards = np.vstack([np.column_stack([undo, pivot - undo @ (pivot + translate)]), [0, 0, 1]])
    return _warp(img, backwards, interpolation, fill)


def perspective(
    img: Picture,
    startpoints: Corners,
    endpoints: Corners,
    interpolation: int = InterpolationMode.BILINEAR,
    fill: Fill = None,
) -> Picture:
    """The view in which four points (x, y) of the image lie at four others."""
    if np.shape(startpoints) != (4, 2) or np.shape(endpoints) != (4, 2):
        raise ValueError("perspective needs four points (x, y) to start from, and four to end at")
    equations = []
    for (old_x, old_y), (x, y) in zip(startpoints, endpoints, strict=True):
        equations += [[x, y, 1, 0, 0, 0, -old_x * x, -old_x * y], [0, 0, 0, x, y, 1, -old_y * x, -old_y * y]]
    solution = np.linalg.lstsq(np.array(equations, float), np.ravel(startpoints))[0]
    return _warp(img, np.append(solution.astype(np.float32), 1).reshape(3, 3), interpolation, fill)
