import contextlib
import math
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd as ag
import nn.functional as F
from autograd.viz.recording.graph import Graph
from tests.test_autograd.test_viz.reading import Tower, card, chips, neuron, parse, rows, svg_texts


def printed(x):
    return pytest.approx(float(x), rel=5.1e-3, abs=1e-12)


def test_the_neuron_as_rendered():
    drawing = ag.draw(neuron())
    assert drawing.picture.title == "y = tanh(w·x + b)·x"
    assert sorted(svg_texts(drawing, "chip")) == [
        ["∂h/∂z = 1 − h²", "0.559 × 1.5", "= 0.839"],
        ["∂p/∂w = x", "1.5 × 0.839", "= 1.26"],
        ["∂p/∂x = w", "−0.4 × 0.839", "= −0.335"],
        ["∂y/∂h = x", "1.5 × 1", "= 1.5"],
        ["∂y/∂x = h", "0.664 × 1", "= 0.664"],
        ["∂z/∂b = 1", "1 × 0.839", "= 0.839"],
        ["∂z/∂p = 1", "1 × 0.839", "= 0.839"],
    ]
    x = ["x", "leaf", "value", "1.5", "from p", "−0.335", "from y", "+0.664", "grad (sum)", "0.329"]
    assert x in svg_texts(drawing, "card") and len(svg_texts(drawing, "card")) == 7


STEPS = [
    operator.add,
    operator.sub,
    operator.mul,
    lambda a, b: a.tanh(),
    lambda a, b: a.sin(),
    lambda a, b: a.relu(),
]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.sampled_from(STEPS), st.integers(1, 4), st.integers(1, 4)), min_size=1, max_size=8),
    st.booleans(),
)
def test_random_scalar_programs(program, recording):
    values = [ag.Value(x) for x in (0.7, -1.2, 0.4, 1.1)]
    with ag.record() if recording else contextlib.nullcontext():
        for step, i, j in program:
            values.append(step(values[-i], values[-j]))
    for i, value in enumerate(values):
        value.name = f"v{i}"
    expected = dict(zip(values, ag.grad(values[-1], values, allow_unused=True), strict=True))
    values[-1].backward()
    drawing = ag.draw(values[-1])
    for value, grad in expected.items():
        if grad is not None:
            shown = rows(card(drawing, value.name))
            assert parse(shown["value"][0]) == printed(value.data)
            assert parse(shown.get("grad", shown.get("grad (sum)"))[0]) == printed(grad.data)
    for vertex in Graph(values[-1]).vertices:
        if vertex.uses:
            assert sum(use.contribution.item() for use in vertex.uses) == pytest.approx(
                expected[vertex.node].data
            )
    for _, product, contribution in chips(drawing):
        assert math.prod(map(parse, product.split(" × "))) == pytest.approx(parse(contribution), rel=0.016)


def test_the_local_derivative_is_known_where_upstream_is_zero():
    x = ag.Value(3.0)
    square = x * x
    y = square * 0
    y.backward()
    assert chips(ag.draw(y)).count(["∂square/∂x = x", "3 × 0", "= 0"]) == 2


def test_a_leaf_that_accumulated_says_so_and_keeps_the_value_that_was_used():
    x = ag.Value(3.0)
    (x * 5).backward()
    y = x * 2
    y.backward()
    x.data = 100.0
    assert rows(card(ag.draw(y), "x")) == {
        "value": ["3"],
        "from y": ["2"],
        "from elsewhere": ["+5"],
        "grad (sum)": ["7"],
    }


def test_tensor_cards_and_chips():
    w, x = ag.randn(10, 3, requires_grad=True), ag.randn(10)
    with ag.record():
        z = x @ w
        h = z.tanh()
        loss = (h * z).sum()
    to_w, to_z, to_h = (grad.numpy() for grad in ag.grad(loss, [w, z, h], retain_graph=True))
    loss.backward()
    drawing = ag.draw(loss)
    assert parse(rows(card(drawing, "w"))["‖grad‖"][0]) == printed(np.linalg.norm(to_w))
    assert [parse(end) for end in rows(card(drawing, "w"))["range"][0].split(" … ")] == [
        printed(w.min().item()),
        printed(w.max().item()),
    ]
    assert list(map(parse, rows(card(drawing, "z"))["grad (sum)"])) == list(map(printed, to_z))
    (chip,) = [chip for chip in chips(drawing) if chip[0] == "∂h/∂z = 1 − h²"]
    slope = 1 - np.tanh(z.detach().numpy()) ** 2
    assert [parse(x) for x in chip[2].strip("= []").split()] == list(map(printed, slope * to_h))


def test_module_cards_the_skip_edge_and_the_sparkline():
    model, x = Tower(), ag.randn(16, 6)
    outputs = []
    for module in (model.stem, *model.blocks):
        module.register_forward_hook(lambda module, inputs, output: outputs.append(output))
    with ag.record():
        loss = F.cross_entropy(model(x), ag.arange(16) % 4)
    norms = [grad.norm().item() for grad in ag.grad(loss, outputs, retain_graph=True)]
    loss.backward()
    drawing = ag.draw(loss, model, expand=["blocks.0"])

    assert parse(rows(card(drawing, "stem", "op"))["output"][-1]) == printed(norms[0])
    assert parse(rows(card(drawing, "head", "leaf"))["weight"][-1]) == printed(
        model.head.weight.grad.norm().item()
    )
    ((label, norm),) = chips(drawing)
    assert (label, parse(norm)) == ("skip ‖grad‖", printed(norms[1]))  # an addition passes its gradient on

    fold = card(drawing, "blocks.1–29")
    inside = ag.cat([p.grad.flatten() for p in model.blocks[1:].parameters()])
    assert fold.detail == "Block ×29"
    assert list(map(parse, rows(fold)["params"][::2])) == [len(inside), printed(inside.norm().item())]
    assert [bar.height for bar in fold.rows[-1].bars] == pytest.approx(
        np.array(norms[2:]) / max(norms[2:]), rel=1e-4
    )


def test_before_backward_and_without_recording_only_what_is_known_shows():
    w = ag.randn(10, 10, requires_grad=True)
    loss = ((w + 1) + 2).sum()
    before = ag.draw(loss)
    assert {link.style for link in before.picture.links} == {"forward"} and "grad" not in rows(
        card(before, "loss")
    )
    loss.backward()
    after = ag.draw(loss)
    assert parse(rows(card(after, "w"))["‖grad‖"][0]) == 10 and "ag.record()" in after.picture.subtitle
    assert [c.rows for c in after.picture.cards if c.name in ("add₁", "add₂")] == [[], []]


def test_the_graph_of_a_gradient():
    x = ag.tensor([0.5, 2.0], requires_grad=True)
    with ag.record():
        (slope,) = ag.grad((x.sin() * x).sum(), x, create_graph=True)
        total = slope.sum()
    assert "grad" not in str([rows(c) for c in ag.draw(total).picture.cards if c.kind != "chip"])
    total.backward()
    curvature = [2 * math.cos(t) - t * math.sin(t) for t in (0.5, 2.0)]
    assert list(map(parse, rows(card(ag.draw(total), "x"))["grad (sum)"])) == list(map(printed, curvature))


def test_values_and_tensors_in_one_drawing():
    a, t = ag.Value(2.0), ag.tensor([1.0, 3.0], requires_grad=True)
    with ag.record():
        loss = (t * (a * a)).sum()
    loss.backward()
    drawing = ag.draw(loss)
    assert rows(card(drawing, "a"))["grad (sum)"] == ["16"] and rows(card(drawing, "t"))["grad"] == ["4", "4"]


def test_gradients_of_a_later_pass_are_not_passed_off_as_this_ones():
    w = ag.tensor([1.0, 2.0], requires_grad=True)
    with ag.record():
        h = w * w
        first, second = (h * 3).sum(), (h * 5).sum()
    first.backward(retain_graph=True)
    assert rows(card(ag.draw(first), "h"))["grad"] == ["3", "3"]
    second.backward()
    stale, fresh = ag.draw(first), ag.draw(second)
    assert set(rows(card(stale, "h"))) == set(rows(card(stale, "w"))) == {"value"}
    assert "later backward" in stale.picture.subtitle and "later backward" not in fresh.picture.subtitle
    assert rows(card(fresh, "w"))["grad (sum)"] == ["10", "20"]


def test_a_zeroed_gradient_is_not_put_down_to_another_use():
    a = ag.Value(2.0)
    y = a * 3
    y.backward()
    a.grad = 0
    assert list(rows(card(ag.draw(y), "a"))) == ["value", "from y", "zeroed since", "grad (sum)"]


def test_the_bars_of_a_loop_follow_its_state_and_not_its_running_loss():
    w, states = ag.full((3,), 0.5, requires_grad=True), []
    with ag.record():
        h, loss = ag.ones(3, requires_grad=True), ag.zeros((), requires_grad=True)
        for _ in range(40):
            h = h * w
            loss = loss + h.sum()
            states.append(h)
    loss.backward(retain_graph=True)
    (bars,) = [row for c in ag.draw(loss).picture.cards for row in c.rows if row.bars]
    expected = [ag.grad(loss, states[at], retain_graph=True)[0].norm() for at in (1, -1)]
    assert [parse(end) for end in bars.left[1].text.split(" … ")] == [printed(x) for x in expected]


def test_an_edge_whose_norm_is_unknown_has_no_colour_of_the_scale():
    model = Tower(1)
    loss = model(ag.randn(4, 6)).sum()
    loss.backward()
    assert {link.style for link in ag.draw(loss, model).picture.links} == {"unknown"}
