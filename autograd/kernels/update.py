"""An optimizer's step as one pass over memory, with its update rule compiled into the loop."""

import types
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from autograd.kernels import simd
from autograd.kernels.buffers import memory_order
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


def compile_update(prepare: Callable[..., tuple], rule: Callable[..., tuple]) -> Callable[..., None]:
    """Make `update(p, g, slots, first, second)`, which does this to every element, in place:

        p, *slots = rule(*prepare(p, g, *first), *slots, *second)

    The slots have the dtype of `p`. Layouts may differ, at the price of a copy. A slot that is None reads
    as 0. The last two arguments are tuples of floats.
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

    def update(p: np.ndarray, g: np.ndarray, slots: Sequence[Any], first: tuple, second: tuple) -> None:
        arrays = [p, g, *slots]
        for array in arrays:
            if array is not None and array.shape != p.shape:
                raise ValueError(
                    f"a parameter of shape {p.shape} has a gradient or state of shape {array.shape}"
                )
        if not p.flags.c_contiguous:
            order = memory_order(p)
            arrays = [array if array is None else array.transpose(order) for array in arrays]
        rows = [_ABSENT[p.dtype] if array is None else packed(array, p.dtype) for array in arrays]
        update_elements(*split(p.size), rows[0], rows[1], tuple(rows[2:]), first, second)
        for i, array in enumerate(arrays):
            if i != 1 and array is not None and not array.flags.carray:  # so `packed` made a copy
                copy(rows[i].reshape(array.shape), array)

    return update


_ABSENT = {np.dtype(dtype): np.empty(0, dtype) for dtype in (np.float32, np.float64)}
