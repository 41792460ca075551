"""Optimizers and schedulers follow PyTorch's step for step, and their files open on both sides."""

import inspect

import numpy as np
import pytest
import safetensors.torch
import torch

import autograd as ag
import optim
from tests.test_optim.cases import OPTIMIZERS, SCHEDULERS, STEPS

LIBRARIES = (ag, optim), (torch, torch.optim)


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float64, 1e-7)])
def test_optimizers(name, options, dtype, tolerance):
    runs = []
    for library, optimizers in LIBRARIES:
        rng, trace = np.random.default_rng(0), []
        shapes = (3, 4), (), (130, 131), (5,)
        ps = [library.tensor(np.array(rng.normal(size=s), dtype), requires_grad=True) for s in shapes]
        optimizer = getattr(optimizers, name)([{"params": ps[:2]}, {"params": ps[2:], "lr": 0.02}], **options)
        for step in range(12):
            for i, p in enumerate(ps):
                gradient = np.array(rng.normal(size=tuple(p.shape)) + 3 * rng.choice([-1, 1]), dtype)
                p.grad = None if (step + i) % 5 == 0 else library.tensor(gradient)
            optimizer.step()
            trace += [p.detach().numpy().copy() for p in ps]
        states = optimizer.state_dict()["state"]
        runs.append(
            (trace, {(i, key): np.asarray(v) for i, state in states.items() for key, v in state.items()})
        )
    (ours, our_state), (theirs, their_state) = runs
    assert our_state.keys() == their_state.keys()
    for a, b in [*zip(ours, theirs, strict=True), *((our_state[key], their_state[key]) for key in our_state)]:
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("line_search_fn", [None, "strong_wolfe"])
@pytest.mark.parametrize(
    "options", [{}, {"lr": 0.1, "history_size": 2}, {"lr": 0.001, "max_eval": 9}, {"lr": 1.5, "max_iter": 4}]
)
@pytest.mark.parametrize(("seed", "bound"), [(0, 1e9), (1, 1e9), (2, 1e9), (3, 1.5)])
def test_lbfgs(options, line_search_fn, seed, bound):
    runs = []
    for library, optimizers in LIBRARIES:
        x = library.tensor(np.random.default_rng(seed).normal(size=6), requires_grad=True)
        optimizer = optimizers.LBFGS([x], **{"max_iter": 6} | options, line_search_fn=line_search_fn)
        runs.append([])

        def closure(x=x, optimizer=optimizer):
            x.data.clamp_(-bound, bound)
            optimizer.zero_grad()
            loss = ((1 - x) ** 2).sum() + 10 * ((x[1:] - x[:-1] ** 2) ** 2).sum()
            loss.backward()
            runs[-1].append(x.tolist())
            return loss

        for _ in range(3):
            optimizer.step(closure)
    np.testing.assert_allclose(*runs, rtol=1e-6, atol=1e-6)


def two_groups(library, optimizers, name="SGD"):
    groups = [{"params": [library.zeros(1, requires_grad=True)], "lr": lr} for lr in (1.0, 0.1)]
    return getattr(optimizers, name)(groups)


@pytest.mark.parametrize("optimizer_name", ["SGD", "Adam"])
@pytest.mark.parametrize("names", [*([name] for name in SCHEDULERS), ["linear", "step", "cosine"]], ids=str)
def test_schedulers(names, optimizer_name):
    runs = []
    for library, optimizers in LIBRARIES:
        optimizer, trace = two_groups(library, optimizers, optimizer_name), []
        schedulers = [SCHEDULERS[name](optimizers.lr_scheduler, optimizer) for name in names]
        for _ in range(STEPS):
            trace += [
                (g["lr"], g["betas"][0] if "betas" in g else g["momentum"]) for g in optimizer.param_groups
            ]
            optimizer.step()
            for scheduler in schedulers:
                scheduler.step()
        runs.append(trace)
    np.testing.assert_allclose(*runs, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize("threshold_mode", ["rel", "abs"])
def test_plateau(mode, threshold_mode):
    measures, runs = 5 + np.random.default_rng(1).normal(scale=0.2, size=60).cumsum(), []
    for library, optimizers in LIBRARIES:
        scheduler = optimizers.lr_scheduler.ReduceLROnPlateau(
            two_groups(library, optimizers), mode, 0.5, 2, 0.05, threshold_mode, 1, [0.0, 0.02], 0.004
        )
        runs.append([scheduler.step(measure) or scheduler.get_last_lr() for measure in measures])
    assert runs[0] == runs[1] and runs[0][-1][0] < 1


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(getattr(optim, name), getattr(torch.optim, name)) for name in optim.__all__ if name != "lr_scheduler"]
    + [
        (c, getattr(torch.optim.lr_scheduler, name))
        for name, c in vars(optim.lr_scheduler).items()
        if "LR" in name
    ],
)
def test_arguments_have_pytorchs_names_order_and_defaults(ours, theirs):
    hints = {"hints", "foreach", "fused", "capturable", "differentiable"}
    mine, peers = (
        [(p.name, p.default) for p in inspect.signature(c).parameters.values() if p.name not in hints]
        for c in (ours, theirs)
    )
    assert mine == peers


def test_files_open_on_both_sides(tmp_path):
    weight = torch.arange(6.0).reshape(2, 3)
    ag.save({"fc.weight": ag.tensor(weight.numpy()).T, "count": ag.tensor(3)}, tmp_path / "ours")
    loaded = safetensors.torch.load_file(tmp_path / "ours")
    assert loaded.keys() == {"fc.weight", "count"} and torch.equal(loaded["fc.weight"], weight.T)

    dtypes = torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2
    safetensors.torch.save_file({str(dtype): weight.to(dtype) for dtype in dtypes}, tmp_path / "theirs")
    assert [(x.dtype, x.tolist()) for x in ag.load(tmp_path / "theirs").values()] == [
        (np.float32, weight.tolist())
    ] * 4
