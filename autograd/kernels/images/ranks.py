"""Plans for convolution and its gradients in one to three dimensions, all on the kernels for images.

A line is an image of height 1. Each slice of a volume's result is the convolution of one slab: an image whose
channels are those of all the slices that it sees. The geometry has one entry for each spatial dimension.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from autograd.kernels.conv.dispatch import conv2d, conv2d_input_grad, conv2d_weight_grad
from autograd.kernels.copies import copy
from autograd.kernels.dispatch import Dispatcher, Plan
from autograd.kernels.geometry import ConvGeometry, Pair

Array = np.ndarray

_generated = functools.partial(Dispatcher, smallest=1)


def _plane(size: tuple[int, ...]) -> Pair:
    return (1, *size)[-2], size[-1]


def _of_planes(geometry: ConvGeometry) -> ConvGeometry:
    stride, padding, dilation, groups = geometry
    return ConvGeometry((1, *stride)[-2:], ((0, 0), *padding)[-2:], (1, *dilation)[-2:], groups)


class _Depth(NamedTuple):
    """How a kernel moves through the slices of a volume."""

    size: int
    taps: int
    geometry: ConvGeometry

    def slabs(self) -> int:
        (stride, *_), (padding, *_), (dilation, *_), _ = self.geometry
        span, padded = (self.taps - 1) * dilation + 1, self.size + sum(padding)
        if padded < span:
            raise ValueError(f"the kernel spans a depth of {span}, more than the padded input's {padded}")
        return (padded - span) // stride + 1

    def reach(self) -> Iterator[tuple[slice, slice]]:
        """For each tap, the slabs in which it sees no padding, and the slices that it sees there."""
        (stride, *_), ((before, _), *_), (dilation, *_), _ = self.geometry
        for start in range(-before, self.taps * dilation - before, dilation):
            first = max(-(start // stride), 0)
            end = max(min(-((start - self.size) // stride), self.slabs()), first)
            yield slice(first, end), slice(start + first * stride, start + end * stride, stride)


def _by_group(x: Any, groups: int) -> Any:
    """(N, C, D, H, W) as (N, D, H, W, groups, C / groups)."""
    return np.moveaxis(x, 1, -1).reshape(len(x), *x.shape[2:], groups, x.shape[1] // groups)


def _as_images(volumes: Any, channels: int) -> Any:
    """(N, D, H, W, ...) as (N * D, channels, H, W)."""
    count, depth, height, width = volumes.shape[:4]
    return volumes.reshape(count * depth, height, width, channels).transpose(0, 3, 1, 2)


def _as_volumes(images: Array, count: int, depth: int) -> Array:
    return images.reshape(count, depth, *images.shape[1:]).swapaxes(1, 2)


@_generated
def _slices(y: Any) -> Any:
    return _as_images(np.moveaxis(y, 1, -1), y.shape[1])


@_generated
def _slabs(x: Any, *, depth: _Depth) -> Any:
    """Within a group, a slab's channels are ordered by tap first, so that they are copied in runs."""
    source = _by_group(x, depth.geometry.groups)
    shape = len(x), depth.slabs(), *source.shape[2:5], depth.taps, source.shape[5]
    out = np.empty_like(x, order="C", shape=shape)
    for tap, (slabs, slices) in enumerate(depth.reach()):
        own = out[..., tap, :]
        own[:, : slabs.start], own[:, slabs], own[:, slabs.stop :] = 0, source[:, slices], 0
    return _as_images(out, x.shape[1] * depth.taps)


@_generated
def _added_slabs(images: Any, *, depth: _Depth) -> Any:
    """The transpose of `_slabs`."""
    count, groups, channels = (
        len(images) // depth.slabs(),
        depth.geometry.groups,
        images.shape[1] // depth.taps,
    )
    plane = *images.shape[2:], groups
    source = np.moveaxis(images, 1, -1).reshape(count, depth.slabs(), *plane, depth.taps, channels // groups)
    out = np.zeros_like(images, order="C", shape=(count, depth.size, *plane, channels // groups))
    for tap, (slabs, slices) in enumerate(depth.reach()):
        out[:, slices] += source[:, slabs, ..., tap, :]
    return np.moveaxis(out.reshape(*out.shape[:4], channels), -1, 1)


def _for_slabs(weight: Array) -> Array:
    """(out, in, D, H, W) as (out, D * in, H, W), in the order in which the kernels read it."""
    (outputs, inputs, taps, height, width), stored = weight.shape, weight.transpose(3, 4, 2, 1, 0)
    stored = stored if stored.flags.c_contiguous else copy(stored)
    return stored.reshape(height, width, taps * inputs, outputs).transpose(3, 2, 0, 1)


def plan_conv(x: Array, weight: Array, bias: Array | None, *, geometry: ConvGeometry) -> Plan:
    """The convolution, plus a bias."""
    planes = _of_planes(geometry)
    if x.ndim == 3:
        return lambda x, weight, bias: conv2d(x[:, :, None], weight[:, :, None], bias, planes)[:, :, 0]
    if x.ndim == 4:
        return functools.partial(conv2d, geometry=planes)
    depth = _Depth(x.shape[2], weight.shape[2], geometry)
    leading = len(x), depth.slabs()
    return lambda x, weight, bias: _as_volumes(
        conv2d(_slabs(x, depth=depth), _for_slabs(weight), bias, planes), *leading
    )


def plan_input_grad(y: Array, weight: Array, *, geometry: ConvGeometry, size: tuple[int, ...]) -> Plan:
    """The gradient of an input with these spatial sizes."""
    planes, plane = _of_planes(geometry), _plane(size)
    if y.ndim == 3:
        return lambda y, weight: conv2d_input_grad(y[:, :, None], weight[:, :, None], planes, plane)[:, :, 0]
    if y.ndim == 4:
        return lambda y, weight: conv2d_input_grad(y, weight, planes, plane)
    depth = _Depth(size[0], weight.shape[2], geometry)
    return lambda y, weight: _added_slabs(
        conv2d_input_grad(_slices(y), _for_slabs(weight), planes, plane), depth=depth
    )


def plan_weight_grad(x: Array, y: Array, *, geometry: ConvGeometry, size: tuple[int, ...]) -> Plan:
    """The gradient of a weight whose kernels have these sizes."""
    planes, plane = _of_planes(geometry), _plane(size)
    if x.ndim == 3:
        return lambda x, y: conv2d_weight_grad(x[:, :, None], y[:, :, None], planes, plane)[:, :, 0]
    if x.ndim == 4:
        return lambda x, y: conv2d_weight_grad(x, y, planes, plane)
    depth, shape = (
        _Depth(x.shape[2], size[0], geometry),
        (y.shape[1], size[0], x.shape[1] // geometry.groups, *plane),
    )
    return lambda x, y: (
        conv2d_weight_grad(_slabs(x, depth=depth), _slices(y), planes, plane).reshape(shape).swapaxes(1, 2)
    )
