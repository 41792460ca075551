"""Operations on all of a model's parameters at once: clipping, penalties, flattening."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import Any

import numpy as np

import autograd as ag
from autograd import Tensor, Value
from autograd.core.dtypes import real_of
from autograd.core.effects import Effect
from nn.module import Module

Parameters = Module | Tensor | Value | Iterable[Tensor | Value]


def _each_once(parameters: Parameters) -> list[Tensor | Value]:
    if isinstance(parameters, (Tensor, Value)):
        return [parameters]
    if inspect.isgenerator(parameters) and inspect.getgeneratorstate(parameters) == inspect.GEN_CLOSED:
        raise ValueError("this generator of parameters is used up: call parameters() again, or keep a list")
    tensors: Any = parameters.parameters() if isinstance(parameters, Module) else parameters
    return list({id(tensor): tensor for tensor in tensors}.values())


class _Gradients:
    """Gradients to change in place. Those of `Value`s are floats, so one more tensor stands in for them."""

    def __init__(self, parameters: Parameters) -> None:
        having: list[Any] = [x for x in _each_once(parameters) if x.grad is not None]
        self.tensors: list[Tensor] = [x.grad for x in having if not isinstance(x, Value)]
        self._values = [x for x in having if isinstance(x, Value)]
        if self._values:
            self.tensors.append(ag.tensor([value.grad for value in self._values], dtype=ag.float64))

    def give_back(self) -> None:
        for value, grad in zip(self._values, self.tensors[-1].tolist() if self._values else [], strict=True):
            value.grad = grad


@ag.no_grad()
def clip_grad_norm_(
    parameters: Parameters,
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients down until their joint norm is at most `max_norm`. Returns the norm they had."""
    if not max_norm >= 0:
        raise ValueError(f"clip_grad_norm_: max_norm must be 0 or more, not {max_norm}")
    gradients = _Gradients(parameters)
    order, grads = float(norm_type), [grad for grad in gradients.tensors if grad.numel()]
    if not grads:
        return ag.tensor(0.0)
    norm = _joint_norm(grads, order)
    if error_if_nonfinite and not norm.isfinite():
        raise RuntimeError(
            f"clip_grad_norm_: the gradients' norm is {norm.item()}, so they cannot be clipped"
        )
    _clip_norm.each([(grad,) for grad in grads], norm, float(max_norm))
    gradients.give_back()
    return norm.to(np.result_type(*{real_of(grad.dtype) for grad in grads}))


@ag.no_grad()
def get_total_norm(
    tensors: Tensor | Iterable[Tensor],
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of all the tensors' elements together."""
    filled = [x for x in ([tensors] if isinstance(tensors, Tensor) else tensors) if x.numel()]
    norm = _joint_norm(filled, float(norm_type)).to(filled[0].dtype) if filled else ag.tensor(0.0)
    if error_if_nonfinite and not norm.isfinite():
        raise RuntimeError(f"get_total_norm: the norm is {norm.item()}")
    return norm


def _joint_norm(grads: list[Tensor], order: float) -> Tensor:
    if order != 2 or any(grad.dtype != ag.float32 for grad in grads):
        norms = [ag.linalg.vector_norm(grad.abs().double(), order) for grad in grads]
        return ag.linalg.vector_norm(ag.stack(norms), order)
    total = ag.zeros((), dtype=ag.float64)  # in which float32 squares cannot overflow, so one pass does
    _add_squares.each([(total, grad) for grad in grads])
    return total.sqrt()


def _scaled_down(grad: Any, norm: Any, max_norm: float) -> list[Any]:
    scale = max_norm / (norm + 1e-6)
    return [grad * np.where((scale < 1) | np.isnan(norm), scale, 1).astype(grad.dtype)]


_add_squares = Effect("add_squares", lambda total, x: [total + np.sum(np.square(x.astype(float)))], writes=1)
_clip_norm = Effect("clip_grad_norm", _scaled_down, writes=1)
_clip_value = Effect("clip_grad_value", lambda grad, limit: [np.clip(grad, -limit, limit)], writes=1)


@ag.no_grad()
def clip_grad_value_(parameters: Parameters, clip_value: float, foreach: bool | None = None) -> None:
    """Clamp every element of the gradients to ±`clip_value`."""
    if not clip_value >= 0:
        raise ValueError(f"clip_grad_value_: clip_value must be 0 or more, not {clip_value}")
    gradients = _Gradients(parameters)
    if any(grad.dtype.kind == "c" for grad in gradients.tensors):
        raise TypeError("clip_grad_value_ cannot clamp complex numbers: use clip_grad_norm_")
    _clip_value.each([(grad,) for grad in gradients.tensors], float(clip_value))
    gradients.give_back()


def l1_penalty(parameters: Parameters) -> Tensor:
    """The sum of all absolute values. Add λ times this to a loss to push weights to exactly 0."""
    return sum((ag.sum(x.abs()) for x in _each_once(parameters)), ag.tensor(0.0))


def l2_penalty(parameters: Parameters) -> Tensor:
    """The sum of all squares, with no 1/2: λ times this is SGD's `weight_decay` of 2λ."""
    return sum((ag.sum(x.square()) for x in _each_once(parameters)), ag.tensor(0.0))


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """All the values, end to end."""
    return ag.cat([parameter.reshape(-1) for parameter in parameters])


@ag.no_grad()
def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Copy a vector from `parameters_to_vector` back."""
    parameters = list(parameters)
    sizes = [parameter.numel() for parameter in parameters]
    if vec.shape != (sum(sizes),):
        raise ValueError(
            f"vector_to_parameters: {sum(sizes)} values are needed, not the shape {tuple(vec.shape)}"
        )
    for parameter, values in zip(parameters, ag.as_tensor(vec).split(sizes), strict=True):
        parameter.copy_(values.reshape(parameter.shape))
