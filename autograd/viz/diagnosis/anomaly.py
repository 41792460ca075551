"""Raising at the op that makes a NaN or inf."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from autograd.core.blocks import Reversible, Step, restorer
from autograd.core.modes import observing, state
from autograd.core.tensor_base import TensorBase, ValueBase, wrap
from autograd.viz import text
from autograd.viz.diagnosis import nonfinite
from autograd.viz.diagnosis.findings import Finding
from autograd.viz.recording.blame import blame_forward, stand_in_names
from autograd.viz.recording.evidence import Record
from autograd.viz.recording.graph import Graph
from autograd.viz.recording.recorder import Recorder
from autograd.viz.recording.source import current_site
from autograd.viz.summary import summarize

_NUMBERS = (TensorBase, ValueBase, float)


class AnomalyError(FloatingPointError, RuntimeError):
    """An op made a NaN or inf inside `detect_anomaly`."""


def detect_anomaly() -> contextlib.AbstractContextManager[None]:
    """Raise `AnomalyError` as soon as an op of this block makes a NaN or inf, forward or backward.

    An inf that is given, such as a mask, passes until it turns into NaN. The block is also recorded.
    """
    return observing(_Detector)


class set_detect_anomaly(Reversible):
    """Turn `detect_anomaly` on or off for this thread: from now on, or only for a `with` block."""

    def __init__(self, mode: bool) -> None:
        self._restore = restorer(state, "observers")
        others = tuple(observer for observer in state.observers if not isinstance(observer, _Detector))
        state.observers = (*others, _Detector()) if mode else others

    def undoing(self) -> list[Step]:
        return [self._restore]


def _graph_at(node: Any) -> Graph:
    return Graph(node if isinstance(node, ValueBase) else wrap(None, node))


class _StrictRecord(Record):
    def sent(self, node: Any, contributions: Sequence[Any]) -> None:
        super().sent(node, contributions)
        if self.blames:
            graph = _graph_at(node)
            use = next(use for use in graph.root.inputs if use.position in self.blames)
            raise AnomalyError(nonfinite.born_backward(graph, use, self.blames[use.position]))
        if self.grad and self.grad.bad:
            what = f"{text.badness(self.grad)} in the gradient that reached {node.op.name}"
            details = (
                "A sum of contributions overflowed, or it came from a hook or from an op outside the block.",
            )
            raise AnomalyError(Finding("backward", what, site=self.site, details=details))


class _Detector(Recorder):
    record_type = _StrictRecord

    def after(self, op: Any, inputs: tuple, settings: dict[str, Any], outputs: tuple, node: Any) -> None:
        super().after(op, inputs, settings, outputs, node)
        # A rule's own ops may make a NaN that the engine then masks, so backward is judged by what it sends.
        if state.at_end_of_backward is not None or not outputs or not (result := summarize(outputs[0])).bad:
            return
        given = [summarize(x) for x in (*inputs, *settings.values()) if isinstance(x, _NUMBERS)]
        passed_on = any(x.nans for x in given) if result.nans else any(x.bad for x in given)
        if node is not None and (result.nans or not passed_on):
            graph = _graph_at(node)
            carriers = (use.source for use in graph.root.inputs if nonfinite.has_nan(use.source))
            raise AnomalyError(nonfinite.born_forward(graph, next(carriers, graph.root)))
        if not passed_on:
            blame, names = blame_forward(op, inputs, outputs[0]), stand_in_names(op)
            what = f"{text.badness(result)} born in the forward of {op.name}"
            cause, advice = blame.cause(op, names, "out"), blame.advice(op, names)
            raise AnomalyError(Finding("forward", what, site=current_site(), details=(cause,), advice=advice))
