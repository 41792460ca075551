"""Undoing max pooling: each maximum goes back to where it came from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autograd import Tensor
from autograd.core import as_tensor
from autograd.ops import unpooling
from nn.functional.arguments import Sizes, explained, integers, per_axis, remembered, shaped


@remembered
def _unpooled(
    shape: tuple[int, ...], rank: int, kernel: Any, stride: Any, padding: Any, wanted: Any
) -> tuple[int, ...]:
    if len(shape) - rank not in (1, 2):
        raise ValueError(f"the input needs {rank + 2} dimensions (N, C, ...), or {rank + 1} without N")
    kernel = per_axis("kernel_size", kernel, rank)
    stride = kernel if stride is None else per_axis("stride", stride, rank)
    axes = zip(shape[-rank:], kernel, stride, per_axis("padding", padding, rank, least=0), strict=True)
    least = [(size - 1) * step + window - 2 * border for size, window, step, border in axes]
    sizes = per_axis("the output size", least if wanted is None else wanted[-rank:], rank)
    if any(abs(size - usual) >= step for size, usual, step in zip(sizes, least, stride, strict=True)):
        raise ValueError(f"output_size {sizes} must be within a stride of {tuple(least)}")
    return sizes


def _unpool(rank: int, input: Any, indices: Any, *settings: Any) -> Tensor:
    x = as_tensor(input)
    sizes, places = (
        _unpooled(x.shape, rank, *settings),
        integers("indices", shaped("indices", indices, x.shape)),
    )
    return unpooling.max_unpool.apply(x, places, sizes=sizes)


@explained
def max_unpool1d(
    input: Any,
    indices: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put maxima (N, C, L) back at the indices that `max_pool1d` gave, among zeros."""
    return _unpool(1, input, indices, kernel_size, stride, padding, output_size)


@explained
def max_unpool2d(
    input: Any,
    indices: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put maxima (N, C, H, W) back at the indices that `max_pool2d` gave, among zeros."""
    return _unpool(2, input, indices, kernel_size, stride, padding, output_size)


@explained
def max_unpool3d(
    input: Any,
    indices: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put maxima (N, C, D, H, W) back at the indices that `max_pool3d` gave, among zeros."""
    return _unpool(3, input, indices, kernel_size, stride, padding, output_size)
