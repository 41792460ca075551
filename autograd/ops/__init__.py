"""The op records, one file for each family. Arrays give arrays, so derivative rules call these.

The public functions, which check arguments and always give tensors, are in `autograd.functions`.
"""

# ruff: noqa: F401
from autograd.core.indexing import put, scatter, select, take
from autograd.core.primitives import add, cast, cat, clone, expand, mul, permute, reshape, stack, total, where
from autograd.ops.arithmetic import (
    abs,
    ceil,
    clamp,
    div,
    floor,
    floor_divide,
    fmod,
    hypot,
    lerp,
    maximum,
    minimum,
    nan_to_num,
    neg,
    reciprocal,
    relu,
    remainder,
    round,
    rsqrt,
    sign,
    sqrt,
    square,
    sub,
    trunc,
    trunc_divide,
)
from autograd.ops.distances import cdist
from autograd.ops.gathering import gather, index_select, scatter_add
from autograd.ops.layout import contiguous, diagonal
from autograd.ops.linalg import cholesky, det, inv, slogdet, solve
from autograd.ops.logic import (
    bitwise_and,
    bitwise_left_shift,
    bitwise_not,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    eq,
    ge,
    gt,
    isclose,
    isfinite,
    isinf,
    isnan,
    le,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    lt,
    ne,
)
from autograd.ops.products import cross, linear, matmul, outer, vecdot, weighted_sum
from autograd.ops.reductions import (
    all,
    amax,
    amin,
    any,
    argmax,
    argmin,
    logsumexp,
    max_along,
    mean,
    median,
    min_along,
    norm,
    std,
    var,
)
from autograd.ops.scans import argsort, argtopk, cumprod, cumsum, prod, searchsorted
from autograd.ops.transcendental import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cos,
    cosh,
    erf,
    erfc,
    exp,
    exp2,
    expm1,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    pow,
    sigmoid,
    sin,
    sinh,
    tan,
    tanh,
)
