"""Averaging gradients over the ranks while backward is still running."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd import Tensor
from autograd.core import wrap
from autograd.core.effects import Effect
from autograd.kernels.runtime import buffers
from nn.parallel.job import Job

Order = tuple[int, ...]  # of a parameter's axes in memory, as on rank 0

_pack = Effect("pack_gradient", lambda part, grad, scale: [grad * scale], writes=1)


class Bucket:
    """Parameters of one dtype whose gradients travel as one array.

    The array ends with a number for each parameter, which counts the ranks that have a gradient for it.
    """

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype, self.size = dtype, 0
        self.members: list[tuple[Tensor, Order, slice]] = []

    def add(self, p: Tensor, order: Order) -> None:
        """Make room for one more parameter, starting on a cache line."""
        self.members.append((p, order, slice(self.size, self.size + p.numel())))
        self.size += -(-p.numel() // 16) * 16

    def pack(self, scale: float) -> np.ndarray:
        """The gradients times `scale`, with zeros for those that this rank lacks."""
        array, parts = buffers.empty(self.size + len(self.members), self.dtype), []
        for i, (p, order, place) in enumerate(self.members):
            array[place.stop : place.stop + -place.stop % 16] = 0
            array[self.size + i] = p.grad is not None
            if p.grad is None:
                array[place] = 0
            else:
                parts.append((wrap(_shaped(array[place], p.shape, order)), p.grad))
        _pack.each(parts, scale)
        return array

    def unpack(self, array: np.ndarray) -> None:
        """Make the parts of `array` the gradients. A parameter that no rank used keeps None."""
        for (p, order, place), users in zip(self.members, array[self.size :], strict=True):
            if users:
                average = wrap(_shaped(array[place], p.shape, order))
                if p.grad is not None and p.grad._memory.shared and not p.grad.requires_grad:
                    p.grad.copy_(average)  # the user assigned this gradient, or holds its memory
                else:
                    p._grad = average


def _shaped(values: np.ndarray, shape: Sequence[int], order: Order) -> np.ndarray:
    return values.reshape([shape[axis] for axis in order]).transpose(
        [order.index(i) for i in range(len(order))]
    )


def fill_buckets(parameters: Sequence[Tensor], orders: Sequence[Order], most_bytes: float) -> list[Bucket]:
    """Group the parameters, last first: that is about the order in which backward finishes them."""
    buckets: list[Bucket] = []
    for p, order in zip(parameters[::-1], orders[::-1], strict=True):
        if not buckets or buckets[-1].dtype != p.dtype or buckets[-1].size * p.dtype.itemsize >= most_bytes:
            buckets.append(Bucket(p.dtype))
        buckets[-1].add(p, order)
    return buckets


class Averaging:
    """One backward pass. Buckets set off in a fixed order, on which all ranks agree, and one at a time.

    MPICH takes fresh memory for each sum under way, so several at once are three times as slow.
    """

    def __init__(self, job: Job, buckets: list[Bucket]) -> None:
        self.job, self.buckets = job, buckets
        self.awaited = [{id(p) for p, _, _ in bucket.members if p.requires_grad} for bucket in buckets]
        self.arrays: list[np.ndarray] = []  # of the buckets that have set off
        self.under_way: Any = None

    def mark_ready(self, p: Tensor, bucket: int) -> None:
        """Take note that a parameter in bucket number `bucket` has its whole gradient."""
        if bucket < len(self.arrays):
            raise RuntimeError(
                f"a parameter of shape {tuple(p.shape)} got more gradient after its bucket was sent: "
                "run a backward pass that is nested in another inside no_sync()"
            )
        self.awaited[bucket].discard(id(p))
        idle = self.under_way is None or self.under_way.Test()  # MPI works on a sum only when it is called
        if idle and not self.awaited[len(self.arrays)]:
            self._send_next()

    def complete(self) -> None:
        """Send the other buckets, among them those that waited on unused parameters, and wait for all."""
        if self.under_way is not None:
            self.job.wait(self.under_way, "gradients")
        while len(self.arrays) < len(self.buckets):
            self._send_next()
            self.job.wait(self.under_way, "gradients")

    def store(self) -> None:
        """Make the averages the gradients."""
        for bucket, array in zip(self.buckets, self.arrays, strict=True):
            bucket.unpack(array)

    def _send_next(self) -> None:
        self.arrays.append(self.buckets[len(self.arrays)].pack(1 / self.job.size))
        self.under_way = self.job.start_sum(self.arrays[-1], "gradients")
