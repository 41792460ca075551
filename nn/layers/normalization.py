"""Layers that standardise their input, then scale and shift it by learned amounts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import autograd as ag
import nn.functional as F
from autograd import Tensor
from autograd.ops.normalization import count_batch
from nn import init
from nn.module import Module
from nn.parameter import blank, float_dtype


class _Affine(Module):
    def __init__(self, shape: Any, weight: bool, bias: bool, device: Any, dtype: Any) -> None:
        super().__init__()
        self.register_parameter("weight", blank(shape, device, dtype) if weight else None)
        self.register_parameter("bias", blank(shape, device, dtype) if weight and bias else None)

    def reset_parameters(self) -> None:
        """Go back to a scale of 1 and a shift of 0."""
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)


class _RunningNorm(_Affine):
    """Normalises each channel, and can keep running statistics to use in evaluation."""

    _version = 2
    __input_ranks__: tuple[int, ...] = ()  # empty for any
    __shown__ = ("num_features", "eps", "momentum", "affine", "track_running_stats")

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, affine, bias, device, dtype)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        dtype = float_dtype(device, dtype)
        statistics = {
            "running_mean": ag.zeros(num_features, dtype=dtype),
            "running_var": ag.ones(num_features, dtype=dtype),
            "num_batches_tracked": ag.zeros((), dtype=ag.int64),
        }
        for name, start in statistics.items():
            self.register_buffer(name, start if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.running_mean is not None:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        """Go back to a scale of 1, a shift of 0 and no statistics."""
        self.reset_running_stats()
        super().reset_parameters()

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        *rest: Any,
        **named: Any,
    ) -> None:
        # Many published weights date from before batch norm counted its batches.
        if self.num_batches_tracked is not None and local_metadata.get("version", 1) < 2:
            state_dict.setdefault(prefix + "num_batches_tracked", self.num_batches_tracked)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *rest, **named)

    def _check_input_dim(self, input: Tensor) -> None:
        if self.__input_ranks__ and input.ndim not in self.__input_ranks__:
            ranks = " or ".join(map(str, self.__input_ranks__))
            raise ValueError(
                f"{type(self).__name__} takes {ranks} dimensions, not the shape {tuple(input.shape)}"
            )


class BatchNormNd(_RunningNorm):
    """The base of batch norms. With `momentum=None` the running statistics are plain averages."""

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, var = self.running_mean, self.running_var
        if not self.training:
            return self.__normalize__(input, mean, var, mean is None, 0.0)
        if not self.track_running_stats or mean is None:
            return self.__normalize__(input, None, None, True, 0.0)
        momentum = 1 / (self.num_batches_tracked.double() + 1) if self.momentum is None else self.momentum
        output = self.__normalize__(input, mean, var, True, momentum)
        count_batch.apply(self.num_batches_tracked)  # last, so that a refused batch is not counted
        return output

    def __normalize__(
        self,
        input: Tensor,
        mean: Tensor | None,
        var: Tensor | None,
        use_batch_statistics: bool,
        momentum: float,
    ) -> Tensor:
        """Normalise by the running statistics, or by the batch's, which then update the running ones."""
        return F.batch_norm(
            input, mean, var, self.weight, self.bias, use_batch_statistics, momentum, self.eps
        )


class BatchNorm1d(BatchNormNd):
    """Batch norm (Ioffe and Szegedy 2015) of (batch, channels) or (batch, channels, length)."""

    __input_ranks__ = (2, 3)


class BatchNorm2d(BatchNormNd):
    """Batch norm of (batch, channels, height, width)."""

    __input_ranks__ = (4,)


class BatchNorm3d(BatchNormNd):
    """Batch norm of (batch, channels, depth, height, width)."""

    __input_ranks__ = (5,)


class _InstanceNorm(_RunningNorm):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        if input.ndim == self._get_no_batch_dim():
            return self._handle_no_batch_input(input)
        return self._apply_instance_norm(input)

    def _get_no_batch_dim(self) -> int:
        return self.__input_ranks__[0]

    def _handle_no_batch_input(self, input: Tensor) -> Tensor:
        return self._apply_instance_norm(input[None])[0]

    def _apply_instance_norm(self, input: Tensor) -> Tensor:
        use_own_statistics = self.training or not self.track_running_stats
        state = self.running_mean, self.running_var, self.weight, self.bias
        return F.instance_norm(input, *state, use_own_statistics, self.momentum or 0.0, self.eps)


class InstanceNorm1d(_InstanceNorm):
    """Normalises each channel of each signal by itself."""

    __input_ranks__ = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Normalises each channel of each image by itself."""

    __input_ranks__ = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Normalises each channel of each volume by itself."""

    __input_ranks__ = (4, 5)


def _as_shape(shape: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(shape) if isinstance(shape, Sequence) else (shape,)


class LayerNorm(_Affine):
    """Normalises over the last dimensions, whose sizes are `normalized_shape` (Ba et al. 2016)."""

    __shown__ = ("normalized_shape", "eps", "elementwise_affine")

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape = _as_shape(normalized_shape)
        super().__init__(self.normalized_shape, elementwise_affine, bias, device, dtype)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """Divides by the root mean square over the last dimensions, and scales."""

    __shown__ = LayerNorm.__shown__

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.normalized_shape, self.eps = _as_shape(normalized_shape), eps
        self.elementwise_affine = elementwise_affine
        weight = blank(self.normalized_shape, device, dtype) if elementwise_affine else None
        self.register_parameter("weight", weight)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Go back to a scale of 1."""
        if self.weight is not None:
            init.ones_(self.weight)

    def forward(self, input: Tensor) -> Tensor:
        return F.rms_norm(input, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Affine):
    """Normalises each example over each of `num_groups` groups of channels (Wu and He 2018)."""

    __shown__ = ("num_groups", "num_channels", "eps", "affine")

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"GroupNorm: {num_channels} channels do not divide into {num_groups} groups")
        super().__init__(num_channels, affine, bias, device, dtype)
        self.num_groups, self.num_channels, self.eps, self.affine = num_groups, num_channels, eps, affine
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class LocalResponseNorm(Module):
    """AlexNet's normalisation of each value by those of `size` neighbouring channels."""

    __shown__ = ("size", "alpha", "beta", "k")

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(input, self.size, self.alpha, self.beta, self.k)


class CosineSimilarity(Module):
    """The cosine of the angle between two tensors along `dim`."""

    __shown__ = ("dim", "eps")

    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        super().__init__()
        self.dim, self.eps = dim, eps

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.cosine_similarity(x1, x2, self.dim, self.eps)


class PairwiseDistance(Module):
    """The `p`-norm of the difference of two tensors, along the last dimension."""

    def __init__(self, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> None:
        super().__init__()
        self.norm, self.eps, self.keepdim = p, eps, keepdim

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.pairwise_distance(x1, x2, self.norm, self.eps, self.keepdim)
