"""Powers, exponentials, logarithms, and the trigonometric and hyperbolic functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.core import elementwise
from autograd.core.elementwise_op import Elementwise
from autograd.core.facts import POWER, Facts, Infix
from autograd.core.primitives import where
from autograd.core.tensor_base import TensorBase, ValueBase
from autograd.kernels.codegen.symbols import from_math
from autograd.kernels.codegen.trace import Untraceable
from autograd.ops.arithmetic import FEW, hypot, rsqrt, sqrt
from autograd.ops.logic import isinf

_WITHIN_ONE = "Try {0}.clamp(-1 + 1e-6, 1 - 1e-6)."


def real(name: str, reference: Callable[..., Any], *rules: Callable[..., Any], **options: Any) -> Elementwise:
    """An elementwise function of real numbers: integers become floats first."""
    return elementwise(name, reference, *rules, floating=True, **options)


exp = real(
    "exp",
    np.exp,
    lambda grad, out: grad * out,
    facts=Facts(advice="Subtract the maximum of {0} first, or use softmax or logsumexp."),
)
exp2 = real("exp2", np.exp2, lambda grad, out: grad * out * math.log(2))
expm1 = real("expm1", np.expm1, lambda grad, x: grad * exp(x))
log = real(
    "log",
    np.log,
    lambda grad, x: grad / x,
    facts=Facts(advice="Try {0}.clamp(min=1e-12).log(), or log_softmax in place of softmax and log."),
)
log2 = real(
    "log2",
    np.log2,
    lambda grad, x: grad / (x * math.log(2)),
    facts=Facts(advice="Try {0}.clamp(min=1e-12).log2()."),
)
log10 = real(
    "log10",
    np.log10,
    lambda grad, x: grad / (x * math.log(10)),
    facts=Facts(advice="Try {0}.clamp(min=1e-12).log10()."),
)
log1p = real("log1p", np.log1p, lambda grad, x: grad / (1 + x), facts=Facts(advice="Keep {0} above −1."))

sin = real("sin", np.sin, lambda grad, x: grad * cos(x))
cos: Elementwise = real("cos", np.cos, lambda grad, x: grad * -sin(x))
tan = real("tan", np.tan, lambda grad, out: grad * (1 + out * out))
asin = real(
    "asin",
    np.arcsin,
    lambda grad, x: grad * rsqrt((1 - x) * (1 + x)),
    facts=Facts(textbook=[lambda grad, x: grad / sqrt(1 - x * x)], advice=_WITHIN_ONE),
)
acos = real(
    "acos",
    np.arccos,
    lambda grad, x: -grad * rsqrt((1 - x) * (1 + x)),
    facts=Facts(textbook=[lambda grad, x: -grad / sqrt(1 - x * x)], advice=_WITHIN_ONE),
)
atan = real("atan", np.arctan, lambda grad, x: grad / (1 + x * x))

sinh = real("sinh", np.sinh, lambda grad, x: grad * cosh(x))
cosh: Elementwise = real("cosh", np.cosh, lambda grad, x: grad * sinh(x))
# Where tanh and sigmoid level off, their results round to 1, and only the input still knows the slope.
sech2: Elementwise = real(
    "sech2", lambda x: np.square(1 / np.cosh(x)), lambda grad, x, out: -2 * grad * out * tanh(x)
)
tanh: Elementwise = real(
    "tanh",
    np.tanh,
    lambda grad, out, x=None: grad * (1 - out * out if x is None else sech2(x)),
    facts=Facts(textbook=[lambda grad, out: grad * (1 - out * out)], levels_off=(-1, 1)),
)
asinh = real(
    "asinh",
    np.arcsinh,
    lambda grad, x: grad / hypot(x, 1),
    facts=Facts(textbook=[lambda grad, x: grad / sqrt(x * x + 1)]),
)
acosh = real(
    "acosh",
    np.arccosh,
    lambda grad, x: grad * rsqrt(x - 1) * rsqrt(x + 1),
    facts=Facts(textbook=[lambda grad, x: grad / sqrt(x * x - 1)]),
)
atanh = real(
    "atanh",
    np.arctanh,
    lambda grad, x: grad / ((1 - x) * (1 + x)),
    facts=Facts(textbook=[lambda grad, x: grad / (1 - x * x)], advice=_WITHIN_ONE),
)

sigmoid: Elementwise = real(
    "sigmoid",
    lambda x: 1 / (1 + np.exp(-x)),
    lambda grad, out, x=None: grad * out * (1 - out if x is None else sigmoid(-x)),
    facts=Facts(textbook=[lambda grad, out: grad * out * (1 - out)], levels_off=(0, 1)),
)
erf = real("erf", from_math(math.erf), lambda grad, x: grad * exp(-x * x) * (2 / math.sqrt(math.pi)))
erfc = real("erfc", from_math(math.erfc), lambda grad, x: grad * exp(-x * x) * (-2 / math.sqrt(math.pi)))


def _over_squared_radius(leg: Any, other_leg: Any) -> Any:
    """`leg / (leg**2 + other_leg**2)` with no overflow on the way, and 0 at the origin."""
    radius = hypot(leg, where((leg == 0) & (other_leg == 0), 1, other_leg))
    return leg / radius / radius


atan2 = real(
    "atan2",
    np.arctan2,
    lambda grad, x, y: grad * _over_squared_radius(y, x),
    lambda grad, x, y: -grad * _over_squared_radius(x, y),
    smallest=FEW,
    facts=Facts(
        textbook=[
            lambda grad, x, y: grad * y / (x * x + y * y),
            lambda grad, x, y: -grad * x / (x * x + y * y),
        ]
    ),
)


def _lead(x: Any, y: Any) -> Any:
    """`x - y`, where equal infinities tie."""
    return where(isinf(x) & (x == y), 0, x - y)


logaddexp = real(
    "logaddexp",
    np.logaddexp,
    lambda grad, x, y: grad * sigmoid(_lead(x, y)),
    lambda grad, x, y: grad * sigmoid(_lead(y, x)),
    smallest=FEW,
    facts=Facts(
        textbook=[lambda grad, x, out: grad * exp(x - out), lambda grad, y, out: grad * exp(y - out)]
    ),
)


# The exponents that models use. `np.power` can take a hundred times as long, when bases are negative.
_COMMON_POWERS: dict[float, Callable[[Any], Any]] = {
    -3: lambda x: np.square(1 / x) / x,
    -2: lambda x: np.square(1 / x),
    -1.5: lambda x: 1 / (np.sqrt(x) * x + 0),
    -1: np.reciprocal,
    -0.5: lambda x: 1 / np.sqrt(x),
    0.5: np.sqrt,
    1: np.copy,
    2: np.square,
    3: lambda x: np.square(x) * x,
    4: lambda x: np.square(np.square(x)),
}


def _one_number(y: Any) -> float | None:
    """An exponent's value, if it is a single number that no derivative will be taken by."""
    try:
        return None if isinstance(y, (TensorBase, ValueBase)) or getattr(y, "ndim", 0) > 0 else float(y)
    except Untraceable:
        return None


def _pow(x: Any, y: Any) -> Any:
    if x.dtype.kind != "f":
        return np.power(x, y).astype(x.dtype)
    common = _COMMON_POWERS.get(_one_number(y) or 0)
    return common(x) if common else np.power(x, y)


def _pow_rule(grad: Any, x: Any, y: Any) -> Any:
    if (n := _one_number(y)) is not None:
        return grad * 0 if n == 0 else grad * ((x if n == 2 else pow(x, n - 1)) * n)
    # x**0 is constant, even where x**-1 is not finite.
    return grad * y * pow(x, where((y == 0) & ((x == 0) | (x != x)), 0, y - 1))


pow: Elementwise = elementwise(
    "pow",
    _pow,
    _pow_rule,
    lambda grad, x, y, out: grad * out * log(where((x == 0) & (y >= 0), 1, x)),
    facts=Facts(
        infix=Infix(" ** ", "^", POWER),
        textbook=[lambda grad, x, y: grad * y * pow(x, y - 1), lambda grad, x, out: grad * out * log(x)],
        advice="Keep the base above 0, and the result within the range of its dtype.",
    ),
)
