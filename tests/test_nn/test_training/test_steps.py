"""Which of `fit`'s steps are compiled, and that nothing else can tell."""

import math
import random
import warnings

import numpy as np
import pytest

import autograd as ag
import nn
import nn.functional as F
import optim
from autograd.compiler.tracing import TracedCall
from nn.training import Diverged, fit, steps
from tests.test_autograd.test_compiler.comparing import assert_same, batch, mlp, snapshot


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = 1.0

    def forward(self, x):
        return x * self.scale / 3


class Lazy(nn.Module):
    """Sets something up in its first call, which no checkpoint keeps."""

    def forward(self, x):
        if not hasattr(self, "table"):
            self.table = ag.linspace(0, 1, 4)
        return x * self.table


class Branching(nn.Module):
    def forward(self, x):
        return x * 2 if x.sum() > 0 else x


class Reading(nn.Module):
    def forward(self, x):
        return x * math.tanh(x.abs().max().item())


class Batches:
    """Tells `change` the epoch and the batch that are about to be trained on."""

    def __init__(self, batches, change):
        self.batches, self.change, self.sampler = batches, change, self

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __len__(self):
        return len(self.batches)

    def __iter__(self):
        for i, pair in enumerate(self.batches):
            self.change(self.epoch, i)
            yield pair


def run(epochs, layer=Scaled, change=None, sizes=(4, 4, 4, 4, 4, 3), targets=None, wrap=None, **options):
    """The weights and the losses, and how many steps of each epoch were replays."""
    ag.manual_seed(0)
    model, ends = mlp(layer()), []
    optimizer = optim.Adam(model.parameters(), lr=0.05)
    data = [(x, targets(i, y) if targets else y) for i, (x, y) in enumerate(map(batch, sizes))]
    with ag.profile() as profile:
        history = fit(
            wrap(model) if wrap else model,
            optimizer,
            Batches(data, lambda *moment: change and change(model[1], *moment)),
            epochs=epochs,
            scheduler=optim.lr_scheduler.ExponentialLR(optimizer, 0.9),
            schedule_every="batch",
            on_epoch=lambda history: ends.append(len(profile.events)),
            progress=False,
            **options,
        )
    launches = [(i, event.op) for i, event in enumerate(profile.events) if event.phase == "compiled"]
    updates = [i for i, op in launches if op == "linear" and profile.events[i].shapes == ((12,),)]
    replays = np.diff(np.searchsorted(updates, [0, *ends])).tolist()
    return [*[p.tolist() for p in model.parameters()], history.column("train_loss")], replays


@pytest.fixture
def traces(monkeypatch):
    made, trace = [], TracedCall.run
    monkeypatch.setattr(TracedCall, "run", lambda *arguments: made.append(1) or trace(*arguments))
    return made


def ignoring_some(i, y):
    return ag.where(ag.arange(len(y)) < [0, 1, 2, 1, 4, 0][i], -100, y)


WEIGHTS = ag.tensor([1.0, 3.0])
LOSSES = {
    "plain": F.cross_entropy,
    "weighted": nn.CrossEntropyLoss(WEIGHTS),
    "mixed": lambda x, y: 2 * F.cross_entropy(x, y) + (x**2).mean(),
    "pair": lambda x, y: (F.cross_entropy(x, y, reduction="sum") / 4, (y >= 0).sum()),
}


@pytest.mark.parametrize("name", LOSSES)
def test_compiled_steps_give_the_plain_weights_and_scores(name):
    options = {"loss": LOSSES[name], "targets": ignoring_some}
    got, replays = run(2, compile=True, **options)
    assert_same(snapshot(got), snapshot(run(2, compile=False, **options)[0]))
    assert min(replays) >= 3


def test_a_run_is_compiled_from_the_epoch_in_which_it_becomes_long(monkeypatch, traces):
    assert run(3)[1] == [0, 0, 0] and not traces
    monkeypatch.setattr(steps, "FEWEST_STEPS", 12)
    assert run(3)[1] == [0, 4, 4]  # all but the first batch, and the short one
    assert len(traces) == 1
    assert run(3, compile=False)[1] == [0, 0, 0]
    monkeypatch.setattr(steps, "MOST_PARAMETERS", 10)
    assert run(3)[1] == [0, 0, 0]


def test_a_compiled_model_has_its_steps_compiled_from_the_start():
    assert run(1, wrap=ag.compile)[1][0] >= 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"layer": Reading}, r"what item\(\) gave"), ({"sizes": (4, 4, 3, 2, 5, 6)}, "keep changing")],
)
def test_what_cannot_be_captured_is_tried_once_and_warns_only_if_asked_for(
    monkeypatch, traces, options, cause
):
    monkeypatch.setattr(steps, "FEWEST_STEPS", 0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        got, replays = run(3, **options)
    assert replays[1:] == [0, 0] and len(traces) == 1
    assert_same(snapshot(got), snapshot(run(3, compile=False, **options)[0]))
    with pytest.warns(ag.CompileWarning, match=cause) as caught:
        run(3, compile=True, **options)
    assert len(caught) == 1


def test_a_number_that_changes_with_each_epoch_is_not_traced_in_each(traces):
    assert (
        run(5, change=lambda layer, epoch, i: setattr(layer, "scale", 1.0 + epoch), compile=True)[1]
        == [4] * 5
    )
    assert len(traces) == 2


def test_compiling_ends_if_each_short_epoch_needs_a_program_of_its_own(traces):
    class Rounded(Scaled):
        def forward(self, x):
            return x * float(str(self.scale))

    with pytest.warns(ag.CompileWarning):
        run(5, Rounded, lambda layer, epoch, i: setattr(layer, "scale", 1.0 + epoch), compile=True)
    assert len(traces) <= 2


def scaled_at_random(seed):
    """In each epoch the number stays, or changes once, or changes with every batch."""

    def change(layer, epoch, i):
        start = random.Random(seed + 100 * epoch).choice([0, 2, 4, 9, 9])
        layer.scale = np.float64(1.5) + seed % 2 * epoch + max(0, i - start)

    return change


RUNS = {
    "set up by its first call": {"layer": Lazy},
    "dropout": {"layer": nn.Dropout},
    "batch norm": {"layer": lambda: nn.BatchNorm1d(4)},
    "a branch on the data": {"layer": Branching},
    "a batch without targets": {"targets": ignoring_some},
    "compiled by the caller": {"wrap": ag.compile},
    **{f"a number that changes, {seed}": {"change": scaled_at_random(seed)} for seed in range(4)},
}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_that_is_resumed_after_every_epoch_compiles_the_same_steps(monkeypatch, tmp_path, name):
    monkeypatch.setattr(steps, "FEWEST_STEPS", 12)
    whole, replays = run(4, checkpoint=tmp_path / "whole", **RUNS[name])
    pieces = [run(epochs, checkpoint=tmp_path / "cut", resume=True, **RUNS[name]) for epochs in (1, 2, 3, 4)]
    assert pieces[-1][0] == whole and any(replays)
    if name != "a branch on the data":  # where a program may start, and then find that it does not suit
        assert [own for _, [own] in pieces] == replays


def test_a_compiled_step_that_diverges_says_so_and_moves_no_weight():
    ag.manual_seed(0)
    model, data = mlp(Scaled()), [batch() for _ in range(5)]
    data[4][0][0, 0] = math.nan
    with pytest.raises(Diverged, match="became nan in epoch 1"):
        fit(model, optim.Adam(model.parameters()), data, epochs=1, compile=True, progress=False)
    assert all(p.isfinite().all() for p in model.parameters())


def test_compile_is_true_false_or_none():
    with pytest.raises(ValueError, match="compile must be True, False or None, not 'on'"):
        run(1, compile="on")
