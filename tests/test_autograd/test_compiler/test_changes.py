"""Something changes between calls, and the compiled call follows as the plain one does."""

import collections
import contextvars
import dataclasses
import enum
import functools
import math
import operator
import sys
import types
from math import cos

import numpy as np
import pytest

import autograd as ag
import nn
import nn.functional as F
import optim
from nn.functional.tally import listening
from tests.test_autograd.test_compiler.comparing import batch, mlp, outcome, same_as_plain, training_step

CALLS, CHANGE = range(8), 4
scale = 1.0


def conv_net():
    layers = nn.Conv2d(1, 2, 3, bias=False), nn.BatchNorm2d(2), nn.ReLU(), nn.Flatten(), nn.Linear(8, 2)
    return nn.Sequential(*layers)


@same_as_plain(replays=6)
def test_a_number_in_a_closure(compile):
    temperature = 1.0
    f = compile(lambda x: ag.softmax(x / temperature, -1))
    for i in CALLS:
        temperature = 1.0 if i < CHANGE else 0.25
        yield f(ag.randn(4, 3))


@same_as_plain(replays=6, traces=2)
def test_the_learning_rate(compile):
    model = mlp()
    optimizer = optim.SGD(model.parameters(), lr=0.5, momentum=0.9)
    step = compile(training_step(model, optimizer))
    for i in CALLS:
        optimizer.param_groups[0]["lr"] = 0.5 if i < CHANGE else 0.05
        yield step(*batch()), model


@same_as_plain(replays=6)
def test_train_and_eval(compile):
    model = mlp(nn.BatchNorm1d(4), nn.Dropout(0.5))
    compiled = compile(model)
    for i in CALLS:
        model.train(i not in (4, 5))
        yield compiled(ag.randn(4, 3)), model


@same_as_plain(replays=6)
def test_grad_mode(compile):
    model = compile(mlp())
    for i in CALLS:
        with ag.set_grad_enabled(i in (4, 5, 7)):
            out = model(ag.randn(4, 3))
        yield out


@same_as_plain(replays=7)
def test_the_seed(compile):
    dropout = compile(nn.Dropout(0.5))
    for i in CALLS:
        if i == CHANGE:
            ag.manual_seed(7)
        x = ag.randn(4, 3, requires_grad=True)
        out = dropout(x)
        out.sum().backward()
        yield out, x


@same_as_plain(replays=7)
def test_outputs_are_never_overwritten(compile):
    f, kept = compile(lambda x: (x * 2 + 1).tanh()), []
    for i in CALLS:
        kept.append(f(ag.randn(4, 3)))
        if i == CHANGE:
            kept[2].zero_()
        yield kept


@same_as_plain(replays=5)
def test_one_tensor_as_two_arguments(compile):
    @compile
    def f(a, b):
        a.add_(1)
        return a * b

    for i in CALLS:
        a = ag.randn(3)
        yield f(a, a if i in (4, 5) else ag.randn(3)), a


@pytest.mark.parametrize(
    "twin", [ag.Tensor.detach, lambda a: a.flip(0), lambda a: a[:], lambda a: ag.from_numpy(a.numpy())]
)
@same_as_plain(replays=3)
def test_arguments_that_share_memory(compile, twin):
    @compile
    def f(a, b):
        a.add_(1)
        return a * b

    for i in CALLS:
        a = ag.randn(3)
        yield f(a, twin(a) if i in (4, 5) else ag.randn(3)), a


@pytest.mark.parametrize("twin", [lambda a: a, ag.Tensor.detach, lambda a: ag.from_numpy(a.numpy())])
@same_as_plain(replays=3)
def test_an_argument_that_shares_memory_with_state(compile, twin):
    total = ag.zeros(3)

    @compile
    def f(x):
        total.add_(1)
        return x * 2

    for i in CALLS:
        yield f(twin(total) if i in (4, 5) else ag.randn(3)), total


@same_as_plain(replays=6)
def test_a_branch_on_data(compile):
    f = compile(lambda x: x.exp() if x.sum() > 0 else x * x)
    for i in CALLS:
        x = (ag.rand(3) * (1 if i < CHANGE else -1)).requires_grad_()
        out = f(x)
        out.sum().backward()
        yield out, x


@same_as_plain(replays=5)
def test_a_short_batch(compile):
    model = conv_net()
    step = compile(training_step(model, optim.SGD(model.parameters(), lr=0.1)))
    for i in CALLS:
        size = 2 if i == CHANGE else 4
        yield step(ag.randn(size, 1, 4, 4), ag.randint(0, 2, (size,))), model


@same_as_plain(replays=4)
def test_unfreezing(compile):
    model = mlp()
    model[0].requires_grad_(False)
    step = compile(training_step(model, optim.SGD(model.parameters(), lr=0.1)))
    for i in CALLS:
        model[0].requires_grad_(i >= CHANGE)
        yield step(*batch()), model


@pytest.mark.parametrize("assign", [False, True])
@same_as_plain(replays=6)
def test_loaded_weights(compile, assign):
    model, other = conv_net().eval(), conv_net()
    other(ag.randn(4, 1, 4, 4))
    compiled = compile(model)
    for i in CALLS:
        if i == CHANGE:
            model.load_state_dict(other.state_dict(), assign=assign)
        yield compiled(ag.randn(4, 1, 4, 4))


@same_as_plain(replays=5)
def test_a_hook_that_records(compile):
    model, seen = mlp(), []
    compiled = compile(model)
    for i in CALLS:
        if i == CHANGE:
            hook = model[0].register_forward_hook(lambda module, args, out: seen.append(out) or out * 2)
        if i == CHANGE + 2:
            hook.remove()
        yield compiled(ag.randn(4, 3)), seen


@same_as_plain(replays=4)
def test_a_hook_on_a_gradient(compile):
    model, seen = mlp(), []
    step = compile(training_step(model, optim.SGD(model.parameters(), lr=0.1)))
    for i in CALLS:
        if i == CHANGE:
            hook = model[0].weight.register_hook(lambda grad: seen.append(grad) or grad * 2)
        if i == CHANGE + 2:
            hook.remove()
        yield step(*batch()), model, seen


class Counting(nn.Module):
    def __init__(self, records):
        super().__init__()
        self.count, self.means = 0, [] if records else None

    def forward(self, x):
        self.count += 1
        if self.means is not None:
            self.means.append(x.mean())
        return x * 2 if self.count > CHANGE else x + self.count


@same_as_plain(warns="it changes self.means")
def test_a_module_that_counts_and_records(compile):
    module = Counting(records=True)
    compiled = compile(module)
    for _ in CALLS:
        yield compiled(ag.randn(3)), module.count, module.means


@same_as_plain(replays=5)
def test_a_module_that_counts(compile):
    module = Counting(records=False)
    compiled = compile(module)
    for _ in CALLS:
        yield compiled(ag.randn(3)), module.count


@same_as_plain(replays=6)
def test_an_error_between_two_writes(compile):
    first, second = ag.zeros(3), ag.zeros(3)

    @compile
    def f(x):
        first.add_(x + ag.rand(3))
        if x.max() > 10:
            raise ValueError("too large")
        second.add_(x)

    for i in CALLS:
        yield outcome(f, ag.randn(3) + 100 * (i == CHANGE)), first, second


@same_as_plain(replays=4)
def test_an_error_of_an_op(compile):
    model = mlp(nn.BatchNorm1d(4))
    step = compile(training_step(model, optim.SGD(model.parameters(), lr=0.1)))
    for i in CALLS:
        x, y = batch()
        yield outcome(step, x, y + 5 * (i == CHANGE)), model


@same_as_plain(replays=5)
def test_gradients_add_up(compile):
    model = mlp()
    step = compile(lambda x, y: F.cross_entropy(model(x), y).backward())
    for i in CALLS:
        if i < CHANGE:
            model.zero_grad()
        yield step(*batch()), model


@same_as_plain(replays=5)
def test_a_swapped_layer(compile):
    model = mlp()
    compiled = compile(model)
    for i in CALLS:
        if i == CHANGE:
            model[1], model[2] = nn.ReLU(), nn.Linear(4, 5)
        yield compiled(ag.randn(4, 3))


@same_as_plain(replays=5)
def test_another_dtype(compile):
    model = mlp()
    f = compile(lambda x: model(x) + ag.ones(2))
    try:
        for i in CALLS:
            if i == CHANGE:
                model.double()
            if i == CHANGE + 2:
                ag.set_default_dtype(ag.float64)
            yield f(ag.randn(4, 3, dtype=ag.float32))
    finally:
        ag.set_default_dtype(ag.float32)


# A number can be kept in many places. Each of these gives a function that reads it, and one that sets it.


def in_a_global():
    return lambda: scale, functools.partial(setattr, sys.modules[__name__], "scale")


def in_a_module():
    config = types.ModuleType("config")
    return lambda: getattr(config, "SCALE".lower()), functools.partial(setattr, config, "scale")


def in_a_class():
    class Base:
        scale = 0.0

    class Config(Base):
        pass

    config = Config()
    return lambda: config.scale, functools.partial(setattr, Base, "scale")


def behind_a_property():
    class Config:
        __slots__ = ("hidden",)
        scale = property(lambda self: self.hidden)

    config = Config()
    return lambda: config.scale, functools.partial(setattr, config, "hidden")


def behind_getattr():
    class Config(dict):
        __getattr__ = dict.__getitem__

    config = Config()
    return lambda: config.scale, functools.partial(config.__setitem__, "scale")


def in_a_user_dict():
    config = collections.UserDict()
    return lambda: config["scale"], functools.partial(config.__setitem__, "scale")


def in_a_dataclass():
    config = dataclasses.make_dataclass("Config", ["scale"])(0.0)
    return lambda: sum(dataclasses.astuple(config)), functools.partial(setattr, config, "scale")


def in_a_tuple():
    config = {}
    return lambda: config["pair"][1], lambda value: config.update(pair=("scale", value))


def in_a_default():
    def get(value=0.0):
        return value

    return get, lambda value: setattr(get, "__defaults__", (value,))


def in_a_partial():
    config = types.SimpleNamespace()
    return lambda: config.get(), lambda value: setattr(config, "get", functools.partial(abs, value))


def in_a_context_variable():
    variable = contextvars.ContextVar("scale")
    return lambda: variable.get(), variable.set


def on_a_tensor():
    tensor = ag.zeros(1)
    return lambda: tensor.scale, functools.partial(setattr, tensor, "scale")


def in_an_array():
    array = np.zeros(1)
    return lambda: float(array[0]), array.fill


def in_a_transformed_function():
    config = types.SimpleNamespace()
    slope = ag.func.grad(lambda x: x * config.scale)
    return lambda: slope(ag.ones(())), functools.partial(setattr, config, "scale")


def in_a_compiled_function():
    config = types.SimpleNamespace()
    return ag.compile(lambda: config.scale), functools.partial(setattr, config, "scale")


def in_reloaded_code():
    def get():
        return 0.0

    return get, lambda value: setattr(get, "__code__", eval(f"lambda: {value}").__code__)


PLACES = [
    *(
        in_a_global,
        in_a_module,
        in_a_class,
        behind_a_property,
        behind_getattr,
        in_a_user_dict,
        in_a_dataclass,
    ),
    *(in_a_tuple, on_a_tensor, in_a_transformed_function, in_a_compiled_function),
]


@pytest.mark.parametrize(
    "place", [*PLACES, in_a_default, in_a_partial, in_a_context_variable, in_an_array, in_reloaded_code]
)
@same_as_plain(replays=5)
def test_a_number_wherever_it_is_kept(compile, place):
    get, put = place()
    f = compile(lambda x: x * get())
    for i in CALLS:
        if i in (0, CHANGE):
            put(i + 2.0)
        yield f(ag.randn(3))


@pytest.mark.parametrize("place", PLACES)
@same_as_plain(replays=5, traces=3)
def test_a_number_that_always_changes_causes_no_compiling(compile, place):
    get, put = place()
    f = compile(lambda x: x * get())
    for i in CALLS:
        put(i + 2.0)
        yield f(ag.randn(3))


@pytest.mark.parametrize(
    "use",
    [
        lambda x, t: x * math.cos(t / 100) + t,
        lambda x, t: x * cos(t) * np.exp(-t),
        lambda x, t: x / max(0.1, 0.9**t),
        lambda x, t: (
            x + ag.tensor(t / 2) + ag.tensor(t) + x.long() * t + ag.full((3,), t / 3) + ag.full_like(x, t / 4)
        ),
        lambda x, t: ag.where(x > t / 8, x, t).clamp(max=t / 4),
        lambda x, t: x.masked_fill(x > 0, t / 2).lerp(x, t / 8),
        lambda x, t: x.clone().fill_(t).add_(x, alpha=t),
        lambda x, t: (x * 2, t * 2, {"rate": 1 / t}),
    ],
)
@same_as_plain(replays=6, traces=2)
def test_a_step_count_causes_no_compiling(compile, use):
    f = compile(use)
    for i in CALLS:
        yield f(ag.randn(3), i + 1)


@pytest.mark.parametrize(
    "use",
    [
        lambda x, t: x[t % 3] + x[: t % 3].sum() + x.repeat(t).sum(),
        lambda x, t: x * float(np.array(t / 2) * 2) * len(f"{t * 30}") * abs(t * 1j),
        lambda x, t: x * sum(range(t)) * len([0] * t) * {0: 1, 1: 2}[t % 2],
        lambda x, t: x * (-2) ** (2 - t) + 1 // (t - 5),
        lambda x, t: F.leaky_relu(x, t / 4) + x.long() * t,
    ],
)
@same_as_plain()
def test_a_step_count_that_cannot_be_followed(compile, use):
    f = compile(use)
    for i in CALLS:
        yield outcome(f, ag.randn(3), i + 1)


@same_as_plain(replays=4)
def test_state_that_the_call_assigns(compile):
    state = types.SimpleNamespace(hidden=ag.zeros(3), total=0.0, steps=0, pair=[ag.zeros(3), None])

    @compile
    def f(x):
        state.hidden = (state.hidden + x).tanh()
        state.pair = [state.pair[0] + x, x]
        state.total += x.sum().item() / 2
        state.steps += 1

    for _ in CALLS:
        yield f(ag.randn(3)), vars(state)


@same_as_plain(replays=4)
def test_a_stored_tensor_stays_in_the_graph(compile):
    weight, state = ag.randn(3, requires_grad=True), {"hidden": ag.zeros(3)}

    @compile
    def f(x):
        state["hidden"] = (state["hidden"] * weight + x).tanh()

    for _ in CALLS:
        f(ag.randn(3))
    state["hidden"].sum().backward()
    yield state, weight


@same_as_plain(replays=4)
def test_a_listener_of_losses(compile):
    f, counts = compile(F.cross_entropy), []
    for i in CALLS:
        with (
            listening(lambda term: counts.append(term.count) or term.value * 2)
            if i in (4, 5)
            else ag.no_grad()
        ):
            loss = f(ag.randn(4, 2), batch()[1])
        yield loss, counts


@same_as_plain(replays=4)
def test_a_frozen_parameter_with_a_gradient(compile):
    frozen = nn.Parameter(ag.ones(3), requires_grad=False)
    step = compile(optim.SGD([frozen], lr=0.1).step)
    for i in CALLS:
        frozen.grad = ag.randn(3) if i >= CHANGE else None
        yield step(), frozen


@same_as_plain(replays=5)
def test_an_argument_as_a_key(compile):
    special = ag.ones(3)
    factors = {special: 5}
    f = compile(lambda x: x * factors.get(x, 1))
    for i in CALLS:
        yield f(special if i < CHANGE else ag.ones(3))


@same_as_plain(replays=4)
def test_a_patched_layer_or_another_class(compile, monkeypatch):
    model, gain = mlp(nn.ReLU()), [2.0]
    f = compile(model)
    with monkeypatch.context() as patch:
        for i in range(10):
            if i == 2:
                patch.setattr(nn.Tanh, "forward", lambda self, x: x * gain[0])
            if i == 5:
                model[1].__class__ = nn.Identity
            gain[0] = 2.0 + (i > 7)
            yield f(ag.randn(4, 3))


class Mode(enum.Enum):
    FAST = 1


@dataclasses.dataclass
class Point:
    height: float


def by_pattern(state):
    match state.point:
        case Point(first):
            return first


def by_default(state):
    try:
        return state.new
    except AttributeError:
        return 1.0


@pytest.mark.parametrize(
    ("read", "change"),
    [
        (by_pattern, "state.point.height = 3.0"),
        (by_default, "del state.old; state.new = 3.0"),
        (lambda state: operator.attrgetter("point.height")(state), "state.point.height = 3.0"),
        (lambda state: float("{0.point.height}".format(state)), "state.point.height = 3.0"),  # noqa: UP030, UP032
        (lambda state: getattr(state.function, "gain", 1.0), "state.function.gain = 3.0"),
        (lambda state: Mode.FAST.gain, "state.mode.gain = 3.0"),
        (lambda state: ag.tensor(state.array), "state.array.dtype = 'int32'"),
    ],
)
@same_as_plain(replays=4)
def test_what_is_read_in_a_roundabout_way(compile, read, change):
    Mode.FAST.gain = 2.0
    state = types.SimpleNamespace(point=Point(2.0), function=lambda: 0, mode=Mode.FAST, old=0)
    state.array = np.ones(3, np.float32)
    f = compile(lambda x: (x * read(state), Mode(1)))
    for i in range(6):
        if i == 3:
            exec(change, {"state": state})
        yield f(ag.randn(3))


@same_as_plain(replays=2)
def test_a_namespace_that_is_compared_as_a_whole(compile):
    wanted, settings = (types.SimpleNamespace(mode="a", sizes=[1, 2]) for _ in range(2))
    f = compile(lambda x: x + 1 if settings == wanted else x - 1)
    for call in range(12):
        settings.mode, settings.sizes[0] = "ab"[call == 4], 1 + (call == 9)
        yield f(ag.ones(2))


@same_as_plain(warns="isinstance")
def test_the_exact_type_of_a_number(compile):
    f = compile(lambda x, scale: x * scale if type(scale) is float else x)
    for call in range(4):
        yield f(ag.ones(2), 2.0 + call)
