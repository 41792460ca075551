"""The rows of `nn.functional`. Bad input and edge cases are in `tests/test_nn/test_functional`."""

import numpy as np

import numbagrad
from tests.test_autograd.table import functional_reference as ref
from tests.test_autograd.table.growth import ALONG_EACH_AXIS, indices
from tests.test_autograd.table.row import At, Row, S, T


def row(name, reference, *samples, **options):
    return Row(f"nn.functional.{name}", reference, samples, **options)


def positive(*shape):
    return T(*shape, low=0.2)


def probabilities(*shape):
    return T(*shape, low=0.05, high=0.95)


def activation(name, reference, *more, corners=(0,), **options):
    samples = S(T(3, 4, low=-8, high=8)), S(T()), S(T(0, 2)), S(At(corners))
    return row(name, reference, *samples, *more, elementwise=True, **options)


def seeded_dropout(library, x, *args, **options):
    library.manual_seed(0)
    return library.nn.functional.dropout(x, *args, **options)


def masked(x, *args, **options):
    return x * seeded_dropout(numbagrad, np.ones_like(x), *args, **options).numpy()


def relu6(x):
    return np.clip(x, 0, 6)


LARGE = S(T(130, 130))
ACTIVATIONS = [
    activation("relu", lambda x: np.maximum(x, 0)),
    activation("relu6", relu6, S(At(np.arange(20_000) % 9 - 1)), corners=(0, 6)),
    activation("sigmoid", ref.sigmoid),
    activation("tanh", np.tanh),
    activation(
        "leaky_relu", lambda x, slope=0.01: np.where(x > 0, x, slope * x), LARGE, S(T(5), 0.2), S(T(5), -3)
    ),
    activation("elu", ref.elu, LARGE, S(T(5), alpha=0.5), corners=(1,)),
    activation("selu", lambda x: 1.0507009873554805 * ref.elu(x, 1.6732632423543772), corners=(1,)),
    activation(
        "gelu",
        ref.gelu,
        LARGE,
        S(T(3, 4), approximate="tanh"),
        S(T(130, 130), approximate="tanh"),
        timed=[lambda m, n: S(T(m, n)), lambda m, n: S(T(m, n), approximate="tanh")],
    ),
    activation("silu", lambda x: x * ref.sigmoid(x), LARGE),
    activation("mish", lambda x: x * np.tanh(ref.softplus(x))),
    activation("softplus", ref.softplus, LARGE, S(T(9), beta=2, threshold=1), S(T(9), -3)),
    activation("softsign", lambda x: x / (1 + abs(x))),
    activation("logsigmoid", lambda x: np.log(ref.sigmoid(x)), LARGE),
    activation(
        "hardtanh",
        lambda x, low=-1, high=1: np.clip(x, low, high),
        S(T(9), -0.5, 1.5),
        S(At(np.arange(20_000) % 5 - 2)),
        corners=(-1, 1),
    ),
    # PyTorch rounds this slope to float32.
    row(
        "hardsigmoid",
        lambda x: relu6(x + 3) / 6,
        S(T(9, low=-5, high=5)).ours_only(),
        S(T(0)).ours_only(),
        timed=[lambda m, n: S(T(m, n, low=-5, high=5))],
    ),
    activation("hardswish", lambda x: x * relu6(x + 3) / 6),
    row(
        "step",
        lambda x: 1.0 * (x > 0),
        *[S(x).ours_only() for x in (T(5), T(), At([0]))],
        elementwise=True,
        call=lambda library, x: library.nn.functional.step(x),
    ),
    row(
        "prelu",
        lambda x, slope: np.where(x > 0, x, x * ref.per_channel(slope, x)),
        S(T(2, 3, 4), T(3)),
        S(T(5), T(1)),
    ),
    row("glu", ref.glu, S(T(3, 4)), S(T(2, 3), 0), S(T(0, 2)), timed=[lambda m, n: S(T(m, n // 2 * 2))]),
    *[
        Row(
            prefix + name,
            reference,
            [
                S(T(3, 4), 1),
                S(T(2, 3, 4), dim=-2),
                S(T(), 0),
                S(T(0, 3), 1),
                S(T(2, 0), 1),
                S(T(130, 130), 0),
            ],
            bad=[S(T(3), 1)],
            timed=ALONG_EACH_AXIS,
        )
        for prefix in ("", "nn.functional.")
        for name, reference in [
            ("softmax", ref.softmax),
            ("log_softmax", lambda x, dim: np.log(ref.softmax(x, dim))),
        ]
    ],
    row(
        "dropout",
        masked,
        *[S(x, 0.25).ours_only() for x in (T(3, 4), T(), T(130, 130))],
        S(T(3), 1.0),
        S(T(0, 2)),
        call=seeded_dropout,
        vmap=False,
        timed=[lambda m, n: S(T(m, n), 0.25).ours_only().by_name()],
    ),
]

CONVOLUTIONS = [
    row(
        "conv1d",
        ref.conv(1),
        S(T(2, 4, 7), T(6, 2, 3), T(6), stride=2, padding=2, dilation=2, groups=2),
        S(T(2, 5), T(3, 2, 2), padding="same"),
        S(T(0, 2, 5), T(3, 2, 2)),
        timed=[lambda n, c, w: S(T(n, c, w), T(c, c, 3), T(c), padding=1)],
    ),
    row(
        "conv2d",
        ref.conv(2),
        S(T(2, 3, 5, 4), T(4, 3, 3, 2), T(4)),
        S(T(2, 4, 5, 6), T(6, 2, 2, 3), None, (2, 1), (1, 2), (1, 2), 2),
        S(T(3, 4, 4), T(3, 1, 3, 3), T(3), padding="valid", groups=3),
        S(T(1, 2, 4, 5), T(2, 2, 2, 3), padding="same", dilation=(1, 2)),
        S(T(1, 2, 4, 5), T(2, 2, 3, 3), padding="same", stride=2).ours_only(),
        S(T(0, 2, 4, 4), T(3, 2, 3, 3), T(3)),
        timed=[
            lambda n, c, h, w: S(T(n, c, h, w), T(c, c, 3, 3), T(c), padding=1),
            lambda n, c, h, w: S(T(n, c, h, w), T(c, 1, 3, 3), padding=1, groups=c),
        ],
    ),
    row(
        "conv3d",
        ref.conv(3),
        S(T(2, 4, 5, 3, 3), T(2, 2, 2, 2, 3), T(2), (2, 1, 1), (1, 0, 1), (2, 1, 1), 2),
        S(T(2, 3, 2, 2), T(1, 2, 2, 1, 2), padding="same"),
        S(T(0, 1, 2, 2, 2), T(2, 1, 2, 2, 2)),
        timed=[lambda n, c, d, h, w: S(T(n, c, d, h, w), T(c, c, 3, 3, 3), T(c), padding=1)],
    ),
    row(
        "conv_transpose1d",
        ref.conv_transpose(1),
        S(T(2, 4, 3), T(4, 3, 3), T(6), 2, 1, 1, 2),
        S(T(2, 4), T(2, 1, 2), output_padding=2, dilation=3),
        timed=[lambda n, c, w: S(T(n, c, w), T(c, c, 4), T(c), 2, 1)],
    ),
    row(
        "conv_transpose2d",
        ref.conv_transpose(2),
        S(T(2, 3, 2, 3), T(3, 2, 3, 3), T(2), stride=2, padding=1, output_padding=(1, 0)),
        S(T(4, 3, 2), T(4, 1, 2, 2), stride=(3, 1), groups=2, dilation=(1, 2)),
        S(T(0, 2, 2, 2), T(2, 3, 2, 2), T(3)),
        timed=[lambda n, c, h, w: S(T(n, c, h, w), T(c, c, 4, 4), T(c), 2, 1)],
    ),
]


def images(rank, *args):
    return {
        1: lambda n, c, w: S(T(n, c, w), *args),
        2: lambda n, c, h, w: S(T(n, c, h, w), *args),
        3: lambda n, c, d, h, w: S(T(n, c, d, h, w), *args),
    }[rank]


def pooling_rows(rank):
    x, window = T(2, 2, *(5, 4, 3)[:rank]), (3, 2, 2)[:rank]
    unbatched, empty, ties = T(*x.shape[1:]), T(0, *x.shape[1:]), At(np.ones((1, 1, *(4,) * rank)))
    return [
        row(
            f"max_pool{rank}d",
            ref.max_pool(rank),
            S(x, window, 2, 1, ceil_mode=True, return_indices=True),
            S(unbatched, 2, stride=1, dilation=2),
            S(empty, 2),
            S(ties, 2),
            timed=[images(rank, 2)],
        ),
        row(
            f"avg_pool{rank}d",
            ref.avg_pool(rank),
            S(x, window, 2, 1, ceil_mode=True),
            S(unbatched, 3, 1, 1, count_include_pad=False),
            S(empty, 2),
            *[S(x, 2, divisor_override=3)] * (rank > 1),
            timed=[images(rank, 2)],
        ),
        row(
            f"adaptive_max_pool{rank}d",
            ref.adaptive_max_pool(rank),
            S(x, (3, 5, 2)[:rank], return_indices=True),
            S(unbatched, 1),
            S(empty, 2),
            S(ties, 3),
            timed=[images(rank, 2)],
        ),
        row(
            f"adaptive_avg_pool{rank}d",
            ref.adaptive_avg_pool(rank),
            S(x, (3, None, 4)[:rank]),
            S(unbatched, 1),
            S(empty, 2),
            timed=[images(rank, 1), images(rank, 3)],
        ),
    ]


RESIZING = [
    row(
        "pad",
        ref.pad,
        S(T(2, 3), (1, 2)),
        S(T(2, 3, 4), (-1, 2, 1, -2), value=1.5),
        S(T(0, 3), (1, 0, 0, 1)),
        S(T(3), (0, 0)),
        *[S(T(2, 2, 3, 4), (1, 3, 2, 0), mode) for mode in ("reflect", "replicate", "circular")],
        *[S(T(2, 5), (-1, 2), mode) for mode in ("reflect", "replicate")],
        S(T(1, 1, 2, 2, 3), (2, 0, 1, 1, 0, 1), "reflect"),
        timed=[
            lambda n, c, h, w: S(T(n, c, h, w), (1, 1, 1, 1)),
            lambda n, c, h, w: S(T(n, c, h, w), (1, 1, 1, 1), "reflect"),
            lambda n, c, h, w: S(T(n, c, h, w), (1, 1, 1, 1), "replicate"),
            lambda n, c, h, w: S(T(n, c, h, w), (1, 1, 1, 1), "circular"),
        ],
    ),
    row(
        "interpolate",
        ref.interpolate,
        S(T(2, 2, 3, 2), scale_factor=2),
        S(T(1, 2, 5, 4), (3, 7), mode="nearest-exact"),
        S(T(2, 2, 3, 4), (5, 3), mode="bilinear"),
        S(T(1, 2, 3, 4), scale_factor=(1.5, 0.7), mode="bilinear", align_corners=True),
        S(T(2, 2, 5), scale_factor=1.5, mode="linear"),
        S(T(2, 2, 5), scale_factor=1.5, mode="linear", recompute_scale_factor=True),
        S(T(1, 2, 2, 3, 2), (3, 2, 4), mode="trilinear"),
        S(T(1, 2, 5, 4), 2, mode="area"),
        S(T(0, 2, 2, 2), 3),
        timed=[
            lambda n, c, h, w: S(T(n, c, h, w), scale_factor=2),
            lambda n, c, h, w: S(T(n, c, h, w), scale_factor=2, mode="bilinear"),
        ],
    ),
    row(
        "unfold",
        ref.unfold,
        S(T(2, 2, 4, 5), (2, 3), dilation=(2, 1), padding=1, stride=(1, 2)),
        S(T(2, 3, 3), 2),
        S(T(0, 2, 3, 3), 2),
        timed=[lambda n, c, h, w: S(T(n, c, h, w), 3, padding=1, stride=2)],
    ),
    row(
        "fold",
        ref.fold,
        S(T(2, 12, 12), (4, 5), (2, 3), dilation=(2, 1), padding=1, stride=(1, 2)),
        S(T(8, 4), 3, 2),
        S(T(0, 4, 4), 3, 2),
        timed=[lambda n, c, h, w: S(T(n, -(-c // 4) * 4, h * w), (h + 1, w + 1), 2)],
    ),
    row(
        "pixel_shuffle",
        ref.pixel_shuffle,
        S(T(2, 8, 2, 3), 2),
        S(T(2, 2, 3), 1),
        S(T(0, 4, 1, 1), 2).ours_only(),
        timed=[lambda n, c, h, w: S(T(n, -(-c // 4) * 4, h, w), 2)],
    ),
    row(
        "pixel_unshuffle",
        ref.pixel_unshuffle,
        S(T(2, 2, 4, 6), 2),
        S(T(1, 3, 3), 3),
        timed=[lambda n, c, h, w: S(T(n, c, h // 2 * 2, w // 2 * 2), 2)],
    ),
]

STATISTICS = np.array([0.5, -1, 0]), np.array([0.25, 1, 2])
NORMALIZATION = [
    row(
        "batch_norm",
        ref.batch_norm,
        S(T(2, 3, 2, 2), None, None, T(3), T(3), training=True),
        S(T(4, 3), None, None, None, None, True, eps=0.1),
        S(T(4, 3), None, None, None, T(3), True).ours_only(),
        S(T(2, 3, 4), *STATISTICS, T(3), T(3)),
        S(T(1, 3), *STATISTICS, eps=0.1),
        S(T(2, 3, 4), T(3), positive(3), T(3)).ours_only(),
        S(T(0, 3, 2), None, None, T(3), T(3), training=True),
        S(T(6, 3, 32, 32), None, None, T(3), T(3), training=True),
        S(T(6, 3, 32, 32), *STATISTICS, T(3), T(3)),
        timed=[
            lambda n, c, h, w: S(T(n, c, h, w), np.zeros(c), np.ones(c), T(c), T(c), training=True),
            lambda n, c, h, w: S(T(n, c, h, w), np.zeros(c), np.ones(c), T(c), T(c)),
            lambda m, n: S(T(m, n), None, None, T(n), T(n), training=True),
        ],
    ),
    row(
        "instance_norm",
        ref.instance_norm,
        S(T(2, 3, 2, 2), weight=T(3), bias=T(3)),
        S(T(2, 3, 4), eps=0.1),
        S(T(2, 3, 4), *STATISTICS, T(3), use_input_stats=False),
        S(T(0, 3, 4)),
        timed=[lambda n, c, h, w: S(T(n, c, h, w), weight=T(c), bias=T(c))],
    ),
    row(
        "group_norm",
        ref.group_norm,
        S(T(2, 4, 3), 2, T(4), T(4)),
        S(T(2, 6), 2, eps=0.1),
        S(T(0, 4, 2), 2),
        timed=[lambda n, g, c, h, w: S(T(n, g * c, h, w), g, T(g * c), T(g * c))],
    ),
    row(
        "layer_norm",
        ref.layer_norm,
        S(T(2, 3, 4), (3, 4), T(3, 4), T(3, 4)),
        S(T(4), (4,), eps=0.1),
        S(T(4), (4,), bias=T(4)).ours_only(),
        S(T(0, 4), (4,), T(4)),
        S(T(130, 130), (130,), T(130), T(130)),
        timed=[lambda m, n: S(T(m, n), (n,), T(n), T(n))],
    ),
    row(
        "rms_norm",
        ref.rms_norm,
        S(T(2, 3, 4), (3, 4), T(3, 4)),
        S(T(4), (4,), eps=0.1),
        S(T(0, 4), (4,)),
        timed=[lambda m, n: S(T(m, n), (n,), T(n))],
    ),
    row(
        "normalize",
        ref.normalize,
        S(T(3, 4)),
        S(T(2, 3, 4), 1, (0, 2)),
        S(T(4), 3, 0, eps=9),
        S(T(4), 2, 0, eps=9),
        S(T(0, 3)),
    ),
    row(
        "cosine_similarity",
        ref.cosine_similarity,
        S(T(3, 4), T(3, 4)),
        S(T(2, 3, 4), T(3, 1), dim=-1),
        S(T(0, 4), T(4)),
        S(T(3, 4), T(1, 4)),
        S(T(3, 4), T(4), eps=9.0).ours_only(),  # PyTorch's gradient ignores that a short vector is not scaled
        timed=[lambda m, n: S(T(m, n), T(m, n)), lambda m, n: S(T(m, n), T(1, n))],
    ),
    row(
        "pairwise_distance",
        lambda a, b, p=2, eps=1e-6, keepdim=False: np.linalg.norm(a - b + eps, p, -1, keepdim),
        S(T(3, 4), T(3, 4)),
        S(T(3, 4), T(4), 1, 0.5, True),
        broadcasts=True,
    ),
]

MASK = np.array([[1, 0, 1, 1], [0, 0, 1, 0], [1, 1, 0, 1]], bool)
DENSE = [
    row(
        "linear",
        lambda x, weight, bias=0: x @ weight.T + bias,
        S(T(3, 4), T(2, 4), T(2)),
        S(T(2, 3, 4), T(2, 4)),
        S(T(4), T(2, 4), T(2)),
        S(T(3, 4), T(4)),
        S(T(3, 4), T(2, 4), T(3, 1)),
        S(T(0, 4), T(2, 4), T(2)),
        S(T(2, 40, 90), T(70, 90), T(70)),
    ),
    row(
        "embedding",
        lambda indices, weight, padding_idx=None: weight[indices],
        S(np.array([[0, 2, 2], [3, 0, 2]]), T(4, 3)),
        S(np.array(1, np.int32), T(4, 3)),
        S(np.zeros(0, int), T(4, 3)).ours_only(),
        S(np.array([0, 2, 1, 2]), At([[1, 2], [3, 4], [5, 6]]), padding_idx=-1),
        S(np.arange(900).reshape(30, 30) % 7 * 3, T(150, 40)),
        timed=[lambda m, n: S(indices(m, m), T(m, n))],
    ),
    row(
        "one_hot",
        lambda classes, count: np.eye(count, dtype=int)[classes],
        *[S(np.array(classes, int), 4) for classes in ([[0, 2], [1, 2]], 3, [])],
    ),
    row(
        "scaled_dot_product_attention",
        ref.attention,
        S(T(2, 3, 2), T(2, 4, 2), T(4, 5)),
        S(T(2, 3, 2), T(2, 4, 2), T(2, 4, 3), MASK, scale=0.3),
        S(T(3, 2), T(4, 2), T(4, 3), attn_mask=T(4)),
        S(T(3, 2), T(4, 2), T(4, 3), is_causal=True),
        S(T(1, 4, 3, 2), T(1, 2, 3, 2), T(1, 1, 3, 3), enable_gqa=True),
        S(T(0, 3, 2), T(0, 4, 2), T(0, 4, 3)),
        timed=[
            lambda b, h, t, d: S(*[T(b, h, t, d)] * 3),
            lambda b, h, t, d: S(*[T(b, h, t, d)] * 3, is_causal=True),
        ],
    ),
]


def pointwise_loss(name, reference, x, y, *more):
    reductions = [S(x(3, 4), y(3, 4), reduction=reduction) for reduction in ("mean", "sum", "none")]
    samples = *reductions, S(x(), y()), S(x(0, 2), y(0, 2), reduction="sum"), *more
    return row(name, reference, *samples, timed=[lambda m, n: S(x(m, n), y(m, n))])


CLASSES, CLASS_WEIGHTS, PIXELS = (
    np.array([2, 0, 1, 2]),
    np.array([0.5, 2, 1.25]),
    np.array([[0, 2], [1, -100]]),
)
WEIGHTS = np.linspace(0.5, 2, 4)
BY_CLASS = [
    S(
        T(4, 3), CLASSES, T(3, low=0.5), ignore_index=1
    ).ours_only(),  # PyTorch cannot differentiate the weights
    S(T(4, 3), CLASSES),
    S(T(4, 3), CLASSES, ignore_index=2, reduction="sum"),
    S(T(4, 3), CLASSES, CLASS_WEIGHTS, ignore_index=0),
    S(T(2, 3, 2), PIXELS, reduction="none"),
    S(T(2, 3, 2), PIXELS, CLASS_WEIGHTS, reduction="none"),
    S(T(3), np.array(1), reduction="none"),
    S(T(0, 3), np.zeros(0, int), reduction="sum"),
    S(T(130, 130), np.arange(130) % 9, ignore_index=4),
]
LOSSES = [
    pointwise_loss(
        "mse_loss",
        ref.reduced(lambda x, y: (x - y) ** 2, weighted_mean=True),
        T,
        T,
        S(T(4), T(4), weight=WEIGHTS),
        S(T(130, 130), T(130, 130)),
    ),
    pointwise_loss(
        "l1_loss",
        ref.reduced(lambda x, y: abs(x - y), weighted_mean=True),
        T,
        T,
        S(T(4), T(4), weight=WEIGHTS),
        S(At([1]), At([1])),
    ),
    pointwise_loss("huber_loss", ref.reduced(ref.huber), T, T, S(T(4), T(4), delta=1.7, weight=WEIGHTS)),
    pointwise_loss(
        "smooth_l1_loss",
        ref.reduced(lambda x, y, beta=1: ref.huber(x, y, beta) / beta if beta else abs(x - y)),
        T,
        T,
        S(T(9), T(9), beta=1.7),
        S(T(9), T(9), beta=0),
    ),
    pointwise_loss(
        "binary_cross_entropy",
        ref.reduced(ref.binary_cross_entropy),
        probabilities,
        lambda *shape: np.full(shape, 0.3),
        S(probabilities(3, 4), np.eye(3, 4), WEIGHTS),
        S(probabilities(4), probabilities(4)).ours_only(),  # PyTorch's second derivative is incomplete
    ),
    pointwise_loss(
        "binary_cross_entropy_with_logits",
        ref.reduced(lambda x, y, **options: ref.binary_cross_entropy(ref.sigmoid(x), y, **options)),
        T,
        probabilities,
        S(T(3, 4), probabilities(3, 4), WEIGHTS, pos_weight=WEIGHTS[:3, None]),
        S(T(3, 4), probabilities(3, 4), T(4), pos_weight=T(4, low=0.5), reduction="none").ours_only(),
        S(T(3, 4), probabilities(3, 4), T(4), pos_weight=T(4, low=0.5)).ours_only(),
    ),
    pointwise_loss(
        "kl_div",
        ref.reduced(ref.kl_div),
        T,
        probabilities,
        S(T(3, 4), T(3, 4), reduction="batchmean", log_target=True),
        S(T(3, 4), probabilities(4), reduction="batchmean"),
    ),
    row("nll_loss", ref.nll_loss, *BY_CLASS, timed=[lambda m, n: S(T(m, n), indices(n, m))]),
    row(
        "cross_entropy",
        ref.cross_entropy,
        *BY_CLASS,
        S(T(4, 3), CLASSES, label_smoothing=0.2),
        S(T(2, 3, 2), PIXELS, CLASS_WEIGHTS, label_smoothing=0.2),
        S(T(4, 3), probabilities(4, 3)),
        S(T(2, 3, 2), probabilities(2, 3, 2), CLASS_WEIGHTS, label_smoothing=0.1),
        S(T(3), probabilities(3), reduction="none"),
        S(T(2, 3, 2), PIXELS, T(3, low=0.5), label_smoothing=0.2).ours_only(),
        S(T(2, 3), probabilities(2, 3), T(3, low=0.5), label_smoothing=0.1, reduction="none").ours_only(),
        timed=[
            lambda m, n: S(T(m, n), indices(n, m)),
            lambda m, n: S(T(m, n), indices(n, m), label_smoothing=0.1),
            lambda m, n: S(T(m, n), np.full((m, n), 1 / n)),
            lambda n, c, h, w: S(T(n, c, h, w), indices(c, n, h, w)),
        ],
    ),
]

POOLING = [pooling for rank in (1, 2, 3) for pooling in pooling_rows(rank)]
ROWS = ACTIVATIONS + CONVOLUTIONS + POOLING + RESIZING + NORMALIZATION + DENSE + LOSSES
