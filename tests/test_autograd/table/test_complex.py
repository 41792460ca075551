"""Every row, on complex numbers: it refuses them by name, or else its derivatives are right."""

import re

import numpy as np
import pytest

import autograd as ag
import numbagrad
from tests.test_autograd.table.row import all_rows
from tests.test_autograd.table.running import Run, as_list, assert_close, for_rows, to_numpy

STEP = 1e-6
SUPPORTED = re.findall(r"\S+", """
    abs acos acosh add addcdiv addcmul addmm asin asinh atan atanh bmm cat cos cosh cumprod cumsum diag
    dot einsum exp expm1 flip gather index_add index_select inner kron lerp linalg.cholesky linalg.det
    linalg.eigh linalg.inv linalg.lstsq linalg.lu linalg.norm linalg.pinv linalg.qr linalg.slogdet
    linalg.solve linalg.solve_triangular linalg.svd linalg.vecdot log log1p masked_fill matmul
    matrix_exp mean mul neg nn.functional.conv1d nn.functional.conv_transpose2d nn.functional.pad norm
    pow prod reciprocal roll rsqrt sigmoid sin sqrt stack std sub sum tanh trace tril var where
""")  # fmt: skip


def complex_like(array, seed):
    return np.asarray(np.random.default_rng(seed).uniform(-1, 1, (*array.shape, 2)) @ [1, 1j])


def complex_arrays(sample):
    """A little off the real line, so that a matrix stays as regular as it was."""
    return [
        np.asarray(x + complex_like(x, i).imag * 0.1j) if i in sample.varied else x
        for i, x in enumerate(sample.arrays())
    ]


def chosen_samples(row, most=4):
    samples = [x for x in row.samples if x.smooth and x.varied and not x.large and "dtype" not in x.kwargs]
    samples = [x for x in samples if not any(isinstance(arg, np.dtype) for arg in x.args)]
    samples = [x for x in samples if all(np.prod(slot.shape) for slot in x.slots)]
    return samples[:: -(-len(samples) // most) or 1]


def run_or_refuse(row, sample):
    try:
        return Run(numbagrad, row, sample, complex_arrays(sample))
    except (RuntimeError, TypeError) as error:
        assert re.search(r"^\S+.* complex", str(error))
        assert row.name not in SUPPORTED, error


def like(tensors, seed):
    noises = [complex_like(x, seed + i) for i, x in enumerate(tensors)]
    return [ag.tensor(y if x.is_complex() else y.real) for x, y in zip(tensors, noises, strict=True)]


def inner(xs, ys):
    return sum(np.vdot(to_numpy(x), to_numpy(y)).real for x, y in zip(xs, ys, strict=True))


def check(row, sample, here):
    def gradients(run, **options):
        return run.pull(run.tracked, like(run.tracked, 100), run.leaves, **options)

    ways, ends = like(here.leaves, 200), []
    for step in STEP, -STEP:
        arrays = complex_arrays(sample)
        for i, way in zip(sample.varied, ways, strict=True):
            arrays[i] += step * way.numpy()
        there = Run(numbagrad, row, sample, arrays)
        ends.append(there.tracked + gradients(there))
    with np.errstate(invalid="ignore"):
        slopes = [(to_numpy(a) - to_numpy(b)) / (2 * STEP) for a, b in zip(*ends, strict=True)]
    slopes = [np.nan_to_num(x) for x in slopes]  # an infinite constant has no slope
    of_outputs, of_gradients = slopes[: len(here.tracked)], slopes[len(here.tracked) :]

    expected = inner(of_outputs, like(here.tracked, 100))
    assert inner(gradients(here), ways) == pytest.approx(expected, rel=1e-5, abs=1e-5)
    assert_close(here.pull(gradients(here, create_graph=True), ways, here.leaves), of_gradients, 1e-5)

    def tracked(*leaves):
        given = dict(enumerate(here.inputs)) | dict(zip(sample.varied, leaves, strict=True))
        outputs = as_list(sample.call(row.function(numbagrad), given.values()))
        return [x for x, y in zip(outputs, here.outputs, strict=True) if getattr(y, "requires_grad", False)]

    assert_close(ag.func.jvp(tracked, tuple(here.leaves), tuple(ways))[1], of_outputs, 1e-5)


@pytest.mark.filterwarnings("error:casting complex")
@for_rows(chosen_samples)
def test_derivatives_are_right_unless_it_refuses(row):
    for sample in chosen_samples(row):
        if (here := run_or_refuse(row, sample)) and here.tracked:
            try:
                check(row, sample, here)
            except Exception as error:
                error.add_note(f"in {row.name} of {sample}")
                raise


def test_the_supported_names_are_rows():
    assert set(SUPPORTED) <= {row.name for row in all_rows()}
