"""Elementary functions on vectors, within a few units in the last place. LLVM would call C lane by lane.

Each reduces its argument to a short range, where a series converges quickly. Zeros keep their signs, and
infinities, NaN and subnormal numbers give what C's functions give.
"""

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from autograd.kernels.vectors.emit import emit_call, suffix
from autograd.kernels.vectors.lanes import FLOAT32, FLOAT64, Lanes, fma, from_c, select, unless
from autograd.kernels.vectors.target import HAS_FMA, VECTOR_BYTES

# Constants in parts. The first ones are short, so that their products with a whole number are exact.
_LN2_HIGH, _LN2_LOW = 22713 / 32768, 1.4286068203094173e-06
_HALF_PI_PARTS = 1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21
_LN2, _INF, _NAN = math.log(2), math.inf, math.nan


def _by_precision(x: Lanes, single: int, double: int) -> int:
    return single if x.dtype == FLOAT32 else double


def _polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def _series(x: Lanes, coefficient: Callable[[int], float], single: int, double: int) -> Lanes:
    """The first terms of a power series: as many as each precision needs."""
    return _polynomial(x, [coefficient(k) for k in range(_by_precision(x, single, double))])


def _at_most(x: Lanes, limit: float) -> Lanes:
    return select(x > limit, limit, x)


def _at_least(x: Lanes, limit: float) -> Lanes:
    return select(x < limit, limit, x)


def _with_sign_of(x: Lanes, size: Lanes) -> Lanes:
    return size.call("copysign", x)


# Exponentials.


def _nearest_whole(x: Lanes, factor: float) -> tuple[Lanes, Lanes]:
    """A small product rounded, as floats and as integers. Adding a large number leaves it in the low bits."""
    large = x.like(1.5 * 2.0 ** np.finfo(x.dtype).nmant)
    shifted = fma(x, factor, large)
    return shifted - large, shifted.bits() - large.bits()


def _power_of_two(n: Lanes, dtype: np.dtype) -> Lanes:
    info = np.finfo(dtype)
    return ((n + (info.maxexp - 1)) << info.nmant).view(dtype)


def _scaled(x: Lanes, n: Lanes) -> Lanes:
    """`x * 2 ** n`. Two steps reach subnormal numbers and inf."""
    if VECTOR_BYTES == 64 and x.count * x.dtype.itemsize >= 64:  # AVX-512 has an instruction for it
        kind, count = x.value.type, n.to(np.dtype(np.int32)).value
        name = f"llvm.ldexp.{suffix(kind)}.{suffix(count.type)}"
        return x.holding(emit_call(x.builder, name, kind, x.value, count))
    half = n >> 1
    return x * _power_of_two(half, x.dtype) * _power_of_two(n - half, x.dtype)


@functools.cache
def _exp_curvature(terms: int) -> list[float]:
    """The polynomial `(exp(x) - 1 - x) / x**2`, for `abs(x) < log(2) / 2`."""
    series = np.polynomial.Polynomial([1 / math.factorial(k + 2) for k in range(16)])
    shorter = series.convert((-_LN2 / 2, _LN2 / 2), np.polynomial.Chebyshev).truncate(terms)
    return shorter.convert(kind=np.polynomial.Polynomial).coef.astype(float).tolist()


def _small_exp(x: Lanes) -> Lanes:
    return _polynomial(x, [1, 1, *_exp_curvature(_by_precision(x, 5, 11))])


def _small_expm1(x: Lanes) -> Lanes:
    return fma(x * x, _polynomial(x, _exp_curvature(_by_precision(x, 5, 11))), x)


def _doublings(x: Lanes) -> tuple[Lanes, Lanes]:
    """(n, rest) such that exp(x) = 2 ** n * exp(rest), for an `x` that is not huge."""
    whole, n = _nearest_whole(x, 1 / _LN2)
    return n, fma(whole, -_LN2_LOW, fma(whole, -_LN2_HIGH, x))


def exp(x: Lanes, doublings: int = 0) -> Lanes:
    """`e ** x * 2 ** doublings`."""
    limit = _by_precision(x, 105, 747)  # beyond it, exp is 0 or inf
    n, rest = _doublings(_at_least(_at_most(x, limit), -limit))
    return _scaled(_small_exp(rest), n + doublings)


def decay(x: Lanes) -> Lanes:
    """`exp` for numbers up to 0, in fewer steps. It gives 0 for a subnormal result, which would be slow."""
    n, rest = _doublings(x)
    return select(x < math.log(np.finfo(x.dtype).tiny), 0, _small_exp(rest) * _power_of_two(n, x.dtype))


def exp2(x: Lanes) -> Lanes:
    """`2 ** x`."""
    limit = _by_precision(x, 152, 1080)
    x = _at_least(_at_most(x, limit), -limit)
    whole, n = _nearest_whole(x, 1)
    return _scaled(_small_exp((x - whole) * _LN2), n)


def expm1(x: Lanes) -> Lanes:
    """`exp(x) - 1`, accurate near 0."""
    n, rest = _doublings(_at_least(_at_most(x, _by_precision(x, 105, 747)), -50))
    half = _power_of_two(n - 1, x.dtype)  # the whole power may overflow where the result does not
    result = 2 * fma(half, _small_expm1(rest), half - 0.5)
    return select(x == 0, x, select(x > math.log(np.finfo(x.dtype).max) + 0.25, _INF, result))


def tanh(x: Lanes) -> Lanes:
    """The hyperbolic tangent."""
    n, rest = _doublings(-2 * _at_most(abs(x), 25))
    power = _power_of_two(n, x.dtype)
    less_one = fma(power, _small_expm1(rest), power - 1)
    return _with_sign_of(x, less_one / (less_one + 2))


def cosh(x: Lanes) -> Lanes:
    """The hyperbolic cosine."""
    half = exp(abs(x), -1)
    return half + 0.25 / half


def sinh(x: Lanes) -> Lanes:
    """The hyperbolic sine."""
    half, near_zero = exp(abs(x), -1), x * _series(x * x, lambda k: 1 / math.factorial(2 * k + 1), 6, 10)
    return select(abs(x) < 1, near_zero, _with_sign_of(x, half - 0.25 / half))


# Logarithms.


def _logarithm(x: Lanes, combine: Callable[[Lanes, Lanes], Lanes]) -> Lanes:
    """`combine(n, log(m))`, where x = 2 ** n * m and m is near 1."""
    tiny, mantissa_bits = x < 1e-30, np.finfo(x.dtype).nmant  # subnormal numbers are scaled up first
    bits = select(tiny, x * 2.0**64, x).bits()
    n = (bits - x.like(math.sqrt(0.5)).bits()) >> mantissa_bits
    m = (bits - (n << mantissa_bits)).view(x.dtype)
    s = (m - 1) / (m + 1)
    exponent = n.to(np.dtype(np.int32)).to(x.dtype)
    result = combine(
        select(tiny, exponent - 64, exponent), s * _series(s * s, lambda k: 2 / (2 * k + 1), 5, 11)
    )
    return select(x > 0, select(x < _INF, result, x), select(x == 0, x.like(-_INF), _NAN))


def log(x: Lanes) -> Lanes:
    """The natural logarithm."""
    return _logarithm(x, lambda n, rest: fma(n, _LN2_HIGH, fma(n, _LN2_LOW, rest)))


def log2(x: Lanes) -> Lanes:
    """The logarithm to base 2, exact at its powers."""
    return _logarithm(x, lambda n, rest: fma(rest, 1 / _LN2, n))


def log10(x: Lanes) -> Lanes:
    """The logarithm to base 10, exact at its powers."""
    if x.dtype == FLOAT64:
        return from_c("log10", x)
    return (log(x.to(FLOAT64)) * (1 / math.log(10))).to(FLOAT32)


def log1p(x: Lanes) -> Lanes:
    """`log(1 + x)`, accurate near 0: the second term restores what the sum rounds away."""
    rounded = 1 + x
    lost = select((rounded > 0) & (rounded < _INF), (x - (rounded - 1)) / rounded, 0)
    return select(x == 0, x, log(rounded) + lost)


def logaddexp(x: Lanes, y: Lanes) -> Lanes:
    """`log(exp(x) + exp(y))`."""
    return select(x > y, x, y) + log1p(exp(-abs(select(x == y, 0, x - y))))


def _log_of_sum_with_root(size: Lanes, less_one: Lanes) -> Lanes:
    """`log1p(less_one)`, whose argument tends to `2 * size`, and overflows long before that does."""
    is_large = size > 1e9
    return log1p(select(is_large, size, less_one)) + select(is_large, _LN2 - 1 / size, 0)


def asinh(x: Lanes) -> Lanes:
    """The inverse of `sinh`."""
    return _with_sign_of(x, _log_of_sum_with_root(abs(x), abs(x) + x * x / (1 + (1 + x * x).call("sqrt"))))


def acosh(x: Lanes) -> Lanes:
    """The inverse of `cosh`."""
    return select(x < 1, _NAN, _log_of_sum_with_root(x, x - 1 + ((x - 1) * (x + 1)).call("sqrt")))


def atanh(x: Lanes) -> Lanes:
    """The inverse of `tanh`."""
    return _with_sign_of(x, 0.5 * log1p(2 * abs(x) / (1 - abs(x))))


# Powers and remainders. float64 has the spare digits that float32 needs for these; it has none for itself.


def power(x: Lanes, y: Lanes) -> Lanes:
    """`x ** y`."""
    if x.dtype == FLOAT64:
        return from_c("pow", x, y)
    size = exp(y.to(FLOAT64) * log(abs(x).to(FLOAT64))).to(FLOAT32)
    size = select((y == 0) | ((abs(x) == 1) & ((y == y) | (x == 1))), 1, size)
    is_whole = y.call("rint") == y
    is_odd = is_whole & ((y * 0.5).call("rint") != y * 0.5)
    return select((x < 0) & (x > -_INF) & ~is_whole, _NAN, select(is_odd, _with_sign_of(x, size), size))


def cbrt(x: Lanes) -> Lanes:
    """The cube root. One step of Newton's method removes the logarithm's error."""
    root = exp2(log2(abs(x)) * (1 / 3))
    root = root + (abs(x) / (root * root) - root) * (1 / 3)
    return select((x == 0) | (abs(x) == _INF), x, _with_sign_of(x, root))


def hypot(x: Lanes, y: Lanes) -> Lanes:
    """`sqrt(x * x + y * y)`, in units in which no square overflows or vanishes."""
    edge, unit = 2.0 ** _by_precision(x, 60, 500), 2.0 ** _by_precision(x, 90, 600)
    is_large, is_small = (abs(x) > edge) | (abs(y) > edge), (abs(x) < 1 / edge) & (abs(y) < 1 / edge)
    into, back = (select(is_large, 1 / u, select(is_small, u, x.like(1))) for u in (unit, 1 / unit))
    length = fma(x * into, x * into, (y * into) * (y * into)).call("sqrt") * back
    return select((abs(x) == _INF) | (abs(y) == _INF), _INF, length)


def fmod(x: Lanes, y: Lanes) -> Lanes:
    """The exact remainder of a division that rounds towards 0."""
    if x.dtype == FLOAT64:
        return from_c("fmod", x, y)
    times = (x.to(FLOAT64) / y.to(FLOAT64)).call("trunc")
    rest = select(times == 0, x, _with_sign_of(x, (x.to(FLOAT64) - times * y.to(FLOAT64)).to(FLOAT32)))
    return unless(abs(times) > 2**24, rest, lambda: from_c("fmod", x, y))


def _overshoots(rest: Lanes, y: Lanes) -> Lanes:
    return (rest != 0) & ((rest < 0) ^ (y < 0))


def remainder(x: Lanes, y: Lanes) -> Lanes:
    """The remainder of a division that rounds down."""
    rest = fmod(x, y)
    return select(_overshoots(rest, y), rest + y, _with_sign_of(y, rest))


def floor_divide(x: Lanes, y: Lanes) -> Lanes:
    """The quotient that goes with `remainder`."""
    rest = fmod(x, y)
    times = (x - rest) / y
    times = select(_overshoots(rest, y), times - 1, times)
    whole = times.call("floor")
    whole = select(times - whole > 0.5, whole + 1, whole)
    return select(y == 0, x / y, select(times == 0, _with_sign_of(x / y, times), whole))


# Angles.


def _circular(name: str, x: Lanes, combine: Callable[[Lanes, Lanes, Lanes], Lanes]) -> Lanes:
    """`combine(quarter_turns, sine, cosine)`, with the sine and cosine of what those turns leave of `x`."""
    whole, turns = _nearest_whole(x, 2 / math.pi)
    rest, wide = x.to(FLOAT64), whole.to(FLOAT64)
    for part in _HALF_PI_PARTS[: _by_precision(x, 2, 3)]:
        rest = fma(wide, -part, rest)
    rest = select(x == 0, x, rest.to(x.dtype))
    sine = rest * _series(rest * rest, lambda k: (-1) ** k / math.factorial(2 * k + 1), 5, 9)
    cosine = _series(rest * rest, lambda k: (-1) ** k / math.factorial(2 * k), 6, 10)
    return unless(abs(x) > 1e5, combine(turns, sine, cosine), lambda: from_c(name, x))


def _turned(turns: Lanes, sine: Lanes, cosine: Lanes) -> Lanes:
    size = select((turns & 1) != 0, cosine, sine)
    return select((turns & 2) != 0, -size, size)


def sin(x: Lanes) -> Lanes:
    """The sine."""
    return _circular("sin", x, _turned)


def cos(x: Lanes) -> Lanes:
    """The cosine."""
    return _circular("cos", x, lambda turns, sine, cosine: _turned(turns + 1, sine, cosine))


def tan(x: Lanes) -> Lanes:
    """The tangent."""
    return _circular("tan", x, lambda turns, *both: _turned(turns, *both) / _turned(turns + 1, *both))


def atan2(y: Lanes, x: Lanes) -> Lanes:
    """The angle of the point (x, y), from that of its mirror image in the first eighth of the circle."""
    is_steep = abs(y) > abs(x)
    rise, run = select(is_steep, abs(x), abs(y)), select(is_steep, abs(y), abs(x))
    slope = select(rise == run, select(run == 0, run, 1), rise / run)
    is_past_half = slope > math.tan(math.pi / 8)
    slope = select(is_past_half, (slope - 1) / (slope + 1), slope)
    angle = slope * _series(slope * slope, lambda k: (-1) ** k / (2 * k + 1), 9, 21)
    angle = select(is_past_half, angle + math.pi / 4, angle)
    angle = select(is_steep, math.pi / 2 - angle, angle)
    return _with_sign_of(y, select(x.bits() < 0, math.pi - angle, angle))


def atan(x: Lanes) -> Lanes:
    """The inverse of `tan`."""
    return atan2(x, x.like(1))


def asin(x: Lanes) -> Lanes:
    """The inverse of `sin`."""
    return atan2(x, ((1 - x) * (1 + x)).call("sqrt"))


def acos(x: Lanes) -> Lanes:
    """The inverse of `cos`."""
    return atan2(((1 - x) * (1 + x)).call("sqrt"), x)


# The error function.


@functools.cache
def _fit_erfc(degree: int) -> list[float]:
    """Interpolate the nearly flat `erfc(x) * exp(x * x) * (x + 3)` in `(x - 3) / (x + 3)`, up to x = 26."""

    def flattened(x: float) -> float:
        lost = float(Fraction(x) ** 2 - Fraction(x * x))
        return math.erfc(x) * math.exp(x * x) * (1 + lost) * (x + 3)

    series = np.polynomial.Chebyshev.interpolate(
        lambda points: np.array([flattened(3 * (1 + t) / (1 - t)) for t in points]), degree, (-1, 23 / 29)
    )
    return series.convert(kind=np.polynomial.Polynomial).coef.astype(float).tolist()


def _error_of_square(x: Lanes) -> Lanes:
    """What rounding adds to `x * x`, for 0 <= x < 32."""
    if HAS_FMA:
        return fma(-x, x, x * x)
    shift = _by_precision(x, 3 << 15, 3 << 30)
    high = (x + shift) - shift  # which has so few bits that its square is exact
    return (x * x - high * high) - (x - high) * (x + high)


def _erfc_of_size(x: Lanes) -> Lanes:
    # LLVM computes this only once, if a derivative beside it needs the same.
    bell, x = exp(-(x * x)), _at_most(abs(x), 28)
    inverse = 1 / (x + 3)
    flat = _polynomial((x - 3) * inverse, _fit_erfc(_by_precision(x, 9, 22))) * inverse
    return bell * fma(flat, _error_of_square(x), flat)


def erfc(x: Lanes) -> Lanes:
    """`1 - erf(x)`, accurate in the tail too."""
    tail = _erfc_of_size(x)
    return select(x == 0, 1, select(x < 0, 2 - tail, tail))


def erf(x: Lanes) -> Lanes:
    """The error function."""
    series = _series(x * x, lambda k: (-1) ** k / math.factorial(k) / (k + 0.5) / math.sqrt(math.pi), 7, 13)
    return select(abs(x) < 0.5, x * series, _with_sign_of(x, 1 - _erfc_of_size(x)))
