"""Image files, and the conversions between Pillow's images and arrays of shape (C, H, W)."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from PIL.Image import Image

# With formats that Pillow may not read, so that such a file is reported instead of passed over.
EXTENSIONS = (
    *(".apng", ".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".jxl"),
    *(".mpo", ".pbm", ".pcx", ".pgm", ".png", ".pnm", ".ppm", ".qoi", ".tga", ".tif", ".tiff", ".webp"),
)
EXIF_ORIENTATION = 0x0112


def as_pair(size: int | Sequence[int]) -> tuple[int, int]:
    """`(height, width)` from one number or two."""
    sides = np.ravel(size)
    if len(sides) not in (1, 2) or sides.min() < 1:
        raise ValueError(f"a size is one or two positive numbers, not {size!r}")
    return int(sides[0]), int(sides[-1])


def as_fill(fill: Any, dtype: np.dtype) -> np.ndarray:
    """`fill` in the dtype of the pixels that it will lie beside, if that can hold it."""
    values = np.asarray(fill)
    if dtype.kind in "iu" and not np.iinfo(dtype).min <= values.min() <= values.max() <= np.iinfo(dtype).max:
        raise ValueError(f"a fill of {values.squeeze().tolist()} does not fit pixels of {dtype}")
    return values.astype(dtype)


def to_unit_range(pixels: np.ndarray) -> np.ndarray:
    """A float32 copy, in which uint8's 0..255 has become 0..1."""
    floats = pixels.astype(np.float32)
    if pixels.dtype == np.uint8:
        floats /= 255
    return floats


def to_planes(image: Any) -> np.ndarray:
    """A new array (C, H, W) from a Pillow image, or from an array (H, W) or (H, W, C)."""
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3):
        raise ValueError(f"an image is an array of shape (H, W) or (H, W, C), not {pixels.shape}")
    return np.atleast_3d(pixels).transpose(2, 0, 1).astype(pixels.dtype.newbyteorder("="), order="C")


def from_planes(planes: np.ndarray) -> Image:
    """A Pillow image from an array (C, H, W)."""
    from PIL import Image

    return Image.fromarray(planes[0] if len(planes) == 1 else planes.transpose(1, 2, 0))


def resize_batch(images: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Images (N, C, H, W) in uint8 or float32, stretched bilinearly to `size`."""
    from PIL import Image

    if images.shape[2:] == size:
        return images
    resized = np.empty((*images.shape[:2], *size), images.dtype)
    for plane in np.ndindex(images.shape[:2]):
        resized[plane] = Image.fromarray(images[plane]).resize(size[::-1], Image.Resampling.BILINEAR)
    return resized


def open_image(path: str | os.PathLike) -> Image:
    """The picture in a file as a viewer shows it: upright, in 8-bit RGB, transparent parts on white."""
    with _opened(path) as image:
        return _as_viewed(image)


def read_image(
    path: str | os.PathLike, size: tuple[int, int] | None = None, grey: bool = False
) -> np.ndarray:
    """The picture in a file as uint8 (3, H, W), or (1, H, W) if `grey`; stretched to `size` if given.

    EXIF rotation is applied, 16-bit pixels are scaled down, and transparent parts are put on white.
    """
    from PIL import Image

    with _opened(path) as file:
        if size:
            file.draft(None, (2 * max(size),) * 2)  # a JPEG decodes far faster at a fraction of its size
        image = _as_viewed(file)
    if size:
        image = image.resize(size[::-1], Image.Resampling.BILINEAR)
    return to_planes(image.convert("L") if grey else image)


def image_size(path: str | os.PathLike) -> tuple[int, int]:
    """The height and width of the upright picture in a file."""
    with _opened(path) as image:
        on_its_side = image.getexif().get(EXIF_ORIENTATION) in (5, 6, 7, 8)
        # Pillow reports a TIFF's size with the rotation already applied.
        return image.size if on_its_side and image.format != "TIFF" else (image.height, image.width)


@contextlib.contextmanager
def _opened(path: str | os.PathLike) -> Iterator[Image]:
    from PIL import Image

    try:
        # Given a path, Pillow maps the file into memory, which garbles a rotated TIFF.
        with open(path, "rb") as file, Image.open(file) as image:
            yield image
    except Image.UnidentifiedImageError:
        raise ValueError(f"cannot read the image {path}: it is damaged, or in an unknown format") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read the image {path}: {getattr(error, 'strerror', 0) or error}") from error


def _as_viewed(image: Image) -> Image:
    from PIL import Image, ImageOps

    image.getexif()
    image.info.pop("exif", None)  # or the next call writes the tags back, and fails on a camera's odd ones
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode[0] in "IF":  # Pillow's own conversion would clip these at 255
        pixels = np.nan_to_num(np.asarray(image, np.float32))
        white = 65535 if image.mode != "F" else 1 if pixels.max() <= 1 else 255
        image = Image.fromarray(np.rint(np.clip(pixels / white, 0, 1) * 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
