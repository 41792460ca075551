"""Backward from outside: how the results of a replay join the caller's graph.

A single result gets one node, with a backward program. Whatever that program was not made for, such as a
second derivative, goes through the plain call's own nodes, which are built from a sketch. Several results may
lead to each other, or be differentiated one by one, so they get those nodes from the start.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from autograd.compiler.outputs import Outputs, allocator
from autograd.compiler.program import FIRST_OPERAND, Program
from autograd.compiler.reach import Reach
from autograd.compiler.refusal import Unsupported
from autograd.compiler.sketch import Run, Sketch
from autograd.compiler.tape import has_hooks
from autograd.compiler.timing import Timed
from autograd.core.backward import Backward
from autograd.core.modes import setting, state
from autograd.core.node import Node, ancestors, next_number
from autograd.core.op import Op
from autograd.core.origins import Origin, differentiated_through
from autograd.core.primitives import copy_like
from autograd.core.saved import check_saved
from autograd.kernels.codegen.trace import Buffer, Statement
from autograd.kernels.runtime import buffers


class _UpTo(Backward):
    """A pass that leaves the graph as it is, and stops at the nodes from outside a call."""

    def __init__(
        self, seed: tuple[Node, Any], outside: Collection[Node], wanted: set[Node], create_graph: bool = False
    ) -> None:
        self.outside, self.found = outside, dict[Node, Any]()
        self.gives_marks = False
        super().__init__([seed], _collector(self.found), wanted, retain_graph=True, create_graph=create_graph)

    def visit(self, node: Node) -> None:
        if node not in self.outside:
            return super().visit(node)
        self.gives_marks |= node in self.marks
        self.found[node] = self.gradients.pop(node)


def _collector(found: dict[Node, Any]) -> Callable[[Node, Any, bool], None]:
    return lambda node, grad, owned: found.__setitem__(node, grad)


def _complaint(nodes: Sequence[Node]) -> str | None:
    """Backward's error at these nodes, if a pass has freed what one has saved, or a write has spoilt it."""
    try:
        for node in sorted(nodes, key=lambda x: -x.number):
            check_saved(node)
    except RuntimeError as error:
        return str(error)
    return None


class CompiledOp(Op):
    """A whole call, as the op of one node."""

    takes_marks, unrolls = True, False
    sketch: Sketch
    program: Program
    timed: Timed
    seed_layout: np.ndarray  # the shape and the strides that the program expects, with no memory
    allocators: list[Callable[[], np.ndarray]]  # of the arena, and of each parent's gradient

    def __init__(self, name: str) -> None:
        super().__init__(name, lambda *xs: None, joint=lambda grad, wanted: None)

    def contributions(self, grad: Any, saved: dict[str, Any], parents: Sequence[Any]) -> Sequence[Any]:
        if "complaint" in saved:
            raise RuntimeError(saved["complaint"])
        run, mark = saved["run"], saved.get("mark")
        is_first_order = isinstance(grad, (np.ndarray, np.generic)) and not state.grad_enabled
        if is_first_order and all(memory.version == then for memory, then in run.versions):
            seed = np.asarray(grad)
            seed = seed if seed.strides == self.seed_layout.strides else copy_like(seed, self.seed_layout)
            arena, *grads = [allocate() for allocate in self.allocators]
            has_stopped = (self.timed if state.observers else self.program.run)(
                run.operands[0], arena, *run.operands[FIRST_OPERAND:], seed, *grads
            )
            if not has_stopped and (mark is None or all(np.isfinite(x).all() for x in grads)):
                return [None if parent is None else x for parent, x in zip(parents, grads, strict=True)]
        top = self.sketch.build(run)[-1]
        backward = _UpTo((top, grad), run.parents, {x for x in parents if x}, state.grad_enabled)
        if mark is not None:
            backward.marks[top] = mark
        backward.run()
        return [backward.found.pop(parent, None) for parent in parents]


def _spent_node(
    op: Op, parents: tuple[Node, ...], saved: dict[str, Any], shape: tuple[int, ...], dtype: np.dtype
) -> Node:
    """The node of a result that backward cannot go through any more, such as a training step's loss."""
    node = Node(op, parents, saved, None, shape, dtype)
    node.passed = True
    return node


def _origin(nodes: Sequence[Node]) -> Origin:
    """The origin of a gradient that the call took through these nodes from outside."""
    return Origin(nodes, since=next_number())


class Gradient:
    """The graph behind a traced call's results, and the lines that give a replay's results theirs."""

    def __init__(self, name: str, reach: Reach, outputs: Outputs) -> None:
        self.tape, self.script, self.op = reach.tape, reach.script, CompiledOp(name)
        self._outside = dict(x.gradient_node for x in reach.tensors.values() if x.gradient_node[0])
        self._fixed = {x.node for x in reach.tensors.values() if not x.varies}
        tracked = {name: x._node for name, x in outputs.tensors.items() if x._node not in (None, x._leaf)}
        self._spent = {name: x for name, x in tracked.items() if _complaint(self._ops(x))}
        self._live = {name: x for name, x in tracked.items() if name not in self._spent}
        self._nodes = self._ops(*self._live.values())
        self._parents = self._parents_of(self._nodes)
        self._check(reach, outputs)

        owners = {x.tensor._memory: x.name for x in reach.tensors.values()}
        owners |= {x._memory: name for name, x in outputs.tensors.items()}
        saved = {memory: None for node in self._nodes for memory, _ in node.checks or ()}
        self._owners = {memory: owners[memory] for memory in saved if memory in owners}
        self.sketch = self.op.sketch = Sketch(self._nodes, self._parents, [*self._owners], self.tape.blocks)
        self.statements: list[Statement] = []  # of the backward program, if there is one
        self.own_buffers: list[Buffer] = []  # its seed and its results
        for x in reach.tensors.values():
            if self._live and x.varies and x.tensor._memory in saved:
                is_borrowed = f"{x.name}._memory.borrowed is {x.tensor._memory.borrowed}"  # and so is copied
                self.script.require(is_borrowed, f"{x.path} has the same kind of owner")

    @property
    def needs_run(self) -> bool:
        """Whether backward can still come through a result."""
        return bool(self._live)

    def _ops(self, *roots: Node) -> list[Node]:
        """The nodes of the call's ops that these were computed from."""
        return [x for x in ancestors(roots, self.tape.first_node) if x.op and x not in self._outside]

    def _parents_of(self, nodes: Sequence[Node]) -> list[Node]:
        return list(dict.fromkeys(x for node in nodes for x in node.parents if x in self._outside))

    def _check(self, reach: Reach, outputs: Outputs) -> None:
        leaves = {x for node in self._nodes for x in node.parents if x and not x.op} - self._outside.keys()
        if any(x._leaf in leaves for x in outputs.tensors.values()):
            raise Unsupported("it returns a leaf of its own, and a result of that", "detach() one of them")
        if any(map(has_hooks, [*self._nodes, *leaves])):
            raise Unsupported("it leaves a hook in the graph, or retains a gradient", "remove the hook")
        nodes = [x.gradient_node[0] for x in reach.tensors.values()]
        if any(x in self._outside for x in self._live.values()) or sum(map(bool, nodes)) > len(self._outside):
            raise Unsupported("two of its tensors have one place in the graph", "use a clone()")

    def trace_backward(self, outputs: Outputs) -> None:
        """If one node will do, run backward from a stand-in for the result's gradient, and change nothing."""
        if len(self._live) != 1 or not self._parents:
            return
        tape, [(name, top)] = self.tape, self._live.items()
        passed = {node: node.passed for node in (*self._nodes, *self._parents)}
        had_run_backward, ones = tape.has_run_backward, np.ones_like(outputs.tensors[name]._data)
        seed, seed_buffer = tape.blocks.alias(ones)
        tape.start()
        try:
            with setting("grad_enabled", False):
                backward = _UpTo((top, seed), self._outside, set(self._parents))
                backward.run()
                grads = [copy_like(x, x) for x in map(backward.found.get, self._parents) if x is not None]
        finally:
            tape.stop()
            tape.has_run_backward = had_run_backward
            for node, flag in passed.items():
                node.passed = flag
        if tape.refusal or backward.gives_marks or len(grads) < len(self._parents):
            return
        self.own_buffers = [seed_buffer, *[tape.blocks.place_of_result(x).buffer for x in grads]]
        self.statements = tape.take_statements()
        self.op.seed_layout = np.lib.stride_tricks.as_strided(
            np.empty(1, ones.dtype), ones.shape, ones.strides
        )
        self.op.allocators = [_allocator_like(x) for x in grads]

    def set_program(self, program: Program) -> None:
        """The backward program is ready."""
        self.op.program, self.op.timed = program, Timed(program, self.tape.labels)
        self.op.allocators.insert(0, allocator(program.arena_bytes, np.uint8))

    def lines(self) -> list[str]:
        """The lines that give each result its node. They need the run's `operands`."""
        script, op, lines = self.script, self.script.constant(self.op), []
        for name, node in self._spent.items():
            parents = self._expressions(self._parents_of(self._ops(node)))
            saved = script.constant({"complaint": _complaint(self._ops(node))})
            lines.append(f"{name}._node = {script.call(_spent_node, op, parents, saved, *self._form(node))}")
        if not self._live:
            return lines
        versions = "".join(f"({x}._memory, {x}._memory.version), " for x in self._owners.values())
        lines.append(
            f"run = {script.call(Run, 'operands', self._expressions(self._parents), f'({versions})')}"
        )
        if not self.own_buffers:
            lines.append(f"nodes = {script.call(self.sketch.build, 'run')}")
        for name, node in self._live.items():
            if self.own_buffers:
                checks = "[]" if any(x.checks is not None for x in self._nodes) else None
                made = script.call(Node, op, "run.parents", "{'run': run}", checks, *self._form(node))
            else:
                made = f"nodes[{self._nodes.index(node)}]"
            lines.append(f"{name}._node = {made}")
            if node.passed:
                lines.append(f"{name}._node.passed = True")
            if origins := self._origins_of(node):
                lines.append(f"{name}._node.listeners += ({script.call(_origin, origins)},)")
        return lines

    def _origins_of(self, node: Node) -> str | None:
        if not any(x.listeners for x in self._ops(node)):
            return None
        through = differentiated_through([node])
        return self._expressions([x for x in self._outside if x in through])

    def _form(self, node: Node) -> tuple[Any, str]:
        return node.shape, self.script.constant(node.dtype)

    def _expressions(self, nodes: Sequence[Node]) -> str:
        """A tuple of nodes from outside. Those that a guard has fixed cost nothing."""
        if all(x in self._fixed for x in nodes):
            return self.script.constant(tuple(nodes))
        return f"({''.join(f'{self._outside[x]}, ' for x in nodes)})"


def _allocator_like(array: np.ndarray) -> Callable[[], np.ndarray]:
    if array.flags.c_contiguous:
        return allocator(array.shape, array.dtype)
    return functools.partial(buffers.empty_in_order, array.shape, array.dtype, buffers.memory_order(array))
