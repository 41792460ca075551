"""The published ResNet weights, from Hugging Face. Needs huggingface_hub, scikit-image and PyTorch."""

import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import skimage.data
import torch
from PIL import Image

import autograd as ag
from nn import models
from tests.peer import architectures

EGYPTIAN_CAT = 285


@pytest.fixture(scope="module")
def cat():
    picture = Image.fromarray(skimage.data.chelsea()).resize((353, 235), Image.Resampling.BICUBIC)
    pixels = np.asarray(picture.crop((64, 5, 288, 229))) / 255
    return np.float32((pixels - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).transpose(2, 0, 1)[None]


@pytest.mark.parametrize(
    ("name", "how"), [("resnet18", {"pretrained": True}), ("resnet50", {"weights": "DEFAULT"})]
)
def test_logits_are_those_of_the_same_weights_in_pytorch(cat, name, how):
    with ag.no_grad():
        logits = getattr(models, name)(**how).eval()(ag.tensor(cat))
    state = safetensors.torch.load_file(
        huggingface_hub.hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors")
    )
    expected = architectures.resnet(state, torch.tensor(cat), training=False)
    np.testing.assert_allclose(logits.numpy(), expected.numpy(), atol=5e-4)
    assert logits.argmax().item() == EGYPTIAN_CAT
    if name == "resnet18":
        assert logits.softmax(1).max().item() == pytest.approx(0.966, abs=0.01)


def test_the_weights_bring_their_preprocessing(cat):
    weights = models.ResNet18_Weights.DEFAULT
    image = weights.transforms()(Image.fromarray(skimage.data.chelsea()))
    assert np.abs(image.numpy() - cat[0]).mean() < 0.15  # the crop may be a pixel off
    assert models.resnet18(weights=weights).eval()(image[None]).argmax().item() == EGYPTIAN_CAT
