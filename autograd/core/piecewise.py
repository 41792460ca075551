"""Second derivatives of ops such as relu, which are zeros.

The gradient of such an op depends on its input through a mask alone, and a mask has no place in the graph.
The input would therefore count as unused. So the gradient gets an edge to it, whose derivative is 0.
"""

from __future__ import annotations

from typing import Any

from autograd.core.base import TensorBase, current, wrap
from autograd.core.node import Node
from autograd.core.primitives import where
from autograd.core.shortcuts import elementwise

_flat_in = elementwise(
    "flat_in", lambda x, on: x, lambda grad: grad, lambda grad: where(False, grad, 0), selects=True
)


def flat_in(gradient: Any, node: Node) -> Any:
    """The gradient of `node`, as a function of that node which is constant near it."""
    if not isinstance(gradient, TensorBase) or current(gradient)._level is not None:
        return gradient
    place = Node(_flat_in, (gradient._node, node), {}, None, gradient.shape, gradient.dtype)
    return wrap(gradient._data, place, gradient._memory)
