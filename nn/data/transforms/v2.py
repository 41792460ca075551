"""`torchvision.transforms.v2`, for one image at a time. Boxes and masks are not transformed along with it."""

from __future__ import annotations

from typing import Any

import autograd as ag
from nn.data.transforms import *  # noqa: F403
from nn.data.transforms import basics, colour
from nn.data.transforms import functional as functional
from nn.module import Module


class ToImage(Module):
    """A Pillow image or an array (H, W, C) as a tensor (C, H, W), unscaled. A tensor stays as it is."""

    def forward(self, image: Any) -> ag.Tensor:
        return image if isinstance(image, ag.Tensor) else basics.pil_to_tensor(image)


class ToDtype(Module):
    """A tensor in another dtype. With `scale`, white stays white."""

    __shown__ = ("dtype", "scale")

    def __init__(self, dtype: Any, scale: bool = False) -> None:
        self.dtype, self.scale = dtype, scale

    def forward(self, image: ag.Tensor) -> ag.Tensor:
        return (
            colour.convert_image_dtype(image, self.dtype) if self.scale else image.to(self.dtype, copy=True)
        )


class ToPureTensor(Module):
    """Nothing: there is one kind of tensor."""

    def forward(self, image: ag.Tensor) -> ag.Tensor:
        return image
