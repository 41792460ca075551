"""ONNX Runtime gives our results within 1e-4, at sizes that the export has not seen."""

import pytest

import autograd as ag
import nn
from nn import models
from tests.peer.test_onnx.running import assert_agrees, exported
from tests.peer.test_onnx.test_sizes import noise
from tests.test_autograd.table.rows_regions import random_rois

pytestmark = pytest.mark.filterwarnings("error::autograd.onnx.ExportWarning")
IMAGE = 3, 32, 32

MODELS = {
    **{
        name: (lambda name=name: models.classifier(name, 3, 32, 5, width=0.125), IMAGE)
        for name in models.CLASSIFIERS
    },
    "alexnet for large images": (lambda: models.alexnet(num_classes=5, width=0.125), (3, 130, 130)),
    "vgg11 for large images": (lambda: models.vgg11(num_classes=5, width=0.0625), (3, 96, 128)),
    "googlenet for large images": (lambda: models.googlenet(width=0.125, transform_input=True), (3, 70, 70)),
    "resnet18 for large images": (lambda: models.resnet18(width=0.125), (3, 70, 70)),
    "autoencoder": (models.autoencoder, (1, 28, 28)),
    "conv_autoencoder": (lambda: models.conv_autoencoder(image_size=(28, 30)), (1, 28, 30)),
    "dcgan": (lambda: nn.Sequential(*models.dcgan(width=0.25)), (100,)),
    "cyclegan": (lambda: models.residual_generator(width=0.0625, blocks=1), (3, 16, 20)),
    "patch_discriminator": (lambda: models.patch_discriminator(width=0.0625), (3, 40, 40)),
    "unet": (lambda: models.unet(widths=(4, 8, 8)), (3, 18, 21)),
    "fcn": (lambda: models.fcn(widths=(4, 8, 8)), (3, 18, 21)),
}


def settled(model, shape):
    """With the statistics of real batches, so that the signal reaches the end."""
    for layer in model.modules():
        layer.momentum = 1.0
    with ag.no_grad():
        # With full-sized branches, an untrained ResNet-152 turns one rounding of its input into 2e-4.
        for name, parameter in model.named_parameters():
            parameter *= 0.25 if name.endswith(("bn2.weight", "bn3.weight")) else 1
        model(noise(12, *shape))
    return model.eval()


@pytest.mark.parametrize("name", MODELS)
def test_a_model_runs_at_another_batch_size(name):
    ag.manual_seed(0)
    build, shape = MODELS[name]
    model = settled(build(), shape)
    run = exported(model, noise(1, *shape), input_names=["x"], dynamic_axes={"x": {0: "batch"}})
    assert run.session.get_outputs()[0].shape[0] == "batch"
    assert_agrees(run, model, noise(9, *shape))


@pytest.mark.parametrize("pooling", ["pool", "align"])
def test_fast_rcnn_runs_on_other_numbers_of_images_and_regions(pooling):
    def inputs(images, regions):
        return noise(images, 3, 18, 21), ag.tensor(random_rois(regions, images, 18)).float()

    model = models.fast_rcnn(widths=(4, 8), hidden=(16,), bins=3, pooling=pooling).eval()
    run = exported(model, inputs(2, 5), dynamic_shapes=[{0: "batch"}, {0: "regions"}])
    assert_agrees(run, model, *inputs(3, 11))


@pytest.mark.parametrize("name", ["unet", "fcn", "resnet18 for large images"])
def test_a_model_runs_on_images_of_other_sizes(name):
    build, shape = MODELS[name]
    model = settled(build(), shape)
    run = exported(model, noise(2, *shape), dynamic_shapes=[{0: "batch", 2: "height", 3: "width"}])
    for size in (1, 3, 40, 33), (3, 3, 57, 64):
        assert_agrees(run, model, noise(*size))


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.LSTM(4, 6),
        lambda: nn.LSTM(4, 6, 2, batch_first=True, bidirectional=True, dropout=0.5),
        lambda: nn.GRU(4, 6, 2, bidirectional=True),
        lambda: nn.RNN(4, 6, bias=False),
        lambda: nn.RNN(4, 6, nonlinearity="relu"),
    ],
)
def test_a_recurrent_layer_runs_at_other_lengths(build):
    run = exported(model := build().eval(), noise(5, 1, 4), dynamic_axes={"input": [0, 1]})
    for shape in (17, 9, 4), (1, 1, 4):
        assert_agrees(run, model, noise(*shape))


def test_an_lstm_takes_its_state():
    model, state = nn.LSTM(4, 6), {1: "batch"}
    example = noise(5, 2, 4), (noise(1, 2, 6), noise(1, 2, 6))
    run = exported(model, example, dynamic_shapes=({0: "length", 1: "batch"}, (state, state)))
    assert [x.name for x in run.session.get_inputs()] == ["input", "hx_0", "hx_1"]
    assert_agrees(run, model, noise(17, 9, 4), (noise(1, 9, 6), -noise(1, 9, 6)))


class Translator(nn.Module):
    def __init__(self, batch_first):
        super().__init__()
        self.words, self.places, self.head = nn.Embedding(11, 8), nn.Embedding(64, 8), nn.Linear(8, 11)
        self.core = nn.Transformer(8, 2, 1, 1, 16, activation="gelu", batch_first=batch_first)
        self.turn = (lambda x: x) if batch_first else (lambda x: x.transpose(0, 1))

    def embed(self, tokens):
        return self.turn(self.words(tokens) + self.places(ag.arange(tokens.size(1))))

    def forward(self, source, target):
        mask, padding = self.core.generate_square_subsequent_mask(target.size(1)), source == 0
        masks = {"tgt_mask": mask, "src_key_padding_mask": padding, "memory_key_padding_mask": padding}
        return self.head(self.core(self.embed(source), self.embed(target), **masks))


@pytest.mark.parametrize(("batch_first", "opset"), [(True, None), (False, 14)])
def test_a_transformer_runs_at_other_batch_sizes_and_lengths(batch_first, opset):
    ag.manual_seed(0)
    model, example = Translator(batch_first).eval(), (ag.randint(11, (2, 6)), ag.randint(11, (2, 4)))
    axes = {"source": {0: "batch", 1: "read"}, "target": {0: "batch", 1: "written"}}
    run = exported(model, example, dynamic_axes=axes, opset_version=opset)
    for batch, read, written in (9, 21, 30), (1, 3, 1):
        assert_agrees(run, model, ag.randint(11, (batch, read)), ag.randint(11, (batch, written)))
