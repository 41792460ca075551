"""Every algorithm keeps the zeros, signs and locality of direct sums, forwards and in both gradients."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autograd.kernels.conv.dispatch import conv2d, conv2d_input_grad, conv2d_weight_grad
from tests.test_autograd.test_kernels.guarded import DTYPES, THREADS, guarded
from tests.test_autograd.test_kernels.test_conv import oracle
from tests.test_autograd.test_kernels.test_conv.families import FAMILIES, SAME, forcing

# In epsilons: the error beside the norms of an output's two factors, and the least sum whose sign must be
# right beside the sum of its products' magnitudes.
ERROR, CLEAR_SIGN = 500, 8


def normal(rng, shape):
    return rng.standard_normal(shape)


def one_sign(rng, shape):
    return rng.random(shape)


def sparse_pixels(rng, shape):
    return one_sign(rng, shape) * (rng.random((shape[0], 1, *shape[2:])) < 0.1)


def sparse_elements(rng, shape):
    return normal(rng, shape) * (rng.random(shape) < rng.choice([0.003, 0.03, 0.5]))


def equal_channels(rng, shape):
    """Their roundings all lean one way."""
    return np.broadcast_to(0.1 * (rng.random((shape[0], 1, *shape[2:])) < 0.5), shape)


def one_line(rng, shape):
    return normal(rng, shape) * (np.arange(shape[2]) == rng.choice([0, shape[2] - 1]))[:, None]


def wide_pixels(rng, shape):
    return normal(rng, shape) * 10 ** rng.uniform(-6, 6, (shape[0], 1, *shape[2:]))


def wide_channels(rng, shape):
    return normal(rng, shape) * 10 ** rng.uniform(-6, 6, (shape[1], 1, 1))


def wide_elements(rng, shape):
    return normal(rng, shape) * 10 ** rng.uniform(-6, 6, shape)


def spike(rng, shape):
    values = normal(rng, shape)
    values.flat[rng.integers(values.size)] = -(10 ** rng.uniform(1, 18))
    return values


def scaled_signs(rng, shape):
    """Not whole numbers, and yet their direct sums are exact, and often zero."""
    return rng.choice([-0.25, 0.25], shape)


def whole(rng, shape):
    return rng.integers(-3, 4, shape) * (rng.random(shape) < rng.choice([0.05, 1]))


KINDS = st.sampled_from(
    [
        normal,
        one_sign,
        sparse_pixels,
        sparse_elements,
        equal_channels,
        one_line,
        wide_pixels,
        wide_channels,
        wide_elements,
        spike,
        scaled_signs,
    ]
)


def output_shape(x_shape, w_shape, geometry):
    return x_shape[0], w_shape[0], *geometry.output_size(x_shape[2:], w_shape[2:])


def passes(x, w, grad, geometry):
    """For each of the three: its result, its definition, and its two operands."""
    size, kernel = x.shape[2:], w.shape[2:]
    yield conv2d(x, w, None, geometry), lambda a, b: oracle.forward(a, b, None, geometry), x, w
    yield (
        conv2d_input_grad(grad, w, geometry, size),
        lambda a, b: oracle.input_grad(a, b, geometry, size),
        grad,
        w,
    )
    yield (
        conv2d_weight_grad(x, grad, geometry, kernel),
        lambda a, b: oracle.weight_grad(a, b, geometry, kernel),
        x,
        grad,
    )


def check_contract(result, definition, a, b):
    epsilon, a, b = np.finfo(result.dtype).eps, a.astype(float), b.astype(float)
    exact, magnitudes = definition(a, b), definition(abs(a), abs(b))
    assert not result[magnitudes == 0].any()
    clear = abs(exact) > CLEAR_SIGN * epsilon * magnitudes
    assert np.array_equal(np.sign(result[clear]), np.sign(exact[clear]))
    # A filter counts whole, even where part of it meets padding.
    window, filters = definition(a**2, np.ones_like(b)), definition(np.ones_like(a), b**2)
    norms = np.sqrt(window) * np.sqrt(filters.max((2, 3), keepdims=True))
    assert (abs(result - exact) <= ERROR * epsilon * norms).all()


def examples(family, count, *strategies):
    """Run `check(rng, shapes, geometry, dtype, ...)` on cases of a family, with its algorithms forced."""
    forward, weight_grad, geometries = FAMILIES[family]

    def run(check):
        @settings(max_examples=count)
        @given(geometries, DTYPES, THREADS, st.integers(0, 999), st.tuples(*strategies))
        def each(case, dtype, threads, seed, drawn):
            rng = np.random.default_rng(seed)
            with guarded(threads, *forcing(forward, weight_grad, rng, set())):
                check(rng, (*case[:2], output_shape(*case)), case[2], dtype, *drawn)

        each()

    return run


@pytest.mark.parametrize("family", FAMILIES)
def test_zeros_signs_and_errors_are_each_outputs_own(family):
    is_transformed = family in ("winograd", "other filterings", "folded")

    @examples(family, 60 if is_transformed else 8, KINDS, st.just(normal) | KINDS, KINDS)
    def check(rng, shapes, geometry, dtype, *kinds):
        operands = (kind(rng, shape).astype(dtype) for kind, shape in zip(kinds, shapes, strict=True))
        for case in passes(*operands, geometry):
            check_contract(*case)


@pytest.mark.parametrize("family", FAMILIES)
def test_whole_numbers_give_exact_sums(family):
    @examples(family, 8)
    def check(rng, shapes, geometry, dtype):
        for result, definition, a, b in passes(
            *(whole(rng, shape).astype(dtype) for shape in shapes), geometry
        ):
            assert np.array_equal(result, definition(a, b))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_tap_of_zeros_has_no_influence(family):
    @examples(family, 8)
    def check(rng, shapes, geometry, dtype):
        x, w, grad = (normal(rng, shape).astype(dtype) for shape in shapes)
        w[..., rng.integers(w.shape[2]), rng.integers(w.shape[3])] = 0
        pokes = [1000 * (rng.random(a[:, :1].shape) < 0.05).astype(dtype) for a in (x, grad)]
        before, after = passes(x, w, grad, geometry), passes(x + pokes[0], w, grad + pokes[1], geometry)
        for _ in "forward", "input gradient":
            (old, definition, a, _), (new, _, poked, _) = next(before), next(after)
            unreached = definition(abs(poked - a), abs(w)) == 0
            assert np.array_equal(old[unreached], new[unreached])


@pytest.mark.parametrize("family", ["winograd", "other filterings", "folded"])
def test_a_bias_keeps_its_bits_on_blank_windows_and_its_sign_where_it_cancels(family):
    @examples(family, 15)
    def check(rng, shapes, geometry, dtype):
        x, w = sparse_pixels(rng, shapes[0]).round(1) * 10, scaled_signs(rng, shapes[1])
        x, w, bias = (a.astype(dtype) for a in (x.round(), w, scaled_signs(rng, len(w))))
        result, exact = conv2d(x, w, bias, geometry), oracle.forward(x, w, bias, geometry)
        cancels = oracle.forward(x, w, None, geometry) == 0
        assert np.array_equal(np.sign(result), np.sign(exact))
        assert np.array_equal(result[cancels], exact[cancels])


@pytest.mark.parametrize(
    "dtype, x_scale, w_scale",
    [
        (np.float32, 1e-30, 1),
        (np.float32, 1e-30, 1e25),
        (np.float32, 1e-15, 1e-15),
        (np.float32, 1e20, 1e10),
        (np.float64, 1e-170, 1),
        (np.float64, 1e170, 1e-170),
    ],
)
def test_values_whose_squares_vanish_or_overflow(dtype, x_scale, w_scale):
    rng, shape = np.random.default_rng(0), (2, 20, 12, 12)
    x, w = (
        (sparse_pixels(rng, shape) * x_scale).astype(dtype),
        (one_sign(rng, (20, 20, 3, 3)) * w_scale).astype(dtype),
    )
    with guarded(2, *forcing(*FAMILIES["winograd"][:2], rng, set())):
        result = conv2d(x, w, None, SAME)
    np.testing.assert_allclose(result, oracle.forward(x, w, None, SAME), rtol=ERROR * np.finfo(dtype).eps)


@pytest.mark.parametrize("threads", [1, 7])
@pytest.mark.parametrize("kind", [one_line, sparse_elements, spike, equal_channels])
def test_problems_of_many_blocks_and_partial_sums(kind, threads):
    rng = np.random.default_rng(0)
    x, w, grad = kind(rng, (6, 20, 33, 33)), normal(rng, (18, 20, 3, 3)), kind(rng, (6, 18, 33, 33))
    with guarded(threads, *forcing(*FAMILIES["winograd"][:2], rng, set())):
        for case in passes(*(a.astype(np.float32) for a in (x, w, grad)), SAME):
            check_contract(*case)
