"""Transforms that flip, warp, erase, convert, or choose among other transforms."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import autograd as ag
from autograd.core.random import numpy_generator
from nn.data.augment import angle_range
from nn.data.images import as_pair
from nn.data.transforms import basics, colour, warps
from nn.data.transforms.resampling import InterpolationMode
from nn.module import Module

if TYPE_CHECKING:
    from nn.data.transforms.basics import Fill, Picture

__all__ = [
    "ConvertImageDtype", "FiveCrop", "PILToTensor", "Pad", "RandomAffine", "RandomApply", "RandomChoice",
    "RandomErasing", "RandomOrder", "RandomPerspective", "RandomVerticalFlip", "TenCrop",
]  # fmt: skip

Range = tuple[float, float]
WINDOW_ATTEMPTS = 10


def uniform(bounds: Sequence[float]) -> float:
    """A random number between two."""
    return float(numpy_generator(None).uniform(bounds[0], bounds[1]))


class Sometimes(Module):
    """The base of the transforms that act with probability `p`."""

    __shown__: tuple[str, ...] = ("p",)

    def __init__(self, p: float = 0.5) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"{type(self).__name__}: p must be from 0 to 1, not {p}")
        self.p = p

    def __act__(self, img: Any) -> Any:
        raise NotImplementedError

    def forward(self, img: Any) -> Any:
        if numpy_generator(None).random() < self.p:
            return self.__act__(img)
        # A copy either way, or an in-place step after this one would write to the data set.
        return img.clone() if isinstance(img, ag.Tensor) else img


class RandomVerticalFlip(Sometimes):
    """Mirror the image top to bottom with probability `p`."""

    __act__ = staticmethod(basics.vflip)


def _in_turn(transforms: Any, img: Any) -> Any:
    for transform in transforms:
        img = transform(img)
    return img


class RandomApply(Sometimes):
    """All of `transforms` with probability `p`, and else none."""

    def __init__(self, transforms: Sequence[Callable], p: float = 0.5) -> None:
        super().__init__(p)
        self.transforms = transforms

    def __act__(self, img: Any) -> Any:
        return _in_turn(self.transforms, img)


class RandomOrder(Module):
    """All of `transforms`, in a random order."""

    def __init__(self, transforms: Sequence[Callable]) -> None:
        self.transforms = transforms

    def forward(self, img: Any) -> Any:
        return _in_turn(
            [self.transforms[i] for i in numpy_generator(None).permutation(len(self.transforms))], img
        )


class RandomChoice(Module):
    """One of `transforms`, chosen evenly or in proportion to `p`."""

    def __init__(self, transforms: Sequence[Callable], p: Sequence[float] | None = None) -> None:
        self.transforms, self.p = transforms, p

    def forward(self, *inputs: Any) -> Any:
        chances = None if self.p is None else np.divide(self.p, sum(self.p))
        return self.transforms[numpy_generator(None).choice(len(self.transforms), p=chances)](*inputs)


class PILToTensor(Module):
    """A Pillow image as a tensor (C, H, W) of its own dtype, unscaled."""

    def forward(self, pic: Any) -> ag.Tensor:
        return basics.pil_to_tensor(pic)


class ConvertImageDtype(Module):
    """A tensor in another dtype, with white still white."""

    __shown__ = ("dtype",)

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype

    def forward(self, image: ag.Tensor) -> ag.Tensor:
        return colour.convert_image_dtype(image, self.dtype)


class Pad(Module):
    """Add a border: one number, (sides, ends) or (left, top, right, bottom)."""

    __shown__ = ("padding", "fill", "padding_mode")

    def __init__(self, padding: int | Sequence[int], fill: Fill = 0, padding_mode: str = "constant") -> None:
        basics.check_padding(padding, padding_mode)
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def forward(self, img: Picture) -> Picture:
        return basics.pad(img, self.padding, self.fill, self.padding_mode)


class FiveCrop(Module):
    """The four corners and the middle, as a tuple."""

    __shown__ = ("size",)

    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = as_pair(size)

    def forward(self, img: Picture) -> tuple[Picture, ...]:
        return basics.five_crop(img, self.size)


class TenCrop(Module):
    """`FiveCrop` of the image, and of its mirror image."""

    __shown__ = ("size", "vertical_flip")

    def __init__(self, size: int | Sequence[int], vertical_flip: bool = False) -> None:
        self.size, self.vertical_flip = as_pair(size), vertical_flip

    def forward(self, img: Picture) -> tuple[Picture, ...]:
        return basics.ten_crop(img, self.size, self.vertical_flip)


class RandomAffine(Module):
    """Turn, move, scale and shear at random.

    `translate` is the most to move, as shares of the width and the height. `shear` bounds the degrees along
    x, and with four numbers along y too.
    """

    __shown__ = ("degrees", "translate", "scale", "shear", "interpolation", "fill", "center")

    def __init__(
        self,
        degrees: float | Sequence[float],
        translate: Range | None = None,
        scale: Range | None = None,
        shear: float | Sequence[float] | None = None,
        interpolation: int = InterpolationMode.NEAREST,
        fill: Fill = 0,
        center: Sequence[float] | None = None,
    ) -> None:
        if translate is not None and not all(0 <= share <= 1 for share in translate):
            raise ValueError(f"RandomAffine: translate is two shares from 0 to 1, not {translate}")
        if scale is not None and min(scale) <= 0:
            raise ValueError(f"RandomAffine: the scales must be above 0, not {scale}")
        self.degrees, self.translate, self.scale = angle_range(degrees), translate, scale
        self.shear: Any = shear if shear is None or np.size(shear) == 4 else angle_range(shear)
        self.interpolation, self.fill, self.center = InterpolationMode(interpolation), fill or 0, center

    @staticmethod
    def get_params(
        degrees: Sequence[float],
        translate: Sequence[float] | None,
        scale_ranges: Sequence[float] | None,
        shears: Sequence[float] | None,
        img_size: Sequence[int],
    ) -> tuple[float, tuple[int, ...], float, Range]:
        """A random angle, move, scale and shear, for an image of this (width, height)."""
        farthest = np.multiply((0, 0) if translate is None else translate, img_size)
        move, slants = (
            tuple(round(uniform((-most, most))) for most in farthest),
            [*(shears or ()), 0, 0, 0, 0],
        )
        return uniform(degrees), move, uniform(scale_ranges or (1, 1)), (uniform(slants), uniform(slants[2:]))

    def forward(self, img: Picture) -> Picture:
        size = basics.get_dimensions(img)[:0:-1]
        choices = self.get_params(self.degrees, self.translate, self.scale, self.shear, size)
        return warps.affine(img, *choices, self.interpolation, self.fill, self.center)


class RandomPerspective(Sometimes):
    """With probability `p`, pull each corner inwards by up to `distortion_scale` of the way to the middle."""

    __shown__ = ("distortion_scale", "p")

    def __init__(
        self,
        distortion_scale: float = 0.5,
        p: float = 0.5,
        interpolation: int = InterpolationMode.BILINEAR,
        fill: Fill = 0,
    ) -> None:
        super().__init__(p)
        self.distortion_scale, self.interpolation = distortion_scale, InterpolationMode(interpolation)
        self.fill = fill or 0

    @staticmethod
    def get_params(
        width: int, height: int, distortion_scale: float
    ) -> tuple[list[list[int]], list[list[int]]]:
        """The four corners, clockwise from the top left, and where they go."""
        sides = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        corners = sides * [width - 1, height - 1]
        farthest = [int(distortion_scale * (side // 2)) for side in (width, height)]
        pulls = numpy_generator(None).integers(0, farthest, (4, 2), endpoint=True)
        return corners.tolist(), (corners + pulls * (1 - 2 * sides)).tolist()

    def __act__(self, img: Picture) -> Picture:
        _, height, width = basics.get_dimensions(img)
        points = self.get_params(width, height, self.distortion_scale)
        return warps.perspective(img, *points, self.interpolation, self.fill)


class RandomErasing(Sometimes):
    """With probability `p`, overwrite a window of a tensor (Zhong et al. 2020).

    `scale` bounds its share of the area, and `ratio` its height over its width. `value` is a number, one for
    each channel, or "random" for normal noise.
    """

    __shown__ = ("p", "scale", "ratio", "value", "inplace")

    def __init__(
        self,
        p: float = 0.5,
        scale: Range = (0.02, 0.33),
        ratio: Range = (0.3, 3.3),
        value: float | str | Sequence[float] = 0,
        inplace: bool = False,
    ) -> None:
        super().__init__(p)
        if isinstance(value, str) and value != "random":
            raise ValueError(f'RandomErasing: value is numbers or "random", not {value!r}')
        self.scale, self.ratio, self.value, self.inplace = scale, ratio, value, inplace

    @staticmethod
    def get_params(
        img: ag.Tensor, scale: Range, ratio: Range, value: Sequence[float] | None = None
    ) -> tuple[int, int, int, int, ag.Tensor]:
        """The top, left, height and width of a random window, and what to write there."""
        channels, height, width = basics.get_dimensions(img)
        for _ in range(WINDOW_ATTEMPTS):
            area, aspect = height * width * uniform(scale), math.exp(uniform(np.log(ratio).tolist()))
            down, across = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
            if down < height and across < width:
                top, left = numpy_generator(None).integers([height - down + 1, width - across + 1]).tolist()
                fill = ag.randn(channels, down, across) if value is None else ag.tensor(value)[:, None, None]
                return top, left, down, across, fill
        return 0, 0, height, width, img

    def __act__(self, img: ag.Tensor) -> ag.Tensor:
        value = None if isinstance(self.value, str) else np.ravel(self.value).tolist()
        return basics.erase(img, *self.get_params(img, self.scale, self.ratio, value), self.inplace)
