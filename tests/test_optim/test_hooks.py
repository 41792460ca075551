"""Hooks around an optimizer's step."""

import pickle

import pytest

import autograd as ag
import optim


class Twice(optim.SGD):
    def step(self, closure=None):
        super().step()
        return super().step(closure)


@pytest.mark.parametrize(("kind", "end"), [(optim.SGD, -1), (Twice, -2)])
def test_hooks_run_once_around_a_step(kind, end):
    p, seen = ag.Value(0.0), []
    optimizer, p.grad = kind([p], lr=1), 1.0
    optimizer.register_step_post_hook(lambda *_: seen.append(p.data))
    with optimizer.register_step_pre_hook(lambda _, args, kwargs: (args, {"closure": lambda: "loss"})):
        assert optimizer.step() == "loss"
    assert optimizer.step() is None
    pickle.loads(pickle.dumps(optimizer)).step()
    assert seen == [end, 2 * end]


def test_a_pre_hook_cannot_return_just_anything():
    optimizer = optim.SGD([ag.Value(0.0)])
    optimizer.register_step_pre_hook(lambda *_: 1)
    with pytest.raises(RuntimeError, match="args, kwargs"):
        optimizer.step()
