"""The update rules, on NumPy arrays and compiled."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import autograd as ag
import optim
from autograd.core import array_of, wrap
from autograd.core.modes import Observer, observing
from tests.test_optim.cases import OPTIMIZERS

LARGE = 2**14 + 3


def descend(name, options, start, gradients):
    p = wrap(start).requires_grad_()
    optimizer = getattr(optim, name)([p], **options)
    for gradient in gradients:
        p.grad = wrap(gradient)
        optimizer.step()
    return array_of(p), optimizer.state[p]


def test_third_update_with_momentum():
    gradients = np.array([[2.0], [-3.0], [5.0]])
    second, third = (
        descend("SGD", {"lr": 1, "momentum": 0.9}, np.zeros(1), gradients[:n])[0] for n in (2, 3)
    )
    assert third - second == pytest.approx(-(0.81 * 2 + 0.9 * -3 + 5))


@pytest.mark.parametrize("size", [1, LARGE])
@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [  # two steps from 1 with the gradient 2, worked out from the papers' formulas
        ("SGD", {"lr": 0.1, "weight_decay": 1}, 0.7 - 0.1 * 2.7),
        ("SGD", {"lr": 0.1, "momentum": 0.5, "nesterov": True}, 1 - 0.3 - 0.35),
        ("SGD", {"lr": 0.1, "momentum": 0.5, "dampening": 0.75, "maximize": True}, 1 + 0.2 + 0.15),
        ("Adam", {"lr": 0.1, "eps": 1}, 1 - 2 * 0.1 * 2 / 3),
        ("AdamW", {"lr": 0.1, "eps": 0, "weight_decay": 1}, 0.8 * 0.9 - 0.1),
        ("Adamax", {"lr": 0.1, "eps": 0}, 0.8),
        ("Adagrad", {"lr": 0.1, "lr_decay": 1}, 0.9 - 0.05 * 2 / 8**0.5),
        ("RMSprop", {"lr": 0.1, "alpha": 0.75, "eps": 0}, 0.8 - 0.2 / 1.75**0.5),
        ("RMSprop", {"lr": 0.1, "alpha": 0.5, "centered": True, "eps": 0}, 0.8 - 0.2 / 0.75**0.5),
        ("Adadelta", {"rho": 0, "eps": 5}, 1 - 2 * (5 / 9) ** 0.5 - 2 * ((20 / 9 + 5) / 9) ** 0.5),
        ("RAdam", {"lr": 0.1}, 0.6),
        ("NAdam", {"lr": 0.1, "betas": (0, 0.9), "eps": 0}, 0.8),
    ],
)
def test_two_steps_by_hand(name, options, expected, size):
    p, _ = descend(name, options, np.ones(size), np.full((2, size), 2.0))
    np.testing.assert_allclose(p, expected, rtol=1e-8)


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_compiled_rule_matches_numpy(name, options, dtype, monkeypatch):
    start, *gradients = np.random.default_rng(0).normal(size=(9, 2 * LARGE)).astype(dtype)
    gradients[3][-5:-3] = np.nan, np.inf
    with monkeypatch.context() as patch:
        dispatcher = getattr(optim, name).__update__.effect.forward
        patch.setattr(dispatcher, "plans", {})
        patch.setattr(dispatcher, "_plan", lambda *_: None)
        small, small_state = descend(name, options, start[-50:].copy(), [g[-50:] for g in gradients])
    monkeypatch.setattr(dispatcher, "declined", pytest.fail)
    large, large_state = descend(name, options, start, gradients)
    tolerance = dict.fromkeys(["rtol", "atol"], 50 * np.finfo(dtype).eps)
    np.testing.assert_allclose(large[-50:], small, **tolerance)
    for key, value in small_state.items():
        assert large_state[key].dtype == (dtype if value.ndim else np.float64)
        np.testing.assert_allclose(array_of(large_state[key]).ravel()[-50:], array_of(value), **tolerance)


@given(
    st.permutations(range(4)),
    st.permutations(range(4)),
    st.sampled_from([1, 2, -1]),
    st.sampled_from([3, 900]),
)
def test_memory_order_is_invisible(p_order, g_order, stride, length):
    def laid_out(values, order):
        room = (
            np.full((2 * length, 5, 1, 4), 7, np.float32).transpose(order).copy().transpose(np.argsort(order))
        )
        room[::stride][:length] = values
        return room, room[::stride][:length]

    start, *gradients = np.random.default_rng(0).normal(size=(3, length, 5, 1, 4)).astype(np.float32)
    room, view = laid_out(start, p_order)
    descend("Adam", {}, view, [laid_out(g, g_order)[1] for g in gradients])
    expected, _ = descend("Adam", {}, start, gradients)
    np.testing.assert_array_equal(room, laid_out(expected, p_order)[0])


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
@pytest.mark.parametrize("last_dtype", [np.float32, np.float64])
def test_a_group_gives_what_each_parameter_gets_alone(name, options, last_dtype):
    rng = np.random.default_rng(0)
    kinds = [((LARGE,), np.float32), ((), np.float32), ((0, 3), np.float32), ((5, 7), last_dtype)]
    starts = [np.asarray(rng.normal(size=shape), dtype) for shape, dtype in kinds]
    group, seen = [wrap(x.copy()).requires_grad_() for x in starts], [[] for _ in starts]
    optimizer = getattr(optim, name)(group, **options)
    for idle in 3, None, 1, 1, None:  # so the parameters differ in their counts of steps
        for i, p in enumerate(group):
            p.grad = None if i == idle else wrap(np.asarray(rng.normal(size=p.shape), p.dtype))
            seen[i] += [] if i == idle else [array_of(p.grad)]
        optimizer.step()
    for p, start, gradients in zip(group, starts, seen, strict=True):
        np.testing.assert_allclose(array_of(p), descend(name, options, start, gradients)[0], atol=1e-5)


def test_parameters_that_share_memory_both_move_it():
    memory = np.zeros(40 * LARGE, np.float32)
    group = [wrap(part).requires_grad_() for part in (memory, memory[5:], memory[::-1])]
    optimizer = optim.SGD(group, lr=1)
    for p in group:
        p.grad = ag.ones(p.shape)
    for _ in range(5):
        optimizer.step()
    assert (memory[:5] == -10).all() and (memory[5:] == -15).all()


def test_values_train_beside_a_large_tensor():
    value, tensor = ag.Value(1.0), ag.ones(LARGE, dtype=ag.float64, requires_grad=True)
    optimizer = optim.SGD([value, tensor], lr=0.25, momentum=0.5)
    for _ in range(2):
        value.grad, tensor.grad = 2.0, ag.full_like(tensor, 2.0)
        optimizer.step()
    assert value.data == tensor[-1].item() == 1 - 0.25 * (2 + 3)


def test_a_decaying_momentum_reaches_zero_and_not_a_denormal():
    gradients = [np.full(LARGE, 1e-36, np.float32)] + [np.zeros(LARGE, np.float32)] * 250
    _, state = descend("SGD", {"momentum": 0.9}, np.ones(LARGE, np.float32), gradients)
    assert not array_of(state["momentum_buffer"]).any()


def test_centred_rmsprop_survives_a_constant_gradient():
    gradient = np.linspace(0.1, 5, 200, dtype=np.float32)
    p, _ = descend("RMSprop", {"alpha": 0.6, "centered": True}, np.zeros(200, np.float32), [gradient] * 60)
    assert (p < 0).all()


@pytest.mark.parametrize("size", [1, LARGE])
def test_a_step_follows_arrays_that_were_replaced(size):
    p = ag.zeros(size, requires_grad=True)
    optimizer, p.grad = optim.SGD([p], lr=1, momentum=0.5), ag.ones(size)
    optimizer.step()
    p.data = ag.full((size,), 10.0)
    optimizer.step()
    optimizer.state[p]["momentum_buffer"] = ag.full((size,), 4.0)
    optimizer.step()
    q, twin = pickle.loads(pickle.dumps((p, optimizer)))
    q.grad = ag.ones(size)
    twin.step()
    assert (p[-1].item(), q[-1].item()) == (10 - 1.5 - 3, 10 - 1.5 - 3 - 2.5)


def test_state_of_another_shape_is_refused_before_the_kernel_runs():
    p = ag.zeros(LARGE, requires_grad=True)
    optimizer = optim.Adam([p])
    optimizer.state[p]["exp_avg"] = ag.zeros(3)
    p.grad = ag.ones(LARGE)
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        optimizer.step()
    assert not array_of(p).any()


SCRIPT = """
import sys, autograd as ag, optim
from optim.elementwise import ElementwiseOptimizer

class Mine(ElementwiseOptimizer):
    rule = staticmethod(lambda p, g, unused, lr: (p - {factor} * lr * g, unused))
    def slots(self, group): return [None]
    def settings(self, group, state): return [group["lr"]]

p = ag.zeros({size}, requires_grad=True)
p.grad = ag.ones({size})
Mine([p], {{}}, lr=1, maximize=False, weight_decay=0).step()
print(p.tolist()[0], "numba" in sys.modules)
"""


def test_an_edited_rule_is_compiled_again_and_one_thread_needs_no_numba(tmp_path):
    def run(factor, size):
        (tmp_path / "mine.py").write_text(SCRIPT.format(factor=factor, size=size))
        env = os.environ | {"NUMBAGRAD_CACHE_DIR": str(tmp_path), "NUMBAGRAD_NUM_THREADS": "1"}
        return subprocess.check_output([sys.executable, tmp_path / "mine.py"], env=env, text=True).split()

    assert run(2.0, 10) == ["-2.0", "False"]
    assert run(2.0, LARGE) == ["-2.0", "False"]
    assert run(3.0, LARGE) == ["-3.0", "False"]


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
def test_later_steps_change_only_arrays_and_need_no_new_plan(name, options):
    p = ag.ones(3, requires_grad=True)
    optimizer, p.grad = getattr(optim, name)([p], **options), ag.ones(3)
    optimizer.param_groups[0]["lr"] = 0.5
    optimizer.step(), optimizer.step()
    state, plans = dict(optimizer.state[p]), len(optimizer.__update__.effect.forward.plans)
    for lr in 0.3, np.float64(0.2), 0.0:
        optimizer.param_groups[0]["lr"] = lr
        optimizer.step()
    assert len(optimizer.__update__.effect.forward.plans) == plans
    assert all(value is state[key] for key, value in optimizer.state[p].items())
    assert name == "SGD" or state["step"].item() == 5


def test_an_observer_sees_each_update_and_the_groups_own_floats():
    class Watcher(Observer):
        def after(self, op, inputs, settings, outputs, node):
            seen.append((op.name, inputs[0], any(x is lr for x in inputs)))

    seen, lr, ps = [], float("0.125"), [ag.ones(2, requires_grad=True), ag.Value(1.0)]
    optimizer, ps[0].grad, ps[1].grad = optim.Adam(ps, lr), ag.ones(2), 1.0
    with observing(Watcher):
        optimizer.step()
    assert [(name, id(p), has_lr) for name, p, has_lr in seen] == [("adam", id(p), True) for p in ps]
    assert [*ps[0].tolist(), ps[1].data] == pytest.approx([0.875] * 3)


def test_a_count_beyond_float32_goes_on_and_corrects_exactly():
    p = ag.zeros((), requires_grad=True)
    optimizer, p.grad = optim.Adam([p], 1.0, (0, 1 - 1e-9), eps=0), ag.ones(())
    optimizer.state[p]["step"] = 2**24 + 1
    optimizer.step()
    assert p.item() == pytest.approx(-((-np.expm1((2**24 + 2) * np.log1p(-1e-9)) / 1e-9) ** 0.5), rel=1e-6)
    optimizer.step()
    optimizer.load_state_dict(optimizer.state_dict())
    assert optimizer.state[p]["step"].item() == 2**24 + 3


def test_a_gradient_may_be_a_view_of_its_parameter():
    start = np.random.default_rng(0).normal(size=(200, 200))
    p = ag.tensor(start, requires_grad=True)
    p.grad = p.detach().T
    optim.SGD([p], lr=0.5).step()
    np.testing.assert_allclose(array_of(p), start - 0.5 * start.T)


def test_a_rate_that_is_a_tensor_is_read_at_each_step():
    p, lr = ag.zeros(2, requires_grad=True), ag.tensor(1.0)
    optimizer, p.grad = optim.SGD([p], lr), ag.ones(2)
    optimizer.step()
    lr.fill_(0.25)
    optimizer.step()
    assert p.tolist() == [-1.25] * 2
