"""Measuring a model without changing it."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

import autograd as ag
import nn
import nn.functional as F
from nn import parallel
from nn.data.collate import as_array

Loss = Callable[[Any, Any], ag.Tensor]


@contextlib.contextmanager
def evaluating(model: Callable) -> Iterator[None]:
    """Evaluation mode and no gradients. Afterwards each layer is back in its own mode."""
    modes = [(layer, layer.training) for layer in model.modules()] if isinstance(model, nn.Module) else []
    try:
        if isinstance(model, nn.Module):
            model.eval()
        with ag.no_grad():
            yield
    finally:
        for layer, training in modes:
            layer.training = training


def inputs_and_targets(batch: Any) -> tuple[list, Any]:
    """The model's arguments and the targets, which come last in a batch."""
    if not isinstance(batch, tuple | list) or len(batch) < 2:
        raise ValueError(
            "each batch must be (inputs, targets); for one whole batch, pass [(inputs, targets)]"
        )
    return list(batch[:-1]), batch[-1]


def evaluate(model: nn.Module, batches: Iterable, loss: Loss = F.cross_entropy) -> dict[str, float]:
    """The mean `loss` over all examples and, if the targets are class numbers, the `accuracy`.

    `loss` must return a batch's mean. Under MPI each rank passes its share, and all get the same result.
    """
    totals = np.zeros(4)
    with evaluating(model):
        for inputs, targets in map(inputs_and_targets, batches):
            if len(targets):
                outputs = model(*inputs)
                labels, guesses = _labels_and_guesses(outputs, targets)
                summed_loss = loss(outputs, targets).item() * len(targets)
                totals += summed_loss, len(targets), np.sum(labels == guesses), len(labels)
    summed_loss, examples, correct, labelled = parallel.all_sum(totals).tolist()
    if not examples:
        raise ValueError("there are no examples to evaluate on")
    return {"loss": summed_loss / examples} | ({"accuracy": correct / labelled} if labelled else {})


def confusion_matrix(model: nn.Module, batches: Iterable) -> np.ndarray:
    """How often a classifier takes each class (the row) for each class (the column)."""
    counts = None
    with evaluating(model):
        for inputs, targets in map(inputs_and_targets, batches):
            outputs = model(*inputs)
            if counts is None:
                counts = np.zeros((outputs.shape[1],) * 2, np.int64)
            np.add.at(counts, _labels_and_guesses(outputs, targets), 1)
    if counts is None or not (counts := parallel.all_sum(counts)).any():
        raise ValueError("a confusion matrix needs scores (N, classes, ...) and class numbers (N, ...)")
    return counts


def _labels_and_guesses(outputs: Any, targets: Any) -> tuple[np.ndarray, np.ndarray]:
    """The true and the predicted class wherever the target is a class; so not at an `ignore_index`.

    Both are empty unless there are scores (N, classes, ...) for two or more classes, and integers (N, ...).
    """
    labels, shape = as_array(targets), outputs.shape if isinstance(outputs, ag.Tensor) else ()
    if (
        len(shape) > 1
        and shape[1] > 1
        and (shape[0], *shape[2:]) == labels.shape
        and labels.dtype.kind in "iu"
    ):
        is_class = (labels >= 0) & (labels < shape[1])
        return labels[is_class], as_array(outputs).argmax(1)[is_class]
    return np.empty(0, int), np.empty(0, int)
