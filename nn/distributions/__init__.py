"""Probability distributions, spelled like `torch.distributions`."""

import sys

from nn.distributions import constraints, transforms
from nn.distributions.base import Distribution, ExponentialFamily
from nn.distributions.composite import Independent, MixtureSameFamily, TransformedDistribution
from nn.distributions.continuous import Cauchy, Exponential, Gumbel, Laplace, Normal, Pareto, Uniform, Weibull
from nn.distributions.discrete import (
    Bernoulli,
    Binomial,
    Categorical,
    Geometric,
    Multinomial,
    NegativeBinomial,
    OneHotCategorical,
    OneHotCategoricalStraightThrough,
    Poisson,
)
from nn.distributions.gamma_family import Beta, Chi2, Dirichlet, Gamma, InverseGamma, StudentT
from nn.distributions.kl import kl_divergence, register_kl
from nn.distributions.multivariate import LowRankMultivariateNormal, MultivariateNormal
from nn.distributions.transformed import (
    HalfCauchy,
    HalfNormal,
    LogNormal,
    RelaxedBernoulli,
    RelaxedOneHotCategorical,
)
from nn.distributions.transforms import *  # noqa: F403

__all__ = [
    "Bernoulli", "Beta", "Binomial", "Categorical", "Cauchy", "Chi2", "Dirichlet", "Distribution",
    "Exponential", "ExponentialFamily", "Gamma", "Geometric", "Gumbel", "HalfCauchy", "HalfNormal",
    "Independent", "InverseGamma", "Laplace", "LogNormal", "LowRankMultivariateNormal", "MixtureSameFamily",
    "Multinomial", "MultivariateNormal", "NegativeBinomial", "Normal", "OneHotCategorical",
    "OneHotCategoricalStraightThrough", "Pareto", "Poisson", "RelaxedBernoulli", "RelaxedOneHotCategorical",
    "StudentT", "TransformedDistribution", "Uniform", "Weibull", "constraints", "kl_divergence",
    "register_kl",
]  # fmt: skip
__all__ += transforms.__all__

# PyTorch has a file for each family. Here each of those is this package.
_FILES = """bernoulli beta binomial categorical cauchy chi2 constraint_registry dirichlet distribution
exp_family exponential gamma geometric gumbel half_cauchy half_normal independent inverse_gamma laplace
log_normal lowrank_multivariate_normal mixture_same_family multinomial multivariate_normal negative_binomial
normal one_hot_categorical pareto poisson relaxed_bernoulli relaxed_categorical studentT
transformed_distribution uniform weibull"""
globals().update(dict.fromkeys(_FILES.split(), sys.modules[__name__]))
