"""Winograd's method: convolution with fewer multiplications."""
