"""The matrix product, and the affine map of a linear layer."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import Kind, Op
from autograd.core.facts import PRODUCT, Facts, Infix, Shape
from autograd.core.primitives import add, align, mul, permute, reshape, total
from autograd.kernels.geometry import SMALL_MATMUL, SMALL_MATRIX, matmul_is_small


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


def _small_product(x: np.ndarray, y: np.ndarray) -> Any:
    # `dot` starts sooner, but takes a single element for a scalar, and then makes 0 of 0 times inf.
    return x.dot(y) if x.ndim <= 2 >= y.ndim and x.size > 1 < y.size else np.matmul(x, y)


def _matmul(x: np.ndarray, y: np.ndarray) -> Any:
    if not (x.ndim and y.ndim) or x.shape[-1] != y.shape[-2 if y.ndim > 1 else 0]:
        raise ValueError("the first must have as many columns as the second has rows")
    if x.size * y.size <= SMALL_MATRIX or x.dtype.kind != "f":
        return _small_product(x, y)
    if x.ndim == y.ndim == 1:
        return x.dot(y) if x.size * y.size <= SMALL_MATMUL else total(mul(x, y), dims=(0,))
    if x.ndim == 1:
        return _matmul(x[None], y)[..., 0, :]
    if y.ndim == 1:
        return _matmul(x, y[:, None])[..., 0]
    if x.dtype != y.dtype or matmul_is_small(x.shape, y.shape):
        return np.matmul(x, y)
    return kernels.matmul(x, y)


def _product(x: Any, y: Any) -> Any:
    """`matmul` in a rule. The shapes are known to fit, so small arrays need none of its checks."""
    if type(x) is type(y) is np.ndarray and x.size * y.size <= SMALL_MATRIX:
        return _small_product(x, y)
    return matmul(x, y)


def _to_left(grad: Any, x_shape: Shape, y: Any) -> Any:
    if len(y.shape) == 1:
        return as_columns(grad) * y
    return _product(_as_rows(grad) if len(x_shape) == 1 else grad, transposed(y))


def _to_right(grad: Any, x: Any, y_shape: Shape) -> Any:
    if len(y_shape) == 1:
        return _product(
            grad if len(grad.shape) == 1 else reshape(grad, shape=(math.prod(grad.shape),)), _stacked(x)
        )
    if len(x.shape) == 1:
        return as_columns(x) * _as_rows(grad)
    if len(y_shape) == 2 < len(x.shape):  # one product sums over the batch too
        x, grad = _stacked(x), _stacked(grad)
    return _product(transposed(x), grad)


def _batch_matmul(batched: Sequence[bool], x: Any, y: Any) -> Any:
    x_ndim, y_ndim = len(x.shape) - batched[0], len(y.shape) - batched[1]
    if not (x_ndim and y_ndim):
        return NotImplemented
    x, y = _as_rows(x) if x_ndim == 1 else x, as_columns(y) if y_ndim == 1 else y
    ndim = max(x_ndim, y_ndim, 2)
    out = matmul(align(x, ndim) if batched[0] else x, align(y, ndim) if batched[1] else y)
    out = _without(out, -2) if x_ndim == 1 else out
    return _without(out, -1) if y_ndim == 1 else out


def _multiply_adds(inputs: Sequence[Shape], out: Shape) -> int:
    return math.prod(out) * inputs[0][-1]


matmul = Op(
    "matmul",
    _matmul,
    _to_left,
    _to_right,
    kind=Kind.MULTILINEAR,
    batch=_batch_matmul,
    facts=Facts(infix=Infix(" @ ", " @ ", PRODUCT), multiply_adds=_multiply_adds, unit_axis=-1),
)


def _linear(x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
    if weight.ndim != 2 or x.shape[-1:] != weight.shape[1:]:
        raise ValueError("the input's last dimension must be the second of the weight's two")
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError("the bias must have one element for each row of the weight")
    if x.size * weight.size > SMALL_MATRIX and x.dtype.kind == "f":
        rows, columns = _stacked(x), weight.T
        if not matmul_is_small(rows.shape, columns.shape):
            return kernels.matmul(rows, columns, bias).reshape(*x.shape[:-1], len(weight))
    out = _small_product(x, weight.T)
    if bias is not None:
        out += bias
    return out


def _batch_linear(batched: Sequence[bool], x: Any, weight: Any, bias: Any) -> Any:
    if len(x.shape) == batched[0] or len(weight.shape) != 2 + batched[1]:
        return NotImplemented
    if not any(batched[1:]):
        return linear(x, weight, bias)
    out = _batch_matmul(batched, x, transposed(weight)) if any(batched[:2]) else linear(x, weight, None)
    return out if bias is None else add(out, align(bias, len(x.shape) - batched[0]) if batched[2] else bias)


def weight_gradient(grad: Any, x: Any) -> Any:
    """The gradient of `linear`'s weight: one product sums over all the rows."""
    return _product(transposed(_stacked(grad)), _stacked(x))


# x @ weight.T + bias, for a weight of shape (out, in) and a bias of shape (out,) or None.
linear = Op(
    "linear",
    _linear,
    lambda grad, weight: _product(grad, weight),
    weight_gradient,
    lambda grad: grad,
    batch=_batch_linear,
    facts=Facts(multiply_adds=_multiply_adds, unit_axis=-1),
)
