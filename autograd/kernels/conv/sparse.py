"""Convolutions that read little of their padded images: a wide padding, with a stride or dilation to match.

The padded copy could fill the memory. So only the pixels that are read are laid out, window by window.
"""

import itertools
import math

import numpy as np

from autograd.kernels.conv.direct import CHANNELS_LAST, Direct, DirectWeightGrad, Problem
from autograd.kernels.copies import copy, fill
from autograd.kernels.gemm.blocking import ceil_div
from autograd.kernels.gemm.tuning import MOST_PADDING
from autograd.kernels.geometry import ConvGeometry
from autograd.kernels.runtime.addressing import Layout
from autograd.kernels.runtime.buffers import empty


def _windows_size(problem: Problem) -> list[int]:
    return [count * taps for count, taps in zip(problem.y.shape[2:], problem.w.shape[3:], strict=True)]


class Sparse:
    """A direct convolution over a copy in which the windows lie side by side."""

    algorithm: type[Direct | DirectWeightGrad] = Direct

    @staticmethod
    def suits(problem: Problem) -> bool:
        """Where a padded image dwarfs both the image and all its windows."""
        size = problem.x.shape[2:]
        padded = (length + sum(pad) for length, pad in zip(size, problem.geometry.padding, strict=True))
        return math.prod(padded) > MOST_PADDING * (math.prod(size) + math.prod(_windows_size(problem)))

    def __init__(self, problem: Problem) -> None:
        x, w, _, geometry, _, _ = self.problem = problem
        self.windows = Layout.dense((*x.shape[:2], *_windows_size(problem)), CHANNELS_LAST)
        side_by_side = ConvGeometry(stride=(w.shape[3], w.shape[4]), groups=geometry.groups)
        self.product = self.algorithm(problem._replace(x=self.windows, geometry=side_by_side))

    def _reads(self, axis: int) -> list[tuple[slice, slice]]:
        """Along one axis, for each tap that meets the image: its places in the copy, and in the image."""
        x, w, y, (stride, padding, dilation, _), _, _ = self.problem
        reads, taps, step = [], w.shape[3 + axis], stride[axis]
        for tap in range(taps):
            start = tap * dilation[axis] - padding[axis][0]
            first, end = (
                max(0, ceil_div(-start, step)),
                min(y.shape[2 + axis], ceil_div(x.shape[2 + axis] - start, step)),
            )
            if first < end:
                reads.append(
                    (
                        slice(first * taps + tap, end * taps, taps),
                        slice(start + first * step, start + end * step, step),
                    )
                )
        return reads

    def __call__(self, x: np.ndarray, b: np.ndarray, out: np.ndarray, bias: np.ndarray | None) -> None:
        """Fill `out`."""
        windows = fill(empty([self.windows.shape[axis] for axis in CHANNELS_LAST], x.dtype), 0)
        for (rows, ys), (columns, xs) in itertools.product(self._reads(0), self._reads(1)):
            copy(x.transpose(CHANNELS_LAST)[:, ys, xs], out=windows[:, rows, columns])
        self.product(windows, b, out, bias)


class SparseWeightGrad(Sparse):
    """The weight gradient, from the same copy."""

    algorithm = DirectWeightGrad
