"""Reductions and running totals.

`dim` is one dimension or several. None reduces all of them, and an empty sequence reduces none. With
`keepdim`, the reduced dimensions stay, at size 1.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from autograd import ops
from autograd.core import Op, OpError, as_tensor
from autograd.core.dtypes import as_dtype, get_default_dtype
from autograd.functions.arguments import (
    Dims,
    ValuesAndIndices,
    dim_of,
    dims_of,
    floats,
    in_dtype,
    numpy_names,
)
from autograd.functions.shapes import at_least_1d, reshape
from autograd.ops import running

if TYPE_CHECKING:
    from autograd._tensor import Tensor


def reduce(op: Op, input: Any, dim: Dims, keepdim: bool, **settings: Any) -> Tensor:
    """Apply a reduction's record over PyTorch's `dim`."""
    input = as_tensor(input)
    return op.apply(input, dims=dims_of(op.name, dim, input.shape), keepdim=keepdim, **settings)


@numpy_names
def sum(input: Any, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The sum. Integers and bools add up as int64."""
    if dtype is None:
        return reduce(ops.total, input, dim, keepdim)
    return in_dtype(reduce(ops.total, in_dtype(input, dtype), dim, keepdim), dtype)


@numpy_names
def mean(input: Any, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The mean. That of no elements is NaN."""
    return reduce(ops.mean, floats("mean", input, dtype), dim, keepdim)


@numpy_names
def nansum(input: Any, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The sum of the elements that are not NaN."""
    if dtype is not None and as_dtype(dtype).kind != "f":  # NaN must go before the cast
        input = ops.where.apply(ops.isnan.apply(input), False, input)
    return in_dtype(reduce(ops.nansum, in_dtype(input, dtype), dim, keepdim), dtype)


@numpy_names
def nanmean(input: Any, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The mean of the elements that are not NaN."""
    return reduce(ops.nanmean, floats("nanmean", input, dtype), dim, keepdim)


@numpy_names
def prod(input: Any, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The product. Its derivatives are right at zeros too."""
    return in_dtype(reduce(ops.prod, in_dtype(input, dtype), dim, keepdim), dtype)


def _spread(op: Op, input: Any, dim: Any, unbiased: bool | None, keepdim: bool, correction: Any) -> Tensor:
    if isinstance(dim, bool):  # as in `x.var(False)`
        dim, unbiased = None, dim
    if correction is None:
        correction = 1 if unbiased is None else int(unbiased)
    elif unbiased is not None:
        raise TypeError(f"{op.name} takes either unbiased or correction, not both")
    return reduce(op, floats(op.name, input), dim, keepdim, correction=correction)


@numpy_names
def var(
    input: Any,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: Any = None,
) -> Tensor:
    """The variance: squared deviations over `n - correction`, which is `n - 1` by default."""
    return _spread(ops.var, input, dim, unbiased, keepdim, correction)


@numpy_names
def std(
    input: Any,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: Any = None,
) -> Tensor:
    """The square root of `var`. Where it is 0, so is its gradient."""
    return _spread(ops.std, input, dim, unbiased, keepdim, correction)


def _centre(input: Any, dim: Any = None, unbiased: Any = None, keepdim: bool = False, **_: Any) -> Tensor:
    return mean(input, None if isinstance(dim, bool) else dim, keepdim)


@numpy_names
def var_mean(input: Any, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
    """`var` with these arguments, and the mean over the same dimensions."""
    return var(input, *args, **kwargs), _centre(input, *args, **kwargs)


@numpy_names
def std_mean(input: Any, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
    """`std` with these arguments, and the mean over the same dimensions."""
    return std(input, *args, **kwargs), _centre(input, *args, **kwargs)


@numpy_names
def amax(input: Any, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The largest element, or NaN if there is one. Ties share the gradient."""
    return reduce(ops.amax, input, dim, keepdim)


@numpy_names
def amin(input: Any, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The smallest element, or NaN if there is one. Ties share the gradient."""
    return reduce(ops.amin, input, dim, keepdim)


@numpy_names
def all(input: Any, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether every element is nonzero."""
    return reduce(ops.all, input, dim, keepdim)


@numpy_names
def any(input: Any, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether some element is nonzero."""
    return reduce(ops.any, input, dim, keepdim)


@numpy_names
def count_nonzero(input: Any, dim: Dims = None) -> Tensor:
    """How many elements are not zero."""
    return sum(as_tensor(input) != 0, dim)


@numpy_names
def logsumexp(input: Any, dim: Dims, keepdim: bool = False) -> Tensor:
    """`log(sum(exp(input)))`, with no overflow on the way."""
    return reduce(ops.logsumexp, input, dim, keepdim)


@numpy_names
def norm(input: Any, p: Any = "fro", dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The p-norm of the elements along `dim`, taken as one vector. It does not overflow on the way."""
    input, p = floats("norm", input, dtype), 2 if p in ("fro", None) else p
    if isinstance(p, str):
        raise OpError(f'norm of shape {input.shape}: the order must be a number or "fro", not {p!r}')
    if p == 0:
        return sum(input.abs().sign(), dim, keepdim)
    if p in (1, math.inf, -math.inf):
        return (sum if p == 1 else amax if p > 0 else amin)(input.abs(), dim, keepdim)
    return reduce(ops.norm, input, dim, keepdim, p=float(p))


def _scan(op: Op, input: Any, dim: int, dtype: Any) -> Tensor:
    input = in_dtype(input, dtype)
    out = op.apply(at_least_1d(input), dim=dim_of(op.name, dim, input.shape))
    return in_dtype(out if input.shape else reshape(out, ()), dtype)


@numpy_names
def cumsum(input: Any, dim: int, *, dtype: Any = None) -> Tensor:
    """The running sum along `dim`."""
    return _scan(ops.cumsum, input, dim, dtype)


@numpy_names
def cumprod(input: Any, dim: int, *, dtype: Any = None) -> Tensor:
    """The running product along `dim`. Its derivatives are right at zeros too."""
    return _scan(ops.cumprod, input, dim, dtype)


def _records(op: Op, input: Any, dim: int, largest: bool) -> ValuesAndIndices:
    input = as_tensor(input)
    found = op.apply(at_least_1d(input), dim=dim_of(op.name, dim, input.shape), largest=largest)
    return ValuesAndIndices._make(found if input.shape else [reshape(x, ()) for x in found])


@numpy_names
def cummax(input: Any, dim: int) -> ValuesAndIndices:
    """The largest element so far along `dim`, or NaN from the first on, and the last position that has it."""
    return _records(running.cummax, input, dim, largest=True)


@numpy_names
def cummin(input: Any, dim: int) -> ValuesAndIndices:
    """The smallest element so far along `dim`. See `cummax`."""
    return _records(running.cummin, input, dim, largest=False)


@numpy_names
def logcumsumexp(input: Any, dim: int) -> Tensor:
    """`log(cumsum(exp(input)))`, with no overflow or underflow on the way."""
    input = as_tensor(input)
    lines = at_least_1d(input if input.dtype.kind in "fc" else in_dtype(input, get_default_dtype()))
    out = running.logcumsumexp(lines, dim_of("logcumsumexp", dim, input.shape))
    return out if input.shape else reshape(out, ())
