"""Raising at the op that makes a NaN or inf."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import Any

from autograd.core.base import TensorBase, ValueBase, wrap
from autograd.core.modes import observing, state
from autograd.viz import nonfinite, text
from autograd.viz.blame import blame_forward
from autograd.viz.findings import Finding
from autograd.viz.graph import Graph
from autograd.viz.recording import Recorder
from autograd.viz.records import Record
from autograd.viz.source import current_site
from autograd.viz.summary import summarize


class AnomalyError(FloatingPointError, RuntimeError):
    """An op made a NaN or inf inside `detect_anomaly`."""


def detect_anomaly() -> contextlib.AbstractContextManager[None]:
    """Raise `AnomalyError` as soon as an op of this block makes a NaN or inf, forward or backward.

    An inf that is given, such as a mask, passes until it turns into NaN. The block is also recorded.
    """
    return observing(_Detector())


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
        # A rule's own ops may make a NaN that the engine then masks, so backward is judged by its contributions.
        if state.at_end_of_backward is not None or not (result := summarize(outputs[0])).bad:
            return
        given = [
            summarize(x)
            for x in (*inputs, *settings.values())
            if isinstance(x, (TensorBase, ValueBase, float))
        ]
        if any(x.nans for x in given):
            if node is not None and result.nans:
                graph = _graph_at(node)
                source = next(
                    (u.source for u in graph.root.inputs if u.source.value and u.source.value.nans), None
                )
                raise AnomalyError(nonfinite.born_forward(graph, source or graph.root))
        elif result.nans or not any(x.infs for x in given):
            if node is not None:
                graph = _graph_at(node)
                raise AnomalyError(nonfinite.born_forward(graph, graph.root))
            blame, names = blame_forward(op, inputs, outputs[0]), [*op.inputs, *"·" * len(inputs)]
            what = f"{'NaN' if math.isnan(blame.result) else 'inf'} born in the forward of {op.name}"
            cause, advice = blame.cause(op, names, "out"), blame.advice(op, names)
            raise AnomalyError(Finding("forward", what, site=current_site(), details=(cause,), advice=advice))
