"""What the page's panel says about a vertex or a parameter."""

from __future__ import annotations

from typing import Any

from autograd.core.op import Kind
from autograd.viz import text
from autograd.viz.diagnosis.findings import Finding, whereabouts
from autograd.viz.recording.evidence import DELIBERATE_CUTS
from autograd.viz.recording.graph import Graph
from autograd.viz.recording.recorder import is_parameter
from autograd.viz.recording.source import Site
from autograd.viz.recording.vertex import Use, Vertex
from autograd.viz.scene import formulas
from autograd.viz.summary import Summary, summarize

_MOST_EDGES = 50  # of one vertex, in each direction
_FROZEN = "it is frozen, with requires_grad=False"


def of_vertex(graph: Graph, vertex: Vertex) -> dict[str, Any]:
    """The vertex as JSON. A leaf's source is the line that first uses it."""
    home = vertex if vertex.op else next((use.target for use in vertex.uses), None)
    record = (home or vertex).record
    received = [(use.target, use.contribution) for use in vertex.uses[:_MOST_EDGES] if use.contribution]
    sent = [use for use in vertex.inputs[:_MOST_EDGES] if vertex.step and use.source.constant is None]
    return {
        "name": vertex.name,
        "op": formulas.expression(vertex) if vertex.op else vertex.role,
        "path": graph.path_at(vertex.record.calls),
        "type": f"{text.shape(vertex.shape)} {vertex.dtype}",
        "value": _figures(vertex.value),
        "grad": _figures(vertex.grad),
        "absent": "" if vertex.grad else f"No gradient: {_why_no_gradient(graph, vertex)}.",
        "sources": _sources(record.block_site, record.site),
        "home": home and home.index,
        "step": vertex.step,
        "complete": vertex.complete_at,
        "received": [(target.step, target.name, text.brief(part)) for target, part in received],
        "sends": list(map(_chain_rule, sent)),
    }


def of_unreached(name: str, parameter: Any, cause: Finding | None) -> dict[str, Any]:
    """A parameter that is not in the graph, in the same form."""
    return {
        "name": name,
        "op": "parameter",
        "path": "",
        "type": f"{text.shape(parameter.shape)} {parameter._data.dtype}",
        "value": _figures(summarize(parameter)),
        "grad": None,
        "absent": str(
            cause or f"No gradient: {'it is not in the graph' if parameter.requires_grad else _FROZEN}."
        ),
        "sources": [],
        "home": None,
        "received": [],
        "sends": [],
    }


def _sources(*sites: Site | None) -> list[tuple[str, str]]:
    return [(str(site), site.text) for site in sites if site]


def _why_no_gradient(graph: Graph, vertex: Vertex) -> str:
    if constant := vertex.constant:
        if cut := constant.cut:
            return f"{DELIBERATE_CUTS[cut.how]} cuts it off{whereabouts(graph.path_at(cut.calls), cut.site)}"
        if is_parameter(vertex.owner):
            return _FROZEN
        if vertex.dtype.kind not in "fc":
            return "only floating-point numbers have one"
        return "it does not require grad" + ", and nor does what it came from" * bool(constant.made_by)
    if not graph.passed:
        return "backward has not run"
    if not vertex.record.recorded and not graph.scalar:
        return "it is kept only if the forward pass runs inside `with ag.record():`"
    if graph.overwritten:
        return "a later backward pass, from another root, overwrote it"
    return "backward did not need to come here"


def _figures(summary: Summary | None) -> dict[str, Any] | None:
    """A summary at full precision."""
    if summary is None:
        return None
    if not summary.shape:
        return {"summary": [("", str(summary.elements))]}
    exact = summary.dtype.type if summary.dtype.kind == "f" else float
    facts, finite = [], summary.size - summary.nans - summary.infs
    if summary.bad:
        left_out = "; the figures below leave them out" * bool(finite)
        facts.append(("not finite", f"{text.damage(summary)}; first at {list(summary.first_bad)}{left_out}"))
    if summary.dtype.kind == "c":
        facts.append(("complex", "the figures below are of the absolute values"))
    if finite:
        facts += [("least", str(exact(summary.low))), ("greatest", str(exact(summary.high)))]
        figures = {"mean": summary.mean, "norm": summary.norm, "rms": summary.norm / finite**0.5}
        facts += [(name, f"{x:.9g}") for name, x in figures.items()]
    facts.append(("zeros", f"{summary.zeros:,} of {summary.size:,}"))
    if summary.elements is None or not summary.size:
        return {"summary": facts}
    rows = summary.elements.reshape(-1, summary.shape[-1])
    return {"summary": facts, "elements": "\n".join("  ".join(map(str, row)) for row in rows)}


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
