"""Resizing and rotating a tensor (..., H, W), with torchvision's pixels.

Picking the nearest pixel only moves values. Blending is done in the tensor's own floats, or else in float64.
"""

import enum
import functools
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

import autograd as ag


class InterpolationMode(enum.IntEnum):
    """How pixels are blended. The numbers up to 5 are Pillow's, and a name such as "bilinear" serves too.

    On a tensor, `NEAREST` picks by a new pixel's corner. `NEAREST_EXACT` picks by its centre, as Pillow does.
    """

    NEAREST = 0
    LANCZOS = 1
    BILINEAR = 2
    BICUBIC = 3
    BOX = 4
    HAMMING = 5
    NEAREST_EXACT = 6

    @classmethod
    def _missing_(cls, value: object) -> "InterpolationMode | None":
        return cls.__members__.get(str(value).upper().replace("-", "_"))


Mode = InterpolationMode


def _cubic(distance: np.ndarray, sharpness: float = 0.5) -> np.ndarray:
    """Keys' cubic convolution kernel."""
    d = abs(distance)
    return np.where(d < 1, (1 - d) * (1 + d - (2 - sharpness) * d * d), sharpness * (1 - d) * (2 - d) ** 2)


# How far each filter reaches, and its weight at a distance within that.
FILTERS: dict[Mode, tuple[float, Callable[[np.ndarray], np.ndarray]]] = {
    Mode.BOX: (0.5, np.ones_like),
    Mode.BILINEAR: (1, lambda d: 1 - abs(d)),
    Mode.HAMMING: (1, lambda d: np.sinc(d) * (0.54 + 0.46 * np.cos(np.pi * d))),
    Mode.BICUBIC: (2, _cubic),
    Mode.LANCZOS: (3, lambda d: np.sinc(d) * np.sinc(d / 3)),
}


def resize(image: ag.Tensor, size: tuple[int, int], mode: Mode, antialias: bool) -> ag.Tensor:
    """Stretch to `(height, width)`, one axis at a time."""
    if mode not in FILTERS:
        rows, columns = (_nearest(old, new, mode) for old, new in zip(image.shape[-2:], size, strict=True))
        return image[..., rows[:, None], columns]
    pixels = as_floats(image)
    for new in size:
        if (old := pixels.shape[-2]) != new:
            rows, weights = _taps(old, new, mode, antialias)
            pixels = (pixels[..., rows, :] * weights[..., None].astype(pixels.dtype)).sum(-3)
        pixels = pixels.transpose(-1, -2).contiguous()  # whole rows are quick to gather
    return in_dtype(pixels, image.dtype)


def _nearest(old: int, new: int, mode: Mode) -> np.ndarray:
    # In float32, whose rounding decides PyTorch's choice at the border between two pixels.
    places = np.arange(new, dtype=np.float32) + (0.5 if mode is Mode.NEAREST_EXACT else 0)
    return np.minimum((places * (np.float32(old) / np.float32(new))).astype(np.int64), old - 1)


@functools.lru_cache(256)
def _taps(old: int, new: int, mode: Mode, antialias: bool) -> tuple[np.ndarray, np.ndarray]:
    """The old pixels that each new one blends, and their weights. Both are (taps, new)."""
    reach, weigh = FILTERS[mode]
    stretch = max(old / new, 1) if antialias else 1
    centres = (np.arange(new) + 0.5) * (old / new)
    first, end = (np.floor(centres + side * reach * stretch + 0.5).astype(np.int64) for side in (-1, 1))
    sources = first + np.arange((end - first).max())[:, None]
    distances = (sources + 0.5 - centres) / stretch
    if antialias:  # pixels beyond the edge do not count
        weights = weigh(distances) * ((sources >= 0) & (sources < np.minimum(end, old)))
    else:  # they repeat the edge, and PyTorch's cubic is a sharper one
        weights = (_cubic(distances, 0.75) if mode is Mode.BICUBIC else weigh(distances)) * (sources < end)
    # A tap without weight must not bring in a NaN from outside the window.
    sources = np.where(weights == 0, centres.astype(np.int64), sources)
    return sources.clip(0, old - 1), weights / weights.sum(0)


def rotate(
    image: ag.Tensor,
    angle: float,
    mode: Mode,
    expand: bool,
    center: Sequence[float] | None,
    fill: np.ndarray | None,
) -> ag.Tensor:
    """Turn anticlockwise by `angle` degrees. Outside lies `fill`, in the image's dtype, or else 0."""
    height, width = image.shape[-2:]
    precision = image.dtype if image.is_floating_point() else np.dtype(np.float32)
    columns, rows = _origins(np.array([width, height]), math.radians(angle), expand, center, precision)
    return sample(image, columns, rows, mode, fill)


def sample(
    image: ag.Tensor, columns: np.ndarray, rows: np.ndarray, mode: Mode, fill: np.ndarray | None
) -> ag.Tensor:
    """The image at these places, at which whole numbers are the centres of its pixels."""
    height, width = image.shape[-2:]

    def pick(pixels: ag.Tensor, y: np.ndarray, x: np.ndarray) -> tuple[ag.Tensor, np.ndarray]:
        row, column = y.clip(0, height - 1), x.clip(0, width - 1)
        places = row.astype(np.int64) * width + column.astype(np.int64)
        return pixels.flatten(-2)[..., places], (row == y) & (column == x)

    if mode not in FILTERS:
        picked, inside = pick(image, np.rint(rows), np.rint(columns))
        return ag.where(inside, picked, np.zeros((), image.dtype) if fill is None else fill)

    reach, weigh = FILTERS[mode]
    pixels = as_floats(image)
    rows, columns = rows.astype(pixels.dtype), columns.astype(pixels.dtype)
    blended, covered = ag.zeros((), dtype=pixels.dtype), np.zeros_like(rows)
    for down, across in itertools.product(range(1 - int(reach), 1 + int(reach)), repeat=2):
        y, x = np.floor(rows) + down, np.floor(columns) + across
        picked, inside = pick(pixels, y, x)
        weights = weigh(y - rows) * weigh(x - columns) * inside
        blended, covered = blended + ag.where(weights != 0, picked, 0) * weights, covered + weights
    if fill is not None:  # as in torchvision, the rim has faded to zero, and now fades into the fill
        is_rim = covered < 1 - 1e-6
        blended = ag.where(is_rim, blended * covered + fill * np.where(is_rim, 1 - covered, 1), blended)
    return in_dtype(blended, image.dtype)


def _origins(
    sides: np.ndarray, angle: float, expand: bool, center: Sequence[float] | None, precision: np.dtype
) -> np.ndarray:
    """The column and the row that each new pixel comes from: (2, H, W). `sides` is (width, height)."""
    half = sides / 2
    turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    pivot = np.zeros(2) if center is None else np.subtract(center, half)
    backwards = np.vstack([turn, pivot - pivot @ turn])  # takes (x, y, 1), measured from the middle
    if expand:
        corners = np.array([(x, y, 1) for x in (-half[0], half[0]) for y in (-half[1], half[1])]) @ backwards
        corners = np.trunc(np.round((corners + half) * 1e4, 3)) / 1e4  # a hair over is not a pixel more
        sides = (np.ceil(corners.max(0)) - np.floor(corners.min(0))).astype(np.int64)
    x, y = (np.arange(side, dtype=precision) - precision.type(side - 1) / 2 for side in sides)
    # By way of -1..1 and in the image's precision, so that ties between two pixels fall as in torchvision.
    half = half.astype(precision)[:, None, None]
    across, down, shift = backwards.astype(precision)[..., None, None] / half
    return (x * across + y[:, None] * down + shift + 1) * half - 0.5


def as_floats(image: ag.Tensor) -> ag.Tensor:
    """The pixels in a dtype that they can be blended in."""
    return image if image.is_floating_point() else image.double()


def in_dtype(pixels: ag.Tensor, dtype: np.dtype) -> ag.Tensor:
    """Whole numbers are rounded, and kept from wrapping around where a filter overshoots."""
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        highest = float(high) if float(high) <= high else math.nextafter(high, 0)
        pixels = pixels.round().clamp(float(low), highest)
    return pixels.to(dtype)
