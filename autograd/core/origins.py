"""Origins: why a second derivative through a linear op is zero, and not "unused".

The gradient of `sum` is a constant, and that of `relu` sees its input only through a mask, so neither has an
edge to the input. Such edges would cost a backward pass of zeros. Instead a gradient remembers the nodes that
it was taken through, and those of them that a later pass does not reach get zeros.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Any

from autograd.core.modes import state
from autograd.core.node import Listener, Node, ancestors, next_number
from autograd.core.primitives import clone
from autograd.core.tensor_base import ValueBase, current


class Origin(Listener):
    """The graph of `outputs`. From the number `since` on it is held weakly, so its saved arrays can go."""

    def __init__(self, outputs: Iterable[Any], since: int = 0) -> None:
        nodes = set(ancestors(outputs, since))
        self.recent = list(map(weakref.ref, nodes))
        self.older = {parent for node in nodes for parent in node.parents if parent is not None} - nodes
        self.earlier_origins = _origins_of(nodes)

    def attach(self, gradient: Any) -> Any:
        """Make a new tensor or `Value` remember this origin. It joins the graph even if it is a constant."""
        if isinstance(gradient, ValueBase):
            node: Any = gradient
            node.number = node.number or next_number()
        else:
            plain = unboxed(gradient)
            node = plain._node = plain._node or Node(clone, (None,), {}, None, plain.shape, plain.dtype)
        node.listeners += (self,)
        return gradient

    def settled(self, node: Any, grad: Any) -> None:
        state.origins_met += 1


def _origins_of(nodes: Iterable[Any]) -> set[Origin]:
    return {listener for node in nodes for listener in node.listeners if isinstance(listener, Origin)}


def unboxed(tensor: Any) -> Any:
    """The plain tensor inside the boxes of all transforms."""
    while current(tensor)._level is not None:
        tensor = tensor._data
    return tensor


def differentiated_through(roots: Iterable[Any]) -> set[Any]:
    """Every node that some gradient among the roots and their ancestors was taken through."""
    found: set[Any] = set()
    origins, seen = _origins_of(ancestors(roots)), set()
    while origins:
        seen |= origins
        alive = {node for origin in origins for held in origin.recent if (node := held()) is not None}
        nodes = ancestors(alive.union(*[origin.older for origin in origins]))
        found.update(nodes)
        origins = _origins_of(nodes).union(*[origin.earlier_origins for origin in origins]) - seen
    return found
