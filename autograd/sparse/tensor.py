"""A sparse tensor is a box, like those of the transforms: it holds a dense tensor of its values.

Its level is its pattern, which says where they lie. So every op on it comes to `Pattern.apply`, and is
rewritten as ops on the values. Derivatives, transforms and compilation then need to know nothing of it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from autograd import devices, ops
from autograd._tensor import Tensor
from autograd.core import Op, OpError, array_of, wrap
from autograd.core.indexing import ARRAY
from autograd.core.tensor_base import Memory, become, is_sparse
from autograd.functions import printing
from autograd.sparse.arithmetic import FORMS

Shape = tuple[int, ...]


class Pattern(NamedTuple):
    """Where a sparse tensor's values lie. Those at the same place add up."""

    coordinates: Tensor  # a row for each sparse dimension, and a column for each value; never written to
    shape: Shape
    layout: str
    is_coalesced: bool = False  # the places are in order, and none occurs twice

    @property
    def number(self) -> float:
        """As a level, it is above every transform's."""
        return math.inf

    @property
    def running(self) -> bool:
        """It takes no derivative of its own."""
        return False

    def shape_of(self, box: SparseTensor) -> Shape:
        """That of the dense tensor."""
        return self.shape

    def read(self, box: SparseTensor) -> Any:
        """An error: there is no array of all the elements."""
        raise TypeError(f"this needs a dense tensor, not a sparse one of shape {self.shape}: call to_dense()")

    def apply(self, op: Op, inputs: Sequence[Any], settings: dict[str, Any]) -> Any:
        """Run an op that has a sparse tensor among its inputs."""
        inputs = [SparseTensor(x._level, x._data) if is_sparse(x) else x for x in inputs]
        form = FORMS.get(op.reference)
        if form is None or (result := form(*inputs, **settings)) is NotImplemented:
            raise op.explain(TypeError("it does not take this sparse tensor: call to_dense() first"), inputs)
        return result


class SparseTensor(Tensor):
    """A tensor that stores only some elements. Make one with `ag.sparse_coo_tensor` or `Tensor.to_sparse`.

    It can be multiplied by a matrix, scaled, added, transposed and summed. Other ops need `to_dense()`.
    """

    _level: Pattern
    # It has no strides, so it is never a view.
    _view = property(lambda _: None, lambda *_: None)  # type: ignore[assignment]
    _reordered = property(lambda _: False, lambda *_: None)  # type: ignore[assignment]

    def __init__(self, pattern: Pattern, values: Tensor) -> None:
        self._level, self._data, self._node, self._memory = pattern, values, None, Memory()

    def _with(self, values: Tensor, **changes: Any) -> SparseTensor:
        return SparseTensor(self._level._replace(**changes) if changes else self._level, values)

    def _picked_from(self, dense: Tensor) -> Tensor:
        """The elements of a dense tensor, which broadcasts, at this one's places."""
        dense = dense if dense.shape == self.shape else dense.expand(self.shape)
        return ops.take.apply(dense, *self._level.coordinates.unbind(), index=(ARRAY,) * self.sparse_dim())

    # What it is

    layout = property(lambda self: self._level.layout, doc="`ag.sparse_coo` or `ag.sparse_csr`.")  # type: ignore[assignment]
    is_sparse = property(lambda self: self.layout == devices.sparse_coo, doc="Whether the layout is COO.")  # type: ignore[assignment]
    is_sparse_csr = property(lambda self: not self.is_sparse, doc="Whether the layout is CSR.")  # type: ignore[assignment]

    def sparse_dim(self) -> int:
        """How many dimensions, from the first on, have indices."""
        return self._level.coordinates.shape[0]

    def dense_dim(self) -> int:
        """How many dimensions each value has."""
        return self.ndim - self.sparse_dim()

    def is_coalesced(self) -> bool:
        """Whether it is known that the indices are in order, and that none occurs twice."""
        return self._level.is_coalesced

    def _nnz(self) -> int:
        return self._data.shape[0]

    def _indices(self) -> Tensor:
        return self._level.coordinates.clone()

    def _values(self) -> Tensor:
        return self._data.detach()

    def _check(self, name: str, layout: str) -> None:
        if self.layout != layout:
            raise OpError(f"{name}() needs the layout {layout}, not {self.layout}")
        if self.is_sparse and not self.is_coalesced():
            raise OpError(f"{name}() needs a coalesced tensor: call coalesce() first")

    def indices(self) -> Tensor:
        """A copy of a coalesced COO tensor's indices: a row for each sparse dimension."""
        self._check("indices", devices.sparse_coo)
        return self._indices()

    def values(self) -> Tensor:
        """The stored elements, which stay in the graph. A COO tensor must be coalesced."""
        self._check("values", self.layout)
        return self._data

    def crow_indices(self) -> Tensor:
        """Where each row of a CSR matrix starts among the values, and where the last ends."""
        self._check("crow_indices", devices.sparse_csr)
        return ops.searchsorted.apply(
            self._level.coordinates[0], wrap(np.arange(self.shape[0] + 1)), right=False
        )

    def col_indices(self) -> Tensor:
        """A copy of the column of each of a CSR matrix's values."""
        self._check("col_indices", devices.sparse_csr)
        return self._level.coordinates[1].clone()

    # Conversions

    def _merged(self) -> tuple[Tensor, Tensor]:
        """The distinct places in order, and which of them each value lies at."""
        coordinates, sizes = array_of(self._level.coordinates), self.shape[: self.sparse_dim()]
        fits = 0 < math.prod(sizes) < 2**63
        order = (
            np.argsort(np.ravel_multi_index(coordinates, sizes)) if fits else np.lexsort(coordinates[::-1])
        )
        ordered, is_new = coordinates.take(order, 1), np.ones(len(order), bool)
        is_new[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(0)
        slots = np.empty_like(order)
        slots[order] = is_new.cumsum() - 1
        return wrap(ordered.compress(is_new, 1)), wrap(slots)

    def coalesce(self) -> SparseTensor:
        """The same tensor with its indices in order, and the values that share a place added up."""
        if self.is_coalesced():
            return self
        places, slots = self._merged()
        shape = places.shape[1], *self._data.shape[1:]
        sums = ops.scatter.apply(self._data, slots, index=(ARRAY,), shape=shape)
        return self._with(sums, coordinates=places, is_coalesced=True)

    def to_dense(self) -> Tensor:
        """A dense tensor with the same elements."""
        return ops.scatter.apply(
            self._data,
            *self._level.coordinates.unbind(),
            shape=self.shape,
            index=(ARRAY,) * self.sparse_dim(),
        )

    def to_sparse(self, sparse_dim: int | None = None, *, layout: str = devices.sparse_coo) -> SparseTensor:
        """The same elements in a layout."""
        if sparse_dim not in (None, self.sparse_dim()) or layout not in (
            devices.sparse_coo,
            devices.sparse_csr,
        ):
            raise OpError(f"to_sparse cannot give this tensor {sparse_dim=} and {layout=}")
        if layout == devices.sparse_csr and (self.ndim, self.sparse_dim()) != (2, 2):
            raise OpError(f"the CSR layout is for a matrix of numbers, not for shape {self.shape}")
        if layout == self.layout:
            return self
        merged = self.coalesce()
        return merged._with(merged._data, layout=layout)

    # In the graph, it is its values.

    requires_grad = Tensor.requires_grad.setter(lambda self, wanted: self.requires_grad_(wanted))  # type: ignore[attr-defined]
    is_leaf = property(lambda self: self._data.is_leaf, doc="Whether the values are a leaf.")  # type: ignore[assignment]
    grad_fn = property(lambda self: self._data.grad_fn, doc="The node that made the values.")  # type: ignore[assignment]

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad` of the values."""
        self._data.requires_grad_(requires_grad)
        return self

    def retain_grad(self) -> None:
        """Have backward fill in `.grad` although this is not a leaf."""
        self._data.retain_grad()

    @property
    def grad(self) -> SparseTensor | None:
        """The gradient at the places that are stored, or None."""
        if (grad := self._data.grad) is None or self.is_coalesced():
            return grad if grad is None else self._with(grad)
        places, slots = self._merged()
        one_of_each = np.empty(places.shape[1], np.int64)  # the values at one place have the same gradient
        one_of_each[array_of(slots)] = np.arange(self._nnz())
        return self._with(grad[one_of_each], coordinates=places, is_coalesced=True)

    @grad.setter
    def grad(self, grad: None) -> None:
        if grad is not None:
            raise TypeError("a sparse tensor's grad can only be set to None")
        self._data.grad = None

    def detach(self) -> SparseTensor:
        """The same values, outside the graph."""
        return self._with(self._data.detach())

    data = property(detach, doc="As `detach`.")  # type: ignore[assignment]

    # Copies

    def copy_(self, src: Any, non_blocking: bool = False) -> Self:  # type: ignore[override]
        """Take the indices and the values of another sparse tensor of this shape."""
        if not isinstance(src, SparseTensor) or src.shape != self.shape or self.requires_grad:
            raise OpError(
                f"copy_ needs two sparse tensors of shape {self.shape}, and a target outside the graph"
            )
        become(self, src.to_sparse(layout=self.layout).to(self.dtype, copy=True))
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        from autograd.sparse.creation import rebuild  # which makes these

        return rebuild, self._parts()

    def _parts(self) -> tuple[Any, ...]:
        return self._level.coordinates, self._values(), self.shape, self.layout, self.requires_grad

    def __copy__(self) -> SparseTensor:
        return self.detach().requires_grad_(self.requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> SparseTensor:  # type: ignore[override]
        return self._with(self._data.__deepcopy__(memo))

    def __repr__(self) -> str:  # type: ignore[override]
        if self.is_sparse:
            shown = {"indices": self._indices()}
        else:
            shown = {"crow_indices": self.crow_indices(), "col_indices": self.col_indices()}
        lines = [
            f"{name}={printing.describe(x)}".replace("\n", "\n" + " " * (len(name) + 8))
            for name, x in (shown | {"values": self._values()}).items()
        ]
        tracked = ", requires_grad=True" if self.is_leaf else f", grad_fn={self.grad_fn!r}"
        lines.append(
            f"size={self.shape}, nnz={self._nnz()}, layout={self.layout}" + tracked * self.requires_grad
        )
        return "tensor(" + ",\n       ".join(lines) + ")"
