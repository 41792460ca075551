import io

import numpy as np
import pytest
from matplotlib import colormaps

import autograd as ag
import nn
import optim
from nn import training


def test_curves_show_every_measure():
    history = [{"epoch": n, "train_loss": 1 / n, "test_loss": 2 / n, "test_accuracy": n / 4} for n in (1, 2)]
    figure = training.plot_curves(history)
    assert [[list(line.get_ydata()) for line in ax.lines] for ax in figure.axes] == [
        [[1, 0.5], [2, 1]],
        [[0.25, 0.5]],
    ]
    assert figure._repr_png_().startswith(b"\x89PNG")
    both = training.plot_curves({"a": history, "b": history})
    assert [line.get_label() for line in both.axes[1].lines] == ["a test", "b test"]


@pytest.mark.parametrize("model", [lambda points: points[:, 1] - points[:, 0], nn.Identity()])
def test_decision_regions_have_the_colours_of_their_points(model):
    (ax,) = training.plot_decision_regions(model, [[1, 0], [0, 1]], [0, 1], resolution=10).axes
    regions = ax.images[0].get_array()
    assert [tuple(regions[0, -1]), tuple(regions[-1, 0])] == [colormaps["tab10"](0), colormaps["tab10"](1)]
    assert np.array_equal(ax.collections[0].get_facecolors(), [regions[0, -1], regions[-1, 0]])


def test_optimizer_paths_follow_the_gradient_and_survive_a_runaway():
    optimizers = {"slow": lambda p: optim.SGD(p, lr=0.25), "runaway": lambda p: optim.SGD(p, lr=1e200)}
    figure = training.plot_optimizer_paths(lambda x, y: x * x + y * y / 2, optimizers, (4, 4), steps=2)
    assert figure.axes[0].lines[0].get_xydata().tolist() == [[4, 4], [2, 3], [1, 2.25]]
    assert max(figure.axes[0].get_xlim()) < 5
    figure.savefig(io.BytesIO())


def test_the_landscape_is_filter_normalised_and_leaves_the_model_alone():
    model = nn.Linear(3, 2).double()
    before = model.weight.tolist()
    batches = [(ag.eye(3).double(), model(ag.eye(3).double()).detach())]
    for row in range(2):  # this loss is the squared distance that one filter has moved
        landscape = training.loss_landscape(
            model, batches, lambda out, was, row=row: ((out - was)[:, row] ** 2).sum(), span=2, resolution=3
        )
        length = np.sum(np.square(before[row]))
        assert landscape.losses[1] == pytest.approx([4 * length, 0, 4 * length])
        assert landscape.losses[:, 1] == pytest.approx([4 * length, 0, 4 * length])
    assert model.weight.tolist() == before
    assert training.plot_loss_landscape(landscape).axes[1].get_ylabel() == "loss"


def tiles(figure):
    return np.array([ax.images[0].get_array() for ax in figure.axes if ax.images])


def test_filters_and_feature_maps():
    model, image = nn.Sequential(nn.Conv2d(1, 3, 2), nn.ReLU(inplace=True), nn.Flatten()), ag.randn(1, 4, 4)
    assert np.array_equal(tiles(training.plot_filters(model[0])), model[0].weight.detach().numpy()[:, 0])
    assert tiles(training.plot_filters(ag.randn(5, 3, 2, 2), limit=2)).shape == (2, 2, 2, 3)
    assert tiles(training.plot_filters(ag.randn(5, 4, 2, 2), limit=4)).shape == (4, 2, 2)
    expected = model[0](image[None]).detach().numpy()[0]
    assert np.array_equal(tiles(training.plot_feature_maps(model, image, "0")), expected)
    with pytest.raises(ValueError, match="Flatten puts out no feature maps"):
        training.plot_feature_maps(model, image, model[2])


def test_a_large_colour_filter_does_not_wash_out_the_others():
    pattern = np.linspace(-1, 1, 12).reshape(3, 2, 2)
    small, large, dead = tiles(training.plot_filters(np.stack([pattern, 100 * pattern, 0 * pattern])))
    assert small == pytest.approx(large) and (small.min(), small.max()) == (0, 1)
    assert (dead == 0.5).all()


def test_confusion_matrix_keeps_names_as_text():
    figure = training.plot_confusion_matrix([[3, 1], [0, 4]], ["$5_$", "other"])
    assert [(text.get_position(), text.get_text()) for text in figure.axes[0].texts][1] == ((1, 0), "1")
    assert figure.axes[0].get_title() == "accuracy 87.5%"
    figure.savefig(io.BytesIO())


def test_legends_show_names_as_they_are():
    names, history = ["_base", "$5_$", "_nolegend_"], [{"epoch": 1, "train_loss": 1}]
    curves = training.plot_curves(dict.fromkeys(names, history))
    paths = training.plot_optimizer_paths(
        lambda x, y: x * y, dict.fromkeys(names, optim.SGD), (1, 1), steps=1
    )
    for figure, ending in (curves, " train"), (paths, ""):
        assert [text.get_text() for text in figure.axes[0].get_legend().texts] == [
            name + ending for name in names
        ]
        figure.savefig(io.BytesIO())


def test_curves_show_a_measure_that_a_resumed_run_added():
    history = [{"epoch": 1, "train_loss": 1}, {"epoch": 2, "train_loss": 1, "test_accuracy": 0.5}]
    assert training.plot_curves(history).axes[1].lines[0].get_xydata().tolist() == [[2, 0.5]]
