"""Every layer that PyTorch has too: same keys, start, outputs, gradients and buffers."""

import numpy as np
import pytest
import torch

import autograd as ag
import nn
from tests.peer.twins import assert_same_pass, copy_state

rng = np.random.default_rng(0)
SIGNAL, IMAGE, VOLUME, SEQUENCE = (2, 4, 9), (2, 4, 7, 6), (2, 4, 5, 4, 6), (5, 3, 4)
CLASSES, CHANCES, WEIGHTS = np.array([2, 0, 1, 2, 3]), rng.uniform(0.1, 0.9, (2, 5, 4)), rng.uniform(1, 2, 4)
SIGNS = np.array([1.0, -1, -1, 1, -1])
CAUSAL = np.triu(np.ones((5, 5), bool), 1)
PADDING = np.arange(5) >= np.array([[5], [3], [4]])

# A layer, and what it is called with: a shape stands for a random tensor that requires grad.
CASES = [
    *[
        (f"{name}()", IMAGE)
        for name in [
            "ReLU",
            "ReLU6",
            "LeakyReLU",
            "ELU",
            "SELU",
            "GELU",
            "SiLU",
            "Mish",
            "Softplus",
            "Softsign",
        ]
    ],
    *[
        (f"{name}()", IMAGE)
        for name in ["Hardtanh", "Hardsigmoid", "Hardswish", "Sigmoid", "Tanh", "LogSigmoid", "GLU", "PReLU"]
    ],
    *[
        (layer, IMAGE)
        for layer in ("LeakyReLU(0.2)", "ELU(0.5)", "GELU('tanh')", "Softplus(2, 1)", "PReLU(4, 0.1)")
    ],
    *[(layer, IMAGE) for layer in ("Hardtanh(-0.3, 2)", "GLU(1)", "Softmax(1)", "LogSoftmax(dim=-1)")],
    *[(f"Dropout{rank}(1.0)", x) for rank, x in [("", IMAGE), ("1d", SIGNAL), ("2d", IMAGE), ("3d", VOLUME)]],
    ("Linear(6, 3)", IMAGE),
    ("Linear(6, 3, bias=False)", (6,)),
    ("Embedding(6, 3)", CLASSES),
    ("Embedding(4, 3, padding_idx=-2)", CLASSES),
    ("Embedding(6, 3, max_norm=1.2, norm_type=1)", CLASSES),
    ("EmbeddingBag(6, 3)", CLASSES, np.array([0, 2, 2])),
    ("EmbeddingBag(6, 3, 1.2, mode='max', padding_idx=2)", CLASSES, np.array([0, 1])),
    ("Bilinear(4, 3, 2)", (5, 4), (5, 3)),
    *[(layer, IMAGE) for layer in ("CELU(0.5)", "Hardshrink()", "Softshrink(0.2)", "Tanhshrink()")],
    *[(layer, IMAGE) for layer in ("Threshold(0.1, 2)", "Softmin(1)", "AlphaDropout(1.0)")],
    *[(layer, IMAGE) for layer in ("ChannelShuffle(2)", "LocalResponseNorm(2, 0.5)")],
    *[(f"MaxUnpool{n}d(2)", (2, *[1] * n), np.arange(2).reshape(2, *[1] * n)) for n in (1, 2, 3)],
    ("ConvTranspose3d(4, 2, (2, 3, 2), 2, 1, 1, 2)", VOLUME),
    ("MarginRankingLoss(0.3)", (5,), (5,), SIGNS),
    ("CosineEmbeddingLoss(-0.2, reduction='sum')", (5, 3), (5, 3), SIGNS),
    ("HingeEmbeddingLoss()", (5,), SIGNS),
    ("SoftMarginLoss()", (5,), SIGNS),
    ("TripletMarginLoss(0.5, 1, swap=True)", (5, 3), (5, 3), (5, 3)),
    ("MultiMarginLoss(2, 0.5, weights)", (5, 4), CLASSES),
    ("GaussianNLLLoss(full=True)", (5, 4), (5, 4), CHANCES[0]),
    ("PoissonNLLLoss(full=True)", (5, 4), 4 * CHANCES[0]),
    ("CTCLoss(3)", np.log(CHANCES), CLASSES % 3, np.full(5, 2), np.ones(5, int)),
    ("Conv1d(4, 6, 3, 2, 1, groups=2)", SIGNAL),
    ("Conv1d(4, 6, 4, padding='same', padding_mode='circular')", SIGNAL),
    ("Conv2d(4, 6, (3, 2), (1, 2), (2, 1), (2, 1), bias=False)", IMAGE),
    ("Conv2d(4, 5, 3, padding='same')", IMAGE[1:]),
    ("Conv2d(4, 5, 3, padding=(1, 2), padding_mode='reflect')", IMAGE),
    ("Conv2d(4, 5, (2, 3), padding='same', dilation=(1, 2), padding_mode='replicate')", IMAGE),
    ("Conv3d(4, 2, (2, 3, 2), padding=1)", VOLUME),
    ("ConvTranspose1d(4, 3, 3, 2, 1, 1)", SIGNAL),
    ("ConvTranspose2d(4, 6, 3, 2, 1, (1, 0), 2, False, (1, 2))", IMAGE),
    ("ConvTranspose2d(4, 3, 3, 2, 1)", IMAGE, {"output_size": [2, 3, 14, 11]}),
    *[
        (layer.format(rank), x)
        for rank, x in enumerate([SIGNAL, IMAGE, VOLUME], 1)
        for layer in (
            "MaxPool{}d(2)",
            "MaxPool{}d(2, 2, 1, 2, True, True)",
            "AvgPool{}d(2)",
            "AvgPool{}d(3, 2, 1, True, False)",
            "AdaptiveAvgPool{}d(3)",
            "AdaptiveMaxPool{}d(3, True)",
            "BatchNorm{}d(4)",
            "InstanceNorm{}d(4)",
        )
    ],
    ("AvgPool2d(2, divisor_override=3)", IMAGE),
    ("BatchNorm1d(4, 1e-2, None)", (5, 4)),
    ("BatchNorm2d(4, affine=False, track_running_stats=False)", IMAGE),
    ("InstanceNorm2d(4, affine=True, track_running_stats=True)", IMAGE),
    ("InstanceNorm2d(4, affine=True)", IMAGE[1:]),
    *[
        (layer, IMAGE)
        for layer in ("LayerNorm(6)", "LayerNorm([7, 6], bias=False)", "GroupNorm(2, 4)", "RMSNorm(6)")
    ],
    ("CosineSimilarity()", IMAGE, IMAGE),
    ("PairwiseDistance(3)", (5, 4), (5, 4)),
    *[(layer, IMAGE) for layer in ("Identity(3, a=1)", "Flatten()", "Flatten(0, 2)", "Unflatten(1, (2, 2))")],
    *[(layer, IMAGE) for layer in ("Upsample(scale_factor=2)", "Upsample((9, 4), None, 'bilinear', True)")],
    *[(layer, IMAGE) for layer in ("UpsamplingNearest2d(scale_factor=2)", "UpsamplingBilinear2d((9, 4))")],
    ("DataParallel(nn.Linear(6, 3))", IMAGE),
    ("PixelShuffle(2)", IMAGE),
    ("PixelUnshuffle(2)", (2, 3, 4, 6)),
    ("Unfold(2, 2, 1, 3)", IMAGE),
    ("Fold((4, 4), 2)", SIGNAL),
    *[(f"{kind}Pad1d(2)", SIGNAL) for kind in ("Zero", "Reflection", "Replication", "Circular")],
    *[(f"{kind}Pad2d((1, 2, 3, 0))", IMAGE) for kind in ("Zero", "Reflection", "Replication", "Circular")],
    ("ConstantPad1d((1, 2), 3.5)", SIGNAL),
    ("ConstantPad2d(1, 3.5)", IMAGE),
    *[(loss, SIGNAL, SIGNAL) for loss in ("MSELoss()", "L1Loss(reduction='sum')", "HuberLoss('none', 0.5)")],
    ("SmoothL1Loss(beta=0.5)", SIGNAL, SIGNAL),
    ("NLLLoss(weights, ignore_index=0)", (5, 4), CLASSES),
    ("CrossEntropyLoss(weights, ignore_index=1, reduction='sum', label_smoothing=0.1)", (5, 4), CLASSES),
    ("BCELoss(weights)", *CHANCES),
    ("BCEWithLogitsLoss(weights, pos_weight=weights * 2)", (5, 4), CHANCES[0]),
    ("KLDivLoss(reduction='batchmean', log_target=True)", (5, 4), (5, 4)),
    *[(f"{kind}(4, 6)", SEQUENCE) for kind in ("RNN", "LSTM", "GRU")],
    *[(f"{kind}(4, 6, 2, bidirectional=True)", (5, 4)) for kind in ("RNN", "LSTM", "GRU")],
    ("RNN(4, 6, 2, 'relu', False, True)", SEQUENCE, (2, 5, 6)),
    ("GRU(4, 6, 3, batch_first=True, bidirectional=True)", SEQUENCE, (6, 5, 6)),
    ("GRU(4, 6, 2, dropout=1.0)", SEQUENCE),
    ("LSTM(4, 6, 2, bidirectional=True, proj_size=2)", SEQUENCE, [(4, 3, 2), (4, 3, 6)]),
    ("LSTM(4, 6, batch_first=True)", (5, 4), [(1, 6), (1, 6)]),
    *[(f"{kind}Cell(4, 6)", x) for kind in ("RNN", "LSTM", "GRU") for x in [(3, 4), (4,)]],
    ("RNNCell(4, 6, False, 'relu')", (3, 4), (3, 6)),
    ("LSTMCell(4, 6)", (3, 4), [(3, 6), (3, 6)]),
    ("MultiheadAttention(4, 2)", SEQUENCE, (7, 3, 4), (7, 3, 4)),
    (
        "MultiheadAttention(4, 2, bias=False)",
        (5, 4),
        (5, 4),
        (5, 4),
        PADDING[1],
        {"average_attn_weights": False},
    ),
    ("MultiheadAttention(4, 2, kdim=3, vdim=6, batch_first=True)", (3, 2, 4), (3, 5, 3), (3, 5, 6), PADDING),
    ("MultiheadAttention(4, 2)", *[SEQUENCE] * 3, PADDING, {"attn_mask": CAUSAL, "need_weights": False}),
    ("MultiheadAttention(4, 2)", *[SEQUENCE] * 3, {"attn_mask": (6, 5, 5)}),
    ("MultiheadAttention(4, 2, add_bias_kv=True, add_zero_attn=True)", *[SEQUENCE] * 3, PADDING),
    ("TransformerEncoderLayer(4, 2, 8, 0.0)", SEQUENCE, CAUSAL, PADDING),
    (
        "TransformerEncoderLayer(4, 2, 8, 0.0, 'gelu', batch_first=True, norm_first=True, bias=False)",
        SEQUENCE,
    ),
    ("TransformerDecoderLayer(4, 2, 8, 0.0)", SEQUENCE, (7, 3, 4), CAUSAL),
    ("TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, 0.0), 2, nn.LayerNorm(4))", SEQUENCE, CAUSAL),
    (
        "TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 8, 0.0), 2)",
        SEQUENCE,
        SEQUENCE,
        {"tgt_mask": CAUSAL},
    ),
    (
        "Transformer(4, 2, 1, 2, 8, 0.0)",
        SEQUENCE,
        SEQUENCE,
        {"tgt_mask": CAUSAL, "src_key_padding_mask": PADDING},
    ),
    ("Sequential(nn.Linear(6, 3), nn.ReLU(inplace=True), nn.Sequential(nn.Linear(3, 2)))", IMAGE),
]
NOT_COMPARED = {
    "Module",
    "Parameter",
    "Buffer",
    "UninitializedParameter",
    "UninitializedBuffer",
    "ModuleList",
    "ModuleDict",
    "ParameterList",
    "ParameterDict",
    "RNNBase",
}


def build(source):
    return [
        eval(f"nn.{source}", {"nn": layers, "weights": library.tensor(WEIGHTS)})
        for library, layers in [(ag, nn), (torch, torch.nn)]
    ]


def test_every_shared_layer_has_a_case():
    shared = {name for name in nn.__all__ if name[0].isupper() and hasattr(torch.nn, name)}
    lazy = {name for name in shared if name.startswith("Lazy")}  # in test_script_names.py
    assert shared - NOT_COMPARED - lazy - {"SyncBatchNorm"} == {case[0].partition("(")[0] for case in CASES}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_layer_agrees(case):
    source, *args = case
    kwargs = args.pop() if isinstance(args[-1], dict) else {}
    ours, theirs = (layer.double() for layer in build(source))
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    copy_state(theirs, ours)
    for training in (True, True, False):
        assert_same_pass(ours.train(training), theirs.train(training), args, kwargs)


def assert_drawn_alike(ours, theirs, name):
    """Same quantiles, to within what samples of this size allow."""
    a, b = ours.detach().numpy().ravel(), theirs.detach().numpy().ravel()
    assert (ours.shape, a.dtype) == (theirs.shape, b.dtype), name
    grid = np.concatenate([a, b])
    below = [np.searchsorted(np.sort(sample), grid, "right") / sample.size for sample in (a, b)]
    assert np.abs(below[0] - below[1]).max() <= min(2.2 * np.sqrt(2 / a.size), 0.9), (
        name
    )  # Kolmogorov-Smirnov


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "source",
    [
        "Linear(30, 900)",
        "Conv1d(8, 900, 3)",
        "Conv2d(8, 900, 3, groups=2)",
        "Conv3d(2, 900, 2)",
        "ConvTranspose2d(8, 900, 3, groups=2)",
        "Embedding(50, 40, padding_idx=3)",
        "BatchNorm2d(4)",
        "LayerNorm(4)",
        "RMSNorm(4)",
        "GroupNorm(2, 4)",
        "PReLU(3)",
        "LSTM(9, 100, 2, bidirectional=True)",
        "GRUCell(9, 100)",
        "MultiheadAttention(200, 2, add_bias_kv=True)",
        "MultiheadAttention(64, 2, kdim=20)",
        "Transformer(64, 2, 1, 1, 200)",
    ],
)
def test_layer_starts_alike(source):
    ag.manual_seed(0)
    torch.manual_seed(0)
    ours, theirs = (layer.state_dict() for layer in build(source))
    assert list(ours) == list(theirs)
    for name in ours:
        assert_drawn_alike(ours[name], theirs[name], name)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("uniform_", (-1, 3)),
        ("normal_", (1, 2)),
        ("trunc_normal_", (1, 2, -1, 2)),
        ("trunc_normal_", (0, 1, 1, 3)),
        ("xavier_uniform_", (2,)),
        ("xavier_normal_", ()),
        ("kaiming_uniform_", (0.5,)),
        ("kaiming_normal_", (0, "fan_out", "tanh")),
        ("orthogonal_", (3,)),
    ],
)
def test_initialiser_draws_alike(name, args):
    ag.manual_seed(0)
    torch.manual_seed(0)
    ours = getattr(nn.init, name)(ag.empty(200, 30, 3, 3), *args)
    assert_drawn_alike(ours, getattr(torch.nn.init, name)(torch.empty(200, 30, 3, 3), *args), name)


@pytest.mark.parametrize("norm_type", [1, 2, 3.5, "inf"])
@pytest.mark.parametrize("max_norm", [0.5, 1000])
def test_clipping_agrees(norm_type, max_norm):
    results = []
    for library, layers in [(ag, nn), (torch, torch.nn)]:
        parameters = [library.zeros(5, 4, dtype=library.float64, requires_grad=True) for _ in CHANCES]
        for parameter, grad in zip(parameters, CHANCES, strict=True):
            parameter.grad = library.tensor(grad)
        norm = layers.utils.clip_grad_norm_(parameters, max_norm, norm_type)
        results.append(np.append([parameter.grad.numpy() for parameter in parameters], norm.item()))
    np.testing.assert_allclose(*results, rtol=1e-12)


@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
@pytest.mark.parametrize(("lengths", "batch_first"), [([2, 4, 1], False), ([3, 2, 2, 1, 1], True)])
def test_packed_sequences_agree(kind, lengths, batch_first):
    def around(layers):
        class Packing(layers.Module):
            def forward(self, x):
                packed = layers.utils.rnn.pack_padded_sequence(
                    x, lengths, batch_first, enforce_sorted=batch_first
                )
                outputs, state = self.layer(packed)
                return outputs, state, layers.utils.rnn.pad_packed_sequence(outputs, batch_first, -1, 6)

        model = Packing()
        model.layer = getattr(layers, kind)(4, 3, 2, bidirectional=True).double()
        return model

    ours, theirs = around(nn), around(torch.nn)
    copy_state(theirs, ours)
    assert_same_pass(ours, theirs, [SEQUENCE], {})
