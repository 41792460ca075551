import math
import operator

import numpy as np

from tests.test_autograd.table.growth import mask
from tests.test_autograd.table.row import At, Row, S, T

inf, nan = math.inf, math.nan
LARGE = (2, 5, 41, 43)
INTEGERS = np.array([[3, -2, 5], [-7, 1, 4]])
MASK = np.array([[True, False, True], [False, False, True]])
SPECIAL = At([-inf, -1.0, 0.0, 0.5, 2.5, inf, nan])


def unary(name, reference, low=-2.0, high=2.0, more=(), kernel=False):
    shapes = [(), (0, 3), (2, 3, 2, 2)] + [LARGE] * kernel
    samples = [S(T(*shape, low=low, high=high)) for shape in shapes]
    return Row(name, reference, [*samples, *more], bad=[S("text")], elementwise=True)


def binary(name, reference, low=-2.0, high=2.0, more=(), bad=(), numbers="", kernel=False, **options):
    shapes = [((), ()), ((2, 3), (2, 3)), ((2, 1, 3), (4, 1)), ((3,), ()), ((0, 3), (3,))]
    shapes += [(LARGE, LARGE), (LARGE, (5, 1, 1))] * kernel
    samples = [S(T(*x, low=low, high=high), T(*y, low=low, high=high)) for x, y in shapes]
    for shape in [(), (2, 3)] + [LARGE] * kernel:
        samples += [S(T(*shape, low=low, high=high), 1.5)] * ("right" in numbers)
        samples += [S(1.5, T(*shape, low=low, high=high))] * ("left" in numbers)
    return Row(name, reference, [*samples, *more], [S(T(2, 3), T(2)), *bad], elementwise=True, **options)


def infix(function, low=-2.0, more=()):
    name = f"__{function.__name__}__"
    return binary(name, function, low, more=more, numbers="left right", call=lambda _, x, y: function(x, y))


def on_bits(name, reference):
    return Row(name, reference, [S(INTEGERS, INTEGERS[::-1] % 5), S(INTEGERS, 2)], bad=[S(T(2), T(2))])


def divide(x, y, rounding_mode=None):
    return {None: np.array, "trunc": np.trunc, "floor": np.floor}[rounding_mode](x / y)


def clamp(x, min=None, max=None):
    return np.minimum(np.maximum(x, -inf if min is None else min), inf if max is None else max)


def each(function):
    return np.vectorize(function, otypes=[float])


TIES = S(At([1.0, 2.0, 3.0, nan]), At([1.0, 3.0, 2.0, 1.0]))
COMPARED = [TIES, S(INTEGERS, 1), S(INTEGERS, 1.5)]
ROUNDED = [
    S(*operands, rounding_mode=mode)
    for mode in ("trunc", "floor")
    for operands in [(T(2, 3), T(3, low=0.3)), (T(), T(low=0.3)), (INTEGERS, -2), (INTEGERS, INTEGERS[::-1])]
]
DIVIDED = [S(T(2, 3), T(3, low=-1, high=-0.3)), S(T(2, 3, low=-3, high=-1), 0.7), S(INTEGERS, INTEGERS[::-1])]
TRIPLES = [S(T(), T(), T(low=0.5)), S(T(2, 3), T(3), T(2, 1, low=0.5)), S(T(0), T(0), T(0))]

ROWS = [
    binary(
        "add",
        lambda x, y, alpha=None: x + (y if alpha is None else alpha * y),
        more=[
            S(T(3), T(3), alpha=-0.5),
            S(T(3), 2, alpha=3),
            S(T(3), INTEGERS, alpha=0.1),
            S(INTEGERS, T(3)),
            S(MASK, MASK[::-1]),
        ],
        numbers="right",
        kernel=True,
    ),
    binary("sub", lambda x, y, alpha=1: x - alpha * y, more=[S(T(3), T(3), alpha=2)], kernel=True),
    binary(
        "mul",
        np.multiply,
        more=[S(MASK, T(3)), S(INTEGERS, 2)],
        numbers="right",
        kernel=True,
        timed=[lambda m, n: S(T(m, n), T(m, n)), lambda m, n: S(T(m, n), 1.5)],
    ),
    binary(
        "div",
        divide,
        low=0.5,
        more=[*ROUNDED, S(INTEGERS, 2), S(At([1.0, -1.0, 0.0]), At([0.0]))],
        bad=[S(T(2), T(2), rounding_mode="up"), S(INTEGERS, 0, rounding_mode="floor")],
        numbers="right",
        kernel=True,
    ),
    Row("floor_divide", np.floor_divide, [S(INTEGERS, 2), S(T(3), 0.7).ours_only()], bad=[S(INTEGERS, 0)]),
    binary("remainder", np.remainder, low=0.3, more=DIVIDED, bad=[S(INTEGERS, 0)], numbers="right"),
    binary("fmod", np.fmod, low=0.3, more=DIVIDED, bad=[S(INTEGERS, 0)], numbers="right"),
    binary(
        "pow",
        np.power,
        low=0.3,
        more=[
            *[S(T(*shape), n) for n in (0, 1, 2, 3, 4, 5, -1, -2) for shape in [(), (4,)]],
            *[S(At([0.0, 2.0]), n) for n in (0, 1, 2, 3)],
            *[S(T(3, low=0.3), n) for n in (0.5, -0.5)],
            *[S(T(*LARGE), n) for n in (2, 3)],
            S(0.0, At([1.0, 2.0])),
            S(At(0.0), At(0.0)).ours_only(),
            S(INTEGERS, 2),
        ],
        bad=[S(INTEGERS, -1)],
        numbers="left right",
        timed=[
            lambda m, n: S(T(m, n), 2),
            lambda m, n: S(T(m, n), 3),
            lambda m, n: S(T(m, n, low=0.3), 1.7),
            lambda m, n: S(T(m, n, low=0.3), T(m, n)),
        ],
    ),
    *[infix(function) for function in (operator.add, operator.sub, operator.mul)],
    *[infix(function, low=0.5) for function in (operator.truediv, operator.pow)],
    *[infix(function, more=COMPARED) for function in (operator.eq, operator.ne, operator.lt, operator.ge)],
    Row(
        "__mod__",
        operator.mod,
        DIVIDED,
        call=lambda _, x, y: x % y,
        broadcasts=True,
        timed=[lambda m, n: S(T(m, n), T(m, n, low=0.3))],
    ),
    Row("__floordiv__", operator.floordiv, [S(INTEGERS, -2), S(9, INTEGERS)], call=lambda _, x, y: x // y),
    Row(
        "__and__",
        lambda x, y: (x & y, x | y, x ^ y, ~x),
        [S(MASK, MASK[::-1]), S(MASK, True), S(INTEGERS, 6)],
        call=lambda _, x, y: (x & y, x | y, x ^ y, ~x),
    ),
    Row(
        "addcmul",
        lambda x, y, z, value=1: x + value * y * z,
        [*TRIPLES, S(T(3), T(3), T(3), value=0.5)],
        broadcasts=True,
        timed=[lambda m, n: S(T(m, n), T(m, n), T(m, n), value=0.5)],
    ),
    Row(
        "addcdiv",
        lambda x, y, z, value=1: x + value * y / z,
        [*TRIPLES, S(T(3), T(3), T(low=1), value=-2)],
        broadcasts=True,
        timed=[lambda m, n: S(T(m, n), T(m, n), T(m, n, low=0.5), value=0.5)],
    ),
    unary("neg", np.negative, more=[S(INTEGERS)], kernel=True),
    unary("abs", np.abs, more=[S(At([-1.0, 0.0, 2.0])), S(At(0.0)), S(INTEGERS)]),
    unary("sign", lambda x: np.nan_to_num(np.sign(x)), more=[S(SPECIAL), S(INTEGERS)]),
    unary("reciprocal", np.reciprocal, low=0.3),
    unary("square", np.square, more=[S(INTEGERS)], kernel=True),
    unary("sqrt", np.sqrt, low=0.3, more=[S(At([0.0, -1.0, 4.0])), S(At(0.0))], kernel=True),
    unary("rsqrt", lambda x: x**-0.5, low=0.3, kernel=True),
    unary("exp", np.exp, more=[S(SPECIAL)], kernel=True),
    unary("exp2", np.exp2),
    unary("expm1", np.expm1, more=[S(At([1e-12, -1e-12]))]),
    unary("log", np.log, low=0.3, more=[S(At([0.0, -1.0])), S(At(0.0))], kernel=True),
    unary("log1p", np.log1p, low=-0.7),
    unary("log2", np.log2, low=0.3),
    unary("log10", np.log10, low=0.3),
    unary("sin", np.sin, kernel=True),
    unary("cos", np.cos),
    unary("tan", np.tan, low=-1.2, high=1.2),
    unary("asin", np.arcsin, low=-0.9, high=0.9),
    unary("acos", np.arccos, low=-0.9, high=0.9),
    unary("atan", np.arctan),
    unary("sinh", np.sinh),
    unary("cosh", np.cosh),
    unary("tanh", np.tanh, more=[S(At([-1000.0, 0.0, 1000.0, nan]))], kernel=True),
    unary("asinh", np.arcsinh),
    unary("acosh", np.arccosh, low=1.2),
    unary("atanh", np.arctanh, low=-0.9, high=0.9),
    unary("sigmoid", lambda x: (1 + np.tanh(x / 2)) / 2, more=[S(At([-1000.0, 1000.0, nan]))], kernel=True),
    unary("relu", lambda x: np.maximum(x, 0), more=[S(SPECIAL), S(At(0.0)), S(INTEGERS)], kernel=True),
    unary("erf", each(math.erf), kernel=True),
    unary("erfc", each(math.erfc)),
    unary("floor", np.floor, more=[S(SPECIAL), S(INTEGERS)]),
    unary("ceil", np.ceil, more=[S(SPECIAL), S(INTEGERS)]),
    unary("trunc", np.trunc, more=[S(SPECIAL), S(INTEGERS)]),
    unary("frac", lambda x: np.modf(x)[0]),
    unary(
        "round", np.round, more=[S(SPECIAL), S(INTEGERS), S(T(5), decimals=1), S(T(5, high=99), decimals=-1)]
    ),
    binary("atan2", np.arctan2, more=[S(At([0.0, 1.0, 0.0]), At([1.0, 0.0, -1.0]))]),
    binary("copysign", np.copysign, numbers="right", more=[S(At([-1, 0, 2]), At(-0.0)), S(INTEGERS, -1)]),
    binary("hypot", np.hypot),
    binary(
        "logaddexp",
        np.logaddexp,
        more=[S(At([1000.0, -inf, 2.0]), At([1000.0, 1.0, 2.0])), S(At([-inf]), At([-inf])).ours_only()],
    ),
    binary("maximum", np.maximum, more=[TIES, S(At(1.0), At(1.0)), S(T(3), 0.5).ours_only()]),
    binary("minimum", np.minimum, more=[TIES, S(At(1.0), At(1.0)), S(T(3), 0.5).ours_only()]),
    Row(
        "clamp",
        clamp,
        [
            *[S(T(*shape), -1, 0.5) for shape in [(), (0,), (3, 4)]],
            *[S(T(*shape), **{bound: 0.2}) for shape in [(), (9,)] for bound in ("min", "max")],
            *[S(T(3, 4), **{bound: T(4)}) for bound in ("min", "max")],
            S(T(5, 4), T(4), T(5, 1)),
            S(T(), T(), T()),
            S(T(4), 1, -1),
            S(At([-1.0, 0.0, 1.0, nan]), -1, 1),
            S(INTEGERS, 0, 3),
            S(INTEGERS, 0.5),
        ],
        bad=[S(T(2)), S(T(2), T(3))],
        elementwise=True,
    ),
    Row("clamp_min", np.maximum, [S(T(5), 0.1), S(T(5), T(5))], timed=[lambda m, n: S(T(m, n), 0.1)]),
    Row("clamp_max", np.minimum, [S(T(5), 0.1), S(T(5), T(5))], timed=[lambda m, n: S(T(m, n), 0.1)]),
    Row(
        "lerp",
        lambda x, y, w: x + w * (y - x),
        [*TRIPLES, S(T(3), T(3), 0.3)],
        elementwise=True,
        timed=[lambda m, n: S(T(m, n), T(m, n), 0.3), lambda m, n: S(T(m, n), T(m, n), T(m, n))],
    ),
    unary(
        "nan_to_num",
        lambda x, nan=0.0, posinf=None, neginf=None: np.nan_to_num(x, True, nan, posinf, neginf),
        more=[S(SPECIAL, 1.0, 2.0, -3.0), S(At([nan, inf]), posinf=5.0), S(INTEGERS)],
    ),
    *[
        unary(name, getattr(np, name), more=[S(SPECIAL), S(INTEGERS)])
        for name in ("isnan", "isinf", "isfinite")
    ],
    *[
        binary(name, getattr(operator, name), more=COMPARED, numbers="right")
        for name in ("eq", "ne", "lt", "le", "gt", "ge")
    ],
    *[
        binary(name, getattr(np, name), more=[S(MASK, MASK[::-1]), S(INTEGERS - 1, MASK)])
        for name in ("logical_and", "logical_or", "logical_xor")
    ],
    unary("logical_not", np.logical_not, more=[S(MASK), S(SPECIAL)]),
    *[on_bits(name, getattr(np, name)) for name in ("bitwise_and", "bitwise_or", "bitwise_xor")],
    on_bits("bitwise_left_shift", np.left_shift),
    on_bits("bitwise_right_shift", np.right_shift),
    Row("bitwise_not", np.invert, [S(INTEGERS), S(MASK)], bad=[S(T(2))]),
    binary(
        "isclose", np.isclose, more=[S(T(9), T(9), rtol=0.5, atol=0.5), S(SPECIAL, SPECIAL, equal_nan=True)]
    ),
    Row(
        "allclose",
        np.allclose,
        [S(T(3), T(3)), S(T(3), T(3), atol=5), S(T(0), T(0)), S(SPECIAL, SPECIAL, equal_nan=True), TIES],
        vmap=False,
    ),
    Row("equal", np.array_equal, [S(INTEGERS, INTEGERS), S(INTEGERS, INTEGERS[0]), TIES], vmap=False),
    Row(
        "where",
        np.where,
        [
            S(MASK, T(2, 3), T(3)),
            S(MASK, T(), 1.5),
            S(MASK, 0, T(2, 1)),
            S(MASK, 1, 0),
            S(np.array(True), T(), T()),
            S(MASK[:0], T(3), T(3)),
        ],
        bad=[S(INTEGERS, T(3), T(3)), S(MASK, T(2), T(2)), S(MASK, T(3))],
        call=lambda library, *args: library.where(*args),
        elementwise=True,
        timed=[lambda m, n: S(mask(m, n), T(m, n), T(m, n))],
    ),
]
