import pytest

import autograd as ag
import nn
from tests.test_autograd.test_viz.reading import Tower, recorded_step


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
