"""The geometry of boxes, against counted cells and worked examples."""

import itertools
import math

import numpy as np
import pytest

import autograd as ag
from nn import detection
from tests.test_autograd.table.rows_regions import nms, whole_boxes


def test_areas_and_iou_are_what_counting_cells_gives():
    boxes = ag.tensor(whole_boxes(9)).long()
    cells = [set(itertools.product(range(x1, x2), range(y1, y2))) for x1, y1, x2, y2 in boxes.tolist()]
    assert detection.box_area(boxes).tolist() == [len(x) for x in cells]
    expected = [[len(x & y) / len(x | y) for y in cells] for x in cells[:4]]
    np.testing.assert_allclose(detection.box_iou(boxes[:4], boxes), expected, 1e-6)
    assert detection.box_iou(boxes[:0], boxes).shape == (0, 9)
    assert detection.box_iou(boxes.reshape(3, 3, 4), boxes[:2]).shape == (3, 3, 2)


def test_short_integers_do_not_overflow():
    boxes = ag.tensor([[0, 0, 200, 200], [210, 210, 250, 250]], dtype=ag.uint8)
    assert detection.box_area(boxes).tolist() == [40_000, 1600]
    assert detection.box_iou(boxes, boxes).tolist() == [[1, 0], [0, 1]]


def test_the_kinds_of_iou():
    # They share 1 of 11 cells, in a hull of 5 by 3. Their centres are 2 and 1 apart.
    a, b = ag.tensor([[0.0, 0, 2, 2]]), ag.tensor([[1.0, 1, 5, 3]])
    unlike = 4 / math.pi**2 * (math.atan(1) - math.atan(2)) ** 2
    assert detection.generalized_box_iou(a, b).item() == pytest.approx(1 / 11 - 4 / 15)
    assert detection.distance_box_iou(a, b).item() == pytest.approx(distance := 1 / 11 - 5 / 34)
    assert detection.complete_box_iou(a, b).item() == pytest.approx(distance - unlike**2 / (10 / 11 + unlike))


def test_iou_has_a_gradient():
    a, b = (ag.tensor([x], dtype=ag.float64, requires_grad=True) for x in ([0, 0.5, 2, 2], [1, 1, 5, 3]))
    assert ag.gradcheck(detection.generalized_box_iou, (a, b))


def test_formats():
    same = {"xyxy": [1.0, 2, 4, 8], "xywh": [1.0, 2, 3, 6], "cxcywh": [2.5, 5, 3, 6]}
    for old, new in itertools.product(same, same):
        assert detection.box_convert(ag.tensor([same[old]]), old, new).tolist() == [same[new]]
    with pytest.raises(ValueError, match="box_convert.*out_fmt must be one of"):
        detection.box_convert(ag.ones(1, 4), "xyxy", "xywhr")


def test_clipping_and_small_boxes():
    boxes = detection.clip_boxes_to_image(ag.tensor([[-1, 2, 9, 9], [6, 0, 8, 3], [0, 0, 2, 2]]), (5, 7))
    assert boxes.tolist() == [[0, 2, 7, 5], [6, 0, 7, 3], [0, 0, 2, 2]]
    assert detection.remove_small_boxes(boxes, 2).tolist() == [0, 2]


def test_masks_to_boxes():
    masks = ag.zeros(2, 4, 6)
    masks[0, 1, 4] = masks[0, 3, 2] = -1
    assert detection.masks_to_boxes(masks).tolist() == [[2, 1, 4, 3], [0, 0, 0, 0]]
    assert detection.masks_to_boxes(masks[:0]).shape == (0, 4)


def test_offsets():
    box, proposal = ag.tensor([[2.0, 0, 6, 4]]), ag.tensor([[0.0, 0, 2, 8]])
    offsets = detection.encode_boxes(box, proposal)
    np.testing.assert_allclose(offsets, [[1.5, -0.25, math.log(2), -math.log(2)]], 1e-6)
    np.testing.assert_allclose(detection.decode_boxes(offsets, proposal), box, atol=1e-6)
    assert detection.decode_boxes(1e4 * offsets, proposal).isfinite().all()


@pytest.mark.parametrize("classes", [[0, 5, -2], [0.25, 0.5, 7]])
def test_batched_nms_is_nms_in_each_class(classes):
    rng, boxes = np.random.default_rng(0), whole_boxes(40)
    scores, labels = rng.random(40), rng.choice(classes, 40)
    members = [np.flatnonzero(labels == label) for label in classes]
    expected = [i for some in members for i in some[nms(boxes[some], scores[some], 0.2)]]
    kept = detection.batched_nms(ag.tensor(boxes), ag.tensor(scores), ag.tensor(labels), 0.2)
    assert kept.tolist() == sorted(expected, key=lambda i: -scores[i])


def test_the_wrong_shape_is_named():
    with pytest.raises(ValueError, match=r"box_iou of shapes \(2, 5\), \(2, 4\): boxes must"):
        detection.box_iou(ag.ones(2, 5), ag.ones(2, 4))
