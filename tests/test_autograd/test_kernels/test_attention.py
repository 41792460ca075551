"""The attention kernels, against attention written out in float64, on guarded memory of any layout."""

from unittest import mock

import numpy as np
import pytest

import autograd as ag
import nn.functional as F
from autograd.kernels.attention import plans
from autograd.ops.attention import attention
from autograd.ops.draws import dropout
from tests.test_autograd.test_kernels.guarded import assert_close, guarded

SEED, P = np.array(12345678901234567890, np.uint64), np.array(0.3)
STYLES = ["dense"] * 4 + ["gaps", "reversed", "broadcast"]
BATCHES = [  # of the queries, the keys and the values
    [(), (), ()],
    [(2, 3), (2, 3), (2, 3)],
    [(2, 3), (2, 1), (2, 1)],
    [(2, 1, 2), (2, 1), (2, 1, 1)],
    [(1, 2), (2, 2), (1,)],
]


def written_out(q, k, v, bias, drops, scale, causal, grad):
    """The result, and the gradients before broadcasts are undone."""
    q, k, v, grad = (x.astype(float) for x in (q, k, v, grad))
    scores = q @ k.mT * scale + bias
    scores = np.where(np.tri(*scores.shape[-2:], dtype=bool) | (not causal), scores, -np.inf)
    terms = np.exp(scores - np.maximum(scores.max(-1, keepdims=True), -1e300))
    weights = terms / np.maximum(terms.sum(-1, keepdims=True), 1e-300)
    kept = dropout(np.ones(weights.shape), SEED, P, shape=weights.shape) if drops else 1
    to_weights = grad @ v.mT * kept
    to_scores = weights * (to_weights - (weights * to_weights).sum(-1, keepdims=True))
    to_v = (weights * kept).mT @ grad
    return weights * kept @ v, [to_scores @ k * scale, to_scores.mT @ q * scale, to_v, to_scores]


def summed_to(x, shape):
    x = x.sum(tuple(range(x.ndim - len(shape))))
    return x.sum(tuple(i for i, size in enumerate(shape) if size == 1), keepdims=True)


def random_mask(rng, kind, shape, dtype):
    """Single keys, whole blocks and whole rows are hidden."""
    shape = tuple(size if rng.random() < 0.75 else 1 for size in shape)[rng.integers(len(shape) - 1) :]
    sees = rng.random(shape) < 0.8
    sees[..., : rng.integers(shape[-2] + 1), : rng.integers(shape[-1] + 1)] = False
    mask = sees if kind == "bool" else np.where(sees, rng.standard_normal(shape), -np.inf).astype(dtype)
    return mask if rng.random() < 0.7 else mask.mT.copy().mT


@pytest.mark.parametrize(
    "dtype, kind, drops",
    [(np.float32, None, False), (np.float32, "bool", True), (np.float64, "float", False)],
)
def test_random_problems(dtype, kind, drops):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        queries, keys = (int(rng.choice([1, 2, 17, 33, 64, 65, 100, 150])) for _ in "qk")
        features, values = rng.choice([16, 32] if queries < 3 else [1, 5, 16, 32, 70, 260], 2).tolist()
        batches, causal = BATCHES[seed % len(BATCHES)], bool(rng.integers(2))
        batch = np.broadcast_shapes(*batches)
        sizes = (queries, features), (keys, features), (keys, values), (queries, values)
        with guarded(2, mock.patch.object(plans, "_QUERIES_IN_A_PART", 40)) as guards:
            q, k, v, grad = (
                guards.random(rng, shape, dtype, rng.permutation(len(shape)), rng.choice(STYLES))
                if rng.random() < 0.4
                else guards.random(rng, shape, dtype)
                for shape in [x + y for x, y in zip([*batches, batch], sizes, strict=True)]
            )
            mask = kind and random_mask(rng, kind, (*batch, queries, keys), dtype)
            bias, sees = (None, mask) if kind == "bool" else (mask, None)
            inputs = q, k, v, bias, sees, *((SEED, P) if drops else (None, None))
            settings = {"scale": features**-0.5, "causal": causal}
            out, peak, share, is_sound = plans.plan_attention(*inputs, **settings)(*inputs)
            saved = grad, (True, True, True, kind == "float"), *inputs, out, peak, share
            found = plans.plan_attention_grad(*saved, **settings)(*saved)
        bias = 0 if mask is None else np.where(mask, 0, -np.inf) if kind == "bool" else mask
        expected, gradients = written_out(q, k, v, bias, drops, *settings.values(), grad)
        assert is_sound.all()
        with np.errstate(all="ignore"):
            in_numpy = (
                attention.reference(*inputs, **settings)[0],
                attention._backward.reference(*saved, **settings),
            )
        for result, parts in (out, found), in_numpy:
            assert_close(result, expected, dtype)
            for x, ours, theirs in zip(inputs[:4], parts, gradients, strict=False):
                if x is not None:
                    assert_close(summed_to(ours, x.shape), summed_to(theirs, x.shape), dtype)


def test_each_scale_has_its_own_gradients():
    *arrays, grad = np.random.default_rng(0).standard_normal((4, 2, 16, 4), np.float32)
    inputs = [ag.tensor(x, requires_grad=True) for x in arrays]
    for scale in 0.3, 0.5:
        found = ag.grad(F.scaled_dot_product_attention(*inputs, scale=scale), inputs, ag.tensor(grad))
        for ours, theirs in zip(found, written_out(*arrays, 0, False, scale, False, grad)[1], strict=False):
            assert_close(ours.numpy(), theirs, np.float32)
