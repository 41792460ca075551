"""Scatters that do not add: each place gets the largest, the smallest or the product of what is sent there.

`x` is the table, and `src` and `index` have one shape. The index names places along `dim`, and its own
position names them along the other dimensions.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.core import Fused, Op, elementwise
from autograd.core.indexing import ALL, put, scatter, select, take
from autograd.core.primitives import cast, clone, where
from autograd.kernels.codegen.symbols import positions
from autograd.kernels.dispatch import Dispatcher
from autograd.ops.gathering import elements_along
from autograd.ops.lookup import checked_index


@functools.partial(Dispatcher, smallest=1)
def _flat_places(index: Any, *, shape: tuple[int, ...], dim: int) -> Any:
    places = checked_index.reference(index, count=shape[dim]) * math.prod(shape[dim + 1 :])
    for d, size in enumerate(index.shape):
        if d != dim:
            line = positions(size, index) * math.prod(shape[d + 1 :])
            places = places + line.reshape(size, *[1] * (len(shape) - 1 - d))
    return places.reshape(-1)


def _merged_by(ufunc: np.ufunc) -> Callable[..., np.ndarray]:
    def merged(x: np.ndarray, src: np.ndarray, index: np.ndarray, *, dim: int) -> np.ndarray:
        out = x.copy()  # NumPy's `at` is fast only on vectors
        ufunc.at(out.reshape(-1), _flat_places(index, shape=x.shape, dim=dim), src.reshape(-1))
        return out

    return merged


# 1 where an element is the extreme that was chosen, and else 0.
is_chosen = elementwise("eq", lambda x, best: np.logical_or(x == best, x != x).astype(x.dtype))


def _extreme(ufunc: np.ufunc, worst: float) -> Op:
    def shared(grad: Any, wanted: list[bool], x: Any, src: Any, index: Any, out: Any, dim: int) -> list[Any]:
        """Ties share the gradient. An infinity in the table only holds the place, if anything comes."""
        pattern = elements_along(dim, len(x.shape))
        winners = is_chosen(src, take(out, index, index=pattern))
        counts = scatter(winners, index, index=pattern, shape=x.shape)
        own = where((x == worst) & (counts > 0), 0, is_chosen(x, out))
        share = grad / (counts + own)
        return [
            where(own > 0, share, 0) if wanted[0] else None,
            where(winners > 0, take(share, index, index=pattern), 0) if wanted[1] else None,
            None,
        ]

    return Op("scatter_reduce", _merged_by(ufunc), joint=shared, constants=["index"], selects=True)


scatter_amax, scatter_amin = _extreme(np.maximum, -math.inf), _extreme(np.minimum, math.inf)
_multiplied = _merged_by(np.multiply)


def _slice_by_slice(x: Any, src: Any, index: Any, *, dim: int) -> Any:
    """One slice of the index names no place twice. Nothing divides, so every derivative is right at zeros."""
    out, ones, pattern = clone(x), np.ones(x.shape, x.dtype), elements_along(dim, len(x.shape))
    for i in range(src.shape[dim]):
        factors, places = (select(y, index=(*[ALL] * dim, slice(i, i + 1))) for y in (src, index))
        out = out * put(ones, factors, places, index=pattern, wraps=False)
    return out


def _by_division(grad: Any, wanted: list[bool], x: Any, src: Any, index: Any, dim: int) -> list[Any]:
    """A factor gets the product of all that are not 0, over itself, unless another is 0."""
    pattern, is_zero = elements_along(dim, x.ndim), cast(src == 0, dtype=x.dtype)
    zeros, factors = scatter(is_zero, index, index=pattern, shape=x.shape), src + is_zero
    product = grad * _multiplied(np.ones_like(x), factors, index, dim=dim)
    others = take(product * x, index, index=pattern) / factors
    return [
        where(zeros == 0, product, 0),
        where(take(zeros, index, index=pattern) == is_zero, others, 0),
        None,
    ]


scatter_prod = Fused("scatter_reduce", _slice_by_slice, _by_division, _multiplied, constants=["index"])
