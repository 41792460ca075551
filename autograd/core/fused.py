"""Fused ops: a definition in other ops, which runs as generated kernels, and a short way to its gradients."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

from autograd.core.op import Op
from autograd.core.rules import Rule
from autograd.core.tensor_base import TensorBase, as_tensor
from autograd.core.transforms import pullback
from autograd.kernels.dispatch import Dispatcher, no_plan


class Fused(Op):
    """An op that runs as kernels on arrays, and as its definition under transforms and for higher orders.

    Args:
        name: what errors and drawings call it.
        definition: the op written with other ops, with named positional inputs and keyword-only settings.
        backward: `backward(grad, wanted, *needs)` gives the inputs' gradients. It is not differentiated
            again, so it may use by-products. If several outputs have gradients, it must do all its computing
            through ops and dispatchers. A float that a plan builds in must be keyword-only.
        reference: the op on arrays, if that is not the definition. It then has no generated kernels.
        options: as for `Op`. NumPy would need many calls, so by default the smallest arrays get kernels too.
    """

    def __init__(
        self,
        name: str,
        definition: Callable[..., Any],
        backward: Callable[..., Any],
        reference: Callable[..., Any] | None = None,
        **options: Any,
    ) -> None:
        options = {"generated": reference is None, "smallest": 1} | options
        super().__init__(name, reference or definition, joint=backward, **options)
        self.definition, self._kernel = definition, Rule(backward, given=2)
        self._backward = (
            backward if isinstance(backward, Dispatcher) else Dispatcher(backward, no_plan, sys.maxsize)
        )
        code = definition.__code__
        self._settings = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
        self.joint = Rule(
            backward, needs=list(dict.fromkeys([*self._kernel.needs, *self.inputs, *self._settings]))
        )

    def backward_kernels(self, grad: Any, saved: dict[str, Any], parents: Sequence[Any]) -> Sequence[Any]:
        """`backward`, as one call that a tape can see. It would not see into a dict of several gradients."""
        backward = self._kernel.function if type(grad) is dict else self._backward
        return self._kernel.call(backward, saved, grad, tuple(x is not None for x in parents))

    def contributions(self, grad: Any, saved: dict[str, Any], parents: Sequence[Any]) -> Sequence[Any]:
        wanted = tuple([parent is not None for parent in parents])
        inputs = [saved[name] for name in self.inputs]
        given = grad if type(grad) is dict else {0: grad}
        if not any(isinstance(x, TensorBase) for x in (*given.values(), *inputs)):
            return self._kernel.call(self._kernel.function, saved, grad, wanted)

        def define(*varied: Any) -> list[Any]:
            each = iter(varied)
            tensors = [
                next(each) if w else x if x is None else as_tensor(x)
                for x, w in zip(inputs, wanted, strict=True)
            ]
            result = self.definition(*tensors, **{name: saved[name] for name in self._settings})  # type: ignore[misc]
            return [result[i] for i in given] if type(result) is tuple else [result]

        _, pull = pullback(define, [as_tensor(x) for x, wants in zip(inputs, wanted, strict=True) if wants])
        grads = iter(pull([as_tensor(x) for x in given.values()]))
        return [next(grads) if wants else None for wants in wanted]
