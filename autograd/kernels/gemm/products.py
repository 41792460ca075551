"""Matrix products, batched and broadcast as in NumPy, on operands with any strides."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.kernels.copies import checked_bias, copy
from autograd.kernels.dispatch import Dispatcher, Plan
from autograd.kernels.gemm import tuning
from autograd.kernels.gemm.batches import batch_steps, for_floats
from autograd.kernels.gemm.contraction import Contraction, Loop, Loops
from autograd.kernels.gemm.dots import Dots
from autograd.kernels.runtime.addressing import Layout, merge_loops
from autograd.kernels.runtime.buffers import empty
from autograd.kernels.runtime.operands import aligned, check_dtypes
from autograd.kernels.runtime.threads import get_num_threads
from autograd.kernels.vectors.simd import lane_count

Shape = tuple[int, ...]


def _result_shape(a: Shape, b: Shape) -> Shape:
    if len(a) < 2 or len(b) < 2 or a[-1] != b[-2]:
        raise ValueError(f"matmul: shapes {a} and {b} cannot be multiplied as matrices")
    try:
        return (*np.broadcast_shapes(a[:-2], b[:-2]), a[-2], b[-1])
    except ValueError:
        raise ValueError(f"matmul: the batch dimensions of {a} and {b} do not broadcast") from None


def _transposed(matrix: Layout) -> Layout:
    return Layout(matrix.shape[::-1], matrix.steps[::-1])


def _fits_a_nest(loops: list[Loop]) -> bool:
    return all(len(merge_loops((loop.length, loop[operand]) for loop in loops)) <= 3 for operand in (1, 2, 3))


def _is_slow_to_reread(a: Layout, shape: Shape, dtype: np.dtype) -> bool:
    """Whether `a` lies column by column, as in a weight gradient, and is read again for many panels.

    A tile then uses only a part of each cache line that it reads, and no prefetcher follows it.
    """
    if len(a.shape) != 2 or a.steps[0] != 1 or min(a.shape) < 64:
        return False
    panels = shape[-1] // (tuning.MAX_VECTORS * lane_count(dtype))
    return panels >= tuning.REREAD_PANELS


@Dispatcher
def _outer(a: np.ndarray, b: np.ndarray, out: np.ndarray, bias: None) -> None:
    out[...] = a * b


@functools.lru_cache(1024)
def _plan(
    a_key: tuple[Shape, Shape, np.dtype], b_key: tuple[Shape, Shape, np.dtype], has_bias: bool, threads: int
) -> tuple[Shape, Callable[..., None] | None]:
    """The result's shape, and what fills it: None if it is empty or has too many loops."""
    dtype = a_key[2]
    check_dtypes("matmul", dtype, b_key[2])
    a, b = Layout.of(*a_key), Layout.of(*b_key)
    shape = _result_shape(a.shape, b.shape)
    if 0 in a.shape or 0 in b.shape:
        return shape, None
    if a.shape[-1] == 1 and not has_bias:
        return shape, _outer
    if Dots.suits(a, b):
        return shape, Dots(a, b, dtype)
    if shape[-1] == 1 and not has_bias and Dots.suits(_transposed(b), _transposed(a)):
        dots = Dots(_transposed(b), _transposed(a), dtype)
        return shape, lambda a, b, out, bias: dots(b, a, out, None)
    if _is_slow_to_reread(a, shape, dtype):
        plan = _contraction(Layout.dense(a.shape, (0, 1)), b, shape, has_bias, dtype, threads)
        return shape, plan and (lambda a, *others: plan(copy(a), *others))
    return shape, _contraction(a, b, shape, has_bias, dtype, threads)


def _contraction(
    a: Layout, b: Layout, shape: Shape, has_bias: bool, dtype: np.dtype, threads: int
) -> Callable[..., None] | None:
    out = Layout.dense(shape, range(len(shape)))
    outer = list(map(Loop, shape, batch_steps(a, shape[:-2]), batch_steps(b, shape[:-2]), out.steps))
    # Batches that share their b are only more rows, so each panel is packed once for them all.
    batch = [loop for loop in outer if loop.b]
    rows = [loop for loop in outer if not loop.b] + [Loop(shape[-2], a=a.steps[-2], out=shape[-1])]
    if not (_fits_a_nest(batch) and _fits_a_nest(rows)):
        return None
    depth = Loop(a.shape[-1], a.steps[-1], b.steps[-2])
    plan = Contraction(Loops(batch, rows, [depth], Loop(shape[-1], b=b.steps[-1])), dtype, threads)
    if shape[-1] == 1 and not has_bias and _fits_a_nest(outer):
        # One column fills one lane. Its transpose, one row, lies the same way in memory and fills them all.
        *batch, depth = (Loop(loop.length, loop.b, loop.a, loop.out) for loop in (*outer, depth))
        transposed = Contraction(Loops(batch, [], [depth], Loop(shape[-2], b=a.steps[-2])), dtype, threads)
        if transposed.cycles < plan.cycles:
            return lambda a, b, out, bias: transposed(b, a, out)
    return plan


def matmul(a: np.ndarray, b: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
    """`a @ b + bias` for arrays of two or more dimensions. The result is C-contiguous."""
    a, b = aligned(a), aligned(b)
    keys = (a.shape, a.strides, a.dtype), (b.shape, b.strides, b.dtype)
    shape, fill = _plan(*keys, bias is not None, get_num_threads())
    bias = checked_bias("matmul", bias, shape[-1], a.dtype)
    out = empty(shape, a.dtype)
    if fill:
        fill(a, b, out, bias)
    elif a.size == 0 or b.size == 0:
        out[...] = 0 if bias is None else bias
    else:
        a, b = (np.broadcast_to(x, shape[:-2] + x.shape[-2:]) for x in (a, b))
        for i in range(len(out)):
            out[i] = matmul(a[i], b[i], bias)
    return out


@for_floats
def plan_product(a: np.ndarray, b: np.ndarray, bias: np.ndarray | None = None) -> Plan | None:
    """The plan of `a @ b + bias`. Either may be a vector, but not both."""
    if min(a.ndim, b.ndim) == 0 or (bias is not None and bias.shape != b.shape[-1:]):
        return None
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    shape = _result_shape(left.shape, right.shape)
    final = shape[:-2] + shape[-2:-1] * (a.ndim > 1) + shape[-1:] * (b.ndim > 1)
    if right.ndim == 2 and len(merge_loops(zip(left.shape[:-1], left.strides, strict=False))) == 1:
        left = left.reshape(math.prod(left.shape[:-1]), left.shape[-1])  # a view
    keys, dtype = [(x.shape, x.strides, x.dtype) for x in (left, right)], a.dtype
    left_shape, right_shape = left.shape, right.shape
    left_is_same, right_is_same = left is a, right is b
    plan_for = functools.cache(functools.partial(_plan, *keys, bias is not None))
    copies_bias = bias is not None and not bias.flags.c_contiguous

    def product(a: np.ndarray, b: np.ndarray, bias: Any = None) -> np.ndarray:
        shape, fill = plan_for(get_num_threads())
        a, b = a if left_is_same else a.reshape(left_shape), b if right_is_same else b.reshape(right_shape)
        if fill is None:
            return matmul(a, b, bias).reshape(final)
        out = empty(shape, dtype)
        fill(a, b, out, copy(bias) if copies_bias else bias)
        return out if shape == final else out.reshape(final)

    return product
