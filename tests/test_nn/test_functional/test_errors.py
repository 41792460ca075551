"""Bad arguments are refused, by a message that names the function, the shapes and the cause."""

import re

import pytest

import autograd as ag
import nn.functional as F

IMAGES, FILTERS, LINES, ROWS = ag.ones(2, 4, 5, 5), ag.ones(6, 4, 3, 3), ag.ones(2, 4, 5), ag.ones(3, 4)
LABELS, COLUMN, VECTOR = ag.tensor([0, 1, 2]), ag.ones(3, 1), ag.ones(3)

REFUSED = [
    (F.conv2d, (ROWS, FILTERS), {}, "needs 4 dimensions"),
    (F.conv2d, (IMAGES, LINES), {}, "2-d kernel"),
    (F.conv2d, (IMAGES, FILTERS), {"groups": 2}, "has 4 channels, and the weight expects 8"),
    (F.conv2d, (IMAGES, FILTERS), {"groups": 4}, "6 filters do not divide"),
    (F.conv2d, (IMAGES, FILTERS, ag.ones(1)), {}, "bias must have shape (6,)"),
    (F.conv2d, (IMAGES, FILTERS), {"stride": 0}, "stride"),
    (F.conv2d, (IMAGES, FILTERS), {"stride": 1.5}, "stride must be made of integers"),
    (F.conv2d, (IMAGES, FILTERS), {"padding": -1}, "padding"),
    (F.conv2d, (IMAGES, FILTERS), {"padding": "full"}, "'same', 'valid'"),
    (F.conv2d, (IMAGES, FILTERS), {"dilation": (1, 1, 1)}, "dilation"),
    (F.conv1d, (LINES, ag.ones(1, 4, 6)), {}, "kernel spans"),
    (F.conv3d, (IMAGES, ag.ones(1, 2, 5, 1, 1)), {}, "depth of 5"),
    (F.conv_transpose2d, (IMAGES, FILTERS), {}, "weight expects 6"),
    (F.conv_transpose1d, (LINES, ag.ones(4, 1, 3)), {"output_padding": 1}, "output_padding"),
    (F.conv_transpose1d, (LINES, ag.ones(4, 1, 3)), {"padding": 4}, "output of size (-1,)"),
    (F.max_pool2d, (IMAGES, 6), {}, "does not fit"),
    (F.max_pool1d, (LINES, 2), {"padding": 2}, "half"),
    (F.avg_pool2d, (IMAGES, 2), {"divisor_override": 0}, "divisor_override"),
    (F.adaptive_max_pool1d, (ag.ones(2, 4, 0), 1), {}, "empty"),
    (F.adaptive_avg_pool2d, (IMAGES, -1), {}, "output_size"),
    (F.pad, (IMAGES, (1, 1, 1)), {}, "two widths"),
    (F.pad, (IMAGES, (-3, -3)), {}, "crops more"),
    (F.pad, (LINES, (5, 0), "reflect"), {}, "reflect padding of 5"),
    (F.pad, (LINES, (6, 0), "circular"), {}, "circular padding of 6"),
    (F.pad, (LINES, (1, 1), "replicate", 2.0), {}, "no value"),
    (F.interpolate, (IMAGES,), {}, "either size"),
    (F.interpolate, (IMAGES, 2, 2.0), {}, "either size"),
    (F.interpolate, (IMAGES, 2), {"mode": "lanczos"}, "'lanczos'"),
    (F.interpolate, (LINES, 2), {"mode": "bilinear"}, "1-d data"),
    (F.interpolate, (IMAGES, 2), {"mode": "nearest", "antialias": True}, "antialias"),
    (F.interpolate, (IMAGES, 2), {"align_corners": True}, "align_corners"),
    (F.interpolate, (IMAGES,), {"scale_factor": 0.1}, "output size"),
    (F.fold, (LINES, 4, 2), {}, "9 columns"),
    (F.pixel_shuffle, (IMAGES, 3), {}, "multiple of 9"),
    (F.batch_norm, (IMAGES, None, None), {}, "running_mean"),
    (F.batch_norm, (IMAGES, VECTOR, VECTOR), {}, "must have shape (4,)"),
    (F.batch_norm, (IMAGES, None, None), {"training": True, "eps": -1}, "eps"),
    (F.instance_norm, (ag.ones(2, 4, 1),), {}, "more than 1"),
    (F.group_norm, (IMAGES, 3), {}, "3 groups"),
    (F.layer_norm, (IMAGES, (4, 5)), {}, "normalized_shape"),
    (F.rms_norm, (IMAGES, (5,), VECTOR), {}, "weight must have shape (5,)"),
    (F.linear, (ROWS, COLUMN), {}, ""),
    (F.embedding, (LABELS - 1, ROWS), {}, "-1 is out of range"),
    (F.embedding, (VECTOR, ROWS), {}, "integers"),
    (F.embedding, (LABELS, ROWS), {"scale_grad_by_freq": True}, "scale_grad_by_freq"),
    (F.one_hot, (LABELS, 2), {}, "2 is out of range"),
    (F.scaled_dot_product_attention, (ROWS, ROWS, ROWS, LABELS), {}, "bool or floating-point"),
    (F.scaled_dot_product_attention, (ROWS, ROWS, ROWS, ROWS), {}, "does not broadcast"),
    (F.scaled_dot_product_attention, (ROWS, COLUMN, ROWS), {}, "(..., S, E)"),
    (F.glu, (IMAGES,), {}, "even"),
    (F.gelu, (ROWS, "erf"), {}, "approximate"),
    (F.hardtanh, (ROWS, 1, 0), {}, "min_val"),
    (F.dropout, (ROWS, 1.5), {"training": False}, "probability"),
    *[
        (loss, (COLUMN, VECTOR), {}, "target's shape (3,)")
        for loss in (
            F.mse_loss,
            F.l1_loss,
            F.huber_loss,
            F.smooth_l1_loss,
            F.binary_cross_entropy,
            F.binary_cross_entropy_with_logits,
        )
    ],
    (F.kl_div, (COLUMN, VECTOR), {}, "does not broadcast"),
    (F.binary_cross_entropy_with_logits, (COLUMN, COLUMN), {"pos_weight": VECTOR}, "does not broadcast"),
    (F.binary_cross_entropy, (COLUMN, COLUMN, VECTOR), {}, "does not broadcast"),
    (F.binary_cross_entropy, (VECTOR * 2, VECTOR), {}, "probability"),
    (F.mse_loss, (ROWS, ROWS), {"reduction": "average"}, "reduction"),
    (F.cross_entropy, (ROWS, VECTOR), {}, "integers"),
    (F.cross_entropy, (ROWS, LABELS[:2]), {}, "must have shape (3,)"),
    (F.cross_entropy, (ROWS, LABELS, VECTOR), {}, "weight must have shape (4,)"),
    (F.cross_entropy, (ROWS, ROWS), {"ignore_index": 1}, "ignore_index"),
    (F.cross_entropy, (ROWS, LABELS), {"label_smoothing": 2}, "label_smoothing"),
]


@pytest.mark.parametrize(("function", "args", "options", "cause"), REFUSED)
def test_the_error_names_the_function_the_shapes_and_the_cause(function, args, options, cause):
    subject = f"{function.__name__} of shapes {args[0].shape}"
    with pytest.raises((ValueError, IndexError), match=f"^{re.escape(subject)}.*{re.escape(cause)}"):
        function(*args, **options)
