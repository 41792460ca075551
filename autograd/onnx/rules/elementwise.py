"""The elementwise ops from which the others' formulas are made."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd import ops
from autograd.core import Op
from autograd.core.dtypes import boolean, float32, float64, int64
from autograd.onnx.graph import Wire
from autograd.onnx.sizes import SizedGraph
from autograd.ops import activations, lookup

Rule = Callable[..., Any]


def wide(x: Wire) -> Wire:
    """Runtimes compute with few kinds of integers, and not with bools. The result is cast back."""
    return x if x.dtype.kind == "f" or x.dtype == np.int32 else x.to(int64)


def _node(kind: str) -> Rule:
    return lambda g, *xs: g(kind, *map(wide, xs))


def _on_bools(kind: str) -> Rule:
    return lambda g, *xs: g(kind, *[x.to(boolean) for x in xs])


def _on_bits(kind: str) -> Rule:
    return lambda g, *xs: g(kind if xs[0].dtype == boolean else f"Bitwise{kind}", *xs)


def _rounding(rule: Rule) -> Rule:
    return lambda g, x: rule(g, x) if x.dtype.kind == "f" else x


def _testing(rule: Rule) -> Rule:
    return lambda g, x: rule(g, x if x.dtype.kind == "f" else x.to(float32))


def _is_inf(g: SizedGraph, x: Wire) -> Wire:
    return g("Equal", g("Abs", x), math.inf)


def _trunc(g: SizedGraph, x: Wire) -> Wire:
    return g("Where", x < 0, g("Ceil", x), g("Floor", x))


def _round(g: SizedGraph, x: Wire, decimals: int) -> Wire | None:
    if x.dtype.kind != "f":
        return x if decimals >= 0 else None
    scale = 10.0 ** abs(decimals)
    return g("Round", x * scale) / scale if decimals >= 0 else g("Round", x / scale) * scale


def remainder(g: SizedGraph, x: Wire, y: Wire) -> Wire:
    """With the sign of `y`."""
    if x.dtype.kind != "f":
        return g("Mod", wide(x), wide(y))
    rest = g("Mod", x, y, fmod=1)
    return g("Where", ((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0)), rest + y, rest)


def _floor_divide(g: SizedGraph, x: Wire, y: Wire) -> Wire:
    quotient = (wide(x) - remainder(g, x, y)) / wide(y)
    if x.dtype.kind != "f":
        return quotient
    return g("Where", g("Equal", y, 0), x / y, g("Round", quotient))


def _atan2(g: SizedGraph, y: Wire, x: Wire) -> Wire:
    angle = g("Where", g("Equal", y, 0), 0, g("Atan", y / x))
    return g("Where", x < 0, g("Where", y < 0, angle - math.pi, angle + math.pi), angle)


def _logaddexp(g: SizedGraph, x: Wire, y: Wire) -> Wire:
    gap = g("Where", g("Equal", x, y), 0, g("Abs", x - y))
    return g("Max", x, y) + g("Log", 1 + g("Exp", -gap))


def _erfc(g: SizedGraph, x: Wire) -> Wire:
    """In the tail `1 - erf(x)` has no digits left, and Laplace's continued fraction is quick."""
    fraction = x
    for term in range(12, 0, -1):
        fraction = x + term / 2 / fraction
    return g("Where", x > 2, g("Exp", -x * x) / (fraction * math.sqrt(math.pi)), 1 - g("Erf", x))


def _near_zero(x: Wire, exact: Wire) -> Wire:
    """`log1p` and `expm1`: their plain formulas in float64, or `x` where even those lose its digits."""
    return x.graph("Where", x.graph("Abs", x) < 1e-9, x, exact.to(x.dtype))


_SAME_NAME = "abs acos acosh add asin asinh atan atanh cos cosh div erf exp log mul neg reciprocal sigmoid"
_SAME_NAME += " sin sinh sqrt sub tan tanh"

RULES: dict[Op, Rule] = {
    **{getattr(ops, name): _node(name.title()) for name in _SAME_NAME.split()},
    ops.maximum: _node("Max"),
    ops.minimum: _node("Min"),
    ops.eq: _node("Equal"),
    ops.lt: _node("Less"),
    ops.le: _node("LessOrEqual"),
    ops.gt: _node("Greater"),
    ops.ge: _node("GreaterOrEqual"),
    ops.ne: lambda g, x, y: ~g("Equal", wide(x), wide(y)),
    ops.logical_and: _on_bools("And"),
    ops.logical_or: _on_bools("Or"),
    ops.logical_xor: _on_bools("Xor"),
    ops.logical_not: _on_bools("Not"),
    ops.bitwise_and: _on_bits("And"),
    ops.bitwise_or: _on_bits("Or"),
    ops.bitwise_xor: _on_bits("Xor"),
    ops.bitwise_not: _on_bits("Not"),
    ops.isnan: _testing(lambda g, x: g("IsNaN", x)),
    ops.isinf: _testing(_is_inf),
    ops.isfinite: _testing(lambda g, x: g("Abs", x) < math.inf),
    ops.where: lambda g, condition, x, y: g("Where", condition.to(boolean), wide(x), wide(y)),
    ops.cast: lambda g, x, dtype: x.to(dtype),
    ops.sign: lambda g, x: (wide(x) > 0).to(int64) - (wide(x) < 0).to(int64),
    ops.floor: _rounding(_node("Floor")),
    ops.ceil: _rounding(_node("Ceil")),
    ops.trunc: _rounding(_trunc),
    ops.round: _round,
    ops.remainder: remainder,
    ops.fmod: lambda g, x, y: g("Mod", wide(x), wide(y), fmod=1),
    ops.floor_divide: _floor_divide,
    ops.trunc_divide: lambda g, x, y: _trunc(g, x / y) if x.dtype.kind == "f" else wide(x) / wide(y),
    ops.pow: _node("Pow"),
    ops.exp2: lambda g, x: g("Pow", 2, x),
    ops.log2: lambda g, x: g("Log", x) / math.log(2),
    ops.log10: lambda g, x: g("Log", x) / math.log(10),
    ops.expm1: lambda g, x: _near_zero(x, g("Exp", x.to(float64)) - 1),
    ops.log1p: lambda g, x: _near_zero(x, g("Log", x.to(float64) + 1)),
    ops.erfc: _erfc,
    ops.hypot: lambda g, x, y: g("Sqrt", x.to(float64) * x.to(float64) + y.to(float64) * y.to(float64)),
    ops.atan2: _atan2,
    ops.logaddexp: _logaddexp,
    lookup.checked_index: lambda g, x, count, ignore_index=None: (
        x if ignore_index is None else g("Where", g("Equal", wide(x), ignore_index), 0, wide(x))
    ),
    # These have formulas, but runtimes look for them in this form.
    ops.relu: lambda g, x: g("Relu", x) if x.dtype.kind == "f" else None,
    activations.leaky_relu: lambda g, x, slope: g("LeakyRelu", x, alpha=float(slope)),
    activations.elu: lambda g, x, alpha: g("Elu", x, alpha=float(alpha)),
    activations.silu: lambda g, x: x * g("Sigmoid", x),
    activations.gelu: lambda g, x: x * (g("Erf", x / math.sqrt(2)) + 1) * 0.5,
    activations.step: lambda g, x: g("Where", g("IsNaN", x), x, (x > 0).to(x.dtype)),
}
