"""Powers, exponentials, logarithms, and the trigonometric and hyperbolic functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.core import Op, elementwise, with_kernel
from autograd.core.primitives import times, where
from autograd.ops.arithmetic import hypot, in_one_pass, over, rsqrt, sqrt, square, unary
from autograd.ops.logic import isinf


def real(name: str, forward: Callable[..., Any], *rules: Callable[..., Any]) -> Op:
    """An elementwise function of real numbers: integers become floats first."""
    return elementwise(name, forward, *rules, floating=True)


def _each(function: Callable[[float], float]) -> Callable[[Any], Any]:
    """A function of `math` that NumPy lacks, for arrays."""
    ufunc = np.frompyfunc(function, 1, 1)
    return lambda x: np.array(ufunc(x), x.dtype)


exp = real("exp", unary("exp", np.exp), lambda grad, out: times(grad, out))
exp2 = real("exp2", np.exp2, lambda grad, out: grad * out * math.log(2))
expm1 = real("expm1", np.expm1, lambda grad, x: grad * exp(x))
log = real("log", unary("log", np.log), lambda grad, x: over(grad, x))
log2 = real("log2", np.log2, lambda grad, x: grad / (x * math.log(2)))
log10 = real("log10", np.log10, lambda grad, x: grad / (x * math.log(10)))
log1p = real("log1p", np.log1p, lambda grad, x: grad / (1 + x))

sin = real("sin", np.sin, lambda grad, x: times(grad, cos(x)))
cos: Op = real("cos", np.cos, lambda grad, x: times(grad, -sin(x)))
tan = real("tan", np.tan, lambda grad, out: grad * (1 + out * out))
asin = real("asin", np.arcsin, lambda grad, x: grad * rsqrt((1 - x) * (1 + x)))
acos = real("acos", np.arccos, lambda grad, x: -grad * rsqrt((1 - x) * (1 + x)))
atan = real("atan", np.arctan, lambda grad, x: grad / (1 + x * x))

sinh = real("sinh", np.sinh, lambda grad, x: grad * cosh(x))
cosh: Op = real("cosh", np.cosh, lambda grad, x: grad * sinh(x))
tanh = real(
    "tanh", unary("tanh", np.tanh), in_one_pass("tanh_grad", lambda grad, out: grad * (1 - out * out))
)
asinh = real("asinh", np.arcsinh, lambda grad, x: grad / hypot(x, 1))
acosh = real("acosh", np.arccosh, lambda grad, x: grad * rsqrt(x - 1) * rsqrt(x + 1))
atanh = real("atanh", np.arctanh, lambda grad, x: grad / ((1 - x) * (1 + x)))

sigmoid = real(
    "sigmoid",
    unary("sigmoid", lambda x: 1 / (1 + np.exp(-x))),
    in_one_pass("sigmoid_grad", lambda grad, out: grad * out * (1 - out)),
)
erf = real(
    "erf", unary("erf", _each(math.erf)), lambda grad, x: grad * exp(-x * x) * (2 / math.sqrt(math.pi))
)
erfc = real("erfc", _each(math.erfc), lambda grad, x: grad * exp(-x * x) * (-2 / math.sqrt(math.pi)))


def _over_squared_radius(leg: Any, other_leg: Any) -> Any:
    """`leg / (leg**2 + other_leg**2)` with no overflow on the way, and 0 at the origin."""
    radius = hypot(leg, where((leg == 0) & (other_leg == 0), 1, other_leg))
    return leg / radius / radius


atan2 = real(
    "atan2",
    np.arctan2,
    lambda grad, x, y: grad * _over_squared_radius(y, x),
    lambda grad, x, y: -grad * _over_squared_radius(x, y),
)


def _lead(x: Any, y: Any) -> Any:
    """`x - y`, where equal infinities tie."""
    return where(isinf(x) & (x == y), 0, x - y)


logaddexp = real(
    "logaddexp",
    np.logaddexp,
    lambda grad, x, y: grad * sigmoid(_lead(x, y)),
    lambda grad, x, y: grad * sigmoid(_lead(y, x)),
)


# The exponents that models use. `np.power` can take a hundred times as long, when bases are negative.
_COMMON_POWERS: dict[float, Callable[[Any], Any]] = {
    -2: lambda x: square.forward(1 / x),
    -1: np.reciprocal,
    -0.5: rsqrt.forward,
    0.5: sqrt.forward,
    2: square.forward,
    3: lambda x: times(square.forward(x), x),
    4: lambda x: square.forward(square.forward(x)),
}


def _pow(x: Any, y: Any) -> Any:
    if x.dtype.kind != "f":
        return np.power(x, y).astype(x.dtype)
    if getattr(y, "ndim", 0) == 0 and (common := _COMMON_POWERS.get(float(y))):
        return common(x)
    return np.power(x, y)


def _pow_rule(grad: Any, x: Any, y: Any) -> Any:
    # x**0 is constant, even where x**-1 is not finite.
    return grad * y * pow(x, where((y == 0) & ((x == 0) | (x != x)), 0, y - 1))


def _pow_rule_on_arrays(grad: np.ndarray, x: np.ndarray, y: np.ndarray) -> Any:
    """The same, in fewer passes if the exponent is one number."""
    if y.ndim or (n := float(y)) == 0:
        return _pow_rule(grad, x, y)
    return times(grad, times(x if n == 2 else _pow(x, n - 1), n))


pow = elementwise(
    "pow",
    _pow,
    with_kernel(_pow_rule, _pow_rule_on_arrays),
    lambda grad, x, y, out: grad * out * log(where((x == 0) & (y >= 0), 1, x)),
)
