"""`torch.distributed`'s everyday calls, on `nn.parallel`. The one group is that of all ranks of `mpiexec`.

Every call has finished when it returns, with `async_op` too.
"""

from __future__ import annotations

import enum
import os
import types
from datetime import timedelta
from typing import Any

import numpy as np

import autograd as ag
from autograd import Tensor
from autograd.core import array_of
from nn import parallel

_backend: list[str] = []  # empty until `init_process_group`
group = types.SimpleNamespace(WORLD=None)


class ReduceOp(enum.Enum):
    """How the ranks' tensors are combined."""

    SUM, AVG, PRODUCT, MIN, MAX = "sum", "mean", "prod", "min", "max"


class Work:
    """What a call with `async_op=True` returns."""

    def wait(self, timeout: Any = None) -> bool:
        """True: the call has finished."""
        return True

    is_completed = wait


def is_available() -> bool:
    """True: without `mpiexec` there is one rank."""
    return True


is_gloo_available = is_mpi_available = is_available


def is_nccl_available() -> bool:
    """False."""
    return False


def is_initialized() -> bool:
    """Whether `init_process_group` has been called."""
    return bool(_backend)


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    **hints: Any,
) -> None:
    """Join the other ranks. They meet through MPI, whatever the backend and the address are."""
    wanted = int(os.environ.get("WORLD_SIZE", -1)) if world_size == -1 else world_size
    if wanted not in (-1, parallel.world_size()):
        raise RuntimeError(
            f"init_process_group wants {wanted} ranks, and MPI has {parallel.world_size()}: "
            f"start the program with mpiexec -n {wanted} numbagrad run SCRIPT"
        )
    if rank not in (-1, parallel.rank()):
        raise RuntimeError(f"init_process_group was told rank {rank}, and this is rank {parallel.rank()}")
    if timeout is not None:
        parallel.set_timeout(timeout.total_seconds())
    _backend[:] = [backend or "gloo"]


def destroy_process_group(group: None = None) -> None:
    """Undo `init_process_group`."""
    _backend.clear()


def _check(group: None) -> None:
    if not _backend:
        raise ValueError("there is no process group: call init_process_group first")
    if group is not None:
        raise ValueError(f"the only process group is that of all ranks, not {group!r}")


def new_group(ranks: Any = None, *args: Any, **kwargs: Any) -> None:
    """The group of all ranks, which is None. There are no smaller ones."""
    _check(None if ranks is None or sorted(ranks) == list(range(parallel.world_size())) else ranks)


def get_backend(group: None = None) -> str:
    """The name that `init_process_group` was given."""
    _check(group)
    return _backend[0]


def get_rank(group: None = None) -> int:
    """This process's number, from 0."""
    _check(group)
    return parallel.rank()


def get_world_size(group: None = None) -> int:
    """The number of ranks."""
    _check(group)
    return parallel.world_size()


def _values(tensor: Tensor) -> np.ndarray:
    return array_of(tensor.detach())


def _store(targets: Any, arrays: Any, async_op: bool) -> Work | None:
    """Write what has arrived, outside the graph."""
    if len(targets) != len(arrays):
        raise ValueError(f"the list has {len(targets)} tensors, and there are {len(arrays)} ranks")
    for target, values in zip(targets, arrays, strict=True):
        if values.size != target.numel():
            raise ValueError(f"values of shape {values.shape} do not fit a tensor of shape {target.shape}")
        target.data.copy_(ag.as_tensor(values.reshape(target.shape)))
    return Work() if async_op else None


def _combined(tensor: Tensor, op: ReduceOp) -> np.ndarray:
    if op not in (ReduceOp.SUM, ReduceOp.AVG):
        return getattr(np, op.value)(parallel.all_gather(_values(tensor)), axis=0)
    total = np.asarray(parallel.all_sum(_values(tensor)))
    return total if op is ReduceOp.SUM else np.asarray(total / parallel.world_size())


def barrier(group: None = None, async_op: bool = False, device_ids: Any = None) -> Work | None:
    """Wait until every rank has come here."""
    _check(group)
    parallel.barrier()
    return _store([], [], async_op)


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: None = None, async_op: bool = False
) -> Work | None:
    """Replace the tensor, on every rank, by all ranks' tensors combined."""
    return reduce(tensor, get_rank(group), op, group, async_op)


def reduce(
    tensor: Tensor, dst: int, op: ReduceOp = ReduceOp.SUM, group: None = None, async_op: bool = False
) -> Work | None:
    """The same, on rank `dst` alone."""
    count = int(get_rank(group) == dst)
    return _store([tensor] * count, [_combined(tensor, op)] * count, async_op)


def broadcast(tensor: Tensor, src: int, group: None = None, async_op: bool = False) -> Work | None:
    """Replace the tensor by that of rank `src`."""
    count = int(get_rank(group) != src)
    return _store([tensor] * count, [parallel.broadcast(_values(tensor), src)] * count, async_op)


def all_gather(
    tensor_list: list[Tensor], tensor: Tensor, group: None = None, async_op: bool = False
) -> Work | None:
    """Fill the list with each rank's tensor."""
    return gather(tensor, tensor_list, get_rank(group), group, async_op)


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: None = None, async_op: bool = False
) -> Work | None:
    """Fill one tensor with the ranks' tensors, one after another."""
    _check(group)
    return _store([output_tensor], [np.stack(parallel.all_gather(_values(input_tensor)))], async_op)


def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int = 0,
    group: None = None,
    async_op: bool = False,
) -> Work | None:
    """Fill the list of rank `dst` with each rank's tensor."""
    is_mine, everyones = get_rank(group) == dst, parallel.all_gather(_values(tensor))
    return _store(gather_list or [], everyones, async_op) if is_mine else _store([], [], async_op)


def scatter(
    tensor: Tensor,
    scatter_list: list[Tensor] | None = None,
    src: int = 0,
    group: None = None,
    async_op: bool = False,
) -> Work | None:
    """Replace each rank's tensor by its item of the list of rank `src`."""
    rank, shares = get_rank(group), parallel.broadcast([*map(_values, scatter_list or [])], src)
    if len(shares) != parallel.world_size():
        raise ValueError(f"scatter has {len(shares)} tensors for {parallel.world_size()} ranks")
    return _store([tensor], [shares[rank]], async_op)


def all_gather_object(object_list: list[Any], obj: Any, group: None = None) -> None:
    """Fill the list with each rank's object."""
    _check(group)
    object_list[:] = parallel.all_gather(obj)


def broadcast_object_list(object_list: list[Any], src: int = 0, group: None = None) -> None:
    """Replace the list's items by those of rank `src`."""
    _check(group)
    object_list[:] = parallel.broadcast(list(object_list), src)
