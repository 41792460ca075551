"""Derivatives of a function of tensors, as in `torch.autograd.functional`. All are calls of `grad`.

Unlike with `ag.func`, the function sees ordinary tensors, so it may call `grad` or `item` itself. Inputs and
outputs are a tensor or a tuple of them. With `create_graph`, the results can be differentiated again. With
`strict`, an output that does not depend on an input is an error, and otherwise its derivative is 0.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from autograd._tensor import Tensor
from autograd.core.modes import enable_grad
from autograd.func import vmap
from autograd.functions.copies import stack
from autograd.functions.creation import eye, ones_like, zeros_like
from autograd.gradients import grad

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

Function = Callable[..., Any]
Tensors = Tensor | tuple[Tensor, ...]


def _each(tensors: Any, what: str) -> tuple[Tensor, ...]:
    each = tensors if isinstance(tensors, tuple) else (tensors,)
    if not all(isinstance(x, Tensor) for x in each):
        raise TypeError(f"{what} must be a tensor or a tuple of tensors, not {tensors!r:.60}")
    return each


def _like(pattern: Any, parts: Sequence[Any]) -> Any:
    return tuple(parts) if isinstance(pattern, tuple) else parts[0]


class _Call:
    """One call of the function, on inputs that are tracked apart from each other."""

    def __init__(self, func: Function, inputs: Tensors, create_graph: bool, strict: bool) -> None:
        self.create_graph, self.strict = create_graph, strict
        self.inputs = [
            x.clone() if create_graph and x.requires_grad else x.detach().requires_grad_()
            for x in _each(inputs, "the inputs")
        ]
        self.result = func(*self.inputs)
        self.outputs = _each(self.result, "the function's result")

    def pull(self, outputs: Any, inputs: Any, seeds: Any, create_graph: bool) -> tuple[Tensor, ...]:
        """The gradients of the inputs, for those of the outputs."""
        tracked = [(y, seed) for y, seed in zip(outputs, seeds, strict=True) if y.requires_grad]
        found: Sequence[Any] = [None] * len(inputs)
        if tracked:
            ys, vs = zip(*tracked, strict=True)
            found = grad(ys, inputs, vs, retain_graph=True, create_graph=create_graph, allow_unused=True)
        if self.strict and (len(tracked) < len(outputs) or any(g is None for g in found)):
            raise RuntimeError("an output does not depend on an input, which strict=True does not allow")
        return tuple(zeros_like(x) if g is None else g for g, x in zip(found, inputs, strict=True))

    def handed_back(self, pattern: Any, tensors: Sequence[Tensor]) -> Any:
        return _like(pattern, [x if self.create_graph else x.detach() for x in tensors])


def _directions(v: Tensors | None, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    if v is None and (len(tensors) > 1 or tensors[0].numel() > 1):
        raise RuntimeError("v can be left out only where it would have one element")
    directions = [ones_like(tensors[0])] if v is None else _each(v, "v")
    if (got := [x.shape for x in directions]) != (wanted := [x.shape for x in tensors]):
        raise RuntimeError(f"v must have the shapes {wanted}, not {got}")
    return directions


@enable_grad()
def vjp(
    func: Function,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """`func(*inputs)`, and the product of `v` with the Jacobian."""
    call = _Call(func, inputs, create_graph, strict)
    product = call.pull(call.outputs, call.inputs, _directions(v, call.outputs), create_graph)
    return call.handed_back(call.result, call.outputs), call.handed_back(inputs, product)


@enable_grad()
def jvp(
    func: Function,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """`func(*inputs)`, and the product of the Jacobian with `v`."""
    call = _Call(func, inputs, create_graph, strict)
    # The backward pass is linear in its seeds, so its own backward pass is the forward derivative.
    seeds = [zeros_like(y, requires_grad=True) for y in call.outputs]
    grads = call.pull(call.outputs, call.inputs, seeds, create_graph=True)
    product = call.pull(grads, seeds, _directions(v, call.inputs), create_graph)
    return call.handed_back(call.result, call.outputs), call.handed_back(call.result, product)


@enable_grad()
def jacobian(
    func: Function,
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """For each output and each input, their derivatives, with the output's shape and then the input's.

    `vectorize` finds all rows in one backward pass. Either `strategy` gives the same, by reverse mode.
    """
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(f'strategy must be "reverse-mode" or "forward-mode", not {strategy!r}')
    call, blocks = _Call(func, inputs, create_graph, strict), []

    def row(output: Tensor, seed: Tensor) -> tuple[Tensor, ...]:
        return call.pull([output], call.inputs, [seed.reshape(output.shape)], create_graph)

    for y in call.outputs:
        basis, row_of_y = eye(y.numel(), dtype=y.dtype), functools.partial(row, y)
        if vectorize or not y.numel():
            rows = vmap(row_of_y)(basis)
        else:
            rows = [stack(parts) for parts in zip(*map(row_of_y, basis), strict=True)]
        shaped = [part.reshape(y.shape + x.shape) for part, x in zip(rows, call.inputs, strict=True)]
        blocks.append(call.handed_back(inputs, shaped))
    return _like(call.result, blocks)


def _gradient_of(func: Function, inputs: Tensors, strict: bool, values: list[Tensor]) -> Function:
    """The gradient of a scalar function, as a function. It leaves the scalar in `values`."""

    def gradient(*xs: Tensor) -> Any:
        value, grads = vjp(func, xs, create_graph=True, strict=strict)
        if not isinstance(value, Tensor):
            raise RuntimeError("a Hessian needs a function that returns one tensor of one element")
        values.append(value)
        return _like(inputs, grads)

    return gradient


def hessian(
    func: Function,
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of a scalar function, for each pair of inputs."""
    gradient = _gradient_of(func, inputs, strict, [])
    return jacobian(gradient, inputs, create_graph, strict, vectorize, outer_jacobian_strategy)


def vhp(
    func: Function,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Tensor, Any]:
    """A scalar `func(*inputs)`, and the product of `v` with the Hessian."""
    values: list[Tensor] = []
    product = vjp(_gradient_of(func, inputs, strict, values), inputs, v, create_graph, strict)[1]
    return values[0] if create_graph else values[0].detach(), product


def hvp(
    func: Function,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Tensor, Any]:
    """A scalar `func(*inputs)`, and the product of the Hessian with `v`: `vhp`, since it is symmetric."""
    return vhp(func, inputs, v, create_graph, strict)
