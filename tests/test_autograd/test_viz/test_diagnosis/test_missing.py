import pytest

import autograd as ag
import nn
from tests.test_autograd.test_viz.reading import Tower, card, recorded_step, rows, svg_texts
from tests.test_autograd.test_viz.test_diagnosis.models import only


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
        ("unused", "loss does not use them", "loss = F.cross_entropy(model(x), ag.arange(len(x)) % classes)"),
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
