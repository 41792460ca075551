"""What each card says."""

from __future__ import annotations

import collections
import math
import os
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.core.op import Kind
from autograd.viz import formulas, text
from autograd.viz.findings import Finding
from autograd.viz.folding import MOST_USES, Folding, Unit
from autograd.viz.graph import Use, Vertex
from autograd.viz.outline import Group, kind_of, span_of
from autograd.viz.picture import Bar, Card, Cell, Row, Scale
from autograd.viz.summary import Summary, joined

_MOST_BARS = 50
_LONGEST_NAME = 40
_LABEL = 48  # points, the width of the column of labels


def fits_card(summary: Summary | None) -> bool:
    """Whether the elements are few enough to print: up to four rows of four, or one row of six."""
    if summary is None or summary.elements is None or summary.size == 0:
        return False
    rows, columns = _grid(summary).shape
    return (rows == 1 and columns <= 6) or (len(summary.shape) == 2 and max(rows, columns) <= 4)


def _grid(summary: Summary) -> np.ndarray:
    elements = np.asarray(summary.elements)
    return elements.reshape(-1, elements.shape[-1] if elements.ndim else 1)


def _gradient_cell(words: str, bad: bool, step: int, **options: Any) -> Cell:
    return Cell(words, **{"style": "fault" if bad else "gradient"} | options, timeline=((step, words),))


class Cards:
    """Writes the cards of one graph. The colours of norms are fitted to the cards of `units`."""

    def __init__(self, folding: Folding, findings: Sequence[Finding], units: Sequence[Unit]) -> None:
        self.folding, self.graph, self.findings = folding, folding.graph, findings
        shown = [self.graph.ops[span_of(unit.member)[-1]] for unit in units]
        shown += [vertex for unit in units for side in folding.sides(unit.member) for vertex in side.vertices]
        known = [vertex.grad.norm for vertex in shown if vertex.grad and vertex.shape]
        self.scale = Scale(known) if folding.by_module and known else None
        self.tainted = frozenset().union(*(finding.reached for finding in findings))
        floats = collections.Counter(v.dtype for v in self.graph.vertices if v.dtype.kind == "f" and v.shape)
        self.dtype = floats.most_common(1)[0][0] if floats else self.graph.root.dtype

    # Cards

    def of_unit(self, member: Any, frame: Group) -> Card:
        """The card of an op or a closed group."""
        ops, span = self.folding.ops_of(member), span_of(member)
        last = ops[-1]
        if isinstance(member, Group):
            card = self._of_group(member, frame, last)
        elif self.folding.by_module:
            card = Card("op", member.name, self._short_detail(member), self._output_rows(member))
        else:
            card = Card(
                "op", member.name, self._detail(member, formulas.expression(member)), self._rows(member)
            )
        card.kind = "root" if last is self.graph.root and card.kind == "op" else card.kind
        card.vertices, card.span = [last.index], span
        beside = {vertex for side in self.folding.sides(member) for vertex in side.vertices}
        inside = [v for v in self.folding.sources_of(member) if v not in beside and v.role != "constant"]
        if inside:
            label = "params" if any(vertex.role == "parameter" for vertex in inside) else "leaves"
            card.rows.insert(len(self._output_rows(last)), self._total_row(label, inside))
        return self._marked(card, [*ops, *inside])

    def of_sources(self, vertices: Sequence[Vertex], uses: Sequence[Use]) -> Card:
        """The card of a leaf, an input or a layer's parameters, as it stands beside some of its `uses`."""
        first = vertices[0]
        if self.folding.by_module and self.folding.is_weight(first):
            card = self.of_parameters({vertex.name: vertex for vertex in vertices})
        elif len(vertices) > 1:
            card = Card("constant", text.count(len(vertices), "input"), "need no gradient")
            card.rows = [Row([Cell("first"), Cell(text.shape(first.shape), "muted")])]
        elif first.constant is None:
            rows = self._output_rows(first, "value") if self.folding.by_module else self._rows(first)
            card = Card("leaf", first.name, self._detail(first, first.role, not self.folding.by_module), rows)
        else:
            card = self._of_constant(first)
        if first.constant is None and len(own := [u for u in uses if u.source is first]) < len(first.uses):
            card.rows.append(shared_row(first, own))
        card.vertices = [vertex.index for vertex in vertices[:24]]
        return self._marked(card, vertices)

    def of_parameters(self, parameters: dict[str, Any]) -> Card:
        """One card for some parameters: vertices, or tensors that the graph does not reach."""
        stem = ".".join(os.path.commonprefix([name.split(".")[:-1] for name in parameters]))
        size = sum(math.prod(x.shape) for x in parameters.values())
        card = Card("leaf", stem or "parameters", text.count(size, "parameter"))
        labels = [text.shorten(name.removeprefix(stem + "."), 24) for name in parameters]
        width = max(_LABEL, round(6.2 * max(map(len, labels[:6]))) + 6)
        for label, x in list(zip(labels, parameters.values(), strict=True))[:6]:
            if isinstance(x, Vertex):
                right = [Cell("frozen")] if x.constant else self._norm_cells(x.grad, x.complete_at)
            else:
                right = [Cell("grad"), Cell("None", "muted", 78)] if x.requires_grad else [Cell("frozen")]
            card.rows.append(Row([Cell(label, width=width), Cell(text.shape(x.shape), "value")], right))
        if len(parameters) > 6:
            card.rows.append(Row([Cell(f"and {len(parameters) - 6} more")]))
        return card

    def of_copy(self, vertex: Vertex, uses: Sequence[Use]) -> Card:
        """A stand-in for an op's result that has too many uses to draw a line to each."""
        card = Card("op", vertex.name, text.shape(vertex.shape), [shared_row(vertex, uses)])
        card.vertices = [vertex.index]
        return card

    def note(self, finding: Finding) -> Card:
        """What stands beside the origin of a fault."""
        rows = []
        if finding.site is not None and finding.site.text:
            rows.append(Row([Cell(text.shorten(finding.site.text, 44), "code")]))
        rows += [
            Row([Cell(line, "words")]) for part in finding.details[:1] for line in textwrap.wrap(part, 48)
        ]
        rows += [Row([Cell(finding.product, "fault")])] * bool(finding.product)
        rows += [
            Row([Cell(line)])
            for part in finding.advice.split(". ")
            for line in textwrap.wrap(part.rstrip(".") + ".", 48)
            if part
        ]
        title = "Seen here" if "record()" in finding.advice else "Born here"
        return Card("note", title, str(finding.site or ""), rows, vertices=finding.marked)

    def chip(self, use: Use) -> Card | None:
        """The chain rule on one edge, if its numbers are few enough to print."""
        part, upstream, step = use.contribution, use.target.grad, use.target.step
        if (
            part is None
            or upstream is None
            or not fits_card(part)
            or not fits_card(upstream)
            or part.size > 6
        ):
            return None
        if use.target.op.kind is Kind.ELEMENTWISE and upstream.size <= 4 and use.local is not None:
            product = f"{text.elements(use.local)} × {text.elements(upstream.elements)}"
            summed = f"sum({product})" if part.size < upstream.size else product
            lines = [
                Cell(formulas.derivative(use), "small"),
                _gradient_cell(summed, False, step, style="product"),
            ]
        else:
            lines = [Cell(formulas.rule(use, 36), "small")]
        lines.append(_gradient_cell(f"= {text.elements(part.elements)}", part.bad, step))
        return Card("chip", rows=[Row([line]) for line in lines], vertices=[use.target.index])

    def norm_chip(self, label: str, part: Summary, step: int) -> Card:
        """The norm on an edge that no card tells apart."""
        words = text.badness(part) if part.bad else text.number(part.norm)
        return Card("chip", rows=[Row([Cell(label, "small")]), Row([_gradient_cell(words, part.bad, step)])])

    def _of_constant(self, vertex: Vertex) -> Card:
        constant = vertex.constant
        assert constant is not None
        cut = next((cut for cut in reversed(constant.cuts.values()) if is_drawn_cut(cut)), None)
        role = "frozen" if self.folding.is_weight(vertex) else "input" if not constant.made_by else "no grad"
        card = Card(
            "constant",
            vertex.name,
            self._detail(vertex, role * (role != vertex.name), not self.folding.by_module),
        )
        if self.folding.by_module and not constant.value.bad:
            card.rows = [Row([Cell("shape", width=_LABEL), Cell(text.shape(vertex.shape), "muted")])]
        else:
            card.rows = self._value_rows(constant.value, "muted", self._bad_columns(vertex))
        if cut is not None:
            card.rows.append(Row([Cell(f"cut by {cut.how}")], [Cell(str(cut.site or ""), "place")]))
        return card

    def _of_group(self, group: Group, frame: Group, last: Vertex) -> Card:
        rows = self._output_rows(last)
        if group.kind == "rest":
            return Card("rest", f"… {text.count(len(group.span), 'op')}", "folded", rows)
        name = group.name.removeprefix(frame.name + ".")
        if name[:1].isdigit():
            name = group.name
        elif not name:  # a module that the model has no name for, such as the loss
            name = last.name if last.named and group.is_layer else group.type_name
        detail = self._layer_detail(group, last) if group.is_layer else kind_of(group)
        if group.kind == "repeat":
            detail = f"{detail * (detail != name)} ×{len(group.members):,}".strip()
            rows += self._sparkline(group) if len(group.span) > 4 else []
        opens = group.can_open and not (group.is_layer and len(group.span) < 4)
        return Card(
            "op", "▸ " * opens + name, detail, rows, group=(group.whole or group) if group.can_open else None
        )

    def _marked(self, card: Card, vertices: Sequence[Vertex]) -> Card:
        """Add the findings about any of the vertices, so that no fold hides one."""
        indices = {vertex.index for vertex in vertices}
        card.name = text.shorten(card.name, _LONGEST_NAME)
        card.state = "tainted" * (not self.tainted.isdisjoint(indices))
        warnings = []
        for finding in self.findings:
            held = indices.intersection(finding.marked)
            if finding.kind in ("vanishing", "exploding") and finding.marked[0] not in held:
                held = (
                    held if any(row.bars for row in card.rows) else set()
                )  # along the way, only by a sparkline
            if held:
                if finding.is_fault:
                    card.state, card.name = "origin", "✖ " + card.name.removeprefix("✖ ")
                else:
                    warnings.append(finding.mark)
        if len(warnings) > 3:
            warnings[2:] = [f"and {len(warnings) - 2} more warnings"]
        card.rows = _in_columns(card.rows) + [warning_row(words) for words in warnings]
        return card

    # Headers

    def _detail(self, vertex: Vertex, words: str, with_shape: bool = True) -> str:
        if self.graph.scalar:
            return text.shorten(words, 28)
        odd = vertex.dtype != self.dtype and (vertex.shape or vertex.dtype.kind != "f")
        parts = [
            text.shorten(words, 34),
            str(vertex.dtype) * bool(odd),
            text.shape(vertex.shape) * with_shape,
        ]
        return "    ".join(filter(None, parts))

    def _short_detail(self, vertex: Vertex) -> str:
        name = vertex.op.name
        return self._zeros(vertex) or " ".join(
            filter(None, [name * (name != vertex.name), formulas.settings(vertex)])
        )

    def _zeros(self, vertex: Vertex) -> str:
        value = vertex.value
        return (
            f"{value.zeros / value.size:.0%} zeros"
            if vertex.op.name == "relu" and value and value.size
            else ""
        )

    def _layer_detail(self, group: Group, last: Vertex) -> str:
        kernel = getattr(group.module, "kernel_size", None)
        window = "×".join(
            map(str, (kernel,) * (len(last.shape) - 2) if isinstance(kernel, int) else kernel or ())
        )
        zeros = self._zeros(last) if len(group.span) == 1 else ""
        return ", ".join(filter(None, [f"{group.type_name} {window}".strip(), zeros]))

    # Rows of the scalar and the tensor view

    def _rows(self, vertex: Vertex) -> list[Row]:
        bad = self._bad_columns(vertex)
        rows = self._value_rows(vertex.value, "value", bad) if vertex.value else []
        grad, step = vertex.grad, vertex.complete_at
        if grad is None:
            return rows
        parts = self._part_rows(vertex)
        if fits_card(grad):
            own = _element_rows("grad (sum)" if parts else "grad", grad, "gradient", bad, step)
            if parts and not grad.shape:
                own = [Row(own[0].left, [own[0].right[0]._replace(timeline=_partial_sums(vertex))])]
        else:
            words = text.damage(grad) if grad.bad else text.number(grad.norm)
            own = [Row([Cell("grad" if grad.bad else "‖grad‖")], [_gradient_cell(words, grad.bad, step)])]
        return [*rows, *parts, own[0]._replace(ruled=bool(parts)), *own[1:]]

    def _value_rows(self, value: Summary, style: str, bad: set[int]) -> list[Row]:
        if fits_card(value):
            return _element_rows("value", value, style, bad)
        if value.bad:
            return [Row([Cell("value")], [Cell(text.damage(value), "fault" if self.tainted else style)])]
        return [Row([Cell("range")], [Cell(text.extent(value), style)])]

    def _bad_columns(self, vertex: Vertex) -> set[int]:
        """The places to tint: those that are bad here or, at an origin, in what it sent."""
        summaries = [vertex.value, vertex.grad, *(use.contribution for use in vertex.inputs if use.blame)]
        small = [s for s in summaries if s and s.bad and s.shape == vertex.shape and s.shape and fits_card(s)]
        tainted = vertex.index in self.tainted
        return {int(at) for s in small if tainted for at in np.flatnonzero(~np.isfinite(s.elements))}

    def _part_rows(self, vertex: Vertex) -> list[Row]:
        """A row for each contribution to a gradient that is a sum."""
        grad, parts = vertex.grad, [(use, use.contribution) for use in vertex.uses if use.contribution]
        if (
            grad is None
            or not fits_card(grad)
            or len(_grid(grad)) > 1
            or not 0 < len(parts) == len(vertex.uses) <= MOST_USES
        ):
            return []
        rows = [
            _element_rows(
                f"from {text.shorten(use.target.name, 14)}", part, "part", set(), use.target.step, at > 0
            )[0]._replace(port=port_of(use))
            for at, (use, part) in enumerate(parts)
        ]
        if not grad.shape and math.isfinite(rest := grad.item() - sum(part.item() for _, part in parts)):
            # An earlier pass added to this leaf, or something outside the drawing uses the value.
            if abs(rest) > 1e-5 * (abs(grad.item()) + sum(part.norm for _, part in parts)):
                rows.append(
                    Row(
                        [Cell("from elsewhere")],
                        [_gradient_cell(text.number(rest, True), False, vertex.complete_at, style="part")],
                    )
                )
        return rows if len(rows) > 1 else []

    # Rows of the module view

    def _output_rows(self, vertex: Vertex, label: str = "output") -> list[Row]:
        value = vertex.value
        if self.graph.scalar:
            return self._rows(vertex)[:1] + [
                Row([Cell("grad")], [_gradient_cell(text.number(g.item()), g.bad, vertex.complete_at)])
                for g in [vertex.grad]
                if g
            ]
        if value is not None and not value.shape:
            left = [
                Cell("value", width=_LABEL),
                Cell(text.number(value.item()), "fault" if value.bad else "value"),
            ]
        else:
            left = [Cell(label, width=_LABEL), Cell(text.shape(vertex.shape), "value")]
        rows = [Row(left, self._norm_cells(vertex.grad, vertex.complete_at))]
        if value is not None and value.shape and value.bad and vertex.index in self.tainted:
            rows.append(Row([Cell("", width=_LABEL), Cell(text.damage(value), "fault")]))
        return rows

    def _norm_cells(self, grad: Summary | None, step: int) -> list[Cell]:
        if grad is None:
            return []
        level = self.scale.level(grad.norm) if self.scale and not grad.bad else None
        words = text.badness(grad) if grad.bad else text.number(grad.norm)
        style = "fault" if grad.bad else "norm" if self.scale else "gradient"
        return [Cell("‖grad‖"), _gradient_cell(words, grad.bad, step, style=style, width=62, level=level)]

    def _total_row(self, label: str, leaves: Sequence[Vertex]) -> Row:
        size, grads = (
            sum(math.prod(leaf.shape) for leaf in leaves),
            [leaf.grad for leaf in leaves if leaf.grad],
        )
        step = max(leaf.complete_at for leaf in leaves)
        return Row(
            [Cell(label, width=_LABEL), Cell(f"{size:,}", "value")],
            self._norm_cells(joined(grads) if grads else None, step),
        )

    def _sparkline(self, group: Group) -> list[Row]:
        ends = [self.graph.ops[span_of(member)[-1]] for member in group.members]
        grads = [end.grad for end in ends if end.grad]
        if len(grads) < len(ends):
            return []
        words = " … ".join(text.badness(g) if g.bad else text.number(g.norm) for g in (grads[0], grads[-1]))
        per_bar = -(-len(grads) // _MOST_BARS)
        shown = [
            max(grads[at : at + per_bar], key=lambda g: (g.bad, g.norm))
            for at in range(0, len(grads), per_bar)
        ]
        norms = [g.norm for g in shown if g.norm > 0 and not g.bad] or [1.0]
        low, high = min(norms), max(norms)
        logarithmic = high > 100 * low

        def bar(grad: Summary) -> Bar:
            if grad.bad:
                return Bar(1, None)
            height = grad.norm / high
            if logarithmic and grad.norm > 0:
                height = 0.08 + 0.92 * (math.log(grad.norm) - math.log(low)) / (
                    math.log(high) - math.log(low)
                )
            return Bar(height, self.scale.level(grad.norm) if self.scale else 2)

        unit = (
            "step"
            if not isinstance(group.members[0], Group)
            or group.members[0].kind == "step"
            or group.members[0].name == group.members[-1].name
            else "block"
        )
        label = f"‖grad‖ by {unit}" + ", log scale" * logarithmic
        ends_cell = _gradient_cell(words, False, ends[0].complete_at, style="product")
        return [Row([Cell(label), ends_cell], ruled=True, bars=[bar(grad) for grad in shown])]


def _element_rows(
    label: str, summary: Summary, style: str, tinted: set[int], step: int | None = None, signed: bool = False
) -> list[Row]:
    rows = []
    for r, numbers in enumerate(_grid(summary).tolist()):
        cells = []
        for c, x in enumerate(numbers):
            words, bad = (
                text.number(x, signed),
                not math.isfinite(x) and (bool(tinted) or not summary.shape or step is not None),
            )
            timeline = () if step is None else ((step, words),)
            cells.append(
                Cell(words, "fault" if bad else style, 0, None, r * len(numbers) + c in tinted, timeline)
            )
        rows.append(Row([Cell("" if r else label)], cells))
    return rows


def _in_columns(rows: list[Row]) -> list[Row]:
    """Give all the elements on a card one width."""

    def has_elements(row: Row) -> bool:
        return len(row.right) > 1 and row.right[0].style != "label"

    width = 14 + 7 * max(
        (len(cell.text) for row in rows if has_elements(row) for cell in row.right), default=0
    )
    return [
        row._replace(right=[cell._replace(width=width) for cell in row.right]) if has_elements(row) else row
        for row in rows
    ]


def _partial_sums(vertex: Vertex) -> tuple[tuple[int, str], ...]:
    """A scalar's gradient as its contributions land."""
    assert vertex.grad is not None
    sums, so_far = {}, 0.0
    for use in sorted(vertex.uses, key=lambda use: use.target.step):
        so_far += use.contribution.item() if use.contribution else 0
        sums[use.target.step] = text.number(so_far)
    return tuple((sums | {vertex.complete_at: text.number(vertex.grad.item())}).items())


def port_of(use: Use) -> str:
    """The name of the row that shows a contribution."""
    return f"u{use.target.index}_{use.position}"


def shared_row(vertex: Vertex, uses: Sequence[Use]) -> Row:
    """Such as `shared, use 3 of 50`."""
    first = vertex.uses.index(uses[0]) + 1
    which = f"use {first}" if len(uses) == 1 else f"uses {first}–{first + len(uses) - 1}"
    return Row([Cell(f"shared, {which} of {len(vertex.uses):,}")])


def warning_row(words: str) -> Row:
    """A finding on a card."""
    return Row([Cell(f"⚠ {text.shorten(words, 52)}", "warning")])


def is_drawn_cut(cut: Any) -> bool:
    """Whether the user cut the graph there. A comparison or an argmax just has no derivative."""
    return cut.how in ("detach", "no_grad", ".data")
