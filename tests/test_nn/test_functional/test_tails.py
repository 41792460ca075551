"""Activations and losses far from zero, in NumPy's hands (small) and in the kernels' (large)."""

import math

import numpy as np
import pytest

import autograd as ag
import nn.functional as F

inf = math.inf
copies = pytest.mark.parametrize("copies", [1, 511, 512, 5000])
GATED = [F.gelu, lambda x: F.gelu(x, "tanh"), F.silu, F.mish, F.hardswish]


def values_and_slopes(function, numbers, copies):
    x = ag.tensor([numbers] * copies, requires_grad=True)
    y = function(x)
    y.sum().backward()
    results = y.detach().numpy(), x.grad.numpy()
    assert all((result == result[0]).all() for result in results)
    return [result[0].tolist() for result in results]


@copies
@pytest.mark.parametrize("function", GATED)
def test_a_gate_that_has_shut_lets_nothing_through(function, copies):
    assert values_and_slopes(function, [-inf, -1e30, 2.0**100, inf], copies) == [
        [0, 0, 2.0**100, inf],
        [0, 0, 1, 1],
    ]


@copies
@pytest.mark.parametrize(
    "function, numbers, values, slopes",
    [
        (F.gelu, [-6.0], [-5.919526e-9], [-3.546871e-8]),
        (F.sigmoid, [-20.0, 20.0], [2.061154e-9, 1], [2.061154e-9] * 2),
        (F.tanh, [-20.0, 20.0], [-1, 1], [4 * math.exp(-40)] * 2),
        (F.silu, [-20.0], [-20 * math.exp(-20)], [-19 * math.exp(-20)]),
        (F.mish, [-20.0, 20.0, 60.0], [-20 * math.exp(-20), 20, 60], [-19 * math.exp(-20), 1, 1]),
        (F.softsign, [-inf, 1e10, inf], [-1, 1, 1], [0, 1e-20, 0]),
        (F.selu, [-inf, -1e-20, inf], [-1.758099, -1.758099e-20, inf], [0, 1.758099, 1.050701]),
        (F.hardsigmoid, [-inf, -3.0, 3.0, inf], [0, 0, 1, 1], [0] * 4),
        (F.glu, [3.0, 20.0], [3], [1, 3 * math.exp(-20)]),
    ],
)
def test_tails_keep_their_digits(function, numbers, values, slopes, copies):
    for got, expected in zip(values_and_slopes(function, numbers, copies), (values, slopes), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-5)


@copies
@pytest.mark.parametrize("pos_weight", [None, 3.0])
def test_a_confident_logit_has_a_tiny_loss_and_slope(pos_weight, copies):
    def loss(x):
        target = ag.tensor([0.0, 0.0, 1.0, 1.0]).expand_as(x)
        return F.binary_cross_entropy_with_logits(x, target, reduction="none", pos_weight=pos_weight)

    no, yes = math.exp(-30), math.exp(-30) * (pos_weight or 1)
    results = values_and_slopes(loss, [-inf, -30.0, 30.0, inf], copies)
    np.testing.assert_allclose(results, [[0, no, yes, 0], [0, no, -yes, 0]], rtol=1e-5)


@pytest.mark.parametrize(
    "loss", [F.mse_loss, F.l1_loss, F.huber_loss, F.smooth_l1_loss, F.binary_cross_entropy, F.kl_div]
)
def test_a_loss_is_one_op_whose_result_may_be_scaled_in_place(loss):
    x = ag.full((3,), 0.25, requires_grad=True)
    result = loss(x, ag.full((3,), 0.5))
    assert result.grad_fn.parents[0].variable is x
    (expected,) = ag.grad(result, x, retain_graph=True)
    result /= 4
    assert ag.equal(ag.grad(result, x)[0], expected / 4)
