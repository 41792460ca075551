"""Convolution in one, two and three dimensions, and its transpose."""

from __future__ import annotations

from typing import Any

from autograd import Tensor
from autograd.core import as_tensor
from autograd.kernels.geometry import ConvGeometry
from autograd.ops import convolution as ops
from autograd.ops.padding import Widths
from nn.functional.arguments import Sizes, check_choice, explained, per_axis, remembered, shaped, with_batch

Shape = tuple[int, ...]


def same_padding(sizes: Any, kernel: Any, stride: Any, dilation: Any) -> Widths:
    """The least (before, after) padding that gives `ceil(size / stride)` outputs. An odd zero goes after."""
    axes = zip(sizes, kernel, stride, dilation, strict=True)
    totals = [max((taps - 1) * gap - (size - 1) % step, 0) for size, taps, step, gap in axes]
    return tuple((total // 2, total - total // 2) for total in totals)


def _symmetric(padding: Any, rank: int) -> Widths:
    widths = per_axis("padding", padding, rank, least=0)
    return tuple(zip(widths, widths, strict=True))


def _steps(rank: int, weight: Shape, stride: Any, dilation: Any, groups: int) -> tuple[Shape, Shape, int]:
    """The stride, dilation and groups, checked along with the weight's shape."""
    (groups,) = per_axis("groups", groups, 1)
    if len(weight) != rank + 2 or 0 in weight[2:]:
        raise ValueError(f"the weight needs two channel dimensions and a {rank}-d kernel, not shape {weight}")
    if weight[0] % groups:
        raise ValueError(f"the weight's {weight[0]} filters do not divide into {groups} groups")
    return per_axis("stride", stride, rank), per_axis("dilation", dilation, rank), groups


@remembered
def _plan(x: Shape, weight: Shape, stride: Any, padding: Any, dilation: Any, groups: int) -> ConvGeometry:
    rank = len(x) - 2
    stride, dilation, groups = _steps(rank, weight, stride, dilation, groups)
    if x[1] != weight[1] * groups:
        raise ValueError(f"the input has {x[1]} channels, and the weight expects {weight[1] * groups}")
    if isinstance(padding, str):
        check_choice("padding", padding, ("same", "valid"))
        widths = same_padding(x[2:], weight[2:], stride, dilation) if padding == "same" else ((0, 0),) * rank
    else:
        widths = _symmetric(padding, rank)
    return ConvGeometry(stride, widths, dilation, groups)  # type: ignore[arg-type]


@remembered
def _plan_transposed(
    y: Shape, weight: Shape, stride: Any, padding: Any, extra: Any, groups: int, dilation: Any
) -> tuple[ConvGeometry, Shape]:
    """The geometry and the input's size of the convolution whose result has shape `y`."""
    rank = len(y) - 2
    stride, dilation, groups = _steps(rank, weight, stride, dilation, groups)
    if y[1] != weight[0]:
        raise ValueError(f"the input has {y[1]} channels, and the weight expects {weight[0]}")
    extra = per_axis("output_padding", extra, rank, least=0)
    sizes, widths = [], []
    for size, taps, step, gap, (width, _), more in zip(
        y[2:], weight[2:], stride, dilation, _symmetric(padding, rank), extra, strict=True
    ):
        if more >= max(step, gap):
            raise ValueError(f"output_padding {extra} must be below stride {stride} or dilation {dilation}")
        sizes.append((size - 1) * step + (taps - 1) * gap + 1 - 2 * width + more)
        widths.append((width, width - more))  # the extra outputs take the place of padding
    if min(*sizes, *y[2:]) < 1:
        raise ValueError(f"an input of size {y[2:]} would give an output of size {tuple(sizes)}")
    return ConvGeometry(stride, tuple(widths), dilation, groups), tuple(sizes)  # type: ignore[arg-type]


def _convolve(rank: int, input: Any, weight: Any, bias: Any, *settings: Any) -> Tensor:
    (x, batched), weight = with_batch(input, rank), as_tensor(weight)
    geometry = _plan(x.shape, weight.shape, *settings)
    bias = shaped("the bias", bias, weight.shape[:1])
    out = ops.conv.apply(x, weight, bias, geometry=geometry)
    return out if batched else out.squeeze(0)


def _convolve_transposed(rank: int, input: Any, weight: Any, bias: Any, *settings: Any) -> Tensor:
    (x, batched), weight = with_batch(input, rank), as_tensor(weight)
    geometry, size = _plan_transposed(x.shape, weight.shape, *settings)
    bias = shaped("the bias", bias, (weight.shape[1] * geometry.groups,))
    out = ops.conv_transpose.apply(x, weight, bias, geometry=geometry, size=size)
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
    """Slide filters (out, in / groups, kH, kW), not flipped, over images (N, in, H, W) or (in, H, W).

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
    """The transpose of `conv2d`: each pixel adds its filters (in, out / groups, kH, kW) to the result.

    Strided convolution maps several sizes to one; `output_padding` chooses which of them to go back to.
    """
    return _convolve_transposed(2, input, weight, bias, stride, padding, output_padding, groups, dilation)


@explained
def conv_transpose3d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The transpose of `conv3d`, with a weight (in, out / groups, kD, kH, kW). See `conv_transpose2d`."""
    return _convolve_transposed(3, input, weight, bias, stride, padding, output_padding, groups, dilation)
