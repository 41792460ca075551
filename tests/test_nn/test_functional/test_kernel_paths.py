"""Large arrays run on kernels. Each must agree with its plain definition, and a layer must stay one node."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd as ag
import nn.functional as F
from autograd import func
from autograd.core import array_of
from autograd.core import transforms as levels
from autograd.core.node import ancestors
from autograd.kernels.dispatch import SMALL

SHAPE = 9, 7, 19, 15
LABELS = np.random.default_rng(0).integers(0, 7, (9, 19, 15))

# Each function, and the shapes of its inputs after the first.
LAYERS = {
    "batch_norm": (lambda x, w, b: F.batch_norm(x, None, None, w, b, training=True), (7,), (7,)),
    "batch_norm_bare": (lambda x: F.batch_norm(x, None, None, training=True),),
    "batch_norm_eval": (lambda x, m, v, w, b: F.batch_norm(x, m, v, w, b, eps=9.0), *[(7,)] * 4),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, (19, 15), w, b), (19, 15), (19, 15)),
    "group_norm": (lambda x, w, b: F.group_norm(x, 1, w, b), (7,), (7,)),
    "instance_norm": (lambda x, w: F.instance_norm(x, weight=w), (7,)),
    "softmax": (lambda x: F.softmax(x, 1),),
    "log_softmax": (lambda x: F.log_softmax(x, -1),),
    "cross_entropy": (lambda x: F.cross_entropy(x, LABELS, ignore_index=3),),
    "cross_entropy_sum": (lambda x: F.cross_entropy(x, LABELS, reduction="sum"),),
    "cross_entropy_none": (lambda x: F.cross_entropy(x, LABELS, ignore_index=0, reduction="none"),),
    "nll_loss": (lambda x: F.nll_loss(x, LABELS, ignore_index=3),),
    "embedding": (lambda x: F.embedding(LABELS, x.reshape(-1, 19), padding_idx=2),),
    "mse_loss": (F.mse_loss, SHAPE),
    "leaky_relu": (lambda x: F.leaky_relu(x, 0.2),),
    "elu": (lambda x: F.elu(x, 0.7),),
    "gelu": (F.gelu,),
    "gelu_tanh": (lambda x: F.gelu(x, "tanh"),),
    "silu": (F.silu,),
}


def value_and_gradients(function, arrays):
    inputs = [ag.tensor(array, requires_grad=True) for array in arrays]
    out = function(*inputs)
    seed = np.random.default_rng(2).normal(size=out.shape).astype(out.dtype)
    return [out.detach(), *ag.grad(out, inputs, ag.tensor(seed))]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize("name", LAYERS)
def test_kernels_agree_with_the_definition(name, dtype, tolerance):
    function, *shapes = LAYERS[name]
    rng = np.random.default_rng(1)
    arrays = [rng.normal(size=shape).astype(dtype) for shape in (SHAPE, *shapes)]
    assert arrays[0].size >= 16 * SMALL
    found = value_and_gradients(function, arrays)

    # A transform runs definitions and rules on tensors, in place of the kernels.
    out, pull = func.vjp(function, *[ag.tensor(array, dtype=ag.float64) for array in arrays])
    seed = np.random.default_rng(2).normal(size=out.shape).astype(dtype)
    for actual, expected in zip(found, [out, *pull(ag.tensor(seed, dtype=ag.float64))], strict=True):
        assert actual.dtype == dtype
        assert_allclose(actual.numpy(), expected.numpy(), atol=tolerance * expected.abs().max().item())


@pytest.mark.parametrize(
    "function", [F.leaky_relu, F.elu, F.gelu, F.silu, lambda x: F.gelu(x, "tanh"), lambda x: F.softmax(x, 1)]
)
def test_a_large_batch_gives_what_its_small_examples_do(function):
    x = ag.tensor(np.random.default_rng(0).normal(0, 3, (20, 7, 19)))
    assert_allclose(function(x).numpy(), ag.cat([function(part) for part in x.split(1)]).numpy(), atol=1e-13)


def test_each_layer_is_one_node_and_images_stay_channels_last():
    weight, channel = ag.ones(8, 7, 3, 3, requires_grad=True), ag.ones(8, requires_grad=True)
    x = ag.randn(*SHAPE)
    for layer in (
        lambda x: F.conv2d(x, weight, channel, padding="same"),
        lambda x: F.batch_norm(x, ag.zeros(8), ag.ones(8), channel, channel, training=True),
        lambda x: F.relu(x, inplace=True),
        lambda x: F.interpolate(x, scale_factor=2),
        lambda x: F.pad(x, (1, 1, 1, 1)),
        F.dropout,
        lambda x: F.max_pool2d(x, 2),
        lambda x: F.avg_pool2d(x, 2),
    ):
        x = layer(x)
        assert array_of(x).transpose(0, 2, 3, 1).flags.c_contiguous
    loss = F.cross_entropy(x, ag.zeros(9, 10, 8, dtype=ag.int64))
    assert sum(node.op is not None for node in ancestors([loss.grad_fn])) == 9


def test_per_sample_gradients_of_a_conv_net_need_no_loop(monkeypatch):
    def loss(weights, image, label):
        x = F.max_pool2d(F.gelu(F.group_norm(F.conv2d(image[None], *weights[:2], padding=1), 2)), 2)
        x = F.avg_pool2d(F.conv_transpose2d(F.interpolate(x, scale_factor=2), weights[2], stride=2), 2)
        return F.cross_entropy(F.linear(F.adaptive_avg_pool2d(x, 1).flatten(1), weights[3]), label[None])

    ag.manual_seed(0)
    shapes = (4, 2, 3, 3), (4,), (4, 3, 2, 2), (5, 3)
    weights = [ag.randn(shape, dtype=ag.float64, requires_grad=True) for shape in shapes]
    images, labels = ag.randn(3, 2, 6, 6, dtype=ag.float64), ag.tensor([4, 0, 2])
    monkeypatch.setattr(levels.Batch, "_loop", lambda _, op, *args: pytest.fail(f"vmap looped over {op}"))
    found = func.vmap(func.grad(loss), (None, 0, 0))(weights, images, labels)
    for i in range(3):
        for actual, expected in zip(
            found, ag.grad(loss(weights, images[i], labels[i]), weights), strict=True
        ):
            assert_allclose(actual[i].detach().numpy(), expected.numpy(), atol=1e-12)


@pytest.mark.parametrize("shape", [(4, 3), (2, 3, 2, 2), (200, 3)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("stride", [1, 2])
def test_running_statistics_move_by_the_momentum(shape, dtype, stride):
    x, axes = np.random.default_rng(0).normal(size=shape).astype(np.float32), (0, *range(2, len(shape)))
    mean, var = (ag.from_numpy(np.full(3 * stride, start, dtype))[::stride] for start in (4, 8))
    F.batch_norm(ag.tensor(x), mean, var, training=True, momentum=0.25)
    assert_allclose(mean.numpy(), 3 + 0.25 * x.mean(axes), rtol=1e-6)
    assert_allclose(var.numpy(), 6 + 0.25 * x.var(axes, ddof=1), rtol=1e-6)


def test_small_tensors_do_not_load_numba():
    script = """
import sys, autograd as ag, nn.functional as F
x, w = ag.randn(6, 4), ag.randn(4, 4, requires_grad=True)
h = F.dropout(F.gelu(F.batch_norm(F.linear(x, w), None, None, training=True)))
F.cross_entropy(F.layer_norm(h, 4), [0, 1, 2, 3, 0, 1]).backward()
F.mse_loss(F.softmax(w, 1), x[:4]).backward()
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
