"""Convolution and its two gradients: three bilinear ops, of which each one's derivatives are the other two.

Images are (N, C, ...) and weights (out, in / groups, ...), with one to three spatial dimensions. The ops
share a `ConvGeometry`, which has an entry for each of those. The two that make images add a bias, or None.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core.facts import Facts, Shape
from autograd.core.op import Kind, Op
from autograd.core.primitives import add_in_place, batch_all, move_dim, reshape, total
from autograd.kernels.dispatch import Plan, Planner
from autograd.kernels.geometry import ConvGeometry
from autograd.ops.image_batching import merge_leading, split_leading
from autograd.ops.products import linear

# Under vmap, examples that share a weight are more images. Examples with a weight each are more groups.


def _as_groups(images: Any) -> Any:
    """(B, N, C, H, W) as (N, B * C, H, W)."""
    examples, count, channels, *size = images.shape
    return reshape(move_dim(images, 0, 1), shape=(count, examples * channels, *size))


def _more_groups(geometry: ConvGeometry, examples: int) -> ConvGeometry:
    return geometry._replace(groups=geometry.groups * examples)


def _batch_filter(
    op: Op, batched: Sequence[bool], x: Any, *parameters: Any, geometry: ConvGeometry, **size: Any
) -> Any:
    if not any(batched[1:]):
        return split_leading(op(merge_leading(x), *parameters, geometry=geometry, **size), x.shape[:2])
    x, *rest = batch_all(batched, (x, *parameters))
    examples = x.shape[0]
    if not examples:
        return NotImplemented
    merged = [None if parameter is None else merge_leading(parameter) for parameter in rest]
    out = op(_as_groups(x), *merged, geometry=_more_groups(geometry, examples), **size)
    count, channels, *out_size = out.shape
    return move_dim(reshape(out, shape=(count, examples, channels // examples, *out_size)), 1, 0)


def _batch_correlate(batched: Sequence[bool], x: Any, y: Any, *, geometry: ConvGeometry, size: Any) -> Any:
    x, y = batch_all(batched, (x, y))
    examples, _, outputs = y.shape[:3]
    if not examples:
        return NotImplemented
    out = conv_weight_grad(_as_groups(x), _as_groups(y), geometry=_more_groups(geometry, examples), size=size)
    return split_leading(out, (examples, outputs))


def _to_bias(grad: Any) -> Any:
    return total(grad, dims=(0, *range(2, len(grad.shape))))


def _plan_transpose(
    y: np.ndarray, weight: np.ndarray, bias: Any, *, geometry: ConvGeometry, size: Shape
) -> Plan:
    input_grad = kernels.plan_input_grad(y, weight, geometry=geometry, size=size)

    def transpose(y: np.ndarray, weight: np.ndarray, bias: Any) -> np.ndarray:
        out = input_grad(y, weight)
        if bias is not None:
            add_in_place(out, bias[:, *[None] * len(size)])
        return out

    return transpose


def _as_product(x: Any, matrix: Any, bias: Any, geometry: ConvGeometry) -> Any:
    """For symbols: a kernel of one tap, (in, out, 1, ...), as a linear layer on pixels, or NotImplemented."""
    is_pointwise = set(matrix.shape[2:] + geometry.stride) == {geometry.groups} == {1}
    if not is_pointwise or any(map(any, geometry.padding)) or x.place.strides[1] != 1:
        return NotImplemented
    pixels = np.moveaxis(x, 1, -1)
    out = linear.forward.formula(pixels.reshape(-1, x.shape[1]), matrix.reshape(matrix.shape[:2]).T, bias)
    return out if out is NotImplemented else np.moveaxis(out.reshape(*pixels.shape[:-1], -1), -1, 1)


def _conv_formula(x: Any, weight: Any, bias: Any, *, geometry: ConvGeometry) -> Any:
    out = kernels.steady_conv(x, weight, bias, geometry=geometry)
    return _as_product(x, np.swapaxes(weight, 0, 1), bias, geometry) if out is NotImplemented else out


def _kernel_op(name: str, planner: Planner, *rules: Any, **options: Any) -> Op:
    """An op that has only kernels: at no size would NumPy be faster."""

    def reference(*arrays: Any, **settings: Any) -> Any:
        return planner(*arrays, **settings)(*arrays)  # type: ignore[misc]

    return Op(name, reference, *rules, plan=planner, smallest=0, **options)


def _multiply_adds(y_shape: Shape, weight_shape: Shape) -> int:
    """Those of the direct convolution, whatever algorithm runs."""
    return math.prod(y_shape) * math.prod(weight_shape[1:])


conv: Op = _kernel_op(
    "conv2d",
    lambda *arrays, **settings: kernels.plan_conv(*arrays, **settings),
    lambda grad, weight, x_shape, geometry: conv_transpose(
        grad, weight, None, geometry=geometry, size=x_shape[2:]
    ),
    lambda grad, x, weight_shape, geometry: conv_weight_grad(
        x, grad, geometry=geometry, size=weight_shape[2:]
    ),
    _to_bias,
    inputs=("x", "weight", "bias"),
    floating=True,
    formula=_conv_formula,
    batch=lambda *inputs, **settings: _batch_filter(conv, *inputs, **settings),
    facts=Facts(multiply_adds=lambda inputs, out: _multiply_adds(out, inputs[1]), unit_axis=1),
)
# The gradient of images of `size`, when `y` is that of the convolution's result.
conv_transpose: Op = _kernel_op(
    "conv_transpose2d",
    _plan_transpose,
    lambda grad, weight, geometry: conv(grad, weight, None, geometry=geometry),
    lambda grad, y, weight_shape, geometry: conv_weight_grad(
        grad, y, geometry=geometry, size=weight_shape[2:]
    ),
    _to_bias,
    inputs=("y", "weight", "bias"),
    floating=True,
    formula=lambda y, weight, bias, *, geometry, size: _as_product(y, weight, bias, geometry),
    batch=lambda *inputs, **settings: _batch_filter(conv_transpose, *inputs, **settings),
    facts=Facts(multiply_adds=lambda inputs, out: _multiply_adds(inputs[0], inputs[1]), unit_axis=1),
)
# The gradient of a weight whose kernels have `size`.
conv_weight_grad: Op = _kernel_op(
    "conv2d_weight_grad",
    lambda *arrays, **settings: kernels.plan_weight_grad(*arrays, **settings),
    lambda grad, y, x_shape, geometry: conv_transpose(y, grad, None, geometry=geometry, size=x_shape[2:]),
    lambda grad, x, geometry: conv(x, grad, None, geometry=geometry),
    inputs=("x", "y"),
    kind=Kind.MULTILINEAR,
    batch=_batch_correlate,
    facts=Facts(multiply_adds=lambda inputs, out: _multiply_adds(inputs[1], out)),
)
