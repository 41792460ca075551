"""A picture in Graphviz's DOT language. Cards are HTML-like tables, and all sizes are in points."""

from __future__ import annotations

import collections
import html
import unicodedata
from collections.abc import Sequence
from typing import Any

from autograd.viz.picture import Bar, Card, Cell, Link, Picture, Row

PAGE, INK, GREY, BORDER = "#FFFFFF", "#1B2430", "#5B6778", "#B8C2CF"
OP_BAND, LEAF_BAND, LEAF_BORDER = "#EAEEF4", "#FCEFCB", "#C9A64B"
FRAMES, FRAME_BORDER = ("#F7F9FC", "#EFF3F9"), "#D5DCE6"
BLUE, CHIP = "#1D5FA8", "#E8F1FB"
FAULT, TINT, WARNING = "#B93C00", "#FDE9DE", "#7A5200"
ROOT_BAND, ON_BAND = "#1B2431", "#FFFFFE"  # the ink and the page, but distinct, so that a dark page can tell
RAMP = ("#8FBFE0", "#5C9FD3", "#2F7BBF", "#1A5499", "#0B2B5E")
WIDTHS = (1.2, 2, 3, 4.2, 5.6)
SANS, MONO = "DejaVu Sans", "DejaVu Sans Mono"

# Size, colour, whether monospaced, whether bold.
STYLES: dict[str, tuple[float, str, bool, bool]] = {
    "title": (18, INK, False, True),
    "subtitle": (11, GREY, False, False),
    "name": (12, INK, False, True),
    "label": (10, GREY, False, False),
    "small": (9.5, GREY, False, False),
    "words": (10, INK, False, False),
    "warning": (10, WARNING, False, True),
    "value": (11, INK, True, False),
    "muted": (11, GREY, True, False),
    "place": (10, GREY, True, False),
    "code": (11, INK, True, False),
    "product": (10.5, INK, True, False),
    "part": (11, BLUE, True, False),
    "gradient": (11, BLUE, True, True),
    "norm": (11, INK, True, True),
    "fault": (11, FAULT, True, True),
}
# By kind or state: the colours of the band, the border, the name and the detail, and the legend's words.
_LOOKS = {
    "origin": (FAULT, FAULT, ON_BAND, ON_BAND, "origin"),
    "tainted": (TINT, FAULT, INK, GREY, "tainted"),
    "leaf": (LEAF_BAND, LEAF_BORDER, INK, GREY, "leaf"),
    "op": (OP_BAND, BORDER, INK, GREY, "result of an op"),
    "constant": (PAGE, BORDER, GREY, GREY, "needs no gradient"),
    "root": (ROOT_BAND, ROOT_BAND, ON_BAND, FRAME_BORDER, "backward starts here"),
    "rest": (OP_BAND, BORDER, GREY, GREY, ""),
    "note": (PAGE, FAULT, FAULT, GREY, ""),
}
# By style: the colour, the width, the dashes, and the legend's words.
_LINES = {
    "forward": (BORDER, 1.4, "solid", ""),
    "gradient": (BLUE, 1.6, "solid", ""),
    "tainted": (FAULT, 2.2, "dashed", "carries NaN or inf"),
    "zero": (BLUE, 1.6, "dotted", "gradient is 0"),
    "constant": (BORDER, 1.2, "solid", ""),
    "cut": (GREY, 1.4, "dotted", "gradient cut off"),
    "note": (FAULT, 1.2, "solid", ""),
    "invisible": (BORDER, 1, "invis", ""),
}
_MARGIN, _BAND, _LINE, _GAP, _SWATCH, _SPARKLINE = 10, 24, 18, 6, 16, 28


def escape(words: str) -> str:
    """Text that stays text. A control character would blank the label, and `\\N` would become the node's id."""
    if not words.isprintable():
        words = "".join(
            "\ufffd" if unicodedata.category(c) in ("Cc", "Cs", "Cn", "Zl", "Zp") else c for c in words
        )
    return html.escape(words).replace("\\", "\\\\").replace("]", "&#93;")


def _font(words: str, style: str, colour: str = "") -> str:
    size, default, mono, bold = STYLES[style]
    inner, face = f"<B>{escape(words)}</B>" if bold else escape(words), f' FACE="{MONO}"' * mono
    return f'<FONT POINT-SIZE="{size}" COLOR="{colour or default}"{face}>{inner}</FONT>' if words else ""


def _text_width(words: str, style: str) -> int:
    """A slight overestimate for DejaVu. If a font is wider still, Graphviz widens the card."""
    size, _, mono, bold = STYLES[style]
    ems = sum(
        0.61 if mono else 0.36 if c in " .,:;'()[]ijlftr|" else 0.98 if c in "mwMW%@…" else 0.64
        for c in words
    )
    return round(ems * size * (1.13 if bold and not mono else 1)) + 2


def _tag(tag: str, content: str = "", **attributes: Any) -> str:
    given = "".join(
        f' {name.upper()}="{value}"' for name, value in attributes.items() if value not in ("", None)
    )
    return f"<{tag}{given}>{content}</{tag}>"


def _td(content: str = "", **attributes: Any) -> str:
    return _tag("TD", content, **attributes)


def _table(*rows: str, **attributes: Any) -> str:
    plain = {"border": 0, "cellborder": 0, "cellspacing": 0, "cellpadding": 0}
    return _tag("TABLE", "".join(f"<TR>{row}</TR>" for row in rows), **plain | attributes)


def _block(width: float, height: float, colour: str, border: str = "", valign: str = "") -> str:
    size = {"width": round(width), "height": max(1, round(height)), "fixedsize": "TRUE"}
    return _table(_td(), bgcolor=colour, border=int(bool(border)), color=border, valign=valign, **size)


def _cell_width(cell: Cell) -> int:
    return max(cell.width, _text_width(cell.text, cell.style) + 4) + _SWATCH * (cell.level is not None)


def _bar_width(bars: Sequence[Bar]) -> int:
    return max(3, min(14, 140 // len(bars)))


def _natural_width(card: Card) -> int:
    header = (
        _text_width(card.name, "name")
        + 14
        + _text_width(card.detail, "place" if card.kind == "note" else "label")
    )
    rows = [
        max(map(_cell_width, row.left)) + 6 + len(row.bars) * _bar_width(row.bars)
        if row.bars
        else sum(map(_cell_width, (*row.left, *row.right))) + 8
        for row in card.rows
    ]
    return max([header, 76, *rows])


class _Writer:
    """Writes cards. For the page, it gives an id to each piece of text that changes during backward."""

    def __init__(self, for_page: bool) -> None:
        self.for_page = for_page
        self.timelines: list[Sequence[tuple[int, str]]] = []

    def cell(self, cell: Cell, align: str, width: int | None = None, **attributes: Any) -> str:
        if self.for_page and cell.timeline:
            attributes |= {"id": f"t{len(self.timelines)}", "href": "#"}  # only a link keeps its id
            self.timelines.append(cell.timeline)
        fill = TINT if cell.tinted else OP_BAND if cell.style == "code" else ""
        swatch = (
            ""
            if cell.level is None
            else _td(width=_SWATCH - 9) + _td(_block(9, 9, RAMP[cell.level]), width=9)
        )
        width = _cell_width(cell) - _SWATCH * bool(swatch) if width is None else width
        gap = _GAP * cell.tinted
        words = _font(cell.text, cell.style)
        if words and STYLES[cell.style][2:] == (True, True):  # Graphviz sets these a point too high
            words = _table(_td(height=2), _td(words, align=align))
        return (
            _td(width=gap) * bool(gap)
            + _td(words, align=align, width=width - gap, bgcolor=fill, **attributes)
            + swatch
        )

    def row(self, row: Row, width: int) -> tuple[str, int]:
        """The cells of a row that fill `width` exactly, since a table spreads what is spare over all; and its height."""
        if row.bars:
            each = _bar_width(row.bars)
            gap = 1 + (each > 6)
            bars = [
                _block(
                    each - gap,
                    _SPARKLINE * bar.height,
                    FAULT if bar.level is None else RAMP[bar.level],
                    "",
                    "BOTTOM",
                )
                for bar in row.bars
            ]
            words = _table(
                *(self.cell(cell, "LEFT", width - each * len(bars), height=16) for cell in row.left)
            )
            return _td(words) + "".join(_td(bar, width=each) for bar in bars), _SPARKLINE + 6
        spare = width - sum(map(_cell_width, (*row.left, *row.right)))
        left = [self.cell(cell, "LEFT") for cell in row.left[:-1]]
        left.append(self.cell(row.left[-1], "LEFT", _cell_width(row.left[-1]) + spare))
        return "".join([*left, *(self.cell(cell, "RIGHT") for cell in row.right)]), _LINE

    def card(self, card: Card, width: int) -> str:
        band, border, name_colour, detail_colour, _ = _LOOKS[card.state or card.kind]
        if card.state == "tainted" and card.kind in ("leaf", "root"):
            band, _, name_colour, detail_colour, _ = _LOOKS[card.kind]

        def line(cells: str, height: int, port: str = "") -> str:
            return _td(_table(_td(width=_MARGIN, height=height) + cells + _td(width=_MARGIN)), port=port)

        style = "place" if card.kind == "note" else "label"
        detail_width = _text_width(card.detail, style)
        name = _td(_font(card.name, "name", name_colour), align="LEFT", width=width - detail_width)
        detail = _td(_font(card.detail, style, detail_colour), align="RIGHT", width=detail_width)
        rows, height = [line(name + detail, _BAND), _td(height=3)], _BAND + 3 + 5
        for row in card.rows:
            if row.ruled:
                rows.append(line(_td(_block(width, 1, BORDER)), 5))
            cells, row_height = self.row(row, width)
            rows.append(line(cells, row_height, row.port))
            height += row_height + 5 * row.ruled
        # Two tones in one fill keep the corners round.
        fill = f"{band};{(_BAND + 0.5) / (height + 2):.3f}:{PAGE}" if card.rows and band != PAGE else band
        rows = [*rows, _td(height=5)] if card.rows else rows[:1]
        return _table(
            *rows,
            border=1 + (card.state == "origin"),
            color=border,
            style="ROUNDED",
            bgcolor=fill,
            gradientangle=270,
        )

    def chip(self, card: Card) -> str:
        return _table(*(self.cell(row.left[0], "CENTER", 0, height=15) for row in card.rows))


def _legend(picture: Picture) -> str:
    def entry(mark: str, words: str, style: str = "label") -> str:
        return _td(mark) + _td(width=5, height=20) + _td(_font(words, style), align="LEFT") + _td(width=16)

    def dashes(colour: str, width: float, dash: str) -> str:
        piece, count = (6, 3) if dash == "dashed" else (2, 6)
        return _table("".join(_td(_block(piece, width, colour)) + _td(width=3) for _ in range(count)))

    lines, cards = [], []
    if picture.scale is not None:
        steps = zip(RAMP, WIDTHS, picture.scale.labels(), strict=True)
        lines = [entry(_block(26, width, colour), words) for colour, width, words in steps]
        lines[0] = entry(_block(26, WIDTHS[0], RAMP[0]), f"‖grad‖ {picture.scale.labels()[0]}")
    used = {link.style for link in picture.links}
    if "tainted" in used and "gradient" in used and picture.scale is None:
        lines.append(entry(_block(26, 2, BLUE), "finite gradient"))
    for style, (colour, width, dash, words) in _LINES.items():
        if words and style in used:
            lines.append(entry(dashes(colour, width, dash), words))
    looks = {look for card in picture.cards for look in (card.kind, card.state)}
    renamed = {"leaf": "parameters", "op": "op or module"} if picture.clusters or picture.scale else {}
    for look, (band, border, _, _, words) in _LOOKS.items():
        if words and look in looks:
            cards.append(entry(_block(18, 12, band, border), renamed.get(look, words)))
    if any(card.kind == "chip" and len(card.rows) == 3 for card in picture.cards):
        lines.append(entry("", "on each arrow: local derivative × upstream gradient = contribution", "words"))
    rows = [cards + lines] if picture.sideways or len(lines) < 3 else [lines, cards]
    return _table(_td(height=14), *("".join(row) for row in rows if row))


def _heading(picture: Picture) -> str:
    lines = [
        (picture.title, "title", 28),
        (picture.subtitle, "subtitle", 20),
        (picture.notice, "warning", 20),
    ]
    rows = [_td(_font(words, style), align="LEFT", height=height) for words, style, height in lines if words]
    return _table(*rows, _td(height=8))


def _edge(link: Link, index: int, sideways: bool) -> tuple[str, str, dict[str, str]]:
    colour, width, dash, _ = _LINES[link.style]
    if link.level is not None and link.style == "gradient":
        colour, width = RAMP[link.level], WIDTHS[link.level]
    ends = [f"{link.tail}:{link.tail_port}".rstrip(":"), f"{link.head}:{link.head_port}".rstrip(":")]
    points = {"forward": "forward", "constant": "none", "note": "none", "invisible": "none"}.get(
        link.style, "back"
    )
    if link.style == "tainted" and not link.steps:
        points = "forward"
    if link.beside == ("before" if sideways else "after"):  # in a row, the tail is at the left or below
        ends, points = ends[::-1], {"forward": "back", "back": "forward"}.get(points, points)
    attributes = {
        "id": f"e{index}",
        "class": link.style,
        "color": colour,
        "penwidth": str(width),
        "style": dash,
        "dir": points if link.arrow else "none",
        "arrowsize": f"{min(0.7, 0.8 - 0.075 * width):.2f}",
    }
    if link.style == "cut":
        attributes |= {"arrowhead": "tee", "arrowtail": "tee", "arrowsize": "1"}
    if not link.beside:
        attributes |= {"weight": "50" if link.on_spine else "2", "minlen": str(link.length)}
    return ends[0], ends[1], attributes


def to_dot(picture: Picture, for_page: bool = False) -> tuple[str, list[Sequence[tuple[int, str]]]]:
    """The DOT source and, for the page, the timelines of the texts with the ids `t0`, `t1`..."""
    import graphviz

    writer = _Writer(for_page)
    widths = {card.id: _natural_width(card) for card in picture.cards if card.kind != "chip"}
    if not picture.sideways:  # the cards of a column share one width
        for column in (
            [c for c in picture.cards if c.on_spine and c.kind != "chip"],
            [c for c in picture.cards if c.kind == "leaf" and not c.on_spine],
        ):
            widths |= dict.fromkeys(
                (card.id for card in column), max((widths[card.id] for card in column), default=0)
            )

    cards_in, clusters_in, rows_in = (collections.defaultdict(list) for _ in range(3))
    # Graphviz starts from the order of declaration, and may put a card on the wrong side if that is far off.
    at_left = {link.tail for link in picture.links if link.beside == "before"}
    for card in sorted(picture.cards, key=lambda card: (card.id not in at_left, not card.on_spine)):
        cards_in[card.cluster].append(card)
    for cluster in picture.clusters:
        clusters_in[cluster.parent].append(cluster)
    cluster_of = {card.id: card.cluster for card in picture.cards}
    edges = [_edge(link, index, picture.sideways) for index, link in enumerate(picture.links)]
    for link, edge in zip(picture.links, edges, strict=True):
        if link.beside:
            rows_in[cluster_of[link.head] if cluster_of[link.head] == cluster_of[link.tail] else ""].append(
                edge
            )

    def fill(graph: Any, cluster_id: str, depth: int) -> None:
        for card in cards_in[cluster_id]:
            common = {"id": card.id, "group": "spine" * card.on_spine}
            if card.kind == "chip":
                look = {"shape": "box", "style": "rounded,filled", "fillcolor": CHIP, "penwidth": "0"}
                size = {"width": "0", "height": "0", "margin": "0.1,0.05"}
                graph.node(card.id, f"<{writer.chip(card)}>", **{"class": "chip"} | common | look | size)
            else:
                classes = "note" if card.kind == "note" else f"card {card.kind} {card.state}".strip()
                graph.node(card.id, f"<{writer.card(card, widths[card.id])}>", **{"class": classes} | common)
        for tail, head, attributes in rows_in[cluster_id]:
            with graph.subgraph(graph_attr={"rank": "same"}) as row:
                row.edge(tail, head, **attributes)
        for cluster in clusters_in[cluster_id]:
            with graph.subgraph(name=f"cluster_{cluster.id}") as frame:
                label = (
                    _td(_font(f"▾ {cluster.name}", "name"))
                    + _td(width=8)
                    + _td(_font(cluster.detail, "label"))
                )
                frame.attr(
                    id=cluster.id, label=f"<{_table(label)}>", labelloc="t", margin="10", peripheries="1"
                )
                frame.attr(style="rounded,filled", fillcolor=FRAMES[depth % 2], color=FRAME_BORDER)
                fill(frame, cluster.id, depth + 1)

    top = graphviz.Digraph("numbagrad", node_attr={"shape": "plain", "fontname": SANS})
    top.attr(
        label=f"<{_heading(picture)}>", labelloc="t", labeljust="l", fontname=SANS, bgcolor=PAGE, pad="0.3"
    )
    top.attr(
        newrank="true",
        remincross="false",
        rankdir="LR" if picture.sideways else "TB",
        ranksep="0.25" if picture.sideways else "0.3",
        nodesep="0.3" if picture.sideways else "0.45",
    )
    with top.subgraph(name="cluster_page") as page:
        page.attr(id="legend", label=f"<{_legend(picture)}>", labelloc="b", margin="0", peripheries="0")
        fill(page, "", 0)
        for link, (tail, head, attributes) in sorted(
            zip(picture.links, edges, strict=True), key=lambda pair: not pair[0].on_spine
        ):
            if not link.beside:
                page.edge(tail, head, **attributes)
    return top.source, writer.timelines
