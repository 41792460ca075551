"""Optimizers and schedulers that extend ours as they would extend PyTorch's."""

import sys

import pytest

import autograd as ag
import optim
from optim import lr_scheduler as schedulers


def leaf():
    return ag.ones(1, requires_grad=True)


def sgd():
    return optim.SGD([leaf()], lr=1.0)


def rates(scheduler, steps=3):
    found = []
    for _ in range(steps):
        found += scheduler.get_last_lr()
        scheduler.step()
    return found


def calls_during(work):
    """How many Python lines run."""
    count = 0

    def trace(frame, event, arg):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(before)
    return count


def test_many_groups_take_linear_work():
    def use(count):
        optimizer = optim.SGD([{"params": leaf()} for _ in range(count // 2)])
        for _ in range(count // 2):
            optimizer.add_param_group({"params": leaf()})
        optimizer.load_state_dict(optimizer.state_dict())
        schedulers.StepLR(optimizer, 1).step()

    assert calls_during(lambda: use(5000)) < 11 * calls_during(lambda: use(500))


@pytest.mark.parametrize("count", [2, 300])
def test_a_parameter_is_in_one_group_at_a_time(count):
    leaves = [leaf() for _ in range(count)]
    optimizer = optim.SGD([{"params": p} for p in leaves])
    with pytest.raises(ValueError, match="more than one group"):
        optimizer.add_param_group({"params": leaves[0]})
    optimizer.param_groups[0]["params"].clear()
    optimizer.add_param_group({"params": leaves[0]})
    assert len(optimizer.param_groups) == count + 1


def test_add_param_group_can_go_on_with_the_group():
    class Marking(optim.SGD):
        def add_param_group(self, param_group):
            super().add_param_group(param_group)
            param_group["start"] = param_group["lr"]

    groups = [{"params": [leaf()]}]
    assert [Marking(groups, lr).param_groups[0]["start"] for lr in (0.5, 2.0)] == [0.5, 2.0]


def test_setstate_fills_in_what_an_older_state_lacks():
    class Newer(optim.Optimizer):
        def __setstate__(self, state):
            super().__setstate__(state)
            for group in self.param_groups:
                group.setdefault("centred", False)

    optimizer = Newer([leaf()], {"lr": 1.0, "centred": True})
    optimizer.load_state_dict(optim.Optimizer([leaf()], {"lr": 0.5}).state_dict())
    assert [optimizer.param_groups[0][key] for key in ("lr", "centred")] == [0.5, False]


def test_a_subclass_s_rate_and_eta_min_are_its_own():
    class Floored(schedulers.ExponentialLR):
        rate, eta_min = "unrelated", 0.25

    scheduler = Floored(sgd(), 0.5)
    scheduler.optimizer.param_groups[0]["lr"] = 2.0
    assert rates(scheduler) == [2, 1, 0.5]


def test_get_lr_is_asked_when_starting_late():
    class Doubled(schedulers.ExponentialLR):
        def get_lr(self):
            return [2 * rate for rate in super().get_lr()]

    assert Doubled(sgd(), 0.5, last_epoch=2).get_last_lr() == [0.25]


def test_a_scheduler_that_counts_its_steps():
    class Inverse(schedulers.LRScheduler):
        def get_lr(self):
            assert self._get_lr_called_within_step
            return [1 / self._step_count]

    assert rates(Inverse(sgd())) == [1, 1 / 2, 1 / 3]


def test_a_sequence_loads_through_its_schedulers():
    class Renaming(schedulers.ExponentialLR):
        def state_dict(self):
            return {"inner": super().state_dict()}

        def load_state_dict(self, state_dict):
            super().load_state_dict(state_dict["inner"])

    def make():
        o = sgd()
        return schedulers.SequentialLR(o, [schedulers.ConstantLR(o), Renaming(o, 0.5)], [1])

    first, second = make(), make()
    rates(first)
    second.load_state_dict(first.state_dict())
    assert rates(second) == [1 / 4, 1 / 8, 1 / 16]


def test_a_nested_scheduler_stays_with_the_optimizer():
    class Wrapper(schedulers.LRScheduler):
        def __init__(self, inner):
            self.inner = inner
            super().__init__(inner.optimizer)

        def get_lr(self):
            return self.inner.get_last_lr()

    scheduler = Wrapper(schedulers.StepLR(sgd(), 1))
    scheduler.load_state_dict(scheduler.state_dict())
    assert scheduler.inner.optimizer is scheduler.optimizer
