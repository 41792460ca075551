import numpy as np
import pytest

import autograd as ag
import nn

CORNERS = ag.tensor([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])


@pytest.mark.parametrize("truth", [[0, 0, 0, 1], [0, 1, 1, 1]])
def test_a_perceptron_learns_and_and_or(truth):
    unit = nn.Perceptron(2)
    mistakes = unit.fit(CORNERS, truth)
    assert mistakes[-1] == 0 < mistakes[-2]
    assert unit.predict(CORNERS).flatten().tolist() == truth


def test_a_perceptron_never_learns_xor_but_two_layers_compute_it():
    assert min(nn.Perceptron(2).fit(CORNERS, [0, 1, 1, 0], epochs=30)) > 0
    network = nn.Sequential(nn.Perceptron(2, 2), nn.Perceptron(2))
    nn.utils.vector_to_parameters(ag.tensor([1, 1, 1, 1, -0.5, -1.5, 1, -1, -0.5]), network.parameters())
    assert network(CORNERS).flatten().tolist() == [0, 1, 1, 0]


def test_adaline_nears_the_least_squares_line():
    unit = nn.Adaline(2)
    unit.fit(CORNERS, [0, 0, 0, 1], epochs=200, lr=0.03)
    np.testing.assert_allclose(
        nn.utils.parameters_to_vector(unit.parameters()).tolist(), [0.5, 0.5, -0.25], atol=0.03
    )
    assert unit.predict(CORNERS).flatten().tolist() == [0, 0, 0, 1]


def test_bad_targets():
    with pytest.raises(ValueError, match="0 or 1"):
        nn.Perceptron(2).fit(CORNERS, [-1, -1, -1, 1])
    with pytest.raises(ValueError, match="targets"):
        nn.Adaline(2).fit(CORNERS, [0, 1])
