"""Average precision, as in the PASCAL VOC challenge from 2010 on (Everingham et al. 2015)."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import autograd as ag
from autograd import Tensor
from nn.detection.boxes import box_iou


class Objects(NamedTuple):
    """What is in one image: (N, 4) boxes and N classes. What a detector found has N scores too."""

    boxes: Tensor
    labels: Tensor
    scores: Tensor | None = None


def _hits(found: Objects, truth: Objects, iou_threshold: float) -> np.ndarray:
    """Which detections are right. Each claims the object of its class that it overlaps most, best first."""
    if found.scores is None:
        raise ValueError("detections need scores; they come first, and the true objects second")
    hits = np.zeros(len(found.boxes), bool)
    if len(truth.boxes):
        is_alike = found.labels[:, None] == truth.labels
        overlaps = ag.where(is_alike, box_iou(found.boxes, truth.boxes).nan_to_num(), -1).detach().numpy()
        ranked = np.argsort(-found.scores.detach().numpy(), kind="stable")
        claims = ranked[overlaps[ranked].max(1) >= iou_threshold]
        hits[claims[np.unique(overlaps[claims].argmax(1), return_index=True)[1]]] = True
    return hits


def precision_and_recall(
    found: Sequence[Objects], truths: Sequence[Objects], iou_threshold: float = 0.5
) -> dict[int, tuple[Tensor, Tensor]]:
    """For each class that truly occurs, precision and recall after each of its detections, the best first.

    A detection is right if its IoU with a true box of its class is at least `iou_threshold`, and no better
    detection has claimed that box.
    """
    if len(found) != len(truths) or not any(len(truth.labels) for truth in truths):
        raise ValueError(
            f"detections in {len(found)} images need as many images of true objects, and at least one object"
        )
    hits = np.concatenate([_hits(*pair, iou_threshold) for pair in zip(found, truths, strict=True)])
    _, labels, scores = (ag.cat(column).detach().numpy() for column in zip(*found, strict=True))
    ranked, curves = np.argsort(-scores, kind="stable"), {}
    classes, counts = np.unique(ag.cat([truth.labels for truth in truths]).numpy(), return_counts=True)
    for label, count in zip(classes, counts, strict=True):
        right = hits[ranked][labels[ranked] == label].cumsum()
        curves[int(label)] = ag.from_numpy(right / np.arange(1, len(right) + 1)), ag.from_numpy(right / count)
    return curves


def average_precisions(
    found: Sequence[Objects], truths: Sequence[Objects], iou_threshold: float = 0.5
) -> dict[int, float]:
    """Each class's area under `precision_and_recall`, with the best precision from each recall on."""
    areas = {}
    for label, (precision, recall) in precision_and_recall(found, truths, iou_threshold).items():
        envelope = np.maximum.accumulate(precision.numpy()[::-1])[::-1]
        areas[label] = float(envelope @ np.diff(recall.numpy(), prepend=0))
    return areas


def mean_average_precision(
    found: Sequence[Objects], truths: Sequence[Objects], iou_threshold: float = 0.5
) -> float:
    """The mean of `average_precisions`, given the `Objects` that were found and are true in each image."""
    return statistics.fmean(average_precisions(found, truths, iou_threshold).values())
