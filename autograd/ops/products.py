"""Products of matrices and vectors, and the affine map of a linear layer."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import Kind, Op, elementwise
from autograd.core.facts import PRODUCT, Facts, Infix, Shape
from autograd.core.primitives import add, align, mul, permute, reshape
from autograd.kernels.dispatch import SMALL, Dispatcher, Plan
from autograd.kernels.geometry import matmul_is_small
from autograd.kernels.runtime.threads import core_cache_bytes

_MANY_ROWS, _WIDE, _LARGE_WEIGHT = 128, 32, 1 << 16
_OTHER_BYTES = 400 << 10  # of a core's cache, which the rows and results that stream through it take
_LONGEST_SUM = 1024  # that a generated kernel rounds well enough: it does not sum in blocks


def transposed(x: Any) -> Any:
    """Each matrix in `x`, transposed."""
    if type(x) is np.ndarray:
        return x.mT
    last = len(x.shape) - 1
    return permute(x, dims=(*range(last - 1), last, last - 1))


def as_columns(x: Any) -> Any:
    """Each vector in `x` as a matrix of one column."""
    return x[..., None]


def _as_rows(x: Any) -> Any:
    return x[..., None, :]


def _without(x: Any, dim: int) -> Any:
    """Drop a dimension of size 1, counted from the end."""
    return reshape(x, shape=x.shape[:dim] + x.shape[dim:][1:])


def _stacked(x: Any) -> Any:
    """All the rows of `x` in one matrix."""
    return x if len(x.shape) == 2 else reshape(x, shape=(math.prod(x.shape[:-1]), x.shape[-1]))


def aligned(batched: Sequence[bool], *xs: Any) -> list[Any]:
    """The inputs of a batch rule, with the mapped dimension before all those that broadcast."""
    ndim = max(len(x.shape) - flag for x, flag in zip(xs, batched, strict=True))
    return [align(x, ndim) if flag else x for x, flag in zip(xs, batched, strict=True)]


def _multiply_adds(inputs: Sequence[Shape], out: Shape) -> int:
    return math.prod(out) * inputs[0][-1]


def _vecdot(x: np.ndarray, y: np.ndarray) -> Any:
    return np.add.reduce(x * y, -1, x.dtype)


# The dot products of equally long vectors, which fill the last dimension.
vecdot: Op = Op(
    "vecdot",
    _vecdot,
    lambda grad, y: as_columns(grad) * y,
    lambda grad, x: as_columns(grad) * x,
    kind=Kind.MULTILINEAR,
    generated=True,
    batch=lambda batched, x, y: vecdot(*aligned(batched, x, y)),
    facts=Facts(infix=Infix(" · ", " · ", PRODUCT), multiply_adds=_multiply_adds),
)


# Of two vectors. Its work is the product of their lengths, so a kernel pays from short ones on.
outer: Op = Op(
    "outer",
    Dispatcher(lambda x, y: x[:, None] * y, smallest=SMALL // 4),
    lambda grad, y: matmul(grad, y),
    lambda grad, x: matmul(x, grad),
    inputs=("x", "y"),
    kind=Kind.MULTILINEAR,
    batch=lambda _, x, y: mul(as_columns(x), _as_rows(y)),
)


def _matmul(x: np.ndarray, y: np.ndarray) -> Any:
    try:
        # `dot` starts sooner, but takes a single element for a scalar, and then makes 0 of 0 times inf.
        return x.dot(y) if x.ndim <= 2 >= y.ndim and x.size > 1 < y.size else np.matmul(x, y)
    except ValueError:
        if x.ndim and y.ndim and x.shape[-1] == y.shape[-2 if y.ndim > 1 else 0]:
            raise ValueError("the dimensions before the matrices do not broadcast") from None
        raise ValueError("the first must have as many columns as the second has rows") from None


def _stays_in_cache(y: np.ndarray) -> bool:
    """Whether a product can read its right operand again and again where it lies, with no need to pack it."""
    return math.prod(y.shape[-2:]) * y.itemsize <= core_cache_bytes() - _OTHER_BYTES


def _product_formula(x: Any, y: Any) -> Any:
    """With few rows a weight is read about once, and the other layers' weights then evict it."""
    is_streamed = y.size >= _LARGE_WEIGHT and x.size < _MANY_ROWS * x.shape[-1]
    packed = kernels.steady_product(x, y) if is_streamed or not _stays_in_cache(y) else NotImplemented
    return np.matmul(x, y) if packed is NotImplemented and _stays_in_cache(y) else packed


_in_place = Dispatcher(lambda x, y, bias=None: x @ y if bias is None else x @ y + bias)


def _plan_product(x: np.ndarray, y: np.ndarray, bias: np.ndarray | None = None) -> Plan | None:
    """Many rows through one small matrix do best with a generated kernel, which packs nothing."""
    if matmul_is_small(x.shape, y.shape):
        return None
    plan = kernels.plan_product(x, y, bias)
    is_layer = y.ndim == 2 <= x.ndim and x.flags.c_contiguous and x.size >= _MANY_ROWS * len(y)
    suits_tiles = is_layer and _stays_in_cache(y) and len(y) <= _LONGEST_SUM and y.shape[1] >= _WIDE
    return _in_place if plan and suits_tiles else plan


def _plan_matmul(x: np.ndarray, y: np.ndarray) -> Plan | None:
    return vecdot.forward if x.ndim == 1 and x.shape == y.shape else _plan_product(x, y)


def _to_left(grad: Any, x_shape: Shape, y: Any) -> Any:
    if len(y.shape) == 1:
        return outer(grad, y) if len(x_shape) == 2 else mul(as_columns(grad), y)
    if len(x_shape) == 1 and len(y.shape) == 2:
        return matmul(y, grad)
    return matmul(_as_rows(grad) if len(x_shape) == 1 else grad, transposed(y))


def _to_right(grad: Any, x: Any, y_shape: Shape) -> Any:
    if len(x.shape) == 1 and len(y_shape) == 2:
        return outer(x, grad)
    if len(x.shape) == 1:
        return mul(grad, x) if len(y_shape) == 1 else mul(as_columns(x), _as_rows(grad))
    if len(y_shape) == 1:
        flat = grad if len(grad.shape) == 1 else reshape(grad, shape=(math.prod(grad.shape),))
        return matmul(flat, _stacked(x))
    if len(y_shape) == 2 < len(x.shape):  # one product sums over the batch too
        x, grad = _stacked(x), _stacked(grad)
    return matmul(transposed(x), grad)


def _batch_matmul(batched: Sequence[bool], x: Any, y: Any) -> Any:
    x_ndim, y_ndim = len(x.shape) - batched[0], len(y.shape) - batched[1]
    if not (x_ndim and y_ndim):
        return NotImplemented
    x, y = _as_rows(x) if x_ndim == 1 else x, as_columns(y) if y_ndim == 1 else y
    ndim = max(x_ndim, y_ndim, 2)
    out = matmul(align(x, ndim) if batched[0] else x, align(y, ndim) if batched[1] else y)
    out = _without(out, -2) if x_ndim == 1 else out
    return _without(out, -1) if y_ndim == 1 else out


matmul: Op = Op(
    "matmul",
    _matmul,
    _to_left,
    _to_right,
    kind=Kind.MULTILINEAR,
    batch=_batch_matmul,
    facts=Facts(infix=Infix(" @ ", " @ ", PRODUCT), multiply_adds=_multiply_adds, unit_axis=-1),
    plan=_plan_matmul,
    formula=_product_formula,
)


def _linear(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
    if weight.ndim != 2 or x.shape[-1:] != weight.shape[1:]:
        raise ValueError("the input's last dimension must be the second of the weight's two")
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError("the bias must have one element for each row of the weight")
    out = _matmul(x, weight.T)
    if bias is not None:
        out += bias
    return out


def _plan_linear(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None) -> Plan | None:
    product = _plan_product(x, weight.T, bias) if weight.ndim == 2 else None
    return product and (lambda x, weight, bias: product(x, weight.T, bias))


def _linear_formula(x: Any, weight: Any, bias: Any) -> Any:
    out = _product_formula(x, weight.T)
    return out if bias is None or out is NotImplemented else out + bias


def _batch_linear(batched: Sequence[bool], x: Any, weight: Any, bias: Any) -> Any:
    if len(x.shape) == batched[0] or len(weight.shape) != 2 + batched[1]:
        return NotImplemented
    if not any(batched[1:]):
        return linear(x, weight, bias)
    out = _batch_matmul(batched, x, transposed(weight)) if any(batched[:2]) else linear(x, weight, None)
    return out if bias is None else add(out, align(bias, len(x.shape) - batched[0]) if batched[2] else bias)


def weight_gradient(grad: Any, x: Any) -> Any:
    """The gradient of `linear`'s weight: one product sums over all the rows."""
    if len(x.shape) == 1:
        return outer(grad, x)
    return matmul(transposed(_stacked(grad)), _stacked(x))


# x @ weight.T + bias, for a weight of shape (out, in) and a bias of shape (out,) or None.
linear = Op(
    "linear",
    _linear,
    lambda grad, weight: matmul(grad, weight),
    weight_gradient,
    lambda grad: grad,
    batch=_batch_linear,
    facts=Facts(multiply_adds=_multiply_adds, unit_axis=-1),
    plan=_plan_linear,
    formula=_linear_formula,
)

# What `addmm` makes of its input and the product.
weighted_sum = elementwise(
    "weighted_sum",
    lambda x, y, *, beta, alpha: beta * x + alpha * y,
    lambda grad, beta: grad * beta,
    lambda grad, alpha: grad * alpha,
)


_NEXT_AND_LAST, _LAST_AND_NEXT = np.array([1, 2, 0, 2, 0, 1]), np.array([2, 0, 1, 1, 2, 0])


def _cross(x: np.ndarray, y: np.ndarray, *, dim: int) -> np.ndarray:
    terms = (x.take(_NEXT_AND_LAST, dim) * y.take(_LAST_AND_NEXT, dim)).swapaxes(0, dim)
    return (terms[:3] - terms[3:]).swapaxes(0, dim)


# Of the 3-vectors along `dim`, which counts from the end.
cross: Op = Op(
    "cross",
    _cross,
    lambda grad, y, dim: cross(y, grad, dim=dim),
    lambda grad, x, dim: cross(grad, x, dim=dim),
    kind=Kind.MULTILINEAR,
    plan=lambda x, y, dim: kernels.plan_cross(x, y, dim=dim),
    batch=lambda batched, x, y, dim: cross(
        *[z if flag else z[None] for z, flag in zip((x, y), batched, strict=True)], dim=dim
    ),
)
