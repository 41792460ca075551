"""Kullback and Leibler's divergence, for the pairs of families that have a formula."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeVar

import autograd as ag
import nn.functional as F
from autograd import Tensor
from nn.distributions import continuous, discrete, gamma_family, transformed
from nn.distributions.base import Distribution
from nn.distributions.composite import Independent, TransformedDistribution
from nn.distributions.multivariate import NormalVectors, whitened
from nn.distributions.utils import _sum_rightmost, euler_constant, in_float64, weighted

_Formula = TypeVar("_Formula", bound=Callable[[Any, Any], Tensor])
_FORMULAS: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[_Formula], _Formula]:
    """A decorator that makes `formula(p, q)` the divergence of these classes, and of their subclasses."""

    def register(formula: _Formula) -> _Formula:
        _FORMULAS[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean of `p.log_prob(x) - q.log_prob(x)` over draws from `p`, for each of the batch."""
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if formula := _FORMULAS.get((first, second)):
                return formula(p, q)
    raise _no_formula(p, q)


def _no_formula(p: Any, q: Any, why: str = "") -> NotImplementedError:
    return NotImplementedError(
        f"there is no formula for KL({type(p).__name__} || {type(q).__name__}){why}: "
        "average p.log_prob(x) - q.log_prob(x) over draws from p, or add one with register_kl"
    )


def _excess(log_ratio: Tensor) -> Tensor:
    """`ratio - 1 - log(ratio)`, which neither underflows nor goes below 0."""
    return log_ratio.expm1() - log_ratio


@register_kl(continuous.Normal, continuous.Normal)
def _normal(p: Any, q: Any) -> Tensor:
    return (_excess(2 * (p.scale.log() - q.scale.log())) + ((p.loc - q.loc) / q.scale).square()) / 2


@register_kl(transformed.HalfNormal, transformed.HalfNormal)
def _half_normal(p: Any, q: Any) -> Tensor:
    return _normal(p.base_dist, q.base_dist)


def _to_normal(p: Any, q: Any) -> Tensor:
    """A normal density's logarithm is a parabola, so its mean follows from two moments."""
    spread = (p.variance + (p.mean - q.loc).square()) / (2 * q.variance)
    return spread + q.scale.log() + continuous.LOG_ROOT_TWO_PI - p.entropy()


for _family in (
    *(continuous.Exponential, continuous.Gumbel, continuous.Laplace, continuous.Pareto, continuous.Uniform),
    *(gamma_family.Beta, gamma_family.Gamma),
):
    register_kl(_family, continuous.Normal)(_to_normal)


@register_kl(continuous.Laplace, continuous.Laplace)
def _laplace(p: Any, q: Any) -> Tensor:
    gap = (p.loc - q.loc).abs()
    return (p.scale * (-gap / p.scale).exp() + gap) / q.scale + q.entropy() - p.entropy() - 1


@register_kl(continuous.Normal, continuous.Laplace)
def _normal_to_laplace(p: Any, q: Any) -> Tensor:
    z = (p.loc - q.loc) / (p.scale * math.sqrt(2))
    mean_gap = p.scale * math.sqrt(2) * ((-z.square()).exp() / math.sqrt(math.pi) + z * z.erf())
    return mean_gap / q.scale + q.entropy() - 1 - p.entropy()


@register_kl(continuous.Cauchy, continuous.Cauchy)
def _cauchy(p: Any, q: Any) -> Tensor:
    return (((p.scale - q.scale).square() + (p.loc - q.loc).square()) / (4 * p.scale * q.scale)).log1p()


@register_kl(continuous.Gumbel, continuous.Gumbel)
def _gumbel(p: Any, q: Any) -> Tensor:
    ratio, shift = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return euler_constant * (ratio - 1) - ratio.log() + shift + ((ratio + 1).lgamma() - shift).expm1()


@register_kl(continuous.Pareto, continuous.Pareto)
def _pareto(p: Any, q: Any) -> Tensor:
    inside = q.alpha * (p.scale / q.scale).log() + _excess((q.alpha / p.alpha).log())
    return ag.where(p.scale >= q.scale, inside, math.inf)


@register_kl(continuous.Uniform, continuous.Uniform)
def _uniform(p: Any, q: Any) -> Tensor:
    return ag.where((q.low <= p.low) & (p.high <= q.high), q.entropy() - p.entropy(), math.inf)


@register_kl(gamma_family.Beta, continuous.Uniform)
def _beta_to_uniform(p: Any, q: Any) -> Tensor:
    return ag.where((q.low <= 0) & (q.high >= 1), q.entropy() - p.entropy(), math.inf)


@in_float64
def _between_gammas(a: Tensor, rate: Tensor, b: Tensor, other_rate: Tensor) -> Tensor:
    ratio = other_rate / rate
    return (a - b) * a.digamma() + b.lgamma() - a.lgamma() - b * ratio.log() + a * (ratio - 1)


@register_kl(gamma_family.Gamma, gamma_family.Gamma)
@register_kl(gamma_family.Gamma, continuous.Exponential)
@register_kl(continuous.Exponential, gamma_family.Gamma)
@register_kl(continuous.Exponential, continuous.Exponential)
@register_kl(gamma_family.InverseGamma, gamma_family.InverseGamma)
def _gamma(p: Any, q: Any) -> Tensor:
    a, b = (x.concentration if hasattr(x, "concentration") else ag.ones_like(x.rate) for x in (p, q))
    return _between_gammas(a, p.rate, b, q.rate)


@in_float64
def _between_dirichlets(a: Tensor, b: Tensor) -> Tensor:
    return gamma_family.log_beta(b) - gamma_family.log_beta(a) + ((a - b) * gamma_family.mean_logs(a)).sum(-1)


@register_kl(gamma_family.Dirichlet, gamma_family.Dirichlet)
def _dirichlet(p: Any, q: Any) -> Tensor:
    return _between_dirichlets(p.concentration, q.concentration)


@register_kl(gamma_family.Beta, gamma_family.Beta)
def _beta(p: Any, q: Any) -> Tensor:
    return _dirichlet(p._dirichlet, q._dirichlet)


def _outcome(chance: Tensor, log_chance: Tensor, other_log_chance: Tensor, is_ruled_out: Any) -> Tensor:
    """One outcome's term. It is 0 if `p` rules the outcome out, and else infinite if `q` does."""
    gap = ag.where(chance == 0, 0, log_chance - other_log_chance)
    return ag.where(is_ruled_out & (chance > 0), math.inf, chance * gap)


def _is_exactly(q: Any, chance: int) -> Any:
    """Where `q` was given this chance. From logits, it is a matter of rounding."""
    return q.__given__ == "probs" and q.probs == chance


@register_kl(discrete.Bernoulli, discrete.Bernoulli)
def _bernoulli(p: Any, q: Any) -> Tensor:
    ones = _outcome(p.probs, F.logsigmoid(p.logits), F.logsigmoid(q.logits), _is_exactly(q, 0))
    return ones + _outcome(
        p.__failure__(), F.logsigmoid(-p.logits), F.logsigmoid(-q.logits), _is_exactly(q, 1)
    )


@register_kl(discrete.Binomial, discrete.Binomial)
def _binomial(p: Any, q: Any) -> Tensor:
    if (p.total_count < q.total_count).any():
        raise _no_formula(p, q, " with more trials in q")
    return ag.where(p.total_count > q.total_count, math.inf, p.total_count * _bernoulli(p, q))


@register_kl(discrete.Geometric, discrete.Geometric)
def _geometric(p: Any, q: Any) -> Tensor:
    return _bernoulli(p, q) / p.probs


@register_kl(discrete.Poisson, discrete.Poisson)
def _poisson(p: Any, q: Any) -> Tensor:
    return ag.where(p.rate == 0, q.rate, weighted(p.rate, _excess(q.rate.log() - p.rate.log())))


@register_kl(discrete.Categorical, discrete.Categorical)
@register_kl(discrete.OneHotCategorical, discrete.OneHotCategorical)
def _categorical(p: Any, q: Any) -> Tensor:
    return _outcome(p.probs, p.logits, q.logits, _is_exactly(q, 0)).sum(-1)


@register_kl(NormalVectors, NormalVectors)
def _normal_vectors(p: Any, q: Any) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(
            f"events of shapes {tuple(p.event_shape)} and {tuple(q.event_shape)} cannot be compared"
        )
    mine, other = p._unbroadcasted_scale_tril, q._unbroadcasted_scale_tril
    trace = ag.linalg.solve_triangular(other, mine, upper=False).square().sum((-2, -1))
    distance = whitened(other, p.loc - q.loc).square().sum(-1)
    return q.__log_volume__() - p.__log_volume__() + (trace + distance - p.event_shape[0]) / 2


@register_kl(Independent, Independent)
def _independent(p: Any, q: Any) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise _no_formula(p, q, " with events of different dimensions")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: Any, q: Any) -> Tensor:
    if p.transforms != q.transforms or p.event_shape != q.event_shape:
        raise _no_formula(p, q, " with different transforms")
    return kl_divergence(p.base_dist, q.base_dist)
