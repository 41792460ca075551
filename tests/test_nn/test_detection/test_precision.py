"""Average precision, on examples that are worked by hand."""

import pytest

import autograd as ag
from nn.detection import Objects, average_precisions, mean_average_precision, precision_and_recall


def objects(*rows):
    """From rows of (left edge, class) or (left edge, class, score). Boxes are 10 by 10."""
    boxes = ag.tensor([[x, 0.0, x + 10, 10] for x, *_ in rows]).reshape(-1, 4)
    labels, scores = ag.tensor([row[1] for row in rows]).long(), ag.tensor([row[-1] for row in rows]).float()
    return Objects(boxes, labels, scores)


TRUTHS = [objects((0, 1), (20, 1), (40, 2)), objects((0, 1), (20, 1)), objects()]
FOUND = [
    objects((0, 1, 0.8), (1, 1, 0.9), (20, 1, 0.5), (40, 3, 0.99)),  # the first repeats the second
    objects((2, 1, 0.6)),  # with IoU 2/3
    objects((0, 1, 0.7)),  # where there is nothing
]


def test_the_curve():
    precision, recall = precision_and_recall(FOUND, TRUTHS)[1]
    assert precision.tolist() == pytest.approx([1, 1 / 2, 1 / 3, 2 / 4, 3 / 5])
    assert recall.tolist() == [0.25, 0.25, 0.25, 0.5, 0.75]


def test_a_class_that_is_missed_counts_and_one_that_is_absent_does_not():
    assert average_precisions(FOUND, TRUTHS) == pytest.approx({1: (1 + 0.6 + 0.6) / 4, 2: 0})
    assert mean_average_precision(FOUND, TRUTHS) == pytest.approx(0.275)
    assert mean_average_precision(FOUND, TRUTHS, 0.7) == pytest.approx((1 + 0.4) / 4 / 2)


def test_all_and_nothing():
    assert mean_average_precision(TRUTHS, TRUTHS) == 1
    assert mean_average_precision([objects()] * 3, TRUTHS) == 0


def test_what_cannot_be_scored():
    for found, truths in (FOUND[:2], TRUTHS), ([objects()], [objects()]), ([], []):
        with pytest.raises(ValueError, match="true objects"):
            mean_average_precision(found, truths)
    with pytest.raises(ValueError, match="need scores"):
        mean_average_precision([Objects(*TRUTHS[0][:2])], TRUTHS[:1])
