"""Backward's side of the seam (`kernels/dispatch.py`): all of a node's rules, as one generated kernel."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from autograd.core import trees
from autograd.core.indexing import Scattered
from autograd.core.modes import setting, state
from autograd.core.op import Op
from autograd.core.primitives import cast, sum_to
from autograd.core.tensor_base import TensorBase, current, wrap
from autograd.kernels.dispatch import Dispatcher
from autograd.kernels.runtime.taping import current_tape, tapes


class _Input(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype


def fit(contribution: Any, parent: Any) -> Any:
    """Give a contribution the shape and dtype of the input that it is for."""
    if contribution is None or parent is None:
        return None
    if type(contribution) is Scattered:
        is_right = contribution.values.dtype == parent.dtype
        return contribution if is_right else cast(contribution.dense(), dtype=parent.dtype)
    if type(contribution) is dict:
        return contribution
    if contribution.shape != parent.shape:
        contribution = sum_to(contribution, parent.shape)
    if contribution.dtype is not parent.dtype and contribution.dtype != parent.dtype:
        contribution = cast(contribution, dtype=parent.dtype)
    return contribution


class _Rules(Dispatcher):
    """A generated op's rules as one formula: they share their work, and undo broadcasts on the way."""

    def __init__(self, op: Op) -> None:
        def rules(
            grad: Any, *arrays: Any, _names: tuple[str, ...], _inputs: tuple, **saved: Any
        ) -> list[Any]:
            saved.update(zip(_names, arrays, strict=True))
            parts = op.contributions(grad, saved, _inputs)
            return [
                x if like is True else like and fit(x, _Input(*like))
                for x, like in zip(parts, _inputs, strict=False)
            ]

        super().__init__(rules, smallest=op.smallest)

    def attempt(self, grad: Any, saved: dict[str, Any], parents: Sequence[Any], fitted: bool) -> Any:
        """The contributions by a kernel or on a tape, or else NotImplemented."""
        if not isinstance(grad, (ndarray, np.generic)):
            return NotImplemented
        operands, names, settings, size = [np.asarray(grad)], [], {}, grad.size
        for name, x in saved.items():
            if type(x) is ndarray:
                operands.append(x)
                names.append(name)
                size += x.size
            elif isinstance(x, TensorBase):
                return NotImplemented
            else:
                settings[name] = x
        tape = current_tape() if tapes else None
        if not tape and size + math.prod(saved.get("x_shape", ())) < self.smallest:
            return NotImplemented
        settings["_names"] = tuple(names)
        settings["_inputs"] = tuple([x if x is None else not fitted or (x.shape, x.dtype) for x in parents])
        return tape.call(self, operands, settings) if tape else self.by_plan(operands, settings)


rules_of = functools.cache(_Rules)


def contributions(
    op: Op, grad: Any, saved: dict[str, Any], parents: Sequence[Any], fitted: bool = True
) -> Sequence[Any]:
    """`op.contributions`, by a kernel if there is one. That may also `fit` them."""
    tape = current_tape() if tapes else None
    if op.generates_rules:
        rules = rules_of(op)
        # An elementwise op's arrays are no larger than its gradient, which is quicker to see.
        is_bounded = op.is_elementwise and type(grad) is ndarray and not tape
        if not (is_bounded and grad.size * (1 + len(saved)) < rules.smallest):
            parts = rules.attempt(grad, saved, parents, fitted)
            if parts is not NotImplemented:
                return parts
    return _through_ops(op, grad, saved, parents) if tape else op.contributions(grad, saved, parents)


def _through_ops(op: Op, grad: Any, saved: dict[str, Any], parents: Sequence[Any]) -> Sequence[Any]:
    """The rules, in a way that a tape can follow: it does not see NumPy's operators, but it sees tensors'."""
    operands = [name for name in saved if op.locate(name)[0] in ("input", "output")]
    given = trees.leaves([grad, [saved[name] for name in operands]])
    if on_arrays := not any(isinstance(x, TensorBase) for x in given):
        if op.view or op.overwrites_grad:  # whose rules only take views, note a place or call dispatchers
            return op.contributions(grad, saved, parents)
        if op.definition is not None:
            return op.backward_kernels(grad, saved, parents)  # type: ignore[attr-defined]

    def as_tensors(tree: Any) -> Any:
        return trees.map_leaves(
            lambda x: wrap(np.asarray(x)) if isinstance(x, (np.ndarray, np.generic)) else x, tree
        )

    with setting("grad_enabled", state.grad_enabled and not on_arrays):
        parts = op.contributions(
            as_tensors(grad), saved | {name: as_tensors(saved[name]) for name in operands}, parents
        )
    return (
        trees.map_leaves(lambda x: x if x is None else current(x)._data, list(parts)) if on_arrays else parts
    )
