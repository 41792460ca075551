"""Backpropagation through `Value`s, on Python floats.

An op with a tensor among its inputs gives a tensor, so a `Value` descends from `Value`s alone. This pass can
therefore run after the one through tensors, in the same order, and with none of its chores.
"""

from __future__ import annotations

from collections.abc import Sequence
from heapq import heappop, heappush
from typing import Any

import numpy as np

from autograd.core.backward import tell_arrival
from autograd.core.node import ancestors
from autograd.core.shortcuts import elementwise
from autograd.core.tensor_base import TensorBase, ValueBase

# The number that an op saw, in the place of a `Value` whose `.data` has been assigned since.
_as_it_was = elementwise(
    "as_it_was", lambda x, *, number: np.float64(number), lambda grad: grad, generated=False
)


@np.errstate(all="ignore")
def backpropagate(seeds: dict[Any, Any], create_graph: bool, since: int = 0) -> dict[Any, Any]:
    """Extend the gradients of some `Value`s to all that those came from, back to the number `since`.

    A seed of None is a `Value` that no op selected. It passes nothing on, not even 0 times infinity.
    """
    unselected = [value for value, g in seeds.items() if g is None]
    gradients = {
        value: g if isinstance(g, (TensorBase, ValueBase)) else float(g)
        for value, g in seeds.items()
        if g is not None
    }
    waiting = {-value.number: value for value in gradients if value.parents}
    heap = sorted(waiting)
    while heap and (value := waiting[heappop(heap)]).number >= since:
        grad, parents = gradients[value], value.parents
        if type(grad) is not float or create_graph or value.listeners:
            contributions = _run_rules(value, gradients, create_graph)
        else:
            contributions = value.value_op.contributions(grad, value)
        if value.op.selects:
            parents = _selected_parents(value, unselected)

        position = -1
        for parent in parents:
            position += 1
            if parent is None:
                continue
            if parent in gradients:
                gradients[parent] = gradients[parent] + contributions[position]
            else:
                gradients[parent] = contributions[position]
                if parent.parents:
                    waiting[key := -parent.number] = parent
                    heappush(heap, key)

    for value in ancestors(unselected, since):
        if value not in gradients:
            gradients[value] = tell_arrival(value, 0.0) if value.parents else 0.0
    for value in gradients:
        value.passed = True
        if value.listeners and not value.parents:
            gradients[value] = tell_arrival(value, gradients[value])
    return gradients


def _selected_parents(value: ValueBase, unselected: list[Any]) -> list[Any]:
    """The parents, with None for each that played no part in the result. Those join `unselected`."""
    parents = list(value.parents)
    for i, share in enumerate(value.value_op.contributions(1.0, value)[: len(parents)]):
        if not share and parents[i] is not None:
            unselected.append(parents[i])
            parents[i] = None
    return parents


def _run_rules(value: ValueBase, gradients: dict[Any, Any], create_graph: bool) -> Any:
    if value.listeners:
        gradients[value] = tell_arrival(value, gradients[value])
    op, grad = value.value_op, gradients[value]
    if create_graph:
        saved = value.saved
        for name, at in *zip(value.op.inputs, value.parents, strict=False), ("out", value):
            saved[name] = saved[name] if at is None else _restore(saved[name], at)
        parts: Sequence[Any] = op.by_rules(grad, value, saved)
    else:
        parts = op.contributions(grad, value) if type(grad) is float else op.by_rules(grad, value)
    for listener in value.listeners:
        listener.sent(
            value,
            [None if parent is None else part for parent, part in zip(value.parents, parts, strict=False)],
        )
    return parts


def _restore(number: float, value: ValueBase) -> Any:
    return value if value.data == number or number != number else _as_it_was(value, number=number)
