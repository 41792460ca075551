"""Marks: why the branch that `where` did not take adds nothing, even if its derivative is NaN.

An element that was not selected gets a gradient of 0, but 0 times an infinite local derivative is NaN. So a
mark travels with the gradient, and tells the elements that something selected from those that nothing did.
Elementwise ops apply it, ops that only move or sum elements pass it on, and any other op drops it.
An elementwise op that is fused with a sum, or with taking the halves of its input, counts as elementwise.
A mark is as large as its gradient, so it is only a recipe until some contribution turns out not to be finite.
"""

from __future__ import annotations

import cmath
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd.core.dispatch import contributions
from autograd.core.dtypes import boolean
from autograd.core.indexing import Scattered
from autograd.core.modes import setting
from autograd.core.primitives import add, cast, cat, sum_to, total, where
from autograd.core.tensor_base import TensorBase
from autograd.kernels.codegen.symbols import holds
from autograd.kernels.dispatch import Dispatcher
from autograd.kernels.runtime.taping import current_tape, tapes

_is_finite = Dispatcher(np.isfinite)


class Source(NamedTuple):
    """One contribution to a gradient, and the mark of the gradient that it came from."""

    node: Any
    saved: dict[str, Any] | None  # what the node's rule needs, or None if marks pass through it unchanged
    position: int
    mark: Mark | None  # None if every element was selected


class Mark:
    """The elements of one node's gradient that some later op selected."""

    __slots__ = ("_selected", "shape", "sources")

    def __init__(self, shape: tuple[int, ...], source: Source) -> None:
        self.shape, self.sources = shape, [source]
        self._selected: Any = None

    def selected(self) -> Any:
        """The mark as a bool array, or as a tensor under `vmap`."""
        unknown = [self]
        while unknown:
            mark = unknown[-1]
            earlier = [s.mark for s in mark.sources if s.mark is not None and s.mark.sources]
            if earlier:
                unknown += earlier
            elif unknown.pop().sources:
                with setting("grad_enabled", False):
                    mark._selected, mark.sources = mark._union(), []
        return self._selected

    def _union(self) -> Any:
        counts = np.zeros(self.shape, np.float32)
        others: Any = None
        for node, saved, position, mark in self.sources:
            part = np.ones(node.shape, np.float32) if mark is None else cast(mark._selected, dtype=np.float32)
            if saved is not None:
                only = [parent if i == position else None for i, parent in enumerate(node.parents)]
                part = contributions(node.op, part, saved, only, fitted=False)[position]
            if type(part) is Scattered:
                part.add_to(counts)
            elif part is not None:
                part = _over_both_halves(part, self.shape)
                part = part if part.shape in ((), self.shape) else sum_to(part, self.shape)
                others = part if others is None else add(others, part)
        selected = cast(counts if others is None else add(counts, others), dtype=boolean)
        return selected._data if isinstance(selected, TensorBase) and selected._level is None else selected

    def apply(self, parts: Sequence[Any]) -> list[Any]:
        """Zero the unselected elements of an elementwise op's contributions, if they may not be zero yet."""
        return [c if c is None or _surely_finite(c) else self._mask(c) for c in parts]

    def _mask(self, contribution: Any) -> Any:
        selected = self.selected()
        if not isinstance(selected, TensorBase) and not current_tape() and selected.all():
            return contribution
        return where(_over_both_halves(selected, contribution.shape), contribution, 0)


def _over_both_halves(selected: Any, shape: tuple[int, ...]) -> Any:
    """A mark for an input of this shape, which may be twice as long as the result in one dimension."""
    for dim, (length, wanted) in enumerate(zip(selected.shape, shape, strict=False)):
        if wanted == 2 * length and len(selected.shape) == len(shape):
            return cat(selected, selected, dim=dim)
    return selected


def _surely_finite(contribution: Any) -> bool:
    if isinstance(contribution, TensorBase):
        return False  # it may be differentiated again, and its derivative need not be finite
    everything = total(contribution, dims=tuple(range(np.ndim(contribution))))
    return holds(_is_finite(everything)) if tapes and current_tape() else cmath.isfinite(everything)
