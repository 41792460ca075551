"""Putting cards, links and frames together into the description of one picture.

The longest path is the spine, which is drawn straight. Parameters stand before it (at its left), and inputs,
notes and skip connections after it.
"""

from __future__ import annotations

import bisect
import collections
from collections.abc import Iterator, Sequence
from typing import Any

from autograd.viz.recording.vertex import Use, Vertex
from autograd.viz.scene.cards import Cards, note, stand_in
from autograd.viz.scene.folding import MOST_USES, Unit
from autograd.viz.scene.outline import Group, frame_around, span_of
from autograd.viz.scene.picture import Card, Link, Picture
from autograd.viz.scene.sheet import Sheet


def describe(cards: Cards, units: Sequence[Unit], title: str | None = None) -> Picture:
    """The picture that shows these units."""
    return _Arrangement(cards, units, title).picture


class _Arrangement(Sheet):
    """Units are known by their place in forward order, `at`."""

    def __init__(self, writer: Cards, units: Sequence[Unit], title: str | None) -> None:
        super().__init__(writer, title)
        self.units = units
        self.frames: dict[Group, str] = {self.folding.top: ""}
        self.starts = [span_of(unit.member).start for unit in units]
        self.rows = self.folding.rows(units)
        self.cards = [self.add(writer.of_unit(*unit), self._frame(unit.frame)) for unit in units]
        self.card_of_source: dict[Vertex, Card] = {}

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
            self.card_of_source[root] = self.add(writer.of_sources([root], ()), "")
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

    def _frame(self, group: Group) -> str:
        if group not in self.frames:
            parent = self._frame(frame_around(group))
            self.frames[group] = f"g{len(self.frames)}"
            self.add_frame(self.frames[group], group, parent)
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

    # Cards beside the units

    def _add_sides(self, at: int) -> None:
        head, member = self.cards[at], self.units[at].member
        leader = None if self.incoming[at] else self.leader(self.folding.sides(member))
        for side, uses in self.uses_by_side(member):
            vertex = side.vertices[0]
            alone = side.redrawn or len(uses) == len(vertex.uses)  # no other unit links to its card
            tail = self.card_of_source.get(vertex)
            if tail is None or side.redrawn:
                tail = self.writer.of_sources(side.vertices, uses if side.redrawn else vertex.uses)
                self.add(tail, head.cluster if alone and side is not leader else "")
                for source in side.vertices:
                    self.card_of_source.setdefault(source, tail)
            if side is leader:
                on_spine = head.on_spine and (alone or self.folding.by_module)
                tail.on_spine |= on_spine
                self._connect(tail, head, uses, on_spine)
            elif chips := self._chips(uses):
                self._link_through(chips, tail, head, uses, side="before" if alone else "after")
            else:
                self.link(tail, head, uses, beside=self.place_source(head, vertex) if alone else "")

    def _add_notes(self) -> None:
        for fault in (finding for finding in self.writer.findings if finding.is_fault):
            origin = self.graph.vertices[fault.marked[0]]
            card = self.cards[self._unit_at(origin.index)] if origin.op else self.card_of_source.get(origin)
            if card is not None:
                # A card that stands beside another has only its outer side free.
                inner = [link.beside for link in self.picture.links if link.tail == card.id and link.beside]
                beside = self.place_beside(card, *inner or ("after", "before"))
                self.picture.links.append(
                    Link(self.add(note(fault, origin), card.cluster).id, card.id, "note", beside=beside)
                )

    def _add_unreached(self) -> None:
        outside = [card for card in self.picture.cards if card.on_spine and not card.cluster]
        free = [card for card in outside if (card.id, "before") not in self.taken]
        for card in self.writer.of_unreached():
            self.add(card)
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
                copy = self.add(stand_in(uses[0].source, uses), head.cluster)
                self.link(copy, head, uses, beside=self.place_beside(head, "before", "after"))
            elif self.fan_out[source] > 1 and rows_passed and (chip := self.skip_chip(uses)):
                self._link_skip(source, at, uses, chip)
            else:
                self._connect(tail, head, uses, on_spine)

    def _link_skip(self, source: int, at: int, uses: Sequence[Use], chip: Card) -> None:
        tail, head = self.cards[source], self.cards[at]
        self.add(chip, head.cluster)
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
        self.link(tail, chip, uses, tail_port=tail_port)
        self.link(chip, head, uses, arrow=False, head_port=head_port)

    def _link_cuts(self) -> None:
        for vertex, card in self.card_of_source.items():
            if source := self.cut_from(vertex):
                at = self._unit_at(source.index)
                if at < self._unit_at(vertex.uses[0].target.index):
                    self.picture.links.append(Link(self.cards[at].id, card.id, "cut", arrow=False))

    def _connect(self, tail: Card, head: Card, uses: Sequence[Use], on_spine: bool) -> None:
        if chips := self._chips(uses):
            self._link_through(chips, tail, head, uses, on_spine=on_spine)
        else:
            self.link(tail, head, uses, on_spine=on_spine)

    def _chips(self, uses: Sequence[Use]) -> list[Card]:
        return self.chips(self.units[self._unit_at(uses[0].target.index)].member, uses) if uses else []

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
            self.add(chip, head.cluster).on_spine = on_spine and len(chips) == 1
            route: dict[str, Any] = {}
            beside = self.place_beside(head, side) if self.graph.scalar and side else ""
            if beside:
                route |= {"head_port": "w", "length": 2}
            if not chip.on_spine and (port := self.port(tail, use)):
                route["tail_port"] = f"{port}:e"
            self.link(tail, chip, [use], on_spine=on_spine, **route)
            self.link(chip, head, [use], on_spine=on_spine, arrow=False, beside=beside)
