"""Direct convolutions with too few output channels to fill a vector, as in a network's first layers.

Each algorithm finds something else to put in the idle lanes.
"""

import math

import numpy as np

from autograd.kernels.conv.direct import (
    CHANNELS_LAST,
    OUTPUTS_LAST,
    Direct,
    DirectWeightGrad,
    PaddedProduct,
    Problem,
    conv_loops,
    to_weight,
)
from autograd.kernels.conv.mending import Mending, forward_sums
from autograd.kernels.copies import copy, fill
from autograd.kernels.gemm import tuning
from autograd.kernels.gemm.contraction import Contraction, Loop, Loops, PartialSums
from autograd.kernels.runtime.addressing import Layout
from autograd.kernels.runtime.buffers import empty, empty_channels_last
from autograd.kernels.vectors.simd import lane_count


class TapsInLanes:
    """The columns are every pair of a horizontal tap and an output channel.

    A second, lanewise pass shifts each tap's share into place and adds them up.
    """

    @staticmethod
    def suits(problem: Problem) -> bool:
        """Where there are taps, and room for at least two in a vector."""
        groups, outputs, _, _, width = problem.w.shape
        return groups == 1 < width and 2 * outputs <= lane_count(problem.dtype)

    def __init__(self, problem: Problem) -> None:
        x, w, y, geometry, dtype, threads = problem
        (_, outputs, inputs, height, width), (vertical, horizontal) = w.shape, geometry.padding
        self.shares = Layout.dense((y.shape[0], width * outputs, y.shape[2], x.shape[3]), CHANNELS_LAST)
        tall = Layout.dense((1, width * outputs, inputs, height, 1), OUTPUTS_LAST)
        down = geometry._replace(stride=(geometry.stride[0], 1), padding=(vertical, (0, 0)))
        self.product = Direct(Problem(x, tall, self.shares, down, dtype, threads))

        across = geometry._replace(stride=(1, geometry.stride[1]), padding=((0, 0), horizontal))
        folding = Problem(self.shares, w._replace(shape=(1, outputs, 1, 1, width)), y, across, dtype, threads)
        pad = folding.padded_x()
        pixels, (_, shift, _) = conv_loops(pad.layout, folding.w, y, across)[1:3]
        loops = Loops([], pixels, [Loop(width, a=shift.a + outputs)], Loop(outputs, a=1), dense=False)
        self.fold, self.ones = PaddedProduct(folding, pad, loops), np.ones(outputs, dtype)
        # The shares' padding stands for a weight's product with zero, which is wrong for inf and NaN.
        self.mending = (
            Mending(forward_sums(problem), threads, w, redoes_all=True) if any(horizontal) else None
        )
        moving = math.prod(self.shares.shape) / lane_count(dtype) * tuning.FAR_VECTOR / threads
        self.cycles = self.product.cycles + self.fold.cycles + moving + tuning.LAUNCH

    def __call__(self, x: np.ndarray, w: np.ndarray, y: np.ndarray, bias: np.ndarray | None, /) -> None:
        """Fill y."""
        shares = empty_channels_last(self.shares.shape, y.dtype)
        self.product(x, copy(w[0].transpose(2, 1, 3, 0)), shares, None)
        self.fold(shares, self.ones, y, bias)
        if self.mending:
            self.mending(x, w, y, bias, witness=w)


class WindowInLanes:
    """A weight gradient whose rows are the output channels, and whose columns are a row of the window."""

    @staticmethod
    def suits(problem: Problem) -> bool:
        """Where a row of the window is wider than the outputs, and lies in one piece."""
        groups, outputs, inputs, _, width = problem.w.shape
        in_one_piece = problem.padded_x().layout.steps[3] * problem.geometry.dilation[1] == inputs
        return (width == 1 or groups == 1 and in_one_piece) and outputs < min(
            width * inputs, lane_count(problem.dtype) // 2
        )

    def __init__(self, problem: Problem) -> None:
        _, w, y, geometry, dtype, threads = problem
        groups, outputs, inputs, height, width = w.shape
        self.pad, row = problem.padded_x(), width * inputs
        self.shape = groups, outputs, height, width, inputs
        group, pixels, taps, _ = conv_loops(self.pad.layout, w, y, geometry)
        batch = [Loop(groups, outputs, inputs, outputs * height * row), Loop(height, b=taps[0].a, out=row)]
        depth = [Loop(loop.length, a=loop.out, b=loop.a) for loop in pixels]
        loops = Loops(batch, [Loop(outputs, a=1, out=height * row)], depth, Loop(row, b=1))
        self.product = Contraction(loops, dtype, threads)
        transposing = tuning.LAUNCH + math.prod(w.shape) * tuning.NUMPY
        self.cycles = self.pad.cycles + self.product.cycles + transposing

    def __call__(self, x: np.ndarray, y: np.ndarray, w: np.ndarray, bias: None) -> None:
        """Fill w."""
        transposed = empty(self.shape, w.dtype)
        self.product(y, self.pad(x), transposed)
        copy(transposed.transpose(0, 1, 4, 2, 3), out=w)


def _pixels_in_a_vector(problem: Problem) -> int:
    """The most neighbouring pixels of y that fit in a vector, and divide a row."""
    _, outputs, _, width = problem.y.shape
    return max(n for n in range(1, max(1, lane_count(problem.dtype) // outputs) + 1) if width % n == 0)


class PixelsInLanes:
    """Neighbouring output pixels count as one, with all their channels. Its kernel is wider, and holds a
    shifted copy of the weight for each of them among zeros."""

    algorithm: type[Direct | DirectWeightGrad] = Direct

    @staticmethod
    def suits(problem: Problem) -> bool:
        """Where pixels fit side by side in a vector, and lie so in memory."""
        _, _, (shape, steps), (_, _, dilation, groups), _, _ = problem
        return groups == dilation[1] == 1 and steps[3] == shape[1] and _pixels_in_a_vector(problem) > 1

    def __init__(self, problem: Problem) -> None:
        _, outputs, inputs, height, width = problem.w.shape
        (images, _, down, across), steps = problem.y
        count, (vertical, stride) = _pixels_in_a_vector(problem), problem.geometry.stride
        self.shape = height, width + (count - 1) * stride, inputs, count, outputs
        # Where the copies lie in the wider kernel, as (copy, height, width, in, out).
        down_step, across_step, input_step, copy_step, _ = Layout.dense(self.shape, range(5)).steps
        copy_steps = stride * across_step + copy_step, down_step, across_step, input_step, 1
        self.copies = Layout((count, height, width, inputs, outputs), copy_steps)
        self.product = self.algorithm(
            problem._replace(
                w=Layout.dense((1, count * outputs, inputs, *self.shape[:2]), OUTPUTS_LAST),
                y=Layout(
                    (images, count * outputs, down, across // count), (steps[0], 1, steps[2], count * outputs)
                ),
                geometry=problem.geometry._replace(stride=(vertical, count * stride)),
            )
        )
        self.mending = Mending(forward_sums(problem), problem.threads, problem.x)
        self.adding = PartialSums(count, math.prod(problem.w.shape), problem.dtype, threads=1)
        checking = math.prod(problem.x.shape) / lane_count(problem.dtype) * tuning.FAR_VECTOR
        self.cycles = self.product.cycles + checking * (self.algorithm is Direct) + 3 * tuning.LAUNCH

    def copies_in(self, wide: np.ndarray) -> np.ndarray:
        """A view of the copies of the weight."""
        return np.ndarray(
            self.copies.shape, wide.dtype, wide, 0, [step * wide.itemsize for step in self.copies.steps]
        )

    def __call__(self, x: np.ndarray, w: np.ndarray, y: np.ndarray, bias: np.ndarray | None, /) -> None:
        """Fill y. The zeros in the kernel spread inf and NaN to the neighbours, which are then mended."""
        wide = fill(empty(self.shape, w.dtype), 0)
        copy(w[0].transpose(2, 3, 1, 0), out=self.copies_in(wide))
        self.product(x, wide, y, None if bias is None else copy(bias, out=empty(self.shape[3:], w.dtype)))
        self.mending(x, w, y, bias, witness=x)


class PixelsInLanesWeightGrad(PixelsInLanes):
    """The gradient of the wider kernel, summed over its copies of the weight."""

    algorithm = DirectWeightGrad

    def __call__(self, x: np.ndarray, y: np.ndarray, w: np.ndarray, bias: np.ndarray | None, /) -> None:
        """Fill w."""
        wide = empty(self.shape, w.dtype)
        self.product(x, y, wide, None)
        self.adding.add_up(copy(self.copies_in(wide)), w)


class RowsInLanes:
    """A depthwise convolution whose columns are a whole row of the image.

    The weight is repeated for each pixel of the row.
    """

    sums_pixels = False

    @staticmethod
    def suits(problem: Problem) -> bool:
        """Where a vector has room for two pixels, and the rows of x and y each lie in one piece."""
        channels, outputs, inputs, _, _ = problem.w.shape
        if (outputs, inputs, problem.geometry.stride[1]) != (1, 1, 1):
            return False
        in_one_piece = problem.padded_x().layout.steps[3] == problem.y.steps[3] == channels
        return in_one_piece and 2 * channels <= lane_count(problem.dtype)

    def __init__(self, problem: Problem) -> None:
        (channels, _, _, height, width), across = problem.w.shape, problem.y.shape[3]
        self.shape, row, pad = (height, width, across, channels), across * channels, problem.padded_x()
        repeated = Layout.dense((row, 1, 1, height, width), (3, 4, 1, 2, 0))
        columns, (images, down, _), taps, _ = conv_loops(pad.layout, repeated, problem.y, problem.geometry)
        rows = [images, down, Loop(1)]
        if self.sums_pixels:
            loops = Loops([], to_weight(taps), to_weight(rows), columns)
        else:
            loops = Loops([], rows, taps, columns, dense=False)
        self.product = PaddedProduct(problem, pad, loops, self.sums_pixels)
        self.adding = PartialSums(across, math.prod(problem.w.shape), problem.dtype, threads=1)
        self.cycles = self.product.cycles + tuning.LAUNCH + math.prod(self.shape) * tuning.NUMPY

    def __call__(self, x: np.ndarray, w: np.ndarray, y: np.ndarray, bias: np.ndarray | None, /) -> None:
        """Fill y."""
        repeated = copy(w[:, 0].transpose(2, 3, 1, 0), out=empty(self.shape, w.dtype))
        self.product(x, repeated, y, None if bias is None else copy(bias, out=empty(self.shape[2:], w.dtype)))


class RowsInLanesWeightGrad(RowsInLanes):
    """The gradient of the repeated weight, summed over the row."""

    sums_pixels = True

    def __call__(self, x: np.ndarray, y: np.ndarray, w: np.ndarray, bias: np.ndarray | None, /) -> None:
        """Fill w."""
        repeated = empty(self.shape, w.dtype)
        self.product(x, y, repeated, None)
        self.adding.add_up(copy(repeated.transpose(2, 0, 1, 3)), w)


def _groups_in_a_vector(problem: Problem) -> int:
    """The most groups whose outputs fit in a vector, and that divide the number of groups."""
    groups, outputs = problem.w.shape[:2]
    return max(n for n in range(1, max(1, lane_count(problem.dtype) // outputs) + 1) if groups % n == 0)


class GroupsInLanes:
    """A weight gradient in which neighbouring groups count as one. The blocks on its diagonal are theirs."""

    @staticmethod
    def suits(problem: Problem) -> bool:
        """Where groups fit side by side in a vector."""
        return not problem.is_depthwise and _groups_in_a_vector(problem) > 1

    def __init__(self, problem: Problem) -> None:
        (groups, outputs, inputs, *kernel), count = problem.w.shape, _groups_in_a_vector(problem)
        self.shape = groups // count, *kernel, count, inputs, count, outputs
        merged = Layout.dense((groups // count, count * outputs, count * inputs, *kernel), OUTPUTS_LAST)
        self.product = DirectWeightGrad(problem._replace(w=merged))
        self.cycles = self.product.cycles + 2 * tuning.LAUNCH + math.prod(problem.w.shape) * tuning.NUMPY

    def __call__(self, x: np.ndarray, y: np.ndarray, w: np.ndarray, bias: None) -> None:
        """Fill w."""
        merged = empty(self.shape, w.dtype)
        self.product(x, y, merged, None)
        diagonal = merged.diagonal(0, 3, 5).transpose(0, 5, 4, 3, 1, 2)
        copy(diagonal, out=w.reshape(diagonal.shape))
