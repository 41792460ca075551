"""Running Graphviz in a child process, so that a hard graph can neither hang nor crash the caller."""

from __future__ import annotations

import re
import subprocess
import sys
from pathlib import Path

from autograd.viz.palette import MONO, SANS

_CHILD = Path(__file__).with_name("child_process.py")


def render(source: str, file_format: str, timeout: float) -> bytes:
    """Lay out and paint a DOT source."""
    command = [sys.executable, "-P", str(_CHILD), file_format]
    try:
        child = subprocess.run(command, input=source.encode(), capture_output=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise TimeoutError(
            f"the drawing was not laid out within {timeout:g} s: try a smaller depth=, or a longer timeout="
        ) from None
    # Graphviz reports a label that it cannot read, and goes on without it.
    complaints = child.stderr.decode(errors="replace").splitlines()
    if child.returncode or any("in label of" in line for line in complaints):
        reason = next((line for line in complaints if line.startswith("Error")), "".join(complaints[-1:]))
        raise RuntimeError(
            f"Graphviz could not lay out the drawing (exit status {child.returncode}): {reason}"
        )
    return child.stdout


def tidy_svg(svg: bytes) -> str:
    """Graphviz's SVG, fit to stand in a page: with fallback fonts, and without comments or tooltips."""
    markup = svg.decode()
    markup = re.sub(r"<!--.*?-->\n|<title>.*?</title>\n?", "", markup[markup.index("<svg") :])
    markup = markup.replace(f'font-family="{MONO}"', f'font-family="{MONO},monospace"')
    return markup.replace(f'font-family="{SANS}"', f'font-family="{SANS},sans-serif"')
