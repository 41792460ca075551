"""Spellings that PyTorch has deprecated and still accepts. Only `numbagrad run` adds them."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import autograd as ag
import nn
import nn.functional as F
import numbagrad
from nn.layers.loss import _Loss

_INITIALISERS = "constant dirac eye kaiming_normal kaiming_uniform normal orthogonal uniform"
_INITIALISERS += " xavier_normal xavier_uniform"


def _with_size_average(loss: Callable[..., Any]) -> Callable[..., Any]:
    """A loss that takes the two switches from before `reduction`."""

    @functools.wraps(loss)
    def call(*args: Any, size_average: bool | None = None, reduce: bool | None = None, **kwargs: Any) -> Any:
        if size_average is not None or reduce is not None:
            summed = size_average is not None and not size_average
            kwargs["reduction"] = "none" if reduce is not None and not reduce else "sum" if summed else "mean"
        return loss(*args, **kwargs)

    return call


def _with_factor_first(function: Callable[..., Any], factor: str, operands: int) -> Callable[..., Any]:
    """A function that also takes its factor as the second argument, as in `p.add_(-lr, grad)`."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) == operands + 1:
            return function(args[0], *args[2:], **{factor: args[1]}, **kwargs)
        return function(*args, **kwargs)

    return call


def _upsample(input: ag.Tensor, size: Any = None, scale_factor: Any = None, **options: Any) -> ag.Tensor:
    return F.interpolate(input, size, scale_factor, **options)


def install() -> None:
    """Add the older spellings to the library's own modules and classes."""
    for name, function in list(vars(F).items()):
        if inspect.isfunction(function) and "reduction" in inspect.signature(function).parameters:
            setattr(F, name, _with_size_average(function))
    for cls in vars(nn).values():
        if isinstance(cls, type) and issubclass(cls, _Loss):
            setattr(cls, "__init__", _with_size_average(cls.__init__))  # noqa: B010

    factors = {"add": "alpha", "sub": "alpha", "addcmul": "value", "addcdiv": "value"}
    for name, factor in factors.items():
        for owner, attribute in (numbagrad, name), (ag.Tensor, name), (ag.Tensor, f"{name}_"):
            operands = 2 if factor == "alpha" else 3
            setattr(owner, attribute, _with_factor_first(getattr(owner, attribute), factor, operands))

    vars(nn.init).update({name: getattr(nn.init, f"{name}_") for name in _INITIALISERS.split()})
    vars(nn.utils).update(clip_grad_norm=nn.utils.clip_grad_norm_)
    vars(nn).update(NLLLoss2d=nn.NLLLoss)
    vars(F).update(
        upsample=F.interpolate,
        upsample_nearest=_upsample,
        upsample_bilinear=functools.partial(_upsample, mode="bilinear", align_corners=True),
    )
