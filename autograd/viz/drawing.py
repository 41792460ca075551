"""`draw`, and the drawing that it returns."""

from __future__ import annotations

import functools
import html
import operator
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from autograd.compiler import Compiled
from autograd.console import printable
from autograd.serialization import replacing
from autograd.viz.diagnosis.checks import examine
from autograd.viz.diagnosis.findings import Findings
from autograd.viz.recording.graph import Graph
from autograd.viz.render import layout
from autograd.viz.render.dot import to_dot
from autograd.viz.render.page.document import write_page, write_program_page
from autograd.viz.scene.arrangement import describe
from autograd.viz.scene.atlas import Atlas
from autograd.viz.scene.cards import Cards
from autograd.viz.scene.folding import BUDGET, MOST_CARDS, Folding

FORMATS = (".svg", ".png", ".pdf", ".dot", ".gv", ".html")
_DPI, _LONGEST_SIDE = 120, 16_000  # pixels


def draw(
    root: Any,
    model: Any = None,
    depth: int | None = None,
    expand: Iterable[str] = (),
    *,
    title: str | None = None,
    timeout: float = 30,
) -> Drawing:
    """Draw the graph behind a `Value` or a tensor, before or after `backward()`, or a compiled program.

    Args:
        root: where the graph ends, usually the loss. Compute it inside `with ag.record():` to see the most.
            Or what `ag.compile` gave, after a call: then the cards are its latest program's kernels.
        model: the `nn.Module` that names the parameters and the modules.
        depth: how many levels of modules to show. By default, as many as give about 60 cards.
        expand: the paths of modules to open as well, such as "layer1.0".
        title: in place of the formula or the model's name.
        timeout: the seconds that Graphviz may take over the layout.
    """
    if depth is not None and operator.index(depth) < 0:
        raise ValueError(f"depth must be 0 or more, not {depth}")
    if isinstance(compiled := getattr(root, "__compiled__", getattr(root, "__func__", root)), Compiled):
        if model is not None or expand:
            raise ValueError("a compiled program has kernels and no modules: leave out model= and expand=")
        return ProgramDrawing(compiled, depth, title, timeout)
    return Drawing(
        Graph(root, model), depth, [expand] if isinstance(expand, str) else list(expand), title, timeout
    )


class Drawing:
    """A graph as it was when `draw` was called. In Jupyter it shows itself.

    Attributes:
        findings: what `diagnose` would return.
        picture: the cards and links, as plain data.
    """

    def __init__(
        self, graph: Graph, depth: int | None, expand: list[str], title: str | None, timeout: float
    ) -> None:
        self.findings, self.timeout, self._title = examine(graph), timeout, title
        folding = Folding(graph, self.findings, depth)
        budget = MOST_CARDS if depth is not None or expand else BUDGET + BUDGET // 4
        self._units = folding.trimmed(folding.units(folding.choose(depth, expand)), budget)
        self._cards = Cards(folding, self.findings, self._units)
        self.picture = describe(self._cards, self._units, title)

    def __repr__(self) -> str:
        return printable(f"<Drawing {self.picture.title!r}: save it as .svg, .png, .pdf, .dot or .html>")

    @functools.cached_property
    def source(self) -> str:
        """The drawing in Graphviz's DOT language. It needs no layout."""
        return to_dot(self.picture)

    @functools.cached_property
    def svg(self) -> str:
        """The drawing as SVG."""
        return layout.tidy_svg(layout.render(self.source, "svg", self.timeout))

    @functools.cached_property
    def html(self) -> str:
        """The interactive page, as one file that needs no network."""
        return write_page(Atlas(self._cards, self._units, self._title), self.svg)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the drawing in the format that the name ends in: .svg, .png, .pdf, .dot or .html."""
        path = Path(path)
        suffix = path.suffix.lower()
        if suffix not in FORMATS:
            raise ValueError(
                f"cannot save a drawing as {path.name!r}: the name must end in {', '.join(FORMATS)}"
            )
        if suffix in (".png", ".pdf"):
            inches = _LONGEST_SIDE / _DPI
            size = f'{{\n\tdpi={_DPI} size="{inches:.0f},{inches:.0f}"' if suffix == ".png" else "{"
            content = layout.render(self.source.replace("{", size, 1), suffix[1:], self.timeout)
        else:
            content = getattr(self, {".svg": "svg", ".html": "html"}.get(suffix, "source")).encode()
        with replacing(path) as draft:
            draft.write_bytes(content)
        return path

    def interactive(self, height: int = 640) -> _Frame:
        """The interactive page, to show in a Jupyter cell."""
        return _Frame(self.html, height)

    def _repr_svg_(self) -> str:
        return self.svg


class ProgramDrawing(Drawing):
    """A compiled function's latest program."""

    def __init__(self, compiled: Compiled, depth: int | None, title: str | None, timeout: float) -> None:
        from autograd.viz.scene.program import ProgramSheet  # which loads LLVM

        self.findings, self.timeout = Findings([], recorded=True), timeout
        self._sheet = ProgramSheet(compiled.listings(), depth, title)
        self.picture = self._sheet.picture()

    @functools.cached_property
    def html(self) -> str:
        """The interactive page, as one file that needs no network."""
        return write_program_page(self._sheet, self.svg)


class _Frame:
    def __init__(self, page: str, height: int) -> None:
        self.page, self.height = page, height

    def _repr_html_(self) -> str:
        style = f"width: 100%; height: {self.height:d}px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.page)}"></iframe>'
