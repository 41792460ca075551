"""Elementwise arithmetic, rounding, and choosing between values. `add` and `mul` are in the core."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core import elementwise, with_kernel
from autograd.core.primitives import binary, is_large, mul, times, where
from autograd.ops.logic import isfinite


def unary(name: str, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A NumPy function of one operand, which hands large arrays to the kernel of that name."""
    return lambda x: kernels.elementwise(name, x) if is_large(x) else function(x)


def in_one_pass(name: str, rule: Callable[..., Any]) -> Callable[..., Any]:
    """A rule that hands large arrays to the kernel of that name."""
    return with_kernel(rule, lambda *arrays: kernels.elementwise(name, *arrays), kernels.SMALL)


# `/` and `-`, as `times` is `*`.
over = in_one_pass("div", operator.truediv)
minus = in_one_pass("neg", operator.neg)


def _flat(grad: Any) -> Any:
    """The rule of a step function. Unlike `0 * grad`, it is 0 for an infinite gradient too."""
    return where(False, grad, 0)


neg = elementwise("neg", unary("neg", np.negative), lambda grad: minus(grad))
sub = elementwise("sub", binary("sub", np.subtract), lambda grad: grad, lambda grad: minus(grad))
div = elementwise(
    "div",
    binary("div", np.true_divide),
    lambda grad, y: over(grad, y),
    lambda grad, x, y: minus(times(grad, over(over(x, y), y))),
    floating=True,
)
reciprocal = elementwise("reciprocal", np.reciprocal, lambda grad, out: -grad * out * out, floating=True)
square = elementwise("square", lambda x: mul.forward(x, x), lambda grad, x: times(grad, times(x, 2)))
sqrt = elementwise("sqrt", unary("sqrt", np.sqrt), lambda grad, out: over(grad, times(out, 2)), floating=True)
rsqrt = elementwise(
    "rsqrt", lambda x: 1 / sqrt.forward(x), lambda grad, out: -0.5 * grad * out * out * out, floating=True
)
hypot = elementwise(
    "hypot",
    np.hypot,
    lambda grad, x, out: grad * (x / out),
    lambda grad, y, out: grad * (y / out),
    floating=True,
)


def _lerp(x: Any, end: Any, weight: Any) -> Any:
    """Measured from the nearer end, so that weights of 0 and 1 give the ends exactly."""
    return np.where(np.abs(weight) < 0.5, x + weight * (end - x), end - (1 - weight) * (end - x))


lerp = elementwise(
    "lerp",
    _lerp,
    lambda grad, weight: grad * (1 - weight),
    lambda grad, weight: grad * weight,
    lambda grad, x, end: grad * (end - x),
    floating=True,
)


def _sign(x: Any) -> Any:
    return np.array(x) if x.dtype.kind == "b" else np.subtract(x > 0, x < 0, dtype=x.dtype)


def _rounding(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: function(x) if x.dtype.kind == "f" else np.array(x)


sign = elementwise("sign", _sign, _flat)
abs = elementwise("abs", unary("abs", np.abs), in_one_pass("abs_grad", lambda grad, x: grad * sign(x)))
floor = elementwise("floor", _rounding(np.floor), _flat)
ceil = elementwise("ceil", _rounding(np.ceil), _flat)
trunc = elementwise("trunc", _rounding(np.trunc), _flat)
round = elementwise("round", lambda x, *, decimals: np.array(np.round(x, decimals)), _flat)


def _division(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def divide(x: Any, y: Any) -> Any:
        if np.result_type(x, y).kind != "f" and not np.all(y):
            raise ValueError("integer division by zero")
        return function(x, y)

    return divide


def _trunc_divide(x: Any, y: Any) -> Any:
    return np.trunc(x / y) if np.result_type(x, y).kind == "f" else (x - np.fmod(x, y)) // y


floor_divide = elementwise("floor_divide", _division(np.floor_divide), _flat, _flat)
trunc_divide = elementwise("trunc_divide", _division(_trunc_divide), _flat, _flat)
remainder = elementwise(
    "remainder", _division(np.remainder), lambda grad: grad, lambda grad, x, y: -grad * floor_divide(x, y)
)
fmod = elementwise(
    "fmod", _division(np.fmod), lambda grad: grad, lambda grad, x, y: -grad * trunc_divide(x, y)
)


def _share(grad: Any, loses: Any, ties: Any) -> Any:
    return where(loses, 0, where(ties, over(grad, 2), grad))


_larger, _smaller = binary("maximum", np.maximum), binary("minimum", np.minimum)

maximum = elementwise(
    "maximum",
    _larger,
    lambda grad, x, y: _share(grad, x < y, x == y),
    lambda grad, x, y: _share(grad, y < x, x == y),
    selects=True,
)
minimum = elementwise(
    "minimum",
    _smaller,
    lambda grad, x, y: _share(grad, x > y, x == y),
    lambda grad, x, y: _share(grad, y > x, x == y),
    selects=True,
)


def _clamp(x: Any, low: Any, high: Any) -> Any:
    x = x if low is None else _larger(x, low)
    return x if high is None else _smaller(x, high)


def _between(x: Any, low: Any, high: Any) -> Any:
    return x <= high if low is None else x >= low if high is None else (x >= low) & (x <= high)


clamp = elementwise(
    "clamp",
    _clamp,
    lambda grad, x, low, high: where(_between(x, low, high), grad, 0),
    lambda grad, x, low, high: where(x < low if high is None else (x < low) & (low <= high), grad, 0),
    lambda grad, x, low, high: where(x > high if low is None else (x > high) | (low > high), grad, 0),
    selects=True,
)
nan_to_num = elementwise(
    "nan_to_num",
    lambda x, *, nan, posinf, neginf: np.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf),
    lambda grad, x: where(isfinite(x), grad, 0),
    selects=True,
)


def _relu_rule_on_arrays(grad: np.ndarray, out: np.ndarray) -> Any:
    if is_large(grad):
        return kernels.elementwise("relu_grad", grad, out)
    # `np.where` branches, which is slow on random signs. Unlike floats, bits times 0 are always 0.
    bits = grad.view(np.int32 if grad.itemsize == 4 else np.int64)
    return (bits * out.astype(bool)).view(grad.dtype)


relu = elementwise(
    "relu",
    unary("relu", lambda x: np.maximum(x, 0)),
    with_kernel(lambda grad, out: where(out <= 0, 0, grad), _relu_rule_on_arrays),
)
