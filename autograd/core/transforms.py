"""Transforms. Each one boxes its inputs: a box is a tensor whose data is a tensor of a lower level.

An op goes to the highest level among its inputs, which unboxes its own, calls the op again, and boxes the
result. Levels are numbered as they start, so nested transforms never mistake each other's boxes.
"""

from __future__ import annotations

import gc
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from autograd.core.backward import Backward
from autograd.core.dispatch import fit
from autograd.core.indexing import select
from autograd.core.modes import setting, state
from autograd.core.node import Node
from autograd.core.op import Kind, Op
from autograd.core.primitives import add, align, expand, stack
from autograd.core.tensor_base import as_tensor, become, current, snapshot, wrap
from autograd.core.views.writes import assign

_next_level = itertools.count(1).__next__


def zeros_like(x: Any) -> Any:
    """Plain zeros of the same shape and dtype, also for a box."""
    return wrap(np.zeros(x.shape, x.dtype))


class Level:
    """One run of one transform: `with level, level.innermost():`."""

    def __init__(self) -> None:
        self.number, self.running = _next_level(), False
        self._adopted: list[tuple[weakref.ref, Any]] = []

    def __enter__(self) -> Self:
        self.running = True
        return self

    def innermost(self) -> setting:
        """The block in which this thread counts as running the transform."""
        return setting("levels", (*state.levels, self))

    def __exit__(self, error_type: type | None, *error: object) -> None:
        self.running = False
        # A tensor that became a box and is still alive came from outside, and must not stay one.
        survivors = []
        for reference, old in self._adopted:
            if (tensor := reference()) is not None and tensor._level is self:
                survivors.append((reference, tensor._data))
                tensor._memory.writes += 1
                become(tensor, old)
        tensor = None
        self._adopted = []
        if error_type is None:
            self.hand_back(survivors)

    def adopt(self, tensor: Any) -> None:
        """A write is about to turn this tensor into a box."""
        self._adopted.append((weakref.ref(tensor), snapshot(tensor)))

    def hand_back(self, survivors: list[tuple[weakref.ref, Any]]) -> None:
        """Give tensors from outside the values that were written to them."""
        for reference, values in survivors:
            assign(reference(), values)

    def owns(self, x: Any) -> bool:
        """Whether `x` is a box of this level."""
        return x is not None and current(x)._level is self

    def shape_of(self, box: Any) -> tuple[int, ...]:
        """The shape that the transformed function sees."""
        return box._data.shape

    def read(self, box: Any) -> Any:
        """What is in a box, for `item()` and the like."""
        return box._data

    def apply(self, op: Op, inputs: Sequence[Any], settings: dict[str, Any]) -> Any:
        """Run an op that has a box of this level among its inputs."""
        if not self.running:
            return op.apply(*[self.read(x) if self.owns(x) else x for x in inputs], **settings)
        if op.definition is not None:
            return op.definition(*inputs, **settings)
        result = self.lift(op, inputs, [x._data if self.owns(x) else x for x in inputs], settings)
        return tuple(result) if len(result) > 1 else result[0]

    def lift(self, op: Op, inputs: Sequence[Any], unboxed: list[Any], settings: dict[str, Any]) -> list[Any]:
        """The op's outputs at this level."""
        raise NotImplementedError


def _outputs(result: Any) -> list[Any]:
    return list(result) if type(result) is tuple else [result]


class Reverse(Level):
    """Reverse mode: the same nodes and rules as always, with tensors where the arrays would be."""

    def __init__(self) -> None:
        super().__init__()
        self.outer_grad_enabled = state.grad_enabled

    def lift(self, op: Op, inputs: Sequence[Any], unboxed: list[Any], settings: dict[str, Any]) -> list[Any]:
        tracking = state.grad_enabled
        with setting("grad_enabled", tracking and self.outer_grad_enabled):
            outputs = _outputs(op.apply(*unboxed, **settings))
        parents = tuple(x._node if self.owns(x) else None for x in inputs)
        node = (
            op.track(unboxed, outputs, parents, settings, _keep) if tracking and op.differentiable else None
        )
        nodes = [None] * op.view if node is None else op.output_nodes(node, outputs)
        for i, place in enumerate(nodes):
            if place is not None or op.view:
                outputs[i] = wrap(outputs[i], place, None, self)
        return outputs


def _keep(tensor: Any) -> Any:
    return tensor.clone() if tensor._memory.borrowed else snapshot(tensor)


def pullback(
    function: Callable[..., Sequence[Any]], primals: Sequence[Any]
) -> tuple[list[Any], Callable[[Sequence[Any]], list[Any]]]:
    """A function's outputs, and the map from their gradients to its inputs'. A None in either is zero."""
    level = Reverse()
    leaves = [Node(None, (), {}, None, x.shape, x.dtype) for x in primals]
    with level, level.innermost():
        with setting("grad_enabled", True):
            outputs = list(
                function(
                    *[wrap(snapshot(x), leaf, None, level) for x, leaf in zip(primals, leaves, strict=True)]
                )
            )
        nodes = [out._node if level.owns(out) else None for out in outputs]
        outputs = [out._data if level.owns(out) else out for out in outputs]

    def pull(grads: Sequence[Any]) -> list[Any]:
        found: dict[Node, Any] = {}
        seeds = [(node, grad) for node, grad in zip(nodes, grads, strict=True) if node and grad is not None]
        Backward(
            seeds, lambda leaf, grad, _: found.__setitem__(leaf, as_tensor(grad)), retain_graph=True
        ).run()
        return [found.get(leaf) for leaf in leaves]

    return outputs, pull


class Forward(Level):
    """Forward mode: each box carries a tangent, which every op's kind or reverse rule pushes on."""

    def box(self, primal: Any, tangent: Any) -> Any:
        """A value and its tangent."""
        box = wrap(primal, None, None, self)
        box._tangent = tangent
        return box

    def lift(self, op: Op, inputs: Sequence[Any], unboxed: list[Any], settings: dict[str, Any]) -> list[Any]:
        outputs = _outputs(op.apply(*unboxed, **settings))
        tangents = tuple(x._tangent if self.owns(x) else None for x in inputs)
        node = op.track(unboxed, outputs, tangents, settings, lambda x: x) if op.differentiable else None
        if node is not None:
            for i, tangent in enumerate(_push(node, unboxed, outputs[: op.differentiable], settings)):
                out = outputs[i]
                if tangent is not None and out.dtype.kind in "fc":
                    tangent = as_tensor(tangent).to(out.dtype)
                    outputs[i] = self.box(
                        out, tangent if tangent.shape == out.shape else expand(tangent, shape=out.shape)
                    )
        return outputs


def _push(node: Node, inputs: list[Any], outputs: list[Any], settings: dict[str, Any]) -> list[Any]:
    """The outputs' tangents. `node.parents` holds the inputs' tangents."""
    op, tangents = node.op, node.parents
    if op.push is not None:
        return op.push(tangents, inputs, node.saved)

    def at(replaced: dict[int, Any]) -> Any:
        return _outputs(op.apply(*[replaced.get(i, x) for i, x in enumerate(inputs)], **settings))[0]

    given = {i: tangent for i, tangent in enumerate(tangents) if tangent is not None}
    if op.kind in (Kind.MOVES, Kind.LINEAR):
        flags = op.promoted(len(inputs))
        return [at({i: zeros_like(x) for i, x in enumerate(inputs) if flags[i] and x is not None} | given)]
    if op.kind is Kind.MULTILINEAR:
        return [_total([at({i: tangent}) for i, tangent in given.items()])]
    if op.kind is Kind.ELEMENTWISE and not op.joint:  # its Jacobian is diagonal, and so its own transpose
        return [_total([op.rules[i].run(t, node.saved) for i, t in given.items()])]

    # The reverse rule is linear in `grad`. Reverse mode through it gives its transpose: the forward rule.
    def reverse_rule(*grads: Any) -> list[Any]:
        parts = op.contributions(dict(enumerate(grads)) if len(grads) > 1 else grads[0], node.saved, tangents)
        return [None if parts[i] is None else as_tensor(fit(parts[i], inputs[i])) for i in given]

    return pullback(reverse_rule, [zeros_like(out) for out in outputs])[1](list(given.values()))


def _total(terms: list[Any]) -> Any:
    result = None
    for term in terms:
        result = term if result is None else result if term is None else add(result, term)
    return result


class Batch(Level):
    """`vmap`: a box shows one example, and holds them all along its first dimension."""

    def __init__(self, size: int, randomness: str) -> None:
        super().__init__()
        self.size, self.randomness = size, randomness

    def shape_of(self, box: Any) -> tuple[int, ...]:
        return box._data.shape[1:]

    def read(self, box: Any) -> Any:
        if not self.running:
            raise RuntimeError("this tensor escaped from vmap: return it from the function instead")
        raise RuntimeError(
            "vmap cannot read a batched tensor's values, as `if`, item(), numpy(), nonzero() and indexing "
            "by a mask do: use ag.where"
        )

    def hand_back(self, survivors: list[tuple[weakref.ref, Any]]) -> None:
        if any(reference() is not None for reference, _ in survivors):
            gc.collect()
        if any(reference() is not None for reference, _ in survivors):
            raise RuntimeError(
                "vmap cannot write each example's own values into a tensor from outside the function (such "
                "as batch norm's statistics): pass that tensor in with a batch dimension, or use eval()"
            )

    def lift(self, op: Op, inputs: Sequence[Any], unboxed: list[Any], settings: dict[str, Any]) -> list[Any]:
        batched = [self.owns(x) for x in inputs]
        result = NotImplemented
        if op.batch is not None:
            result = op.batch(batched, *unboxed, **settings)
        elif op.kind is Kind.ELEMENTWISE:
            ndim = max(len(x.shape) for x in inputs if x is not None)
            result = op.apply(
                *[align(x, ndim) if b else x for x, b in zip(unboxed, batched, strict=True)], **settings
            )
        outputs = self._loop(op, batched, unboxed, settings) if result is NotImplemented else _outputs(result)
        return [wrap(out, None, None, self) for out in outputs]

    def _loop(self, op: Op, batched: list[bool], inputs: list[Any], settings: dict[str, Any]) -> list[Any]:
        if self.size == 0:
            raise RuntimeError(f"vmap cannot run {op.name} on a batch of no examples")
        examples = (
            [select(x, index=(i, ...)) if flag else x for x, flag in zip(inputs, batched, strict=True)]
            for i in range(self.size)
        )
        results = [_outputs(op.apply(*example, **settings)) for example in examples]
        return [stack(*column, dim=0) for column in zip(*results, strict=True)]
