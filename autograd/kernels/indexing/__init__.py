"""Kernels whose loops no formula describes: those that follow an index, or carry something along a line.

`patterns.py` says what an index means, and `walker.py` emits loops over it. In those loops `moves.py` reads
and writes at an index, `sums.py` adds there, and `scans.py` keeps a running result. `sorting.py` ranks.
"""
