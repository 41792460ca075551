"""The policy: messages, bounds on tracing and on memory, threads, forks, interrupts, and compiled modules."""

import concurrent.futures
import copy
import datetime
import functools
import gc
import inspect
import json
import math
import multiprocessing
import pickle
import random
import signal
import sys
import time
import types
import warnings
import weakref

import numpy as np
import pytest

import autograd as ag
import nn
import numbagrad
import optim
from autograd.compiler import Compiled, compiled
from autograd.kernels.runtime.buffers import memory_in_use
from tests.platforms import needs_fork
from tests.test_autograd.test_compiler.comparing import (
    assert_same,
    batch,
    mlp,
    same_as_plain,
    snapshot,
    training_step,
)


class Double(ag.Function):
    forward = backward = staticmethod(lambda ctx, x: x * 2)


@functools.cache
def cached():
    return ag.ones(3)


log, unsteady = [], ag.compiler.disable(lambda x: x * 2)
UNCAPTURED = [
    ("calls print", lambda x: print(end="")),
    ("time.time", lambda x: time.time()),
    ("datetime.now", lambda x: datetime.datetime.now()),
    ("json.dumps", lambda x: json.dumps(x.sum().item())),
    ("is a Random", lambda x: random.random()),
    ("np.random", lambda x: np.random.rand()),
    ("cached is a", lambda x: x * cached()),
    ("opens a file", lambda x: open(__file__).close()),
    ("changes log", lambda x: log.append(x)),
    ("seeds a generator", lambda x: ag.manual_seed(0)),
    ("reads a tensor's values", lambda x: x[x > 0]),
    ("reads a tensor's values", lambda x: float(x.sum())),
    ("computes with what item", lambda x: x.sum().item() > 0 or x),
    ("computes with what item", lambda x: math.exp(x.sum().item())),
    ("shares a tensor's memory", lambda x: x.numpy()),
    ("Function Double", lambda x: Double.apply(x)),
    ("checkpoint", lambda x: ag.checkpoint(ag.exp, x)),
    ("compiler.disable", lambda x: unsteady(x)),
    ("gives a set", lambda x: {x}),
    ("changes args[0]", lambda x: setattr(x, "name", "x")),
    ("changes the hooks", lambda x: x.requires_grad_().register_hook(abs) and None),
]


@pytest.mark.parametrize(("cause", "function"), UNCAPTURED, ids=[cause for cause, _ in UNCAPTURED])
def test_one_message_names_the_line_and_fullgraph_raises_it(cause, function):
    f, strict = ag.compile(function), ag.compile(function, fullgraph=True)
    with pytest.warns(ag.CompileWarning) as caught:
        for _ in range(8):
            f(ag.ones(3))
    (warning,) = caught
    assert cause in str(warning.message)
    assert (warning.filename, warning.lineno) == (__file__, function.__code__.co_firstlineno)
    with pytest.raises(ag.CompileError, match=f"{__file__}:{warning.lineno}: "):
        for _ in range(compiled.ATTEMPTS):
            strict(ag.ones(3))


def test_the_message_names_the_line_that_needs_a_changing_number():
    @ag.compile
    def f(x, count):
        y = x * count
        return y * len(range(count))

    with pytest.warns(ag.CompileWarning, match=r"args\[1\] keeps changing") as caught:
        assert [f(ag.ones(()), i).item() for i in range(30)] == [i * i for i in range(30)]
    assert [x.lineno for x in caught] == [inspect.getsourcelines(f.__wrapped__)[1] + 3]


def test_fullgraph_lets_an_optimizer_make_its_state():
    model = mlp()
    step = ag.compile(training_step(model, optim.Adam(model.parameters())), fullgraph=True)
    for _ in range(4):
        step(*batch())
    assert step._hits == 2


@same_as_plain(warns="it changes")
def test_no_stand_in_outlives_its_trace(compile):
    history, holder = [], types.SimpleNamespace()

    @compile
    def f(x, rate):
        history.append((rate, [x.sum().item()], {"twice": (2 * rate,)}))
        holder.rate = rate
        return [(rate,)]

    for i in range(5):
        yield json.dumps([f(ag.ones(3), i / 2), history, vars(holder)])


def test_a_thousand_shapes_are_traced_only_a_few_times():
    f = ag.compile(lambda x: x + 1)
    for size in range(1000):
        assert f(ag.zeros(size)).sum() == size
    assert f._traces == 1
    with pytest.warns(ag.CompileWarning, match="pad to fewer shapes"):
        for size in [*range(1000)] * 2:
            assert f(ag.zeros(size)).sum() == size
    assert f._traces == 1
    for size in sorted([*range(500)] * 2):
        assert f(ag.zeros(size)).sum() == size
    assert f._traces <= compiled.FIRST_TRACES + 4
    assert len(f._replays) == compiled.MOST_REPLAYS


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("whole_step", [False, True])
def test_nothing_is_held_and_nothing_waits_for_the_collector(no_collector, whole_step):
    model = mlp(nn.BatchNorm1d(4))
    optimizer = optim.Adam(model.parameters())
    step = training_step(model if whole_step else ag.compile(model), optimizer)
    step = ag.compile(step) if whole_step else step
    for _ in range(4):
        x, y = batch()
        loss = step(x, y)
        held = [weakref.ref(z) for z in (x, x._data, loss, loss._data, model[0].weight.grad._data)]
        del x, y, loss
        optimizer.zero_grad()
        assert [z() for z in held] == [None] * len(held)
    held = [weakref.ref(z) for z in (model, model[0].weight, model[0].weight._data, optimizer)]
    del model, optimizer, step
    assert [z() for z in held] == [None] * len(held)


def test_threads_share_a_function_and_its_leaves():
    model, batches = mlp(), [ag.randn(4, 3) for _ in range(200)]
    f = ag.compile(lambda x: (loss := model(x).square().sum()).backward() or loss.detach())
    wanted = snapshot([[f.__wrapped__(x) for x in batches], model])
    model.zero_grad()
    with concurrent.futures.ThreadPoolExecutor(4) as pool, warnings.catch_warnings():
        warnings.simplefilter("ignore", ag.CompileWarning)
        got = list(pool.map(f, batches))
    assert_same(snapshot([got, model]), wanted)


def test_what_another_thread_does_during_a_trace_is_not_replayed():
    config, seen = types.SimpleNamespace(scale=1.0, shift=ag.zeros(3)), []

    def meddle():
        seen.append(config.scale * 2)
        config.shift = config.shift + 1

    def reference(x):  # an op's own code is not watched, so it can wait for the other thread
        if type(x) is np.ndarray:
            pool.submit(meddle).result()
        return np.array(x)

    pause = ag.core.Op("pause", reference)
    f = Compiled(lambda x: pause(x) * config.scale + config.shift, quiet=True)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        for i in range(1, 7):
            config.scale = float(i)
            assert f(ag.ones(3)).tolist() == [2 * i] * 3
    assert json.dumps(seen) == json.dumps([2.0 * i for i in range(1, 7)])


@ag.compile
def squares(x):
    return x.square().sum().item()


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_replays_and_traces():
    assert [squares(ag.ones(1 << 18)) for _ in range(2)] == [1 << 18] * 2
    sizes = [1 << 18, 3, 3, 3]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(squares, list(map(ag.ones, sizes))).get(120) == sizes


@pytest.mark.parametrize("moment", [1, 30, 300, 3000])
def test_ctrl_c_during_a_trace_leaves_nothing_behind(moment):
    model = mlp()
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    step, arrays = ag.compile(training_step(model, optimizer)), [p._data for p in model.parameters()]
    countdown, tracer = iter(range(moment, -(10**9), -1)), sys.gettrace()

    def press(frame, event, argument):
        if next(countdown) == 0:
            signal.raise_signal(signal.SIGINT)

    x, y = batch()
    with pytest.raises(KeyboardInterrupt):
        try:
            sys.settrace(press)
            step(x, y)
        finally:
            sys.settrace(tracer)
    assert (sys.getprofile(), gc.isenabled(), ag.compiler.is_compiling()) == (None, True, False)
    assert type(optimizer.param_groups[0]["lr"]) is float
    assert all(p._data is array for p, array in zip(model.parameters(), arrays, strict=True))
    twin = copy.deepcopy(model)
    plain = training_step(twin, optim.SGD(twin.parameters(), lr=0.1))
    for _ in range(4):
        assert_same(snapshot([step(x, y), model]), snapshot([plain(x, y), twin]))
    assert step._hits


def test_with_same_bits_it_does_not_matter_when_a_trace_comes():
    def bits(restarts):
        ag.manual_seed(0)
        model = mlp(nn.BatchNorm1d(4), nn.Dropout(0.1))
        optimizer = optim.Adam(model.parameters(), lr=0.1)
        scheduler, train = optim.lr_scheduler.ExponentialLR(optimizer, 0.9), training_step(model, optimizer)
        for i in range(8):
            if i in restarts:
                step = Compiled(lambda x, y: (train(x, y).item(), scheduler.step()), same_bits=True)
            yield step(*batch()), [x.tolist() for x in model.state_dict().values()], scheduler.last_epoch

    assert list(bits({0})) == list(bits({0, 3, 4, 6}))


def in_place(module):
    module.compile()
    return module


@pytest.mark.parametrize("compile", [numbagrad.compile, in_place])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_compiled_module_is_a_module_like_any_other(compile, duplicate):
    model, x = mlp(nn.BatchNorm1d(4)), ag.randn(4, 3)
    wanted = nn.Sequential(copy.deepcopy(model), nn.Linear(2, 2))
    parent = nn.Sequential(compile(model), copy.deepcopy(wanted[1]))
    for _ in range(3):
        for each in parent, wanted:
            each(x).square().sum().backward()
        assert_same(snapshot(parent), snapshot(wanted))
    assert repr(parent) == repr(wanted)
    assert isinstance(parent[0], nn.Sequential)

    twin = duplicate(parent).eval()
    assert model.training
    model[0].weight.data.zero_()
    for _ in range(3):
        assert_same(snapshot(twin(x)), snapshot(wanted.eval()(x)))
    assert (twin[0]._compiled_call_impl or twin[0].__compiled__)._hits == 2


@same_as_plain(replays=3)
def test_a_compiled_module_and_its_original_in_a_compiled_step(compile):
    model = mlp(nn.Dropout(0.0))
    twin = compile(model)
    f = compile(lambda x: twin(x) + model(x))
    for i in range(6):
        model[1].p = 0.5 * (i > 2)
        yield f(ag.randn(4, 3))


@same_as_plain(replays=5)
def test_a_compiled_method_serves_every_object(compile):
    class Scaled(nn.Module):
        def __init__(self, scale):
            super().__init__()
            self.scale, self.layer = scale, nn.Linear(3, 2)

        @compile
        def forward(self, x, *, shift=0):
            return self.layer(x) * self.scale + shift

    modules = [Scaled(1), Scaled(2), Scaled(3)]
    for module in modules * 3:
        module(ag.randn(4, 3), shift=0.5).sum().backward()
        yield modules


def test_observers_see_every_op():
    f = ag.compile(lambda x: x.exp().sum())
    for _ in range(2):
        f(ag.ones(3))
    with pytest.raises(RuntimeError, match="exp"), ag.detect_anomaly():
        f(ag.full((3,), 1e4, requires_grad=True)).backward()


def test_pytorchs_arguments():
    decorate = numbagrad.compile(mode="max-autotune", dynamic=True, fullgraph=True)
    assert decorate(ag.exp)(ag.zeros(1)).item() == 1
    assert numbagrad.compile(ag.exp, disable=True) is ag.exp
    assert [numbagrad.compiler.is_compiling(), ag.compile(numbagrad.compiler.is_compiling)()] == [False, True]
    with pytest.raises(ValueError, match="mode"):
        ag.compile(ag.exp, mode="fastest")
    with pytest.raises(TypeError, match="not int"):
        ag.compile(3)


def test_the_memory_of_a_traced_call_does_not_stay_beside_the_program():
    def chain(x):
        return ag.grad(x.sin().sin().sin().sin().sum(), x)[0].sum()

    x = ag.randn(1 << 20, requires_grad=True)
    ag.compile(chain, fullgraph=True)(x)
    assert memory_in_use()[1] < x.numel() * 4
