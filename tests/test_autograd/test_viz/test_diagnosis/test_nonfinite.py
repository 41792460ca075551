import math

import autograd as ag
import nn
from tests.test_autograd.test_viz.reading import recorded_step, rows, svg_texts
from tests.test_autograd.test_viz.test_diagnosis.models import only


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


def test_a_bad_shared_weight_is_noted_at_its_first_use():
    layer = nn.Linear(4, 4)
    layer.weight.data[1, 1] = math.nan
    model = nn.Sequential(layer, nn.Tanh(), layer)
    picture = ag.draw(recorded_step(model, ag.randn(4, 4)), model).picture
    (link,) = [link for link in picture.links if link.style == "note"]
    by_id = {c.id: c for c in picture.cards}
    assert by_id[link.tail].name == "Came in here" and "shared, use 1 of 2" in rows(by_id[link.head])
