"""torchvision's common transforms. They take one Pillow image, or a tensor (..., H, W) of any dtype.

As there, a subclass can override `forward`, or `get_params`, which makes the random choices.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import autograd as ag
from autograd.core.random import numpy_generator
from nn.data.augment import angle_range
from nn.data.collate import as_array
from nn.data.images import as_pair
from nn.data.transforms import basics, everyday, functional, jitter
from nn.data.transforms.everyday import *  # noqa: F403
from nn.data.transforms.everyday import WINDOW_ATTEMPTS, Sometimes
from nn.data.transforms.jitter import *  # noqa: F403
from nn.data.transforms.resampling import InterpolationMode
from nn.module import Module

if TYPE_CHECKING:
    from PIL.Image import Image

    from nn.data.transforms.basics import Fill, Picture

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
__all__ += everyday.__all__
__all__ += jitter.__all__

Window = tuple[int, int, int, int]  # top, left, height, width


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

    def __call__(self, image: Image | np.ndarray) -> ag.Tensor:
        return functional.to_tensor(image)


class ToPILImage(_Transform):
    """A tensor (C, H, W) or an array (H, W, C), in uint8 or in floats from 0 to 1, as a Pillow image."""

    mode: str | None = None

    def __init__(self, mode: str | None = None) -> None:
        self.mode = mode

    def __call__(self, image: ag.Tensor | np.ndarray) -> Image:
        return functional.to_pil_image(image, self.mode)


class Grayscale(Module):
    """The image in grey, with 1 channel or 3 equal ones."""

    __shown__ = ("num_output_channels",)

    def __init__(self, num_output_channels: int = 1) -> None:
        if num_output_channels not in (1, 3):
            raise ValueError(f"Grayscale gives 1 or 3 channels, not {num_output_channels}")
        self.num_output_channels = num_output_channels

    def forward(self, img: Picture) -> Picture:
        return functional.rgb_to_grayscale(img, self.num_output_channels)


class Normalize(Module):
    """`(tensor - mean) / std`, channel by channel, for a float tensor (..., C, H, W)."""

    __shown__ = ("mean", "std", "inplace")

    def __init__(self, mean: Any, std: Any, inplace: bool = False) -> None:
        if not np.all(as_array(std)):
            raise ValueError("Normalize: std must not be 0")
        self.mean, self.std, self.inplace = mean, std, inplace

    def forward(self, tensor: ag.Tensor) -> ag.Tensor:
        return functional.normalize(tensor, self.mean, self.std, self.inplace)


class Resize(Module):
    """Scale to `(height, width)` or, given one number, so that the short side has that length."""

    __shown__ = ("size", "interpolation", "max_size", "antialias")
    antialias: bool | None = True

    def __init__(
        self,
        size: int | Sequence[int],
        interpolation: int = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        basics.check_max_size(size, max_size)
        self.size, self.interpolation = size, InterpolationMode(interpolation)
        self.max_size, self.antialias = max_size, antialias

    def forward(self, img: Picture) -> Picture:
        return functional.resize(img, self.size, self.interpolation, self.max_size, self.antialias)


class CenterCrop(Module):
    """Cut out the middle. A smaller image is padded with zeros."""

    __shown__ = ("size",)

    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = as_pair(size)

    def forward(self, img: Picture) -> Picture:
        return functional.center_crop(img, self.size)


class RandomCrop(Module):
    """Cut out a window at random, after `padding`: one number, (sides, ends) or (left, top, right, bottom).

    `padding_mode` is "constant" (with `fill`), "edge", "reflect" or "symmetric".
    """

    __shown__ = ("size", "padding", "pad_if_needed", "fill", "padding_mode")

    def __init__(
        self,
        size: int | Sequence[int],
        padding: int | Sequence[int] | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        basics.check_padding(padding or 0, padding_mode)
        self.size, self.padding, self.pad_if_needed = as_pair(size), padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    @staticmethod
    def get_params(img: Picture, output_size: Sequence[int]) -> Window:
        """The top, left, height and width of a random window."""
        _, height, width = functional.get_dimensions(img)
        down, across = output_size
        if down > height or across > width:
            raise ValueError(f"RandomCrop: cannot cut {(down, across)} from an image of {(height, width)}")
        left, top = numpy_generator(None).integers([width - across + 1, height - down + 1]).tolist()
        return top, left, down, across

    def forward(self, img: Picture) -> Picture:
        if self.padding:
            img = functional.pad(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            down, across = np.subtract(self.size, functional.get_dimensions(img)[1:]).clip(0).tolist()
            img = functional.pad(img, (across, down), self.fill, self.padding_mode)
        return functional.crop(img, *self.get_params(img, self.size))


class RandomResizedCrop(Module):
    """Cut out a window at random, and stretch it to `size`.

    `scale` bounds the window's share of the area, and `ratio` its width over its height.
    """

    __shown__ = ("size", "scale", "ratio", "interpolation", "antialias")

    def __init__(
        self,
        size: int | Sequence[int],
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        interpolation: int = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        self.size, self.scale, self.ratio = as_pair(size), scale, ratio
        self.interpolation, self.antialias = InterpolationMode(interpolation), antialias

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "size" not in state:  # a pickle from 0.1.0, which kept these in a Resize
            resize = state.pop("resize")
            state.update(size=resize.size, interpolation=resize.interpolation, antialias=True)
        vars(self).update(state)

    @staticmethod
    def get_params(img: Picture, scale: Sequence[float], ratio: Sequence[float]) -> Window:
        """The top, left, height and width of a random window."""
        _, height, width = functional.get_dimensions(img)
        rng = numpy_generator(None)
        for _ in range(WINDOW_ATTEMPTS):
            area = height * width * rng.uniform(scale[0], scale[1])
            aspect = math.exp(rng.uniform(*np.log(ratio)))
            across, down = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
            if 0 < across <= width and 0 < down <= height:
                left, top = rng.integers([width - across + 1, height - down + 1]).tolist()
                return top, left, down, across
        # The largest central window of an allowed shape.
        across, down = min(width, round(height * max(ratio))), min(height, round(width / min(ratio)))
        return (height - down) // 2, (width - across) // 2, down, across

    def forward(self, img: Picture) -> Picture:
        window = self.get_params(img, self.scale, self.ratio)
        return functional.resized_crop(img, *window, self.size, self.interpolation, self.antialias)


class RandomRotation(Module):
    """Turn the image anticlockwise by an angle from `degrees`: `(low, high)`, or plus or minus one number."""

    __shown__ = ("degrees", "interpolation", "expand", "center", "fill")

    def __init__(
        self,
        degrees: float | Sequence[float],
        interpolation: int = InterpolationMode.NEAREST,
        expand: bool = False,
        center: tuple[float, float] | None = None,
        fill: Fill = 0,
    ) -> None:
        self.degrees, self.interpolation = angle_range(degrees), InterpolationMode(interpolation)
        self.expand, self.center, self.fill = expand, center, 0 if fill is None else fill

    @staticmethod
    def get_params(degrees: Sequence[float]) -> float:
        """A random angle between two."""
        return numpy_generator(None).uniform(degrees[0], degrees[1])

    def forward(self, img: Picture) -> Picture:
        angle = self.get_params(self.degrees)
        return functional.rotate(img, angle, self.interpolation, self.expand, self.center, self.fill)


class RandomHorizontalFlip(Sometimes):
    """Mirror the image left to right with probability `p`."""

    __act__ = staticmethod(basics.hflip)
