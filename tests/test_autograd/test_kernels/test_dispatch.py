import numpy as np
import pytest

from autograd.kernels import dispatch, on_compile
from autograd.kernels.codegen.symbols import holds
from autograd.kernels.dispatch import SMALL, Dispatcher

X = np.linspace(-1, 1, 2 * SMALL, dtype=np.float32)


def counting(formula, **options):
    """A dispatcher, and the list of what its formula was called with: "Symbol" or "ndarray"."""
    calls = []

    def reference(x, *others, **settings):
        calls.append(type(x).__name__)
        return formula(x, *others, **settings)

    return Dispatcher(reference, **options), calls


def test_small_work_stays_with_numpy_and_a_signature_is_planned_once():
    double, calls = counting(lambda x: 2 * x)
    for x in X[:9], X, X + 1, X[::-1], X:
        np.testing.assert_array_equal(double(x), 2 * x, strict=True)
    assert calls == ["ndarray", "Symbol", "Symbol"]


def test_a_float_is_an_operand_that_widens_nothing():
    scale, calls = counting(lambda x, rate: x * (1 - rate**2))
    for rate in 0.1, 0.25, -0.0:
        np.testing.assert_array_equal(scale(X, rate), X * (1 - rate**2), strict=True)
    assert calls == ["Symbol"]


def test_other_sizes_and_settings_need_no_other_code():
    shift = Dispatcher(lambda x, *, by: x + by / len(x))
    shift(X, by=0.3)
    compiled = []
    stop = on_compile(compiled.append)
    np.testing.assert_array_equal(shift(X[:-7], by=0.7), X[:-7] + 0.7 / (len(X) - 7))
    stop()
    assert not compiled


def test_settings_that_only_compare_equal_are_told_apart():
    times = Dispatcher(lambda x, *, factor: x * factor)
    whole = np.arange(1, 2 * SMALL)
    assert [times(whole, factor=factor).dtype.kind for factor in (1, 1.0)] == ["i", "f"]
    assert [np.signbit(times(whole, factor=zero)[0]) for zero in (0.0, -0.0)] == [False, True]


def test_a_formula_may_branch_on_a_single_number():
    signed, calls = counting(lambda x, flip: -x if flip else x + 0)
    for flip in 0.0, 1.0, 2.0, 0.0:
        np.testing.assert_array_equal(signed(X, flip), -X if flip else X)
    assert calls == ["Symbol", "Symbol"]


@pytest.mark.parametrize(
    "formula", [np.sort, np.cumsum, lambda x: x if x[0] > 0 else -x, lambda x: x[[1, 2]]]
)
def test_what_cannot_be_traced_runs_in_numpy(formula):
    np.testing.assert_array_equal(Dispatcher(formula)(X), formula(X))


def test_a_failed_check_leaves_the_call_to_the_reference():
    def root(x):
        if not holds(x >= 0):
            raise ValueError(f"{x.min()} is negative")
        return np.sqrt(x)

    checked, calls = counting(root)
    np.testing.assert_array_equal(checked(X + 1), np.sqrt(X + 1))
    with pytest.raises(ValueError, match=r"-1\.0 is negative"):
        checked(X)
    assert calls == ["Symbol", "ndarray"]


def test_a_read_only_array_is_never_written():
    clear, x = Dispatcher(lambda x: x.__setitem__(..., 0)), X.copy()
    clear(x.copy())
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        clear(x)
    assert x[0] == -1


def test_the_plans_are_bounded(monkeypatch):
    monkeypatch.setattr(dispatch, "MOST_PLANS", 5)
    negate = Dispatcher(np.negative)
    for size in range(SMALL, SMALL + 20):
        assert negate(X[:size])[0] == 1 and len(negate.plans) <= 5


def test_long_float32_sums_do_not_drift():
    x = np.full((2_000_000, 2), 0.001, np.float32)
    total = Dispatcher(lambda x, *, axis: np.sum(x, axis))
    np.testing.assert_allclose([total(x, axis=None) / 2, *total(x, axis=0)], 2000, rtol=1e-6)
