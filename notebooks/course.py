"""What the notebooks share: the digits, a training recipe, ways to show results, and their size."""

import os
import warnings

import matplotlib.pyplot as plt
from IPython.display import Markdown, display

import autograd as ag
import nn.functional as F
import optim
from nn import training
from nn.data import DataLoader, TensorDataset, augment, load_images, make_grid

# Hugging Face's download bar would fill the output, and wants widgets.
os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
warnings.filterwarnings("ignore", "IProgress not found")
plt.rcParams.update({"figure.dpi": 80, "axes.spines.top": False, "axes.spines.right": False})


def sized(full, reduced):
    """`full`, unless NUMBAGRAD_REDUCED=1 asks for a run that only shows that the code works."""
    return reduced if os.environ.get("NUMBAGRAD_REDUCED") == "1" else full


def digits(side=8):
    """The embedded digits at `side` pixels, from 0 to 1: training images and labels, then the test ones."""
    data, parts = load_images("digits"), []
    for part in data.train, data.test:
        images, labels = (tensor[: sized(None, 96)] for tensor in part.tensors())
        parts += [F.interpolate(images, size=side, mode="bilinear"), labels]
    return parts


def placed(images, side):
    """Each image at a random place on an empty square of `side` pixels."""
    return augment.Crop(side, padding=side - images.shape[-1])(images)


def shuffled(inputs, targets, batch_size=32):
    """A loader that deals the examples anew in each epoch."""
    return DataLoader(TensorDataset(inputs, targets), batch_size, shuffle=True)


def train(model, inputs, targets, loss=F.cross_entropy, *, epochs, lr, batch_size=32):
    """Fit with Adam, at a rate that rises to `lr` and falls again. Returns the history."""
    batches, epochs = shuffled(inputs, targets, batch_size), sized(epochs, 1)
    optimizer = optim.Adam(model.parameters())
    scheduler = optim.lr_scheduler.OneCycleLR(optimizer, lr, total_steps=epochs * len(batches))
    schedule = {"scheduler": scheduler, "schedule_every": "batch"}
    return training.fit(model, optimizer, batches, loss, epochs=epochs, progress=False, **schedule)


def accuracy(model, inputs, labels):
    """The share of the labels that the model gets right."""
    return training.evaluate(model, [(inputs, labels)])["accuracy"]


def panels(columns, rows=1, width=3.0, height=2.8, **options):
    """A flat list of axes in a new figure; `width` and `height` are each one's, in inches."""
    size = columns * width, rows * height
    return plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False, **options)[
        1
    ].ravel()


def show(rows, count=12, **colouring):
    """A labelled row for each batch of one-channel images, as dark ink unless `colouring` says otherwise."""
    axes = panels(1, len(rows), width=0.7 * count + 1.5, height=0.78)
    colouring = {"cmap": "gray_r", "vmin": 0, "vmax": 1} | colouring
    for ax, (label, images) in zip(axes, rows.items(), strict=True):
        strip = make_grid(images[:count].detach().float(), nrow=count, padding=1, pad_value=ag.nan)[0]
        palette = plt.get_cmap(colouring["cmap"]).with_extremes(bad="lightsteelblue")
        ax.imshow(strip, interpolation="nearest", **colouring | {"cmap": palette})
        ax.set_ylabel(label, rotation=0, ha="right", va="center")
        ax.set(xticks=[], yticks=[], frame_on=False)
    plt.show()


def table(header, rows):
    """Show rows of text or numbers under a header."""
    lines = [header, ["---"] * len(header), *rows]
    display(Markdown("\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)))


def report(measure, scores, baseline, baseline_score):
    """Show each model's held-out score beside a trivial baseline's. docs/learning.md collects these rows."""
    rows = [
        (model, measure, f"{score:.3f}", baseline, f"{baseline_score:.3f}") for model, score in scores.items()
    ]
    table(["model", "held-out measure", "score", "trivial baseline", "its score"], rows)
