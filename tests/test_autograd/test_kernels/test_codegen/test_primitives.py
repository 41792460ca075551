"""Each primitive against NumPy or C in float64: ordinary numbers, tails, signed zeros, inf and NaN."""

import math

import numpy as np
import pytest

from autograd.kernels.codegen import primitives
from autograd.kernels.codegen.programs import Program
from autograd.kernels.codegen.symbols import from_math

SPECIAL = [
    0.0,
    1.0,
    2.0,
    0.5,
    3.0,
    1e-40,
    1e-310,
    88.7,
    89.2,
    100,
    709.7,
    710.3,
    740,
    1e3,
    1e6,
    1e30,
    3e38,
    1e308,
    math.inf,
]
ABSOLUTE_BELOW = {"logaddexp": 1, "erfc": 1e-290}  # a sum may cancel, and the fit of erfc ends at 26
ULPS = {"erfc": 256, "erf": 8}


@np.errstate(all="ignore")
def operands(dtype):
    rng = np.random.default_rng(0)
    special = np.array([*SPECIAL, *np.negative(SPECIAL), math.nan])
    ordinary = np.concatenate(
        [rng.standard_normal(2000) * scale for scale in (1e-3, 1, 10, 1000)]
        + [np.exp(rng.uniform(-80, 80, 2001))]
    )
    x = np.concatenate([np.repeat(special, len(special)), ordinary])
    return x.astype(dtype), np.concatenate(
        [np.tile(special, len(special)), rng.permutation(ordinary)]
    ).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", sorted(primitives._BY_KIND["f"].keys() - {"where"}))
@np.errstate(all="ignore")
def test_on_floats(name, dtype):
    function = getattr(np, name, None) or from_math(getattr(math, name))
    arrays = operands(dtype)[: getattr(function, "nin", 1)]
    actual = Program(function, arrays, {})(*arrays)
    expected = function(*[x if name == "floor_divide" else x.astype(float) for x in arrays]).astype(
        actual.dtype
    )
    is_exact = ~np.isfinite(expected) | (expected == 0) | (expected.dtype == bool)
    np.testing.assert_array_equal(actual[is_exact], expected[is_exact])
    np.testing.assert_array_equal(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))
    if not is_exact.all():
        least = max(ABSOLUTE_BELOW.get(name, 0), 4 * np.finfo(dtype).tiny)
        size = np.maximum(np.abs(expected), least)[~is_exact]
        assert (np.abs(actual - expected)[~is_exact] <= ULPS.get(name, 4) * np.spacing(size / 2) * 2).all()


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int32, np.int64])
def test_on_integers(dtype):
    x, y = np.random.default_rng(0).integers([[-(2**62)], [-3]], [[2**62], [70]], (2, 99)).astype(dtype)
    x[::3] = y[::3] * (y[::3] % 2 == 0)
    functions = [getattr(np, name) for name in primitives._BY_KIND[x.dtype.kind] if name != "where"]

    def each(x, y):
        return [function(*(x, y)[: function.nin]) for function in functions]

    for actual, expected in zip(Program(each, (x, y), {})(x, y), each(x, y), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_logarithms_are_exact_at_the_powers_of_their_base(dtype):
    for function, base in (np.log2, 2), (np.log10, 10):
        x = (base ** np.arange(11.0)).astype(dtype)
        assert Program(function, [x], {})(x).tolist() == list(range(11))
