"""`numbagrad predict`: classify image files with a trained model."""

import argparse

import numpy as np

import autograd as ag
import nn.functional as F
from nn import parallel
from numbagrad.cli.run_folder import load_model
from numbagrad.cli.settings import number

BATCH_SIZE = 64


def register(commands: argparse._SubParsersAction) -> None:
    """Add the subcommand."""
    text = "Print a line for each image: its path, its class and that class's probability, between tabs."
    parser = commands.add_parser(
        "predict", help="classify image files with a trained model", description=text
    )
    parser.add_argument("folder", metavar="RUN", help="a folder that `numbagrad train` wrote")
    parser.add_argument("images", metavar="IMAGE", nargs="+", help="an image file of any size")
    parser.add_argument(
        "--top", metavar="K", type=number(int, 1), default=1, help="print the K likeliest classes"
    )
    parser.set_defaults(run=predict)


def predict(args: argparse.Namespace) -> None:
    """Run the subcommand."""
    if parallel.rank() > 0:
        return
    model, run = load_model(args.folder)
    for start in range(0, len(args.images), BATCH_SIZE):
        paths = args.images[start : start + BATCH_SIZE]
        with ag.no_grad():
            probabilities = F.softmax(model(run.preprocessing.read(paths)), dim=1).numpy()
        for path, row in zip(paths, probabilities, strict=True):
            likeliest = np.argsort(-row, kind="stable")[: args.top]
            print(path, *(f"{run.classes[label]}\t{row[label]:.4f}" for label in likeliest), sep="\t")
