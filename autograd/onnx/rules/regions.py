"""Pooling regions of interest."""

from __future__ import annotations

import operator

from autograd.core import Op
from autograd.core.dtypes import int64
from autograd.onnx.graph import Wire
from autograd.onnx.rules.elementwise import Rule
from autograd.onnx.sizes import SizedGraph
from autograd.ops import regions


def _align(g: SizedGraph, x: Wire, rois: Wire, bins: regions.Bins) -> Wire:
    images, boxes = (g("Gather", rois, g.constant(columns, int64), axis=1) for columns in (0, [1, 2, 3, 4]))
    return g(
        "RoiAlign",
        *(x, boxes, images.to(int64)),
        output_height=operator.index(bins.size[0]),
        output_width=operator.index(bins.size[1]),
        spatial_scale=float(bins.scale),
        sampling_ratio=operator.index(bins.samples),
        coordinate_transformation_mode="half_pixel" if bins.aligned else "output_half_pixel",
    )


def _pool(g: SizedGraph, x: Wire, rois: Wire, bins: regions.Bins) -> Wire:
    sizes = [operator.index(size) for size in bins.size]
    return g("MaxRoiPool", x, rois, pooled_shape=sizes, spatial_scale=float(bins.scale))


RULES: dict[Op, Rule] = {
    regions.checked_rois: lambda g, rois, images, scale: rois,
    regions.roi_align: _align,
    regions.roi_pool: _pool,
}
