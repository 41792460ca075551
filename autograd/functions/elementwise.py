"""Elementwise functions. Their inputs broadcast, and `Value`s give a `Value`.

Each public name here is a function of `autograd` and a method of `Tensor` and of `Value`. It also has an
in-place method, and stands in for NumPy's ufunc of the same name: see `elementwise_methods.py`.
"""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any, Protocol

from autograd import ops
from autograd.core import Op, OpError
from autograd.core.dtypes import boolean
from autograd.core.tensor_base import NUMBERS
from autograd.ops import special as _special

if TYPE_CHECKING:
    from autograd._tensor import Tensor


class _Unary(Protocol):
    def __call__(self, input: Any) -> Tensor: ...


class _Binary(Protocol):
    def __call__(self, input: Any, other: Any) -> Tensor: ...


def _described(function: Any, op: Op, docstring: str) -> Any:
    function.__name__ = function.__qualname__ = op.name
    function.__doc__, function.record = docstring, op
    return function


def _unary(op: Op, docstring: str) -> _Unary:
    """The function that does nothing but apply a record."""
    return _described(lambda input: op.apply(input), op, docstring)


def _binary(op: Op, docstring: str) -> _Binary:
    return _described(lambda input, other: op.apply(input, other), op, docstring)


neg = _unary(ops.neg, "`-input`.")
abs = _unary(ops.abs, "The absolute value. Its gradient at 0 is 0.")
sign = _unary(ops.sign, "-1, 0 or 1. NaN gives 0.")
reciprocal = _unary(ops.reciprocal, "`1 / input`.")
sqrt = _unary(ops.sqrt, "The square root.")
rsqrt = _unary(ops.rsqrt, "`1 / sqrt(input)`.")
relu = _unary(ops.relu, "`max(input, 0)`. Its gradient at 0 is 0.")
floor = _unary(ops.floor, "Round down. The gradient is 0.")
ceil = _unary(ops.ceil, "Round up. The gradient is 0.")
trunc = _unary(ops.trunc, "Round toward zero. The gradient is 0.")
frac = _unary(ops.frac, "The part after the decimal point, with the input's sign.")
mul = _binary(ops.mul, "`input * other`.")
floor_divide = _binary(ops.floor_divide, "`input // other`.")
remainder = _binary(ops.remainder, "`input % other`, with the sign of `other`.")
fmod = _binary(ops.fmod, "The remainder of `input / other`, with the sign of `input`.")
copysign = _binary(ops.copysign, "The magnitude of `input`, with the sign of `other`.")
hypot = _binary(ops.hypot, "`sqrt(input**2 + other**2)`, with no overflow on the way.")
maximum = _binary(ops.maximum, "The larger of the two, or NaN if either is. A tie splits the gradient.")
minimum = _binary(ops.minimum, "The smaller of the two, or NaN if either is. A tie splits the gradient.")
fmax = _binary(ops.fmax, "The larger of the two, where NaN loses. In a tie `input` gets the gradient.")
fmin = _binary(ops.fmin, "The smaller of the two, where NaN loses. In a tie `input` gets the gradient.")

exp = _unary(ops.exp, "`e ** input`.")
exp2 = _unary(ops.exp2, "`2 ** input`.")
expm1 = _unary(ops.expm1, "`exp(input) - 1`, accurate near 0.")
log = _unary(ops.log, "The natural logarithm.")
log1p = _unary(ops.log1p, "`log(1 + input)`, accurate near 0.")
log2 = _unary(ops.log2, "The logarithm to base 2.")
log10 = _unary(ops.log10, "The logarithm to base 10.")
logaddexp = _binary(ops.logaddexp, "`log(exp(input) + exp(other))`, with no overflow on the way.")
sigmoid = _unary(ops.sigmoid, "`1 / (1 + exp(-input))`.")
erf = _unary(ops.erf, "The error function.")
erfc = _unary(ops.erfc, "`1 - erf(input)`, accurate for large inputs.")
erfinv = _unary(_special.erfinv, "The inverse of `erf`.")
xlogy = _binary(_special.xlogy, "`input * log(other)`, which is 0 where `input` is.")
lgamma = _unary(_special.lgamma, "The logarithm of the gamma function's absolute value.")
digamma = _unary(_special.digamma, "The derivative of `lgamma`.")

deg2rad = _unary(_special.deg2rad, "Degrees as radians.")
rad2deg = _unary(_special.rad2deg, "Radians as degrees.")
sinc = _unary(_special.sinc, "`sin(pi * input) / (pi * input)`, and 1 at 0.")
sin = _unary(ops.sin, "The sine of an angle in radians.")
cos = _unary(ops.cos, "The cosine of an angle in radians.")
tan = _unary(ops.tan, "The tangent of an angle in radians.")
asin = _unary(ops.asin, "The inverse of `sin`.")
acos = _unary(ops.acos, "The inverse of `cos`.")
atan = _unary(ops.atan, "The inverse of `tan`.")
atan2 = _binary(ops.atan2, "The angle of the point with coordinates x = `other`, y = `input`.")
sinh = _unary(ops.sinh, "The hyperbolic sine.")
cosh = _unary(ops.cosh, "The hyperbolic cosine.")
tanh = _unary(ops.tanh, "The hyperbolic tangent.")
asinh = _unary(ops.asinh, "The inverse of `sinh`.")
acosh = _unary(ops.acosh, "The inverse of `cosh`.")
atanh = _unary(ops.atanh, "The inverse of `tanh`.")

# These have no gradient.
isnan = _unary(ops.isnan, "Which elements are NaN.")
isinf = _unary(ops.isinf, "Which elements are infinite.")
isfinite = _unary(ops.isfinite, "Which elements are neither infinite nor NaN.")
eq = _binary(ops.eq, "`input == other`, for each element.")
ne = _binary(ops.ne, "`input != other`, for each element.")
lt = _binary(ops.lt, "`input < other`, for each element.")
le = _binary(ops.le, "`input <= other`, for each element.")
gt = _binary(ops.gt, "`input > other`, for each element.")
ge = _binary(ops.ge, "`input >= other`, for each element.")
logical_and = _binary(ops.logical_and, "Where both are nonzero.")
logical_or = _binary(ops.logical_or, "Where either is nonzero.")
logical_xor = _binary(ops.logical_xor, "Where exactly one is nonzero.")
logical_not = _unary(ops.logical_not, "Where the input is zero.")
bitwise_and = _binary(ops.bitwise_and, "`input & other`, for integers and bools.")
bitwise_or = _binary(ops.bitwise_or, "`input | other`, for integers and bools.")
bitwise_xor = _binary(ops.bitwise_xor, "`input ^ other`, for integers and bools.")
bitwise_not = _unary(ops.bitwise_not, "`~input`, for integers and bools.")
bitwise_left_shift = _binary(ops.bitwise_left_shift, "`input << other`, for integers.")
bitwise_right_shift = _binary(ops.bitwise_right_shift, "`input >> other`, for integers.")


def _is_one(factor: Any) -> bool:
    return isinstance(factor, NUMBERS) and bool(factor == 1)


def add(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
    """`input + alpha * other`."""
    return ops.add.apply(input, other) if _is_one(alpha) else ops.add_scaled.apply(input, other, alpha)


def sub(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
    """`input - alpha * other`."""
    return ops.sub.apply(input, other) if _is_one(alpha) else ops.sub_scaled.apply(input, other, alpha)


def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """`input / other`: a float, unless it is rounded toward zero ("trunc") or down ("floor")."""
    if rounding_mode is None:
        return ops.div.apply(input, other)
    if rounding_mode not in ("trunc", "floor"):
        raise OpError(f'div: rounding_mode must be None, "trunc" or "floor", not {rounding_mode!r}')
    return (ops.trunc_divide if rounding_mode == "trunc" else ops.floor_divide).apply(input, other)


def pow(input: Any, exponent: Any) -> Tensor:
    """`input ** exponent`."""
    return ops.pow.apply(input, exponent)


def addcmul(input: Any, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
    return ops.addcmul.apply(input, tensor1, tensor2, value)


def addcdiv(input: Any, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
    return ops.addcdiv.apply(input, tensor1, tensor2, value)


def square(input: Any) -> Tensor:
    """`input * input`."""
    is_mask = getattr(input, "dtype", None) is boolean
    return pow(input, 2) if is_mask else ops.square.apply(input)


def round(input: Any, *, decimals: int = 0) -> Tensor:
    """Round to the nearest, with halves going to the even neighbour. The gradient is 0."""
    return ops.round.apply(input, decimals=decimals)


def clamp(input: Any, min: Any = None, max: Any = None) -> Tensor:
    """`input`, raised to `min` and then lowered to `max`. The bounds are numbers or tensors."""
    if min is None and max is None:
        raise OpError("clamp needs a min, a max, or both")
    return ops.clamp.apply(input, min, max)


def clamp_min(input: Any, min: Any) -> Tensor:
    """`clamp` from below."""
    return clamp(input, min=min)


def clamp_max(input: Any, max: Any) -> Tensor:
    """`clamp` from above."""
    return clamp(input, max=max)


def logit(input: Any, eps: float | None = None) -> Tensor:
    """The inverse of `sigmoid`. With `eps`, the input is first clamped to that distance from 0 and 1."""
    if eps is not None and not eps <= 0.5:
        raise OpError(f"logit: eps must be at most 0.5, not {eps}")
    return _special.logit.apply(input, eps=None if eps is None or eps < 0 else float(eps))


def lerp(input: Any, end: Any, weight: Any) -> Tensor:
    """`input + weight * (end - input)`."""
    return ops.lerp.apply(input, end, weight)


def nan_to_num(
    input: Any, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN and the infinities: by default with 0, and the dtype's largest and smallest numbers."""
    return ops.nan_to_num.apply(input, nan=nan or 0.0, posinf=posinf, neginf=neginf)


def isclose(
    input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """`abs(input - other) <= atol + rtol * abs(other)`, for each element."""
    return ops.isclose.apply(input, other, rtol=rtol, atol=atol, equal_nan=equal_nan)


# Other names for the same functions
absolute = abs
arccos = acos
arccosh = acosh
arcsin = asin
arcsinh = asinh
arctan = atan
arctan2 = atan2
arctanh = atanh
clip = clamp
divide = div
greater = gt
greater_equal = ge
less = lt
less_equal = le
multiply = mul
negative = neg
not_equal = ne
subtract = sub
true_divide = div

FUNCTIONS = {name: x for name, x in globals().items() if inspect.isfunction(x) and not name.startswith("_")}
if not TYPE_CHECKING:  # which takes every public name
    __all__ = list(FUNCTIONS)
