"""Each family as a function of the `distributions` module and of `p`, which makes parameters."""

import numpy as np


class Parameters:
    """Makes the same leaves in any library, and keeps them."""

    def __init__(self, library, seed=0, dtype=np.float64):
        self.library, self.rng, self.dtype, self.leaves = library, np.random.default_rng(seed), dtype, []

    def __call__(self, *shape, low=0.6, high=3.0):
        array = self.rng.uniform(low, high, shape or (2, 3)).astype(self.dtype)
        self.leaves.append(self.library.tensor(array, requires_grad=True))
        return self.leaves[-1]

    def real(self, *shape):
        return self(*shape, low=-1.5, high=1.5)

    def chance(self, *shape):
        return self(*shape, low=0.15, high=0.85)

    def covariance(self, *batch):
        root = self.real(*batch, 3, 3)
        return root @ root.mT + self.library.eye(3)

    def constant(self, value):
        return self.library.tensor(np.array(value, self.dtype))


def squashed(d, p):
    steps = [d.TanhTransform(), d.AffineTransform(p.constant([1, 2, 3]), p.constant(-2))]
    return d.TransformedDistribution(d.Normal(p.real(), p.chance()), steps)


def composed(d, p):
    steps = [d.SoftplusTransform(), d.PowerTransform(p.constant(-0.7)), d.ExpTransform().inv]
    whole = d.IndependentTransform(d.ComposeTransform([*steps, d.SigmoidTransform()]), 1)
    return d.TransformedDistribution(d.Normal(p.real(), p(3)), [whole, d.ReshapeTransform((3,), (1, 3))])


FAMILIES = {
    **{
        name: lambda d, p, name=name: getattr(d, name)(p.real(), p(3))
        for name in ("Normal", "Laplace", "Cauchy", "Gumbel")
    },
    **{name: lambda d, p, name=name: getattr(d, name)(p(), p(3)) for name in ("Gamma", "Beta", "Weibull")},
    **{
        name: lambda d, p, name=name: getattr(d, name)(p())
        for name in ("Exponential", "HalfNormal", "HalfCauchy", "Chi2", "Poisson", "Dirichlet")
    },
    **{
        f"{name} by {way}": lambda d, p, name=name, way=way, first=first: getattr(d, name)(
            *first, **{way: p.chance() if way == "probs" else p.real()}
        )
        for way in ("probs", "logits")
        for name, *first in [
            *[("Bernoulli",), ("Geometric",), ("Categorical",), ("OneHotCategorical",)],
            *[("Binomial", 7), ("NegativeBinomial", 3.5), ("Multinomial", 6)],
        ]
    },
    "RelaxedBernoulli": lambda d, p: d.RelaxedBernoulli(p.constant(0.8), p.chance()),
    "RelaxedOneHotCategorical": lambda d, p: d.RelaxedOneHotCategorical(p.constant(0.8), logits=p.real()),
    "LogNormal": lambda d, p: d.LogNormal(p.real(), p(3, low=0.1, high=0.5)),
    "Uniform": lambda d, p: d.Uniform(p.real(), p(3) + 1),
    "Pareto": lambda d, p: d.Pareto(p(), p(3) + 9),
    "InverseGamma": lambda d, p: d.InverseGamma(p() + 9, p(3)),
    "StudentT": lambda d, p: d.StudentT(p() + 9, p.real(3), 2.0),
    "covariance": lambda d, p: d.MultivariateNormal(p.real(), p.covariance()),
    "precision": lambda d, p: d.MultivariateNormal(p.real(3), precision_matrix=p.covariance(2)),
    "scale_tril": lambda d, p: d.MultivariateNormal(p.real(), scale_tril=p(2, 3, 3).tril()),
    "low rank": lambda d, p: d.LowRankMultivariateNormal(p.real(), p.real(3, 2), p()),
    "Independent": lambda d, p: d.Independent(d.Normal(p.real(), p()), 1),
    "mixture": lambda d, p: d.MixtureSameFamily(d.Categorical(p()), d.Normal(p.real(), p())),
    "mixture of vectors": lambda d, p: d.MixtureSameFamily(
        d.Categorical(logits=p.real(2)), d.Independent(d.Laplace(p.real(), p()), 1)
    ),
    "squashed": squashed,
    "composed": composed,
    "stick breaking": lambda d, p: d.TransformedDistribution(
        d.Normal(p.real(), p()), d.StickBreakingTransform()
    ),
}
