"""The op records, one file for each family. Arrays give arrays, so derivative rules call these.

The public functions, which check arguments and always give tensors, are in `autograd.functions`.
"""

# ruff: noqa: F401, F403
from autograd.core.indexing import put, scatter, select, take
from autograd.core.primitives import add, cast, cat, clone, expand, mul, permute, reshape, stack, total, where
from autograd.ops import complex_forms
from autograd.ops.arithmetic import *
from autograd.ops.distances import cdist
from autograd.ops.layout import contiguous, diagonal
from autograd.ops.linalg import cholesky, det, inv, slogdet, solve
from autograd.ops.logic import *
from autograd.ops.products import cross, linear, matmul, outer, vecdot, weighted_sum
from autograd.ops.ranking import kthvalue, median, median_along, searchsorted, sort, topk
from autograd.ops.reductions import (
    all,
    amax,
    amin,
    any,
    argmax,
    argmin,
    logsumexp,
    max_along,
    mean,
    min_along,
    nanmean,
    nansum,
    norm,
    std,
    var,
)
from autograd.ops.scans import cumprod, cumsum, prod
from autograd.ops.transcendental import *
