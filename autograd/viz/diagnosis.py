"""Looking through a graph for what keeps a model from learning."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Iterator
from typing import Any

from autograd.viz import nonfinite, text
from autograd.viz.findings import Finding, Findings
from autograd.viz.graph import Graph, Vertex
from autograd.viz.records import Cut

DEAD = 0.5  # of a ReLU's units
SATURATED = 0.9  # of a sigmoid's or a tanh's outputs
DRIFT = 1000  # how many times smaller or larger the gradient is at the start of a chain than at its end
SHORTEST_CHAIN = 4


def diagnose(root: Any, model: Any = None) -> Findings:
    """What went wrong in the graph behind `root`, as a list of findings. A healthy graph has none.

    Call it after `backward()`, with the forward pass run inside `with ag.record():`. With `model`, it also
    finds the parameters that got no gradient.
    """
    return examine(Graph(root, model))


def examine(graph: Graph) -> Findings:
    """Run every check. After a NaN, the sizes of values and gradients mean nothing."""
    findings = nonfinite.faults(graph)
    if not findings:
        findings = [*_idle_units(graph), *_drift(graph)]
        findings += _zero_gradients(graph) if not findings else ()
    return Findings([*findings, *_missing_gradients(graph)], graph.recorded or graph.scalar)


def _warning(graph: Graph, kind: str, what: str, vertices: list[Vertex], **rest: Any) -> Finding:
    record, marked = vertices[0].record, tuple(vertex.index for vertex in vertices)
    return Finding(kind, what, graph.path_at(record.calls), record.site, marked=marked, **rest)


def _idle_units(graph: Graph) -> Iterator[Finding]:
    """Dead ReLUs and saturated units. The passes of one line, in a loop over time, are judged together."""
    passes = collections.defaultdict(list)
    for vertex in graph.ops:
        # A confident prediction is saturated on purpose, and this loss undoes the flat slope.
        predicts = vertex is graph.root or any("cross_entropy" in use.target.op.name for use in vertex.uses)
        if vertex.record.activity and not (predicts and vertex.op.name == "sigmoid" and graph.models):
            passes[graph.path_at(vertex.record.calls), vertex.record.site, vertex.op, vertex.shape].append(
                vertex
            )
    for vertices in passes.values():
        activities = [vertex.record.activity for vertex in vertices if vertex.record.activity]
        kind, _, among = activities[0]
        idle, name = sum(activity.idle for activity in activities) // len(activities), vertices[0].op.name
        if kind == "dead" and idle >= DEAD * among:
            units = "channels" if len(vertices[0].shape) > 3 else "units"
            yield _warning(
                graph,
                kind,
                f"{idle} of {among} {units} of {name} are dead",
                vertices,
                details=("They are 0 for the whole batch, so no gradient passes through them.",),
                advice="Try a lower learning rate, a smaller bias, normalization before it, or LeakyReLU.",
                mark=f"{idle} of {among} {units} dead",
            )
        elif kind == "saturated" and idle >= SATURATED * among:
            yield _warning(
                graph,
                kind,
                f"{idle / among:.0%} of the outputs of {name} are saturated",
                vertices,
                details=("The slope there is under 1% of its peak.",),
                advice="Try smaller weights, or normalize its input.",
                mark=f"{idle / among:.0%} saturated",
            )


def _weight_of(vertex: Vertex) -> Vertex | None:
    """The leaf that makes an op a layer. One that is only added, or scales a normalization, does not."""
    if len(vertex.operands) > 1 and vertex.op.name != "add" and "norm" not in vertex.op.name:
        for source in (use.source for use in vertex.inputs):
            while source.op is not None and source.op.view:
                source = source.inputs[0].source
            if source.role in ("leaf", "parameter"):
                return source
    return None


def _deepest_chain(graph: Graph) -> tuple[list[Vertex], str]:
    """The time steps, layers or alike ops on the longest path that carries a gradient; and which they are."""
    depth: dict[Vertex, tuple[int, Vertex | None]] = {}
    for vertex in graph.ops:
        if vertex.grad is not None:
            before = max(
                (use.source for use in vertex.inputs if use.source in depth),
                key=lambda v: depth[v][0],
                default=None,
            )
            depth[vertex] = (1 if before is None else depth[before][0] + 1, before)
    path, end = [], graph.root if graph.root in depth else None
    while end is not None:
        path.append(end)
        end = depth[end][1]
    path = [vertex for vertex in reversed(path) if vertex.grad and vertex.grad.norm > 0]
    layers = [vertex for vertex in path if _weight_of(vertex)]
    steps = _commonest(layers, _weight_of)
    if len(steps) >= SHORTEST_CHAIN:
        return steps, "step"
    if len(layers) >= SHORTEST_CHAIN:
        return layers, "layer"
    return _commonest(path, lambda vertex: (vertex.op, vertex.shape)), "op"


def _commonest(vertices: list[Vertex], key: Callable[[Vertex], Any]) -> list[Vertex]:
    alike = collections.defaultdict(list)
    for vertex in vertices:
        alike[key(vertex)].append(vertex)
    return max(alike.values(), key=len, default=[])


def _drift(graph: Graph) -> Iterator[Finding]:
    """A gradient that vanishes or explodes on its way back."""
    chain, noun = _deepest_chain(graph)
    if len(chain) < SHORTEST_CHAIN or not (first := chain[0].grad) or not (last := chain[-1].grad):
        return
    # A norm grows with a tensor's size and an RMS shrinks with it. What both agree on is not a matter of size.
    by_norm = math.log10(first.norm) - math.log10(last.norm)
    by_rms = by_norm - math.log10(first.size / last.size) / 2
    decades = min(by_norm, by_rms, key=abs) if by_norm * by_rms > 0 else 0
    if abs(decades) < math.log10(DRIFT):
        return
    kind, verb, sign = ("vanishing", "shrinks", "÷") if decades < 0 else ("exploding", "grows", "×")
    fold, span = text.factor(10 ** min(abs(by_rms), 300)), text.count(len(chain) - 1, noun)
    advice = {
        "vanishing": "Try skip connections or gates, normalization, ReLU, or larger initial weights.",
        "exploding": "Try smaller initial weights, normalization, or nn.utils.clip_grad_norm_.",
    }
    yield _warning(
        graph,
        kind,
        f"The gradient is {kind}: it {verb} {fold}-fold on its way back over {span}",
        chain,
        details=(f"Its RMS goes from {text.number(last.rms)} at the last to {text.number(first.rms)} here.",),
        advice=advice[kind],
        mark=f"{kind}: {sign}{fold} over {span}",
    )


def _zero_gradients(graph: Graph) -> Iterator[Finding]:
    """The ops where a gradient became 0, if that leaves a leaf with nothing."""
    starved = {leaf for leaf in graph.leaves if leaf.grad and leaf.grad.all_zero}
    if graph.scalar and len(starved) < len(graph.leaves):
        return  # one silent ReLU among others is how such a network works
    beyond: dict[Vertex, Vertex] = {leaf: leaf for leaf in starved}  # for each, a starved leaf behind it
    seen = set()
    for vertex in graph.ops:
        zeros = [
            use
            for use in vertex.inputs
            if use.source in beyond and use.contribution and use.contribution.all_zero
        ]
        if not zeros or vertex.grad is None:
            continue
        leaf = beyond[zeros[0].source]
        if vertex.grad.all_zero:
            beyond[vertex] = leaf
        elif len(vertex.inputs) == 1 or any(use.source.op and not use.source.op.view for use in zeros):
            if (place := (vertex.record.site, vertex.op)) not in seen:
                seen.add(place)
                yield _warning(
                    graph,
                    "zero gradient",
                    f"The gradient becomes 0 in the backward of {vertex.op.name}",
                    [vertex],
                    details=(f"Nothing reaches {leaf.name}, so it cannot learn.",),
                    mark="the gradient becomes 0 here",
                )


def unreached_parameters(graph: Graph) -> dict[str, Any]:
    """By name, the model's parameters that are not in the graph, as a leaf or as a constant."""
    if graph.model is None:
        return {}
    present = {id(graph.owner(vertex)) for vertex in graph.vertices if vertex.role != "op"}
    return {name: p for name, p in graph.model.named_parameters() if id(p) not in present}


def _missing_gradients(graph: Graph) -> Iterator[Finding]:
    missing = {id(p): name for name, p in unreached_parameters(graph).items() if p.requires_grad}
    if graph.root.constant is not None:
        advice = "It was detached or made under no_grad, or nothing that it came from requires grad."
        yield Finding(
            "no gradient",
            f"{graph.root.name} is not in a graph",
            advice=advice,
            marked=(graph.root.index,),
            mark="not in a graph",
            parameters=tuple(missing.values()),
        )
        return

    def finding(names: list[str], why: str, mark: str, **rest: Any) -> Finding:
        what = f"{text.listing(names)} {'get' if len(names) > 1 else 'gets'} no gradient: {why}"
        return Finding("no gradient", what, mark=f"no gradient: {mark}", parameters=tuple(names), **rest)

    cuts: list[tuple[Vertex, Cut]] = [
        (vertex, cut)
        for vertex in graph.vertices
        if vertex.constant and vertex.uses
        for cut in vertex.constant.cuts.values()
    ]
    # An early cut lies behind a later one, and has fewer parameters behind it.
    for vertex, cut in sorted(cuts, key=lambda pair: pair[1].behind.bit_count()) if missing else ():
        if names := [missing.pop(id(p)) for p in cut.parameters() if id(p) in missing]:
            them = "them" if len(names) > 1 else "it"
            how = {"detach": "detach()", "no_grad": "no_grad", ".data": ".data or .numpy()"}.get(cut.how)
            why = f"{how or cut.how + ', which has no derivative,'} cuts {them} off"
            advice = f"If that is meant, freeze {them} with requires_grad_(False)."
            path, marked = graph.path_at(cut.calls), (vertex.index,)
            yield finding(
                names, why, f"cut off by {cut.how}", path=path, site=cut.site, advice=advice, marked=marked
            )

    sites = {id(use.parameter()): use.site for use in graph.root.record.first_uses}
    if names := [name for key, name in missing.items() if key in sites]:
        advice = "Look for a result that is dropped, or that passes through .item(), .numpy() or ag.tensor()."
        site, why = (
            next(sites[key] for key in missing if key in sites),
            f"the result never reaches {graph.root.name}",
        )
        yield finding(names, why, why, site=site, advice=advice)
    if names := [name for key, name in missing.items() if key not in sites]:
        why = f"{graph.root.name} does not use"
        advice = (
            "" if graph.recorded else "With `ag.record()`, this names a detach or no_grad that is the cause."
        )
        yield finding(names, f"{why} {'them' if len(names) > 1 else 'it'}", f"{why} it", advice=advice)
