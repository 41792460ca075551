import io

import numpy as np
import pytest

import autograd as ag
import optim
from optim import lr_scheduler as s
from tests.test_optim.cases import SCHEDULERS, STEPS


def sgd(*rates):
    return optim.SGD([{"params": ag.zeros(1, requires_grad=True), "lr": lr} for lr in rates], momentum=0.5)


def follow(scheduler, steps):
    """Each group's rate and momentum, before each step."""
    seen = []
    for _ in range(steps):
        seen.append([(group["lr"], group["momentum"]) for group in scheduler.optimizer.param_groups])
        assert scheduler._last_lr == scheduler.get_last_lr()
        scheduler.step()
    return np.array(seen)


@pytest.mark.parametrize(
    ("make", "rates"),
    [
        (lambda o: s.StepLR(o, 2, 0.5), [1, 1, 0.5, 0.5, 0.25]),
        (lambda o: s.MultiStepLR(o, [3, 1, 3], 0.5), [1, 0.5, 0.5, 0.125, 0.125]),
        (lambda o: s.ExponentialLR(o, 0.5), [1, 0.5, 0.25]),
        (lambda o: s.ConstantLR(o, 0, 2), [0, 0, 1, 1]),
        (lambda o: s.LinearLR(o, 0, 1, 4), [0, 0.25, 0.5, 0.75, 1, 1]),
        (lambda o: s.CosineAnnealingLR(o, 3, 0.2), [1, 0.8, 0.4, 0.2, 0.4]),
        (lambda o: s.LambdaLR(o, lambda i: 1 / (1 + i)), [1, 1 / 2, 1 / 3]),
        (
            lambda o: s.OneCycleLR(o, 4, 6, pct_start=0.5, div_factor=2, final_div_factor=1),
            [2, 3, 4, 3.5, 2.5, 2],
        ),
        (lambda o: s.OneCycleLR(o, 4, 2, pct_start=0.5, div_factor=2, final_div_factor=1), [4, 2]),
        (
            lambda o: s.SequentialLR(o, [s.ConstantLR(o, 0.1), s.ExponentialLR(o, 0.5)], [2]),
            [0.1, 0.1, 1, 0.5],
        ),
        (lambda o: s.SequentialLR(o, [s.ConstantLR(o, 0.1), s.ExponentialLR(o, 0.5)], [0]), [1, 0.5]),
    ],
)
def test_rates_by_hand(make, rates):
    assert follow(make(sgd(1.0)), len(rates))[:, 0, 0] == pytest.approx(rates)


@pytest.mark.parametrize("name", SCHEDULERS)
@pytest.mark.parametrize("stop", [0, 4, 13])
@pytest.mark.parametrize("optimizer_loads", ["never", "first", "last"])
def test_the_rate_is_a_function_of_the_step_however_the_run_was_resumed(name, stop, optimizer_loads):
    scheduler, optimizer, file = SCHEDULERS[name](s, sgd(1.0, 0.1)), sgd(1.0, 0.1), io.BytesIO()
    follow(scheduler, stop)
    ag.save((scheduler.state_dict(), scheduler.optimizer.state_dict()), file)
    scheduler_state, optimizer_state = ag.load(io.BytesIO(file.getvalue()))
    if optimizer_loads == "first":
        optimizer.load_state_dict(optimizer_state)
    resumed = SCHEDULERS[name](s, optimizer)
    resumed.load_state_dict(scheduler_state)
    if optimizer_loads == "last":
        optimizer.load_state_dict(optimizer_state)
    np.testing.assert_array_equal(follow(resumed, STEPS - stop), follow(scheduler, STEPS - stop))


def test_a_schedulers_state_alone_sets_the_rate():
    scheduler, resumed = (s.StepLR(sgd(1), step_size=2, gamma=0.1) for _ in range(2))
    follow(scheduler, 3)
    resumed.load_state_dict(scheduler.state_dict())
    assert follow(resumed, 2)[:, 0, 0] == pytest.approx([0.1, 0.01])


def test_starting_from_last_epoch():
    optimizer = sgd(1.0)
    follow(s.ExponentialLR(optimizer, 0.5), 3)
    assert s.ExponentialLR(optimizer, 0.5, last_epoch=2).get_last_lr() == [0.125]
    assert s.ExponentialLR(sgd(1.0), 0.5, last_epoch=2).get_last_lr() == [0.125]


def test_schedules_scale_a_rate_that_something_else_changed():
    optimizer = sgd(1.0)
    halving, tenth = s.ExponentialLR(optimizer, 0.5), s.MultiStepLR(optimizer, [2])
    for _ in range(3):
        halving.step()
        tenth.step()
    optimizer.param_groups[0]["lr"] *= 8
    optimizer.add_param_group({"params": ag.zeros(1, requires_grad=True), "lr": 4})
    halving.step()
    assert halving.get_last_lr() == pytest.approx([0.05, 2])


@pytest.mark.parametrize("level", [2.0, -2.0])
def test_plateau_cuts_after_patience_and_resumes(level):
    options = {"factor": 0.5, "patience": 1, "cooldown": 1, "min_lr": 0.2}
    scheduler, rates = s.ReduceLROnPlateau(sgd(1.0), **options), []
    for _ in range(10):
        scheduler.step(ag.tensor(level, requires_grad=True) * 1)
        saved, scheduler = scheduler.state_dict(), s.ReduceLROnPlateau(sgd(1.0))
        scheduler.load_state_dict(saved)
        rates += scheduler.get_last_lr()
    assert rates == [1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.2, 0.2]


def test_a_subclass_in_pytorchs_style():
    class Warmup(s.LRScheduler):
        def get_lr(self):
            return [base * min(1, self.last_epoch / 2) for base in self.base_lrs]

    assert follow(Warmup(sgd(4.0)), 4)[:, 0, 0].tolist() == [0, 2, 4, 4]


def test_a_failed_load_changes_nothing():
    scheduler = s.StepLR(sgd(1.0), 2)
    before = scheduler.state_dict()
    for other, complaint in (
        (s.ExponentialLR(sgd(5.0), 0.5), "step_size"),
        (s.StepLR(sgd(5, 5), 9), "2 groups"),
    ):
        with pytest.raises(ValueError, match=complaint):
            scheduler.load_state_dict(other.state_dict())
    assert scheduler.state_dict() == before


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda o: s.StepLR(o, 0), "step_size"),
        (lambda o: s.CosineAnnealingLR(o, 0), "T_max"),
        (lambda o: s.LinearLR(o, 2), "start_factor"),
        (lambda o: s.LambdaLR(o, [abs, abs]), "2 entries"),
        (lambda o: s.OneCycleLR(o, 1), "total_steps"),
        (lambda o: follow(s.OneCycleLR(o, 1, 5), 6), "made for 5 steps"),
        (lambda o: s.OneCycleLR(optim.Adagrad(o.param_groups[0]["params"]), 1, 5), "cycle_momentum"),
        (lambda o: s.SequentialLR(o, [s.LinearLR(o)], [3]), "milestone"),
        (lambda o: s.SequentialLR(o, [s.LinearLR(sgd(1))], []), "its optimizer"),
        (lambda o: s.SequentialLR(o, [s.ReduceLROnPlateau(o)], []), "ReduceLROnPlateau"),
        (lambda o: s.ReduceLROnPlateau(o, mode="lowest"), "mode"),
    ],
)
def test_bad_arguments(make, complaint):
    with pytest.raises(ValueError, match=complaint):
        make(sgd(1.0))
