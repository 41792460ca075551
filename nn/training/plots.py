"""Pictures of a model and of its training. Each returns a matplotlib figure; `ax=` draws into your own."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import autograd as ag
import nn
from nn.data.collate import as_array
from nn.training.evaluation import evaluating

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Records = Sequence[Mapping[str, float]]
PART_STYLES = {"train": ("C0", ":"), "validation": ("C2", "--"), "test": ("C1", "-")}
MOST_CLASSES_LABELLED = 20


def plot_curves(history: Records | Mapping[str, Records]) -> Figure:
    """Loss, and accuracy if it was measured, by epoch. A dict of histories compares several runs."""
    from matplotlib import ticker

    from autograd.viz.plots.canvas import new_figure

    runs = history if isinstance(history, Mapping) else {"": history}
    if not runs or not all(runs.values()):
        raise ValueError("there are no epochs to plot")
    measured = {name.rpartition("_")[2] for records in runs.values() for record in records for name in record}
    measures = [measure for measure in ("loss", "accuracy") if measure in measured]
    figure = new_figure(4.8 * len(measures), 3.6)
    for ax, measure in zip(figure.subplots(1, len(measures), squeeze=False)[0], measures, strict=True):
        for number, (run, records) in enumerate(runs.items()):
            for part, (colour, dashes) in PART_STYLES.items():
                name = f"{part}_{measure}"
                if measured_in := [record for record in records if name in record]:
                    ax.plot(
                        [record["epoch"] for record in measured_in],
                        [record[name] for record in measured_in],
                        color=colour if len(runs) == 1 else f"C{number}",
                        linestyle="-" if len(runs) == 1 else dashes,
                        marker="." if len(records) <= 40 else "",
                        label=f"{run} {part}".strip(),
                    )
        ax.set(xlabel="epoch", title=measure)
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
        if measure == "accuracy":
            ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
        ax.grid(alpha=0.3)
        add_legend(ax, list(ax.lines))
    return figure


def add_legend(ax: Any, lines: Sequence[Any], **style: Any) -> None:
    """Show each line's label as it is. matplotlib would drop one that starts with _, and typeset $...$."""
    legend = ax.legend(lines, ["line"] * len(lines), **style)
    for text, line in zip(legend.get_texts(), lines, strict=True):
        text.set(text=line.get_label(), parse_math=False)


def plot_decision_regions(
    model: Callable,
    points: Any,
    labels: Any,
    *,
    threshold: float = 0.0,
    resolution: int = 300,
    ax: Any = None,
) -> Figure:
    """The class that `model` gives to each place in the plane, under the labelled `points` (N, 2).

    Of several outputs the largest wins. A single output means the higher of two labels where it exceeds
    `threshold`: 0 suits logits, signs and steps, and 0.5 suits probabilities.
    """
    from matplotlib import colormaps

    from autograd.viz.plots.canvas import axes_or_new

    points, labels = as_array(points), as_array(labels).ravel()
    if points.shape != (len(labels), 2):
        raise ValueError(
            f"decision regions need points (N, 2) and N labels, not {points.shape} and {len(labels)}"
        )
    margins = 0.2 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    xs, ys = np.linspace(points.min(0) - margins, points.max(0) + margins, resolution).T
    grid = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    with evaluating(model):
        scores = as_array(model(ag.tensor(grid, dtype=_dtype(model))))
    scores = scores.reshape(resolution, resolution, -1)
    if scores.shape[2] == 1:
        regions, classes = (scores[..., 0] > threshold).astype(int), (labels > 0).astype(int)
    else:
        regions, classes = scores.argmax(2), labels.astype(int)

    ax, colours = axes_or_new(ax, 4.2, 4), colormaps["tab10"]
    extent = xs[0], xs[-1], ys[0], ys[-1]
    ax.imshow(colours(regions % colours.N), origin="lower", extent=extent, aspect="auto", alpha=0.3)
    size = np.clip(4000 / len(points), 12, 80)
    ax.scatter(*points.T, s=size, color=colours(classes % colours.N), edgecolors="white", linewidths=0.6)
    return ax.figure


def _dtype(model: Callable) -> Any:
    parameters = model.parameters() if isinstance(model, nn.Module) else ()
    return next((parameter.dtype for parameter in parameters), ag.get_default_dtype())


def plot_filters(layer: Any, *, limit: int = 64) -> Figure:
    """The first `limit` filters of a convolution, or of weights (out, in, height, width).

    Filters over three channels are shown in colour, each at full contrast. Otherwise red is positive and
    blue negative, and with several input channels each row is one filter and each column one channel.
    """
    weights = as_array(getattr(layer, "weight", layer))
    if weights.ndim != 4:
        raise ValueError(f"filters have the shape (out, in, height, width), not {weights.shape}")
    if weights.shape[1] == 3:
        # On a common scale, the few large filters of a trained network would leave the others grey.
        reaches = np.abs(weights).max((1, 2, 3), keepdims=True)
        colours = weights / (2 * np.where(reaches > 0, reaches, 1)) + 0.5
        return _plot_tiles(colours[:limit].transpose(0, 2, 3, 1))
    reach = np.abs(weights).max() or 1
    columns = None
    if weights.shape[1] > 1:
        columns = min(weights.shape[1], math.isqrt(limit))
        weights = weights[: limit // columns, :columns]
    tiles = weights.reshape(-1, *weights.shape[2:])[:limit]
    return _plot_tiles(tiles, columns, cmap="RdBu_r", vmin=-reach, vmax=reach)


def plot_feature_maps(model: nn.Module, image: Any, layer: nn.Module | str, *, limit: int = 64) -> Figure:
    """The first `limit` channels that `layer` (a module or its name) puts out for one image (C, H, W)."""
    if isinstance(layer, str):
        layer = model.get_submodule(layer)
    outputs: list[np.ndarray] = []
    hook = layer.register_forward_hook(lambda layer, inputs, output: outputs.append(as_array(output).copy()))
    try:
        with evaluating(model):
            model(ag.tensor(np.array(as_array(image), ndmin=4)))
    finally:
        hook.remove()
    if not outputs or outputs[0].ndim != 4:
        raise ValueError(f"{type(layer).__name__} puts out no feature maps (N, C, H, W) in this model")
    maps = outputs[0][0, :limit]
    return _plot_tiles(maps, vmin=maps.min(), vmax=maps.max())


def _plot_tiles(tiles: np.ndarray, columns: int | None = None, **colouring: Any) -> Figure:
    from autograd.viz.plots.canvas import new_figure

    columns = columns or min(len(tiles), 8)
    rows = math.ceil(len(tiles) / columns)
    figure = new_figure(0.85 * columns + 0.9, 0.85 * rows + 0.1)
    axes = figure.subplots(rows, columns, squeeze=False, subplot_kw={"xticks": [], "yticks": []}).ravel()
    for ax, tile in zip(axes, tiles, strict=False):
        picture = ax.imshow(tile, interpolation="nearest", **colouring)
    for ax in axes[len(tiles) :]:
        ax.set_axis_off()
    if colouring:
        figure.colorbar(picture, ax=axes, aspect=6 * rows)
    return figure


def plot_confusion_matrix(counts: Any, classes: Sequence[str] | None = None, *, ax: Any = None) -> Figure:
    """The counts from `confusion_matrix`, shaded by their share of the true class."""
    from autograd.viz.plots.canvas import axes_or_new

    counts = as_array(counts)
    classes = [str(label) for label in (range(len(counts)) if classes is None else classes)]
    if counts.shape != (len(classes), len(classes)):
        raise ValueError(f"a matrix of shape {counts.shape} does not fit {len(classes)} classes")
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    side = 2 + 0.42 * min(len(classes), MOST_CLASSES_LABELLED)
    ax = axes_or_new(ax, side, side)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    ax.set(
        xlabel="predicted class", ylabel="true class", title=f"accuracy {counts.trace() / counts.sum():.1%}"
    )
    if len(classes) <= MOST_CLASSES_LABELLED:
        slant = (
            {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if max(map(len, classes)) > 3 else {}
        )
        ax.set_xticks(range(len(classes)), classes, parse_math=False, **slant)
        ax.set_yticks(range(len(classes)), classes, parse_math=False)
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            ax.text(column, row, counts[row, column], ha="center", va="center", color=colour, fontsize=8)
    return ax.figure
