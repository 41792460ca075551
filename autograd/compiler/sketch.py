"""The graph that a traced call built, without its values, so that it can be built again around a replay's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd.compiler.numbers import pinned
from autograd.compiler.places import Blocks, Memory, Place
from autograd.compiler.program import Home
from autograd.core import tensor_base
from autograd.core.node import Node
from autograd.kernels.codegen.trace import Buffer

_UNSEEN = tensor_base.Memory(), 0  # for a saved array that nothing outside can write to


class Run(NamedTuple):
    """What one replay keeps for its backward pass."""

    operands: tuple[Any, ...]
    parents: tuple[Node, ...]  # the nodes from outside
    versions: tuple[tuple[tensor_base.Memory, int], ...]  # of the saved memory that the caller can write to


class _Entry(NamedTuple):
    op: Any
    parents: list[int]  # positions among None, the nodes from outside, and the entries
    saved: dict[str, Any]  # with a place for each array that varies
    checks: list[int | None] | None  # positions among a run's versions
    shape: tuple[int, ...]
    dtype: np.dtype


def _mapped(function: Callable[[Any], Any], saved: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(map(function, x)) if type(x) is tuple else function(x) for name, x in saved.items()}


class Sketch:
    """Nodes, in order, that know where their saved arrays lie.

    Args:
        nodes: the nodes of ops that the call made.
        parents: the nodes from outside that these lead to.
        memories: the saved memory that the caller can write to.
        blocks: where the arrays lie.
    """

    def __init__(
        self, nodes: Sequence[Node], parents: Sequence[Node], memories: Sequence[Any], blocks: Blocks
    ) -> None:
        self.buffers: dict[Buffer, None] = {}  # that the saved arrays lie in
        self.homes: Mapping[Buffer, Home] = {}  # once they have some
        self.fixed: list[np.ndarray] = []  # keeps those alive whose home is a fixed address
        positions = {node: i for i, node in enumerate([*parents, *nodes], 1)}
        versions = {memory: i for i, memory in enumerate(memories)}

        def place(x: Any) -> Any:
            if type(x) is not np.ndarray or not (buffer := blocks.known(x)):
                return pinned(x)
            self.buffers[buffer] = None
            return blocks.place(x)

        self._entries = [
            _Entry(
                node.op,
                [positions.get(parent, 0) for parent in node.parents],
                _mapped(place, node.saved),
                None if node.checks is None else [versions.get(memory) for memory, _ in node.checks],
                node.shape,
                node.dtype,
            )
            for node in nodes
        ]

    def build(self, run: Run) -> list[Node]:
        """The nodes, as a plain call would have made them."""

        def array(place: Any) -> Any:
            if type(place) is not Place:
                return place
            slot, offset = self.homes[place.buffer]
            operand = run.operands[slot]
            return Memory(operand.ctypes.data + offset + place.offset, place, (operand, self.fixed)).array()

        nodes: list[Any] = [None, *run.parents]
        for op, parents, saved, checks, shape, dtype in self._entries:
            versions = None if checks is None else [_UNSEEN if i is None else run.versions[i] for i in checks]
            nodes.append(
                Node(op, tuple([nodes[i] for i in parents]), _mapped(array, saved), versions, shape, dtype)
            )
        return nodes[1 + len(run.parents) :]
