"""Finding attention that is written out: `q @ k.T`, scales and masks, softmax, perhaps dropout, and `@ v`.

The steps run as they are written. Then the fused op runs too, and its result takes the place of theirs, so
that what nothing else reads is dead. A guard sees to it that the two agree: the fused op hides inf and NaN
that the steps would spread. If it turns out that a step's gradient is wanted, the old graph is put back.
"""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from autograd import ops
from autograd.core.modes import state
from autograd.core.node import Node
from autograd.core.op import Op, quiet
from autograd.core.tensor_base import TensorBase, become, snapshot, wrap
from autograd.kernels.codegen.symbols import holds
from autograd.kernels.dispatch import Dispatcher
from autograd.ops.attention import attention, is_just_causal
from autograd.ops.draws import dropout
from autograd.ops.products import transposed
from autograd.ops.softmax import softmax

if TYPE_CHECKING:
    from autograd.compiler.tape import Tape

_FEWEST_SCORES = 256  # of a head; fewer do better in generated kernels
_MOST_STEPS = 10
_UNDERFLOW = 800  # a score that far below the peak has a weight of 0


class _Step(NamedTuple):
    """An op on the way from the queries to the weights, and what shows whether anything has changed since."""

    op: Op
    operands: list[TensorBase]  # but for the previous step's result
    writes: list[int]  # that their memory had seen
    result: weakref.ref[TensorBase]
    array: weakref.ref[np.ndarray]
    node: Node | None
    statements: int  # on the tape so far
    hides_where: bool = True  # for `where`: the condition under which the scores are replaced


class _Replaced(NamedTuple):
    """The node that has taken the place of the steps' last."""

    new: Node
    old: Node
    path: list[_Step]
    writes: list[int] | None  # `_writes_to_saved` at that time


def _writes_to_saved(old: Node, path: list[_Step]) -> list[int] | None:
    """How often each value that the steps have saved was written to. None if backward has freed any."""
    nodes = [old, *[x.node for x in path if x.node]]
    if any(x.saved is None for x in nodes):
        return None
    return [memory.writes for x in nodes for memory, _ in x.checks or ()]


class _Scores:
    """`q @ k.T * scale + bias`. Where a mask has put `fills` in place of scores, the bias is -inf."""

    def __init__(self, dtype: np.dtype) -> None:
        self.scale, self.bias, self.fills = 1.0, *[wrap(np.array(x, dtype)) for x in (0, -np.inf)]

    def follow(self, step: _Step) -> None:
        """Apply a step between the first product and the softmax."""
        if step.op is ops.where:
            condition, fill = step.operands
            order = 1 if step.hides_where else -1
            self.bias = ops.where(condition, *(-math.inf, self.bias)[::order])
            self.fills = ops.where(condition, *(fill, self.fills)[::order])
        else:
            (operand,) = step.operands
            self.bias, self.fills = step.op(self.bias, operand), step.op(self.fills, operand)
            if step.op is not ops.add:
                self.scale = float(step.op.reference(self.scale, float(operand._data.item())))


@Dispatcher
def _agrees(q: Any, k: Any, v: Any, fills: Any, peak: Any, share: Any, is_sound: Any) -> Any:
    """Whether all is finite, and every query sees a key that outweighs the hidden ones entirely."""
    is_tame = np.isfinite(np.sum(q * q) + np.sum(k * k) + np.sum(v * v))
    return is_tame & np.all(is_sound & (share > 0) & (peak - np.max(fills) > _UNDERFLOW))


class Finder:
    """Hears the ops of a traced call."""

    def __init__(self, tape: Tape) -> None:
        self._tape = weakref.proxy(tape)
        self._paths: dict[int, list[_Step]] = {}  # by the id of the array that each has led to
        self._replaced: list[_Replaced] = []

    def after(self, op: Op, inputs: tuple, settings: dict[str, Any], out: TensorBase) -> None:
        """An op has run."""
        if op not in _OPS or not isinstance(out, TensorBase):  # a Value's ops come here too
            return
        if len(state.observers) > 1 or state.levels or not self._tape.varies(out):
            return
        position, path = next(((i, x) for i, y in enumerate(inputs) if (x := self._path_to(y))), (0, []))
        others = [*inputs[:position], *inputs[position + 1 :]]
        if op is ops.matmul and not (position == 0 and path and path[-1].op in (softmax, dropout)):
            if min(len(x.shape) for x in inputs) >= 2 and math.prod(out.shape[-2:]) >= _FEWEST_SCORES:
                self._extend([], op, list(inputs), out)
        elif op is ops.matmul:
            self._replace(path, inputs[1], out)
        elif path and out.shape == inputs[position].shape:
            is_usual = settings in ({}, {"dim": len(out.shape) - 1}, {"shape": out.shape})
            if is_usual and self._follows(path[-1].op, op, position, others):
                self._extend(path, op, others, out, position == 2)

    def _follows(self, last: Op, op: Op, position: int, others: list[TensorBase]) -> bool:
        if op is dropout or last in (softmax, dropout):
            return op is dropout and last is softmax
        if op in (ops.mul, ops.div):
            factor = others[0]._data
            is_number = factor.size == 1 and not self._tape.varies(others[0]) and others[0]._node is None
            return is_number and 0 < factor.item() < math.inf and (op is ops.mul or position == 0)
        return op is not ops.where or (position > 0 and others[1]._node is None)

    def _extend(
        self, path: list[_Step], op: Op, operands: list[TensorBase], out: TensorBase, hides_where: bool = True
    ) -> None:
        array = weakref.ref(out._data, functools.partial(self._paths.pop, id(out._data)))
        operands, writes = [*map(snapshot, operands)], [x._memory.writes for x in operands]
        step = _Step(op, operands, writes, weakref.ref(out), array, out._node, len(self._tape.statements))
        is_cut = path and path[-1].node and not out._node  # by `no_grad`
        if not is_cut and len(path) < _MOST_STEPS:
            self._paths[id(out._data)] = [*path, step._replace(hides_where=hides_where)]

    def _path_to(self, x: TensorBase) -> list[_Step]:
        path = self._paths.get(id(x._data), [])
        is_right = path and path[-1].array() is x._data and path[-1].node is x._node
        return path if is_right and not self._is_written(path[-1], [x]) else []

    def _is_written(self, since: _Step, tensors: list[TensorBase]) -> bool:
        return self._tape.has_written([x._data for x in tensors], since.statements)

    def _is_unchanged(self, step: _Step) -> bool:
        """Whether its operands still hold what they did, and had the gradients that they would have now."""
        is_tracked = state.grad_enabled and any(x._node for x in step.operands)
        is_same = step.writes == [x._memory.writes for x in step.operands]
        is_cut = is_tracked and step.node is None
        return is_same and not (is_cut or self._is_written(step, step.operands))

    def _replace(self, path: list[_Step], v: TensorBase, out: TensorBase) -> None:
        q, turned_k = path[0].operands
        batch = np.broadcast_shapes(q.shape[:-2], turned_k.shape[:-2])
        # The fused op saves all three, so that none of them may change before backward.
        saves_more = out._node is not None and not (q._node and turned_k._node and v._node)
        fits = len(v.shape) >= 2 and out.shape[:-2] == batch
        if saves_more or not (fits and all(map(self._is_unchanged, path))):
            return
        scores, k = _Scores(q.dtype), transposed(turned_k)
        masks = [x for x in path[1:] if x.op not in (softmax, dropout)]
        for step in masks:
            scores.follow(step)
        is_masked = any(x.op in (ops.add, ops.where) for x in masks)
        causal = is_masked and is_just_causal(scores.bias, q, k)
        bias = scores.bias if is_masked and not causal else None
        draw = path[-1].operands if path[-1].op is dropout else (None, None)
        fused, *by_products = attention.apply(q, k, v, bias, None, *draw, scale=scores.scale, causal=causal)
        if holds(quiet().run(_agrees, *[x._data for x in (q, k, v, scores.fills, *by_products)])):
            old = out._node
            become(out, ops.clone(fused))  # which the caller may change, as backward needs the original
            if old and out._node:
                self._replaced.append(_Replaced(out._node, old, path, _writes_to_saved(old, path)))

    def settle(self, targets: Collection[Any] = (), is_over: bool = False) -> None:
        """Put back the graphs whose steps are hooked, spoilt, targets of backward, or outlive the call."""
        for new, old, path, writes in self._replaced:
            is_seen = any(x.node in targets or (x.node and x.node.listeners) for x in path)
            is_spoilt = writes is None or writes != _writes_to_saved(old, path)
            if is_seen or is_spoilt or (is_over and any(x.result() is not None for x in path)):
                _put_back(new, old)
        if is_over:
            self._forget()

    def withdraw(self) -> None:
        """Put back every graph, since the call goes on unheard."""
        for new, old, *_ in self._replaced:
            _put_back(new, old)
        self._forget()

    def _forget(self) -> None:
        self._replaced = []
        self._paths.clear()


_OPS = {ops.matmul, ops.mul, ops.div, ops.add, ops.where, softmax, dropout}


def _put_back(new: Node, old: Node) -> None:
    if new.op is not old.op:
        new.op, new.parents, new.saved, new.checks = old.op, old.parents, old.saved, old.checks
