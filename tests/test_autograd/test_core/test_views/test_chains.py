"""Long chains of views: linear work, and the same elements as NumPy's chain."""

import numpy as np
import pytest

import autograd as ag
from autograd.core import wrap
from autograd.core.tensor_base import View
from tests.test_autograd.test_core.helpers import check


def reshape_each(base, count):
    for _ in range(count):
        base = base.reshape(-1, 2).T.T.reshape(-1)


def read_each_after_a_write(base, count):
    views = [base]
    for _ in range(count):
        views.append(views[-1][...])
    base += 1
    assert all(view.sum() == base.sum() for view in views)


def write_through_each(base, count):
    for _ in range(count):
        base = base.T
        base[0] = 2


@pytest.mark.parametrize("program", [reshape_each, read_each_after_a_write, write_through_each])
@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("order", "CF")
def test_the_work_is_linear(monkeypatch, program, tracked, order):
    steps, walked = View.steps, []
    monkeypatch.setattr(View, "steps", lambda view: walked.append(len(found := steps(view))) or found)

    def work(count):
        walked.clear()
        program(wrap(np.ones((2, 3), order=order)).requires_grad_(tracked) * 1, count)
        return sum(walked)

    assert 0 < work(240) < 5 * work(60)


def random_step(rng, shape):
    """A view, as a function of an array or a tensor."""
    dim, size = rng.integers(len(shape)), int(np.prod(shape))
    part = [slice(None, None, -1), slice(int(shape[dim] > 2), None), slice(None)][rng.integers(3)]
    rows = rng.choice([n for n in range(1, size + 1) if size % n == 0])
    choices = [
        lambda x: x[(slice(None),) * dim + (part,)],
        lambda x: x.swapaxes(0, dim),
        lambda x: x[None][0],
        lambda x: x.view(rows, -1) if ag.is_tensor(x) else x.reshape(rows, -1),
    ]
    return choices[rng.choice(4, p=[0.4, 0.3, 0.27, 0.03])]


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("order", "CF")
def test_merged_steps_read_write_and_differentiate_the_same_elements(seed, order):
    rng, steps = np.random.default_rng(seed), []
    places = np.arange(210).reshape(5, 6, 7)
    start = np.array(places, float, order=order)
    for _ in range(40):
        steps.append(random_step(rng, places.shape))
        places = steps[-1](places)

    def loss(x):
        view = base = x * 1
        for step in steps:
            view = step(view)
        base *= 2
        view += 1
        return (view * view).sum() + base.sum()

    x, slope = wrap(start).requires_grad_(), np.full(210, 2.0)
    slope[places] += 4 * (2 * places + 1)
    assert loss(x).item() == ((2 * places + 1) ** 2).sum() + 209 * 210 + places.size
    check(ag.grad(loss(x), x)[0].flatten(), slope)
    check(ag.vmap(ag.func.grad(loss))(x[None]).flatten(), slope)


def test_a_merged_expansion_still_refuses_a_write():
    view = ag.zeros(1).expand(3)
    for _ in range(40):
        view = view[:]
    with pytest.raises(RuntimeError, match="share memory"):
        view += ag.arange(3)


@pytest.mark.parametrize("shape", [(), (0, 2), (1,)])
def test_chains_of_tiny_tensors(shape):
    x = ag.ones(shape, requires_grad=True)
    view = base = x * 1
    for _ in range(40):
        view = view[...]
    base *= 3
    view.sum().backward()
    check(x.grad, np.full(shape, 3))


def test_a_hook_deep_in_a_chain_outlasts_an_untracked_write():
    view = base = ag.ones(2, requires_grad=True) * 1
    for _ in range(40):
        view = view[:]
    seen = []
    view.register_hook(seen.append)
    with ag.no_grad():
        base += 1
    view.sum().backward()
    assert len(seen) == 1
