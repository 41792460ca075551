"""torchvision's common transforms. They take one Pillow image, or a float tensor (..., H, W)."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

import autograd as ag
from autograd.core.random import numpy_generator
from nn.data import augment
from nn.data.collate import as_array
from nn.data.images import as_pair, from_planes, to_planes, to_unit_range

if TYPE_CHECKING:
    from PIL.Image import Image

__all__ = [
    "CenterCrop",
    "Compose",
    "Grayscale",
    "InterpolationMode",
    "Lambda",
    "Normalize",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "Resize",
    "ToPILImage",
    "ToTensor",
]


class InterpolationMode(enum.IntEnum):
    """How `Resize` blends pixels. The numbers are Pillow's."""

    NEAREST = 0
    LANCZOS = 1
    BILINEAR = 2
    BICUBIC = 3
    BOX = 4
    HAMMING = 5


class _Transform:
    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"


class Compose(_Transform):
    """Several transforms, one after another."""

    def __init__(self, transforms: Sequence[Callable]) -> None:
        self.transforms = transforms

    def __call__(self, image: Any) -> Any:
        for transform in self.transforms:
            image = transform(image)
        return image


class Lambda(_Transform):
    """A function, as a transform."""

    def __init__(self, lambd: Callable) -> None:
        self.lambd = lambd

    def __call__(self, image: Any) -> Any:
        return self.lambd(image)


class ToTensor(_Transform):
    """A Pillow image or an array (H, W, C) as a tensor (C, H, W). 8-bit pixels become floats in 0..1."""

    def __call__(self, image: Any) -> ag.Tensor:
        if isinstance(image, ag.Tensor):
            raise TypeError("ToTensor takes a Pillow image or an array, and this is already a tensor")
        planes = to_planes(image)
        return ag.from_numpy(to_unit_range(planes) if planes.dtype in (np.uint8, np.bool_) else planes)


class ToPILImage(_Transform):
    """A tensor (C, H, W) or an array (H, W, C), in uint8 or in floats from 0 to 1, as a Pillow image."""

    def __call__(self, image: Any) -> Image:
        planes = np.array(as_array(image), ndmin=3) if isinstance(image, ag.Tensor) else to_planes(image)
        return from_planes((planes.clip(0, 1) * 255).astype(np.uint8) if planes.dtype.kind == "f" else planes)


class Grayscale(_Transform):
    """A Pillow image in grey, with 1 channel or 3 equal ones."""

    def __init__(self, num_output_channels: int = 1) -> None:
        if num_output_channels not in (1, 3):
            raise ValueError(f"Grayscale gives 1 or 3 channels, not {num_output_channels}")
        self.num_output_channels = num_output_channels

    def __call__(self, image: Image) -> Image:
        if isinstance(image, ag.Tensor):
            raise TypeError("Grayscale takes a Pillow image: put it before ToTensor")
        return image.convert("L").convert("L" if self.num_output_channels == 1 else "RGB")


class Normalize(_Transform):
    """`(tensor - mean) / std`, channel by channel, for a float tensor (..., C, H, W)."""

    def __init__(self, mean: Any, std: Any, inplace: bool = False) -> None:
        if not np.all(as_array(std)):
            raise ValueError("Normalize: std must not be 0")
        self.mean, self.std, self.inplace = mean, std, inplace

    def __call__(self, tensor: ag.Tensor) -> ag.Tensor:
        if not isinstance(tensor, ag.Tensor) or not tensor.is_floating_point() or tensor.ndim < 3:
            raise TypeError("Normalize takes a float tensor of shape (..., C, H, W): put it after ToTensor")
        dtype = as_array(tensor).dtype
        mean, std = (as_array(values).astype(dtype).reshape(-1, 1, 1) for values in (self.mean, self.std))
        if not {len(mean), len(std)} <= {1, tensor.shape[-3]}:
            raise ValueError(f"{self} does not fit an image with {tensor.shape[-3]} channels")
        return tensor.sub_(mean).div_(std) if self.inplace else (tensor - mean) / std


class _Geometric(_Transform):
    """A change of shape, written for Pillow. A tensor goes through it plane by plane."""

    def __call__(self, image: Any) -> Any:
        if not isinstance(image, ag.Tensor):
            if not hasattr(image, "getbands"):
                raise TypeError(f"{type(self).__name__} takes a Pillow image or a tensor, not {type(image)}")
            return self.plan(image.height, image.width)(image)
        pixels = image.numpy()  # an error if it needs a gradient, which would be lost here
        change = self.plan(*pixels.shape[-2:])
        planes = pixels.reshape(-1, 1, *pixels.shape[-2:])
        planes = planes if planes.dtype == np.uint8 else planes.astype(np.float32)
        changed = np.stack([np.asarray(change(from_planes(plane))) for plane in planes])
        return ag.from_numpy(changed.reshape(*pixels.shape[:-2], *changed.shape[1:]).astype(pixels.dtype))

    def plan(self, height: int, width: int) -> Callable[[Image], Image]:
        """Make any random choice, and return the change for an image of this size."""
        raise NotImplementedError


class Resize(_Geometric):
    """Scale to `(height, width)` or, given one number, so that the short side has that length."""

    def __init__(
        self,
        size: int | Sequence[int],
        interpolation: int = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        if antialias is False:
            raise ValueError("Resize always antialiases; for antialias=False use nn.functional.interpolate")
        if max_size is not None and (np.size(size) != 1 or max_size <= as_pair(size)[0]):
            raise ValueError("Resize: max_size needs a size of one number, and must be greater than it")
        self.size, self.interpolation, self.max_size = size, InterpolationMode(interpolation), max_size

    def plan(self, height: int, width: int) -> Callable[[Image], Image]:
        size = as_pair(self.size)[::-1]
        if np.size(self.size) == 1:
            short, long = size[0], int(size[0] * max(height, width) / min(height, width))
            if self.max_size and long > self.max_size:
                short, long = int(self.max_size * short / long), self.max_size
            size = (short, long) if width <= height else (long, short)
        return lambda image: image.resize(size, int(self.interpolation))


class CenterCrop(_Geometric):
    """Cut out the middle. A smaller image is padded with zeros."""

    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = as_pair(size)

    def plan(self, height: int, width: int) -> Callable[[Image], Image]:
        spare = height - self.size[0], width - self.size[1]
        top, left = (round(extra / 2) if extra >= 0 else -(-extra // 2) for extra in spare)
        return lambda image: image.crop((left, top, left + self.size[1], top + self.size[0]))


class RandomCrop(_Geometric):
    """Cut out a window at random, after `padding`: one number, (sides, ends) or (left, top, right, bottom).

    `padding_mode` is "constant" (with `fill`), "edge", "reflect" or "symmetric".
    """

    def __init__(
        self,
        size: int | Sequence[int],
        padding: int | Sequence[int] | None = None,
        pad_if_needed: bool = False,
        fill: Any = 0,
        padding_mode: str = "constant",
    ) -> None:
        if padding_mode not in ("constant", "edge", "reflect", "symmetric"):
            raise ValueError(f"RandomCrop: unknown padding_mode {padding_mode!r}")
        if np.size(padding or 0) not in (1, 2, 4):
            raise ValueError(f"RandomCrop: padding is 1, 2 or 4 numbers, not {padding}")
        self.size, self.padding, self.pad_if_needed = as_pair(size), padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    def plan(self, height: int, width: int) -> Callable[[Image], Image]:
        borders = np.resize(self.padding or 0, (2, 2))  # [[left, top], [right, bottom]]
        slack = borders.sum(0) + (width, height) - self.size[::-1]
        if slack.min() < 0 and not self.pad_if_needed:
            raise ValueError(f"RandomCrop: cannot cut {self.size} from an image of {(height, width)}")
        borders += np.maximum(-slack, 0)
        left, top = numpy_generator(None).integers(abs(slack) + 1).tolist()
        return lambda image: self._pad(image, borders).crop(
            (left, top, left + self.size[1], top + self.size[0])
        )

    def _pad(self, image: Image, borders: np.ndarray) -> Image:
        from PIL import ImageOps

        if self.padding_mode != "constant":
            mode: Any = self.padding_mode
            padded = from_planes(np.pad(to_planes(image), np.array([(0, 0), *borders.T[::-1]]), mode))
            if image.palette:
                padded.putpalette(image.palette)
            return padded
        return ImageOps.expand(image, tuple(borders.ravel().tolist()), _colour(self.fill, image))


class RandomResizedCrop(_Geometric):
    """Cut out a window at random, and stretch it to `size`.

    `scale` bounds the window's share of the area, and `ratio` its width over its height.
    """

    ATTEMPTS = 10

    def __init__(
        self,
        size: int | Sequence[int],
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        interpolation: int = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        self.resize = Resize(as_pair(size), interpolation, antialias=antialias)
        self.scale, self.ratio = scale, ratio

    def plan(self, height: int, width: int) -> Callable[[Image], Image]:
        rng = numpy_generator(None)
        for _ in range(self.ATTEMPTS):
            area, ratio = (
                height * width * rng.uniform(*self.scale),
                math.exp(rng.uniform(*np.log(self.ratio))),
            )
            across, down = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if 0 < across <= width and 0 < down <= height:
                left, top = rng.integers([width - across + 1, height - down + 1]).tolist()
                break
        else:  # the largest central window of an allowed shape
            across, down = (
                min(width, round(height * max(self.ratio))),
                min(height, round(width / min(self.ratio))),
            )
            left, top = (width - across) // 2, (height - down) // 2
        return lambda image: self.resize(image.crop((left, top, left + across, top + down)))


class RandomRotation(_Geometric):
    """Turn the image anticlockwise by an angle from `degrees`: `(low, high)`, or plus or minus one number."""

    def __init__(
        self,
        degrees: float | Sequence[float],
        interpolation: int = InterpolationMode.NEAREST,
        expand: bool = False,
        center: tuple[float, float] | None = None,
        fill: Any = 0,
    ) -> None:
        self.degrees = augment.angle_range(degrees)
        self.interpolation, self.expand, self.center, self.fill = interpolation, expand, center, fill

    def plan(self, height: int, width: int) -> Callable[[Image], Image]:
        angle, blend = numpy_generator(None).uniform(*self.degrees), cast(Any, int(self.interpolation))
        return lambda image: image.rotate(
            angle, blend, self.expand, self.center, None, _colour(self.fill, image)
        )


class RandomHorizontalFlip(_Geometric):
    """Mirror the image left to right with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = p

    def plan(self, height: int, width: int) -> Callable[[Image], Image]:
        from PIL import ImageOps

        return ImageOps.mirror if numpy_generator(None).random() < self.p else lambda image: image


def _colour(fill: Any, image: Image) -> Any:
    """`fill` for each band. To Pillow, one number for an RGB image would mean red alone."""
    bands = np.resize(fill, len(image.getbands())).tolist()
    return tuple(bands) if len(bands) > 1 else bands[0]


def for_batches(transform: Any) -> augment.Step | None:
    """A step that does to a batch of uint8 images what `transform` does to each, or None if none is known.

    It is known for flips and plain crops, then `ToTensor`, then `Normalize`.
    """
    steps: list[augment.Step] = []
    is_tensor = False
    for each in transform.transforms if type(transform) is Compose else [transform]:
        if type(each) is ToTensor and not is_tensor:
            steps.append(augment.Normalize())
            is_tensor = True
        elif type(each) is Normalize and is_tensor:
            steps.append(augment.Normalize(each.mean, each.std))
        elif type(each) is RandomHorizontalFlip:
            steps.append(augment.Flip(each.p))
        elif type(each) is RandomCrop and _is_plain(each):
            steps.append(augment.Crop(each.size, int(np.max(each.padding or 0))))
        else:
            return None
    return augment.Pipeline(*steps) if is_tensor else None


def _is_plain(crop: RandomCrop) -> bool:
    pads_with_zeros = crop.padding_mode == "constant" and crop.fill == 0
    return pads_with_zeros and np.size(crop.padding or 0) == 1 and not crop.pad_if_needed
