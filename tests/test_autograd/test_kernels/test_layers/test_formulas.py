"""Compiled layers with packed weights, against sums in float64."""

import numpy as np
import pytest

import autograd as ag
import nn.functional as F
from autograd import kernels


@pytest.fixture(autouse=True)
def never_winograd(monkeypatch):
    monkeypatch.setattr(kernels, "gain_over_direct", lambda *problem: 1)


def replayed(function, x, is_last=True):
    compiled = ag.compile(function, fullgraph=True)
    with ag.no_grad():
        values = x.clone()
        compiled(x.zero_())
        result = compiled(x.copy_(values))
    assert compiled._hits == 1
    assert "product" in [kernel.kind for kernel in compiled.listings()[0].kernels]
    assert not is_last or compiled.listings()[0].kernels[-1].kind == "product"
    return result.numpy()


def convolved(x, weight, stride, padding, dilation):
    x, out = np.pad(x.astype(float), [(0, 0), (0, 0), *[(n, n) for n in padding]]), 0
    reach = np.subtract(x.shape[2:], np.multiply(np.subtract(weight.shape[2:], 1), dilation))
    for tap in np.ndindex(*weight.shape[2:]):
        starts = np.multiply(tap, dilation)
        seen, w = np.moveaxis(x[..., *map(slice, starts, starts + reach, stride)], 1, -1), weight[..., *tap]
        out = out + (seen * w[:, 0] if w.shape[1] != x.shape[1] else (seen[..., None, :] * w).sum(-1))
    return np.moveaxis(out, -1, 1)


@pytest.mark.parametrize("seed", range(24))
def test_random_convolutions_with_all_that_follows_them(seed):
    rng = np.random.default_rng(seed)
    ndim, is_depthwise, outputs = seed % 3 + 1, seed % 4 == 0, int(rng.choice([56, 64, 120]))
    inputs = outputs if is_depthwise else int(rng.choice([3, 4, 20, 300 if ndim < 3 else 5]))
    kernel, stride, padding, dilation = (
        rng.integers(low, high, ndim).tolist() for low, high in [(1, 4), (1, 3), (0, 4), (1, 3)]
    )
    x = rng.standard_normal((seed % 2 + 1, inputs, *rng.integers(5, 12 - 2 * ndim + 1, ndim)), np.float32)
    weight = rng.standard_normal((outputs, 1 if is_depthwise else inputs, *kernel), np.float32)
    bias = rng.standard_normal(outputs, np.float32)
    w, b, conv = ag.tensor(weight), ag.tensor(bias), getattr(F, f"conv{ndim}d")
    got = replayed(
        lambda x: conv(x, w, b, stride, padding, dilation, outputs**is_depthwise).relu(), ag.tensor(x)
    )
    wanted = convolved(x, weight, stride, padding, dilation) + bias.reshape(-1, *[1] * ndim)
    np.testing.assert_allclose(got, np.maximum(wanted, 0), atol=1e-4)


@pytest.mark.parametrize("groups", [1, 64])
def test_zeros_whole_numbers_inf_and_nan_are_those_of_a_direct_sum(groups):
    rng = np.random.default_rng(0)
    x = rng.integers(-9, 9, (1, 64, 9, 9)).astype(np.float32)
    weight = rng.integers(-9, 9, (64, 64 // groups, 3, 3)).astype(np.float32)
    x[..., :4, :4], x[0, 5, 7, 7], weight[3, 0, 0, 0] = 0, np.nan, np.inf
    w = ag.tensor(weight)
    got = replayed(lambda x: F.conv2d(x, w, padding=1, groups=groups), ag.tensor(x))
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(got, convolved(x, weight, (1, 1), (1, 1), (1, 1)))


@pytest.mark.parametrize(("shape", "dtype"), [((2, 700), "f4"), ((3, 23, 700), "f4"), ((700, 5), "f8")])
def test_a_large_linear_layer_and_its_residual_are_one_kernel(shape, dtype):
    rng = np.random.default_rng(0)
    x, weight = rng.standard_normal(shape).astype(dtype), rng.standard_normal((250, 700)).astype(dtype)
    w, turned = ag.tensor(weight), (lambda x: x.T) if shape[-1] != 700 else (lambda x: x)
    got = replayed(lambda x: F.linear(turned(x), w) + x.flatten()[:250], ag.tensor(x))
    wanted = turned(x) @ weight.T.astype(float) + x.ravel()[:250]
    np.testing.assert_allclose(got, wanted, atol=1000 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("side", "groups"), [(1, 1), (6, 1), (90, 1), (90, 64)])
def test_a_convolution_may_write_into_a_larger_result_with_an_operand_for_each_image(side, groups):
    x, shift = ag.randn(2, side, side, 64).permute(0, 3, 1, 2), ag.randn(2, 64, 1, 1)
    weight = ag.randn(64, 64 // groups, 3, 3)

    def layer(x):
        return F.pad(F.conv2d(x, weight, padding=1, groups=groups) + shift, (1, 2, 0, 1))

    np.testing.assert_allclose(replayed(layer, x, is_last=False), layer(x).numpy(), atol=3e-4)
