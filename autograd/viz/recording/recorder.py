"""Recording: an observer that gives each new node a record."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from autograd.core.facts import Role
from autograd.core.modes import Observer, observing, state
from autograd.core.op import Op
from autograd.core.tensor_base import TensorBase, ValueBase, classes
from autograd.viz.recording.activity import activity
from autograd.viz.recording.blame import blame_forward
from autograd.viz.recording.evidence import (
    Birth,
    Call,
    Constant,
    Cut,
    FirstUse,
    LeafRecord,
    Record,
    record_of,
)
from autograd.viz.recording.source import Site, block_site, current_site
from autograd.viz.summary import summarize


def record() -> contextlib.AbstractContextManager[Any]:
    """Keep what `draw` and `diagnose` can show about the ops that this thread runs in the block.

    Each node keeps summaries of its value, its gradient and its contributions (up to 64 elements are kept
    whole), its module and its source line. Backward may run inside the block or after it. No result changes.
    """
    return observing(Recorder, unless_present=True)


def is_parameter(tensor: Any) -> bool:
    """`nn.Parameter` is a subclass of `Tensor`, which is all that this package can know of it."""
    return isinstance(tensor, TensorBase) and type(tensor) is not classes.tensor


class _Notes:
    """A note on each of some objects, for as long as it lives. An array cannot be the key of a dict."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref, Any]] = {}
        self._next_sweep = 1024

    def get(self, key: Any) -> Any:
        reference, note = self._entries.get(id(key), (None, None))
        return note if reference is not None and reference() is key else None

    def put(self, key: Any, note: Any) -> None:
        self._entries[id(key)] = (weakref.ref(key), note)
        if len(self._entries) > self._next_sweep:
            entries = self._entries.copy()  # another thread may add one
            self._entries = {at: entry for at, entry in entries.items() if entry[0]() is not None}
            self._next_sweep = 1024 + 2 * len(self._entries)


_untracked = _Notes()  # by array, the constants that recorded ops made; no node leads to these


def as_constant(x: Any) -> Constant:
    """A tensor or `Value` outside any graph, with its history if a recorded op made it."""
    if isinstance(x, ValueBase):
        return Constant(summarize(x), tensor=weakref.ref(x), name=x.name)
    known = _untracked.get(x._data)
    is_current = known is not None and known.tensor() is x and known.writes == x._memory.writes
    return replace(known, value=summarize(x)) if is_current else _new_constant(x)


class Recorder(Observer):
    """Makes the records of one `with record():` block."""

    record_type: type[Record] = Record
    wants_steps = True

    def __init__(self) -> None:
        self.calls: tuple[Call, ...] = tuple(map(Call, state.scope))
        self.first_uses: list[FirstUse] = []
        self.leaves = _Notes()  # by node, its latest record
        self.arrays = _Notes()  # by array, the record or the constant whose value it is

    def entering(self, module: Any) -> None:
        self.calls = (*self.calls[: len(state.scope)], Call(module, block_site()))

    def after(self, op: Any, inputs: tuple, settings: dict[str, Any], outputs: tuple, node: Any) -> None:
        site, calls = current_site(), self.calls[: len(state.scope)]
        if node is None:
            self._note_untracked(op, inputs, outputs, site, calls)
            return
        record = self._attach(node, outputs[0], site, calls)
        record.settings = {name: value for name, value in settings.items() if _is_plain(value)}
        record.inputs = [
            self._input(x, parent, site) for x, parent in zip(inputs, node.parents, strict=False)
        ]
        for parent, given in zip(node.parents, record.inputs, strict=False):
            record.behind |= self._behind(given or (parent is not None and record_of(parent)))
        assert record.value is not None
        if record.value.bad:
            record.blame = blame_forward(op, inputs, outputs[0])
        elif node.shape:
            record.activity = activity(node, outputs[0]._data)
        if op.differentiable > 1:
            for position, output in enumerate(outputs):
                if output._node is not None:
                    part = self._attach(output._node, output, site, calls)
                    part.behind, part.settings = record.behind, {"position": position}

    def _attach(self, node: Any, output: Any, site: Site | None, calls: tuple[Call, ...]) -> Record:
        record = self.record_type(summarize(output))
        record.recorded, record.site, record.calls, record.first_uses = True, site, calls, self.first_uses
        if calls:  # the line that calls a `Conv2d` says more than the one inside it
            record.block_site = block_site() if calls[-1].has_children else calls[-1].block_site
        # `detect_anomaly` inside `record` makes a second one, and one is enough.
        if (other := record_of(node)) is None or type(other) is Record:
            node.listeners = (*(listener for listener in node.listeners if listener is not other), record)
        if isinstance(output, TensorBase):
            record.output = weakref.ref(output)
            self.arrays.put(output._data, record)
        return record

    def _input(self, x: Any, parent: Any, site: Site | None) -> Any:
        if parent is not None:
            return None if parent.op is not None else self._leaf(x, parent, site)
        if isinstance(x, ValueBase):
            return as_constant(x)
        return self._constant(x, site) if isinstance(x, TensorBase) else x if x is None else float(x)

    def _leaf(self, x: Any, node: Any, site: Site | None) -> LeafRecord:
        owner = node if isinstance(node, ValueBase) else node.variable
        version = node.data if owner is node else (x._memory, x._memory.writes)
        earlier = self.leaves.get(node)
        if earlier is not None and not earlier.moment and earlier.version == version:
            return earlier
        leaf = LeafRecord(summarize(node if owner is node else x))
        leaf.name, leaf.version = getattr(owner, "name", None), version
        leaf.is_parameter, leaf.first_uses = is_parameter(owner), self.first_uses
        if earlier is not None:
            leaf.behind = earlier.behind
        elif leaf.is_parameter:
            leaf.behind = 1 << len(self.first_uses)
            self.first_uses.append(FirstUse(weakref.ref(owner), site))
        self.leaves.put(node, leaf)
        return leaf

    def _constant(self, x: Any, site: Site | None) -> Constant:
        known = self.arrays.get(x._data)
        if isinstance(known, Constant) and known.writes == x._memory.writes and not x._memory.borrowed:
            known.name = x.name or known.name
            return known
        constant = _new_constant(x)
        if isinstance(known, Record) and x._node is None:
            cut = Cut(".data", site, self.calls[: len(state.scope)], known.behind, self.first_uses, None)
            constant.cuts = {(cut.how, site): cut}
        elif isinstance(known, Constant):
            constant.cuts = known.cuts
        if x._node is None:
            self.arrays.put(x._data, constant)
        return constant

    def _behind(self, given: Any) -> int:
        """The parameters that an input depends on, whether or not a gradient can reach them."""
        behind = 0
        for source in given.cuts.values() if isinstance(given, Constant) else [given]:
            if getattr(source, "first_uses", None) is self.first_uses:
                behind |= source.behind
        return behind

    def _note_untracked(
        self,
        op: Op,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        site: Site | None,
        calls: tuple[Call, ...],
    ) -> None:
        """Remember where a tensor outside the graph came from, in case it enters the graph later."""
        if not outputs or not isinstance(outputs[0], TensorBase):
            return
        tensors = [x for x in inputs if x is not None]
        constants = [self._constant(x, site) for x in tensors if x._node is None]
        how = op.name if op.facts.role is Role.DETACHES or state.grad_enabled else "no_grad"
        cuts = [cut for constant in constants for cut in constant.cuts.values()]
        for x in tensors:
            if (node := x._node) is not None:
                behind = self._behind(self._input(x, node, site) or record_of(node))
                cuts.append(Cut(how, site, calls, behind, self.first_uses, weakref.ref(node)))
        merged: dict[Any, Cut] = {}
        for cut in cuts:
            first = merged.setdefault((cut.how, cut.site), cut)
            merged[cut.how, cut.site] = first._replace(behind=first.behind | cut.behind)

        data = (c for c in constants if c.value.shape and not (c.tensor and is_parameter(c.tensor())))
        source = next(data, None)
        for output in outputs:
            result = _new_constant(output)
            result.made_by, result.cuts = op.name, merged
            if source is not None:
                result.origin = source.origin or source
                result.argument = source.argument or source if calls else None
            if result.value.bad and not any(summarize(x).bad for x in tensors):
                result.birth = Birth(op, site, calls, blame_forward(op, inputs, output))
            elif result.value.bad:
                result.birth = next((c.birth for c in constants if c.birth), None)
            self.arrays.put(output._data, result)
            _untracked.put(output._data, result)


def _new_constant(x: Any) -> Constant:
    return Constant(summarize(x), weakref.ref(x._data), weakref.ref(x), x.name, x._memory.writes)


def _is_plain(setting: Any) -> bool:
    """Whether a setting is sure to hold no array, and can be kept."""
    if isinstance(setting, tuple):
        return all(map(_is_plain, setting))
    return isinstance(setting, (int, float, str, slice, np.dtype, type(None), type(...)))
