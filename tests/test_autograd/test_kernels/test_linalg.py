"""The plans of the linear algebra, against NumPy in float64."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd as ag
from autograd.kernels.linalg import plans
from autograd.kernels.linalg.crossing import plan_cross
from autograd.kernels.linalg.distances import plan_distances, plan_distances_grad
from tests.test_autograd.test_kernels.guarded import DTYPES, STYLES, guarded
from tests.test_autograd.test_kernels.layouts import LAYOUTS

SIZES = st.sampled_from([1, 2, 3, 5, 8, 9, 16, 17, 33, 63, 64, 65, 100, 129, 200])
BATCHES = st.sampled_from([(), (), (3,), (2, 1, 2), (17,)])
layouts = st.sampled_from([layout for name, layout in LAYOUTS.items() if name != "unaligned"])


def run(planner, *operands):
    return planner(*operands)(*operands)


def assert_close(actual, expected, dtype):
    assert actual.dtype == dtype and actual.shape == np.shape(expected)
    tolerance = 3000 * np.finfo(dtype).eps * max(np.abs(expected).max(), 1e-3)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def well_conditioned(rng, *shape):
    """Dense, with singular values near 1. Nearly every column needs a swap."""
    shape = (*shape, shape[-1])
    return np.linalg.qr(rng.standard_normal(shape))[0] * rng.uniform(0.8, 1.25, shape[-1])


@settings(max_examples=60)
@given(st.data(), BATCHES, SIZES, st.sampled_from([1, 5, 16, 64, 70, 130]), DTYPES, layouts)
def test_solve_and_inverse(data, batch, size, columns, dtype, layout):
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    a = layout(well_conditioned(rng, *batch, size).astype(dtype))
    wide = a.astype(float)
    with guarded(2) as guards:
        shape = (*data.draw(st.sampled_from([(), batch, (2, *batch)])), size, columns)
        order = [*range(len(shape) - 2), *data.draw(st.permutations(range(len(shape))[-2:]))]
        b = guards.random(rng, shape, dtype, order, data.draw(STYLES))
        out, factors = run(plans.plan_solve, a, b)
        assert_close(out, np.linalg.solve(wide, b), dtype)
        assert_close(run(plans.plan_solve, a)[0], np.linalg.inv(wide), dtype)
        for known in factors, np.empty(0, dtype):
            assert_close(run(plans.plan_solve_transposed, a, known, b), np.linalg.solve(wide.mT, b), dtype)
            assert_close(run(plans.plan_solve_transposed, a, known), np.linalg.inv(wide.mT), dtype)


@settings(max_examples=40)
@given(st.integers(0, 99), BATCHES, SIZES, DTYPES, layouts)
def test_determinants(seed, batch, size, dtype, layout):
    a = layout(well_conditioned(np.random.default_rng(seed), *batch, size).astype(dtype))
    wide = a.astype(float)
    with guarded(2):
        (det, factors), (logarithm, sign, _) = run(plans.plan_det, a), run(plans.plan_slogdet, a)
        cofactors = run(plans.plan_cofactors, a, factors)
    assert_close(det, np.linalg.det(wide), dtype)
    assert_close(sign * np.exp(logarithm), np.linalg.det(wide), dtype)
    assert_close(cofactors, np.linalg.det(wide)[..., None, None] * np.linalg.inv(wide.mT), dtype)


@settings(max_examples=50)
@given(st.integers(0, 99), BATCHES, SIZES, DTYPES, layouts)
def test_cholesky_reads_only_the_lower_triangle(seed, batch, size, dtype, layout):
    rng = np.random.default_rng(seed)
    root = rng.standard_normal((*batch, size, 3 * size + 9))
    a, grad = (root @ root.mT / size).astype(dtype), rng.standard_normal((*batch, size, size)).astype(dtype)
    expected = np.linalg.cholesky(a.astype(float))
    inverse = np.linalg.inv(expected)
    half = inverse.mT @ ((expected.mT @ grad) * (np.tri(size) - np.eye(size) / 2)) @ inverse
    with guarded(2):
        lower = run(plans.plan_cholesky, layout(np.where(np.tri(size, dtype=bool), a, np.nan)))
        assert_close(run(plans.plan_cholesky_grad, layout(grad), layout(lower)), (half + half.mT) / 2, dtype)
    assert_close(lower, expected, dtype)
    assert not np.triu(lower, 1).any()


@pytest.mark.parametrize(
    "diagonal, det", [([1e300, 1e300, -1e-300, 1e-300], -1), ([1e200, 1e200, 1, 1], np.inf)]
)
def test_a_determinant_does_not_overflow_on_the_way(diagonal, det):
    a = np.diag(diagonal)
    assert run(plans.plan_det, a)[0] == pytest.approx(det)
    assert run(plans.plan_slogdet, a)[0] == pytest.approx(np.log(np.abs(diagonal)).sum(), abs=1e-9)


@pytest.mark.parametrize("size", [40, 90])
def test_a_singular_matrix_is_an_error_but_its_determinant_has_a_gradient(size):
    a = np.eye(size)
    a[size - 5, size - 5] = 0
    for function in ag.linalg.inv, ag.linalg.cholesky, lambda x: ag.linalg.solve(x, np.ones(size)):
        with pytest.raises(ag.linalg.LinAlgError, match="Singular|positive definite"):
            function(ag.tensor(a))
    x = ag.tensor(a, requires_grad=True)
    assert [part.item() for part in ag.linalg.slogdet(x)] == [0, -np.inf]
    ag.linalg.det(x).backward()
    np.testing.assert_allclose(x.grad.numpy(), np.eye(size) - a, atol=1e-12)


@settings(max_examples=30)
@given(st.sampled_from([5, 70]), st.integers(0, 69), st.integers(0, 69), st.booleans())
def test_nan_anywhere_reaches_the_determinant(size, row, column, is_singular):
    a = np.eye(size) * (not is_singular)
    a[row % size, column % size] = np.nan
    batch = np.stack([a] * 50)
    assert all(part.isnan().all() for part in (ag.linalg.det(batch), *ag.linalg.slogdet(batch)))


def test_one_bad_matrix_among_many_small_ones_is_an_error():
    a = np.tile(np.eye(3), (200, 1, 1))
    a[199, 1, 1] = 0
    for function in ag.linalg.inv, ag.linalg.cholesky:
        with pytest.raises(ag.linalg.LinAlgError):
            function(ag.tensor(a))


@given(st.data(), st.sampled_from([(3,), (7, 3), (3, 2000), (2, 3, 900), (6000, 3)]), DTYPES)
def test_cross(data, shape, dtype):
    rng, dim = np.random.default_rng(0), shape.index(3) - len(shape)
    with guarded(2) as guards:
        x, y = (guards.random(rng, shape, dtype, style=data.draw(STYLES)) for _ in range(2))
        np.testing.assert_array_equal(plan_cross(x, y, dim=dim)(x, y), np.cross(x, y, axis=dim))


@settings(max_examples=40)
@given(st.data(), st.sampled_from([1, 2]), *[st.sampled_from([1, 3, 18, 37, 131])] * 3, DTYPES)
def test_distances(data, p, rows, columns, depth, dtype):
    rng, batches = np.random.default_rng(0), data.draw(st.sampled_from([((), ()), ((2,), ()), ((1,), (2,))]))
    with guarded(2) as guards:
        x, y = (
            guards.random(rng, (*batch, count, depth), dtype, style=data.draw(STYLES))
            for batch, count in zip(batches, (rows, columns), strict=True)
        )
        out = plan_distances(x, y, p=p)(x, y)
        grad = guards.random(rng, out.shape, dtype, style=data.draw(STYLES))
        to_x, to_y = plan_distances_grad(grad, x, y, out, wanted=(True, True), p=p)(grad, x, y, out)
    differences = x[..., None, :].astype(float) - y[..., None, :, :]
    expected = np.linalg.norm(differences, p, -1, keepdims=True)
    pulls = grad[..., None] * (np.sign(differences) if p == 1 else differences / expected)
    for actual, wanted in (out, expected[..., 0]), (to_x, pulls.sum(-2)), (to_y, -pulls.sum(-3)):
        assert_close(actual, wanted, dtype)


@pytest.mark.parametrize("copies", [1, 200])
@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_distances_neither_overflow_nor_cancel(unit, copies):
    points = np.tile(np.float32([[4096, 4096], [4099, 4100]]) * np.float32(unit), (copies, 1))
    x = ag.tensor(points, requires_grad=True)
    out = ag.cdist(x, points)
    out.sum().backward()
    np.testing.assert_allclose(out.detach().numpy()[:2, :2], [[0, 5 * unit], [5 * unit, 0]], rtol=1e-3)
    np.testing.assert_allclose(x.grad.numpy()[:2] / copies, [[-0.6, -0.8], [0.6, 0.8]], rtol=1e-3)
    odd = np.float32([[np.inf, 0], [np.inf, np.nan]])
    np.testing.assert_array_equal(ag.cdist(odd, np.tile(points, (2, 1))).numpy()[:, 0], [np.inf, np.nan])


def test_the_gradient_does_not_factor_again(monkeypatch):
    a = ag.tensor(well_conditioned(np.random.default_rng(0), 40), requires_grad=True)
    loss = ag.linalg.solve(a, np.ones(40)).sum() + ag.linalg.det(a) + ag.linalg.slogdet(a)[1]
    monkeypatch.setattr(plans, "lu_round", None)
    loss.backward()
    inverse = np.linalg.inv(a.detach().numpy())
    expected = (np.linalg.det(a.detach().numpy()) + 1) * inverse.T - np.outer(inverse.sum(0), inverse.sum(1))
    assert_close(a.grad.numpy(), expected, np.float64)
