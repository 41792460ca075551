"""What the table's samples cannot show of `grid_sample`, `ctc_loss`, the bags and the rarer losses."""

import math

import numpy as np
import pytest

import autograd as ag
import nn
import nn.functional as F

inf, nan = math.inf, math.nan


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize(("padding", "expected"), [("zeros", [0, 0, 0, nan]), ("border", [1, 3, 3, nan])])
def test_points_that_are_far_away_or_nan(mode, padding, expected):
    grid = ag.tensor([[[[x, 0.0] for x in (-inf, 1e30, inf, nan)]]], requires_grad=True)
    out = F.grid_sample(ag.tensor([[[[1.0, 2, 3]]]]), grid, mode, padding)
    np.testing.assert_allclose(out.detach().flatten(), expected, atol=1e-6)
    out.sum().backward()
    assert grid.grad[0, 0, :3, 0].tolist() == [0, 0, 0]


def test_the_padding_reads_no_pixel():
    assert F.grid_sample(ag.full((1, 1, 2, 2), nan), ag.full((1, 1, 1, 2), -5.0)).item() == 0


@pytest.mark.parametrize("channels", [1, 2, 3, 20])
def test_the_identity_grid_gives_the_image_back(channels):
    x = ag.randn(3, channels, 31, 17, requires_grad=True)
    grid = F.affine_grid(ag.eye(2, 3).expand(3, 2, 3), x.shape)
    out = F.grid_sample(x, grid)
    out.backward(x.detach())
    assert ag.allclose(out, x, atol=1e-4) and ag.allclose(x.grad, x, atol=1e-4)


def test_ctc_loss_has_the_true_gradient_by_any_log_probabilities():
    x = ag.randn(12, 2, 4, dtype=ag.float64, requires_grad=True)
    assert ag.gradcheck(lambda x: F.ctc_loss(x, [[1, 1, 2, 3, 1], [3, 2, 0, 0, 0]], [12, 7], [5, 2]), (x,))


def test_ctc_loss_ignores_frames_past_the_end_and_classes_that_cannot_occur():
    x = ag.tensor([[[-inf, 0.0, -inf]], [[0.0, -inf, -inf]], [[nan] * 3]], requires_grad=True)
    loss = F.ctc_loss(x, [[1]], [2], [1])
    assert loss.item() == 0
    for create_graph in False, True:
        (grad,) = ag.grad(loss, [x], retain_graph=True, create_graph=create_graph)
        assert grad[:, 0].tolist() == [[0, -1, 0], [-1, 0, 0], [0, 0, 0]]


def test_an_impossible_alignment_has_an_infinite_loss_and_no_gradient():
    x = ag.zeros(2, 1, 3, requires_grad=True)
    loss = F.ctc_loss(x, [[1, 1]], [2], [2])
    loss.backward()
    assert loss.item() == inf and not x.grad.any()


def test_max_norm_shortens_only_the_rows_that_are_read():
    layer = nn.Embedding.from_pretrained(ag.tensor([[3.0, 4], [6, 8], [0.3, 0.4]]), False, max_norm=1)
    layer(ag.tensor([0, 2, 0])).sum().backward()
    np.testing.assert_allclose(layer.weight.detach(), [[0.6, 0.8], [6, 8], [0.3, 0.4]], rtol=1e-6)
    assert layer.weight.grad[:, 0].tolist() == [2, 0, 1]


def test_large_bags_do_not_depend_on_the_threads():
    table, words = ag.randn(500, 37, requires_grad=True), ag.randint(500, (900, 7))
    seed, before, found = ag.randn(900, 37), ag.get_num_threads(), []
    try:
        for threads in 1, 3:
            ag.set_num_threads(threads)
            found += ag.grad(F.embedding_bag(words, table), [table], [seed])
    finally:
        ag.set_num_threads(before)
    assert ag.equal(*found)
    assert ag.allclose(found[0], ag.grad(table[words].mean(1), [table], [seed])[0], atol=1e-5)


def test_alpha_dropout_keeps_the_mean_and_the_variance():
    ag.manual_seed(0)
    out = nn.AlphaDropout(0.3)(ag.randn(200_000))
    assert (out.mean().item(), out.var().item()) == pytest.approx((0, 1), abs=0.02)


def test_tanhshrink_is_right_near_zero():
    assert F.tanhshrink(ag.tensor(1e-4)).item() == pytest.approx(1e-12 / 3, rel=1e-6, abs=0)


def test_a_count_of_zero_at_a_rate_of_zero_costs_nothing():
    assert F.poisson_nll_loss(ag.tensor([-inf, inf]), ag.tensor([0.0, 1]), reduction="none").tolist() == [
        0,
        inf,
    ]


@pytest.mark.parametrize("width", [1, 2, 3, 4, 16, 17, 40])
def test_bags_of_any_width(width):
    table, weights = ag.randn(9, width, requires_grad=True), ag.randn(6, 4, requires_grad=True)
    words, seed = ag.randint(9, (6, 4)), ag.randn(6, width)
    fused = F.embedding_bag(words, table, mode="sum", per_sample_weights=weights)
    found = [
        [x, *ag.grad(x, [table, weights], [seed])]
        for x in (fused, (table[words] * weights[..., None]).sum(1))
    ]
    assert all(ag.allclose(x, y, atol=1e-5) for x, y in zip(*found, strict=True))


@pytest.mark.parametrize("create_graph", [False, True])
def test_of_two_values_unpooled_to_one_place_the_last_counts(create_graph):
    x = ag.tensor([[1.0, 2, 3]] * 2, requires_grad=True)
    out = F.max_unpool1d(x, [[1, 1, 3]] * 2, 2, 1)
    assert out.tolist() == [[0, 2, 0, 3]] * 2
    assert ag.grad(out.sum(), [x], create_graph=create_graph)[0].tolist() == [[0, 1, 1]] * 2


@pytest.mark.parametrize("wrong", [-1, 500])
def test_nll_loss_of_many_classes_refuses_one_out_of_range(wrong):
    with pytest.raises(IndexError, match=f"index {wrong} is out of range"):
        F.nll_loss(ag.zeros(300, 500), ag.tensor([0] * 299 + [wrong]))


def test_pdist_of_rows_whose_squares_vanish():
    x = np.random.default_rng(0).random((40, 9))
    expected = np.linalg.norm(x[:, None] - x, axis=2)[np.triu_indices(40, 1)]
    np.testing.assert_allclose(F.pdist(ag.tensor(x * 1e-30, dtype=ag.float32)), expected * 1e-30, rtol=1e-5)
