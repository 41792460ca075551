"""Each family's formulas and their gradients, against PyTorch's."""

import inspect
import itertools

import numpy as np
import pytest
import torch

import numbagrad
from tests.test_nn.test_distributions.cases import FAMILIES, Parameters

LIBRARIES = numbagrad, torch


def outcome(library, question, *families):
    """The answer and its gradients, as arrays. None if the library has no formula."""
    makers = [Parameters(library, seed) for seed in range(len(families))]
    try:
        answer = question(
            library, *[FAMILIES[x](library.distributions, p) for x, p in zip(families, makers, strict=True)]
        )
    except NotImplementedError:
        return None
    leaves, grads = [leaf for p in makers for leaf in p.leaves], []
    if answer.isfinite().all():
        weights = library.tensor(np.random.default_rng(0).normal(size=answer.shape))
        total = (answer * weights).sum() + 0 * leaves[0].sum()
        grads = library.autograd.grad(total, leaves, materialize_grads=True)
    return [x.detach().numpy() for x in (answer, *grads)]


def assert_same(ours, theirs, name):
    for got, wanted in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(got, wanted, 1e-6, 1e-7, err_msg=name)
        assert got.shape == wanted.shape, name


@pytest.mark.parametrize("family", FAMILIES)
def test_formulas(family):
    torch.manual_seed(0)
    ours, theirs = (FAMILIES[family](library.distributions, Parameters(library)) for library in LIBRARIES)
    draws, chances = theirs.sample((4,)).numpy(), np.array([0.01, 0.3, 0.8])
    assert (ours.batch_shape, ours.event_shape) == (theirs.batch_shape, theirs.event_shape)
    assert (ours.has_rsample, ours.has_enumerate_support) == (
        theirs.has_rsample,
        theirs.has_enumerate_support,
    )
    assert (ours.sample((4,)).shape, ours.sample().dtype) == (draws.shape, draws.dtype)
    questions = {
        **{name: lambda t, d, name=name: getattr(d, name) for name in ("mean", "variance", "stddev", "mode")},
        "entropy": lambda t, d: d.entropy(),
        "log_prob": lambda t, d: d.log_prob(t.tensor(draws)),
        "cdf": lambda t, d: d.cdf(t.tensor(draws)),
        "icdf": lambda t, d: d.icdf(t.tensor(chances)),
        "values": lambda t, d: d.enumerate_support(),
        "expanded": lambda t, d: d.expand((4, *d.batch_shape)).log_prob(t.tensor(draws[0])),
    }
    for name, question in questions.items():
        if (family, name) in NOT_COMPARED or (family.split()[0], name) in NOT_COMPARED:
            continue
        if (wanted := outcome(torch, question, family)) is not None:
            got = outcome(numbagrad, question, family)
            assert got is not None, name
            assert_same(got[:1] if name == "mode" else got, wanted[:1] if name == "mode" else wanted, name)


NOT_COMPARED = {
    *[(family, "cdf") for family in ("Gamma", "Chi2", "InverseGamma")],  # not here
    ("Multinomial", "entropy"),  # not here
    ("Weibull", "mode"),  # below a concentration of 1 it is 0, where PyTorch has NaN
    ("composed", "cdf"),  # of vectors
    ("composed", "icdf"),
}
NUMBERS = "Normal", "Laplace", "Gumbel", "Exponential", "Gamma", "Beta", "Uniform", "Pareto"
PAIRS = [
    *[(name, name) for name in FAMILIES],
    *itertools.permutations(["precision", "scale_tril", "low rank"], 2),
    *[(name, "Normal") for name in NUMBERS[1:]],
    *[("Normal", "Laplace"), ("Gamma", "Exponential"), ("Exponential", "Gamma"), ("Chi2", "Gamma")],
    *[("Beta", "Uniform"), ("Bernoulli by probs", "Bernoulli by logits")],
]


@pytest.mark.parametrize(("p", "q"), PAIRS)
def test_divergences(p, q):
    got, wanted = (outcome(t, lambda t, p, q: t.distributions.kl_divergence(p, q), p, q) for t in LIBRARIES)
    if wanted is not None:
        assert got is not None
        assert_same(got, wanted, "divergence")


@pytest.mark.parametrize("concentration", [0.01, 0.7, 5, 60, 150, 1e4])
def test_a_gamma_draws_gradient(concentration):
    numbagrad.manual_seed(0)
    a = numbagrad.full((50,), concentration, dtype=np.float64, requires_grad=True)
    x = numbagrad.distributions.Gamma(a, 1.0).rsample()
    x.sum().backward()
    wanted = torch._standard_gamma_grad(*(torch.tensor(t.detach().numpy()) for t in (a, x)))
    np.testing.assert_allclose(a.grad.numpy(), wanted.numpy(), 2e-3, 1e-300)  # PyTorch's is a fitted formula


@pytest.mark.parametrize("name", [x for x in numbagrad.distributions.__all__ if x[0].isupper()])
def test_arguments(name):
    ours, theirs = (inspect.signature(getattr(t.distributions, name)).parameters for t in LIBRARIES)
    assert list(ours) == list(theirs)


@pytest.mark.parametrize("registry", ["biject_to", "transform_to"])
def test_maps_onto_constraints(registry):
    results = []
    for t in LIBRARIES:
        c, x = t.distributions.constraints, Parameters(t).real(2, 3, 3)
        sets = [c.real_vector, c.positive, c.less_than(2.0), c.interval(-1.0, 4.0), c.simplex]
        sets += [c.lower_cholesky] * (registry == "transform_to")
        maps = [getattr(t.distributions, registry)(each) for each in sets]
        assert all(each.check(onto(x)).all() for each, onto in zip(sets, maps, strict=True))
        answers = [onto(x) for onto in maps] + [onto.inv(onto(x)) for onto in maps]
        answers += [onto.log_abs_det_jacobian(x, onto(x)) for onto in maps if onto.bijective]
        results.append([answer.detach().numpy() for answer in answers])
    assert_same(*results, registry)
