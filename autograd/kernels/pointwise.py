"""Arithmetic and activations, element by element, on all cores and into pooled memory."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from autograd.kernels.copies import copy, result_order
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.addressing import handles_of
from autograd.kernels.runtime.jit import helper
from autograd.kernels.strided import (
    Shape,
    element_strides,
    float_dtype,
    map_kernel,
    plan_walk,
    tasks_for,
)
from autograd.kernels.vectors.simd import maximum, minimum, select, splat, sqrt
from autograd.kernels.vectors.vecmath import (
    erf,
    exp,
    expm1_of_negative,
    log,
    log1p,
    normal_cdf,
    sigmoid,
    tanh,
)

_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)
# The tanh approximation of GELU is x * sigmoid(x * (_LINEAR + _CUBIC * x * x)).
_LINEAR = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR


@helper
def _gate_grad(x: Any, gate: Any, slope: Any) -> Any:
    """The derivative of `x * sigmoid(gate)`, where `slope` is the gate's."""
    opening = sigmoid(gate)
    change = opening * sigmoid(-gate)
    return opening + select(change == 0, 0, x * change * slope)


# Each name has the number of its arrays, whether a setting follows them, and a formula on vectors.
_FORMULAS: dict[str, tuple[int, bool, Callable[..., Any]]] = {
    "add": (2, False, lambda x, y, _: x + y),
    "sub": (2, False, lambda x, y, _: x - y),
    "mul": (2, False, lambda x, y, _: x * y),
    "div": (2, False, lambda x, y, _: x / y),
    "maximum": (2, False, lambda x, y, _: maximum(x, y)),
    "minimum": (2, False, lambda x, y, _: minimum(x, y)),
    "abs": (1, False, lambda x, y, _: abs(x)),
    "abs_grad": (2, False, lambda grad, x, _: grad * select(x > 0, 1, select(x < 0, -1, splat(x, 0)))),
    "neg": (1, False, lambda x, y, _: -x),
    "sqrt": (1, False, lambda x, y, _: sqrt(x)),
    "exp": (1, False, lambda x, y, _: exp(x)),
    "log": (1, False, lambda x, y, _: log(x)),
    "erf": (1, False, lambda x, y, _: erf(x)),
    "tanh": (1, False, lambda x, y, _: tanh(x)),
    "tanh_grad": (2, False, lambda grad, out, _: grad * (1 - out * out)),
    "sigmoid": (1, False, lambda x, y, _: sigmoid(x)),
    "sigmoid_grad": (2, False, lambda grad, out, _: grad * (out * (1 - out))),
    "relu": (1, False, lambda x, y, _: maximum(x, 0)),
    "relu_grad": (2, False, lambda grad, out, _: select(out <= 0, 0, grad)),
    "relu6": (1, False, lambda x, y, _: minimum(maximum(x, 0), 6)),
    "relu6_grad": (2, False, lambda grad, x, _: select((x <= 0) | (x >= 6), 0, grad)),
    "logsigmoid": (1, False, lambda x, y, _: minimum(x, 0) - log1p(exp(-abs(x)))),
    "leaky_relu": (1, True, lambda x, y, slope: select(x > 0, x, slope * x)),
    "leaky_relu_grad": (2, True, lambda grad, x, slope: select(x > 0, grad, slope * grad)),
    "elu": (1, True, lambda x, y, alpha: select(x > 0, x, alpha * expm1_of_negative(minimum(x, 0)))),
    "elu_grad": (2, True, lambda grad, x, alpha: select(x > 0, grad, grad * (alpha * exp(x)))),
    "silu": (1, False, lambda x, y, _: x * sigmoid(x)),
    "silu_grad": (2, False, lambda grad, x, _: grad * _gate_grad(x, x, 1.0)),
    "gelu": (1, False, lambda x, y, _: x * normal_cdf(x)),
    "gelu_grad": (2, False, lambda grad, x, _: grad * (normal_cdf(x) + x * _NORMAL_PEAK * exp(-0.5 * x * x))),
    "gelu_tanh": (1, False, lambda x, y, _: x * sigmoid(x * (_LINEAR + _CUBIC * x * x))),
    "gelu_tanh_grad": (
        2,
        False,
        lambda grad, x, _: grad * _gate_grad(x, x * (_LINEAR + _CUBIC * x * x), _LINEAR + 3 * _CUBIC * x * x),
    ),
}


@functools.cache
def _kernel_for(name: str) -> Callable[..., None]:
    return map_kernel(helper(_FORMULAS[name][2]))


class _Plan(NamedTuple):
    """How to compute on operands of given shapes and strides."""

    stored_shape: Shape  # a new result is `empty(stored_shape).transpose(axes)`
    axes: Shape
    walk: np.ndarray
    suits_out: bool  # whether the kernel can write to the given output
    misfits: tuple[bool, bool]  # the operands that must first be copied into the output's order


_plans: dict[tuple, _Plan] = {}


def _make_plan(name: str, a: np.ndarray, b: np.ndarray, out: np.ndarray | None) -> _Plan:
    try:
        shape = np.broadcast_shapes(a.shape, b.shape, *([] if out is None else [out.shape]))
    except ValueError:
        raise ValueError(f"{name}: shapes {a.shape} and {b.shape} do not broadcast") from None
    if out is not None and out.shape != shape:
        raise ValueError(f"{name}: a result of shape {shape} does not fit into shape {out.shape}")
    order = result_order(shape, [x for x in (a, b) if x.shape == shape] or [a, b])
    stored_shape, axes = tuple(shape[axis] for axis in order), tuple(np.argsort(order).tolist())
    target = tuple(math.prod(stored_shape[place + 1 :]) for place in axes)
    if out is not None:
        target = element_strides(shape, shape, out.strides, out.itemsize)
    sources = [element_strides(shape, x.shape, x.strides, x.itemsize) for x in (a, b)]
    walk = plan_walk(shape, target, *sources)
    out_step, a_step, b_step = walk[-1, 1:].tolist()
    suits_out = out_step == 1 and min(target) >= 0
    return _Plan(stored_shape, axes, walk, suits_out, (a_step not in (0, 1), b_step not in (0, 1)))


def _plan(name: str, a: np.ndarray, b: np.ndarray, out: np.ndarray | None) -> _Plan:
    key = (
        a.shape,
        a.strides,
        b.shape,
        b.strides,
        a.itemsize,
        None if out is None else (out.shape, out.strides),
    )
    plan = _plans.get(key)
    if plan is None:
        if len(_plans) > 4096:
            _plans.clear()
        plan = _plans[key] = _make_plan(name, a, b, out)
    return plan


def _operand(value: Any, dtype: np.dtype) -> np.ndarray:
    if isinstance(value, np.ndarray) and value.dtype == dtype and value.flags.aligned:
        return value
    if isinstance(value, (int, float)) and abs(value) < 1e38:
        return np.array(value, dtype)
    with np.errstate(over="ignore"):
        return np.array(value, dtype)


def _laid_out_like(x: np.ndarray, out: np.ndarray) -> np.ndarray:
    x = x.reshape((1,) * (out.ndim - x.ndim) + x.shape)
    return copy(x, buffers.empty_in_order(x.shape, x.dtype, buffers.memory_order(out)))


def _is_clobbered(x: np.ndarray, out: np.ndarray) -> bool:
    """Whether writing `out` could change an element of `x` before it is read."""
    if x is out or not np.may_share_memory(x, out):
        return False
    return (x.shape, x.strides, x.ctypes.data) != (out.shape, out.strides, out.ctypes.data)


def elementwise(name: str, *operands: Any, out: np.ndarray | None = None) -> np.ndarray:
    """Apply the formula `name` to arrays and numbers, which broadcast. `out` may be one of them."""
    if name not in _FORMULAS:
        raise ValueError(f"there is no elementwise kernel named {name!r}")
    count, has_setting, _ = _FORMULAS[name]
    if len(operands) != count + has_setting:
        raise TypeError(f"{name} takes {count + has_setting} operands, not {len(operands)}")
    a, b = operands[0], operands[count - 1]
    dtype = float_dtype(name, a if isinstance(a, np.ndarray) else b, b if isinstance(b, np.ndarray) else a)
    a = _operand(a, dtype)
    b = _operand(b, dtype) if count == 2 else a
    if out is not None and not (out.dtype == dtype and out.flags.behaved):
        return copy(elementwise(name, *operands), out)
    plan = _plan(name, a, b, out)
    if out is None:
        out, (redo_a, redo_b) = buffers.empty(plan.stored_shape, dtype).transpose(plan.axes), plan.misfits
    elif plan.suits_out:
        redo_a, redo_b = plan.misfits[0] or _is_clobbered(a, out), plan.misfits[1] or _is_clobbered(b, out)
    else:
        return copy(elementwise(name, *operands), out)
    if out.size and (redo_a or redo_b):
        a = _laid_out_like(a, out) if redo_a else a
        b = a if count == 1 else _laid_out_like(b, out) if redo_b else b
        plan = _plan(name, a, b, out)
    setting = _operand(float(operands[-1]), dtype)[()] if has_setting else dtype.type(0)
    _kernel_for(name)(tasks_for(out.size), handles_of(out, a, b), setting, plan.walk, out.size)
    return out
