"""An optimizer's step as one pass over all its parameters, with the update rule compiled into the loop."""

import functools
import itertools
import types
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.unsafe.ndarray import to_fixed_tuple

from autograd.kernels.copies import copy, packed
from autograd.kernels.runtime.addressing import addresses_in, first_element, handles_of, pointer
from autograd.kernels.runtime.buffers import empty, memory_order
from autograd.kernels.runtime.jit import helper, kernel
from autograd.kernels.runtime.threads import TASK_ELEMENTS
from autograd.kernels.vectors import simd
from autograd.kernels.vectors.simd import lanes, load, select, store

Arrays = Sequence[Any]  # a parameter's values, and then its slots
Update = Callable[[Sequence[np.ndarray], tuple, np.ndarray], None]


def _on_vectors(function: Any) -> Any:
    """Compile a function of numbers for vectors, with our `sqrt` and `maximum` in place of NumPy's."""
    names = function.__globals__ | {"sqrt": simd.sqrt, "maximum": simd.maximum}
    return helper(types.FunctionType(function.__code__, names, closure=function.__closure__))


@intrinsic
def _load_each(typing: Any, like: Any, addresses: Any, offset: Any, count: Any) -> Any:
    """`load` from each of a tuple of addresses. The address 0 gives zeros."""
    result = numba.types.UniTuple(simd.vector_of(like), addresses.count)

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        vector, loaded = context.get_value_type(result.dtype), []
        for address in cgutils.unpack_tuple(builder, args[1]):
            value = cgutils.alloca_once_value(builder, vector(None))
            with builder.if_then(cgutils.is_true(builder, address)):
                first = builder.gep(builder.inttoptr(address, args[0].type), [args[2]])
                builder.store(simd.emit_load(builder, first, vector, args[3]), value)
            loaded.append(builder.load(value))
        return context.make_tuple(builder, result, loaded)

    return result(like, addresses, numba.types.intp, numba.types.intp), codegen


def compile_update(
    prepare: Callable[..., tuple], rule: Callable[..., tuple], slot_count: int, setting_count: int
) -> Callable[[Sequence[Arrays]], Update]:
    """Make `bind(parameters)`, whose result `update(gradients, common, settings)` does this in place:

        p, *slots = rule(*prepare(p, g, *common), *slots, *own)

    A parameter is `(p, *slots)`, in which a slot has the dtype of `p`, or is None and reads as 0. `common`
    is a tuple of floats, and `own` is the parameter's row of the float64 `settings`.
    """
    prepare_vectors, rule_vectors = _on_vectors(prepare), _on_vectors(rule)

    @kernel
    def update_elements(
        lo: int, hi: int, tasks: Any, handles: Any, gradients: Any, common: Any, settings: Any, tiny: Any
    ) -> None:
        for task in range(lo, hi):
            which, start, end = tasks[task, 0], tasks[task, 1], tasks[task, 2]
            p, g = first_element(tiny, handles[which, 0]), first_element(tiny, gradients[which])
            slots = addresses_in(to_fixed_tuple(handles[which, 1:], slot_count))
            own = to_fixed_tuple(settings[which], setting_count)
            for i in range(start, end, lanes(p)):
                count = end - i
                prepared = prepare_vectors(*((load(p, i, count), load(g, i, count)) + common))
                new = rule_vectors(*(prepared + _load_each(p, slots, i, count) + own))
                store(p, i, new[0], count)
                for k in range(slot_count):
                    if slots[k]:
                        # A dead unit's momentum would stay a denormal for ever, slowing every step.
                        store(
                            pointer(tiny, slots[k]), i, select(abs(new[k + 1]) < tiny, 0, new[k + 1]), count
                        )

    return functools.partial(_bind, update_elements)


def _bind(update_elements: Callable[..., None], parameters: Sequence[Arrays]) -> Update:
    if len({arrays[0].dtype for arrays in parameters}) == 1 and not _overlap(parameters):
        return _OnePass(update_elements, parameters)
    passes = [_OnePass(update_elements, [arrays]) for arrays in parameters]

    def update_in_turn(gradients: Sequence[np.ndarray], common: tuple, settings: np.ndarray) -> None:
        for i, update in enumerate(passes):
            update(gradients[i : i + 1], common, settings[i : i + 1])

    return update_in_turn


def _overlap(parameters: Sequence[Arrays]) -> bool:
    """Whether any two arrays may share memory, for which threads would race."""
    bounds = [np.lib.array_utils.byte_bounds(x) for arrays in parameters for x in arrays if x is not None]
    return any(start < end for (_, end), (start, _) in itertools.pairwise(sorted(bounds)))


class _OnePass:
    """Works out once how the arrays lie in memory. One with gaps, or in another order, costs copies."""

    def __init__(self, update_elements: Callable[..., None], parameters: Sequence[Arrays]) -> None:
        self.update_elements, self.tiny = update_elements, np.finfo(parameters[0][0].dtype).tiny
        self.parameters = parameters  # which keeps the handles good
        self.twins: list[tuple[np.ndarray, np.ndarray]] = []
        self.handles = np.array([handles_of(*self._without_gaps(arrays)) for arrays in parameters])
        # Nearly every gradient has the layout of its parameter, and is read where it lies.
        self.layouts = [
            (p.shape, p.strides, p.dtype) if p.transpose(memory_order(p)).flags.carray else None
            for p, *_ in parameters
        ]
        self.tasks = np.array(
            [
                (which, start, min(start + TASK_ELEMENTS, p.size))
                for which, (p, *_) in enumerate(parameters)
                for start in range(0, p.size, TASK_ELEMENTS)
            ]
        )

    def _without_gaps(self, arrays: Arrays) -> list[Any]:
        """The arrays, or twins of them, all with their elements in the order of the first."""
        p, order, dense = arrays[0], memory_order(arrays[0]), list(arrays)
        for i, array in enumerate(arrays):
            if array is not None:
                _check_fits(array, p)
                if not array.transpose(order).flags.carray:
                    dense[i] = empty(array.transpose(order).shape, p.dtype)
                    self.twins.append((array.transpose(order), dense[i]))
        return dense

    def __call__(self, gradients: Sequence[np.ndarray], common: tuple, settings: np.ndarray) -> None:
        dense = [
            g if (g.shape, g.strides, g.dtype) == layout else _packed_like(g, arrays[0])
            for g, layout, arrays in zip(gradients, self.layouts, self.parameters, strict=True)
        ]
        for array, twin in self.twins:
            copy(array, twin)
        handles = self.handles, np.array(handles_of(*dense))
        self.update_elements(len(self.tasks), self.tasks, *handles, common, settings, self.tiny)
        for array, twin in self.twins:
            copy(twin, array)


def _packed_like(g: np.ndarray, p: np.ndarray) -> np.ndarray:
    _check_fits(g, p)
    return packed(g, p.dtype, memory_order(p))


def _check_fits(array: np.ndarray, p: np.ndarray) -> None:
    if array.shape != p.shape:
        raise ValueError(f"a parameter of shape {p.shape} has a gradient or state of shape {array.shape}")
