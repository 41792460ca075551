"""Fast R-CNN's sampling, loss and detections."""

import math

import numpy as np
import pytest

import autograd as ag
from nn import models
from nn.detection import Objects

TRUTH = Objects(ag.tensor([[0.0, 0, 10, 10], [40, 0, 50, 10]]), ag.tensor([3, 1]))
# Seven of these lie within 3 of a true box, and so overlap it by more than a half.
PROPOSALS = ag.tensor([[x, 0.0, x + 10, 10] for x in range(1, 41)])


@pytest.mark.parametrize(("count", "objects"), [(8, 2), (32, 7), (100, 7)])
def test_sampled_regions_have_the_nearest_boxs_class_and_offsets(count, objects):
    regions, labels, offsets = models.sample_regions(PROPOSALS, TRUTH, count)
    lefts = regions[:, 0].tolist()
    assert len(set(lefts)) == min(count, 40) and (labels > 0).sum() == objects
    assert labels.tolist() == [3 if x <= 3 else 1 if x >= 37 else 0 for x in lefts]
    shifts = [-x if x <= 3 else 40 - x if x >= 37 else 0 for x in lefts]  # in tenths of the side
    np.testing.assert_allclose(offsets, [[shift, 0, 0, 0] for shift in shifts], atol=1e-5)


def test_sampling_with_only_one_kind():
    assert models.sample_regions(PROPOSALS[:3], TRUTH, 3)[1].tolist() == [3, 3, 3]
    assert models.sample_regions(PROPOSALS, Objects(*[x[:0] for x in TRUTH[:2]]), 2)[1].tolist() == [0, 0]
    with pytest.raises(ValueError, match="0 is the background"):
        models.sample_regions(PROPOSALS, Objects(TRUTH.boxes, ag.tensor([0, 1])))


def test_only_the_true_classs_offsets_count():
    offsets = ag.full((2, 3, 4), 9.0)
    offsets[0, 2] = ag.tensor([0.5, -3, 0, 0])
    losses = models.fast_rcnn_loss(ag.zeros(2, 3), offsets, ag.tensor([2, 0]), ag.zeros(2, 4))
    assert [loss.item() for loss in losses] == pytest.approx([math.log(3), (0.125 + 2.5) / 2])


@pytest.mark.parametrize("pooling", ["pool", "align"])
def test_detections_are_corrected_clipped_and_suppressed(pooling):
    model = models.fast_rcnn(1, 3, widths=(2, 2), hidden=(4,), bins=2, pooling=pooling).eval()
    with ag.no_grad():
        model.classifier.weight.zero_(), model.regressor.weight.zero_()
        model.classifier.bias.copy_(ag.tensor([0.59, 0.01, 0.4]).log())
        model.regressor.bias[8] = 5  # class 2 lies half a side to the right
    proposals = [ag.tensor([[0.0, 0, 4, 4], [0, 0, 4, 4], [8, 2, 12, 6]]), ag.zeros(0, 4)]
    first, second = model.detect(ag.randn(2, 1, 8, 12), proposals)
    np.testing.assert_allclose(first.boxes, [[2, 0, 6, 4], [10, 2, 12, 6]], atol=1e-5)
    assert first.labels.tolist() == [2, 2] and first.scores.tolist() == pytest.approx([0.4, 0.4])
    assert second.boxes.shape == (0, 4)
    assert len(model.detect(ag.randn(1, 1, 8, 12), proposals[1:])[0].labels) == 0
