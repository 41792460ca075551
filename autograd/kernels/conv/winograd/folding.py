"""Winograd's method for kernels that are too large for it or have stride 2, by folding taps into channels.

Along each axis the taps fall into two sets: even and odd for stride 2, and else the two halves.
Each set is a kernel of half the size with stride 1, over its own view of the image. The four pairs of sets
become four times the input channels of one smaller convolution.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from autograd.kernels.conv.direct import CHANNELS_LAST, OUTPUTS_LAST, Problem
from autograd.kernels.conv.winograd.plans import Tiles, Winograd
from autograd.kernels.conv.winograd.repair import Repair
from autograd.kernels.copies import copy, fill
from autograd.kernels.gemm import tuning
from autograd.kernels.gemm.blocking import ceil_div
from autograd.kernels.gemm.packing import ChannelsLast
from autograd.kernels.geometry import ConvGeometry
from autograd.kernels.runtime.addressing import Layout
from autograd.kernels.runtime.buffers import empty
from autograd.kernels.vectors.simd import lane_count


class Folded:
    """The plan of a folded convolution."""

    sums_tiles = False

    @staticmethod
    def suits(problem: Problem) -> bool:
        """Where the folded kernel has three or four taps each way."""
        (stride, _, dilation, groups), kernel = problem.geometry, problem.w.shape[3:]
        fits = min(kernel) > 4 and max(kernel) <= 8 and not Winograd.suits(problem)
        return fits and stride in ((1, 1), (2, 2)) and dilation == (1, 1) and groups == 1

    def __init__(self, problem: Problem) -> None:
        x, w, y, geometry, dtype, threads = problem
        (images, inputs, *size), stride = x.shape, geometry.stride[0]
        half = ceil_div(max(w.shape[3:]), 2)
        apart = 1 if stride == 2 else half  # the first taps of the two sets
        height, width = (length + half - 1 for length in y.shape[2:])
        (top, _), (left, _) = geometry.padding
        down, across = ((length - 1) * stride + apart + 1 for length in (height, width))
        padding = (top, down - top - size[0]), (left, across - left - size[1])
        self.pad = ChannelsLast(x, padding, dtype, threads)

        image, _, row, column = (step * dtype.itemsize for step in self.pad.layout.steps)
        self.view = (
            (images, height, width, 2, 2, inputs),
            (image, stride * row, stride * column, apart * row, apart * column, dtype.itemsize),
        )
        # The weight, filled up with zeros to an even size; then split into sets; then in the folded order.
        self.even = 2 * half, 2 * half, inputs, w.shape[1]
        self.split = (*((half, 2) if stride == 2 else (2, half)) * 2, inputs, w.shape[1])
        self.order = (0, 2, 1, 3, 4, 5) if stride == 2 else (1, 3, 0, 2, 4, 5)

        folded_x = Layout.dense((images, 4 * inputs, height, width), CHANNELS_LAST)
        folded_w = Layout.dense((1, w.shape[1], 4 * inputs, half, half), OUTPUTS_LAST)
        self.tiles = Tiles(Problem(folded_x, folded_w, y, ConvGeometry(), dtype, threads), self.sums_tiles)
        self.repair = Repair(problem, self.sums_tiles, has_marks=not self.sums_tiles)
        copied = images * height * width * 4 * ceil_div(inputs, lane_count(dtype))
        copied += 2 * math.prod(self.even) // lane_count(dtype)
        copying = copied * tuning.COLD_VECTOR / threads + 6 * tuning.LAUNCH
        self.cycles = self.pad.cycles + copying + self.tiles.cycles + self.repair.cycles

    def fold(self, x: np.ndarray) -> np.ndarray:
        """The four views of x, side by side in the channels."""
        return copy(as_strided(self.pad(x), *self.view, writeable=False))

    def __call__(self, x: np.ndarray, w: np.ndarray, y: np.ndarray, bias: np.ndarray | None, /) -> None:
        """Fill y."""
        even = fill(empty(self.even, w.dtype), 0)
        copy(w[0].transpose(2, 3, 1, 0), out=even[: w.shape[3], : w.shape[4]])
        folded, (marks, is_special) = (
            copy(even.reshape(self.split).transpose(self.order)),
            self.repair.survey(x, w),
        )
        self.tiles(self.fold(x), folded, y, bias, marks, is_special)
        self.repair(x, w, y, bias, marks, is_special)


class FoldedWeightGrad(Folded):
    """The plan of a folded convolution's weight gradient."""

    sums_tiles = True

    def __call__(self, x: np.ndarray, y: np.ndarray, w: np.ndarray, bias: np.ndarray | None, /) -> None:
        """Fill w."""
        even = empty(self.even, w.dtype)
        in_folded_order = even.reshape(self.split).transpose(self.order)
        folded = empty(in_folded_order.shape, w.dtype)
        marks, is_special = self.repair.survey(x, y)
        self.tiles(self.fold(x), y, folded, None, None, is_special)
        copy(folded, out=in_folded_order)
        copy(even[: w.shape[3], : w.shape[4]], out=w[0].transpose(2, 3, 1, 0))
        self.repair(x, y, w, None, marks, is_special)
