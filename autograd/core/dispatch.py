"""Backward's side of the seam (`kernels/dispatch.py`): all of a node's rules, as one generated kernel."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd.core import trees
from autograd.core.indexing import Scattered
from autograd.core.modes import setting, state
from autograd.core.op import Kind, Op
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


@functools.cache
def rules_of(op: Op) -> Dispatcher:
    """A generated op's rules as one formula: they share their work, and undo broadcasts on the way."""

    def rules(grad: Any, *arrays: Any, _names: tuple[str, ...], _inputs: tuple, **saved: Any) -> list[Any]:
        saved.update(zip(_names, arrays, strict=True))
        parts = op.contributions(grad, saved, _inputs)
        return [
            x if like is True else like and fit(x, _Input(*like))
            for x, like in zip(parts, _inputs, strict=False)
        ]

    return Dispatcher(rules, smallest=op.smallest)


def contributions(
    op: Op, grad: Any, saved: dict[str, Any], parents: Sequence[Any], fitted: bool = True
) -> Sequence[Any]:
    """`op.contributions`, by a kernel if there is one. That may also `fit` them."""
    tape = current_tape() if tapes else None
    if tape and not (op.generated and op.kind is not Kind.MOVES):
        return _through_ops(op, grad, saved, parents)
    if isinstance(grad, (np.ndarray, np.generic)) and (tape or grad.size >= op.plain_below):
        arrays, settings, size = {}, {}, grad.size + math.prod(saved.get("x_shape", ()))
        for name, x in saved.items():
            if type(x) is np.ndarray:
                arrays[name], size = x, size + x.size
            elif isinstance(x, TensorBase):
                break
            else:
                settings[name] = x
        else:
            if tape or size >= op.smallest:
                inputs = tuple([x if x is None else not fitted or (x.shape, x.dtype) for x in parents])
                settings["_names"], settings["_inputs"] = tuple(arrays), inputs
                if tape:
                    return rules_of(op)(grad, *arrays.values(), **settings)
                parts = rules_of(op).by_plan((grad, *arrays.values()), settings)
                if parts is not NotImplemented:
                    return parts
    return _through_ops(op, grad, saved, parents) if tape else op.contributions(grad, saved, parents)


def _through_ops(op: Op, grad: Any, saved: dict[str, Any], parents: Sequence[Any]) -> Sequence[Any]:
    """The rules, in a way that a tape can follow: it does not see NumPy's operators, but it sees tensors'."""
    operands = [name for name in saved if op.locate(name)[0] in ("input", "output")]
    given = trees.leaves([grad, [saved[name] for name in operands]])
    if on_arrays := not any(isinstance(x, TensorBase) for x in given):
        if op.view:  # whose rule only takes views, or notes a place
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
