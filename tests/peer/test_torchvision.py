"""The colour changes and warps, against torchvision's own."""

import importlib
import importlib.machinery
import importlib.util
import inspect
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import autograd as ag
from nn.data import transforms


@pytest.fixture(scope="module")
def theirs():
    """Only its transforms are loaded: they are Python, and so need no build that matches PyTorch's."""
    spec = importlib.machinery.PathFinder.find_spec("torchvision", [f"{sys.prefix}/apart", *sys.path])
    spec = spec or pytest.skip("torchvision is not installed")
    sys.modules.setdefault("torchvision", importlib.util.module_from_spec(spec))
    return importlib.import_module("torchvision.transforms")


def picture(library, kind, channels):
    pixels = np.random.default_rng(0).integers(20, 230, (channels, 21, 30), dtype=np.uint8)
    pixels[:, 0, 0] = 77  # a grey one
    if kind == "pillow":
        return Image.fromarray(pixels.transpose(1, 2, 0).squeeze())
    return library.tensor(pixels if kind == "bytes" else (pixels / 255).astype(np.float32))


CORNERS = [[0, 0], [29, 0], [29, 20], [0, 20]], [[3, 2], [25, 1], [27, 17], [1, 19]]
CALLS = [
    *[
        (f"adjust_{what}", x)
        for what in ("brightness", "contrast", "saturation", "sharpness")
        for x in (0.3, 1.7)
    ],
    *[("adjust_hue", -0.4), ("adjust_hue", 0.13), ("adjust_gamma", 0.6, 1.1), ("invert",), ("solarize", 0.5)],
    *[("posterize", 3), ("autocontrast",), ("equalize",), ("gaussian_blur", 5), ("vflip",)],
    *[("gaussian_blur", [3, 7], [0.5, 2.0]), ("ten_crop", (5, 8)), ("ten_crop", 4, True)],
    *[("affine", 25.0, [3, -2], 1.2, [10.0, -5.0], mode, fill) for mode in (0, 2) for fill in (None, 1)],
    ("affine", -70.0, [0, 1], 0.8, 7.0, 2, None, [4, 9]),
    *[("perspective", *CORNERS, 2, fill) for fill in (None, 1)],
]


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("kind", ["pillow", "bytes", "floats"])
@pytest.mark.parametrize("call", CALLS, ids=str)
def test_pixels(theirs, call, kind, channels):
    name, *arguments = call
    if kind == "floats" and name in ("posterize", "equalize"):
        with pytest.raises(TypeError, match="uint8"):
            getattr(transforms.functional, name)(picture(ag, kind, channels), *arguments)
        return
    got, wanted = (
        np.asarray(getattr(module.functional, name)(picture(library, kind, channels), *arguments))
        for module, library in ((transforms, ag), (theirs, torch))
    )
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    differences = np.abs(got.astype(float) - wanted)
    assert differences.max() <= {"floats": 1e-5, "bytes": 1, "pillow": 1}[kind]
    assert np.mean(differences > 0.5) < 0.01  # a byte may round the other way


@pytest.mark.parametrize("source", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("target", ["uint8", "int16", "float64"])
def test_dtypes(theirs, source, target):
    top = 1 if source == "float32" else np.iinfo(source).max
    pixels = np.linspace(0, top, 50).astype(source).reshape(1, 5, 10)
    got = transforms.ConvertImageDtype(getattr(ag, target))(ag.tensor(pixels))
    wanted = theirs.ConvertImageDtype(getattr(torch, target))(torch.tensor(pixels))
    np.testing.assert_allclose(got.numpy(), wanted.numpy(), strict=True)


@pytest.mark.parametrize("name", transforms.everyday.__all__ + transforms.jitter.__all__)
def test_arguments(theirs, name):
    mine, peers = (
        [
            (p.name, p.default)
            for p in inspect.signature(getattr(module, name)).parameters.values()
            if p.name not in ("interpolation", "args", "kwargs")
        ]
        for module in (transforms, theirs)
    )
    assert mine == peers


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("ColorJitter", (0.4, (0.5, 0.9), 1.5, 0.1)),
        ("RandomAffine", (20, (0.2, 0.1), (0.7, 1.1), 15)),
        ("RandomPerspective", (0.6, 0.7)),
        ("RandomErasing", (0.8,)),
        ("GaussianBlur", (3,)),
        ("RandAugment", (1, 20)),
        ("TrivialAugmentWide", ()),
    ],
)
def test_random_changes_are_as_large(theirs, name, arguments):
    sizes = []
    for module, library in (transforms, ag), (theirs, torch):
        library.manual_seed(0)
        transform, image = getattr(module, name)(*arguments), picture(library, "bytes", 3)
        sizes.append([(transform(image).float() - image).abs().mean().item() for _ in range(300)])
    assert abs(np.mean(sizes[0]) - np.mean(sizes[1])) < 4 * np.std(sizes) * (2 / 300) ** 0.5
