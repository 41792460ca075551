import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

import autograd as ag
import nn
import nn.functional as F
from autograd.core import array_of, wrap
from tests.test_autograd.test_core.helpers import check, leaf, random_leaf

picks = st.integers(0, 1000)


def transposed(x):
    return x.swapaxes(0, -1) if isinstance(x, np.ndarray) else x.transpose(0, -1)


VIEWS = [
    lambda x: x[0],
    lambda x: x[..., -1],
    lambda x: x[1:] if len(x) > 1 else x[:],
    lambda x: x[..., ::2],
    lambda x: x[::-1],
    lambda x: x[None] if x.ndim < 4 else x[...],
    lambda x: x.reshape(-1),
    lambda x: x.reshape(len(x), -1),
    transposed,
]
INDICES = [
    lambda x: ...,
    lambda x: -1,
    lambda x: (..., slice(None, None, 2)),
    lambda x: [0, -1, 0],
    lambda x: (..., [0, 0]),
    lambda x: np.arange(np.prod(x.shape)).reshape(x.shape) % 3 == 0,
]


def run(program, start):
    """Run the same steps on an array or a tensor. Returns everything that they made."""
    made = [start]
    for step in program:
        step(made)
    return made


def weighted_sum(made):
    return sum(
        (x * np.cos(np.arange(i, i + np.prod(x.shape))).reshape(x.shape)).sum() for i, x in enumerate(made)
    )


class ViewsAndWrites(RuleBasedStateMachine):
    """Random views and writes, on a tensor and on a C-ordered NumPy twin. The tensor lies channels-last."""

    START = np.random.default_rng(0).uniform(0.5, 1.5, (2, 3, 2, 2))

    def __init__(self):
        super().__init__()
        self.program = []

    def add(self, pick, step):
        def on_pick(made):
            candidates = [x for x in made if x.ndim]
            step(made, candidates[pick % len(candidates)])

        self.program.append(on_pick)

    @rule(pick=picks, view=st.sampled_from(VIEWS))
    def view(self, pick, view):
        self.add(pick, lambda made, x: made.append(view(x) if view(x).ndim else x[...]))

    @rule(pick=picks)
    def compute(self, pick):
        self.add(pick, lambda made, x: made.append(np.sin(x.reshape(-1) + 1)))

    @rule(pick=picks, source=picks, index=st.sampled_from(INDICES), constant=st.booleans())
    def assign(self, pick, source, index, constant):
        def step(made, x):
            shape = x[index(x)].shape
            ramp = np.arange(1.0, np.prod(shape) + 1).reshape(shape)
            x[index(x)] = ramp if constant else made[source % len(made)].mean() * ramp

        self.add(pick, step)

    @rule(pick=picks, source=picks, multiply=st.booleans())
    def update(self, pick, source, multiply):
        def step(made, x):
            other = np.cos(made[source % len(made)].mean())
            if multiply:
                x *= other
            else:
                x += other

        self.add(pick, step)

    @rule(pick=picks)
    def shift(self, pick):
        def step(made, x):
            x[1:] = x[:-1]

        self.add(pick, step)

    @invariant()
    def agrees_with_numpy(self):
        start = wrap(self.START.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)).requires_grad_()
        made = run(self.program, start * 1)
        for tensor, array in zip(made, run(self.program, self.START.copy()), strict=True):
            check(tensor, array)

        direction = np.random.default_rng(1).standard_normal(self.START.shape)
        above, below = (weighted_sum(run(self.program, self.START + h * direction)) for h in (1e-6, -1e-6))
        expected = pytest.approx((above - below) / 2e-6, rel=1e-5, abs=1e-5)
        (gradient,) = ag.grad(weighted_sum(made), start)
        assert (gradient * direction).sum().item() == expected

        def function(x):
            return weighted_sum(run(self.program, x * 1))

        assert ag.func.jvp(function, (self.START,), (direction,))[1].item() == expected
        gradients = ag.func.vmap(ag.func.grad(function))(np.stack([self.START * 2, self.START]))
        assert (gradients[1] * direction).sum().item() == expected


TestViewsAndWrites = ViewsAndWrites.TestCase
TestViewsAndWrites.settings = settings(max_examples=25, stateful_step_count=10)


def test_a_write_through_a_view_of_a_convolution_lands():
    x = leaf(np.ones((1, 1, 2, 2), np.float32))
    y = F.conv2d(x, ag.ones(3, 1, 1, 1))
    flat = y.view(1, -1)
    flat[0, 1:] = 0
    y *= 2
    check(flat, [[2] + [0] * 11])
    flat.sum().backward()
    check(x.grad, [[[[2, 0], [0, 0]]]])


@pytest.mark.parametrize("share", [lambda y: None, lambda y: y.detach()], ids=["private", "shared"])
def test_overwriting_a_saved_value_names_the_op(share):
    y = leaf([0.0, 1.0]).exp()
    share(y)
    y += 1
    with pytest.raises(RuntimeError, match=r"exp.*in-place"):
        y.sum().backward()


def test_an_optimizers_write_is_noticed_but_one_through_data_is_not():
    w = leaf([2.0])
    y = w * w
    w.data.add_(0)
    y.sum().backward(retain_graph=True)
    with ag.no_grad():
        w -= 1
    with pytest.raises(RuntimeError, match=r"mul.*in-place"):
        y.sum().backward()


@pytest.mark.parametrize("share", [lambda y: None, lambda y: y.detach()], ids=["private", "shared"])
def test_an_in_place_op_may_need_its_own_input(share):
    def function(x):
        y = x * 1
        share(y)
        y.mul_(y).sin_()
        y[0].pow_(3)
        return y

    assert ag.gradcheck(function, random_leaf(2, 2))
    assert ag.gradgradcheck(function, random_leaf(2, 2))


def test_everything_that_shares_memory_sees_a_write():
    array = np.zeros(2, np.float32)
    x, y = ag.from_numpy(array), ag.zeros(2)
    watchers = [y.numpy(), y.detach(), y.data, y.view(2), y.view(2).detach()]
    x += 1
    y += leaf([1.0, 1.0])
    assert array.tolist() == [1, 1]
    assert [watcher.tolist() for watcher in watchers] == [[1, 1]] * 5


def test_numpy_sees_c_order_and_still_shares_the_memory():
    layer = nn.Conv2d(2, 3, 2)
    y = layer(ag.ones(1, 2, 3, 3))
    flat, weights = y.view(-1), layer.state_dict()["weight"]
    loss = (flat * 2).sum()
    for tensor, sharers in (y, [flat]), (weights, [layer.weight, layer.weight.data]):
        before = tensor.tolist()
        array = tensor.detach().numpy()
        assert array.flags.c_contiguous
        assert array.tolist() == before
        array[...] = 7
        assert all((x == 7).all() for x in (tensor, *sharers))
    check(ag.grad(loss, flat)[0], [2] * 12)


def test_a_tensor_that_shares_part_of_a_block_stays_with_it():
    x = ag.zeros(2, 3)
    transposed = nn.Parameter(x.T)
    transposed.detach().numpy()[0, 1] = 5
    assert x[1, 0] == 5


def test_the_last_write_wins_and_alone_gets_a_gradient():
    y, v = ag.zeros(2), leaf([5.0, 7.0])
    y[[0, 0]] = v
    y.sum().backward()
    check(y, [7, 0])
    check(v.grad, [0, 1])


def test_adding_a_transpose_in_place():
    x = ag.tensor([[1.0, 2.0], [3.0, 4.0]])
    x += x.T
    check(x, [[2, 5], [5, 8]])


def test_a_view_of_a_leaf_follows_its_updates():
    w = leaf([[1.0, 2.0], [3.0, 4.0]])
    flat = w.T.view(-1)
    with ag.no_grad():
        w *= 2
        frozen = w[0]
    (flat * flat).sum().backward()
    check(w.grad, [[4, 8], [12, 16]])
    with ag.no_grad():
        frozen += 1
    check(flat, [3, 6, 5, 8])
    assert w.is_leaf
    assert not frozen.requires_grad


def test_a_zero_dimensional_base():
    def function(x):
        y = x * 1
        y.view(1, 1)[0] *= x
        return y

    x = leaf(3.0, ag.float64)
    check(function(x), 9)
    assert ag.gradcheck(function, x)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda x: x.requires_grad_().add_(1), "leaf"),
        (lambda x: x.requires_grad_()[0].add_(1), "leaf"),
        (lambda x: x.add_(ag.ones(3, 2)), r"\(3, 2\) does not fit"),
        (lambda x: x.long().add_(0.5), "float32 result does not fit"),
        (lambda x: x.expand(3, 2).add_(1), "share memory"),
        (lambda x: x.__setitem__([0, 5], 1.0), "out of bounds"),
        (lambda x: x.__setitem__(0, ag.ones(3)), r"\(3,\)"),
    ],
)
def test_a_bad_write_changes_nothing(write, message):
    x = ag.zeros(2)
    with pytest.raises((RuntimeError, IndexError), match=message):
        write(x)
    check(x, [0, 0])


def test_a_uint8_tensor_is_too_ambiguous_to_index_with():
    x = ag.tensor([5, 6])
    assert x[np.uint8([1, 1])].tolist() == [6, 6]
    with pytest.raises(IndexError, match=r"\.bool\(\) or \.long\(\)"):
        x[ag.tensor([1, 1], dtype=ag.uint8)]


@pytest.mark.parametrize("new_shape", [(2, 2), (3,)])
def test_views_stay_with_the_old_values_when_data_is_assigned(new_shape):
    x = ag.zeros(2, 2)
    row, column = x[0], x[:, 0]
    x.data = ag.ones(new_shape)
    row += 5
    column *= 2
    check(x, np.ones(new_shape))
    check(row, [10, 5])
    check(column, [10, 0])


def test_a_view_keeps_its_gradient_when_its_base_is_given_other_data():
    x = leaf([1.0, 2.0])
    first = x[0]
    x.data = ag.tensor([5.0, 6.0])
    (first * first).backward()
    check(x.grad, [2, 0])


def test_a_view_is_still_one_after_an_update_of_its_data():
    x = leaf([1.0, 2.0])
    y = x * 1
    head = y[:1]
    head.data -= 1
    y *= 3
    head.sum().backward()
    check(y, [0, 6])
    check(x.grad, [3, 0])


def test_what_is_detached_from_data_is_unchecked_too():
    x = leaf([2.0])
    y = x * x
    x.data.detach().fill_(3)
    y.backward()
    check(x.grad, [6])


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.reshape(-1),
        lambda x: x.reshape(4, 6).T,
        lambda x: x[1].T[None],
        lambda x: x.reshape(-1)[::-5],
        lambda x: x[:, 1:].T[::2],
    ],
)
@pytest.mark.parametrize("index", [..., -1, [0]])
@pytest.mark.parametrize("order", "CF")
def test_a_tracked_write_lands_where_numpy_puts_it(view, index, order):
    places = view(np.arange(24).reshape(2, 3, 4))[index]
    x, values = wrap(np.ones((2, 3, 4), order=order)).requires_grad_(), random_leaf(*places.shape)
    y = x * 1
    view(y)[index] = values
    (y.flatten() * np.arange(24)).sum().backward()
    expected, kept = np.ones(24), np.arange(24)
    expected[places], kept[places] = values.detach().numpy(), 0
    check(y.flatten(), expected)
    check(values.grad, places)
    check(x.grad.flatten(), kept)


def given_as_data(view):
    other = ag.zeros(1)
    other.data = view
    return other


def after_an_update_of_its_data(view):
    view.data -= 1
    return view


@pytest.mark.parametrize(
    "adopt", [nn.Parameter, ag.Tensor.requires_grad_, given_as_data, after_an_update_of_its_data]
)
def test_a_view_that_numpy_had_to_copy_still_aliases_once_it_is_adopted(adopt):
    base = ag.ones(3, 2).T * 1
    assert not array_of(base).flags.c_contiguous
    flat = adopt(base.view(-1))
    with ag.no_grad():
        flat[1] = 7
        base[1, 0] = 9
    assert (base[0, 1].item(), flat[3].item()) == (7, 9)


@pytest.mark.parametrize("transform", [ag.vmap, ag.func.jacrev, ag.func.jacfwd])
@pytest.mark.parametrize("alias", [lambda y: y.detach(), lambda y: y.data[...], lambda y: y[...].detach()])
def test_a_write_through_detach_inside_a_transform_is_refused_and_not_lost(transform, alias):
    def function(x):
        y = x * 2
        alias(y).zero_()
        return y

    with pytest.raises(RuntimeError, match="would not reach"):
        transform(function)(ag.ones(1))
    assert transform(lambda x: x * alias(x * 2).add_(1))(ag.ones(1)).item() == 3
