"""Higher derivatives and transforms inside a compiled call, and every kind of backward pass from outside."""

import types

import pytest

import autograd as ag
import nn
import optim
from tests.test_autograd.test_compiler.comparing import mlp, outcome, same_as_plain

CALLS = range(4)


def leaf(*shape):
    return ag.randn(*shape, requires_grad=True)


def kind_of(result):
    """An error may name the compiled call where the plain one names an op."""
    return type(result) if isinstance(result, Exception) else result


@pytest.mark.parametrize("inside", [False, True])
@same_as_plain(replays=2)
def test_a_loss_of_second_derivatives(compile, inside):
    model = mlp()
    optimizer = optim.SGD(model.parameters(), lr=0.1)

    def residual(x):
        x.requires_grad_()
        (slope,) = ag.grad(model(x).sum(), x, create_graph=True)
        (curvature,) = ag.grad(slope.sum(), x, create_graph=True)
        return (curvature + slope).square().mean()

    def step(x, loss_of=residual):
        optimizer.zero_grad()
        loss_of(x).backward()
        optimizer.step()

    compiled = compile(step if inside else residual)
    for _ in CALLS:
        x = ag.randn(4, 3)
        yield compiled(x) if inside else step(x, compiled), model, x


@same_as_plain(replays=3)
def test_a_leaf_that_the_call_makes(compile):
    model = mlp()

    @compile
    def forces(x):
        x = x.detach().requires_grad_()
        return ag.grad(model(x).sum(), x, create_graph=True)[0]

    for _ in CALLS:
        forces(ag.randn(4, 3)).square().sum().backward()
        yield model


@same_as_plain(replays=2)
def test_second_derivatives_from_outside_after_everything_has_changed(compile):
    model, config = mlp(nn.BatchNorm1d(4), nn.Dropout(0.5)), types.SimpleNamespace(scale=1.0)
    f = compile(lambda x: (model(x) * config.scale).sigmoid())
    for _ in CALLS:
        x = leaf(4, 3)
        out = f(x)
        config.scale += 1
        model.eval()
        (slope,) = ag.grad(out.square().sum(), x, create_graph=True)
        slope.square().sum().backward()
        model.train()
        yield slope, x, model


@pytest.mark.parametrize(
    "transformed",
    [
        lambda f, x: ag.func.grad(lambda x: f(x).sum())(x),
        lambda f, x: ag.func.vmap(ag.func.grad(lambda x: f(x).sum()))(x),
        lambda f, x: ag.func.jvp(f, (x,), (x.cos(),)),
        lambda f, x: ag.func.vjp(f, x)[1](x[:, :2]),
        lambda f, x: (ag.func.jacrev(f)(x[0]), ag.func.jacfwd(f)(x[0])),
        lambda f, x: ag.func.hessian(lambda x: f(x).sum())(x[0]),
        lambda f, x: ag.func.functional_call(f, {"0.weight": x.sin()}, (x,)),
    ],
)
@same_as_plain(replays=3)
def test_transforms_inside_and_around(compile, transformed):
    model = mlp()
    inside, around = compile(lambda x: transformed(model, x)), ag.compile(model)
    for _ in CALLS:
        x = leaf(4, 3)
        result = inside(x)
        sum(y.square().sum() for y in ag.core.trees.leaves(result)).backward()
        yield result, x, model, transformed(around, x)


@same_as_plain(replays=3)
def test_results_that_lead_to_each_other(compile):
    model = mlp()
    f = compile(lambda x: (hidden := model[0](x), model[2](hidden.tanh())))
    for _ in CALLS:
        hidden, out = f(ag.randn(4, 3))
        hidden.retain_grad()
        out.sum().backward()
        yield hidden.grad, model


@same_as_plain(replays=3)
def test_results_that_are_differentiated_one_by_one(compile):
    f = compile(lambda x, y: (x.exp(), y.sin()))
    for _ in CALLS:
        x, y = leaf(3), leaf(3)
        first, second = f(x, y)
        first.sum().backward()
        yield x, y
        second.sum().backward()
        yield x, y, outcome(first.sum().backward)


@pytest.mark.parametrize("function", [lambda x: x.exp()[1:], lambda x: x[[0, 0, 2]] * 2, lambda x: x + 1])
@pytest.mark.parametrize("retain_graph", [False, True])
@same_as_plain(replays=3)
def test_backward_twice(compile, function, retain_graph):
    f = compile(function)
    for _ in CALLS:
        x = leaf(3)
        loss = f(x).sum()
        loss.backward(retain_graph=retain_graph)
        yield kind_of(outcome(loss.backward)), x


@same_as_plain(replays=3)
def test_backward_after_the_calls_own(compile):
    @compile
    def f(x):
        loss = x.exp().sum()
        loss.backward()
        return loss

    for _ in CALLS:
        loss = f(x := leaf(3))
        yield (
            float(loss),
            kind_of(outcome(loss.backward)),
            kind_of(outcome(ag.grad, loss, x, allow_unused=True)),
        )


@pytest.mark.parametrize("function", [ag.exp, ag.sin, ag.relu, lambda x: x * 2, lambda x: (x.exp(), x.sin())])
@pytest.mark.parametrize("target", ["input", "result"])
@same_as_plain(replays=3)
def test_a_write_before_backward(compile, function, target):
    f = compile(function)
    for _ in CALLS:
        middle = (x := leaf(3)) * 1
        result = ag.core.trees.leaves(f(middle))[0]
        (middle if target == "input" else result).add_(1)
        yield outcome(result.sum().backward), x


@same_as_plain(replays=3)
def test_an_array_that_changes_before_backward(compile):
    f, weight = compile(ag.mul), leaf(3)
    for _ in CALLS:
        array = ag.randn(3).numpy()
        out = f(weight, ag.as_tensor(array))
        array[:] = 0
        out.sum().backward()
        yield weight


@same_as_plain(replays=6)
def test_the_branch_not_taken_adds_nothing_across_the_call(compile):
    root, choose = compile(ag.sqrt), compile(lambda x, y: ag.where(x > 0, y, 0) * 2)
    for _ in CALLS:
        x = ag.tensor([-1.0, 0.0, 4.0], requires_grad=True)
        ag.where(x > 0, root(x), 0).sum().backward()
        choose(x, x.sqrt()).sum().backward()
        yield x


@same_as_plain(replays=3)
def test_views_stay_views(compile):
    f = compile(lambda x: (x[0], *(x * 2).chunk(2), (y := x.exp() + 1), y.t()))
    for _ in CALLS:
        x = ag.randn(2, 3)
        results = f(x)
        for result in results:
            result.mul_(2)
        yield results, x, [result.is_contiguous() for result in results]


@same_as_plain(replays=6)
def test_several_calls_before_one_backward(compile):
    cell, hidden = compile(nn.GRUCell(3, 4)), ag.zeros(2, 4)
    for _ in range(9):
        hidden = cell(ag.randn(2, 3), hidden)
    hidden.sum().backward()
    yield cell


@pytest.mark.parametrize("frees", [False, True])
@same_as_plain(replays=2)
def test_a_result_that_the_call_has_spoilt_or_freed(compile, frees):
    weight = ag.randn(3, requires_grad=True)

    @compile
    def f(x):
        y = (weight * x).sum()
        y.backward() if frees else x.add_(1)
        return y

    for _ in range(4):
        weight.grad = None
        yield outcome(f(ag.randn(3)).backward), weight
