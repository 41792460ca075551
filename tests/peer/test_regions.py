"""`roi_align`, `roi_pool` and `nms` against ONNX Runtime's ops, to which torchvision exports its own."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper

import autograd as ag
from nn import detection
from tests.test_autograd.table.rows_regions import random_rois

RNG = np.random.default_rng(0)
IMAGES, ROIS = RNG.standard_normal((2, 19, 9, 11), np.float32), random_rois(60, 2, 20).astype(np.float32)


def theirs(op, *arrays, **attributes):
    given = {f"x{i}": np.ascontiguousarray(x) for i, x in enumerate(arrays)}
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in given.items()
    ]
    node = helper.make_node(op, list(given), ["y"], **attributes)
    graph = helper.make_graph([node], op, inputs, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 16)], ir_version=8)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, given)[0]


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("samples", [0, 1, 3])
def test_roi_align(samples, aligned):
    expected = theirs(
        "RoiAlign",
        *(IMAGES, ROIS[:, 1:], ROIS[:, 0].astype(np.int64)),
        output_height=3,
        output_width=5,
        spatial_scale=0.5,
        sampling_ratio=samples,
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
    )
    actual = detection.roi_align(ag.tensor(IMAGES), ag.tensor(ROIS), (3, 5), 0.5, samples, aligned)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_roi_pool():
    expected = theirs("MaxRoiPool", IMAGES, ROIS, pooled_shape=(7, 3), spatial_scale=0.5)
    np.testing.assert_array_equal(
        detection.roi_pool(ag.tensor(IMAGES), ag.tensor(ROIS), (7, 3), 0.5), expected
    )


def test_nms():
    boxes, scores = ROIS[:, 1:], RNG.random(len(ROIS), np.float32)
    expected = theirs("NonMaxSuppression", boxes[None], scores[None, None], [np.int64(99)], [np.float32(0.2)])
    assert detection.nms(ag.tensor(boxes), ag.tensor(scores), 0.2).tolist() == expected[:, 2].tolist()
