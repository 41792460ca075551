import pytest

import autograd as ag
import nn
import nn.functional as F
import optim
from tests.test_autograd.test_viz.reading import recorded_step
from tests.test_autograd.test_viz.test_diagnosis.models import HEALTHY, only, stack


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_model_has_no_findings_new_or_trained(name):
    build, shape = HEALTHY[name]
    model = build()
    x = ag.randn(32, *shape) + ag.randn(4, *shape).repeat(8, *[1] * len(shape))
    optimizer = optim.Adam(model.parameters(), lr=1e-3)
    for step in range(11):
        optimizer.zero_grad()
        loss = recorded_step(model, x)
        if step % 10 == 0:
            assert ag.diagnose(loss, model) == []
        optimizer.step()
    assert str(ag.diagnose(loss, model)) == "No findings."


def test_the_layer_before_a_relu_says_where_its_units_lie():
    lines = nn.Sequential(nn.Conv1d(2, 8, 3), nn.Dropout(0.1), nn.ReLU(), nn.Flatten(), nn.Linear(80, 4))
    grids = nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Flatten(), nn.Linear(72, 4))
    for model, shape, noun in (lines, (16, 2, 12), "channels"), (grids, (16, 3, 3, 2), "units"):
        model[0].bias.data[:] = ag.tensor([5.0] * 2 + [-50.0] * 6)
        finding = only(ag.diagnose(recorded_step(model, ag.randn(shape)), model), "dead")
        assert finding.mark == f"6 of 8 {noun} dead"


def test_a_met_margin_and_a_confident_prediction_are_no_finding():
    w, x = ag.full((4, 1), 100.0, requires_grad=True), ag.rand(64, 4) + 1
    with ag.record():
        hinge = (1 - x @ w).relu().mean() + w.square().sum()
        logistic = F.binary_cross_entropy((x @ w / 100 + 2).sigmoid().squeeze(1), ag.ones(64))
    for loss in hinge, logistic:
        loss.backward()
        assert ag.diagnose(loss) == []


def test_one_finding_does_not_hide_a_zero_gradient_in_another_branch():
    v, w = ag.full((20,), 4.0, requires_grad=True), ag.randn(20, requires_grad=True)
    with ag.record():
        loss = v.tanh().sum() + w.round().sum()
        flat = (v * 100).tanh().sum()
    for root, kinds in (loss, ["saturated", "zero gradient"]), (flat, ["saturated"]):
        root.backward()
        assert [finding.kind for finding in ag.diagnose(root)] == kinds


def test_dead_channels():
    model = nn.Sequential(nn.Conv2d(1, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(256, 4))
    model[0].bias.data[2:] = -50
    finding = only(ag.diagnose(recorded_step(model, ag.randn(8, 1, 6, 6)), model), "dead")
    assert (finding.mark, finding.path) == ("14 of 16 channels dead", "1")


def test_too_small_a_batch_proves_no_unit_dead():
    model = stack(nn.ReLU, 2)
    assert ag.diagnose(recorded_step(model, ag.randn(1, 32)), model) == []


@pytest.mark.parametrize("activation", [nn.Tanh, nn.Sigmoid])
def test_saturated_units(activation):
    model = stack(activation, 1, gain=200)
    assert only(ag.diagnose(recorded_step(model, ag.randn(32, 32)), model), "saturated").path == "1"


def test_zero_gradient():
    w = ag.randn(10, 10, requires_grad=True)
    with ag.record():
        loss = (w * 3).round().sum()
    loss.backward()
    assert "becomes 0 in the backward of round" in str(only(ag.diagnose(loss), "zero gradient"))
    assert [link.style for link in ag.draw(loss).picture.links].count("zero") == 2


def plain_mlp(activation, depth, width):
    layers = [nn.Linear(width if at else 16, width) for at in range(depth)]
    return nn.Sequential(*(part for layer in layers for part in (layer, activation())), nn.Linear(width, 4))


@pytest.mark.parametrize("width", [16, 32, 128])
@pytest.mark.parametrize("depth", [6, 8, 10])
def test_a_deep_mlp_with_default_weights_has_no_findings(depth, width):
    for _ in range(3):
        model = plain_mlp(nn.ReLU, depth, width)
        assert ag.diagnose(recorded_step(model, ag.randn(64, 16)), model) == []


@pytest.mark.parametrize(
    ("activation", "depth", "healthy"),
    [(nn.ReLU, 8, True), (nn.Tanh, 10, True), (nn.ReLU, 28, False), (nn.Sigmoid, 12, False)],
)
def test_what_has_no_findings_learns_and_what_has_some_does_not(activation, depth, healthy):
    model = plain_mlp(activation, depth, 32)
    assert (ag.diagnose(recorded_step(model, ag.randn(64, 16)), model) == []) == healthy
    optimizer = optim.Adam(model.parameters(), lr=2e-3)
    for _ in range(200):
        x = ag.randn(64, 16)
        optimizer.zero_grad()
        F.cross_entropy(model(x), x[:, :4].argmax(1)).backward()
        optimizer.step()
    x = ag.randn(500, 16)
    accuracy = (model(x).argmax(1) == x[:, :4].argmax(1)).float().mean()
    assert accuracy > 0.6 if healthy else accuracy < 0.35
