"""A drawing as plain data: what it says, with no word on how it is laid out or painted."""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from autograd.viz import text


class Cell(NamedTuple):
    """A piece of text in one of the styles of `palette.FONTS`."""

    text: str
    style: str = "label"
    width: int = 0  # at least, in points, so that columns line up
    level: int | None = None  # of the swatch that follows it
    tinted: bool = False
    # What it says from which step of backward on; before the first it is blank. Empty if it never changes.
    timeline: tuple[tuple[int, str], ...] = ()


class Bar(NamedTuple):
    """One bar of a sparkline."""

    height: float  # from 0 to 1
    level: int | None  # None if the gradient there is not finite
    step: int  # of backward, from which on it is known


class Row(NamedTuple):
    """One line of a card."""

    left: Sequence[Cell]
    right: Sequence[Cell] = ()
    port: str = ""  # where a link may end
    ruled: bool = False  # a rule above it
    bars: Sequence[Bar] = ()


@dataclass
class Card:
    """A card, a chip on a link, or a note."""

    kind: str  # "op", "root", "leaf", "constant", "rest", "chip" or "note"
    name: str = ""
    detail: str = ""
    rows: list[Row] = field(default_factory=list)
    state: str = ""  # "origin", "tainted" or ""
    id: str = ""
    cluster: str = ""
    on_spine: bool = False
    vertices: Sequence[int] = ()  # those that it shows
    span: range = range(0)  # the ops that it stands for
    parameters: Sequence[str] = ()  # those that it shows although the graph does not reach them


@dataclass
class Link:
    """A line from an input to what uses it."""

    tail: str
    head: str
    style: str  # a key of `palette.LINES`
    level: int | None = None
    arrow: bool = True  # False for the half between a chip and the card that the gradient comes from
    beside: str = ""  # "before" or "after": the tail stands in the head's row, on that side
    on_spine: bool = False
    length: int = 1  # in rows, at least
    tail_port: str = ""
    head_port: str = ""
    steps: Sequence[int] = ()  # of backward, at which it carries a gradient
    # Only in an atlas, where it is not yet known whether the link is drawn, or how long it is.
    chip: str = ""  # that it runs through
    skip_chip: str = ""  # that it runs through if it passes other cards


class Cluster(NamedTuple):
    """The frame of an open group."""

    id: str
    name: str
    detail: str
    parent: str
    group: Any


@dataclass
class Picture:
    """All of one drawing."""

    title: str
    subtitle: str
    sideways: bool  # left to right, in place of top to bottom
    scale: Scale | None
    cards: list[Card] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    clusters: list[Cluster] = field(default_factory=list)
    notice: str = ""


class Scale:
    """Five steps of gradient norm, evenly spaced in the logarithm and fitted to some norms."""

    def __init__(self, norms: Sequence[float]) -> None:
        # In half decades: 1, 3, 10, 30... The extremes are left out, since one would flatten the rest.
        logs = sorted(2 * math.log10(norm) for norm in norms if 0 < norm < math.inf) or [0.0]
        low, high = logs[len(logs) // 20], logs[-1 - len(logs) // 20]
        stride = max(1, round((high - low) / 5))
        first = round((low + high) / 2 - 1.5 * stride)
        halves = range(first, first + 4 * stride, stride)
        self.bounds = [float(f"{3 if half % 2 else 1}e{half // 2}") for half in halves]

    def level(self, norm: float) -> int:
        """The step that a norm falls in, from 0 to 4."""
        return bisect.bisect(self.bounds, norm)

    def labels(self) -> list[str]:
        """What each step covers."""
        bounds = [text.number(bound) for bound in self.bounds]
        between = [f"{low} – {high}" for low, high in zip(bounds, bounds[1:], strict=False)]
        return [f"< {bounds[0]}", *between, f"≥ {bounds[-1]}"]
