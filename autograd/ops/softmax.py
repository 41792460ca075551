"""Softmax and its logarithm. Both derivatives need only the output."""

from __future__ import annotations

import numpy as np

from autograd.core import Op
from autograd.core.facts import Facts
from autograd.core.primitives import total
from autograd.kernels.codegen.symbols import in_long_rows
from autograd.ops.transcendental import exp

_FACTS = Facts(advice="A row that is −inf throughout has no softmax: leave one entry of each row unmasked.")


def _below_peak(x: np.ndarray, dim: int) -> np.ndarray:
    """`x` less its maximum, which leaves the softmax as it is and keeps `exp` from overflowing."""
    x = in_long_rows(x)
    return x - np.maximum.reduce(x, dim, keepdims=True, initial=-np.inf)


def _softmax(x: np.ndarray, *, dim: int) -> np.ndarray:
    terms = np.exp(_below_peak(x, dim))
    return terms * (1 / np.add.reduce(terms, dim, keepdims=True))


def _log_softmax(x: np.ndarray, *, dim: int) -> np.ndarray:
    shifted = _below_peak(x, dim)
    return shifted - np.log(np.add.reduce(np.exp(shifted), dim, keepdims=True))


softmax: Op = Op(
    "softmax",
    _softmax,
    lambda grad, out, dim: out * (grad - total(grad * out, dims=(dim,), keepdim=True)),
    floating=True,
    generated=True,
    batch=lambda _, x, dim: softmax(x, dim=dim + 1),
    facts=_FACTS,
)
log_softmax: Op = Op(
    "log_softmax",
    _log_softmax,
    lambda grad, out, dim: grad - exp(out) * total(grad, dims=(dim,), keepdim=True),
    floating=True,
    generated=True,
    batch=lambda _, x, dim: log_softmax(x, dim=dim + 1),
    facts=_FACTS,
)
