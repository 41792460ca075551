"""What is masked or ignored plays no part, whatever it holds; and results keep to their range."""

import math

import numpy as np
import pytest

import autograd as ag
import nn
import nn.functional as F

RUBBISH = [math.nan, math.inf, -math.inf, 3e38]


def attention(query, keys, values, mask):
    columns = [ag.tensor(x)[:, None] for x in (query, keys, values)]
    return F.scaled_dot_product_attention(*columns, ag.tensor(mask))[:, 0].tolist()


def test_a_masked_nan_key():
    assert attention([1.0], [1, 1, math.nan], [2.0, 4, 9], [True, True, False]) == [3]


def test_what_a_query_does_see_still_counts():
    sees = [[True, False, False], [True, True, False], [True, False, True], [False] * 3]
    found = attention([1.0] * 4, [1, 1, math.nan], [2, math.inf, 1], sees)
    np.testing.assert_array_equal(found, [2, math.inf, math.nan, 0])
    found = attention([1.0] * 4, [1, -math.inf, 1], [2, 5, math.nan], sees)
    np.testing.assert_array_equal(found, [2, 2, math.nan, 0])


def assert_same_with_gradients(function, clean, dirty, parameters=()):
    results = []
    for inputs in clean, dirty:
        inputs = [x.clone().requires_grad_() for x in inputs]
        out = function(*inputs)
        results.append([out.detach(), *ag.grad((out * out).sum(), [*inputs, *parameters])])
    for expected, found in zip(*results, strict=True):
        assert found.isfinite().all()
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("rubbish", RUBBISH)
@pytest.mark.parametrize("spoilt", ["k", "v", "qkv"])
@pytest.mark.parametrize("masking", ["bool", "float", "causal"])
def test_attention_ignores_a_hidden_position(rubbish, spoilt, masking):
    ag.manual_seed(0)
    clean = [ag.randn(2, 4, 3) for _ in "qkv"]
    dirty = [x.clone() for x in clean]
    for name in spoilt:
        dirty["qkv".index(name)][:, 3] = rubbish
    mask = ag.tensor([True, True, True, False])
    options = {
        "bool": {"attn_mask": mask},
        "float": {"attn_mask": ag.where(mask, ag.randn(4, 4), -math.inf)},
        "causal": {"is_causal": True},
    }[masking]
    assert_same_with_gradients(lambda *x: F.scaled_dot_product_attention(*x, **options)[:, :3], clean, dirty)


def test_attention_ignores_a_hidden_position_under_transforms():
    def total(k):
        return F.scaled_dot_product_attention(ag.ones(1, 1), k, ag.tensor([[2.0], [4], [9]]), k.T == 1).sum()

    keys = ag.tensor([[[1], [1], [math.nan]], [[1], [1], [0]]])
    assert ag.vmap(ag.func.grad(total))(keys).flatten().tolist() == [-0.5, 0.5, 0] * 2


@pytest.mark.parametrize("rubbish", RUBBISH)
@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("layout", ["batch first", "time first", "unbatched"])
def test_multihead_attention_ignores_padding(rubbish, need_weights, layout):
    ag.manual_seed(0)
    layer = nn.MultiheadAttention(4, 2, batch_first=layout == "batch first")
    padding = ag.tensor([[False, False, True], [False, True, True]])
    arrange = {
        "batch first": lambda x: x,
        "time first": lambda x: x.transpose(0, 1),
        "unbatched": lambda x: x[0],
    }
    query, memory = ag.randn(2, 5, 4), ag.randn(2, 3, 4)

    def attend(query, memory):
        query, memory = arrange[layout](query), arrange[layout](memory)
        mask = padding[0] if layout == "unbatched" else padding
        results = layer(query, memory, memory, mask, need_weights)
        return ag.cat([x.flatten() for x in results if x is not None])

    dirty = memory.masked_fill(padding[..., None], rubbish)
    assert_same_with_gradients(attend, [query, memory], [query, dirty], list(layer.parameters()))


@pytest.mark.parametrize("rubbish", RUBBISH)
@pytest.mark.parametrize(
    "loss, target, options, slope",
    [
        (F.cross_entropy, [0, -100], {}, [-0.5, 0.5]),
        (F.cross_entropy, [0, -100], {"weight": [2.0, 1.0]}, [-0.5, 0.5]),
        (F.cross_entropy, [0, 1], {"weight": [2.0, 0.0]}, [-0.5, 0.5]),
        (F.cross_entropy, [0, -100], {"label_smoothing": 0.5}, [-0.25, 0.25]),
        (F.cross_entropy, [0, -100], {"label_smoothing": 0.5, "weight": [2.0, 2.0]}, [-0.25, 0.25]),
        (F.cross_entropy, [[1.0, 0.0], [0.0, 0.0]], {}, [-0.25, 0.25]),
        (F.cross_entropy, [[1.0, 0.0], [0.0, 1.0]], {"weight": [2.0, 0.0]}, [-0.5, 0.5]),
        (F.nll_loss, [0, -100], {}, [-1, 0]),
        (F.nll_loss, [0, -100], {"weight": [2.0, 1.0]}, [-1, 0]),
    ],
)
def test_a_sample_that_does_not_count_may_hold_anything(rubbish, loss, target, options, slope):
    def function(x):
        return loss(x, ag.tensor(target), **options)

    x = ag.tensor([[0, 0], [rubbish, rubbish]], requires_grad=True)
    assert function(x).item() == function(ag.zeros(2, 2)).item()
    gradients = [ag.grad(function(x), x, create_graph=tracked)[0] for tracked in (False, True)]
    for gradient in *gradients, ag.func.grad(function)(x):
        np.testing.assert_allclose(gradient.detach(), [slope, [0, 0]], rtol=1e-6)


def test_a_sample_that_counts_is_not_hidden():
    assert F.cross_entropy(ag.full((1, 2), math.nan), ag.tensor([0]), ag.ones(2)).isnan()


@pytest.mark.parametrize("dtype", [ag.float32, ag.float64])
def test_a_cosine_has_an_angle(dtype):
    x = ag.tensor(np.random.default_rng(0).standard_normal((100, 8)), dtype)
    assert (F.cosine_similarity(x, x).acos() < 1e-3).all()
    assert (F.cosine_similarity(x, -x).acos() > math.pi - 1e-3).all()


def test_a_cosine_keeps_its_curvature_at_one():
    for x in ag.tensor(np.random.default_rng(0).standard_normal((20, 3))):
        found = ag.func.hessian(lambda y, x=x: F.cosine_similarity(x, y, 0))(x)
        np.testing.assert_allclose(found, (x.outer(x) / (x @ x) - ag.eye(3)) / (x @ x), atol=1e-9)


@pytest.mark.parametrize("size", [3, 7, 10, 11, 30, 100, 200])
def test_an_average_of_probabilities_is_one(size):
    ones = ag.ones(1, 8, 2 * size, 2 * size)
    averages = [F.avg_pool2d(ones, size), F.avg_pool2d(ones, (2, size)), F.adaptive_avg_pool2d(ones, 3)]
    for mean in *averages, F.adaptive_avg_pool2d(ones, 1), F.interpolate(ones, 23, mode="bilinear"):
        assert 1 - 1e-5 < mean.min() <= mean.max() <= 1


def test_uniform_numbers_stay_below_their_upper_end():
    x = ag.zeros(1000).uniform_(2**20, 2**20 + 1)
    assert x.min() == 2**20 and x.max() == 2**20 + 0.875
