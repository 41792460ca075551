"""The arguments of `export`, its errors, and the command."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import autograd as ag
import nn
from autograd.onnx import ExportError, ExportWarning, TrainingMode, program
from numbagrad.cli import main
from numbagrad.cli.run_folder import load_model
from tests.peer.test_onnx.running import assert_agrees, exported
from tests.peer.test_onnx.test_sizes import noise


def small():
    layers = nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU(inplace=True), nn.Dropout(), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(12, 500), nn.LayerNorm(500), nn.Softmax(1))


def test_a_module_is_exported_in_eval_mode_and_left_as_it_was():
    model, x = small(), noise(2, 2, 4, 4)
    model[1].eval()
    before = {name: value.tolist() for name, value in model.state_dict().items()}
    run = exported(model, x, verify=True, dynamo=False, do_constant_folding=True)
    assert [layer.training for layer in model][:3] == [True, False, True]
    assert {name: value.tolist() for name, value in model.state_dict().items()} == before
    assert_agrees(run, model.eval(), x)


@pytest.mark.parametrize("opset", [11, 13, 17, 20])
def test_an_opset_is_kept(opset):
    result = ag.onnx.export(
        small(), noise(2, 2, 4, 4), opset_version=opset, dynamic_axes={"input": [0]}, verify=True
    )
    assert result.model_proto.opset_import[0].version == opset


def test_an_opset_that_is_too_old_is_raised_with_a_warning():
    with pytest.warns(ExportWarning, match="later opset than 12"):
        result = ag.onnx.export(lambda x: x & 6, ag.arange(4), opset_version=12)
    assert (result.model_proto.opset_import[0].version, result(ag.arange(4))[0].tolist()) == (
        18,
        [0, 0, 2, 2],
    )


def test_nested_and_named_arguments():
    def function(pair, scale, *, extra):
        return {"sum": pair[0] * scale + pair[1], "rest": [None, extra["mask"], ag.ones(2)]}

    args, kwargs = ([noise(2), noise(2)], 3), {"extra": {"mask": ag.tensor([True])}}
    for result in ag.onnx.export(function, args, kwargs=kwargs), ag.onnx.export(function, (*args, kwargs)):
        assert [x.name for x in result.model_proto.graph.input] == ["pair_0", "pair_1", "extra_mask"]
        assert [y.tolist() for y in result([ag.ones(2)] * 2, extra=ag.tensor([False]))] == [
            [4, 4],
            [False],
            [1, 1],
        ]


def test_weights_have_their_names_and_can_be_inputs():
    model, x = nn.Linear(3, 2), noise(1, 3)
    graph = ag.onnx.export(model, x, keep_initializers_as_inputs=True).model_proto.graph
    assert {x.name for x in graph.initializer} == {x.name for x in graph.input[1:]} == {"weight", "bias"}
    run = exported(model, x, export_params=False)
    assert run(x, ag.zeros(2, 3), ag.ones(2))[0].tolist() == [[1, 1]]


def test_large_weights_go_beside_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(program, "_MOST_IN_ONE_FILE", 1000)
    model, x = small().eval(), noise(2, 2, 4, 4)
    ag.onnx.export(model, x, tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").stat().st_size < 5000 < (tmp_path / "m.onnx.data").stat().st_size
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert_agrees(lambda x: session.run(None, {"input": x.numpy()}), model, x)


class Doubled(ag.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.save_for_backward(x.exp())
        return x.view(len(x), -1) * factor


def test_functions_checkpoints_and_compiled_modules_export_as_their_ops():
    layer = ag.compile(nn.Linear(6, 2))

    def function(x):
        return ag.checkpoint(layer, Doubled.apply(x, 2.0))

    for _ in range(3):
        function(noise(2, 2, 3))
    assert_agrees(exported(function, noise(2, 2, 3), dynamic_axes={"x": [0]}), function, noise(9, 2, 3))


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.last = ag.zeros(2, 2)

    def forward(self, x):
        self.last = self.last + x
        return self.last


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        (ag.linalg.inv, r"cannot export inv at test_export.py:\d+: ONNX has no operator"),
        (lambda x: x if x.sum() > 0 else -x, r"test_export.py:\d+ reads the values"),
        (lambda x: x * x.max().item(), "reads the values"),
        (lambda x: x[x > 0], "reads the values"),
        (lambda x: ag.tensor(np.sin(x.numpy())), "reads the values"),
        (lambda x: x + ag.randn_like(x), "draws random numbers"),
        (lambda x: x + np.random.rand(), "cannot export add"),
        (nn.Dropout(), "draws random numbers"),
        (nn.BatchNorm1d(2), "changes running_"),
        (Counting(), "differs from call to call"),
        (lambda x: "text", "returns a str"),
    ],
)
def test_what_cannot_be_exported_is_named_and_writes_nothing(model, complaint, tmp_path):
    with pytest.raises(ExportError, match=complaint):
        ag.onnx.export(model, noise(2, 2), tmp_path / "m.onnx", training=TrainingMode.PRESERVE)
    assert not list(tmp_path.iterdir())


def test_an_op_that_no_output_needs_is_no_obstacle():
    assert ag.onnx.export(lambda x: (ag.linalg.inv(x), x + 1)[1], ag.eye(2))(ag.zeros(2, 2))[0].sum() == 4


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"input_names": ["a", "b"]}, "one name each"),
        ({"output_names": ["a", "b"]}, "returns 1 tensors"),
        ({"output_names": ["x"]}, "must differ"),
        ({"dynamic_axes": {"typo": [0]}}, "names .'typo'"),
        ({"dynamic_shapes": {"typo": {0: "n"}}}, "names .'typo'"),
        ({"dynamic_axes": {"x": [2]}}, "no dimension 2"),
        ({"dynamic_axes": {"x": {0: "n", 1: "n"}}}, "n cannot be 3"),
        ({"opset_version": 99}, "opset_version"),
        ({"custom_opsets": {}}, "custom_opsets"),
    ],
)
def test_bad_arguments_are_named(options, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        ag.onnx.export(lambda x: -x, noise(2, 3), **options)


def test_the_file_gives_pytorchs_results():
    theirs = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    ours = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    ours.load_state_dict(theirs.state_dict())
    run, x = exported(ours, noise(2, 3, 8), dynamic_axes={"src": [0, 1]}), noise(7, 11, 8)
    np.testing.assert_allclose(run(x)[0], theirs(torch.from_numpy(x.numpy())).detach(), atol=1e-4)


def test_the_command_exports_a_run(tmp_path, capsys):
    folder = Path(__file__).parents[2] / "test_numbagrad" / "test_cli" / "run-0.1.0"
    assert main(["export", str(folder), "--out", str(tmp_path / "m.onnx")]) == 0
    assert "m.onnx" in capsys.readouterr().out
    (model, run), session = load_model(folder), onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == run.classes
    images = np.random.default_rng(0).integers(256, size=(9, *run.preprocessing.input_shape), dtype=np.uint8)
    (logits,) = session.run(["logits"], {"images": images / np.float32(255)})
    np.testing.assert_allclose(
        logits, model(run.preprocessing.normalize()(images)).detach().numpy(), atol=1e-4
    )
