"""Distributions over numbers whose draws are a formula of one normal or uniform number."""

from __future__ import annotations

import math

import autograd as ag
from autograd import Tensor
from nn.distributions import constraints, draws
from nn.distributions.base import Distribution, Number, Shape
from nn.distributions.constraints import positive, real
from nn.distributions.utils import euler_constant, in_float64

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class _ByQuantile(Distribution):
    """A draw is `icdf` of a uniform number."""

    has_rsample = True

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        dtype = getattr(self, next(iter(self.arg_constraints))).dtype
        return self.icdf(draws.open_uniform(self._extended_shape(sample_shape), dtype))


class _LocationScale(_ByQuantile):
    arg_constraints = {"loc": real, "scale": positive}
    support = real
    loc: Tensor
    scale: Tensor

    def __init__(self, loc: Number, scale: Number, validate_args: bool | None = None) -> None:
        self.__hold__(validate_args, loc=loc, scale=scale)

    def __standard__(self, value: Tensor) -> Tensor:
        return (self.__checked__(value) - self.loc) / self.scale

    mean = property(lambda self: self.loc)
    mode = property(lambda self: self.loc)
    variance = property(lambda self: self.stddev.square())


class Normal(_LocationScale):
    """The bell curve of mean `loc` and standard deviation `scale`."""

    stddev = property(lambda self: self.scale)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.loc + self.scale * ag.randn(self._extended_shape(sample_shape), dtype=self.loc.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return -0.5 * self.__standard__(value).square() - (self.scale.log() + LOG_ROOT_TWO_PI)

    def cdf(self, value: Tensor) -> Tensor:
        return ag.special.ndtr(self.__standard__(value))

    def icdf(self, value: Tensor) -> Tensor:
        standard = ag.erfinv(2 * ag.as_tensor(value).double() - 1) * math.sqrt(2)  # float32 would lose a tail
        return self.loc + self.scale * standard.to(self.loc.dtype)

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + LOG_ROOT_TWO_PI)


class Laplace(_LocationScale):
    """A density that falls by a factor of e with each `scale` away from `loc`."""

    stddev = property(lambda self: self.scale * math.sqrt(2))

    def log_prob(self, value: Tensor) -> Tensor:
        return -self.__standard__(value).abs() - (2 * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        z = self.__standard__(value)
        return ag.where(z < 0, z.exp() / 2, 1 - (-z).exp() / 2)

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * ag.where(value < 0.5, (2 * value).log(), -(2 - 2 * value).log())

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()


class Cauchy(_LocationScale):
    """The ratio of two normal numbers, moved and scaled. It has no mean."""

    mean = property(lambda self: ag.full_like(self.loc, math.nan))
    stddev = property(lambda self: ag.full_like(self.loc, math.inf))

    def log_prob(self, value: Tensor) -> Tensor:
        return -2 * ag.hypot(self.__standard__(value), 1.0).log() - (math.pi * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        return ag.atan2(1.0, -self.__standard__(value)) / math.pi

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc - self.scale / (math.pi * value).tan()

    def entropy(self) -> Tensor:
        return (4 * math.pi * self.scale).log()


class Gumbel(_LocationScale):
    """The limit of the largest of many draws."""

    mean = property(lambda self: self.loc + euler_constant * self.scale)
    stddev = property(lambda self: self.scale * (math.pi / math.sqrt(6)))

    def log_prob(self, value: Tensor) -> Tensor:
        z = self.__standard__(value)
        return -z - (-z).exp() - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return (-(-self.__standard__(value)).exp()).exp()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc - self.scale * (-value.log()).log()

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + euler_constant)


class Uniform(_ByQuantile):
    """An even density from `low` up to `high`."""

    low: Tensor
    high: Tensor

    def __init__(self, low: Number, high: Number, validate_args: bool | None = None) -> None:
        self.__hold__(validate_args, low=low, high=high)

    arg_constraints = property(
        lambda self: {"low": constraints.less_than(self.high), "high": constraints.greater_than(self.low)}
    )
    support = constraints.dependent_property(lambda self: constraints.interval(self.low, self.high))
    mean = property(lambda self: (self.low + self.high) / 2)
    mode = property(lambda self: self.high * math.nan)
    variance = property(lambda self: (self.high - self.low).square() / 12)

    def log_prob(self, value: Tensor) -> Tensor:
        inside = self.support.check(self.__checked__(value))  # with `high`, to which a draw can round
        return ag.where(inside, -self.entropy(), -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        return ((self.__checked__(value) - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()


class Exponential(_ByQuantile):
    """The wait for an event that comes `rate` times in a unit of time."""

    arg_constraints = {"rate": positive}
    support = constraints.nonnegative
    rate: Tensor

    def __init__(self, rate: Number, validate_args: bool | None = None) -> None:
        self.__hold__(validate_args, rate=rate)

    mean = stddev = property(lambda self: self.rate.reciprocal())
    mode = property(lambda self: ag.zeros_like(self.rate))
    variance = property(lambda self: self.rate**-2)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.rate.log() - self.rate * self.__checked__(value)

    def cdf(self, value: Tensor) -> Tensor:
        return -(-self.rate * self.__checked__(value)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return -(-value).log1p() / self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()


class Pareto(_ByQuantile):
    """A power law: the chance to exceed `x` is `(scale / x) ** alpha`."""

    arg_constraints = {"alpha": positive, "scale": positive}
    scale: Tensor
    alpha: Tensor

    def __init__(self, scale: Number, alpha: Number, validate_args: bool | None = None) -> None:
        self.__hold__(validate_args, scale=scale, alpha=alpha)

    support = constraints.dependent_property(lambda self: constraints.greater_than_eq(self.scale))
    mean = property(lambda self: self.alpha * self.scale / (self.alpha - 1).clamp(min=0))
    mode = property(lambda self: self.scale)
    variance = property(lambda self: self.mean.square() / (self.alpha * (self.alpha - 2).clamp(min=0)))

    def log_prob(self, value: Tensor) -> Tensor:
        return (self.alpha / self.scale).log() - (self.alpha + 1) * (
            self.__checked__(value) / self.scale
        ).log()

    def cdf(self, value: Tensor) -> Tensor:
        return -(self.alpha * (self.scale / self.__checked__(value)).log()).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return self.scale * (-(-value).log1p() / self.alpha).exp()

    def entropy(self) -> Tensor:
        return (self.scale / self.alpha).log() + 1 + 1 / self.alpha


@in_float64
def _weibull_spread(k: Tensor) -> Tensor:
    """The variance over the square of the mean."""
    return ((1 + 2 / k).lgamma() - 2 * (1 + 1 / k).lgamma()).expm1()


class Weibull(_ByQuantile):
    """A lifetime whose chance to exceed `x` is `exp(-(x / scale) ** concentration)`."""

    arg_constraints = {"scale": positive, "concentration": positive}
    support = positive
    scale: Tensor
    concentration: Tensor

    def __init__(self, scale: Number, concentration: Number, validate_args: bool | None = None) -> None:
        self.__hold__(validate_args, scale=scale, concentration=concentration)

    mean = property(lambda self: self.scale * (1 + 1 / self.concentration).lgamma().exp())
    mode = property(
        lambda self: self.scale * (1 - 1 / self.concentration).clamp(min=0) ** (1 / self.concentration)
    )
    variance = property(lambda self: self.mean.square() * _weibull_spread(self.concentration))

    def log_prob(self, value: Tensor) -> Tensor:
        z, k = self.__checked__(value) / self.scale, self.concentration
        return (k / self.scale).log() + ag.xlogy(k - 1, z) - z**k

    def cdf(self, value: Tensor) -> Tensor:
        return -(-((self.__checked__(value) / self.scale) ** self.concentration)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        quantile = self.scale * (-(-value).log1p()) ** (1 / self.concentration)
        return quantile.clamp(min=ag.finfo(quantile.dtype).tiny)

    def entropy(self) -> Tensor:
        return euler_constant * (1 - 1 / self.concentration) + (self.scale / self.concentration).log() + 1
