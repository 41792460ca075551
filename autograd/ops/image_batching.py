"""What the ops on (N, C, ...) images share: to `vmap`, a batch of batches is only a longer batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autograd.core.facts import Facts
from autograd.core.op import Op
from autograd.core.primitives import batch_all, reshape


def merge_leading(x: Any) -> Any:
    """(B, N, ...) as (B * N, ...)."""
    return reshape(x, shape=(x.shape[0] * x.shape[1], *x.shape[2:]))


def split_leading(x: Any, leading: Sequence[int]) -> Any:
    """(B * N, ...) as (B, N, ...)."""
    return reshape(x, shape=(*leading, *x.shape[1:]))


def image_op(name: str, forward: Callable[..., Any], *rules: Callable[..., Any] | None, **options: Any) -> Op:
    """An op that treats each image on its own. NumPy needs many calls, so the smallest get kernels too."""

    def batch(batched: Sequence[bool], *inputs: Any, **settings: Any) -> Any:
        batches = batch_all(batched, inputs)
        result, leading = op(*map(merge_leading, batches), **settings), batches[0].shape[:2]
        if type(result) is tuple:
            return tuple(split_leading(out, leading) for out in result)
        return split_leading(result, leading)

    op = Op(name, forward, *rules, batch=batch, smallest=1, facts=Facts(unit_axis=1), **options)
    return op
