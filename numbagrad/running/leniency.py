"""What only `numbagrad run` accepts: `out=`, and the spellings that PyTorch has deprecated."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import autograd as ag
import nn
import nn.functional as F
import numbagrad
from autograd.core import trees
from autograd.core.dtypes import category
from autograd.core.modes import state
from autograd.core.tensor_base import would_cut_graph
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


def _named(function: Any, module: str, name: str) -> Any:
    """A wrapper, under the name by which a pickle will find it."""
    function.__module__, function.__qualname__ = module, name
    return function


def _with_out(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that can copy its result into `out`."""

    @functools.wraps(function)
    def call(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        if out is None:
            return function(*args, **kwargs)
        is_made = not any(isinstance(x, ag.Tensor) for x in trees.leaves(args))
        if is_made and "dtype" in inspect.signature(function).parameters:
            kwargs.setdefault("dtype", out.dtype)
        result = function(*args, **kwargs)
        for target, values in zip(trees.leaves(out), trees.leaves(result), strict=True):
            if category(values.dtype) > category(target.dtype):
                raise RuntimeError(
                    f"{function.__name__}: a {values.dtype} result does not fit out={target.dtype}"
                )
            target.resize_(values.shape).copy_(values)
        return out

    return call


def _where(condition: Any, *choices: Any, **named: Any) -> Any:
    return ag.where(
        condition.bool() if getattr(condition, "dtype", None) == ag.uint8 else condition, *choices, **named
    )


def _triangular_solve(
    b: ag.Tensor, A: ag.Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[ag.Tensor, ag.Tensor]:
    matrix = A.mT if transpose else A
    return ag.linalg.solve_triangular(
        matrix, b, upper=upper != transpose, unitriangular=unitriangular
    ), A.clone()


def top_level_functions() -> dict[str, Callable[..., Any]]:
    """The functions that `torch` has in the place of `numbagrad`'s."""
    functions: dict[str, Callable[..., Any]] = {
        name: x
        for name, x in vars(numbagrad).items()
        if inspect.isfunction(x) and x.__module__.startswith(("autograd.functions.", "autograd.linalg"))
    }
    functions |= {"where": _where, "triangular_solve": _triangular_solve}
    return {name: _named(_with_out(function), "torch", name) for name, function in functions.items()}


def _as_float(tensor: ag.Tensor) -> float:
    if state.grad_enabled and would_cut_graph(tensor):
        warnings.warn("float() of a tensor that requires grad cuts it off from its graph", stacklevel=2)
    return float(tensor.item())


def _with_type_names(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(tensor: ag.Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
        return method(
            tensor, getattr(numbagrad, dtype.removeprefix("torch.")) if isinstance(dtype, str) else dtype
        )

    return call


def install() -> None:
    """Add the older spellings to the library's own modules and classes."""
    for name, function in list(vars(F).items()):
        if inspect.isfunction(function) and "reduction" in inspect.signature(function).parameters:
            setattr(F, name, _named(_with_size_average(function), F.__name__, name))
    for cls in vars(nn).values():
        if isinstance(cls, type) and issubclass(cls, _Loss):
            setattr(cls, "__init__", _with_size_average(cls.__init__))  # noqa: B010

    factors = {"add": "alpha", "sub": "alpha", "addcmul": "value", "addcdiv": "value"}
    for name, factor in factors.items():
        for owner, attribute in (numbagrad, name), (ag.Tensor, name), (ag.Tensor, f"{name}_"):
            operands = 2 if factor == "alpha" else 3
            setattr(owner, attribute, _with_factor_first(getattr(owner, attribute), factor, operands))

    for name, method in {"__float__": _as_float, "type": _with_type_names(ag.Tensor.type)}.items():
        setattr(ag.Tensor, name, method)
    vars(nn.init).update({name: getattr(nn.init, f"{name}_") for name in _INITIALISERS.split()})
    vars(nn.utils).update(clip_grad_norm=nn.utils.clip_grad_norm_)
    vars(nn).update(NLLLoss2d=nn.NLLLoss)
    vars(F).update(
        upsample=F.interpolate,
        upsample_nearest=_upsample,
        upsample_bilinear=functools.partial(_upsample, mode="bilinear", align_corners=True),
    )
