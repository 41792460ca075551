"""`numbagrad export`: a run's trained model as an ONNX file."""

import argparse
import json
from pathlib import Path

import autograd as ag
import nn
from nn import parallel
from numbagrad.cli.run_folder import load_model
from numbagrad.cli.settings import number

FILE = "model.onnx"


def register(commands: argparse._SubParsersAction) -> None:
    """Add the subcommand."""
    text = (
        "Write a run's model as ONNX. It takes `images`, float32 of shape (batch, channels, height, width) "
        "from 0 to 1, and gives `logits`. The class names are in its metadata."
    )
    parser = commands.add_parser("export", help="write a trained model as an ONNX file", description=text)
    parser.add_argument("folder", metavar="RUN", help="a folder that `numbagrad train` wrote")
    parser.add_argument("--out", metavar="FILE", help=f"where to write it (default: RUN/{FILE})")
    parser.add_argument("--opset", metavar="N", type=number(int, 7), help="ONNX's version of its operators")
    parser.set_defaults(run=export)


class _Normalizing(nn.Module):
    """The model behind the last step of its preprocessing, which whoever uses the file need not know."""

    def __init__(self, model: nn.Module, mean: list[float], std: list[float]) -> None:
        super().__init__()
        self.model = model
        self.register_buffer("mean", ag.tensor(mean, ag.float32).reshape(-1, 1, 1))
        self.register_buffer("std", ag.tensor(std, ag.float32).reshape(-1, 1, 1))

    def forward(self, images: ag.Tensor) -> ag.Tensor:
        return self.model((images - self.mean) / self.std)


def export(args: argparse.Namespace) -> None:
    """Run the subcommand."""
    if parallel.rank() > 0:
        return
    model, run = load_model(args.folder)
    preprocessing, path = run.preprocessing, args.out or Path(args.folder, FILE)
    program = ag.onnx.export(
        _Normalizing(model, preprocessing.mean, preprocessing.std),
        ag.zeros(1, *preprocessing.input_shape),
        output_names=["logits"],
        dynamic_axes={"images": {0: "batch"}},
        opset_version=args.opset,
    )
    program.model_proto.metadata_props.add(key="classes", value=json.dumps(run.classes))
    program.save(path)
    print(f"Wrote {path}, for images of shape (batch, {', '.join(map(str, preprocessing.input_shape))})")
