"""Measuring a model without changing it."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import autograd as ag
import nn
import nn.functional as F
from autograd.core.blocks import Reversible, Step, restorer
from autograd.core.modes import state
from autograd.core.trees import leaves
from nn import parallel
from nn.data.collate import as_array
from nn.functional.tally import Classes
from nn.training.averages import Average, Loss, measure


class evaluating(Reversible):
    """Evaluation mode and no gradients. Afterwards each layer is back in its own mode."""

    def __init__(self, model: Callable) -> None:
        self.layers = list(model.modules()) if isinstance(model, nn.Module) else []

    def undoing(self) -> list[Step]:
        return [restorer(state, "grad_enabled"), *[restorer(layer, "training") for layer in self.layers]]

    def begin(self) -> None:
        if self.layers:
            self.layers[0].eval()
        state.grad_enabled = False


def inputs_and_targets(batch: Any) -> tuple[list, Any]:
    """The model's arguments and the targets, which come last in a batch."""
    if not isinstance(batch, tuple | list) or len(batch) < 2:
        raise ValueError(
            "each batch must be (inputs, targets); for one whole batch, pass [(inputs, targets)]"
        )
    return list(batch[:-1]), batch[-1]


def count_examples(inputs: list, targets: Any) -> int:
    """The size of a batch. The length of a tuple or a dict of targets is not that."""
    arrays = [x for x in (targets, *leaves(inputs)) if isinstance(x, ag.Tensor | np.ndarray) and x.ndim]
    return len(arrays[0] if arrays else targets)


def evaluate(model: nn.Module, batches: Iterable, loss: Loss = F.cross_entropy) -> dict[str, float]:
    """The mean `loss` over all targets that count and, if they are class numbers, the `accuracy`.

    `loss` is as in `fit`. Under MPI each rank passes its share, and all get the same result.
    """
    average, hits = Average(), np.zeros(2)
    with evaluating(model):
        for inputs, targets in map(inputs_and_targets, batches):
            if examples := count_examples(inputs, targets):
                outputs = model(*inputs)
                average.add(measured := measure(loss, outputs, targets, examples))
                labels, guesses = _labels_and_guesses(*_judged(outputs, targets, measured.classes))
                hits += int(np.count_nonzero(labels == guesses)), len(labels)
    average, (correct, labelled) = average.over_ranks(), parallel.all_sum(hits).tolist()
    if not average.has_targets:
        raise ValueError(
            f"there are no {'targets that count' if average.examples else 'examples'} to evaluate on"
        )
    return {"loss": average.mean()} | ({"accuracy": correct / labelled} if labelled else {})


def confusion_matrix(model: nn.Module, batches: Iterable, *, ignore_index: int = -100) -> np.ndarray:
    """How often a classifier takes each class (the row) for each class (the column)."""
    counts: Any = 0
    with evaluating(model):
        for inputs, targets in map(inputs_and_targets, batches):
            outputs = model(*inputs)
            labels, guesses = _labels_and_guesses(outputs, targets, [ignore_index])
            if len(labels):
                side = outputs.shape[1]
                counts += np.bincount(labels * side + guesses, minlength=side**2).reshape(side, side)
    counts = sum(parallel.all_gather(counts))
    if not np.any(counts):
        raise ValueError("a confusion matrix needs scores (N, classes, ...) and class numbers (N, ...)")
    return counts


def _judged(outputs: Any, targets: Any, seen: list[Classes]) -> tuple[Any, Any, list[int]]:
    """The scores and targets that accuracy is about, and the classes that the loss ignored.

    Unless the outputs are (N, classes), only the loss knows on which axis the classes lie.
    """
    if len(seen) == 1:
        scores, targets = seen[0].scores, seen[0].targets
        if scores.ndim > 2 or getattr(outputs, "shape", None) != scores.shape:
            outputs = scores
    return outputs, targets, [classes.ignore_index for classes in seen]


def _labels_and_guesses(outputs: Any, targets: Any, ignored: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The true and the predicted class wherever the target is a class that is not ignored.

    Both are empty unless there are scores (N, classes, ...) for two or more classes, and integers (N, ...).
    """
    is_array = not isinstance(targets, tuple | list | dict) or all(map(np.isscalar, leaves(targets)))
    if is_array and isinstance(outputs, ag.Tensor) and outputs.ndim > 1 and outputs.shape[1] > 1:
        labels, (examples, classes, *places) = as_array(targets), outputs.shape
        if labels.shape == (examples, *places) and labels.dtype.kind in "iu":
            counted = (labels >= 0) & (labels < classes)
            for index in ignored:
                counted &= labels != index
            return labels[counted].astype(np.int64), as_array(outputs).argmax(1)[counted]
    return np.empty(0, int), np.empty(0, int)
