"""Direct convolution and its weight gradient, each stated as a contraction over padded, channels-last images.

Every class is a plan for one `Problem`. It knows its `cycles`, and says with `suits` where it applies.
"""

from typing import NamedTuple

import numpy as np

from autograd.kernels import tuning
from autograd.kernels.addressing import Layout
from autograd.kernels.buffers import empty, empty_channels_last
from autograd.kernels.contraction import Contraction, Loop
from autograd.kernels.geometry import NO_PADDING, ConvGeometry
from autograd.kernels.packing import ChannelsLast
from autograd.kernels.simd import lane_count


class Problem(NamedTuple):
    """A convolution y = conv(x, w) with no empty operand. For a weight gradient, y is the incoming gradient.

    Images are (N, C, H, W), and the weight is (groups, out, in, height, width) with channels counted per group.
    """

    x: Layout
    w: Layout
    y: Layout
    geometry: ConvGeometry
    dtype: np.dtype
    threads: int

    @property
    def is_depthwise(self) -> bool:
        """Whether each channel is a group of its own."""
        return self.w.shape[1] == self.w.shape[2] == 1 < self.w.shape[0]

    def padded_x(self) -> ChannelsLast:
        """The plan that pads x."""
        return ChannelsLast(self.x, self.geometry.padding, self.dtype, self.threads)


class _Loops(NamedTuple):
    """The seven loops of a convolution, with their steps through x, w and y as those of a, b and out."""

    group: Loop
    pixels: list[Loop]
    taps: list[Loop]  # with the input channels, innermost
    outputs: Loop


def _loops(x: Layout, w: Layout, y: Layout, geometry: ConvGeometry) -> _Loops:
    groups, outputs, inputs = w.shape[:3]
    pixels, taps = [Loop(y.shape[0], a=x.steps[0], out=y.steps[0])], []
    for axis, stride, dilation in zip((-2, -1), geometry.stride, geometry.dilation, strict=True):
        pixels.append(Loop(y.shape[axis], a=stride * x.steps[axis], out=y.steps[axis]))
        taps.append(Loop(w.shape[axis], a=dilation * x.steps[axis], b=w.steps[axis]))
    taps.append(Loop(inputs, a=1, b=w.steps[2]))
    return _Loops(Loop(groups, inputs, w.steps[0], outputs), pixels, taps, Loop(outputs, b=w.steps[1], out=1))


class Direct:
    """Rows are pixels, columns are output channels, and the sum runs over the window."""

    @staticmethod
    def suits(problem: Problem) -> bool:
        """Always."""
        return True

    def __init__(self, problem: Problem) -> None:
        self.pad = problem.padded_x()
        group, pixels, taps, outputs = _loops(self.pad.layout, problem.w, problem.y, problem.geometry)
        batch, columns = ([], group) if problem.is_depthwise else ([group], outputs)
        self.product = Contraction(
            batch, pixels, taps, columns, problem.dtype, problem.threads, problem.y.is_dense, outputs.length
        )
        self.cycles = self.pad.cycles + self.product.cycles

    def __call__(self, x: np.ndarray, w: np.ndarray, y: np.ndarray, bias: np.ndarray | None) -> bool:
        """Fill y."""
        self.product(self.pad(x), w, y, bias)
        return True


class FewOutputs:
    """For too few output channels to fill a vector, as in the input gradient of an early layer.

    The columns are every pair of a horizontal tap and an output channel. A second, lanewise pass shifts
    each tap's share into place and adds them up.
    """

    @staticmethod
    def suits(problem: Problem) -> bool:
        """Where the taps side by side waste fewer lanes."""
        groups, outputs, _, _, width = problem.w.shape
        uncropped = min(problem.geometry.padding[1]) >= 0
        return groups == 1 < width and 2 * outputs <= lane_count(problem.dtype) and uncropped

    def __init__(self, problem: Problem) -> None:
        x, w, y, geometry, dtype, threads = problem
        _, outputs, inputs, height, width = w.shape
        vertical, (left, right) = geometry.padding
        self.pad = ChannelsLast(x, (vertical, (0, 0)), dtype, threads)
        shape = y.shape[0], width * outputs, y.shape[2], left + x.shape[3] + right
        self.shares, self.inside = Layout.dense(shape, (0, 2, 3, 1)), slice(left, left + x.shape[3])

        tall = Layout.dense((1, width * outputs, inputs, height, 1), (0, 3, 4, 2, 1))
        inside = self.shares._replace(shape=(*shape[:3], x.shape[3]))
        down = geometry._replace(stride=(geometry.stride[0], 1))
        _, pixels, taps, columns = _loops(self.pad.layout, tall, inside, down)
        self.product = Contraction([], pixels, taps, columns, dtype, threads, dense=False)

        across = geometry._replace(stride=(1, geometry.stride[1]))
        pixels = _loops(self.shares, w, y, across).pixels
        shifts = [Loop(width, a=geometry.dilation[1] * self.shares.steps[3] + outputs)]
        self.fold = Contraction([], pixels, shifts, Loop(outputs, a=1), dtype, threads, dense=False)
        self.one = np.ones(outputs, dtype)
        self.cycles = self.pad.cycles + self.product.cycles + self.fold.cycles + 2 * tuning.LAUNCH

    def __call__(self, x: np.ndarray, w: np.ndarray, y: np.ndarray, bias: np.ndarray | None) -> bool:
        """Fill y, unless a weight is not finite: the border here stands for its product with zero."""
        tall = np.ascontiguousarray(w[0].transpose(2, 1, 3, 0))
        if not np.isfinite(tall).all():
            return False
        shares = empty_channels_last(self.shares.shape, y.dtype)
        shares[..., : self.inside.start] = shares[..., self.inside.stop :] = 0
        self.product(self.pad(x), tall, shares[..., self.inside])
        self.fold(shares, self.one, y, bias)
        return True


def _to_weight(loops: list[Loop]) -> list[Loop]:
    """The same loops for the product of x and y into w."""
    return [Loop(loop.length, loop.a, loop.out, loop.b) for loop in loops]


class DirectWeightGrad:
    """Rows are the window's taps and channels, columns are output channels, and the sum runs over pixels."""

    suits = Direct.suits

    def __init__(self, problem: Problem) -> None:
        _, w, y, geometry, dtype, threads = problem
        self.pad, self.order = problem.padded_x(), ChannelsLast(y, NO_PADDING, dtype, threads)
        loops = _loops(self.pad.layout, w, self.order.layout, geometry)
        group, outputs = _to_weight([loops.group, loops.outputs])
        batch, columns = ([], group) if problem.is_depthwise else ([group], outputs)
        self.product = Contraction(
            batch, _to_weight(loops.taps), _to_weight(loops.pixels), columns, dtype, threads
        )
        self.cycles = self.pad.cycles + self.order.cycles + self.product.cycles

    def __call__(self, x: np.ndarray, y: np.ndarray, w: np.ndarray, bias: None) -> bool:
        """Fill w."""
        self.product(self.pad(x), self.order(y), w)
        return True


class FewOutputsWeightGrad:
    """For too few output channels to fill a vector: they are the rows, and a row of the window the columns."""

    @staticmethod
    def suits(problem: Problem) -> bool:
        """Where a row of the window is wider, and lies in one piece."""
        groups, outputs, inputs, _, width = problem.w.shape
        in_one_piece = problem.padded_x().layout.steps[3] * problem.geometry.dilation[1] == inputs
        return groups == 1 and in_one_piece and outputs < min(width * inputs, lane_count(problem.dtype))

    def __init__(self, problem: Problem) -> None:
        _, w, y, geometry, dtype, threads = problem
        _, outputs, inputs, height, width = w.shape
        self.pad, self.shape = problem.padded_x(), (1, outputs, height, width, inputs)
        loops = _loops(self.pad.layout, w, y, geometry)
        batch = [Loop(height, b=loops.taps[0].a, out=width * inputs)]
        rows = [Loop(outputs, a=y.steps[1], out=height * width * inputs)]
        pixels = [Loop(loop.length, a=loop.out, b=loop.a) for loop in loops.pixels]
        self.product = Contraction(batch, rows, pixels, Loop(width * inputs, b=1), dtype, threads)
        self.cycles = self.pad.cycles + self.product.cycles + tuning.LAUNCH

    def __call__(self, x: np.ndarray, y: np.ndarray, w: np.ndarray, bias: None) -> bool:
        """Fill w."""
        transposed = empty(self.shape, w.dtype)
        self.product(y, self.pad(x), transposed)
        w[...] = transposed.transpose(0, 1, 4, 2, 3)
        return True
