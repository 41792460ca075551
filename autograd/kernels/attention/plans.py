"""The plans of attention and of its gradients, for operands with any strides and batches that broadcast."""

import functools
import math
from collections.abc import Callable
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
_LANES_FOR_A_ROW = 4  # queries go one at a time if they would fill no more than one lane in so many

Array = np.ndarray
Shape = tuple[int, ...]


class _Result:
    """An array to allocate, whose rows have no gaps. Its other axes lie in memory as those of `like` do."""

    def __init__(self, shape: Shape, dtype: np.dtype, like: Array | None = None) -> None:
        order = [*range(len(shape))]
        if like is not None and like.ndim == len(shape):
            order[:-1] = buffers.order_of(like.shape[:-1], like.strides[:-1])
        self.layout, self.new = Layout.dense(shape, order), buffers.allocator(shape, dtype, order)


class _Attention:
    """What both directions know. A plan keeps no operand alive."""

    def __init__(
        self, q: Array, k: Array, v: Array, mask: Array | None, drops: bool, **settings: Any
    ) -> None:
        self.batch = np.broadcast_shapes(q.shape[:-2], k.shape[:-2], v.shape[:-2])
        self.sizes = q.shape[-2], k.shape[-2], q.shape[-1], v.shape[-1]
        self.dtype, self.heads = q.dtype, math.prod(self.batch)
        self.variant = Variant(q.dtype.name, None if mask is None else mask.dtype.name, drops)
        self.scale, self.causal = routines.as_word(settings["scale"]), int(settings["causal"])
        scores = (*self.batch, *self.sizes[:2])
        self.inputs = (
            *map(layout_of, (q, k, v)),
            None if mask is None else layout_of(np.broadcast_to(mask, scores)),
        )
        self.column = _Result((*scores[:-1], 1), q.dtype)

        self.height = blocks.PANEL_BYTES // q.itemsize
        if not self.causal:  # even blocks, since a narrow one makes poor use of the tile
            even = ceil_div(self.sizes[0], ceil_div(self.sizes[0], self.height))
            self.height = ceil_div(even, lane_count(q.dtype)) * lane_count(q.dtype)

    def kernel(self, emit: Callable[..., Any], layouts: Head, parts: int, room: int, group: int = 1) -> Plan:
        """A function of the `Head` of arrays, the seed and `p`."""
        queries, keys, features, values = self.sizes
        items = self.heads // group * parts
        work = self.heads * max(queries, lane_count(self.dtype)) * keys * (features + values + 32)
        each = ceil_div(items, min(items, max(1, work // TASK_WORK)))
        job = Job(
            *self.sizes,
            self.scale,
            self.causal,
            self.height,
            group,
            parts,
            items,
            each,
            room,
            len(self.batch),
        )
        words = [*job, *routines.addresses(self.dtype, self.variant.mask == BOOL.name)]
        for axis in -2, -1:
            words += [x.steps[axis] if x else 0 for x in layouts]
        steps = [batch_steps(x, self.batch) if x else [0] * len(self.batch) for x in layouts]
        for dim in reversed(range(len(self.batch))):
            words += self.batch[dim], *[x[dim] for x in steps]
        launch = Launch(address_of(emit, self.variant), ceil_div(items, each), words)
        on_threads = functools.cache(lambda threads: replayable([launch._replace(most_threads=threads)]))

        def run(arrays: Head, seed: Array | None, p: Array | None) -> None:
            threads = min(get_num_threads(), launch.tasks)
            on_threads(threads)(
                *arrays, seed, p, buffers.empty(max(threads * room, buffers.POOLED_BYTES), np.uint8)
            )

        return run

    def goes_by_rows(self) -> bool:
        """Whether the queries are too few for blocks."""
        lanes = lane_count(self.dtype)
        are_vectors = all(x.steps[-1] == 1 and x.shape[-1] % lanes == 0 for x in self.inputs[1:3])
        return are_vectors and self.sizes[0] <= max(1, lanes // _LANES_FOR_A_ROW)

    def forward(self, q: Array, by_rows: bool) -> Plan:
        """The plan of the result and its by-products."""
        queries, keys, features, values = self.sizes
        out = _Result((*self.batch, queries, values), self.dtype, q)
        results = out, self.column, self.column, _Result(self.column.layout.shape, BOOL)
        layouts = Head(*self.inputs, *[x.layout for x in results])
        if by_rows:
            run = self.kernel(
                rows.emit_attention_rows, layouts, queries, rows.room(keys, features, values, q.dtype)
            )
        else:
            parts = ceil_div(queries, self.height)
            run = self.kernel(blocks.emit_attention, layouts, parts, blocks.room(features, values))

        def attend(
            q: Array, k: Array, v: Array, bias: Any, sees: Any, seed: Any, p: Any
        ) -> tuple[Array, ...]:
            made = [x.new() for x in results]
            run(Head(q, k, v, sees if bias is None else bias, *made), seed, p)
            return tuple(made)

        return attend


def _attention_of(q: Array, k: Array, v: Array, bias: Any, sees: Any, seed: Any, **settings: Any) -> Any:
    floats = [x for x in (q, k, v, bias) if x is not None]
    if q.dtype not in (FLOAT32, FLOAT64) or not all(
        x.dtype == q.dtype and x.flags.aligned and x.size for x in floats
    ):
        return None
    return _Attention(q, k, v, sees if bias is None else bias, seed is not None, **settings)


def plan_attention(
    q: Array, k: Array, v: Array, bias: Any, sees: Any, seed: Any, p: Any, **settings: Any
) -> Any:
    """The plan of `ops.attention`."""
    attention = _attention_of(q, k, v, bias, sees, seed, **settings)
    return attention and attention.forward(q, attention.goes_by_rows())


@Dispatcher
def _sum_of_parts(x: Array, *, parts: int) -> Array:
    return np.add.reduce(x.reshape(*x.shape[:-2], parts, -1, x.shape[-1]), -3)


def plan_attention_grad(grad: Array, wanted: tuple[bool, ...], *saved: Any) -> Plan | None:
    """The plan of its gradients. The engine sums those of the inputs that broadcast."""
    q, k, v, bias, sees, seed, _, out, peak, share, scale, causal = saved
    attention = _attention_of(q, k, v, bias, sees, seed, scale=scale, causal=causal)
    if not (attention and grad.dtype == q.dtype and grad.flags.aligned):
        return None
    # A row's scores are summed in another order. If they are large, its peak would not be a block's.
    again = attention.forward(q, by_rows=False) if attention.goes_by_rows() else None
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
    scores = Layout.dense((*batch, queries, keys), range(len(batch) + 2))
    given = [*map(layout_of, (out, peak, share)), None, layout_of(grad)]
    layouts = Head(*attention.inputs, *given, *[x.layout for x in results], scores)
    room = blocks.room(features, values)
    run = attention.kernel(blocks.emit_attention_grad, layouts, parts, room, group)

    def differentiate(grad: Array, _: Any, *saved: Any) -> list[Array | None]:
        q, k, v, bias, sees, seed, p, out, peak, share = saved[:10]
        peak, share = again(*saved[:7])[1:3] if again else (peak, share)
        to_q, *others = [x.new() for x in results]
        to_bias = buffers.zeros(scores.shape, q.dtype) if wanted[3] else None
        run(
            Head(
                q, k, v, sees if bias is None else bias, out, peak, share, None, grad, to_q, *others, to_bias
            ),
            seed,
            p,
        )
        others = [_sum_of_parts(x, parts=parts) if parts > 1 else x for x in others]
        return [to_q, *others, to_bias, None, None, None]

    return differentiate
