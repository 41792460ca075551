"""Image files, and the conversions between Pillow's images and arrays of shape (C, H, W)."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nn.data.depth import Depth

if TYPE_CHECKING:
    from PIL.Image import Image

# With formats that Pillow may not read, so that such a file is reported instead of passed over.
EXTENSIONS = (
    *(".apng", ".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".jxl"),
    *(".mpo", ".pbm", ".pcx", ".pgm", ".png", ".pnm", ".ppm", ".qoi", ".tga", ".tif", ".tiff", ".webp"),
)
EXIF_ORIENTATION = 0x0112
NEARLY_WHITE = NEARLY_OPAQUE = 240


def as_pair(size: int | Sequence[int]) -> tuple[int, int]:
    """`(height, width)` from one number or two."""
    sides = np.ravel(size)
    if len(sides) not in (1, 2) or sides.min() < 1:
        raise ValueError(f"a size is one or two positive numbers, not {size!r}")
    return int(sides[0]), int(sides[-1])


def as_fill(fill: Any, dtype: np.dtype) -> np.ndarray:
    """`fill` in the dtype of the pixels that it will lie beside, if that can hold it."""
    values = np.asarray(fill)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        if not all(limits.min <= value <= limits.max for value in values.ravel().tolist()):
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
    image, depth = open_with_depth(path)
    refuse_dim(path, depth)
    return image


def read_image(
    path: str | os.PathLike, size: tuple[int, int] | None = None, grey: bool = False
) -> np.ndarray:
    """The picture in a file as uint8 (3, H, W), or (1, H, W) if `grey`; stretched to `size` if given.

    EXIF rotation is applied, 16-bit and float pixels are scaled to bytes, and transparent parts are put on
    white. Where that would lose the picture, it is an error.
    """
    image, depth = open_with_depth(path, size)
    refuse_dim(path, depth)
    return to_planes(image.convert("L") if grey else image)


def open_with_depth(
    path: str | os.PathLike, size: tuple[int, int] | None = None
) -> tuple[Image, Depth | None]:
    """The picture as viewed, however dim, and its scale if the file has more than 8 bits to a pixel."""
    from PIL import Image

    with _opened(path) as file:
        if size:
            file.draft(None, (2 * max(size),) * 2)  # a JPEG decodes far faster at a fraction of its size
        _refuse_stack(file)
        image, depth = _in_bytes(file)
        image = _on_white(image)
    return image.resize(size[::-1], Image.Resampling.BILINEAR) if size else image, depth


def refuse_dim(path: str | os.PathLike, depth: Depth | None) -> None:
    """Raise if the scale of this file would make it nearly black."""
    if depth and depth.is_dim:
        raise ValueError(f"cannot read the image {path}: {depth.why_dim()}")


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


def _refuse_stack(file: Image) -> None:
    """A TIFF may hold one picture and its thumbnails, or the planes or channels of a scan."""
    if file.format == "TIFF" and getattr(file, "is_animated", False):
        first = file.size
        file.seek(1)
        if file.size == first:
            raise ValueError("it is a stack of several pages: save the one that counts, or a file for each")
        file.seek(0)


def _in_bytes(file: Image) -> tuple[Image, Depth | None]:
    """The upright picture with 8 bits to a channel, and the scale that it had."""
    from PIL import Image, ImageOps

    # Of 16-bit colour, Pillow keeps the high bytes. Only the decoder's settings tell, until it has run.
    was_deep = any(re.search(";16[BLN]", str(tile[3])) for tile in getattr(file, "tile", ()))
    file.getexif()
    file.info.pop("exif", None)  # or the next call writes the tags back, and fails on a camera's odd ones
    ImageOps.exif_transpose(file, in_place=True)
    if file.mode[0] in "IF":  # Pillow's own conversion would clip these at 255
        pixels = np.asarray(file, np.float32)
        depth = Depth.of(float(pixels.min()), float(pixels.max()), is_float=file.mode == "F")
        return Image.fromarray(np.rint(np.clip(pixels / depth.white, 0, 1) * 255).astype(np.uint8)), depth
    if was_deep:
        return file, Depth(65535, 256 * int(np.max(np.asarray(file.convert("RGB")))) + 255)
    return file, None


def _on_white(image: Image) -> Image:
    """In RGB, with white behind the transparent parts."""
    from PIL import Image

    if not image.has_transparency_data:
        return image.convert("RGB")
    image = image.convert("RGBA")
    pixels = np.asarray(image)
    colours, opacity = pixels[..., :3], pixels[..., 3]
    faintest, firmest = int(opacity.min()), int(opacity.max())
    if firmest == 0 and np.ptp(colours, axis=(0, 1)).any():
        raise ValueError("it is wholly transparent, yet holds a picture: save it without transparency")
    if faintest < firmest / 2 and colours[opacity >= firmest * NEARLY_OPAQUE / 255].min() >= NEARLY_WHITE:
        raise ValueError(
            "it is white on a transparent ground, and would vanish on white: give it a background"
        )
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
