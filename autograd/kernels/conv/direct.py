"""Direct convolution and its weight gradient, each stated as a contraction over padded, channels-last images.

An algorithm is a class. `suits(problem)` says where it applies, and an instance is a plan that knows its
`cycles`. Calling the plan with (x, w, y, bias), or (x, y, w, None) for a weight gradient, fills the third
array. It only allocates, takes views and launches kernels, whatever the values are.
"""

from typing import NamedTuple

import numpy as np

from autograd.kernels.gemm.contraction import Contraction, Loop, Loops, PadInTasks
from autograd.kernels.gemm.packing import ChannelsLast
from autograd.kernels.geometry import ConvGeometry
from autograd.kernels.runtime.addressing import Layout

# Orders in memory, outermost axis first: of images, and of a weight by group.
CHANNELS_LAST, OUTPUTS_LAST = (0, 2, 3, 1), (0, 3, 4, 2, 1)


class Problem(NamedTuple):
    """A convolution y = conv(x, w) with no empty operand. For a weight gradient, y is the incoming gradient.

    Images are (N, C, H, W), and the weight is (groups, out, in, height, width), with the channels of one
    group. The channels of y are adjacent in memory.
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


class ConvLoops(NamedTuple):
    """The seven loops of a convolution, with their steps through x, w and y as those of a, b and out."""

    group: Loop
    pixels: list[Loop]
    taps: list[Loop]  # with the input channels, innermost
    outputs: Loop


def conv_loops(x: Layout, w: Layout, y: Layout, geometry: ConvGeometry) -> ConvLoops:
    """The loops of a convolution whose x is padded already."""
    groups, outputs, inputs = w.shape[:3]
    pixels, taps = [Loop(y.shape[0], a=x.steps[0], out=y.steps[0])], []
    for axis, stride, dilation in zip((-2, -1), geometry.stride, geometry.dilation, strict=True):
        pixels.append(Loop(y.shape[axis], a=stride * x.steps[axis], out=y.steps[axis]))
        taps.append(Loop(w.shape[axis], a=dilation * x.steps[axis], b=w.steps[axis]))
    taps.append(Loop(inputs, a=1, b=w.steps[2]))
    return ConvLoops(
        Loop(groups, inputs, w.steps[0], outputs), pixels, taps, Loop(outputs, b=w.steps[1], out=1)
    )


class PaddedProduct:
    """A contraction whose first operand is x with its padding: copied beforehand, or by each task."""

    def __init__(
        self, problem: Problem, pad: ChannelsLast, loops: Loops, pixels_are_depth: bool = False
    ) -> None:
        self.pad: ChannelsLast | None = pad
        self.product = Contraction(loops, problem.dtype, problem.threads)
        self.cycles = pad.cycles + self.product.cycles
        if pad.tasks:
            window_lines = (problem.w.shape[3] - 1) * problem.geometry.dilation[0] + 1
            padding = PadInTasks(pad.border, window_lines, pixels_are_depth)
            fused = Contraction(loops, problem.dtype, problem.threads, padding)
            if fused.cycles < self.cycles:
                self.pad, self.product, self.cycles = None, fused, fused.cycles

    def __call__(self, x: np.ndarray, b: np.ndarray, out: np.ndarray, bias: np.ndarray | None) -> None:
        """Fill `out`."""
        self.product(self.pad(x) if self.pad else x, b, out, bias)


class Direct(PaddedProduct):
    """Rows are pixels, columns are output channels, and the sum runs over the window."""

    @staticmethod
    def suits(problem: Problem) -> bool:
        """Always."""
        return True

    def __init__(self, problem: Problem) -> None:
        pad = problem.padded_x()
        group, pixels, taps, outputs = conv_loops(pad.layout, problem.w, problem.y, problem.geometry)
        batch, columns = ([], group) if problem.is_depthwise else ([group], outputs)
        super().__init__(
            problem, pad, Loops(batch, pixels, taps, columns, problem.y.is_dense, outputs.length)
        )


def to_weight(loops: list[Loop]) -> list[Loop]:
    """The same loops for the product of x and y into w."""
    return [Loop(loop.length, loop.a, loop.out, loop.b) for loop in loops]


class DirectWeightGrad(PaddedProduct):
    """Rows are the window's taps and channels, columns are output channels, and the sum runs over pixels."""

    suits = Direct.suits

    def __init__(self, problem: Problem) -> None:
        pad = problem.padded_x()
        group, pixels, taps, outputs = conv_loops(pad.layout, problem.w, problem.y, problem.geometry)
        group, outputs = to_weight([group, outputs])
        batch, columns = ([], group) if problem.is_depthwise else ([group], outputs)
        super().__init__(problem, pad, Loops(batch, to_weight(taps), to_weight(pixels), columns), True)
