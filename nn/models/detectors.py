"""Fast R-CNN (Girshick 2015), which classifies and corrects proposed boxes. Class 0 is the background."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import autograd as ag
import nn.functional as F
from autograd import Tensor
from nn import detection, init
from nn.detection import Objects
from nn.detection.regions import Regions
from nn.functional.arguments import check_choice
from nn.layers.activation import ReLU
from nn.layers.blocks import ConvBlock
from nn.layers.containers import Sequential
from nn.layers.linear import Linear
from nn.layers.pooling import MaxPool2d
from nn.layers.reshaping import Flatten
from nn.models.parts import dense_layers
from nn.module import Module

_SPREADS = 0.1, 0.1, 0.2, 0.2  # offsets are learned in these units, in which they vary by about 1


class FastRCNN(Module):
    """`backbone` sees each image once. `pool` and `head` then make `features` numbers of each region.

    It takes images and K regions, as `roi_pool` does. It gives (K, classes) logits, and (K, classes, 4)
    offsets that would correct the region if it held that class. `num_classes` counts the background.
    """

    def __init__(self, backbone: Module, pool: Module, head: Module, features: int, num_classes: int) -> None:
        super().__init__()
        self.backbone, self.pool, self.head = backbone, pool, head
        self.classifier, self.regressor = Linear(features, num_classes), Linear(features, 4 * num_classes)
        for layer, spread in (self.classifier, 0.01), (self.regressor, 0.001):
            init.normal_(layer.weight, std=spread)
            init.zeros_(layer.bias)

    def forward(self, images: Tensor, regions: Regions) -> tuple[Tensor, Tensor]:
        features = self.head(self.pool(self.backbone(images), regions))
        return self.classifier(features), self.regressor(features).unflatten(1, (-1, 4))

    @ag.no_grad()
    def detect(
        self,
        images: Tensor,
        proposals: Sequence[Tensor],
        least_score: float = 0.05,
        iou_threshold: float = 0.3,
    ) -> list[Objects]:
        """What each image holds, best first, given its (L, 4) proposals. Call `eval()` before.

        Each class above `least_score` corrects its proposal, and `batched_nms` removes the repeats.
        """
        counts, found = [len(boxes) for boxes in proposals], []
        logits, offsets = self(images, list(proposals))
        outputs = logits.softmax(1).split(counts), (offsets * offsets.new_tensor(_SPREADS)).split(counts)
        for regions, scores, shifts in zip(proposals, *outputs, strict=True):
            rows, labels = ((scores > least_score) & (ag.arange(scores.shape[1]) > 0)).nonzero().unbind(1)
            boxes = detection.decode_boxes(shifts[rows, labels], regions[rows])
            boxes, scores = detection.clip_boxes_to_image(boxes, images.shape[2:]), scores[rows, labels]
            kept = detection.batched_nms(boxes, scores, labels, iou_threshold)
            found.append(Objects(boxes[kept], labels[kept], scores[kept]))
        return found


def fast_rcnn(
    in_channels: int = 3,
    num_classes: int = 21,
    widths: Sequence[int] = (32, 64, 128),
    hidden: Sequence[int] = (256, 256),
    bins: int = 7,
    pooling: str = "pool",
) -> FastRCNN:
    """A small `FastRCNN`: a stage of two convolutions for each of `widths`, with max pools between them.

    `pooling` is "pool" for the paper's `roi_pool`, or "align" for `roi_align`, to `bins` rows and columns.
    """
    check_choice("pooling", pooling, ("pool", "align"))
    if not widths or not hidden:
        raise ValueError("fast_rcnn needs at least one width and one hidden layer")
    layers: list[Module] = []
    for inputs, outputs in itertools.pairwise([in_channels, *widths]):
        layers += [ConvBlock(channels, outputs, 3, padding=1) for channels in (inputs, outputs)]
        layers.append(MaxPool2d(2, ceil_mode=True))
    scale = 0.5 ** (len(widths) - 1)
    pool = detection.RoIPool(bins, scale) if pooling == "pool" else detection.RoIAlign(bins, scale, -1, True)
    head = Sequential(Flatten(), *dense_layers([widths[-1] * bins**2, *hidden]), ReLU())
    return FastRCNN(Sequential(*layers[:-1]), pool, head, hidden[-1], num_classes)


def sample_regions(
    proposals: Tensor, truth: Objects, count: int = 64, foreground: float = 0.25, iou_threshold: float = 0.5
) -> tuple[Tensor, Tensor, Tensor]:
    """Draw `count` of one image's proposals to train on: their boxes, classes and target offsets.

    A proposal takes the class of the true box that it overlaps most, or 0 at an IoU under `iou_threshold`.
    The share `foreground` has a class, if there are enough of both kinds. No proposal is drawn twice.
    """
    if (truth.labels <= 0).any():
        raise ValueError("sample_regions needs true labels from 1 up, since 0 is the background")
    proposals = proposals[ag.randperm(len(proposals))]
    if not len(truth.boxes):
        regions = proposals[:count]
        return regions, ag.zeros(len(regions), dtype=ag.int64), ag.zeros(len(regions), 4)
    overlaps, nearest = detection.box_iou(proposals, truth.boxes).max(1)
    is_object = overlaps >= iou_threshold
    # First the objects' share, then background, and more objects only if that runs out.
    turn = ag.where(is_object, 2 * (is_object.cumsum(0) > round(foreground * count)), 1)
    chosen = turn.argsort(stable=True)[:count]
    regions, nearest, is_object = proposals[chosen], nearest[chosen], is_object[chosen]
    offsets = detection.encode_boxes(truth.boxes[nearest], regions)
    offsets = ag.where(is_object[:, None], offsets / offsets.new_tensor(_SPREADS), 0)
    return regions, truth.labels[nearest] * is_object, offsets


def fast_rcnn_loss(logits: Tensor, offsets: Tensor, labels: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The two heads' losses, each a mean over all regions, from what `sample_regions` gave.

    They are the cross-entropy, and the smooth L1 error of the true class's offsets. Background has none.
    """
    own = offsets.gather(1, labels[:, None, None].expand(-1, 1, 4))[:, 0]
    errors = F.smooth_l1_loss(own, targets, reduction="none").sum(1)
    return F.cross_entropy(logits, labels), ag.where(labels > 0, errors, 0).mean()
