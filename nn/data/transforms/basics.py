"""Converting, cropping, padding, flipping, resizing and rotating an image. `functional` exports these."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

import autograd as ag
from nn.data.collate import as_array
from nn.data.images import as_fill, as_pair, from_planes, to_planes
from nn.data.transforms import resampling
from nn.data.transforms.resampling import InterpolationMode

if TYPE_CHECKING:
    from PIL.Image import Image

    Picture: TypeAlias = Image | ag.Tensor

__all__ = [
    "center_crop",
    "crop",
    "erase",
    "five_crop",
    "get_dimensions",
    "get_image_size",
    "hflip",
    "normalize",
    "pad",
    "pil_to_tensor",
    "resize",
    "resized_crop",
    "rgb_to_grayscale",
    "rotate",
    "ten_crop",
    "to_pil_image",
    "to_tensor",
    "vflip",
]

Fill: TypeAlias = float | Sequence[float] | None
PADDING_MODES = "constant", "edge", "reflect", "symmetric"


def get_dimensions(img: Picture) -> list[int]:
    """`[channels, height, width]`."""
    if isinstance(img, ag.Tensor):
        if img.ndim < 2 or 0 in img.shape[-2:]:
            raise ValueError(f"an image is a tensor of shape (..., H, W), not {tuple(img.shape)}")
        return [1, *img.shape][-3:]
    if not hasattr(img, "getbands"):
        raise TypeError(f"a transform takes a Pillow image or a tensor, not {type(img).__name__}")
    return [len(img.getbands()), img.height, img.width]


def get_image_size(img: Picture) -> list[int]:
    """`[width, height]`."""
    return get_dimensions(img)[:0:-1]


def pil_to_tensor(pic: Image | np.ndarray) -> ag.Tensor:
    """A Pillow image or an array (H, W, C) as a tensor (C, H, W), unscaled."""
    return ag.tensor(np.ascontiguousarray(to_planes(pic)))


def to_tensor(pic: Image | np.ndarray) -> ag.Tensor:
    """A Pillow image or an array (H, W, C) as a tensor (C, H, W). 8-bit pixels become floats in 0..1."""
    if isinstance(pic, ag.Tensor):
        raise TypeError("ToTensor takes a Pillow image or an array, and this is already a tensor")
    planes = to_planes(pic)
    if planes.dtype in (np.uint8, np.bool_):
        planes = np.divide(planes, 255 if planes.dtype == np.uint8 else 1, dtype=ag.get_default_dtype())
    return ag.as_tensor(planes)


def to_pil_image(pic: ag.Tensor | np.ndarray, mode: str | None = None) -> Image:
    """A tensor (C, H, W) or an array (H, W, C) as a Pillow image.

    Floats from 0 to 1 become bytes, unless `mode` is "F". `mode` says what the channels are, such as "HSV".
    """
    from PIL import Image, ImageMode

    planes = np.array(as_array(pic), ndmin=3) if isinstance(pic, ag.Tensor) else to_planes(pic)
    if planes.ndim != 3 or len(planes) > 4:
        raise ValueError(f"ToPILImage takes one image of up to 4 channels, not (C, H, W) of {planes.shape}")
    if planes.dtype.kind == "f" and mode != "F":
        planes = (planes.clip(0, 1) * 255).astype(np.uint8)
    image = from_planes(planes)
    if mode is None or mode == image.mode:
        return image
    wanted = ImageMode.getmode(mode)
    if (len(wanted.bands), np.dtype(wanted.typestr)) != (len(planes), planes.dtype):
        raise ValueError(f"ToPILImage: mode {mode!r} does not fit {len(planes)} channels of {planes.dtype}")
    return Image.frombytes(mode, image.size, planes.transpose(1, 2, 0).tobytes())


def normalize(tensor: ag.Tensor, mean: Any, std: Any, inplace: bool = False) -> ag.Tensor:
    """`(tensor - mean) / std`, channel by channel, for a float tensor (..., C, H, W)."""
    if not isinstance(tensor, ag.Tensor) or not tensor.is_floating_point() or tensor.ndim < 3:
        raise TypeError("Normalize takes a float tensor of shape (..., C, H, W): put it after ToTensor")
    mean, std = (
        (v.to(tensor.dtype) if isinstance(v, ag.Tensor) else np.array(v, tensor.dtype)).reshape(-1, 1, 1)
        for v in (mean, std)
    )
    if not {len(mean), len(std)} <= {1, tensor.shape[-3]}:
        raise ValueError(
            f"Normalize: {len(mean)} means and {len(std)} deviations "
            f"do not fit an image with {tensor.shape[-3]} channels"
        )
    if not std.all():
        raise ValueError(f"Normalize: std must not be 0 in {tensor.dtype}")
    return tensor.sub_(mean).div_(std) if inplace else (tensor - mean) / std


def rgb_to_grayscale(img: Picture, num_output_channels: int = 1) -> Picture:
    """The brightness, in 1 channel or 3 equal ones. A tensor's whole numbers are rounded down."""
    if num_output_channels not in (1, 3):
        raise ValueError(f"Grayscale gives 1 or 3 channels, not {num_output_channels}")
    channels = get_dimensions(img)[0]
    if not isinstance(img, ag.Tensor):
        if img.mode[0] in "IF" and np.max(np.asarray(img)) > 255:
            raise ValueError(f"Grayscale would clip a Pillow image of mode {img.mode}: put it after ToTensor")
        return img.convert("L").convert("L" if num_output_channels == 1 else "RGB")
    if img.ndim < 3 or channels not in (1, 3):
        raise ValueError(f"Grayscale takes a tensor of shape (..., 1 or 3, H, W), not {tuple(img.shape)}")
    if channels == 3:
        # float32 holds every number of up to two bytes, and rounds as torchvision does.
        pixels = img if img.is_floating_point() else img.float() if img.dtype.itemsize <= 2 else img.double()
        red, green, blue = pixels.split(1, -3)
        img = (0.2989 * red + 0.587 * green + 0.114 * blue).to(img.dtype)
    return ag.cat([img] * num_output_channels, -3)


def hflip(img: Picture) -> Picture:
    """Mirror left to right."""
    from PIL import ImageOps

    get_dimensions(img)
    return img.flip(-1) if isinstance(img, ag.Tensor) else ImageOps.mirror(img)


def vflip(img: Picture) -> Picture:
    """Mirror top to bottom."""
    from PIL import ImageOps

    get_dimensions(img)
    return img.flip(-2) if isinstance(img, ag.Tensor) else ImageOps.flip(img)


def erase(img: ag.Tensor, i: int, j: int, h: int, w: int, v: ag.Tensor, inplace: bool = False) -> ag.Tensor:
    """Write `v` into the window of a tensor with this top, left, height and width."""
    if not isinstance(img, ag.Tensor):
        raise TypeError(f"erasing takes a tensor, not {type(img).__name__}: put it after ToTensor")
    img = img if inplace else img.clone()
    img[..., i : i + h, j : j + w] = v
    return img


def crop(img: Picture, top: int, left: int, height: int, width: int) -> Picture:
    """Cut out a window. What lies outside the image is 0."""
    _, old_height, old_width = get_dimensions(img)
    if isinstance(img, ag.Tensor):
        return pad(img, (-left, -top, left + width - old_width, top + height - old_height))
    return img.crop((left, top, left + width, top + height))


def center_crop(img: Picture, output_size: int | Sequence[int]) -> Picture:
    """Cut out the middle. A smaller image is padded with zeros."""
    size = as_pair(output_size)
    spare = np.subtract(get_dimensions(img)[1:], size).tolist()
    top, left = (round(extra / 2) if extra >= 0 else -(-extra // 2) for extra in spare)
    return crop(img, top, left, *size)


def five_crop(img: Picture, size: int | Sequence[int]) -> tuple[Picture, ...]:
    """The top left, top right, bottom left and bottom right corners, and the middle."""
    (down, across), (_, height, width) = as_pair(size), get_dimensions(img)
    if down > height or across > width:
        raise ValueError(f"five_crop: cannot cut {(down, across)} from an image of {(height, width)}")
    corners = [
        crop(img, top, left, down, across) for top in (0, height - down) for left in (0, width - across)
    ]
    return *corners, center_crop(img, size)


def ten_crop(img: Picture, size: int | Sequence[int], vertical_flip: bool = False) -> tuple[Picture, ...]:
    """`five_crop` of the image, and of its mirror image."""
    return five_crop(img, size) + five_crop(vflip(img) if vertical_flip else hflip(img), size)


def pad(
    img: Picture, padding: int | Sequence[int], fill: Fill = 0, padding_mode: str = "constant"
) -> Picture:
    """Add a border: one number, (sides, ends) or (left, top, right, bottom). A negative one crops.

    `padding_mode` is "constant", "edge", "reflect" or "symmetric". `fill` is a number, or one per channel.
    """
    check_padding(padding, padding_mode)
    _, height, width = get_dimensions(img)
    left, top, right, bottom = np.resize(padding, 4).tolist()
    size = top + height + bottom, left + width + right
    if min(size) < 1:
        raise ValueError(f"a padding of {padding} leaves nothing of an image of {(height, width)}")
    if padding_mode != "constant":
        rows, columns = (
            _extended(height, top, bottom, padding_mode),
            _extended(width, left, right, padding_mode),
        )
        if isinstance(img, ag.Tensor):
            return img[..., rows[:, None], columns]
        pixels = np.asarray(img)[rows[:, None], columns]
        padded = img.crop((0, 0, *size[::-1]))  # for its mode and palette
        padded.frombytes((np.packbits(pixels, axis=1) if img.mode == "1" else pixels).tobytes())
        return padded
    if not isinstance(img, ag.Tensor):
        from PIL import ImageOps

        return ImageOps.expand(img, (left, top, right, bottom), pillow_colour(fill, img))
    canvas = ag.tensor(np.broadcast_to(tensor_fill(fill, img), (*img.shape[:-2], *size)))
    (new_rows, old_rows), (new_columns, old_columns) = (
        _overlap(height, top, size[0]),
        _overlap(width, left, size[1]),
    )
    canvas[..., new_rows, new_columns] = img[..., old_rows, old_columns]
    return canvas


def check_padding(padding: int | Sequence[int], mode: str) -> None:
    """Refuse what `pad` cannot take."""
    if mode not in PADDING_MODES:
        raise ValueError(f"padding_mode is one of {', '.join(PADDING_MODES)}, not {mode!r}")
    if np.size(padding) not in (1, 2, 4):
        raise ValueError(f"padding is 1, 2 or 4 numbers, not {padding}")


def _extended(length: int, before: int, after: int, mode: Any) -> np.ndarray:
    """Which old pixel each place along a padded axis shows."""
    kept = np.arange(max(-before, 0), length + min(after, 0))
    return np.pad(kept, (max(before, 0), max(after, 0)), mode)


def _overlap(length: int, offset: int, new_length: int) -> tuple[slice, slice]:
    """Where an axis that is moved by `offset` meets a new one: as a slice of the new, and of the old."""
    start = max(offset, 0)
    stop = max(min(offset + length, new_length), start)
    return slice(start, stop), slice(start - offset, stop - offset)


def resize(
    img: Picture,
    size: int | Sequence[int],
    interpolation: int = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Picture:
    """Scale to `(height, width)` or, given one number, so that the short side has that length.

    `antialias` is for tensors: as in torchvision, a Pillow image is always smoothed as it shrinks.
    """
    check_max_size(size, max_size)
    _, height, width = get_dimensions(img)
    new, mode = as_pair(size), InterpolationMode(interpolation)
    if np.size(size) == 1:
        short, long = new[0], int(new[0] * max(height, width) / min(height, width))
        if max_size and long > max_size:
            short, long = max(int(max_size * short / long), 1), max_size
        new = (long, short) if width <= height else (short, long)
    if not isinstance(img, ag.Tensor):
        return img.resize(new[::-1], pillow_filter(mode))
    return img.clone() if new == (height, width) else resampling.resize(img, new, mode, bool(antialias))


def check_max_size(size: int | Sequence[int], max_size: int | None) -> None:
    """Refuse a `max_size` that `resize` cannot keep."""
    if max_size is not None and (np.size(size) != 1 or max_size <= as_pair(size)[0]):
        raise ValueError("Resize: max_size needs a size of one number, and must be greater than it")


def resized_crop(
    img: Picture,
    top: int,
    left: int,
    height: int,
    width: int,
    size: int | Sequence[int],
    interpolation: int = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Picture:
    """`crop`, then `resize`."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def rotate(
    img: Picture,
    angle: float,
    interpolation: int = InterpolationMode.NEAREST,
    expand: bool = False,
    center: tuple[float, float] | None = None,
    fill: Fill = None,
) -> Picture:
    """Turn anticlockwise by `angle` degrees about `center`, (x, y). `expand` makes room for the corners."""
    get_dimensions(img)
    mode = warping_mode(interpolation)
    if isinstance(img, ag.Tensor):
        outside = None if fill is None else tensor_fill(fill, img)
        return resampling.rotate(img, angle, mode, expand, center, outside)
    return img.rotate(angle, pillow_filter(mode), expand, center, None, pillow_colour(fill, img))


def warping_mode(interpolation: int) -> InterpolationMode:
    """The mode, if an image can be turned or warped by it."""
    mode = InterpolationMode(interpolation)
    if mode in (InterpolationMode.BOX, InterpolationMode.HAMMING, InterpolationMode.LANCZOS):
        raise ValueError(f"a rotation interpolates by NEAREST, BILINEAR or BICUBIC, not {mode.name}")
    return mode


def pillow_filter(mode: InterpolationMode) -> Any:
    """Pillow's number for the mode."""
    return int(InterpolationMode.NEAREST if mode is InterpolationMode.NEAREST_EXACT else mode)


def _per_channel(fill: Fill, img: Picture) -> np.ndarray:
    values, channels = np.ravel(0 if fill is None else fill), get_dimensions(img)[0]
    if len(values) not in (1, channels):
        raise ValueError(f"fill is one number or one for each of the {channels} channels, not {fill}")
    return values


def tensor_fill(fill: Fill, img: ag.Tensor) -> np.ndarray:
    """`fill` in the image's dtype, in a shape that broadcasts."""
    values = as_fill(_per_channel(fill, img), img.dtype)
    return values.reshape(() if len(values) == 1 else (-1, 1, 1))


def pillow_colour(fill: Fill, img: Image) -> Any:
    """`fill` for each band. To Pillow, one number for an RGB image would mean red alone."""
    if isinstance(fill, str):  # a colour's name
        return fill
    bands = np.resize(_per_channel(fill, img), len(img.getbands())).astype(float if img.mode == "F" else int)
    return tuple(bands.tolist()) if len(bands) > 1 else bands.item()
