"""The graph behind a root as plain vertices, with all that is known about each."""

from __future__ import annotations

import functools
import itertools
from typing import Any

from autograd.core.node import ancestors
from autograd.core.tensor_base import TensorBase, ValueBase, current
from autograd.viz.recording.evidence import Call, Constant, LeafRecord, Record, record_of
from autograd.viz.recording.naming import name_vertices, tell_apart
from autograd.viz.recording.recorder import as_constant, is_parameter
from autograd.viz.recording.source import callers_variables
from autograd.viz.recording.unrecorded import recover_gradient, recover_saved
from autograd.viz.recording.vertex import Use, Vertex
from autograd.viz.summary import summarize

_FEW_VERTICES = 60  # in a graph of no more, names that repeat are numbered


class Graph:
    """Everything that `root` was computed from.

    Attributes:
        ops: the results of ops, in forward order.
        vertices: those, and then the leaves and constants.
        steps: the ops that backward went through, in its order.
        passed: whether a backward pass came through the root.
        overwritten: whether a later pass, from another root, has replaced some of that one's gradients.
    """

    def __init__(self, root: Any, model: Any = None) -> None:
        if not isinstance(root, (TensorBase, ValueBase)):
            raise TypeError(f"the root of a graph is a Tensor or a Value, not {type(root).__name__}")
        if model is not None and not hasattr(model, "named_modules"):
            raise TypeError(f"model must be an nn.Module, not {type(model).__name__}")
        self.model, self.scalar = model, isinstance(root, ValueBase)
        self.of_node: dict[Any, Vertex] = {}
        self._of_constant: dict[Constant, Vertex] = {}
        self.steps: list[Vertex] = []
        self.overwritten = False
        variables = callers_variables()
        self._add_vertices(root, variables)
        self.recorded = self.root.record.recorded
        # ag.grad passes through `Value`s and stores nothing, which leaves nothing to show.
        stored_nothing = self.scalar and not self.recorded and self.root.owner.grad == 0
        self.passed = self.root.node is not None and self.root.node.passed and not stored_nothing
        if self.passed:
            self._add_gradients()
        name_vertices(self.vertices, self.path_of, variables)
        if self.scalar or (model is None and len(self.vertices) <= _FEW_VERTICES):
            tell_apart([*self.vertices[len(self.ops) :], *self.ops], self.root)

    def _add_vertices(self, root: Any, variables: dict[str, Any]) -> None:
        node = (root if root.number else None) if self.scalar else current(root)._node
        if node is None:
            self.root = self.constant(as_constant(root))
        else:
            held = [x for x in (*variables.values(), root) if isinstance(x, TensorBase)]
            tensors = {tensor._node: tensor for tensor in held}
            for ancestor in ancestors([node]):
                self._add(ancestor, tensors)
            self.root = self.of_node[node]
        self.ops = [vertex for vertex in self.of_node.values() if vertex.op]
        self.leaves = [vertex for vertex in self.of_node.values() if not vertex.op]
        self.vertices = [*self.ops, *self.leaves, *self._of_constant.values()]
        for index, vertex in enumerate(self.vertices):
            vertex.index = index

    @functools.cached_property
    def models(self) -> list[Any]:
        """The model that was given, or else the outermost modules that the recording saw."""
        if self.model is not None:
            return [self.model]
        outermost = (vertex.record.calls[0].module() for vertex in self.ops if vertex.record.calls)
        return list({id(module): module for module in outermost if module is not None}.values())

    @functools.cached_property
    def _paths(self) -> dict[int, str]:
        paths: dict[int, str] = {}
        for model in self.models:
            prefix = f"{type(model).__name__}." * (len(self.models) > 1)
            for path, member in (*model.named_modules(), *model.named_parameters(), *model.named_buffers()):
                paths.setdefault(id(member), (prefix + path).rstrip("."))
        return paths

    def path_of(self, member: Any) -> str | None:
        """The name that the model has for a module, a parameter or a buffer."""
        return self._paths.get(id(member))

    def path_at(self, calls: tuple[Call, ...]) -> str:
        """The path of the innermost of some calls that the model has a name for."""
        return next(filter(None, (self.path_of(call.module()) for call in reversed(calls))), "")

    def constant(self, constant: Constant) -> Vertex:
        """The vertex of an input that needs no gradient."""
        if constant not in self._of_constant:
            value = constant.value
            vertex = Vertex("constant", value.shape, value.dtype, Record(value), constant=constant)
            self._of_constant[constant] = vertex
            for earlier in filter(None, (constant.origin, constant.argument)):
                self.constant(earlier)
        return self._of_constant[constant]

    def _add(self, node: Any, tensors: dict[Any, Any]) -> None:
        record = record_of(node) if node.op else None
        vertex = Vertex("op" if node.op else "leaf", node.shape, node.dtype, record or Record(None), node)
        self.of_node[node] = vertex
        if record is None:
            self._recover(vertex, tensors.get(node, vertex.owner))
        for position, (parent, given) in enumerate(itertools.zip_longest(node.parents, vertex.record.inputs)):
            operand = self._operand(parent, given)
            vertex.operands.append(operand)
            if isinstance(operand, Vertex):
                use = Use(operand, vertex, position)
                vertex.inputs.append(use)
                operand.uses.append(use)

    def _recover(self, vertex: Vertex, owner: Any) -> None:
        if owner is not None:
            vertex.record.value, vertex.record.name = summarize(owner), owner.name
        if vertex.op:
            parents = [
                None if parent is None else self.of_node[parent].record for parent in vertex.node.parents
            ]
            recover_saved(vertex.node, vertex.record, parents)
        elif is_parameter(owner):
            vertex.role = "parameter"

    def _operand(self, parent: Any, given: Any) -> Any:
        """One input of an op, from its node and what the op's record has for it."""
        if parent is not None:
            vertex = self.of_node[parent]
            if isinstance(given, LeafRecord) and given.moment >= vertex.record.moment:
                vertex.record, vertex.role = given, "parameter" if given.is_parameter else "leaf"
            return vertex
        if not isinstance(given, Constant):
            return given
        is_held = given.tensor is not None and given.tensor() is not None
        if given.value.shape or is_held or given.name or given.cuts or given.birth:
            return self.constant(given)
        return given.value.item()  # the 2 of `x * 2` needs no card

    def _add_gradients(self) -> None:
        start = self.root.record
        for vertex in reversed(self.of_node.values()):
            node, record = vertex.node, vertex.record
            if not record.recorded:
                vertex.grad = recover_gradient(node, record, vertex.owner)
            elif record.backward is start.backward or not start.recorded:
                vertex.grad = record.grad
            else:
                self.overwritten |= record.moment > start.moment
            for use in vertex.inputs if vertex.grad else ():
                if use.position < len(record.contributions):
                    use.contribution = record.contributions[use.position]
            if node.op and node.passed and (vertex.grad or not record.recorded):
                self.steps.append(vertex)
        self.steps.sort(key=lambda vertex: isinstance(vertex.node, ValueBase))  # tensors go first
        for step, vertex in enumerate(self.steps, 1):
            vertex.step = step
            for use in vertex.inputs:
                use.source.complete_at = step
