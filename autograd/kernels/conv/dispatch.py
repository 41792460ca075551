"""Convolution and its two gradients: check the shapes, and run the plan that the cost model likes best.

Images are (N, C, H, W) and weights (out, in / groups, height, width), with any strides. Images come back
channels-last, and weight gradients in the order of `conv_weight_layout`.
"""

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from autograd.kernels.conv.direct import CHANNELS_LAST, OUTPUTS_LAST, Direct, DirectWeightGrad, Problem
from autograd.kernels.conv.mending import Mending, input_grad_sums
from autograd.kernels.conv.narrow import (
    GroupsInLanes,
    PixelsInLanes,
    PixelsInLanesWeightGrad,
    RowsInLanes,
    RowsInLanesWeightGrad,
    TapsInLanes,
    WindowInLanes,
)
from autograd.kernels.conv.sparse import Sparse, SparseWeightGrad
from autograd.kernels.conv.winograd.folding import Folded, FoldedWeightGrad
from autograd.kernels.conv.winograd.plans import Winograd, WinogradWeightGrad
from autograd.kernels.conv.winograd.steady import SteadyWinograd
from autograd.kernels.copies import checked_bias, copy, fill
from autograd.kernels.gemm.blocking import ceil_div
from autograd.kernels.gemm.packing import ChannelsLast
from autograd.kernels.gemm.tuning import MOST_PADDING
from autograd.kernels.geometry import NO_PADDING, ConvGeometry, Padding, Pair
from autograd.kernels.runtime.addressing import Layout
from autograd.kernels.runtime.buffers import empty, empty_channels_last
from autograd.kernels.runtime.operands import aligned, check_dtypes
from autograd.kernels.runtime.taping import is_steady
from autograd.kernels.runtime.threads import get_num_threads

Shape = tuple[int, ...]

# The first of each takes any problem.
DIRECT = Direct, TapsInLanes, PixelsInLanes, RowsInLanes
FORWARD = *DIRECT, Winograd, Folded
STEADY_FORWARD = *FORWARD, SteadyWinograd  # for a weight that a compiled call keeps
WEIGHT_GRAD = (
    DirectWeightGrad,
    WindowInLanes,
    PixelsInLanesWeightGrad,
    RowsInLanesWeightGrad,
    GroupsInLanes,
    WinogradWeightGrad,
    FoldedWeightGrad,
)

_THIN_CHANNELS = 4  # as in a first layer, or a generator's last

_remember = functools.lru_cache(2048)


@_remember
def _plan(algorithms: tuple, geometry: ConvGeometry, dtype: np.dtype, threads: int, *operands: Any) -> Any:
    """The cheapest plan for the (shape, strides) of x, w and y."""
    x, w, y = (Layout.of(shape, strides, dtype) for shape, strides in operands)
    problem = Problem(x, w, y, geometry, dtype, threads)
    if Sparse.suits(problem):
        return (SparseWeightGrad if algorithms is WEIGHT_GRAD else Sparse)(problem)
    plans = (algorithm(problem) for algorithm in algorithms if algorithm.suits(problem))
    return min(plans, key=lambda plan: plan.cycles)


def gain_over_direct(x: Shape, w: Shape, geometry: ConvGeometry, dtype: np.dtype) -> float:
    """How many times as fast as a direct convolution the best algorithm is thought to be, for one group."""
    y = _output_shape("conv2d", x, w, geometry, dtype, dtype)
    layouts = (
        Layout.dense(x, CHANNELS_LAST),
        Layout.dense((1, *w), OUTPUTS_LAST),
        Layout.dense(y, CHANNELS_LAST),
    )
    problem = Problem(*layouts, geometry, dtype, get_num_threads())
    if Sparse.suits(problem):
        return 1
    direct, *others = (algorithm(problem).cycles for algorithm in STEADY_FORWARD if algorithm.suits(problem))
    return direct / min([direct, *others])


def _plan_for(algorithms: tuple, x: np.ndarray, w: np.ndarray, y: np.ndarray, geometry: ConvGeometry) -> Any:
    operands = (x.shape, x.strides), (w.shape, w.strides), (y.shape, y.strides)
    return _plan(algorithms, geometry, x.dtype, get_num_threads(), *operands)


def _convolve(
    x: np.ndarray, w: np.ndarray, y: np.ndarray, bias: np.ndarray | None, geometry: ConvGeometry
) -> None:
    _plan_for(FORWARD, x, w, y, geometry)(x, w, y, bias)


@_remember
def _padder(shape: Shape, strides: Shape, padding: Padding, dtype: np.dtype) -> ChannelsLast:
    return ChannelsLast(Layout.of(shape, strides, dtype), padding, dtype, threads=1)


def _channels_last(images: np.ndarray, padding: Padding = NO_PADDING) -> np.ndarray:
    return _padder(images.shape, images.strides, padding, images.dtype)(images)


def _by_group(weight: np.ndarray, groups: int) -> np.ndarray:
    """The weight as (groups, out, in, height, width), with its output or its input channels adjacent."""
    outputs, inputs, height, width = weight.shape
    if weight.strides[0] != weight.itemsize and (weight.strides[1] != weight.itemsize or inputs == 1):
        weight = copy(weight.transpose(2, 3, 1, 0)).transpose(3, 2, 0, 1)
    return weight.reshape(groups, outputs // groups, inputs, height, width)


@_remember
def _output_shape(op: str, x: Shape, w: Shape, geometry: ConvGeometry, *dtypes: np.dtype) -> Shape:
    check_dtypes(op, *dtypes)
    if len(x) != 4 or len(w) != 4:
        raise ValueError(f"{op}: needs 4-d images and weights, not shapes {x} and {w}")
    size = geometry.output_size((x[2], x[3]), (w[2], w[3]))
    if x[1] != w[1] * geometry.groups or w[0] % geometry.groups:
        raise ValueError(f"{op}: a weight of shape {w} does not fit images {x} in {geometry.groups} group(s)")
    return x[0], w[0], *size


def _check_grad(
    op: str, x: Shape, w: Shape, grad: np.ndarray, geometry: ConvGeometry, dtype: np.dtype
) -> None:
    expected = _output_shape(op, x, w, geometry, dtype, grad.dtype)
    if grad.shape != expected:
        raise ValueError(f"{op}: images {x} and a weight {w} give shape {expected}, not {grad.shape}")


def conv2d(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None, geometry: ConvGeometry) -> np.ndarray:
    """The cross-correlation of images with a weight, plus a bias for each output channel."""
    return _by_best_of(STEADY_FORWARD if is_steady(weight) else FORWARD, x, weight, bias, geometry)


def _by_best_of(
    algorithms: tuple, x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None, geometry: ConvGeometry
) -> np.ndarray:
    shape = _output_shape("conv2d", x.shape, weight.shape, geometry, x.dtype, weight.dtype)
    bias = checked_bias("conv2d", bias, shape[1], x.dtype)
    y = empty_channels_last(shape, x.dtype)
    if x.size and weight.size:
        x, w = aligned(x), _by_group(aligned(weight), geometry.groups)
        _plan_for(algorithms, x, w, y, geometry)(x, w, y, bias)
    elif bias is None:
        fill(y, 0)
    else:
        copy(bias[:, None, None], out=y)
    return y


def conv2d_weight_grad(
    x: np.ndarray, grad: np.ndarray, geometry: ConvGeometry, kernel_size: Pair
) -> np.ndarray:
    """The gradient of `conv2d` with respect to its weight."""
    if x.ndim != 4 or grad.ndim != 4:
        raise ValueError(f"conv2d_weight_grad: needs 4-d images, not shapes {x.shape} and {grad.shape}")
    outputs, inputs = grad.shape[1], x.shape[1] // max(1, geometry.groups)
    _check_grad("conv2d_weight_grad", x.shape, (outputs, inputs, *kernel_size), grad, geometry, x.dtype)
    result = empty((*kernel_size, inputs, outputs), x.dtype).transpose(3, 2, 0, 1)
    if x.size and grad.size:
        x, grad = aligned(x), _channels_last(aligned(grad))
        w = result.reshape(geometry.groups, outputs // geometry.groups, inputs, *kernel_size)
        _plan_for(WEIGHT_GRAD, x, w, grad, geometry)(x, grad, w, None)
    else:
        fill(result, 0)
    return result


class _Phase(NamedTuple):
    """Along one axis, every stride-th input position. The same taps reach them all, so their gradient is a
    convolution of stride 1 with those taps, in reverse."""

    positions: slice
    taps: slice
    dilation: int
    first: int  # the range of the incoming gradient that it reads, which may stick out at both ends
    end: int


def _phases(size: int, taps: int, stride: int, padding: int, dilation: int) -> list[_Phase]:
    """The phases of one axis, without those that no tap reaches."""
    phases, period = [], stride // math.gcd(stride, dilation)  # taps this far apart reach the same positions
    for tap in range(min(period, taps)):
        position, reaching = (tap * dilation - padding) % stride, range(tap, taps, period)
        if position < size:
            first, last = ((position + padding - reaching[end] * dilation) // stride for end in (-1, 0))
            step = period * dilation // stride if len(reaching) > 1 else 1
            backwards, end = slice(reaching[-1], None, -period), last + ceil_div(size - position, stride)
            phases.append(_Phase(slice(position, None, stride), backwards, step, first, end))
    return phases


@_remember
def _input_grad_steps(
    geometry: ConvGeometry, input_size: Pair, kernel_size: Pair, grad_size: Pair
) -> tuple[Padding, list[tuple[tuple, tuple, tuple, ConvGeometry]], bool]:
    """The gradient's padding; each convolution as indices into gradient, weight and result, and a geometry;
    and whether these fill the result."""
    stride, padding, dilation, groups = geometry
    axes = [_phases(input_size[i], kernel_size[i], stride[i], padding[i][0], dilation[i]) for i in (0, 1)]
    if not all(axes):
        return NO_PADDING, [], False
    (top, bottom), (left, right) = (
        (-min(phase.first for phase in axis), max(phase.end for phase in axis) - size)
        for axis, size in zip(axes, grad_size, strict=True)
    )
    # Several phases share one padded copy, unless it would be huge. Otherwise each pads for itself.
    padded_area = (top + grad_size[0] + bottom) * (left + grad_size[1] + right)
    shared = len(axes[0]) * len(axes[1]) > 1 and padded_area <= MOST_PADDING * math.prod(input_size)
    steps = []
    for y, x in itertools.product(*axes):
        window = slice(top + y.first, top + y.end), slice(left + x.first, left + x.end)
        own = (-y.first, y.end - grad_size[0]), (-x.first, x.end - grad_size[1])
        inner = ConvGeometry((1, 1), NO_PADDING if shared else own, (y.dilation, x.dilation), groups)
        indices = (..., *window) if shared else (...,), (..., y.taps, x.taps), (..., y.positions, x.positions)
        steps.append((*indices, inner))
    complete = all(len(axes[i]) == min(stride[i], input_size[i]) for i in (0, 1))
    return ((top, bottom), (left, right)) if shared else NO_PADDING, steps, complete


def _phases_as_channels(
    grad: np.ndarray, weight: np.ndarray, geometry: ConvGeometry, input_size: Pair
) -> np.ndarray:
    """The input gradient from one convolution, in whose result each pixel holds a block of the stride's size.

    The weight is filled up with zeros to whole blocks, which would spread inf and NaN.
    """
    (outputs, inputs, height, width), block = weight.shape, geometry.stride
    down, across = ceil_div(height, block[0]), ceil_div(width, block[1])
    filled = fill(empty((outputs, down * block[0], across * block[1], inputs), weight.dtype), 0)
    copy(weight.transpose(0, 2, 3, 1), out=filled[:, :height, :width])
    by_tap = copy(filled.reshape(outputs, down, block[0], across, -1).transpose(1, 3, 0, 2, 4))
    backwards = by_tap.reshape(down, across, outputs, -1)[::-1, ::-1].transpose(3, 2, 0, 1)
    full = ConvGeometry(padding=((down - 1,) * 2, (across - 1,) * 2))
    is_filled = height % block[0] or width % block[1]  # Winograd would find taps of zeros, and give up
    blocks = _by_best_of(DIRECT if is_filled else FORWARD, grad, backwards, None, full)
    images, _, rows, columns = blocks.shape
    lines = copy(blocks.transpose(0, 2, 3, 1).reshape(images, rows, columns, block[0], -1).swapaxes(2, 3))
    padded = lines.reshape(images, rows * block[0], columns * block[1], inputs).transpose(0, 3, 1, 2)
    (top, _), (left, _) = geometry.padding
    crop = (-top, top + input_size[0] - padded.shape[2]), (-left, left + input_size[1] - padded.shape[3])
    return _channels_last(padded, crop)


def _has_thin_phases(weight: np.ndarray, geometry: ConvGeometry) -> bool:
    """Whether several phases, all of which some tap reaches, would each leave most lanes idle."""
    (stride, _, dilation, groups), (_, inputs, height, width) = geometry, weight.shape
    is_plain = dilation == (1, 1) and groups == 1 and height >= stride[0] and width >= stride[1]
    return is_plain and stride != (1, 1) and inputs <= _THIN_CHANNELS


@_remember
def _input_grad_mending(geometry: ConvGeometry, dtype: np.dtype, *operands: Any) -> Mending:
    grad, w, result, witness = (Layout.of(shape, strides, dtype) for shape, strides in operands)
    return Mending(input_grad_sums(Problem(grad, w, result, geometry, dtype, 1)), 1, witness)


def conv2d_input_grad(
    grad: np.ndarray, weight: np.ndarray, geometry: ConvGeometry, input_size: Pair
) -> np.ndarray:
    """The gradient of `conv2d` with respect to images of size (H, W): a transposed convolution."""
    if grad.ndim != 4 or weight.ndim != 4:
        raise ValueError(f"conv2d_input_grad: needs 4-d operands, not shapes {grad.shape} and {weight.shape}")
    shape = grad.shape[0], weight.shape[1] * geometry.groups, *input_size
    _check_grad("conv2d_input_grad", shape, weight.shape, grad, geometry, weight.dtype)
    if not (grad.size and math.prod(shape)):
        return fill(empty_channels_last(shape, grad.dtype), 0)
    grad, weight = aligned(grad), aligned(weight)
    if grad.shape[2:] == (1, 1) and geometry.dilation == (1, 1):
        # With one window the stride is free. This one gives each tap a phase, and so multiplies no padding.
        down, across = geometry.stride
        geometry = geometry._replace(stride=(max(down, weight.shape[2]), max(across, weight.shape[3])))
    if _has_thin_phases(weight, geometry):
        result = witness = _phases_as_channels(grad, weight, geometry, input_size)
        backwards = weight[None].swapaxes(1, 2)
    else:
        result, backwards = (
            empty_channels_last(shape, grad.dtype),
            _by_group(weight, geometry.groups).swapaxes(1, 2),
        )
        border, steps, complete = _input_grad_steps(geometry, shape[2:], weight.shape[2:], grad.shape[2:])
        if not complete:
            fill(result, 0)
        padded = _channels_last(grad, border)
        for window, taps, positions, inner in steps:
            _convolve(padded[window], backwards[taps], result[positions], None, inner)
        # A weight that is not finite spoils its whole phase, even where it only met padding.
        witness = result[0, :, : geometry.stride[0], : geometry.stride[1]]
    layouts = ((array.shape, array.strides) for array in (grad, backwards, result, witness))
    _input_grad_mending(geometry, grad.dtype, *layouts)(grad, backwards, result, None, witness=witness)
    return result
