"""Gradients that vanish or explode with depth."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Iterator
from typing import Any

from autograd.core.facts import Role
from autograd.viz import text
from autograd.viz.diagnosis.findings import Finding, warning
from autograd.viz.recording.activity import gives_fractions
from autograd.viz.recording.graph import Graph
from autograd.viz.recording.vertex import Vertex

DRIFT = 1000  # how many times smaller or larger the gradient is at the start of a chain than at its end
# Each layer has its own weights, whose small gradients Adam scales up. Time steps share theirs.
VANISHING_OVER_LAYERS = 100_000
SHORTEST_CHAIN = 4


def _weight_of(vertex: Vertex) -> Vertex | None:
    """The leaf that makes an op a layer. One that is only added, or scales a normalization, does not."""
    if len(vertex.operands) > 1 and vertex.op.facts.role not in (Role.COMBINES, Role.NORMALIZES):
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


def _has_gate(ops: list[Vertex]) -> bool:
    uses = (use for vertex in ops if gives_fractions(vertex.op) for use in vertex.uses)
    return any(use.target.op.facts.role is Role.SCALES for use in uses)


def drift(graph: Graph) -> Iterator[Finding]:
    """A gradient that vanishes or explodes on its way back."""
    chain, noun = _deepest_chain(graph)
    if len(chain) < SHORTEST_CHAIN or not (first := chain[0].grad) or not (last := chain[-1].grad):
        return
    # A norm grows with a tensor's size and an RMS shrinks with it. What both agree on is real.
    by_norm = math.log10(first.norm) - math.log10(last.norm)
    by_rms = by_norm - math.log10(first.size / last.size) / 2
    decades = min(by_norm, by_rms, key=abs) if by_norm * by_rms > 0 else 0
    # A new gate stands half open, so it halves the gradient at each step until it learns what to keep.
    forgets = noun == "step" and decades < 0 and _has_gate(graph.ops[chain[0].index : chain[1].index])
    limit = VANISHING_OVER_LAYERS if noun == "layer" and decades < 0 else DRIFT
    if abs(decades) < math.log10(limit) + forgets * len(chain) * math.log10(2):
        return
    kind, verb, sign = ("vanishing", "shrinks", "÷") if decades < 0 else ("exploding", "grows", "×")
    fold, span = text.factor(10 ** min(abs(by_rms), 300)), text.count(len(chain) - 1, noun)
    advice = {
        "vanishing": "Try skip connections or gates, normalization, ReLU, or larger initial weights.",
        "exploding": "Try smaller initial weights, normalization, or nn.utils.clip_grad_norm_.",
    }
    yield warning(
        graph,
        kind,
        f"The gradient is {kind}: it {verb} {fold}-fold on its way back over {span}",
        chain,
        details=(f"Its RMS goes from {text.number(last.rms)} at the last to {text.number(first.rms)} here.",),
        advice=advice[kind],
        mark=f"{kind}: {sign}{fold} over {span}",
    )
