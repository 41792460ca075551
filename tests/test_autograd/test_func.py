import itertools
import math

import numpy as np
import pytest

import autograd as ag
import nn
import nn.functional as F
from autograd.func import functional_call, grad, grad_and_value, hessian, jacfwd, jacrev, jvp, vjp, vmap
from tests.test_autograd.test_core.helpers import check, leaf

X = np.array([0.3, -0.8, 1.1])


def forward_derivative(f):
    return lambda x: jvp(f, (x,), (ag.ones_like(x),))[1]


DERIVATIVES = [grad, forward_derivative, jacrev, jacfwd]


@pytest.mark.parametrize("transforms", list(itertools.product(DERIVATIVES, repeat=3)))
def test_derivatives_nest_in_any_order(transforms):
    def function(x):
        return (2 * x).sin()

    for transform in transforms:
        function = transform(function)
    check(vmap(function)(X), -8 * np.cos(2 * X))


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(DERIVATIVES, repeat=2)))
def test_an_inner_derivative_is_not_confused_with_an_outer_one(outer, inner):
    one = ag.tensor(1.0)
    check(outer(lambda x: x * inner(lambda y: x + y)(one))(one), 1)
    check(outer(lambda x: x * inner(lambda y: x * y)(x))(one * 3), 6)


def test_transforms_compose_with_backward():
    x = leaf(X)
    grad(lambda x: vmap(lambda v: v**3)(x).sum())(x).sum().backward()
    check(x.grad, 6 * X)


def test_no_grad_inside_and_outside():
    def function(x):
        with ag.no_grad():
            constant = x * x
        return x * constant * x.detach()

    x = leaf(2.0)
    with ag.no_grad():
        result = grad(function)(x)
    check(result, 8)
    assert not result.requires_grad


def test_trees_argnums_and_aux():
    def function(tree, scale, unused):
        return (tree["a"] * tree["b"][0]).sum() * scale, {"twice": tree["a"] * 2, "note": "kept"}

    tree, scale = {"a": ag.tensor(X), "b": (ag.tensor(2.0),)}, ag.tensor(3.0)
    grads, (value, aux) = grad_and_value(function, (0, -1), has_aux=True)(tree, scale, ag.ones(2))
    check(grads[0]["a"], [6, 6, 6])
    check(grads[0]["b"][0], 3 * X.sum())
    check(grads[1], [0, 0])
    check(value, 6 * X.sum())
    check(aux["twice"], 2 * X)
    assert aux["note"] == "kept"
    assert not aux["twice"].requires_grad


@pytest.mark.parametrize("jacobian", [jacrev, jacfwd])
def test_jacobians_of_several_inputs_and_outputs(jacobian):
    matrix = np.arange(6.0).reshape(2, 3)
    found, aux = jacobian(lambda m, x: ({"product": m @ x, "sum": x.sum()}, x * 2), (0, 1), has_aux=True)(
        matrix, X
    )
    check(found["product"][0], np.einsum("ij,k->ijk", np.eye(2), X))
    check(found["product"][1], matrix)
    check(found["sum"][0], np.zeros((2, 3)))
    check(found["sum"][1], np.ones(3))
    check(aux, 2 * X)


def test_hessian():
    check(hessian(lambda x: x.sum().exp() + (x**3).sum())(X), math.exp(X.sum()) + np.diag(6 * X))


def test_a_pullback_can_be_used_again():
    value, pull = vjp(lambda a, b: (a * b, a), X, X * 2)
    check(value[0], 2 * X * X)
    for scale in 1, 2:
        to_a, to_b = pull((np.full(3, scale), np.ones(3)))
        check(to_a, 2 * scale * X + 1)
        check(to_b, scale * X)


@pytest.mark.parametrize("chunk_size", [None, 2])
def test_vmap_dims(chunk_size):
    a, b = np.arange(6.0).reshape(2, 3), np.array([10.0, 20.0])
    mapped = vmap(
        lambda d, k: (d["a"] * d["b"] * k, d["b"]),
        ({"a": 1, "b": None}, None),
        (-1, 0),
        chunk_size=chunk_size,
    )
    product, shared = mapped({"a": a, "b": ag.tensor(b)}, 2)
    check(product, a * b[:, None] * 2)
    check(shared, [b] * 3)


def test_vmap_promotes_as_for_one_example():
    assert vmap(lambda scalar: scalar * ag.ones(2))(X).dtype == ag.float32


def test_randomness_under_vmap():
    def noise(x):
        return F.dropout(x) + ag.randn(50)

    ones = ag.ones(2, 50)
    assert ag.equal(*vmap(noise, randomness="same")(ones))
    assert not ag.equal(*vmap(lambda x: F.dropout(x), randomness="different")(ones))
    with pytest.raises(RuntimeError, match="randomness"):
        vmap(noise)(ones)


def test_writes_inside_transforms():
    def function(x):
        out = ag.zeros(3, dtype=ag.float64)
        tail = out[1:]
        tail[0] = x[0] * x[1]
        out += x
        x *= 2
        x[x < 0] = 0
        return tail.sum() + x.sum()

    batch = ag.tensor(np.stack([X, -X]))
    check(vmap(grad(function))(batch), [[1.2, 1.3, 3], [0.8, 2.7, 1]])
    check(vmap(jacfwd(lambda x: function(x * 1)))(batch), [[1.2, 1.3, 3], [0.8, 2.7, 1]])
    check(batch, [X, -X])


def test_vmap_and_jvp_write_to_their_arguments():
    x = ag.zeros(2, 3)
    vmap(lambda column, step: column.add_(step) * 1, (1, 0), chunk_size=2)(x, ag.arange(3.0))
    check(x, [[0, 1, 2]] * 2)
    jvp(lambda x: x.mul_(2), (x,), (ag.ones(2, 3),))
    check(x, [[0, 2, 4]] * 2)


def test_a_tensor_from_outside_does_not_stay_a_box():
    total = ag.zeros((), dtype=ag.float64)
    check(grad(lambda x: total.add_(x.sum()) * 2)(X), [2, 2, 2])
    check(total, X.sum())
    with pytest.raises(RuntimeError, match="from outside"):
        vmap(lambda x: total.add_(x) * 1)(X)
    check(total, X.sum())


def test_per_sample_gradients_equal_a_loop():
    ag.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(1, 2, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 3)
    ).double()
    images, labels = ag.randn(4, 1, 6, 6).double(), ag.tensor([0, 2, 1, 2])

    def loss(parameters, image, label):
        return F.cross_entropy(functional_call(model, parameters, image[None]), label[None])

    parameters = dict(model.named_parameters())
    found = vmap(grad(loss), (None, 0, 0))(parameters, images, labels)
    for i in range(4):
        expected = ag.grad(loss(parameters, images[i], labels[i]), list(parameters.values()))
        for name, gradient in zip(parameters, expected, strict=True):
            check(found[name][i], gradient.numpy())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: grad(lambda x: x)(X), r"0-d tensor, not shape \(3,\)"),
        (lambda: grad(lambda x: x.sum())(np.arange(3)), "floating-point"),
        (lambda: grad(lambda x: x.sum(), 1)(X), "argnums"),
        (lambda: grad(lambda x: x.sum(), has_aux=True)(X), "pair"),
        (lambda: grad(lambda x: ag.tensor(math.exp(x)))(ag.tensor(1.0)), "item"),
        (lambda: grad(lambda x: x.sum().backward())(X), "func.grad"),
        (lambda: jvp(ag.sin, (X,), (X[:2],)), "does not fit"),
        (lambda: jvp(ag.sin, (X,), (X, X)), "structure"),
        (lambda: vmap(ag.add)(X, X[:2]), r"\[2, 3\]"),
        (lambda: vmap(ag.sin, 1)(X), "dimension 1"),
        (lambda: vmap(lambda x: x if x > 0 else -x)(X), "ag.where"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        call()
