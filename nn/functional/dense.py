"""Linear maps, and lookups in a table."""

from __future__ import annotations

from typing import Any

import autograd as ag
from autograd import Tensor
from autograd.core import array_of, as_tensor
from autograd.ops import lookup, products
from nn.functional.arguments import check_broadcasts, explained, integers, shaped


@explained
def linear(input: Any, weight: Any, bias: Any = None) -> Tensor:
    """`input @ weight.T + bias`, for an input (..., in) and a weight (out, in)."""
    weight, bias = as_tensor(weight), None if bias is None else as_tensor(bias)
    if weight.ndim == 2 and (bias is None or bias.shape == weight.shape[:1]):
        return products.linear.apply(input, weight, bias)
    if weight.ndim not in (1, 2):
        raise ValueError("the weight must be (out, in) or (in,)")
    out = ag.matmul(input, weight.t())
    if bias is None:
        return out
    check_broadcasts("the bias", bias, out.shape)
    return out + bias


@explained
def bilinear(input1: Any, input2: Any, weight: Any, bias: Any = None) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]` for each k, with inputs (..., in1) and (..., in2)."""
    x, y, weight = as_tensor(input1), as_tensor(input2), as_tensor(weight)
    if (
        not (x.ndim and y.ndim)
        or x.shape[:-1] != y.shape[:-1]
        or weight.shape[1:] != (x.shape[-1], y.shape[-1])
    ):
        raise ValueError("the inputs must be (..., in1) and (..., in2), and the weight (out, in1, in2)")
    halfway = products.linear.apply(y, weight.flatten(0, 1), None).unflatten(-1, weight.shape[:2])
    out = products.vecdot.apply(halfway, x.unsqueeze(-2))
    return out if bias is None else out + shaped("the bias", bias, weight.shape[:1])


def checked_table(
    weight: Any,
    indices: Tensor,
    padding_idx: int | None,
    max_norm: float | None,
    norm_type: float,
    special: bool,
) -> tuple[Tensor, int | None]:
    """An embedding's table, with the named rows no longer than `max_norm`, and `padding_idx` from 0."""
    if special:
        raise ValueError("scale_grad_by_freq and sparse are not supported")
    table = as_tensor(weight)
    if table.ndim != 2:
        raise ValueError("the weight must be a matrix with a row for each index")
    count = table.shape[0]
    if padding_idx is not None and not -count <= padding_idx < count:
        raise ValueError(f"padding_idx {padding_idx} is out of range for {count} rows")
    if max_norm is not None:
        with ag.no_grad():
            named = indices.flatten().long()
            table[named] = table.index_select(0, named).renorm(norm_type, 0, max_norm)
    return table, None if padding_idx is None else padding_idx % count


@explained
def embedding(
    input: Any,
    weight: Any,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that the integers of `input` name. Row `padding_idx` gets no gradient.

    Those whose `norm_type`-norm exceeds `max_norm` are first scaled down to it, in `weight` itself.
    """
    indices = integers("the input", input)
    table, padding_idx = checked_table(
        weight, indices, padding_idx, max_norm, norm_type, scale_grad_by_freq or sparse
    )
    return lookup.embedding.apply(table, indices, padding_idx=padding_idx)


@explained
def one_hot(tensor: Any, num_classes: int = -1) -> Tensor:
    """Each class as a row of int64 zeros with a single 1. By default the largest class is the last."""
    classes = integers("the input", tensor)
    if num_classes == -1:
        if not classes.numel():
            raise ValueError("an empty input needs num_classes")
        num_classes = int(array_of(classes).max()) + 1
    return lookup.one_hot.apply(classes, count=num_classes)
