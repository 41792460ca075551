"""Inputs at the edge of what each function is for, with results worked out by hand."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn.functional as F
from autograd.kernels.dispatch import SMALL

inf, nan = math.inf, math.nan
# Each size is on another side of the line between NumPy and the kernels.
both_paths = pytest.mark.parametrize("copies", [1, 16 * SMALL])


def leaf(values):
    return ag.tensor(np.array(values, np.float32), requires_grad=True)


def check(tensor, expected):
    assert tensor.shape == np.shape(expected)
    assert_allclose(tensor.detach().numpy(), expected, rtol=1e-5, atol=1e-6)


def test_the_textbook_convolution():
    rows = ["0111000", "0011100", "0001110", "0001100", "0011000", "0110000", "1100000"]
    image = [[[float(pixel) for pixel in row] for row in rows]]
    expected = [[1, 4, 3, 4, 1], [1, 2, 4, 3, 3], [1, 2, 3, 4, 1], [1, 3, 3, 1, 1], [3, 3, 1, 1, 0]]
    check(F.conv2d(image, [[[[1, 0, 1], [0, 1, 0], [1, 0, 1]]]]), [expected])


def test_transposed_convolution_sums_where_copies_of_the_kernel_overlap():
    out = F.conv_transpose2d([[[1.0, 2], [3, 4]]], ag.ones(1, 1, 3, 3), stride=2, padding=1, output_padding=1)
    check(out, [[[1, 3, 2, 2], [4, 10, 6, 6], [3, 7, 4, 4], [3, 7, 4, 4]]])


def test_output_padding_is_computed_and_not_zero():
    x = leaf([[[1, 2]]])
    out = F.conv_transpose1d(x, [[[1, 10, 100]]], stride=2, padding=1, output_padding=1)
    out.sum().backward()
    check(out, [[[10, 102, 20, 200]]])
    check(x.grad, [[[110, 111]]])


@pytest.mark.parametrize(("x", "expected"), [([1, 2, 3, 4, 5], [3, 9, 9]), ([1, 2, 3, 4], [6, 7])])
def test_same_padding_with_a_stride_puts_the_odd_zero_last(x, expected):
    check(F.conv1d([[x]], ag.ones(1, 1, 3), stride=2, padding="same"), [[expected]])
    column = np.reshape(x, (1, 1, -1, 1, 1))
    out = F.conv3d(column, ag.ones(1, 1, 3, 1, 1), stride=2, padding="same")
    check(out.flatten(), expected)


def test_a_kernel_larger_than_the_image_needs_padding():
    with pytest.raises(RuntimeError, match=r"conv2d of shapes \(1, 1, 2, 2\), \(1, 1, 3, 3\)"):
        F.conv2d(ag.ones(1, 1, 2, 2), ag.ones(1, 1, 3, 3))
    check(F.conv2d(ag.ones(1, 1, 2, 2), ag.ones(1, 1, 3, 3), padding=1), np.full((1, 1, 2, 2), 4))


def test_an_empty_batch_gives_the_weight_a_zero_gradient():
    weight = leaf(np.ones((2, 1, 3, 3)))
    out = F.conv2d(ag.zeros(0, 1, 5, 5), weight)
    out.sum().backward()
    assert out.shape == (0, 2, 3, 3)
    check(weight.grad, np.zeros((2, 1, 3, 3)))


def test_nan_wins_its_pooling_window():
    image = [[[[1, nan, 5, 6], [3, 4, 7, 8]]]]
    check(F.max_pool2d(image, 2), [[[[nan, 8]]]])
    check(F.adaptive_max_pool2d(image, (1, 3)), [[[[nan, nan, 8]]]])


def test_a_window_of_minus_infinity_still_has_a_winner():
    x = leaf([[[1, 2, -inf, -inf, 4, 3]]])
    out = F.max_pool1d(x, 2)
    out.backward(ag.tensor([[[1.0, 10, 100]]]))
    check(out, [[[2, -inf, 4]]])
    check(x.grad, [[[0, 1, 10, 0, 100, 0]]])


@pytest.mark.parametrize(("padding", "expected"), [(0, [-1, -3, -5]), (1, [-1, -2, -4])])
def test_ceil_mode_keeps_a_short_window_unless_it_starts_in_the_padding(padding, expected):
    check(
        F.max_pool1d([[[-1.0, -2, -3, -4, -5]]], 2, stride=2, padding=padding, ceil_mode=True), [[expected]]
    )


def test_adaptive_pooling_to_no_elements():
    x = leaf(np.ones((2, 3, 3)))
    out, indices = F.adaptive_max_pool2d(x, (0, 2), return_indices=True)
    assert out.shape == indices.shape == F.adaptive_avg_pool2d(x[None], (0, 2))[0].shape == (2, 0, 2)
    out.sum().backward()
    check(x.grad, np.zeros((2, 3, 3)))


def test_integers_stay_integers_where_they_are_only_moved():
    labels = ag.tensor([[[[2**40 + 1, 3], [2**40, 0]]]])
    assert F.max_pool2d(labels, 2).tolist() == [[[[2**40 + 1]]]]
    assert F.interpolate(labels, size=(2, 4))[0, 0, 0].tolist() == [2**40 + 1, 2**40 + 1, 3, 3]
    for out in (
        F.pad(labels, (1, 1), value=7),
        F.pad(labels, (1, 1), "reflect"),
        F.relu6(labels),
        F.unfold(labels, 2),
    ):
        assert out.dtype == ag.int64


@both_paths
@pytest.mark.parametrize("constant", [12345678.0, 1e30])
def test_a_constant_normalises_to_zero_however_large(constant, copies):
    x = ag.full((2, 1, 5, 5 + copies // 10), constant)
    for out in (
        F.batch_norm(x, None, None, training=True),
        F.layer_norm(x, x.shape[2:]),
        F.instance_norm(x),
        F.group_norm(x, 1),
    ):
        assert not out.numpy().any()


def test_norms_do_not_overflow_on_the_way():
    x = ag.tensor([[3e20, 4e20]])
    check(F.normalize(x), [[0.6, 0.8]])
    check(F.cosine_similarity(x, x), [1])
    check(F.rms_norm(x, (2,)), np.sqrt(2) * np.array([[0.6, 0.8]]))
    check(F.layer_norm(x, (2,)), [[-1, 1]])


def test_a_zero_vector_normalises_to_zero_with_a_finite_gradient():
    x = leaf([[0, 0]])
    out = F.normalize(x, eps=0.5)
    out.sum().backward()
    check(out, [[0, 0]])
    check(x.grad, [[2, 2]])


@both_paths
@pytest.mark.parametrize(
    ("function", "values", "slopes"),
    [
        (F.sigmoid, [0, 1], [0, 0]),
        (F.softplus, [0, 1000], [0, 1]),
        (lambda x: F.softplus(x, threshold=inf), [0, 1000], [0, 1]),
        (F.logsigmoid, [-1000, 0], [1, 0]),
        (F.elu, [-1, 1000], [0, 1]),
        (F.silu, [0, 1000], [0, 1]),
        (F.mish, [0, 1000], [0, 1]),
        (F.gelu, [0, 1000], [0, 1]),
        (lambda x: F.gelu(x, "tanh"), [0, 1000], [0, 1]),
    ],
)
def test_activations_saturate_without_overflow(function, values, slopes, copies):
    x = leaf([-1000, 1000] * copies)
    out = function(x)
    check(out, values * copies)
    check(ag.grad(out.sum(), x, retain_graph=True)[0], slopes * copies)
    (slope,) = ag.grad(out.sum(), x, create_graph=True)
    check(ag.grad(slope.sum(), x)[0], [0, 0] * copies)


@both_paths
def test_log_softmax_of_distant_logits(copies):
    x = leaf([[-1000, 1000]] * copies)
    out = F.log_softmax(x, dim=1)
    out[:, 0].sum().backward()
    check(out, [[-2000, 0]] * copies)
    check(x.grad, [[1, -1]] * copies)


@pytest.mark.parametrize(
    "loss",
    [
        lambda x: F.cross_entropy(x, [[1.0, 0, 0]]),
        lambda x: F.cross_entropy(x, [0]),
        lambda x: F.cross_entropy(x, [0], weight=[1.0, 1, 1]),
        lambda x: F.cross_entropy(x.expand(2, 3), [0, 2], weight=[1.0, 1, 0]),
        lambda x: F.cross_entropy(x.expand(2, 3), [0, 2], ignore_index=2),
        lambda x: F.kl_div(F.log_softmax(x, 1), [[1.0, 0, 0]], reduction="batchmean"),
        lambda x: F.kl_div(F.log_softmax(x, 1), [[0, -inf, -inf]], reduction="sum", log_target=True),
    ],
)
def test_an_impossible_class_of_weight_zero_adds_nothing(loss):
    x = leaf([[0, 0, -inf]])
    out = loss(x)
    out.backward()
    check(out, math.log(2))
    check(x.grad, [[-0.5, 0.5, 0]])


@pytest.mark.parametrize("pos_weight", [None, [2.0]])
def test_a_certain_and_right_logit_has_no_loss(pos_weight):
    x = leaf([inf, -inf])
    loss = F.binary_cross_entropy_with_logits(x, [1, 0], pos_weight=pos_weight)
    loss.backward()
    check(loss, 0)
    check(x.grad, [0, 0])


def test_a_certain_mistake_has_a_finite_binary_cross_entropy():
    check(F.binary_cross_entropy([0.0, 1, 0, 1], [1, 0, 0, 1], reduction="none"), [100, 100, 0, 0])


@both_paths
@pytest.mark.parametrize("options", [{}, {"label_smoothing": 0.1}, {"weight": [1.0, 2.0]}])
def test_a_batch_that_is_all_ignored_has_no_gradient(options, copies):
    x = leaf([[1, 2], [3, nan]] * copies if not options else [[1, 2], [3, 4]] * copies)
    F.cross_entropy(x, [-100, -100] * copies, **options).backward()
    check(x.grad, np.zeros(x.shape))


@both_paths
@pytest.mark.parametrize("label", [2, -1])
@pytest.mark.parametrize("loss", [F.cross_entropy, F.nll_loss])
def test_a_class_out_of_range_is_an_error(loss, label, copies):
    with pytest.raises(IndexError, match=f"{loss.__name__} of shapes .* {label} is out of range"):
        loss(ag.zeros(copies, 2), ag.full((copies,), label))


@both_paths
def test_dropout_of_everything(copies):
    x = leaf([1, 2] * copies)
    out = F.dropout(x, p=1.0)
    out.sum().backward()
    check(out, [0, 0] * copies)
    check(x.grad, [0, 0] * copies)


@pytest.mark.parametrize("mask", [[[True, True], [False, False]], [[0, 0], [-inf, -inf]]])
def test_a_query_that_sees_no_key_gives_zeros(mask):
    q, v = leaf([[[1], [1]]]), leaf([[[2], [4]]])
    out = F.scaled_dot_product_attention(q, ag.ones(1, 2, 1), v, attn_mask=mask)
    out.sum().backward()
    check(out, [[[3], [0]]])
    check(q.grad, np.zeros((1, 2, 1)))
    check(v.grad, np.full((1, 2, 1), 0.5))


def test_step_units_compute_xor_and_have_no_slope():
    x = leaf([[0, 0], [0, 1], [1, 0], [1, 1]])
    out = F.step(F.step(x.sum(1) - 0.5) - F.step(x.sum(1) - 1.5) - 0.5)
    out.sum().backward()
    assert_array_equal(out.detach().numpy(), [0, 1, 1, 0])
    check(x.grad, np.zeros((4, 2)))


def test_what_padding_crops_adds_nothing_whatever_its_derivative():
    x = leaf([-1, 4])
    F.pad(x.sqrt(), (-1, 1)).sum().backward()
    check(x.grad, [0, 0.25])
