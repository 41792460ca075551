"""What each card, chip and note says."""

from __future__ import annotations

import collections
import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any

from autograd.core.facts import Role
from autograd.core.op import Kind
from autograd.viz import text
from autograd.viz.diagnosis.findings import Finding
from autograd.viz.diagnosis.missing import unreached_parameters
from autograd.viz.recording.evidence import Constant
from autograd.viz.recording.vertex import Use, Vertex
from autograd.viz.scene import formulas, rows
from autograd.viz.scene.folding import Folding, Unit
from autograd.viz.scene.outline import Group, kind_of, span_of
from autograd.viz.scene.picture import Card, Cell, Row, Scale
from autograd.viz.summary import Summary

_MOST_PARAMETERS, _MOST_WARNINGS = 6, 3  # rows on one card
_MOST_LOOSE = 6  # cards of parameters that the graph does not reach
_NOTE_WIDTH, _LONGEST_DETAIL = 48, 48  # characters


class Cards:
    """Writes the cards of one graph. The colours of norms are fitted to the cards of `units`."""

    def __init__(self, folding: Folding, findings: Sequence[Finding], units: Sequence[Unit]) -> None:
        self.folding, self.graph, self.findings = folding, folding.graph, findings
        self.by_module = folding.by_module
        shown = [self.graph.ops[span_of(unit.member)[-1]] for unit in units]
        shown += [vertex for unit in units for side in folding.sides(unit.member) for vertex in side.vertices]
        norms = [vertex.grad.norm for vertex in shown if vertex.grad and vertex.shape]
        self.scale = Scale(norms) if self.by_module and norms else None
        self.tainted = frozenset().union(*(finding.reached for finding in findings))
        floats = collections.Counter(v.dtype for v in self.graph.vertices if v.dtype.kind == "f" and v.shape)
        self.dtype = floats.most_common(1)[0][0] if floats else self.graph.root.dtype

    def of_unit(self, member: Group | Vertex, frame: Group) -> Card:
        """The card of an op or a closed group."""
        ops = self.folding.ops_of(member)
        beside = {vertex for side in self.folding.sides(member) for vertex in side.vertices}
        inside = [v for v in self.folding.sources_of(member) if v not in beside and v.role != "constant"]
        card = Card("op", rows=self._rows(ops[-1], "output", isinstance(member, Group)))
        if inside:
            card.rows.append(rows.total_row(inside, self.scale))
        if isinstance(member, Group):
            self._describe_group(card, member, frame, ops[-1])
        elif self.by_module:
            op = member.op.name != member.name and member.op.name
            operation = text.join(" ", op, formulas.settings(member))
            card.name, card.detail = member.name, text.join(", ", operation, _zeros(member))
        else:
            card.name, card.detail = member.name, self._detail(member, formulas.expression(member))
        if ops[-1] is self.graph.root and card.kind == "op":
            card.kind = "root"
        card.vertices, card.span = [ops[-1].index], span_of(member)
        return self._marked(card, [*ops, *inside])

    def of_sources(self, vertices: Sequence[Vertex], uses: Sequence[Use]) -> Card:
        """The card of a leaf, an input or a layer's parameters, as it stands beside some of its `uses`."""
        first = vertices[0]
        if self.by_module and self.folding.is_weight(first):
            card = self.of_parameters({vertex.name: vertex for vertex in vertices})
        elif len(vertices) > 1:
            card = Card("constant", text.count(len(vertices), "input"))
            card.rows = [rows.labelled("first", text.shape(first.shape), "muted")]
        elif first.constant is None:
            card = Card("leaf", first.name, self._detail(first, first.role), self._rows(first, "shape"))
        else:
            card = self._of_constant(first, first.constant)
        own = [use for use in uses if use.source is first]
        if first.constant is None and len(own) < len(first.uses):
            card.rows.append(rows.shared_row(first, own))
        card.vertices = [vertex.index for vertex in vertices[: 4 * _MOST_PARAMETERS]]
        return self._marked(card, vertices)

    def of_parameters(self, parameters: dict[str, Any]) -> Card:
        """One card for some parameters: vertices, or tensors that the graph does not reach."""
        stem = ".".join(text.shared_start(name.split(".")[:-1] for name in parameters))
        size = sum(math.prod(x.shape) for x in parameters.values())
        card = Card("leaf", stem or "parameters", text.count(size, "parameter"))
        labels = [text.shorten(name.removeprefix(stem + ".")) for name in parameters][:_MOST_PARAMETERS]
        width = max(48, 7 * max(map(len, labels)))
        for label, x in zip(labels, parameters.values(), strict=False):
            if x.constant if isinstance(x, Vertex) else not x.requires_grad:
                right = [Cell("frozen")]
            elif isinstance(x, Vertex):
                right = rows.norm_cells(x.grad, x.complete_at, self.scale)
            else:
                right = [Cell("grad"), Cell("None", "muted", 78)]
            card.rows.append(Row([Cell(label, width=width), Cell(text.shape(x.shape), "value")], right))
        if len(parameters) > len(labels):
            card.rows.append(Row([Cell(f"and {len(parameters) - len(labels)} more")]))
        return card

    def of_unreached(self) -> list[Card]:
        """Loose cards for the parameters that are not in the graph, by layer or else by block."""
        unreached = unreached_parameters(self.graph)
        causes = {name: finding for finding in self.findings for name in finding.parameters}
        for depth in range(max((name.count(".") for name in unreached), default=0), -1, -1):
            loose: dict[Any, dict[str, Any]] = collections.defaultdict(dict)
            for name, parameter in unreached.items():
                loose[tuple(name.split(".")[:-1][:depth]), id(causes.get(name))][name] = parameter
            if len(loose) <= _MOST_LOOSE:
                break
        cards = []
        for parameters in loose.values():
            cards.append(card := self.of_parameters(parameters))
            card.parameters = tuple(parameters)
            if cause := causes.get(card.parameters[0]):
                card.rows.append(rows.warning_row(cause.mark, cause.site))
        return cards

    def _of_constant(self, vertex: Vertex, constant: Constant) -> Card:
        name, role = vertex.name, "no grad" if constant.made_by else "input"
        if constant.cut and not vertex.named:
            name = "cut off"
        if self.folding.is_weight(vertex):
            role = "frozen"
        card = Card("constant", name, self._detail(vertex, "" if role == name else role))
        if self.by_module and not constant.value.bad:
            card.rows = [rows.labelled("shape", text.shape(vertex.shape), "muted")]
        else:
            card.rows = rows.value_and_gradient(vertex, vertex.index in self.tainted)
        if cut := constant.cut:
            card.rows.append(Row([Cell(f"cut by {cut.how}")], [Cell(str(cut.site or ""), "place")]))
        return card

    def _describe_group(self, card: Card, group: Group, frame: Group, last: Vertex) -> None:
        if group.kind == "rest":
            card.kind, card.name, card.detail = "rest", f"… {text.count(len(group.span), 'op')}", "folded"
            return
        name = group.name.removeprefix(frame.name + ".")
        if name[:1].isdigit():
            name = group.name
        elif not name:  # a module that the model has no name for, such as the loss
            name = last.name if last.named and group.is_layer else group.type_name
        card.detail = _layer_detail(group, last) if group.is_layer else kind_of(group)
        card.name = name if group.is_layer and len(group.span) < 4 else f"▸ {name}"
        if group.kind == "repeat":
            card.detail = text.join(" ", card.detail != name and card.detail, f"×{len(group.members):,}")
            first, second = group.members[:2]
            are_blocks = (
                isinstance(first, Group) and first.kind == "module" and first.module is not second.module
            )
            noun = "branch" if group.parallel else "block" if are_blocks else "step"
            if len(group.span) > 4:
                offset = self._state_of(first).index - span_of(first).start
                outputs = [self.graph.ops[span_of(member)[offset]] for member in group.members]
                card.rows += rows.sparkline(outputs, noun, self.scale)

    def _state_of(self, repeated: Group | Vertex) -> Vertex:
        """What a block or step hands on. A step may end by adding to a loss, whose gradient is always 1."""
        ops = self.folding.ops_of(repeated)
        handed_on = [op for op in ops if any(use.target.index > ops[-1].index for use in op.uses)]
        return next((op for op in reversed(handed_on) if op.shape), ops[-1])

    def _rows(self, vertex: Vertex, label: str, closed: bool = False) -> list[Row]:
        tainted = vertex.index in self.tainted
        if (self.by_module or closed) and not self.graph.scalar:
            return rows.shape_and_norm(label, vertex, tainted, self.scale)
        return rows.value_and_gradient(vertex, tainted, with_parts=not closed)

    def _detail(self, vertex: Vertex, words: str) -> str:
        if self.graph.scalar:
            return text.shorten(words, _LONGEST_DETAIL)
        odd = vertex.dtype != self.dtype and (vertex.shape or vertex.dtype.kind != "f")
        shape = not self.by_module and text.shape(vertex.shape)
        return text.join("    ", text.shorten(words, _LONGEST_DETAIL), odd and vertex.dtype.name, shape)

    def _marked(self, card: Card, vertices: Sequence[Vertex]) -> Card:
        """Add the findings about any of the vertices, so that no fold hides one."""
        indices = {vertex.index for vertex in vertices}
        has_sparkline = any(row.bars for row in card.rows)

        def concerns_card(finding: Finding) -> bool:
            along_a_chain = finding.kind in ("vanishing", "exploding") and not has_sparkline
            return not indices.isdisjoint(finding.marked[:1] if along_a_chain else finding.marked)

        findings = list(filter(concerns_card, self.findings))
        card.name = text.shorten(card.name)
        if any(finding.is_fault for finding in findings):
            card.state, card.name = "origin", f"✖ {card.name}"
        elif not self.tainted.isdisjoint(indices):
            card.state = "tainted"
        warnings = [finding.mark for finding in findings if not finding.is_fault]
        if len(warnings) > _MOST_WARNINGS:
            warnings[_MOST_WARNINGS - 1 :] = [f"and {len(warnings) - _MOST_WARNINGS + 1} more warnings"]
        card.rows += map(rows.warning_row, warnings)
        return card


def _zeros(vertex: Vertex) -> str:
    value = vertex.value
    if vertex.op.facts.role is not Role.RECTIFIES or value is None or not value.size:
        return ""
    return f"{value.zeros / value.size:.0%} zeros"


def _layer_detail(layer: Group, output: Vertex) -> str:
    """Such as `Conv2d 3×3`."""
    window = getattr(layer.module, "kernel_size", None) or ()
    if not isinstance(window, (tuple, list)):
        window = (window,) * (len(output.shape) - 2)
    kind = text.join(" ", layer.type_name, text.join("×", *window))
    return text.join(", ", kind, len(layer.span) == 1 and _zeros(output))


def stand_in(vertex: Vertex, uses: Sequence[Use]) -> Card:
    """A copy of an op's result that has too many uses to draw a line to each."""
    shared = rows.shared_row(vertex, [use for use in uses if use.source is vertex])
    return Card("op", text.shorten(vertex.name), text.shape(vertex.shape), [shared], vertices=[vertex.index])


def note(fault: Finding, origin: Vertex) -> Card:
    """What stands beside the origin of a fault."""
    code = [text.shorten(fault.site.text, _NOTE_WIDTH)] if fault.site else []
    advice = re.split(r"(?<=\.) ", fault.advice)
    cells = [
        Cell(line, style)
        for style, parts in {
            "code": code,
            "words": fault.details[:1],
            "fault": [fault.product],
            "label": advice,
        }.items()
        for part in parts
        for line in textwrap.wrap(part, _NOTE_WIDTH)
    ]
    is_born = origin.op or (origin.constant and origin.constant.birth)
    title = "Seen here" if not fault.details else "Born here" if is_born else "Came in here"
    return Card("note", title, str(fault.site or ""), [Row([cell]) for cell in cells], vertices=fault.marked)


def chain_rule_chip(use: Use) -> Card | None:
    """The chain rule on one edge, if its numbers are few enough to print."""
    part, upstream, step = use.contribution, use.target.grad, use.target.step
    if not (part and upstream and rows.fits(part) and rows.fits(upstream) and part.size <= 6):
        return None
    local = use.local if use.target.op.kind is Kind.ELEMENTWISE and upstream.size <= 4 else None
    if local is None:
        cells = [Cell(formulas.rule(use, 36), "small")]
    else:
        product = f"{text.elements(local)} × {text.elements(upstream.elements)}"
        product = f"sum({product})" if part.size < upstream.size else product
        cells = [
            Cell(text.shorten(formulas.derivative(use), 60), "small"),
            rows.gradient_cell(product, step, "product"),
        ]
    cells.append(rows.gradient_cell(f"= {text.elements(part.elements)}", step))
    return Card("chip", rows=[Row([cell]) for cell in cells], vertices=[use.target.index])


def norm_chip(label: str, part: Summary, target: Vertex) -> Card:
    """The norm on an edge that no card tells apart."""
    cells = Cell(label, "small"), rows.gradient_cell(text.norm(part), target.step)
    return Card("chip", rows=[Row([cell]) for cell in cells], vertices=[target.index])
