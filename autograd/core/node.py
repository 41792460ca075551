"""The graph: one node for each tracked op, and one for each leaf.

A node points to its parents and never to a tensor, so there are no cycles, and an intermediate's memory goes
when its last user does. Backward drops the saved arrays and keeps the skeleton, which can still be drawn.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from autograd._tensor import Tensor
    from autograd.core.op import Op
    from autograd.core.tensor_base import Memory

next_number = itertools.count(1).__next__


class Listener:
    """Hears about one node during backward. Hooks, `retain_grad` and recording are all listeners.

    A gradient is an array or, when backward is itself tracked or transformed, a tensor (for a `Value`, a
    float or a `Value`). The engine may reuse its memory, so a listener copies what it keeps.
    """

    def arrived(self, node: Any, grad: Any) -> Any:
        """The node's gradient is complete. Returns the gradient to go on with."""
        return grad

    def settled(self, node: Any, grad: Any) -> None:
        """Every listener has had its say about the gradient."""

    def sent(self, node: Any, contributions: Sequence[Any]) -> None:
        """The node gave each parent its contribution (None for nothing). A leaf has none, and is stored."""


class Node:
    """One use of an op: where its inputs came from, and what its derivative rules will need."""

    __slots__ = (
        "__weakref__",
        "checks",
        "dtype",
        "listeners",
        "number",
        "op",
        "parents",
        "passed",
        "saved",
        "shape",
    )

    def __init__(
        self,
        op: Op | None,
        parents: tuple[Any, ...],
        saved: dict[str, Any],
        checks: list[tuple[Memory, int]] | None,
        shape: tuple[int, ...],
        dtype: np.dtype,
    ) -> None:
        self.op: Any = op  # None for a leaf
        self.parents = parents  # for each input its node, or None if it wants no gradient
        self.saved: Any = saved  # by the names that the rules use; None once backward has freed it
        self.checks = checks  # the memory and version of each saved array; None if no array is saved
        self.shape = shape
        self.dtype = dtype
        self.number = next_number()  # higher than any parent's, which gives backward its order
        self.passed = False  # whether a backward has come through
        self.listeners: tuple[Listener, ...] = ()

    @property
    def variable(self) -> Tensor | None:
        """A leaf's tensor, or None if nothing else keeps it alive."""
        if self.op is not None:
            raise AttributeError(f"{self.name()} is not a leaf, so it has no variable")
        return self.saved["tensor"]() if self.saved else None

    @property
    def next_functions(self) -> tuple[tuple[Any, int], ...]:
        """The parents, in the form that PyTorch gives them."""
        return tuple((parent, 0) for parent in self.parents)

    def name(self) -> str:
        """Such as `MulBackward`, or `AccumulateGrad` for a leaf."""
        if self.op is None:
            return "AccumulateGrad"
        return "".join(word[:1].upper() + word[1:] for word in self.op.name.split("_")) + "Backward"

    def __repr__(self) -> str:
        return f"<{self.name()}>"


def ancestors(roots: Iterable[Any], since: int = 0) -> list[Any]:
    """The roots and every node that they were computed from, in the order in which they were made.

    The search goes no further back than the node whose number is `since`.
    """
    found = set(roots)
    unexplored = list(found)
    while unexplored:
        for parent in unexplored.pop().parents:
            if parent is not None and parent not in found and parent.number >= since:
                found.add(parent)
                unexplored.append(parent)
    return sorted(found, key=lambda node: node.number)
