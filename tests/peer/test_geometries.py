"""Random geometries of convolution, pooling, resizing and padding, against PyTorch."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import autograd as ag
import nn.functional as F

sweep = settings(max_examples=60, deadline=None, derandomize=True)


def axes(rank, least, most):
    return st.tuples(*[st.integers(least, most)] * rank)


def images(data, rank, channels=None):
    """A shape with a batch of 0 to 2, or without a batch."""
    batch = data.draw(st.sampled_from([(2,), (1,), (), (0,)]))
    return *batch, channels or data.draw(st.integers(1, 3)), *data.draw(axes(rank, 1, 9))


def results(library, function, arrays, options):
    inputs = [library.tensor(array, requires_grad=True) for array in arrays]
    outputs = function(*inputs, **options)
    out, *others = outputs if isinstance(outputs, tuple) else (outputs,)
    out.backward(library.tensor(np.random.default_rng(1).normal(size=out.shape)))
    return [x.detach().numpy() for x in (out, *others, *[x.grad for x in inputs])]


def agree(name, *shapes, **options):
    """Values, indices and gradients are PyTorch's, unless it refuses the geometry."""
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=shape) for shape in shapes]
    try:
        expected = results(torch, getattr(torch.nn.functional, name), arrays, options)
    except (RuntimeError, ValueError):
        return
    if 0 in expected[0].shape[2:]:  # PyTorch does not check an empty batch's geometry
        return
    for actual, wanted in zip(results(ag, getattr(F, name), arrays, options), expected, strict=True):
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        assert_allclose(actual, wanted, atol=1e-10)


def convolution(data, rank):
    groups, inputs, outputs = data.draw(axes(3, 1, 3))
    steps = {name: data.draw(axes(rank, 1, 3)) for name in ("stride", "dilation")}
    return inputs, outputs, data.draw(axes(rank, 1, 3)), {"groups": groups, **steps}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("rank", [1, 2, 3])
@sweep
@given(st.data())
def test_convolution(rank, data):
    inputs, outputs, kernel, options = convolution(data, rank)
    padding, groups = data.draw(axes(rank, 0, 3) | st.sampled_from(["same", "valid"])), options["groups"]
    if padding == "same":
        options["stride"] = 1
    shapes = images(data, rank, inputs * groups), (outputs * groups, inputs, *kernel), (outputs * groups,)
    agree(f"conv{rank}d", *shapes, padding=padding, **options)


@pytest.mark.parametrize("rank", [1, 2])
@sweep
@given(st.data())
def test_transposed_convolution(rank, data):
    inputs, outputs, kernel, options = convolution(data, rank)
    limits, groups = map(max, options["stride"], options["dilation"]), options["groups"]
    options["output_padding"] = [data.draw(st.integers(0, limit - 1)) for limit in limits]
    shapes = images(data, rank, inputs * groups), (inputs * groups, outputs, *kernel), (outputs * groups,)
    agree(f"conv_transpose{rank}d", *shapes, padding=data.draw(axes(rank, 0, 2)), **options)


def window(data, rank):
    kernel = data.draw(axes(rank, 1, 4))
    return {
        "kernel_size": kernel,
        "stride": data.draw(axes(rank, 1, 4)),
        "padding": [data.draw(st.integers(0, size // 2)) for size in kernel],
    }


@pytest.mark.parametrize("rank", [1, 2, 3])
@sweep
@given(st.data(), st.booleans())
def test_max_pooling(rank, data, ceil_mode):
    shape, options = images(data, rank), window(data, rank)
    # PyTorch's backward writes out of bounds for a window that holds only padding.
    dilation = [data.draw(st.integers(1, min(size, 3))) for size in shape[-rank:]]
    agree(f"max_pool{rank}d", shape, dilation=dilation, ceil_mode=ceil_mode, return_indices=True, **options)


@pytest.mark.parametrize("rank", [1, 2, 3])
@sweep
@given(st.data(), st.booleans(), st.booleans())
def test_average_pooling(rank, data, ceil_mode, count_include_pad):
    options = window(data, rank) | {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    if rank > 1:
        options["divisor_override"] = data.draw(st.sampled_from([None, 3]))
    agree(f"avg_pool{rank}d", images(data, rank), **options)


@pytest.mark.parametrize("rank", [1, 2, 3])
@sweep
@given(st.data())
def test_adaptive_pooling(rank, data):
    shape, size = images(data, rank), data.draw(axes(rank, 1, 7))
    agree(f"adaptive_avg_pool{rank}d", shape, output_size=size)
    agree(f"adaptive_max_pool{rank}d", shape, output_size=size, return_indices=True)


@pytest.mark.parametrize("rank", [1, 2, 3])
@sweep
@given(st.data())
def test_interpolation(rank, data):
    linear = ["linear", "bilinear", "trilinear"][rank - 1]
    options = {"mode": data.draw(st.sampled_from([linear, "nearest", "nearest-exact", "area"]))}
    if options["mode"] == linear:
        options["align_corners"] = data.draw(st.booleans())
    if data.draw(st.booleans()):
        options["size"] = data.draw(axes(rank, 1, 12))
    else:
        options["scale_factor"] = data.draw(
            st.tuples(*[st.sampled_from([0.5, 0.75, 1.0, 1.5, 2.0, 3.0])] * rank)
        )
        options["recompute_scale_factor"] = data.draw(st.booleans())
    agree("interpolate", (2, 2, *data.draw(axes(rank, 2, 9))), **options)


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
@sweep
@given(st.data(), st.integers(1, 3))
def test_padding(mode, data, rank):
    shape = 2, 2, *data.draw(axes(rank, 6, 8))
    agree(
        "pad",
        shape,
        pad=data.draw(axes(2 * rank, -2, 4)),
        mode=mode,
        value=1.5 if mode == "constant" else None,
    )


@sweep
@given(st.data(), axes(2, 1, 3))
def test_patches(data, dilation):
    shape, options = images(data, 2), window(data, 2) | {"dilation": dilation}
    agree("unfold", shape, **options)
    try:
        columns = torch.nn.functional.unfold(torch.zeros(shape), **options)
    except RuntimeError:
        with pytest.raises(ValueError, match="unfold"):
            F.unfold(ag.zeros(shape), **options)
    else:
        agree("fold", tuple(columns.shape), output_size=shape[-2:], **options)
