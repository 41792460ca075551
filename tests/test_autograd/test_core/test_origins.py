"""A second derivative through a linear or piecewise linear op is zero, and not "unused"."""

import weakref

import pytest

import autograd as ag
import nn.functional as F

FLAT = {
    "sum": lambda x: x,
    "scale": lambda x: 2 * x + 1,
    "relu": F.relu,
    "relu6": F.relu6,
    "leaky_relu": F.leaky_relu,
    "hardtanh": F.hardtanh,
    "clamp": lambda x: x.clamp(0, 1),
    "amax": lambda x: x.amax(1),
    "sort": lambda x: x.sort().values,
    "max_pool": lambda x: F.max_pool2d(x, 2),
    "avg_pool": lambda x: F.avg_pool2d(x, 2),
    "interpolate": lambda x: F.interpolate(x, scale_factor=2),
    "pad": lambda x: F.pad(x, (1, 1, 1, 1), "reflect"),
    "nll_loss": lambda x: F.nll_loss(x, ag.zeros(1, 4, 4, dtype=ag.int64)),
}


def is_zeros(gradient, like):
    return gradient.shape == like.shape and gradient.dtype == like.dtype and not gradient.any()


@pytest.mark.parametrize("function", FLAT.values(), ids=FLAT)
def test_every_way_of_asking_gives_zeros(function):
    x = ag.randn(1, 2, 4, 4, requires_grad=True)

    def slopes():
        yield ag.grad(function(x).sum(), x, create_graph=True)[0]
        yield ag.func.grad(lambda x: function(x).sum())(x)
        yield ag.func.vmap(ag.func.grad(lambda x: function(x).sum()))(x[None])
        x.grad = None
        function(x).sum().backward(create_graph=True)
        yield x.grad

    for slope in slopes():
        penalty = (slope**2).sum()
        (second,) = ag.grad(penalty, x, create_graph=True)
        assert is_zeros(second, x) and is_zeros(ag.grad(second.sum(), x)[0], x)
        for inputs in None, [x]:
            x.grad = None
            penalty.backward(inputs=inputs, retain_graph=True)
            assert is_zeros(x.grad, x)


def test_a_gradient_penalty_reaches_biases_and_earlier_inputs_but_no_stranger():
    z, bias, stranger = (ag.ones(2, requires_grad=True) for _ in range(3))
    weight = ag.tensor([3.0, -1.0], requires_grad=True)
    x = z.exp()
    (slope,) = ag.grad((x * weight + bias).relu().sum(), x, create_graph=True)
    penalty = (slope**2).sum()
    to_x, to_stranger = ag.grad(penalty, [x, stranger], allow_unused=True, retain_graph=True)
    assert is_zeros(to_x, x) and to_stranger is None
    penalty.backward()
    assert weight.grad.tolist() == [6, 0]
    assert is_zeros(bias.grad, bias) and is_zeros(z.grad, z) and stranger.grad is None


def test_a_detached_gradient_has_no_origin():
    x, w = ag.ones(2, requires_grad=True), ag.ones(2, requires_grad=True)
    (slope,) = ag.grad(x.relu().sum(), x, create_graph=True)
    (slope.detach() * w).sum().backward()
    assert x.grad is None


def test_a_polynomial_of_values_has_derivatives_of_every_order():
    x = ag.Value(3.0)
    y, found = x * x, []
    for _ in range(4):
        (y,) = ag.grad(y, x, create_graph=True)
        found.append(y.data)
    assert found == [6, 2, 0, 0]


def test_a_value_that_is_a_gradient_is_not_changed_by_it():
    x, w = ag.Value(3.0), ag.Value(2.0)
    (slope,) = ag.grad(x + 1, x, w, create_graph=True)
    assert ag.grad(slope, x)[0].data == 0 and ag.grad(w * 2, x, allow_unused=True) == (None,)


def test_an_origin_keeps_no_graph_alive():
    x = ag.ones(3, requires_grad=True)
    y = x.relu()
    node = weakref.ref(y.grad_fn)
    (slope,) = ag.grad(y.sum(), x, create_graph=True)
    del y
    assert node() is None and is_zeros(ag.grad(slope.sum(), x)[0], x)
