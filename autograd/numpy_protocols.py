"""NumPy's functions on tensors and `Value`s.

Those in the two tables run as ops, with NumPy's arguments and our dtypes. Any other call runs on plain
arrays, unless that would cut a graph, which is an error.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd import linalg
from autograd.core import as_tensor, dtypes, share
from autograd.core.tensor_base import TensorBase, ValueBase
from autograd.functions import complex as parts
from autograd.functions import (
    copies,
    creation,
    einsum,
    elementwise,
    indexing,
    logic,
    ordering,
    products,
    shapes,
)
from autograd.functions import reductions as reduce
from autograd.functions.arguments import in_dtype
from autograd.functions.conversion import is_tracked, numel

# A ufunc runs as the elementwise function of its name. The rest have another name, or another meaning.
_UFUNCS: dict[Any, Callable[..., Any]] = {
    **{
        ufunc: function
        for name, function in elementwise.FUNCTIONS.items()
        if isinstance(ufunc := getattr(np, name, None), np.ufunc)
    },
    np.conjugate: lambda x: copies.clone(x).conj(),  # type: ignore[has-type]
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.equal: elementwise.eq,
    np.fabs: elementwise.abs,
    np.matmul: products.matmul,
    np.positive: copies.clone,
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.rint: elementwise.round,
    np.sign: lambda x: indexing.where(x != x, x, parts.sgn(x)),
}


def _real(a: Any, dtype: Any = None) -> Any:
    """NumPy averages integers as floats."""
    return in_dtype(a, dtypes.get_default_dtype() if dtype is None and a.dtype.kind in "biu" else dtype)


def _flat_if_none(a: Any, axis: int | None) -> tuple[Any, int]:
    return (shapes.flatten(a), 0) if axis is None else (a, axis)


def _dot(a: Any, b: Any) -> Any:
    a, b = as_tensor(a), as_tensor(b)
    return products.tensordot(a, b, ([-1], [max(b.ndim - 2, 0)])) if a.ndim and b.ndim else a * b


def _concatenate(arrays: Any, axis: int | None = 0) -> Any:
    return copies.cat(map(shapes.flatten, arrays)) if axis is None else copies.cat(arrays, axis)


def _solve(a: Any, b: Any) -> Any:
    a, b = as_tensor(a), as_tensor(b)
    return linalg.solve(a, b[(None,) * (a.ndim - b.ndim)] if b.ndim > 1 else b)


# Each takes the leading parameters of NumPy's function. A call that passes any other is not tracked.
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.all: lambda a, axis=None, *, keepdims=False: reduce.all(a, axis, keepdims),
    np.allclose: logic.allclose,
    np.amax: lambda a, axis=None, *, keepdims=False: reduce.amax(a, axis, keepdims),
    np.amin: lambda a, axis=None, *, keepdims=False: reduce.amin(a, axis, keepdims),
    np.any: lambda a, axis=None, *, keepdims=False: reduce.any(a, axis, keepdims),
    np.angle: lambda z: parts.angle(z),
    np.argmax: lambda a, axis=None, *, keepdims=False: ordering.argmax(a, axis, keepdims),
    np.argmin: lambda a, axis=None, *, keepdims=False: ordering.argmin(a, axis, keepdims),
    np.argsort: lambda a, axis=-1: ordering.argsort(*_flat_if_none(a, axis)),
    np.array_equal: logic.equal,
    np.broadcast_to: lambda array, shape: shapes.expand(array, shape),
    np.clip: lambda a, a_min=None, a_max=None: elementwise.clamp(a, a_min, a_max),
    np.column_stack: copies.column_stack,
    np.concatenate: _concatenate,
    np.copy: copies.clone,
    np.cumprod: lambda a, axis=None, dtype=None: reduce.cumprod(*_flat_if_none(a, axis), dtype=dtype),
    np.cumsum: lambda a, axis=None, dtype=None: reduce.cumsum(*_flat_if_none(a, axis), dtype=dtype),
    np.diag: lambda v, k=0: copies.diag(v, k),
    np.diagonal: lambda a, offset=0, axis1=0, axis2=1: shapes.diagonal(a, offset, axis1, axis2),
    np.diff: lambda a, n=1, axis=-1: copies.diff(a, n, axis),
    np.dot: _dot,
    np.einsum: lambda *operands, optimize=False: einsum.einsum(*operands),
    np.expand_dims: lambda a, axis: shapes.view(a, np.expand_dims(np.broadcast_to(0, a.shape), axis).shape),
    np.flip: lambda m, axis=None: copies.flip(m, range(m.ndim) if axis is None else axis),
    np.hstack: copies.hstack,
    np.imag: lambda val: parts.imag(val) if parts.is_complex(val) else creation.zeros_like(val),
    np.isclose: elementwise.isclose,
    np.linalg.cholesky: linalg.cholesky,
    np.linalg.det: linalg.det,
    np.linalg.inv: linalg.inv,
    np.linalg.norm: lambda x, ord=None, axis=None, keepdims=False: linalg.norm(_real(x), ord, axis, keepdims),
    np.linalg.slogdet: linalg.slogdet,
    np.linalg.solve: _solve,
    np.max: lambda a, axis=None, *, keepdims=False: reduce.amax(a, axis, keepdims),
    np.mean: lambda a, axis=None, dtype=None, *, keepdims=False: reduce.mean(_real(a, dtype), axis, keepdims),
    np.min: lambda a, axis=None, *, keepdims=False: reduce.amin(a, axis, keepdims),
    np.moveaxis: shapes.movedim,
    np.nan_to_num: lambda x, *, nan=0.0, posinf=None, neginf=None: elementwise.nan_to_num(
        x, nan, posinf, neginf
    ),
    np.ndim: lambda a: a.ndim,
    np.ones_like: lambda a, dtype=None: creation.ones_like(a, dtype=dtype),
    np.outer: lambda a, b: products.outer(shapes.flatten(a), shapes.flatten(b)),
    np.prod: lambda a, axis=None, dtype=None, *, keepdims=False: reduce.prod(a, axis, keepdims, dtype=dtype),
    np.ravel: shapes.ravel,
    np.real: lambda val: parts.real(val),
    np.repeat: lambda a, repeats, axis=None: copies.repeat_interleave(a, repeats, axis),
    np.reshape: lambda a, shape: shapes.reshape(a, shape),
    np.roll: lambda a, shift, axis=None: copies.roll(a, shift, axis),
    np.round: lambda a, decimals=0: elementwise.round(a, decimals=decimals),
    np.shape: lambda a: a.shape,
    np.size: lambda a, axis=None: numel(a) if axis is None else a.shape[axis],
    np.sort: lambda a, axis=-1: ordering.sort(*_flat_if_none(a, axis)).values,
    np.squeeze: lambda a, axis=None: shapes.squeeze(a, axis),
    np.stack: lambda arrays, axis=0: copies.stack(arrays, axis),
    np.std: lambda a, axis=None, *, ddof=0, keepdims=False: reduce.std(
        _real(a), axis, None, keepdims, correction=ddof
    ),
    np.sum: lambda a, axis=None, dtype=None, *, keepdims=False: reduce.sum(a, axis, keepdims, dtype=dtype),
    np.swapaxes: lambda a, axis1, axis2: shapes.transpose(a, axis1, axis2),
    np.take_along_axis: lambda arr, indices, axis=-1: indexing.take_along_dim(arr, indices, axis),
    np.tensordot: lambda a, b, axes=2: products.tensordot(a, b, axes),
    np.tile: lambda A, reps: copies.tile(A, reps),
    np.trace: lambda a, offset=0, axis1=0, axis2=1: reduce.sum(shapes.diagonal(a, offset, axis1, axis2), -1),
    np.transpose: lambda a, axes=None: shapes.reverse_dims(a) if axes is None else shapes.permute(a, axes),
    np.tril: lambda m, k=0: copies.tril(m, k),
    np.triu: lambda m, k=0: copies.triu(m, k),
    np.var: lambda a, axis=None, *, ddof=0, keepdims=False: reduce.var(
        _real(a), axis, None, keepdims, correction=ddof
    ),
    np.vstack: copies.vstack,
    np.where: lambda condition, *branches: indexing.where(in_dtype(condition, bool), *branches),
    np.zeros_like: lambda a, dtype=None: creation.zeros_like(a, dtype=dtype),
}
_signature = functools.cache(inspect.signature)


@functools.lru_cache(256)
def _overrides(cls: type, protocol: str) -> bool:
    plain = getattr(np.ndarray, protocol)
    return getattr(cls, protocol, plain) is not plain and not issubclass(cls, (TensorBase, ValueBase))


def is_foreign(x: Any) -> bool:
    """Whether this is another library's array, which must get its turn at an operation (NEP 13 and 18)."""
    return _overrides(type(x), "__array_ufunc__")  # type: ignore[arg-type]


def array_ufunc(self: Any, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    """`__array_ufunc__`, of both `Tensor` and `Value`."""
    if any(map(is_foreign, (*inputs, *options.get("out", ())))):
        return NotImplemented
    if any(isinstance(x, np.ndarray) and x.dtype == object for x in inputs):
        # An array of Values: NumPy goes through it, and calls each one's operators.
        inputs = tuple(np.array(x, object) if isinstance(x, ValueBase) else x for x in inputs)
    elif method == "__call__" and not options and ufunc in _UFUNCS:
        return _UFUNCS[ufunc](*inputs)
    name = ufunc.__name__ + ("" if method == "__call__" else f".{method}")
    if method == "at" and isinstance(inputs[0], TensorBase):
        raise RuntimeError(f"numpy.{name} cannot write to a tensor: use index_add_ or scatter_add_")
    return _on_arrays(name, getattr(ufunc, method), inputs, options)


def array_function(self: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """`Tensor.__array_function__`."""
    if any(_overrides(cls, "__array_function__") for cls in types):
        return NotImplemented
    ours = _FUNCTIONS.get(function)
    if ours is not None and _accepts(ours, args, kwargs):
        return ours(*args, **kwargs)
    # Past the dispatch, which a tensor in a container that we do not open would bring back here.
    return _on_arrays(function.__name__, getattr(function, "_implementation", function), args, kwargs)


def _accepts(function: Callable[..., Any], args: Any, kwargs: Any) -> bool:
    try:
        _signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _on_arrays(name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    def plain(x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(plain, x))
        if not isinstance(x, (TensorBase, ValueBase)):
            return x
        if is_tracked(tensor := as_tensor(x)):
            call = f"numpy.{name} with {', '.join(kwargs)}" if kwargs else f"numpy.{name}"
            raise RuntimeError(
                f"{call} cannot be tracked, and its input of shape {x.shape} requires grad: "
                "use numbagrad's functions, or detach() it if no gradient should flow"
            )
        array = share(tensor).view()
        array.flags.writeable = False  # backward would not notice a write
        return array

    return function(*plain(args), **{key: plain(value) for key, value in kwargs.items()})
