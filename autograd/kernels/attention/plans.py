"""The plans of attention and of its gradients, for operands with any strides and batches that broadcast."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.kernels.attention import blocks, rows
from autograd.kernels.attention.heads import Head, Job, Variant
from autograd.kernels.codegen.nests import TASK_WORK
from autograd.kernels.dispatch import Dispatcher, Plan
from autograd.kernels.gemm import routines
from autograd.kernels.gemm.batches import batch_steps, layout_of
from autograd.kernels.gemm.blocking import ceil_div
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.addressing import Layout
from autograd.kernels.runtime.launches import Launch
from autograd.kernels.runtime.machine_code import address_of
from autograd.kernels.runtime.recorded import replayable
from autograd.kernels.runtime.threads import get_num_threads
from autograd.kernels.vectors.lanes import BOOL, FLOAT32, FLOAT64
from autograd.kernels.vectors.target import lane_count

_ENOUGH_ITEMS, _QUERIES_IN_A_PART = 12, 256  # backward cuts groups of heads into parts if there are few
_SOFTMAX_WORK = 32  # for each score, in the time of multiply-adds
_LANES_FOR_A_ROW = 4  # queries go one at a time if they would fill no more than one lane in so many

Array = np.ndarray
Shape = tuple[int, ...]
Inputs = Sequence[Any]  # q, k, v, bias, sees, seed and p
Emit = Callable[[str, Variant], Any]


class _Result:
    """An array to allocate, whose rows have no gaps. Its other axes lie in memory as those of `like` do."""

    def __init__(self, shape: Shape, dtype: np.dtype, like: Array | None = None) -> None:
        order = [*range(len(shape))]
        if like is not None and like.ndim == len(shape):
            order[:-1] = buffers.order_of(like.shape[:-1], like.strides[:-1])
        self.layout, self.new = Layout.dense(shape, order), buffers.allocator(shape, dtype, order)


class _Attention:
    """What both directions know of the op's inputs. A plan keeps none of them alive."""

    def __init__(self, inputs: Inputs, scale: float, causal: bool) -> None:
        q, k, v, mask = _matrices(inputs)
        self.batch = np.broadcast_shapes(q.shape[:-2], k.shape[:-2], v.shape[:-2])
        self.sizes = queries, keys, _, values = q.shape[-2], k.shape[-2], q.shape[-1], v.shape[-1]
        self.dtype, self.heads, self.lanes = q.dtype, math.prod(self.batch), lane_count(q.dtype)
        self.variant = Variant(q.dtype.name, None if mask is None else mask.dtype.name, inputs[5] is not None)
        self.scale, self.lead = routines.as_word(scale), 0 if causal else keys
        self.scores = (*self.batch, queries, keys)
        self.layouts = [*map(layout_of, (q, k, v)), None]
        if mask is not None:
            self.layouts[3] = layout_of(np.broadcast_to(mask, self.scores))
        columns = [_Result((*self.batch, queries, 1), dtype) for dtype in (q.dtype, q.dtype, BOOL)]
        self.results = _Result((*self.batch, queries, values), q.dtype, q), *columns

        self.height = blocks.PANEL_BYTES // q.itemsize
        if not causal:  # even blocks, since a narrow one makes poor use of the tile
            self.height = ceil_div(queries, ceil_div(queries, self.height) * self.lanes) * self.lanes
        are_vectors = all(x.strides[-1] == x.itemsize and x.shape[-1] % self.lanes == 0 for x in (k, v))
        self.goes_by_rows = are_vectors and queries <= max(1, self.lanes // _LANES_FOR_A_ROW)

    def kernel(
        self, emit: Emit, others: Sequence[Layout | None], parts: int, room: int, group: int = 1
    ) -> Plan:
        """A function of the op's inputs, and the rest of a `Head`, which lies as the `others` say."""
        (queries, keys, features, values), layouts = self.sizes, Head(*self.layouts, *others)
        items = self.heads // group * parts
        work = self.heads * max(queries, self.lanes) * keys * (features + values + _SOFTMAX_WORK)
        each = ceil_div(items, min(items, max(1, work // TASK_WORK)))
        tasks = self.height, group, parts, items, each, room
        words = [*Job(*self.sizes, self.scale, self.lead, *tasks, len(self.batch))]
        words += routines.addresses(self.dtype, self.variant.mask == BOOL.name)
        words += [x.steps[axis] if x else 0 for axis in (-2, -1) for x in layouts]
        steps = [batch_steps(x, self.batch) if x else [0] * len(self.batch) for x in layouts]
        for dim in reversed(range(len(self.batch))):
            words += self.batch[dim], *[x[dim] for x in steps]
        launch = Launch(address_of(emit, self.variant), ceil_div(items, each), words)
        on_threads = functools.cache(lambda threads: replayable([launch._replace(most_threads=threads)]))

        def run(inputs: Inputs, *arrays: Array | None) -> None:
            threads = min(get_num_threads(), launch.tasks)
            scratch = buffers.empty(max(threads * room, buffers.POOLED_BYTES), np.uint8)  # on a cache line
            on_threads(threads)(*Head(*_matrices(inputs), *arrays), *inputs[5:], scratch)

        return run

    def forward(self, by_rows: bool) -> Plan:
        """The plan of the result and its by-products."""
        (queries, keys, features, values), results = self.sizes, self.results
        layouts = [x.layout for x in results]
        if by_rows:
            room = rows.room(keys, features, values, self.dtype)
            run = self.kernel(rows.emit_attention_rows, layouts, queries, room)
        else:
            parts = ceil_div(queries, self.height)
            run = self.kernel(blocks.emit_attention, layouts, parts, blocks.room(features, values))

        def attend(*inputs: Any) -> tuple[Array, ...]:
            made = [x.new() for x in results]
            run(inputs, *made)
            return tuple(made)

        return attend


def _matrices(inputs: Inputs) -> tuple[Array, Array, Array, Array | None]:
    q, k, v, bias, sees, _, _ = inputs
    return q, k, v, sees if bias is None else bias


def _suit_kernels(*arrays: Array | None) -> bool:
    given = [x for x in arrays if x is not None]
    is_alike = all(x.dtype == given[0].dtype and x.flags.aligned and x.size for x in given)
    return is_alike and given[0].dtype in (FLOAT32, FLOAT64)


def plan_attention(*inputs: Any, scale: float, causal: bool) -> Plan | None:
    """The plan of `ops.attention`."""
    if not _suit_kernels(*inputs[:4]):
        return None
    attention = _Attention(inputs, scale, causal)
    return attention.forward(attention.goes_by_rows)


@Dispatcher
def _sum_of_parts(x: Array, *, parts: int) -> Array:
    return np.add.reduce(x.reshape(*x.shape[:-2], parts, -1, x.shape[-1]), -3)


def plan_attention_grad(
    grad: Array, wanted: tuple[bool, ...], *saved: Any, scale: float, causal: bool
) -> Plan | None:
    """The plan of its gradients. The engine sums those of the inputs that broadcast."""
    *inputs, out, peak, share = saved
    if not _suit_kernels(grad, *inputs[:4]):
        return None
    attention, (q, k, v) = _Attention(inputs, scale, causal), inputs[:3]
    # A row's scores are summed in another order. If they are large, its peak would not be a block's.
    again = attention.forward(by_rows=False) if attention.goes_by_rows else None
    attention.variant = attention.variant._replace(differentiates_mask=wanted[3])

    batch, (queries, keys, features, values) = attention.batch, attention.sizes
    own = np.broadcast_shapes(k.shape[:-2], v.shape[:-2], (1,) * len(batch))
    shared = next((i for i, length in enumerate(reversed(own)) if length > 1), len(batch))
    groups = (*batch[: len(batch) - shared], *(1,) * shared)
    group = attention.heads // math.prod(groups)
    parts = min(ceil_div(_ENOUGH_ITEMS, math.prod(groups)), ceil_div(group * queries, _QUERIES_IN_A_PART))
    results = [
        _Result((*batch, queries, features), q.dtype, q),
        _Result((*groups, parts * keys, features), q.dtype, k),
        _Result((*groups, parts * keys, values), q.dtype, v),
    ]
    scores = Layout.dense(attention.scores, range(len(batch) + 2))
    layouts = *map(layout_of, (out, peak, share)), None, layout_of(grad), *[x.layout for x in results], scores
    run = attention.kernel(blocks.emit_attention_grad, layouts, parts, blocks.room(features, values), group)

    def differentiate(grad: Array, _: Any, *saved: Any) -> list[Array | None]:
        *inputs, out, peak, share = saved
        peak, share = again(*inputs)[1:3] if again else (peak, share)
        to_q, *others = [x.new() for x in results]
        to_bias = buffers.zeros(scores.shape, grad.dtype) if wanted[3] else None
        run(inputs, out, peak, share, None, grad, to_q, *others, to_bias)
        others = [_sum_of_parts(x, parts=parts) if parts > 1 else x for x in others]
        return [to_q, *others, to_bias, None, None, None]

    return differentiate
