"""The graph behind a `Value` that a replay gives. It is built from the registers, if anything asks for it."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd.compiler.scalars.backward import with_gaps
from autograd.core.elementwise_op import elementwise
from autograd.core.node import next_number
from autograd.core.tensor_base import classes
from autograd.core.value_backward import one_pass_at_a_time
from autograd.core.value_op import ValueOp

# A result is this op of its twin in the graph. The twin is the third input, since only `more` can be lazy.
_same = elementwise("compiled", lambda a, b, x: x, *[lambda grad: grad] * 3, generated=False)
_SAME = ValueOp(_same, (False, False, True), {}, lower=False)


class Step(NamedTuple):
    """How one tracked `Value` was made."""

    value_op: ValueOp | None
    parents: tuple[int | None, ...]  # positions among the `Value`s from outside, and then among the steps
    registers: Sequence[int]  # of the inputs that are present, and then of the `Value` itself
    name: str | None


class Graph:
    """That of one replay. Its nodes' numbers lie between two whole ones, in the order of the steps."""

    def __init__(
        self, steps: Sequence[Step], places: Mapping[int, int], registers: np.ndarray, outside: Sequence[Any]
    ) -> None:
        self._steps, self._places, self._registers, self._outside = steps, places, registers, outside
        self._first_number = next_number()
        self._results: dict[int, weakref.ref] = {}
        self._twins: dict[int, Any] = {}

    def adopt(self, result: Any, position: int) -> None:
        """Make a new `Value` the one that a step has made."""
        result.number, self._results[position] = self._number(position + 0.5), weakref.ref(result)
        if self._steps[position].value_op:
            result.value_op, result.out, result.more = _SAME, result.data, _Twin(self, position)
            result.parent0 = result.parent1 = result.x0 = result.x1 = None

    def twin(self, position: int) -> Any:
        """The node that the plain call would have made at a step."""
        with one_pass_at_a_time:
            self._twins = self._twins or self._build()
        return self._twins[position]

    def _number(self, position: float) -> float:
        return self._first_number + position / len(self._steps)

    def _build(self) -> dict[int, Any]:
        nodes, twins, numbers = list(self._outside), {}, self._registers.tolist()
        for position, (value_op, parents, registers, name) in enumerate(self._steps):
            *inputs, out = [numbers[self._places[x]] for x in registers]
            node = classes.value(out, name)
            node.number = self._number(position)
            if value_op:
                sources = [x if x is None else nodes[x] for x in parents]
                value_op.link(node, sources, with_gaps(value_op, inputs))
            if position in self._results:
                twins[position], result = node, self._results[position]()
                node = node if result is None else result
            nodes.append(node)
        return twins


class _Twin:
    """A result's `more`: one parent, with its number."""

    def __init__(self, graph: Graph, position: int) -> None:
        self._graph, self._position = graph, position

    def __iter__(self) -> Iterator[tuple[Any, float]]:
        twin = self._graph.twin(self._position)
        yield twin, twin.out
