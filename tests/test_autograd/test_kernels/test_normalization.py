import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograd import kernels
from tests.test_autograd.test_kernels.layouts import (
    assert_close,
    channel_counts,
    dtypes,
    guarded,
    layouts,
    normal,
)

EPS = 1e-3


def normalize(x, axes):
    centred = x - x.mean(axes, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(axes, keepdims=True) + EPS)


def assert_is_gradient(actual, function, x, grad):
    """Compare with the derivative along a random direction, which a complex step gives exactly."""
    direction = normal(x.shape, np.float64, 9)
    terms = function(x + 1e-30j * direction).imag * 1e30 * grad
    assert abs((actual * direction).sum() - terms.sum()) <= 200 * np.finfo(actual.dtype).eps * (
        np.linalg.norm(terms) + np.linalg.norm(grad)
    )


@given(
    channel_counts, st.sampled_from([(5,), (700,), (3, 7), (2, 5, 3), (5, 23, 19), (2, 3, 2, 2)]), st.data()
)
def test_batch_norm(channels, sizes, data):
    shape, dtype, training = (sizes[0], channels, *sizes[1:]), data.draw(dtypes), data.draw(st.booleans())
    x, grad = data.draw(layouts)(normal(shape, dtype) + 2), data.draw(layouts)(normal(shape, dtype, 1))
    weight, bias = normal((2, channels), dtype, 2) if data.draw(st.booleans()) else (None, None)
    axes, exact = (0, *range(2, x.ndim)), x.astype(np.float64)
    with guarded():
        mean, var = kernels.batch_norm_stats(x)
        out = kernels.batch_norm(x, mean, var, weight, bias, EPS)
        x_grad, weight_grad, bias_grad = kernels.batch_norm_grad(grad, x, mean, var, weight, EPS, training)
    scale, shift = (1, 0) if weight is None else (np.expand_dims(p, axes) for p in (weight, bias))
    assert_close(mean, exact.mean(axes), np.float64, slack=10)
    assert_close(var, exact.var(axes), np.float64, slack=50)
    assert_close(out, normalize(exact, axes) * scale + shift, dtype, slack=10)
    assert_close(weight_grad, (grad * normalize(exact, axes)).sum(axes), dtype, slack=100)
    assert_close(bias_grad, grad.sum(axes, np.float64), dtype, slack=100)
    if training:
        assert_is_gradient(x_grad, lambda x: normalize(x, axes) * scale, exact, grad)
    else:
        assert_close(x_grad, grad / np.sqrt(np.expand_dims(var, axes) + EPS) * scale, dtype)


@given(st.sampled_from([(1, 5), (3, 1), (70, 300), (2, 5, 17), (20, 3, 700)]), st.integers(1, 2), st.data())
def test_layer_norm(shape, ndim, data):
    dtype = data.draw(dtypes)
    x, grad = data.draw(layouts)(normal(shape, dtype) + 2), data.draw(layouts)(normal(shape, dtype, 1))
    weight, bias = normal((2, *shape[-ndim:]), dtype, 2) if data.draw(st.booleans()) else (None, None)
    axes, others, exact = tuple(range(-ndim, 0)), tuple(range(x.ndim - ndim)), x.astype(np.float64)
    with guarded():
        out = kernels.layer_norm(x, ndim, weight, bias, EPS)
        x_grad, weight_grad, bias_grad = kernels.layer_norm_grad(grad, x, ndim, weight, EPS)
    scale, shift = (1, 0) if weight is None else (weight, bias)
    assert_close(out, normalize(exact, axes) * scale + shift, dtype, slack=50)
    assert_close(weight_grad, (grad * normalize(exact, axes)).sum(others), dtype, slack=50)
    assert_close(bias_grad, grad.sum(others, np.float64), dtype, slack=10)
    assert_is_gradient(x_grad, lambda x: normalize(x, axes) * scale, exact, grad)


def both_norms(x):
    """The same normalisation of each column, by each kernel."""
    return kernels.batch_norm(x, *kernels.batch_norm_stats(x), None, None, EPS), kernels.layer_norm(
        x.T, 1, None, None, EPS
    ).T


def test_data_far_from_zero_is_centred_exactly():
    x = np.float32([[12345678, 1e7, 1e30], [12345678, 1e7 + 1, -1e30]] * 25)
    for out in both_norms(x):
        assert (out[:, 0] == 0).all()
        assert_close(out, normalize(x.astype(np.float64), 0), np.float32)


def test_nan_and_inf_spoil_only_their_own_channel():
    x = normal((501, 3))
    x[0, 0], x[-1, 1] = np.inf, np.nan
    for out in both_norms(x):
        assert np.isnan(out[:, :2]).all() and np.isfinite(out[:, 2]).all()


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_empty(shape):
    x = normal(shape)
    stats = kernels.batch_norm_stats(x)
    assert [out.shape for out in both_norms(x)] == [shape] * 2
    for grads in (
        kernels.batch_norm_grad(x, x, *stats, None, EPS, True),
        kernels.layer_norm_grad(x, x, 1, None, EPS),
    ):
        assert grads[0].shape == shape and grads[1].tolist() == grads[2].tolist() == [0] * shape[1]


def test_mismatched_shapes_are_errors():
    x, two, three = normal((2, 3)), normal(2), np.ones(3)
    for call in (
        lambda: kernels.batch_norm_stats(two),
        lambda: kernels.batch_norm(x, two, three, None, None, EPS),
        lambda: kernels.batch_norm_grad(x.T, x, three, three, None, EPS, True),
        lambda: kernels.layer_norm(x, 1, None, two, EPS),
        lambda: kernels.layer_norm(x, 3, None, None, EPS),
        lambda: kernels.layer_norm_grad(x[:1], x, 1, None, EPS),
    ):
        with pytest.raises(ValueError, match="_norm"):
            call()
