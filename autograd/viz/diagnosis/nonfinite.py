"""Following a NaN or inf from the damage back to the op where it was born.

Only one that does harm is a fault: it reaches the root's value or a leaf's gradient. A mask of −inf does not.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

from autograd.core.facts import Role
from autograd.viz import text
from autograd.viz.diagnosis.findings import Finding
from autograd.viz.recording.blame import Blame, blame_forward, element_at, stand_in_names
from autograd.viz.recording.graph import Graph
from autograd.viz.recording.vertex import Use, Vertex
from autograd.viz.summary import Summary

_MOST = 3  # origins to report
_UNRECORDED = "Run the forward pass inside `with ag.record():` to find the op where it was born."


def is_bad(summary: Summary | None) -> bool:
    """Whether something is known, and has a NaN or inf."""
    return summary is not None and summary.bad


def _reach(starts: Iterable[Vertex], neighbours: Callable[[Vertex], Iterable[Vertex]]) -> list[Vertex]:
    found = set(starts)
    unexplored = list(found)
    while unexplored:
        fresh = set(neighbours(unexplored.pop())) - found
        found |= fresh
        unexplored += fresh
    return sorted(found, key=lambda vertex: (vertex.role == "op", vertex.index))


def _bad_inputs(vertex: Vertex) -> list[Vertex]:
    return [use.source for use in vertex.inputs if is_bad(use.source.value)]


def faults(graph: Graph) -> list[Finding]:
    """Where the NaN or inf in the root, or else in the leaves' gradients, was born."""
    if is_bad(graph.root.value):
        return _distinct(_forward(graph, graph.root, masks_count=True))
    damaged = [leaf for leaf in graph.leaves if is_bad(leaf.grad)]
    tainted = _reach(damaged, lambda vertex: (use.target for use in vertex.uses if is_bad(use.contribution)))
    findings = []
    for vertex in reversed(tainted):
        if not is_bad(vertex.grad):
            # A bad value that the loss never saw can still spoil a gradient.
            findings += _forward(graph, vertex, masks_count=False) or [_backward(graph, vertex)]
        elif not any(is_bad(use.contribution) for use in vertex.uses):
            findings.append(_in_sum(graph, vertex))
        if len(findings) >= 8 * _MOST:
            break
    return _distinct(findings)


def _distinct(findings: list[Finding]) -> list[Finding]:
    """The first of those that one line of a loop made."""
    firsts: dict[object, Finding] = {}
    for finding in findings:
        firsts.setdefault((finding.what, str(finding.site), finding.path), finding)
    return list(firsts.values())[:_MOST]


def _is_mask(vertex: Vertex) -> bool:
    """Whether the vertex holds an inf that the user put there."""
    if vertex.value is None or vertex.value.nans:
        return False
    if vertex.constant is not None:
        roles = {use.target.op.facts.role for use in vertex.uses}
        return vertex.constant.birth is None and roles <= {Role.COMBINES}
    given = (*vertex.operands, *vertex.record.settings.values())
    return any(isinstance(x, float) and math.isinf(x) for x in given)


def _forward(graph: Graph, start: Vertex, masks_count: bool) -> list[Finding]:
    tainted = [vertex for vertex in _reach([start], _bad_inputs) if is_bad(vertex.value)]
    firsts = [vertex for vertex in tainted if not _bad_inputs(vertex)]
    nan_births = list(filter(_makes_nan, tainted))
    origins = [vertex for vertex in firsts if not _is_mask(vertex)] or nan_births or firsts * masks_count
    findings = []
    for origin in origins[: 8 * _MOST]:
        reached = _reach([origin], lambda v: (use.target for use in v.uses if is_bad(use.target.value)))
        finding = born_forward(graph, origin)
        turned = next((vertex for vertex in reached if _makes_nan(vertex) and not has_nan(origin)), None)
        later = [f"It turns into NaN in {turned.op.name}."] if turned else []
        spoils = "It spoils a gradient, though not" if start is not graph.root else "It reaches"
        later += [f"{spoils} {graph.root.name}."] * (origin is not graph.root)
        indices = frozenset(vertex.index for vertex in reached)
        findings.append(replace(finding, details=(*finding.details, *later), reached=indices))
    return findings


def has_nan(vertex: Vertex) -> bool:
    """Whether the value is known, and has a NaN."""
    return vertex.value is not None and vertex.value.nans > 0


def _makes_nan(vertex: Vertex) -> bool:
    return has_nan(vertex) and not any(map(has_nan, _bad_inputs(vertex)))


def born_forward(graph: Graph, vertex: Vertex) -> Finding:
    """The finding for a value that is bad although what it came from is not."""
    value, record, marked = vertex.value, vertex.record, (vertex.index,)
    assert value is not None
    kind, birth = text.badness(value), vertex.constant and vertex.constant.birth
    if birth:
        names = stand_in_names(birth.op)
        cause = birth.blame.cause(birth.op, names, "out")
        what, path = f"{kind} born in {birth.op.name}, before the graph", graph.path_at(birth.calls)
        advice = birth.blame.advice(birth.op, names)
        return Finding("forward", what, path, birth.site, (cause,), advice, marked=marked)
    if vertex.op is None:
        return _came_in(graph, vertex)
    if not record.recorded and not graph.scalar:
        return Finding("forward", f"{kind} in {vertex.name}", advice=_UNRECORDED, marked=marked)
    numbers = [
        x.value.item() if isinstance(x, Vertex) and x.value else x for x in vertex.operands if graph.scalar
    ]
    blame, names = record.blame or blame_forward(vertex.op, numbers, value.item()), vertex.operand_names()
    return Finding(
        "forward",
        f"{kind} born in the forward of {vertex.op.name}",
        graph.path_at(record.calls),
        record.site,
        (blame.cause(vertex.op, names, vertex.name),),
        blame.advice(vertex.op, names),
        marked=marked,
    )


def _came_in(graph: Graph, vertex: Vertex) -> Finding:
    """The finding for a bad leaf or input. A batch that was only sliced or scaled is called by its name."""
    constant, marked = vertex.constant, (vertex.index,)
    is_passed_on = constant and constant.origin and constant.origin.value.bad
    source = graph.constant(constant.origin) if constant and constant.origin and is_passed_on else vertex
    value = source.value
    assert value is not None
    if constant and source is graph.root:
        advice = "It came in with the data or a parameter." if constant.made_by else _UNRECORDED
        return Finding("forward", f"{text.badness(value)} in {source.name}", advice=advice, marked=marked)
    what = f"{text.badness(value)} came in with {source.name}"
    count = f"It has {text.damage(value)}, first at {text.indexed(source.name, value.first_bad)}."
    advice = "Check the data." if constant else "An earlier update may have spoilt it."
    site = next((use.target.record.site for use in vertex.uses), None)
    return Finding("forward", what, "", site, (count,) * bool(value.shape), advice, marked=marked)


def born_backward(graph: Graph, use: Use, blame: Blame) -> Finding:
    """The finding for a contribution that is bad although the gradient that it came from is not."""
    vertex, source, names = use.target, use.source, use.target.operand_names()
    if blame.local is None:
        place = text.indexed(f"{source.name}.grad", blame.place)
        cause = f"Its rule sends {text.number(blame.result)} to {place}."
    else:
        if source.shape == vertex.shape and source.value and source.value.elements is not None:
            # The rule may have saved only the output, and an input says more.
            inputs = {position: x for position, x in blame.operands.items() if position >= 0}
            inputs.setdefault(use.position, element_at(source.value.elements, blame.place))
            blame = blame._replace(operands=inputs)
        cause = blame.cause(vertex.op, names, vertex.name)
    return Finding(
        "backward",
        f"{text.number(abs(blame.result))} born in the backward of {vertex.op.name}",
        graph.path_at(vertex.record.calls),
        vertex.record.site,
        (cause,),
        blame.advice(vertex.op, names),
        product=blame.product(),
        marked=(vertex.index,),
    )


def _backward(graph: Graph, vertex: Vertex) -> Finding:
    use, blame = next(((use, use.blame) for use in vertex.inputs if use.blame), (None, None))
    if use is None or blame is None:
        return _in_sum(graph, next(use.source for use in vertex.inputs if is_bad(use.contribution)))
    return _with_damage(graph, vertex, born_backward(graph, use, blame))


def _in_sum(graph: Graph, vertex: Vertex) -> Finding:
    assert vertex.grad is not None
    what, record = f"{text.badness(vertex.grad)} in the gradient of {vertex.name}", vertex.record
    if not record.recorded and not graph.scalar:
        return Finding("backward", what, advice=_UNRECORDED, marked=(vertex.index,))
    cause = (
        "No contribution has one: their sum overflowed, or it came from a hook or from outside this graph."
    )
    finding = Finding(
        "backward", what, graph.path_at(record.calls), record.site, (cause,), marked=(vertex.index,)
    )
    return _with_damage(graph, vertex, finding)


def _with_damage(graph: Graph, origin: Vertex, finding: Finding) -> Finding:
    reached = _reach(
        [origin], lambda vertex: (use.source for use in vertex.inputs if is_bad(use.contribution))
    )
    names = [vertex.name for vertex in reached if vertex.op is None and vertex is not origin]
    details = (*finding.details, *[f"It reaches the gradient of {text.listing(names)}."] * bool(names))
    return replace(finding, details=details, reached=frozenset(vertex.index for vertex in reached))
