"""The rows of the layers that sample, look up or put back, and of the rarer activations."""

import itertools

import numpy as np
import scipy.spatial

import numbagrad
from tests.test_autograd.table.growth import ALONG_EACH_AXIS, indices
from tests.test_autograd.table.row import At, S, T
from tests.test_autograd.table.rows_functional import activation, row

PADDINGS = "zeros", "border", "reflection"
WORDS, STARTS = np.array([2, 0, 2, 3, 1, 1]), np.array([0, 2, 2, 5])


def cubic(distance, a):
    d = np.abs(distance)
    near, far = (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4)
    return np.where(d <= 1, near, np.where(d < 2, far, 0))


def hat(distance):
    return np.maximum(1 - np.abs(distance), 0)


def grid_sample(x, grid, mode="bilinear", padding_mode="zeros", align_corners=False):
    """Every pixel of a padded image has a weight for every point."""
    padding = {"zeros": "constant", "border": "edge"}.get(
        padding_mode, "reflect" if align_corners else "symmetric"
    )
    out = np.pad(x, [(0, 0)] * 2 + [(9, 9)] * (x.ndim - 2), padding)[:, :, None]
    for axis, size in reversed(list(enumerate(x.shape[2:]))):
        at = grid[..., -1 - axis].reshape(len(x), np.prod(grid.shape[1:-1]), 1)
        distance = (at * (size - align_corners) + size - 1) / 2 - np.arange(-9, size + 9)
        weights = {
            "bilinear": hat(distance),
            "bicubic": cubic(distance, -0.75),
            "nearest": abs(distance) < 0.5,
        }
        out = (out * np.expand_dims(weights[mode], (1, *range(3, 3 + axis)))).sum(-1)
    return out.reshape(*x.shape[:2], *grid.shape[1:-1])


def affine_grid(theta, size, align_corners=False):
    lines = [np.linspace(-1, 1, n) * (n > 1 if align_corners else 1 - 1 / n) for n in size[2:]]
    points = np.array([[*point[::-1], 1] for point in itertools.product(*lines)])
    return (points @ theta.mT).reshape(size[0], *size[2:], len(size) - 2)


def filtered(x, size, mode, align_corners=False, antialias=False):
    for axis, (old, new) in enumerate(zip(x.shape[2:], size, strict=True), 2):
        at = np.linspace(0, old - 1, new) if align_corners else (np.arange(new) + 0.5) * old / new - 0.5
        if antialias:
            distance = (at[:, None] - np.arange(old)) / max(old / new, 1)
            weights = hat(distance) if mode == "bilinear" else cubic(distance, -0.5)
            weights /= weights.sum(1, keepdims=True)
        else:
            pixels = np.arange(-2, old + 2)
            weights = cubic(at[:, None] - pixels, -0.75) @ np.eye(old)[pixels.clip(0, old - 1)]
        x = np.moveaxis(np.moveaxis(x, axis, -1) @ weights.T, -1, axis)
    return x


def embedding_bag(
    words,
    table,
    offsets=None,
    mode="mean",
    per_sample_weights=None,
    include_last_offset=False,
    padding_idx=None,
):
    terms = table[words] * (1 if per_sample_weights is None else per_sample_weights[..., None])
    counts = words != (-1 if padding_idx is None else padding_idx % len(table))
    if offsets is not None:
        terms, counts = (
            np.split(x, offsets)[1 : -1 if include_last_offset else None] for x in (terms, counts)
        )
    rows = [
        getattr(bag[ok], mode)(0) if ok.any() else 0 * table[0] for bag, ok in zip(terms, counts, strict=True)
    ]
    return np.reshape(rows, (len(rows), table.shape[1]))


def unpooling(rank, *samples):
    def reference(x, places, kernel, output_size=None):
        sizes = output_size or [size * kernel for size in x.shape[-rank:]]
        out = np.zeros((*x.shape[:-rank], np.prod(sizes)))
        np.put_along_axis(
            out, *[y.reshape(*out.shape[:-1], np.prod(x.shape[-rank:])) for y in (places, x)], -1
        )
        return out.reshape(*x.shape[:-rank], *sizes)

    def pooled(*shape, **options):
        noise = numbagrad.tensor(
            np.random.default_rng(0).random((*shape[:-rank], *[2 * n for n in shape[-rank:]]))
        )
        places = getattr(numbagrad.nn.functional, f"max_pool{rank}d")(noise, 2, return_indices=True)[1]
        return S(T(*shape), places.numpy().copy(), 2, **options)

    ones = [1] * rank
    return row(
        f"max_unpool{rank}d",
        reference,
        pooled(2, 2, *[2] * rank),
        pooled(3, *ones, output_size=[3] * rank),
        pooled(0, 2, *ones),
        bad=[
            *[S(T(1, *ones), np.full((1, *ones), place), 2) for place in (-1, 9, 0.0)],
            S(T(1, *ones), np.zeros(5, int), 2),
            pooled(1, *ones, output_size=[4] * rank),
        ],
        timed=[lambda n, c, h: pooled(n, c, *[round(h ** (1 / rank)) + 1] * rank)],
    )


def local_response_norm(x, size, alpha=1e-4, beta=0.75, k=1.0):
    windows = [x[:, max(c - size // 2, 0) : c + (size + 1) // 2] for c in range(x.shape[1])]
    return x / (k + alpha / size * np.stack([(window**2).sum(1) for window in windows], 1)) ** beta


def conv_transpose3d(x, weight, bias=None, stride=1, padding=0):
    sizes = [(size - 1) * stride + taps for size, taps in zip(x.shape[2:], weight.shape[2:], strict=True)]
    out = np.zeros((len(x), weight.shape[1], *sizes))
    for tap in np.ndindex(weight.shape[2:]):
        seen = [slice(i, i + size * stride, stride) for i, size in zip(tap, x.shape[2:], strict=True)]
        out[..., *seen] += np.einsum("nidhw,io->nodhw", x, weight[..., *tap])
    return out[..., *[slice(padding, -padding or None)] * 3] + (
        0 if bias is None else bias[:, None, None, None]
    )


def alpha_dropout(library, x, p):
    library.manual_seed(0)
    return library.nn.functional.alpha_dropout(x, p, True)


def alpha_dropped(x, p):
    numbagrad.manual_seed(0)
    floor, kept = -1.7580993408473766, numbagrad.nn.functional.dropout(np.ones(x.shape), p).numpy() > 0
    return (np.where(kept, x, floor) - p * floor) / np.sqrt((1 - p) * (1 + p * floor**2))


def warped(mode):
    return lambda n, c, h, w: S(T(n, c, h, w), T(n, h, w, 2, low=-1.1, high=1.1), mode, align_corners=False)


def bagged(mode):
    return lambda m, n: S(indices(m, 4 * m), T(m, n), np.arange(m) * 4, mode=mode)


ROWS = [
    activation(
        "celu",
        lambda x, alpha=1: np.where(x > 0, x, alpha * np.expm1(x / alpha)),
        S(T(5), 0.25),
        corners=(1,),
        bad=[S(T(2), 0)],
    ),
    activation("hardshrink", lambda x, lambd=0.5: x * (abs(x) > lambd), S(T(9), 1), corners=(-0.5, 0.5)),
    activation(
        "softshrink",
        lambda x, lambd=0.5: x - x.clip(-lambd, lambd),
        S(T(9), 1),
        corners=(-0.5, 0.5),
        bad=[S(T(2), -1)],
    ),
    activation("tanhshrink", lambda x: x - np.tanh(x), S(T(9, low=-0.4, high=0.4))),
    row(
        "threshold",
        lambda x, threshold, value: np.where(x > threshold, x, value),
        *[S(x, 0.5, 3) for x in (T(3, 4), T(), T(0), At([0.5]), WORDS)],
        elementwise=True,
    ),
    row(
        "softmin",
        lambda x, dim: np.exp(-x) / np.exp(-x).sum(dim, keepdims=True),
        S(T(3, 4), 1),
        S(T(2, 0), 0),
        timed=ALONG_EACH_AXIS,
    ),
    row(
        "alpha_dropout",
        alpha_dropped,
        S(T(4, 5), 0.3).ours_only(),
        S(T(), 0.1).ours_only(),
        bad=[S(T(2), 1.5)],
        call=alpha_dropout,
        vmap=False,
        timed=[lambda m, n: S(T(m, n), 0.2, True).ours_only().by_name()],
    ),
    row(
        "grid_sample",
        grid_sample,
        *[
            S(T(2, 2, 3, 4), T(2, 2, 3, 2), mode, padding, align_corners)
            for mode, align_corners in [("bilinear", False), ("bicubic", True)]
            for padding in PADDINGS
        ],
        S(T(1, 18, 1, 2), T(1, 2, 1, 2), "nearest", "reflection", True),
        S(T(1, 2, 2, 3, 2), T(1, 2, 1, 2, 3, low=-1.2, high=1.2), align_corners=True),
        S(T(2, 18, 3, 2), T(2, 2, 1, 2), align_corners=False),
        S(T(0, 2, 3, 4), T(0, 2, 3, 2), align_corners=False),
        bad=[
            S(T(1, 1, 2, 2), T(2, 2, 2, 2)),
            S(T(1, 1, 2, 2), T(1, 2, 2, 3)),
            S(T(1, 1, 0, 2), T(1, 2, 2, 2)),
            S(T(1, 2, 2), T(1, 2, 1)),
            S(T(1, 1, 2, 2), T(1, 2, 2, 2), "linear"),
        ],
        timed=[
            *map(warped, ("bilinear", "nearest", "bicubic")),
            lambda n, h, w: warped("bilinear")(n, 3, h, w),
        ],
    ),
    row(
        "affine_grid",
        affine_grid,
        S(T(2, 2, 3), (2, 1, 3, 4), False),
        S(T(1, 2, 3), [1, 3, 1, 2], True),
        S(T(2, 3, 4), (2, 1, 2, 3, 2), True),
        bad=[S(T(2, 2, 3), (3, 1, 2, 2)), S(T(1, 3, 3), (1, 1, 2, 2)), S(T(1, 2, 3), (1, 1, 0, 2))],
        timed=[lambda n, h, w: S(T(n, 2, 3), (n, 1, h, w), False)],
    ),
    row(
        "interpolate with a filter",
        filtered,
        S(T(2, 2, 3, 5), (7, 3), mode="bicubic"),
        S(T(1, 2, 4, 1), (1, 3), mode="bicubic", align_corners=True),
        S(T(1, 2, 9, 3), (2, 5), mode="bilinear", antialias=True),
        S(T(2, 1, 4, 11), (6, 3), mode="bicubic", antialias=True),
        call=lambda library, *args, **options: library.nn.functional.interpolate(*args, **options),
        timed=[
            lambda n, c, h, w: S(T(n, c, h, w), (2 * h, 2 * w), mode="bicubic"),
            lambda n, c, h, w: S(T(n, c, h, w), (h // 2, w // 2), mode="bilinear", antialias=True),
            lambda n, h, w: S(T(n, 3, h, w), (h // 2, w // 2), mode="bicubic", antialias=True),
        ],
    ),
    row(
        "embedding_bag",
        embedding_bag,
        *[S(WORDS, T(4, 3), STARTS, mode=mode) for mode in ("sum", "mean", "max")],
        *[S(WORDS.reshape(3, 2), T(4, 19), mode=mode, padding_idx=-3) for mode in ("sum", "mean", "max")],
        S(
            WORDS,
            T(4, 5),
            np.array([0, 1, 6], np.int32),
            mode="sum",
            per_sample_weights=T(6),
            include_last_offset=True,
        ),
        S(WORDS[:0], T(4, 3), STARTS[:1]),
        bad=[
            *[S(WORDS, T(4, 3), np.array(offsets)) for offsets in ([1, 2], [0, 3, 2], [0, 7], [0.0])],
            *[S(WORDS + shift, T(4, 3), STARTS) for shift in (1, -1)],
            S(WORDS, T(4, 3)),
            S(WORDS, T(4, 3), STARTS, per_sample_weights=T(6)),
        ],
        timed=[*map(bagged, ("sum", "mean", "max"))],
    ),
    *map(unpooling, (1, 2, 3)),
    row(
        "local_response_norm",
        local_response_norm,
        S(T(2, 5, 2, 3), 3, 0.5),
        S(T(1, 4, 3), 2, 2.0, 0.5, 0.3),
        S(T(2, 2, 1, 2, 2), 7),
        S(T(0, 2, 3), 2),
        bad=[S(T(2, 3), 2), S(T(2, 3, 2), 0)],
        timed=[lambda n, c, h, w: S(T(n, c, h, w), 5)],
    ),
    row(
        "conv_transpose3d",
        conv_transpose3d,
        S(T(2, 2, 2, 3, 2), T(2, 3, 2, 2, 3), T(3)),
        S(T(1, 3, 3, 2, 2), T(3, 2, 3, 3, 2), stride=2, padding=1),
        bad=[S(T(1, 3, 2, 2, 2), T(2, 2, 2, 2, 2))],
        timed=[lambda n, c, d, h, w: S(T(n, c, d, h, w), T(c, c, 3, 3, 3), T(c), 2, 1)],
    ),
    row(
        "bilinear",
        lambda x, y, weight, bias=0: np.einsum("...i,oij,...j->...o", x, weight, y) + bias,
        S(T(5, 2), T(5, 3), T(4, 2, 3), T(4)),
        S(T(2), T(3), T(1, 2, 3)),
        S(T(2, 0, 2), T(2, 0, 3), T(4, 2, 3)),
        bad=[S(T(5, 2), T(4, 3), T(4, 2, 3)), S(T(2), T(3), T(4, 3, 2)), S(T(2), T(3), T(4, 2, 3), T(3))],
        timed=[lambda o, i, j: S(T(2 * o, i), T(2 * o, j), T(o, i, j), T(o))],
    ),
    row(
        "channel_shuffle",
        lambda x, groups: x[:, np.arange(x.shape[1]).reshape(groups, -1).T.ravel()],
        S(T(2, 6, 2, 3), 2),
        S(T(1, 6, 2), 3),
        bad=[S(T(2, 5, 2), 2), S(T(2, 4), 2), S(T(2, 4, 2), 0)],
        timed=[lambda n, c, h, w: S(T(n, c + c % 2, h, w), 2)],
    ),
    row(
        "pdist",
        lambda x, p=2: scipy.spatial.distance.pdist(x, "minkowski", p=p),
        S(T(4, 3)),
        *[S(T(3, 4), p) for p in (1, 3, np.inf)],
        S(T(1, 3)),
        bad=[S(T(3)), S(T(2, 2), -1)],
        timed=[lambda m, n: S(T(m, n))],
    ),
]
