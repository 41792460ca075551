"""`Symbol`: an array with a shape, strides and a dtype, but no values. What NumPy does to one is traced."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from autograd.kernels.codegen.trace import (
    Buffer,
    Positions,
    Shape,
    Trace,
    Untraceable,
    View,
    dense,
    result_order,
    with_long_rows,
)
from autograd.kernels.runtime.taping import current_tape

_BOOL, _FLOAT64 = np.dtype(np.bool_), np.dtype(np.float64)
_broadcast_shapes = functools.lru_cache(1024)(np.broadcast_shapes)
_NOTHING = np.zeros(1, np.uint8)
_NOWHERE = _NOTHING.ctypes.data
_REDUCTIONS = np.add, np.multiply, np.maximum, np.minimum, np.logical_and, np.logical_or


class Symbol(NDArrayOperatorsMixin):
    """Stands for an array in a trace. A `weak` one stands for a Python float, which widens nothing."""

    def __init__(self, trace: Trace, place: View, weak: bool = False) -> None:
        self.trace, self.place, self.weak = trace, place, weak
        self.shape, self.dtype = place.shape, place.buffer.dtype
        self.ndim, self.size, self.itemsize = len(self.shape), math.prod(self.shape), self.dtype.itemsize

    @staticmethod
    def of(trace: Trace, array: np.ndarray, slot: int | None = None) -> Symbol:
        """The operand in a slot, or else a constant."""
        dtype = array.dtype
        if dtype.kind not in "biuf" or dtype.char in "eg" or not (dtype.isnative and array.flags.aligned):
            raise Untraceable(f"no kernel reads this array of {dtype}")
        buffer = Buffer(dtype, array.size, slot, array if slot is None else None)
        return Symbol(trace, View(buffer, 0, array.shape, tuple(s // dtype.itemsize for s in array.strides)))

    def __repr__(self) -> str:
        return f"Symbol({self.shape}, {self.dtype})"

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        return self.trace.value_of(self.place, bool)

    def __float__(self) -> float:
        return self.trace.value_of(self.place, float)

    def __array__(self, *args: Any, **options: Any) -> np.ndarray:
        raise Untraceable("it needs the values of an array")

    # Computing.

    def _operand(self, x: Any, dtype: np.dtype) -> View | np.generic:
        if type(x) is Symbol:
            number = self.trace.number_in(x.place)
            return x.place if number is None else self._operand(number, dtype)
        if type(x) in (int, float) and abs(x) < 1e38:
            return dtype.type(x)
        if np.ndim(x):
            return Symbol.of(self.trace, np.array(x)).place
        with np.errstate(all="ignore"):
            return np.array(x, dtype).flat[0]

    def compute(self, function: str, operands: Sequence[Any], dtypes: Sequence[np.dtype]) -> Symbol:
        """An elementwise primitive. `dtypes` are those of its operands, and then of its result."""
        places = [self._operand(x, dtype) for x, dtype in zip(operands, dtypes, strict=False)]
        shape = _broadcast_shapes(
            *[x.shape if type(x) is Symbol else y.shape for x, y in zip(operands, places, strict=True)]
        )
        target = dense(dtypes[-1], shape, result_order(shape, places))
        weak = dtypes[-1] == _FLOAT64 and all(type(_kind(x)) is type for x in operands)
        return Symbol(self.trace, self.trace.map(function, places, dtypes[:-1], target), weak)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method == "reduce" and ufunc in _REDUCTIONS:
            return self._reduce(ufunc, **options)
        if ufunc is np.matmul and method == "__call__" and not options:
            return _matmul(
                *[x if type(x) is Symbol else Symbol.of(self.trace, np.array(x)) for x in operands]
            )
        out, dtype = options.pop("out", (None,))[0], options.pop("dtype", None)
        if (
            method != "__call__"
            or options
            or getattr(np, ufunc.__name__, None) is not ufunc
            or ufunc.nout > 1
        ):
            raise Untraceable(f"no kernel computes {ufunc.__name__}.{method}")
        signature = (None,) * ufunc.nin + (dtype and np.dtype(dtype),)
        dtypes = ufunc.resolve_dtypes((*map(_kind, operands), None), signature=signature, casting="unsafe")
        result = self.compute(ufunc.__name__, operands, dtypes)
        if out is None or out.weak:  # `+=` gives a float another value, and changes no other
            return result
        out[...] = result
        return out

    def _reduce(
        self, ufunc: np.ufunc, axis: Any = 0, dtype: Any = None, keepdims: bool = False, initial: Any = None
    ) -> Symbol:
        axes = normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        dtype = ufunc.reduce(np.zeros(1, self.dtype), dtype=dtype).dtype
        result = Symbol(self.trace, self.trace.reduce(ufunc.__name__, self.place, axes, dtype))
        bounded: Any = result if initial is None else ufunc(result, initial)
        return bounded if keepdims else bounded.squeeze(axes)

    def astype(self, dtype: Any, copy: bool = True) -> Symbol:
        """As for an array."""
        if not copy and dtype == self.dtype:
            return Symbol(self.trace, self.place)
        result = _empty_like(self, dtype)
        result[...] = self
        return result

    def copy(self, order: str = "C") -> Symbol:
        """As for an array."""
        result = np.empty_like(self, order=order)  # type: ignore[call-overload]
        result[...] = self
        return result

    def view(self, dtype: Any) -> Symbol:
        """The same bits as another dtype of the same size. Unlike an array's, it is a copy."""
        if np.dtype(dtype).itemsize != self.itemsize or _BOOL in (dtype, self.dtype):
            raise Untraceable("it regroups bytes")
        return self.compute(f"view {np.dtype(dtype).name}", [self], [self.dtype, np.dtype(dtype)])

    def __setitem__(self, index: Any, values: Any) -> None:
        target = self[index]
        if _broadcast_shapes(target.shape, np.shape(values)) != target.shape:
            raise ValueError(f"values of shape {np.shape(values)} do not fit the shape {target.shape}")
        if type(values) is not Symbol or values.place != target.place:
            self.trace.copy(self._operand(values, self.dtype), target.place)

    # Views. NumPy works them out, on an array of the same strides whose memory is never touched.

    def viewed(self, function: Callable[[np.ndarray], np.ndarray]) -> Symbol:
        """The view that `function` takes of an array."""
        view = function(_ghost(self.shape, self.place.strides))
        moved = view.ctypes.data - _NOWHERE
        return Symbol(
            self.trace, View(self.place.buffer, self.place.offset + moved, view.shape, view.strides)
        )

    def __getitem__(self, index: Any) -> Symbol:
        parts = index if type(index) is tuple else (index,)
        if not all(type(part) in (int, slice) or part is None or part is ... for part in parts):
            raise Untraceable("it indexes by an array")
        return self.viewed(lambda x: x[parts if ... in parts else (*parts, ...)])

    def reshape(self, *shape: Any, copy: bool | None = None) -> Symbol:
        """As for an array."""
        try:
            return self.viewed(lambda x: x.reshape(*shape, copy=False))
        except ValueError:
            if copy is False:
                raise
            return self.copy().reshape(*shape, copy=False)

    def transpose(self, *axes: Any) -> Symbol:
        """As for an array."""
        return self.viewed(lambda x: x.transpose(*axes))

    T = property(transpose)
    mT = property(lambda self: np.swapaxes(self, -1, -2))

    def squeeze(self, axis: Any = None) -> Symbol:
        """As for an array."""
        return self.viewed(lambda x: x.squeeze(axis))

    def __array_function__(self, function: Callable[..., Any], kinds: Any, args: Any, options: Any) -> Any:
        if function in _VIEWS:
            return self.viewed(lambda x: function(x, *args[1:], **options))
        if function not in _FUNCTIONS:
            raise Untraceable(f"no kernel computes {function.__name__}")
        return _FUNCTIONS[function](*args, **options)


@functools.lru_cache(1024)
def _ghost(shape: Shape, strides: Shape) -> np.ndarray:
    return np.lib.stride_tricks.as_strided(_NOTHING, shape, strides, writeable=False)


def _kind(x: Any) -> Any:
    """What an operand brings to promotion: a dtype, or the type of a Python number."""
    if type(x) is Symbol:
        return float if x.weak else x.dtype
    return type(x) if type(x) in (int, float) else np.asarray(x).dtype


def _result_type(*operands: Any) -> np.dtype:
    return np.result_type(*[(0.0 if x.weak else x.dtype) if type(x) is Symbol else x for x in operands])


def _first_symbol(operands: Sequence[Any]) -> Symbol:
    return next(x for x in operands if type(x) is Symbol)


def _matmul(x: Symbol, y: Symbol) -> Symbol:
    if x.ndim == 1:
        return _matmul(x[None], y).squeeze(-min(y.ndim, 2))
    if y.ndim == 1:
        return _matmul(x, y[:, None])[..., 0]
    (rows, depth), columns = x.shape[-2:], y.shape[-1]
    if depth != y.shape[-2] or x.dtype != y.dtype or x.dtype.kind != "f" or not x.size * y.size:
        raise Untraceable("no kernel multiplies these matrices")
    if depth == 1:
        return x * y + 0  # a sum is never -0.0
    if x.ndim > 2 == y.ndim:
        with contextlib.suppress(ValueError):
            return _matmul(x.reshape(-1, depth, copy=False), y).reshape(*x.shape[:-1], columns)
    if columns == 1 or (rows == 1 and y.place.strides[-1] != 1):  # there is nothing to use twice
        return np.add.reduce(x[..., None] * y[..., None, :, :], -2)  # type: ignore[return-value]
    if 2 * columns <= min(rows, 16) and x.place.strides[-2] == 1:  # the longer side fills the vectors
        return _matmul(y.mT, x.mT).mT
    return Symbol(x.trace, x.trace.product(x.place, y.place))


def _where(condition: Any, x: Any, y: Any) -> Symbol:
    dtype = _result_type(x, y)
    return _first_symbol([condition, x, y]).compute("where", [condition, x, y], [_BOOL, dtype, dtype, dtype])


def _clip(x: Any, low: Any = None, high: Any = None) -> Symbol:
    x = np.copy(x) if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def _empty_like(x: Symbol, dtype: Any = None, order: str = "K", shape: Shape | None = None) -> Symbol:
    shape = x.shape if shape is None else tuple(shape)
    axes = result_order(x.shape, [x.place]) if order == "K" and len(shape) == x.ndim else range(len(shape))
    return Symbol(x.trace, dense(x.dtype if dtype is None else np.dtype(dtype), shape, axes))


def _full_like(x: Symbol, number: Any, *args: Any, **options: Any) -> Symbol:
    result = _empty_like(x, *args, **options)
    result[...] = number
    return result


def _concatenate(arrays: Sequence[Any], axis: int = 0) -> Symbol:
    if len({(x.ndim, *x.shape[:axis], *x.shape[axis:][1:]) for x in arrays}) > 1:
        raise ValueError("the shapes differ outside the joined dimension")
    first, start = _first_symbol(arrays), 0
    before = first.shape[:axis]
    shape = (*before, sum(x.shape[axis] for x in arrays), *first.shape[axis:][1:])
    order = result_order(shape, [x.place for x in arrays if type(x) is Symbol])
    result = Symbol(first.trace, dense(_result_type(*arrays), shape, order))
    for x in arrays:
        result[(*[slice(None)] * len(before), slice(start, start := start + x.shape[axis]))] = x
    return result


def _reducing(ufunc: np.ufunc) -> Callable[..., Symbol]:
    return lambda x, axis=None, **options: x._reduce(ufunc, axis, **options)


_VIEWS = {np.broadcast_to, np.diagonal, np.expand_dims, np.flip, np.moveaxis, np.squeeze, np.swapaxes}
_VIEWS.add(np.lib.stride_tricks.sliding_window_view)
_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.all: _reducing(np.logical_and),
    np.any: _reducing(np.logical_or),
    np.clip: _clip,
    np.concatenate: _concatenate,
    np.copy: lambda x, order="K": x.copy(order),
    np.empty_like: _empty_like,
    np.full_like: _full_like,
    np.max: _reducing(np.maximum),
    np.min: _reducing(np.minimum),
    np.ndim: lambda x: x.ndim,
    np.ones_like: lambda x, *args, **options: _full_like(x, 1, *args, **options),
    np.prod: _reducing(np.multiply),
    np.result_type: _result_type,
    np.shape: lambda x: x.shape,
    np.sum: _reducing(np.add),
    np.where: _where,
    np.zeros_like: lambda x, *args, **options: _full_like(x, 0, *args, **options),
}


# What formulas need, and NumPy does not let a symbol do.


def positions(count: int, like: Any, dtype: Any = np.int64) -> Any:
    """`np.arange(count)`. Beside the symbol `like` it takes no memory."""
    if type(like) is not Symbol:
        return np.arange(count, dtype=dtype)
    return Symbol(like.trace, View(Positions(np.dtype(dtype), count), 0, (count,), (1,)))


def in_long_rows(x: Any) -> Any:
    """`x` for a formula that passes over short rows several times. A kernel first turns it."""
    if type(x) is not Symbol:
        return x
    order = result_order(x.shape, [x.place])
    better = with_long_rows(x.shape, order)
    return x if better == order else Symbol(x.trace, x.trace.copy(x.place, dense(x.dtype, x.shape, better)))


def as_number(x: Any) -> Any:
    """`float(x)` for an array of one element, so that it widens nothing. A symbol's value stays unknown."""
    if type(x) is Symbol:
        return Symbol(x.trace, x.astype(_FLOAT64, copy=False).place, weak=True)
    return float(x) if isinstance(x, np.ndarray) else x


def holds(condition: Any) -> bool:
    """`condition.all()`, for a formula that raises an error otherwise, or takes a slower way.

    On a symbol it is taken for true. The kernels check it, and leave the call to NumPy if it is not.
    """
    if type(condition) is not Symbol:
        tape = current_tape()
        return tape.truth(condition) if tape and type(condition) is np.ndarray else bool(np.all(condition))
    condition.trace.check(np.all(condition).place)  # type: ignore[attr-defined, call-overload]
    return True


def from_math(function: Callable[[float], float]) -> Callable[[Any], Any]:
    """A function of Python's `math` that NumPy lacks, for arrays and symbols."""
    each = np.frompyfunc(function, 1, 1)

    def apply(x: Any) -> Any:
        if type(x) is Symbol:
            return x.compute(function.__name__, [x], [x.dtype, x.dtype])
        return np.array(each(x), x.dtype)

    return apply
