"""Backpropagation through `Value`s, on Python floats.

An op with a tensor among its inputs gives a tensor, so a `Value` descends from `Value`s alone. This pass can
therefore run after the one through tensors, in the same order, and with none of its chores.
"""

from __future__ import annotations

from heapq import heapify, heappop, heappush
from typing import Any

import numpy as np

from autograd.core.backward import tell_arrival
from autograd.core.node import ancestors
from autograd.core.primitives import add, mul
from autograd.core.shortcuts import elementwise
from autograd.core.tensor_base import TensorBase, ValueBase

# The number that an op saw, in the place of a `Value` whose `.data` has been assigned since.
_as_it_was = elementwise("as_it_was", lambda x, *, number: np.float64(number), lambda grad: grad)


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
    heap = [(-value.number, value) for value in gradients if value.parents]
    heapify(heap)
    while heap and (value := heappop(heap)[1]).number >= since:
        grad, op, parents = gradients[value], value.op, value.parents
        if create_graph or value.listeners or (op is not add and op is not mul):
            contributions = _run_rules(value, gradients, create_graph)
            if op.selects:
                parents = _selected_parents(value, unselected)
        elif op is add:
            contributions = (grad, grad)
        else:
            contributions = (grad * value.saved["y"], grad * value.saved["x"])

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
                    heappush(heap, (-parent.number, parent))

    for value in ancestors(unselected, since):
        if value not in gradients:
            gradients[value] = tell_arrival(value, 0.0) if value.parents else 0.0
    for value in gradients:
        value.passed = True
        if value.listeners and not value.parents:
            gradients[value] = tell_arrival(value, gradients[value])
    return gradients


def _selected_parents(value: ValueBase, unselected: list[Any]) -> tuple[Any, ...]:
    """The parents, with None for each that played no part in the result. Those join `unselected`."""
    shares = value.op.contributions(np.float64(1), value.saved, value.parents)
    pairs = list(zip(value.parents, shares, strict=False))
    unselected += [parent for parent, share in pairs if parent is not None and not share]
    return tuple(parent if share else None for parent, share in pairs)


def _run_rules(value: ValueBase, gradients: dict[Any, Any], create_graph: bool) -> Any:
    if value.listeners:
        gradients[value] = tell_arrival(value, gradients[value])
    op, grad, saved = value.op, gradients[value], value.saved
    if create_graph:
        places = zip((*op.inputs, "out"), (*_padded(value.parents, len(op.inputs)), value), strict=True)
        saved = saved | {
            name: _restore(saved[name], at) for name, at in places if at is not None and name in saved
        }
    parts = op.contributions(np.float64(grad) if type(grad) is float else grad, saved, value.parents)
    parts = [
        0.0 if part is None else float(part) if isinstance(part, (np.generic, np.ndarray)) else part
        for part in parts
    ]
    for listener in value.listeners:
        listener.sent(
            value,
            [None if parent is None else part for parent, part in zip(value.parents, parts, strict=False)],
        )
    return parts


def _padded(parents: tuple[Any, ...], count: int) -> tuple[Any, ...]:
    return parents + (None,) * (count - len(parents))


def _restore(number: float, value: ValueBase) -> Any:
    return value if value.data == number or number != number else _as_it_was(value, number=number)
