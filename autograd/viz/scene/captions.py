"""A drawing's title and subtitle. A fault takes over both."""

from __future__ import annotations

import math

from autograd.viz import text
from autograd.viz.diagnosis.findings import Finding
from autograd.viz.recording.graph import Graph
from autograd.viz.scene import formulas
from autograd.viz.scene.cards import Cards


def captions(cards: Cards) -> tuple[str, str]:
    """The title and the subtitle."""
    if fault := next((finding for finding in cards.findings if finding.is_fault), None):
        return text.shorten(fault.what, 80), _about_fault(cards.graph, fault)
    return text.shorten(_title(cards), 80), _subtitle(cards)


def _about_fault(graph: Graph, fault: Finding) -> str:
    clean = graph.recorded and not any(vertex.value and vertex.value.bad for vertex in graph.vertices)
    spread = len(fault.reached) > 1 and "the dashed path shows where it travels"
    return (
        text.join(text.DOT, fault.path, fault.site, clean and "every forward value is finite", spread)
        or fault.advice
    )


def _title(cards: Cards) -> str:
    graph, root = cards.graph, cards.graph.root
    if cards.by_module:
        return text.listing([type(model).__name__ for model in graph.models])
    is_simple = graph.scalar or (graph.recorded and len(graph.ops) <= 5)
    formula = formulas.whole_formula(graph.ops) if is_simple else None
    if formula is None or not all(leaf.named for leaf in graph.leaves):
        return f"The graph of {root.name}"
    return f"{root.name} = {formula}" if root.named else formula


def _subtitle(cards: Cards) -> str:
    graph, root = cards.graph, cards.graph.root
    facts = []
    if cards.by_module:
        size = sum(math.prod(parameter.shape) for model in graph.models for parameter in model.parameters())
        facts += [text.count(size, "parameter"), cards.dtype.name]
        if root.value and not root.shape:
            facts.append(f"{text.shorten(root.name)} {text.number(root.value.item())}")
    elif not graph.scalar:
        facts += [text.count(len(graph.ops), "op"), cards.dtype.name]

    flow = "arrows carry the gradient back" if graph.passed else "backward has not run"
    if graph.recorded or graph.scalar or not graph.ops:
        facts.append(f"computed {'left to right' if graph.scalar else 'top to bottom'}; {flow}")
    else:
        facts += [flow, "ag.record() adds the other values and gradients, and the modules"]

    if graph.overwritten:
        facts.append("a later backward pass overwrote the gradients that are missing")
    shared = [vertex for vertex in graph.vertices if len(vertex.uses) > 1 and vertex.grad]
    if graph.scalar and len(shared) == 1:
        times = "twice" if len(shared[0].uses) == 2 else f"{len(shared[0].uses):,} times"
        facts.append(f"{text.shorten(shared[0].name)} is used {times}, so its contributions add")
    if cards.findings:
        facts.append(f"⚠ {text.count(len(cards.findings), 'warning')}")
    return text.DOT.join(facts)
