"""Piecing a record together for a node that was not recorded, from what still exists."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.core.tensor_base import ValueBase
from autograd.viz.recording.evidence import Constant, Record
from autograd.viz.summary import Summary, numbers_of, summarize


def recover_saved(node: Any, record: Record, of_parents: Sequence[Record | None]) -> None:
    """Take what an op saved for its rules: its settings, and the values of its inputs and its result."""
    inputs: list[Any] = [None] * len(node.parents)
    record.inputs, record.settings = inputs, {}
    if not node.saved or any(memory.version != then for memory, then in getattr(node, "checks", None) or ()):
        return  # freed by backward, or overwritten since
    for name, saved in node.saved.items():
        source, place = node.op.locate(name)
        if source == "setting":
            record.settings[name] = saved
        elif not isinstance(saved, (np.ndarray, np.generic, float, int)):
            continue
        elif source == "output" and place == 0:
            record.value = summarize(saved)
        elif source == "input" and (parent := of_parents[place]) is not None:
            # An optimizer may have changed a `Value` since, and the chain rule used the old number.
            if parent.value is None or (isinstance(node, ValueBase) and not parent.recorded):
                parent.value = summarize(saved if np.ndim(saved) else float(saved))
        elif source == "input":
            inputs[place] = Constant(summarize(saved)) if np.ndim(saved) else float(saved)


def recover_gradient(node: Any, record: Record, tensor: Any) -> Summary | None:
    """The stored `.grad`. Every `Value` has one, and its contributions follow from its op's rules."""
    if not isinstance(node, ValueBase):
        return None if tensor is None or tensor._grad is None else summarize(tensor._grad)
    if node.grad is None:
        return None
    grad = np.float64(numbers_of(node.grad))
    record.grad = summarize(grad)
    if node.op is not None:
        with np.errstate(all="ignore"):
            record.note_contributions(node, node.op.contributions(grad, node.saved, node.parents))
    return record.grad
