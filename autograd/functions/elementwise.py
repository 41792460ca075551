"""Elementwise functions. Their inputs broadcast, and `Value`s give a `Value`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from autograd import ops
from autograd.core import OpError
from autograd.core.dtypes import boolean
from autograd.core.tensor_base import NUMBERS

if TYPE_CHECKING:
    from autograd._tensor import Tensor


def _scaled(x: Any, factor: Any, beside: Any) -> Any:
    """`x * factor`, in the dtype that `x` will have beside the other operand."""
    if isinstance(factor, NUMBERS) and (factor == 1 or isinstance(x, NUMBERS)):
        return x if factor == 1 else x * factor
    if getattr(x, "dtype", None) is not getattr(beside, "dtype", None) and hasattr(x, "dtype"):
        x = ops.where.apply(True, x, beside)
    return ops.mul.apply(x, factor)


def add(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
    """`input + alpha * other`."""
    return ops.add.apply(input, _scaled(other, alpha, input))


def sub(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
    """`input - alpha * other`."""
    return ops.sub.apply(input, _scaled(other, alpha, input))


def mul(input: Any, other: Any) -> Tensor:
    """`input * other`."""
    return ops.mul.apply(input, other)


def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """`input / other`: a float, unless it is rounded toward zero ("trunc") or down ("floor")."""
    if rounding_mode is None:
        return ops.div.apply(input, other)
    if rounding_mode not in ("trunc", "floor"):
        raise OpError(f'div: rounding_mode must be None, "trunc" or "floor", not {rounding_mode!r}')
    return (ops.trunc_divide if rounding_mode == "trunc" else ops.floor_divide).apply(input, other)


def floor_divide(input: Any, other: Any) -> Tensor:
    """`input // other`."""
    return ops.floor_divide.apply(input, other)


def remainder(input: Any, other: Any) -> Tensor:
    """`input % other`, with the sign of `other`."""
    return ops.remainder.apply(input, other)


def fmod(input: Any, other: Any) -> Tensor:
    """The remainder of `input / other`, with the sign of `input`."""
    return ops.fmod.apply(input, other)


def pow(input: Any, exponent: Any) -> Tensor:
    """`input ** exponent`."""
    return ops.pow.apply(input, exponent)


def addcmul(input: Any, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
    return add(input, mul(tensor1, tensor2), alpha=value)


def addcdiv(input: Any, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
    return add(input, div(tensor1, tensor2), alpha=value)


def neg(input: Any) -> Tensor:
    """`-input`."""
    return ops.neg.apply(input)


def abs(input: Any) -> Tensor:
    """The absolute value. Its gradient at 0 is 0."""
    return ops.abs.apply(input)


def sign(input: Any) -> Tensor:
    """-1, 0 or 1. NaN gives 0."""
    return ops.sign.apply(input)


def reciprocal(input: Any) -> Tensor:
    """`1 / input`."""
    return ops.reciprocal.apply(input)


def square(input: Any) -> Tensor:
    """`input * input`."""
    is_mask = getattr(input, "dtype", None) is boolean
    return pow(input, 2) if is_mask else ops.square.apply(input)


def sqrt(input: Any) -> Tensor:
    """The square root."""
    return ops.sqrt.apply(input)


def rsqrt(input: Any) -> Tensor:
    """`1 / sqrt(input)`."""
    return ops.rsqrt.apply(input)


def exp(input: Any) -> Tensor:
    """`e ** input`."""
    return ops.exp.apply(input)


def exp2(input: Any) -> Tensor:
    """`2 ** input`."""
    return ops.exp2.apply(input)


def expm1(input: Any) -> Tensor:
    """`exp(input) - 1`, accurate near 0."""
    return ops.expm1.apply(input)


def log(input: Any) -> Tensor:
    """The natural logarithm."""
    return ops.log.apply(input)


def log1p(input: Any) -> Tensor:
    """`log(1 + input)`, accurate near 0."""
    return ops.log1p.apply(input)


def log2(input: Any) -> Tensor:
    """The logarithm to base 2."""
    return ops.log2.apply(input)


def log10(input: Any) -> Tensor:
    """The logarithm to base 10."""
    return ops.log10.apply(input)


def sin(input: Any) -> Tensor:
    """The sine of an angle in radians."""
    return ops.sin.apply(input)


def cos(input: Any) -> Tensor:
    """The cosine of an angle in radians."""
    return ops.cos.apply(input)


def tan(input: Any) -> Tensor:
    """The tangent of an angle in radians."""
    return ops.tan.apply(input)


def asin(input: Any) -> Tensor:
    """The inverse of `sin`."""
    return ops.asin.apply(input)


def acos(input: Any) -> Tensor:
    """The inverse of `cos`."""
    return ops.acos.apply(input)


def atan(input: Any) -> Tensor:
    """The inverse of `tan`."""
    return ops.atan.apply(input)


def sinh(input: Any) -> Tensor:
    """The hyperbolic sine."""
    return ops.sinh.apply(input)


def cosh(input: Any) -> Tensor:
    """The hyperbolic cosine."""
    return ops.cosh.apply(input)


def tanh(input: Any) -> Tensor:
    """The hyperbolic tangent."""
    return ops.tanh.apply(input)


def asinh(input: Any) -> Tensor:
    """The inverse of `sinh`."""
    return ops.asinh.apply(input)


def acosh(input: Any) -> Tensor:
    """The inverse of `cosh`."""
    return ops.acosh.apply(input)


def atanh(input: Any) -> Tensor:
    """The inverse of `tanh`."""
    return ops.atanh.apply(input)


def sigmoid(input: Any) -> Tensor:
    """`1 / (1 + exp(-input))`."""
    return ops.sigmoid.apply(input)


def relu(input: Any) -> Tensor:
    """`max(input, 0)`. Its gradient at 0 is 0."""
    return ops.relu.apply(input)


def erf(input: Any) -> Tensor:
    """The error function."""
    return ops.erf.apply(input)


def erfc(input: Any) -> Tensor:
    """`1 - erf(input)`, accurate for large inputs."""
    return ops.erfc.apply(input)


def floor(input: Any) -> Tensor:
    """Round down. The gradient is 0."""
    return ops.floor.apply(input)


def ceil(input: Any) -> Tensor:
    """Round up. The gradient is 0."""
    return ops.ceil.apply(input)


def trunc(input: Any) -> Tensor:
    """Round toward zero. The gradient is 0."""
    return ops.trunc.apply(input)


def round(input: Any, *, decimals: int = 0) -> Tensor:
    """Round to the nearest, with halves going to the even neighbour. The gradient is 0."""
    return ops.round.apply(input, decimals=decimals)


def frac(input: Any) -> Tensor:
    """The part after the decimal point, with the input's sign."""
    return sub(input, trunc(input))


def atan2(input: Any, other: Any) -> Tensor:
    """The angle of the point with coordinates x = `other`, y = `input`."""
    return ops.atan2.apply(input, other)


def hypot(input: Any, other: Any) -> Tensor:
    """`sqrt(input**2 + other**2)`, with no overflow on the way."""
    return ops.hypot.apply(input, other)


def logaddexp(input: Any, other: Any) -> Tensor:
    """`log(exp(input) + exp(other))`, with no overflow on the way."""
    return ops.logaddexp.apply(input, other)


def maximum(input: Any, other: Any) -> Tensor:
    """The larger of the two, or NaN if either is. A tie splits the gradient."""
    return ops.maximum.apply(input, other)


def minimum(input: Any, other: Any) -> Tensor:
    """The smaller of the two, or NaN if either is. A tie splits the gradient."""
    return ops.minimum.apply(input, other)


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


def lerp(input: Any, end: Any, weight: Any) -> Tensor:
    """`input + weight * (end - input)`."""
    return ops.lerp.apply(input, end, weight)


def nan_to_num(
    input: Any, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN and the infinities: by default with 0, and the dtype's largest and smallest numbers."""
    return ops.nan_to_num.apply(input, nan=nan or 0.0, posinf=posinf, neginf=neginf)


def isnan(input: Any) -> Tensor:
    """Which elements are NaN."""
    return ops.isnan.apply(input)


def isinf(input: Any) -> Tensor:
    """Which elements are infinite."""
    return ops.isinf.apply(input)


def isfinite(input: Any) -> Tensor:
    """Which elements are neither infinite nor NaN."""
    return ops.isfinite.apply(input)
