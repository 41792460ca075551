"""Contour maps of a loss: optimizers' paths over a function of x and y, and a slice through a network's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import autograd as ag
import nn
import nn.functional as F
import optim
from autograd.core.random import numpy_generator
from nn.data.collate import as_array
from nn.training.averages import Loss
from nn.training.evaluation import evaluate
from nn.training.plots import add_legend

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Surface = Callable[[ag.Tensor, ag.Tensor], ag.Tensor]
MakeOptimizer = Callable[[list[ag.Tensor]], optim.Optimizer]


def optimizer_path(
    function: Surface, make_optimizer: MakeOptimizer, start: Sequence[float], steps: int
) -> np.ndarray:
    """The points (steps + 1, 2) that `make_optimizer(parameters)` visits as it minimises `function(x, y)`."""
    point = ag.tensor(start, dtype=ag.float64, requires_grad=True)
    optimizer = make_optimizer([point])

    def closure() -> ag.Tensor:
        optimizer.zero_grad()
        height = function(point[0], point[1])
        height.backward()
        return height

    path = [point.tolist()]
    for _ in range(steps):
        optimizer.step(closure)
        path.append(point.tolist())
    return np.array(path)


def plot_optimizer_paths(
    function: Surface,
    optimizers: Mapping[str, MakeOptimizer],
    start: Sequence[float],
    *,
    steps: int = 100,
    xlim: tuple[float, float] | None = None,
    ylim: tuple[float, float] | None = None,
    ax: Any = None,
) -> Figure:
    """Each named optimizer's path from `start`, over the contours of an elementwise `function(x, y)`.

    The map covers the paths that went downhill, unless `xlim` and `ylim` say otherwise.
    """
    from autograd.viz.plots.canvas import axes_or_new

    paths = {name: optimizer_path(function, make, start, steps) for name, make in optimizers.items()}

    def height(x: Any, y: Any) -> np.ndarray:
        with ag.no_grad():
            return as_array(function(ag.tensor(x, dtype=ag.float64), ag.tensor(y, dtype=ag.float64)))

    shown = np.concatenate(
        [[start], *(path for path in paths.values() if height(*path[-1]) <= height(*start))]
    )
    margin = 0.15 * (np.ptp(shown, axis=0).max() or 10)
    around = np.stack([shown.min(0) - margin, shown.max(0) + margin], axis=1)
    xlim, ylim = xlim or tuple(around[0]), ylim or tuple(around[1])
    xs, ys = np.meshgrid(np.linspace(*xlim, 200), np.linspace(*ylim, 200))
    heights = np.ma.masked_invalid(height(xs, ys))

    ax = axes_or_new(ax, 6.4, 4.6)
    # Levels at quantiles show a valley's floor as well as its walls.
    levels = np.unique(np.quantile(heights.compressed(), np.linspace(0, 1, 22) ** 2))
    if len(levels) > 1:
        ax.contourf(xs, ys, heights, levels, colors=[str(grey) for grey in np.linspace(0.72, 1, len(levels))])
        ax.contour(xs, ys, heights, levels, colors="0.55", linewidths=0.4, linestyles="solid")
    lines = []
    for name, path in paths.items():
        (line,) = ax.plot(*path.clip(-1e12, 1e12).T, ".-", markersize=3, linewidth=1.2, label=name)
        lines.append(line)
        ax.plot(*path[-1].clip(-1e12, 1e12), "o", color=line.get_color(), markeredgecolor="black")
    ax.plot(*start, "k*", markersize=11)
    ax.set(xlim=xlim, ylim=ylim, xlabel="x", ylabel="y")
    add_legend(ax, lines, fontsize="small")
    return ax.figure


class Landscape(NamedTuple):
    """`losses[i, j]` is the loss `offsets[j]` along one direction and `offsets[i]` along the other."""

    offsets: np.ndarray
    losses: np.ndarray


def loss_landscape(
    model: nn.Module,
    batches: Iterable,
    loss: Loss = F.cross_entropy,
    *,
    span: float = 1.0,
    resolution: int = 15,
    generator: ag.Generator | None = None,
) -> Landscape:
    """The loss on a plane through the model's weights, along two random, filter-normalised directions.

    This is the method of Li et al. (2018), "Visualizing the Loss Landscape of Neural Nets". It evaluates
    `batches` `resolution`² times, so give it few. The model is left as it was.
    """
    batches, rng = list(batches), numpy_generator(generator)
    # Biases and the scales of normalisation layers stay where they are.
    weights = [parameter for parameter in model.parameters() if parameter.ndim > 1]
    centres = [as_array(weight).copy() for weight in weights]
    directions = [(_direction(centre, rng), _direction(centre, rng)) for centre in centres]

    def move_to(x: float, y: float) -> None:
        with ag.no_grad():
            for weight, centre, (across, up) in zip(weights, centres, directions, strict=True):
                weight.copy_(centre + x * across + y * up)

    offsets, losses = np.linspace(-span, span, resolution), np.empty((resolution, resolution))
    try:
        for row, column in np.ndindex(losses.shape):
            move_to(float(offsets[column]), float(offsets[row]))
            losses[row, column] = evaluate(model, batches, loss)["loss"]
    finally:
        move_to(0, 0)
    return Landscape(offsets, losses)


def _direction(weight: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random direction in which each filter is as long as it is in `weight`."""
    filters = weight.reshape(len(weight), -1)
    noise = rng.standard_normal(filters.shape)
    noise *= np.linalg.norm(filters, axis=1, keepdims=True) / np.linalg.norm(noise, axis=1, keepdims=True)
    return noise.reshape(weight.shape).astype(weight.dtype)


def plot_loss_landscape(landscape: Landscape, *, ax: Any = None) -> Figure:
    """The contours of a `loss_landscape`, on a log scale if it is positive. The model is at the star."""
    from matplotlib import colors

    from autograd.viz.plots.canvas import axes_or_new

    offsets, losses = landscape.offsets, np.ma.masked_invalid(landscape.losses)
    low, high = losses.min(), losses.max()
    if not low < high:
        raise ValueError("the landscape is flat, or nowhere finite: it has no contours")
    levels = (np.geomspace if low > 0 else np.linspace)(low, high, 20)
    ax = axes_or_new(ax, 5, 4)
    filled = ax.contourf(offsets, offsets, losses, levels, norm=colors.LogNorm() if low > 0 else None)
    ax.contour(offsets, offsets, losses, levels, colors="white", linewidths=0.3, alpha=0.6)
    ax.figure.colorbar(filled, ax=ax, label="loss", format="%.3g", ticks=levels[::3]).minorticks_off()
    ax.plot(0, 0, "w*", markersize=10)
    ax.set(xlabel="first direction", ylabel="second direction", aspect="equal")
    return ax.figure
