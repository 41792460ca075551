"""The page as one HTML file, with its data, script and styles inline."""

from __future__ import annotations

import base64
import gzip
import html
import json
import string
from importlib import resources
from typing import TYPE_CHECKING, Any

from autograd.viz.diagnosis.missing import unreached_parameters
from autograd.viz.palette import Line, Look
from autograd.viz.render import legend
from autograd.viz.render.dot import line_of
from autograd.viz.render.page import details
from autograd.viz.render.page.styles import palette_css, themed
from autograd.viz.scene.atlas import Atlas
from autograd.viz.scene.picture import Card, Link, Picture

if TYPE_CHECKING:
    from autograd.viz.scene.program import ProgramSheet

# They are joined into one script, and each uses the names of those before it.
_SCRIPTS = "atlas.js", "layout.js", "camera.js", "picture.js", "panel.js", "search.js", "controls.js"


def write_page(atlas: Atlas, svg: str) -> str:
    """The page of a graph. A browser without JavaScript shows `svg`."""
    return _page(atlas.picture, _data(atlas), svg)


def write_program_page(sheet: ProgramSheet, svg: str) -> str:
    """The page of a compiled program, whose vertices are its kernels."""
    picture, parts = sheet.atlas(), [sheet.top, *sheet.top.descendants()]
    data = _picture(picture, {}) | {
        "byModule": False,
        "isProgram": True,
        "members": {part.id: [x.id for x in part.members] for part in parts if part.members or not part.id},
        "opened": [part.id for part in sheet.opened],
        "vertices": {index: sheet.details(index) for index in range(len(sheet.kernels))},
        **{key: [] for key in ("loose", "steps", "findings")},
    }
    return _page(picture, data, svg)


def _page(picture: Picture, contents: dict[str, Any], svg: str) -> str:

    def read(name: str) -> str:
        return resources.files(__package__).joinpath(name).read_text("utf-8")

    data = json.dumps(contents, separators=(",", ":")).encode()
    page = string.Template(read("page.html")).substitute(
        title=html.escape(picture.title),
        subtitle=html.escape(picture.subtitle),
        style=palette_css() + read("page.css"),
        script="\n".join(map(read, _SCRIPTS)),
        svg=svg,
        data=base64.b64encode(gzip.compress(data, 6, mtime=0)).decode(),
    )
    return page.encode(errors="replace").decode()


def _data(atlas: Atlas) -> dict[str, Any]:
    picture, graph, findings = atlas.picture, atlas.graph, atlas.writer.findings
    kept = graph.vertices
    if not atlas.is_whole:
        shown = {index for card in picture.cards for index in card.vertices}
        kept = [vertex for vertex in kept if vertex.index in shown]
    vertices = {vertex.index: details.of_vertex(graph, vertex) for vertex in kept}

    # A parameter that the graph does not reach has no vertex, and gets a number past theirs.
    unreached = unreached_parameters(graph)
    numbers = {name: index for index, name in enumerate(unreached, len(graph.vertices))}
    causes = {name: finding for finding in findings for name in finding.parameters}
    vertices |= {
        numbers[name]: details.of_unreached(name, p, causes.get(name)) for name, p in unreached.items()
    }

    return _picture(picture, numbers) | {
        "byModule": atlas.folding.by_module,
        "members": atlas.members,
        "opened": atlas.opened,
        "loose": atlas.loose,
        "vertices": vertices,
        "steps": [vertex.index for vertex in graph.steps if vertex.index in vertices],
        "findings": [
            {"text": f.text, "fault": f.is_fault, "vertex": [*map(numbers.get, f.parameters), *f.marked][0]}
            for f in findings
        ],
        "omitted": len(graph.vertices) - len(kept),
    }


def _picture(picture: Picture, numbers: dict[str, int]) -> dict[str, Any]:
    return {
        "sideways": picture.sideways,
        "cards": {card.id: _card(card, numbers) for card in picture.cards},
        "links": list(map(_link, picture.links)),
        "frames": {
            frame.id: {"name": frame.name, "detail": frame.detail, "kind": frame.group.kind}
            for frame in picture.clusters
        },
        "legend": [(_sample(x), words) for x, words in legend.of_cards(picture) + legend.of_links(picture)],
    }


def _card(card: Card, numbers: dict[str, int]) -> dict[str, Any]:
    return {
        "kind": card.kind,
        "state": card.state,
        "name": card.name,
        "detail": card.detail,
        "rows": card.rows,
        "vertices": [*card.vertices, *map(numbers.get, card.parameters)],
        "span": (card.span.start, card.span.stop),
    }


def _link(link: Link) -> dict[str, Any]:
    return {
        "tail": link.tail,
        "head": link.head,
        "line": _sample(line_of(link)),
        "beside": link.beside,
        "chip": link.chip,
        "skipChip": link.skip_chip,
        "port": link.tail_port,
        "bar": link.style == "cut",
        "step": min(link.steps, default=0),
    }


def _sample(sample: Look | Line | None) -> dict[str, Any] | None:
    if isinstance(sample, Line):
        return {
            "colour": themed(sample.colour),
            "width": sample.width,
            "dashes": sample.dashes,
            "arrow": sample.arrow,
        }
    return sample and {"band": themed(sample.band), "edge": themed(sample.border)}
