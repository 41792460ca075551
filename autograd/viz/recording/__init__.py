"""Keeping values, gradients and source lines on the nodes, and reading them back as a graph of vertices."""
