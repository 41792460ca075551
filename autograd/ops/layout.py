"""The ops on layout that the core does not need: C order, and the diagonal."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd.core import Kind, Op
from autograd.core.indexing import ALL, ARRAY, scatter

contiguous: Op = Op(
    "contiguous",
    lambda x: x.copy("C"),
    lambda grad: grad,
    kind=Kind.MOVES,
    generated=True,
    batch=lambda _, x: contiguous(x),
)


def on_diagonal(x: Any, shape: tuple[int, ...], offset: int) -> Any:
    """Matrices of zeros, with the last dimension of `x` along a diagonal."""
    steps = np.arange(x.shape[-1])
    index = (*(ALL,) * (len(shape) - 2), ARRAY, ARRAY)
    return scatter(x, steps + max(-offset, 0), steps + max(offset, 0), index=index, shape=shape)


diagonal: Op = Op(
    "diagonal",
    lambda x, *, offset: x.diagonal(offset, -2, -1),
    lambda grad, x_shape, offset: on_diagonal(grad, x_shape, offset),
    kind=Kind.MOVES,
    selects=True,
    view=True,
    batch=lambda _, x, offset: diagonal(x, offset=offset),
)
