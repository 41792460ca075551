"""Every differentiable row can be timed."""

import math

import numpy as np
import pytest

import numbagrad
from tests.test_autograd.table.growth import draw_lengths, is_differentiable, trials
from tests.test_autograd.table.row import Row, S, T, all_rows
from tests.test_autograd.table.running import Run, for_rows, to_numpy


@for_rows()
def test_a_differentiable_row_grows(row):
    assert trials(row, 16, 0) or not is_differentiable(row)
    for elements, seed in (16, 0), (16, 1), (300, 2):
        for trial in trials(row, elements, seed):
            run = Run(numbagrad, row, trial.sample, trial.arrays(seed), trial.function(numbagrad))
            assert run.tracked or not is_differentiable(row)
            results = [to_numpy(x) for x in run.outputs + run.gradients()]
            assert all(np.isfinite(result).all() for result in results), trial.sample
            assert max(x.size for x in results + run.arrays) > elements / 4, trial.sample


def test_names_are_unique():
    assert len({row.name for row in all_rows()}) == len(all_rows())


def test_lengths_multiply_to_about_the_size():
    rng = np.random.default_rng(0)
    for count in [1, 2, 3, 4, 5] * 20:
        assert math.prod(draw_lengths(count, 10**6, rng)) == pytest.approx(10**6, rel=0.2)


def test_equal_lengths_stay_equal_and_follow_the_seed():
    row = Row("mm", np.matmul, [S(T(2, 3), T(3, 4))])
    shapes = [[slot.shape for slot in trials(row, 20_000, seed)[0].sample.slots] for seed in (0, 0, 1)]
    assert shapes[0] == shapes[1] != shapes[2]
    assert all(x[1] == y[0] > 50 for x, y in shapes)


def test_layouts():
    row = Row("add", np.add, [S(T(), T())], elementwise=True)
    plain, transposed, broadcast = (trial.arrays(0) for trial in trials(row, 300, 0))
    assert plain[0].flags.c_contiguous and not transposed[0].flags.c_contiguous
    assert np.array_equal(plain[0], transposed[0])
    assert broadcast[1].size in plain[0].shape


def test_a_row_that_cannot_grow_says_what_it_needs():
    with pytest.raises(ValueError, match="give the row a `timed` list"):
        trials(Row("take", np.take, [S(T(3), np.array([1]))]), 16, 0)
