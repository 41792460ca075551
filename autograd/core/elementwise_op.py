"""Elementwise ops, which also work on `Value`s."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd.core.modes import state
from autograd.core.node import next_number
from autograd.core.op import Op, quiet
from autograd.core.tensor_base import NUMBERS, TensorBase, ValueBase, classes


class Elementwise(Op):
    """An op whose inputs broadcast, and whose every output element depends on those elements alone."""

    def apply(self, *inputs: Any, **settings: Any) -> Any:
        """As for any op, but `Value`s and numbers alone give a `Value` (or a bool)."""
        has_value = False
        for x in inputs:
            if isinstance(x, ValueBase):
                has_value = True
            elif isinstance(x, TensorBase) or not (x is None or isinstance(x, NUMBERS)):
                return Op.apply(self, *inputs, **settings)
        return self._apply_to_values(inputs, settings) if has_value else super().apply(*inputs, **settings)

    def _apply_to_values(self, inputs: tuple[Any, ...], settings: dict[str, Any]) -> Any:
        observers = state.observers
        for observer in observers:
            observer.before(self)
        # NumPy's scalars give inf and NaN where Python's floats would raise or turn complex.
        numbers = [np.float64(x.data) if isinstance(x, ValueBase) else _as_numpy_number(x) for x in inputs]
        number = quiet().run(self.reference, *numbers, **settings)
        if number.dtype.kind == "b":
            return bool(number)

        value = classes.value(number, requires_grad=False)
        if self.differentiable and state.grad_enabled:
            parents = [
                x if flag and isinstance(x, ValueBase) and x.number else None
                for x, flag in zip(inputs, self._promoted, strict=False)
            ]
            if any(parent is not None for parent in parents):
                value.op, value.parents, value.number = self, tuple(parents), next_number()
                value.saved = dict(
                    zip(self.inputs, numbers, strict=False), out=number, **self.defaults | settings
                )
        for observer in reversed(observers):
            observer.after(self, inputs, settings, (value,), value if value.number else None)
        return value


def _as_numpy_number(x: Any) -> Any:
    return x if x is None else np.bool_(x) if isinstance(x, (bool, np.bool_)) else np.float64(x)
