"""The modules that only programs written for PyTorch ask for."""

import hashlib
import importlib
import os
import struct
import subprocess
import sys

import numpy as np
import pytest

import numbagrad as torch
import numbagrad.distributed as dist
import numbagrad.multiprocessing as mp
from numbagrad import nn
from tests.platforms import needs_fork


def test_lower_precision_is_float32():
    model, x = nn.DataParallel(nn.Linear(3, 1)).half(), torch.ones(2, 3, dtype=torch.bfloat16)
    with torch.autocast("cpu", dtype=torch.float16), torch.cuda.amp.autocast():
        y = model(x.half().to(torch.float16))
    assert y.dtype == torch.float32 and y.dtype not in (torch.float16, torch.bfloat16) and not y.is_xpu
    assert list(model.state_dict()) == ["module.weight", "module.bias"]
    assert (torch.finfo(torch.half).max, torch.finfo(torch.bfloat16).eps) == (65504, 2**-7)


@pytest.mark.parametrize(("device", "expected"), [("cpu", 1 - 0.5), ("cuda", -np.inf)])
def test_an_enabled_scaler_skips_a_step_that_is_not_finite(device, expected):
    p = torch.ones((), requires_grad=True)
    optimizer, scaler = torch.optim.SGD([p], 0.25), torch.amp.GradScaler(device)
    for slope in 2, np.inf:
        optimizer.zero_grad()
        scaler.scale(p * slope).backward()
        scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
    assert p.item() == expected


def test_one_rank_is_a_group_and_two_need_mpiexec():
    with pytest.raises(RuntimeError, match="mpiexec -n 2 numbagrad run"):
        dist.init_process_group("gloo", world_size=2, rank=0)
    with pytest.raises(ValueError, match="call init_process_group first"):
        dist.get_rank()
    dist.init_process_group("gloo", world_size=1, rank=0)
    try:
        x, gathered = torch.tensor([1.0, 2.0]), [torch.zeros(2)]
        for op in dist.ReduceOp:
            assert dist.all_reduce(x, op, async_op=True).wait()
        dist.all_gather(gathered, x)
        assert gathered[0].tolist() == [1, 2]
        with pytest.raises(ValueError, match="only process group"):
            dist.new_group([0, 1])
    finally:
        dist.destroy_process_group()


def fail(rank, how):
    if rank == 0:
        mp.Event().wait()  # for ever, unless it is ended
    if how == "raise":
        raise KeyError("x" * 200_000)  # more than a pipe holds
    os._exit(3)


@needs_fork
@pytest.mark.parametrize(
    ("how", "message"), [("raise", "(?s)process 1 failed.*KeyError"), ("exit", "status 3")]
)
def test_a_process_that_fails_ends_the_others(how, message):
    with pytest.raises((mp.ProcessRaisedException, mp.ProcessExitedException), match=message):
        mp.spawn(fail, (how,), nprocs=2, start_method="fork")


def descend(rank, p):
    p.grad = torch.ones_like(p)
    torch.optim.SGD([p], 0.5).step()


@needs_fork
def test_a_shared_parameter_is_trained_by_another_process():
    p = nn.Parameter(torch.arange(6.0).reshape(2, 3).T)
    assert not p.is_shared() and p.share_memory_().is_shared() and p.stride() == (1, 3)
    mp.spawn(descend, (p,), start_method="fork")
    assert (p + 0.5).tolist() == [[0, 3], [1, 4], [2, 5]]


def test_weights_that_were_fetched_are_opened_and_checked(tmp_path):
    torch.save({"w": torch.ones(2)}, tmp_path / "new")
    digest = hashlib.sha256((tmp_path / "new").read_bytes()).hexdigest()
    for name in f"net-{digest[:8]}.pth", "net-0000.pth":
        (tmp_path / name).write_bytes((tmp_path / "new").read_bytes())
    fetch = torch.utils.model_zoo.load_url
    assert fetch(f"file:///net-{digest[:8]}.pth", tmp_path, check_hash=True)["w"].tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="SHA-256"):
        fetch("file:///net-0000.pth", tmp_path, check_hash=True)


def test_small_helpers():
    with torch.random.fork_rng():
        first = torch.rand(3)
    torch.testing.assert_close({"a": [torch.rand(3)]}, {"a": [first]})
    for other in first + 1e-3, first.double(), first[:1]:
        with pytest.raises(AssertionError):
            torch.testing.assert_close(first, other)
    with torch.profiler.profile(record_shapes=True) as profile, torch.profiler.record_function("x"):
        torch.jit.script(torch.tanh)(first)
    assert "tanh" in profile.key_averages().table(sort_by="cpu_time_total", row_limit=5)


def test_checkpoint_sequential_gives_the_plain_gradient():
    model = nn.Sequential(*[nn.Sequential(nn.Linear(3, 3), nn.Tanh()) for _ in range(7)])
    x = torch.randn(2, 3, requires_grad=True)
    y = torch.utils.checkpoint.checkpoint_sequential(model, 3, x, use_reentrant=False)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x), torch.autograd.grad(model(x).sum(), x))


def test_tensorboard_files_hold_what_was_written(tmp_path):
    # In a process of its own, since tensorboardX imports PyTorch where that is installed.
    script = f"""
import sys
sys.modules["torch"] = None
import numbagrad as torch
from numbagrad.utils.tensorboard import SummaryWriter
x = torch.linspace(0, 1, 48, requires_grad=True)
with SummaryWriter({str(tmp_path)!r}) as writer:
    writer.add_scalar("loss", x.max() * 2, torch.tensor(3))
    writer.add_scalar("one", x[:1], global_step=4)
    writer.add_histogram("values", x, 5)
    writer.add_images("pictures", x.reshape(1, 3, 4, 4) > 0.5, 6)
    writer.add_scalars("both", {{"a": x[1]}}, 7)
    writer.add_hparams({{"lr": 0.1, "none": None}}, {{"score": x[2]}}, run_name="h")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    content, records = next(tmp_path.glob("events*")).read_bytes(), []
    while content:  # each record is a length, a checksum, the message and another checksum
        (length,) = struct.unpack("<Q", content[:8])
        records.append(content[12 : 12 + length])
        content = content[16 + length :]
    for record, tag in zip(records[1:], [b"loss", b"one", b"values", b"pictures"], strict=True):
        assert tag in record
    assert struct.pack("<f", 2) in records[1] and b"\x89PNG" in records[4]
    assert {path.name for path in tmp_path.iterdir() if path.is_dir()} == {"both", "h"}


def test_a_missing_writer_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    monkeypatch.delitem(sys.modules, "numbagrad.utils.tensorboard", raising=False)
    with pytest.raises(ImportError, match=r"pip install 'numbagrad\[tensorboard\]'"):
        importlib.import_module("numbagrad.utils.tensorboard")


@pytest.mark.parametrize("imports", ["import einops, autograd as ag", "import autograd as ag, einops"])
def test_einops_works_whichever_is_imported_first(imports):
    script = f"""
{imports}
import numpy as np
array = np.arange(24.0).reshape(2, 3, 4)
x = ag.tensor(array, requires_grad=True)
for call in [
    lambda x: einops.rearrange([x, x], "n a b (c d) -> (d a) n c b", d=2),
    lambda x: einops.reduce(x, "a b c -> c a", "mean") + einops.reduce(x, "a b c -> c a", "max"),
    lambda x: einops.repeat(x, "a b c -> a (2 b) c 3"),
    lambda x: einops.einsum(x, x, "a b c, a d c -> b d"),
    lambda x: einops.unpack(*einops.pack([x, x[:, 0]], "a * c"), "a * c")[1],
]:
    assert call(x).tolist() == call(array).tolist() and call(x).requires_grad
"""
    subprocess.run([sys.executable, "-c", script], check=True)
