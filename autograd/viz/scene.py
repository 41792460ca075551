"""Putting cards, links and frames together into the description of one picture."""

from __future__ import annotations

import bisect
import collections
import math
from collections.abc import Sequence
from typing import Any

from autograd.viz import formulas, text
from autograd.viz.cards import Cards, is_drawn_cut, port_of, warning_row
from autograd.viz.diagnosis import unreached_parameters
from autograd.viz.folding import MOST_USES, Unit
from autograd.viz.graph import Use, Vertex
from autograd.viz.outline import Group, kind_of, span_of
from autograd.viz.picture import Card, Cluster, Link, Picture
from autograd.viz.summary import Summary, joined

_MOST_LOOSE = 6  # cards of parameters that the graph does not reach


def describe(cards: Cards, units: Sequence[Unit], title: str | None = None) -> Picture:
    """The picture that shows these units."""
    return _Scene(cards, units, title).picture


def _carried(uses: Sequence[Use]) -> tuple[Summary | None, bool]:
    """The gradient along a link that stands for several edges, and whether that is exact or just the largest."""
    by_source = collections.defaultdict(list)
    for use in uses:
        if use.contribution is not None:
            by_source[use.source].append(use.contribution)
    parts, exact = [], True
    for source, contributions in by_source.items():
        if len(contributions) == len(source.uses) > 1 and source.grad is not None:
            parts.append(source.grad)
        else:  # norms do not add
            parts.append(max(contributions, key=lambda part: (part.bad, part.norm)))
            exact = exact and len(contributions) == 1
    return joined(parts) if parts else None, exact


class _Scene:
    def __init__(self, cards: Cards, units: Sequence[Unit], title: str | None) -> None:
        self.writer, self.folding, self.graph, self.units = cards, cards.folding, cards.graph, units
        self.picture = Picture(title or self._title(), self._subtitle(), self.graph.scalar, cards.scale)
        self.frames: dict[Group, str] = {self.folding.top: ""}
        self.starts = [span_of(unit.member).start for unit in units]
        self.rows = self.folding.rows(units)
        self.cards = [self._add(cards.of_unit(*unit), self._frame(unit.frame)) for unit in units]
        self.card_of_source: dict[Any, Card] = {}
        self.taken: set[tuple[str, str]] = set()  # the places beside a card that are in use

        # For each unit, the edges that come into it, by the unit that they come from.
        self.incoming: list[dict[int, list[Use]]] = [collections.defaultdict(list) for _ in units]
        for at, unit in enumerate(units):
            for use in (use for op in self.folding.ops_of(unit.member) for use in op.inputs):
                if use.source.index < self.starts[at]:
                    self.incoming[at][self._unit_at(use.source.index)].append(use)
        self.fan_out = collections.Counter(source for sources in self.incoming for source in sources)
        self.spine = self._find_spine()

        for at in range(len(units)):
            self._link_units(at)
            self._add_sides(at)
        if not units:
            self._add(cards.of_sources([self.graph.root], ()), "")
        self._add_cuts_and_notes()
        self._add_unreached()
        if rest := sum(len(card.span) for card in self.cards if card.kind == "rest"):
            self.picture.notice = (
                f"{rest:,} of {len(self.graph.ops):,} ops are folded into “…” cards, to keep this readable."
            )

    def _add(self, card: Card, cluster: str) -> Card:
        card.id, card.cluster = f"n{len(self.picture.cards)}", cluster
        self.picture.cards.append(card)
        return card

    def _frame(self, group: Group) -> str:
        if group not in self.frames:
            parent = self._frame(next(outer for outer in group.lineage()[1:] if outer.kind != "repeat"))
            self.frames[group] = f"g{len(self.frames)}"
            name, detail = text.shorten(group.name or group.type_name, 48), group.type_name or kind_of(group)
            self.picture.clusters.append(
                Cluster(self.frames[group], name, detail * (detail != name), parent, group)
            )
        return self.frames[group]

    def _unit_at(self, index: int) -> int:
        return bisect.bisect(self.starts, index) - 1

    def _find_spine(self) -> dict[int, int | None]:
        """The longest path to the root, which is drawn straight: for each unit on it, the one before."""
        spine: dict[int, int | None] = {}
        at = len(self.units) - 1 if self.units else None
        while at is not None:
            self.cards[at].on_spine = True
            deepest = [source for source in self.incoming[at] if self.rows[source] == self.rows[at] - 1]
            spine[at] = at = deepest[(len(deepest) - 1) // 2] if deepest else None
        return spine

    def _place_beside(self, card: Card, *sides: str) -> str:
        """The first of some places beside a card that is still free, or ""."""
        side = next((side for side in sides if (card.id, side) not in self.taken), "")
        self.taken.add((card.id, side))
        return side

    def _link_units(self, at: int) -> None:
        head = self.cards[at]
        if not self.incoming[at] and head.cluster:  # or it would stand level with a card above its frame
            before = [card for card in self.cards[:at] if card.on_spine][-1:]
            self.picture.links += [
                Link(card.id, head.id, "invisible") for card in before if card.cluster != head.cluster
            ]
        for source, uses in self.incoming[at].items():
            tail, on_spine = self.cards[source], self.spine.get(at) == source
            if self.fan_out[source] > MOST_USES and not on_spine and self.rows[at] - self.rows[source] > 2:
                vertex = uses[0].source
                copy = self._add(
                    self.writer.of_copy(vertex, [u for u in uses if u.source is vertex]), head.cluster
                )
                self._link(copy, head, uses, beside=self._place_beside(head, "before", "after"))
            else:
                is_skip = self.fan_out[source] > 1 and len(self.incoming[at]) > 1 and not on_spine
                self._link(
                    tail,
                    head,
                    uses,
                    on_spine=on_spine,
                    is_skip=is_skip and self.rows[at] > self.rows[source] + 1,
                )

    def _add_sides(self, at: int) -> None:
        member, head = self.units[at].member, self.cards[at]
        uses_of = collections.defaultdict(list)
        for use in (use for op in self.folding.ops_of(member) for use in op.inputs):
            uses_of[use.source].append(use)
        sides = self.folding.sides(member)
        # With no unit before it, a unit's first input continues its line.
        leading = [
            s
            for s in sides
            if not self.incoming[at]
            and not (self.folding.by_module and self.folding.is_weight(s.vertices[0]))
        ]
        first = min(
            leading,
            key=lambda s: (bool(s.vertices[0].constant) != self.folding.by_module, len(s.vertices[0].uses)),
            default=None,
        )
        for side in sides:
            vertex, uses = side.vertices[0], [use for vertex in side.vertices for use in uses_of[vertex]]
            tail = None if side.redrawn else self.card_of_source.get(vertex)
            alone = side.redrawn or len(uses) == len(vertex.uses)
            if tail is None:
                is_weight = self.folding.is_weight(vertex) or vertex.role == "leaf" and side is not first
                card = self.writer.of_sources(side.vertices, uses if side.redrawn else vertex.uses)
                tail = self._add(card, head.cluster if alone and (is_weight or side is not first) else "")
                self.card_of_source.update(dict.fromkeys(side.vertices, tail))
            if side is first:
                tail.on_spine = tail.on_spine or head.on_spine and alone
                self._link(tail, head, uses, on_spine=head.on_spine and alone)
            elif self.graph.scalar or self._chips(uses):
                self._link(tail, head, uses, chip_side="before" if alone else "after")
            else:
                order = (
                    ("after", "before")
                    if vertex.constant and not self.folding.is_weight(vertex) and self.folding.by_module
                    else ("before", "after")
                )
                self._link(tail, head, uses, beside=self._place_beside(head, *order) if alone else "")

    def _chips(self, uses: Sequence[Use]) -> list[Card]:
        """A chip for each of some edges, or for none."""
        faulty = self.writer.tainted and not self.graph.scalar  # the note says all that matters
        if self.folding.by_module or faulty or not 0 < len(uses) <= 2:
            return []
        if not all(isinstance(self.units[self._unit_at(use.target.index)].member, Vertex) for use in uses):
            return []
        chips = [self.writer.chip(use) for use in uses]
        return [chip for chip in chips if chip] if all(chips) else []

    def _style(self, uses: Sequence[Use], part: Summary | None) -> str:
        tainted = self.writer.tainted
        carries = [u for u in uses if u.source.index in tainted and u.target.index in tainted]
        if any(s and s.bad for use in carries for s in (use.contribution, use.source.value)):
            return "tainted"
        if all(use.source.constant for use in uses):
            cuts = (cut for use in uses if use.source.constant for cut in use.source.constant.cuts.values())
            return "cut" if any(map(is_drawn_cut, cuts)) else "constant"
        if not any(use.target.step for use in uses):
            return "forward"
        return "zero" if part is not None and part.all_zero else "gradient"

    def _link(
        self,
        tail: Card,
        head: Card,
        uses: Sequence[Use],
        chip_side: str = "",
        is_skip: bool = False,
        **options: Any,
    ) -> None:
        links, scale = self.picture.links, self.writer.scale
        ports = {row.port for row in tail.rows}

        def link(uses: Sequence[Use], tail: Card, head: Card, **more: Any) -> Link:
            part, _ = _carried(uses)
            steps = sorted({use.target.step for use in uses if use.source.constant is None} - {0})
            level = scale.level(part.norm) if scale and part and not part.bad else None
            links.append(
                Link(tail.id, head.id, self._style(uses, part), level, steps=steps, **options | more)
            )
            return links[-1]

        if chips := self._chips(uses):
            for use, chip in zip(uses, chips, strict=True):
                self._add(chip, head.cluster).on_spine = options.get("on_spine", False) and len(chips) == 1
                beside = self._place_beside(head, chip_side) if self.graph.scalar and chip_side else ""
                port = (
                    port_of(use) if self.graph.scalar and port_of(use) in ports and not chip.on_spine else ""
                )
                link(
                    [use],
                    tail,
                    chip,
                    tail_port=port and f"{port}:e",
                    head_port="w" * bool(beside),
                    length=1 + bool(beside),
                    beside="",
                )
                link([use], chip, head, arrow=False, beside=beside)
            return
        part, exact = _carried(uses)
        if is_skip and scale and part is not None:
            label = "skip ‖grad‖" if exact else "largest ‖grad‖"
            chip = self.writer.norm_chip(label, part, max(use.target.step for use in uses))
            chip.vertices = [uses[0].target.index]
            placed = self._stand_beside_spine(self._add(chip, head.cluster), tail, head)
            link(
                uses,
                tail,
                chip,
                tail_port="e" * (placed and tail.on_spine and tail.cluster in ("", chip.cluster)),
            )
            link(uses, chip, head, arrow=False, head_port="e" * (placed and head.on_spine))
        else:
            link(uses, tail, head)

    def _stand_beside_spine(self, chip: Card, tail: Card, head: Card) -> bool:
        """Put a skip connection's chip halfway along it, on the side that the parameters leave free."""
        between = self.cards[self._unit_at(tail.span.start) + 1 : self._unit_at(head.span.start)]
        free = [card for card in between if card.on_spine and (card.id, "after") not in self.taken]
        if free := [card for card in free if card.cluster == head.cluster]:
            neighbour = free[len(free) // 2]
            side = self._place_beside(neighbour, "after")
            self.picture.links.append(Link(chip.id, neighbour.id, "invisible", beside=side))
        self.taken.update(
            (card.id, "after") for card in (tail, *between, head) if free
        )  # the link passes there
        return bool(free)

    def _add_cuts_and_notes(self) -> None:
        for vertex, card in self.card_of_source.items():
            for cut in vertex.constant.cuts.values() if vertex.constant else ():
                source = self.graph.of_node.get(cut.node and cut.node())
                # A cut from a later op cannot be, and one from inside the same card shows nothing.
                if source is not None and source.op and is_drawn_cut(cut) and vertex.uses:
                    at = self._unit_at(source.index)
                    if at < self._unit_at(vertex.uses[-1].target.index):
                        self.picture.links.append(Link(self.cards[at].id, card.id, "cut", arrow=False))
        for finding in self.writer.findings:
            origin = self.graph.vertices[finding.marked[0]] if finding.is_fault else None
            card = origin and (
                self.cards[self._unit_at(origin.index)] if origin.op else self.card_of_source.get(origin)
            )
            if card:
                note = self._add(self.writer.note(finding), card.cluster)
                sides = (
                    ("before", "after")
                    if origin and not origin.op and not card.on_spine
                    else ("after", "before")
                )
                self.picture.links.append(
                    Link(note.id, card.id, "note", beside=self._place_beside(card, *sides))
                )

    def _add_unreached(self) -> None:
        """Loose cards for the parameters that are not in the graph, by layer or, if those are many, by block."""
        unreached = unreached_parameters(self.graph)
        marks = {name: finding.mark for finding in self.writer.findings for name in finding.parameters}
        for depth in range(max((name.count(".") for name in unreached), default=0), -1, -1):
            loose: dict[Any, dict[str, Any]] = collections.defaultdict(dict)
            for name, parameter in unreached.items():
                loose[tuple(name.split(".")[:-1][:depth]), marks.get(name)][name] = parameter
            if len(loose) <= _MOST_LOOSE:
                break
        free = [
            card
            for card in self.cards
            if card.on_spine and not card.cluster and (card.id, "before") not in self.taken
        ]
        for (_, mark), parameters in loose.items():
            card = self._add(self.writer.of_parameters(parameters), "")
            card.rows += [warning_row(mark)] if mark else []
            card.parameters = tuple(parameters)
            if free:
                self.picture.links.append(Link(card.id, free.pop().id, "invisible", beside="before"))

    def _title(self) -> str:
        graph, root = self.graph, self.graph.root
        if fault := next((finding for finding in self.writer.findings if finding.is_fault), None):
            return fault.what
        if self.folding.by_module:
            return text.listing([type(model).__name__ for model in graph.models])
        is_simple = graph.scalar or (graph.recorded and len(graph.ops) <= 5)
        formula = formulas.whole_formula(graph.ops) if is_simple else None
        if formula is None or not all(leaf.named for leaf in graph.leaves):
            return f"The graph of {root.name}"
        return f"{root.name} = {formula}" if root.named else formula

    def _subtitle(self) -> str:
        graph, findings, root = self.graph, self.writer.findings, self.graph.root
        if fault := next((finding for finding in findings if finding.is_fault), None):
            clean = (
                fault.kind == "backward"
                and graph.recorded
                and not any(v.value and v.value.bad for v in graph.vertices)
            )
            spread = (
                [f"{fault.details[-1][:-1]} along the dashed path".replace("It ", "it ", 1)]
                if len(fault.details) > 1
                else []
            )
            return (
                text.DOT.join(
                    filter(
                        None,
                        [fault.path, str(fault.site or ""), "every forward value is finite" * clean, *spread],
                    )
                )
                or fault.advice
            )
        direction = "left to right" if graph.scalar else "top to bottom"
        flow = f"computed {direction}; " + (
            "arrows carry the gradient back" if graph.passed else "backward has not run"
        )
        facts = []
        if self.folding.by_module:
            size = sum(math.prod(p.shape) for model in graph.models for p in model.parameters())
            facts += [text.count(size, "parameter"), str(self.writer.dtype)]
            facts += (
                [f"{root.name} {text.number(root.value.item())}"] if root.value and not root.shape else []
            )
        elif not graph.scalar:
            facts += [text.count(len(graph.ops), "op"), str(self.writer.dtype)]
        facts.append(flow)
        shared = [vertex for vertex in graph.vertices if len(vertex.uses) > 1 and vertex.grad]
        if graph.scalar and len(shared) == 1:
            times = "twice" if len(shared[0].uses) == 2 else f"{len(shared[0].uses):,} times"
            facts.append(f"{text.shorten(shared[0].name, 20)} is used {times}, so its contributions add")
        if not graph.recorded and not graph.scalar and graph.ops:
            facts.append("ag.record() adds every value, gradient and module")
        facts += [f"⚠ {text.count(len(findings), 'warning')}"] * bool(findings)
        return text.DOT.join(facts)
