"""Changing tensors in place, directly or through views, with the graph kept right.

A write gives the base tensor a new node. Its views notice by the write counter, and replay their steps.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd.core import dtypes, indexing
from autograd.core.elementwise_op import elementwise
from autograd.core.facts import Facts, Role
from autograd.core.indexing import Pattern, put
from autograd.core.modes import quiet, setting, state
from autograd.core.op import OpError
from autograd.core.primitives import cast, reshape, where
from autograd.core.tensor_base import (
    NUMBERS,
    Memory,
    TensorBase,
    aliasing,
    array_of_number,
    as_tensor,
    become,
    copied,
    current,
    leave_memory,
    note_sharing,
    set_node,
    set_requires_grad,
    snapshot,
    wrap,
)
from autograd.core.views.strides import copy_strides, stand_in
from autograd.core.views.windows import is_window, write_in_base
from autograd.kernels.runtime.taping import current_tape

if TYPE_CHECKING:
    from autograd._tensor import Tensor

_detach = elementwise("detach", lambda x: np.copy(x), takes_complex=True, facts=Facts(role=Role.DETACHES))


def detach(tensor: Any) -> Tensor:
    """The same memory, outside the graph."""
    if current(tensor)._level is not None:
        copy = _detach.apply(tensor)
        copy._detached_from = weakref.ref(_base_of(tensor))
        return copy
    twin = _untracked_twin(tensor, unchecked=False)
    for observer in state.observers:
        observer.before(_detach)
    for observer in reversed(state.observers):
        observer.after(_detach, (tensor,), {}, (twin,), None)
    return twin


def get_data(tensor: Any) -> Tensor:
    """`tensor.data`: like `detach`, but a write to it is not held against the values saved for backward."""
    return detach(tensor) if current(tensor)._level is not None else _untracked_twin(tensor, unchecked=True)


def _untracked_twin(tensor: Any, unchecked: bool) -> Tensor:
    twin = wrap(tensor._data, None, tensor._memory)
    note_sharing(tensor, twin)
    if tensor._reordered:
        twin._reordered, twin._strides = True, tensor._strides
    if tensor._view is not None:
        twin._view = tensor._view._replace(base=_untracked_twin(tensor._view.base, unchecked), base_node=None)
    elif unchecked or tensor._unchecked:
        twin._unchecked = True
    return twin


def set_data(tensor: Any, data: Any) -> None:
    """`tensor.data = data`: the tensor now shares that memory, and keeps its place in the graph."""
    data, tracked = aliasing(as_tensor(data)), current(tensor)._node is not None
    if tensor._level is not None or data._level is not None:
        raise RuntimeError(".data cannot be assigned inside a transform")
    reshaped = (data.shape, data.dtype) != (tensor.shape, tensor.dtype)
    if tracked and reshaped and (tensor._node is not tensor._leaf or data.dtype.kind not in "fc"):
        raise RuntimeError(
            f"cannot give a {tensor.dtype} tensor of shape {tensor.shape} that requires grad "
            f"{data.dtype} data of shape {data.shape}"
        )
    if data._memory is tensor._memory and data._data.__array_interface__ == tensor._data.__array_interface__:
        return  # `x.data -= 1` ends by assigning what it read, and a view must stay one
    if tensor._view is None:
        leave_memory(tensor)
    note_sharing(data, tensor)
    copy_strides(tensor, data)
    tensor._data, tensor._memory, tensor._view = data._data, data._memory, None
    if tracked and reshaped:
        tensor._node = None
        set_requires_grad(tensor, True)


def writable(tensor: Any) -> np.ndarray:
    """The tensor's array, for the caller to change in place outside the graph, as an optimizer does."""
    base = tensor if tensor._view is None else _base_of(tensor)
    if base._level is not None or (base is not tensor and not is_window(tensor)):
        raise RuntimeError(
            f"this tensor of shape {tensor.shape} cannot be written to directly: clone() it first"
        )
    for observer in state.observers:
        observer.writing(base)
    count_write(base)
    return tensor._data


def setitem(tensor: Any, index: Any, values: Any) -> None:
    """`tensor[index] = values`."""
    values = _converted(values, tensor.dtype)
    is_mask = isinstance(index, TensorBase) and index.dtype.kind == "b" and not values.shape
    if is_mask and (index._level is not None or _masks_whole_rows(index, tensor)):
        # That needs no positions, which take time to find. Under vmap each example would have its own count.
        mask = (
            reshape(index, shape=index.shape + (1,) * (tensor.ndim - index.ndim))
            if index.shape != tensor.shape
            else index
        )
        update(tensor, lambda old: where(mask, values, old))
    else:
        target, pattern, arrays = indexing.parse(tensor, index)
        assign(target, values, pattern, arrays)


def _masks_whole_rows(mask: Any, tensor: Any) -> bool:
    """Whether a mask covers a base's first dimensions. Only a compiled call gains if there are more."""
    shape = tensor.shape[: mask.ndim] if current_tape() else tensor.shape
    return mask.shape == shape and tensor._view is None


def assign(target: Any, values: Any, index: Pattern = (...,), arrays: Sequence[Any] = ()) -> None:
    """Write `values`, which broadcast, into `target`: at a parsed index, or by default everywhere."""
    base, values = _base_of(target), indexing.without_leading_ones(_converted(values, target.dtype))
    boxed = any(current(x)._level is not None for x in (base, values, *arrays))
    tracked = state.grad_enabled and (base._node is not None or values._node is not None)
    _announce_write(base, boxed)

    if not boxed and not tracked and is_window(target):
        put.apply(target, values, *arrays, index=index, in_place=True)
        count_write(base)
        if target is not base:  # it has seen this write, and need not replay its steps
            target._view = target._view._replace(writes_seen=base._memory.writes)
        return

    with setting("grad_enabled", tracked or (boxed and state.grad_enabled)):
        if target is not base:
            if target._view.reinterprets():
                return _assign_in_another_dtype(target, values, index, arrays)
            values, index, arrays = write_in_base(target, values, index, arrays)
        result = put.apply(base, values, *arrays, index=index, in_place=not boxed)
    if boxed:
        _take_over(base, result)
        return
    if tracked:
        set_node(base, result._node)
    count_write(base)


def _assign_in_another_dtype(target: Any, values: Any, index: Pattern, arrays: Sequence[Any]) -> None:
    """Such as `z.real[0] = 1`. Half an element has no place in the base, so all go there and back again."""
    steps, source = target._view.steps(), target._view.base
    last = max([i for i, (op, _, _) in enumerate(steps) if op.reinterprets])
    for op, settings, _ in steps[:last]:
        source = op(source, **settings)
    part = copy = steps[last][0](source).clone()
    for op, settings, _ in steps[last + 1 :]:
        part = op(part, **settings)
    assign(part, values, index, arrays)
    assign(source, steps[last][0].rules[0].run(copy, {}))


def update(target: Any, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """The in-place form of any function: `target` becomes `function(target, *args, **kwargs)`."""
    base = _base_of(target)
    _announce_write(base, current(base)._level is not None)
    # If nobody sees the old memory, the result need not be copied into it. Otherwise the op saves a copy.
    movable = target is base and not base._memory.shared
    old = snapshot(target)
    if old._level is None:
        old._memory = Memory()
        old._memory.borrowed = not movable

    def swap(x: Any) -> Any:
        return old if x is target else x

    result = function(old, *map(swap, args), **{name: swap(x) for name, x in kwargs.items()})
    name = getattr(function, "__name__", "the op")
    if result.shape != target.shape:
        raise OpError(
            f"{name} in place: a result of shape {result.shape} does not fit the shape {target.shape}"
        )
    if dtypes.category(result.dtype) > dtypes.category(target.dtype):
        raise OpError(f"{name} in place: a {result.dtype} result does not fit a tensor of {target.dtype}")
    if result is old:
        return target
    result = _converted(result, target.dtype)

    boxed = result._level is not None or base._level is not None
    takes_result = movable and not boxed and _is_new(result, (*args, *kwargs.values()))
    if target is not base:
        assign(target, result)
    elif boxed or (takes_result and (result._node is not None or _same_layout(result, base))):
        _take_over(base, result)
    else:
        if movable and result._node is not None:
            base._data = copied(base._data)  # the op may have saved the old array
        with setting("grad_enabled", False):
            put.apply(base, result, index=(...,), in_place=True)
        if state.grad_enabled:
            set_node(base, result._node)
        count_write(base)
    return target


def is_contiguous(tensor: Any) -> bool:
    """Whether the elements would lie in C order in PyTorch, whatever order they really lie in."""
    return _is_plain_base(tensor) or stand_in(tensor).flags.c_contiguous


def reshape_aliases(tensor: Any, shape: tuple[int, ...]) -> bool:
    """Whether `reshape` would give a view in PyTorch."""
    try:
        return _is_plain_base(tensor) or stand_in(tensor).reshape(shape, copy=False) is not None
    except ValueError:
        return False


def _is_plain_base(tensor: Any) -> bool:
    return current(tensor)._view is None and not tensor._reordered


def _base_of(tensor: Any) -> Any:
    return tensor if current(tensor)._view is None else tensor._view.base


def _is_new(result: Any, args: Sequence[Any]) -> bool:
    return result._view is None and not result._memory.shared and not any(result is x for x in args)


def _same_layout(a: Any, b: Any) -> bool:
    return a._data.strides == b._data.strides


def _converted(values: Any, dtype: np.dtype) -> Any:
    if isinstance(values, (*NUMBERS, complex, list, tuple)):
        return wrap(quiet().run(array_of_number, values, dtype))
    values = current(as_tensor(values))
    if values.dtype == dtype:
        return values
    dtypes.warn_of_lost_parts(values.dtype, dtype)
    return cast.apply(values, dtype=dtype)


def _announce_write(base: Any, boxed: bool) -> None:
    if state.grad_enabled and base._node is not None and base._node is base._leaf:
        raise RuntimeError(
            f"a leaf of shape {base.shape} that requires grad (or a view of it) cannot be changed by an "
            "in-place operation: do it under ag.no_grad(), or on a clone()"
        )
    origin = base._detached_from and base._detached_from()
    if origin is not None and origin._level is not None and origin._level.running:
        raise RuntimeError(
            "inside a transform, a write to detach() or .data would not reach the tensor that it came from: "
            "write to that under ag.no_grad(), or to a clone()"
        )
    if not boxed:
        for observer in state.observers:
            observer.writing(base)


def count_write(base: Any) -> None:
    """Tell its views, and the nodes that saved it, that its values have changed."""
    base._memory.writes += 1
    if not base._unchecked:
        base._memory.version += 1


def _take_over(base: Any, result: Any) -> None:
    """Rebind `base` to a result that nothing else holds."""
    if base._level is None and result._level is None:
        count_write(base)
    else:
        base._memory.writes += 1  # the old values stay as they were, so nothing that was saved is spoilt
        if result._level is not None and (base._level is None or base._level.number < result._level.number):
            result._level.adopt(base)
        result = snapshot(result) if result._level is not None else as_tensor(result).clone()
        result._memory = Memory()
    if not state.grad_enabled and base._node is not None:
        # A write under no_grad changes the values, and not the place in the graph.
        level = base._level
        result = wrap(result, base._node, None, level) if result._level is not level else result
        result._node = base._node
    become(base, result)
