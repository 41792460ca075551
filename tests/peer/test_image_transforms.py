"""Resizing and rotating tensors, against the PyTorch functions that torchvision calls for them."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import autograd as ag
from nn.data.transforms import functional as TF

SIZES = st.tuples(st.integers(2, 50), st.integers(2, 50))


def noise(size):
    return np.random.default_rng(0).random((2, 3, *size), np.float32)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic"])
@given(old=SIZES, new=SIZES, antialias=st.booleans())
def test_resize(mode, old, new, antialias):
    smooth = antialias and "nearest" not in mode
    expected = torch.nn.functional.interpolate(torch.tensor(noise(old)), new, mode=mode, antialias=smooth)
    found = TF.resize(ag.tensor(noise(old)), new, mode, antialias=antialias)
    np.testing.assert_allclose(found.numpy(), expected.numpy(), atol=2e-5)


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
@pytest.mark.parametrize("angle", [-131.7, 8.3, 77.1])
def test_rotate(mode, angle):
    images, cos, sin = noise((20, 30)), math.cos(math.radians(angle)), math.sin(math.radians(angle))
    turn = torch.tensor([[[cos, -sin * 20 / 30, 0], [sin * 30 / 20, cos, 0]]] * 2)
    grid = torch.nn.functional.affine_grid(turn, images.shape, align_corners=False)
    expected = torch.nn.functional.grid_sample(torch.tensor(images), grid, mode, align_corners=False)
    np.testing.assert_allclose(TF.rotate(ag.tensor(images), angle, mode).numpy(), expected.numpy(), atol=2e-5)
