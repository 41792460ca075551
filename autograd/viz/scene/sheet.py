"""What a single picture and the page's atlas have in common: how cards are added, and what links them."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

from autograd.viz import text
from autograd.viz.recording.vertex import Use, Vertex
from autograd.viz.scene.captions import captions
from autograd.viz.scene.cards import Cards, chain_rule_chip, norm_chip
from autograd.viz.scene.folding import Side
from autograd.viz.scene.outline import Group, kind_of
from autograd.viz.scene.picture import Card, Cluster, Link, Picture
from autograd.viz.scene.rows import port_of, worst
from autograd.viz.summary import Summary, joined


class Sheet:
    """A picture in the making."""

    def __init__(self, writer: Cards, title: str | None) -> None:
        self.writer, self.folding, self.graph = writer, writer.folding, writer.graph
        heading, subtitle = captions(writer)
        self.picture = Picture(title or heading, subtitle, self.graph.scalar, writer.scale)
        self.taken: set[tuple[str, str]] = set()  # the places beside a card that are in use

    def add(self, card: Card, cluster: str = "") -> Card:
        """Give a card its id."""
        card.id, card.cluster = f"n{len(self.picture.cards)}", cluster
        self.picture.cards.append(card)
        return card

    def add_frame(self, frame_id: str, group: Group, parent: str) -> None:
        """Describe the frame of an open group."""
        name = group.name or group.type_name or text.count(len(group.span), "op")
        detail = (group.type_name or kind_of(group)) if group.name else ""
        self.picture.clusters.append(
            Cluster(frame_id, text.shorten(name), detail * (detail != name), parent, group)
        )

    def place_beside(self, card: Card, *sides: str) -> str:
        """Take the first of some places beside a card that is still free. If none is, the result is empty."""
        side = next((side for side in sides if (card.id, side) not in self.taken), "")
        self.taken.add((card.id, side))
        return side

    def place_source(self, head: Card, source: Vertex) -> str:
        """Parameters stand before what uses them, and a model's inputs after. Scalars have no such rows."""
        if self.graph.scalar:
            return ""
        is_input = self.folding.by_module and not self.folding.is_weight(source)
        return self.place_beside(head, *("after", "before") if is_input else ("before", "after"))

    def uses_by_side(self, member: Group | Vertex) -> list[tuple[Side, list[Use]]]:
        """What stands beside a unit, each with the edges that come from it."""
        uses_of = collections.defaultdict(list)
        for op in self.folding.ops_of(member):
            for use in op.inputs:
                uses_of[use.source].append(use)
        return [
            (side, [use for v in side.vertices for use in uses_of[v]]) for side in self.folding.sides(member)
        ]

    def leader(self, sides: Sequence[Side]) -> Side | None:
        """The card that continues a line which starts here: a model's input, or else a leaf."""
        by_module = self.folding.by_module

        def rank(side: Side) -> tuple[bool, int]:
            return bool(side.vertices[0].constant) != by_module, len(side.vertices[0].uses)

        candidates = [side for side in sides if not (by_module and self.folding.is_weight(side.vertices[0]))]
        return min(candidates, key=rank, default=None)

    def cut_from(self, vertex: Vertex) -> Vertex | None:
        """The op that made a detached tensor, if that is in the graph by another way."""
        cut = vertex.constant.cut if vertex.constant else None
        source = self.graph.of_node.get(cut.node()) if cut and cut.node else None
        return source if source is not None and source.op and vertex.uses else None

    def chips(self, head: Group | Vertex, uses: Sequence[Use]) -> list[Card]:
        """A chip with the chain rule for each of the edges between two cards, or for none."""
        if self.folding.by_module or isinstance(head, Group) or len(uses) > 2:
            return []
        if self.writer.tainted and not self.graph.scalar:  # the note says all that matters
            return []
        chips = [chip for chip in map(chain_rule_chip, uses) if chip]
        return chips if len(chips) == len(uses) else []

    def skip_chip(self, uses: Sequence[Use]) -> Card | None:
        """A skip connection has a chip halfway along it, since neither card at its ends gives its norm."""
        part, exact = _carried(uses)
        if part is None or self.writer.scale is None:
            return None
        return norm_chip("skip ‖grad‖" if exact else "largest ‖grad‖", part, uses[0].target)

    def port(self, tail: Card, use: Use) -> str:
        """The row of a scalar's card at which a contribution lands, if it has one."""
        return (
            port_of(use) if self.graph.scalar and any(row.port == port_of(use) for row in tail.rows) else ""
        )

    def link(self, tail: Card, head: Card, uses: Sequence[Use], **route: Any) -> None:
        """Join two cards by one line, which stands for some edges."""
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
