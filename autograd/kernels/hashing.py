"""Random numbers as a hash of a seed and a position, for arrays, symbols and vectors alike."""

from typing import Any

import numpy as np

# SplitMix64 (Steele, Lea and Flood 2014).
_STEP, _FIRST, _SECOND = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
_BITS_OF_ONE = 0x3FF0000000000000
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def random_bits(seed: Any, counts: Any) -> Any:
    """The outputs with these numbers, of the generator that starts at `seed`."""
    z = counts * _STEP + (seed + _STEP)
    z = (z ^ (z >> 30)) * _FIRST
    z = (z ^ (z >> 27)) * _SECOND
    return z ^ (z >> 31)


def unit(bits: Any, dtype: np.dtype = _FLOAT64) -> Any:
    """Numbers in [0, 1), from the high bits. In float64 none is 0."""
    if dtype == _FLOAT32:
        return (bits >> 40).astype(np.int32).astype(_FLOAT32) * 2.0**-24
    return ((bits >> 12) | _BITS_OF_ONE).view(_FLOAT64) - (1 - 2.0**-53)
