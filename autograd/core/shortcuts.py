"""Short cuts past `Op.apply`, whose chores cost more than the arithmetic of a small tensor.

Each is `Op.apply` for one common form of op, with every question answered beforehand. It takes only plain
float tensors of one dtype that nobody observes, and sends everything else to the general path.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.core.base import TensorBase, current, wrap
from autograd.core.elementwise_op import Elementwise
from autograd.core.modes import state
from autograd.core.node import Node
from autograd.core.op import Kind, Op, link_view, quiet


class Linear(Op):
    """A linear op of one input `x`. Its rule needs only `x_shape`, and settings that were passed."""

    def apply(self, x: Any, **settings: Any) -> Any:  # type: ignore[override]
        if not isinstance(x, TensorBase) or state.observers:
            return super().apply(x, **settings)
        if x._view is not None:
            current(x)
        a = x._data
        if x._level is not None or a.dtype.kind != "f":
            return super().apply(x, **settings)

        try:
            array = np.asarray(quiet().run(self.forward, a, **settings))
        except (ValueError, IndexError, TypeError) as error:
            raise self.explain(error, (x,)) from None
        out = wrap(array, None, x._memory if self.view else None)
        if x._node is not None and state.grad_enabled:
            out._node = Node(self, (x._node,), {"x_shape": a.shape, **settings}, None, array.shape, a.dtype)
        return link_view(out, x, self, settings) if self.view else out


class _ShortCut(Elementwise):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        # Whether to save x, y and out, by which of the inputs want a gradient.
        self._saves = {}
        for wanted in (True, False), (False, True), (True, True):
            names = {name for name, _, _ in self.plan(wanted[0] + 2 * wanted[1])}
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
