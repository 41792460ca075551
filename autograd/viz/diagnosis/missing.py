"""Parameters that get no gradient, and what cuts them off."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from autograd.viz import text
from autograd.viz.diagnosis.findings import Finding, warning
from autograd.viz.recording.evidence import DELIBERATE_CUTS, Cut
from autograd.viz.recording.graph import Graph
from autograd.viz.recording.vertex import Vertex


def unreached_parameters(graph: Graph) -> dict[str, Any]:
    """By name, the model's parameters that are not in the graph, as a leaf or as a constant."""
    if graph.model is None:
        return {}
    present = {id(vertex.owner) for vertex in graph.vertices if vertex.role != "op"}
    return {name: p for name, p in graph.model.named_parameters() if id(p) not in present}


def missing_gradients(graph: Graph) -> Iterator[Finding]:
    """One finding for each cause."""
    root = graph.root
    if root.constant is not None:
        yield _outside_any_graph(graph, root.constant.cut)
        return
    wanting = {name: p for name, p in unreached_parameters(graph).items() if p.requires_grad}
    missing = {id(p): name for name, p in wanting.items()}

    for vertex, cut in _cuts(graph) if missing else ():
        if names := [missing.pop(id(p)) for p in cut.parameters() if id(p) in missing]:
            how = DELIBERATE_CUTS.get(cut.how, f"{cut.how}, which has no derivative,")
            finding = _no_gradient(names, f"{how} cuts {_them(names)} off", f"cut off by {cut.how}")
            advice = f"If that is meant, freeze {_them(names)} with requires_grad_(False)."
            path = graph.path_at(cut.calls)
            yield replace(finding, path=path, site=cut.site, advice=advice, marked=(vertex.index,))

    # `weight.data` is no op, so the recording sees only a constant that has the weight's array.
    by_array = {id(p._data): id(p) for p in wanting.values()}
    for vertex in graph.vertices if missing else ():
        array = vertex.constant and vertex.constant.array
        if array and (name := missing.pop(by_array.get(id(array()), 0), None)):
            finding = _no_gradient([name], f"{DELIBERATE_CUTS['.data']} cuts it off", "cut off by .data")
            yield replace(finding, site=next((use.target.record.site for use in vertex.uses), None))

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
        yield replace(finding, site=root.record.site) if graph.recorded else replace(finding, advice=advice)


def _outside_any_graph(graph: Graph, cut: Cut | None) -> Finding:
    what = f"{graph.root.name} is not in a graph"
    finding = warning(graph, "no gradient", what, [graph.root], mark=what)
    if cut is None:
        advice = "It was detached or made under no_grad, or nothing that it came from requires grad."
        return replace(finding, advice=advice)
    what += f": {DELIBERATE_CUTS[cut.how]} cuts it off"
    return replace(finding, what=what, path=graph.path_at(cut.calls), site=cut.site)


def _cuts(graph: Graph) -> list[tuple[Vertex, Cut]]:
    """The cuts behind the graph's constants. One behind another has fewer parameters, and so comes first."""
    cuts = [(v, cut) for v in graph.vertices if v.constant and v.uses for cut in v.constant.cuts.values()]
    return sorted(cuts, key=lambda pair: pair[1].behind.bit_count())


def _them(names: list[str]) -> str:
    return "them" if len(names) > 1 else "it"


def _no_gradient(names: list[str], why: str, in_short: str) -> Finding:
    what = f"{text.listing(names)} {'get' if len(names) > 1 else 'gets'} no gradient: {why}"
    return Finding("no gradient", what, mark=f"no gradient: {in_short}", parameters=tuple(names))
