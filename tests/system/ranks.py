"""Programs for every rank to run: `mpiexec -n N python -m tests.system.ranks NAME`."""

import copy
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import threading
import time
from unittest import mock

import numpy as np
import pytest

import autograd as ag
import nn
import nn.functional as F
import optim
from autograd.kernels.runtime.threads import usable_cores
from nn import parallel
from nn.parallel import DistributedDataParallel, job, rank, world_size
from tests.test_autograd.test_compiler.comparing import training_step


def assert_same(model, reference):
    for (name, ours), theirs in zip(model.state_dict().items(), reference.state_dict().values(), strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-9, atol=1e-11, err_msg=name)


def conv_net(seed):
    ag.manual_seed(seed)
    layers = nn.Conv2d(2, 5, 3), nn.BatchNorm2d(5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    return nn.Sequential(
        *layers, nn.Linear(20, 7), nn.BatchNorm1d(7, momentum=None), nn.Linear(7, 3)
    ).double()


def batches(*sizes):
    rng = np.random.default_rng(0)
    return [(ag.tensor(rng.normal(3, size=(n, 2, 6, 6))), ag.tensor(rng.integers(3, size=n))) for n in sizes]


def check_collectives():
    n = world_size()
    assert parallel.all_sum(rank() + 1) == n * (n + 1) // 2
    assert parallel.all_sum(0.5 if rank() else 0) == (n - 1) / 2
    assert parallel.all_sum(np.arange(4).reshape(2, 2).T).tolist() == [[0, 2 * n], [n, 3 * n]]
    assert parallel.broadcast({"from": rank()}, root=1) == {"from": 1}
    assert parallel.all_sum(np.isin(range(7), parallel.share_of(range(7)))).tolist() == [1] * 7
    assert parallel.all_gather("x" * rank()) == ["x" * i for i in range(n)]
    assert parallel.on_rank_zero(os.getpid) == parallel.broadcast(os.getpid())
    with pytest.raises(ZeroDivisionError):
        parallel.on_rank_zero(lambda: 1 / 0)
    assert ag.get_num_threads() == max(1, usable_cores() // n)


def check_training_matches_one_process():
    """From different weights on each rank, with uneven shares and, on 3 ranks, an empty one."""
    alone, model = conv_net(0), nn.SyncBatchNorm.convert_sync_batchnorm(conv_net(rank()))
    replica = DistributedDataParallel(model, bucket_cap_mb=1e-4)
    optimizers = [optim.SGD(m.parameters(), lr=0.05, momentum=0.9) for m in (alone, replica)]
    for x, y in batches(12, 12, 7, 2):
        expected, share = F.cross_entropy(alone(x), y), parallel.share_of(y)
        loss = parallel.global_mean(F.cross_entropy(replica(parallel.share_of(x)), share), len(share))
        assert loss.item() == pytest.approx(expected.item())
        for optimizer, value in zip(optimizers, (expected, loss), strict=True):
            optimizer.zero_grad()
            value.backward()
            optimizer.step()
    assert_same(model, alone)
    weights = [p.tolist() for p in model.parameters()]
    assert weights == parallel.broadcast(weights)
    if rank() == 0:  # evaluation is not collective
        np.testing.assert_allclose(replica.eval()(x).detach().numpy(), alone.eval()(x).detach().numpy())


def assert_fits_as_one_process(whole, loss):
    shares = [tuple(map(parallel.share_of, batch)) for batch in whole]
    alone, model = conv_net(0), nn.SyncBatchNorm.convert_sync_batchnorm(conv_net(0))
    optimizer, again = (optim.SGD(m.parameters(), lr=0.01, momentum=0.9) for m in (alone, model))
    with mock.patch.object(parallel.collectives, "current_job", lambda: None):
        expected = nn.training.fit(alone, optimizer, whole, loss, epochs=1, test=whole, progress=False)
    history = nn.training.fit(model, again, shares, loss, epochs=1, test=shares, progress=False)
    assert history[0] | {"seconds": 0} == pytest.approx(expected[0] | {"seconds": 0})
    assert_same(model, alone)


def check_fit_weighs_each_rank_by_the_targets_that_count():
    """Some shares are empty, some hold only ignored targets, and so does one whole batch."""
    targets = [[-100, -100, -100, 0, 1, 2, 1], [-100] * 4, [2, -100, 0, 0, -100], [1, 0]]
    whole = [(x, ag.tensor(y)) for (x, _), y in zip(batches(*map(len, targets)), targets, strict=True)]
    weighted = nn.CrossEntropyLoss(ag.tensor([1.0, 5.0, 0.5]).double())
    assert_fits_as_one_process(whole, weighted)
    assert_fits_as_one_process(whole, lambda x, y: 2 * weighted(x, y) + (x**2).mean())
    assert_fits_as_one_process(whole, nn.CrossEntropyLoss(reduction="sum"))
    assert_fits_as_one_process(whole, lambda x, y: F.mse_loss(x, 0 * x, reduction="sum") + x.tanh().sum())
    assert nn.training.confusion_matrix(conv_net(0), [] if rank() else whole).sum(1).tolist() == [4, 3, 2]


def check_each_rank_resumes_its_own_random_streams():
    class Noise:
        def __init__(self):
            self.generator = ag.Generator().manual_seed(rank())

        def __iter__(self):
            yield ag.rand(1, 1, generator=self.generator) + np.random.rand(), ag.full((1, 1), random.random())

    def weight(epochs, **options):
        for seed in ag.manual_seed, np.random.seed, random.seed:
            seed(rank())
        optimizer = optim.SGD((model := nn.Linear(1, 1)).parameters(), lr=0.1)
        nn.training.fit(model, optimizer, Noise(), F.mse_loss, epochs=epochs, progress=False, **options)
        return model.weight.item()

    with tempfile.TemporaryDirectory() as folder:
        weight(1, checkpoint=(path := parallel.broadcast(f"{folder}/checkpoint")))
        assert weight(3, checkpoint=path, resume=True) == weight(3)


def small_net(norm=nn.BatchNorm1d):
    ag.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(72, 5), norm(5), nn.Tanh(), nn.Linear(5, 3)).double()
    return model, optim.SGD(model.parameters(), lr=0.05, momentum=0.9)


def check_compiled_models_and_steps_train_as_plain_ones():
    def trained(inner=lambda x: x, outer=lambda x: x, whole=lambda x: x, norm=nn.BatchNorm1d):
        model, optimizer = small_net(norm)
        step = whole(training_step(outer(DistributedDataParallel(inner(model))), optimizer))
        with ag.profile() as profile:
            for x, y in batches(*[12] * 5):
                step(parallel.share_of(x), parallel.share_of(y))
        assert_same(model, plain.setdefault(norm, model))
        return any(event.phase == "compiled" for event in profile.events)

    plain = {}
    assert not trained() and not trained(norm=nn.SyncBatchNorm)
    assert trained(inner=ag.compile) and trained(outer=ag.compile)
    with pytest.warns(ag.CompileWarning, match="compile only the model"):
        trained(whole=ag.compile)
    with pytest.warns(ag.CompileWarning, match="SyncBatchNorm talks to other ranks"):
        trained(inner=ag.compile, norm=nn.SyncBatchNorm)


def check_fit_compiles_the_model_and_resumes_with_the_same_bits():
    def trained(epochs, **options):
        model, optimizer = small_net()
        with ag.profile() as profile:
            nn.training.fit(model, optimizer, shares, epochs=epochs, progress=False, **options)
        assert any(event.phase == "compiled" for event in profile.events) == options["compile"]
        return model

    shares = [tuple(map(parallel.share_of, batch)) for batch in batches(13, 13, 13, 13, 9)]
    assert_same(whole := trained(3, compile=True), trained(3, compile=False))
    with tempfile.TemporaryDirectory() as folder:
        trained(1, compile=True, checkpoint=(path := parallel.broadcast(f"{folder}/checkpoint")))
        resumed = trained(3, compile=True, checkpoint=path, resume=True)
    assert [p.tolist() for p in resumed.parameters()] == [p.tolist() for p in whole.parameters()]


def check_second_derivatives_of_sync_batch_norm():
    def penalty_gradient(layer, x):
        x = x.clone().requires_grad_()
        (slope,) = ag.grad(layer(x).tanh().sum(), x, create_graph=True)
        return ag.grad((slope**2).sum(), x)[0].numpy()

    ((x, _),) = batches(5)
    expected = parallel.share_of(penalty_gradient(nn.BatchNorm2d(2).double(), x))
    np.testing.assert_allclose(penalty_gradient(nn.SyncBatchNorm(2).double(), parallel.share_of(x)), expected)


def check_no_sync():
    replica = DistributedDataParallel(layer := nn.Linear(1, 1))
    for _ in range(rank() + 1):  # nothing is exchanged, so the ranks need not keep step
        with replica.no_sync():
            replica(ag.ones(1, 1)).sum().backward()
    assert layer.weight.grad.item() == rank() + 1
    replica(ag.full((1, 1), 10.0)).sum().backward()
    assert layer.weight.grad.item() == pytest.approx(10 + (world_size() + 1) / 2)


def check_unused_parameters():
    class Experts(nn.Module):
        def __init__(self):
            super().__init__()
            self.experts = [nn.Linear(1, 1), nn.Linear(1, 1).double(), nn.Linear(1, 1)]

        def forward(self, x, choice):
            return {"out": x * 2 if choice is None else self.experts[choice](x)}

    replica, x = (
        DistributedDataParallel(model := Experts(), bucket_cap_mb=0),
        ag.full((1, 1), 6.0).requires_grad_(),
    )
    for choices, expected in ([0, 1, 1], [1, world_size() - 1, 0]), ([None, 2, None], [0, 0, 1]):
        model.zero_grad()
        replica(x, choices[rank()])["out"].sum().backward()
        found = [e.weight.grad if e.weight.grad is None else e.weight.grad.item() for e in model.experts]
        assert found == [pytest.approx(6 * users / world_size()) if users else None for users in expected]


def check_unfreezing_and_buffers():
    model = nn.Sequential(nn.Linear(1, 1).requires_grad_(False), nn.BatchNorm1d(1))
    replica, x = DistributedDataParallel(model), ag.tensor([[1.0], [2.0], [4.0 + rank()]])
    for _ in range(2):
        (replica(x) ** 3).sum().backward()
        state = [t.grad.tolist() for t in model.parameters() if t.requires_grad] + model[
            1
        ].running_var.tolist()
        assert state == parallel.broadcast(state)
        model.requires_grad_()
    assert len(state) == 5
    with pytest.raises(TypeError, match="copy its .module"):
        copy.deepcopy(replica)


def check_a_slow_rank_is_waited_for():
    replica = DistributedDataParallel(layer := nn.Linear(1, 1))
    loss = replica(ag.full((1, 1), 3.0)).sum()
    for late, call in (1, loss.backward), (0, parallel.barrier):
        time.sleep(1.3 * job.PATIENCE * (rank() == late))
        call()
    assert layer.weight.grad.item() == pytest.approx(3)


def check_training_goes_on_after_a_backward_pass_that_raised():
    model = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1))
    replica, x = DistributedDataParallel(model, bucket_cap_mb=0), ag.full((1, 1), float(rank()))
    with model[0].bias.register_hook(lambda grad: 1 / 0), pytest.raises(ZeroDivisionError):
        replica(x).sum().backward()
    model.zero_grad()
    replica(x).sum().backward()
    assert model[0].weight.grad.item() == pytest.approx(model[1].weight.item() * (world_size() - 1) / 2)


def check_different_models():
    odd = rank() == world_size() - 1
    for model, complaint in [
        (nn.Linear(2, 3 + odd), r"has weight \(float32, shape \(4, 2\).* where rank 0 has weight .*\(3, 2\)"),
        (nn.Sequential(*[nn.Linear(1, 1) for _ in range(1 + odd)]), "has 1.weight"),
        (nn.Sequential(nn.Tanh() if odd else nn.ReLU()), r"has 0 \(Tanh\)"),
    ]:
        with pytest.raises(ValueError, match=f"different models: rank {world_size() - 1} {complaint}"):
            DistributedDataParallel(model)


def checks():
    for name, check in list(globals().items()):
        if name.startswith("check_"):
            check()
    print("passed")


def finalize():
    """The witness, this rank's only child, would take an `exec` or an `os._exit` for a death."""
    mpi = job.current_job().mpi
    assert os.waitpid(-1, os.WNOHANG) == (0, 0)
    mpi.Finalize()
    with pytest.raises(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)


def start_workers():
    """Processes of the user's, which hold the launcher's pipes open and must not keep the job alive."""
    multiprocessing.get_context("fork").Process(target=time.sleep, args=[600], daemon=True).start()
    os.system("sleep 600 &")


def mishap(kind):
    """Rank 1 drops out, before it has joined the job or in the middle of training."""
    if kind.startswith("early") and os.environ["PMI_RANK"] == "1":
        start_workers()
        if kind == "early kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if kind == "early hang":
            time.sleep(600)
        raise OSError("no data")
    replica = DistributedDataParallel(nn.Linear(1, 1))
    start_workers()
    parallel.set_timeout(2 if "hang" in kind else 600)
    for step in range(5):
        if (rank(), step) == (1, 2):
            {
                "raise": lambda: {}["missing"],
                "exit": lambda: sys.exit(0),
                "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
                "hang": lambda: time.sleep(600),
                "hang frozen": lambda: os.kill(os.getpid(), signal.SIGSTOP),
                "hang at the end": lambda: threading.Thread(target=time.sleep, args=[600]).start(),
                "skip": parallel.barrier,
                "fail": lambda: parallel.fail("out of tea"),
            }[kind]()
        replica(ag.ones(1, 1)).sum().backward()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
