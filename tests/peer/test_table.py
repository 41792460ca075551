"""The op table against PyTorch: values, dtypes, gradients, second derivatives and views."""

import itertools
import operator

import numpy as np
import pytest
import torch

import numbagrad
from tests.test_autograd.table.running import Run, assert_close, for_rows, for_samples, to_numpy
from tests.test_autograd.table.test_complex import chosen_samples, complex_arrays, like, run_or_refuse

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DTYPES = ["bool", "uint8", "int32", "int64", "float32", "float64"]
FIRST_ORDER_ONLY = ("ctc_loss", "embedding_bag", "multi_margin_loss", "pdist")  # in PyTorch
FIRST_ORDER_ONLY += ("coalesce", "sparse.mm", "sparse.sum", "sparse_coo_tensor")
twice_on_pytorch = for_samples(
    lambda sample: sample.on_pytorch and sample.varied and not sample.large,
    rows=lambda row: not row.name.endswith(FIRST_ORDER_ONLY),
)


def both(row, sample, dtype=np.float64):
    return [Run(library, row, sample, sample.arrays(dtype)) for library in (numbagrad, torch)]


def dtypes_of(results):
    return [to_numpy(x).dtype for x in results]


@for_samples(lambda sample: sample.on_pytorch)
def test_value_dtype_and_gradient(row, sample):
    for dtype, tolerance in (np.float64, 1e-9), (np.float32, 3e-4):
        ours, theirs = both(row, sample, dtype)
        assert dtypes_of(ours.outputs) == dtypes_of(theirs.outputs)
        assert_close(ours.outputs, theirs.outputs, tolerance)
        assert_close(ours.gradients(), theirs.gradients(), tolerance)


@twice_on_pytorch
def test_second_derivative(row, sample):
    ours, theirs = both(row, sample)
    for got, wanted in zip(ours.second_derivatives(), theirs.second_derivatives(), strict=False):
        got, wanted = to_numpy(got), to_numpy(wanted)
        # At a corner PyTorch often multiplies 0 by an infinity, and there is nothing to agree with.
        known = np.isfinite(wanted) | sample.smooth
        assert_close(got[known], wanted[known], 1e-8)


@twice_on_pytorch
def test_a_second_derivative_that_pytorch_has_is_not_unused(row, sample):
    def is_reached(run):
        first = [grad.sum() for grad in run.gradients(create_graph=True) if grad.requires_grad]
        second = run.library.autograd.grad(first, run.leaves, allow_unused=True) if first else []
        return {i for i, grad in enumerate(second) if grad is not None}

    ours, theirs = map(is_reached, both(row, sample))
    assert ours >= theirs


@for_samples(
    lambda sample: sample.on_pytorch and sample.slots, rows=lambda row: row.view and row.name != "einsum"
)
def test_views_are_views_in_both(row, sample):
    ours, theirs = (
        [np.shares_memory(to_numpy(out), run.arrays[0]) for out in run.outputs] for run in both(row, sample)
    )
    assert ours == theirs


def complex_results(run):
    tracked = [out for out in run.tracked if out.numel()]
    seeds = [run.library.from_numpy(seed.numpy()) for seed in like(tracked, 100)]
    return run.outputs + run.pull(tracked, seeds, run.leaves)


# LAPACK takes a Cholesky factor's diagonal for real, which that of these samples is not.
@for_rows(lambda row: chosen_samples(row) and row.name != "cholesky_inverse")
def test_complex_value_and_gradient(row):
    for sample in [x for x in chosen_samples(row) if x.on_pytorch]:
        try:
            expected = complex_results(Run(torch, row, sample, complex_arrays(sample)))
        except (RuntimeError, TypeError, ValueError):
            continue
        if ours := run_or_refuse(row, sample):
            assert dtypes_of(actual := complex_results(ours)) == dtypes_of(expected)
            assert_close(actual, expected)


@pytest.mark.parametrize("name", ["add", "mul", "div", "eq"])
def test_promotion_to_complex(name):
    def cases(library):
        dtypes = library.complex64, library.complex128
        numbers = [library.tensor(data, dtype=dtype) for data in ([1j, 3], 2 - 1j) for dtype in dtypes]
        return itertools.product([*operands(library), *numbers, 0.1j], [*numbers, 0.1j])

    assert_same_where_pytorch_has_a_result(operator.attrgetter(name), cases)


def operands(library):
    """Tensors, 0-d tensors and numbers of every kind."""
    tensors = [library.tensor(data).to(getattr(library, name)) for data in ([1, 3], 2) for name in DTYPES]
    return [*tensors, True, 2, 2.5]


def outcome(function, *args):
    try:
        return to_numpy(function(*args))
    except (RuntimeError, TypeError, AttributeError):
        return None


def assert_same_where_pytorch_has_a_result(function_of, cases):
    compared = 0
    for ours, theirs in zip(cases(numbagrad), cases(torch), strict=True):
        expected = outcome(function_of(torch), *theirs)
        if isinstance(expected, np.ndarray) and any(map(torch.is_tensor, theirs)):
            actual, compared = to_numpy(function_of(numbagrad)(*ours)), compared + 1
            assert actual.dtype == expected.dtype, theirs
            assert_close(actual, expected, 1e-5)
    assert compared


def takes(row, count):
    return not row.call and any(len(s.args) == len(s.slots) == count and not s.kwargs for s in row.samples)


@for_rows(lambda row: row.elementwise and takes(row, 2) and row.name != "isclose" and "." not in row.name)
def test_promotion_of_two_operands(row):
    assert_same_where_pytorch_has_a_result(
        row.function, lambda library: itertools.product(operands(library), repeat=2)
    )


@for_rows(lambda row: row.elementwise and takes(row, 1))
def test_promotion_of_one_operand(row):
    assert_same_where_pytorch_has_a_result(row.function, lambda library: [(x,) for x in operands(library)])


@pytest.mark.parametrize(
    "name", ["sum", "prod", "cumsum", "cumprod", "amax", "logsumexp", "argmax", "nansum"]
)
def test_dtype_of_a_reduction(name):
    def cases(library):
        return [(x, 0) for x in operands(library)]

    assert_same_where_pytorch_has_a_result(operator.attrgetter(name), cases)


@pytest.mark.parametrize("name", ["sum", "mean", "prod", "cumsum", "cumprod"])
@pytest.mark.parametrize("dtype", ["int32", "float32", "float64"])
def test_dtype_argument(name, dtype):
    def function_of(library):
        wanted = getattr(library, "float64" if (name, dtype) == ("mean", "int32") else dtype)
        return lambda x: getattr(library, name)(x, 0, dtype=wanted)

    assert_same_where_pytorch_has_a_result(function_of, lambda library: [(x,) for x in operands(library)])
