"""Random formulas on arrays of random layouts, against NumPy, with guards around every buffer."""

from unittest import mock

import numpy as np
import pytest

from autograd.kernels.codegen.programs import Program
from autograd.kernels.codegen.symbols import positions
from autograd.kernels.runtime import buffers
from tests.test_autograd.test_kernels.guarded import Guards

LENGTHS = 1, 2, 3, 5, 16, 17, 33, 70, 300, 2100
STYLES = "dense", "dense", "dense", "gaps", "reversed", "broadcast"


def overwrite_half(x, y, axis):
    out = np.copy(x + y)
    out[(slice(None),) * axis + (slice(None, None, 2),)] = 3
    out += np.flip(out, axis)
    return out


# Each is exact on whole numbers, or rounds as NumPy does, so that no error can grow.
STEPS = [
    lambda x, y, axis: x + y,
    lambda x, y, axis: x - 2 * y,
    lambda x, y, axis: np.clip(x * y, -9, 9),
    lambda x, y, axis: np.floor(x / (np.abs(y) + 1)),
    lambda x, y, axis: np.where((x > y) ^ (y == 1), x, -1),
    lambda x, y, axis: np.maximum(x, y).astype(np.float64),
    lambda x, y, axis: (x >= 0).astype(np.float32),
    lambda x, y, axis: np.fmod(np.sum(x, axis, keepdims=True), 7),
    lambda x, y, axis: x - np.max(x, axis, keepdims=True),
    lambda x, y, axis: np.min(x + y, (0, axis) if axis else None, keepdims=True),
    lambda x, y, axis: np.sum(x > y, axis, keepdims=True) % np.float32(5),
    lambda x, y, axis: np.where(np.any(x > 3, axis, keepdims=True), y, 0),
    lambda x, y, axis: np.flip(x, axis) + y,
    lambda x, y, axis: x[(slice(None),) * axis + (slice(1),)] - y,
    lambda x, y, axis: np.concatenate([x[-1:], x[:-1]]),
    lambda x, y, axis: np.flip(x.reshape(-1), 0).reshape(x.shape),
    lambda x, y, axis: np.where(positions(x.shape[-1], x) & 1 == 0, x, y),
    overwrite_half,
]


def random_case(seed, guards):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice(LENGTHS, rng.integers(1, 5)).tolist())
    while np.prod(shape) > 400_000:
        shape = shape[1:]
    operands = []
    for _ in range(3):
        own = [size if rng.random() < 0.85 else 1 for size in shape]
        order = rng.permutation(len(shape)) if rng.random() < 0.4 else None
        dtype = np.float32 if rng.random() < 0.8 else np.float64
        operands.append(guards.random(WholeNumbers(rng), own, dtype, order, rng.choice(STYLES)))
    picks = rng.integers(1 << 20, size=(rng.integers(1, 8), 4)).tolist()

    def formula(*values):
        values = list(values)
        for step, x, y, axis in picks:
            values.append(
                STEPS[step % len(STEPS)](values[-1 - x % 3], values[y % len(values)], axis % len(shape))
            )
        return values[-1], values[-2]

    return formula, operands


def guarding_buffers(guards):
    return mock.patch.object(buffers, "_lend", lambda _, shape, dtype: guards.empty(shape, dtype))


class WholeNumbers:
    def __init__(self, rng):
        self.integers = rng.integers

    def standard_normal(self, shape):
        return self.integers(-4, 5, shape)


@pytest.mark.parametrize("seed", range(120))
def test_a_random_formula_gives_what_numpy_does(seed):
    guards = Guards()
    formula, operands = random_case(seed, guards)
    with guarding_buffers(guards):
        results = Program(formula, operands, {})(*operands)
    for result, expected in zip(results, formula(*operands), strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)
    assert all((sentinel == 0xFF).all() for sentinel in guards.sentinels)


@pytest.mark.parametrize("seed", range(40))
def test_a_product_and_what_follows_it(seed):
    rng, guards = np.random.default_rng(seed), Guards()
    rows, depth, columns = rng.choice([1, 2, 7, 16, 37, 64, 150], 3).tolist()
    stacks = [[], [], [3], [2, 1], [2, 3]]
    shapes = (
        [*stacks[rng.integers(5)], rows, depth],
        [*stacks[rng.integers(5)], depth, columns],
        [columns],
        [rows, 1],
    )
    dtype = np.float32 if seed % 4 else np.float64
    operands = [
        guards.random(WholeNumbers(rng), shape, dtype, rng.permutation(len(shape)), rng.choice(STYLES))
        for shape in shapes
    ]

    def formula(a, b, bias, scale):
        return np.maximum(a @ b + bias, 0) * scale, a[(0,) * (a.ndim - 1)] @ b

    with guarding_buffers(guards):
        results = Program(formula, operands, {})(*operands)
    for result, expected in zip(results, formula(*operands), strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)
    assert all((sentinel == 0xFF).all() for sentinel in guards.sentinels)


@pytest.mark.parametrize("seed", range(60))
def test_a_copy_into_another_order(seed):
    rng, guards = np.random.default_rng(seed), Guards()
    shape = rng.choice([2, 2, 3, 4, 5, 9, 16, 31, 130, 300], rng.integers(2, 6)).tolist()
    while np.prod(shape) > 400_000:
        shape.pop()
    x = guards.random(rng, shape, np.float32 if seed % 3 else np.float64, rng.permutation(len(shape)))
    with guarding_buffers(guards):
        np.testing.assert_array_equal(Program(lambda x: x.copy("C"), [x], {})(x), x, strict=True)
    assert all((sentinel == 0xFF).all() for sentinel in guards.sentinels)
