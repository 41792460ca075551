"""Every card and link that the page may need, whichever groups its reader opens.

The cards of ops and groups form a tree. There is a link for each pair that can be seen together, so the
page only has to keep the links whose two ends it shows.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from autograd.viz.recording.vertex import Use, Vertex
from autograd.viz.scene.cards import Cards, note
from autograd.viz.scene.folding import Side, Unit
from autograd.viz.scene.outline import Group, frame_around, part_of
from autograd.viz.scene.picture import Card, Link
from autograd.viz.scene.sheet import Sheet

MOST_UNITS = 10_000  # in the tree; the groups beyond, the innermost, stay closed
_MOST_MEMBERS = 40  # that one group opens into; more are folded in tens, hundreds and so on


class Atlas(Sheet):
    """All that can be shown, starting from the picture of some `units`.

    Attributes:
        picture: all cards and links. A group's frame has the id of its card.
        members: by the id of a group that opens, those of the cards in it. The top has the id "".
        opened: the groups that are open at first.
        loose: the cards that are always shown, though nothing links to them.
        is_whole: whether there was room to let every group open.
    """

    def __init__(self, writer: Cards, units: Sequence[Unit], title: str | None) -> None:
        super().__init__(writer, title)
        self.members: dict[str, list[str]] = {"": []}
        self.is_whole = True
        self._units: dict[str, Unit] = {}
        self._lineages: list[list[Card]] = [
            [] for _ in self.graph.ops
        ]  # each op's cards, from the outside in
        self._frames: dict[Group, str] = {self.folding.top: ""}
        self._sources: dict[Any, Card] = {}

        self._open_all([self._add_unit(unit, self._frame(unit.frame)) for unit in units])
        self.opened = list(self._frames.values())[1:]
        cards, fed = list(self.picture.cards), self._link_units()
        for card in cards:
            self._add_sides(card, card.id in fed)
        lone = [] if units else [self._source(Side((self.graph.root,), False), [], 0)]
        self.loose = [card.id for card in (*map(self.add, writer.of_unreached()), *lone)]
        self._link_cuts()
        self._add_notes()

    # The tree

    def _add_unit(self, unit: Unit, parent: str) -> Card:
        card = self.add(self.writer.of_unit(*unit), parent)
        self._units[card.id] = unit
        self.members[parent].append(card.id)
        for index in card.span:
            self._lineages[index].append(card)
        return card

    def _let_open(self, card: Card) -> None:
        self.members[card.id] = []
        self.add_frame(card.id, self._units[card.id].member, card.cluster)

    def _frame(self, group: Group) -> str:
        """The id of a group that is open in the first picture."""
        if group not in self._frames:
            outer = frame_around(group)
            self._let_open(card := self._add_unit(Unit(group, outer), self._frame(outer)))
            self._frames[group] = card.id
        return self._frames[group]

    def _open_all(self, closed: list[Card]) -> None:
        marked = [vertex.index for vertex in self.folding.marked]
        for card in closed:  # which grows meanwhile
            group, outer = self._units[card.id]
            if not isinstance(group, Group) or not group.can_open:
                continue
            if len(self._units) >= MOST_UNITS and not any(index in card.span for index in marked):
                self.is_whole = False
            else:
                self._let_open(card)
                frame = outer if group.kind in ("repeat", "rest") else group
                closed += [self._add_unit(Unit(member, frame), card.id) for member in _in_few_parts(group)]

    # Links

    def _link_units(self) -> set[str]:
        """Link each pair that an edge joins. The result is the cards that such a link leads to."""
        pairs: dict[tuple[str, str], list[Use]] = collections.defaultdict(list)
        for use in (use for op in self.graph.ops for use in op.inputs if use.source.op):
            for tail, head in itertools.product(*self._apart(use.source, use.target)):
                pairs[tail.id, head.id].append(use)
        cards = {card.id: card for card in self.picture.cards}
        for (tail_id, head_id), uses in pairs.items():
            tail, head = cards[tail_id], cards[head_id]
            may_skip = tail.span.stop < head.span.start
            self._connect(tail, head, uses, self.skip_chip(uses) if may_skip else None)
        return {head_id for _, head_id in pairs}

    def _apart(self, first: Vertex, second: Vertex) -> tuple[list[Card], list[Card]]:
        """The cards that hold one of two ops, and not the other."""
        return (
            [card for card in self._lineages[first.index] if second.index not in card.span],
            [card for card in self._lineages[second.index] if first.index not in card.span],
        )

    def _connect(self, tail: Card, head: Card, uses: Sequence[Use], skip_chip: Card | None = None) -> None:
        chips = self.chips(self._units[head.id].member, uses)
        for use, chip in zip(uses, chips, strict=False):
            self.link(tail, head, [use], chip=self.add(chip).id, tail_port=self.port(tail, use))
        if not chips:
            self.link(tail, head, uses, skip_chip=self.add(skip_chip).id if skip_chip else "")

    def _add_sides(self, head: Card, is_fed: bool) -> None:
        member = self._units[head.id].member
        leader = None if is_fed else self.leader(self.folding.sides(member))
        for side, uses in self.uses_by_side(member):
            tail, first = self._source(side, uses, head.span.start), side.vertices[0]
            alone = side.redrawn or len(uses) == len(first.uses)
            fits_row = alone and side is not leader and not self.chips(member, uses)
            if beside := fits_row and self.place_source(head, first):
                self.link(tail, head, uses, beside=beside)
            else:
                self._connect(tail, head, uses)

    def _source(self, side: Side, uses: list[Use], start: int) -> Card:
        """A card keeps its id, and so stays selected, when the group that it stands beside opens."""
        key = side.vertices, (tuple(uses) or start) if side.redrawn else None
        if key not in self._sources:
            shown = uses if side.redrawn else side.vertices[0].uses
            self._sources[key] = self.add(self.writer.of_sources(side.vertices, shown))
        return self._sources[key]

    def _first_cards(self) -> Iterator[tuple[Vertex, Card]]:
        """Each leaf and constant, with those of its cards that stand at its first use."""
        for (vertices, uses), card in self._sources.items():
            for vertex in vertices:
                if not isinstance(uses, tuple) or not vertex.uses or vertex.uses[0] in uses:
                    yield vertex, card

    def _link_cuts(self) -> None:
        for vertex, card in self._first_cards():
            if source := self.cut_from(vertex):
                tails = self._apart(source, vertex.uses[0].target)[0]
                self.picture.links += [Link(tail.id, card.id, "cut", arrow=False) for tail in tails]

    def _add_notes(self) -> None:
        for fault in (finding for finding in self.writer.findings if finding.is_fault):
            origin = self.graph.vertices[fault.marked[0]]
            tail = self.add(note(fault, origin))
            for head in self._lineages[origin.index] if origin.op else ():
                beside = self.place_beside(head, "after", "before")
                self.picture.links.append(Link(tail.id, head.id, "note", beside=beside))
            heads = (card for vertex, card in self._first_cards() if vertex is origin)
            self.picture.links += [Link(tail.id, head.id, "note") for head in heads]


def _in_few_parts(group: Group) -> list[Any]:
    count, size = len(group.members), 1
    while count > _MOST_MEMBERS * size:
        size *= 10
    return [
        part_of(group, start, size) if size > 1 and start < count - 1 else group.members[start]
        for start in range(0, count, size)
    ]
