import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autograd import kernels
from tests.test_autograd.test_kernels.layouts import LAYOUTS, dtypes, guarded, layouts, normal

erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)


def logistic(x):
    return np.exp(-np.logaddexp(0, -x))


FUNCTIONS = {
    "neg": (np.negative,),
    "abs": (np.abs,),
    "sqrt": (np.sqrt,),
    "exp": (np.exp,),
    "log": (np.log,),
    "erf": (erf,),
    "tanh": (np.tanh,),
    "sigmoid": (lambda x: np.where(x > 0, 1 / (1 + np.exp(-x)), np.exp(x) / (1 + np.exp(x))),),
    "relu": (lambda x: np.maximum(x, 0),),
    "relu6": (lambda x: np.clip(x, 0, 6),),
    "logsigmoid": (lambda x: -np.logaddexp(0, -x),),
    "leaky_relu": (lambda x: np.where(x > 0, x, 0.25 * x), 0.25),
    "elu": (lambda x: np.where(x > 0, x, 1.5 * np.expm1(x)), 1.5),
    "silu": (lambda x: x * logistic(x),),
    "gelu": (lambda x: x / 2 * erfc(-x / math.sqrt(2)),),
    "gelu_tanh": (lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_over_the_whole_range(name, dtype):
    function, *setting = FUNCTIONS[name]
    info = np.finfo(dtype)
    sizes = np.geomspace(float(info.smallest_subnormal), float(info.max) / 2, 1001)
    x = np.concatenate([sizes, -sizes, np.linspace(-110, 110, 1001), np.linspace(-6, 6, 2001)])
    x = np.append(x, [0, -740, 709.7, 88.7, np.inf, -np.inf, np.nan]).astype(dtype)
    with np.errstate(all="ignore"):
        expected = function(x.astype(np.float64)).astype(dtype)
    # The lower tails of these three are ill-conditioned, so there the error is measured against 1.
    floor = 4 * info.eps if name in ("silu", "gelu", "gelu_tanh") else 2 * info.smallest_subnormal
    with guarded():
        actual = kernels.elementwise(name, x, *setting)
    assert actual.dtype == dtype
    np.testing.assert_allclose(actual, expected, rtol=6 * info.eps, atol=floor)


@pytest.mark.parametrize(
    "name", ["abs", "tanh", "sigmoid", "relu", "relu6", "leaky_relu", "elu", "silu", "gelu", "gelu_tanh"]
)
def test_gradient_matches_finite_differences(name):
    function, *setting = FUNCTIONS[name]
    x, grad = np.append(np.linspace(-9, 9, 100), [-1000, 1000]), normal(102, np.float64)
    with np.errstate(all="ignore"):
        saved = function(x) if name in ("tanh", "sigmoid", "relu") else x
        expected = grad * (function(x + 1e-5) - function(x - 1e-5)) / 2e-5
    np.testing.assert_allclose(
        kernels.elementwise(f"{name}_grad", grad, saved, *setting), expected, atol=1e-7
    )


def test_relu_blocks_an_infinite_gradient():
    result = kernels.elementwise("relu_grad", np.float32([np.inf, np.nan, 2]), np.float32([0, 0, 1]))
    assert result.tolist() == [0, 0, 2]


@pytest.mark.parametrize("name", ["add", "sub", "mul", "div", "maximum", "minimum"])
def test_arithmetic_is_exact(name):
    function = getattr(np, {"sub": "subtract", "mul": "multiply", "div": "divide"}.get(name, name))
    x, y = normal(50_001), normal(50_001, seed=1)
    y[:3] = 0, np.inf, np.nan
    with np.errstate(all="ignore"):
        for a, b in (x, y), (x, 0.1), (3, y), (x, 1e300), (x, np.float64(0.1)):
            expected = function(np.float32(a), np.float32(b))
            np.testing.assert_array_equal(kernels.elementwise(name, a, b), expected, strict=True)


@st.composite
def broadcastable(draw):
    shape = draw(st.lists(st.sampled_from([0, 1, 2, 3, 5, 17, 33, 70]), min_size=1, max_size=5))
    while math.prod(shape) > 300_000:
        shape.pop()
    return [
        tuple(size if draw(st.integers(0, 3)) else 1 for size in shape)[skip:]
        for skip in (0, len(shape) // 3)
    ]


@settings(max_examples=200)
@given(broadcastable(), layouts, layouts, st.none() | layouts, dtypes, dtypes)
def test_any_layouts_broadcast(shapes, first, second, third, dtype, other):
    x, y = first(normal(shapes[0], dtype)), second(normal(shapes[1], other, 1))
    out = third and third(np.zeros_like(x - y))
    with guarded():
        result = kernels.elementwise("sub", x, y, out=out if third is not LAYOUTS["read-only"] else None)
    np.testing.assert_array_equal(result, x - y, strict=True)


def test_channels_last_wins_and_stays():
    x = normal((4, 20, 15, 15))
    last = LAYOUTS["channels last"](x)
    for a, b in (x, last), (last, x), (last, 2), (last, normal((20, 1, 1))):
        assert kernels.elementwise("mul", a, b).strides == last.strides


@pytest.mark.parametrize("view", [lambda x: x, np.transpose, np.flip, lambda x: x[0], lambda x: x[:, :1]])
def test_in_place_reads_before_it_writes(view):
    x = normal((200, 200))
    expected = x + view(x)
    assert kernels.elementwise("add", x, view(x), out=x) is x
    np.testing.assert_array_equal(x, expected)


def test_outputs_with_equal_strides_and_different_dtypes():
    x, wide, gapped = normal(100), np.zeros(100), np.zeros(200, np.float32)
    for out in wide, gapped[::2]:
        np.testing.assert_array_equal(kernels.elementwise("neg", x, out=out), -x)
    assert not gapped[1::2].any()


def test_scalars_and_immutable_memory():
    assert kernels.elementwise("add", np.array(2.0), 1).tolist() == 3
    assert kernels.elementwise("neg", np.frombuffer(np.float32([1, 2]).tobytes(), np.float32)).tolist() == [
        -1,
        -2,
    ]


def test_bad_calls_are_errors():
    x = normal(4)
    with pytest.raises(ValueError, match=r"\(4,\) and \(3,\)"):
        kernels.elementwise("add", x, x[:3])
    with pytest.raises(ValueError, match="does not fit"):
        kernels.elementwise("add", x, x, out=x[:1])
    with pytest.raises(ValueError, match="read-only"):
        kernels.elementwise("add", x, x, out=np.broadcast_to(x, (4,)))
    with pytest.raises(ValueError, match="no elementwise kernel"):
        kernels.elementwise("frobnicate", x)
    with pytest.raises(TypeError, match="takes 2"):
        kernels.elementwise("add", x)
    with pytest.raises(TypeError, match="float32 or float64"):
        kernels.elementwise("neg", np.arange(3))
