"""The palette as CSS, for a light page and a dark one."""

from __future__ import annotations

from autograd.viz import palette

# The colours that page.css and the script use by name.
_NAMED = {
    "page": palette.PAGE,
    "ink": palette.INK,
    "grey": palette.GREY,
    "border": palette.BORDER,
    "op": palette.OP_BAND,
    "outer": palette.FRAMES[0],
    "inner": palette.FRAMES[1],
    "frame": palette.FRAME_BORDER,
    "blue": palette.BLUE,
    "chip": palette.CHIP,
    "fault": palette.FAULT,
    "tint": palette.TINT,
    "warning": palette.WARNING,
    "focus": palette.FOCUS,
    **{f"ramp{level}": colour for level, colour in enumerate(palette.RAMP)},
}


def themed(colour: str) -> str:
    """A colour that follows the page's theme."""
    return f"light-dark({colour}, {palette.DARK.get(colour, colour)})"


def palette_css() -> str:
    """Variables for the colours, a class for each style of text, and rules for each kind of card."""
    variables = [f"--{name}: {themed(colour)}" for name, colour in _NAMED.items()]
    variables += [f'--sans: "{palette.SANS}", sans-serif', f'--mono: "{palette.MONO}", monospace']
    rules = {":root": variables}
    for style, font in palette.FONTS.items():
        face = f"{'bold ' * font.bold}{font.size}px var(--{'mono' if font.mono else 'sans'})"
        rules[f".as-{style}"] = [f"font: {face}", f"color: {themed(font.colour)}"]
    for kind in palette.LOOKS.keys() - {"origin", "tainted"}:
        for state in "", "tainted", "origin":
            look = zip(("band", "edge", "name", "detail"), palette.look_of(kind, state), strict=False)
            rules[f".{kind}.{state}".rstrip(".")] = [f"--{part}: {themed(colour)}" for part, colour in look]
    return "".join(f"{selector} {{ {'; '.join(rules[selector])} }}\n" for selector in sorted(rules))
