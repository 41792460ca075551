"""What a recording leaves on the graph. A record points to no node and holds no large array."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from autograd.core.modes import state
from autograd.core.node import Listener, Node
from autograd.core.op import Kind, Op
from autograd.viz.recording.activity import Activity
from autograd.viz.recording.blame import Blame, blame_backward, local_derivatives
from autograd.viz.recording.source import Site
from autograd.viz.summary import Summary, numbers_of, summarize

DELIBERATE_CUTS = {"detach": "detach()", "no_grad": "no_grad", ".data": ".data or .numpy()"}
_next_moment = itertools.count(1).__next__


class Call:
    """One call of a module. The module is held weakly, since it may itself hold a tensor of the graph."""

    def __init__(self, module: Any, block_site: Site | None = None) -> None:
        self.module, self.kind = weakref.ref(module), type(module).__name__
        self.block_site = block_site  # the line that made the call, if it is in a ready-made block
        self.has_children = next(module.children(), None) is not None


class FirstUse(NamedTuple):
    """A parameter, and where the recording first saw it."""

    parameter: weakref.ref
    site: Site | None


class Cut(NamedTuple):
    """A place where a tensor that wanted a gradient became one that does not."""

    how: str  # "detach", "no_grad", ".data", or the name of an op that has no derivative
    site: Site | None
    calls: tuple[Call, ...]
    behind: int  # the parameters that it cuts off, as bits that stand for places in `first_uses`
    first_uses: list[FirstUse]
    node: weakref.ref | None

    def parameters(self) -> list[Any]:
        """The parameters whose gradient stops here."""
        return [use.parameter() for bit, use in enumerate(self.first_uses) if self.behind >> bit & 1]


class Birth(NamedTuple):
    """An op outside the graph that made a NaN or inf."""

    op: Op
    site: Site | None
    calls: tuple[Call, ...]
    blame: Blame


@dataclass(eq=False, slots=True)
class Constant:
    """An input that needs no gradient."""

    value: Summary
    array: weakref.ref | None = None
    tensor: weakref.ref | None = None
    name: str | None = None
    writes: int = 0
    made_by: str | None = None  # the op, if a recorded one made it
    origin: Constant | None = None  # the input from outside that it was computed from
    argument: Constant | None = None  # if a module made it: what the outermost module was given for it
    cuts: dict[Any, Cut] = field(default_factory=dict)
    birth: Birth | None = None

    @property
    def cut(self) -> Cut | None:
        """The latest cut that the user made. A comparison or an argmax just has no derivative."""
        return next((cut for cut in reversed(self.cuts.values()) if cut.how in DELIBERATE_CUTS), None)


class Record(Listener):
    """One node's value, and what the latest backward pass did there."""

    recorded = False  # if not, it was pieced together afterwards
    name: str | None = None
    output: weakref.ref | None = None  # the tensor, which the user may name later
    site: Site | None = None  # in the user's program
    block_site: Site | None = None  # inside a ready-made block, such as `Bottleneck`, that the user called
    calls: tuple[Call, ...] = ()
    settings: dict[str, Any] = {}
    # For each input: a leaf's record, a constant, a plain number, or None for the result of another op.
    inputs: Sequence[Any] = ()
    activity: Activity | None = None
    blame: Blame | None = None
    behind = 0  # the parameters that the value depends on: see `Cut`
    first_uses: Sequence[FirstUse] = ()

    moment = 0  # when the gradient was complete; 0 if it has not been
    backward: Any = None  # an object that only the records of that pass share
    grad: Summary | None = None
    contributions: Sequence[Summary | None] = ()
    locals: Sequence[Any] = ()  # of a small elementwise op on tensors; a `Value` can work out its own
    blames: dict[int, Blame] = {}
    _upstream: Any = None

    def __init__(self, value: Summary | None) -> None:
        self.value = value

    def settled(self, node: Any, grad: Any) -> None:
        self.moment, self.grad, self.contributions = _next_moment(), summarize(grad), ()
        self.backward, grad = state.at_end_of_backward, numbers_of(grad)
        self._upstream = weakref.ref(grad) if isinstance(grad, np.ndarray) else None

    def sent(self, node: Any, contributions: Sequence[Any]) -> None:
        self.note_contributions(node, contributions)
        for parent, leaf, part in zip(node.parents, self.inputs, contributions, strict=False):
            if part is not None and isinstance(leaf, LeafRecord) and leaf not in parent.listeners:
                parent.listeners += (leaf,)

    def note_contributions(self, node: Any, contributions: Sequence[Any]) -> None:
        """Summarize what the node sent, and find the element to blame if some of it went bad here."""
        assert self.grad is not None
        upstream = self._upstream() if self._upstream else self.grad.elements
        unchanged = None if node.op.overwrites_grad else upstream
        self.contributions = [
            None if part is None else self.grad if part is unchanged else summarize(part)
            for part in contributions
        ]
        is_product = node.op.kind is Kind.ELEMENTWISE and node.dtype.kind != "c"  # of local and upstream
        if is_product and self.grad.elements is not None and type(node) is Node:
            self.locals = [None if local is None else local.copy() for local in local_derivatives(node)]
        self.blames = {
            position: blame_backward(node, position, upstream, contributions[position])
            for position, part in enumerate(self.contributions)
            if part and part.bad and not self.grad.bad and type(contributions[position]) is not dict
        }


class LeafRecord(Record):
    """A leaf's value in one forward pass.

    A leaf outlives its graphs, so this listens only from the first contribution until the gradient is whole.
    Records then never pile up on a parameter, and a later step that is not recorded pays nothing.
    """

    recorded = True
    version: Any = None
    is_parameter = False

    def settled(self, node: Any, grad: Any) -> None:
        super().settled(node, grad)
        node.listeners = tuple(listener for listener in node.listeners if listener is not self)

    def sent(self, node: Any, contributions: Sequence[Any]) -> None:
        """A leaf sends nothing."""


def record_of(node: Any) -> Record | None:
    """The record on an op's node, if the op was recorded."""
    for listener in node.listeners:
        if isinstance(listener, Record):
            return listener
    return None
