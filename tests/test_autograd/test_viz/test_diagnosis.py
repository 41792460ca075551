"""Each diagnosis, against a model that is broken in that way and against healthy ones."""

import math

import pytest

import autograd as ag
import nn
import nn.functional as F
import optim
from nn import models
from tests.test_autograd.test_viz.reading import Tower, card, recorded_step, rows, svg_texts


def only(findings, kind):
    assert [finding.kind for finding in findings] == [kind], findings
    return findings[0]


def stack(activation, depth, gain=1.0):
    layers = [nn.Linear(32, 32) for _ in range(depth)]
    for layer in layers:
        nn.init.normal_(layer.weight, std=gain / math.sqrt(32))
    return nn.Sequential(*(part for layer in layers for part in (layer, activation())), nn.Linear(32, 4))


class Sequences(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body, self.head = body, nn.Linear(16, 4)

    def forward(self, x):
        if isinstance(self.body, nn.TransformerEncoder):
            mask = nn.Transformer.generate_square_subsequent_mask(x.shape[1])
            return self.head(self.body(x, mask).mean(1))
        return self.head(self.body(x)[0][:, -1])


HEALTHY = {
    "mlp": (lambda: models.mlp(32, (64, 32), 4), (32,)),
    "deep relu": (lambda: stack(nn.ReLU, 6, math.sqrt(2)), (32,)),
    "lenet": (lambda: models.lenet5(4), (1, 28, 28)),
    "resnet": (lambda: models.classifier("resnet20", 1, 8, 4), (1, 8, 8)),
    "lstm": (lambda: Sequences(nn.LSTM(16, 16, batch_first=True)), (30, 16)),
    "gru": (lambda: Sequences(nn.GRU(16, 16, 2, batch_first=True)), (30, 16)),
    "transformer": (
        lambda: Sequences(nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 3)),
        (6, 16),
    ),
}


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


def test_nan_born_in_backward():
    w = ag.tensor([[1.0, 2.0], [0.0, 0.0]], requires_grad=True)
    with ag.record():
        ss = (w * w).sum(dim=1)
        dist = ss.sqrt()
        loss = (dist * ag.tensor([1.0, 0.0])).mean()
    loss.backward()
    sentence = str(only(ag.diagnose(loss), "backward"))
    for part in (
        "NaN born in the backward of sqrt",
        "`dist = ss.sqrt()`",
        "ss[1] is 0",
        "local inf × upstream 0 = NaN",
        "gradient of w",
    ):
        assert part in sentence
    drawing = ag.draw(loss)
    assert drawing.picture.title == "NaN born in the backward of sqrt"
    assert [texts[0] for texts in svg_texts(drawing, "origin")] == ["✖ dist"]
    assert [c.name for c in drawing.picture.cards if c.state == "tainted"] == ["mul₁", "ss", "w"]


def test_nan_born_in_forward_of_a_large_tensor():
    w = ag.ones(30, 30, requires_grad=True)
    w.data[4, 7] = -2
    with ag.record():
        logs = w.log()
        loss = (logs * 2).sum()
    finding = only(ag.diagnose(loss), "forward")
    assert finding.site.text == "logs = w.log()" and "w[4, 7] is −2, where log gives NaN" in str(finding)


def test_an_overflow_is_blamed_and_not_the_nan_that_it_becomes():
    w = ag.tensor([1.0, 200.0], requires_grad=True)
    with ag.record():
        loss = (w.exp() / w.exp().sum()).sum()
    sentence = str(only(ag.diagnose(loss), "forward"))
    assert "inf born in the forward of exp" in sentence and "turns into NaN in div" in sentence


def test_bad_data_and_bad_preprocessing():
    w, x = ag.ones(3, requires_grad=True), ag.tensor([1.0, math.nan, 0.0])
    with ag.record():
        loss = (x * w).sum()
        scaled = ag.zeros(3) / 0
        other = ((scaled + 1) * w).sum()
    assert "NaN came in with x" in str(only(ag.diagnose(loss), "forward"))
    assert only(ag.diagnose(other), "forward").site.text == "scaled = ag.zeros(3) / 0"


def test_a_nan_that_the_loss_never_sees_is_still_found_in_the_gradient():
    w, x = ag.ones(2, 2, requires_grad=True), ag.tensor([[1.0, 1.0], [math.nan, 1.0]])
    with ag.record():
        loss = (x @ w)[0].sum()
    loss.backward()
    assert "NaN came in with x" in str(only(ag.diagnose(loss), "forward"))


def test_masks_that_do_no_harm_are_no_fault_but_a_row_of_them_is():
    w = ag.tensor([[1.0, 0.0], [2.0, -1.0]], requires_grad=True)
    with ag.record():
        fine = w.masked_fill(w <= 0, -math.inf).softmax(1)[0, 0] + ag.where(w > 0, w.log(), 0).sum()
        broken = w.masked_fill(w <= 1, -math.inf).softmax(1).sum()
    fine.backward()
    assert ag.diagnose(fine) == []
    assert "NaN born in the forward of softmax" in str(only(ag.diagnose(broken), "forward"))


def test_values_need_no_recording_and_tensors_ask_for_it():
    a = ag.Value(0.0)
    y = a.sqrt() + 1
    y.backward()
    assert "inf born in the backward of sqrt" in str(only(ag.diagnose(y), "backward"))
    assert "a is 0, where log gives −inf" in str(only(ag.diagnose(a.log()), "forward"))
    w = ag.zeros(3, requires_grad=True)
    loss = w.sqrt().sum()
    loss.backward()
    assert "ag.record()" in str(only(ag.diagnose(loss), "backward"))
    assert "ag.record()" in str(only(ag.diagnose(w.log().sum()), "forward"))


class Cutting(Tower):
    def __init__(self, how):
        super().__init__(1)
        self.how = how

    def forward(self, x):
        if self.how == "no_grad":
            with ag.no_grad():
                h = self.stem(x)
        elif self.how == "detach":
            h = self.stem(x).detach()
        elif self.how == "data":
            h = self.stem(x).data
        elif self.how == "copy":
            h = ag.tensor(self.stem(x).tolist())
        else:
            h = ag.randn(len(x), 8)
        return self.head(self.blocks(h * 2))


@pytest.mark.parametrize(
    ("how", "why", "line"),
    [
        ("detach", "detach() cuts them off", "h = self.stem(x).detach()"),
        ("no_grad", "no_grad cuts them off", "h = self.stem(x)"),
        ("data", ".data or .numpy() cuts them off", "return self.head(self.blocks(h * 2))"),
        ("copy", "the result never reaches loss", "h = ag.tensor(self.stem(x).tolist())"),
        ("unused", "loss does not use them", None),
    ],
)
def test_parameters_with_no_gradient(how, why, line):
    model = Cutting(how)
    loss = recorded_step(model, ag.randn(16, 6))
    finding = only(ag.diagnose(loss, model), "no gradient")
    assert finding.what == f"stem.weight and stem.bias get no gradient: {why}"
    assert (finding.site and finding.site.text) == line
    drawing = ag.draw(loss, model)
    assert rows(card(drawing, "stem"))["weight"] == ["[8×6]", "grad", "None"]
    assert ("cut" in {link.style for link in drawing.picture.links}) == ("cuts" in why)


def test_a_frozen_layer_and_a_harmless_detach_are_no_finding():
    model = Tower(1)
    model.stem.requires_grad_(False)
    model.head.bias.requires_grad_(False)
    with ag.record():
        out = model(ag.randn(4, 6))
        loss = (out * out.detach()).sum()
    loss.backward()
    drawing = ag.draw(loss, model)
    assert drawing.findings == []
    assert (
        rows(card(drawing, "stem"))["weight"][-1]
        == rows(card(drawing, "head", "leaf"))["bias"][-1]
        == "frozen"
    )
    assert any("cut by detach" in texts for texts in svg_texts(drawing, "card"))


def test_a_root_outside_any_graph():
    assert "not in a graph" in str(only(ag.diagnose(ag.ones(3)), "no gradient"))


def test_a_root_outside_any_graph_names_its_cut_and_its_nan():
    model, x = Tower(1), ag.randn(4, 6)
    with ag.record():
        detached = model(x).detach().sum()
        with ag.no_grad():
            evaluated = (-model(x).abs()).log().sum()
    finding = only(ag.diagnose(detached, model), "no gradient")
    assert finding.what == "detached is not in a graph: detach() cuts it off"
    assert finding.site.text == "detached = model(x).detach().sum()"
    fault, cut = ag.draw(evaluated, model).findings
    assert "NaN born in log" in fault.what and "no_grad cuts it off" in cut.what
    assert "Check the data" not in str(ag.diagnose(ag.zeros(2) / 0))


def test_a_weight_that_is_used_through_data():
    layer = nn.Linear(3, 2)
    with ag.record():
        loss = (ag.randn(4, 3, requires_grad=True) @ layer.weight.data.T + layer.bias).sum()
    finding = only(ag.diagnose(loss, layer), "no gradient")
    assert finding.what == "weight gets no gradient: .data or .numpy() cuts it off"


def test_a_broadcast_operand_is_given_its_own_index():
    w, scale = ag.ones(3, 2, requires_grad=True), ag.tensor([[1.0], [1.0], [0.0]])
    shift, zero = ag.tensor([1.0, 0.0]), ag.tensor(0.0)
    with ag.record():
        by_rows, by_columns, by_all, by_number = w / scale, w / shift, w / zero, w * math.nan
    assert "w[2, 0] is 1 and scale[2, 0] is 0" in str(ag.diagnose(by_rows))
    assert "w[0, 1] is 1 and shift[1] is 0" in str(ag.diagnose(by_columns))
    assert "w[0, 0] is 1 and zero is 0" in str(ag.diagnose(by_all))
    assert "the number given is NaN" in str(ag.diagnose(by_number))


def test_an_inf_is_not_blamed_for_a_nan_from_elsewhere():
    p, q = ag.tensor([0.0, 1.0], requires_grad=True), ag.tensor([1.0, -1.0], requires_grad=True)
    with ag.record():
        loss = (p.log() + q.sqrt()).sum()
    assert len(ag.diagnose(loss)) == 2 and "turns into NaN" not in str(ag.diagnose(loss))


def test_bad_data_keeps_its_name_through_preprocessing():
    w, x = ag.ones(2, requires_grad=True), ag.tensor([[1.0, 2.0], [3.0, math.nan]])
    with ag.record():
        loss = (x[1] / 255) @ w
    assert "NaN came in with x" in str(ag.diagnose(loss)) and "first at x[1, 1]" in str(ag.diagnose(loss))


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


def test_a_bad_shared_weight_is_noted_at_its_first_use():
    layer = nn.Linear(4, 4)
    layer.weight.data[1, 1] = math.nan
    model = nn.Sequential(layer, nn.Tanh(), layer)
    picture = ag.draw(recorded_step(model, ag.randn(4, 4)), model).picture
    (link,) = [link for link in picture.links if link.style == "note"]
    by_id = {c.id: c for c in picture.cards}
    assert by_id[link.tail].name == "Came in here" and "shared, use 1 of 2" in rows(by_id[link.head])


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


def test_zero_gradient():
    w = ag.randn(10, 10, requires_grad=True)
    with ag.record():
        loss = (w * 3).round().sum()
    loss.backward()
    assert "becomes 0 in the backward of round" in str(only(ag.diagnose(loss), "zero gradient"))
    assert [link.style for link in ag.draw(loss).picture.links].count("zero") == 2


def test_detect_anomaly_raises_at_the_op_in_forward():
    w = ag.tensor([1.0, -1.0], requires_grad=True)
    with ag.detect_anomaly():
        with pytest.raises(FloatingPointError, match=r"forward of log, at test_diagnosis.py.*w\[1\] is −1"):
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


def test_gradient_history(tmp_path):
    model = Tower(1)
    history = ag.viz.GradientHistory(model)
    with pytest.raises(ValueError, match="no gradient to plot"):
        history.plot()
    for _ in range(3):
        recorded_step(model, ag.randn(4, 6))
        history.update()
    grads = ag.cat([model.head.weight.grad.flatten(), model.head.bias.grad])
    assert list(history.rms) == ["stem", "blocks.0.first", "blocks.0.second", "head"]
    assert history.rms["head"][2] == pytest.approx(grads.square().mean().sqrt().item())
    assert history.plot(tmp_path / "sizes.png").axes[0].images[0].get_array().shape == (4, 3)
    assert history.plot()._repr_png_().startswith(b"\x89PNG")
    assert (tmp_path / "sizes.png").read_bytes().startswith(b"\x89PNG")


def test_a_shallow_models_history_keeps_its_labels():
    model = nn.Linear(2, 1)
    history = ag.viz.GradientHistory(model)
    for size in 0.002, 0.0, 0.003:
        model.weight.grad = ag.full((1, 2), size)
        history.update()
    figure = history.plot()
    figure.draw_without_rendering()
    _, profile, colour_bar = figure.axes
    assert profile.get_xlim() == pytest.approx((1e-3, 1e-2))
    assert colour_bar.yaxis.label.get_window_extent().height < figure.bbox.height
