"""Compiled programs of `Value`s give what the plain ones do."""

import contextlib
import itertools
import math
import random
import threading

import numpy as np
import pytest

import autograd as ag
import optim
from autograd import Value
from autograd.functions.elementwise import FUNCTIONS
from tests.test_autograd.test_compiler.comparing import compare, outcome, same_as_plain

EDGES = 0.0, -0.0, 1.0, -1.0, 0.3, -2.5, 800.0, math.inf, -math.inf, math.nan

NOT_FOR_VALUES = "ASGD", "Adafactor", "LBFGS", "Muon", "Optimizer", "Rprop", "lr_scheduler"


def seen(x):
    """All that `Value`s show, as text that tells inf, NaN and the sign of zero, and hides rounding."""
    if isinstance(x, (list, tuple)):
        return [*map(seen, x)]
    if isinstance(x, Value):
        return [type(x), seen(x.data), seen(x.grad), x.name, x.requires_grad, x.is_leaf]
    return (type(x), f"{x:.8g}") if isinstance(x, float) else x


def network():
    rng = random.Random(0)
    units = [[Value(rng.uniform(-1, 1)) for _ in range(3)] for _ in range(3)]

    def predict(x, y):
        a, b = ((u * x + v * y + bias).tanh() for u, v, bias in units[:2])
        return units[2][0] * a.relu() + units[2][1] * b + units[2][2]

    return [p for unit in units for p in unit], predict


def batches(count, kind=float):
    rng = random.Random(1)
    return [[[kind(rng.uniform(-2, 2)) for _ in range(3)] for _ in range(2)] for _ in range(count)]


def trainer(predict, optimizer):
    def step(batch):
        optimizer.zero_grad()
        loss = sum((predict(x, y) - target) ** 2 for x, y, target in batch) / len(batch)
        loss.backward()
        optimizer.step()
        return loss

    return step


def test_a_replay_gives_the_gradient_of_calculus():
    @ag.compile(fullgraph=True)
    def slopes(x, y):
        x, y = Value(x), Value(y)
        (x * x * y + y.sin()).backward()
        return x.grad, y.grad

    for x, y in (1.0, 2.0), (3.0, -0.5), (-2.0, 0.25):
        assert slopes(x, y) == pytest.approx((2 * x * y, x * x + math.cos(y)), rel=1e-14)
    assert slopes._hits == 2


OPTIMIZERS = [
    *[(name, {}) for name in optim.__all__ if name not in NOT_FOR_VALUES],
    ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.5, "dampening": 0.2, "maximize": True}),
    ("Adam", {"amsgrad": True}),
    ("RMSprop", {"centered": True, "momentum": 0.5}),
]


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
@same_as_plain(replays=6, traces=2)
def test_optimizers_with_a_changing_rate(compile, name, options):
    parameters, predict = network()
    optimizer = getattr(optim, name)(parameters, lr=0.05, **options)
    schedule, step = optim.lr_scheduler.ExponentialLR(optimizer, 0.9), compile(trainer(predict, optimizer))
    for batch in batches(8):
        yield seen([step(batch), parameters]), optimizer.state_dict()
        schedule.step()


@pytest.mark.parametrize("kind", [Value, np.float64, lambda x: Value(x, requires_grad=False)])
@same_as_plain(replays=4, traces=1)
def test_fresh_inputs(compile, kind):
    parameters, predict = network()
    step = compile(trainer(predict, optim.SGD(parameters, 0.1)))
    for batch in batches(5, kind):
        yield seen([step(batch), parameters, batch])


@same_as_plain(replays=4, traces=2)
def test_micrograds_own_loop(compile):
    parameters, predict = network()

    @compile
    def step(batch, k):
        scores = [predict(Value(x), Value(y)) for x, y, _ in batch]
        loss = sum((1 - score * row[2]).relu() for score, row in zip(scores, batch, strict=True))
        for p in parameters:
            p.grad = 0
        loss.backward()
        norm = math.sqrt(sum(p.grad**2 for p in parameters) + 1)
        for p in parameters:
            p.data -= (1.0 - 0.9 * k / 100) * p.grad / norm
        return loss.data, loss.item() * 2, scores

    for k, batch in enumerate(batches(6)):
        yield seen([step(batch, k), parameters])


@same_as_plain(replays=6)
def test_changes_between_calls(compile):
    parameters, predict = network()
    optimizer = optim.Adam(parameters, 0.1)
    step = compile(trainer(predict, optimizer))
    changes = [
        lambda: setattr(parameters[0], "data", 2),
        lambda: setattr(parameters[1], "data", np.float64(0.5)),
        lambda: setattr(parameters[2], "grad", None),
        lambda: optimizer.load_state_dict(optimizer.state_dict()),
        lambda: optimizer.state[parameters[3]]["exp_avg"].fill_(3.0),
        lambda: optimizer.param_groups[0].update(weight_decay=0.5),
        lambda: optimizer.state.pop(optimizer.param_groups[0]["params"].pop()),
        optimizer.state.clear,
    ]
    for change in changes:
        for batch in batches(3):
            yield seen([step(batch), parameters]), optimizer.state_dict()
        change()


@same_as_plain(replays=3)
def test_gradients_add_up_and_inputs_may_be_one(compile):
    w, a, b = Value(2.0), Value(3.0), Value(5.0)
    step = compile(lambda x, y: (w * x * y * y).backward())
    for pair in [(a, b), (b, a), (a, a), (w, a), (a, w), (a, b.detach()), (a * 2, b)] * 2:
        yield step(*pair), seen([w, a, b]), float(w)


@same_as_plain(replays=4, traces=3)
def test_branches_are_checked(compile):
    w = Value(1.0)

    @compile
    def step(x):
        w.data += 0.25
        y = w * x
        return seen_by_data(y if y > 0 else y.exp()) if x else None

    def seen_by_data(y):
        return max(y.data, 1e-300)

    for x in 1.0, -1.0, 2.0, -2.0, 0.0, 3.0, -3.0:
        yield seen([step(x), w])


@pytest.mark.parametrize("function", [lambda x: 1 / x, math.log, lambda x: x**-1.5, lambda x: 3 % x])
@same_as_plain(replays=2)
def test_pythons_errors_come_after_the_same_effects(compile, function):
    a, b = Value(0.0), Value(0.0)

    @compile
    def step(x):
        a.data += 1
        b.data += function(x.data)

    for x in 1.0, 2.0, 0.0, 3.0, 0.0:
        yield outcome(step, Value(x)), seen([a, b])


@same_as_plain(replays=2, traces=1)
def test_an_unselected_branch_passes_on_nothing(compile):
    step = compile(lambda x: (x.sqrt().log().clamp(min=0) + x.maximum(2 * x)).backward())
    for number in 4.0, 0.0, 0.5:
        step(x := Value(number))
        assert math.isfinite(x.grad)
        yield seen(x)


def _arity(name):
    for count in 1, 2, 3:
        with contextlib.suppress(TypeError, ValueError, RuntimeError):
            if isinstance(FUNCTIONS[name](*[Value(0.5)] * count), (Value, bool)):
                return count
    return 0


@pytest.mark.parametrize("name", sorted(FUNCTIONS))
def test_every_function_at_its_edges(name):
    def program(compile):
        @compile
        def step(xs):
            y = FUNCTIONS[name](*xs)
            if isinstance(y, Value) and y.requires_grad:
                y.backward()
            return y

        for numbers in itertools.product(EDGES[:: 1 + (count > 2)], repeat=count):
            xs = [*map(Value, numbers)]
            yield numbers, seen([outcome(step, xs), xs])

    if count := _arity(name):
        compiler = compare(program)
        assert compiler.replays or "no kernel computes" in repr(compiler), compiler


@same_as_plain(replays=3, traces=1)
def test_results_can_be_differentiated_from_outside(compile):
    w = Value(0.5)

    @compile
    def forward(x):
        leaf = Value(x, "leaf")
        inner = (w * leaf).tanh()
        loss = inner * inner * w + inner.clamp(0.1, 0.6)
        loss.backward()
        w.data += 0.125
        return loss, inner, leaf

    for loss, inner, leaf in [forward(x) for x in (1.0, 2.0, -1.0, 0.5)]:
        yield seen([loss, inner, leaf, w]), float(loss)
        (loss * 3 + inner).backward()
        (slope,) = ag.grad(loss, leaf, create_graph=True)
        yield seen([loss, inner, leaf, w, ag.grad(slope, w), ag.grad(loss, inner)])


@same_as_plain(replays=2)
def test_a_value_that_is_kept_for_the_next_call(compile):
    w, kept = Value(0.5), {"h": Value(1.0)}

    @compile
    def step(x):
        kept["h"] = (kept["h"] * w + x).tanh()
        with ag.no_grad():
            return ag.Value.exp(kept["h"])

    for x in 0.1, 0.2, 0.3, 0.4, 0.5, 0.6:
        yield seen(step(x))
    kept["h"].backward()
    yield seen(w)


@same_as_plain(replays=2, traces=1)
def test_grad_and_chosen_inputs(compile):
    w = Value(0.5)

    @compile
    def step(x):
        y = (w * x).sin() * x
        ag.backward(y, 2.0, inputs=[w])
        return ag.grad(y, [w, x])

    for x in map(Value, (1.0, 2.0, 3.0)):
        yield seen([step(x), w, x])


@pytest.mark.parametrize(
    "use",
    [
        lambda w, y: (y * ag.ones(2)).sum().backward(),
        lambda w, y: ag.tensor(y.data),
        lambda w, y: ag.stack([y, w]),
        lambda w, y: y + ag.rand(()).item(),
        lambda w, y: ag.grad(ag.grad(y, w, create_graph=True)[0], w),
        lambda w, y: f"{y.data:.3f}",
        lambda w, y: round(y.data),
        lambda w, y: math.gamma(y.data),
    ],
)
@same_as_plain(warns="runs plain")
def test_what_cannot_be_followed_runs_plain(compile, use):
    w = Value(0.5)
    optimizer = optim.SGD([w], 0.01, momentum=0.5)

    @compile
    def step(x):
        y = w * w * x
        result = use(w, y)
        y.backward()
        optimizer.step()
        return result

    for x in 1.0, 2.0, 3.0, 4.0, 5.0:
        yield seen([step(x), w])


@same_as_plain(warns="runs plain")
def test_a_line_search_runs_plain(compile):
    w = Value(3.0)
    optimizer = optim.LBFGS([w], max_iter=2)

    def closure():
        optimizer.zero_grad()
        (loss := w**4).backward()
        return loss

    step = compile(lambda: optimizer.step(closure))
    for _ in range(5):
        yield seen([step(), w])


@same_as_plain(warns="runs plain")
def test_no_stand_in_is_left_behind(compile):
    w, log = Value(0.5), []
    step = compile(lambda x: log.append([w * x, w.data * x]))
    for x in 1.0, 2.0, 3.0, 4.0:
        step(x)
    yield seen(log)


@pytest.mark.parametrize("kind", [set, frozenset])
@same_as_plain(replays=2)
def test_values_in_a_set(compile, kind):
    w = Value(1.0, requires_grad=False)
    members = kind([w])
    step = compile(lambda: [x * 2 for x in members])
    for w.data in 1.0, 2.0, 3.0:
        yield seen(step())


@same_as_plain(warns="graph of y")
def test_a_look_into_a_graph_from_outside_runs_plain(compile):
    y = (w := Value(1.0)) * 2
    step = compile(lambda: y.parents[0].data)
    for w.data in 1.0, 2.0, 3.0, 4.0:
        yield step()


@same_as_plain(warns="tests of Values keep coming out otherwise at line", traces=4)
def test_many_fickle_decisions_soon_run_plain(compile):
    rng, w = random.Random(0), Value(1.0)
    count = compile(lambda xs: sum(w * x > 0 for x in xs))
    for _ in range(20):
        yield count([rng.uniform(-1, 1) for _ in range(30)])


@same_as_plain(replays=7, traces=3)
def test_many_decisions_that_change_once_still_compile(compile):
    w = Value(1.0)
    count = compile(lambda: sum(w * x > 0 for x in range(1, 30)))
    for w.data in 1.0, 2.0, 3.0, 4.0, 5.0, -1.0, -2.0, -3.0, -4.0, -5.0:
        yield count()


@same_as_plain(replays=4, traces=1)
def test_a_block_without_gradients(compile):
    w = Value(1.0)

    @compile
    def step(x):
        (w * x).backward()
        with ag.no_grad():
            return w * w.grad

    for x in 1.0, 2.0, 3.0, 4.0, 5.0:
        yield seen([step(x), w])


def test_threads_add_to_the_same_gradients():
    w = Value(1.0)
    step = ag.compile(lambda x: (w * x).backward())
    step(0.0)
    threads = [threading.Thread(target=lambda: [step(1.0) for _ in range(3000)]) for _ in range(3)]
    for action in threading.Thread.start, threading.Thread.join:
        for thread in threads:
            action(thread)
    assert (w.grad, step._hits) == (9000.0, 9000)


STEPS = [
    *(lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, lambda a, b: a / b, lambda a, b: 2 - a),
    *(lambda a, b: a**2, lambda a, b: a**b, lambda a, b: a.relu(), lambda a, b: a.maximum(b)),
    *(lambda a, b: a.log(), lambda a, b: a.sqrt(), lambda a, b: a.tanh(), lambda a, b: abs(a)),
    *(lambda a, b: a.clamp(-1, 1), lambda a, b: a.detach() * b, lambda a, b: a * (b.data + 1)),
    *(lambda a, b: Value(a.grad - b.data), lambda a, b: a.sigmoid(), lambda a, b: a if a > 40 else b),
]


@pytest.mark.parametrize("seed", range(40))
def test_random_programs(seed):
    def program(compile):
        rng = random.Random(seed)
        parameters = [Value(rng.uniform(-2, 2)) for _ in range(3)]
        name, options = rng.choice(OPTIMIZERS)
        optimizer = getattr(optim, name)(parameters, lr=0.1, **options)
        plan = [(rng.choice(STEPS), rng.randrange(n), rng.randrange(n)) for n in range(5, 20)]
        clears, roots = rng.random() < 0.7, rng.sample(range(10, 20), 2)

        @compile
        def step(x, y):
            values = [*parameters, x, Value(y)]
            for function, i, j in plan:
                values.append(function(values[i], values[j]))
            if clears:
                optimizer.zero_grad()
            for root in roots:
                (values[root] + parameters[0]).backward()
            optimizer.step()
            return values

        def number():
            return rng.choice(EDGES) if rng.random() < 0.2 else rng.uniform(-2, 2)

        for _ in range(10):
            values = step(Value(number()), number())
            if rng.random() < 0.3:
                (values[-1] * parameters[1]).backward()
            yield seen(values), optimizer.state_dict()
            rng.choice(parameters).data = number()
            optimizer.param_groups[0]["lr"] = rng.random() / 10

    compiler = compare(program)
    assert compiler.replays >= 4 and not compiler.warnings, compiler
