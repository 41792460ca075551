import copy
import math

import numpy as np
import pytest

import autograd as ag
import nn
import nn.functional as F
import optim
from nn import data
from nn.training import Diverged, confusion_matrix, evaluate, fit

POINTS = np.random.default_rng(0).normal(size=(50, 2)).astype(np.float32)
LABELS = (POINTS.prod(1) > 0).astype(np.int64)
RIGHT, WRONG = [(ag.tensor(POINTS), ag.tensor(LABELS))], [(ag.tensor(POINTS), ag.tensor(1 - LABELS))]


def start(generator=None):
    ag.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 2))
    loader = data.DataLoader(data.TensorDataset(POINTS, LABELS), 16, shuffle=True, generator=generator)
    return model, optim.Adam(model.parameters(), lr=0.03), loader


def weights(model):
    return {name: value.tolist() for name, value in model.state_dict().items()}


def test_it_learns_and_reports(capsys):
    history = fit(*start(), epochs=25, validation=RIGHT)
    assert history.column("epoch") == list(range(1, 26))
    assert history[-1]["validation_accuracy"] >= 0.9
    assert "epoch 25/25 100%" in (printed := capsys.readouterr().out) and "validation accuracy" in printed


def test_it_takes_the_steps_of_a_plain_loop(capsys):
    model = nn.Linear(2, 2)
    twin, batches = copy.deepcopy(model), list(data.DataLoader(data.TensorDataset(POINTS, LABELS), 16))
    history = fit(model, optim.SGD(model.parameters(), lr=0.1), batches, epochs=1, progress=False)
    optimizer, total = optim.SGD(twin.parameters(), lr=0.1), 0
    for points, labels in batches:
        optimizer.zero_grad()
        loss = F.cross_entropy(twin(points), labels)
        loss.backward()
        optimizer.step()
        total += loss.item() * len(labels)
    assert weights(model) == weights(twin)
    assert history[0]["train_loss"] == pytest.approx(total / 50)
    assert capsys.readouterr() == ("", "")


def test_regression_with_lbfgs():
    model, batches = nn.Linear(2, 1), [(ag.tensor(POINTS), ag.tensor(POINTS @ np.float32([[2], [-3]])))]
    history = fit(model, optim.LBFGS(model.parameters()), batches, F.mse_loss, epochs=2, validation=batches)
    assert model.weight.tolist()[0] == pytest.approx([2, -3], abs=1e-3)
    assert "validation_accuracy" not in history[0]


def test_early_stopping_restores_the_best_weights_whatever_the_test_set_says():
    model, optimizer, loader = start()
    seen = []
    history = fit(
        *(model, optimizer, loader),
        epochs=50,
        validation=WRONG,
        test=RIGHT,
        patience=3,
        on_epoch=lambda history: seen.append(weights(model)),
    )
    best = int(np.argmin(history.column("validation_loss")))
    assert len(history) == best + 1 + 3
    assert weights(model) == seen[best] != seen[-1]
    assert history[-1]["test_loss"] < history[best]["test_loss"]


@pytest.mark.parametrize(("every", "rates"), [("epoch", [1, 1 / 2, 1 / 4]), ("batch", [1, 1 / 16, 1 / 256])])
def test_the_scheduler_is_stepped(every, rates):
    model, optimizer, loader = start()
    scheduler = optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    history = fit(model, optimizer, loader, epochs=3, scheduler=scheduler, schedule_every=every)
    assert history.column("lr") == pytest.approx(0.03 * np.array(rates))


def test_a_plateau_is_judged_on_the_validation_loss():
    model, optimizer, loader = start()
    scheduler = optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0)
    history = fit(model, optimizer, loader, epochs=4, validation=WRONG, scheduler=scheduler)
    assert scheduler.best == pytest.approx(history.best["validation_loss"], rel=1e-3)
    assert history[-1]["lr"] < 0.03


@pytest.mark.parametrize("own_generator", [False, True])
@pytest.mark.parametrize("patience", [None, 3])
def test_a_resumed_run_ends_with_the_same_weights(tmp_path, own_generator, patience):
    def run(epochs, **options):
        model, optimizer, loader = start(ag.Generator() if own_generator else None)
        options["scheduler"] = optim.lr_scheduler.StepLR(optimizer, 1, 0.8)
        if options.get("resume"):
            ag.manual_seed(99)
        history = fit(model, optimizer, loader, epochs=epochs, validation=WRONG, patience=patience, **options)
        return weights(model), history.column("train_loss")

    path = tmp_path / "new folder" / "checkpoint.safetensors"
    run(2, checkpoint=path)
    with pytest.raises(FileExistsError, match="resume=True"):
        run(8, checkpoint=path)
    assert run(8, checkpoint=path, resume=True) == run(8)


@pytest.mark.parametrize("spoiled", ["loss", "last step"])
def test_nan_stops_the_run_and_the_last_good_checkpoint_stays(tmp_path, spoiled):
    model, optimizer, _ = start()
    good = []

    def spoil(history):
        good.append(weights(model))
        if spoiled == "loss":
            model[4].bias.data.fill_(math.nan)
        else:
            model[4].bias.register_hook(lambda grad: grad * math.nan)

    with pytest.raises(Diverged, match="in epoch 2"):
        fit(model, optimizer, RIGHT, epochs=3, checkpoint=tmp_path / "c", on_epoch=spoil)
    assert [{name: value.tolist() for name, value in ag.load(tmp_path / "c")["model"].items()}] == good


def test_frozen_layers_stay_frozen():
    model, optimizer, loader = start()
    model[1].eval()
    fit(model, optimizer, loader, epochs=2, validation=RIGHT)
    assert (model.training, model[3].training, model[1].num_batches_tracked.item()) == (True, True, 0)


def test_each_epoch_is_told_to_the_sampler():
    model, optimizer, loader = start()
    sampler, epochs = data.DistributedSampler(loader.dataset), []
    loader = data.DataLoader(loader.dataset, 25, sampler=sampler)
    fit(model, optimizer, loader, epochs=3, on_epoch=lambda history: epochs.append(sampler.epoch))
    assert epochs == [0, 1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"patience": 2, "test": RIGHT}, "pass validation="),
        ({"resume": True}, "needs checkpoint"),
        ({"schedule_every": "step"}, "every 'step'"),
        ({"train": iter(RIGHT)}, "used up"),
        ({"train": RIGHT[0]}, r"\(inputs, targets\)"),
        ({"train": []}, "no examples"),
    ],
)
def test_bad_arguments_are_named(options, message):
    model, optimizer, loader = start()
    with pytest.raises(ValueError, match=message):
        fit(model, optimizer, **{"train": loader, "epochs": 2} | options)


def test_evaluation_counts_each_example_once():
    scores = np.log(np.float32([[0.5, 0.3, 0.2], [0.1, 0.8, 0.1], [0.6, 0.3, 0.1]]))
    batches = data.DataLoader(data.TensorDataset(scores, np.array([0, 1, 2])), 2)
    expected = {"loss": -np.log(0.5 * 0.8 * 0.1) / 3, "accuracy": 2 / 3}
    assert evaluate(nn.Identity(), batches) == pytest.approx(expected)
    assert confusion_matrix(nn.Identity(), batches).tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 0]]


def test_pixel_accuracy_leaves_out_ignored_pixels():
    scores, masks = ag.tensor([[[[1.0, 1, 1]], [[0, 0, 0]]]]), ag.tensor([[[0, 1, -100]]])
    assert evaluate(nn.Identity(), [(scores, masks)])["accuracy"] == 0.5


@pytest.mark.parametrize(
    ("scores", "targets"), [((4, 1), (4,)), ((4, 3, 5), (4, 3))], ids=["logit", "sequence"]
)
def test_no_accuracy_is_made_up_for_scores_of_another_shape(scores, targets):
    batches = [(ag.ones(scores), ag.zeros(targets, dtype=ag.int64))]
    assert evaluate(nn.Identity(), batches, lambda outputs, targets: outputs.mean()) == {"loss": 1}
