import numpy as np

import autograd as ag


def leaf(data, dtype=None):
    return ag.tensor(data, dtype=dtype, requires_grad=True)


def random_leaf(*shape, seed=0):
    return leaf(np.random.default_rng(seed).uniform(0.5, 1.5, shape))


def check(tensor, expected, rtol=1e-6):
    actual = tensor.detach().numpy()
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=1e-12)
