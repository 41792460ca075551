"""Transforms that change colours and sharpness at random, and the policies that draw from all changes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import autograd as ag
from autograd.core.random import numpy_generator
from nn.data.images import as_pair
from nn.data.transforms import basics, colour, warps
from nn.data.transforms.everyday import Range, Sometimes, uniform
from nn.data.transforms.resampling import InterpolationMode
from nn.module import Module

if TYPE_CHECKING:
    from nn.data.transforms.basics import Fill, Picture

__all__ = [
    "ColorJitter", "GaussianBlur", "RandAugment", "RandomAdjustSharpness", "RandomAutocontrast",
    "RandomEqualize", "RandomGrayscale", "RandomInvert", "RandomPosterize", "RandomSolarize",
    "TrivialAugmentWide",
]  # fmt: skip

_ADJUSTMENTS = colour.adjust_brightness, colour.adjust_contrast, colour.adjust_saturation, colour.adjust_hue


def _around(name: str, setting: Any, centre: float, bounds: Range) -> Range | None:
    """A range from two numbers, or from how far it reaches on each side. None if it is only the centre."""
    if np.size(setting) == 1:
        setting = max(centre - setting, bounds[0] if centre else -math.inf), centre + setting
    low, high = map(float, setting)
    if not bounds[0] <= low <= high <= bounds[1]:
        raise ValueError(f"ColorJitter: {name} must be a range within {bounds}, not {(low, high)}")
    return None if low == high == centre else (low, high)


class ColorJitter(Module):
    """Change four qualities by random amounts, in a random order. Each is a range, or how far it reaches."""

    __shown__ = ("brightness", "contrast", "saturation", "hue")

    def __init__(
        self,
        brightness: float | Range = 0,
        contrast: float | Range = 0,
        saturation: float | Range = 0,
        hue: float | Range = 0,
    ) -> None:
        self.brightness = _around("brightness", brightness, 1, (0, math.inf))
        self.contrast = _around("contrast", contrast, 1, (0, math.inf))
        self.saturation = _around("saturation", saturation, 1, (0, math.inf))
        self.hue = _around("hue", hue, 0, (-0.5, 0.5))

    @staticmethod
    def get_params(
        brightness: Range | None, contrast: Range | None, saturation: Range | None, hue: Range | None
    ) -> tuple[Any, ...]:
        """A random order of the four, and then each one's factor or None."""
        return ag.randperm(4), *[
            bounds and uniform(bounds) for bounds in (brightness, contrast, saturation, hue)
        ]

    def forward(self, img: Picture) -> Picture:
        order, *factors = self.get_params(self.brightness, self.contrast, self.saturation, self.hue)
        img = img.clone() if isinstance(img, ag.Tensor) else img
        for i in map(int, order):
            img = img if factors[i] is None else _ADJUSTMENTS[i](img, factors[i])
        return img


class GaussianBlur(Module):
    """Blur with a kernel of odd (width, height), and a `sigma` that is drawn from a range."""

    __shown__ = ("kernel_size", "sigma")

    def __init__(self, kernel_size: int | Sequence[int], sigma: float | Range = (0.1, 2.0)) -> None:
        self.kernel_size, self.sigma = as_pair(kernel_size), tuple(np.resize(sigma, 2).tolist())
        if not all(size % 2 for size in self.kernel_size) or not 0 < self.sigma[0] <= self.sigma[1]:
            raise ValueError(
                f"GaussianBlur needs odd sizes and sigmas above 0, not {kernel_size} and {sigma}"
            )

    @staticmethod
    def get_params(sigma_min: float, sigma_max: float) -> float:
        """A random sigma."""
        return uniform((sigma_min, sigma_max))

    def forward(self, img: Picture) -> Picture:
        return colour.gaussian_blur(img, self.kernel_size, self.get_params(*self.sigma))


class RandomGrayscale(Sometimes):
    """With probability `p`, the image in grey. It keeps its number of channels."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p)

    def __act__(self, img: Picture) -> Picture:
        return basics.rgb_to_grayscale(img, basics.get_dimensions(img)[0])


class RandomInvert(Sometimes):
    """With probability `p`, the negative."""

    __act__ = staticmethod(colour.invert)


class RandomAutocontrast(Sometimes):
    """With probability `p`, stretch each channel from black to white."""

    __act__ = staticmethod(colour.autocontrast)


class RandomEqualize(Sometimes):
    """With probability `p`, make all levels about equally common."""

    __act__ = staticmethod(colour.equalize)


class RandomPosterize(Sometimes):
    """With probability `p`, keep only the highest `bits` bits."""

    def __init__(self, bits: int, p: float = 0.5) -> None:
        super().__init__(p)
        self.bits = bits

    def __act__(self, img: Picture) -> Picture:
        return colour.posterize(img, self.bits)


class RandomSolarize(Sometimes):
    """With probability `p`, invert the values from `threshold` up."""

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.threshold = threshold

    def __act__(self, img: Picture) -> Picture:
        return colour.solarize(img, self.threshold)


class RandomAdjustSharpness(Sometimes):
    """With probability `p`, blur (below 1) or sharpen (above 1)."""

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.sharpness_factor = sharpness_factor

    def __act__(self, img: Picture) -> Picture:
        return colour.adjust_sharpness(img, self.sharpness_factor)


class _Policy(Module):
    """Draws one of fourteen changes. The attributes say how far each goes at full strength."""

    __shear__: float
    __degrees__: float
    __factor__: float
    __dropped_bits__: int

    def __init__(self, num_magnitude_bins: int = 31, interpolation: int = 0, fill: Fill = None) -> None:
        self.num_magnitude_bins, self.fill = num_magnitude_bins, fill
        self.interpolation = InterpolationMode(interpolation)

    def __farthest__(self, side: int) -> float:
        raise NotImplementedError

    def __changes__(self, img: Picture, strength: float, sign: int) -> list[Callable[[], Picture]]:
        _, height, width = basics.get_dimensions(img)
        signed, look = sign * strength, (self.interpolation, self.fill)
        slant, factor = math.degrees(math.atan(signed * self.__shear__)), 1 + signed * self.__factor__
        return [
            lambda: img.clone() if isinstance(img, ag.Tensor) else img,
            lambda: warps.affine(img, 0, (0, 0), 1, (slant, 0), *look, center=(0, 0)),
            lambda: warps.affine(img, 0, (0, 0), 1, (0, slant), *look, center=(0, 0)),
            lambda: warps.affine(img, 0, (int(signed * self.__farthest__(width)), 0), 1, 0, *look),
            lambda: warps.affine(img, 0, (0, int(signed * self.__farthest__(height))), 1, 0, *look),
            lambda: basics.rotate(img, signed * self.__degrees__, self.interpolation, fill=self.fill),
            lambda: colour.adjust_brightness(img, factor),
            lambda: colour.adjust_saturation(img, factor),
            lambda: colour.adjust_contrast(img, factor),
            lambda: colour.adjust_sharpness(img, factor),
            lambda: colour.posterize(img, 8 - round(strength * self.__dropped_bits__)),
            lambda: colour.solarize(img, 255 * (1 - strength)),
            lambda: colour.autocontrast(img),
            lambda: colour.equalize(img),
        ]

    def __changed__(self, img: Picture, magnitude: int) -> Picture:
        rng = numpy_generator(None)
        changes = self.__changes__(img, magnitude / (self.num_magnitude_bins - 1), int(rng.choice([-1, 1])))
        return changes[rng.integers(len(changes))]()


class RandAugment(_Policy):
    """`num_ops` random changes of a Pillow image or bytes, all of one strength (Cubuk et al. 2020)."""

    __shown__ = ("num_ops", "magnitude", "num_magnitude_bins")
    __shear__, __degrees__, __factor__, __dropped_bits__ = 0.3, 30, 0.9, 4

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: int = InterpolationMode.NEAREST,
        fill: Fill = None,
    ) -> None:
        if not 0 <= magnitude < num_magnitude_bins:
            raise ValueError(f"RandAugment: magnitude must be below {num_magnitude_bins}, not {magnitude}")
        super().__init__(num_magnitude_bins, interpolation, fill)
        self.num_ops, self.magnitude = num_ops, magnitude

    def __farthest__(self, side: int) -> float:
        return side * 150 / 331

    def forward(self, img: Picture) -> Picture:
        for _ in range(self.num_ops):
            img = self.__changed__(img, self.magnitude)
        return img


class TrivialAugmentWide(_Policy):
    """One random change of a Pillow image or bytes, of a random strength (Müller and Hutter 2021)."""

    __shown__ = ("num_magnitude_bins",)
    __shear__, __degrees__, __factor__, __dropped_bits__ = 0.99, 135, 0.99, 6

    def __farthest__(self, side: int) -> float:
        return 32

    def forward(self, img: Picture) -> Picture:
        return self.__changed__(img, int(numpy_generator(None).integers(self.num_magnitude_bins)))
