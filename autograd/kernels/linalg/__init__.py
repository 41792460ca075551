"""Factoring matrices and solving with the factors, on the product's register tile and our own threads."""
