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

others = st.sampled_from([(0,), (1,), (300,), (3, 5), (2, 13, 11)])


def exact_log_softmax(x, axis):
    return x - np.logaddexp.reduce(x.astype(np.float64), axis, keepdims=True, initial=-np.inf)


@given(channel_counts, others, st.integers(-2, 1), dtypes, layouts, layouts)
def test_softmax_and_its_logarithm(classes, sizes, axis, dtype, layout, grad_layout):
    shape = (sizes[0], classes, *sizes[1:])
    x, grad = layout(3 * normal(shape, dtype)), grad_layout(normal(shape, dtype, 1))
    logs = exact_log_softmax(x, axis)
    p, g = np.exp(logs), grad.astype(np.float64)
    with guarded():
        out, log_out = kernels.softmax(x, axis), kernels.log_softmax(x, axis)
        assert_close(out, p, dtype, slack=5)
        assert_close(log_out, logs, dtype, slack=5)
        expected = p * (g - (g * p).sum(axis, keepdims=True))
        assert_close(kernels.softmax_grad(grad, out, axis), expected, dtype, slack=20)
        expected = g - p * g.sum(axis, keepdims=True)
        assert_close(kernels.log_softmax_grad(grad, log_out, axis), expected, dtype, slack=20)


@given(channel_counts, others, st.sampled_from([-100, 0]), dtypes, layouts)
def test_cross_entropy(classes, sizes, ignore, dtype, layout):
    x, grad = layout(3 * normal((sizes[0], classes, *sizes[1:]), dtype)), normal(sizes, dtype, 1)
    target = np.random.default_rng(0).integers(classes, size=sizes, dtype=np.int32)
    target.flat[::7] = ignore
    counted, logs = target != ignore, exact_log_softmax(x, 1)
    one_hot = np.moveaxis(target[..., None] == np.arange(classes), -1, 1)
    with guarded():
        assert_close(
            kernels.cross_entropy(x, target, ignore), -(logs * one_hot).sum(1) * counted, dtype, slack=5
        )
        expected = (np.exp(logs) - one_hot) * (grad * counted)[:, None]
        assert_close(kernels.cross_entropy_grad(grad, x, target, ignore), expected, dtype, slack=10)


def test_extreme_logits():
    x = np.float32([[-1000, 1000], [0, -np.inf], [np.nan, 0], [1e30, 1e30], [-np.inf, -np.inf]])
    nans, half = [np.nan] * 2, np.log(np.float32(0.5))
    np.testing.assert_array_equal(kernels.softmax(x, 1), [[0, 1], [1, 0], nans, [0.5, 0.5], nans])
    np.testing.assert_allclose(kernels.log_softmax(x, 1), [[-2000, 0], [0, -np.inf], nans, [half] * 2, nans])
    target = np.array([0, 0, -100, 1, -100])
    np.testing.assert_allclose(kernels.cross_entropy(x, target), [2000, 0, 0, -half, 0])
    expected = [[-1, 1], [0, 0], [0, 0], [0.5, -0.5], [0, 0]]
    np.testing.assert_array_equal(kernels.cross_entropy_grad(np.float32(1), x, target), expected)
    assert kernels.softmax(np.array(3.0), 0).tolist() == 1


def test_bad_targets_are_errors():
    x = normal((1, 2))
    for target in 2, -1:
        with pytest.raises(IndexError, match=f"target {target} is out of range for 2 classes"):
            kernels.cross_entropy(x, np.array([target]))
    with pytest.raises(ValueError, match="must have shape"):
        kernels.cross_entropy_grad(x, x, np.array([0, 0]))
    with pytest.raises(TypeError, match="integer"):
        kernels.cross_entropy(x, np.zeros(1))
