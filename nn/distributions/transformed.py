"""Families that are another one's draws, passed through a map."""

from __future__ import annotations

import math
from typing import Any

import autograd as ag
import nn.functional as F
from autograd import Tensor
from nn.distributions import constraints, draws
from nn.distributions.base import Number, Shape
from nn.distributions.composite import TransformedDistribution
from nn.distributions.constraints import positive, real
from nn.distributions.continuous import Cauchy, Normal
from nn.distributions.discrete import _Classes, _Trials
from nn.distributions.transforms import AbsTransform, ExpTransform, SigmoidTransform


class LogNormal(TransformedDistribution):
    """`exp` of a draw from `Normal(loc, scale)`."""

    arg_constraints = {"loc": real, "scale": positive}
    base_dist: Normal

    def __init__(self, loc: Number, scale: Number, validate_args: bool | None = None) -> None:
        super().__init__(Normal(loc, scale, validate_args), ExpTransform(), validate_args)

    loc = property(lambda self: self.base_dist.loc, doc="The logarithm's mean.")
    scale = property(lambda self: self.base_dist.scale, doc="The logarithm's standard deviation.")
    mean = property(lambda self: (self.loc + self.scale.square() / 2).exp())
    mode = property(lambda self: (self.loc - self.scale.square()).exp())
    variance = property(lambda self: self.scale.square().expm1() * self.mean.square())

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc


class _Folded(TransformedDistribution):
    arg_constraints = {"scale": positive}
    support = constraints.nonnegative
    __family__: Any

    def __init__(self, scale: Number, validate_args: bool | None = None) -> None:
        super().__init__(self.__family__(0, scale, validate_args=False), AbsTransform(), validate_args)

    scale = property(lambda self: self.base_dist.scale, doc="That of the unfolded distribution.")
    mode = property(lambda self: ag.zeros_like(self.scale))

    def log_prob(self, value: Tensor) -> Tensor:
        value = self.__checked__(value)
        return ag.where(value >= 0, self.base_dist.log_prob(value) + math.log(2), -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        return 2 * self.base_dist.cdf(self.__checked__(value)) - 1

    def icdf(self, value: Tensor) -> Tensor:
        return self.base_dist.icdf((value + 1) / 2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)


class HalfNormal(_Folded):
    """The size of a draw from `Normal(0, scale)`."""

    __family__ = Normal
    mean = property(lambda self: self.scale * math.sqrt(2 / math.pi))
    variance = property(lambda self: self.scale.square() * (1 - 2 / math.pi))


class HalfCauchy(_Folded):
    """The size of a draw from `Cauchy(0, scale)`."""

    __family__ = Cauchy
    mean = variance = property(lambda self: self.base_dist.variance)


class RelaxedBernoulli(_Trials):
    """Numbers between 0 and 1 that near `Bernoulli`'s as `temperature` falls (Maddison et al. 2017)."""

    support, has_rsample = constraints.unit_interval, True

    def __init__(
        self, temperature: Number, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        self.temperature = temperature
        super().__init__(probs, logits, validate_args)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = draws.open_uniform(self._extended_shape(sample_shape), self.logits.dtype).logit()
        return SigmoidTransform()((self.logits + noise) / self.temperature)

    def log_prob(self, value: Tensor) -> Tensor:
        squash, value = SigmoidTransform(), self.__checked__(value)
        odds = squash.inv(value)
        noise = self.temperature * odds - self.logits
        density = (
            F.logsigmoid(noise) + F.logsigmoid(-noise) + ag.as_tensor(self.temperature, odds.dtype).log()
        )
        return density - squash.log_abs_det_jacobian(odds, value)


class RelaxedOneHotCategorical(_Classes):
    """Shares that near `OneHotCategorical`'s as `temperature` falls (Jang et al. 2017)."""

    support, has_rsample = constraints.simplex, True

    def __init__(
        self, temperature: Number, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        self.temperature = temperature
        super().__init__(probs, logits, validate_args)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shares = F.gumbel_softmax(self.logits.expand(self._extended_shape(sample_shape)), self.temperature)
        return shares.clamp(min=ag.finfo(shares.dtype).tiny)

    def log_prob(self, value: Tensor) -> Tensor:
        logs, count = self.__checked__(value).log(), self._num_events
        constant = math.lgamma(count) + (count - 1) * ag.as_tensor(self.temperature, logs.dtype).log()
        return constant + ((self.logits - self.temperature * logs).log_softmax(-1) - logs).sum(-1)
