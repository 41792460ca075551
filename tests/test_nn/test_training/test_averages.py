"""The batch size never changes a score."""

import copy
import functools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import autograd as ag
import nn
import nn.functional as F
import optim
from nn.training import Diverged, confusion_matrix, evaluate, fit

WEIGHT = ag.tensor([0.5, 3.0, 0.0], dtype=ag.float64)


class Unchanged(nn.Module):
    """Passes its input on, and has something to train."""

    def __init__(self):
        super().__init__()
        self.shift = nn.Parameter(ag.zeros((), dtype=ag.float64))

    def forward(self, x):
        return x + self.shift


def train_loss(batches, loss=F.cross_entropy):
    model = Unchanged()
    history = fit(model, optim.SGD(model.parameters(), lr=0), batches, loss, epochs=1, progress=False)
    return history[0]["train_loss"]


def evaluated_loss(batches, loss=F.cross_entropy):
    return evaluate(Unchanged(), batches, loss)["loss"]


both = pytest.mark.parametrize("score", [train_loss, evaluated_loss])


def batch(chance, *targets):
    """Each example gives class 0 this chance."""
    return ag.tensor(np.log([[chance, 1 - chance]] * len(targets))), ag.tensor(targets)


@both
def test_ignored_targets_do_not_count(score):
    assert score([batch(1 / 2, 0, 0, 0), batch(1 / 8, 0, -100, -100)]) == pytest.approx(1.5 * math.log(2))
    assert score([batch(1 / 2, 0), batch(1 / 8, -100, -100)]) == pytest.approx(math.log(2))
    by_hand = lambda scores, targets: -scores[targets >= 0, 0].mean()  # noqa: E731
    assert score([batch(1 / 2, 0), batch(1 / 8, -100)], by_hand) == pytest.approx(math.log(2))
    with pytest.raises(ValueError, match="no targets that count"):
        score([batch(1 / 2, -100)])


def in_place(scores, targets):
    loss = F.cross_entropy(scores, targets, WEIGHT)
    loss *= 2
    loss += (scores**2).mean()
    return loss


def masked(scores, targets):
    counted = targets > 0
    return (scores[:, 0] ** 2)[counted].mean(), counted.sum()


def against_zero(function, **options):
    return lambda scores, targets: function(scores.sigmoid(), ag.zeros_like(scores), **options)


# Each takes scores (N, 3, 2) and targets (N, 2), some of which are -100.
MEANS = {
    "plain": F.cross_entropy,
    "weights": nn.CrossEntropyLoss(WEIGHT + 1, label_smoothing=0.1),
    "nll": functools.partial(F.nll_loss, weight=WEIGHT),
    "padding": lambda scores, targets: F.cross_entropy(scores, targets.clamp(min=0), ignore_index=0),
    "soft": lambda scores, targets: F.cross_entropy(scores, scores.softmax(1), WEIGHT),
    "in place": in_place,
    "two heads": lambda scores, targets: (
        F.cross_entropy(scores[..., 0], targets[:, 0]) + 0.3 * F.cross_entropy(scores[..., 1], targets[:, 1])
    ),
    "weighted squares": lambda scores, targets: F.mse_loss(
        scores[:, 0], scores[:, 1], weight=targets.abs() * 1.0
    ),
    "selected": lambda scores, targets: F.l1_loss(scores[:, 0][targets > 0], scores[:, 1][targets > 0]),
    "sum over examples": lambda scores, targets: (
        F.cross_entropy(scores, targets, reduction="sum") / len(targets)
    ),
    "sum over targets": lambda scores, targets: (
        F.cross_entropy(scores, targets, reduction="sum") / (targets >= 0).sum()
    ),
    "by hand": lambda scores, targets: (scores**2).mean(),
    "with its count": masked,
    "batchmean": against_zero(F.kl_div, reduction="batchmean"),
}
ELEMENTWISE = (
    F.mse_loss,
    F.l1_loss,
    F.huber_loss,
    F.smooth_l1_loss,
    F.binary_cross_entropy,
    F.binary_cross_entropy_with_logits,
)
SUMS = {"cross_entropy": lambda **options: nn.CrossEntropyLoss(WEIGHT, **options)} | {
    function.__name__: functools.partial(against_zero, function) for function in ELEMENTWISE
}


def examples(seed):
    rng = np.random.default_rng(seed)
    targets = rng.choice([-100, -100, -100, 0, 1, 2], (8, 2))
    targets[0], targets[1] = 1, -100
    return ag.tensor(rng.normal(size=(8, 3, 2))), ag.tensor(targets)


def cut(scores, targets, ends):
    return [(scores[a:b], targets[a:b]) for a, b in zip([0, *ends], [*ends, len(targets)], strict=True)]


CUTS = st.lists(st.integers(0, 8), max_size=6).map(sorted)


@both
@pytest.mark.parametrize("name", MEANS)
@given(seed=st.integers(0, 99), ends=CUTS)
def test_any_batches_score_as_one_would(score, name, seed, ends):
    whole = MEANS[name](*examples(seed))
    expected = (whole[0] if isinstance(whole, tuple) else whole).item()
    assert score(cut(*examples(seed), ends), MEANS[name]) == pytest.approx(expected)


@both
@pytest.mark.parametrize("name", SUMS)
def test_a_sum_scores_as_its_mean(score, name):
    expected = SUMS[name](reduction="mean")(*examples(0)).item()
    assert score(cut(*examples(0), [1, 2, 5]), SUMS[name](reduction="sum")) == pytest.approx(expected)


@both
@given(ends=CUTS)
def test_several_sums_score_by_the_example(score, ends):
    def loss(scores, targets):
        return against_zero(F.binary_cross_entropy, reduction="sum")(scores, targets) + (scores**2).sum() / 2

    assert score(cut(*examples(0), ends), loss) == pytest.approx(loss(*examples(0)).item() / 8)


@both
def test_sequences_of_different_lengths_count_by_their_targets(score):
    batches = [(ag.full((1, length), error), ag.zeros(1, length)) for length, error in [(1, 4.0), (3, 8.0)]]
    assert score(batches, F.l1_loss) == 7


@both
def test_a_loss_with_a_term_for_each_example(score):
    def loss(outputs, targets):
        return sum(F.l1_loss(*pair) for pair in zip(outputs, targets, strict=True)) / len(targets)

    assert score(cut(ag.tensor([[1.0], [2.0], [6.0]]), ag.zeros(3, 1), [2]), loss) == pytest.approx(3)


@both
@pytest.mark.parametrize("wrap", [lambda y: (y, y[:, None]), lambda y: {0: y}])
def test_several_targets_are_not_taken_for_the_examples(score, wrap):
    batches = [(ag.ones(size, 2), wrap(ag.full((size,), error))) for size, error in [(1, 4.0), (3, 8.0)]]
    assert score(batches, lambda outputs, targets: (outputs[:, 0] * targets[0]).mean()) == pytest.approx(7)


@pytest.mark.parametrize("name", ["plain", "two heads", "sum over targets", "with its count"])
def test_a_batch_of_ignored_targets_moves_no_weight(name):
    def weights(batches):
        trained = copy.deepcopy(model)
        fit(trained, optim.AdamW(trained.parameters()), batches, MEANS[name], epochs=1, progress=False)
        return trained.weight.tolist()

    model, (first, ignored, last) = nn.Linear(2, 2).double(), cut(*examples(0), [1, 2])
    assert weights([first, ignored, last]) == weights([first, last]) != model.weight.tolist()


@pytest.mark.parametrize("name", ["plain", "in place", "two heads"])
def test_a_real_nan_still_stops_the_run(name):
    scores, targets = examples(0)
    with pytest.raises(Diverged):
        train_loss([(scores * math.nan, targets)], MEANS[name])


def test_accuracy_leaves_out_a_class_that_the_loss_ignores():
    batches = [batch(0.9, 0, 0, 1), batch(0.1, 1, 0)]
    assert evaluate(nn.Identity(), batches, nn.CrossEntropyLoss(ignore_index=0))["accuracy"] == 1 / 2
    assert confusion_matrix(nn.Identity(), batches, ignore_index=0).tolist() == [[0, 0], [1, 1]]


@pytest.mark.parametrize(
    "loss",
    [
        lambda scores, targets: F.cross_entropy(scores.transpose(1, 2), targets),
        lambda scores, targets: F.cross_entropy(scores.flatten(0, 1), targets.flatten()),
    ],
)
def test_accuracy_finds_the_classes_of_a_sequence_that_is_as_long_as_they_are_many(loss):
    scores = ag.eye(3)[ag.tensor([[1, 2, 0]])]
    assert evaluate(nn.Identity(), [(scores, ag.tensor([[1, 2, 2]]))], loss)["accuracy"] == 2 / 3
