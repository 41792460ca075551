"""Where plots are drawn. This module loads matplotlib, so the plots import it on first use."""

import io
from typing import Any

from matplotlib.figure import Figure


class Plot(Figure):
    """A figure that needs no pyplot and no display: `savefig` writes it, and Jupyter shows it."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def new_figure(width: float, height: float) -> Plot:
    """An empty figure of this size in inches."""
    return Plot(figsize=(width, height), dpi=100, layout="constrained")


def axes_or_new(ax: Any, width: float, height: float) -> Any:
    """`ax` if one is given, else the axes of a new figure."""
    return new_figure(width, height).add_subplot() if ax is None else ax
