"""The counter-based generator, and the draws made from it."""

import math

import numpy as np
import pytest

import autograd as ag
import nn.functional as F
from autograd.core import array_of
from autograd.core.random import next_seed
from autograd.ops import draws

N = 2**16
FLOATS = [np.dtype(np.float32), np.dtype(np.float64)]


def bits(seed, count=N):
    return draws.seeds(np.array(seed, np.uint64), shape=(count,))


def is_even(counts):
    """Pearson's statistic lies within five deviations of its mean: the counts are not too even, either."""
    statistic, freedom = ((counts - counts.mean()) ** 2).sum() / counts.mean(), counts.size - 1
    return abs(statistic - freedom) < 5 * math.sqrt(2 * freedom)


def test_the_bits_are_those_of_splitmix64():
    assert bits(1234567, 3).tolist() == [6457827717110365317, 3203168211198807973, 9817491932198370423]


@pytest.mark.parametrize(("seed", "other"), [(0, 1), (7, 7 + 2**32), (5, 5 + 2**63), (2**64 - 1, 0)])
def test_neighbours_and_similar_seeds_are_independent_in_every_digit(seed, other):
    x = bits(seed)
    for partner in bits(other), *[np.roll(x, lag) for lag in (1, 2, 16, 1024)]:
        for shift in range(0, 64, 4):
            cells = (x >> shift & 15) * 16 + (partner >> shift & 15)
            assert is_even(np.bincount(cells.astype(int), minlength=256))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("sample", "cdf"),
    [
        (ag.rand_like, lambda x: x),
        (lambda x: x.uniform_(-1, 3), lambda x: (x + 1) / 4),
        (ag.randn_like, lambda x: math.erfc(-x / 2**0.5) / 2),
        (lambda x: x.normal_(2, 3), lambda x: math.erfc((2 - x) / 3 / 2**0.5) / 2),
        (lambda x: x.exponential_(2), lambda x: -math.expm1(-2 * x)),
    ],
)
def test_distributions_and_pairs_of_neighbours(sample, cdf, dtype):
    ag.manual_seed(0)
    u = np.array([cdf(x) for x in sample(ag.empty(N, dtype=dtype)).tolist()])
    assert np.abs(np.sort(u) - np.arange(N) / N).max() < 2 / N**0.5  # Kolmogorov's test
    assert is_even(np.histogram2d(u[::2], u[1::2], 16, [(0, 1)] * 2)[0])


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_tails_of_the_normal(dtype):
    x = array_of(ag.randn(2**21, dtype=dtype, generator=ag.Generator()))
    for edge in 3, 4:
        expected = x.size * math.erfc(edge / 2**0.5) / 2
        for count in (x > edge).sum(), (x < -edge).sum():
            assert abs(count - expected) < 4 * expected**0.5


@pytest.mark.parametrize(("low", "count"), [(-3, 7), (2**62, 3 * 2**30), (0, 2**32), (-(2**63), 7 * 2**61)])
def test_integers_are_even_at_both_ends_of_their_digits(low, count):
    drawn = [x - low for x in ag.randint(low, low + count, (N,), generator=ag.Generator()).tolist()]
    assert min(drawn) >= 0 and max(drawn) < count
    assert is_even(np.bincount([7 * x // count for x in drawn]))
    assert count == 7 or is_even(np.bincount([x % 48 for x in drawn]))


@pytest.mark.parametrize(("low", "high", "dtype"), [(0, 257, ag.uint8), (-1, 1, ag.uint8), (0, 3, ag.bool)])
def test_integers_must_fit_their_dtype(low, high, dtype):
    with pytest.raises(ValueError, match="out of bounds"):
        ag.randint(low, high, (1,), dtype=dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(), (3,), (7, 5001)])
def test_kernels_give_what_the_formulas_do(shape, dtype, monkeypatch):
    table = {"rand": (), "randn": (), "uniform": (1.0, 2.0, 2.9), "normal": (1.0, 2.0), "exponential": (2.0,)}
    for name, numbers in (table | {"bernoulli": (0.3,), "randint": (-5, 11)}).items():
        op, operands = getattr(draws, name), [np.array(2**64 - 5, np.uint64), *map(np.array, numbers)]
        monkeypatch.setattr(op.forward, "declined", pytest.fail)
        with np.errstate(all="ignore"):
            expected = op.reference(*operands, shape=shape, dtype=dtype)
        actual = op(*operands, shape=shape, dtype=dtype)
        assert actual.dtype == expected.dtype == dtype
        np.testing.assert_allclose(actual, expected, rtol=0, atol=32 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    "sample",
    [
        lambda: ag.randn(9),
        lambda: ag.rand(0),
        lambda: ag.randperm(9),
        lambda: ag.randint(2**40, (9,)),
        lambda: ag.multinomial(ag.ones(9), 3),
        lambda: F.dropout(ag.ones(9)),
        lambda: ag.func.vmap(F.dropout, randomness="different")(ag.ones(3, 9)),
    ],
)
def test_a_draw_takes_one_seed_observed_or_not(sample):
    ag.manual_seed(3)
    plain = sample()
    assert next_seed() == np.random.PCG64(3).random_raw(2)[1]
    ag.manual_seed(3)
    with ag.profile() as profile, ag.record():
        assert ag.equal(sample(), plain)
    assert profile.events


@pytest.mark.parametrize("outer", ["same", "different"])
@pytest.mark.parametrize("inner", ["same", "different"])
@pytest.mark.parametrize(
    "sample",
    [F.dropout, ag.bernoulli, ag.rand_like, lambda x: ag.normal(x[0], x), lambda x: ag.randperm(64)],
)
def test_nested_vmaps(outer, inner, sample):
    drawn = ag.func.vmap(ag.func.vmap(sample, randomness=inner), randomness=outer)(ag.full((2, 3, 64), 0.5))
    kinds = (2 if outer == "different" else 1) * (3 if inner == "different" else 1)
    assert drawn.shape == (2, 3, 64) and len(np.unique(drawn.numpy().reshape(6, 64), axis=0)) == kinds
    assert ag.equal(drawn[0], drawn[1]) == (outer == "same")


def test_dropouts_mask_ignores_the_layout_and_is_not_kept():
    plain = ag.ones(3, 20, 9, 7, requires_grad=True)
    turned = ag.ones(7, 9, 3, 20).permute(2, 3, 1, 0).requires_grad_()
    results = []
    for x, grad in (plain, turned.detach()), (turned, plain.detach()):
        ag.manual_seed(0)
        out = F.dropout(x, 0.2)
        assert all(np.size(value) <= 4 for value in out.grad_fn.saved.values())
        out.backward(grad)
        results += out, x.grad
    assert all(ag.equal(results[0], other) for other in results)
    assert set(results[0].flatten().tolist()) == {0, 1.25}


def test_what_where_did_not_select_sends_no_nan_through_dropout():
    x = ag.tensor([-1.0, 4.0] * 8, requires_grad=True)
    ag.where(x > 0, F.dropout(x.sqrt()), 0).sum().backward()
    assert set(x.grad.tolist()) <= {0, 0.5}
