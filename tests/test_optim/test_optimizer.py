"""Groups, closures and state, which all optimizers share."""

import copy
import io

import numpy as np
import pytest

import autograd as ag
import nn
import optim
from tests.test_optim.cases import OPTIMIZERS


def leaf(values):
    return ag.tensor(values, requires_grad=True)


def step_with(optimizer, gradient):
    for group in optimizer.param_groups:
        for p in group["params"]:
            p.grad = ag.full(p.shape, float(gradient), dtype=p.dtype)
    optimizer.step()


def test_a_parameter_listed_twice_is_stepped_once():
    p = leaf([1.0])
    step_with(optim.SGD([p, p], lr=0.1), 1)
    assert p.item() == pytest.approx(0.9)


def test_loading_copies_the_state():
    p, q = leaf([0.0]), leaf([0.0])
    a, b = (optim.SGD([x], lr=1, momentum=0.5) for x in (p, q))
    step_with(a, 1)
    saved = a.state_dict()
    b.load_state_dict(saved)
    step_with(a, 100)
    step_with(b, 1)
    assert q.item() == -1.5
    assert saved["state"][0]["momentum_buffer"].item() == 1


def test_a_deep_copy_trains_the_copied_parameter():
    p = nn.Parameter(ag.zeros(1))
    optimizer = optim.SGD([p], lr=1, momentum=0.5)
    step_with(optimizer, 1)
    q, twin = copy.deepcopy((p, optimizer))
    step_with(twin, 1)
    assert (q.item(), p.item()) == (-2.5, -1)


@pytest.mark.parametrize(("name", "options"), [*OPTIMIZERS, ("LBFGS", {"max_iter": 2, "lr": 0.1})])
def test_a_saved_run_continues_bit_for_bit(name, options):
    def train(optimizer, p):
        def closure():
            optimizer.zero_grad()
            loss = (p.sin() * p.cos()).sum()
            loss.backward()
            return loss

        for _ in range(4):
            optimizer.step(closure)

    p, file = leaf([[1.0, -0.5], [0.3, 2.0]]), io.BytesIO()
    optimizer = getattr(optim, name)([p], **options)
    train(optimizer, p)
    ag.save([p, optimizer.state_dict()], file)
    q, saved = ag.load(io.BytesIO(file.getvalue()))
    resumed = getattr(optim, name)([q])
    resumed.load_state_dict(saved)
    train(optimizer, p)
    train(resumed, q)
    assert q.tolist() == p.tolist()


@pytest.mark.parametrize(
    ("other", "complaint"),
    [
        (
            lambda: optim.Adam([leaf([1.0, 2.0]), leaf([1.0, 2.0, 3.0])], 5),
            r"parameter 1: exp_avg has shape \(3,\)",
        ),
        (lambda: optim.Adam([leaf([1.0, 2.0])], 5), r"groups have \[1\] parameters"),
        (lambda: optim.SGD([leaf([1.0, 2.0]), leaf([1.0])], 5), "lacks betas, eps, amsgrad"),
        (lambda: optim.Adamax([leaf([1.0, 2.0]), leaf([1.0])], 5), "exp_inf belongs to another kind"),
    ],
)
def test_a_failed_load_changes_nothing(other, complaint):
    p, other = leaf([1.0, 2.0]), other()
    optimizer = optim.Adam([p, leaf([1.0])], lr=0.25)
    step_with(optimizer, 1)
    step_with(other, 7)
    with pytest.raises(ValueError, match=complaint):
        optimizer.load_state_dict(other.state_dict())
    assert optimizer.param_groups[0]["lr"] == 0.25
    assert optimizer.state[p]["exp_avg"].tolist() == pytest.approx([0.1, 0.1])


def test_adamw_stays_decoupled_on_adams_state():
    p = leaf([1.0])
    optimizer = optim.AdamW([p])
    optimizer.load_state_dict(optim.Adam([p], lr=0.5, weight_decay=0.5).state_dict())
    step_with(optimizer, 0)
    assert p.item() == 0.75


def test_state_follows_a_model_that_changes_dtype():
    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    optimizer = optim.SGD(model.parameters(), lr=1, momentum=0.5)
    step_with(optimizer, 1)
    model.double()
    step_with(optimizer, 1)
    assert model.weight.item() == -2.5
    assert optimizer.state[model.weight]["momentum_buffer"].dtype == np.float64


def test_groups_have_their_own_hyperparameters():
    a, b, c = leaf([0.0]), leaf([0.0]), leaf([0.0])
    optimizer = optim.SGD([{"params": a}, {"params": [("b", b)], "lr": 2}], lr=1, fused=True, foreach=False)
    optimizer.add_param_group({"params": iter([c]), "maximize": True})
    optimizer.param_groups[0]["lr"] = ag.tensor(3.0)
    step_with(optimizer, 1)
    assert [a.item(), b.item(), c.item()] == [-3, -2, 1]
    assert optimizer.param_groups[1]["param_names"] == ["b"]
    assert "(1): 1 parameters, lr=2" in repr(optimizer)


def test_a_parameter_without_a_gradient_is_left_alone():
    p = leaf([1.0])
    optimizer = optim.AdamW([p], weight_decay=1)
    optimizer.step()
    assert p.item() == 1 and optimizer.state_dict()["state"] == {}


def test_zero_grad():
    p = leaf([1.0])
    optimizer = optim.SGD([p])
    (p * p).sum().backward(create_graph=True)
    optimizer.zero_grad(set_to_none=False)
    assert p.grad.item() == 0 and not p.grad.requires_grad
    optimizer.zero_grad()
    assert p.grad is None


def test_a_closure_runs_with_gradients_on():
    p = leaf([3.0])

    def closure():
        (loss := (p * p).sum()).backward()
        return loss

    with ag.no_grad():
        assert optim.SGD([p], lr=0.5).step(closure).item() == 9
    assert p.item() == 0


def test_a_step_spoils_the_graphs_that_saved_the_parameter():
    p = leaf([3.0])
    loss = (p * p).sum()
    step_with(optim.SGD([p]), 1)
    with pytest.raises(RuntimeError, match="in-place"):
        loss.backward()


@pytest.mark.parametrize(("name", "lr"), [("SGD", 0.1), ("Adam", 0.1), ("LBFGS", 1)])
def test_values_are_trained(name, lr):
    a, b = ag.Value(0.0), ag.Value(0.0)
    optimizer = getattr(optim, name)([a, b], lr=lr)

    def closure():
        optimizer.zero_grad()
        (loss := (a - 1) ** 2 + (b + 2) ** 2).backward()
        return loss

    for _ in range(200):
        optimizer.step(closure)
    assert type(a.data) is float and (a.data, b.data) == pytest.approx((1, -2), abs=1e-3)


def test_a_subclass_in_pytorchs_style():
    class Sign(optim.Optimizer):
        def __init__(self, params, lr):
            super().__init__(params, {"lr": lr})

        @ag.no_grad()
        def step(self):
            for group in self.param_groups:
                for p in group["params"]:
                    self.state[p]["steps"] = self.state[p].get("steps", 0) + 1
                    p -= group["lr"] * p.grad.sign()

    p = leaf([0.0])
    optimizer = Sign([p], 0.5)
    step_with(optimizer, 9)
    assert p.item() == -0.5 and optimizer.state_dict()["state"] == {0: {"steps": 1}}


@pytest.mark.parametrize(
    ("make", "error", "complaint"),
    [
        (lambda p: optim.SGD([]), ValueError, "empty"),
        (lambda p: optim.SGD(p), TypeError, "list of parameters"),
        (lambda p: optim.SGD(nn.Linear(1, 1)), TypeError, r"model.parameters\(\)"),
        (lambda p: optim.SGD({p}), TypeError, "order"),
        (lambda p: optim.SGD([np.ones(2)]), TypeError, "ndarray"),
        (lambda p: optim.SGD([p * 2]), ValueError, "leaf"),
        (lambda p: optim.SGD([ag.tensor([1])]), TypeError, "int64"),
        (lambda p: optim.SGD([{"params": p}, {"params": p}]), ValueError, "more than one group"),
        (lambda p: optim.SGD([{"params": p, "lr": -1}]), ValueError, "lr must be at least 0"),
        (lambda p: optim.SGD([p], lr=float("nan")), ValueError, "lr"),
        (lambda p: optim.SGD([p], lr="1e-3"), TypeError, "lr must be a number"),
        (lambda p: optim.SGD([p], nesterov=True), ValueError, "momentum"),
        (lambda p: optim.SGD([p], differentiable=True), ValueError, "differentiable"),
        (lambda p: optim.Adam([p], momentum=0.9), TypeError, "no hyperparameter momentum"),
        (lambda p: optim.Adam([p], betas=(0.9, 1)), ValueError, "below 1"),
        (lambda p: optim.Adam([p], betas=0.9), ValueError, "two numbers"),
        (lambda p: optim.Adadelta([p], rho=1.5), ValueError, "rho"),
        (lambda p: optim.LBFGS([{"params": p}, {"params": leaf(1.0)}]), ValueError, "one group"),
        (lambda p: optim.LBFGS([p], line_search_fn="armijo"), ValueError, "strong_wolfe"),
        (lambda p: optim.LBFGS([p]).step(), TypeError, "closure"),
    ],
)
def test_bad_arguments(make, error, complaint):
    with pytest.raises(error, match=complaint):
        make(leaf([1.0]))


def test_a_subclass_may_extend_setstate():
    class Mine(optim.SGD):
        def __setstate__(self, state):
            super().__setstate__(state)
            self.param_groups[0].setdefault("added_later", 3)

    (group,) = copy.deepcopy(Mine([leaf([1.0])], lr=0.5)).param_groups
    assert (group["lr"], group["added_later"]) == (0.5, 3)


def test_a_group_from_a_used_up_generator_is_refused():
    body = nn.Linear(1, 1).parameters()
    assert sum(p.numel() for p in body) == 2
    with pytest.raises(ValueError, match="used up"):
        optim.SGD([{"params": body}, {"params": [leaf([1.0])]}])
