import gc
import weakref

import numpy as np
import pytest

import autograd as ag
from autograd.core import array_of
from tests.test_autograd.test_core.helpers import check, leaf, random_leaf


class ScaledExp(ag.Function):
    @staticmethod
    def forward(ctx, x, scale, y):
        out = (scale * x).exp() * y
        ctx.scale = scale
        ctx.save_for_backward(out, x)
        return out

    @staticmethod
    def backward(ctx, grad):
        out, x = ctx.saved_tensors
        return grad * out * ctx.scale, None, grad * (ctx.scale * x).exp() if ctx.needs_input_grad[2] else None


class SinCos(ag.Function):
    @staticmethod
    def forward(x):
        return x.sin(), "text", x > 1, x.cos()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(output[0], output[3])

    @staticmethod
    def backward(ctx, grad_sin, _, __, grad_cos):
        sin, cos = ctx.saved_tensors
        return grad_sin * cos - grad_cos * sin


class NumpyRelu(ag.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.positive = x > 0
        return ag.from_numpy(np.maximum(x.numpy(), 0))

    @staticmethod
    def backward(ctx, grad):
        return grad.mul_(ctx.positive)


class Reversal(ag.Function):
    @staticmethod
    def forward(ctx, x):
        return x

    @staticmethod
    def backward(ctx, grad):
        return -grad


@pytest.mark.parametrize(
    ("function", "plain"),
    [
        (lambda x: ScaledExp.apply(x, 0.5, x.sum()), lambda x: (0.5 * x).exp() * x.sum()),
        (lambda x: SinCos.apply(x)[0] * SinCos.apply(x)[3], lambda x: x.sin() * x.cos()),
        (lambda x: ag.stack(SinCos.apply(x)[::3]).prod(0), lambda x: x.sin() * x.cos()),
        (lambda x: NumpyRelu.apply(x - 1) * x, lambda x: (x - 1).relu() * x),
    ],
)
def test_any_order_and_every_transform(function, plain):
    x, batch = random_leaf(3), random_leaf(4, 3).detach()
    assert ag.gradcheck(function, x)
    assert ag.gradgradcheck(function, x)
    for transform in ag.func.jacrev, ag.func.jacfwd, ag.func.hessian:
        check(ag.vmap(transform(function))(batch), ag.vmap(transform(plain))(batch).numpy())


def test_other_outputs_pass_through():
    _, text, mask, _ = SinCos.apply(leaf([2.0]))
    assert (text, mask.tolist(), mask.requires_grad) == ("text", [True], False)


def test_an_input_may_be_returned():
    x = leaf([1.0])
    y = Reversal.apply(x)
    y += 1
    y.sum().backward()
    check(x, [1])
    check(x.grad, [-1])


def test_backward_may_change_its_gradient_in_place():
    x = leaf([-1.0, 1.0])
    ((x + NumpyRelu.apply(x)) * 3).sum().backward()
    check(x.grad, [3, 6])


def test_a_saved_input_is_checked():
    x = leaf([1.0]) * 1
    y = ScaledExp.apply(x, 1.0, ag.ones(1))
    x += 1
    with pytest.raises(RuntimeError, match=r"ScaledExp.*in-place"):
        y.sum().backward()


def test_backward_frees_what_was_saved():
    gc.disable()
    try:
        x = leaf([1.0]) * 1
        array, y = weakref.ref(array_of(x)), ScaledExp.apply(x, 1.0, ag.ones(1)).sum()
        del x
        assert array() is not None
        y.backward()
        assert array() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("backward", "message"),
    [(lambda ctx, g: (g, g), "2 gradients for 1"), (lambda ctx, g: g[:1], r"shape \(1,\) for argument 0")],
)
def test_a_wrong_backward_is_named(backward, message):
    broken = type("Broken", (Reversal,), {"backward": staticmethod(backward)})
    with pytest.raises(RuntimeError, match=f"Broken.*{message}"):
        broken.apply(leaf([1.0, 2.0])).sum().backward()


def test_gradcheck_catches_a_wrong_derivative():
    assert not ag.gradcheck(Reversal.apply, random_leaf(2), raise_exception=False)
    with pytest.raises(RuntimeError, match=r"input 0 at \(0,\) is -1, but finite differences give"):
        ag.gradcheck(Reversal.apply, random_leaf(2))
    with pytest.raises(ValueError, match="float64"):
        ag.gradcheck(ag.sin, leaf([1.0]))


def test_gradgradcheck_catches_a_backward_that_is_not_differentiable():
    class Square(ag.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.slope = 2 * x
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.slope

    assert ag.gradcheck(Square.apply, random_leaf(2))
    assert not ag.gradgradcheck(Square.apply, random_leaf(2), raise_exception=False)


class Asking(ag.Function):
    """A product that saves and computes only what `requires_grad` asks for."""

    @staticmethod
    def forward(ctx, x, y):
        if x.requires_grad or y.requires_grad:
            ctx.save_for_backward(x, y)
        return x * y

    @staticmethod
    def backward(ctx, grad):
        x, y = ctx.saved_tensors
        return grad * y if x.requires_grad else None, grad * x if y.requires_grad else None


@pytest.mark.parametrize("create_graph", [False, True])
def test_forward_and_backward_see_which_inputs_require_grad(create_graph):
    x = leaf([2.0])
    check(ag.grad(Asking.apply(x, ag.tensor([3.0])), x, create_graph=create_graph)[0], [3])


def test_requires_grad_is_seen_under_transforms_too():
    slope = ag.func.grad(Asking.apply)
    assert not slope(ag.tensor(2.0), ag.tensor(3.0)).requires_grad
    check(slope(ag.tensor(2.0), ag.tensor(3.0)), 3)
    check(ag.vmap(slope)(ag.ones(2), ag.tensor([3.0, 4.0])), [3, 4])


@pytest.mark.parametrize("detach", [False, True])
@pytest.mark.parametrize("stores", [False, True])
def test_a_graph_that_forward_builds_reaches_backward(detach, stores):
    class Cube(ag.Function):
        @staticmethod
        def forward(ctx, x):
            with ag.enable_grad():
                x = x.detach().requires_grad_() if detach else x
                y = x**3
            ctx.save_for_backward(x, y)
            return y.detach()

        @staticmethod
        def backward(ctx, grad):
            x, y = ctx.saved_tensors
            if not stores:
                return ag.grad(y, x, grad)
            y.backward(grad)
            return x.grad

    x = leaf([2.0])
    Cube.apply(x).backward()
    check(x.grad, [12])


def test_backward_may_differentiate_by_a_saved_input():
    class Cube(ag.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            (x,) = ctx.saved_tensors
            with ag.enable_grad():
                return ag.grad(x**3, x, grad)

    x = leaf([2.0])
    Cube.apply(x).backward()
    check(x.grad, [12])


def test_setup_context_gets_defaults_and_named_arguments():
    class Scale(ag.Function):
        @staticmethod
        def forward(x, factor=2):
            return x * factor

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.factor = inputs[1]

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.factor, None

    x = leaf([1.0])
    (Scale.apply(x) + Scale.apply(x, factor=10)).backward()
    check(x.grad, [12])
    with pytest.raises(TypeError, match="takes y by position"):
        Asking.apply(x, y=x)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_changing_an_input_and_marking_it_dirty_is_a_clear_error(requires_grad):
    class Double(ag.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x.mul_(2))
            return x

    with pytest.raises(RuntimeError, match=r"cannot change an input .* in place: change a clone"):
        Double.apply(ag.ones(1, requires_grad=requires_grad) * 1)


def test_a_function_s_own_vjp_and_jvp_are_used():
    class Scaled(ag.Function):
        @staticmethod
        def forward(ctx, x, factor, y):
            ctx.save_for_forward(y)
            return x * y * factor

        @staticmethod
        def vjp(ctx, grad):
            return 7 * grad, None, None

        @staticmethod
        def jvp(ctx, x_tangent, factor_tangent, y_tangent):
            assert factor_tangent is None
            return 100 * ctx.saved_tensors[0] * x_tangent + y_tangent

    x, y = ag.ones(2, requires_grad=True), ag.tensor([2.0, 3.0])
    Scaled.apply(x, 2, y).sum().backward()
    assert x.grad.tolist() == [7, 7]
    assert ag.func.jvp(lambda x: Scaled.apply(x, 2, y), (ag.ones(2),), (ag.ones(2),))[1].tolist() == [
        200,
        300,
    ]
    assert ag.func.jacfwd(lambda x: Scaled.apply(x, 2, y))(ag.ones(2)).tolist() == [[200, 0], [0, 300]]


def test_a_context_s_private_names_are_the_user_s():
    class Keeps(ag.Function):
        @staticmethod
        def forward(ctx, x):
            ctx._non_differentiable = 3
            return x * 3

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx._non_differentiable

    x = ag.ones(1, requires_grad=True)
    Keeps.apply(x).backward()
    assert x.grad.item() == 3
