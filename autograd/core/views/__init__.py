"""Views of a tensor, and writes through them."""
