"""Shapes of convolutions and matrix products: everything that can be said without loading numba."""

import math
from typing import NamedTuple

import numpy as np

from autograd.kernels.runtime.buffers import empty_in_order

Pair = tuple[int, int]
Padding = tuple[Pair, Pair]
NO_PADDING = (0, 0), (0, 0)

# Below this many multiply-adds a product is done sooner by NumPy than a kernel can start, unless it is so
# thin that one of its matrices is large all the same.
SMALL_MATMUL, SMALL_MATRIX = 1 << 18, 1 << 15


class ConvGeometry(NamedTuple):
    """The settings that a 2-d convolution shares with its two gradients.

    `stride` and `dilation` are (height, width); `padding` is ((top, bottom), (left, right)). The ops also
    take lines and volumes, with one entry or three.
    """

    stride: Pair = (1, 1)
    padding: Padding = NO_PADDING
    dilation: Pair = (1, 1)
    groups: int = 1

    def output_size(self, input_size: Pair, kernel_size: Pair) -> Pair:
        """The (height, width) of the convolution's result. Raises ValueError if there is none."""
        if min(*self.stride, *self.dilation, *kernel_size, self.groups) < 1:
            raise ValueError(
                f"conv: stride {self.stride}, dilation {self.dilation}, kernel size {kernel_size} "
                f"and groups {self.groups} must be positive"
            )
        if min(input_size) < 0:
            raise ValueError(f"conv: the input size {input_size} is negative")
        padded = tuple(size + sum(pad) for size, pad in zip(input_size, self.padding, strict=True))
        span = tuple((size - 1) * step + 1 for size, step in zip(kernel_size, self.dilation, strict=True))
        if padded[0] < span[0] or padded[1] < span[1]:
            raise ValueError(f"conv: the kernel spans {span}, more than the padded input's {padded}")
        return (padded[0] - span[0]) // self.stride[0] + 1, (padded[1] - span[1]) // self.stride[1] + 1


def conv_weight_layout(weight: np.ndarray) -> np.ndarray:
    """A copy of an (out, in, height, width) weight that lies in memory as (height, width, in, out).

    That is the order of its gradient, and the one that the kernels read fastest. A depth comes before `in`.
    """
    spatial = list(range(2, weight.ndim))
    copy = empty_in_order(weight.shape, weight.dtype, (*spatial[-2:], *spatial[:-2], 1, 0))
    copy[...] = weight
    return copy


def matmul_is_small(a_shape: tuple[int, ...], b_shape: tuple[int, ...]) -> bool:
    """Whether `np.matmul` is the faster way to multiply arrays of these shapes."""
    a_shape, b_shape = (1, 1, *a_shape)[-max(2, len(a_shape)) :], (*b_shape, 1)[: max(2, len(b_shape))]
    a, b, depth = math.prod(a_shape), math.prod(b_shape), a_shape[-1]
    work = max(a * b_shape[-1], b * a_shape[-2])
    return work <= SMALL_MATMUL and max(a, b, work // max(depth, 1)) <= SMALL_MATRIX
