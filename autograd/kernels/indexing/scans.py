"""Running sums and products, in float64 or int64. Vectors run across the lines if those lie side by side."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from autograd.kernels import copies
from autograd.kernels.dispatch import Plan
from autograd.kernels.indexing.walker import Loop, Walker, checked, launch, merged
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.launches import Launch
from autograd.kernels.vectors.emit import emit_variable
from autograd.kernels.vectors.lanes import FLOAT32, FLOAT64, Lanes
from autograd.kernels.vectors.target import lane_count

_INT64 = np.dtype(np.int64)
_FEWEST_LINES = 8  # that are worth a vector

# What is carried to the first element, and a step from (carry, *elements) to the next carry and a result.
_SCANS: dict[str, tuple[float, Callable[..., tuple[Lanes, Lanes]]]] = {
    "sum": (-0.0, lambda carry, x: (total := carry + x, total)),
    "product": (1, lambda carry, x: (product := carry * x, product)),
    "later": (0, lambda carry, x, grad: ((total := carry + grad) * x, total)),
    "earlier": (1, lambda carry, x, later: (carry * x, carry * later)),
    "onward": (0, lambda carry, x, link: ((total := carry + x) * link, total)),
    "backward": (0, lambda carry, x, link: (total := carry * link + x, total)),
}


def _emit_scan(name: str, description: tuple[Any, ...]) -> ir.Module:
    """The streams are the inputs, the result, and a carry for each line, which vectors alone need."""
    streams, depth, scan, (*dtypes, result), across = description
    walker, (first, step) = Walker(name, streams, depth), _SCANS[scan]
    builder, wide = walker.builder, FLOAT64 if result.kind == "f" else _INT64
    width = lane_count(FLOAT32) if across else 1
    with walker.loops(range(depth - 1 - across), walker.starts) as line, contextlib.ExitStack() as loops:
        start = walker.constant(first, wide, width)
        held = emit_variable(builder, start.value.type, start.value)
        at = loops.enter_context(walker.loop(depth - 1 - across, line))
        if across:
            is_first = walker.is_zero(walker.index)
            at = loops.enter_context(walker.loop(depth - 1, at, width))
            builder.store(builder.select(is_first, start.value, walker.load(at[-1], wide, width).value), held)
        elements = [walker.load(x, dtype, width).to(wide) for x, dtype in zip(at, dtypes, strict=False)]
        carry, out = step(start.holding(builder.load(held)), *elements)
        walker.store(at[-1], carry) if across else builder.store(carry.value, held)
        walker.store(at[-2], out.to(result))
        if scan == "earlier":  # a factor may have overflowed, where the whole product would not
            lost = builder.bitcast((out - out != 0).value, ir.IntType(width))
            walker.give_up_if(builder.icmp_unsigned("!=", lost, lost.type(0)))
    return walker.finish()


def _launch(scan: str, arrays: Sequence[np.ndarray], slots: Sequence[int], dim: int, reverse: bool) -> Launch:
    """`arrays` are examples of the streams."""
    shape, order = arrays[0].shape, buffers.memory_order(arrays[-2])
    strides = list(zip(*[array.strides for array in arrays], strict=True))
    others = merged([Loop(shape[axis] if axis != dim else 1, strides[axis]) for axis in order])
    steps = (*strides[dim][:-1], 0)
    along = Loop(shape[dim], tuple([-step for step in steps]) if reverse else steps, False)
    across = others[-1].length >= _FEWEST_LINES and others[-1].strides == tuple([x.itemsize for x in arrays])
    others.insert(len(others) - across, along)
    streams = [(slot, reverse * (shape[dim] - 1) * step) for slot, step in zip(slots, steps, strict=True)]
    return launch(_emit_scan, (scan, tuple([x.dtype for x in arrays[:-1]]), across), streams, others)


def _allocators(x: np.ndarray, dim: int, *dtypes: np.dtype) -> list[Callable[[], np.ndarray]]:
    """Of arrays like `x`, and last of the carries."""
    order, lines = buffers.memory_order(x), (*x.shape[:dim], 1, *x.shape[dim + 1 :])
    like = [buffers.allocator(x.shape, dtype, order) for dtype in dtypes]
    return [*like, buffers.allocator(lines, FLOAT64, order)]


def _plan_scan(scan: str, x: np.ndarray, *, dim: int, reverse: bool = False) -> Plan | None:
    """The running "sum" or "product", from the far end if `reverse`."""
    if not x.size or not x.dtype.isnative or x.dtype.char not in "?bhilqBHILfd":
        return None
    result, carries = _allocators(x, dim, x.dtype if x.dtype.kind == "f" else _INT64)
    example = x.view(np.uint8) if x.dtype.kind == "b" else x
    run = checked(_launch(scan, [example, result(), carries()], range(3), dim, reverse))
    return lambda x: out if run(x, out := result(), carries()) else NotImplemented


plan_cumsum, plan_cumprod = (functools.partial(_plan_scan, scan) for scan in ("sum", "product"))


def plan_cumprod_grad(grad: np.ndarray, x: np.ndarray, *, dim: int) -> Plan | None:
    """Each factor gets the product before it, times a sum over the later results. Nothing divides."""
    if not x.size or x.dtype not in (FLOAT32, FLOAT64) or (grad.dtype, grad.shape) != (x.dtype, x.shape):
        return None
    result, sums, carries = _allocators(x, dim, x.dtype, FLOAT64)
    examples = out, later, lines = result(), sums(), carries()
    is_alike = grad.strides == out.strides
    run = checked(
        _launch("later", [x, *examples], [0, 1, 3, 4], dim, reverse=True),
        _launch("earlier", [x, later, out, lines], [0, 3, 2, 4], dim, reverse=False),
    )

    def plan(grad: np.ndarray, x: np.ndarray) -> Any:
        out = result()
        return (
            out
            if run(x, grad if is_alike else copies.copy(grad, out), out, sums(), carries())
            else NotImplemented
        )

    return plan


def plan_carried(x: np.ndarray, links: np.ndarray, *, dim: int, reverse: bool) -> Plan | None:
    """A running sum that is multiplied by a link between each two places."""
    if not x.size or x.dtype not in (FLOAT32, FLOAT64) or (links.dtype, links.shape) != (x.dtype, x.shape):
        return None
    result, carries = _allocators(x, dim, x.dtype)
    scan = "backward" if reverse else "onward"
    run = checked(_launch(scan, [x, links, result(), carries()], range(4), dim, reverse))
    return lambda x, links: out if run(x, links, out := result(), carries()) else NotImplemented
