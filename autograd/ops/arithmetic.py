"""Elementwise arithmetic, rounding, and choosing between values. `add` and `mul` are in the core."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.core import elementwise
from autograd.core.elementwise_op import Elementwise
from autograd.core.facts import PRODUCT, SUM, Facts, Infix, Role
from autograd.core.primitives import where
from autograd.kernels.codegen.symbols import holds
from autograd.ops.logic import isfinite

# The `smallest` of a long formula. NumPy takes a microsecond for each step, and a kernel three for them all.
FEW = 8


def _flat(grad: Any) -> Any:
    """The rule of a step function. Unlike `0 * grad`, it is 0 for an infinite gradient too."""
    return where(False, grad, 0)


neg = elementwise("neg", np.negative, lambda grad: -grad)
sub = elementwise(
    "sub",
    np.subtract,
    lambda grad: grad,
    lambda grad: -grad,
    facts=Facts(infix=Infix(" − ", " − ", SUM), role=Role.COMBINES),
)
div = elementwise(
    "div",
    np.true_divide,
    lambda grad, y: grad / y,
    lambda grad, x, y: -(grad * (x / y / y)),
    floating=True,
    facts=Facts(
        infix=Infix(" / ", "/", PRODUCT), advice="Keep the divisor away from 0: add a small number to it."
    ),
)
reciprocal = elementwise(
    "reciprocal",
    np.reciprocal,
    lambda grad, out: -grad * out * out,
    floating=True,
    facts=Facts(
        textbook=[lambda grad, x: -grad / (x * x)], advice="Keep {0} away from 0: add a small number to it."
    ),
)
square = elementwise("square", lambda x: np.multiply(x, x), lambda grad, x: grad * (x * 2))
sqrt = elementwise(
    "sqrt",
    np.sqrt,
    lambda grad, out: grad / (out * 2),
    floating=True,
    facts=Facts(advice="Try {0}.clamp(min=1e-12).sqrt()."),
)
rsqrt = elementwise(
    "rsqrt",
    lambda x: 1 / np.sqrt(x),
    lambda grad, out: -0.5 * grad * out * out * out,
    floating=True,
    facts=Facts(textbook=[lambda grad, out: -grad * out**3 / 2], advice="Try ({0} + 1e-12).rsqrt()."),
)
hypot = elementwise(
    "hypot",
    np.hypot,
    lambda grad, x, out: grad * (x / out),
    lambda grad, y, out: grad * (y / out),
    floating=True,
)


# A factor is an input and no setting, so that a learning rate that changes needs no new plan.
add_scaled = elementwise(
    "add",
    lambda x, y, alpha: x + y * alpha,
    lambda grad: grad,
    lambda grad, alpha: grad * alpha,
    lambda grad, y: grad * y,
    facts=Facts(role=Role.COMBINES),
)
sub_scaled = elementwise(
    "sub",
    lambda x, y, alpha: x - y * alpha,
    lambda grad: grad,
    lambda grad, alpha: grad * -alpha,
    lambda grad, y: grad * -y,
    facts=Facts(role=Role.COMBINES),
)
addcmul = elementwise(
    "addcmul",
    lambda x, y, z, value: x + y * z * value,
    lambda grad: grad,
    lambda grad, z, value: grad * value * z,
    lambda grad, y, value: grad * value * y,
    lambda grad, y, z: grad * y * z,
    facts=Facts(role=Role.SCALES),
)
addcdiv = elementwise(
    "addcdiv",
    lambda x, y, z, value: x + y / z * value,
    lambda grad: grad,
    lambda grad, z, value: grad * value / z,
    lambda grad, y, z, value: -(grad * value / z) * (y / z),
    lambda grad, y, z: grad * (y / z),
    floating=True,
    facts=Facts(advice=div.facts.advice),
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
    facts=Facts(role=Role.SCALES),
)


def _sign(x: Any) -> Any:
    return np.copy(x) if x.dtype.kind == "b" else np.subtract(x > 0, x < 0, dtype=x.dtype)


def _rounding(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: function(x) if x.dtype.kind == "f" else np.copy(x)


def _round(x: Any, *, decimals: int) -> Any:
    if x.dtype.kind != "f":
        return np.array(np.round(x, decimals))
    scale = np.power(x.dtype.type(10), builtins.abs(decimals))
    return np.rint(x * scale) / scale if decimals >= 0 else np.rint(x / scale) * scale


sign = elementwise("sign", _sign, _flat, smallest=FEW)
abs = elementwise("abs", np.abs, lambda grad, x: grad * sign(x), smallest=FEW)
copysign = elementwise(
    "copysign", np.copysign, lambda grad, x, out: grad * (sign(x) * sign(out)), _flat, floating=True
)
floor = elementwise("floor", _rounding(np.floor), _flat)
ceil = elementwise("ceil", _rounding(np.ceil), _flat)
trunc = elementwise("trunc", _rounding(np.trunc), _flat)
frac = elementwise("frac", lambda x: x - trunc.reference(x), lambda grad: grad)
round = elementwise("round", _round, _flat)


def _division(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def divide(x: Any, y: Any) -> Any:
        if np.result_type(x, y).kind != "f" and not holds(y != 0):
            raise ValueError("integer division by zero")
        return function(x, y)

    return divide


def _trunc_divide(x: Any, y: Any) -> Any:
    return np.trunc(x / y) if np.result_type(x, y).kind == "f" else (x - np.fmod(x, y)) // y


floor_divide = elementwise("floor_divide", _division(np.floor_divide), _flat, _flat)
trunc_divide = elementwise("trunc_divide", _division(_trunc_divide), _flat, _flat)
remainder = elementwise(
    "remainder",
    _division(np.remainder),
    lambda grad: grad,
    lambda grad, x, y: -grad * floor_divide(x, y),
    smallest=FEW,
)
fmod = elementwise(
    "fmod", _division(np.fmod), lambda grad: grad, lambda grad, x, y: -grad * trunc_divide(x, y), smallest=FEW
)


def _share(grad: Any, loses: Any, ties: Any) -> Any:
    return where(loses, 0, where(ties, grad * 0.5, grad))


maximum = elementwise(
    "maximum",
    np.maximum,
    lambda grad, x, y: _share(grad, x < y, x == y),
    lambda grad, x, y: _share(grad, y < x, x == y),
    selects=True,
)
minimum = elementwise(
    "minimum",
    np.minimum,
    lambda grad, x, y: _share(grad, x > y, x == y),
    lambda grad, x, y: _share(grad, y > x, x == y),
    selects=True,
)


def _ignoring_nan(name: str, beats: Callable[[Any, Any], Any]) -> Elementwise:
    def wins(x: Any, y: Any) -> Any:
        return beats(x, y) | (y != y)

    return elementwise(
        name,
        lambda x, y: np.where(wins(x, y), x, y),
        lambda grad, x, y: where(wins(x, y), grad, 0),
        lambda grad, x, y: where(wins(x, y), 0, grad),
        selects=True,
    )


fmax, fmin = _ignoring_nan("fmax", operator.ge), _ignoring_nan("fmin", operator.le)


def _clamp(x: Any, low: Any, high: Any) -> Any:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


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


def _nan_to_num(x: Any, *, nan: float, posinf: float | None, neginf: float | None) -> Any:
    if x.dtype.kind != "f":
        return np.copy(x)
    largest = float(np.finfo(x.dtype).max)
    bounded = np.where(
        x > 0, x.dtype.type(largest if posinf is None else posinf), -largest if neginf is None else neginf
    )
    return np.where(np.isfinite(x), x, np.where(np.isnan(x), nan, bounded))


nan_to_num = elementwise(
    "nan_to_num",
    _nan_to_num,
    lambda grad, x: where(isfinite(x), grad, 0),
    selects=True,
)
relu = elementwise(
    "relu",
    lambda x: np.maximum(x, 0),
    lambda grad, out: where(out <= 0, 0, grad),
    facts=Facts(role=Role.RECTIFIES),
)
