"""What the table's rows leave out: the layers, threads, non-finite pixels, and new boxes under `compile`."""

import numpy as np
import pytest

import autograd as ag
from nn import detection
from tests.test_autograd.table import rows_regions as rows

both = pytest.mark.parametrize(
    ("layer", "reference"),
    [
        (detection.RoIPool((2, 4), 0.5), lambda x, rois: rows.roi_pool(x, rois, (2, 4), 0.5)),
        (detection.RoIAlign(2, 0.5, 2, True), lambda x, rois: rows.roi_align(x, rois, 2, 0.5, 2, True)),
    ],
    ids=["pool", "align"],
)


def value_and_gradient(layer, x, rois):
    out = layer(x, rois)
    return out.detach(), *ag.grad(out.square().sum(), x)


@both
def test_a_compiled_call_follows_its_boxes_and_checks_them(layer, reference):
    x = ag.randn(2, 3, 6, 5, requires_grad=True)
    compiled = ag.compile(lambda x, rois: value_and_gradient(layer, x, rois), fullgraph=True)
    for seed in range(4):
        rois = ag.tensor(rows.random_rois(5, 2, 10, seed)).float()
        out, gradient = compiled(x, rois)
        np.testing.assert_allclose(out, reference(x.detach().numpy(), rois.numpy()), atol=1e-5)
        np.testing.assert_allclose(gradient, value_and_gradient(layer, x, rois)[1], atol=1e-5)
    assert compiled._hits
    rois[3, 0] = 2
    with pytest.raises(IndexError, match="one of the 2 images"):
        compiled(x, rois)


@both
def test_threads_change_no_bit(layer, reference):
    x, rois = ag.randn(3, 70, 9, 9, requires_grad=True), ag.tensor(rows.random_rois(200, 3, 18)).float()
    before, results = ag.get_num_threads(), []
    try:
        for threads in 1, 3:
            ag.set_num_threads(threads)
            results.append(value_and_gradient(layer, x, rois))
    finally:
        ag.set_num_threads(before)
    assert all(map(ag.equal, *results))


@pytest.mark.parametrize("pool", [detection.roi_pool, detection.roi_align])
def test_a_nan_reaches_the_regions_that_hold_it_and_no_others(pool):
    x = ag.ones(1, 1, 8, 8)
    x[..., 0, 0] = ag.nan
    out = pool(x, [ag.tensor([[0.0, 0, 2, 2], [4, 4, 6, 6], [20, 20, 22, 22]])], 1)
    np.testing.assert_array_equal(out.view(-1), [np.nan, 1, 0])


def test_the_result_can_be_viewed_as_rows():
    out = detection.roi_align(ag.randn(1, 3, 6, 6), [ag.tensor([[0, 0, 4, 4], [1, 1, 5, 3]])], 2)
    np.testing.assert_array_equal(out.view(2, -1), out.numpy().reshape(2, -1))
