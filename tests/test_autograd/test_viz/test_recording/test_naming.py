import autograd as ag
from autograd.viz.recording.graph import Graph
from tests.test_autograd.test_viz.reading import chips


def test_names_from_containers_and_names_that_repeat():
    w, params = [[ag.Value(2.0), ag.Value(3.0)]], {"b": ag.Value(1.0)}
    y = w[0][0] * w[0][1] + params["b"]
    assert ag.draw(y).picture.title == "y = w[0][0]·w[0][1] + params['b']"
    x = ag.ones(2, requires_grad=True)
    with ag.record():
        h = x * 2
        h = h.exp()
        loss = h.sum()
    loss.backward()
    assert "∂h₂/∂h₁ = h₂" in [chip[0] for chip in chips(ag.draw(loss))]


def test_a_write_through_a_view_does_not_give_the_base_the_views_name():
    w = ag.ones(3, requires_grad=True)
    with ag.record():
        h = w * 2
        tail = h[1:]
        tail *= 3
        loss = h.sum()
    assert {v.shape for v in Graph(loss).ops if v.name.startswith("tail")} == {(2,)}
