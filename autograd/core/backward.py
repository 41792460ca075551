"""Backpropagation: from the gradients of some nodes to the gradients of all that they came from.

A node's number is higher than its parents', so visiting nodes by falling number reaches each one after all of
its users, when its gradient is complete. That needs a heap, but no recursion and no sort of the whole graph.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from autograd.core.dispatch import contributions, fit
from autograd.core.indexing import Scattered
from autograd.core.marks import Mark, Source
from autograd.core.modes import IGNORED, numpy_errors, state
from autograd.core.node import Node, ancestors
from autograd.core.op import Kind
from autograd.core.primitives import add, add_to, copy_array
from autograd.core.saved import check_saved, saved_as_tensors
from autograd.core.tensor_base import TensorBase, ValueBase, as_tensor, wrap
from autograd.kernels.runtime.buffers import is_unshared
from autograd.kernels.runtime.taping import current_tape, tapes

if TYPE_CHECKING:
    from autograd._tensor import Tensor

# What flows back: an array, a `Scattered`, a tensor if the pass is tracked, or a dict for several outputs.
Gradient = Any
Vertex = Any  # a `Node`, or a `Value`, which is its own


def after_backward(callback: Callable[[], None]) -> None:
    """From inside a hook: run `callback` once this backward pass has stored every gradient."""
    if state.at_end_of_backward is None:
        raise RuntimeError("after_backward works only during a backward pass")
    state.at_end_of_backward.append(callback)


class Backward:
    """One backward pass through tensors.

    Args:
        seeds: (node, gradient) pairs to start from.
        deliver: called as `deliver(node, gradient, owned)` for each target. `owned` says that nothing else
            shares the gradient's memory.
        targets: the nodes whose gradients are wanted; by default every leaf.
        retain_graph: keep the saved arrays, for another pass.
        create_graph: run the rules on tensors, so that the gradients can be differentiated in turn.
    """

    def __init__(
        self,
        seeds: Sequence[tuple[Vertex, Gradient]],
        deliver: Callable[[Node, Gradient, bool], None],
        targets: Collection[Vertex] | None = None,
        retain_graph: bool = False,
        create_graph: bool = False,
    ) -> None:
        self.seeds, self.deliver, self.targets = seeds, deliver, targets
        self.retain_graph, self.create_graph = retain_graph, create_graph
        self.tape = current_tape() if tapes else None
        if self.tape:
            self.tape.attentions.settle(targets or ())
        # Nothing older than the oldest target leads to one, however long the history is.
        self.since = min(node.number for node in targets) if targets else 0
        self.useful = None if targets is None else _leading_to(targets, self._graph())
        self.gradients: dict[Vertex, Gradient] = {}  # the sums so far
        self.marks: dict[Vertex, Mark] = {}
        self.heap: list[tuple[float, int, Node]] = []
        self.first_uses: dict[Vertex, int] = {}
        for node, gradient in seeds:
            self.receive(node, gradient)

    def run(self) -> dict[ValueBase, Gradient]:
        """Visit every node. Returns the gradients that reached `Value`s (None if not selected)."""
        gradients, heap, values = self.gradients, self.heap, {}
        outer = numpy_errors.set(IGNORED)
        try:
            while heap:
                self.visit(heappop(heap)[2])
            if self.tape:
                self.tape.visiting(None)
            for leaf in gradients:  # leaves wait for nothing, so they stayed off the heap
                if type(leaf) is not Node:
                    values[leaf] = gradients[leaf] if self._was_selected(leaf, gradients[leaf]) else None
                elif self.targets is None or leaf in self.targets:
                    leaf.passed, owned = True, is_unshared(gradients, leaf)
                    self.deliver(leaf, gradients[leaf], owned)
            return values
        finally:
            numpy_errors.reset(outer)

    def visit(self, node: Node) -> None:
        """The chain rule: pass a node's complete gradient on to its parents."""
        op, parents, node.passed = node.op, node.parents, True
        mark = self.marks.pop(node, None) if self.marks else None
        if self.tape:
            self.tape.visiting(node)
        if node.listeners or self.targets is not None or op is None:
            mark, parents = self._announce(node, mark)
            if parents.count(None) == len(parents):
                del self.gradients[node]
                return
        grad = self._to_overwrite(node) if op.overwrites_grad else self.gradients.pop(node)
        saved = node.saved
        if node.checks is not None:
            check_saved(node)
            if self.create_graph:
                saved = saved_as_tensors(node)

        if mark is None and not op.takes_marks:
            parts = contributions(op, grad, saved, parents)
        else:
            parts = _marked_contributions(node, grad, saved, parents, mark)
        if op.selects or self.marks or mark is not None:
            self._pass_marks(node, saved, mark, parents, parts)
        if node.listeners:
            parts = list(map(fit, parts, parents))
            for listener in node.listeners:
                listener.sent(node, parts)

        position = 0
        for parent in parents:
            if parent is not None and (part := parts[position]) is not None:
                if type(part) is not ndarray or part.shape != parent.shape or part.dtype is not parent.dtype:
                    part = fit(part, parent)
                self.receive(parent, part)
            position += 1  # noqa: SIM113 (`enumerate` would cost a twentieth of a small op)
        if node.checks is not None and not self.retain_graph:
            node.saved, node.checks = None, []

    def receive(self, node: Vertex, part: Gradient) -> None:
        """Add one contribution to a node's gradient."""
        gradients = self.gradients
        if node not in gradients:
            gradients[node] = part.dense() if type(part) is Scattered else part
            if type(node) is Node:
                if node.op is not None:
                    heappush(self.heap, (-node.number, 0, node))
                elif node.listeners:
                    heappush(self.heap, (0.5 - self._first_use(node), node.number, node))
        elif type(part) is ndarray and not self.tape and is_unshared(gradients, node):
            add_to.call((gradients[node], part), {})
        elif type(part) is Scattered and not isinstance(gradients[node], TensorBase):
            gradients[node] = self._to_overwrite(node)
            part.add_to(gradients[node])
        else:
            gradients[node] = _sum(gradients[node], part.dense() if type(part) is Scattered else part)

    def _to_overwrite(self, node: Node) -> Gradient:
        """Take a node's gradient. If it is an array, nothing else shares its memory."""
        owned, grad = is_unshared(self.gradients, node), self.gradients.pop(node)
        return grad if owned or not isinstance(grad, (np.ndarray, np.generic)) else copy_array(grad)

    def _announce(self, node: Node, mark: Mark | None) -> tuple[Mark | None, tuple[Vertex, ...]]:
        """Show a complete gradient to those who asked. Returns its mark, and the parents that want it."""
        gradients = self.gradients
        if (grad := tell_arrival(node, gradients[node])) is not gradients[node]:
            gradients[node], mark = grad, None
        del grad
        if node.op is None if self.targets is None else node in self.targets:
            owned = node.op is None and is_unshared(gradients, node)
            self.deliver(node, gradients[node], owned)
        if self.useful is None or self.useful.issuperset(node.parents):
            return mark, node.parents
        return mark, tuple([parent if parent in self.useful else None for parent in node.parents])

    def _graph(self) -> list[Vertex]:
        return ancestors([node for node, _ in self.seeds], self.since)

    def _first_use(self, leaf: Node) -> float:
        """The number of the node that completes a leaf's gradient. The leaf's hooks need wait no longer."""
        if not self.first_uses:
            for node in reversed(self._graph()):
                self.first_uses.update(dict.fromkeys(node.parents, node.number))
        return self.first_uses.get(leaf, 0)

    def _pass_marks(
        self,
        node: Node,
        saved: dict[str, Any],
        mark: Mark | None,
        parents: Sequence[Vertex],
        parts: Sequence[Gradient],
    ) -> None:
        op = node.op
        marked = op.selects or (mark is not None and (op.applies_marks or op.kind is Kind.MOVES))
        by_rule = op.selects or op.kind is Kind.MOVES
        for position, part in enumerate(parts):
            parent = parents[position]
            if parent is None or part is None or (parent.op is None and type(parent) is Node):
                continue  # only a rule applies a mark, and a leaf has no rule
            if not marked:
                self.marks.pop(parent, None)  # this contribution selects every element
                continue
            source = Source(node, saved if by_rule else None, position, mark)
            if parent in self.marks:
                self.marks[parent].sources.append(source)
            elif parent not in self.gradients:
                self.marks[parent] = Mark(parent.shape, source)

    def _was_selected(self, value: ValueBase, grad: Gradient) -> bool:
        return value not in self.marks or bool(grad != 0) or bool(self.marks[value].selected())


def _marked_contributions(
    node: Node, grad: Gradient, saved: dict[str, Any], parents: Sequence[Vertex], mark: Mark | None
) -> Sequence[Gradient]:
    """The contributions, which are zero where nothing selected the node's result. See `marks.py`."""
    op = node.op
    if op.takes_marks:
        return contributions(op, grad, saved | {"mark": mark}, parents)
    if mark is None or not op.applies_marks or node.checks is None or op.selects:
        return contributions(op, grad, saved, parents)
    return mark.apply(contributions(op, grad, saved, parents, fitted=False))


def _sum(so_far: Gradient, part: Gradient) -> Gradient:
    if type(part) is dict:
        return so_far | part | {i: add(so_far[i], part[i]) for i in so_far.keys() & part.keys()}
    return add.forward(so_far, part) if type(so_far) is type(part) is ndarray else so_far + part


def tell_arrival(node: Vertex, grad: Gradient) -> Gradient:
    """Let a node's listeners see, and perhaps replace, its gradient."""
    for listener in node.listeners:
        grad = listener.arrived(node, grad)
    for listener in node.listeners:
        listener.settled(node, grad)
    return grad


def _leading_to(targets: Collection[Vertex], nodes: Sequence[Vertex]) -> set[Vertex]:
    """The targets, and those of the nodes (which are in order) that were computed from them."""
    useful = set(targets)
    for node in nodes:
        if not useful.isdisjoint(node.parents):
            useful.add(node)
    useful.add(None)  # an input that wants no gradient
    return useful


def as_own_tensor(grad: Gradient, owned: bool) -> Tensor:
    """A delivered gradient as a tensor that shares its memory with nothing."""
    if isinstance(grad, TensorBase):
        return as_tensor(grad).clone()
    return wrap(grad if owned else copy_array(grad))
