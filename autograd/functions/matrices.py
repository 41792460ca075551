"""Powers of matrices, and products that are made of the basic ones."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from autograd import ops
from autograd.core import OpError, as_tensor
from autograd.functions.arguments import broadcast_shape, dim_of, floats, squares
from autograd.ops import decompositions as records
from autograd.ops.complex import conjugated

if TYPE_CHECKING:
    from autograd._tensor import Tensor

Order = int | tuple["Order", "Order"]  # a factor's position, or the product of two such


def inner(input: Any, other: Any) -> Tensor:
    """The dot product of each line along one tensor's last dimension with each along the other's."""
    input, other = as_tensor(input), as_tensor(other)
    if not (input.ndim and other.ndim):
        return input * other
    if input.shape[-1] != other.shape[-1]:
        raise OpError(f"inner: the last dimensions of shapes {input.shape} and {other.shape} differ")
    if other.ndim < 3:
        return input @ other if other.ndim == 1 else ops.linear.apply(input, other, None)
    return ops.linear.apply(input, other.flatten(0, -2), None).unflatten(-1, other.shape[:-1])


def vecdot(x: Any, y: Any, *, dim: int = -1) -> Tensor:
    """The dot products along `dim` of two tensors that broadcast. The first is conjugated."""
    x, y = conjugated(floats("vecdot", x)), floats("vecdot", y)
    if x.shape != y.shape:
        shape = broadcast_shape("vecdot", x.shape, y.shape)
        x, y = x.expand(shape), y.expand(shape)
    dim = dim_of("vecdot", dim, x.shape)
    return ops.vecdot.apply(x, y) if dim == x.ndim - 1 else (x * y).sum(dim)


def kron(input: Any, other: Any) -> Tensor:
    """The Kronecker product: each element of `input` becomes a block, itself times `other`."""
    input, other = as_tensor(input), as_tensor(other)
    ndim = max(input.ndim, other.ndim)
    outer, within = ((1,) * (ndim - x.ndim) + x.shape for x in (input, other))
    blocks = ops.reshape.apply(input, shape=tuple([n for size in outer for n in (size, 1)]))
    places = ops.reshape.apply(other, shape=tuple([n for size in within for n in (1, size)]))
    return (blocks * places).reshape(tuple(map(operator.mul, outer, within)))


def matrix_power(input: Any, n: int) -> Tensor:
    """The product of `n` copies of a matrix, or of its inverse if `n` is negative, by repeated squaring."""
    input, n = as_tensor(input), operator.index(n)
    if input.ndim < 2 or input.shape[-1] != input.shape[-2]:
        raise OpError(f"matrix_power needs square matrices, not shape {input.shape}")
    if n in (0, 1):
        return input.clone() if n else ops.where.apply(False, input, records.identity(input))
    result = base = input if n > 0 else ops.inv.apply(floats("matrix_power", input))[0]
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


def matrix_exp(A: Any) -> Tensor:
    """The matrix exponential: I + A + A²/2 + A³/6 and so on."""
    A = squares("matrix_exp", A)
    return records.matrix_exp.apply(A, size=A.shape[-1])


@functools.lru_cache(256)
def _cheapest_order(sizes: tuple[int, ...]) -> Order:
    """Factor `i` has `sizes[i]` rows and `sizes[i + 1]` columns."""
    count = len(sizes) - 1
    best: dict[tuple[int, int], tuple[int, Order]] = {(i, i + 1): (0, i) for i in range(count)}
    for length in range(2, count + 1):
        for first in range(count - length + 1):
            end = first + length
            cost, cut = min(
                (best[first, cut][0] + best[cut, end][0] + sizes[first] * sizes[cut] * sizes[end], cut)
                for cut in range(first + 1, end)
            )
            best[first, end] = cost, (best[first, cut][1], best[cut, end][1])
    return best[0, count][1]


def multi_dot(tensors: Iterable[Any]) -> Tensor:
    """The product of several matrices, in the order that takes least work. The ends may be vectors."""
    factors = [as_tensor(x) for x in tensors]
    given = [x.shape for x in factors]
    shapes = [
        (1, *shape) if i == 0 and len(shape) == 1 else (*shape, 1) if len(shape) == 1 else shape
        for i, shape in enumerate(given)
    ]
    are_matrices = all(len(shape) == 2 for shape in shapes + given[1:-1])
    if len(shapes) < 2 or not are_matrices or [x[1] for x in shapes[:-1]] != [x[0] for x in shapes[1:]]:
        raise OpError(f"multi_dot needs two or more matrices that fit each other, not shapes {given}")

    def product(order: Order) -> Tensor:
        return factors[order] if isinstance(order, int) else product(order[0]) @ product(order[1])

    return product(_cheapest_order((shapes[0][0], *[x[1] for x in shapes])))
