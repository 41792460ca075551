"""A trace: what a formula did, as statements that read and write buffers, in order."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd.kernels.codegen.walks import Pattern, Walk, merged
from autograd.kernels.runtime.buffers import order_of
from autograd.kernels.runtime.threads import TASK_ELEMENTS

Shape = tuple[int, ...]
# The statements that are not one of NumPy's ufuncs. The last three never share a kernel.
COPY, PRODUCT = "copy", "product"
UNFUSED = TRANSPOSE, CHECK, OPAQUE = "transpose", "check", "opaque"

_FLOAT64 = np.dtype(np.float64)
_ROWS_IN_CACHE = 64  # down a column, a task reads this many rows side by side
_WORTH_TRANSPOSING = 256
_SHORT_ROW = 16
_SHORT_SUM = 64  # this many terms in a lane of float32 round no worse than a pairwise sum of thousands


class Untraceable(Exception):
    """The formula does something that no generated kernel can."""


class Buffer:
    """A block of memory: an operand, a constant, or else a result that may never leave the registers."""

    def __init__(
        self, dtype: np.dtype, size: int, slot: int | None = None, constant: np.ndarray | None = None
    ) -> None:
        self.dtype, self.size, self.slot, self.constant = dtype, size, slot, constant


class Positions(Buffer):
    """No memory at all: each element is its own offset."""


class View(NamedTuple):
    """An array in a buffer. Its offset and strides count elements."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape

    def walk(self, shape: Shape, order: Shape) -> Access:
        """How loops over `shape`, to which it broadcasts, visit it."""
        return Access(self.buffer, self.offset, _walk(self.shape, self.strides, shape, order))


@functools.lru_cache(1024)
def _walk(own_shape: Shape, own_strides: Shape, shape: Shape, order: Shape) -> Walk:
    strides = [0] * (len(shape) - len(own_shape))
    strides += [stride if size > 1 else 0 for size, stride in zip(own_shape, own_strides, strict=True)]
    return merged([(shape[axis], strides[axis]) for axis in order])


class Access(NamedTuple):
    """The elements of a buffer that a statement visits."""

    buffer: Buffer
    offset: int
    walk: Walk


class Statement(NamedTuple):
    """`target = function(*operands)` over `size` elements, with the operands first cast to `dtypes`.

    With a `pattern` it is a reduction. One in several `chunks` leaves a part of its result for each.
    """

    function: str
    target: Access
    operands: tuple[Access | np.generic, ...]
    dtypes: tuple[np.dtype, ...]
    size: int
    pattern: Pattern | None = None
    chunks: int = 1
    # A reduction's dtype, a product's `Depth`, or what an opaque statement runs, which names its `writes`.
    detail: Any = None

    @property
    def written(self) -> Sequence[Buffer]:
        """The buffers that it changes."""
        return self.detail.writes if self.function == OPAQUE else [self.target.buffer]

    @property
    def reads(self) -> list[Access]:
        """The operands that are not numbers."""
        return [operand for operand in self.operands if type(operand) is Access]


class Depth(NamedTuple):
    """The loop that a product sums over, with its two operands' strides, and the size of each result."""

    length: int
    strides: tuple[int, int]
    rows: int
    columns: int


def dense(dtype: np.dtype, shape: Shape, order: Sequence[int]) -> View:
    """A new buffer, whose axes lie in memory in `order`."""
    strides, size = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis], size = size, size * shape[axis]
    if not size:
        raise Untraceable("an array is empty")
    return View(Buffer(dtype, size), 0, shape, tuple(strides))


def result_order(shape: Shape, operands: Sequence[Any]) -> Shape:
    """The memory order for a result: its largest operands'. Another wins over C's, so channels stay last."""
    views, ndim = [x for x in operands if type(x) is View and len(x.shape) <= len(shape)], len(shape)
    layouts = [(_padded(x.shape, ndim, 1), _padded(x.strides, ndim, 0)) for x in views]
    return _leading_order(shape, *layouts)


@functools.lru_cache(1024)
def _leading_order(shape: Shape, *layouts: tuple[Shape, Shape]) -> Shape:
    plain = tuple(range(len(shape)))
    sizes = [
        math.prod([count for count, stride in zip(*layout, strict=True) if stride]) for layout in layouts
    ]
    orders = [order_of(*layout) for layout, size in zip(layouts, sizes, strict=True) if size == max(sizes)]
    order = next((order for order in orders if order != plain), plain)
    lengths = [shape[axis] for axis in order if shape[axis] > 1]
    # What broadcasting makes, as between all pairs of points, is free to have long rows.
    return (
        with_long_rows(shape, order)
        if len(lengths) > 2 and max(sizes, default=0) < math.prod(shape) and sizes
        else order
    )


def with_long_rows(shape: Shape, order: Shape) -> Shape:
    """A memory order whose innermost axis fills vectors: this one, or else one that ends in the longest."""
    lengths = [shape[axis] for axis in order if shape[axis] > 1]
    if not lengths or not lengths[-1] < _SHORT_ROW or max(lengths) < 2 * _SHORT_ROW:
        return order
    longest = max(reversed(order), key=shape.__getitem__)
    return (*[axis for axis in order if axis != longest], longest)


def _chunks(pattern: Pattern) -> int:
    """Into how many parts to cut a long reduction. Only its shape decides, so the bits never change."""
    reduced = [count for count, is_reduced in pattern if is_reduced]
    length, (inner, along_rows) = math.prod(reduced), pattern[-1]
    if along_rows:
        results = math.prod([count for count, _ in pattern]) // length
        wanted = length // TASK_ELEMENTS if results < 64 else 1
    else:
        wanted = length // max(_ROWS_IN_CACHE, TASK_ELEMENTS // inner)
    return max(1, min(wanted, reduced[0]))


class Trace:
    """The statements so far, and what the formula has assumed of its operands' values."""

    def __init__(self, operands: Sequence[Any] = ()) -> None:
        self.statements: list[Statement] = []
        self.assumptions: list[tuple[int, Callable[[Any], Any], Any]] = []
        self._operands = operands
        self._turned: dict[Buffer, dict[tuple[View, Shape], View]] = {}  # until the buffer is written

    def number_in(self, view: View) -> np.generic | None:
        """The number in every element of a view, if that is known already."""
        return None

    def is_steady(self, buffer: Buffer) -> bool:
        """Whether what is made of a buffer alone will be kept from call to call, until that is written to."""
        return False

    def value_of(self, view: View, convert: Callable[[Any], Any]) -> Any:
        """`convert(number)`, for an operand that is one number. The trace holds while that stays the same."""
        slot = view.buffer.slot
        if slot is None or np.ndim(self._operands[slot]):
            raise Untraceable("it branches on the values of an array")
        self.assumptions.append((slot, convert, convert(self._operands[slot])))
        return self.assumptions[-1][2]

    def add(self, statement: Statement) -> None:
        """Append a statement."""
        self.statements.append(statement)
        for buffer in statement.written:
            self._turned.pop(buffer, None)

    def forget_since(self, length: int) -> None:
        """Drop all but the first statements."""
        del self.statements[length:]
        self._turned.clear()

    def map(self, function: str, operands: Sequence[Any], dtypes: Sequence[np.dtype], target: View) -> View:
        """Add an elementwise statement on views and numbers, which broadcast to the target."""
        shape, size, order = target.shape, math.prod(target.shape), order_of(target.shape, target.strides)
        written = target.walk(shape, order)
        read = [x.walk(shape, order) if type(x) is View else x for x in operands]
        for i, (x, access) in enumerate(zip(operands, read, strict=True)):
            if type(x) is View and (_lies_across(access) or _is_gathered_often(access)):
                is_direct = (
                    _lies_across(access) and function == COPY and x.buffer.dtype == target.buffer.dtype
                )
                if is_direct and written.walk[-1][1] == 1:
                    function = TRANSPOSE
                else:
                    strides = _padded(x.strides, len(shape), 0)  # what repeats is copied only once
                    sizes = zip(_padded(x.shape, len(shape), 1), strides, strict=True)
                    x = x._replace(shape=tuple([n if stride else 1 for n, stride in sizes]), strides=strides)
                    read[i] = self._in_order(x, order).walk(shape, order)
        if size:
            self.add(Statement(function, written, tuple(read), tuple(dtypes), size))
        return target

    def _in_order(self, x: View, order: Shape) -> View:
        """A copy without gaps. What is read often, as a weight is in a loop, is copied only once."""
        copies = self._turned.get(x.buffer, {})
        if (x, order) not in copies:
            copies[x, order] = self.copy(x, dense(x.buffer.dtype, x.shape, order))
        self._turned[x.buffer] = copies
        return copies[x, order]

    def copy(self, source: View | np.generic, target: View) -> View:
        """Write `source`, broadcast and cast, into `target`."""
        if type(source) is View and source.buffer is target.buffer:  # the two may overlap
            order = order_of(source.shape, source.strides)
            source = self.copy(source, dense(source.buffer.dtype, source.shape, order))
        return self.map(COPY, [source], [target.buffer.dtype], target)

    def reduce(self, function: str, x: View, axes: Sequence[int], dtype: np.dtype) -> View:
        """Add a reduction, whose result keeps its axes. Long sums, and products, are taken in float64."""
        if 0 in x.shape:
            raise Untraceable("an array is empty")
        order = order_of(x.shape, x.strides)
        target = dense(dtype, tuple(1 if axis in axes else size for axis, size in enumerate(x.shape)), order)
        runs = itertools.groupby([axis for axis in order if x.shape[axis] > 1], lambda axis: axis in axes)
        pattern = tuple((math.prod(x.shape[axis] for axis in run), is_reduced) for is_reduced, run in runs)
        if not any(is_reduced for _, is_reduced in pattern):
            return self.copy(x, target)

        wide = _FLOAT64 if dtype.kind == "f" and function in ("add", "multiply") else dtype
        chunks, terms = _chunks(pattern), math.prod(x.shape[axis] for axis in axes)
        if function == "add" and terms <= _SHORT_SUM * (min(pattern[-1][0], 4) if pattern[-1][1] else 1):
            wide = dtype
        if chunks > 1:
            target = dense(wide, (chunks, *target.shape), (0, *(axis + 1 for axis in order)))
        part = target._replace(shape=target.shape[chunks > 1 :], strides=target.strides[chunks > 1 :])
        written, read = part.walk(x.shape, order), x.walk(x.shape, order)
        terms_in = dtype if function == "add" else wide
        self.add(
            Statement(function, written, (read,), (terms_in,), math.prod(x.shape), pattern, chunks, wide)
        )
        if chunks > 1:
            total = self.reduce(function, target, [0], wide)
            target = self.copy(total, total._replace(buffer=Buffer(dtype, total.buffer.size)))
            target = target._replace(shape=target.shape[1:], strides=target.strides[1:])
        return target

    def product(self, a: View, b: View) -> View:
        """Add a product of stacks of matrices, whose depth and columns are more than 1."""
        (rows, depth), columns, dtype = a.shape[-2:], b.shape[-1], a.buffer.dtype
        b = b if b.strides[-1] == 1 else self._in_order(b, tuple(range(len(b.shape))))
        shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), rows, columns)
        order = tuple(range(len(shape)))
        target = dense(dtype, shape, order)
        first = a._replace(shape=(*a.shape[:-1], 1)), b._replace(shape=(*b.shape[:-2], 1, columns))
        written, *read = (x.walk(shape, order) for x in (target, *first))
        detail = Depth(depth, (a.strides[-1], b.strides[-2]), rows, columns)
        self.add(Statement(PRODUCT, written, tuple(read), (dtype, dtype), math.prod(shape), detail=detail))
        return target

    def opaque(self, work: Any, reads: Iterable[Buffer]) -> None:
        """Add work that is not generated: a kernel that was written by hand, or a call of Python."""
        nothing = Access(Buffer(_FLOAT64, 0), 0, ())
        self.add(Statement(OPAQUE, nothing, tuple(Access(x, 0, ()) for x in reads), (), 0, detail=work))

    def check(self, holds: View) -> None:
        """Go no further unless a single bool is true."""
        access = Access(holds.buffer, holds.offset, ())
        self.add(Statement(CHECK, Access(Buffer(holds.buffer.dtype, 1), 0, ()), (access,), (), 1))


def _padded(numbers: Shape, length: int, filler: int) -> Shape:
    return (filler,) * (length - len(numbers)) + numbers


def _lies_across(access: Access) -> bool:
    """Whether its neighbours in memory are those of an outer loop, so that squares of it should be turned."""
    walk, buffer = access.walk, access.buffer
    if len(walk) < 2 or walk[-1][1] in (-1, 0, 1) or buffer.dtype.itemsize < 4 or type(buffer) is Positions:
        return False
    elements = math.prod([count for count, stride in walk if stride])
    return elements >= _WORTH_TRANSPOSING and any(stride == 1 for _, stride in walk)


def _is_gathered_often(access: Access) -> bool:
    """Whether a broadcast operand has gaps between the lanes of a vector, which one copy would close."""
    walk = access.walk
    repeats = math.prod([count for count, stride in walk if not stride])
    return repeats >= 4 and walk[-1][1] not in (-1, 0, 1) and type(access.buffer) is not Positions
