"""Convolution: several algorithms, and the cost model that chooses among them."""
