import copy
import gc
import inspect
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

import autograd as ag
import nn
import nn.functional as F
from autograd.core import array_of
from autograd.viz.recording.graph import Graph
from tests.test_autograd.test_viz.reading import Tower, recorded_step


def test_changes_no_result():
    model = nn.Sequential(
        nn.Conv2d(1, 4, 3),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.Flatten(),
        nn.Dropout(),
        nn.Linear(64, 4),
    )
    twin, x = copy.deepcopy(model), ag.randn(8, 1, 6, 6)
    ag.manual_seed(1)
    recorded = recorded_step(model, x)
    ag.manual_seed(1)
    plain = F.cross_entropy(twin(x), ag.arange(8) % 4)
    plain.backward()
    assert recorded.item() == plain.item()
    for a, b in zip(model.parameters(), twin.parameters(), strict=True):
        assert ag.equal(a.grad, b.grad)


def test_keeps_no_large_array_and_makes_no_cycle():
    w = ag.randn(100, 100, requires_grad=True)
    gc.disable()
    try:
        with ag.record():
            h = (w * 2).tanh()
            cut = h.detach() * 3
            loss = (h * cut).sum()
            arrays = [weakref.ref(array_of(h)), weakref.ref(array_of(cut))]
            del h, cut
            loss.backward()
            assert [array() for array in arrays] == [None, None]
            node = weakref.ref(loss.grad_fn)
            del loss
            assert node() is None
    finally:
        gc.enable()


def test_nothing_stays_on_a_parameter():
    model, x = Tower(2), ag.randn(4, 6)
    for _ in range(3):
        recorded_step(model, x)
    with ag.record():
        model(x)
    assert all(not p._node.listeners for p in model.parameters())


def test_an_old_graph_keeps_the_numbers_of_its_own_step():
    w = ag.tensor([1.0, 2.0], requires_grad=True)
    losses = []
    with ag.record():
        for _ in range(2):
            losses.append((w * w).sum())
            losses[-1].backward()
            with ag.no_grad():
                w += 1
    (first,), (second,) = (Graph(loss).leaves for loss in losses)
    assert (first.value.elements.tolist(), first.grad.elements.tolist()) == ([1, 2], [2, 4])
    assert (second.value.elements.tolist(), second.grad.elements.tolist()) == ([2, 3], [4, 6])


def test_source_lines_names_and_module_paths():
    model, x = Tower(1), ag.randn(4, 6)
    with ag.record():
        logits = model(x)
        line = inspect.currentframe().f_lineno + 1
        loss = logits.exp().sum()
    graph = Graph(loss, model)
    assert (str(graph.root.record.site), graph.root.record.site.text) == (
        f"test_recorder.py:{line}",
        "loss = logits.exp().sum()",
    )
    assert [vertex.name for vertex in graph.ops[-3:]] == ["logits", "exp", "loss"]
    paths = ["stem", "blocks.0.first", "blocks.0", "blocks.0.second", "blocks.0", "head", "", ""]
    assert [graph.path_at(vertex.record.calls) for vertex in graph.ops] == paths


def test_other_threads_are_not_recorded():
    w, results = ag.ones(2, requires_grad=True), []
    with ag.record():
        thread = threading.Thread(target=lambda: results.append(w * 2))
        thread.start()
        thread.join()
    assert not results[0].grad_fn.listeners


def test_writes_views_and_several_outputs():
    class Both(ag.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2, x * 3

        @staticmethod
        def backward(ctx, first, second):
            return 2 * first + 3 * second

    w = ag.randn(3, 3, requires_grad=True)
    with ag.record():
        h = w.clone()
        h[0] = 0
        h[1:].mul_(2)
        first, second = Both.apply(h @ h.T)
        loss = h[2, 1] + (first * second).sum() + h.max(0).values.sum()
    (expected,) = ag.grad(loss, w, retain_graph=True)
    loss.backward()
    np.testing.assert_allclose(Graph(loss).leaves[0].grad.elements, expected.numpy())
    assert "grad" in ag.draw(loss).html


def test_works_around_transforms_checkpoints_and_functions():
    class Cube(ag.Function):
        calls = 0

        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            Cube.calls += 1
            return 3 * ctx.saved_tensors[0] ** 2 * grad

    w = ag.tensor([1.0, 2.0], requires_grad=True)
    with ag.record():
        slopes = ag.vmap(ag.func.grad(ag.sin))(w)
        loss = (Cube.apply(w) + ag.checkpoint(ag.exp, w) + slopes).sum()
        loss.backward()
    x = np.array([1.0, 2.0])
    np.testing.assert_allclose(
        Graph(loss).leaves[0].grad.elements, 3 * x**2 + np.exp(x) - np.sin(x), rtol=1e-6
    )
    assert ag.draw(loss).html and Cube.calls == 1


def test_importing_loads_nothing_heavy():
    heavy = "{'graphviz', 'pygraphviz', 'matplotlib', 'numba', 'nn'}"
    program = f"import sys, autograd.viz; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"


def test_only_a_tensor_or_a_value_has_a_graph():
    with pytest.raises(TypeError, match="not float"):
        ag.draw(1.0)
    with pytest.raises(TypeError, match="nn.Module, not str"):
        ag.diagnose(ag.Value(1), "model")


def test_diagnose_leaves_no_cycle_that_holds_saved_arrays():
    def look(references):
        with ag.record():
            hidden = ag.randn(100, requires_grad=True).exp()
            references.append(weakref.ref(hidden._data))
            ag.diagnose(hidden.sum())

    references = []
    gc.disable()
    try:
        look(references)
        assert references[0]() is None
    finally:
        gc.enable()
