"""Decompositions, complex numbers and transforms, which a program calls back to NumPy and SciPy for."""

import numpy as np
import pytest

import autograd as ag
import nn
import numbagrad
import optim
from tests.test_autograd.table import rows_complex, rows_decompositions, rows_sparse
from tests.test_autograd.table.running import as_list
from tests.test_autograd.test_compiler.comparing import same_as_plain

ROWS = [row for row in rows_complex.ROWS + rows_decompositions.ROWS if row.samples[-1].slots]
ROWS += [row for row in rows_sparse.ROWS if row.vmap]  # the others' shapes depend on their indices


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
@same_as_plain(replays=1)
def test_a_row(compile, row):
    sample = max(
        row.samples, key=lambda x: (x.smooth and not x.large) * len(x.varied) * np.prod(x.slots[0].shape)
    )
    plain = row.function(numbagrad)
    function = compile(lambda *inputs: as_list(sample.call(plain, inputs)))
    for seed in range(2):
        inputs = [
            ag.tensor(x, requires_grad=i in sample.varied) for i, x in enumerate(sample.arrays(seed=seed))
        ]
        outputs = function(*inputs)
        if tracked := [x for x in outputs if x.requires_grad]:
            ag.backward(tracked, [ag.randn(x.shape) for x in tracked])
        yield outputs, inputs


@pytest.mark.parametrize("dtype", [ag.complex64, ag.complex128])
@same_as_plain(replays=2)
def test_a_training_step_with_complex_weights(compile, dtype):
    weight = nn.Parameter(ag.randn(3, 3, 4, dtype=dtype))
    optimizer = optim.Adam([weight], lr=0.1)

    @compile
    def step(x):
        optimizer.zero_grad()
        spectrum = ag.zeros(2, 3, 9, dtype=dtype)
        spectrum[..., :4] = ag.einsum("bif,iof->bof", ag.fft.rfft(x)[..., :4], weight)
        loss = (ag.fft.irfft(spectrum * (1 + 2j)) - x).square().mean()
        loss.backward()
        optimizer.step()
        return loss, spectrum.detach()

    for _ in range(5):
        yield step(ag.randn(2, 3, 16)), weight


@same_as_plain(replays=2)
def test_complex_arguments_and_results(compile):
    @compile
    def function(z, x, scale):
        return z * scale + x, z.real * 2, x.cfloat(), ag.ones(2, dtype=ag.cfloat), (z @ z).T

    for size, scale in [(3, 0.5), (3, 1.5), (3, 2.5), (70, 1.5), (70, 2.5), (70, 3.5)]:
        z, x = ag.randn(size, size, dtype=ag.cfloat, requires_grad=True), ag.randn(size, requires_grad=True)
        outputs = function(z, x, scale)
        sum(out.abs().sum() for out in outputs).backward()
        yield outputs, z, x


@same_as_plain(replays=2)
def test_backward_after_the_user_has_set_numpy_s_errors(compile):
    weight = nn.Parameter(ag.randn(3))
    slope = compile(lambda x: ag.grad((weight * x).tanh().sum(), weight)[0])
    for _ in range(4):
        with np.errstate(divide="raise"):
            found = slope(ag.randn(3))
        yield found
