"""nn.parallel in a single process. tests/system/test_mpi.py runs it under mpiexec."""

import subprocess
import sys

import numpy as np
import pytest

import autograd as ag
import nn
from autograd.core import array_of
from nn import parallel
from nn.parallel.averaging import fill_buckets


def test_alone_nothing_changes_and_mpi_is_not_imported():
    script = """
import sys, autograd as ag, nn
from nn import parallel
replica = parallel.DistributedDataParallel(nn.Linear(1, 1))
with replica.no_sync():
    parallel.global_mean(replica(ag.full((1, 1), 3.0)).sum(), 1).backward()
parallel.barrier()
print(parallel.rank(), parallel.world_size(), parallel.all_sum(2), parallel.share_of([1, 2]), end=" ")
print(parallel.on_rank_zero(list), replica.module.weight.grad.item(), end=" ")
print(list(replica.state_dict()), "mpi4py" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed == "0 1 2 [1, 2] [] 3.0 ['module.weight', 'module.bias'] False\n"


def test_converting_keeps_the_parameters_the_keys_and_the_result():
    model = nn.Sequential(nn.BatchNorm1d(2), nn.LayerNorm(2), nn.Sequential(nn.BatchNorm1d(2, affine=False)))
    x = ag.tensor([[1.0, 2.0], [3.0, 7.0], [4.0, 0.0]])
    before = [id(p) for p in model.parameters()], list(model.state_dict()), model(x).tolist()
    converted = nn.SyncBatchNorm.convert_sync_batchnorm(model)
    assert sum(isinstance(layer, nn.SyncBatchNorm) for layer in converted.modules()) == 2
    assert (
        [id(p) for p in converted.parameters()],
        list(converted.state_dict()),
        converted(x).tolist(),
    ) == before


def test_buckets_carry_gradients_of_any_layout_and_dtype():
    rng = np.random.default_rng(0)
    ps = [ag.zeros(2, 3, 4, dtype=dtype, requires_grad=True) for dtype in (ag.float64, *[ag.float32] * 3)]
    gradients = [rng.normal(size=(4, 3, 2)).astype(p.dtype).T for p in ps[:3]]
    for p, gradient in zip(ps, gradients, strict=False):
        p.grad = ag.from_numpy(gradient.copy("K"))
    buckets = fill_buckets(ps, [(1, 2, 0)] * 4, most_bytes=200)
    assert [len(bucket.members) for bucket in buckets] == [2, 1, 1]
    for bucket in buckets:
        bucket.unpack(bucket.pack(0.5))
    for p, gradient in zip(ps, gradients, strict=False):
        np.testing.assert_array_equal(array_of(p.grad), gradient / 2)
    assert ps[3].grad is None


def test_a_device_is_an_error():
    with pytest.raises(ValueError, match="CPU"):
        parallel.DistributedDataParallel(nn.Linear(1, 1), device_ids=[0])


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), "soon", None])
def test_a_timeout_must_be_above_zero(seconds):
    with pytest.raises(ValueError, match="seconds above 0"):
        parallel.set_timeout(seconds)
