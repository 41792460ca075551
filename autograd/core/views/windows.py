"""Where a view's elements lie in its base.

A view is a window if NumPy could make it without a copy. Whether it could depends on the base's memory order,
which users must never notice. So positions are worked out on a shadow: an unfilled base in C order.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.core.indexing import ARRAY, Pattern, read, select
from autograd.core.op import OpError
from autograd.core.primitives import expand, permute, reshape, total
from autograd.core.views.chains import merged


def is_window(tensor: Any) -> bool:
    """Whether a write to the tensor's own array lands in its base."""
    if tensor._view is None:
        return True
    return tensor._data.flags.writeable and np.may_share_memory(tensor._data, tensor._view.base._data)


def _shadow(view: Any) -> np.ndarray:
    return np.empty(view._view.base.shape, bool)  # never filled, so it takes no memory


def write_in_base(
    view: Any, values: Any, index: Pattern, arrays: Sequence[Any]
) -> tuple[Any, Pattern, Sequence[Any]]:
    """A write to a view as a write to its base: the values, a pattern and its arrays."""
    base, steps = view._view.base, view._view.steps()
    base_index = steps[0][1]["index"] if steps[0][0] is select else None
    rest = steps if base_index is None else steps[1:]
    if index == (...,) and all(op is reshape or op is permute for op, _, _ in rest):
        base_index = base_index or (...,)
        return _undo(rest, values, _shadow(view)[base_index]) if rest else values, base_index, ()

    places = _places(view, index, arrays)
    repeats = any(op is expand or op is merged for op, _, _ in steps)
    if not arrays and repeats and len(np.unique(places)) < places.size:
        raise OpError(f"cannot write to an expanded view of shape {view.shape}: its elements share memory")
    if base.shape:
        strides = [max(math.prod(base.shape[dim + 1 :]), 1) for dim in range(base.ndim)]
        lines = [places // stride % size for stride, size in zip(strides, base.shape, strict=True)]
        return values, (ARRAY,) * base.ndim, lines
    # A 0-d base has no dimension to index, and at most one element to write.
    written = expand(values, shape=places.shape)
    if 0 in written.shape:
        return base, (...,), ()
    return total(written, dims=tuple(range(written.ndim))).to(base.dtype), (...,), ()


def _undo(steps: Sequence[Any], values: Any, start: np.ndarray) -> Any:
    """Take values back through steps that only rearrange elements. Such a step's rule is its inverse."""
    needs = []
    for op, settings, _ in steps:
        needs.append((op, {"x_shape": start.shape, **settings}))
        start = op(start, **settings)
    values = values if values.shape == start.shape else expand(values, shape=start.shape)
    for op, saved in reversed(needs):
        values = op.rules[0].run(values, saved)
    return values


def _places(view: Any, index: Pattern, arrays: Sequence[Any]) -> Any:
    """For each element of the view at an index, its position in the flattened base."""
    shadow = _shadow(view)
    image = view._view.replay(shadow)
    if not np.may_share_memory(image, shadow):  # no strides describe this view
        return read(view._view.replay(np.arange(shadow.size).reshape(shadow.shape)), index, arrays)
    if not arrays:
        image, index = select(image, index=index), (...,)
    start = image.ctypes.data - shadow.ctypes.data if image.size else 0
    places = read(np.broadcast_to(start, image.shape), index, arrays)
    for line, stride in zip(np.indices(image.shape, sparse=True), image.strides, strict=True):
        places = places + read(np.broadcast_to(line * stride, image.shape), index, arrays)
    return places
