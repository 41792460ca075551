"""Which entries a picture's legend has."""

from __future__ import annotations

from typing import NamedTuple

from autograd.viz.palette import BLUE, LINES, LOOKS, RAMP, WIDTHS, Line, Look
from autograd.viz.scene.picture import Picture


class Entry(NamedTuple):
    """A sample of a card or of a line, and what it means."""

    sample: Look | Line | None
    words: str


def of_cards(picture: Picture) -> list[Entry]:
    """The kinds of card that occur."""
    used = {look for card in picture.cards for look in (card.kind, card.state)}
    renamed = {"leaf": "parameters", "op": "op or module"} if picture.scale else {}
    return [
        Entry(look, renamed.get(name, look.legend))
        for name, look in LOOKS.items()
        if look.legend and name in used
    ]


def of_links(picture: Picture) -> list[Entry]:
    """The steps of the scale, and the kinds of line that occur."""
    entries = []
    used = {link.style for link in picture.links}
    if picture.scale is not None:
        labels = picture.scale.labels()
        labels[0] = f"‖grad‖ {labels[0]}"
        entries += [
            Entry(Line(RAMP[at], WIDTHS[at], "solid", "back"), label) for at, label in enumerate(labels)
        ]
    elif {"tainted", "gradient"} <= used:
        entries.append(Entry(Line(BLUE, 2, "solid", "back"), "finite gradient"))
    entries += [Entry(line, line.legend) for style, line in LINES.items() if line.legend and style in used]
    if any(card.kind == "chip" and len(card.rows) == 3 for card in picture.cards):
        entries.append(Entry(None, "on each arrow: local derivative × upstream gradient = contribution"))
    return entries
