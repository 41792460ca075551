"""Effects: ops that change tensors in place, outside the graph, as an optimizer or a running average does.

    decay = Effect("decay", lambda x, rate: [x * rate], writes=1)

An effect is written as a pure formula, and so gets generated kernels, and works under transforms.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from autograd.core.modes import quiet, setting, state
from autograd.core.op import Op
from autograd.core.tensor_base import TensorBase, ValueBase, as_tensor, current
from autograd.core.views.windows import is_window
from autograd.core.views.writes import assign, count_write, writable
from autograd.kernels.dispatch import Dispatcher
from autograd.kernels.runtime.taping import current_tape

Operand = TensorBase | ValueBase | float | None


class _Passing(Op):
    unrolls = False  # it is used once
    takes_complex = True


class Effect(Op):
    """An op with no outputs. Its inputs keep their dtypes, and a float stays a float.

    Args:
        name: what errors and profiles call it.
        formula: gives the new values of its first `writes` inputs, which are stored in that order.
            The value for an input that is None is dropped.
        writes: how many inputs it changes. They share no memory with the others. The first may be a `Value`.
    """

    unrolls = False

    def __init__(self, name: str, formula: Callable[..., Sequence[Any]], writes: int) -> None:
        def write(*operands: Any, **settings: Any) -> None:
            for target, values in zip(operands[:writes], formula(*operands, **settings), strict=True):
                if target is not None:
                    target[...] = values

        super().__init__(name, write, generated=True, smallest=1)
        self.forward: Dispatcher = Dispatcher(write, smallest=1)
        self.formula, self.writes, self.forward.writes = formula, writes, writes

    def apply(self, *inputs: Operand, **settings: Any) -> None:
        """Change the first inputs. Observers see all the inputs, and no outputs."""
        if isinstance(inputs[0], ValueBase) and (tape := current_tape()):
            return tape.values.change(self, inputs, settings)
        if not all(_is_direct(x, i < self.writes) for i, x in enumerate(inputs)):
            return self._by_assignment(inputs, settings)
        arrays, observers = _arrays(inputs, self.writes), state.observers
        for observer in observers:
            observer.before(self)
        try:
            quiet().run(self.forward, *arrays, **settings)
        except (ValueError, TypeError) as error:
            raise self.explain(error, [x for x in inputs if isinstance(x, TensorBase)]) from None
        if isinstance(inputs[0], ValueBase):
            inputs[0].data = float(arrays[0])
        for observer in reversed(observers):
            observer.after(self, inputs, settings, (), None)

    def each(self, rows: Iterable[Sequence[Any]], *shared: Operand) -> None:
        """`apply(*row, *shared)` for each row in turn, with the chores for the shared inputs done once."""
        if state.observers or not all(_is_direct(x, False) for x in shared):
            for row in rows:
                self.apply(*row, *shared)
            return
        by_plan, last, writes = self.forward.by_plan, _arrays(shared, 0), self.writes
        for row in rows:
            arrays: list[Any] = []
            for x in row:
                if isinstance(x, TensorBase):
                    if x._view is not None or x._level is not None:
                        break
                    if len(arrays) < writes:
                        count_write(x)
                    x = x._data
                elif isinstance(x, ValueBase):
                    x = np.array(x.data, float)
                arrays.append(x)
            if len(arrays) < len(row) or by_plan(arrays + last, {}) is NotImplemented:
                self.apply(*row, *shared)
            elif isinstance(row[0], ValueBase):
                row[0].data = float(arrays[0])

    def _by_assignment(self, inputs: Sequence[Operand], settings: dict[str, Any]) -> None:
        """The formula as an ordinary op, which any transform can lift, and then ordinary writes."""
        places = [i for i, x in enumerate(inputs) if isinstance(x, (TensorBase, ValueBase))]
        targets = [x for x in inputs[: self.writes] if x is not None]

        def compute(*arrays: np.ndarray) -> tuple[np.ndarray, ...]:
            given = dict(zip(places, arrays, strict=True))
            new = self.formula(*[given.get(i, x) for i, x in enumerate(inputs)], **settings)
            return tuple(np.array(y) for x, y in zip(inputs, new, strict=False) if x is not None)

        with setting("grad_enabled", False):
            new = _Passing(self.name, compute, constants=["arrays"]).apply(
                *[as_tensor(inputs[i]) for i in places]
            )
            for target, values in zip(targets, new if type(new) is tuple else [new], strict=True):
                if isinstance(target, ValueBase):
                    target.data = values.item()
                else:
                    assign(target, values)


def _is_direct(x: Operand, is_written: bool) -> bool:
    """Whether a kernel can work on its own array."""
    if not isinstance(x, TensorBase):
        return True
    return current(x)._level is None and (not is_written or is_window(x))


def _arrays(inputs: Sequence[Operand], writes: int) -> list[Any]:
    arrays: list[Any] = list(inputs)
    for i, x in enumerate(inputs):
        if isinstance(x, TensorBase):
            arrays[i] = writable(x) if i < writes else x._data
        elif isinstance(x, ValueBase):
            arrays[i] = np.array(x.data, float)
    return arrays
