"""Special functions. Each is a formula in elementary ones, so it gets vector kernels like any other op."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.core.dtypes import float32, float64
from autograd.core.elementwise_op import Elementwise
from autograd.core.primitives import where
from autograd.ops.activations import normal_cdf, normal_density
from autograd.ops.arithmetic import FEW, abs, round
from autograd.ops.transcendental import cos, exp, log, real

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510  # B2, B4, ...
HIGHEST_ORDER = 100  # of `polygamma`


def polynomial(x: Any, coefficients: Sequence[Any]) -> Any:
    """By Horner's rule. The constant comes first."""
    return functools.reduce(lambda total, coefficient: total * x + coefficient, reversed(coefficients))


def _in_float64(formula: Callable[..., Any]) -> Callable[..., Any]:
    """For a formula whose terms cancel. It hears whether the result `is_single`, and so needs fewer."""

    def narrowed(x: Any, **settings: Any) -> Any:
        dtype = np.result_type(x)
        return formula(np.add(x, -0.0, dtype=float64), dtype == float32, **settings).astype(dtype)

    return narrowed


deg2rad = real("deg2rad", lambda x: np.multiply(x, math.pi / 180), lambda grad: grad * (math.pi / 180))
rad2deg = real("rad2deg", lambda x: np.multiply(x, 180 / math.pi), lambda grad: grad * (180 / math.pi))


# Logarithms.


def _logit(x: Any, *, eps: float | None) -> Any:
    if eps is None:
        return np.log(np.divide(x, 1 - x))
    # Each side is kept from 0 apart, since `1 - eps` may round to 1.
    return np.log(np.clip(x, eps, 1 - eps) / np.clip(1 - x, eps, 1 - eps))


def _logit_rule(grad: Any, x: Any, eps: float | None) -> Any:
    if eps is None:
        return grad / where((x < 0) | (x > 1), math.nan, x * (1 - x))
    is_clamped = (x < eps) | (1 - x < eps)
    return where(is_clamped, 0, grad / where(is_clamped, 1, x * (1 - x)))


logit = real("logit", _logit, _logit_rule, smallest=FEW)
xlogy = real(
    "xlogy",
    lambda x, y: np.where((x == 0) & (y == y), 0, x * np.log(y)),
    lambda grad, x, y: grad * log(where((x == 0) & (y <= 0), 1, y)),
    lambda grad, x, y: grad * (x / where((x == 0) & (y == 0), 1, y)),
    smallest=FEW,
)
entr = real(
    "entr",
    lambda x: np.where(x < 0, -math.inf, np.where(x == 0, 0, -x * np.log(x))),
    lambda grad, x: grad * (-1 - log(x)),
    smallest=FEW,
)


# The cardinal sine. Whole turns come off before the product with pi, which would blur them.


def _sinc(x: Any) -> Any:
    whole = np.rint(x)
    sine = np.sin(math.pi * (x - whole))
    return np.where(x == 0, 1, np.where(np.rint(whole * 0.5) * 2 == whole, sine, -sine) / (math.pi * x))


_SINC_SLOPE = [(-(math.pi**2)) ** k * 2 * k / math.factorial(2 * k + 1) for k in range(1, 10)]


def _sinc_rule(grad: Any, x: Any, out: Any) -> Any:
    """Near 0 the quotient rule cancels, and a series takes over."""
    is_small = abs(x) < 0.25
    small, cosine = where(is_small, x, 0), cos(math.pi * (x - 2 * round(x * 0.5, decimals=0)))
    quotient = (cosine - out) / where(is_small, 1, x)
    return grad * where(is_small, small * polynomial(small * small, _SINC_SLOPE), quotient)


sinc = real("sinc", _sinc, _sinc_rule, smallest=1)


# The normal distribution.

ndtr = real("ndtr", normal_cdf, lambda grad, x: grad * normal_density(x), smallest=FEW)

_FAR = -12  # from here down, the distribution function soon underflows
_TAIL = [(-1.0) ** k * math.prod(range(1, 2 * k, 2)) for k in range(17)]


def _density_over_cdf(x: Any) -> Any:
    """By its asymptotic series, which is exact to rounding beyond `_FAR`."""
    return -x / polynomial(1 / x / x, _TAIL)


def _log_ndtr(x: Any) -> Any:
    tail, is_far = normal_cdf(-np.abs(x)), x < _FAR
    logarithm = np.log(np.where(is_far, _density_over_cdf(np.minimum(x, _FAR)), tail))
    below = np.where(is_far, -0.5 * x * x - _LOG_ROOT_TWO_PI - logarithm, logarithm)
    return np.where(x > 0, np.log1p(-tail), below)


def _log_ndtr_rule(grad: Any, x: Any) -> Any:
    is_far = x < _FAR
    far, near = where(is_far, x, _FAR), where(is_far, 0, x)
    return grad * where(is_far, _density_over_cdf(far), normal_density(near) / normal_cdf(near))


log_ndtr = real("log_ndtr", _log_ndtr, _log_ndtr_rule, smallest=1)

_BEND = 4  # moves the branch point of a square root away from the range of the fit


@functools.cache
def _fit_erfinv(is_single: bool) -> tuple[float, float, list[float]]:
    """`erfinv(y) / y` is nearly straight in `sqrt(_BEND - log(1 - y * y))`: a shift, a scale and a fit."""
    from statistics import NormalDist  # which is slow to import

    def ratio(root: float) -> float:
        y = math.sqrt(-math.expm1(_BEND - root * root))
        return -NormalDist().inv_cdf(math.exp(_BEND - root * root) / (2 + 2 * y)) / math.sqrt(2) / y

    degree, deepest = (13, 16) if is_single else (38, 36.1)
    ends = math.sqrt(_BEND), math.sqrt(_BEND + deepest)
    series = np.polynomial.Chebyshev.interpolate(np.vectorize(ratio), degree, ends)
    shift, scale = map(float, series.mapparms())
    return shift, scale, np.polynomial.chebyshev.cheb2poly(series.coef).tolist()


def _erfinv(x: Any) -> Any:
    shift, scale, fit = _fit_erfinv(np.result_type(x) == float32)
    root = np.sqrt(_BEND - np.log((1 - x) * (1 + x)))
    return x * np.where(np.abs(x) == 1, math.inf, polynomial(shift + scale * root, fit))


erfinv = real(
    "erfinv", _erfinv, lambda grad, out: grad * exp(out * out) * (math.sqrt(math.pi) / 2), smallest=1
)


# The gamma function. Its recurrence moves an argument up to where Stirling's series is exact, and its
# reflection formula brings in the negative ones.


def _power(x: Any, n: int) -> Any:
    """`x ** n` for n >= 1, by squaring."""
    return x if n == 1 else _power(x * x, n // 2) * x if n % 2 else _power(x * x, n // 2)


def _positive_polygamma(x: Any, is_single: bool, n: int) -> Any:
    steps, terms = (5 + n, 5) if is_single else (10 + 2 * n, 8)
    inverse = 1 / (x + steps)
    skipped = sum(_power(1 / (x + k), n + 1) for k in range(steps)) + 0.5 * _power(inverse, n + 1)
    stirling = [b * math.comb(2 * k + n, n) / (2 * k + n) for k, b in enumerate(_BERNOULLI[:terms], 1)]
    integral = _power(inverse, n) / n if n else np.log(inverse)
    zeta = skipped + integral + _power(inverse, n + 2) * polynomial(inverse * inverse, stirling)
    return zeta * ((-1.0) ** (n + 1) * math.factorial(n))


def _cotangent_derivative(n: int) -> list[float]:
    """The n-th derivative of `pi * cot(pi * x)`, as a polynomial in `cot(pi * x)`."""
    series = np.polynomial.Polynomial([0, math.pi])
    for _ in range(n):
        series = series.deriv() * np.polynomial.Polynomial([-math.pi, 0, -math.pi])
    return series.coef.astype(float).tolist()


@_in_float64
def _polygamma(x: Any, is_single: bool, *, n: int) -> Any:
    is_negative, rest = x < 0, x - np.rint(x)
    mirrored = _positive_polygamma(np.where(is_negative, 1 - x, np.abs(x)), is_single, n)
    poles = polynomial(1 / np.tan(math.pi * rest), _cotangent_derivative(n))
    # An even order changes its sign at a pole. At 0 the sign of the zero says which side is meant.
    reflected = np.where(rest == 0, math.inf if n % 2 else math.nan, (-1.0) ** n * mirrored - poles)
    return np.where(is_negative, reflected, mirrored if n % 2 else np.copysign(1.0, x) * mirrored)


# The n-th derivative of `digamma`.
polygamma: Elementwise = real(
    "polygamma",
    lambda x, *, n: _polygamma(x, n=n),
    lambda grad, x, n: grad * polygamma(x, n=n + 1),
    smallest=1,
)
digamma = real("digamma", lambda x: _polygamma(x, n=0), lambda grad, x: grad * polygamma(x, n=1), smallest=1)


@functools.cache
def _lgamma_about_two(terms: int) -> list[float]:
    """Its Taylor series, without the constant, which is 0."""
    return [float(_positive_polygamma(2.0, False, n)) / math.factorial(n + 1) for n in range(terms)]


@_in_float64
def _lgamma(x: Any, is_single: bool) -> Any:
    """`lgamma(size)` is `leading - log(divisor)`. About its zeros at 1 and 2, a Taylor series leads."""
    size, steps = np.abs(x), 8
    is_small, is_near = size < steps, np.abs(size - 1.5) < 1
    moved = np.where(is_small, size + steps, size)
    inverse = 1 / moved
    stirling = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI[: 3 if is_single else 8], 1)]
    leading = (moved - 0.5) * (np.log(moved) - 1) + (_LOG_ROOT_TWO_PI - 0.5)
    leading = leading + inverse * polynomial(inverse * inverse, stirling)
    divisor = np.where(is_small, math.prod([size + k for k in range(1, steps)], start=size), 1.0)

    offset = size - np.where(size < 1.5, 1.0, 2.0)
    taylor = offset * polynomial(offset, _lgamma_about_two(12 if is_single else 26))
    leading = np.where(is_near, taylor, leading)
    divisor = np.where(is_near, np.where(size < 1.5, size, 1.0), divisor)

    sine = np.abs(np.sin(math.pi * (x - np.rint(x)))) * (1 / math.pi)
    logarithm = np.log(np.where(x < 0, sine * (size / divisor), divisor))
    return np.where(np.isinf(x), math.inf, np.where(x < 0, -leading, leading) - logarithm)


lgamma = real("lgamma", lambda x: _lgamma(x), lambda grad, x: grad * digamma(x), smallest=1)
