"""Activations. The elementwise ones also take a `Value`, and then give one."""

from __future__ import annotations

from typing import Any

import autograd as ag
from autograd import Tensor
from autograd.core import as_tensor
from autograd.core.views.strides import in_c_order
from autograd.ops import activations as ops
from autograd.ops import shrinkages
from autograd.ops.normalization import per_channel
from nn.functional.arguments import check_choice, explained, run, shaped


def relu(input: Any, inplace: bool = False) -> Tensor:
    """`max(input, 0)`."""
    return run(ag.relu, input, inplace)


def relu_(input: Any) -> Tensor:
    """`relu`, in place."""
    return run(ag.relu, input, True)


def sigmoid(input: Any) -> Tensor:
    """`1 / (1 + exp(-input))`."""
    return ag.sigmoid(input)


def tanh(input: Any) -> Tensor:
    """The hyperbolic tangent."""
    return ag.tanh(input)


def step(input: Any) -> Tensor:
    """The perceptron's threshold: 1 where `input > 0`, and 0 elsewhere. Its gradient is 0."""
    return ops.step.apply(input)


def leaky_relu(input: Any, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`input` where it is positive, and `negative_slope * input` elsewhere."""
    return run(ops.leaky_relu.apply, input, inplace, slope=float(negative_slope))


@explained
def prelu(input: Any, weight: Any) -> Tensor:
    """`leaky_relu` with slopes that can be learnt: one, or one for each channel of (N, C, ...)."""
    x, slope = as_tensor(input), as_tensor(weight)
    if slope.numel() == 1:
        return ops.prelu.apply(x, slope.reshape(()) if slope.ndim else slope)
    slope = shaped("weight", slope, x.shape[1:2] or (1,))
    return ops.prelu.apply(x, slope if x.ndim == 2 else per_channel(slope, x))


def elu(input: Any, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`input` where it is positive, and `alpha * (exp(input) - 1)` elsewhere."""
    return run(ops.elu.apply, input, inplace, alpha=float(alpha))


@explained
def celu(input: Any, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`input` where it is positive, and `alpha * (exp(input / alpha) - 1)` elsewhere."""
    if alpha == 0:
        raise ValueError("alpha must not be 0")
    return run(shrinkages.celu.apply, input, inplace, alpha=float(alpha))


def selu(input: Any, inplace: bool = False) -> Tensor:
    """`elu`, scaled so that it keeps a mean of 0 and a variance of 1 (Klambauer et al., 2017)."""
    return run(ops.selu.apply, input, inplace)


@explained
def hardtanh(input: Any, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """`input`, clamped to a range. The gradient is 0 at its ends and beyond."""
    if min_val > max_val:
        raise ValueError(f"min_val {min_val} is greater than max_val {max_val}")
    low, high = (int(end) if float(end).is_integer() else float(end) for end in (min_val, max_val))
    return run(ops.hardtanh.apply, input, inplace, low=low, high=high)  # whole numbers keep integers integers


def relu6(input: Any, inplace: bool = False) -> Tensor:
    """`input`, clamped to the range from 0 to 6."""
    return run(ops.relu6.apply, input, inplace)


def hardsigmoid(input: Any, inplace: bool = False) -> Tensor:
    """`relu6(input + 3) / 6`."""
    return run(ops.hardsigmoid.apply, input, inplace)


def hardswish(input: Any, inplace: bool = False) -> Tensor:
    """`input * hardsigmoid(input)`."""
    return run(ops.hardswish.apply, input, inplace)


@explained
def gelu(input: Any, approximate: str = "none") -> Tensor:
    """`input` times the normal distribution function of it, exactly or by the "tanh" approximation."""
    check_choice("approximate", approximate, ("none", "tanh"))
    return (ops.gelu if approximate == "none" else ops.gelu_tanh).apply(input)


def silu(input: Any, inplace: bool = False) -> Tensor:
    """`input * sigmoid(input)`, also known as swish."""
    return run(ops.silu.apply, input, inplace)


def mish(input: Any, inplace: bool = False) -> Tensor:
    """`input * tanh(softplus(input))`."""
    return run(ops.mish.apply, input, inplace)


def softplus(input: Any, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * input)) / beta`, or `input` itself where `beta * input > threshold`."""
    return ops.softplus.apply(input, beta=float(beta), threshold=float(threshold))


def hardshrink(input: Any, lambd: float = 0.5) -> Tensor:
    """0 within `lambd` of 0, and `input` elsewhere."""
    return shrinkages.hardshrink.apply(input, width=float(lambd))


@explained
def softshrink(input: Any, lambd: float = 0.5) -> Tensor:
    """`input`, moved towards 0 by `lambd`, but not past it."""
    if not lambd >= 0:
        raise ValueError(f"lambd must not be negative, and is {lambd}")
    return shrinkages.softshrink.apply(input, width=float(lambd))


def tanhshrink(input: Any) -> Tensor:
    """`input - tanh(input)`, accurate near 0."""
    return shrinkages.tanhshrink.apply(input)


def threshold(input: Any, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`value` up to `threshold`, and `input` above it."""
    return run(shrinkages.threshold.apply, input, inplace, limit=float(threshold), value=float(value))


def softsign(input: Any) -> Tensor:
    """`input / (1 + abs(input))`."""
    return ops.softsign.apply(input)


def logsigmoid(input: Any) -> Tensor:
    """`log(sigmoid(input))`, which stays finite where `sigmoid` underflows."""
    return in_c_order(ops.logsigmoid.apply(input))


@explained
def glu(input: Any, dim: int = -1) -> Tensor:
    """The first half along `dim`, times the sigmoid of the second half."""
    x = as_tensor(input)
    if not x.ndim or x.size(dim) % 2:
        raise ValueError(f"dimension {dim} must have an even size")
    return ops.glu.apply(x, dim=dim % x.ndim)


def _class_dim(input: Any, dim: int | None) -> int:
    """Without a `dim`, PyTorch takes that of the channels: (C,), (N, C), (C, H, W) or (N, C, H, W)."""
    if dim is not None:
        return dim
    return 0 if as_tensor(input).ndim in (0, 1, 3) else 1


def softmax(input: Any, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Tensor:
    """`exp(input)`, scaled to add up to 1 along `dim`."""
    return ag.softmax(input, _class_dim(input, dim), dtype)


def log_softmax(input: Any, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Tensor:
    """The logarithm of `softmax`, which stays finite where that underflows."""
    return ag.log_softmax(input, _class_dim(input, dim), dtype)


def gumbel_softmax(
    logits: Tensor, tau: Tensor | float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """A random point near a corner of the simplex, which is nearer the lower `tau` is (Jang et al. 2017).

    With `hard` it is the corner itself, with the soft point's gradient.
    """
    soft = ((logits - ag.empty_like(logits).exponential_().log()) / tau).softmax(dim)
    if not hard:
        return soft
    return ag.zeros_like(soft).scatter(dim, soft.argmax(dim, keepdim=True), 1.0) + (soft - soft.detach())


def softmin(input: Any, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Tensor:
    """`softmax(-input)`."""
    return softmax(-as_tensor(input), dim, dtype=dtype)
