"""A picture in Graphviz's DOT language."""

from __future__ import annotations

import collections
from typing import Any

from autograd.viz import palette
from autograd.viz.render import tables
from autograd.viz.scene.picture import Card, Link, Picture

_FEW_CYCLES = 40


def to_dot(picture: Picture) -> str:
    """The DOT source."""
    import graphviz

    widths = _widths(picture)
    cluster_of = {card.id: card.cluster for card in picture.cards}
    numbered = list(enumerate(picture.links))

    # Graphviz starts from the order of declaration, and may put a card on the wrong side if that is far off.
    cards_in, rows_in = collections.defaultdict(list), collections.defaultdict(list)
    at_left = {link.tail for link in picture.links if link.beside == "before"}
    for card in sorted(picture.cards, key=lambda card: card.id not in at_left):
        cards_in[card.cluster].append(card)
    for index, link in numbered:
        if link.beside:
            shared = cluster_of[link.head] if cluster_of[link.head] == cluster_of[link.tail] else ""
            rows_in[shared].append((index, link))

    def fill(graph: Any, cluster_id: str, depth: int) -> None:
        for card in cards_in[cluster_id]:
            table = (
                tables.chip_label(card) if card.kind == "chip" else tables.card_label(card, widths[card.id])
            )
            graph.node(card.id, f"<{table}>", **_node_attributes(card, picture))
        for index, link in rows_in[cluster_id]:
            with graph.subgraph(graph_attr={"rank": "same"}) as row:
                _add_edge(row, link, index)
        for cluster in (cluster for cluster in picture.clusters if cluster.parent == cluster_id):
            with graph.subgraph(name=f"cluster_{cluster.id}") as frame:
                frame.attr(id=cluster.id, label=f"<{tables.frame_label(cluster)}>", margin="10")
                frame.attr(
                    style="rounded,filled", fillcolor=palette.FRAMES[depth % 2], color=palette.FRAME_BORDER
                )
                fill(frame, cluster.id, depth + 1)

    top = graphviz.Digraph("numbagrad", node_attr={"shape": "plain", "fontname": palette.SANS})
    top.attr(label=f"<{tables.heading(picture)}>", labelloc="t", labeljust="l", fontname=palette.SANS)
    top.attr(bgcolor=palette.PAGE, pad="0.3", newrank="true", remincross="false")
    if picture.sideways:
        top.attr(rankdir="LR", ranksep="0.25", nodesep="0.3")
    else:  # dashes need room to be seen
        top.attr(ranksep="0.42" if any(card.state for card in picture.cards) else "0.3", nodesep="0.45")
    if len(picture.links) > len(picture.cards) + _FEW_CYCLES:  # a tangle: settle for a rougher layout
        top.attr(nslimit="2", mclimit="0.3")
    fill(top, "", 0)
    for index, link in numbered:
        if not link.beside:
            _add_edge(top, link, index)
    return top.source


def _widths(picture: Picture) -> dict[str, int]:
    """The cards of a column share one width."""
    cards = [card for card in picture.cards if card.kind != "chip"]
    widths = {card.id: tables.natural_width(card) for card in cards}
    spine = [card.id for card in cards if card.on_spine]
    leaves = [card.id for card in cards if card.kind == "leaf" and not card.on_spine]
    for column in () if picture.sideways else (spine, leaves):
        widths |= dict.fromkeys(column, max((widths[card] for card in column), default=0))
    return widths


def _node_attributes(card: Card, picture: Picture) -> dict[str, str]:
    classes = card.kind if card.kind in ("chip", "note") else f"card {card.kind} {card.state}".strip()
    attributes = {"id": card.id, "class": classes, "group": "spine" if card.on_spine else ""}
    if card.kind == "chip":
        attributes |= {"shape": "box", "style": "rounded,filled", "fillcolor": palette.CHIP}
        attributes |= {"width": "0", "height": "0", "margin": "0.1,0.05"}
        attributes |= {"color": palette.RAMP[0]} if picture.scale else {"penwidth": "0"}
    return attributes


def line_of(link: Link) -> palette.Line:
    """How a link is drawn."""
    line = palette.LINES[link.style]
    if link.style == "gradient" and link.level is not None:
        line = line._replace(colour=palette.RAMP[link.level], width=palette.WIDTHS[link.level])
    if link.style == "tainted" and not link.steps:
        line = line._replace(arrow="forward")
    return line if link.arrow else line._replace(arrow="none")


def _add_edge(graph: Any, link: Link, index: int) -> None:
    colour, width, dashes, arrow, _ = line_of(link)
    ends = [f"{link.tail}:{link.tail_port}".rstrip(":"), f"{link.head}:{link.head_port}".rstrip(":")]
    if link.beside == "after":  # within a row, an edge's tail comes first
        ends, arrow = ends[::-1], {"forward": "back", "back": "forward"}.get(arrow, arrow)
    attributes = {
        "id": f"e{index}",
        "class": link.style,
        "color": colour,
        "penwidth": str(width),
        "style": dashes,
        "dir": arrow,
        "arrowsize": f"{min(0.7, 0.8 - 0.075 * width):.2f}",
    }
    if link.style == "cut":
        attributes |= {"arrowhead": "nonetee", "arrowtail": "nonetee", "arrowsize": "1.2"}
    if not link.beside:
        attributes |= {"weight": "50" if link.on_spine else "2", "minlen": str(link.length)}
    graph.edge(*ends, **attributes)
