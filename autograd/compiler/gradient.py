"""A compiled call as one node of the graph outside, with a backward program of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd.compiler.script import MISS
from autograd.compiler.tape import Tape
from autograd.core import random
from autograd.core.backward import Backward
from autograd.core.modes import setting
from autograd.core.node import Node, ancestors
from autograd.core.op import Op
from autograd.core.primitives import copy_like
from autograd.core.tensor_base import TensorBase, as_tensor
from autograd.kernels.codegen.trace import Buffer
from autograd.kernels.runtime import buffers


class _UpToTheBoundary(Backward):
    """Stops at the nodes from before a call."""

    def __init__(self, seeds: Sequence[tuple[Any, Any]], first_node: int, create_graph: bool = False) -> None:
        self.found: dict[Node, Any] = {}
        self.first_node, self.selects = first_node, False
        super().__init__(seeds, self._collect, retain_graph=True, create_graph=create_graph)
        self.visits_all = True

    def _collect(self, node: Node, grad: Any, owned: bool) -> None:
        self.found[node] = grad

    def visit(self, node: Node) -> None:
        if node.number > self.first_node:
            return super().visit(node)
        self.selects |= self.marks.pop(node, None) is not None
        self.found[node] = self.gradients.pop(node)


class Pulled(NamedTuple):
    """The backward pass of a traced call, on the same tape."""

    seeds: list[Buffer]
    layouts: list[np.ndarray]  # an array with each seed's shape and strides, and no memory
    grads: dict[Node, np.ndarray]
    selects: bool


def is_spent(tensor: Any, since: int) -> bool:
    """Whether backward has freed, or a write has spoilt, something that this tensor's gradient needs."""
    nodes = ancestors([tensor._node], since)
    return any(
        x.saved is None or any(memory.version != then for memory, then in x.checks or ())
        for x in nodes
        if x.op
    )


def trace_backward(tape: Tape, outputs: Sequence[Any]) -> Pulled:
    """Run backward from the outputs with stand-ins for their gradients, and change nothing."""
    nodes = ancestors([x._node for x in outputs], tape.first_node)
    passed, had_run = [node.passed for node in nodes], tape.has_run_backward
    arrays = [np.ones_like(x._data) for x in outputs]
    seeds = [tape.alias(array) for array in arrays]
    tape.start()
    with setting("grad_enabled", False):
        backward = _UpToTheBoundary(
            [(x._node, seed[0]) for x, seed in zip(outputs, seeds, strict=True)], tape.first_node
        )
        backward.run()
        grads = {node: copy_like(grad, grad) for node, grad in backward.found.items()}
    tape.stop()
    tape.has_run_backward = had_run
    for node, flag in zip(nodes, passed, strict=True):
        node.passed = flag
    layouts = [np.lib.stride_tricks.as_strided(np.empty(1, x.dtype), x.shape, x.strides) for x in arrays]
    return Pulled([seed[1] for seed in seeds], layouts, grads, backward.selects)


class Call(NamedTuple):
    """What one replay keeps for its backward pass."""

    operands: tuple[Any, ...]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    seeds: list[Any]
    overwritten: list[tuple[np.ndarray, np.ndarray]]  # arrays from outside, and what they held before
    versions: list[tuple[Any, int]]


class CompiledOp(Op):
    """The node's op. What its program was not made for, it does by running the function again, plain."""

    takes_marks = True
    run: Callable[..., int]
    arena_bytes: int
    allocators: list[Callable[[], np.ndarray]]
    suits: Callable[[Any, Any], Any]  # the guards alone
    pick_outputs: Callable[[Any], list[Any]]

    def __init__(self, name: str, function: Callable[..., Any], pulled: Pulled | None) -> None:
        outputs = [f"out{i}" for i in range(len(pulled.seeds) if pulled else 1)]
        super().__init__(
            name,
            function,
            joint=lambda grad, wanted: None,
            inputs=["*xs"],
            outputs=outputs,
            differentiable=len(outputs),
            selects=bool(pulled and pulled.selects),
        )
        self.function, self.layouts = function, pulled.layouts if pulled else []

    def attach(
        self, tensors: Sequence[Any], parents: tuple[Any, ...], checks: list[tuple[Any, int]], call: Call
    ) -> None:
        """Put a replay's outputs into the graph."""
        node = Node(self, parents, {"call": call}, checks, tensors[0].shape, tensors[0].dtype)
        for tensor, place in zip(tensors, self.output_nodes(node, tensors), strict=True):
            tensor._node = place

    def spend(self, tensor: Any) -> None:
        """Give an output the node of a graph that backward has been through."""
        tensor._node = node = Node(self, (), None, [], tensor._data.shape, tensor._data.dtype)  # type: ignore[arg-type]
        node.passed = True

    def contributions(self, grad: Any, saved: dict[str, Any], parents: Sequence[Any]) -> Sequence[Any]:
        grads, call, mark = grad if type(grad) is dict else {0: grad}, saved["call"], saved.get("mark")
        if len(grads) == len(self.layouts) and not any(isinstance(x, TensorBase) for x in grads.values()):
            seeds = [np.asarray(grads[i]) for i in range(len(grads))]
            seeds = [
                x if x.strides == like.strides else copy_like(x, like)
                for x, like in zip(seeds, self.layouts, strict=True)
            ]
            results = [allocate() for allocate in self.allocators]
            anchor, _, *operands = call.operands
            has_stopped = self.run(
                anchor, buffers.empty(self.arena_bytes, np.uint8), *operands, *seeds, *results
            )
            if not has_stopped and (mark is None or all(np.isfinite(x).all() for x in results)):
                return [None if parent is None else x for parent, x in zip(parents, results, strict=True)]
        return self._by_running_again(grads, mark, call, parents)

    def _by_running_again(
        self, grads: dict[int, Any], mark: Any, call: Call, parents: Sequence[Any]
    ) -> list[Any]:
        if self.suits(call.args, call.kwargs) is MISS or any(
            memory.version != then for memory, then in call.versions
        ):
            raise RuntimeError(
                f"this gradient of {self.name} needs its forward pass again, and something that it reads has "
                "changed since: take the gradient first, or inside of the compiled function"
            )
        present = [array.copy() for array, _ in call.overwritten]
        first_node = Node(None, (), {}, None, (), np.dtype(float)).number
        try:
            for array, before in call.overwritten:
                array[...] = before
            with setting("grad_enabled", True), setting("seeds", iter(call.seeds)):
                outputs = self.pick_outputs(self.function(*call.args, **call.kwargs))
        finally:
            for (array, _), values in zip(call.overwritten, present, strict=True):
                array[...] = values
        create_graph = any(isinstance(x, TensorBase) for x in grads.values())
        seeds = [(outputs[i]._node, as_tensor(x) if create_graph else x) for i, x in grads.items()]
        backward = _UpToTheBoundary(seeds, first_node, create_graph)
        if mark is not None:
            backward.marks[seeds[0][0]] = mark
        backward.run()
        return [backward.found.pop(parent, None) for parent in parents]


def seeds_of(generators: Sequence[random.Generator]) -> list[np.ndarray]:
    """The seeds that a plain call would draw, in order."""
    return [random.next_seed(generator) for generator in generators]
