"""The size of each layer's gradient over the course of training."""

from __future__ import annotations

import math
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd.viz import palette, text
from autograd.viz.summary import joined, summarize

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LABELS = 24


class GradientHistory:
    """Collects the RMS gradient of each layer's parameters: call `update()` after each `backward()`.

    Attributes:
        rms: by layer, in the model's order, a number for each update; NaN if it had no finite gradient.
    """

    def __init__(self, model: Any) -> None:
        self._layers: dict[str, list[Any]] = {}
        for name, parameter in model.named_parameters():
            self._layers.setdefault(name.rpartition(".")[0] or name, []).append(parameter)
        self.rms: dict[str, list[float]] = {layer: [] for layer in self._layers}

    def update(self) -> None:
        """Note the gradients as they are now. It needs no recording."""
        for layer, parameters in self._layers.items():
            grads = [summarize(parameter.grad) for parameter in parameters if parameter.grad is not None]
            whole = joined(grads) if grads else None
            self.rms[layer].append(math.nan if whole is None or whole.bad else whole.rms)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """A map of layer against step, and the first and last step's profiles. `path` also saves it."""
        from matplotlib.colors import LinearSegmentedColormap, LogNorm

        from autograd.viz.plots.canvas import new_figure

        table = np.array(list(self.rms.values()))
        if not (table > 0).any():
            raise ValueError(
                "there is no gradient to plot: call update() after backward(), and before zero_grad()"
            )
        figure = new_figure(9, min(7, 2.2 + 0.2 * len(table)))
        over_time, profile = figure.subplots(1, 2, sharey=True, width_ratios=(5, 2))
        colours = LinearSegmentedColormap.from_list("norm", [palette.CHIP, *palette.RAMP]).with_extremes(
            bad=palette.TINT
        )
        image = over_time.imshow(table, cmap=colours, norm=LogNorm(), aspect="auto", interpolation="nearest")
        over_time.set(xlabel="step", title="Gradient size by layer")
        stride = -(-len(table) // _MOST_LABELS)
        names = [text.shorten(name, 32) for name in self.rms]
        over_time.set_yticks(range(0, len(table), stride), names[::stride], parse_math=False)
        figure.colorbar(
            image,
            ax=over_time,
            label="RMS gradient" + "\n(pink: 0, none or not finite)" * (not (table > 0).all()),
        )

        shown = np.where(table > 0, table, np.nan)
        profile.plot(shown[:, 0], range(len(table)), ".-", color=palette.RAMP[1], label="first step")
        profile.plot(shown[:, -1], range(len(table)), ".-", color=palette.RAMP[4], label="last step")
        profile.set(xscale="log", xlabel="RMS gradient")
        low, high = np.log10(profile.get_xlim())
        profile.set_xlim(10 ** np.floor(low), 10 ** np.ceil(high))  # so that at least two ticks have labels
        profile.xaxis.set_minor_formatter("")
        profile.legend(frameon=False)
        profile.spines[["top", "right"]].set_visible(False)
        if path is not None:
            figure.savefig(path, dpi=110)
        return figure
