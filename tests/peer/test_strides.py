"""Random programs of views and elementwise ops: a result is a view exactly where PyTorch's is."""

import numpy as np
import pytest
import torch

import numbagrad


def random_tensor(library, rng, shape):
    order = rng.permutation(len(shape)).tolist()
    return library.ones([shape[dim] for dim in order]).permute(np.argsort(order).tolist())


def random_step(library, rng, x):
    other = random_tensor(library, rng, [size if rng.random() < 0.7 else 1 for size in x.shape])
    choices = [
        lambda: x.permute(rng.permutation(x.ndim).tolist()),
        lambda: x[..., : max(x.shape[-1] - 1, 2)],
        lambda: x + other,
        lambda: other * x,
        lambda: library.where(other > 0, x, 0.0),
        lambda: x.double().relu().float(),
        lambda: x.add_(other),
        lambda: x.flatten(0, 1).unflatten(0, x.shape[:2]),
        lambda: x.flip(0).detach(),
        lambda: library.ones_like(x),
        lambda: x.cumsum(0),
    ]
    return choices[rng.integers(len(choices))]()


def observations(library, seed):
    rng = np.random.default_rng(seed)
    x = random_tensor(library, rng, (2, 3, 4, 5))
    for _ in range(12):
        x = random_step(library, rng, x)
        for start in range(3):
            x.fill_(1).flatten(start, start + 1).zero_()
            yield x.is_contiguous(), bool(x.any())


@pytest.mark.parametrize("seed", range(60))
def test_reshape_copies_where_pytorchs_does(seed):
    assert list(observations(numbagrad, seed)) == list(observations(torch, seed))
