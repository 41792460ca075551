"""Kernels generated from formulas.

A formula is plain NumPy code. Called on symbols (`symbols.py`), it leaves a trace of statements (`trace.py`).
Those that walk the same elements are joined into one nest of loops (`fusion.py`, `nests.py`), which becomes
vector code (`loops.py`, `primitives.py`). `programs.py` gives the results memory and lists the launches.
"""
