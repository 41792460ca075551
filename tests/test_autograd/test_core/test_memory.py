"""What the graph holds on to, counted in bytes and never in seconds."""

import gc
import subprocess
import sys
import tracemalloc
import weakref

import numpy as np
import pytest

import autograd as ag
import nn
import nn.functional as F
import optim
from autograd.core import array_of, indexing, picking
from tests.test_autograd.test_core.helpers import check, leaf


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def growth(step, count):
    """The bytes that each step leaves behind."""

    def in_use_after(steps):
        for _ in range(steps):
            step()
        assert gc.collect() == 0  # no cycles; it also empties the interpreter's lists of spare objects
        return tracemalloc.get_traced_memory()[0]

    step()
    gc.collect()
    tracemalloc.start()
    try:
        before = in_use_after(5)
        return (in_use_after(count) - before) / count
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("start", [lambda: leaf([1.0], ag.float64), lambda: ag.Value(1.0)])
def test_a_deep_chain_runs_backward_and_is_freed(start, no_collector):
    y = x = start()
    middle = None
    for _ in range(100_000):
        y = y + x
        middle = middle or weakref.ref(y if isinstance(y, ag.Value) else y.grad_fn)
    y.backward()
    assert float(x.grad) == 100_001
    del y
    assert middle() is None


def test_a_training_loop_stays_flat(no_collector):
    model = nn.Sequential(nn.Linear(8, 8), nn.ReLU(inplace=True), nn.Linear(8, 3))
    optimizer, x, labels = optim.Adam(model.parameters()), ag.randn(16, 8), ag.randint(3, (16,))

    def step():
        optimizer.zero_grad()
        F.cross_entropy(ag.checkpoint(model, x)[:, :3], labels).backward()
        optimizer.step()

    assert growth(step, 100) < 100  # bytes a step: less than one node


def test_a_running_total_of_losses_keeps_no_array(no_collector):
    w, total, arrays = leaf(np.ones(100)), 0, []
    for _ in range(3):
        data = leaf(np.ones(100))
        hidden = (w * data).tanh()
        loss = (hidden * hidden)[np.arange(50)].sum()
        loss.backward()
        total += loss
        arrays += [weakref.ref(array_of(x)) for x in (data, hidden, data.grad)]
    del data, hidden, loss
    assert total.grad_fn is not None
    assert [array() for array in arrays] == [None] * 9


def test_an_intermediate_that_no_rule_needs_goes_at_once():
    hidden = leaf([1.0]) * 2
    array, y = weakref.ref(array_of(hidden)), hidden * 3 + 1
    del hidden
    assert y.requires_grad
    assert array() is None


def test_loops_over_rows_make_no_whole_array_for_each_row(monkeypatch):
    whole_arrays = []
    dense, copy = indexing.Scattered.dense, picking.copy_array
    monkeypatch.setattr(indexing.Scattered, "dense", lambda s: whole_arrays.append(1) or dense(s))
    for module in "picking", "backward":
        monkeypatch.setattr(f"autograd.core.{module}.copy_array", lambda x: whole_arrays.append(1) or copy(x))
    x, out = leaf(np.ones((1000, 4))), ag.zeros(1000, 4)
    hidden = x * 2
    for i in range(1000):
        out[i] = hidden[i] * i
    out.sum().backward()
    check(x.grad, np.arange(1000)[:, None] * np.full(4, 2))
    assert len(whole_arrays) < 5


def test_scalars_and_small_tensors_load_no_heavy_library():
    program = """
import sys, autograd as ag, nn, optim
(ag.Value(2.0) * 3).tanh().backward()
x = ag.ones(2, 2, requires_grad=True)
(x @ x).relu().mean().backward()
print(*{"numba", "llvmlite", "matplotlib", "graphviz", "PIL", "mpi4py"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
