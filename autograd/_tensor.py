"""`Tensor`: an array that remembers how it was computed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from autograd import gradients
from autograd.core import base, dtypes, indexing, primitives, writes
from autograd.core.base import TensorBase, array_of, current
from autograd.core.modes import state


class Tensor(TensorBase):
    """An array that remembers how it was computed."""

    name: str | None = None

    def __init__(self, data: Any = ()) -> None:
        self._view = None
        base.become(self, base.wrap(np.array(data, dtypes.get_default_dtype())))

    @property
    def requires_grad(self) -> bool:
        """Whether backward computes a gradient for this tensor."""
        return base.requires_grad(self)

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        base.set_requires_grad(self, wanted)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad`, and return this tensor."""
        base.set_requires_grad(self, requires_grad)
        return self

    @property
    def is_leaf(self) -> bool:
        """Whether it is not the result of a tracked op."""
        return base.is_leaf(self)

    @property
    def grad_fn(self) -> Any:
        """The node of the op that made this tensor, or None for a leaf."""
        return None if base.is_leaf(self) else self._node

    @property
    def grad(self) -> Any:
        """The gradient that `backward` has accumulated, or None. It shares memory with nothing else."""
        return self._grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        if grad is not None and grad is not self._grad:
            grad = base.as_tensor(grad)
            if grad.shape != self.shape:
                raise RuntimeError(
                    f"a gradient of shape {grad.shape} does not fit a tensor of shape {self.shape}"
                )
            grad = primitives.cast.apply(grad, dtype=self.dtype)
        self._grad = grad

    @property
    def data(self) -> Tensor:
        """The same memory outside the graph. Backward does not notice writes to it: prefer `detach`."""
        return writes.get_data(self)

    @data.setter
    def data(self, data: Any) -> None:
        writes.set_data(self, data)

    def detach(self) -> Tensor:
        """The same memory, outside the graph."""
        return writes.detach(self)

    def backward(
        self,
        gradient: Any = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Any = None,
    ) -> None:
        """Add this tensor's gradient to the `.grad` of every leaf that it came from. See `ag.backward`."""
        gradients.backward(self, gradient, retain_graph, create_graph, inputs)

    def retain_grad(self) -> None:
        """Have backward fill in `.grad` although this is not a leaf."""
        gradients.retain_grad(self)

    def register_hook(self, hook: Callable[[Tensor], Any]) -> gradients.Hook:
        """Call `hook(grad)` when this tensor's gradient is complete. What it returns replaces the gradient."""
        return gradients.GradientHook(self, hook)

    def register_post_accumulate_grad_hook(self, hook: Callable[[Tensor], Any]) -> gradients.Hook:
        """Call `hook(self)` as soon as backward has stored this leaf's gradient."""
        return gradients.PostAccumulateHook(self, hook)

    def item(self) -> Any:
        """The only element, as a Python number."""
        return array_of(self).item()

    def __float__(self) -> float:
        if state.grad_enabled and base.would_cut_graph(self):
            raise RuntimeError(
                "float() of a tensor that requires grad would cut it off from its graph: use .item()"
            )
        return float(self.item())

    def __getitem__(self, index: Any) -> Tensor:
        return indexing.getitem(self, index)

    def __setitem__(self, index: Any, values: Any) -> None:
        writes.setitem(self, index, values)

    def clone(self) -> Tensor:
        """A copy that stays in the graph."""
        return primitives.clone.apply(self)

    def to(self, dtype: Any) -> Tensor:
        """This tensor in another dtype."""
        return (
            current(self)
            if dtype == self.dtype
            else primitives.cast.apply(self, dtype=dtypes.as_dtype(dtype))
        )

    def __add__(self, other: Any) -> Tensor:
        return primitives.add.apply(self, other)

    def __iadd__(self, other: Any) -> Tensor:
        return writes.update(self, primitives.add.apply, other)

    def __mul__(self, other: Any) -> Tensor:
        return primitives.mul.apply(self, other)

    def __rmul__(self, other: Any) -> Tensor:
        return primitives.mul.apply(other, self)


base.classes.tensor = Tensor
