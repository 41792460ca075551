"""Attention. A key that a query may not see plays no part in its result or gradients, whatever it holds.

The masks are a `bias` to add to the scores, or else the bools `sees`, and `causal`. With a `seed`, the
weights go through dropout. The kernels never hold all the weights, but hide a key by a weight of 0, and 0
times inf is NaN. So they tell for which queries they are sound, and the definition serves if any is not.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd import kernels
from autograd.core.facts import Facts, Shape
from autograd.core.fused import Fused
from autograd.core.op import quiet
from autograd.core.primitives import cast, where
from autograd.core.tensor_base import current, every_element, wrap
from autograd.core.views.writes import detach
from autograd.kernels.codegen.symbols import holds, positions
from autograd.kernels.dispatch import Dispatcher
from autograd.ops import reductions
from autograd.ops.draws import dropout
from autograd.ops.logic import isfinite, isnan
from autograd.ops.products import transposed
from autograd.ops.softmax import softmax

_has_finite_length = Dispatcher(lambda x: np.isfinite(np.sum(x * x)))


def is_tame(x: Any) -> bool:
    """Whether the sum of all squares is finite. Then so is any product of two such tensors."""
    return x.dtype.kind != "f" or holds(quiet().run(_has_finite_length, every_element(x)))


@Dispatcher
def _hides_later_keys(bias: Any) -> Any:
    queries, keys = (positions(count, bias, np.int32) for count in bias.shape[-2:])
    return np.all(np.where(queries[:, None] < keys, bias == -np.inf, bias == 0))


def is_just_causal(bias: Any, q: Any, k: Any) -> bool:
    """Whether `causal` can take the place of a bias."""
    is_plain = (
        current(bias)._level is None and bias._node is None and bias.shape[-2:] == (q.shape[-2], k.shape[-2])
    )
    return is_plain and holds(_hides_later_keys(bias._data))


def _any(x: Any) -> Any:
    return reductions.any(x, dims=(len(x.shape) - 1,), keepdim=True)


def _softmax(x: Any) -> Any:
    return softmax(x, dim=len(x.shape) - 1)


def _dropped(weights: Any, v: Any, seed: Any, p: Any) -> Any:
    batch = np.broadcast_shapes(weights.shape[:-2], v.shape[:-2])
    return weights if seed is None else dropout(weights, seed, p, shape=(*batch, *weights.shape[-2:]))


def _whole_bias(scores: Any, bias: Any, sees: Any, causal: bool) -> Any:
    """What to add to the scores: -inf for a key that a query may not see."""
    bias = np.zeros((), scores.dtype) if bias is None else bias
    bias = bias if sees is None else where(sees, bias, -math.inf)
    return where(np.tri(*scores.shape[-2:], dtype=bool), bias, -math.inf) if causal else bias


def with_weights(
    q: Any, k: Any, v: Any, bias: Any, sees: Any, seed: Any, p: Any, *, scale: float, causal: bool
) -> tuple[Any, Any]:
    """Attention written out, on tensors: the result, and the weights."""
    q = q * scale
    scores = q @ transposed(k)
    if bias is None and sees is None and not causal:
        weights = _dropped(_softmax(scores), v, seed, p)
        return weights @ v, weights
    has_mask, bias = bias is not None or sees is not None, _whole_bias(scores, bias, sees, causal)
    if not (is_tame(q) and is_tame(k) and is_tame(v)):
        return _by_selection(q, k, v, detach(scores + bias), bias, seed, p)
    if has_mask:
        sees_any = _any((bias != -math.inf)[(None,) * (not bias.shape)])  # or its softmax would be 0 / 0
        weights = where(sees_any, _softmax(scores + where(sees_any, bias, 0.0)), 0.0)
    else:
        weights = _softmax(scores + bias)
    weights = _dropped(weights, v, seed, p)
    return weights @ v, weights


def _by_selection(q: Any, k: Any, v: Any, scores: Any, bias: Any, seed: Any, p: Any) -> tuple[Any, Any]:
    """The products run on finite numbers alone. Then inf and NaN are put back where a query does see them."""

    def finite(x: Any) -> Any:
        return where(isfinite(x), x, 0.0)

    visible = (scores != -math.inf) & (bias != -math.inf)
    sound = visible & isfinite(scores)
    logits = where(sound, finite(q) @ transposed(finite(k)) + bias, -math.inf)
    weights = _dropped(where(sound, _softmax(where(_any(sound), logits, 0.0)), 0.0), v, seed, p)
    out = weights @ finite(v)

    def seen(values: Any) -> Any:
        return cast(visible, dtype=out.dtype) @ cast(values, dtype=out.dtype) > 0

    def number_where(condition: Any, number: float, other: float) -> Any:
        return cast(where(condition, number, other), dtype=out.dtype)

    spoilt = _any(visible & ~sound)
    out = out + number_where(seen(v == math.inf), math.inf, 0)
    out = out + number_where(seen(v == -math.inf), -math.inf, 0)
    out = out * number_where(spoilt | seen(isnan(v)), math.nan, 1)
    return out, weights * number_where(spoilt, math.nan, 1)


def _definition(
    q: Any, k: Any, v: Any, bias: Any, sees: Any, seed: Any, p: Any, *, scale: float, causal: bool
) -> tuple[Any, ...]:
    out, _ = with_weights(q, k, v, bias, sees, seed, p, scale=scale, causal=causal)
    return out, None, None, wrap(np.array(True))


# What the kernels do, in NumPy.


def _weights(q: Any, k: Any, bias: Any, sees: Any, scale: float, causal: bool) -> tuple[Any, ...]:
    """The weights, and for each query its highest score, the weight of that, and whether all are finite."""
    scores = q * scale @ k.mT
    biased = scores + _whole_bias(scores, bias, sees, causal)
    peak = biased.max(-1, keepdims=True, initial=-np.inf)
    peak = np.where(peak == -np.inf, 0, peak)
    terms = np.exp(biased - peak)
    total = terms.sum(-1, keepdims=True)
    share = 1 / total if bias is None and sees is None else np.where(total == 0, 0, 1 / total)
    return terms * share, peak, share, np.isfinite(scores).all(-1, keepdims=True)


def _forward(
    q: Any, k: Any, v: Any, bias: Any, sees: Any, seed: Any, p: Any, *, scale: float, causal: bool
) -> tuple[Any, ...]:
    q = np.broadcast_to(q, np.broadcast_shapes(q.shape[:-2], v.shape[:-2]) + q.shape[-2:])
    weights, peak, share, is_sound = _weights(q, k, bias, sees, scale, causal)
    out = _dropped(weights, v, seed, p) @ v
    return out, peak, share, is_sound & np.isfinite(out).all(-1, keepdims=True)


def _backward(
    grad: Any,
    wanted: tuple[bool, ...],
    q: Any,
    k: Any,
    v: Any,
    bias: Any,
    sees: Any,
    seed: Any,
    p: Any,
    out: Any,
    peak: Any,
    share: Any,
    *,
    scale: float,
    causal: bool,
) -> list[Any]:
    weights = _weights(q, k, bias, sees, scale, causal)[0]
    slopes = _dropped(grad @ v.mT, v, seed, p) - np.sum(grad * out, -1, keepdims=True)
    to_scores, kept = np.where(weights == 0, 0, weights * slopes), _dropped(weights, v, seed, p)
    to_bias = to_scores if wanted[3] else None
    return [to_scores @ k * scale, to_scores.mT @ q * scale, kept.mT @ grad, to_bias, None, None, None]


def _multiply_adds(inputs: Sequence[Shape], out: Shape) -> int:
    return math.prod(out[:-1]) * inputs[1][-2] * (inputs[1][-1] + out[-1])


attention = Fused(
    "attention",
    _definition,
    Dispatcher(_backward, kernels.planner("plan_attention_grad"), smallest=1),
    _forward,
    outputs=("out", "peak", "share", "is_sound"),
    constants=("sees", "seed", "p"),
    floating=True,
    plan=kernels.planner("plan_attention"),
    facts=Facts(multiply_adds=_multiply_adds),
)
