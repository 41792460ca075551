"""Large tensors leave NumPy for kernels. Raising the threshold gives the plain path to compare them with."""

import sys

import numpy as np
import pytest

import autograd as ag
import nn.functional as F
from autograd import func
from tests.test_autograd.table.test_both_sides import kernels_from

SHAPE = (6, 70, 45)
rng = np.random.default_rng(0)
MASK = ag.tensor(rng.random(SHAPE[1:]) < 0.5)
PICKS = ag.tensor(rng.integers(6, size=SHAPE))
SLICES = ag.tensor(rng.integers(6, size=70))

EXPRESSIONS = {
    "where": lambda x: ag.where(MASK, x, x[0].square()),
    "where guards a log": lambda x: ag.where(x > 0, x.log(), 0.0),
    "masked_fill": lambda x: x.mT.masked_fill(MASK.T, -2.0),
    "tril": lambda x: x.tril(3),
    "abs": lambda x: x.abs(),
    "clamp": lambda x: x.clamp(-0.5, x[0].abs()),
    "maximum": lambda x: ag.maximum(x, x.flip(0)) * ag.minimum(x, x[0]),
    "gather": lambda x: x.gather(0, PICKS) * x.gather(2, PICKS.int()),
    "gather from a part": lambda x: x.gather(1, PICKS[:, :, 1:]),
    "gather guards a log": lambda x: x.log().gather(2, x.argmax(2, True).expand(SHAPE)),
    "scatter_add": lambda x: x.scatter_add(1, PICKS, x.square()),
    "index_select": lambda x: x.index_select(1, SLICES) * x.mT.index_select(2, SLICES).mT + x,
    "index_add": lambda x: x.index_add(1, SLICES, x.square()),
    "negative rows": lambda x: x[PICKS[0, :2, :6] - 6] * x[:, -SLICES],
    "rows of a view": lambda x: x[None, :, SLICES] + x[:, SLICES, 1:].sum() / 100,
    "parts": lambda x: x[1:] * x[:-1] + x.permute(1, 2, 0)[..., 0],
    "embedding": lambda x: F.embedding(PICKS[0], x[0]),
    "max": lambda x: x.max(1, keepdim=True)[0] * x.min(2)[0][..., None] + x.flatten().max(0)[0],
    "cumsum": lambda x: x.cumsum(1),
    "cumprod": lambda x: x.cumprod(0),
    "prod": lambda x: x.prod(0) + (1 + x / 1024).prod(),
    "sort": lambda x: x.sort(1, descending=True)[0],
    "topk": lambda x: (x + ag.arange(45) / 1024).topk(3)[0],
}


def derivatives(expression, by_rules=False):
    x = ag.tensor(np.random.default_rng(1).integers(-8, 9, SHAPE) / 4, dtype=ag.float32, requires_grad=True)
    out = expression(x)
    seed = ag.arange(out.numel()).cos().view(out.shape)
    (first,) = ag.grad(out, x, seed, retain_graph=True, create_graph=by_rules)
    (tracked,) = ag.grad(out.square(), x, seed, create_graph=True)
    tangent = func.jvp(expression, (x,), (x.detach().cos(),))[1]
    return out, first, ag.grad(tracked.sum(), x)[0], tangent, func.vmap(expression)(ag.stack([x, x.flip(1)]))


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_kernels_agree_with_the_plain_path(name):
    fast = derivatives(EXPRESSIONS[name])
    with kernels_from(sys.maxsize):
        plain = derivatives(EXPRESSIONS[name], by_rules=True)
    for got, expected in zip(fast, plain, strict=True):
        assert got.isfinite().all() and got.dtype == expected.dtype
        assert (got - expected).abs().max() <= 1e-4 * expected.abs().max()


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dim", [0, 2])
def test_a_large_sort_is_stable_and_puts_nan_on_top(dim, descending):
    values = np.float32([-np.inf, -2, -1e-40, -0.0, 0.0, 1e-40, 3, np.inf, np.nan, -np.nan])
    picks = rng.integers(10, size=SHAPE)
    ranks = np.array([0, 1, 2, 3, 3, 4, 5, 6, 7, 7])[picks]
    expected = np.argsort(-ranks if descending else ranks, dim, kind="stable")
    np.testing.assert_array_equal(ag.tensor(values[picks]).argsort(dim, descending).numpy(), expected)
