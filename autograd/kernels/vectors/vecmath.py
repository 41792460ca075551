"""exp, log, tanh and erf on vectors, within a few units in the last place. LLVM calls libm lane by lane."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from autograd.kernels.runtime.jit import helper
from autograd.kernels.vectors.simd import (
    emit_fma,
    emit_splat,
    fma,
    power_of_two,
    rint,
    select,
    splat,
)

# ln 2 in two parts. The first is short, so that its product with an exponent is exact even in float32.
_LN2_HIGH, _LN2_LOW = 22713 / 32768, 1.4286068203094173e-06
_LOG2_E, _SQRT2, _TWO_TO_64 = 1 / math.log(2), math.sqrt(2), 2.0**64


def _polynomial(coefficients: Callable[[int], list[float]], single: int, double: int) -> Any:
    """A polynomial of a vector: `coefficients(single or double)`, by its precision, from the constant up."""

    def typer(typing: Any, x: Any) -> Any:
        def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
            numbers = coefficients(single if x.dtype.bitwidth == 32 else double)
            *rest, total = (emit_splat(builder, args[0].type.element(c), x.count) for c in numbers)
            for coefficient in reversed(rest):
                total = emit_fma(builder, total, args[0], coefficient)
            return total

        return x(x), codegen

    return intrinsic(typer)


_exp_limit = _polynomial(lambda limit: [float(limit)], 105, 747)  # a constant: beyond it, exp is 0 or inf
_exp_series = _polynomial(lambda terms: [1 / math.factorial(k + 1) for k in range(terms)], 7, 13)
_atanh_series = _polynomial(lambda terms: [2 / (2 * k + 1) for k in range(terms)], 5, 11)
_erf_series = _polynomial(
    lambda terms: [(-1) ** k / math.factorial(k) / (k + 0.5) / math.sqrt(math.pi) for k in range(terms)],
    7,
    13,
)


@helper
def _reduce(x: Any) -> tuple[Any, Any]:
    """(n, e) such that exp(x) = 2 ** n * (1 + e)."""
    n = rint(x * _LOG2_E)
    rest = fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, x))
    return n, rest * _exp_series(rest)


@helper
def exp(x: Any) -> Any:
    """e to the power of each lane."""
    limit = _exp_limit(x)
    x = select(x > limit, limit, x)
    n, e = _reduce(select(x < -limit, -limit, x))
    half = rint(n * 0.5)  # two steps reach subnormal numbers and inf
    return (1 + e) * power_of_two(half) * power_of_two(n - half)


@helper
def expm1_of_negative(x: Any) -> Any:
    """`exp(x) - 1` for x <= 0, accurate near 0."""
    n, e = _reduce(select(x < -50, -50, x))
    return fma(power_of_two(n), e, power_of_two(n) - 1)


@intrinsic
def _exponent_and_mantissa(typing: Any, x: Any) -> Any:
    """(n, m) with x = 2 ** n * m and 1 <= m < 2, for positive normal lanes."""
    info = np.finfo(x.dtype.name)

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        vector, integer, bias = args[0].type, ir.IntType(info.bits), info.maxexp - 1
        shift, offset = (emit_splat(builder, integer(value), x.count) for value in (info.nmant, bias))
        bits = builder.bitcast(args[0], shift.type)
        exponent = builder.sub(builder.lshr(bits, shift), offset)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), vector)
        return context.make_tuple(
            builder, signature.return_type, [builder.sitofp(exponent, vector), mantissa]
        )

    return types.UniTuple(x, 2)(x), codegen


@helper
def log(x: Any) -> Any:
    """The natural logarithm of each lane."""
    tiny = x < 1e-30  # subnormal numbers are scaled into the normal range first
    n, m = _exponent_and_mantissa(select(tiny, x * _TWO_TO_64, x))
    high = m > _SQRT2
    n, m = select(high, n + 1, n) - select(tiny, splat(x, 64), 0), select(high, m * 0.5, m)
    s = (m - 1) / (m + 1)
    result = fma(n, _LN2_HIGH, fma(n, _LN2_LOW, s * _atanh_series(s * s)))
    return select(x > 0, select(x < math.inf, result, x), select(x == 0, splat(x, -math.inf), math.nan))


@helper
def log1p(x: Any) -> Any:
    """`log(1 + x)` for finite x > -1, accurate near 0: the second term restores what the sum rounds away."""
    rounded = 1 + x
    return log(rounded) + (x - (rounded - 1)) / rounded


@helper
def tanh(x: Any) -> Any:
    """The hyperbolic tangent of each lane."""
    e = expm1_of_negative(-2 * abs(x))
    size = abs(e / (e + 2))
    return select(x == 0, x, select(x < 0, -size, size))


@helper
def sigmoid(x: Any) -> Any:
    """`1 / (1 + exp(-x))`, with no overflow."""
    e = exp(-abs(x))
    return select(x > 0, 1, e) / (1 + e)


def _fit_erfc(degree: int) -> list[float]:
    """Interpolate the nearly flat `erfc(x) * exp(x * x) * (x + 3)` in `(x - 3) / (x + 3)`, up to x = 26."""

    def flattened(x: float) -> float:
        lost = float(Fraction(x) ** 2 - Fraction(x * x))
        return math.erfc(x) * math.exp(x * x) * (1 + lost) * (x + 3)

    series = np.polynomial.Chebyshev.interpolate(
        lambda points: np.array([flattened(3 * (1 + t) / (1 - t)) for t in points]), degree, (-1, 23 / 29)
    )
    return series.convert(kind=np.polynomial.Polynomial).coef.astype(float).tolist()


_erfc_series = _polynomial(_fit_erfc, 9, 22)


@helper
def _erfc_of_positive(x: Any) -> Any:
    x = select(x > 28, 28, x)
    inverse = 1 / (x + 3)
    return exp(-x * x) * inverse * _erfc_series((x - 3) * inverse)


@helper
def erf(x: Any) -> Any:
    """The error function of each lane."""
    far = 1 - _erfc_of_positive(abs(x))
    return select(abs(x) < 0.5, x * _erf_series(x * x), select(x < 0, -far, far))


@helper
def normal_cdf(x: Any) -> Any:
    """The standard normal distribution function, accurate in the lower tail too."""
    tail = 0.5 * _erfc_of_positive(abs(x) * (_SQRT2 / 2))
    return select(x < 0, tail, 1 - tail)
