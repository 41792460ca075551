"""Finding rows that are picked only to be added elsewhere, as a graph network's messages are.

The sum then reads each row where it lies. Unless something else reads their copy, that is dead.
"""

from __future__ import annotations

import functools
import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from autograd.core import picking
from autograd.kernels.codegen.trace import CHECK, COPY, Statement
from autograd.kernels.dispatch import Dispatcher, decline
from autograd.kernels.indexing.patterns import ALL, ARRAY

if TYPE_CHECKING:
    from autograd.compiler.tape import Tape


class _Picked(NamedTuple):
    """`table[sources]`, which the tape's statements from `first` up to `end` made."""

    rows: weakref.ref[np.ndarray]
    table: np.ndarray
    sources: np.ndarray
    wraps: bool
    first: int
    end: int
    last: Statement


def _names_rows(table: Any, arrays: list[Any], settings: dict[str, Any]) -> bool:
    return len(arrays) == 1 == arrays[0].ndim and settings["index"] == (ARRAY, *[ALL] * (table.ndim - 1))


class Messages:
    """Hears the dispatchers of a traced call."""

    def __init__(self, tape: Tape) -> None:
        self._tape = weakref.proxy(tape)
        self._picked: dict[int, _Picked] = {}  # by the id of the rows

    def call(self, dispatcher: Dispatcher, operands: list[Any], settings: dict[str, Any]) -> Any:
        """`tape.note`, with the rows' table in their place if they are added."""
        tape, first = self._tape, len(self._tape.statements)
        if dispatcher in (picking.add, picking.add_to_zeros):
            operands, settings = self._from_the_table(dispatcher, operands, settings)
        result = tape.note(dispatcher, operands, settings)
        is_noted = dispatcher.reference is picking.taken and len(tape.statements) > first
        if is_noted and _names_rows(operands[0], operands[1:], settings):
            rows = weakref.ref(result, functools.partial(self._picked.pop, id(result)))
            table, sources = operands
            span = first, len(tape.statements), tape.statements[-1]
            self._picked[id(result)] = _Picked(rows, table, sources, settings.get("wraps", True), *span)
        return result

    def _from_the_table(
        self, dispatcher: Dispatcher, operands: list[Any], settings: dict[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        tape, place = self._tape, int(dispatcher is picking.add)
        start, rows, targets = operands[:place], operands[place], operands[place + 1 :]
        picked = self._picked.get(id(rows))
        if not (picked and _names_rows(rows, targets, settings) and len(targets[0]) == len(rows)):
            return operands, settings
        if not self._still_holds(picked, start if settings.get("in_place") else []):
            return operands, settings
        fused = [*start, picked.table, *targets, picked.sources], settings | {"sources_wrap": picked.wraps}
        with tape.muted():
            if dispatcher.plan_for(*fused) is decline:
                return operands, settings
        # The sum checks the sources itself. These checks would keep the rows alive, so they turn into no-ops.
        for i in range(picked.first, picked.end):
            if (check := tape.statements[i]).function == CHECK:
                tape.statements[i] = check._replace(function=COPY)
        return fused

    def _still_holds(self, picked: _Picked, changing: list[np.ndarray]) -> bool:
        """Whether picking again would give the same rows, even while the `changing` arrays are written."""
        statements, known = self._tape.statements, self._tape.blocks.known
        if len(statements) < picked.end or statements[picked.end - 1].target is not picked.last.target:
            return False
        arrays = picked.rows(), picked.table, picked.sources
        buffers = set(map(known, arrays))  # None for a constant, which NumPy can change unseen
        if None in buffers or not buffers.isdisjoint(map(known, changing)):
            return False
        return not self._tape.has_written(arrays, picked.end)
