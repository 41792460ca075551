"""Moving blocks of images into Winograd's domain and out of it: the counterpart of packing.

A block is (first item, items, first channel, channels), and may reach past the end of either.
"""

from typing import NamedTuple

import numpy as np

from autograd.kernels.conv.winograd.transforms import transform
from autograd.kernels.gemm.packing import copy_block
from autograd.kernels.runtime.addressing import Layout, Pointer, pointer
from autograd.kernels.runtime.compiler import helper

Block = tuple[int, int, int, int]


class Stack(NamedTuple):
    """A stack of images, each covered by a grid of squares: the items."""

    items: int
    channels: int
    image_step: int
    channel_step: int  # 1, except in a weight whose images are adjacent instead
    row_step: int
    column_step: int
    height: int
    width: int
    top: int = 0
    left: int = 0
    stride: int = 0
    dilation: int = 1  # with more, that many squares interleave along each axis
    down: int = 1
    across: int = 1
    transform: int = 0  # the address of its code
    side: int = 0  # of a square, on the way out

    @staticmethod
    def of(layout: Layout) -> "Stack":
        """The stack of (N, C, H, W) images that are one square each."""
        (images, channels, *size), (image_step, channel_step, *steps) = layout
        return Stack(images, channels, image_step, channel_step if channels > 1 else 1, *steps, *size)

    def tiled(self, output_size: tuple[int, ...], stride: int, dilation: int) -> "Stack":
        """The same images under the grid that covers an output in squares of `stride` pixels."""
        down, across = (-(-size // (stride * dilation)) * dilation for size in output_size)
        items = self.items * down * across
        return self._replace(items=items, stride=stride, dilation=dilation, down=down, across=across)


class Planes(NamedTuple):
    """A buffer in Winograd's domain, in the order [panel of channels][plane][item][channel in the panel].

    After the planes of the points comes one of squared sizes.
    """

    shared: int
    start: int  # in the scratch memory: from its beginning if shared, and else from the thread's part
    width: int
    plane_step: int
    panel_step: int


@helper
def _locate(stack: Stack, item: int, steps: tuple[int, int, int]) -> tuple[int, int, int, int]:
    """The image of an item, and the y, x and offset of its corner."""
    line, across = divmod(item, stack.across)
    image, down = divmod(line, stack.down)
    y = down * stack.stride - down % stack.dilation * (stack.stride - 1) - stack.top
    x = across * stack.stride - across % stack.dilation * (stack.stride - 1) - stack.left
    return image, y, x, image * steps[0] + y * steps[1] + x * steps[2]


@helper
def sweep_in(
    stack: Stack, pixels: Pointer, planes: Planes, target: Pointer, block: Block, room: Pointer
) -> None:
    """Transform a block into the planes, from `target` on.

    A weight whose channels are not adjacent is first transposed into `room`.
    """
    first, items, channel, channels = block
    items, channels = min(items, stack.items - first), min(channels, stack.channels - channel)
    image_step, row_step, column_step = stack.image_step, stack.row_step, stack.column_step
    pixels = pixels + channel * stack.channel_step
    if stack.channel_step != 1:
        tap_size, steps = items * planes.width, (image_step, stack.channel_step)
        for tap in range(stack.height * stack.width):
            y, x = divmod(tap, stack.width)
            source = pixels + (first * image_step + y * row_step + x * column_step)
            copy_block(source, steps, room + tap * tap_size, planes.width, items, channels, channels)
        pixels, first = room, 0
        image_step, row_step, column_step = planes.width, stack.width * tap_size, tap_size

    following = _locate(stack, first, (image_step, row_step, column_step))
    for item in range(items):
        (_, y, x, offset), following = (
            following,
            _locate(stack, first + item + 1, (image_step, row_step, column_step)),
        )
        corner, ahead = pixels + offset, following[3] - offset
        place = target + item * planes.width
        for c in range(0, channels, planes.width):
            window = corner + c, row_step, column_step, stack.dilation, y, x, stack.height, stack.width, ahead
            count = min(planes.width, channels - c)
            transform(stack.transform, (*window, place, planes.plane_step, count, room, room, room, room))
            place = place + planes.panel_step


@helper
def sweep_out(
    stack: Stack, pixels: Pointer, planes: Planes, source: Pointer, block: Block, extras: tuple
) -> None:
    """Transform a block of one panel out of the planes, and mark the pixels that are in doubt.

    The extras are the bias, the rows' and the columns' squared sizes, how far behind the pixels the sizes of
    partial sums lie or else 0, and the address of the marks or else 0.
    """
    (first, items, channel, channels), (bias, row_sizes, column_sizes, to_sizes, marks) = block, extras
    count = min(channels, stack.channels - channel)
    steps = stack.image_step, stack.row_step, stack.column_step
    following = _locate(stack, first, steps)
    for item in range(items):
        (image, y, x, offset), following = following, _locate(stack, first + item + 1, steps)
        corner, ahead = pixels + (offset + channel), following[3] - offset
        window = corner, stack.row_step, stack.column_step, stack.dilation, y, x, stack.height, stack.width
        sizes = corner + to_sizes if to_sizes else pointer(source[0], 0)
        place, judging = source + item * planes.width, (row_sizes + item * planes.width, column_sizes, sizes)
        doubts = transform(stack.transform, (*window, ahead, place, planes.plane_step, count, bias, *judging))
        for bit in range(stack.side**2 if doubts and marks else 0):
            i, j = y + bit // stack.side * stack.dilation, x + bit % stack.side * stack.dilation
            if (doubts >> bit) & (i < stack.height) & (j < stack.width):
                pointer(np.uint8(0), marks)[(image * stack.height + i) * stack.width + j] = 1
