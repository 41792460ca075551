"""Backpropagation: from the gradients of some nodes to the gradients of all that they came from.

A node's number is higher than its parents', so visiting nodes by falling number reaches each one after all of
its users, when its gradient is complete. That needs a heap, but no recursion and no sort of the whole graph.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from heapq import heappop, heappush
from typing import Any

import numpy as np

from autograd.core.dispatch import contributions as run_rules
from autograd.core.dispatch import fit
from autograd.core.indexing import Scattered
from autograd.core.marks import Mark, Source
from autograd.core.modes import state
from autograd.core.node import Node, ancestors
from autograd.core.op import Kind
from autograd.core.primitives import add, add_in_place, copy_array
from autograd.core.saved import check_saved, saved_as_tensors
from autograd.core.tensor_base import TensorBase, ValueBase, as_tensor, wrap
from autograd.kernels.runtime.taping import current_tape, tapes

_WORTH_OWNING = 4096  # a smaller array is cheaper to copy than to keep track of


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
        seeds: Sequence[tuple[Any, Any]],
        deliver: Callable[[Any, Any, bool], None],
        targets: Collection[Any] | None = None,
        retain_graph: bool = False,
        create_graph: bool = False,
    ) -> None:
        self.deliver, self.targets = deliver, targets
        self.retain_graph, self.create_graph = retain_graph, create_graph
        self.seeds = seeds
        # Nothing older than the oldest target leads to one, however long the history is.
        self.since = min(node.number for node in targets) if targets else 0
        self.useful = None if targets is None else _leading_to(targets, self._graph())
        self.gradients: dict[Any, Any] = {}  # the sums so far
        self.owned: set[Any] = set()  # the nodes whose sum is in memory of its own, so it can grow in place
        self.marks: dict[Any, Mark] = {}
        self.heap: list[tuple[float, int, Node]] = []
        self.first_uses: dict[Any, int] = {}
        self.tape = current_tape() if tapes else None  # it sees ops, and not NumPy's operators
        self.visits_all = create_graph or self.tape is not None
        for node, gradient in seeds:
            self.receive(node, gradient, False)

    @np.errstate(all="ignore")
    def run(self) -> dict[Any, Any]:
        """Visit every node. Returns the gradients that reached `Value`s (None if not selected)."""
        gradients, heap, marks, owned = self.gradients, self.heap, self.marks, self.owned
        targets: Any = self.targets
        useful, visits_all, ndarray = self.useful, self.visits_all, np.ndarray
        while heap:
            node = heappop(heap)[2]
            op = node.op
            special = (
                op is None
                or op.overwrites_grad
                or op.differentiable > 1
                or (op.selects and _has_use_for_marks(node.parents))
                or (useful is not None and (node in targets or not useful.issuperset(node.parents)))
            )
            if special or node.listeners or marks or visits_all or (owned and node in owned):
                self.visit(node)
                continue

            # The chain rule, with none of the special cases of `visit`.
            grad, saved, node.passed = gradients.pop(node), node.saved, True
            if node.checks is not None:
                check_saved(node)
                if not self.retain_graph:
                    node.saved, node.checks = None, []
            is_plain = (
                not op.joint and (type(grad) is not ndarray or grad.size < op.plain_below) and op.plain_below
            )
            parts = None if is_plain else run_rules(op, grad, saved, node.parents)
            position = -1
            for parent in node.parents:
                position += 1
                if parent is None:
                    continue
                part = op.rules[position].run(grad, saved) if parts is None else parts[position]
                if type(part) is not ndarray or part.shape != parent.shape or part.dtype is not parent.dtype:
                    part = fit(part, parent)
                if type(part) is not ndarray:
                    if part is not None:
                        self.receive(parent, part, False)
                elif part.size >= _WORTH_OWNING:
                    self.receive(parent, part, _has_own_memory(part, parts or (), grad, False))
                elif parent in gradients or parent.listeners or type(parent) is not Node:
                    self.receive(parent, part, False)
                else:
                    gradients[parent] = part
                    if parent.op is not None:
                        heappush(heap, (-parent.number, 0, parent))

        values, deliver = {}, self.deliver
        if self.tape:
            self.tape.visiting(None)
        for node, grad in gradients.items():  # leaves wait for nothing, so they stayed off the heap
            if type(node) is not Node:
                values[node] = grad if self._was_selected(node, grad) else None
            elif targets is None or node in targets:
                node.passed = True
                deliver(node, grad, node in owned)
        return values

    def visit(self, node: Node) -> None:
        """Pass a node's complete gradient on to its parents, whatever is special about it."""
        grad, owned = self.gradients.pop(node), node in self.owned
        mark = self.marks.pop(node, None) if self.marks else None
        node.passed = True
        if self.tape:
            self.tape.visiting(node)
        listeners = node.listeners
        if listeners:
            before, grad = grad, tell_arrival(node, grad)
            if grad is not before:
                owned, mark = False, None

        op, parents = node.op, node.parents
        if op is None if self.targets is None else node in self.targets:
            self.deliver(node, grad, owned and op is None)
            owned = False
        if self.useful is not None:
            parents = tuple(parent if parent in self.useful else None for parent in parents)
            if parents.count(None) == len(parents):
                return
        if op is None:
            return

        saved = node.saved
        if node.checks is not None:
            check_saved(node)
            if self.create_graph:
                saved = saved_as_tensors(node)
        if op.overwrites_grad and not owned and isinstance(grad, (np.ndarray, np.generic)):
            grad, owned = copy_array(grad), True
        if op.takes_marks:
            saved = saved | {"mark": mark}
        masks = (
            mark is not None and op.kind is Kind.ELEMENTWISE and node.checks is not None and not op.selects
        )
        contributions = run_rules(op, grad, saved, parents, fitted=not masks)
        if mark is not None and masks:
            contributions = mark.apply(contributions)

        if op.selects or self.marks or mark is not None:
            self._pass_marks(node, saved, mark, parents, contributions)
        self._send(node, grad, owned, parents, contributions)
        if node.checks is not None and not self.retain_graph:
            node.saved, node.checks = None, []

    def _send(
        self, node: Node, grad: Any, owned: bool, parents: Sequence[Any], contributions: Sequence[Any]
    ) -> None:
        sent = list(map(fit, contributions, parents))
        for listener in node.listeners:
            listener.sent(node, sent)
        for position, part in enumerate(sent):
            if part is not None:
                worth = type(part) is np.ndarray and (part.size >= _WORTH_OWNING or node.op.overwrites_grad)
                self.receive(parents[position], part, worth and _has_own_memory(part, sent, grad, owned))

    def receive(self, node: Any, part: Any, owned: bool) -> None:
        """Add one contribution to a node's gradient."""
        so_far = self.gradients.get(node)
        if so_far is None:
            if type(node) is Node:
                if node.op is not None:
                    heappush(self.heap, (-node.number, 0, node))
                elif node.listeners:
                    heappush(self.heap, (0.5 - self._first_use(node), node.number, node))
            if type(part) is Scattered:
                part, owned = part.dense(), True
        elif self.tape and type(part) is type(so_far) is np.ndarray:
            part, owned = add(so_far, part), True
        elif (
            type(part) is type(so_far) is np.ndarray and part.size < _WORTH_OWNING and node not in self.owned
        ):
            part, owned = so_far + part, False
        elif type(part) is dict:  # the gradients of an op's several outputs
            part = so_far | part | {i: add(so_far[i], part[i]) for i in so_far.keys() & part.keys()}
        elif type(part) is Scattered and not isinstance(so_far, TensorBase):
            buffer = so_far if node in self.owned else copy_array(so_far)
            part.add_to(buffer)
            part, owned = buffer, True
        elif type(so_far) is not np.ndarray or type(part) is not np.ndarray:
            part, owned = so_far + (part.dense() if type(part) is Scattered else part), False
            self.owned.discard(node)
        elif node in self.owned:
            add_in_place(so_far, part)
            return
        elif owned:
            add_in_place(part, so_far)
        else:
            part, owned = add(so_far, part), True
        self.gradients[node] = part
        if owned:
            self.owned.add(node)

    def _graph(self) -> list[Any]:
        return ancestors([node for node, _ in self.seeds], self.since)

    def _first_use(self, leaf: Node) -> float:
        """The number of the node that completes a leaf's gradient. The leaf's hooks need wait no longer."""
        if not self.first_uses:
            for node in reversed(self._graph()):
                self.first_uses.update(dict.fromkeys(node.parents, node.number))
        return self.first_uses.get(leaf, 0)

    def _pass_marks(
        self, node: Node, saved: Any, mark: Mark | None, parents: Sequence[Any], contributions: Sequence[Any]
    ) -> None:
        op = node.op
        marked = op.selects or (mark is not None and op.kind in (Kind.ELEMENTWISE, Kind.MOVES))
        by_rule = op.selects or op.kind is Kind.MOVES
        for position, part in enumerate(contributions):
            parent = parents[position]
            if parent is None or part is None or (parent.op is None and type(parent) is Node):
                continue
            if not marked:
                self.marks.pop(parent, None)  # this contribution selects every element
                continue
            source = Source(node, saved if by_rule else None, position, mark)
            if parent in self.marks:
                self.marks[parent].sources.append(source)
            elif parent not in self.gradients:
                self.marks[parent] = Mark(parent.shape, source)

    def _was_selected(self, value: ValueBase, grad: Any) -> bool:
        return value not in self.marks or bool(grad != 0) or bool(self.marks[value].selected())


def _has_use_for_marks(parents: Sequence[Any]) -> bool:
    """Only a rule applies a mark, and a leaf has no rule."""
    for parent in parents:  # noqa: SIM110 (a generator costs more than the rest of a small op)
        if parent is not None and (parent.op is not None or type(parent) is not Node):
            return True
    return False


def tell_arrival(node: Any, grad: Any) -> Any:
    """Let a node's listeners see, and perhaps replace, its gradient."""
    for listener in node.listeners:
        grad = listener.arrived(node, grad)
    for listener in node.listeners:
        listener.settled(node, grad)
    return grad


def _has_own_memory(part: np.ndarray, sent: Sequence[Any], grad: Any, grad_is_owned: bool) -> bool:
    """Whether one of the contributions that a node has `sent` shares its memory with nothing.

    A rule returns a new array or a view of `grad`. One that is all of an owned `grad` inherits it.
    """
    if type(grad) is not np.ndarray or not part.flags.writeable:
        return part.flags.writeable and isinstance(grad, np.generic)
    if np.may_share_memory(part, grad) and not (grad_is_owned and part.size == grad.size):
        return False
    return len(sent) < 2 or sum(type(x) is np.ndarray and np.may_share_memory(x, part) for x in sent) == 1


def _leading_to(targets: Collection[Any], nodes: Sequence[Any]) -> set[Any]:
    """The targets, and those of the nodes (which are in order) that were computed from them."""
    useful = set(targets)
    for node in nodes:
        if not useful.isdisjoint(node.parents):
            useful.add(node)
    useful.add(None)  # an input that wants no gradient is no reason to leave the plain path
    return useful


def as_own_tensor(grad: Any, owned: bool) -> Any:
    """A delivered gradient as a tensor that shares its memory with nothing."""
    if isinstance(grad, TensorBase):
        return as_tensor(grad).clone()
    return wrap(grad if owned else copy_array(grad))
