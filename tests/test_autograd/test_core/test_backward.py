import math
import threading

import numpy as np
import pytest

import autograd as ag
from autograd.core import Op, after_backward
from autograd.kernels.dispatch import SMALL
from tests.test_autograd.test_core.helpers import check, leaf, random_leaf


def two_layer_network():
    weights = [[[0.15, 0.20], [0.25, 0.30]], [0.35, 0.35], [[0.40, 0.45], [0.50, 0.55]], [0.60, 0.60]]
    w1, b1, w2, b2 = parameters = [leaf(w, ag.float64) for w in weights]
    x, y = np.array([0.05, 0.10]), np.array([0.01, 0.99])
    return parameters, lambda: (((x @ w1 + b1).relu() @ w2 + b2 - y) ** 2).sum()


def test_two_layer_network_has_the_worked_gradients():
    (w1, b1, w2, b2), compute_loss = two_layer_network()
    loss = compute_loss()
    loss.backward()
    check(loss, 0.879855390625, 1e-12)
    check(w1.grad, [[0.037368125, 0.046714375], [0.07473625, 0.09342875]], 1e-12)
    check(w2.grad, [[0.71757, -0.002581875], [0.73164, -0.0026325]], 1e-12)
    check(b1.grad, [0.7473625, 0.9342875], 1e-12)
    check(b2.grad, [1.876, -0.00675], 1e-12)


def test_two_layer_network_descends_to_the_worked_loss():
    parameters, compute_loss = two_layer_network()
    for _ in range(500):
        loss = compute_loss()
        loss.backward()
        with ag.no_grad():
            for p in parameters:
                p -= 0.01 * p.grad
                p.grad = None
    assert loss.item() == pytest.approx(1.173e-10, rel=1e-3)


@pytest.mark.parametrize("size", [2, 16 * SMALL])
def test_a_grad_shares_memory_with_nothing(size):
    a, b, seed = leaf(np.ones(size)), leaf(np.ones(size)), ag.ones(1, size, dtype=ag.float64)
    ((a.view(1, size) + b.view(1, size)) * 2).sum().backward()
    (a * 10).sum().backward()
    b.view(1, size).backward(seed)
    check(a.grad, np.full(size, 12))
    check(b.grad, np.full(size, 3))
    check(seed, np.ones((1, size)))


@pytest.mark.parametrize("size", [2, 16 * SMALL])
def test_returned_gradients_share_memory_with_nothing(size):
    a, b, seed = leaf(np.ones(size)), leaf(np.ones(size)), np.ones(size)
    middle = a * 1
    grads = [g.numpy() for g in ag.grad(middle + b, [middle, a, b], seed)] + [seed]
    assert not any(np.shares_memory(x, y) for i, x in enumerate(grads) for y in grads[:i])


def test_gradients_that_grow_in_place_do_not_spoil_each_other():
    x = random_leaf(130, 130)
    u, v = x * 2, x * 3
    both = (u + v) * 5  # u and v get the same array, and each then gets more
    (both + u * 7 + v[3] + v.T * 11).sum().backward()
    expected = np.full((130, 130), 25.0 + 14 + 33)
    expected[3] += 3 * 130
    check(x.grad, expected)


def test_the_second_derivative_of_a_relu_network_is_zeros():
    x, weight, bias = leaf([[1.0, -2.0]]), leaf([[3.0, 1.0], [0.0, 1.0]]), leaf([0.5, 0.5])
    (slope,) = ag.grad((x @ weight.T + bias).relu().sum(), x, create_graph=True)
    check(slope, [[3, 1]])
    to_x, to_weight, to_bias = ag.grad(slope.square().sum(), [x, weight, bias])
    check(to_x, [[0, 0]])
    check(to_weight, [[6, 2], [0, 0]])
    check(to_bias, [0, 0])


def test_those_zeros_come_from_a_transform_and_from_values_too():
    x, value = leaf([1.0, -2.0]), ag.Value(2.0)
    check(ag.grad(ag.func.grad(lambda x: x.relu().sum())(x).sum(), x)[0], [0, 0])
    (slope,) = ag.grad(value.relu(), value, create_graph=True)
    assert (slope.data, ag.grad(slope, value)[0].data) == (1, 0)


def test_a_diagnosis_sees_through_the_gradient_of_relu():
    x = leaf([0.0, 1.0])
    with ag.record():
        (slope,) = ag.grad(((x + 1).relu() - 1).sqrt().sum(), x, create_graph=True)
    assert "born in the forward of div" in str(ag.diagnose(slope))


def test_those_zeros_do_not_meet_an_infinite_derivative():
    x, y = leaf([0.0, 4.0]), leaf([1.0, 1.0])
    (slope,) = ag.grad((x.sqrt() + y).relu().sum(), y, create_graph=True)
    check(ag.grad(slope.sum(), x)[0], [0, 0])


def test_a_numpy_array_counts_with_the_values_it_had():
    scale, index = np.float32([2, 3]), np.array([0, 0])
    x, z = leaf([1.0, 1.0]), leaf([1.0, 2.0, 3.0])
    y = (x * scale).sum() + z[index].sum()
    scale[:], index[:] = 100, 2
    y.backward()
    check(x.grad, [2, 3])
    check(z.grad, [2, 0, 0])


def test_only_leaves_accumulate():
    x = leaf(1.0)
    y = x * 2 * 3 * 5
    y.backward(retain_graph=True)
    y.backward()
    check(x.grad, 60)
    with pytest.raises(RuntimeError, match=r"mul.*retain_graph"):
        y.backward()


def test_ops_that_save_nothing_can_be_passed_again():
    w = leaf([[1.0, 2.0]])
    transposed = w.T
    for _ in range(2):
        (transposed * 2).sum().backward()
    check(w.grad, [[4, 4]])


def test_a_gradient_has_its_leafs_dtype():
    narrow, wide = leaf([1.0, 2.0]), leaf([3.0, 4.0], ag.float64)
    (narrow[[1, 0]] * wide).sum().backward()
    assert (narrow.grad.dtype, wide.grad.dtype) == (ag.float32, ag.float64)
    check(narrow.grad, [4, 3])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: (x * 2).backward(), r"shape \(2,\) is not a scalar"),
        (lambda x: (x * 2).backward(ag.ones(3)), r"\(3,\) does not fit"),
        (lambda x: x.detach().sum().backward(), "does not require grad"),
        (lambda x: ag.grad(x.sum(), leaf(1.0)), "allow_unused"),
        (lambda x: ag.grad(x.sum(), ag.ones(2)), "input 0 does not require grad"),
        (lambda x: ag.grad([x.sum(), x.sum()], x, [None]), "1 gradients for 2 outputs"),
        (lambda x: x + ag.ones(3), r"add of shapes \(2,\), \(3,\)"),
        (lambda x: (x * 2).requires_grad_(False), "detach"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        call(leaf([1.0, 2.0]))


def test_grad_of_several_outputs_touches_no_grad_field():
    x, unused = leaf([1.0, 2.0]), leaf(1.0)
    middle = x * x
    grads = ag.grad([middle.sum(), middle * 3], [x, middle, unused], [None, ag.ones(2)], allow_unused=True)
    check(grads[0], [8, 16])
    check(grads[1], [4, 4])
    assert grads[2] is None
    assert x.grad is None


def test_grad_leaves_the_rest_of_the_graph_alone():
    x = leaf(2.0)
    early = x.exp()
    ag.grad(early * 3, early)
    early.backward()
    check(x.grad, math.exp(2))


def test_backward_into_chosen_inputs():
    x, y = leaf(2.0), leaf(3.0)
    (x * y).backward(inputs=[y])
    assert x.grad is None
    check(y.grad, 2)


def test_derivatives_of_any_order():
    x = leaf(0.7, ag.float64)
    y = (2 * x).sin()
    for order in range(1, 6):
        (y,) = ag.grad(y, x, create_graph=True)
        check(y, 2**order * math.sin(1.4 + order * math.pi / 2))


def test_create_graph_stores_a_differentiable_grad():
    x = leaf(3.0)
    (x**3).backward(create_graph=True)
    check(ag.grad(x.grad, x)[0], 18)


def test_hooks_replace_gradients_in_order_until_removed():
    x, seen = leaf([1.0]), []
    y = x * 2
    y.retain_grad()
    handle = y.register_hook(lambda grad: grad * 10)
    y.register_hook(lambda grad: seen.append(grad.item()))
    x.register_hook(lambda grad: grad + 1)
    y.sum().backward(retain_graph=True)
    handle.remove()
    y.sum().backward()
    assert seen == [10, 1]
    check(y.grad, [11])
    check(x.grad, [24])


def test_retain_grad_follows_a_write():
    y = leaf([1.0]) * 2
    y.retain_grad()
    y *= 5
    (y * 3).sum().backward()
    check(y.grad, [3])


def test_a_leafs_hook_fires_as_soon_as_its_gradient_is_complete():
    early, late, events = leaf(2.0), leaf(3.0), []
    first = early * 1
    first.register_hook(lambda _: events.append("first layer"))

    def stored(tensor):
        events.append(tensor.grad.item())
        after_backward(lambda: events.append(("end", early.grad.item())))

    late.register_post_accumulate_grad_hook(stored)
    (first * late * late).backward()
    assert events == [12, "first layer", ("end", 9)]


def test_float_refuses_to_cut_a_graph():
    x = leaf(1.0)
    loss = x * 2
    with pytest.raises(RuntimeError, match=r"\.item\(\)"):
        math.exp(x)
    assert math.exp(x.item()) == math.exp(x.detach()) == pytest.approx(math.e)
    assert f"{loss:.3f}" == "2.000"
    loss.backward()
    assert float(loss) == 2


def test_the_graph_can_be_walked():
    x = leaf([1.0])
    (parent, _), (constant, _) = (x * 2).grad_fn.next_functions
    assert parent.variable is x
    assert constant is None
    assert repr((x * 2).grad_fn) == "<MulBackward>"


def test_threads_accumulate_into_one_leaf():
    x = leaf(np.ones(50))

    def work():
        for _ in range(100):
            (x * 2).sum().backward()

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    check(x.grad, np.full(50, 800))


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    "clip",
    [
        lambda grad: grad.clamp_(max=3),
        lambda grad: grad.data.clamp_(max=3),
        lambda grad: grad.__setitem__(1, 3),
        lambda grad: grad.detach().numpy().__setitem__(1, 3),
    ],
)
def test_a_hook_may_change_the_gradient_in_place(clip, create_graph):
    def hook(grad):
        clip(grad)

    x, y = leaf([1.0, 1.0]), leaf([1.0, 1.0])
    x.register_hook(hook)
    (x + y).backward(ag.tensor([2.0, 4.0]), create_graph=create_graph)
    check(x.grad, [2, 3])
    check(y.grad, [2, 4])


def test_a_hook_that_changes_nothing_brings_back_no_nan():
    x = leaf([-1.0, 4.0])
    root = x.sqrt()
    root.register_hook(lambda grad: grad)
    ag.where(x > 0, root, 0.0).sum().backward()
    check(x.grad, [0, 0.25])


def test_hooks_work_inside_func_grad():
    def reversed_square(x):
        y = x * x
        y.register_hook(lambda grad: -grad)
        return y

    check(ag.vmap(ag.func.grad(reversed_square))(ag.tensor([1.0, 2.0])), [-2, -4])


def test_a_result_that_retained_its_gradient_can_become_a_leaf():
    y = leaf([1.0]) * 2
    y.retain_grad()
    (y.detach_().requires_grad_() * 3).backward()
    check(y.grad, [3])


def test_backward_into_no_inputs_is_an_error():
    with pytest.raises(ValueError, match="inputs is empty"):
        (leaf(1.0) * 2).backward(inputs=iter([]))


@pytest.mark.parametrize("size", [2, 16 * SMALL])
def test_one_array_that_a_rule_gives_to_two_inputs_is_not_shared(size):
    twice = Op("twice", lambda x, y: 2 * (x + y), joint=lambda grad, wanted: [2 * grad] * 2)
    x, y = leaf(np.ones(size)), leaf(np.ones(size))
    twice(x, y).sum().backward()
    x.sum().backward()
    check(y.grad, np.full(size, 2))


@pytest.mark.parametrize("start", [lambda: leaf(1.0), lambda: ag.Value(1.0)])
def test_grad_looks_no_further_back_than_its_inputs(start):
    old = start() * 2
    x = old * 3
    y = x * x
    place = (old, "parent0") if isinstance(old, ag.Value) else (old.grad_fn, "parents")
    setattr(*place, 1)  # a walk through it would fail
    assert ag.grad(y, x)[0].item() == 12


def test_an_operator_gives_way_to_a_class_that_it_does_not_know():
    class Identity:
        def __rmatmul__(self, other):
            return other

    x = leaf([1.0])
    assert x @ Identity() is x
    with pytest.raises(TypeError, match="Identity"):
        x + Identity()


def test_equal_numbers_keep_their_own_sign_and_dtype():
    for dtype in ag.float32, ag.float64:
        x = ag.ones(1, dtype=dtype)
        assert [(x / zero).item() for zero in (0.0, -0.0, 0)] == [math.inf, -math.inf, math.inf]
        assert (x * 0.1).item() == dtype.type(0.1)


def test_deleting_a_gradient_clears_it():
    x = leaf([1.0])
    x.backward()
    del x.grad
    assert x.grad is None
