"""Attention's fused and written-out forms agree, and the fused one never holds all the weights."""

import itertools
import tracemalloc

import numpy as np
import pytest

import autograd as ag
import nn
import nn.functional as F
from autograd import kernels
from autograd.kernels.runtime import buffers
from nn.functional.attention import attend


@pytest.mark.parametrize("keys, extra", [(6, False), (4, False), (8, False), (6, True)])
def test_both_forms_drop_and_hide_the_same(keys, extra):
    layer = nn.MultiheadAttention(4, 2, dropout=0.3, add_zero_attn=extra)
    query, memory = ag.randn(6, 3, 4, requires_grad=True), ag.randn(keys, 3, 4, requires_grad=True)
    later, padding = ag.ones(6, keys, dtype=ag.bool).triu(1), ag.arange(keys) > ag.tensor([[2], [9], [-1]])

    def results(mask, need_weights, is_causal):
        ag.manual_seed(0)
        out, _ = layer(query, memory, memory, padding, need_weights, mask, is_causal=is_causal)
        return [out.detach(), *ag.grad((out * out).sum(), [query, memory])]

    for (given, meant), need_weights in itertools.product(
        [(None, later), (later, later), (~later,) * 2], [0, 1]
    ):
        for found, expected in zip(
            results(given, need_weights, True), results(meant, True, False), strict=True
        ):
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_memory_is_linear_in_the_length():
    def both_ways(length):
        q, k, v = (ag.randn(heads, length, 8, requires_grad=True) for heads in (2, 1, 1))
        out = F.scaled_dot_product_attention(q, k, v, ag.arange(length) > 2, 0.1, True, enable_gqa=True)
        out.sum().backward()

    both_ways(length := 2048)
    kernels.release_memory()
    pooled = sum(buffers.memory_in_use())
    tracemalloc.start()
    both_ways(length)
    used = tracemalloc.get_traced_memory()[1] + sum(buffers.memory_in_use()) - pooled
    tracemalloc.stop()
    assert used < length * length * 2  # a quarter of the two heads' weights


def test_a_mask_that_swamps_the_scores_gives_even_weights():
    q, k, v = (ag.randn(5, 16, requires_grad=True) for _ in "qkv")
    F.scaled_dot_product_attention(q, k, v, ag.full((5, 5), -1e30)).sum().backward()
    np.testing.assert_allclose(v.grad, 1, rtol=1e-6)


@pytest.mark.parametrize("queries", [1, 70])
@pytest.mark.parametrize("masking", ["none", "causal", "mask"])
def test_inf_and_nan_give_what_the_definition_gives(queries, masking):
    rng = np.random.default_rng(0)
    for _ in range(20):
        arrays = [rng.standard_normal((2, n, 16), np.float32) for n in (queries, 110, 110)]
        spoilt = arrays[rng.integers(3)]
        spoilt.flat[rng.integers(spoilt.size)] = rng.choice([np.inf, -np.inf, np.nan])
        inputs = [ag.tensor(x, requires_grad=True) for x in arrays]
        mask = ag.tensor(np.arange(110) < rng.integers(110, size=(queries, 1))) if masking == "mask" else None
        results = []
        for need_weights in False, True:
            out, _ = attend(*inputs, mask, 0.0, masking == "causal", 0.25, need_weights)
            results.append([out.detach(), *ag.grad(out, inputs, ag.ones_like(out))])
        np.testing.assert_allclose(results[0][0], results[1][0], atol=1e-5)
        for found, expected in zip(*results, strict=True):  # 0 times inf may spread further in the definition
            is_finite = np.isfinite(expected.numpy())
            np.testing.assert_allclose(found.numpy()[is_finite], expected.numpy()[is_finite], atol=1e-4)
