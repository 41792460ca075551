import pytest

import autograd as ag
from tests.test_autograd.test_viz.reading import neuron


@pytest.mark.parametrize(
    ("suffix", "start"),
    [
        (".svg", b"<svg"),
        (".PNG", b"\x89PNG"),
        (".pdf", b"%PDF"),
        (".dot", b"digraph"),
        (".html", b"<!DOCTYPE"),
    ],
)
def test_formats_need_no_graphviz_program(tmp_path, monkeypatch, suffix, start):
    monkeypatch.setenv("PATH", "")
    assert ag.draw(neuron()).save(tmp_path / f"y{suffix}").read_bytes().startswith(start)


def test_no_fill_is_a_gradient_which_graphviz_cannot_paint_on_a_mac():
    assert "Gradient" not in ag.draw(neuron()).svg


def test_an_unknown_format_and_a_timeout_write_nothing(tmp_path):
    with pytest.raises(ValueError, match="must end in .svg"):
        ag.draw(neuron()).save(tmp_path / "y.jpg")
    with pytest.raises(TimeoutError, match="smaller depth="):
        ag.draw(neuron(), timeout=0.001).save(tmp_path / "y.svg")
    assert not list(tmp_path.iterdir())


def test_the_source_is_the_same_each_time_and_jupyter_gets_the_picture():
    drawing = ag.draw(neuron())
    assert drawing.source == ag.draw(neuron()).source
    assert drawing._repr_svg_() == drawing.svg and "DejaVu Sans Mono,monospace" in drawing.svg


@pytest.mark.parametrize(
    "root",
    [
        lambda: ag.Value(1.0),
        lambda: ag.Value(1.0).detach(),
        lambda: ag.ones(2, requires_grad=True),
        lambda: ag.arange(3),
        lambda: ag.ones(0, 3, requires_grad=True) * 2,
    ],
)
def test_the_smallest_graphs(root):
    with ag.record():
        drawing = ag.draw(root())
    assert 'class="node card' in drawing.html
