"""Colours, fonts and lines. Sizes are in points."""

from typing import NamedTuple

PAGE, INK, GREY, BORDER = "#FFFFFF", "#1B2430", "#5B6778", "#B8C2CF"
OP_BAND, LEAF_BAND, LEAF_BORDER = "#EAEEF4", "#FCEFCB", "#C9A64B"
FRAMES, FRAME_BORDER = ("#F7F9FC", "#EFF3F9"), "#D5DCE6"
BLUE, CHIP = "#1D5FA8", "#E8F1FB"
FAULT, TINT, WARNING = "#B93C00", "#FDE9DE", "#7A5200"
# These are all but the same as others above, and distinct so that a dark page can treat them apart.
ROOT_BAND, FAULT_BAND, ON_BAND, FAINT_ON_BAND = "#1B2431", "#B93C01", "#FFFFFE", "#D5DCE7"
# For the five steps of a gradient's norm. Colour never speaks alone: a darker line is also wider.
RAMP = ("#8FBFE0", "#5C9FD3", "#2F7BBF", "#1A5499", "#0B2B5E")
WIDTHS = (1.2, 2, 3, 4.2, 5.6)
SANS, MONO = "DejaVu Sans", "DejaVu Sans Mono"

FOCUS = "#E09400"
# What stands for each colour on a dark page.
DARK = {
    PAGE: "#12171F",
    INK: "#E6EBF2",
    GREY: "#9AA7B8",
    BORDER: "#4A5668",
    OP_BAND: "#283140",
    LEAF_BAND: "#4A3D1A",
    FRAMES[0]: "#181F29",
    FRAMES[1]: "#1D2531",
    FRAME_BORDER: "#303A49",
    BLUE: "#7DB8F5",
    CHIP: "#1B2F47",
    FAULT: "#FF9466",
    TINT: "#4A2515",
    WARNING: "#F0C060",
    ROOT_BAND: "#56647A",
    FAULT_BAND: "#B93C00",
    FOCUS: "#FFC53D",
    **dict(zip(RAMP, ("#2C5582", "#3774B3", "#549AE0", "#8AC1F5", "#D0E7FF"), strict=True)),
}


class Font(NamedTuple):
    """How a style of text is set."""

    size: float
    colour: str
    mono: bool = False
    bold: bool = False


class Look(NamedTuple):
    """The colours of a kind of card, and its entry in the legend."""

    band: str
    border: str
    name: str
    detail: str
    legend: str = ""


class Line(NamedTuple):
    """How a style of link is drawn, and its entry in the legend."""

    colour: str
    width: float
    dashes: str
    arrow: str  # Graphviz's `dir`
    legend: str = ""


FONTS = {
    "title": Font(18, INK, bold=True),
    "subtitle": Font(11, GREY),
    "name": Font(12, INK, bold=True),
    "label": Font(10, GREY),
    "small": Font(9.5, GREY),
    "words": Font(10, INK),
    "warning": Font(10, WARNING, bold=True),
    "value": Font(11, INK, mono=True),
    "muted": Font(11, GREY, mono=True),
    "place": Font(10, GREY, mono=True),
    "code": Font(11, INK, mono=True),
    "product": Font(10.5, INK, mono=True),
    "part": Font(11, BLUE, mono=True),
    "gradient": Font(11, BLUE, mono=True, bold=True),
    "norm": Font(11, INK, mono=True, bold=True),
    "fault": Font(11, FAULT, mono=True, bold=True),
}
LOOKS = {
    "origin": Look(FAULT_BAND, FAULT, ON_BAND, ON_BAND, "origin"),
    "tainted": Look(TINT, FAULT, INK, GREY, "tainted"),
    "leaf": Look(LEAF_BAND, LEAF_BORDER, INK, GREY, "leaf"),
    "op": Look(OP_BAND, BORDER, INK, GREY, "result of an op"),
    "constant": Look(PAGE, BORDER, GREY, GREY, "needs no gradient"),
    "root": Look(ROOT_BAND, ROOT_BAND, ON_BAND, FAINT_ON_BAND, "backward starts here"),
    "generated": Look(OP_BAND, BORDER, INK, GREY, "fused loops"),
    "product": Look(CHIP, RAMP[1], INK, GREY, "matrix product, and what follows it"),
    "library": Look(LEAF_BAND, LEAF_BORDER, INK, GREY, "library kernel"),
    "python": Look(TINT, FAULT, INK, GREY, "call of Python"),
    "rest": Look(OP_BAND, BORDER, GREY, GREY),
    "note": Look(PAGE, FAULT, FAULT, GREY),
}
LINES = {
    "forward": Line(BORDER, 1.4, "solid", "forward"),
    "gradient": Line(BLUE, 1.6, "solid", "back"),
    "unknown": Line(GREY, 1.2, "solid", "back", "size not recorded"),
    "tainted": Line(FAULT, 2.2, "dashed", "back", "carries NaN or inf"),
    "zero": Line(BLUE, 1.6, "dotted", "back", "gradient is 0"),
    "constant": Line(BORDER, 1.2, "solid", "none"),
    "cut": Line(GREY, 1.4, "dotted", "back", "gradient cut off"),
    "note": Line(FAULT, 1.2, "solid", "none"),
    "invisible": Line(BORDER, 1, "invis", "none"),
}


def look_of(kind: str, state: str) -> Look:
    """The colours of a card. A tainted leaf or root keeps its own band."""
    if state == "tainted" and kind in ("leaf", "root"):
        return LOOKS[kind]._replace(border=LOOKS[state].border)
    return LOOKS[state or kind]
