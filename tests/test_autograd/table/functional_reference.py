"""`nn.functional` in plain NumPy, element by element where that is closest to the definition."""

import itertools
import math

import numpy as np


def each(value, rank):
    return np.broadcast_to(value, rank)


def batched(function):
    """Let a reference of `rank` spatial dimensions take an input without a batch dimension too."""

    def of_rank(rank):
        def call(x, *args, **options):
            if x.ndim == rank + 2:
                return function(rank, x, *args, **options)
            result = function(rank, x[None], *args, **options)
            return tuple(part[0] for part in result) if isinstance(result, tuple) else result[0]

        return call

    return of_rank


def per_channel(values, x):
    return np.reshape(values, (-1, *[1] * (x.ndim - 2)))


def scale_and_shift(x, weight, bias):
    x = x if weight is None else x * per_channel(weight, x)
    return x if bias is None else x + per_channel(bias, x)


def contacts(sizes, counts, kernel, stride, before, dilation):
    """Every (output place, kernel tap, input place) where the tap falls inside the input."""
    for place, tap in itertools.product(np.ndindex(*counts), np.ndindex(*kernel)):
        seen = np.multiply(place, stride) + np.multiply(tap, dilation) - before
        if (seen >= 0).all() and (seen < sizes).all():
            yield place, tap, tuple(seen)


def dense_filters(weight, groups):
    """Grouped filters as ordinary ones, which are zero between groups."""
    outputs, inputs = len(weight) // groups, weight.shape[1]
    dense = np.zeros((len(weight), inputs * groups, *weight.shape[2:]), weight.dtype)
    for output, filters in enumerate(weight):
        dense[output, output // outputs * inputs :][:inputs] = filters
    return dense


@batched
def conv(rank, x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    sizes, kernel, stride = np.array(x.shape[2:]), weight.shape[2:], each(stride, rank)
    span = (np.array(kernel) - 1) * dilation + 1
    if padding == "same":
        added = np.maximum((-(-sizes // stride) - 1) * stride + span - sizes, 0)
    else:
        added = 2 * each(0 if padding == "valid" else padding, rank)
    counts, filters = (sizes + added - span) // stride + 1, dense_filters(weight, groups)
    out = np.zeros((len(x), len(weight), *counts), x.dtype)
    for place, tap, seen in contacts(sizes, counts, kernel, stride, added // 2, dilation):
        out[..., *place] += x[..., *seen] @ filters[..., *tap].T
    return scale_and_shift(out, None, bias)


@batched
def conv_transpose(rank, x, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1):
    counts, kernel, filters = np.array(x.shape[2:]), np.array(weight.shape[2:]), dense_filters(weight, groups)
    sizes = (counts - 1) * stride - 2 * each(padding, rank) + (kernel - 1) * dilation + output_padding + 1
    out = np.zeros((len(x), filters.shape[1], *sizes), x.dtype)
    for place, tap, seen in contacts(sizes, counts, kernel, stride, padding, dilation):
        out[..., *seen] += x[..., *place] @ filters[..., *tap]
    return scale_and_shift(out, None, bias)


def sliding_windows(size, kernel, stride, padding, dilation, ceil_mode):
    """Each window's places along one axis, those in the padding included."""
    room = (size + 2 * padding - (kernel - 1) * dilation - 1) / stride
    starts = [i * stride - padding for i in range((math.ceil if ceil_mode else math.floor)(room) + 1)]
    return [range(s, min(s + kernel * dilation, size + padding), dilation) for s in starts if s < size]


def fixed_windows(x, kernel, stride, padding, dilation, ceil_mode):
    settings = [each(value, x.ndim - 2) for value in (kernel, stride or kernel, padding, dilation)]
    return [sliding_windows(*axis, ceil_mode) for axis in zip(x.shape[2:], *settings, strict=True)]


def adaptive_windows(x, output_size):
    counts = zip(x.shape[2:], each(output_size, x.ndim - 2), strict=True)
    return [
        [range(i * size // (n or size), math.ceil((i + 1) * size / (n or size))) for i in range(n or size)]
        for size, n in counts
    ]


def window_contents(x, windows):
    """For each output place: the flat input places in its window, and the window's size with padding."""
    for place in np.ndindex(*map(len, windows)):
        ranges = [axis[i] for axis, i in zip(windows, place, strict=True)]
        inside = [[i for i in r if 0 <= i < size] for r, size in zip(ranges, x.shape[2:], strict=True)]
        yield place, np.ravel_multi_index(np.ix_(*inside), x.shape[2:]).ravel(), math.prod(map(len, ranges))


def flat_channels(x):
    return x.reshape(*x.shape[:2], math.prod(x.shape[2:]))


def maxima(x, windows, return_indices):
    out = np.zeros((*x.shape[:2], *map(len, windows)), x.dtype)
    indices = np.zeros(out.shape, np.int64)
    for place, inside, _ in window_contents(x, windows):
        values = flat_channels(x)[..., inside]
        out[..., *place], indices[..., *place] = values.max(-1), inside[values.argmax(-1)]
    return (out, indices) if return_indices else out


def means(x, windows, count_include_pad=True, divisor=None):
    out = np.zeros((*x.shape[:2], *map(len, windows)), x.dtype)
    for place, inside, padded in window_contents(x, windows):
        count = divisor or (padded if count_include_pad else len(inside))
        out[..., *place] = flat_channels(x)[..., inside].sum(-1) / count
    return out


@batched
def max_pool(rank, x, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, return_indices=False):
    return maxima(x, fixed_windows(x, kernel_size, stride, padding, dilation, ceil_mode), return_indices)


@batched
def avg_pool(
    rank,
    x,
    kernel_size,
    stride=None,
    padding=0,
    ceil_mode=False,
    count_include_pad=True,
    divisor_override=None,
):
    windows = fixed_windows(x, kernel_size, stride, padding, 1, ceil_mode)
    return means(x, windows, count_include_pad, divisor_override)


@batched
def adaptive_max_pool(rank, x, output_size, return_indices=False):
    return maxima(x, adaptive_windows(x, output_size), return_indices)


@batched
def adaptive_avg_pool(rank, x, output_size):
    return means(x, adaptive_windows(x, output_size))


def pad(x, widths, mode="constant", value=0):
    pairs = [(0, 0)] * (x.ndim - len(widths) // 2) + list(np.reshape(widths, (-1, 2))[::-1])
    if mode == "constant":
        out = np.pad(x, np.maximum(pairs, 0), constant_values=value)
    else:
        out = np.pad(x, np.maximum(pairs, 0), {"replicate": "edge", "circular": "wrap"}.get(mode, mode))
    return out[*[slice(max(-before, 0), after if after < 0 else None) for before, after in pairs]]


def interpolate(
    x, size=None, scale_factor=None, mode="nearest", align_corners=False, recompute_scale_factor=False
):
    old = np.array(x.shape[2:])
    new = each(size or (old * scale_factor).astype(int), len(old))
    if mode == "area":
        return means(x, adaptive_windows(x, new))
    scales = new / old if size or recompute_scale_factor else each(scale_factor, len(old))
    for axis, (n, m, scale) in enumerate(zip(old, new, scales, strict=True), 2):
        if "nearest" in mode:
            x = x.take(((np.arange(m) + 0.5 * ("exact" in mode)) / scale).astype(int), axis)
        else:
            places = np.linspace(0, n - 1, m) if align_corners else (np.arange(m) + 0.5) / scale - 0.5
            hats = np.array([np.interp(places, np.arange(n), unit) for unit in np.eye(n)], x.dtype)
            x = np.moveaxis(np.moveaxis(x, axis, -1) @ hats, -1, axis)
    return x


def unit_filters(channels, kernel_size, dtype):
    """One filter for each place in a patch, which copies that place."""
    kernel = each(kernel_size, 2)
    return np.eye(channels * kernel.prod(), dtype=dtype).reshape(-1, channels, *kernel)


def unfold(x, kernel_size, **geometry):
    out = conv(2)(x, unit_filters(x.shape[-3], kernel_size, x.dtype), **geometry)
    return out.reshape(*out.shape[:-2], math.prod(out.shape[-2:]))


def fold(x, output_size, kernel_size, **geometry):
    shape = x.shape[-2] // each(kernel_size, 2).prod(), *each(output_size, 2)
    pixels = np.eye(math.prod(shape), dtype=x.dtype).reshape(-1, *shape)
    out = np.tensordot(x, unfold(pixels, kernel_size, **geometry), ([-2, -1], [1, 2]))
    return out.reshape(*x.shape[:-2], *shape)


def pixel_shuffle(x, r):
    out = np.zeros((*x.shape[:-3], x.shape[-3] // r**2, x.shape[-2] * r, x.shape[-1] * r), x.dtype)
    for i, j in np.ndindex(r, r):
        out[..., i::r, j::r] = x[..., i * r + j :: r * r, :, :]
    return out


def pixel_unshuffle(x, r):
    phases = [x[..., c, i::r, j::r] for c, i, j in np.ndindex(x.shape[-3], r, r)]
    return np.stack(phases, -3)


def mean(x, axes=None):
    """`np.mean`, without its warning about an empty array."""
    count = x.size if axes is None else math.prod(x.shape[axis] for axis in axes)
    return x.sum(axes, keepdims=axes is not None) / count


def standardize(x, axes, eps):
    centred = x - mean(x, tuple(axes))
    return centred / np.sqrt(mean(centred**2, tuple(axes)) + eps)


def batch_norm(x, running_mean, running_var, weight=None, bias=None, training=False, eps=1e-5):
    if training:
        return scale_and_shift(standardize(x, [0, *range(2, x.ndim)], eps), weight, bias)
    normal = (x - per_channel(running_mean, x)) / np.sqrt(per_channel(running_var, x) + eps)
    return scale_and_shift(normal, weight, bias)


def instance_norm(
    x, running_mean=None, running_var=None, weight=None, bias=None, use_input_stats=True, eps=1e-5
):
    if use_input_stats:
        return scale_and_shift(standardize(x, range(2, x.ndim), eps), weight, bias)
    return batch_norm(x, running_mean, running_var, weight, bias, eps=eps)


def group_norm(x, num_groups, weight=None, bias=None, eps=1e-5):
    groups = [standardize(group, range(1, x.ndim), eps) for group in np.split(x, num_groups, 1)]
    return scale_and_shift(np.concatenate(groups, 1), weight, bias)


def layer_norm(x, shape, weight=1, bias=0, eps=1e-5):
    return standardize(x, range(-len(shape), 0), eps) * weight + bias


def rms_norm(x, shape, weight=1, eps=None):
    return x / np.sqrt(mean(x * x, tuple(range(-len(shape), 0))) + (eps or np.finfo(x.dtype).eps)) * weight


def normalize(x, p=2, dim=1, eps=1e-12):
    return x / np.maximum(np.linalg.vector_norm(x, ord=p, axis=dim, keepdims=True), eps)


def cosine_similarity(a, b, dim=1, eps=1e-8):
    a, b = np.broadcast_arrays(a, b)
    return (normalize(a, 2, dim, eps) * normalize(b, 2, dim, eps)).sum(dim)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softplus(x, beta=1, threshold=20):
    return np.where(beta * x > threshold, x, np.log1p(np.exp(beta * x)) / beta)


def elu(x, alpha=1):
    return np.where(x > 0, x, alpha * np.expm1(x))


def gelu(x, approximate="none"):
    if approximate == "tanh":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + np.vectorize(math.erf, [x.dtype])(x / math.sqrt(2)))


def glu(x, dim=-1):
    values, gates = np.split(x, 2, dim)
    return values * sigmoid(gates)


def softmax(x, dim):
    return np.exp(x) / np.exp(x).sum(dim if x.ndim else None, keepdims=True)


def attention(q, k, v, attn_mask=None, is_causal=False, scale=None, enable_gqa=False):
    if enable_gqa:
        k, v = (np.repeat(x, q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    scores = q @ k.mT * (scale or q.shape[-1] ** -0.5)
    mask = np.tri(*scores.shape[-2:], dtype=bool) if is_causal else attn_mask
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    return softmax(scores, -1) @ v


def reduced(terms, weighted_mean=False):
    """A loss, from the function that gives its terms."""

    def loss(x, y, weight=None, reduction="mean", **options):
        losses = terms(x, y, **options) * (1 if weight is None else weight)
        if reduction == "mean":
            return losses.sum() / weight.sum() if weighted_mean and weight is not None else mean(losses)
        return losses if reduction == "none" else losses.sum() / (len(x) if reduction == "batchmean" else 1)

    return loss


def huber(x, y, delta=1):
    return np.where(abs(x - y) < delta, (x - y) ** 2 / 2, delta * (abs(x - y) - delta / 2))


def binary_cross_entropy(p, y, pos_weight=1):
    return -pos_weight * y * np.log(p) - (1 - y) * np.log(1 - p)


def kl_div(x, y, log_target=False):
    return np.exp(y) * (y - x) if log_target else y * (np.log(y) - x)


def nll_loss(log_p, target, weight=None, ignore_index=-100, reduction="mean", label_smoothing=0):
    """The target's classes become probabilities, so one formula serves for both."""
    axis, soft = min(log_p.ndim - 1, 1), target.dtype.kind == "f"
    log_p = np.moveaxis(log_p, axis, -1)
    count = log_p.shape[-1]
    weight = np.ones(count, log_p.dtype) if weight is None else weight
    counted = True if soft else target != ignore_index
    p = np.moveaxis(target, axis, -1) if soft else (target[..., None] == np.arange(count)).astype(log_p.dtype)
    losses = -(weight * (p * (1 - label_smoothing) + label_smoothing / count) * log_p).sum(-1) * counted
    if reduction == "mean":
        return mean(losses) if soft else losses.sum() / (p @ weight * counted).sum()
    return losses if reduction == "none" else losses.sum()


def cross_entropy(x, *args, **options):
    return nll_loss(np.log(softmax(x, min(x.ndim - 1, 1))), *args, **options)
