"""Draws against the formulas, extreme parameters against SciPy, and compiled calls against plain ones."""

import math
import pickle

import numpy as np
import pytest
from scipy import special, stats

import autograd as ag
import nn.functional as F
from nn import distributions as D
from tests.test_nn.test_distributions.cases import FAMILIES, Parameters

COUNT = 4000


def made(family, **options):
    ag.manual_seed(0)
    p = Parameters(ag, **options)
    return FAMILIES[family](D, p), p.leaves


def assert_mean(draws, wanted):
    draws, wanted = (x.detach().numpy() for x in (draws, wanted))
    assert np.all(np.abs(draws.mean(0) - wanted) <= 5 * draws.std(0) / math.sqrt(len(draws)) + 1e-9)


@pytest.mark.parametrize("family", FAMILIES)
def test_draws_follow_the_formulas(family):
    d, leaves = made(family)
    x = d.sample((COUNT,))
    assert not x.requires_grad and d.support.check(x).all() and type(d).__name__ in repr(d)
    logs = d.log_prob(x)
    if family not in ("Uniform", "Pareto"):  # the score has mean 0, unless the support moves
        scores = [ag.grad(part.mean(0).sum(), leaves, retain_graph=True)[0] for part in logs.chunk(20)]
        assert_mean(ag.stack(scores), ag.zeros(()))
    checks = [(lambda: x, "mean"), (lambda: (x - d.mean).square(), "variance"), (lambda: -logs, "entropy")]
    for draws, name in checks:
        try:
            wanted = d.entropy() if name == "entropy" else getattr(d, name)
        except NotImplementedError:
            continue
        if wanted.isfinite().all():
            assert_mean(draws(), wanted)


@pytest.mark.parametrize(
    "family", ["Normal", "Gumbel", "Weibull", "Gamma", "Beta", "InverseGamma", "covariance"]
)
def test_rsample_has_the_gradient_of_the_mean(family):
    d, leaves = made(family)
    grads = [ag.grad(d.rsample((200,)).mean(0).sum(), leaves[0], retain_graph=True)[0] for _ in range(20)]
    assert_mean(ag.stack(grads), ag.grad(d.mean.sum(), leaves[0])[0])


@pytest.mark.parametrize("a", [0.05, 1.0, 7.0, 99.0, 101.0, 1e6])
def test_a_gamma_draw_keeps_its_quantile(a):
    ag.manual_seed(0)
    concentration = ag.full((100,), a, dtype=ag.float64, requires_grad=True)
    x = D.Gamma(concentration, 1.0).rsample()
    quantile, step = special.gammainc(a, x.detach().numpy()), 1e-6 * a
    wanted = (special.gammaincinv(a + step, quantile) - special.gammaincinv(a - step, quantile)) / (2 * step)
    (slope,) = ag.grad(x.sum(), concentration, create_graph=True)
    np.testing.assert_allclose(slope.detach().numpy(), wanted, 1e-4)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        slope.sum().backward()


@pytest.mark.parametrize(
    ("d", "x", "wanted"),
    [
        (lambda: D.Normal(0.0, 2.0**-100), 2.0**-100, stats.norm(0, 2.0**-100).logpdf),
        (lambda: D.Normal(0.0, 2.0**100), 2.0**101, stats.norm(0, 2.0**100).logpdf),
        (lambda: D.Cauchy(0.0, 1.0), 2.0**100, stats.cauchy.logpdf),
        (lambda: D.StudentT(1e8), 1.5, stats.t(1e8).logpdf),
        (lambda: D.Gamma(1e7, 1.0), 1e7 + 3000, stats.gamma(1e7).logpdf),
        (lambda: D.Beta(1e6, 3e6), 0.25, stats.beta(1e6, 3e6).logpdf),
        (
            lambda: D.Dirichlet(ag.tensor([1e6, 2e6])),
            [1 / 3, 2 / 3],
            lambda x: stats.beta(1e6, 2e6).logpdf(x[0]),
        ),
        (lambda: D.Poisson(1e7), 1e7 + 1000, stats.poisson(1e7).logpmf),
        (lambda: D.Poisson(0.0), 0.0, stats.poisson(0).logpmf),
        (lambda: D.Binomial(10**7, logits=0.0), 5e6 + 1000, stats.binom(10**7, 0.5).logpmf),
        (lambda: D.Geometric(2.0**-40), 2.0**40, stats.geom(2.0**-40, -1).logpmf),
        (lambda: D.Bernoulli(logits=-300.0), 1.0, lambda x: -300),
        (lambda: D.Bernoulli(logits=math.inf), 1.0, lambda x: 0),
        (
            lambda: D.Categorical(logits=ag.tensor([1e4, 1e4 - 2, -math.inf])),
            1,
            lambda x: -math.log1p(math.e**2),
        ),
    ],
)
def test_float32_densities_at_extreme_parameters(d, x, wanted):
    assert d().log_prob(ag.tensor(x)).item() == pytest.approx(wanted(x), rel=2e-6, abs=1e-6)


@pytest.mark.parametrize("size", [1e-6, 1e-3, 1e7])
@pytest.mark.parametrize(
    "make",
    [
        *[
            lambda x: D.Gamma(x, 1.0),
            lambda x: D.Beta(x, x),
            D.Dirichlet,
            lambda x: D.RelaxedBernoulli(x[0], 0.3),
        ],
        lambda x: D.TransformedDistribution(D.Normal(0.0, x), D.TanhTransform()),
    ],
)
def test_draws_and_their_densities_stay_finite(make, size):
    ag.manual_seed(0)
    parameter = ag.full((3,), size, requires_grad=True)
    d = make(parameter)
    x = d.rsample((100,))
    assert d.log_prob(x).isfinite().all() and ag.grad(x.sum(), parameter)[0].isfinite().all()


def test_a_tiny_concentration_gives_corners():
    ag.manual_seed(0)
    assert_mean((D.Beta(1e-5, 3e-5).sample((COUNT,)) > 0.5).float(), ag.tensor(0.25))


def test_no_draws_and_a_certain_outcome():
    assert D.Categorical(ag.ones(2, 3)).sample((0,)).shape == (0, 2)
    assert D.Bernoulli(logits=40.0).variance.item() == pytest.approx(math.exp(-40), rel=1e-5, abs=0)


def test_masked_classes_have_no_effect():
    logits = ag.tensor([0.0, 1.0, -math.inf], requires_grad=True)
    answers = []
    for kept in logits, logits[:2]:
        d, other = D.Categorical(logits=kept), D.Categorical(logits=kept * 2)
        total = 50 * d.entropy() + d.log_prob(ag.tensor(1)) + D.kl_divergence(d, other)
        answers.append([total.item(), *ag.grad(total, logits)[0].tolist()])
    assert answers[0] == pytest.approx(answers[1], rel=1e-5)
    assert D.kl_divergence(D.Categorical(ag.ones(2)), D.Categorical(ag.tensor([1.0, 0]))) == math.inf
    assert D.kl_divergence(D.Bernoulli(logits=0.0), D.Bernoulli(logits=-200.0)).item() == pytest.approx(
        99.3, 1e-3
    )
    assert D.kl_divergence(D.Normal(0.0, 1e-30), D.Normal(0.0, 1.0)).item() == pytest.approx(
        30 * math.log(10) - 0.5
    )


@pytest.mark.parametrize(
    "family",
    [
        "Normal",
        "Categorical by logits",
        "Beta",
        "Poisson",
        "Binomial by probs",
        "scale_tril",
        "mixture",
        "squashed",
    ],
)
def test_a_compiled_call_draws_and_learns_alike(family):
    results, calls = [], []
    for wrap in lambda f: f, lambda f: ag.compile(f, fullgraph=True):
        ag.manual_seed(0)

        class Given(Parameters):
            def __call__(self, *shape, **bounds):
                return next(self.given)

            def constant(self, value):
                return ag.tensor(value, ag.float32)

        def step(*leaves):
            p = object.__new__(Given)
            p.given = iter(leaves)
            d = FAMILIES[family](D, p)
            x = d.rsample((5,)) if d.has_rsample else d.sample((5,))
            return x, *ag.grad(d.log_prob(x).sum(), leaves)

        calls.append(wrap(step))
        leaves = [made(family, seed=seed, dtype=np.float32)[1] for seed in range(4)]
        results.append([x.detach().numpy() for each in leaves for x in calls[-1](*each)])
    for plain, compiled in zip(*results, strict=True):
        np.testing.assert_allclose(compiled, plain, 1e-3, 1e-3)


def test_a_compiled_call_still_checks_its_parameters():
    density = ag.compile(lambda scale: D.Normal(0.0, scale).log_prob(ag.ones(())))
    for _ in range(3):
        density(ag.ones(3))
    with pytest.raises(ValueError, match="Normal: scale must be in"):
        density(-ag.ones(3))


def test_transforms_of_functions():
    density = ag.vmap(ag.func.grad(lambda loc, x: D.Normal(loc, 2.0).log_prob(x)), (None, 0))
    assert density(ag.tensor(1.0), ag.tensor([1.0, 3.0])).tolist() == [0, 0.5]
    draws = ag.vmap(lambda a: D.Gamma(a, 1.0).sample(), randomness="different")(ag.ones(4))
    assert len(set(draws.tolist())) == 4


def test_a_cached_transform_inverts_its_own_draw_exactly():
    squash, x = D.TanhTransform(cache_size=1), ag.tensor([30.0])
    assert squash.inv(squash(x)) is x and squash.inv.inv is squash
    assert pickle.loads(pickle.dumps(D.LogNormal(1.0, 2.0))).scale == 2


def test_gumbel_softmax_picks_by_the_softmax():
    ag.manual_seed(0)
    logits = ag.tensor([0.0, 1.0, 2.0], requires_grad=True)
    picks = F.gumbel_softmax(logits.expand(COUNT, 3), 0.5, hard=True)
    assert picks.requires_grad and set(picks.flatten().tolist()) == {0, 1}
    assert_mean(picks, logits.softmax(0))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: D.Normal(0.0, 0.0), ValueError, "scale must be in greater_than"),
        (lambda: D.Categorical(logits=ag.tensor([math.nan, 0])), ValueError, "logits must be in"),
        (lambda: D.Bernoulli(), ValueError, "either probs or logits"),
        (lambda: D.Gamma(1.0, 1.0).log_prob(-1.0), ValueError, "must be in the support"),
        (lambda: D.Dirichlet(ag.ones(3)).log_prob(ag.ones(2) / 2), ValueError, r"shape \(2,\) does not fit"),
        (lambda: D.MultivariateNormal(ag.zeros(2), -ag.eye(2)), ValueError, "covariance_matrix must be in"),
        (lambda: D.Poisson(1.0).rsample(), NotImplementedError, "Poisson has no rsample"),
        (lambda: D.kl_divergence(D.Poisson(1.0), D.Normal(0, 1)), NotImplementedError, "register_kl"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
