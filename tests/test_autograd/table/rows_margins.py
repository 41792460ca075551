"""The rows of the losses of margins, likelihoods and alignments."""

import itertools

import numpy as np
from scipy import special

from tests.test_autograd.table.growth import indices
from tests.test_autograd.table.row import At, S, T
from tests.test_autograd.table.rows_functional import positive, row

SIGNS, CLASSES = np.array([1.0, -1, -1, 1, -1]), np.array([2, 0, 2, 1])
LABELS, FRAMES, LENGTHS = np.array([[1, 1], [2, 1], [2, -7]]), np.array([4, 3, 2]), np.array([2, 2, 1])


def signs(*shape):
    return 2.0 * indices(2, *shape) - 1


def loss(name, terms, first, *samples, **options):
    def reference(*args, reduction="mean", **settings):
        each = terms(*args, **settings)
        return each if reduction == "none" else each.sum() / (each.size if reduction == "mean" else 1)

    others = [S(*first.args, **first.kwargs, reduction=reduction) for reduction in ("sum", "none")]
    options["bad"] = [*options.get("bad", ()), S(*first.args, reduction="max")]
    return row(name, reference, first, *others, *samples, **options)


def cosine_embedding(x, y, target, margin=0):
    cosine = np.vecdot(x, y) / np.sqrt(np.vecdot(x, x) * np.vecdot(y, y))
    return np.where(target == 1, 1 - cosine, np.maximum(cosine - margin, 0))


def triplet_margin(anchor, near, far, margin=1, p=2, swap=False):
    def distance(x, y):
        return np.linalg.vector_norm(x - y + 1e-6, ord=p, axis=-1)

    away = np.minimum(distance(anchor, far), distance(near, far) if swap else np.inf)
    return np.maximum(distance(anchor, near) - away + margin, 0)


def multi_margin(x, target, p=1, margin=1, weight=None):
    own = np.take_along_axis(x, target[..., None], -1)
    sums = (np.maximum(margin - own + x, 0) ** p).sum(-1) - margin**p
    return sums / x.shape[-1] * (1 if weight is None else weight[target])


def gaussian_nll(x, target, var, full=False, eps=1e-6):
    var = np.maximum(var[..., None] if 0 < np.ndim(var) < x.ndim else var, eps)
    return (np.log(var * (2 * np.pi if full else 1)) + (x - target) ** 2 / var) / 2


def poisson_nll(x, target, log_input=True, full=False):
    terms = np.exp(x) - target * x if log_input else x - target * np.log(x + 1e-8)
    stirling = target * np.log(target) - target + np.log(2 * np.pi * target) / 2
    return terms + np.where(full & (target > 1), stirling, 0)


def ctc(logits, targets, frames, lengths, blank=0, reduction="mean", zero_infinity=False):
    """Tries every path."""
    p, each = special.softmax(logits, -1).reshape(len(logits), -1, logits.shape[-1]), []
    frames, lengths = np.atleast_1d(frames, lengths)
    for n, labels in enumerate(targets if targets.ndim == 2 else np.split(targets, np.cumsum(lengths)[:-1])):
        paths = itertools.product(range(p.shape[2]), repeat=frames[n])
        wanted = labels[: lengths[n]].tolist()
        fitting = [x for x in paths if [k for k, _ in itertools.groupby(x) if k != blank] == wanted]
        each.append(-np.log(float(sum(np.prod([p[t, n, k] for t, k in enumerate(x)]) for x in fitting))))
    each = np.where(np.isinf(each) & zero_infinity, 0, each)
    found = {"none": each.reshape(logits.shape[1:-1]), "sum": each.sum()}
    return found.get(reduction, np.mean(each / np.maximum(lengths, 1)))


def transcribed(frames, samples, classes):
    most = max(frames // 3, 1)
    lengths = most - indices(most // 2 + 1, samples)
    return S(
        T(frames, samples, classes),
        1 + indices(classes - 1, samples, most),
        np.full(samples, frames),
        lengths,
    )


ROWS = [
    loss(
        "margin_ranking_loss",
        lambda x, y, target, margin=0: np.maximum(margin - target * (x - y), 0),
        S(T(5), T(5), SIGNS),
        S(T(2, 1), T(1, 5), T(2, 5), 0.5),
        S(T(), T(), np.array(-1), 3),
        S(At([1, 2]), At([1, 1]), np.array([1, 1]), 1),
        bad=[S(T(5, 1), T(5), SIGNS), S(T(4), T(5), SIGNS)],
        timed=[lambda m, n: S(T(m, n), T(m, n), signs(m, n), 0.1)],
    ),
    loss(
        "hinge_embedding_loss",
        lambda x, target, margin=1: np.where(target == 1, x, np.maximum(margin - x, 0)),
        S(T(2, 5), SIGNS),
        S(T(), SIGNS.astype(int), 0.3),
        S(At([1, 1]), SIGNS[:2]),
        bad=[S(T(4), SIGNS)],
        timed=[lambda m, n: S(T(m, n), signs(m, n))],
    ),
    loss(
        "cosine_embedding_loss",
        cosine_embedding,
        S(T(5, 3), T(5, 3), SIGNS),
        S(T(5, 3), T(1, 3), SIGNS.astype(int), -0.4),
        S(T(3), T(3), np.array(1)),
        bad=[S(T(5, 3), T(5, 3), SIGNS[:, None]), S(T(4, 3), T(4, 3), SIGNS)],
        timed=[lambda m, n: S(T(m, n), T(m, n), signs(m))],
    ),
    loss(
        "triplet_margin_loss",
        triplet_margin,
        S(T(5, 3), T(5, 3), T(5, 3)),
        S(T(5, 3), T(1, 3), T(5, 3), 0.5, 3, swap=True),
        S(T(3), T(3), T(3), 9, 1),
        bad=[S(T(5, 3), T(3), T(5, 3)), S(T(3), T(3), T(3), 0)],
    ),
    loss(
        "soft_margin_loss",
        lambda x, target: np.logaddexp(0, -x * target),
        S(T(5), SIGNS),
        S(T(5, low=-900, high=900), T(5)).ours_only(),
        S(T(), np.array(-1.0)),
        bad=[S(T(5, 1), SIGNS)],
        timed=[lambda m, n: S(T(m, n), signs(m, n))],
    ),
    loss(
        "multi_margin_loss",
        multi_margin,
        S(T(4, 3), CLASSES),
        S(T(4, 3), CLASSES, 2, 0.5, np.array([0.5, 2, 1])),
        S(T(4, 3), CLASSES, weight=positive(3), reduction="none").ours_only(),
        S(T(3), np.array(1), reduction="none"),
        bad=[S(T(4, 2), CLASSES), S(T(4, 3), -CLASSES), S(T(3, 3), CLASSES), S(T(4, 3), CLASSES, 3)],
        timed=[lambda m, n: S(T(m, n), indices(n, m))],
    ),
    loss(
        "gaussian_nll_loss",
        gaussian_nll,
        S(T(2, 3), T(2, 3), positive(2, 3)),
        S(T(2, 3), T(3), positive(2), full=True),
        S(T(2, 3), T(2, 3), 0.3),
        S(T(2), T(2), At([0, 2]), eps=0.25),
        bad=[S(T(2), T(2), At([1, -1])), S(T(2, 3), T(2, 3), positive(3)), S(T(2), T(2), -1.0)],
    ),
    loss(
        "poisson_nll_loss",
        poisson_nll,
        S(T(2, 3), positive(2, 3)),
        S(positive(2, 4), T(4, low=0.1, high=4), False, True),
        S(T(4), CLASSES),
        bad=[S(T(3), T(2))],
    ),
    row(
        "ctc_loss",
        ctc,
        *[S(T(4, 3, 3), LABELS, FRAMES, LENGTHS, reduction=x) for x in ("mean", "sum", "none")],
        S(T(4, 3, 3), np.array([0, 1, 1], np.int32), (4, 2, 3), (2, 0, 1), 2),
        S(T(3, 3, 3), LABELS, [2, 3, 0], [2, 2, 0], zero_infinity=True, reduction="none"),
        S(T(3, 3), np.array([2, 1]), np.array(3), np.array(2), reduction="none"),
        bad=[
            S(T(3, 3, 3), LABELS, FRAMES, LENGTHS),
            S(T(4, 3, 3), LABELS, FRAMES, LENGTHS + 1),
            S(T(4, 3, 3), LABELS, FRAMES, [2, 2, 2]),
            S(T(4, 3, 2), LABELS, FRAMES, LENGTHS),
            S(T(4, 3, 3), LABELS, FRAMES[:2], LENGTHS),
            S(T(4, 3, 3), CLASSES, FRAMES, LENGTHS),
            S(T(4, 3, 3), LABELS, FRAMES, LENGTHS, 3),
        ],
        # PyTorch's gradient is right only once it has gone through this.
        call=lambda library, x, *args, **options: library.nn.functional.ctc_loss(
            x.log_softmax(-1), *args, **options
        ),
        timed=[transcribed],
    ),
]
