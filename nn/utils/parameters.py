"""Operations on all of a model's parameters at once: clipping, penalties, flattening."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

import autograd as ag
from autograd import Tensor
from autograd.core.tensor_base import array_of
from nn.module import Module

Parameters = Module | Tensor | Iterable[Tensor]


def _each_once(parameters: Parameters) -> list[Tensor]:
    if isinstance(parameters, Tensor):
        return [parameters]
    if inspect.isgenerator(parameters) and inspect.getgeneratorstate(parameters) == inspect.GEN_CLOSED:
        raise ValueError("this generator of parameters is used up: call parameters() again, or keep a list")
    tensors: Any = parameters.parameters() if isinstance(parameters, Module) else parameters
    return list({id(tensor): tensor for tensor in tensors}.values())


def _gradients(parameters: Parameters) -> list[Tensor]:
    return [parameter.grad for parameter in _each_once(parameters) if parameter.grad is not None]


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
    order, grads = float(norm_type), [grad for grad in _gradients(parameters) if grad.numel()]
    if not grads:
        return ag.tensor(0.0)
    norm = ag.linalg.vector_norm(ag.tensor([_norm(grad, order) for grad in grads], dtype=ag.float64), order)
    total = norm.item()
    if error_if_nonfinite and not math.isfinite(total):
        raise RuntimeError(f"clip_grad_norm_: the gradients' norm is {total}, so they cannot be clipped")
    scale = float(max_norm) / (total + 1e-6)
    if scale < 1 or math.isnan(total):
        for grad in grads:
            grad.mul_(scale)
    return norm.to(np.result_type(*{grad.dtype for grad in grads}))


def _norm(grad: Tensor, order: float) -> float:
    if order != 2 or grad.dtype != ag.float32:
        return ag.linalg.vector_norm(grad.double(), order).item()
    flat = array_of(grad).ravel("K")  # float32 squares cannot overflow in float64, so one pass does
    return math.sqrt(np.einsum("i,i->", flat, flat, dtype=np.float64))


@ag.no_grad()
def clip_grad_value_(parameters: Parameters, clip_value: float, foreach: bool | None = None) -> None:
    """Clamp every element of the gradients to ±`clip_value`."""
    if not clip_value >= 0:
        raise ValueError(f"clip_grad_value_: clip_value must be 0 or more, not {clip_value}")
    for grad in _gradients(parameters):
        grad.clamp_(-clip_value, clip_value)


def l1_penalty(parameters: Parameters) -> Tensor:
    """The sum of all absolute values. Add λ times this to a loss to push weights to exactly 0."""
    return sum((tensor.abs().sum() for tensor in _each_once(parameters)), ag.tensor(0.0))


def l2_penalty(parameters: Parameters) -> Tensor:
    """The sum of all squares, with no 1/2: λ times this is SGD's `weight_decay` of 2λ."""
    return sum((tensor.square().sum() for tensor in _each_once(parameters)), ag.tensor(0.0))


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
