"""Checks and conversions that the functions share, and the decorator that makes their errors specific."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from autograd import Tensor
from autograd.core import OpError, as_tensor
from autograd.core.views import writes

Sizes = int | Sequence[int]  # one for all spatial dimensions, or one for each

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_INNER_OPS = re.compile(r"^(\w+( of shapes? [^:]*)?: )+")


def explained(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Make a function's errors name it and the shapes that it was given, whichever inner op raised them."""

    @functools.wraps(function)
    def call(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        try:
            return function(*args, **kwargs)
        except (ValueError, IndexError) as error:
            shapes = [str(x.shape) for x in (*args, *kwargs.values()) if isinstance(x, (Tensor, np.ndarray))]
            subject = f"{function.__name__} of shapes {', '.join(shapes)}" if shapes else function.__name__
            kind = IndexError if isinstance(error, IndexError) else OpError
            raise kind(f"{subject}: {_INNER_OPS.sub('', str(error))}") from None

    return call


def remembered(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Check shapes and settings once, since a layer gives the same ones in every step."""
    cached = functools.lru_cache(1024, typed=True)(function)

    @functools.wraps(function)
    def call(*args: Any) -> _Result:
        try:
            return cached(*args)
        except TypeError:  # a list or an array cannot be a key
            return function(*args)

    return call


def per_axis(name: str, value: Any, rank: int, least: int = 1) -> tuple[int, ...]:
    """An integer, or one for each of `rank` dimensions, as a tuple of `rank` integers from `least` up."""
    if type(value) is int:
        values = (value,) * rank
    else:
        try:
            values = tuple(map(operator.index, value if np.iterable(value) else [value]))
        except TypeError:
            raise ValueError(f"{name} must be made of integers, not {value!r}") from None
        if len(values) == 1:
            values *= rank
    if len(values) != rank or min(values) < least:
        raise ValueError(f"{name} must be one integer or {rank}, each at least {least}, not {value!r}")
    return values


def check_choice(name: str, value: Any, choices: Iterable[str]) -> None:
    """Raise unless `value` is one of the choices."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def shaped(name: str, value: Any, shape: tuple[int, ...]) -> Any:
    """An optional argument as a tensor, which must have this shape. None stays None."""
    if value is None:
        return None
    tensor = as_tensor(value)
    if tensor.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {tensor.shape}")
    return tensor


def check_broadcasts(name: str, value: Tensor, shape: tuple[int, ...]) -> None:
    """Raise unless `value` broadcasts to `shape`, without making it larger."""
    pairs = zip(value.shape[::-1], shape[::-1], strict=False)
    if value.ndim > len(shape) or any(size not in (1, full) for size, full in pairs):
        raise ValueError(f"{name} of shape {value.shape} does not broadcast to {shape}")


def integers(name: str, value: Any) -> Tensor:
    """An argument as a tensor, which must hold integers."""
    tensor = as_tensor(value)
    if tensor.dtype.kind not in "iu":
        raise ValueError(f"{name} must hold integers, not {tensor.dtype}")
    return tensor


def with_batch(input: Any, rank: int) -> tuple[Tensor, bool]:
    """The input as (N, C) and `rank` spatial dimensions, and whether it came with its N."""
    x = as_tensor(input)
    if len(x.shape) == rank + 2:
        return x, True
    if x.ndim != rank + 1:
        raise ValueError(f"the input needs {rank + 2} dimensions (N, C, ...), or {rank + 1} without N")
    return x.unsqueeze(0), False


def run(function: Callable[..., Any], input: Any, inplace: bool, *args: Any, **settings: Any) -> Any:
    """`function(input, ...)`, whose result goes into `input` itself if `inplace`."""
    if inplace and isinstance(input, (Tensor, np.ndarray)):
        return writes.update(as_tensor(input), function, *args, **settings)
    return function(input, *args, **settings)
