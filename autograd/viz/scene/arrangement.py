"""Putting cards, links and frames together into the description of one picture.

The longest path is the spine, which is drawn straight. Parameters stand before it (at its left), and inputs,
notes and skip connections after it.
"""

from __future__ import annotations

import bisect
import collections
from collections.abc import Iterator, Sequence
from typing import Any

from autograd.viz import text
from autograd.viz.diagnosis.missing import unreached_parameters
from autograd.viz.recording.vertex import Use, Vertex
from autograd.viz.scene.captions import captions
from autograd.viz.scene.cards import Cards, chain_rule_chip, norm_chip, note, stand_in
from autograd.viz.scene.folding import MOST_USES, Side, Unit
from autograd.viz.scene.outline import Group, kind_of, span_of
from autograd.viz.scene.picture import Card, Cluster, Link, Picture
from autograd.viz.scene.rows import port_of, warning_row, worst
from autograd.viz.summary import Summary, joined

_MOST_LOOSE = 6  # cards of parameters that the graph does not reach


def describe(cards: Cards, units: Sequence[Unit], title: str | None = None) -> Picture:
    """The picture that shows these units."""
    return _Scene(cards, units, title).picture


def _carried(uses: Sequence[Use]) -> tuple[Summary | None, bool]:
    """The gradient along a link that stands for several edges, and whether it is exact or the largest."""
    by_source = collections.defaultdict(list)
    for use in uses:
        if use.contribution is not None:
            by_source[use.source].append(use.contribution)
    parts, exact = [], True
    for source, contributions in by_source.items():
        if len(contributions) == len(source.uses) > 1 and source.grad is not None:
            parts.append(source.grad)
        else:  # norms do not add
            parts.append(worst(contributions))
            exact = exact and len(contributions) == 1
    return joined(parts) if parts else None, exact


class _Scene:
    """Units are known by their place in forward order, `at`."""

    def __init__(self, writer: Cards, units: Sequence[Unit], title: str | None) -> None:
        self.writer, self.folding, self.graph, self.units = writer, writer.folding, writer.graph, units
        heading, subtitle = captions(writer)
        self.picture = Picture(title or heading, subtitle, self.graph.scalar, writer.scale)
        self.frames: dict[Group, str] = {self.folding.top: ""}
        self.starts = [span_of(unit.member).start for unit in units]
        self.rows = self.folding.rows(units)
        self.cards = [self._add(writer.of_unit(*unit), self._frame(unit.frame)) for unit in units]
        self.card_of_source: dict[Vertex, Card] = {}
        self.taken: set[tuple[str, str]] = set()  # the places beside a card that are in use

        # For each unit, the edges that come into it, by the unit that they come from.
        self.incoming: list[dict[int, list[Use]]] = [collections.defaultdict(list) for _ in units]
        for at in range(len(units)):
            for use in self._uses_in(at):
                if use.source.index < self.starts[at]:
                    self.incoming[at][self._unit_at(use.source.index)].append(use)
        self.fan_out = collections.Counter(source for sources in self.incoming for source in sources)
        self.spine = self._find_spine()

        if not units:
            root = self.graph.root
            self.card_of_source[root] = self._add(writer.of_sources([root], ()), "")
        for at in range(len(units)):
            self._add_sides(at)
        self._add_notes()
        for at in range(len(units)):
            self._link_units(at)
        self._link_cuts()
        self._add_unreached()
        if rest := sum(len(card.span) for card in self.cards if card.kind == "rest"):
            whole = len(self.graph.ops)
            self.picture.notice = (
                f"{rest:,} of {whole:,} ops are folded into “…” cards, to keep this readable."
            )

    def _add(self, card: Card, cluster: str) -> Card:
        card.id, card.cluster = f"n{len(self.picture.cards)}", cluster
        self.picture.cards.append(card)
        return card

    def _frame(self, group: Group) -> str:
        if group not in self.frames:
            parent = self._frame(next(outer for outer in group.lineage()[1:] if outer.kind != "repeat"))
            self.frames[group] = f"g{len(self.frames)}"
            name = text.shorten(group.name or group.type_name, 48)
            detail = (group.type_name or kind_of(group)) if group.name else ""
            self.picture.clusters.append(Cluster(self.frames[group], name, detail, parent, group))
        return self.frames[group]

    def _unit_at(self, index: int) -> int:
        return bisect.bisect(self.starts, index) - 1

    def _uses_in(self, at: int) -> Iterator[Use]:
        return (use for op in self.folding.ops_of(self.units[at].member) for use in op.inputs)

    def _find_spine(self) -> dict[int, int]:
        """For each unit on the spine, the one before it. Of parallel branches it takes the middle one."""
        spine, at = {}, len(self.units) - 1
        while at >= 0:
            self.cards[at].on_spine = True
            deepest = [source for source in self.incoming[at] if self.rows[source] == self.rows[at] - 1]
            spine[at] = deepest[(len(deepest) - 1) // 2] if deepest else -1
            at = spine[at]
        return spine

    def _place_beside(self, card: Card, *sides: str) -> str:
        """Take the first of some places beside a card that is still free. If none is, the result is empty."""
        side = next((side for side in sides if (card.id, side) not in self.taken), "")
        self.taken.add((card.id, side))
        return side

    # Cards beside the units

    def _add_sides(self, at: int) -> None:
        head, sides = self.cards[at], self.folding.sides(self.units[at].member)
        uses_of = collections.defaultdict(list)
        for use in self._uses_in(at):
            uses_of[use.source].append(use)
        leader = None if self.incoming[at] else self._leader(sides)
        for side in sides:
            vertex, uses = side.vertices[0], [use for vertex in side.vertices for use in uses_of[vertex]]
            alone = side.redrawn or len(uses) == len(vertex.uses)  # no other unit links to its card
            tail = self.card_of_source.get(vertex)
            if tail is None or side.redrawn:
                tail = self.writer.of_sources(side.vertices, uses if side.redrawn else vertex.uses)
                self._add(tail, head.cluster if alone and side is not leader else "")
                for source in side.vertices:
                    self.card_of_source.setdefault(source, tail)
            if side is leader:
                on_spine = head.on_spine and (alone or self.folding.by_module)
                tail.on_spine |= on_spine
                self._connect(tail, head, uses, on_spine)
            elif chips := self._chips(uses):
                self._link_through(chips, tail, head, uses, side="before" if alone else "after")
            else:
                is_input = self.folding.by_module and not self.folding.is_weight(vertex)
                order = ("after", "before") if is_input else ("before", "after")
                fits_row = alone and not self.graph.scalar
                self._link(tail, head, uses, beside=self._place_beside(head, *order) if fits_row else "")

    def _leader(self, sides: Sequence[Side]) -> Side | None:
        """The card that continues a line which starts here: a model's input, or else a leaf."""
        by_module = self.folding.by_module

        def rank(side: Side) -> tuple[bool, int]:
            return bool(side.vertices[0].constant) != by_module, len(side.vertices[0].uses)

        candidates = [side for side in sides if not (by_module and self.folding.is_weight(side.vertices[0]))]
        return min(candidates, key=rank, default=None)

    def _add_notes(self) -> None:
        for fault in (finding for finding in self.writer.findings if finding.is_fault):
            origin = self.graph.vertices[fault.marked[0]]
            card = self.cards[self._unit_at(origin.index)] if origin.op else self.card_of_source.get(origin)
            if card is not None:
                # A card that stands beside another has only its outer side free.
                inner = [link.beside for link in self.picture.links if link.tail == card.id and link.beside]
                beside = self._place_beside(card, *inner or ("after", "before"))
                self.picture.links.append(
                    Link(self._add(note(fault, origin), card.cluster).id, card.id, "note", beside=beside)
                )

    def _add_unreached(self) -> None:
        """Loose cards for the parameters that are not in the graph, by layer or else by block."""
        unreached = unreached_parameters(self.graph)
        marks = {name: finding.mark for finding in self.writer.findings for name in finding.parameters}
        for depth in range(max((name.count(".") for name in unreached), default=0), -1, -1):
            loose: dict[Any, dict[str, Any]] = collections.defaultdict(dict)
            for name, parameter in unreached.items():
                loose[tuple(name.split(".")[:-1][:depth]), marks.get(name)][name] = parameter
            if len(loose) <= _MOST_LOOSE:
                break
        outside = [card for card in self.picture.cards if card.on_spine and not card.cluster]
        free = [card for card in outside if (card.id, "before") not in self.taken]
        for (_, mark), parameters in loose.items():
            card = self._add(self.writer.of_parameters(parameters), "")
            card.parameters = tuple(parameters)
            if mark:
                card.rows.append(warning_row(mark))
            if free:
                self.picture.links.append(Link(card.id, free.pop().id, "invisible", beside="before"))

    # Links

    def _link_units(self, at: int) -> None:
        head = self.cards[at]
        if head.cluster and not self.incoming[at]:  # or it would stand level with a card above its frame
            above = next((card for card in reversed(self.cards[:at]) if card.on_spine), head)
            if above.cluster != head.cluster:
                self.picture.links.append(Link(above.id, head.id, "invisible"))
        for source, uses in self.incoming[at].items():
            tail, on_spine = self.cards[source], self.spine.get(at) == source
            rows_passed = 0 if on_spine else self.rows[at] - self.rows[source] - 1
            if self.fan_out[source] > MOST_USES and rows_passed > 1:
                copy = self._add(stand_in(uses[0].source, uses), head.cluster)
                self._link(copy, head, uses, beside=self._place_beside(head, "before", "after"))
            elif self.fan_out[source] > 1 and rows_passed and self.writer.scale:
                self._link_skip(source, at, uses)
            else:
                self._connect(tail, head, uses, on_spine)

    def _link_skip(self, source: int, at: int, uses: Sequence[Use]) -> None:
        """A skip connection has a chip halfway along it, since neither card at its ends gives its norm."""
        tail, head, (part, exact) = self.cards[source], self.cards[at], _carried(uses)
        if part is None:
            self._link(tail, head, uses)
            return
        chip = norm_chip("skip ‖grad‖" if exact else "largest ‖grad‖", part, uses[0].target)
        self._add(chip, head.cluster)
        passed = [card for card in self.cards[source + 1 : at] if card.on_spine]
        free = [
            card for card in passed if card.cluster == head.cluster and (card.id, "after") not in self.taken
        ]
        tail_port = head_port = ""
        if free:
            self.picture.links.append(Link(chip.id, free[len(free) // 2].id, "invisible", beside="after"))
            self.taken.update((card.id, "after") for card in (tail, *passed, head))
            tail_port = "e" if tail.on_spine and tail.cluster in ("", head.cluster) else ""
            head_port = "e" if head.on_spine else ""
        self._link(tail, chip, uses, tail_port=tail_port)
        self._link(chip, head, uses, arrow=False, head_port=head_port)

    def _link_cuts(self) -> None:
        """Join a detached tensor to the op that made it, if that is in the graph by another way."""
        for vertex, card in self.card_of_source.items():
            cut = vertex.constant.cut if vertex.constant else None
            source = self.graph.of_node.get(cut.node()) if cut and cut.node else None
            if source is not None and source.op and vertex.uses:
                at = self._unit_at(source.index)
                if at < self._unit_at(vertex.uses[0].target.index):
                    self.picture.links.append(Link(self.cards[at].id, card.id, "cut", arrow=False))

    def _connect(self, tail: Card, head: Card, uses: Sequence[Use], on_spine: bool) -> None:
        if chips := self._chips(uses):
            self._link_through(chips, tail, head, uses, on_spine=on_spine)
        else:
            self._link(tail, head, uses, on_spine=on_spine)

    def _chips(self, uses: Sequence[Use]) -> list[Card]:
        """A chip for each of the edges between two cards, or for none."""
        if self.folding.by_module or not 0 < len(uses) <= 2:
            return []
        if self.writer.tainted and not self.graph.scalar:  # the note says all that matters
            return []
        if isinstance(self.units[self._unit_at(uses[0].target.index)].member, Group):
            return []
        chips = [chip for chip in map(chain_rule_chip, uses) if chip]
        return chips if len(chips) == len(uses) else []

    def _link_through(
        self,
        chips: list[Card],
        tail: Card,
        head: Card,
        uses: Sequence[Use],
        on_spine: bool = False,
        side: str = "",
    ) -> None:
        """Link two cards through chips. Between scalars, a chip may stand at one `side` of the head."""
        for use, chip in zip(uses, chips, strict=True):
            self._add(chip, head.cluster).on_spine = on_spine and len(chips) == 1
            route: dict[str, Any] = {}
            beside = self._place_beside(head, side) if self.graph.scalar and side else ""
            if beside:
                route |= {"head_port": "w", "length": 2}
            if self.graph.scalar and not chip.on_spine and any(row.port == port_of(use) for row in tail.rows):
                route["tail_port"] = f"{port_of(use)}:e"
            self._link(tail, chip, [use], on_spine=on_spine, **route)
            self._link(chip, head, [use], on_spine=on_spine, arrow=False, beside=beside)

    def _link(self, tail: Card, head: Card, uses: Sequence[Use], **route: Any) -> None:
        part, scale = _carried(uses)[0], self.writer.scale
        steps = sorted({use.target.step for use in uses if use.source.constant is None} - {0})
        level = scale.level(part.norm) if scale and part and not part.bad else None
        self.picture.links.append(
            Link(tail.id, head.id, self._style(uses, part), level, steps=steps, **route)
        )

    def _style(self, uses: Sequence[Use], part: Summary | None) -> str:
        tainted = self.writer.tainted
        sources = [use.source for use in uses]
        bad_value = any(source.index in tainted and source.value and source.value.bad for source in sources)
        if bad_value or (tainted and part and part.bad):
            return "tainted"
        if all(source.constant for source in sources):
            return "cut" if any(source.constant and source.constant.cut for source in sources) else "constant"
        if not any(use.target.step for use in uses):
            return "unknown" if self.graph.overwritten else "forward"
        if part is None and self.writer.scale:  # any blue would be read as a norm
            return "unknown"
        return "zero" if part is not None and part.all_zero else "gradient"
