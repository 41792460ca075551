"""Special functions, under the names of `torch.special`."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from autograd.core import OpError
from autograd.functions.elementwise import (
    digamma,
    erf,
    erfc,
    erfinv,
    exp2,
    expm1,
    lgamma,
    log1p,
    logit,
    sigmoid,
    sinc,
    xlogy,
)
from autograd.functions.reductions import logsumexp
from autograd.functions.softmax import log_softmax, softmax
from autograd.ops import special as ops

if TYPE_CHECKING:
    from autograd._tensor import Tensor


def ndtr(input: Any) -> Tensor:
    """The standard normal distribution function."""
    return ops.ndtr.apply(input)


def log_ndtr(input: Any) -> Tensor:
    """`log(ndtr(input))`, which stays finite where that underflows."""
    return ops.log_ndtr.apply(input)


def entr(input: Any) -> Tensor:
    """`-input * log(input)`: 0 at 0, and -inf below."""
    return ops.entr.apply(input)


def polygamma(n: int, input: Any) -> Tensor:
    """The `n`-th derivative of `digamma`, for `n` up to 100."""
    if not 0 <= operator.index(n) <= ops.HIGHEST_ORDER:
        raise OpError(f"polygamma: the order must be from 0 to {ops.HIGHEST_ORDER}, not {n}")
    return ops.polygamma.apply(input, n=operator.index(n))


expit, gammaln, psi = sigmoid, lgamma, digamma

__all__ = [
    "digamma", "entr", "erf", "erfc", "erfinv", "exp2", "expit", "expm1", "gammaln", "log1p", "log_ndtr",
    "log_softmax", "logit", "logsumexp", "ndtr", "polygamma", "psi", "sinc", "softmax", "xlogy",
]  # fmt: skip
