"""What ranks do together. Every rank must make the same calls in the same order."""

import pickle
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from autograd import Tensor
from autograd.core import Kind, Op, array_of
from autograd.kernels.runtime.taping import refuse
from nn.parallel.job import current_job

_T = TypeVar("_T")


def rank() -> int:
    """The number of this process in the job, from 0."""
    job = current_job()
    return job.rank if job else 0


def world_size() -> int:
    """The number of processes in the job: 1 without `mpiexec`."""
    job = current_job()
    return job.size if job else 1


def _sum_over_ranks(x: np.ndarray) -> np.ndarray:
    total = np.array(x, np.int64 if x.dtype == bool else None, order="C")
    if job := current_job():
        job.wait(job.start_sum(total))
    return total


# Every rank's result depends on every rank's input, so the gradients are summed in the same way.
_all_sum: Op = Op("all_sum", _sum_over_ranks, lambda grad: _all_sum(grad), kind=Kind.LINEAR)


def all_sum(x: Any) -> Any:
    """The sum over all ranks of a number, an array or a tensor. A tensor's is differentiable."""
    if current_job():  # a replay might run the op twice, or not at all
        refuse("it talks to other ranks")
    if isinstance(x, (Tensor, np.ndarray)):
        return _all_sum(x)
    total = _sum_over_ranks(np.asarray(float(x)))  # in one dtype, though one rank has 0 and another 0.5
    return int(total) if isinstance(x, (int, np.integer)) and total % 1 == 0 else float(total)


def broadcast(obj: Any, root: int = 0) -> Any:
    """The object that rank `root` passed. It travels as a pickle."""
    if not 0 <= root < world_size():
        raise ValueError(f"broadcast: there is no rank {root} among {world_size()}")
    job = current_job()
    if job is None:
        return obj
    content = np.frombuffer(bytearray(pickle.dumps(obj) if job.rank == root else b""), np.uint8)
    length = np.array(len(content), np.int64)
    job.wait(job.start_broadcast(length, root))
    if job.rank != root:
        content = np.empty(length, np.uint8)
    job.wait(job.start_broadcast(content, root))
    return obj if job.rank == root else pickle.loads(content.data)


def all_gather(obj: _T) -> list[_T]:
    """The objects that the ranks passed, in their order. They travel as pickles."""
    job = current_job()
    if job is None:
        return [obj]
    mine = np.frombuffer(pickle.dumps(obj), np.uint8)
    lengths = _sum_over_ranks((np.arange(job.size) == job.rank) * len(mine))
    everyone = np.empty(lengths.sum(), np.uint8)
    job.wait(job.start_gather(mine, everyone, lengths.tolist()))
    return [pickle.loads(content.data) for content in np.split(everyone, lengths.cumsum()[:-1])]


def barrier() -> None:
    """Wait until every rank has come here."""
    all_sum(0)


def on_rank_zero(function: Callable[[], _T]) -> _T:
    """Call `function` on rank 0 alone. Every rank returns its result, or raises its exception."""
    if rank() != 0:
        result, error = broadcast(None)
        if error is not None:
            raise error
        return result
    try:
        outcome = function()
    except Exception as error:
        broadcast((None, error))
        raise
    return broadcast((outcome, None))[0]


def share_of(batch: Any) -> Any:
    """This rank's slice of a global batch. Shares differ by one example at most, and may be empty."""
    size, extra = divmod(len(batch), world_size())
    start, end = (i * size + min(i, extra) for i in (rank(), rank() + 1))
    return batch[start:end]


_reweigh = Op(
    "global_mean", lambda x, *, value, weight: np.asarray(value, x.dtype), lambda grad, weight: grad * weight
)


def global_mean(mean: Tensor, count: float) -> Tensor:
    """The mean over the global batch, from each rank's `mean` over its `count` examples, which may be none.

    Its backward pass weights each rank by its count, so that the average of the ranks' gradients, which
    `DistributedDataParallel` takes, is the gradient of that mean.
    """
    if world_size() == 1:
        return mean
    total, examples = all_sum(
        np.array([count * array_of(mean).item() if count else 0, count], np.float64)
    ).tolist()
    if not examples:
        return _reweigh(mean, value=np.full(mean.shape, np.nan), weight=0.0)
    return _reweigh(mean, value=np.full(mean.shape, total / examples), weight=count * world_size() / examples)
