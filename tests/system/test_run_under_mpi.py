"""A program written for `torch.distributed`, under a real mpiexec."""

import sys

from tests.system.test_mpi import mpiexec

SCRIPT = """
import os, torch, torch.distributed as dist, torch.multiprocessing as mp

def work(rank, size):
    dist.init_process_group("gloo", "env://", rank=rank, world_size=size)
    assert os.environ["RANK"] == os.environ["LOCAL_RANK"] == str(dist.get_rank())
    mine = lambda: torch.tensor([2.0 + rank, -rank])
    results = {"SUM": [5, -1], "AVG": [2.5, -0.5], "PRODUCT": [6, 0], "MIN": [2, -1], "MAX": [3, 0]}
    for op, wanted in results.items():
        dist.all_reduce(x := mine(), getattr(dist.ReduceOp, op))
        assert x.tolist() == wanted
    dist.reduce(x := mine(), 1)
    assert x.tolist() == [[2, 0], [5, -1]][rank]
    dist.broadcast(x := mine(), 1)
    assert x.tolist() == [3, -1]
    dist.all_gather(both := [torch.zeros(2), torch.zeros(2)], mine())
    dist.all_gather_into_tensor(flat := torch.zeros(4), mine())
    assert torch.cat(both).tolist() == flat.tolist() == [2, 0, 3, -1]
    dist.scatter(x, both[::-1] if rank == 0 else None)
    assert x.equal(both[1 - rank])
    dist.gather(x, both if rank == 0 else None)
    assert rank or both[0].tolist() == [3, -1]
    dist.all_gather_object(names := [None, None], str(rank))
    dist.broadcast_object_list(first := [rank], 1)
    assert (names, first) == (["0", "1"], [1])
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    model(mine()).backward()
    assert model.module.weight.grad.tolist() == [[2.5, -0.5]]
    dist.barrier()
    dist.destroy_process_group()
    print("passed")

if __name__ == "__main__":
    mp.spawn(work, (2,), nprocs=2)
"""


def test_the_everyday_calls(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    result = mpiexec(2, sys.executable, "-m", "numbagrad", "run", tmp_path / "script.py")
    assert (result.returncode, result.stdout.count("passed")) == (0, 2), result.stderr
