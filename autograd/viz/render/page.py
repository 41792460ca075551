"""The interactive page: one HTML file with its pictures, data, script and styles inline.

A page cannot run Graphviz, so it carries many pictures, each with another set of groups open.
"""

from __future__ import annotations

import base64
import gzip
import html
import itertools
import json
import re
import string
from collections.abc import Collection, Iterator
from importlib import resources
from typing import Any

from autograd.core.op import Kind
from autograd.viz import text
from autograd.viz.recording.graph import Graph
from autograd.viz.recording.vertex import Use, Vertex
from autograd.viz.render import layout
from autograd.viz.render.dot import to_dot
from autograd.viz.scene import formulas
from autograd.viz.scene.arrangement import describe
from autograd.viz.scene.cards import Cards
from autograd.viz.scene.folding import BUDGET, Folding, Unit
from autograd.viz.scene.outline import Group, span_of
from autograd.viz.scene.picture import Picture
from autograd.viz.summary import Summary

MOST_CARDS = 1500  # in all the pictures that open or close one group
MOST_COMBINED = 600  # in all those that open several
_OPS_PER_CARD = 60  # each picture passes over the whole graph, and so many ops take as long as a card
_MOST_TRIED = 100  # combinations
MOST_VERTICES = 6000  # to search and step through; a larger graph keeps those that have a card


def write_page(
    cards: Cards, opened: Collection[Group], overview: Picture, title: str | None, timeout: float
) -> str:
    """The page that starts with `overview`, in which `opened` are open."""
    folding, graph = cards.folding, cards.graph
    first = frozenset(opened)
    views = {first: overview}
    for choices, limit in (_singly(folding, first), MOST_CARDS), (_combined(folding, first), MOST_COMBINED):
        for open_groups, units in choices:
            if limit < 0:
                break
            if open_groups not in views:
                views[open_groups] = describe(cards, units, title)
                limit -= _effort(views[open_groups]) + len(graph.ops) // _OPS_PER_CARD
    pictures = list(views.values())
    sources, timelines = zip(*(to_dot(picture, for_page=True) for picture in pictures), strict=True)
    svgs = [_without_links(layout.tidy_svg(svg, "f")) for svg in layout.render(sources, "svg", timeout)]

    group_ids = {group: at for at, group in enumerate(folding.groups)}
    groups = {card.group for picture in pictures for card in picture.cards}.union(*views)
    shown = {index for picture in pictures for card in picture.cards for index in card.vertices}
    kept = (
        graph.vertices if len(graph.vertices) <= MOST_VERTICES else [graph.vertices[i] for i in sorted(shown)]
    )
    data = {
        "views": [
            _view(picture, timeline, group_ids) | {"open": sorted(group_ids[group] for group in open_groups)}
            for (open_groups, picture), timeline in zip(views.items(), timelines, strict=True)
        ],
        "groups": {
            at: {
                "name": group.name or group.type_name,
                "span": [group.span.start, group.span.stop],
                "repeat": group.kind == "repeat",
            }
            for group, at in group_ids.items()
            if group in groups
        },
        "vertices": {vertex.index: _vertex(graph, vertex) for vertex in kept},
        "steps": sorted(
            (vertex.index for vertex in kept if vertex.step), key=lambda i: graph.vertices[i].step
        ),
        "findings": [
            {
                "text": str(f),
                "fault": f.is_fault,
                "vertex": next(iter(f.marked), None),
                "parameters": f.parameters,
            }
            for f in cards.findings
        ],
        "omitted": len(graph.vertices) - len(kept),
    }
    files = resources.files(__package__)
    page = string.Template(files.joinpath("page.html").read_text("utf-8")).substitute(
        title=html.escape(overview.title),
        style=files.joinpath("page.css").read_text("utf-8"),
        script=files.joinpath("page.js").read_text("utf-8"),
        overview=svgs[0],
        others=base64.b64encode(gzip.compress(json.dumps(svgs[1:]).encode(), 6, mtime=0)).decode(),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
    return page.encode(errors="replace").decode()


def _without_links(svg: str) -> str:
    return re.sub(r"</?a\b[^>]*>\n?", "", svg).replace(' xml:space="preserve"', "")


def _effort(picture: Picture) -> int:
    """What a layout costs, in cards. Each link beyond a tree's is a long one, and they cross each other."""
    extra = max(0, len(picture.links) - len(picture.cards))
    return len(picture.cards) + extra**2 // 8


def _singly(folding: Folding, opened: frozenset[Group]) -> Iterator[tuple[frozenset[Group], list[Unit]]]:
    """The overview with one group the other way round, the outermost groups first."""
    # The ops inside a layer come last: a model has many, and they say the least.
    groups = sorted(
        (g for g in folding.groups if g.can_open),
        key=lambda g: (g.is_layer, g not in opened, len(g.lineage())),
    )
    share = MOST_CARDS // max(
        1, sum(not group.is_layer for group in groups) + sum(g.is_layer for g in groups) // 2
    )
    for group in groups:
        changed = opened - {group, *group.descendants()} if group in opened else opened | group.way_in()
        units = folding.units(changed)
        inside = [unit for unit in units if span_of(unit.member).start in group.span]
        budget = max(min(share, 2 * BUDGET), min(folding.cost(inside), 2 * BUDGET) + 4)
        yield changed, folding.trimmed(units, budget, group.span)


def _combined(folding: Folding, opened: frozenset[Group]) -> Iterator[tuple[frozenset[Group], list[Unit]]]:
    """The overview with several blocks open: all of them, all within one module, and each two."""
    blocks = [g for g in folding.groups if g.kind == "module" and not g.is_layer]
    closed = [block for block in blocks if block not in opened]
    within = (
        [block for block in outer.descendants() if block.kind == "module" and not block.is_layer]
        for outer in (folding.top, *blocks)
    )
    for some in itertools.islice(itertools.chain(within, itertools.combinations(closed, 2)), _MOST_TRIED):
        changed = opened.union(*(block.way_in() for block in some))
        if len(changed - opened) > 1 and folding.cost(units := folding.units(changed)) < MOST_COMBINED // 2:
            yield changed, units


def _view(picture: Picture, timelines: Any, group_ids: dict[Group, int]) -> dict[str, Any]:
    cards = {
        card.id: {
            "kind": card.kind,
            "name": card.name,
            "detail": card.detail,
            "vertices": list(card.vertices),
            "span": [card.span.start, card.span.stop],
            "group": group_ids.get(card.group),
            "cluster": card.cluster,
            "parameters": card.parameters,
        }
        for card in picture.cards
    }
    return {
        "cards": cards,
        "links": [
            {"ends": [link.tail, link.head], "step": min(link.steps, default=0)} for link in picture.links
        ],
        "clusters": {cluster.id: group_ids[cluster.group] for cluster in picture.clusters},
        "timelines": timelines,
    }


def _facts(summary: Summary | None) -> list[tuple[str, str]] | None:
    """A summary at full precision."""
    if summary is None:
        return None
    exact = summary.dtype.type if summary.dtype.kind == "f" else float
    if not summary.shape:
        return [("", str(summary.elements))]
    facts, finite = [], summary.size - summary.nans - summary.infs
    if summary.bad:
        left_out = "; the figures below leave them out" * bool(finite)
        facts.append(("not finite", f"{text.damage(summary)}; first at {list(summary.first_bad)}{left_out}"))
    if finite:
        facts += [("least", str(exact(summary.low))), ("greatest", str(exact(summary.high)))]
        figures = {"mean": summary.mean, "norm": summary.norm, "rms": summary.norm / finite**0.5}
        facts += [(name, f"{x:.9g}") for name, x in figures.items()]
    facts.append(("zeros", f"{summary.zeros:,} of {summary.size:,}"))
    if summary.elements is not None and summary.size:
        rows = summary.elements.reshape(-1, summary.shape[-1])
        facts.append(("elements", "\n".join("  ".join(map(str, row)) for row in rows)))
    return facts


def _chain_rule(use: Use) -> str:
    """Such as `x.grad += ∂p/∂x × p.grad = −0.4 × 0.839 = −0.335`."""
    source, target, part, upstream = use.source, use.target, use.contribution, use.target.grad
    start = f"{source.name}.grad += "
    if part is None or upstream is None:
        return start + formulas.rule(use)
    if target.op.kind is Kind.ELEMENTWISE and not target.shape and use.local is not None:
        numbers = f"{text.elements(use.local)} × {text.brief(upstream)} = {text.brief(part)}"
        return f"{start}∂{target.name}/∂{source.name} × {target.name}.grad\n  = {numbers}"
    return f"{start}{formulas.rule(use)}\n{text.brief(upstream)}  →  {text.brief(part)}"


def _vertex(graph: Graph, vertex: Vertex) -> dict[str, Any]:
    record, site = vertex.record, vertex.record.site
    received = [use for use in vertex.uses[:50] if use.contribution]
    return {
        "name": vertex.name,
        "op": formulas.expression(vertex) if vertex.op else vertex.role,
        "path": graph.path_at(record.calls),
        "type": f"{text.shape(vertex.shape)} {vertex.dtype}",
        "value": _facts(vertex.value),
        "grad": _facts(vertex.grad),
        "wanted": vertex.constant is None,
        "place": site and str(site),
        "line": site and site.text,
        "home": vertex.index if vertex.op else next((use.target.index for use in vertex.uses), None),
        "step": vertex.step,
        "complete": vertex.complete_at,
        "received": [
            (u.target.step, u.target.name, text.brief(u.contribution)) for u in received if u.contribution
        ],
        "sends": [
            _chain_rule(use) for use in vertex.inputs[:50] if vertex.step and use.source.constant is None
        ],
    }
