"""What the other ops do with complex inputs. An op that is not named here refuses them.

An op that only moves or adds elements works as it is. For a holomorphic f, the gradient by z is
`grad * conj(f'(z))`, which is the real rule between two conjugations. The rest are written in real ops.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import Op, elementwise
from autograd.core.primitives import add, cast, clone, in_c_order, mul, total, where
from autograd.kernels.dispatch import Dispatcher, Plan, Planner
from autograd.kernels.geometry import matmul_is_small
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.threads import TASK_ELEMENTS
from autograd.ops import arithmetic, convolution, decompositions, linalg, logic, products, reductions, scans
from autograd.ops import transcendental as functions
from autograd.ops.complex import (
    conj,
    direction,
    from_parts,
    giving_parts,
    modulus,
    parts,
    view_as_complex,
    view_as_real,
)
from autograd.ops.reductions import Dims


def holomorphic(op: Op) -> Callable[..., Any]:
    """The complex form of an op whose reference and rules hold for complex numbers as they are written."""

    def contributions(grad: Any, saved: dict[str, Any], parents: Sequence[Any]) -> list[Any]:
        return [x if x is None else conj(x) for x in op.contributions(conj(grad), saved, parents)]

    twin = copy.copy(op)
    apply = functools.partial(Op.apply, twin)
    vars(twin).update(apply=apply, contributions=contributions, takes_complex=True, generates_rules=False)
    return apply


def _named(module: Any, names: str) -> list[Op]:
    return [getattr(module, name) for name in names.split()]


# Their rules multiply by no complex number, or they have none.
for _op in (
    *(add, cast, clone, where, arithmetic.neg, arithmetic.sub, reductions.all, reductions.any),
    *_named(logic, "eq ne isclose isfinite isinf isnan logical_and logical_not logical_or logical_xor"),
):
    _op.takes_complex = True

for _op in (
    *_named(arithmetic, "add_scaled addcdiv addcmul div lerp reciprocal rsqrt sqrt square sub_scaled"),
    *_named(functions, "exp exp2 expm1 log log10 log1p log2 sigmoid"),
    *_named(functions, "acos acosh asin atan atanh cos cosh sech2 sin sinh tan tanh"),
    *_named(products, "cross matmul outer vecdot weighted_sum"),
    *_named(scans, "cumprod prod"),
    *_named(linalg, "det inv solve"),
    *_named(decompositions, "lu matrix_exp solve_triangular"),
):
    _op.complex_form = holomorphic(_op)

# NumPy's `*` in the real rules would pass by the kernels.
_mul = elementwise("mul", np.multiply, lambda grad, y: mul(grad, y), lambda grad, x: mul(grad, x))
_mul.forward = mul.forward
mul.complex_form = holomorphic(_mul)

# The real rules of these two compare or measure, which a holomorphic one must not.
functions.asinh.complex_form = holomorphic(
    elementwise("asinh", np.arcsinh, lambda grad, x: grad * functions.rsqrt(1 + x * x), generated=False)
)
functions.pow.complex_form = holomorphic(
    elementwise(
        "pow",
        np.power,
        lambda grad, x, y: grad * y * functions.pow(x, where(y == 0, 0, y - 1)),
        lambda grad, x, out: grad * out * functions.log(where(x == 0, 1, x)),
        generated=False,
    )
)


def _filter(op: Op, x: Any, weight: Any, bias: Any, **settings: Any) -> Any:
    """An op that is linear in `x` and in `weight`, as four real ones."""
    (a, b), (c, d), (real, imag) = parts(x), parts(weight), (None, None) if bias is None else parts(bias)
    real = op(a, c, real, **settings) - op(b, d, None, **settings)
    return from_parts(real, op(a, d, imag, **settings) + op(b, c, None, **settings))


for _op in convolution.conv, convolution.conv_transpose:
    _op.complex_form = functools.partial(_filter, _op)


def _norm(x: Any, *, dims: Dims, keepdim: bool, p: float) -> Any:
    if p != 2:
        return reductions.norm(modulus(x), dims=dims, keepdim=keepdim, p=p)
    length = reductions.norm(view_as_real(x), dims=(*dims, x.ndim), keepdim=keepdim, p=p)
    return length[..., 0] if keepdim else length


def _var(x: Any, **settings: Any) -> Any:
    each = reductions.var(view_as_real(x), **settings)
    return total(each, dims=(each.ndim - 1,))


def _std(x: Any, **settings: Any) -> Any:
    return modulus(view_as_complex(reductions.std(view_as_real(x), **settings)))


def _slogdet(x: Any) -> tuple[Any, ...]:
    """Unlike a real one, a complex sign has a derivative."""
    packed, pivots = decompositions.lu(x, regular=False)
    diagonal, swaps = packed.diagonal(0, -2, -1), (pivots != np.arange(1, x.shape[-1] + 1)).sum(-1)
    return modulus(diagonal).log().sum(-1), direction(diagonal).prod(-1) * (1 - swaps % 2 * 2), packed


arithmetic.abs.complex_form = modulus.apply
linalg.slogdet.complex_form = _slogdet
products.linear.complex_form = lambda x, weight, bias: x @ weight.T if bias is None else x @ weight.T + bias
reductions.norm.complex_form, reductions.std.complex_form, reductions.var.complex_form = _norm, _std, _var


def _plan_matmul(x: np.ndarray, y: np.ndarray) -> Plan | None:
    """One real product, of the rows of `x` as pairs, with each row of `y` and `i` times that row."""
    if not (x.ndim and y.ndim) or x.shape[-1] != y.shape[-2:][0] or matmul_is_small(x.shape, y.shape):
        return None
    if x.ndim == y.ndim == 1:
        return lambda x, y: np.array(complex(*_dot(*parts(x), *parts(y))), x.dtype)

    def product(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        if x.ndim == 1 or y.ndim == 1:
            return product(x[None], y)[..., 0, :] if x.ndim == 1 else product(x, y[:, None])[..., 0]
        (*batch, rows, columns), pairs = y.shape, view_as_real(x if x.flags.c_contiguous else in_c_order(x))
        both = buffers.empty((*batch, rows, 2, columns), y.dtype)
        both[..., 0, :] = y
        np.multiply(both[..., 0, :], 1j, both[..., 1, :])
        left, right = pairs.reshape(*x.shape[:-1], -1), view_as_real(both).reshape(*batch, 2 * rows, -1)
        return kernels.matmul(left, right).view(x.dtype)

    return product


def _in_parts(formula: Callable[..., tuple[Any, Any]]) -> Planner:
    """A planner that gives a formula in the operands' parts a real kernel."""
    compute = giving_parts(formula)

    def planner(*operands: Any) -> Plan | None:
        if all(type(x) is np.ndarray and x.dtype == operands[0].dtype for x in operands):
            return compute_parts if max(x.size for x in operands) >= TASK_ELEMENTS * 4 else None
        return None

    def compute_parts(*operands: np.ndarray) -> np.ndarray:
        return compute(*[part for x in operands for part in parts(x)])

    return planner


_dot = Dispatcher(lambda a, b, c, d: (np.sum(a * c - b * d), np.sum(a * d + b * c)))

conj.forward.complex_planner = _in_parts(lambda a, b: (a, -b))
add.forward.complex_planner = _in_parts(lambda a, b, c, d: (a + c, b + d))
mul.forward.complex_planner = _in_parts(lambda a, b, c, d: (a * c - b * d, a * d + b * c))
products.matmul.forward.complex_planner = _plan_matmul
