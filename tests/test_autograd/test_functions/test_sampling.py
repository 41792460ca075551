import numpy as np
import pytest

import autograd as ag

N = 20000
# How to draw N numbers, and their distribution's mean and variance.
DISTRIBUTIONS = {
    "rand": (lambda **options: ag.rand(N, **options), 1 / 2, 1 / 12),
    "randn": (lambda **options: ag.randn(2, N // 2, **options), 0, 1),
    "rand_like": (lambda **options: ag.rand_like(ag.ones(N), **options), 1 / 2, 1 / 12),
    "randn_like": (lambda **options: ag.randn_like(ag.ones(N), **options), 0, 1),
    "randint": (lambda **options: ag.randint(1, 7, (N,), **options), 3.5, 35 / 12),
    "randint below": (lambda **options: ag.randint(2, size=(N,), **options), 1 / 2, 1 / 4),
    "randint_like": (lambda **options: ag.randint_like(ag.ones(N), 2, **options), 1 / 2, 1 / 4),
    "normal": (lambda **options: ag.normal(3, 2, (N,), **options), 3, 4),
    "normal of tensors": (lambda **options: ag.normal(ag.ones(N), ag.tensor([3.0]), **options), 1, 9),
    "bernoulli": (lambda **options: ag.bernoulli(ag.full((N,), 0.2), **options), 0.2, 0.16),
    "multinomial": (lambda **options: ag.multinomial(ag.tensor([1.0, 0, 3]), N, True, **options), 1.5, 0.75),
    "uniform_": (lambda **options: ag.empty(N).uniform_(-1, 5, **options), 2, 3),
    "normal_": (lambda **options: ag.empty(N).normal_(std=0.5, **options), 0, 0.25),
    "bernoulli_": (lambda **options: ag.empty(N).bernoulli_(0.9, **options), 0.9, 0.09),
    "exponential_": (lambda **options: ag.empty(N).exponential_(2, **options), 0.5, 0.25),
    "random_": (lambda **options: ag.empty(N, dtype=ag.long).random_(1, 7, **options), 3.5, 35 / 12),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_moments_and_seeding(name):
    draw, mean, variance = DISTRIBUTIONS[name]
    ag.manual_seed(3)
    numbers = draw().numpy()
    assert numbers.size == N and numbers.dtype in (np.float32, np.int64)
    assert numbers.mean() == pytest.approx(mean, abs=4 * (variance / N) ** 0.5)
    assert numbers.var() == pytest.approx(variance, rel=0.08)
    state = ag.get_rng_state()
    assert np.array_equal(draw(generator=ag.Generator().manual_seed(3)), numbers)
    assert ag.equal(ag.get_rng_state(), state)
    assert not np.array_equal(draw(), numbers)


def test_randperm_is_a_uniform_permutation():
    ag.manual_seed(0)
    orders = ag.vmap(lambda _: ag.randperm(3), randomness="different")(ag.zeros(6000))
    distinct, counts = np.unique(orders.numpy(), axis=0, return_counts=True)
    assert (np.sort(distinct) == [0, 1, 2]).all()
    assert counts == pytest.approx([1000] * 6, abs=120)
    assert ag.randperm(0).shape == (0,)


def test_multinomial_without_replacement_draws_from_what_is_left():
    ag.manual_seed(0)
    first, second = ag.multinomial(ag.tensor([1.0, 0.0, 2.0, 5.0]).expand(N, 4), 2).numpy().T
    assert (first != second).all()
    assert np.bincount(first) / N == pytest.approx([1 / 8, 0, 2 / 8, 5 / 8], abs=0.015)
    assert np.bincount(second[first == 3]) / (first == 3).sum() == pytest.approx([1 / 3, 0, 2 / 3], abs=0.02)


def test_options():
    x = ag.randn(size=(2, 0), dtype=ag.float64, device="cpu", requires_grad=True)
    assert (x.shape, x.dtype, x.is_leaf, x.requires_grad) == ((2, 0), ag.float64, True, True)
    assert ag.rand(()).shape == ()
    assert ag.randint(256, (2,), dtype=ag.uint8).dtype == ag.uint8


@pytest.mark.parametrize(
    "call",
    [
        lambda: ag.rand(2, dtype=ag.int64),
        lambda: ag.randn(-1),
        lambda: ag.randint(3, 3, (1,)),
        lambda: ag.randint(300, (1,), dtype=ag.uint8),
        lambda: ag.normal(0, -1, (1,)),
        lambda: ag.bernoulli(ag.tensor([1.5])),
        lambda: ag.multinomial(ag.tensor([1.0, -1.0]), 1),
        lambda: ag.multinomial(ag.tensor([1.0, float("nan")]), 1),
        lambda: ag.multinomial(ag.zeros(2), 1, True),
        lambda: ag.multinomial(ag.tensor([1.0, 0.0]), 2),
        lambda: ag.multinomial(ag.ones(1, 1, 2), 1),
        lambda: ag.empty(2).uniform_(1, 0),
        lambda: ag.empty(2, requires_grad=True).normal_(),
    ],
)
def test_bad_input(call):
    with pytest.raises((RuntimeError, ValueError)):
        call()
