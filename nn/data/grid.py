"""Many images as one picture, with torchvision's arguments."""

import math
from typing import Any

import numpy as np

import autograd as ag
from nn.data.collate import as_array
from nn.data.images import from_planes


def make_grid(
    tensor: Any,
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> ag.Tensor:
    """Lay out a batch (N, C, H, W), or a list of images, in rows of `nrow`. Grey becomes three channels.

    `normalize` maps `value_range` to 0..1; by default that is the range of the batch or, with
    `scale_each`, of each image.
    """
    images = np.stack([as_array(image) for image in tensor]) if isinstance(tensor, list) else as_array(tensor)
    if not 2 <= images.ndim <= 4 or images.size == 0:
        raise ValueError(f"make_grid takes images of shape (N, C, H, W), not {images.shape}")
    images = np.array(images, ndmin=4)
    if images.shape[1] == 1:
        images = images.repeat(3, axis=1)
    if normalize:
        images = images.astype(np.result_type(images, np.float32))
        axes = (1, 2, 3) if scale_each else None
        low, high = value_range or (images.min(axes, keepdims=True), images.max(axes, keepdims=True))
        images = (images.clip(low, high) - low) / np.maximum(high - low, 1e-5, dtype=images.dtype)
    count, channels, height, width = images.shape
    if count == 1:
        return ag.from_numpy(images[0])

    columns = min(nrow, count)
    down, across = height + padding, width + padding
    shape = channels, math.ceil(count / columns) * down + padding, columns * across + padding
    grid = np.full(shape, pad_value, images.dtype)
    for number, image in enumerate(images):
        top, left = number // columns * down + padding, number % columns * across + padding
        grid[:, top : top + height, left : left + width] = image
    return ag.from_numpy(grid)


def save_image(tensor: Any, fp: Any, format: str | None = None, **grid_options: Any) -> None:
    """Write images (floats from 0 to 1, or uint8) to a path or an open file, laid out by `make_grid`."""
    grid = make_grid(tensor, **grid_options).numpy()
    if grid.dtype != np.uint8:
        grid = (np.nan_to_num(grid).clip(0, 1) * 255 + 0.5).astype(np.uint8)
    from_planes(grid).save(fp, format=format)
