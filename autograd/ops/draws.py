"""Random draws. Each is a pure function of a seed, and each element is a hash of the seed and its position.

So a draw is the same for any number of threads and any order in memory, and dropout keeps no mask.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd.core import Kind, Op
from autograd.core.dtypes import float32, float64
from autograd.core.modes import quiet, state
from autograd.core.primitives import align
from autograd.core.random import Generator, next_seed
from autograd.core.tensor_base import array_of_number, wrap
from autograd.core.transforms import Batch
from autograd.kernels.codegen.symbols import holds, positions
from autograd.kernels.hashing import random_bits, unit

if TYPE_CHECKING:
    from autograd._tensor import Tensor

Shape = tuple[int, ...]

_LOW_HALF = 0xFFFFFFFF


def _counts(seed: Any, shape: Shape) -> Any:
    return positions(math.prod(shape), seed, np.uint64).reshape(shape)


def _draw(formula: Callable[..., Any]) -> Op:
    """The op `formula(seed, *parameters, shape, ...)`, whose inputs all broadcast against `shape`."""

    def batch(batched: Sequence[bool], *inputs: Any, **settings: Any) -> Any:
        pairs = list(zip(inputs, batched, strict=True))
        ndim = max(len(settings["shape"]), *[x.ndim - flag for x, flag in pairs])
        return op.apply(*[align(x, ndim) if flag else x for x, flag in pairs], **settings)

    names = formula.__code__.co_varnames[: formula.__code__.co_argcount]
    op = Op(formula.__name__, formula, constants=names, batch=batch, generated=True, smallest=1)
    return op


@_draw
def seeds(seed: Any, *, shape: Shape) -> Any:
    """More seeds, from one."""
    return random_bits(seed, _counts(seed, shape))


@_draw
def rand(seed: Any, *, shape: Shape, dtype: np.dtype) -> Any:
    """Uniform in [0, 1)."""
    return unit(random_bits(seed, _counts(seed, shape)), dtype)


@_draw
def uniform(seed: Any, low: Any, width: Any, last: Any, *, shape: Shape, dtype: np.dtype) -> Any:
    """Uniform from `low` on. Rounding could reach the end, and `last` is the number before that."""
    drawn = rand.reference(seed, shape=shape, dtype=dtype)
    return np.minimum(drawn * width.astype(dtype) + low.astype(dtype), last.astype(dtype))


@_draw
def randn(seed: Any, *, shape: Shape, dtype: np.dtype) -> Any:
    """Standard normal, by Box and Muller's method. float32 takes its radius and angle from one word."""
    counts = _counts(seed, shape)
    if dtype == float32:
        bits = random_bits(seed, counts)
        u = ((bits >> 33).astype(np.int32).astype(float32) + 0.5) * 2.0**-31
        v = unit(bits << 40, float32)
    else:
        u, v = (unit(random_bits(seed, 2 * counts + i)) for i in (0, 1))
    return np.sqrt(-2 * np.log(u)) * np.cos(math.pi * v)


@_draw
def normal(seed: Any, mean: Any, std: Any, *, shape: Shape, dtype: np.dtype) -> Any:
    """Normal."""
    if not holds(std >= 0):
        raise ValueError("std must not be negative or NaN")
    return randn.reference(seed, shape=shape, dtype=dtype) * std.astype(dtype) + mean.astype(dtype)


@_draw
def exponential(seed: Any, rate: Any, *, shape: Shape, dtype: np.dtype) -> Any:
    """Exponential, and never 0 at the rate 1."""
    return (np.log(unit(random_bits(seed, _counts(seed, shape)))) * (-1 / rate)).astype(dtype)


@_draw
def bernoulli(seed: Any, p: Any, *, shape: Shape, dtype: np.dtype) -> Any:
    """1 with probability `p`."""
    if not holds((p >= 0) & (p <= 1)):
        raise ValueError("a probability is outside [0, 1]")
    return (unit(random_bits(seed, _counts(seed, shape))) < p).astype(dtype)


@_draw
def randint(seed: Any, low: Any, count: Any, *, shape: Shape, dtype: np.dtype) -> Any:
    """`low + bits * count // 2**64`. For a count up to 2**32, chances differ by at most 1 part in 2**32."""
    bits, count = random_bits(seed, _counts(seed, shape)), count.astype(np.uint64)
    scaled = (bits >> 32) * count + ((bits & _LOW_HALF) * count >> 32)
    return ((scaled >> 32).astype(np.int64) + low).astype(dtype)


def _wide_integers(seed: Any, *, low: int, high: int, shape: Shape, dtype: np.dtype) -> np.ndarray:
    drawn_as = np.int64 if dtype.kind == "f" else dtype
    return np.random.default_rng(int(seed)).integers(low, high, shape, drawn_as).astype(dtype)


def _usable_weights(weights: Any, *, needed: int) -> Any:
    if not holds((weights >= 0) & (weights < np.inf)):
        raise ValueError("a weight is negative, infinite or NaN")
    if not holds(np.sum(weights > 0, -1) >= needed):
        raise ValueError(f"each row needs at least {needed} positive weights")
    return np.copy(weights)


wide_randint = Op("randint", _wide_integers, constants=["seed"])
randperm = Op(
    "randperm", lambda seed, *, n: np.random.default_rng(int(seed)).permutation(n), constants=["seed"]
)
multinomial_weights: Op = Op(
    "multinomial",
    _usable_weights,
    batch=lambda _, weights, **settings: multinomial_weights.apply(weights, **settings),
    generated=True,
)


def _dropout(x: Any, seed: Any, p: Any, *, shape: Shape) -> Any:
    """There is one draw for each element of `shape`, which broadcasts."""
    counts = _counts(seed, shape)
    if x.shape == shape:  # so that the mask is made in the order in which `x` lies in memory
        counts, in_c_order = np.empty_like(x, np.uint64), counts
        counts[...] = in_c_order
    return x * np.where(unit(random_bits(seed, counts)) < p, 0, (1 / (1 - p)).astype(x.dtype))


dropout: Op = Op(
    "dropout",
    _dropout,
    lambda grad, seed, p, shape: dropout(grad, seed, p, shape=shape),
    kind=Kind.ELEMENTWISE,
    floating=True,
    generated=True,
    smallest=1,
)


def new_seed(generator: Generator | None = None) -> Tensor:
    """The input for one draw. Under `vmap` it follows the `randomness` argument."""
    batches = [level for level in state.levels if isinstance(level, Batch)]
    if not batches:
        return wrap(next_seed(generator))
    if any(level.randomness == "error" for level in batches):
        raise RuntimeError('random numbers under vmap need randomness="different" or randomness="same"')
    batches = [level for level in batches if level.randomness == "different"]
    seed = wrap(next_seed(generator))
    if batches:
        seed = seeds.apply(seed, shape=tuple(level.size for level in batches))
    for level in batches:
        seed = wrap(seed, None, None, level)
    return seed


def as_real(number: float) -> Tensor:
    """A rate or a scale with all its digits. It may vary between the replays of a compiled call."""
    return wrap(array_of_number(number, float64))


def draw(op: Op, generator: Generator | None, *parameters: Any, **settings: Any) -> Tensor:
    """Run a draw with a new seed. Numbers among the parameters keep all their digits."""
    if not (parameters or state.levels or state.observers):  # the chores would take longer than the draw
        return wrap(np.asarray(quiet().run(op.forward, next_seed(generator), **settings)))
    inputs = [
        as_real(x) if isinstance(x, float) else wrap(np.array(x)) if isinstance(x, int) else x
        for x in parameters
    ]
    return op.apply(new_seed(generator), *inputs, **settings)
