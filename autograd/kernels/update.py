"""An optimizer's step as one pass over memory, with its update rule compiled into the loop."""

import functools
import types
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from autograd.kernels import simd
from autograd.kernels.buffers import empty, memory_order
from autograd.kernels.copies import copy, packed
from autograd.kernels.jit import helper, kernel
from autograd.kernels.simd import lanes, load, select, store
from autograd.kernels.threads import split


def _on_vectors(function: Any) -> Any:
    """Compile a function of numbers for vectors, with our `sqrt` and `maximum` in place of NumPy's."""
    names = function.__globals__ | {"sqrt": simd.sqrt, "maximum": simd.maximum}
    return helper(types.FunctionType(function.__code__, names, closure=function.__closure__))


@intrinsic
def _load_each(typing: Any, arrays: Any, offset: Any, count: Any) -> Any:
    """`load` from each array of a tuple. An empty array gives zeros."""
    result = numba.types.UniTuple(simd.vector_of(arrays.dtype), arrays.count)

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        vector, loaded = context.get_value_type(result.dtype), []
        for member in cgutils.unpack_tuple(builder, args[0]):
            array = context.make_array(arrays.dtype)(context, builder, member)
            value = cgutils.alloca_once_value(builder, vector(None))
            with builder.if_then(cgutils.is_true(builder, array.nitems)):
                builder.store(
                    simd.emit_load(builder, builder.gep(array.data, [args[1]]), vector, args[2]), value
                )
            loaded.append(builder.load(value))
        return context.make_tuple(builder, result, loaded)

    return result(arrays, numba.types.intp, numba.types.intp), codegen


def compile_update(
    prepare: Callable[..., tuple], rule: Callable[..., tuple]
) -> Callable[..., Callable[..., None]]:
    """Make `bind(p, *slots)`, whose result `update(g, first, second)` does this to every element, in place:

        p, *slots = rule(*prepare(p, g, *first), *slots, *second)

    `first` and `second` are tuples of floats. A slot has the dtype of `p`, or is None and reads as 0.
    """
    prepare_vectors, rule_vectors = _on_vectors(prepare), _on_vectors(rule)

    @kernel
    def update_elements(
        lo: int, hi: int, step: int, p: Any, g: Any, slots: Any, first: tuple, second: tuple
    ) -> None:
        end, smallest = min(hi * step, len(p)), np.finfo(p.dtype).tiny
        for i in range(lo * step, end, lanes(p)):
            count = end - i
            prepared = prepare_vectors(*((load(p, i, count), load(g, i, count)) + first))
            new = rule_vectors(*(prepared + _load_each(slots, i, count) + second))
            store(p, i, new[0], count)
            for k in range(len(slots)):
                if len(slots[k]):
                    # A dead unit's momentum would decay to a denormal and stay there, slowing every step.
                    store(slots[k], i, select(abs(new[k + 1]) < smallest, 0, new[k + 1]), count)

    return functools.partial(_bind, update_elements)


def _bind(
    update_elements: Callable[..., None], p: np.ndarray, *slots: np.ndarray | None
) -> Callable[..., None]:
    """Work out once how the arrays lie in memory. One with gaps, or in another order, costs copies."""
    order, (tasks, step) = memory_order(p), split(p.size)
    rows, copied = [], []
    for array in p, *slots:
        if array is None:
            rows.append(np.empty(0, p.dtype))
            continue
        _check_fits(array, p)
        array = array.transpose(order)
        rows.append(array.ravel() if array.flags.carray else empty(array.size, p.dtype))
        if not array.flags.carray:
            copied.append((array, rows[-1].reshape(array.shape)))
    p_row, slot_rows = rows[0], tuple(rows[1:])

    def update(g: np.ndarray, first: tuple, second: tuple) -> None:
        _check_fits(g, p)
        for array, twin in copied:
            copy(array, twin)
        update_elements(tasks, step, p_row, packed(g, p.dtype, order), slot_rows, first, second)
        for array, twin in copied:
            copy(twin, array)

    return update


def _check_fits(array: np.ndarray, p: np.ndarray) -> None:
    if array.shape != p.shape:
        raise ValueError(f"a parameter of shape {p.shape} has a gradient or state of shape {array.shape}")
