"""Products of vectors and matrices. float32 and float64 may be mixed."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from autograd import ops
from autograd.core import OpError, as_tensor
from autograd.functions.arguments import broadcast_shape, dim_of, dims_of, integers
from autograd.functions.einsum import Recipe, Shape, contract, operand_terms
from autograd.functions.elementwise import add
from autograd.functions.reductions import norm
from autograd.functions.shapes import expand, unsqueeze

if TYPE_CHECKING:
    from autograd._tensor import Tensor


def matmul(input: Any, other: Any) -> Tensor:
    """`input @ other`. Leading dimensions broadcast. A vector is a row on the left, a column on the right."""
    return ops.matmul.apply(input, other)


def _with_ndims(name: str, x: Any, y: Any, *ndims: int) -> tuple[Tensor, Tensor]:
    x, y = as_tensor(x), as_tensor(y)
    if (len(x.shape), len(y.shape)) != ndims:
        raise OpError(
            f"{name} takes {ndims[0]} and {ndims[1]} dimensions, not shapes {x.shape} and {y.shape}"
        )
    return x, y


def mm(input: Any, mat2: Any) -> Tensor:
    """The product of two matrices."""
    return ops.matmul.apply(*_with_ndims("mm", input, mat2, 2, 2))


def bmm(input: Any, mat2: Any) -> Tensor:
    """The products of two equally long batches of matrices."""
    input, mat2 = _with_ndims("bmm", input, mat2, 3, 3)
    if input.shape[0] != mat2.shape[0]:
        raise OpError(f"bmm: the batches of shapes {input.shape} and {mat2.shape} differ in length")
    return matmul(input, mat2)


def mv(input: Any, vec: Any) -> Tensor:
    """The product of a matrix and a vector."""
    return ops.matmul.apply(*_with_ndims("mv", input, vec, 2, 1))


def dot(input: Any, tensor: Any) -> Tensor:
    """The dot product of two vectors."""
    return ops.matmul.apply(*_with_ndims("dot", input, tensor, 1, 1))


def outer(input: Any, vec2: Any) -> Tensor:
    """The matrix of `input[i] * vec2[j]`."""
    input, vec2 = _with_ndims("outer", input, vec2, 1, 1)
    return ops.outer.apply(input, vec2)


def _accumulated(input: Any, product: Tensor, beta: Any, alpha: Any) -> Tensor:
    input, shape = as_tensor(input), product.shape
    if input.shape not in (shape, shape[-1:]):
        input = expand(input, shape)
    if type(beta) in (int, float) and type(alpha) in (int, float) and beta and product.dtype.kind == "f":
        plain = beta == alpha == 1
        return (
            ops.add.apply(input, product)
            if plain
            else ops.weighted_sum.apply(input, product, beta=beta, alpha=alpha)
        )
    product = product if alpha == 1 else product * alpha
    return add(product, input.masked_fill(True, 0) if beta == 0 else input, alpha=beta)


def addmm(input: Any, mat1: Any, mat2: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """`beta * input + alpha * mm(mat1, mat2)`. If `beta` is 0, NaN in the input is ignored."""
    return _accumulated(input, mm(mat1, mat2), beta, alpha)


def baddbmm(input: Any, batch1: Any, batch2: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """`addmm` for batches of matrices."""
    return _accumulated(input, bmm(batch1, batch2), beta, alpha)


def tensordot(a: Any, b: Any, dims: Any = 2) -> Tensor:
    """Sum products over the last `dims` dimensions of `a` and the first of `b`, or over two lists of them."""
    a, b = as_tensor(a), as_tensor(b)
    if not isinstance(dims, (tuple, list)):
        dims = range(-dims, 0), range(dims)
    of_a, of_b = [integers("tensordot", (d,)) for d in dims]
    return _tensordot_recipe(a.shape, b.shape, of_a, of_b)((a, b))


@functools.lru_cache(1024)
def _tensordot_recipe(a: Shape, b: Shape, of_a: Shape, of_b: Shape) -> Recipe:
    of_a, of_b = dims_of("tensordot", of_a, a), dims_of("tensordot", of_b, b)
    if [a[d] for d in of_a] != [b[d] for d in of_b]:
        raise OpError(f"tensordot: dimensions {of_a} of shape {a} do not match {of_b} of shape {b}")
    left = list(range(len(a)))
    right = [of_a[of_b.index(d)] if d in of_b else len(a) + d for d in range(len(b))]
    return contract(
        operand_terms([left, right], [a, b]), [label for label in left + right if label not in of_a]
    )


def cross(input: Any, other: Any, dim: int | None = None) -> Tensor:
    """The cross product of the 3-vectors along `dim`: by default the only dimension of size 3."""
    input, other = as_tensor(input), as_tensor(other)
    return ops.cross.apply(input, other, dim=_cross_dim(input.shape, other.shape, dim))


@functools.lru_cache(256, typed=True)
def _cross_dim(x: Shape, y: Shape, dim: int | None) -> int:
    """The dimension of the vectors, counted from the end."""
    shape = broadcast_shape("cross", x, y)
    if dim is None and shape.count(3) == 1:
        dim = shape.index(3)
    if dim is None or len(x) != len(y) or not x or {z[dim_of("cross", dim, shape)] for z in (x, y)} != {3}:
        raise OpError(f"cross of shapes {x} and {y} needs a dim along which both have size 3")
    return dim_of("cross", dim, shape) - len(shape)


def cdist(x1: Any, x2: Any, p: float = 2.0, compute_mode: str | None = None) -> Tensor:
    """The distance from each row of `x1` to each row of `x2`, always computed from their differences."""
    x1, x2 = as_tensor(x1), as_tensor(x2)
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1] or p < 0:
        raise OpError(
            f"cdist needs p >= 0 and matrices with equally long rows, not {x1.shape} and {x2.shape}"
        )
    if p in (1, 2) and x1.is_floating_point():
        return ops.cdist.apply(x1, x2, p=int(p))
    return norm(unsqueeze(x1, -2) - unsqueeze(x2, -3), p, -1)
