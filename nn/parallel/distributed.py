"""`DistributedDataParallel`: one copy of a model on each rank, kept equal by averaging the gradients."""

from __future__ import annotations

import contextlib
import functools
import itertools
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from autograd import Tensor
from autograd.core import after_backward, array_of, writable
from autograd.core.modes import is_grad_enabled, state
from autograd.core.node import ancestors
from autograd.kernels.runtime.buffers import memory_order
from nn.module import Module
from nn.parallel.averaging import Averaging, fill_buckets
from nn.parallel.collectives import all_sum, broadcast
from nn.parallel.job import Job, current_job


class DistributedDataParallel(Module):
    """Give every rank rank 0's parameters and buffers, and average the gradients during each backward pass.

    While this wrapper lives, every rank must join each backward pass through `module`, except inside
    `no_sync()`. A rank that did not use a parameter adds zeros to its average.

    Args:
        module: the model, which stays reachable as `.module`.
        broadcast_buffers: give every rank rank 0's buffers after each backward pass.
        bucket_cap_mb: gradients are sent once about this many MiB of them are ready.
        device_ids, output_device: must be None.
        find_unused_parameters, gradient_as_bucket_view, static_graph: accepted, and change nothing.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Any = None,
        output_device: Any = None,
        *,
        broadcast_buffers: bool = True,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
    ) -> None:
        super().__init__()
        if not isinstance(module, Module):
            raise TypeError(f"DistributedDataParallel wraps a Module, not a {type(module).__name__}")
        if device_ids or output_device is not None:
            raise ValueError("device_ids and output_device must be None: the only device is the CPU")
        self.module = module
        job, bucket_bytes = current_job(), (4 if bucket_cap_mb is None else bucket_cap_mb) * 2**20
        self._replica = job and _Replica(job, module, broadcast_buffers, bucket_bytes)
        if self._replica:
            weakref.finalize(self, self._replica.disconnect)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if not (self._replica and is_grad_enabled()):
            return self.module(*args, **kwargs)
        self._replica.prepare()
        output = self.module(*args, **kwargs)
        self._replica.watch(output)
        return output

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Let gradients add up on each rank alone. The next backward pass outside averages the sums."""
        with contextlib.ExitStack() as undo:
            if self._replica:
                undo.callback(setattr, self._replica, "syncing", self._replica.syncing)
                self._replica.syncing = False
            yield


class _Replica:
    """One rank's copy of the model, and the hooks that tie it to the others."""

    def __init__(self, job: Job, module: Module, broadcast_buffers: bool, bucket_bytes: float) -> None:
        self.job, self.module = job, module
        self.broadcast_buffers, self.bucket_bytes, self.syncing = broadcast_buffers, bucket_bytes, True
        self.averaging: Averaging | None = None
        self.hooks: list[Any] = []
        self.connect()

    def __reduce__(self) -> Any:
        raise TypeError("a DistributedDataParallel cannot be copied: copy its .module")

    def connect(self) -> None:
        """Agree with the other ranks on the model, and start listening to its gradients."""
        self.disconnect()
        _check_same_model(self.job, self.module)
        _copy_from_rank_zero(self.job, [*self.module.parameters(), *self.module.buffers()])
        trained = [p for p in self.module.parameters() if p.requires_grad]
        self.leaves = {p._node for p in trained}
        self.buckets = fill_buckets(
            trained, broadcast([memory_order(array_of(p)) for p in trained]), self.bucket_bytes
        )
        self.hooks = [
            p.register_post_accumulate_grad_hook(functools.partial(self._on_gradient, bucket=i))
            for i, bucket in enumerate(self.buckets)
            for p, _, _ in bucket.members
        ]

    def disconnect(self) -> None:
        """Stop listening."""
        for hook in self.hooks:
            hook.remove()

    def prepare(self) -> None:
        """Catch up with what has happened since the last pass."""
        if self.averaging and state.at_end_of_backward is None:  # that pass raised, and the caller went on
            self.averaging.complete()
            self.averaging = None
        if any(p.requires_grad and p._node not in self.leaves for p in self.module.parameters()):
            self.connect()  # a parameter was unfrozen, replaced or converted

    def watch(self, output: Any) -> None:
        """If this rank's output owes nothing to the parameters, have it join the others' averaging anyway."""
        tracked = [x for x in _tensors_in(output) if x.requires_grad and not x.is_leaf]
        trains = any(p.requires_grad for p in self.module.parameters())
        if trains and self.leaves.isdisjoint(ancestors(x._node for x in tracked)):
            for x in tracked:
                x.register_hook(lambda grad: self._begin())

    def _begin(self) -> None:
        if self.syncing and not self.averaging:
            self.averaging = Averaging(self.job, self.buckets)
            after_backward(self._finish)

    def _on_gradient(self, p: Tensor, bucket: int) -> None:
        self._begin()
        if self.syncing and self.averaging:
            self.averaging.mark_ready(p, bucket)

    def _finish(self) -> None:
        averaging, self.averaging = self.averaging, None
        if averaging:
            averaging.complete()
            averaging.store()
        if self.broadcast_buffers:
            _copy_from_rank_zero(self.job, list(self.module.buffers()))


def _tensors_in(output: Any) -> Iterator[Tensor]:
    if isinstance(output, Tensor):
        yield output
    elif isinstance(output, (list, tuple, Mapping)):
        for member in output.values() if isinstance(output, Mapping) else output:
            yield from _tensors_in(member)


def _check_same_model(job: Job, module: Module) -> None:
    """Raise on every rank if any rank's model differs from rank 0's."""
    mine = [
        f"{name} ({x.dtype}, shape {tuple(x.shape)}{', trained' * x.requires_grad})"
        for name, x in (*module.named_parameters(), *module.named_buffers())
    ] + [f"{name or 'the model'} ({type(layer).__name__})" for name, layer in module.named_modules()]
    pairs = itertools.zip_longest(broadcast(mine), mine, fillvalue="nothing")
    differences = [
        f"rank {job.rank} has {own} where rank 0 has {first}" for first, own in pairs if first != own
    ]
    differing = all_sum((np.arange(job.size) == job.rank) & bool(differences))
    if differing.any():
        raise ValueError(
            f"the ranks have different models: {broadcast(differences, int(differing.argmax()))[0]}"
        )


def _copy_from_rank_zero(job: Job, tensors: Sequence[Tensor]) -> None:
    """Give the tensors rank 0's values. One that has them is not written to, so its graphs stay valid."""
    for dtype in dict.fromkeys(x.dtype for x in tensors):
        alike = [x for x in tensors if x.dtype == dtype]
        values = np.concatenate([array_of(x) for x in alike], axis=None)
        received = values.copy()
        job.wait(job.start_broadcast(received, 0))
        ends = itertools.accumulate((x.numel() for x in alike), initial=0)
        for x, (start, end) in zip(alike, itertools.pairwise(ends), strict=True):
            if job.rank and received[start:end].tobytes() != values[start:end].tobytes():
                writable(x)[...] = received[start:end].reshape(x.shape)
