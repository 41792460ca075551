"""Random tensors. Each function takes a `generator`, and the `options` of `ag.tensor`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from autograd import ops
from autograd.core import OpError, as_tensor, dtypes
from autograd.core.random import Generator
from autograd.core.tensor_base import NUMBERS
from autograd.core.views.writes import assign
from autograd.functions.arguments import broadcast_shape, floats, in_dtype, integers, ordered_like, sizes
from autograd.functions.creation import dtype_or, with_options
from autograd.ops import draws
from autograd.ops.complex import view_as_complex, view_as_real
from autograd.ops.draws import draw

if TYPE_CHECKING:
    from autograd._tensor import Tensor


def _float_dtype(name: str, dtype: Any) -> Any:
    dtype = dtype_or(dtype)
    if dtype.kind != "f":
        raise OpError(f"{name} gives floats, not {dtype}")
    return dtype


def rand(
    *shape: Any, size: Any = None, generator: Generator | None = None, dtype: Any = None, **options: Any
) -> Tensor:
    """Uniform numbers in [0, 1)."""
    dtype, size = dtype_or(dtype), sizes("rand", shape, size)
    if dtype.kind == "c":
        pairs = rand(*size, 2, generator=generator, dtype=dtypes.real_of(dtype))
        return with_options(view_as_complex(pairs).clone(), **options)
    return with_options(draw(draws.rand, generator, shape=size, dtype=_float_dtype("rand", dtype)), **options)


def randn(
    *shape: Any, size: Any = None, generator: Generator | None = None, dtype: Any = None, **options: Any
) -> Tensor:
    """Normal numbers with mean 0 and variance 1."""
    dtype, size = dtype_or(dtype), sizes("randn", shape, size)
    if dtype.kind == "c":  # each part has half the variance
        pairs = normal(0.0, 0.5**0.5, (*size, 2), generator=generator, dtype=dtypes.real_of(dtype))
        return with_options(view_as_complex(pairs).clone(), **options)
    dtype = _float_dtype("randn", dtype)
    return with_options(draw(draws.randn, generator, shape=size, dtype=dtype), **options)


def randint(
    low: Any = None,
    high: Any = None,
    size: Any = None,
    *,
    generator: Generator | None = None,
    dtype: Any = None,
    **options: Any,
) -> Tensor:
    """Integers in [low, high), as `randint(high, size)` or `randint(low, high, size)`."""
    if size is None:
        low, high, size = 0, low, high
    elif high is None:
        low, high = 0, low
    low, high = integers("randint", (low or 0, high))
    dtype = dtype_or(dtype, dtypes.int64)
    if low >= high:
        raise OpError(f"randint: there is no integer in [{low}, {high})")
    limits = np.iinfo(dtype if dtype.kind in "iu" else np.int64)
    if low < (0 if dtype.kind == "b" else limits.min) or high - 1 > (1 if dtype.kind == "b" else limits.max):
        raise OpError(f"randint: [{low}, {high}) is out of bounds for {dtype}")
    shape = sizes("randint", (size,))
    if high - low <= 2**32 and high <= 2**63:
        drawn = draw(draws.randint, generator, low, high - low, shape=shape, dtype=dtype)
    else:
        drawn = draw(draws.wide_randint, generator, low=low, high=high, shape=shape, dtype=dtype)
    return with_options(drawn, **options)


def randperm(n: int, *, generator: Generator | None = None, dtype: Any = None, **options: Any) -> Tensor:
    """The integers below `n`, in a random order."""
    (n,) = sizes("randperm", (n,))
    return with_options(in_dtype(draw(draws.randperm, generator, n=n), dtype), **options)


def _like(input: Tensor, drawn: Tensor, options: dict[str, Any]) -> Tensor:
    return ordered_like(drawn, input, options.get("memory_format"))


def rand_like(input: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    """`rand` with the input's shape and dtype."""
    input = as_tensor(input)
    return _like(input, rand(input.shape, dtype=dtype_or(dtype, input.dtype), **options), options)


def randn_like(input: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    """`randn` with the input's shape and dtype."""
    input = as_tensor(input)
    return _like(input, randn(input.shape, dtype=dtype_or(dtype, input.dtype), **options), options)


def randint_like(
    input: Any, low: int = 0, high: int | None = None, *, dtype: Any = None, **options: Any
) -> Tensor:
    """`randint` with the input's shape and dtype."""
    input = as_tensor(input)
    return _like(
        input, randint(low, high, input.shape, dtype=dtype_or(dtype, input.dtype), **options), options
    )


def normal(
    mean: Any = 0.0,
    std: Any = 1.0,
    size: Any = None,
    *,
    generator: Generator | None = None,
    dtype: Any = None,
    **options: Any,
) -> Tensor:
    """Normal numbers. `mean` and `std` are numbers or tensors; no gradient flows to them."""
    mean, std = _parameter(mean), _parameter(std)
    tensors = [x for x in (mean, std) if not isinstance(x, float)]
    size = () if size is None else sizes("normal", (size,))
    shape = broadcast_shape("normal", size, *[x.shape for x in tensors]) if tensors else size
    dtype = _float_dtype("normal", dtype_or(dtype, tensors[0].dtype if tensors else None))
    return with_options(draw(draws.normal, generator, mean, std, shape=shape, dtype=dtype), **options)


def _parameter(x: Any) -> Any:
    return x if isinstance(x, float) else float(x) if isinstance(x, NUMBERS) else as_tensor(x)


def bernoulli(input: Any, p: Any = None, *, generator: Generator | None = None) -> Tensor:
    """Ones with the probabilities in `input` (or `p`, if it is given), and zeros elsewhere."""
    input = as_tensor(input)
    p = input if p is None else _parameter(p)
    return draw(draws.bernoulli, generator, p, shape=tuple(input.shape), dtype=input.dtype)


def multinomial(
    input: Any, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Indices drawn in proportion to the weights in a vector, or in each row of a matrix."""
    input = floats("multinomial", input)
    if input.ndim not in (1, 2) or num_samples < 1:
        raise OpError(
            f"multinomial of shape {input.shape}: it needs a vector or a matrix, and at least 1 sample"
        )
    input = draws.multinomial_weights.apply(input, needed=1 if replacement else num_samples)
    if replacement or num_samples == 1:
        ends = (input / input.amax(-1, True)).cumsum(-1, dtype=np.float64)
        chances = rand(*input.shape[:-1], num_samples, generator=generator, dtype=np.float64)
        if num_samples == 1:  # counting is as little work as the sums were, and needs no loop over the rows
            return (ends / ends[..., -1:] <= chances).sum(-1, keepdim=True)
        return ops.searchsorted.apply(ends / ends[..., -1:], chances, right=True)
    # The order in which exponential clocks ring, each at the rate of its weight.
    times = draw(draws.exponential, generator, 1.0, shape=tuple(input.shape), dtype=dtypes.float64)
    return ops.topk.apply(times.log() - input.log(), dim=input.ndim - 1, first=0, count=num_samples)[1]


def uniform_(input: Tensor, a: float = 0.0, to: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill with uniform numbers from `a` up to `to`."""
    if not a <= to:
        raise OpError(f"uniform_: the range from {a} to {to} is empty")
    if input.dtype.kind == "c":
        uniform_(view_as_real(input), a, to, generator=generator)
        return input
    dtype, a, to = _float_dtype("uniform_", input.dtype), float(a), float(to)
    last = float(np.nextafter(dtype.type(to), dtype.type(a)))
    assign(input, draw(draws.uniform, generator, a, to - a, last, shape=tuple(input.shape), dtype=dtype))
    return input


def normal_(
    input: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill with normal numbers."""
    if input.dtype.kind == "c":
        normal_(view_as_real(input), mean, std * 0.5**0.5, generator=generator)
        return input
    assign(input, normal(mean, std, input.shape, generator=generator, dtype=input.dtype))
    return input


def bernoulli_(input: Tensor, p: Any = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with ones with probability `p`, and zeros elsewhere."""
    assign(input, bernoulli(input, p, generator=generator))
    return input


def exponential_(input: Tensor, lambd: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill with exponentially distributed numbers of mean `1 / lambd`."""
    if not lambd > 0:
        raise OpError(f"exponential_: the rate must be positive, not {lambd}")
    dtype = _float_dtype("exponential_", input.dtype)
    assign(input, draw(draws.exponential, generator, float(lambd), shape=tuple(input.shape), dtype=dtype))
    return input


def random_(input: Tensor, low: int, to: int | None = None, *, generator: Generator | None = None) -> Tensor:
    """Fill with integers in [low, to). A single argument is the upper end."""
    assign(input, randint_like(input, low, to, generator=generator))
    return input
