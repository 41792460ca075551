"""Vectors as wide as the CPU's registers, and mathematics on them."""
