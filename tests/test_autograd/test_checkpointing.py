import weakref

import pytest

import autograd as ag
import nn
import nn.functional as F
from autograd.core import array_of
from tests.test_autograd.test_core.helpers import check, leaf, random_leaf


def test_the_same_gradients_buffers_and_random_numbers():
    def train(wrap):
        ag.manual_seed(0)
        generator = ag.Generator().manual_seed(1)
        block = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ReLU(inplace=True), nn.Dropout(0.5))

        def noisy(x, scale):
            return wrap(block, x) * ag.rand(4, generator=generator) * scale, x.sin()

        x = ag.randn(8, 4, requires_grad=True)
        y, other = wrap(noisy, wrap(block, x), scale=2)
        (y.square().sum() + other.sum()).backward()
        results = [x.grad, *(p.grad for p in block.parameters()), *block.buffers()]
        return [t.tolist() for t in (*results, ag.rand(1), ag.rand(1, generator=generator))]

    assert train(ag.checkpoint) == train(lambda function, *args, **kwargs: function(*args, **kwargs))


def test_batch_norm_is_updated_once():
    norm = nn.BatchNorm1d(1)
    (ag.checkpoint(norm, leaf([[9.0], [11.0]]), use_reentrant=False) ** 2).sum().backward()
    check(norm.running_mean, [1.0])
    check(norm.running_var, [1.1])


def test_a_buffer_is_read_as_the_first_run_found_it():
    counter, x = ag.ones(1), leaf([1.0])

    def counted(x):
        counter.add_(1)
        return x * (counter + 0)

    ag.checkpoint(counted, ag.checkpoint(counted, x)).sum().backward()
    check(x.grad, [6])
    check(counter, [3])


def test_intermediates_are_dropped_and_computed_once_more():
    arrays = []

    def function(x):
        hidden = x.exp()
        arrays.append(weakref.ref(array_of(hidden)))
        return hidden.sin().sum()

    y = ag.checkpoint(function, leaf([1.0]))
    assert [array() for array in arrays] == [None]
    y.backward()
    assert [array() for array in arrays] == [None, None]


def test_any_order():
    w = random_leaf(3, seed=1)

    def function(x, _):
        return ag.checkpoint(lambda x: F.softmax(x * w, 0).log(), x)

    assert ag.gradgradcheck(function, (random_leaf(3), w))
    check(ag.func.jacfwd(function)(w, w), ag.func.jacrev(function)(w, w).detach().numpy())


def test_a_changed_input_is_an_error():
    x = leaf([1.0]) * 1
    y = ag.checkpoint(lambda x: (x + 1).sin(), x)
    x += 1
    with pytest.raises(RuntimeError, match=r"checkpoint.*in-place"):
        y.sum().backward()


def test_a_function_that_changes_is_an_error():
    functions = [ag.sin, ag.exp]
    y = ag.checkpoint(lambda x: functions.pop()(x), leaf([1.0]))
    with pytest.raises(RuntimeError, match=r"exp.*became sin"):
        y.sum().backward()


def test_a_lambda_that_reads_a_loop_variable_is_an_error_and_not_a_wrong_gradient():
    y = x = leaf([1.0])
    for weight in leaf([2.0]), leaf([3.0]):
        y = ag.checkpoint(lambda h: h * weight, y)  # noqa: B023
    with pytest.raises(RuntimeError, match="another result"):
        y.backward()
    assert x.grad is None


def test_parameters_that_functional_call_has_put_back_are_noticed():
    class Checkpointed(nn.Linear):
        def forward(self, x):
            return ag.checkpoint(super().forward, x)

    y = ag.func.functional_call(Checkpointed(1, 1, bias=False), {"weight": leaf([[5.0]])}, leaf([[1.0]]))
    with pytest.raises(RuntimeError, match="another result"):
        y.backward()


def test_a_weight_may_be_unfrozen_before_backward_and_freezing_one_is_a_clear_error():
    x, weight = leaf([2.0]), ag.tensor([3.0])
    y = ag.checkpoint(ag.mul, x, weight)
    weight.requires_grad_()
    check(ag.grad(y, x, create_graph=True)[0], [3])

    y = ag.checkpoint(ag.mul, x, weight)
    weight.requires_grad_(False)
    with pytest.raises(RuntimeError, match="no longer requires grad"):
        y.backward()


def test_the_function_may_differentiate_inside():
    def slope_times_x(x):
        return ag.grad(x**3, x, create_graph=True)[0] * x

    x = leaf(2.0)
    ag.checkpoint(slope_times_x, x, determinism_check="none", debug=False).backward()
    check(x.grad, 36)
