"""Training in several processes, started by `mpiexec`. In a single process all of this changes nothing."""

from nn.layers import wrappers as data_parallel  # noqa: F401  (where PyTorch keeps it)
from nn.layers.wrappers import DataParallel
from nn.parallel.batch_norm import SyncBatchNorm
from nn.parallel.collectives import (
    all_gather,
    all_sum,
    barrier,
    broadcast,
    global_mean,
    on_rank_zero,
    rank,
    share_of,
    world_size,
)
from nn.parallel.distributed import DistributedDataParallel
from nn.parallel.job import fail, set_timeout

__all__ = [
    "DataParallel",
    "DistributedDataParallel",
    "SyncBatchNorm",
    "all_gather",
    "all_sum",
    "barrier",
    "broadcast",
    "fail",
    "global_mean",
    "on_rank_zero",
    "rank",
    "set_timeout",
    "share_of",
    "world_size",
]
