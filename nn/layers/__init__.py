"""Layers: each is some state, its initialisation, and a call into `nn.functional`."""
