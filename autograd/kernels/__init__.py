"""Compiled kernels: arrays in, arrays out. They know nothing of tensors or gradients.

Importing this package does not load numba. Each kernel's module loads when the kernel is first named.
"""

# ruff: noqa: F401
import importlib
from typing import TYPE_CHECKING, Any

from autograd.kernels.runtime.buffers import release_memory
from autograd.kernels.runtime.events import on_compile
from autograd.kernels.runtime.interrupts import deferring_interrupts
from autograd.kernels.runtime.threads import get_num_threads, set_num_threads

if TYPE_CHECKING:
    from autograd.kernels.choosing import where
    from autograd.kernels.conv.dispatch import conv2d, conv2d_input_grad, conv2d_weight_grad
    from autograd.kernels.copies import concatenate, copy
    from autograd.kernels.dropout import dropout_mask
    from autograd.kernels.gemm.products import matmul
    from autograd.kernels.images.pooling import max_pool2d, max_pool2d_grad
    from autograd.kernels.images.resampling import (
        adaptive_avg_pool2d,
        adaptive_avg_pool2d_grad,
        avg_pool2d,
        avg_pool2d_grad,
        upsample2d,
        upsample2d_grad,
    )
    from autograd.kernels.lines import argtopk, cumprod, cumprod_grad, cumsum, gather, prod_grad, scatter_add
    from autograd.kernels.normalization import (
        batch_norm,
        batch_norm_grad,
        batch_norm_stats,
        layer_norm,
        layer_norm_grad,
        move_towards,
    )
    from autograd.kernels.pointwise import elementwise
    from autograd.kernels.probabilities import (
        cross_entropy,
        cross_entropy_grad,
        log_softmax,
        log_softmax_grad,
        softmax,
        softmax_grad,
    )
    from autograd.kernels.recurrence import recur, recur_grad
    from autograd.kernels.rows import add_rows
    from autograd.kernels.sums import sum_over

# Where NumPy can do the job, an array with fewer elements than this is not worth a kernel.
SMALL = 1 << 14

_KERNELS = {
    "choosing": "where",
    "conv.dispatch": "conv2d conv2d_input_grad conv2d_weight_grad",
    "copies": "concatenate copy",
    "dropout": "dropout_mask",
    "lines": "argtopk cumprod cumprod_grad cumsum gather prod_grad scatter_add",
    "normalization": "batch_norm batch_norm_grad batch_norm_stats layer_norm layer_norm_grad move_towards",
    "pointwise": "elementwise",
    "images.pooling": "max_pool2d max_pool2d_grad",
    "probabilities": "cross_entropy cross_entropy_grad log_softmax log_softmax_grad softmax softmax_grad",
    "gemm.products": "matmul",
    "recurrence": "recur recur_grad",
    "images.resampling": "adaptive_avg_pool2d adaptive_avg_pool2d_grad avg_pool2d avg_pool2d_grad"
    " upsample2d upsample2d_grad",
    "rows": "add_rows",
    "sums": "sum_over",
}


def __getattr__(name: str) -> Any:
    for module, names in _KERNELS.items():
        if name in names.split():
            with deferring_interrupts():
                globals()[name] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
