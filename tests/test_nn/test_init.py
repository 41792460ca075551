import math

import numpy as np
import pytest

import autograd as ag
import nn
from nn import init


@pytest.mark.parametrize(
    ("fill", "deviation"),
    [
        (init.xavier_uniform_, math.sqrt(2 / (180 + 900))),
        (lambda w: init.xavier_normal_(w, gain=3), 3 * math.sqrt(2 / (180 + 900))),
        (init.kaiming_uniform_, math.sqrt(2 / 180)),
        (lambda w: init.kaiming_normal_(w, a=1, mode="fan_out"), math.sqrt(1 / 900)),
        (lambda w: init.trunc_normal_(w, 0, 1, -1, 1), 0.53956),
    ],
)
def test_deviations(fill, deviation):
    ag.manual_seed(0)
    weight = nn.Conv2d(20, 100, 3).weight
    assert fill(weight) is weight
    assert weight.is_leaf
    assert weight.std().item() == pytest.approx(deviation, rel=0.02)


def test_a_truncated_normal_far_in_the_tail():
    ag.manual_seed(0)
    assert init.trunc_normal_(ag.empty(2000), a=10, b=11).mean().item() == pytest.approx(10.098, abs=0.01)


@pytest.mark.parametrize("shape", [(3, 8), (8, 3), (4, 2, 3, 3)])
def test_orthogonal(shape):
    matrix = init.orthogonal_(nn.Parameter(ag.empty(shape)), gain=2).detach().numpy().reshape(shape[0], -1)
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2, rtol=1e-5)


def test_constants():
    assert init.eye_(nn.Parameter(ag.empty(2, 3))).tolist() == [[1, 0, 0], [0, 1, 0]]
    bias = nn.Parameter(ag.zeros(4))
    init.constant_(bias[1:3], 7)
    assert bias.tolist() == [0, 7, 7, 0]


def test_bad_arguments():
    with pytest.raises(ValueError, match="two or more"):
        init.kaiming_normal_(ag.empty(3))
    with pytest.raises(ValueError, match="fan_in"):
        init.kaiming_normal_(ag.empty(3, 3), mode="average")
    with pytest.raises(ValueError, match="gelu"):
        init.calculate_gain("gelu")
