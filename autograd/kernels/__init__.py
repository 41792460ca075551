"""Compiled kernels: arrays in, arrays out. They know nothing of tensors or gradients.

Importing this package does not load numba. Each kernel's module loads when the kernel is first named.
"""

# ruff: noqa: F401
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from autograd.kernels.runtime.buffers import release_memory
from autograd.kernels.runtime.events import on_compile
from autograd.kernels.runtime.interrupts import deferring_interrupts
from autograd.kernels.runtime.threads import get_num_threads, set_num_threads

if TYPE_CHECKING:
    from autograd.kernels.conv.dispatch import conv2d, conv2d_input_grad, conv2d_weight_grad, gain_over_direct
    from autograd.kernels.copies import copy
    from autograd.kernels.gemm.products import matmul, plan_product
    from autograd.kernels.images.plans import plan_blend, plan_largest, plan_to_winners
    from autograd.kernels.images.ranks import plan_conv, plan_input_grad, plan_weight_grad
    from autograd.kernels.layers.formulas import steady_conv, steady_product
    from autograd.kernels.linalg.crossing import plan_cross
    from autograd.kernels.linalg.distances import plan_distances, plan_distances_grad
    from autograd.kernels.linalg.plans import (
        plan_cholesky,
        plan_cholesky_grad,
        plan_cofactors,
        plan_det,
        plan_slogdet,
        plan_solve,
        plan_solve_transposed,
    )
    from autograd.kernels.recurrence import panels, scan, times_panels

_KERNELS = {
    "attention.plans": "plan_attention plan_attention_grad",
    "conv.dispatch": "conv2d conv2d_input_grad conv2d_weight_grad gain_over_direct",
    "copies": "copy",
    "images.plans": "plan_blend plan_largest plan_to_winners",
    "images.ranks": "plan_conv plan_input_grad plan_weight_grad",
    "images.sampling": "plan_grid_sample plan_grid_sample_grad",
    "alignments": "plan_alignments",
    "indexing.bags": "plan_bag_dots plan_bag_spread plan_bag_sums plan_bag_winners",
    "indexing.moves": "plan_drain plan_put plan_take",
    "indexing.records": "plan_records plan_records_grad",
    "indexing.scans": "plan_carried plan_cumprod plan_cumprod_grad plan_cumsum",
    "indexing.sorting": "plan_ranks",
    "indexing.unpooling": "plan_unpool",
    "indexing.sums": "plan_add plan_scatter",
    "gemm.products": "matmul plan_product",
    "layers.formulas": "steady_conv steady_product",
    "linalg.crossing": "plan_cross",
    "linalg.distances": "plan_distances plan_distances_grad",
    "linalg.pivoting": "plan_swap_rows",
    "linalg.plans": "plan_cholesky plan_cholesky_grad plan_cofactors plan_det plan_slogdet plan_solve"
    " plan_lu plan_solve_transposed plan_solve_triangular",
    "sparse": "plan_sampled_product plan_sparse_product",
    "regions": "plan_roi_align plan_roi_pool plan_roi_spread plan_roi_unpool plan_survivors",
    "recurrence": "panels scan times_panels",
}


def __getattr__(name: str) -> Any:
    for module, names in _KERNELS.items():
        if name in names.split():
            with deferring_interrupts():
                globals()[name] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def planner(name: str) -> Callable[..., Any]:
    """The planner of that name, whose module loads when the first plan is made."""
    return lambda *operands, **settings: __getattr__(name)(*operands, **settings)
