"""When the ops of neural networks leave NumPy for a kernel."""

from __future__ import annotations

from typing import Any

import numpy as np

# A kernel that stands in for many NumPy calls pays off long before one that stands in for a single call.
# Smaller arrays, such as those of a worked example, still never wait for numba to load.
FUSE_FROM = 512


def worth_fusing(x: Any) -> bool:
    """Whether `x` is a float array big enough for a fused kernel."""
    return type(x) is np.ndarray and x.size >= FUSE_FROM and x.dtype.kind == "f"
