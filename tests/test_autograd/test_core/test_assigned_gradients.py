"""A gradient that the user assigned stays the user's tensor."""

import numpy as np
import pytest

import autograd as ag
import nn
import optim
from autograd.core import wrap

PLACES = {
    "whole": lambda: (flat := ag.zeros(2), flat),
    "slice": lambda: (flat := ag.zeros(2), flat[:]),
    "detached": lambda: (flat := ag.zeros(2), flat.detach()),
    "numpy": lambda: (flat := np.zeros(2, np.float32), ag.from_numpy(flat)),
    "diagonal": lambda: ((square := ag.zeros(2, 2)).diagonal(), square.diagonal()),
    "no window": lambda: ((base := wrap(np.zeros((2, 2), np.float32, "F")))[0], base.view(-1)[:2]),
}


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
@pytest.mark.parametrize("zeroed_by", ["module", "optimizer"])
def test_it_stays_shared_through_a_training_loop(place, zeroed_by):
    flat, grad = place()
    model = nn.ParameterList([p := nn.Parameter(ag.zeros(2))])
    optimizer = optim.SGD([p], lr=1, momentum=0.5)
    p.grad = grad
    assert p.grad is grad
    for expected in [-1.0, -2.5]:
        (p * 2).sum().backward()
        assert flat.tolist() == [2, 2]
        (p * ag.tensor([1.0, 2.0])).sum().backward()
        nn.utils.clip_grad_norm_(p, 2.5)
        assert flat.tolist() == pytest.approx([1.5, 2])
        nn.utils.clip_grad_value_(p, 0.5)
        flat *= 2
        optimizer.step()
        assert p.tolist() == [expected] * 2 and flat.tolist() == [1, 1]
        (model if zeroed_by == "module" else optimizer).zero_grad(set_to_none=False)
        assert flat.tolist() == [0, 0]


def test_parameters_can_share_one_buffer():
    flat, a, b = ag.zeros(5), ag.ones(2, 2, requires_grad=True), ag.ones(1, requires_grad=True)
    a.grad, b.grad = flat[:4].view(2, 2), flat[4:]
    (a * b).sum().backward()
    assert flat.tolist() == [1, 1, 1, 1, 4]


def test_an_array_or_another_dtype_is_copied():
    p = ag.ones(2, requires_grad=True)
    for given in np.zeros(2, np.float32), ag.zeros(2, dtype=ag.float64):
        p.grad = given
        p.sum().backward()
        assert p.grad.tolist() == [1, 1] and p.grad.dtype == p.dtype and not given.any()


def test_it_can_also_be_the_gradient_that_backward_starts_from():
    a, b = ag.ones(2, requires_grad=True), ag.ones(2, requires_grad=True)
    a.grad = ag.ones(2)
    (a + b).backward(a.grad)
    assert (a.grad.tolist(), b.grad.tolist()) == ([2, 2], [1, 1])


def test_a_tensor_cannot_be_its_own_gradient():
    p = ag.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="its own gradient"):
        p.grad = p
