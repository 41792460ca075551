"""Convolution in one, two and three dimensions, all on the two-dimensional ops, and its transpose."""

from __future__ import annotations

from typing import Any

from autograd import Tensor
from autograd.core import as_tensor
from autograd.core.primitives import stack
from autograd.kernels.geometry import ConvGeometry
from autograd.ops import convolution as ops
from autograd.ops.normalization import per_channel
from autograd.ops.padding import pad
from nn.functional.arguments import Sizes, check_choice, explained, per_axis, shaped, with_batch

Widths = tuple[tuple[int, int], ...]


def same_padding(sizes: Any, kernel: Any, stride: Any, dilation: Any) -> Widths:
    """The least (before, after) padding that gives `ceil(size / stride)` outputs. An odd zero goes after."""
    axes = zip(sizes, kernel, stride, dilation, strict=True)
    totals = [max((taps - 1) * gap - (size - 1) % step, 0) for size, taps, step, gap in axes]
    return tuple((total // 2, total - total // 2) for total in totals)


def _symmetric(padding: Any, rank: int) -> Widths:
    widths = per_axis("padding", padding, rank, least=0)
    return tuple(zip(widths, widths, strict=True))


def _geometry(stride: Any, padding: Any, dilation: Any, groups: int) -> ConvGeometry:
    """The geometry of the last two dimensions. A line is an image of height 1."""
    if len(stride) == 1:
        return ConvGeometry((1, *stride), ((0, 0), *padding), (1, *dilation), groups)
    return ConvGeometry(stride[-2:], padding[-2:], dilation[-2:], groups)


def _operands(input: Any, weight: Any, groups: int, rank: int) -> tuple[Tensor, bool, Tensor, int]:
    (x, batched), weight, (groups,) = (
        with_batch(input, rank),
        as_tensor(weight),
        per_axis("groups", groups, 1),
    )
    shape = weight.shape
    if len(shape) != rank + 2 or 0 in shape[2:]:
        raise ValueError(f"the weight needs two channel dimensions and a {rank}-d kernel, not shape {shape}")
    if shape[0] % groups:
        raise ValueError(f"the weight's {shape[0]} filters do not divide into {groups} groups")
    return x, batched, weight, groups


def _stack_depth(x: Tensor, taps: int, stride: int, padding: tuple[int, int], dilation: int) -> Tensor:
    """Volumes (N, C, D, H, W) as (N, D', C * taps, H, W): the slices that each output slice sees."""
    if any(padding):
        x = pad.apply(x, widths=((0, 0), (0, 0), padding, (0, 0), (0, 0)))
    span = (taps - 1) * dilation + 1
    if x.shape[2] < span:
        raise ValueError(f"the kernel spans a depth of {span}, more than the padded input's {x.shape[2]}")
    starts, by_depth = x.shape[2] - span + 1, x.transpose(1, 2)
    seen = [by_depth[:, tap * dilation : tap * dilation + starts : stride] for tap in range(taps)]
    return stack(*seen, dim=3).flatten(2, 3)


def _convolve(
    rank: int, input: Any, weight: Any, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> Tensor:
    x, batched, weight, groups = _operands(input, weight, groups, rank)
    outputs, inputs, *kernel = weight.shape
    if x.shape[1] != inputs * groups:
        raise ValueError(f"the input has {x.shape[1]} channels, and the weight expects {inputs * groups}")
    bias = shaped("the bias", bias, (outputs,))
    stride, dilation = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    if isinstance(padding, str):
        check_choice("padding", padding, ("same", "valid"))
        widths = (
            same_padding(x.shape[2:], kernel, stride, dilation) if padding == "same" else ((0, 0),) * rank
        )
    else:
        widths = _symmetric(padding, rank)
    geometry = _geometry(stride, widths, dilation, groups)

    if rank == 1:
        out = ops.conv.apply(x.unsqueeze(2), weight.unsqueeze(2), bias, geometry=geometry).squeeze(2)
    elif rank == 2:
        out = ops.conv.apply(x, weight, bias, geometry=geometry)
    else:
        slabs = _stack_depth(x, kernel[0], stride[0], widths[0], dilation[0])
        out = ops.conv.apply(slabs.flatten(0, 1), weight.flatten(1, 2), bias, geometry=geometry)
        out = out.unflatten(0, slabs.shape[:2]).transpose(1, 2).contiguous()
    return out if batched else out.squeeze(0)


def _convolve_transposed(
    rank: int,
    input: Any,
    weight: Any,
    bias: Any,
    stride: Any,
    padding: Any,
    extra: Any,
    groups: int,
    dilation: Any,
) -> Tensor:
    x, batched, weight, groups = _operands(input, weight, groups, rank)
    inputs, outputs, *kernel = weight.shape
    if x.shape[1] != inputs:
        raise ValueError(f"the input has {x.shape[1]} channels, and the weight expects {inputs}")
    bias = shaped("the bias", bias, (outputs * groups,))
    stride, dilation = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    extra = per_axis("output_padding", extra, rank, least=0)
    sizes, widths = [], []
    for size, taps, step, gap, (width, _), more in zip(
        x.shape[2:], kernel, stride, dilation, _symmetric(padding, rank), extra, strict=True
    ):
        if more >= max(step, gap):
            raise ValueError(
                f"output_padding {extra} must be less than stride {stride} or dilation {dilation}"
            )
        sizes.append((size - 1) * step + (taps - 1) * gap + 1 - 2 * width + more)
        widths.append((width, width - more))  # the extra outputs take the place of padding
    if min(*sizes, *x.shape[2:]) < 1:
        raise ValueError(f"an input of size {x.shape[2:]} would give an output of size {tuple(sizes)}")
    geometry = _geometry(stride, tuple(widths), dilation, groups)

    if rank == 1:
        out = ops.conv_transpose.apply(
            x.unsqueeze(2), weight.unsqueeze(2), geometry=geometry, size=(1, *sizes)
        )
        out = out.squeeze(2)
    else:
        out = ops.conv_transpose.apply(x, weight, geometry=geometry, size=tuple(sizes))
    if bias is not None:
        out = out + per_channel(bias, out)
    return out if batched else out.squeeze(0)


@explained
def conv1d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters (out, in / groups, k) along sequences (N, in, L). See `conv2d`."""
    return _convolve(1, input, weight, bias, stride, padding, dilation, groups)


@explained
def conv2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters (out, in / groups, kH, kW) over images (N, in, H, W) or (in, H, W), without flipping them.

    `padding` is a number of zeros, "valid" for none, or "same" for `ceil(size / stride)` outputs.
    """
    return _convolve(2, input, weight, bias, stride, padding, dilation, groups)


@explained
def conv3d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters (out, in / groups, kD, kH, kW) through volumes (N, in, D, H, W). See `conv2d`."""
    return _convolve(3, input, weight, bias, stride, padding, dilation, groups)


@explained
def conv_transpose1d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The transpose of `conv1d`, with a weight (in, out / groups, k). See `conv_transpose2d`."""
    return _convolve_transposed(1, input, weight, bias, stride, padding, output_padding, groups, dilation)


@explained
def conv_transpose2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The transpose of `conv2d`: each pixel adds a copy of its filters (in, out / groups, kH, kW) to the result.

    Strided convolution maps several sizes to one; `output_padding` chooses which of them to go back to.
    """
    return _convolve_transposed(2, input, weight, bias, stride, padding, output_padding, groups, dilation)
