"""Backpropagation through `Value`s, on Python floats.

An op with a tensor among its inputs gives a tensor, so a `Value` descends from `Value`s alone. This pass can
therefore run after the one through tensors, in the same order, and with none of its chores.
"""

from __future__ import annotations

import operator
import threading
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from autograd.core.backward import tell_arrival
from autograd.core.elementwise_op import elementwise
from autograd.core.tensor_base import TensorBase, ValueBase
from autograd.kernels.runtime.taping import current_tape

# The gradient of a `Value` that nothing has selected yet. Any sum with it is the other term, in a new object.
NOTHING = float("-0.0")

# The number that an op saw, in the place of a `Value` whose `.data` has been assigned since.
_as_it_was = elementwise(
    "as_it_was", lambda x, *, number: np.float64(number), lambda grad: grad, generated=False
)
one_pass_at_a_time = threading.RLock()  # a pass keeps its sums in the `Value`s, which threads may share


@np.errstate(all="ignore")
def backpropagate(
    seeds: dict[Any, Any], create_graph: bool, targets: Collection[Any] | None, since: int = 0
) -> dict[Any, Any]:
    """Extend the gradients of some `Value`s to all that those came from, back to the number `since`.

    Returns those of the `targets`. Without targets, it stores them all.
    A seed of None is a `Value` that no op selected. It passes nothing on, not even 0 times infinity.
    """
    with one_pass_at_a_time:
        if tape := current_tape():
            return tape.values.backpropagate(seeds, create_graph, targets, since)
        results, ends = reached_from(seeds, since)
        for value, g in seeds.items():
            if g is not None:
                value.pending = g if isinstance(g, (TensorBase, ValueBase)) else float(g)

        plain = not create_graph and all(type(value.pending) is float for value in seeds)
        for value in results:
            if not plain or value.listeners:
                plain = _visit(value, plain, create_graph)
            elif (grad := value.pending) is NOTHING:
                value.pending = 0.0
            else:
                value.value_op.send(value, grad)
        for value in ends:
            if value.pending is NOTHING:
                value.pending = 0.0
            if value.listeners and value.value_op is None:
                value.pending = tell_arrival(value, value.pending)

        found = {}
        if targets is None:
            for value in results:
                value.grad = value.pending
            for value in ends:
                value.grad = value.pending if value.grad is None else value.grad + value.pending
        else:
            found = {value: value.pending for value in (*results, *ends) if value in targets}
        if not plain:  # a gradient that has a graph would form a cycle with it
            for value in *results, *ends:
                value.pending = None
        return found


def reached_from(seeds: Iterable[Any], since: int) -> tuple[list[Any], list[Any]]:
    """The results whose rules must run, the latest first, and the `Value`s at which the pass ends."""
    this_pass, reached, results, ends = object(), [*seeds], [], []
    for value in reached:
        # Following a chain to its end, as that of a sum, gives the sort long runs.
        while value is not None and value.passed is not this_pass:
            value.passed, value.pending = this_pass, NOTHING
            if value.value_op is None or value.number < since:
                ends.append(value)
                break
            results.append(value)
            if value.parent1 is not None:
                reached.append(value.parent1)
            if value.more:
                reached += [parent for parent, _ in value.more]
            value = value.parent0
    results.sort(key=operator.attrgetter("number"), reverse=True)
    return results, ends


def _visit(value: Any, plain: bool, create_graph: bool) -> bool:
    """Pass a gradient on, whatever it is and whoever listens. Tells if all are still `plain` floats."""
    is_selected = value.pending is not NOTHING
    grad = value.pending = tell_arrival(value, value.pending if is_selected else 0.0)
    plain, saved = plain and type(grad) is float, value.saved
    if not is_selected:
        return plain
    if create_graph:
        for name, at in *zip(value.op.inputs, value.parents, strict=False), ("out", value):
            saved[name] = saved[name] if at is None else _restore(saved[name], at)
    if plain:  # so that listening changes no bit
        value.value_op.send(value, grad)
    parts = (value.value_op.parts if plain else value.value_op.send_by_rules)(value, grad, saved)
    for listener in value.listeners:
        listener.sent(value, parts)
    return plain


def _restore(number: float, value: ValueBase) -> Any:
    return value if value.data == number or number != number else _as_it_was(value, number=number)
