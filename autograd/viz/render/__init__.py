"""Writing a described picture as DOT, as SVG and as the interactive page."""
