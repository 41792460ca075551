"""Choosing what a drawing shows, and describing it as plain data: cards, links and frames."""
