"""Augmentation of a whole batch at once, in NumPy. Each image gets its own random draw.

A step takes images of shape (N, C, H, W) and, optionally, masks of shape (N, H, W) or (N, C, H, W), which
it moves with their images. Pixels that come from outside the image are 0, and `mask_fill` in a mask.
Keep images in uint8 and put `Normalize` last: the other steps then move a quarter of the bytes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import autograd as ag
from autograd.core.random import numpy_generator
from nn.data.collate import as_array
from nn.data.dataset import Dataset, fetch_batch
from nn.data.images import as_fill, as_pair, to_unit_range

__all__ = ["Augmented", "Crop", "Flip", "Normalize", "Pipeline", "Rotate", "Shift", "Step"]

Batch = tuple[np.ndarray, np.ndarray | None]


class Step:
    """One change to a batch. A subclass defines `apply`."""

    def __call__(self, images: Any, masks: Any = None, *, generator: ag.Generator | None = None) -> Any:
        """The changed images as a tensor or, if masks are given, the pair `(images, masks)`."""
        images = as_array(images)
        if images.ndim != 4:
            raise ValueError(f"augmentation takes a batch of shape (N, C, H, W), not {images.shape}")
        if masks is None:
            return ag.from_numpy(self.apply(images, None, numpy_generator(generator))[0])
        masks = as_array(masks)
        if masks.ndim not in (3, 4) or (len(masks), *masks.shape[-2:]) != (len(images), *images.shape[2:]):
            raise ValueError(f"masks of shape {masks.shape} do not fit images of shape {images.shape}")
        planes = masks if masks.ndim == 4 else masks[:, None]
        images, moved = self.apply(images, planes, numpy_generator(generator))
        assert moved is not None
        return ag.from_numpy(images), ag.from_numpy(moved if masks.ndim == 4 else moved[:, 0])

    def apply(self, images: np.ndarray, masks: np.ndarray | None, rng: np.random.Generator) -> Batch:
        """Return new images and masks, both (N, C, H, W), and leave the given ones as they are."""
        raise NotImplementedError(f"{type(self).__name__} must define apply")


class Pipeline(Step):
    """Several steps, one after another."""

    def __init__(self, *steps: Step) -> None:
        self.steps = steps

    def apply(self, images: np.ndarray, masks: np.ndarray | None, rng: np.random.Generator) -> Batch:
        for step in self.steps:
            images, masks = step.apply(images, masks, rng)
        return images, masks


class Flip(Step):
    """Mirror each image with probability `p`: left to right, or top to bottom if `vertical`."""

    def __init__(self, p: float = 0.5, vertical: bool = False) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"Flip: p must be between 0 and 1, not {p}")
        self.p, self.axis = p, 2 if vertical else 3

    def apply(self, images: np.ndarray, masks: np.ndarray | None, rng: np.random.Generator) -> Batch:
        chosen = rng.random(len(images)) < self.p

        def flip(batch: np.ndarray) -> np.ndarray:
            flipped = batch.copy()
            flipped[chosen] = np.flip(batch[chosen], self.axis)
            return flipped

        return flip(images), None if masks is None else flip(masks)


class Crop(Step):
    """Pad each side by `padding`, then cut out a window of `size` (by default the image's) at random."""

    def __init__(self, size: int | Sequence[int] | None, padding: int = 0, mask_fill: float = 0) -> None:
        if padding < 0:
            raise ValueError(f"{type(self).__name__}: {padding} pixels is a negative distance")
        self.size, self.padding, self.mask_fill = None if size is None else as_pair(size), padding, mask_fill

    def apply(self, images: np.ndarray, masks: np.ndarray | None, rng: np.random.Generator) -> Batch:
        size = self.size or images.shape[2:]
        slack = np.array(images.shape[2:]) + 2 * self.padding - size
        if slack.min() < 0:
            raise ValueError(f"cannot crop {size} from images of {images.shape[2:]} padded by {self.padding}")
        tops, lefts = rng.integers(slack + 1, size=(len(images), 2)).T

        def crop(batch: np.ndarray, fill: float) -> np.ndarray:
            windows = sliding_window_view(_pad(batch, self.padding, fill), size, axis=(2, 3))  # type: ignore[call-overload]
            return windows[np.arange(len(batch)), :, tops, lefts]

        return crop(images, 0), None if masks is None else crop(masks, self.mask_fill)


class Shift(Crop):
    """Move each image by up to `pixels` whole pixels along each axis."""

    def __init__(self, pixels: int, mask_fill: float = 0) -> None:
        super().__init__(None, pixels, mask_fill)


class Rotate(Step):
    """Turn each image anticlockwise about its centre, by an angle from `degrees`: `(low, high)` or ±one.

    Images are interpolated bilinearly. A mask takes the nearest pixel, so that no new label appears.
    """

    def __init__(self, degrees: float | tuple[float, float], mask_fill: float = 0) -> None:
        self.degrees, self.mask_fill = angle_range(degrees), mask_fill

    def apply(self, images: np.ndarray, masks: np.ndarray | None, rng: np.random.Generator) -> Batch:
        count, _, height, width = images.shape
        angles = np.radians(rng.uniform(*self.degrees, size=(count, 1, 1, 1)))
        cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
        y = np.arange(height, dtype=np.float32)[:, None] - (height - 1) / 2
        x = np.arange(width, dtype=np.float32) - (width - 1) / 2
        # Where each new pixel comes from, in the image with a border of 2. Clipping lands in that border.
        rows = np.clip(cos * y + (sin * x + (height + 3) / 2), 0, height + 2)
        columns = np.clip(cos * x + ((width + 3) / 2 - sin * y), 0, width + 2)
        if masks is not None:
            padded = _pad(masks, 2, self.mask_fill)
            masks = padded.take(_positions(padded, np.rint(rows), np.rint(columns)))
        return _interpolate(_pad(images, 2, 0), rows, columns), masks


class Normalize(Step):
    """`(pixels - mean) / std` in float32, with one number or one per channel. uint8 first becomes 0..1."""

    def __init__(self, mean: Any = 0.0, std: Any = 1.0) -> None:
        self.mean, self.std = (as_array(v).astype(np.float32).reshape(-1, 1, 1) for v in (mean, std))
        if not self.std.all():
            raise ValueError("Normalize: std must not be 0")

    def apply(self, images: np.ndarray, masks: np.ndarray | None, rng: np.random.Generator) -> Batch:
        if not {len(self.mean), len(self.std)} <= {1, images.shape[1]}:
            raise ValueError(
                f"Normalize: {len(self.mean)} means and {len(self.std)} deviations "
                f"do not fit images with {images.shape[1]} channels"
            )
        pixels = to_unit_range(images)
        pixels -= self.mean
        pixels /= self.std
        return pixels, masks


class Augmented(Dataset):
    """A data set of `(image, target)` whose batches pass through `steps`.

    A target with the image's height and width is a mask, and moves with it.
    """

    def __init__(self, dataset: Any, *steps: Step, generator: ag.Generator | None = None) -> None:
        self.dataset, self.pipeline, self.generator = dataset, Pipeline(*steps), generator

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> tuple:
        return tuple(part[0] for part in self._numbagrad_batch([index]))

    def _numbagrad_batch(self, indices: Sequence[int]) -> list:
        images, *rest = fetch_batch(self.dataset, indices)
        if rest and len(shape := getattr(rest[0], "shape", ())) > 2 and shape[-2:] == images.shape[-2:]:
            return [*self.pipeline(images, rest[0], generator=self.generator), *rest[1:]]
        return [self.pipeline(images, generator=self.generator), *rest]


def angle_range(degrees: float | Sequence[float]) -> tuple[float, float]:
    """`(low, high)` from that pair, or from one number that bounds the angle both ways."""
    low, high = degrees if isinstance(degrees, Sequence) else (-degrees, degrees)
    if not low <= high:
        raise ValueError(f"degrees must be a number from 0 up, or (low, high), not {degrees}")
    return low, high


def _pad(batch: np.ndarray, border: int, fill: float) -> np.ndarray:
    count, channels, height, width = batch.shape
    padded = np.full((count, channels, height + 2 * border, width + 2 * border), as_fill(fill, batch.dtype))
    padded[:, :, border : border + height, border : border + width] = batch
    return padded


def _positions(batch: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Where in the flattened batch each channel has the pixels at these whole rows and columns."""
    count, channels, height, width = batch.shape
    planes = np.arange(count * channels).reshape(count, channels, 1, 1) * (height * width)
    return planes + (rows.astype(np.int32) * width + columns.astype(np.int32))


def _interpolate(batch: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    tops, lefts = np.floor(rows), np.floor(columns)
    # Weights as precise as the pixels, so that they add up to 1 and flat parts keep their value.
    precision = np.result_type(batch, np.float32)
    down, across = (part.astype(precision, copy=False) for part in (rows - tops, columns - lefts))
    corners, pixels, width = _positions(batch, tops, lefts), batch.ravel(), batch.shape[3]

    def along_row(offset: int) -> np.ndarray:
        return pixels[offset:].take(corners) * (1 - across) + pixels[offset + 1 :].take(corners) * across

    blended = along_row(0) * (1 - down) + along_row(width) * down
    return (blended if batch.dtype.kind == "f" else np.rint(blended)).astype(batch.dtype)
