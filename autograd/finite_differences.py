"""Checking derivatives against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.core import trees
from autograd.core.dtypes import real_of
from autograd.core.modes import enable_grad
from autograd.core.tensor_base import TensorBase, ValueBase, array_of, as_tensor, wrap
from autograd.gradients import grad
from autograd.ops.complex import view_as_real


class GradcheckError(RuntimeError):
    """A derivative disagrees with finite differences."""


@enable_grad()
def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Whether backward through `func(*inputs)` agrees with central differences, for every input and output.

    The inputs that require grad must be float64 or complex128 tensors, or `Value`s. A disagreement raises
    `GradcheckError`, or returns False if `raise_exception` is off.
    """
    inputs = _as_tuple(inputs)
    varied = {i: x for i, x in enumerate(inputs) if _requires_grad(x)}
    if not varied:
        raise ValueError("gradcheck needs at least one input that requires grad")
    for i, x in varied.items():
        if real_of(x.dtype) != np.float64:
            raise ValueError(
                f"gradcheck needs float64, or rounding swamps the differences; input {i} is {x.dtype}"
            )

    def evaluate() -> np.ndarray:
        return np.concatenate([np.empty(0), *(array_of(y).ravel() for y in _float_outputs(func(*inputs)))])

    analytic = _jacobians(_float_outputs(func(*inputs)), list(varied.values()))
    for (i, x), found in zip(varied.items(), analytic, strict=True):
        x = _as_floats(x)
        expected = _differences(evaluate, x, eps).reshape(found.shape[::-1]).T
        wrong = ~np.isclose(found, expected, rtol, atol)
        if wrong.any() and raise_exception:
            row, column = np.argwhere(wrong)[0]
            place = tuple(map(int, np.unravel_index(column, x.shape)))
            raise GradcheckError(
                f"the derivative of output element {row} by input {i} at {place} is "
                f"{found[row, column]:.9g}, but finite differences give {expected[row, column]:.9g} "
                f"({wrong.sum()} of {wrong.size} differ)"
            )
        if wrong.any():
            return False
    return True


@enable_grad()
def gradgradcheck(func: Callable[..., Any], inputs: Any, grad_outputs: Any = None, **options: Any) -> bool:
    """`gradcheck` of the gradient of `func`, as a function of the inputs and of `grad_outputs`."""
    inputs = _as_tuple(inputs)
    if grad_outputs is None:
        normal = np.random.default_rng(0).standard_normal
        outputs = _float_outputs(func(*inputs))
        grad_outputs = [wrap(np.array(normal(y.shape))).requires_grad_() for y in outputs]

    def gradient(*arguments: Any) -> list[Any]:
        xs, seeds = arguments[: len(inputs)], arguments[len(inputs) :]
        pairs = [
            (y, _as_floats(g))
            for y, g in zip(_float_outputs(func(*xs)), seeds, strict=True)
            if y.requires_grad
        ]
        ys, gs = [y for y, _ in pairs], [g for _, g in pairs]
        return list(
            grad(ys, [x for x in xs if _requires_grad(x)], gs, create_graph=True, materialize_grads=True)
        )

    return gradcheck(gradient, (*inputs, *_as_tuple(grad_outputs)), **options)


def _as_tuple(items: Any) -> tuple[Any, ...]:
    return tuple(items) if isinstance(items, (tuple, list)) else (items,)


def _requires_grad(x: Any) -> bool:
    return isinstance(x, (TensorBase, ValueBase)) and as_tensor(x).requires_grad


def _float_outputs(result: Any) -> list[Any]:
    outputs = [as_tensor(y) for y in trees.leaves(result) if y is not None]
    return [_as_floats(y) for y in outputs if y.dtype.kind in "fc"]


def _as_floats(x: Any) -> Any:
    """A complex number counts as its two parts."""
    return view_as_real(x) if x.dtype.kind == "c" else x


def _jacobians(outputs: list[Any], inputs: Sequence[Any]) -> list[np.ndarray]:
    """For each input, a matrix with a row for each output element, by backward."""
    elements = [(y, index) for y in outputs for index in np.ndindex(y.shape)]
    jacobians = [np.zeros((len(elements), int(np.prod(_as_floats(x).shape)))) for x in inputs]
    for row, (y, index) in enumerate(elements):
        if y.requires_grad:
            seed = np.zeros(y.shape, y.dtype)
            seed[index] = 1
            grads = grad(y, inputs, seed, retain_graph=True, materialize_grads=True)
            for jacobian, gradient in zip(jacobians, grads, strict=True):
                jacobian[row] = array_of(_as_floats(as_tensor(gradient))).ravel()
    return jacobians


def _differences(evaluate: Callable[[], np.ndarray], x: Any, eps: float) -> np.ndarray:
    """A row for each element of `x`. It is nudged in place, so the function may also reach it by closure."""
    rows = []
    for index in np.ndindex(x.shape):
        middle = array_of(as_tensor(x))[index].item()
        try:
            _set(x, index, middle + eps)
            above = evaluate()
            _set(x, index, middle - eps)
            with np.errstate(invalid="ignore"):
                rows.append((above - evaluate()) / (2 * eps))
        finally:
            _set(x, index, middle)
    return np.array(rows)


def _set(x: Any, index: tuple[int, ...], number: float) -> None:
    if isinstance(x, ValueBase):
        x.data = number
    else:
        x.data[index] = number
