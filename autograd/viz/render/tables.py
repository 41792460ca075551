"""Cards, the heading and the legend as Graphviz's HTML-like tables.

A table spreads spare width over all its columns, so each cell here is given a width and they add up.
"""

from __future__ import annotations

import html
import unicodedata
from collections.abc import Sequence
from typing import Any

from autograd.viz import palette
from autograd.viz.palette import FONTS, RAMP, Line, Look
from autograd.viz.render import legend
from autograd.viz.scene.picture import Bar, Card, Cell, Cluster, Picture, Row

_MARGIN, _GAP, _SWATCH = 10, 6, 16  # widths
_BAND, _LINE, _RULE, _SPARKLINE = 24, 18, 5, 28  # heights
_NOT_TEXT = ("Cc", "Cs", "Cn", "Zl", "Zp")
_NARROW, _WIDE = " .,:;'()[]ijlftr|", "mwMW%@…"


def escape(words: str) -> str:
    """Text that stays text. A control character would blank the label, and `\\N` become the node's id."""
    if not words.isprintable():
        words = "".join("\ufffd" if unicodedata.category(c) in _NOT_TEXT else c for c in words)
    return html.escape(words).replace("\\", "\\\\").replace("]", "&#93;")


def _tag(tag: str, content: str, **attributes: Any) -> str:
    given = "".join(f' {name.upper()}="{value}"' for name, value in attributes.items() if value != "")
    return f"<{tag}{given}>{content}</{tag}>"


def _td(content: str = "", **attributes: Any) -> str:
    return _tag("TD", content, **attributes)


def _table(*rows: str, **attributes: Any) -> str:
    plain = {"border": 0, "cellborder": 0, "cellspacing": 0, "cellpadding": 0}
    return _tag("TABLE", "".join(f"<TR>{row}</TR>" for row in rows), **plain | attributes)


def _block(width: float, height: float, colour: str, **attributes: Any) -> str:
    size = {"width": round(width), "height": max(1, round(height)), "fixedsize": "TRUE"}
    return _table(_td(), bgcolor=colour, **size, **attributes)


def _font(words: str, style: str, colour: str = "") -> str:
    if not words:  # an empty FONT would blank the label
        return ""
    font = FONTS[style]
    options = {
        "point-size": font.size,
        "color": colour or font.colour,
        "face": palette.MONO if font.mono else "",
    }
    return _tag("FONT", _tag("B", escape(words)) if font.bold else escape(words), **options)


def _text_width(words: str, style: str) -> int:
    """A slight overestimate for DejaVu. If a font is wider still, Graphviz widens the card."""
    font = FONTS[style]
    if font.mono:
        return round(0.61 * len(words) * font.size) + 2
    ems = sum(0.36 if c in _NARROW else 0.98 if c in _WIDE else 0.64 for c in words)
    return round(ems * font.size * (1.13 if font.bold else 1)) + 2


def _cell_width(cell: Cell) -> int:
    return max(cell.width, _text_width(cell.text, cell.style) + 4) + (0 if cell.level is None else _SWATCH)


def _bar_width(bars: Sequence[Bar]) -> int:
    return max(3, min(14, 140 // len(bars)))


def _row_width(row: Row) -> int:
    if row.bars:
        return max(map(_cell_width, row.left)) + len(row.bars) * _bar_width(row.bars)
    return sum(map(_cell_width, (*row.left, *row.right)))


def _detail_style(card: Card) -> str:
    return "place" if card.kind == "note" else "label"


def natural_width(card: Card) -> int:
    """The least width that holds a card's text, without its margins."""
    header = _text_width(card.name, "name") + 14 + _text_width(card.detail, _detail_style(card))
    return max(76, header, *(_row_width(row) + 8 for row in card.rows))


def card_label(card: Card, width: int) -> str:
    """A card or a note."""
    look = palette.look_of(card.kind, card.state)

    def line(cells: str, height: int, port: str = "", corner: str = "") -> str:
        margin = _td(corner, width=_MARGIN, height=height)
        return _td(_table(margin + cells + margin), port=port)

    detail_width = _text_width(card.detail, _detail_style(card))
    name = _td(_font(card.name, "name", look.name), align="LEFT", width=width - detail_width)
    detail = _td(_font(card.detail, _detail_style(card), look.detail), align="RIGHT", width=detail_width)
    # The rows lie on a rounded sheet, whose upper corners are filled in. A fill of two colours would be
    # simpler, but Graphviz cannot paint one on a Mac.
    body: list[str] = []
    corner = _block(_MARGIN, _LINE / 2, palette.PAGE, valign="TOP")
    for row in card.rows:
        if row.ruled:
            body.append(line(_td(_block(width, 1, palette.BORDER)), _RULE))
        cells, row_height = (
            (_sparkline(row, width), _SPARKLINE + 6) if row.bars else (_row(row, width), _LINE)
        )
        body.append(line(cells, row_height, row.port, "" if body else corner))
    if body:
        top = _td(height=3, bgcolor=palette.PAGE)
        body = [_td(_table(top, *body, _td(height=5), bgcolor=palette.PAGE, style="ROUNDED"))]
    frame = {"border": 2 if card.state == "origin" else 1, "color": look.border, "style": "ROUNDED"}
    return _table(line(name + detail, _BAND), *body, bgcolor=look.band, **frame)


def chip_label(card: Card) -> str:
    """The lines of a chip, centred."""
    return _table(*(_cell(row.left[0], "CENTER", 0, height=15) for row in card.rows))


def _row(row: Row, width: int) -> str:
    spare, last = width - _row_width(row), len(row.left) - 1
    left = [_cell(cell, "LEFT", _cell_width(cell) + spare * (at == last)) for at, cell in enumerate(row.left)]
    return "".join([*left, *(_cell(cell, "RIGHT", _cell_width(cell)) for cell in row.right)])


def _sparkline(row: Row, width: int) -> str:
    each = _bar_width(row.bars)
    cells = [
        _td(_table(*(_cell(cell, "LEFT", width - each * len(row.bars), height=16) for cell in row.left)))
    ]
    for bar in row.bars:
        colour = palette.FAULT if bar.level is None else RAMP[bar.level]
        block = _block(each - (2 if each > 6 else 1), _SPARKLINE * bar.height, colour, valign="BOTTOM")
        cells.append(_td(block, width=each))
    return "".join(cells)


def _cell(cell: Cell, align: str, width: int, **attributes: Any) -> str:
    before = after = ""
    if cell.tinted:
        before, width, attributes["bgcolor"] = _td(width=_GAP), width - _GAP, palette.TINT
    elif cell.style == "code":
        attributes["bgcolor"] = palette.OP_BAND
    if cell.level is not None:
        after, width = (
            _td(width=_SWATCH - 9) + _td(_block(9, 9, RAMP[cell.level]), width=9),
            width - _SWATCH,
        )
    words = _font(cell.text, cell.style)
    if FONTS[cell.style].mono and FONTS[cell.style].bold:  # Graphviz sets these a point too high
        words = _table(_td(height=1), _td(words, align=align))
    return before + _td(words, align=align, width=width, **attributes) + after


def frame_label(cluster: Cluster) -> str:
    """The name of an open group."""
    return _table(
        _td(_font(f"▾ {cluster.name}", "name")) + _td(width=8) + _td(_font(cluster.detail, "label"))
    )


def heading(picture: Picture) -> str:
    """The title, the subtitle, any notice, and the legend. A tall picture needs that at the top."""
    lines = [
        (picture.title, "title", 28),
        (picture.subtitle, "subtitle", 20),
        (picture.notice, "warning", 20),
    ]
    rows = [_td(_font(words, style), align="LEFT", height=height) for words, style, height in lines if words]
    cards, links = legend.of_cards(picture), legend.of_links(picture)
    legends = [cards + links] if picture.sideways or len(links) < 3 else [cards, links]
    return _table(*rows, _td(height=8), *map(_legend_row, filter(None, legends)), _td(height=14))


def _legend_row(samples: Sequence[legend.Entry]) -> str:
    entries = [(_sample(sample), words) for sample, words in samples]
    widths = [(32 if mark else 0) + _text_width(words, "label") + 12 for mark, words in entries]
    cells = [
        _td(mark, width=32) * bool(mark)
        + _td(_font(words, "label"), align="LEFT", width=width - 32 * bool(mark))
        for (mark, words), width in zip(entries, widths, strict=True)
    ]
    # A fixed size keeps the row from being stretched to the subtitle's width.
    return _td(_table("".join(cells), width=sum(widths), height=21, fixedsize="TRUE", align="LEFT"))


def _sample(sample: Look | Line | None) -> str:
    if sample is None:
        return ""
    if isinstance(sample, Look):
        return _block(22, 12, sample.band, border=1, color=sample.border)
    length, count = {"solid": (24, 1), "dashed": (6, 3), "dotted": (2, 6)}[sample.dashes]
    return _table((_td(_block(length, sample.width, sample.colour)) + _td(width=3)) * count)
