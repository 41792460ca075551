"""Changing an image's colours and sharpness, as `torchvision.transforms.functional` does.

Pillow does the work on its own images. A tensor is (..., C, H, W), from 0 to 1 or over its integer range.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import autograd as ag
import nn.functional as F
from autograd import Tensor
from autograd.core.dtypes import as_dtype
from nn.data.transforms import basics
from nn.data.transforms.resampling import as_floats, in_dtype

if TYPE_CHECKING:
    from nn.data.transforms.basics import Picture

__all__ = [
    "adjust_brightness", "adjust_contrast", "adjust_gamma", "adjust_hue", "adjust_saturation",
    "adjust_sharpness", "autocontrast", "convert_image_dtype", "equalize", "gaussian_blur", "invert",
    "posterize", "solarize",
]  # fmt: skip


def _white(dtype: np.dtype) -> int:
    return np.iinfo(dtype).max if dtype.kind in "iu" else 1


def _is_tensor(img: Picture, needs_bytes: str = "") -> bool:
    channels = basics.get_dimensions(img)[0]
    if not isinstance(img, Tensor):
        return False
    if img.ndim < 3 or channels not in (1, 3):
        raise ValueError(f"colours are those of a tensor of shape (..., 1 or 3, H, W), not {img.shape}")
    if needs_bytes and img.dtype != ag.uint8:
        raise TypeError(f"{needs_bytes} takes uint8, not {img.dtype}: put it before ToTensor")
    return True


def _pillow_op(name: str, img: Any, *settings: Any) -> Any:
    from PIL import ImageOps

    return getattr(ImageOps, name)(img, *settings)


def convert_image_dtype(image: Tensor, dtype: Any = ag.float32) -> Tensor:
    """The image in another dtype, with white still white."""
    if not isinstance(image, Tensor):
        raise TypeError(f"convert_image_dtype takes a tensor, not {type(image).__name__}")
    dtype = as_dtype(dtype)
    old, new = _white(image.dtype), _white(dtype)
    if dtype.kind == "f":
        return image.to(dtype) / old
    if image.is_floating_point():
        if dtype.itemsize >= image.dtype.itemsize:
            raise RuntimeError(f"{image.dtype} has too few digits to fill the range of {dtype}")
        return (image * (new + 1 - 1e-3)).to(dtype)
    if old > new:
        return (image // ((old + 1) // (new + 1))).to(dtype)
    return image.to(dtype) * ((new + 1) // (old + 1))


def _enhanced(img: Any, what: str, factor: float, without: Any) -> Picture:
    """Blend with `without(img)`, which has none of some quality: 0 gives that, and 1 the image."""
    if not factor >= 0:
        raise ValueError(f"the factor for {what.lower()} must be at least 0, not {factor}")
    if not _is_tensor(img):
        from PIL import ImageEnhance

        return getattr(ImageEnhance, what)(img).enhance(factor)
    factor = float(factor)
    return (factor * img + (1 - factor) * without(img)).clamp(0, _white(img.dtype)).to(img.dtype)


def adjust_brightness(img: Picture, brightness_factor: float) -> Picture:
    """0 gives black, 1 the image, and more a brighter one."""
    return _enhanced(img, "Brightness", brightness_factor, lambda img: 0)


def adjust_contrast(img: Picture, contrast_factor: float) -> Picture:
    """0 gives an even grey, 1 the image, and more a harder one."""

    def mean(img: Any) -> Tensor:
        grey: Any = basics.rgb_to_grayscale(img)
        return (grey if grey.is_floating_point() else grey.float()).mean((-3, -2, -1), keepdim=True)

    return _enhanced(img, "Contrast", contrast_factor, mean)


def adjust_saturation(img: Picture, saturation_factor: float) -> Picture:
    """0 gives the image in grey, 1 the image, and more a gaudier one."""
    if _is_tensor(img) and basics.get_dimensions(img)[0] == 1:
        saturation_factor = min(saturation_factor, 0)  # it is grey already, and must not be rounded
    return _enhanced(img, "Color", saturation_factor, basics.rgb_to_grayscale)


def adjust_sharpness(img: Picture, sharpness_factor: float) -> Picture:
    """0 gives a blurred image, 1 the image, and more a sharper one. The outermost pixels stay."""

    def blurred(img: Tensor) -> Tensor:
        result, weights = img.clone(), np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13
        if min(img.shape[-2:]) > 2:
            result[..., 1:-1, 1:-1] = in_dtype(_filtered(as_floats(img), weights), img.dtype)
        return result

    return _enhanced(img, "Sharpness", sharpness_factor, blurred)


def _filtered(pixels: Tensor, weights: np.ndarray) -> Tensor:
    planes = F.conv2d(pixels.reshape(-1, 1, *pixels.shape[-2:]), ag.tensor(weights[None, None], pixels.dtype))
    return planes.reshape(*pixels.shape[:-2], *planes.shape[-2:])


def adjust_hue(img: Any, hue_factor: float) -> Picture:
    """Turn every colour by this share of the colour wheel, from -0.5 to 0.5."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"hue_factor must be from -0.5 to 0.5, not {hue_factor}")
    if basics.get_dimensions(img)[0] == 1:
        return img.clone() if isinstance(img, Tensor) else img
    if not _is_tensor(img):
        turned = [(hue + int(hue_factor * 255)) % 256 for hue in range(256)]
        return img.convert("HSV").point([*turned, *range(256), *range(256)]).convert(img.mode)
    pixels = img if img.is_floating_point() else convert_image_dtype(img)
    (red, green, blue), top = pixels.split(1, -3), pixels.amax(-3, keepdim=True)
    spread = top - pixels.amin(-3, keepdim=True)
    unit = ag.where(spread == 0, 1, spread)
    beyond_red = ag.where(top == green, 2 + (blue - red) / unit, 4 + (red - green) / unit)
    sixths = ag.where(top == red, (green - blue) / unit, beyond_red) + 6 * hue_factor
    # Each channel is a trapezium over the wheel, a third of a turn from the next.
    places = (sixths + ag.tensor([5, 3, 1], pixels.dtype).reshape(3, 1, 1)) % 6
    return convert_image_dtype(top - spread * ag.minimum(places, 4 - places).clamp(0, 1), img.dtype)


def adjust_gamma(img: Any, gamma: float, gain: float = 1) -> Picture:
    """`gain * brightness ** gamma`, for a brightness from 0 to 1."""
    if not gamma >= 0:
        raise ValueError(f"gamma must be at least 0, not {gamma}")
    if not _is_tensor(img):
        table = [int((256 - 1e-3) * gain * (level / 255) ** gamma) for level in range(256)]
        return img.convert("RGB").point(table * 3).convert(img.mode)
    pixels = img if img.is_floating_point() else convert_image_dtype(img)
    return convert_image_dtype((gain * pixels**gamma).clamp(0, 1), img.dtype)


def invert(img: Any) -> Picture:
    """The negative."""
    return _white(img.dtype) - img if _is_tensor(img) else _pillow_op("invert", img)


def solarize(img: Any, threshold: float) -> Picture:
    """Invert the values from `threshold` up."""
    if not _is_tensor(img):
        return _pillow_op("solarize", img, threshold)
    if threshold > _white(img.dtype):
        raise ValueError(f"solarize: the threshold {threshold} is beyond the white of {img.dtype}")
    return ag.where(img >= threshold, invert(img), img)


def posterize(img: Any, bits: int) -> Picture:
    """Keep the highest `bits` bits of each byte."""
    if not 0 <= bits <= 8:
        raise ValueError(f"posterize keeps 0 to 8 bits, not {bits}")
    return (
        img & (256 - 2 ** (8 - bits)) if _is_tensor(img, "posterize") else _pillow_op("posterize", img, bits)
    )


def autocontrast(img: Any) -> Picture:
    """Stretch each channel from black to white."""
    if not _is_tensor(img):
        return _pillow_op("autocontrast", img)
    pixels, white = img if img.is_floating_point() else img.float(), _white(img.dtype)
    low, high = pixels.amin((-2, -1), keepdim=True), pixels.amax((-2, -1), keepdim=True)
    stretched = (pixels - low) * (ag.where(high > low, high - low, 1).reciprocal() * white)
    return ag.where(high > low, stretched, pixels).clamp(0, white).to(img.dtype)


def equalize(img: Any) -> Picture:
    """Spread each channel's bytes so that all levels are about equally common."""
    if not _is_tensor(img, "equalize"):
        return _pillow_op("equalize", img)
    planes = [_pillow_op("equalize", basics.to_pil_image(x)) for x in img.reshape(-1, *img.shape[-2:])]
    return ag.tensor(np.stack(planes)).reshape(img.shape)


def gaussian_blur(
    img: Any, kernel_size: int | Sequence[int], sigma: float | Sequence[float] | None = None
) -> Picture:
    """Blur with a kernel of odd (width, height). By default `sigma` follows from the size."""
    sizes = np.resize(kernel_size, 2)
    sigmas = 0.15 * sizes + 0.35 if sigma is None else np.resize(sigma, 2)
    if np.any(sizes % 2 != 1) or np.any(sizes < 1) or not np.all(sigmas > 0):
        raise ValueError(f"a blur needs odd sizes and sigmas above 0, not {kernel_size} and {sigma}")
    if not isinstance(img, Tensor):
        blurred = gaussian_blur(basics.pil_to_tensor(img), kernel_size, sigma)
        return basics.to_pil_image(blurred, img.mode)  # type: ignore[arg-type]
    bells = [np.exp(-0.5 * ((np.arange(n) - n // 2) / s) ** 2) for n, s in zip(sizes, sigmas, strict=True)]
    pixels: Any = basics.pad(as_floats(img), (sizes // 2).tolist(), padding_mode="reflect")
    across, down = (bell / bell.sum() for bell in bells)
    return in_dtype(_filtered(_filtered(pixels, across[None]), down[:, None]), img.dtype)
