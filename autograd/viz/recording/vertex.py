"""A node of the graph, and an edge, with all that is known about each."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autograd.core.tensor_base import RetainGrad, ValueBase
from autograd.viz import text
from autograd.viz.recording.blame import Blame, local_derivatives
from autograd.viz.recording.evidence import Constant, Record
from autograd.viz.summary import Summary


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
    complete_at: int = 0  # the step after which the gradient is whole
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
    def owner(self) -> Any:
        """The tensor or `Value`, if it is still alive."""
        node = self.node
        if node is None:
            return self.constant.tensor() if self.constant and self.constant.tensor else None
        if isinstance(node, ValueBase):
            return node
        if node.op is None:
            return node.variable
        retained = (listener.tensor for listener in node.listeners if isinstance(listener, RetainGrad))
        reference = next(retained, self.record.output)
        tensor = reference() if reference else None
        return tensor if tensor is not None and tensor._node is node else None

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
