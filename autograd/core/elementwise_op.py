"""Elementwise ops: they also work on `Value`s, and small tensors take a short cut past the general path."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.core.base import NUMBERS, TensorBase, ValueBase, classes, current, wrap
from autograd.core.modes import state
from autograd.core.node import Node, next_number
from autograd.core.op import Kind, Op, quiet


class Elementwise(Op):
    """An op whose inputs broadcast, and whose every output element depends on those elements alone."""

    def apply(self, *inputs: Any, **settings: Any) -> Any:
        """As for any op, but `Value`s and numbers alone give a `Value` (or a bool)."""
        has_value = False
        for x in inputs:
            if isinstance(x, ValueBase):
                has_value = True
            elif not (x is None or isinstance(x, NUMBERS)):
                return super().apply(*inputs, **settings)
        return self._apply_to_values(inputs, settings) if has_value else super().apply(*inputs, **settings)

    def _apply_to_values(self, inputs: tuple[Any, ...], settings: dict[str, Any]) -> Any:
        observers = state.observers
        for observer in observers:
            observer.before(self)
        # NumPy's scalars give inf and NaN where Python's floats would raise or turn complex.
        numbers = [np.float64(x.data) if isinstance(x, ValueBase) else _as_numpy_number(x) for x in inputs]
        number = quiet().run(self.forward, *numbers, **settings)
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


class _ShortCut(Elementwise):
    """`Op.apply` with every question answered beforehand, for plain float tensors of one dtype."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        # Whether to save x, y and out, by which of the inputs want a gradient.
        self._saves = {}
        for wanted in (True, False), (False, True), (True, True):
            names = {name for name, _, _ in self.plan(wanted)}
            self._saves[wanted] = ("x" in names, "y" in names, "out" in names)


class _Unary(_ShortCut):
    def apply(self, x: Any) -> Any:  # type: ignore[override]
        if not isinstance(x, TensorBase) or state.observers:
            return super().apply(x)
        if x._view is not None:
            current(x)
        a = x._data
        if x._level is not None or a.dtype.kind != "f" or x._memory.borrowed:
            return super().apply(x)

        array = np.asarray(quiet().run(self.forward, a))
        out = wrap(array)
        if x._node is not None and self.differentiable and state.grad_enabled:
            saves_x, _, saves_out = self._saves[True, False]
            saved, checks = {}, []
            if saves_x:
                saved["x"] = a
                checks.append((x._memory, x._memory.version))
            if saves_out:
                saved["out"] = array
                checks.append((out._memory, 0))
            out._node = Node(self, (x._node,), saved, checks or None, array.shape, array.dtype)
        return out


class _Binary(_ShortCut):
    def apply(self, x: Any, y: Any) -> Any:  # type: ignore[override]
        tensor = x if isinstance(x, TensorBase) else y
        if not isinstance(tensor, TensorBase) or state.observers:
            return super().apply(x, y)
        dtype = tensor._data.dtype
        left, right = _plain(x, dtype), _plain(y, dtype)
        if left is None or right is None or dtype.kind != "f":
            return super().apply(x, y)

        try:
            array = np.asarray(quiet().run(self.forward, left._data, right._data))
        except ValueError as error:
            raise self.explain(error, (left, right)) from None
        out = wrap(array)
        wanted = (left._node is not None, right._node is not None)
        if True in wanted and self.differentiable and state.grad_enabled:
            saves_x, saves_y, saves_out = self._saves[wanted]
            saved, checks = {}, []
            if saves_x:
                saved["x"] = left._data
                checks.append((left._memory, left._memory.version))
            if saves_y:
                saved["y"] = right._data
                checks.append((right._memory, right._memory.version))
            if saves_out:
                saved["out"] = array
                checks.append((out._memory, 0))
            out._node = Node(self, (left._node, right._node), saved, checks or None, array.shape, dtype)
        return out


def _plain(x: Any, dtype: np.dtype) -> Any:
    """A tensor or number as a tensor that the short cut can take; otherwise None."""
    if isinstance(x, TensorBase):
        if x._view is not None:
            current(x)
        return x if x._level is None and x._data.dtype is dtype and not x._memory.borrowed else None
    if type(x) in (float, int) and -1e38 < x < 1e38 and dtype.kind == "f":
        return wrap(np.array(x, dtype))
    return None


def elementwise(
    name: str, forward: Callable[..., Any], *rules: Callable[..., Any] | None, **options: Any
) -> Op:
    """An elementwise op. Like a ufunc, `forward` broadcasts and takes numbers too.

    A ufunc's inputs are named `x` and `y`. With no rules the op has no gradient, like a comparison. The rules
    also run on `Value`s, whose comparisons give a Python bool: they must not use `~`.
    """
    if isinstance(forward, np.ufunc):
        parameters = options["inputs"] = options.get("inputs", ("x", "y")[: forward.nin])
    else:
        parameters = tuple(inspect.signature(forward).parameters)
    simple = all(rules) and "constants" not in options
    cls = {("x",): _Unary, ("x", "y"): _Binary}.get(tuple(parameters), Elementwise) if simple else Elementwise
    return cls(name, forward, *rules, kind=Kind.ELEMENTWISE, **options)
