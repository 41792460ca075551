"""The functions that generated kernels are made of: NumPy's, by name, each as code for a vector."""

import math
import operator
from collections.abc import Callable

import numpy as np

from autograd.kernels.codegen.trace import Untraceable
from autograd.kernels.vectors import vecmath
from autograd.kernels.vectors.lanes import BOOL, Lanes, select

Lowering = Callable[..., Lanes]


def _shift(move: Callable[[Lanes, Lanes], Lanes]) -> Lowering:
    """LLVM's shifts are undefined from the width on. NumPy's have shifted everything out by then."""

    def shift(x: Lanes, bits: Lanes) -> Lanes:
        last = 8 * x.dtype.itemsize - 1
        is_far = (bits > last) | (bits < 0)
        return move(move(x, select(is_far, last, bits)), is_far.to(x.dtype))

    return shift


_ON_ANY: dict[str, Lowering] = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "logical_and": lambda x, y: x.to(BOOL) & y.to(BOOL),
    "logical_or": lambda x, y: x.to(BOOL) | y.to(BOOL),
    "logical_xor": lambda x, y: x.to(BOOL) ^ y.to(BOOL),
    "logical_not": lambda x: ~x.to(BOOL),
    "maximum": lambda x, y: select(x != x, x, select(x > y, x, y)),
    "minimum": lambda x, y: select(x != x, x, select(x < y, x, y)),
    "multiply": operator.mul,
    "where": select,
}
_ON_NUMBERS: dict[str, Lowering] = {
    "absolute": abs,
    "add": operator.add,
    "negative": operator.neg,
    "positive": lambda x: x,
    "sign": lambda x: select(x > 0, 1, select(x < 0, -1, select(x == 0, 0, x))),
    "square": lambda x: x * x,
    "subtract": operator.sub,
}
_ON_BITS: dict[str, Lowering] = {
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "left_shift": _shift(operator.lshift),
    "right_shift": _shift(operator.rshift),
}
_ON_FLOATS: dict[str, Lowering] = {
    "arccos": vecmath.acos,
    "arccosh": vecmath.acosh,
    "arcsin": vecmath.asin,
    "arcsinh": vecmath.asinh,
    "arctan": vecmath.atan,
    "arctan2": vecmath.atan2,
    "arctanh": vecmath.atanh,
    "cbrt": vecmath.cbrt,
    "ceil": lambda x: x.call("ceil"),
    "copysign": lambda x, y: x.call("copysign", y),
    "cos": vecmath.cos,
    "cosh": vecmath.cosh,
    "divide": operator.truediv,
    "erf": vecmath.erf,
    "erfc": vecmath.erfc,
    "exp": vecmath.exp,
    "exp2": vecmath.exp2,
    "expm1": vecmath.expm1,
    "fabs": abs,
    "floor": lambda x: x.call("floor"),
    "floor_divide": vecmath.floor_divide,
    "fmod": vecmath.fmod,
    "heaviside": lambda x, y: select(x > 0, 1, select(x < 0, 0, select(x == 0, y, x))),
    "hypot": vecmath.hypot,
    "isfinite": lambda x: abs(x) < math.inf,
    "isinf": lambda x: abs(x) == math.inf,
    "isnan": lambda x: x != x,
    "log": vecmath.log,
    "log10": vecmath.log10,
    "log1p": vecmath.log1p,
    "log2": vecmath.log2,
    "logaddexp": vecmath.logaddexp,
    "power": vecmath.power,
    "reciprocal": lambda x: 1 / x,
    "remainder": vecmath.remainder,
    "rint": lambda x: x.call("rint"),
    "signbit": lambda x: x.bits() < 0,
    "sin": vecmath.sin,
    "sinh": vecmath.sinh,
    "sqrt": lambda x: x.call("sqrt"),
    "tan": vecmath.tan,
    "tanh": vecmath.tanh,
    "trunc": lambda x: x.call("trunc"),
}
COSTLY = {name for name, code in _ON_FLOATS.items() if code.__module__ == vecmath.__name__}
_BY_KIND = {
    "b": _ON_ANY | _ON_BITS | {"add": operator.or_},
    "i": _ON_ANY | _ON_NUMBERS | _ON_BITS,
    "u": _ON_ANY | _ON_NUMBERS | _ON_BITS,
    "f": _ON_ANY | _ON_NUMBERS | _ON_FLOATS,
}


def lowering(function: str, dtype: np.dtype) -> Lowering:
    """The code of a function whose last operand has this dtype."""
    if function.startswith("view "):
        return lambda x: x.view(np.dtype(function.split()[1]))
    if function not in _BY_KIND[dtype.kind]:
        raise Untraceable(f"no kernel computes {function} of {dtype}")
    return _BY_KIND[dtype.kind][function]


def cast(x: Lanes, dtype: np.dtype) -> Lanes:
    """`astype`. What a float that does not fit an integer becomes is up to NumPy and the CPU."""
    if (x.dtype.kind == "f" and dtype.kind in "iu") or dtype.char in "eg" or dtype.kind not in "biuf":
        raise Untraceable(f"no kernel turns {x.dtype} into {dtype}")
    return x.to(dtype)


def identity(function: str, dtype: np.dtype) -> float:
    """What a reduction starts from."""
    if function not in ("maximum", "minimum"):
        return function in ("multiply", "logical_and")
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if function == "maximum" else np.iinfo(dtype).max
    return function == "minimum" if dtype.kind == "b" else -math.inf if function == "maximum" else math.inf
