import numpy as np
import pytest

import autograd as ag
import nn
import nn.functional as F
from autograd.core.tensor_base import array_of
from autograd.kernels.geometry import conv_weight_layout


def test_maxout_with_two_opposite_pieces_is_the_absolute_value():
    layer = nn.Maxout(1, 2)
    layer.load_state_dict({"linear.weight": np.float32([[1], [-1], [1], [0]]), "linear.bias": ag.zeros(4)})
    x = ag.tensor([[-2.0], [3.0]], requires_grad=True)
    y = layer(x)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([[2, 0], [3, 3]], [[-1], [2]])


def test_a_steep_sigmoid_nears_the_step_whose_gradient_is_zero():
    x = ag.tensor([-1.0, 0.0, 1.0], requires_grad=True)
    y = nn.Sigmoid(slope=40)(x)
    assert y.tolist() == pytest.approx([0, 0.5, 1], abs=1e-9)
    assert ag.grad(y[1], x)[0].tolist() == [0, 10, 0]
    assert nn.Step()(x)[::2].tolist() == [0, 1]
    assert ag.grad(nn.Step()(x).sum(), x)[0].tolist() == [0, 0, 0]


def test_a_kernel_keeps_its_memory_order():
    layer = nn.Conv2d(3, 4, 2)
    layer.load_state_dict({"weight": ag.randn(4, 3, 2, 2)}, strict=False)
    for weight in (array_of(layer.weight), array_of(layer.double().weight)):
        assert weight.strides == conv_weight_layout(weight).strides
    layer.weight.data.view(-1)[5] = 7
    assert layer.weight[0, 1, 0, 1].item() == 7


@pytest.mark.parametrize(("signal", "expected"), [([1, 2, 3, 4, 5], [4, 9, 14]), ([1, 2, 3, 4], [6, 11])])
def test_same_padding_with_a_stride_and_a_mode(signal, expected):
    layer = nn.Conv1d(1, 1, 3, stride=2, padding="same", padding_mode="replicate", bias=False)
    nn.init.ones_(layer.weight)
    assert layer(ag.tensor([[signal]], dtype=ag.float32)).tolist() == [[expected]]


def test_batch_norm_refuses_one_value_and_keeps_its_state():
    layer = nn.BatchNorm1d(2)
    with pytest.raises((ValueError, RuntimeError)):
        layer(ag.tensor([[1.0, 2.0]]))
    assert [buffer.tolist() for buffer in layer.buffers()] == [[0, 0], [1, 1], 0]
    assert layer.eval()(ag.tensor([[1.0, 2.0]]))[0].tolist() == pytest.approx([1, 2], rel=1e-4)


def test_batch_norm_under_a_checkpoint_updates_once():
    layer = nn.BatchNorm1d(1)
    x = ag.tensor([[9.0], [11.0]], requires_grad=True)
    (ag.checkpoint(layer, x, use_reentrant=False) ** 2).sum().backward()
    assert [buffer.item() for buffer in layer.buffers()] == pytest.approx([1.0, 1.1, 1])


def test_a_pretrained_embedding_is_frozen():
    layer = nn.Embedding.from_pretrained(ag.tensor([[1.0, 2.0], [3.0, 4.0]]), padding_idx=0)
    assert layer(ag.tensor([1, 0])).tolist() == [[3, 4], [1, 2]]
    assert not layer.weight.requires_grad


@pytest.mark.parametrize("need_weights", [True, False])
def test_a_query_that_sees_nothing_gives_no_nan(need_weights):
    layer, x = nn.MultiheadAttention(4, 2), ag.randn(2, 1, 4, requires_grad=True)
    output, _ = layer(x, x, x, need_weights=need_weights, attn_mask=ag.tensor([[False, False], [True, True]]))
    output.sum().backward()
    assert output[1, 0].tolist() == [0, 0, 0, 0]
    assert ag.isfinite(x.grad).all()


def test_is_causal_needs_no_mask():
    layer, x = nn.MultiheadAttention(4, 2), ag.randn(3, 4)
    weights = layer(x, x, x, is_causal=True)[1]
    assert (weights > 0).tolist() == np.tri(3, dtype=bool).tolist()


@pytest.mark.parametrize("block", [nn.BasicBlock(8, 8), nn.Bottleneck(8, 2)])
def test_a_residual_block_with_a_silent_branch_passes_its_input(block):
    nn.init.zeros_(getattr(block, "bn3", block.bn2).weight)
    x = ag.randn(2, 8, 3, 3)
    assert block(x).tolist() == F.relu(x).tolist()


def test_numpy_arrays_are_accepted():
    model = nn.Sequential(nn.Flatten(), nn.Linear(6, 2))
    array = np.ones((1, 2, 3), np.float32)
    assert model(array).tolist() == model(ag.tensor(array)).tolist()
    assert nn.GRU(3, 2)(array)[0].shape == (1, 2, 2)
    assert nn.MultiheadAttention(3, 1)(array, array, array)[0].shape == (1, 2, 3)


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: nn.Conv2d(3, 4, 3, groups=2), "groups=2"),
        (lambda: nn.Conv2d(3, 4, 3, stride=0), "stride"),
        (lambda: nn.Conv2d(3, 4, (3, 3, 3)), "kernel_size"),
        (lambda: nn.Conv2d(3, 4, 3, padding="full"), "'full'"),
        (
            lambda: nn.ConvTranspose1d(1, 1, 3, 2)(ag.zeros(1, 1, 2), output_size=[9]),
            r"between \[5\] and \[6\]",
        ),
        (lambda: nn.BatchNorm2d(3)(ag.zeros(2, 3)), "4 dimensions"),
        (lambda: nn.Dropout(1.5), "1.5"),
        (lambda: nn.Embedding(3, 2, scale_grad_by_freq=True), "scale_grad_by_freq"),
        (lambda: nn.GroupNorm(2, 3), "groups"),
        (lambda: nn.MultiheadAttention(5, 2), "heads"),
        (lambda: nn.MultiheadAttention(4, 2)(*[ag.zeros(3, 2, 4)] * 3, ag.zeros(3, 2)), "key_padding_mask"),
        (lambda: nn.MultiheadAttention(4, 2)(ag.zeros(3, 2, 4), *[ag.zeros(3, 1, 4)] * 2), "share a batch"),
    ],
)
def test_bad_arguments_are_named(attempt, words):
    with pytest.raises(ValueError, match=words):
        attempt()


@pytest.mark.parametrize(
    ("kind", "args"),
    [
        (nn.Linear, (1, 2)),
        (nn.Conv1d, (1, 2, 1)),
        (nn.BatchNorm1d, (2,)),
        (nn.LayerNorm, (2,)),
        (nn.GroupNorm, (1, 2)),
    ],
)
def test_a_subclass_chooses_its_own_start(kind, args):
    class Sevens(kind):
        def reset_parameters(self):
            nn.init.constant_(self.weight, 7)

    assert Sevens(*args).weight.flatten().tolist() == [7, 7]


def test_prelu_can_be_reset():
    layer = nn.PReLU(2, init=0.5)
    layer.weight.data.zero_()
    layer.reset_parameters()
    assert layer.weight.tolist() == [0.5, 0.5]
