"""Batch norm over the global batch: the ranks pool their statistics, and the sums in its gradient."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd import Tensor
from autograd.core import Fused, Op, array_of, as_tensor, wrap
from autograd.core.dispatch import contributions
from autograd.core.facts import Facts, Role
from autograd.core.primitives import add
from autograd.kernels.runtime.taping import refuse
from autograd.ops.normalization import Grouping, batch_norm_with
from autograd.ops.reductions import moments
from nn.functional.normalization import track_statistics
from nn.layers.normalization import BatchNormNd
from nn.parallel.collectives import all_sum, rank, world_size

_moments = Op("moments", lambda x, *, dims: moments(x, dims), outputs=("mean", "var"), generated=True)


def _pooled_statistics(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Each channel's mean and biased variance over all ranks, and the number of values behind them."""
    table = np.zeros((3, world_size(), x.shape[1]))
    if x.size:
        table[:2, rank()] = [y.ravel() for y in _moments(x, dims=Grouping.of_batch(x.shape).dims)]
        table[2, rank()] = x.size // x.shape[1]
    means, variances, counts = all_sum(table)
    count = counts.sum(0)
    mean = (counts * means).sum(0) / count
    return mean, (counts * (variances + (means - mean) ** 2)).sum(0) / count, int(count[0])


def _definition(x: Any, weight: Any, bias: Any, *, mean: Any, var: Any, count: int, eps: float) -> Any:
    axes, per_channel = (0, *range(2, x.ndim)), (-1,) + (1,) * (x.ndim - 2)
    centred = x - all_sum(x.sum(axes, keepdim=True)) / count
    out = centred / (all_sum((centred * centred).sum(axes, keepdim=True)) / count + eps).sqrt()
    out = out if weight is None else out * weight.reshape(per_channel)
    return out if bias is None else out + bias.reshape(per_channel)


def _forward(x: Any, weight: Any, bias: Any, *, mean: Any, var: Any, count: int, eps: float) -> Any:
    return batch_norm_with(x, mean, var, weight, bias, eps=eps)


def _backward(
    grad: Any, wanted: list[bool], x: Any, weight: Any, mean: Any, var: Any, count: int, eps: float
) -> Any:
    saved = {"x": x, "centre": mean, "var": var, "weight": weight, "bias": None, "eps": eps}
    direct, _, _, weight_grad, bias_grad = contributions(
        batch_norm_with, grad, saved, [x, None, None, x, x], False
    )
    # What flows through the statistics is an affine function of the normalised input: a batch norm again.
    scale = (1 if weight is None else weight) / np.sqrt(var + eps) / count
    slope, shift = (scale * all_sum(np.array([weight_grad, bias_grad], np.float64))).astype(x.dtype)
    return add(direct, batch_norm_with(x, mean, var, -slope, -shift, eps=eps)), weight_grad, bias_grad


_sync_batch_norm = Fused(
    "sync_batch_norm",
    _definition,
    _backward,
    _forward,
    floating=True,
    facts=Facts(role=Role.NORMALIZES, unit_axis=1),
)


class SyncBatchNorm(BatchNormNd):
    """Batch norm whose training statistics are those of all ranks' examples together.

    In training every rank must call it, even with no examples. In evaluation it is a plain batch norm.
    """

    @classmethod
    def convert_sync_batchnorm(cls, module: Any) -> Any:
        """Turn each batch norm in `module` into this class, in place, and return `module`."""
        for layer in module.modules():
            if isinstance(layer, BatchNormNd) and not isinstance(layer, cls):
                if type(layer).forward is not BatchNormNd.forward:
                    raise TypeError(
                        f"{type(layer).__name__} has its own forward: derive it from SyncBatchNorm"
                    )
                layer.__class__ = cls
        return module

    def __normalize__(
        self,
        input: Tensor,
        mean: Tensor | None,
        var: Tensor | None,
        use_batch_statistics: bool,
        momentum: float,
    ) -> Tensor:
        if not self.training or world_size() == 1:
            return super().__normalize__(input, mean, var, use_batch_statistics, momentum)
        if input.ndim < 2 or input.shape[1] != self.num_features:
            raise ValueError(
                f"SyncBatchNorm of {self.num_features} channels cannot take shape {tuple(input.shape)}"
            )
        refuse("SyncBatchNorm talks to other ranks", "use BatchNorm, whose statistics are each rank's own")
        with np.errstate(all="ignore"):
            batch_mean, batch_var, count = _pooled_statistics(array_of(as_tensor(input)))
            if count < 2:
                raise ValueError(
                    f"SyncBatchNorm needs two values a channel to train, and all ranks have {count}"
                )
        track_statistics(mean, var, wrap(batch_mean), wrap(batch_var), momentum, count)
        statistics = {"mean": batch_mean, "var": batch_var, "count": count}
        return _sync_batch_norm.apply(input, self.weight, self.bias, **statistics, eps=self.eps)
