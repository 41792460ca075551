"""What users would see if a convolution of an ordinary size lost its zeros, signs or locality."""

import numpy as np
import pytest

import autograd as ag
import nn
import nn.functional as F
import optim
from autograd.kernels.geometry import ConvGeometry
from tests.test_autograd.test_kernels.test_conv import oracle

X, W = (1, 64, 16, 16), (64, 64, 3, 3)
SAME = ConvGeometry(padding=((1, 1), (1, 1)))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[np.float32, np.float64])
def tensor(request):
    return lambda values, **options: ag.tensor(np.asarray(values, request.param), **options)


def conv(x, w, bias=None):
    return F.conv2d(x, w, bias, padding=1)


def test_the_root_of_a_sum_of_positive_products_is_a_number(rng, tensor):
    x, w = rng.random(X) * (rng.random(X[2:]) < 0.05), rng.random(W)
    roots = conv(tensor(x), tensor(w)).sqrt().numpy()
    np.testing.assert_allclose(roots, np.sqrt(oracle.forward(x, w, None, SAME)), rtol=1e-5)


def test_one_outputs_gradient_reaches_nine_pixels(rng, tensor):
    x = tensor(rng.standard_normal(X), requires_grad=True)
    conv(x, tensor(rng.standard_normal(W)))[0, 0, 6, 6].backward()
    assert x.grad.numpy().any((0, 1)).sum() == 9


def test_a_hole_in_a_mask_shrinks_by_one_pixel(tensor):
    mask = np.ones(X)
    mask[..., 4:11, 4:11] = 0
    assert ((conv(tensor(mask), tensor(np.ones(W))) == 0).numpy().sum((2, 3)) == 25).all()


def test_signs_of_binary_sums(rng, tensor):
    x, w = rng.choice([-1, 1], X), rng.choice([-1, 1], W)
    assert np.array_equal(
        conv(tensor(x), tensor(w)).sign().numpy(), np.sign(oracle.forward(x, w, None, SAME))
    )


def test_a_masked_filter_cannot_see_the_future(rng, tensor):
    x, w = rng.standard_normal(X), tensor(rng.standard_normal(W) * [[1, 1, 1], [1, 0, 0], [0, 0, 0]])
    past = np.arange(256).reshape(16, 16) < 6 * 16 + 6
    changed = np.where(past, x, rng.standard_normal(X))
    assert np.array_equal(conv(tensor(x), w).numpy()[..., past], conv(tensor(changed), w).numpy()[..., past])


def test_a_masked_3d_filter_cannot_see_the_next_slice(rng, tensor):
    x, w = rng.standard_normal((1, 24, 2, 16, 16)), rng.standard_normal((64, 24, 3, 3, 3))
    w[:, :, 2] = 0
    changed = x * [[[1]], [[1000]]]
    before, after = (F.conv3d(tensor(a), tensor(w), padding=1).numpy()[:, :, 0] for a in (x, changed))
    assert np.array_equal(before, after)


def test_a_huge_value_stays_in_its_neighbourhood(rng, tensor):
    x, w = rng.standard_normal(X), rng.standard_normal(W) / 24
    expected, far = oracle.forward(x, w, None, SAME), np.ones(X[2:], bool)
    x[0, 0, 6, 6], far[5:8, 5:8] = -1e20, False
    np.testing.assert_allclose(conv(tensor(x), tensor(w)).numpy()[..., far], expected[..., far], atol=1e-4)


def test_adam_leaves_taps_that_met_only_zeros(rng, tensor):
    x, start = np.zeros((4, *X[1:])), tensor(rng.standard_normal(W))
    x[:, :, 0] = rng.standard_normal((4, 64, 16))
    w = nn.Parameter(start.clone())
    (conv(tensor(x), w) ** 2).sum().backward()
    optim.Adam([w], lr=0.1).step()
    moved = w.detach().numpy() != start.numpy()
    assert not w.grad.numpy()[:, :, 2].any() and not moved[:, :, 2].any() and moved[:, :, :2].all()


@pytest.mark.parametrize("scale", [1, 0.5])
def test_a_bias_gradient_counts_the_positive_outputs(rng, tensor, scale):
    x, w = np.zeros(X), rng.integers(-3, 4, W) * scale
    x[..., 5:10, 5:10] = rng.integers(-3, 4, (64, 5, 5))
    bias = tensor(np.zeros(64), requires_grad=True)
    conv(tensor(x), tensor(w), bias).relu().sum().backward()
    assert np.array_equal(bias.grad.numpy(), (oracle.forward(x, w, None, SAME) > 0).sum((0, 2, 3)))


@pytest.mark.parametrize(
    "function, x_shape, w_shape, options, reached",
    [
        (F.conv1d, (1, 64, 64), (64, 64, 3), {}, 3),
        (F.conv2d, (1, 64, 32, 32), W, {"dilation": 2}, 9),
        (F.conv2d, (1, 32, 32, 32), (64, 32, 7, 7), {}, 49),
        (F.conv3d, (1, 24, 5, 16, 16), (64, 24, 3, 3, 3), {}, 27),
        (F.conv_transpose2d, X, W, {}, 9),
        (F.conv_transpose2d, X, (64, 64, 6, 6), {"stride": 2}, 36),
    ],
)
def test_one_pixel_reaches_as_many_outputs_as_there_are_taps(
    rng, tensor, function, x_shape, w_shape, options, reached
):
    x = np.zeros(x_shape)
    x[(0, slice(None), *(size // 2 for size in x_shape[2:]))] = rng.standard_normal(x_shape[1])
    assert (
        function(tensor(x), tensor(rng.standard_normal(w_shape)), **options).numpy().any((0, 1)).sum()
        == reached
    )


def test_compiled_inference_keeps_zeros_and_signs_when_the_weights_turn_whole(rng):
    layer = nn.Conv2d(64, 64, 3, padding=1, bias=False).eval().requires_grad_(False)
    infer, x = ag.compile(layer, fullgraph=True), np.zeros(X, np.float32)
    x[..., 3:8, 3:8] = rng.integers(-2, 3, (64, 5, 5))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x[0], [(0,), (1,), (1,)]), (3, 3), (1, 2))
    for w in rng.normal(size=W), rng.normal(size=W), rng.integers(-1, 2, W), rng.normal(size=W):
        layer.weight.copy_(ag.tensor(w))
        exact = np.tensordot(layer.weight.double().numpy(), windows, ([1, 2, 3], [0, 3, 4]))
        assert np.array_equal(infer(ag.tensor(x))[0].sign().numpy(), np.sign(exact))
