import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autograd.kernels.conv import dispatch
from autograd.kernels.conv.dispatch import conv2d, conv2d_input_grad, conv2d_weight_grad
from autograd.kernels.conv.winograd.plans import Winograd, WinogradWeightGrad
from autograd.kernels.geometry import ConvGeometry, conv_weight_layout
from tests.test_autograd.test_kernels.guarded import DTYPES, STYLES, THREADS, assert_close, guarded
from tests.test_autograd.test_kernels.test_conv import oracle
from tests.test_autograd.test_kernels.test_conv.families import (
    FAMILIES,
    IMAGE_ORDERS,
    SAME,
    WEIGHT_ORDERS,
    forcing,
)


def check_trio(x, w, bias, grad, geometry):
    dtype, size, kernel = x.dtype.type, x.shape[2:], w.shape[2:]
    with np.errstate(invalid="ignore"):
        y = oracle.forward(x, w, bias, geometry)
        dx, dw = oracle.input_grad(grad, w, geometry, size), oracle.weight_grad(x, grad, geometry, kernel)
    assert_close(conv2d(x, w, bias, geometry), y, dtype)
    assert_close(conv2d_input_grad(grad, w, geometry, size), dx, dtype)
    assert_close(conv2d_weight_grad(x, grad, geometry, kernel), dw, dtype)


def draw_operands(data, guards, rng, x_shape, w_shape, geometry):
    dtype, y_shape = (
        data.draw(DTYPES),
        (x_shape[0], w_shape[0], *geometry.output_size(x_shape[2:], w_shape[2:])),
    )
    kinds = (
        (x_shape, IMAGE_ORDERS),
        (w_shape, WEIGHT_ORDERS),
        (w_shape[:1], st.none()),
        (y_shape, IMAGE_ORDERS),
    )
    return [guards.random(rng, shape, dtype, data.draw(orders), data.draw(STYLES)) for shape, orders in kinds]


@pytest.mark.parametrize("spoil", [False, True], ids=["finite", "inf and nan"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_algorithm_agrees_with_the_definition(family, spoil):
    forward, weight_grad, geometries = FAMILIES[family]
    used = set()

    @settings(max_examples=20 if spoil else 40)
    @given(st.data(), geometries, THREADS, st.integers(0, 99))
    def check(data, case, threads, seed):
        rng = np.random.default_rng(seed)
        with guarded(threads, *forcing(forward, weight_grad, rng, used)) as guards:
            operands = draw_operands(data, guards, rng, *case)
            if spoil:
                which = rng.integers(4)
                operands[which] = operands[which].copy("K")
                operands[which].flat[rng.integers(operands[which].size)] = rng.choice(
                    [np.inf, -np.inf, np.nan]
                )
            check_trio(*operands, case[2])

    check()
    assert used == {forward, weight_grad}


@pytest.mark.parametrize(
    "family, x_shape, w_shape, stride, groups",
    [
        ("direct", (5, 3, 45, 41), (70, 3, 3, 3), 1, 1),
        ("direct", (2, 100, 17, 17), (20, 100, 3, 3), 2, 1),
        ("depthwise", (4, 70, 30, 30), (70, 1, 3, 3), 1, 70),
        ("rows in lanes", (40, 2, 30, 49), (2, 1, 3, 3), 1, 2),
        ("winograd", (1, 300, 9, 9), (140, 300, 3, 3), 1, 1),
        ("winograd", (6, 20, 33, 33), (18, 20, 3, 3), 1, 1),
    ],
)
@settings(max_examples=4)
@given(st.data(), THREADS, st.integers(0, 99))
def test_problems_of_many_blocks(family, x_shape, w_shape, stride, groups, data, threads, seed):
    rng, geometry = np.random.default_rng(seed), SAME._replace(stride=(stride, stride), groups=groups)
    with guarded(threads, *forcing(*FAMILIES[family][:2], rng, set())) as guards:
        check_trio(*draw_operands(data, guards, rng, x_shape, w_shape, geometry), geometry)


@pytest.mark.parametrize("family", ["direct", "winograd"])
@pytest.mark.parametrize("value", [0.1, 0.7])
def test_a_weight_gradient_over_a_million_pixels_does_not_drift(family, value):
    """Equal terms round the same way each time, which is the worst case for a float32 sum."""
    x = np.broadcast_to(np.float32(value), (16, 2, 256, 256))
    meetings = 16 * np.outer([255, 256, 255], [255, 256, 255])
    with guarded(2, *forcing(*FAMILIES[family][:2], np.random.default_rng(0), set())):
        result = conv2d_weight_grad(x, x, SAME, (3, 3))
    assert_close(result, np.broadcast_to(meetings * float(x[0, 0, 0, 0]) ** 2, result.shape), np.float32)


@pytest.mark.parametrize("kernel, stride", [(3, 1), (4, 1), (5, 1), (7, 1), (5, 2)])
def test_winograd_is_accurate_for_many_channels_of_one_sign(kernel, stride):
    """As after a ReLU. The transforms add such values up before their differences cancel again."""
    rng, geometry = np.random.default_rng(kernel), SAME._replace(stride=(stride, stride))
    x, w = (
        rng.random((2, 160, 14, 14), np.float32),
        rng.standard_normal((24, 160, kernel, kernel), np.float32),
    )
    grad = rng.random((2, 24, *geometry.output_size((14, 14), (kernel, kernel))), np.float32)
    family = "winograd" if stride == 1 and kernel <= 5 else "folded"
    with guarded(2, *forcing(*FAMILIES[family][:2], rng, set())):
        check_trio(x, w, None, grad, geometry)


def test_large_finite_values_do_not_overflow_inside_winograd():
    x, w = np.full((1, 1, 8, 8), 3e38, np.float32), np.zeros((1, 1, 3, 3), np.float32)
    w[0, 0, 1, 1] = 1
    with guarded(1, *forcing(Winograd, WinogradWeightGrad, np.random.default_rng(0), set())):
        assert_close(conv2d(x, w, None, SAME), x, np.float32)


@pytest.mark.parametrize("stride, dilation", [(1, 40), (40, 1), (2, 41), (39, 40)])
@settings(max_examples=5)
@given(st.data(), THREADS, st.integers(1, 2))
def test_padding_far_wider_than_the_image(stride, dilation, data, threads, groups):
    geometry = ConvGeometry((stride, stride), ((41, 41), (40, 42)), (dilation, dilation), groups)
    with guarded(threads) as guards:
        shapes = (2, 3 * groups, 5, 4), (4, 3, 3, 3)
        check_trio(*draw_operands(data, guards, np.random.default_rng(0), *shapes, geometry), geometry)


@pytest.mark.parametrize("stride", [1, 2])
def test_padding_that_is_not_read_takes_no_memory(stride):
    """Only the middle tap meets the image."""
    far, x, w = 2**40 + 1, np.arange(16.0).reshape(1, 1, 4, 4), np.arange(9.0).reshape(1, 1, 3, 3)
    geometry = ConvGeometry((stride, stride), ((far, far), (far, far)), (far, far))
    read = np.s_[..., ::stride, ::stride]
    x_grad, w_grad = np.zeros_like(x), np.zeros_like(w)
    x_grad[read], w_grad[..., 1, 1] = 4 * x[read], (x[read] ** 2).sum()
    assert np.array_equal(conv2d(x, w, None, geometry), 4 * x[read])
    assert np.array_equal(conv2d_input_grad(x[read], w, geometry, (4, 4)), x_grad)
    assert np.array_equal(conv2d_weight_grad(x, x[read], geometry, (3, 3)), w_grad)


def test_a_long_hop_is_one_convolution_and_not_one_for_each_phase():
    grad, w = np.float64([[[[1, 10]]]]), np.arange(2000.0).reshape(1, 1, 1, -1)
    with mock.patch.object(dispatch, "_plan_for", wraps=dispatch._plan_for) as convolve:
        result = conv2d_input_grad(grad, w, ConvGeometry(stride=(1, 1000)), (1, 3000))
    assert np.array_equal(result.ravel(), np.pad(w.ravel(), (0, 1000)) + 10 * np.pad(w.ravel(), (1000, 0)))
    assert convolve.call_count == 1


def test_the_same_call_gives_the_same_bits():
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((8, 48, 20, 20), np.float32), rng.standard_normal((48, 48, 3, 3), np.float32)

    def trio():
        y = conv2d(x, w, None, SAME)
        return [
            r.tobytes()
            for r in (y, conv2d_input_grad(y, w, SAME, (20, 20)), conv2d_weight_grad(x, y, SAME, (3, 3)))
        ]

    first = trio()
    assert all(trio() == first for _ in range(5))


def test_results_lie_in_the_promised_order():
    x, w = np.ones((2, 3, 5, 5), np.float32), np.arange(108, dtype=np.float32).reshape(4, 3, 3, 3)
    y = conv2d(x, w, None, SAME)
    for images in y, conv2d_input_grad(y, w, SAME, (5, 5)):
        assert images.transpose(0, 2, 3, 1).flags.c_contiguous
    stored = conv_weight_layout(w)
    assert np.array_equal(stored, w) and not np.shares_memory(stored, w)
    assert conv2d_weight_grad(x, y, SAME, (3, 3)).strides == stored.strides


@pytest.mark.parametrize("images, inputs, outputs, height", list(itertools.product([0, 2], repeat=4))[:-1])
def test_empty_operands(images, inputs, outputs, height):
    geometry = ConvGeometry(padding=((2, 2), (2, 2)))
    x, w, grad = map(
        np.ones, [(images, inputs, height, 4), (outputs, inputs, 3, 3), (images, outputs, height + 2, 6)]
    )
    with guarded(2):
        check_trio(x, w, np.arange(outputs, dtype=float), grad, geometry)


@pytest.mark.parametrize(
    "x_shape, w_shape, geometry, message",
    [
        ((1, 1, 2, 2), (1, 1, 3, 3), ConvGeometry(), "kernel spans"),
        ((1, 1, 4, 4), (1, 1, 3, 3), ConvGeometry(dilation=(2, 1)), "kernel spans"),
        ((1, 2, 4, 4), (1, 3, 3, 3), SAME, "does not fit"),
        ((1, 4, 4, 4), (3, 2, 3, 3), ConvGeometry(groups=2), "does not fit"),
        ((1, 1, 4, 4), (1, 1, 3, 3), ConvGeometry(stride=(0, 1)), "positive"),
        ((1, 1, 4, 4), (1, 1, 3, 3), ConvGeometry(groups=0), "positive"),
        ((1, 1, 4, 4), (1, 1, 0, 3), SAME, "positive"),
        ((1, 4, 4), (1, 1, 3, 3), SAME, "4-d"),
    ],
)
def test_bad_geometry_is_refused(x_shape, w_shape, geometry, message):
    with pytest.raises(ValueError, match=message):
        conv2d(np.ones(x_shape), np.ones(w_shape), None, geometry)


def test_mismatched_operands_are_refused():
    x, w = np.ones((1, 2, 4, 4)), np.ones((2, 2, 3, 3))
    with pytest.raises(ValueError, match="bias"):
        conv2d(x, w, np.ones(3), SAME)
    with pytest.raises(TypeError, match="float32"):
        conv2d(x, w.astype(np.float32), None, SAME)
    with pytest.raises(ValueError, match="give shape"):
        conv2d_input_grad(x, w, SAME, (5, 4))
    with pytest.raises(ValueError, match="give shape"):
        conv2d_weight_grad(x, np.ones((2, 2, 4, 4)), SAME, (3, 3))
