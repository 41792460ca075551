"""Sampling, filtering and aligning agree with PyTorch on random geometries."""

import operator

import numpy as np
import pytest
import torch

import numbagrad
from tests.test_autograd.table.row import S, T
from tests.test_autograd.table.running import Run, assert_close

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def assert_agrees(function, sample):
    ours, theirs = (
        Run(
            library,
            None,
            sample,
            function=lambda *args, F=library.nn.functional, **options: function(F, *args, **options),
        )
        for library in (numbagrad, torch)
    )
    assert_close(ours.outputs, theirs.outputs, 1e-8)
    # Where a factor changes no size, PyTorch filters in one direction only, so its gradient is wrong.
    old, new = ours.inputs[0].shape[2:], ours.outputs[0].shape[2:]
    if "antialias" not in sample.kwargs or not any(map(operator.eq, old, new)):
        assert_close(ours.gradients(), theirs.gradients(), 1e-8)


@pytest.mark.parametrize("seed", range(40))
def test_interpolate(seed):
    rng = np.random.default_rng(seed)
    mode, antialias = [("bicubic", False), ("bicubic", True), ("bilinear", True)][seed % 3]
    size = (
        {"size": rng.integers(2, 14, 2).tolist()}
        if seed % 2
        else {"scale_factor": rng.uniform(0.5, 1.6, 2).tolist()}
    )
    sample = S(
        T(2, 3, *rng.integers(4, 14, 2)), mode=mode, antialias=antialias, align_corners=seed % 5 == 0, **size
    )
    assert_agrees(lambda F, x, **options: F.interpolate(x, **options), sample)


@pytest.mark.parametrize(
    ("padding", "align_corners"), [("zeros", True), ("border", True), ("reflection", False)]
)
@pytest.mark.parametrize(
    ("mode", "sizes"),
    [("bilinear", (1, 5)), ("nearest", (4, 3)), ("bicubic", (1, 5)), ("bilinear", (3, 2, 4))],
)
@pytest.mark.parametrize("channels", [3, 21])
def test_grid_sample(channels, mode, sizes, padding, align_corners):
    grid = T(2, *[7] * len(sizes), len(sizes), low=-4, high=4)
    assert_agrees(
        lambda F, *args: F.grid_sample(*args), S(T(2, channels, *sizes), grid, mode, padding, align_corners)
    )


@pytest.mark.parametrize(("mode", "antialias"), [("bicubic", False), ("bicubic", True), ("bilinear", True)])
def test_a_factor_that_changes_no_size(mode, antialias):
    sample = S(T(1, 2, 5, 4), None, 1.1, mode, antialias=antialias)
    assert_agrees(lambda F, *args, **options: F.interpolate(*args, **options), sample)


@pytest.mark.parametrize("seed", range(5))
def test_ctc_loss(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, 22, 9)
    sample = S(
        T(70, 9, 4, low=-30, high=30), rng.integers(1, 4, (9, 21)), rng.integers(2 * lengths + 1, 71), lengths
    )
    assert_agrees(lambda F, x, *args: F.ctc_loss(x.log_softmax(2), *args, reduction="none"), sample)


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("fixed", [None, 0, 1])
def test_grid_sample_of_many_points(mode, fixed):
    def sample(F, *args):
        return F.grid_sample(*[x.detach() if i == fixed else x for i, x in enumerate(args)], mode) + 0 * sum(
            x.sum() for x in args
        )

    assert_agrees(sample, S(T(3, 2, 19, 23), T(3, 41, 37, 2, low=-1.2, high=1.2)))


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("rows", [15, 16, 53])
def test_pdist(rows, p):
    assert_agrees(lambda F, x: F.pdist(x, p), S(T(rows, 21)))


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("shape", [(300, 500), (6, 900, 5, 6)])
@pytest.mark.parametrize("weighted", [False, True])
def test_nll_loss_of_many_classes(weighted, shape, reduction):
    rng = np.random.default_rng(0)
    target = rng.integers(shape[1], size=(shape[0], *shape[2:]))
    target[::3] = -100
    weight = rng.random(shape[1]) if weighted else None
    assert_agrees(lambda F, *args: F.nll_loss(*args, reduction=reduction), S(T(*shape), target, weight))
