"""The plans themselves: what they choose, how evenly they share the work, and how much memory they take."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograd.kernels.conv import dispatch as conv
from autograd.kernels.conv.direct import Problem
from autograd.kernels.conv.winograd.plans import Winograd
from autograd.kernels.gemm import products
from autograd.kernels.gemm.blocking import Cut, part
from autograd.kernels.geometry import ConvGeometry
from autograd.kernels.runtime.addressing import Layout

FLOAT = np.dtype(np.float32)


def parts(cut):
    return [part.py_func(cut, index) for index in range(cut.parts)]


def best_plan(algorithms, images, inputs, size, outputs, kernel, stride, threads):
    geometry = ConvGeometry((stride, stride), ((kernel // 2,) * 2,) * 2)
    y_size = geometry.output_size((size, size), (kernel, kernel))
    x, y = (
        Layout.dense(shape, (0, 2, 3, 1))
        for shape in [(images, inputs, size, size), (images, outputs, *y_size)]
    )
    w = Layout.dense((1, outputs, inputs, kernel, kernel), (0, 3, 4, 2, 1))
    problem = Problem(x, w, y, geometry, FLOAT, threads)
    return min((kind(problem) for kind in algorithms if kind.suits(problem)), key=lambda plan: plan.cycles)


def efficiency(plan, threads):
    """The mean thread's multiply-adds over the busiest one's, where each takes an even share of the tasks."""
    while hasattr(plan, "product"):
        plan = plan.product
    plan = getattr(plan, "tiles", plan)
    rows, columns, depth = ([length for _, length in parts(cut)] for cut in plan.blocking)
    pieces = np.array([math.prod(lengths) for lengths in itertools.product(depth, rows, columns)])
    tasks = pieces.reshape(getattr(plan, "tasks", len(pieces)), -1).sum(axis=1)
    shares = [
        tasks[len(tasks) * i // threads : len(tasks) * (i + 1) // threads].sum() for i in range(threads)
    ]
    return np.mean(shares) / max(shares)


@given(st.integers(1, 500), st.integers(1, 20), st.integers(1, 100))
def test_a_cut_covers_its_range_once_in_even_parts(total, unit, longest):
    cut = Cut.evenly(total, unit, longest)
    starts, lengths = np.transpose(parts(cut))
    assert list(starts) == [0, *np.cumsum(lengths)[:-1]] and lengths.sum() == total
    assert lengths.min() > 0 and lengths.max() <= cut.longest <= max(longest, unit)
    assert np.ptp(-(-lengths // unit)) <= 1


RESNET_LAYERS = [
    (3, 224, 64, 7, 2),
    (64, 56, 64, 3, 1),
    (64, 56, 128, 3, 2),
    (64, 56, 128, 1, 2),
    (128, 28, 128, 3, 1),
    (256, 14, 256, 3, 1),
    (256, 14, 512, 3, 2),
    (512, 7, 512, 3, 1),
]


@pytest.mark.parametrize("algorithms", [conv.FORWARD, conv.WEIGHT_GRAD], ids=["forward", "weight grad"])
@pytest.mark.parametrize("images", [1, 32])
@pytest.mark.parametrize("layer", RESNET_LAYERS, ids=str)
def test_convolutions_split_evenly_over_64_threads(layer, images, algorithms):
    assert efficiency(best_plan(algorithms, images, *layer, threads=64), 64) >= 0.75


@pytest.mark.parametrize(
    "rows, depth, columns", [(128, 784, 512), (1, 4096, 4096), (10, 1_000_000, 10), (9999, 64, 8)]
)
def test_matrix_products_split_evenly_over_64_threads(rows, depth, columns):
    a, b = (((n, m), (4 * m, 4), FLOAT) for n, m in [(rows, depth), (depth, columns)])
    assert efficiency(products._plan(a, b, False, 64)[1], 64) >= 0.75


@pytest.mark.parametrize("algorithms", [conv.FORWARD, conv.WEIGHT_GRAD], ids=["forward", "weight grad"])
def test_winograd_is_chosen_for_many_channels_only(algorithms):
    assert isinstance(best_plan(algorithms, 32, 64, 32, 64, 3, 1, threads=2), Winograd)
    assert not isinstance(best_plan(algorithms, 32, 1, 32, 32, 3, 1, threads=2), Winograd)


@pytest.mark.parametrize("algorithms", [conv.FORWARD, conv.WEIGHT_GRAD], ids=["forward", "weight grad"])
@pytest.mark.parametrize("images", [32, 3200])
def test_winograds_scratch_memory_does_not_grow_with_the_batch(algorithms, images):
    plan = best_plan(algorithms, images, 128, 28, 128, 3, 1, threads=2)
    assert plan.tiles.scratch_size * FLOAT.itemsize < 32 << 20
