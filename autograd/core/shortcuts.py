"""Short cuts past `Op.apply`, whose chores cost more than the arithmetic of a small tensor.

Each is `Op.apply` for one common form of op, with every question answered beforehand. It takes only plain
float tensors of one dtype that nobody observes, and sends everything else to the general path.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.core.elementwise_op import Elementwise
from autograd.core.modes import state
from autograd.core.node import Node
from autograd.core.op import Kind, Op, link_view, quiet
from autograd.core.tensor_base import TensorBase, current, wrap
from autograd.core.views.strides import follow_operands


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

        view = self.view  # which does no arithmetic, and so cannot warn
        try:
            array = np.asarray(
                self.forward(a, **settings) if view else quiet().run(self.forward, a, **settings)
            )
        except (ValueError, IndexError, TypeError) as error:
            raise self.explain(error, (x,)) from None
        node = None
        if x._node is not None and state.grad_enabled:
            saved = settings.copy()
            saved["x_shape"] = a.shape
            node = Node(self, (x._node,), saved, None, array.shape, a.dtype)
        return link_view(wrap(array, node, x._memory), x, self, settings) if view else wrap(array, node)


class _ShortCut(Elementwise):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        # Whether to save x, y and out. The index has a bit for each input that wants a gradient.
        needs = [{name for name, _, _ in self.needs(wanted)} for wanted in range(4)]
        self._saves = [("x" in names, "y" in names, "out" in names) for names in needs]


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
            saves_x, _, saves_out = self._saves[1]
            saved, checks = {}, []
            if saves_x:
                saved["x"] = a
                checks.append((x._memory, x._memory.version))
            if saves_out:
                saved["out"] = array
                checks.append((out._memory, 0))
            out._node = Node(self, (x._node,), saved, checks or None, array.shape, array.dtype)
        return follow_operands(out, (x,)) if x._reordered else out


class _Binary(_ShortCut):
    def apply(self, x: Any, y: Any) -> Any:  # type: ignore[override]
        left: Any = x if isinstance(x, TensorBase) else _number_beside(y, x)
        right: Any = y if isinstance(y, TensorBase) else _number_beside(x, y)
        if left is None or right is None or state.observers:
            return super().apply(x, y)
        if left._view is not None or right._view is not None:
            left, right = current(left), current(right)
        a, b = left._data, right._data
        dtype = a.dtype
        if left._level or right._level or b.dtype is not dtype or dtype.kind != "f":
            return super().apply(x, y)

        wanted = (left._node is not None) + 2 * (right._node is not None)
        saves_x, saves_y, saves_out = self._saves[wanted]
        if (saves_x and left._memory.borrowed) or (saves_y and right._memory.borrowed):
            return super().apply(x, y)
        try:
            array = np.asarray(quiet().run(self.forward, a, b))
        except ValueError as error:
            raise self.explain(error, (left, right)) from None
        out = wrap(array)
        if wanted and self.differentiable and state.grad_enabled:
            saved, checks = {}, []
            if saves_x:
                saved["x"] = a
                checks.append((left._memory, left._memory.version))
            if saves_y:
                saved["y"] = b
                checks.append((right._memory, right._memory.version))
            if saves_out:
                saved["out"] = array
                checks.append((out._memory, 0))
            out._node = Node(self, (left._node, right._node), saved, checks or None, array.shape, dtype)
        return follow_operands(out, (left, right)) if left._reordered or right._reordered else out


def _number_beside(tensor: Any, number: Any) -> Any:
    """A Python number as a tensor of a float tensor's dtype. Anything else gives None."""
    if type(number) not in (float, int) or not -1e38 < number < 1e38 or not isinstance(tensor, TensorBase):
        return None
    dtype = tensor._data.dtype
    if dtype.kind != "f":
        return None
    return _constant(number, dtype) if number else wrap(np.array(number, dtype))  # a cache takes -0.0 for 0


@functools.lru_cache(256)
def _constant(number: float, dtype: np.dtype) -> Any:
    return wrap(np.array(number, dtype))


def elementwise(
    name: str, reference: Callable[..., Any], *rules: Callable[..., Any] | None, **options: Any
) -> Elementwise:
    """An elementwise op, with generated kernels. Like a ufunc, `reference` broadcasts and takes numbers too.

    A ufunc's inputs are named `x` and `y`. With no rules the op has no gradient, like a comparison. The rules
    also run on `Value`s, whose comparisons give a Python bool: they must not use `~`.
    """
    if isinstance(reference, np.ufunc):
        parameters = options["inputs"] = options.get("inputs", ("x", "y")[: reference.nin])
    else:
        parameters = tuple(inspect.signature(reference).parameters)
    simple = all(rules) and "constants" not in options
    cls = {("x",): _Unary, ("x", "y"): _Binary}.get(tuple(parameters), Elementwise) if simple else Elementwise
    return cls(name, reference, *rules, kind=Kind.ELEMENTWISE, **{"generated": True} | options)
