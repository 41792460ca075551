"""The gamma distribution, and those whose draws are made of its draws."""

from __future__ import annotations

import math
from typing import Any

import autograd as ag
from autograd import Tensor
from nn.distributions import constraints, draws
from nn.distributions.base import Distribution, Number, Shape
from nn.distributions.constraints import positive
from nn.distributions.utils import broadcast_all, in_float64


def _within(x: Tensor, dtype: Any, below_one: bool = False) -> Tensor:
    """A draw in its dtype, kept off the ends of its support, where its density may be infinite."""
    limits = ag.finfo(dtype)
    return x.clamp(limits.tiny, 1 - limits.eps / 2 if below_one else limits.max).to(dtype)


def log_beta(concentration: Tensor) -> Tensor:
    """The logarithm of the Dirichlet distribution's normalising constant."""
    return concentration.lgamma().sum(-1) - concentration.sum(-1).lgamma()


def mean_logs(concentration: Tensor) -> Tensor:
    """The mean of the logarithm of a Dirichlet draw."""
    return concentration.digamma() - concentration.sum(-1, keepdim=True).digamma()


@in_float64
def _gamma_log_prob(a: Tensor, rate: Tensor, x: Tensor) -> Tensor:
    return a * rate.log() + ag.xlogy(a - 1, x) - rate * x - a.lgamma()


@in_float64
def _gamma_entropy(a: Tensor, rate: Tensor) -> Tensor:
    return a - rate.log() + a.lgamma() + (1 - a) * a.digamma()


@in_float64
def _dirichlet_log_prob(concentration: Tensor, x: Tensor) -> Tensor:
    return ag.xlogy(concentration - 1, x).sum(-1) - log_beta(concentration)


@in_float64
def _dirichlet_entropy(concentration: Tensor) -> Tensor:
    return log_beta(concentration) - ((concentration - 1) * mean_logs(concentration)).sum(-1)


@in_float64
def _student_log_peak(df: Tensor) -> Tensor:
    return ((df + 1) / 2).lgamma() - (df / 2).lgamma() - (math.pi * df).log() / 2


@in_float64
def _student_entropy(df: Tensor) -> Tensor:
    return (df + 1) / 2 * (((df + 1) / 2).digamma() - (df / 2).digamma()) - _student_log_peak(df)


class _ConcentrationAndRate(Distribution):
    arg_constraints = {"concentration": positive, "rate": positive}
    has_rsample = True
    concentration: Tensor
    rate: Tensor

    def __init__(self, concentration: Number, rate: Number, validate_args: bool | None = None) -> None:
        self.__hold__(validate_args, concentration=concentration, rate=rate)

    def __log_gamma__(self, sample_shape: Shape) -> Tensor:
        return (
            draws.log_gamma(self.concentration, self._extended_shape(sample_shape)) - self.rate.double().log()
        )


class Gamma(_ConcentrationAndRate):
    """The wait for `concentration` events that come at this `rate`."""

    support = constraints.nonnegative
    mean = property(lambda self: self.concentration / self.rate)
    mode = property(lambda self: ((self.concentration - 1) / self.rate).clamp(min=0))
    variance = property(lambda self: self.mean / self.rate)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return _within(self.__log_gamma__(sample_shape).exp(), self.rate.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return _gamma_log_prob(self.concentration, self.rate, self.__checked__(value))

    def entropy(self) -> Tensor:
        return _gamma_entropy(self.concentration, self.rate)


class Chi2(Gamma):
    """The sum of `df` squared normal numbers."""

    def __init__(self, df: Number, validate_args: bool | None = None) -> None:
        super().__init__(df / 2, 0.5, validate_args)

    @property
    def df(self) -> Tensor:
        """The degrees of freedom."""
        return 2 * self.concentration


class InverseGamma(_ConcentrationAndRate):
    """One over a draw from `Gamma`."""

    support = positive
    mean = property(lambda self: self.rate / (self.concentration - 1).clamp(min=0))
    mode = property(lambda self: self.rate / (self.concentration + 1))
    variance = property(lambda self: self.mean.square() / (self.concentration - 2).clamp(min=0))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return _within((-self.__log_gamma__(sample_shape)).exp(), self.rate.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        value = self.__checked__(value)
        return _gamma_log_prob(self.concentration, self.rate, 1 / value.double()) - 2 * value.log()

    def entropy(self) -> Tensor:
        mean_log = self.concentration.digamma() - self.rate.log()
        return _gamma_entropy(self.concentration, self.rate) - 2 * mean_log


class Dirichlet(Distribution):
    """Vectors of probabilities, around the shares that `concentration` has along its last dimension."""

    arg_constraints = {"concentration": constraints.independent(positive, 1)}
    support, has_rsample = constraints.simplex, True

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        (self.concentration,) = broadcast_all(concentration)
        if not (shape := self.concentration.shape):
            raise ValueError("Dirichlet: concentration must have at least one dimension")
        super().__init__(shape[:-1], shape[-1:], validate_args)

    mean = property(lambda self: self.concentration / self.concentration.sum(-1, keepdim=True))
    variance = property(
        lambda self: self.mean * (1 - self.mean) / (self.concentration.sum(-1, keepdim=True) + 1)
    )

    @property
    def mode(self) -> Tensor:
        excess = (self.concentration - 1).clamp(min=0)
        corner = ag.eye(excess.shape[-1], dtype=excess.dtype)[self.concentration.argmax(-1)]
        is_at_corner = (self.concentration < 1).all(-1, keepdim=True)
        return ag.where(is_at_corner, corner, excess / excess.sum(-1, keepdim=True))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shares = draws.log_gamma(self.concentration, self._extended_shape(sample_shape)).softmax(-1)
        return _within(shares, self.concentration.dtype, below_one=True)

    def log_prob(self, value: Tensor) -> Tensor:
        x = self.__checked__(value).double()
        # Rounding leaves the sum a little off 1, and a large concentration would multiply that.
        return _dirichlet_log_prob(self.concentration, x / x.detach().sum(-1, keepdim=True))

    def entropy(self) -> Tensor:
        return _dirichlet_entropy(self.concentration)


class Beta(Distribution):
    """A probability, after `concentration1` successes and `concentration0` failures."""

    arg_constraints = {"concentration1": positive, "concentration0": positive}
    support, has_rsample = constraints.unit_interval, True
    concentration1: Tensor
    concentration0: Tensor

    def __init__(
        self, concentration1: Number, concentration0: Number, validate_args: bool | None = None
    ) -> None:
        self.__hold__(validate_args, concentration1=concentration1, concentration0=concentration0)

    @property
    def _dirichlet(self) -> Dirichlet:
        return Dirichlet(ag.stack([self.concentration1, self.concentration0], -1), validate_args=False)

    mean = property(lambda self: self._dirichlet.mean[..., 0])
    mode = property(lambda self: self._dirichlet.mode[..., 0])
    variance = property(
        lambda self: self._dirichlet.mean.prod(-1) / (self.concentration1 + self.concentration0 + 1)
    )

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self._dirichlet.rsample(sample_shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        x = self.__checked__(value).double()
        return _dirichlet_log_prob(self._dirichlet.concentration, ag.stack([x, 1 - x], -1))

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()


class StudentT(Distribution):
    """A bell curve with heavy tails, which is `Cauchy` at `df` = 1 and nears `Normal` as `df` grows."""

    arg_constraints = {"df": positive, "loc": constraints.real, "scale": positive}
    support, has_rsample = constraints.real, True
    df: Tensor
    loc: Tensor
    scale: Tensor

    def __init__(
        self, df: Number, loc: Number = 0.0, scale: Number = 1.0, validate_args: bool | None = None
    ) -> None:
        self.__hold__(validate_args, df=df, loc=loc, scale=scale)

    mean = property(lambda self: ag.where(self.df > 1, self.loc, math.nan))
    mode = property(lambda self: self.loc)
    variance = property(
        lambda self: ag.where(
            self.df > 1, self.scale.square() * self.df / (self.df - 2).clamp(min=0), math.nan
        )
    )

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shape, half = self._extended_shape(sample_shape), self.df / 2
        spread = ((half.log() - draws.log_gamma(half, shape)) / 2).exp().to(half.dtype)
        return self.loc + self.scale * spread * ag.randn(shape, dtype=half.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        z = ((self.__checked__(value) - self.loc) / self.scale).double()  # whose square may not fit float32
        fall = (z.square() / self.df).log1p().to(self.df.dtype)
        return _student_log_peak(self.df) - self.scale.log() - (self.df + 1) / 2 * fall

    def entropy(self) -> Tensor:
        return _student_entropy(self.df) + self.scale.log()
