import math

import pytest

import autograd as ag
import nn.functional as F
from tests.test_autograd.test_viz.test_diagnosis.models import HEALTHY


def test_detect_anomaly_raises_at_the_op_in_forward():
    w = ag.tensor([1.0, -1.0], requires_grad=True)
    with ag.detect_anomaly():
        with pytest.raises(FloatingPointError, match=r"forward of log, at test_anomaly.py.*w\[1\] is −1"):
            w.log()
        with pytest.raises(RuntimeError, match="inf born in the forward of div"):
            ag.ones(2) / 0
        with pytest.raises(RuntimeError, match="NaN came in with"):
            w * ag.tensor([math.nan, 0.0])
        with pytest.raises(RuntimeError, match="NaN born in the forward of sqrt"):
            ag.Value(-1.0).sqrt()
    assert w.log().isnan().any()


def test_detect_anomaly_raises_at_the_op_in_backward_before_a_gradient_is_spoilt():
    w = ag.zeros(100, requires_grad=True)
    with ag.record(), ag.detect_anomaly():
        loss = w.sqrt().sum()
        with pytest.raises(ag.viz.AnomalyError, match=r"backward of sqrt.*loss = w.sqrt\(\).sum\(\)"):
            loss.backward()
    assert w.grad is None


def test_detect_anomaly_lets_a_target_probability_be_zero():
    with ag.detect_anomaly():
        loss = F.kl_div(ag.tensor([-1.0, -2.0]), ag.tensor([1.0, 0.0]), reduction="sum")
    assert loss.item() == 1


def test_detect_anomaly_lets_a_healthy_masked_model_run():
    build, shape = HEALTHY["transformer"]
    model = build()
    with ag.detect_anomaly():
        F.cross_entropy(model(ag.randn(4, *shape)), ag.arange(4)).backward()
    assert all(p.grad.isfinite().all() for p in model.parameters())
