"""Pooling and resizing act on each dimension apart, so the ops on images serve lines and volumes too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autograd import Tensor
from nn.functional.arguments import with_batch

# `plane(values, neutral)` gives the (height, width) pair of a setting that has one value for each spatial
# dimension. `neutral` is the value that leaves a dimension as it is.
Plane = Callable[[Sequence[Any], Any], tuple[Any, ...]]


def _last_two(values: Sequence[Any], neutral: Any) -> tuple[Any, ...]:
    return tuple(values[-2:])


def _first(values: Sequence[Any], neutral: Any) -> tuple[Any, ...]:
    return values[0], neutral


def spatial_input(input: Any, rank: int) -> tuple[Tensor, bool]:
    """As `with_batch`, for an input that needs at least one element along each spatial dimension."""
    x, batched = with_batch(input, rank)
    if 0 in x.shape[2:]:
        raise ValueError("the input is empty along a spatial dimension")
    return x, batched


def by_planes(x: Tensor, function: Callable[[Tensor, Plane], Tensor]) -> Tensor:
    """Apply `function(images, plane)` along the one, two or three spatial dimensions of (N, C, ...)."""
    if x.ndim == 4:
        return function(x, _last_two)
    if x.ndim == 3:
        return function(x.unsqueeze(3), _first).squeeze(3)
    slices = function(x.flatten(1, 2), _last_two)
    height, width = slices.shape[2:]
    columns = slices.reshape(*x.shape[:3], height * width)
    return function(columns, _first).unflatten(3, (height, width))
