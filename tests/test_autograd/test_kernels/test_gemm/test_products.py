from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import autograd as ag
from autograd.kernels.gemm import products, tuning
from autograd.kernels.gemm.dots import Dots
from autograd.kernels.gemm.products import matmul
from autograd.kernels.geometry import matmul_is_small
from tests.test_autograd.test_kernels.guarded import DTYPES, STYLES, THREADS, assert_close, guarded


def check(data, a_shape, b_shape):
    rng, dtype = np.random.default_rng(data.draw(st.integers(0, 99))), data.draw(DTYPES)
    with guarded(data.draw(THREADS)) as guards:
        a, b, bias = (
            guards.random(rng, shape, dtype, data.draw(st.permutations(range(len(shape)))), data.draw(STYLES))
            for shape in (a_shape, b_shape, b_shape[-1:])
        )
        expected = a.astype(float) @ b.astype(float)
        assert_close(matmul(a, b), expected, dtype)
        assert_close(matmul(a, b, bias), expected + bias, dtype)
        assert matmul(a, b).flags.c_contiguous


@settings(max_examples=100)
@given(st.data(), st.integers(0, 40), st.integers(0, 70), st.integers(0, 140))
def test_ragged_matrices_in_any_layout(data, rows, depth, columns):
    check(data, (rows, depth), (depth, columns))


@pytest.mark.parametrize("rows, depth, columns", [(1700, 5, 20), (9, 9000, 12), (50, 1100, 70), (90, 300, 1)])
@settings(max_examples=8)
@given(st.data())
def test_matrices_of_several_blocks(rows, depth, columns, data):
    check(data, (rows, depth), (depth, columns))


@given(
    st.data(),
    mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=3, max_dims=4),
    st.integers(1, 3),
)
def test_batches_broadcast(data, batches, columns):
    check(data, (*batches.input_shapes[0], 5, 4), (*batches.input_shapes[1], 4, columns))


@settings(max_examples=60)
@given(st.data(), st.integers(1, 4), st.sampled_from([128, 131, 2049, 9001]), st.integers(1, 40))
def test_a_few_rows_by_a_linear_layers_weight(data, rows, depth, columns):
    rng, dtype = np.random.default_rng(0), data.draw(DTYPES)
    flip = data.draw(st.sampled_from([1, -1]))
    with guarded(data.draw(THREADS)) as guards:
        a, weight, bias = (
            guards.random(rng, s, dtype) for s in [(rows, depth), (columns, depth), (columns,)]
        )
        a, b = a[::flip], weight[::flip].T
        assert isinstance(products._plan(*[(x.shape, x.strides, x.dtype) for x in (a, b)], True, 2)[1], Dots)
        expected = a.astype(float) @ b.astype(float)
        assert_close(matmul(a, b), expected, dtype)
        assert_close(matmul(a, b, bias), expected + bias, dtype)


def test_a_long_dot_product_does_not_drift():
    a = np.full((2, 32_768), 0.1, np.float32)
    assert_close(matmul(a, a.T), np.full((2, 2), 32_768 * float(a[0, 0]) ** 2), np.float32)


@settings(max_examples=30)
@given(st.data(), st.integers(1, 40), st.integers(1, 140))
def test_outer_products(data, rows, columns):
    check(data, (2, 1, rows, 1), (3, 1, columns))


def test_a_left_operand_that_lies_by_columns_is_copied_once_for_many_panels():
    rng, copying = np.random.default_rng(0), mock.patch.object(products, "copy", wraps=products.copy)
    with guarded(2, mock.patch.object(tuning, "REREAD_PANELS", 1)) as guards, copying as copy:
        a, b = guards.random(rng, (70, 256), np.float32).T, guards.random(rng, (70, 75), np.float32)
        assert_close(matmul(a, b, b[0]), a.astype(float) @ b + b[0], np.float32)
    assert copy.call_count == 1


def test_a_batch_of_more_loops_than_a_nest_holds():
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 2, 3, 2, 3, 2, 4, 4)).transpose(0, 5, 4, 3, 2, 1, 6, 7)
    assert_close(matmul(a, b), a @ b, np.float64)


def test_a_long_sum_does_not_drift():
    a = np.broadcast_to(np.float32(0.1), (2, 3_000_000))
    assert_close(matmul(a, a.T), np.full((2, 2), 3e6 * float(a[0, 0]) ** 2), np.float32)


def test_inf_and_nan_stay_in_their_row_and_column():
    a, b = np.ones((2, 21, 21), np.float32)
    a[20, 3], b[5, 20], b[3, 0] = np.inf, np.nan, 0
    expected = np.full((21, 21), 21.0)
    expected[:, 0], expected[20] = 20, np.inf
    expected[20, 0] = expected[:, 20] = np.nan
    assert_close(matmul(a, b), expected, np.float32)


def test_a_field_of_a_packed_record():
    records = np.zeros((3, 3), [("flag", "u1"), ("value", "f4")])
    records["value"] = np.arange(9).reshape(3, 3)
    a = records["value"]
    np.testing.assert_array_equal(matmul(a, a, a[0]), a @ a + a[0])


@pytest.mark.parametrize(
    "shapes, message",
    [
        ([(2, 3), (4, 2)], "cannot be multiplied"),
        ([(3,), (3, 2)], "cannot be multiplied"),
        ([(2, 2, 3), (3, 3, 2)], "do not broadcast"),
        ([(2, 3), (3, 2), (3,)], "bias"),
    ],
)
def test_bad_shapes_are_refused(shapes, message):
    with pytest.raises(ValueError, match=message):
        matmul(*map(np.ones, shapes))


@pytest.mark.parametrize(
    "dtypes", [("f4", "f8", "f4"), ("f8", "f8", "f4"), ("i4",) * 3, ("f2",) * 3, (">f4",) * 3]
)
def test_other_dtypes_are_refused(dtypes):
    with pytest.raises(TypeError, match="float32"):
        matmul(*map(np.ones, [(2, 2), (2, 2), 2], dtypes))


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint8, bool])
@pytest.mark.parametrize(
    "shapes", [((3000,), (3000,)), ((300, 200), (200,)), ((300,), (300, 200)), ((2, 150, 200), (200,))]
)
def test_large_products_with_vectors(shapes, dtype):
    a, b = (np.random.default_rng(0).integers(3, size=shape).astype(dtype)[::-1] for shape in shapes)
    actual = ag.matmul(ag.from_numpy(a), ag.from_numpy(b)).numpy()
    np.testing.assert_array_equal(actual, a @ b, strict=True)


def test_small_products_count_their_batch():
    assert matmul_is_small((8, 8), (8, 8))
    assert not matmul_is_small((8, 8), (10_000, 8, 8))
    assert not matmul_is_small((128, 784), (784, 512))
    assert not matmul_is_small((14, 1), (1, 5000))
