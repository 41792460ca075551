"""Dropout masks from a counter-based generator: each element is a hash of the seed and its place."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.runtime.operands import float_dtype
from autograd.kernels.runtime.threads import split

# The constants of SplitMix64 (Steele, Lea and Flood, 2014).
_STEP, _FIRST, _SECOND = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))


@helper
def _mix(z: Any) -> Any:
    z = (z ^ (z >> np.uint64(30))) * _FIRST
    z = (z ^ (z >> np.uint64(27))) * _SECOND
    return z ^ (z >> np.uint64(31))


@kernel
def _fill_mask(lo: int, hi: int, mask: Any, seed: Any, threshold: Any, kept: Any, step: int) -> None:
    start = _mix(seed)
    for i in range(np.uint64(lo * step), np.uint64(min(hi * step, len(mask)))):
        mask[i] = kept * np.float32(_mix(start + i * _STEP) >= threshold)


def dropout_mask(shape: Sequence[int], dtype: npt.DTypeLike, p: float, seed: int) -> np.ndarray:
    """An array that is 0 with probability `p`, and `1 / (1 - p)` elsewhere. Images come out channels-last."""
    if not 0 <= p <= 1:
        raise ValueError(f"dropout needs a probability from 0 to 1, not {p}")
    mask = buffers.empty_channels_last(shape, dtype) if len(shape) == 4 else buffers.empty(shape, dtype)
    kept = float_dtype("dropout", mask).type(1 / (1 - p) if p < 1 else 0)
    tasks, step = split(mask.size)
    threshold = np.uint64(min(int(p * 2.0**64), 2**64 - 1))
    _fill_mask(tasks, mask.ravel("K"), np.uint64(int(seed) % 2**64), threshold, kept, step)
    return mask
