"""Looking through a graph for what keeps a model from learning."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator
from typing import Any

from autograd.core.facts import Role
from autograd.viz.diagnosis import nonfinite
from autograd.viz.diagnosis.drift import drift
from autograd.viz.diagnosis.findings import Finding, Findings, warning
from autograd.viz.diagnosis.missing import missing_gradients
from autograd.viz.recording.activity import gives_fractions
from autograd.viz.recording.graph import Graph
from autograd.viz.recording.vertex import Vertex

DEAD = 0.75  # of a ReLU's units
DEAD_IN_SMALL_BATCH, SMALL_BATCH = 0.85, 64  # among few values, a unit that is only rare looks dead too
SATURATED = 0.9  # of a sigmoid's or a tanh's outputs


def diagnose(root: Any, model: Any = None) -> Findings:
    """What went wrong in the graph behind `root`, as a list of findings. A healthy graph has none.

    Call it after `backward()`, with the forward pass run inside `with ag.record():`. With `model`, it also
    finds the parameters that got no gradient.
    """
    graph = Graph(root, model)
    findings = examine(graph)
    for vertex in graph.vertices:  # these cycles would keep the saved arrays until the next collection
        vertex.inputs = vertex.uses = []
    return findings


def examine(graph: Graph) -> Findings:
    """Run every check. After a NaN, the sizes of values and gradients mean nothing."""
    findings = nonfinite.faults(graph)
    if not findings:
        findings = [*_idle_units(graph), *drift(graph)]
        if not any(finding.kind == "vanishing" for finding in findings):  # that may end in zeros anywhere
            findings += _zero_gradients(graph, {index for finding in findings for index in finding.marked})
    return Findings([*findings, *missing_gradients(graph)], graph.recorded or graph.scalar)


def _is_prediction(graph: Graph, vertex: Vertex) -> bool:
    """Whether it is a model's result or goes into a cross-entropy, with at most a change of shape."""
    while len(vertex.uses) == 1 and vertex.uses[0].target.op.view:
        vertex = vertex.uses[0].target
    if vertex is graph.root:
        return bool(graph.models)
    return any(use.target.op.facts.role is Role.SCORES for use in vertex.uses)


def _too_many_dead(dead: int, units: int, values_each: int) -> bool:
    """Deep in a new network the biases outweigh the signal, so a unit is dead by the toss of a coin.

    Training revives those. What counts is three standard deviations beyond that, or next to no unit left.
    """
    is_most = dead >= units * (DEAD if values_each >= SMALL_BATCH else DEAD_IN_SMALL_BATCH)
    return is_most and (dead >= (units + 3 * math.sqrt(units)) / 2 or units - dead <= 2)


def _idle_units(graph: Graph) -> Iterator[Finding]:
    """Dead ReLUs and saturated units. The passes of one line, in a loop over time, are judged together."""
    passes = collections.defaultdict(list)
    for vertex in graph.ops:
        # A confident prediction is saturated on purpose, and its loss undoes the flat slope.
        if vertex.record.activity and not (gives_fractions(vertex.op) and _is_prediction(graph, vertex)):
            place = graph.path_at(vertex.record.calls), vertex.record.site, vertex.op, vertex.shape
            passes[place].append(vertex)
    for vertices in passes.values():
        activities = [vertex.record.activity for vertex in vertices if vertex.record.activity]
        kind, _, among, units = activities[0]
        idle, name = sum(activity.idle for activity in activities) // len(activities), vertices[0].op.name
        values_each = len(vertices) * math.prod(vertices[0].shape) // among
        if kind == "dead" and _too_many_dead(idle, among, values_each):
            yield warning(
                graph,
                kind,
                f"{idle} of {among} {units} of {name} are dead",
                vertices,
                details=("They are 0 for the whole batch, so no gradient passes through them.",),
                advice="Try a lower learning rate, a smaller bias, normalization before it, or LeakyReLU.",
                mark=f"{idle} of {among} {units} dead",
            )
        elif kind == "saturated" and idle >= SATURATED * among:
            yield warning(
                graph,
                kind,
                f"{idle / among:.0%} of the outputs of {name} are saturated",
                vertices,
                details=("The slope there is under 1% of its peak.",),
                advice="Try smaller weights, or normalize its input.",
                mark=f"{idle / among:.0%} saturated",
            )


def _zero_gradients(graph: Graph, explained: set[int]) -> Iterator[Finding]:
    """The ops where a gradient became 0, if that leaves a leaf with nothing and is not yet `explained`."""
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
            continue
        # A weight whose input happens to be 0, like the first state of an RNN, is no cause for alarm.
        blocks = len(vertex.inputs) == 1 or any(use.source.op and not use.source.op.view for use in zeros)
        if blocks and vertex.index not in explained and (vertex.record.site, vertex.op) not in seen:
            seen.add((vertex.record.site, vertex.op))
            yield warning(
                graph,
                "zero gradient",
                f"The gradient becomes 0 in the backward of {vertex.op.name}",
                [vertex],
                details=(f"Nothing reaches {leaf.name}, so it learns nothing from this step.",),
                mark="the gradient becomes 0 here",
            )
