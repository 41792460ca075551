"""Free axes: a size is followed, or refused at export, or refused by the model. It is never frozen."""

import math
import warnings

import numpy as np
import pytest

import autograd as ag
import nn
import nn.functional as F
from autograd.onnx import Dim, ExportError, ExportWarning
from tests.peer.test_onnx.running import assert_agrees, exported

pytestmark = pytest.mark.filterwarnings("error::autograd.onnx.ExportWarning")
FREE = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch", 1: "length"}}}
TABLE = ag.arange(12000.0).reshape(2000, 6).sin()


def noise(*shape):
    return ag.tensor(np.random.default_rng(0).normal(size=shape), dtype=ag.float32)


def written(x):
    out = ag.zeros(x.shape[0], x.shape[1] + 1, 6)
    out[:, 1:] = x
    out[:, 0, ::2] += 3
    x[:, -1].mul_(2)
    return out, x


def causal(x):
    mask = ag.full((x.size(1),) * 2, -math.inf)
    mask.triu_(1)
    return (x @ x.mT + mask).softmax(-1)


def sinusoids(x):
    angles = ag.arange(x.shape[1])[:, None] * ag.exp(ag.arange(0, 6, 2) * -0.3)
    table = ag.zeros(x.shape[1], 6)
    table[:, 0::2], table[:, 1::2] = angles.sin(), angles.cos()
    return x + table


FOLLOWED = {
    "view": lambda x: x.view(len(x), -1).view(x.size(0) * x.size(1), 2, 3).transpose(0, 1).flatten(),
    "heads": lambda x: x.unflatten(2, (2, 3)).transpose(1, 2).reshape(-1, x.shape[1], 3),
    "mean by hand": lambda x: x.sum(1) / x.shape[1] + x.sum() / x.numel(),
    "powers": lambda x: x * x.shape[1] ** -0.5 + 1 / len(x) + math.ceil(x.shape[1] / 4),
    "remainder": lambda x: x + x.shape[1] % 5 + x.shape[1] // 3,
    "half": lambda x: x[:, x.shape[1] // 2 :] * x[:, x.shape[1] - 1, None],
    "table": lambda x: x + TABLE[: x.shape[1]] + F.gelu(F.embedding(ag.arange(x.shape[1]) // 2 * 2, TABLE)),
    "promoted": lambda x: x * ((ag.arange(x.shape[1]) % 3) * 0.5)[:, None],
    "class token": lambda x: ag.cat([TABLE[:1].expand(len(x), -1, -1), x], 1)[:, ::2],
    "likes": lambda x: (
        ag.ones_like(x) + x.new_zeros(x.shape),
        ag.eye(x.shape[1]),
        ag.ones(len(x), 2).tril(),
    ),
    "last steps": lambda x: (x[ag.arange(len(x)), -1], x.flip(1).roll(1, 1).cumsum(1), x.sort(1).values),
    "statistics": lambda x: (x.mean((0, 1)), x.var((1, 2)), F.group_norm(x.mT, 2), F.rms_norm(x, 6)),
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
    "loss": lambda x: F.cross_entropy(x.flatten(0, 1), x.argmax(2).flatten()) + F.mse_loss(x, 2 * x),
    "padded to a multiple": lambda x: F.pad(x, (0, 0, 0, -x.shape[1] % 4)).reshape(len(x), -1, 24),
    "resized": lambda x: F.interpolate(F.interpolate(x.mT, scale_factor=1.5, mode="linear"), size=x.shape[1]),
    "size": lambda x: (x, x.shape[1] + 1),
    "written": written,
    "causal": causal,
    "sinusoids": sinusoids,
}


@pytest.mark.parametrize("name", FOLLOWED)
def test_a_size_is_followed(name):
    run = exported(function := FOLLOWED[name], noise(1, 5, 6), **FREE)
    for batch, length in (1, 5), (7, 1), (3, 22), (5, 5), (2, 200):
        assert_agrees(run, function, noise(batch, length, 6))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 2 if x.shape[1] > 5000 else x,
        lambda x: x * 2 if len(x[0]) > 5000 else x,
        lambda x: x * 2 if x.numel() > 10000 else x,
        lambda x: x / min(x.size(1), 5000),
        lambda x: x + x.shape[1] // 5000,
        lambda x: x + x.shape[1] % 5000,
        lambda x: x * (int(x.shape[1]) > 5000),
        lambda x: x * (math.sqrt(x.shape[1]) > 71),
        lambda x: x + ag.ones_like(x[:, :5000]).sum(),
    ],
)
def test_a_bend_that_no_probe_reaches_is_refused_by_the_model(function):
    with warnings.catch_warnings(action="ignore"):
        run = exported(function, noise(2, 5, 1), **FREE)
    assert "len" not in globals()
    assert_agrees(run, function, noise(3, 40, 1))
    with pytest.raises(Exception, match="this model|slice is cut short"):
        run(noise(2, 6000, 1))


def test_a_limit_of_the_code_is_the_models_and_is_announced():
    def function(x):
        assert x.shape[1] <= 8
        return x + TABLE[: x.shape[1]]

    with pytest.warns(ExportWarning, match=r"unless a size <= 8, as at test_sizes.py:\d+"):
        run = exported(function, noise(2, 8, 6), **FREE)
    assert_agrees(run, function, noise(3, 2, 6))
    with pytest.raises(Exception, match="needs a size <= 8"):
        run(noise(2, 9, 6))


def test_a_dims_range_is_kept_and_widens_what_is_checked():
    def function(x):
        return x / math.sqrt(len(x))

    with pytest.warns(ExportWarning, match="2 <= n <= 3000"):
        run = exported(function, noise(4), dynamic_shapes=[{0: Dim("n", min=2, max=3000)}])
    assert_agrees(run, function, noise(2500))
    for size in 1, 3001:
        with pytest.raises(Exception, match="this model needs n"):
            run(noise(size))


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda x: sum(x[:, i] for i in range(x.shape[1])), "loop over a free axis"),
        (lambda x: ag.stack([row.sum() for row in x]), "loop over a free axis"),
        (lambda x: ag.stack(x.unbind(1)), "loop over a free axis"),
        (lambda x: x.view(2, 30), r"cannot leave batch free: .*\(\d+, 5, 6\).*view"),
        (lambda x: x if x.shape[1] == 5 else -x, "cannot leave length free: .*another way"),
        (lambda x: x + ag.tensor(np.cos(np.arange(x.shape[1])))[:, None], "at .*constant that differs"),
        (lambda x: F.avg_pool1d(x.mT, x.shape[1]), "avg_pool at .*changes with a free size"),
        (lambda x: F.adaptive_avg_pool1d(x.mT, 3), "adaptive_avg_pool at .*changes with a free size"),
    ],
)
def test_what_cannot_follow_a_size_is_refused_at_export(function, complaint):
    with pytest.raises(ExportError, match=complaint):
        ag.onnx.export(function, noise(2, 5, 6), **FREE)


def test_a_size_of_one_that_is_squeezed_away_is_not_promised():
    options = {"dynamic_shapes": {"x": {0: "batch"}}}
    with pytest.raises(ExportError, match="size 1 apart"):
        ag.onnx.export(lambda x: x.squeeze(), noise(1, 3, 1), **options)
    with pytest.warns(ExportWarning, match="batch > 1"):
        run = exported(lambda x: x.squeeze(), noise(2, 3, 1), **options)
    assert run(noise(9, 3, 1))[0].shape == (9, 3)
    with pytest.raises(Exception, match="batch >= 2"):
        run(noise(1, 3, 1))


def test_unnamed_axes_that_must_agree_are_one():
    def function(x, y):
        return ag.cat([x, y], 1)

    run = exported(function, (noise(4, 4), noise(4, 4)), dynamic_axes={"x": [0, 1], "y": [0, 1]})
    assert [x.shape for x in run.session.get_inputs()] == [["x_0", "x_1"], ["x_0", "y_1"]]
    assert_agrees(run, function, noise(3, 2), noise(3, 9))


def test_fixed_axes_may_be_looped_over_and_branched_on():
    model = nn.ConvLSTM(2, 3, batch_first=True)
    run = exported(model, noise(2, 3, 2, 4, 4), dynamic_axes={"input": [0]})
    assert_agrees(run, model, noise(5, 3, 2, 4, 4))
    with pytest.raises(Exception, match="invalid dimensions"):
        run(noise(5, 4, 2, 4, 4))
