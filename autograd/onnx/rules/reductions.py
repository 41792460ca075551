"""Reductions, scans, ranks and products."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

from autograd import ops
from autograd.core import Op
from autograd.core.dtypes import boolean, float64, int64
from autograd.onnx.graph import Number, Wire, each
from autograd.onnx.rules.elementwise import Rule, wide
from autograd.onnx.sizes import SizedGraph
from autograd.ops import distances, ranking, softmax, statistics

Dims = Sequence[int]


def _reducing(kind: str) -> Rule:
    return lambda g, x, dims, keepdim=False: g.along(
        kind, x if x.dtype.kind == "f" else x.to(int64), dims, keepdims=keepdim
    )


_sum = _reducing("ReduceSum")


def mean(g: SizedGraph, x: Wire, dims: Dims, keepdim: bool = False) -> Wire:
    """Of nothing it is NaN, where a runtime gives 0."""
    is_empty = 0 in [size for dim, size in enumerate(x.shape) if dim in dims]
    return (
        _sum(g, x, dims, keepdim) + math.nan if is_empty else g.along("ReduceMean", x, dims, keepdims=keepdim)
    )


def _extreme(kind: str) -> Rule:
    def rule(g: SizedGraph, x: Wire, dims: Dims, keepdim: bool) -> Wire:
        best = _reducing(kind)(g, x, dims, keepdim)
        if x.dtype.kind != "f":
            return best
        return g(
            "Where", _sum(g, g("IsNaN", x), dims, keepdim) > 0, math.nan, best
        )  # a runtime may pass over NaN

    return rule


def _position(kind: str) -> Rule:
    def rule(g: SizedGraph, x: Wire, dims: Dims, keepdim: bool) -> Wire:
        first = g(kind, wide(x), axis=dims[0], keepdims=keepdim)
        if x.dtype.kind != "f":
            return first
        missing = g("IsNaN", x).to(x.dtype)
        return g(
            "Where",
            _sum(g, missing, dims, keepdim) > 0,
            g("ArgMax", missing, axis=dims[0], keepdims=keepdim),
            first,
        )

    return rule


def _var(g: SizedGraph, x: Wire, dims: Dims, keepdim: bool, correction: float) -> Wire:
    count = math.prod([x.length(dim) for dim in dims], start=g.number(1)).to(float64)  # type: ignore[call-overload]
    deviations = x.to(float64) - mean(g, x.to(float64), dims, True)
    return _sum(g, deviations * deviations, dims, keepdim) / g("Max", count - correction, 0)


def _norm(g: SizedGraph, x: Wire, dims: Dims, keepdim: bool, p: float) -> Wire:
    return g("Pow", _sum(g, g("Pow", g("Abs", x.to(float64)), p), dims, keepdim), 1 / float(p))


def _ranked(
    g: SizedGraph,
    x: Wire,
    dim: int,
    first: Number,
    count: Number,
    descending: bool = False,
    nan_wins: bool = False,
    keepdim: bool = True,
) -> list[Wire] | None:
    if count == 0:
        return None
    end = g.numbers([each(operator.add, first, count)])
    values, indices = g.several(2, "TopK", wide(x), end, axis=dim, largest=descending)
    indices.dtype = int64
    chosen = [
        y if first == 0 else g("Slice", y, g.numbers([first]), end, g.numbers([dim]))
        for y in (values, indices)
    ]
    return chosen if keepdim else [g.along("Squeeze", y, [dim]) for y in chosen]


def _softmax(kind: str) -> Rule:
    def rule(g: SizedGraph, x: Wire, dim: int) -> Wire:
        if g.opset >= 13 or dim == len(x.shape) - 1:
            return g(kind, x, axis=dim)
        order = [
            len(x.shape) - 1 if d == dim else dim if d == len(x.shape) - 1 else d for d in range(len(x.shape))
        ]
        return g(
            "Transpose", g(kind, g("Transpose", x, perm=order), axis=-1), perm=order
        )  # it flattened then

    return rule


def _linear(g: SizedGraph, x: Wire, weight: Wire, bias: Wire | None) -> Wire:
    if len(x.shape) == 2 and x.dtype.kind == "f":
        return g("Gemm", x, weight, *[bias] * (bias is not None), transB=1)
    product = g("MatMul", x, g("Transpose", weight, perm=[1, 0]))
    return product if bias is None else product + bias


_amax, _amin, _argmax, _argmin = (
    _extreme("ReduceMax"),
    _extreme("ReduceMin"),
    _position("ArgMax"),
    _position("ArgMin"),
)


def _cdist(g: SizedGraph, x: Wire, y: Wire, p: int) -> Wire:
    differences = g.along("Unsqueeze", x, [-2]) - g.along("Unsqueeze", y, [-3])
    return _norm(g, differences, [max(len(x.shape), len(y.shape))], False, p)


RULES: dict[Op, Rule] = {
    ops.total: _sum,
    ops.mean: mean,
    ops.prod: _reducing("ReduceProd"),
    ops.logsumexp: _reducing("ReduceLogSumExp"),
    ops.amax: _amax,
    ops.amin: _amin,
    ops.argmax: _argmax,
    ops.argmin: _argmin,
    ops.max_along: lambda g, x, **settings: [_amax(g, x, **settings), _argmax(g, x, **settings)],
    ops.min_along: lambda g, x, **settings: [_amin(g, x, **settings), _argmin(g, x, **settings)],
    ops.any: lambda g, x, **settings: _sum(g, x.to(boolean), **settings) > 0,
    ops.all: lambda g, x, **settings: _sum(g, ~x.to(boolean), **settings) < 1,
    ops.var: _var,
    ops.std: lambda g, x, **settings: g("Sqrt", _var(g, x, **settings)),
    ops.norm: _norm,
    ops.cumsum: lambda g, x, dim, reverse=False: g(
        "CumSum", x.to(x.dtype if x.dtype.kind == "f" else int64), g.number(dim), reverse=reverse
    ),
    **dict.fromkeys([ranking.sort, ranking.topk, ranking.kthvalue], _ranked),
    softmax.softmax: _softmax("Softmax"),
    softmax.log_softmax: _softmax("LogSoftmax"),
    ops.matmul: lambda g, x, y: g("MatMul", wide(x), wide(y)),
    ops.linear: _linear,
    ops.vecdot: lambda g, x, y: _sum(g, wide(x) * wide(y), [max(len(x.shape), len(y.shape)) - 1]),
    ops.cdist: _cdist,
    distances.distances_within: lambda g, x, p: _cdist(g, x, x, p),
    statistics.position: lambda g, x, rounding: g(rounding.replace("rint", "round").title(), x).to(int64),
    ops.outer: lambda g, x, y: g.along("Unsqueeze", wide(x), [1]) * wide(y),
}
