"""Every sample of the op table exports and gives our result, or is refused. None comes out wrong."""

import sys

import pytest

import autograd as ag
import numbagrad
from tests.peer.test_onnx.running import assert_agrees, exported
from tests.test_autograd.table.running import for_rows
from tests.test_autograd.table.test_both_sides import kernels_from

# These must export, and the samples of the others may be refused.
ESSENTIAL = """add mul div pow exp tanh sigmoid clamp sum mean var amax argmax softmax log_softmax matmul
einsum cat stack reshape permute flip roll tril gather index_select scatter_add masked_fill cumsum relu gelu
silu mish linear embedding conv1d conv2d conv3d conv_transpose2d avg_pool2d adaptive_avg_pool2d interpolate
pad layer_norm group_norm pixel_shuffle scaled_dot_product_attention mse_loss masked_scatter pdist"""


@pytest.fixture(autouse=True, scope="module")
def without_compiling():
    with kernels_from(sys.maxsize):
        yield


@for_rows()
def test_a_row_is_right_or_refused(row):
    for sample in [sample for sample in row.samples if not sample.large]:

        def function(*inputs, sample=sample):
            return sample.call(row.function(numbagrad), inputs)

        inputs = tuple(map(ag.tensor, sample.arrays(ag.float32)))
        try:
            assert_agrees(exported(function, inputs), function, *inputs)
        except Exception as error:
            if (
                not isinstance(error, ag.onnx.ExportError)
                or row.name.removeprefix("nn.functional.") in ESSENTIAL.split()
            ):
                error.add_note(f"in {row.name} of {sample}")
                raise
