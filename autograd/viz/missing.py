"""Parameters that get no gradient, and what cuts them off."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from autograd.viz import text
from autograd.viz.findings import Finding, warning
from autograd.viz.graph import Graph, Vertex
from autograd.viz.records import DELIBERATE_CUTS, Cut


def unreached_parameters(graph: Graph) -> dict[str, Any]:
    """By name, the model's parameters that are not in the graph, as a leaf or as a constant."""
    if graph.model is None:
        return {}
    present = {id(vertex.owner) for vertex in graph.vertices if vertex.role != "op"}
    return {name: p for name, p in graph.model.named_parameters() if id(p) not in present}


def missing_gradients(graph: Graph) -> Iterator[Finding]:
    """One finding for each cause."""
    root = graph.root
    missing = {id(p): name for name, p in unreached_parameters(graph).items() if p.requires_grad}
    if root.constant is not None:
        advice = "It was detached or made under no_grad, or nothing that it came from requires grad."
        what = f"{root.name} is not in a graph"
        yield warning(graph, "no gradient", what, [root], mark=what, advice=advice)
        return

    for vertex, cut in _cuts(graph) if missing else ():
        if names := [missing.pop(id(p)) for p in cut.parameters() if id(p) in missing]:
            how = DELIBERATE_CUTS.get(cut.how, f"{cut.how}, which has no derivative,")
            finding = _no_gradient(names, f"{how} cuts {_them(names)} off", f"cut off by {cut.how}")
            advice = f"If that is meant, freeze {_them(names)} with requires_grad_(False)."
            path = graph.path_at(cut.calls)
            yield replace(finding, path=path, site=cut.site, advice=advice, marked=(vertex.index,))

    sites = {id(use.parameter()): use.site for use in root.record.first_uses}
    if used := [key for key in missing if key in sites]:
        why = f"the result never reaches {root.name}"
        advice = "Look for a result that is dropped, or that passes through .item(), .numpy() or ag.tensor()."
        yield replace(
            _no_gradient([missing.pop(key) for key in used], why, why), site=sites[used[0]], advice=advice
        )
    if names := list(missing.values()):
        finding = _no_gradient(
            names, f"{root.name} does not use {_them(names)}", f"{root.name} does not use it"
        )
        advice = "With `ag.record()`, this names a detach or no_grad that is the cause."
        yield finding if graph.recorded else replace(finding, advice=advice)


def _cuts(graph: Graph) -> list[tuple[Vertex, Cut]]:
    """The cuts behind the graph's constants. One behind another has fewer parameters, and so comes first."""
    cuts = [(v, cut) for v in graph.vertices if v.constant and v.uses for cut in v.constant.cuts.values()]
    return sorted(cuts, key=lambda pair: pair[1].behind.bit_count())


def _them(names: list[str]) -> str:
    return "them" if len(names) > 1 else "it"


def _no_gradient(names: list[str], why: str, in_short: str) -> Finding:
    what = f"{text.listing(names)} {'get' if len(names) > 1 else 'gets'} no gradient: {why}"
    return Finding("no gradient", what, mark=f"no gradient: {in_short}", parameters=tuple(names))
