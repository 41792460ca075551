"""What a diagnosis returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from autograd.console import printable
from autograd.viz.recording.graph import Graph
from autograd.viz.recording.source import Site
from autograd.viz.recording.vertex import Vertex


@dataclass(frozen=True, repr=False)
class Finding:
    """One thing that went wrong. It prints as plain sentences.

    Attributes:
        kind: "forward" or "backward" (a NaN or inf was born), "no gradient", "zero gradient", "dead",
            "saturated", "vanishing" or "exploding".
        what: what happened, in a few words.
        path: the path of the module in which it happened, or "".
        site: the source line, if it was recorded. It prints as `file:line`.
        details: further sentences.
        advice: what to try, or "".
    """

    kind: str
    what: str
    path: str = ""
    site: Site | None = None
    details: tuple[str, ...] = ()
    advice: str = ""
    # For a drawing. Vertices are given by index, so that a finding keeps no graph alive.
    mark: str = ""  # what the card says
    product: str = ""
    marked: tuple[int, ...] = ()
    reached: frozenset[int] = field(default_factory=frozenset)
    parameters: tuple[str, ...] = ()

    @property
    def is_fault(self) -> bool:
        """Whether it is a NaN or inf, and not just a warning."""
        return self.kind in ("forward", "backward")

    @property
    def text(self) -> str:
        """All of it, as sentences."""
        where = whereabouts(self.path, self.site)
        product = [f"There, {self.product}."] * bool(self.product)
        return " ".join(
            filter(
                None, [f"{self.what}{where}.", *self.details[:1], *product, *self.details[1:], self.advice]
            )
        )

    def __repr__(self) -> str:
        return printable(self.text)


class Findings(list[Finding]):
    """A list of findings, the gravest first, that prints one to a line."""

    def __init__(self, findings: list[Finding], recorded: bool) -> None:
        super().__init__(findings)
        self.recorded = recorded

    def __repr__(self) -> str:
        if not self:
            return "No findings." + " Most checks need `with ag.record():`." * (not self.recorded)
        return printable("\n".join(f"{'✖' if finding.is_fault else '⚠'} {finding.text}" for finding in self))


def whereabouts(path: str, site: Site | None) -> str:
    """Such as `, in module head, at train.py:12`, and then that line."""
    line = f", at {site}" + f" (`{site.text}`)" * bool(site.text) if site else ""
    return f", in module {path}" * bool(path) + line


def warning(graph: Graph, kind: str, what: str, vertices: list[Vertex], **rest: Any) -> Finding:
    """A finding about some vertices, which gives the module and the line of the first."""
    record, marked = vertices[0].record, tuple(vertex.index for vertex in vertices)
    return Finding(kind, what, graph.path_at(record.calls), record.site, marked=marked, **rest)
