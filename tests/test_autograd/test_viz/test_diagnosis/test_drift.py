import pytest

import autograd as ag
import nn
from tests.test_autograd.test_viz.reading import recorded_step
from tests.test_autograd.test_viz.test_diagnosis.models import Sequences, only, stack


@pytest.mark.parametrize(
    ("activation", "gain", "kind"), [(nn.Sigmoid, 1, "vanishing"), (nn.LeakyReLU, 4, "exploding")]
)
def test_gradients_that_drift_with_depth(activation, gain, kind):
    model = stack(activation, 12, gain)
    finding = only(ag.diagnose(recorded_step(model, ag.randn(32, 32)), model), kind)
    assert finding.path == "0" and "over 12 layers" in str(finding)


def test_a_gradient_that_vanishes_through_time():
    model = nn.RNN(4, 16)
    with ag.record():
        loss = model(ag.randn(40, 8, 4))[1].sum()
    loss.backward()
    assert "steps" in str(only(ag.diagnose(loss, model), "vanishing"))


def test_an_lstm_whose_gates_are_shut():
    model = Sequences(nn.LSTM(16, 16, batch_first=True))
    model.body.bias_hh_l0.data[16:32] = -4
    only(ag.diagnose(recorded_step(model, ag.randn(8, 20, 16)), model), "vanishing")
