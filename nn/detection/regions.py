"""Pooling each region of interest of a batch of images to the same small size."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

import autograd as ag
from autograd import Tensor
from autograd.ops import regions
from nn.detection.boxes import checked_boxes
from nn.functional.arguments import explained, per_axis
from nn.module import Module

Regions = Tensor | Sequence[Tensor]
_MOST_SAMPLES = 1024


def _operands(input: Tensor, boxes: Regions, scale: float) -> tuple[Tensor, Tensor]:
    """The images, and checked rows of an image's index and a box, in the images' dtype."""
    x = ag.as_tensor(input)
    if x.ndim != 4 or 0 in x.shape[2:]:
        raise ValueError("the input must have shape (N, C, H, W), with H and W at least 1")
    if not x.is_floating_point():
        raise ValueError(f"the input must hold floats, not {x.dtype}")
    if not 0 < scale < math.inf:
        raise ValueError(f"spatial_scale must be positive, not {scale}")
    if isinstance(boxes, (list, tuple)):
        each = [checked_boxes(some, 2).to(x.dtype) for some in boxes]
        rows = [ag.cat([some.new_full((len(some), 1), i), some], 1) for i, some in enumerate(each)]
        boxes = ag.cat(rows) if rows else ag.zeros(0, 5)
    rois = ag.as_tensor(boxes).detach().to(x.dtype)
    if rois.shape[1:] != (5,):
        raise ValueError("boxes must have shape (K, 5), or be a list with one of shape (L, 4) for each image")
    return x, regions.checked_rois.apply(rois, images=len(x), scale=float(scale))


@explained
def roi_pool(
    input: Tensor, boxes: Regions, output_size: int | Sequence[int], spatial_scale: float = 1.0
) -> Tensor:
    """Cut each box into bins of whole pixels, and take each bin's largest value (Girshick 2015).

    `boxes` is a list of each image's, or has rows of (image, x1, y1, x2, y2). Times `spatial_scale`, they
    count the input's pixels. The result is (boxes, channels, *output_size), and 0 outside the image.
    """
    bins = regions.Bins(per_axis("output_size", output_size, 2), float(spatial_scale))
    return regions.roi_pool.apply(*_operands(input, boxes, spatial_scale), bins=bins)[0]


@explained
def roi_align(
    input: Tensor,
    boxes: Regions,
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Like `roi_pool` without rounding: each bin is the mean of bilinear samples (He et al. 2017).

    A bin has `sampling_ratio` samples along each side, or if that is not positive, about one to a pixel.
    `aligned` puts a pixel's centre at its index plus 1/2, and lets a box be smaller than a pixel.
    """
    if (samples := max(operator.index(sampling_ratio), 0)) > _MOST_SAMPLES:
        raise ValueError(f"sampling_ratio can be at most {_MOST_SAMPLES}, not {samples}")
    bins = regions.Bins(per_axis("output_size", output_size, 2), float(spatial_scale), samples, bool(aligned))
    return regions.roi_align.apply(*_operands(input, boxes, spatial_scale), bins=bins)


class RoIPool(Module):
    """`roi_pool` as a layer."""

    def __init__(self, output_size: int | Sequence[int], spatial_scale: float) -> None:
        super().__init__()
        self.output_size, self.spatial_scale = output_size, spatial_scale

    def forward(self, input: Tensor, rois: Regions) -> Tensor:
        return roi_pool(input, rois, self.output_size, self.spatial_scale)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}, spatial_scale={self.spatial_scale}"


class RoIAlign(Module):
    """`roi_align` as a layer."""

    def __init__(
        self,
        output_size: int | Sequence[int],
        spatial_scale: float,
        sampling_ratio: int,
        aligned: bool = False,
    ) -> None:
        super().__init__()
        self.output_size, self.spatial_scale = output_size, spatial_scale
        self.sampling_ratio, self.aligned = sampling_ratio, aligned

    def forward(self, input: Tensor, rois: Regions) -> Tensor:
        return roi_align(input, rois, self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned)

    def extra_repr(self) -> str:
        names = "output_size", "spatial_scale", "sampling_ratio", "aligned"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)
