"""The graph behind a root as plain vertices, with all that is known about each: recorded, or still at hand."""

from __future__ import annotations

import collections
import functools
import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autograd.core.base import RetainGrad, TensorBase, ValueBase, current
from autograd.core.node import ancestors
from autograd.viz import text
from autograd.viz.blame import Blame, local_derivatives
from autograd.viz.recording import is_parameter
from autograd.viz.records import Call, Constant, Record, record_of
from autograd.viz.source import callers_variables
from autograd.viz.summary import Summary, numbers_of, summarize

_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


@dataclass(eq=False, slots=True, repr=False)
class Vertex:
    """The result of an op, a leaf, or an input that needs no gradient."""

    role: str  # "op", "leaf", "parameter" or "constant"
    shape: tuple[int, ...]
    dtype: np.dtype
    record: Record
    node: Any = None
    constant: Constant | None = None
    index: int = 0  # ops come first, in the order in which they ran
    name: str = ""
    named: bool = False  # whether the name is the user's
    grad: Summary | None = None
    step: int = 0  # when backward ran this op's rules, counted from 1; 0 if it did not
    operands: list[Any] = field(default_factory=list)  # for each input a vertex, a plain number or None
    inputs: list[Use] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)

    @property
    def op(self) -> Any:
        """The op, or None."""
        return None if self.node is None else self.node.op

    @property
    def value(self) -> Summary | None:
        """The value in the forward pass, if it is known."""
        return self.record.value

    @property
    def complete_at(self) -> int:
        """The step after which the gradient is whole."""
        return max((use.target.step for use in self.uses), default=0)

    def operand_names(self) -> list[str]:
        """What to call each input."""
        return [
            x.name if isinstance(x, Vertex) else "·" if x is None else text.number(x) for x in self.operands
        ]


@dataclass(eq=False, slots=True, repr=False)
class Use:
    """`source` as one input of `target`."""

    source: Vertex
    target: Vertex
    position: int
    contribution: Summary | None = None

    @property
    def blame(self) -> Blame | None:
        """The first bad element of the contribution, if the gradient that came in was finite."""
        return self.target.record.blames.get(self.position) if self.contribution else None

    @property
    def local(self) -> Any:
        """The local derivative, for a `Value` or a small elementwise op."""
        if isinstance(self.target.node, ValueBase):
            return local_derivatives(self.target.node)[self.position]
        return self.target.record.locals[self.position] if self.target.record.locals else None


class Graph:
    """Everything that `root` was computed from.

    Attributes:
        ops: the results of ops, in forward order.
        vertices: those, and then the leaves and constants.
        steps: the ops that backward went through, in its order.
        passed: whether a backward pass came through the root.
    """

    def __init__(self, root: Any, model: Any = None) -> None:
        if not isinstance(root, (TensorBase, ValueBase)):
            raise TypeError(f"the root of a graph is a Tensor or a Value, not {type(root).__name__}")
        if model is not None and not hasattr(model, "named_modules"):
            raise TypeError(f"model must be an nn.Module, not {type(model).__name__}")
        self.model = model
        self._variables = callers_variables()
        node = current(root)._node if isinstance(root, TensorBase) else root if root.number else None
        self._tensors = {x._node: x for x in self._variables.values() if isinstance(x, TensorBase)}
        self._tensors[node] = root
        self.of_node: dict[Any, Vertex] = {}
        self._of_constant: dict[Any, Vertex] = {}
        self.recorded = node is not None and record_of(node) is not None

        if node is None:
            self.root = self.constant(Constant(summarize(root), name=root.name))
        else:
            for ancestor in ancestors([node]):
                self._add(ancestor)
            self.root = self.of_node[node]
        self.ops = [vertex for vertex in self.of_node.values() if vertex.role == "op"]
        self.leaves = [vertex for vertex in self.of_node.values() if vertex.role != "op"]
        self.vertices = [*self.ops, *self.leaves, *self._of_constant.values()]
        for index, vertex in enumerate(self.vertices):
            vertex.index = index
        self.scalar = isinstance(root, ValueBase)

        # ag.grad passes through Values and stores nothing, which leaves nothing to show.
        self.passed = (
            node is not None and node.passed and (self.recorded or not self.scalar or root.grad != 0)
        )
        self.steps: list[Vertex] = []
        if self.passed:
            self._add_gradients()
        self._add_names()
        del self._variables, self._tensors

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
            if constant.origin is not None:
                self.constant(constant.origin)
        return self._of_constant[constant]

    def owner(self, vertex: Vertex) -> Any:
        """The tensor or `Value` of a vertex, if it is still alive."""
        node = vertex.node
        if node is None:
            return vertex.constant.tensor() if vertex.constant and vertex.constant.tensor else None
        if isinstance(node, ValueBase):
            return node
        if node.op is None:
            return node.variable
        retained = (listener.tensor for listener in node.listeners if isinstance(listener, RetainGrad))
        tensor = next(retained, vertex.record.output or (lambda: None))()
        return tensor if tensor is not None and tensor._node is node else None

    def _add(self, node: Any) -> None:
        record = record_of(node) if node.op is not None else None
        vertex = Vertex(
            "leaf" if node.op is None else "op", node.shape, node.dtype, record or Record(None), node
        )
        self.of_node[node] = vertex
        if record is None:
            self._recover(vertex)
        for position, (parent, given) in enumerate(itertools.zip_longest(node.parents, vertex.record.inputs)):
            if parent is not None:
                operand: Any = self.of_node[parent]
                if given is not None and (
                    not operand.record.recorded or given.moment >= operand.record.moment
                ):
                    operand.record = given
                    operand.role = "parameter" if given.is_parameter else "leaf"
            elif isinstance(given, Constant):
                operand = given.value.item() if self._is_plain_number(given) else self.constant(given)
            else:
                operand = given
            vertex.operands.append(operand)
            if isinstance(operand, Vertex):
                use = Use(operand, vertex, position)
                vertex.inputs.append(use)
                operand.uses.append(use)

    def _is_plain_number(self, constant: Constant) -> bool:
        alive = constant.tensor is not None and constant.tensor() is not None
        return not (constant.value.shape or alive or constant.name or constant.cuts or constant.birth)

    def _recover(self, vertex: Vertex) -> None:
        """Fill in the record of a node that has none, from what the graph and the caller still hold."""
        node, record = vertex.node, vertex.record
        owner = self.owner(vertex)
        owner = self._tensors.get(node) if owner is None else owner
        if owner is not None:
            record.value, record.name = summarize(owner), owner.name
            if node.op is None and is_parameter(owner):
                vertex.role = "parameter"
        if node.op is None:
            return
        record.inputs = inputs = [None] * len(node.parents)
        unchanged = all(memory.version == version for memory, version in getattr(node, "checks", None) or ())
        for name, saved in node.saved.items() if node.saved and unchanged else ():
            source, place = node.op.locate(name)
            if source == "setting":
                record.settings = record.settings | {name: saved}
            elif not isinstance(saved, (np.ndarray, np.generic, float, int)):
                continue
            elif source == "output" and place == 0:
                record.value = summarize(saved)
            elif source == "input" and node.parents[place] is None:
                inputs[place] = Constant(summarize(saved)) if np.ndim(saved) else float(saved)
            elif source == "input":
                parent = self.of_node[node.parents[place]].record
                if parent.value is None or (_is_scalar_leaf(node.parents[place]) and not parent.recorded):
                    parent.value = summarize(float(saved) if isinstance(node, ValueBase) else saved)

    def _add_gradients(self) -> None:
        start = self.root.record.moment  # what a record heard before then belongs to another pass
        for vertex in reversed(self.of_node.values()):
            node, record = vertex.node, vertex.record
            if record.moment:
                vertex.grad = record.grad if record.moment >= start else None
            elif not record.recorded:
                vertex.grad = self._recover_gradient(vertex)
            if vertex.grad is not None:
                for use in vertex.inputs:
                    if use.position < len(record.contributions):
                        use.contribution = record.contributions[use.position]
            if node.op is not None and node.passed and (vertex.grad is not None or not record.moment):
                self.steps.append(vertex)
        self.steps.sort(
            key=lambda vertex: isinstance(vertex.node, ValueBase)
        )  # the pass through tensors is first
        for step, vertex in enumerate(self.steps, 1):
            vertex.step = step

    def _recover_gradient(self, vertex: Vertex) -> Summary | None:
        node, record, owner = vertex.node, vertex.record, self.owner(vertex)
        if not isinstance(node, ValueBase):
            return None if owner is None or owner._grad is None else summarize(owner._grad)
        if node.grad is None:
            return None
        grad = np.float64(numbers_of(node.grad))
        record.grad = summarize(grad)
        if node.op is not None:
            with np.errstate(all="ignore"):
                record.note_contributions(node, node.op.contributions(grad, node.saved, node.parents))
        return record.grad

    def _add_names(self) -> None:
        variables: dict[int, str] = {}
        for name, x in self._variables.items():
            if isinstance(x, (TensorBase, ValueBase, np.ndarray)):
                variables.setdefault(id(x), name)
                if isinstance(x, TensorBase) and x._node is not None:
                    variables.setdefault(id(x._node), name)
        for vertex, following in itertools.zip_longest(self.vertices, self.ops[1:]):
            owner, record, constant = self.owner(vertex), vertex.record, vertex.constant
            # Of the ops that one call runs, the last gives the result that is assigned.
            is_last = record.site is not None and (following is None or following.record.site != record.site)
            array = constant.array() if constant and constant.array else None
            candidates = (
                self.path_of(owner) if vertex.role != "op" else None,
                getattr(owner, "name", None) or (constant or record).name,
                record.site.variable if record.site and is_last else None,
                variables.get(id(owner)) or variables.get(id(vertex.node)) or variables.get(id(array)),
            )
            name = next(filter(None, candidates), None)
            vertex.named = name is not None
            unnamed = vertex.op.name if vertex.op else vertex.role if constant is None else constant.made_by
            vertex.name = str(name or unnamed or "input")
        if self.scalar:
            self._tell_apart()

    def _tell_apart(self) -> None:
        """Number the `Value`s that share a name, since the formulas on the edges refer to them by name."""
        counts = collections.Counter(vertex.name for vertex in self.vertices)
        seen: collections.Counter[str] = collections.Counter()
        for vertex in (*self.leaves, *self.ops):
            if counts[vertex.name] > 1 and vertex is not self.root:
                seen[vertex.name] += 1
                vertex.name += str(seen[vertex.name]).translate(_SUBSCRIPTS)


def _is_scalar_leaf(node: Any) -> bool:
    """Whether it is a `Value` whose number an optimizer may have changed since an op used it."""
    return isinstance(node, ValueBase) and node.op is None
