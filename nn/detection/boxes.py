"""The geometry of boxes. Each is (x1, y1, x2, y2) along the last dimension, and x2 - x1 wide."""

from __future__ import annotations

import math
from collections.abc import Sequence

import autograd as ag
from autograd import Tensor
from autograd.ops.regions import survivors
from nn.functional.arguments import check_choice, explained, integers, shaped

_FORMATS = "xyxy", "xywh", "cxcywh"
_MOST_GROWTH = math.log(64)  # so that an untrained regressor's boxes stay finite


def checked_boxes(boxes: Tensor, ndim: int | None = None) -> Tensor:
    """Boxes as a tensor, which must end in a dimension of 4."""
    boxes = ag.as_tensor(boxes)
    if boxes.shape[-1:] != (4,) or ndim not in (None, boxes.ndim):
        raise ValueError(f"boxes must have shape ({'N' if ndim else '...'}, 4), not {boxes.shape}")
    return boxes


def _corners(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """The top left and the bottom right. Short integers are widened, since their areas overflow."""
    boxes = checked_boxes(boxes)
    boxes = boxes.int() if boxes.dtype.itemsize < 4 else boxes
    return boxes[..., :2], boxes[..., 2:]


def _area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]


@explained
def box_area(boxes: Tensor) -> Tensor:
    """Each box's area."""
    start, end = _corners(boxes)
    return _area(end - start)


class _Pairs:
    """Each of N boxes with each of M others."""

    def __init__(self, first: Tensor, second: Tensor) -> None:
        (a, b), (c, d) = _corners(first), _corners(second)
        if min(a.ndim, c.ndim) < 2:
            raise ValueError("it takes boxes of shapes (..., N, 4) and (..., M, 4)")
        self.corners = a, b, c, d = a.unsqueeze(-2), b.unsqueeze(-2), c.unsqueeze(-3), d.unsqueeze(-3)
        shared = _area((ag.minimum(b, d) - ag.maximum(a, c)).clamp(min=0))
        self.union = _area(b - a) + _area(d - c) - shared
        self.iou = shared / self.union

    def hull(self) -> Tensor:
        """The sides of the smallest box around both."""
        a, b, c, d = self.corners
        return (ag.maximum(b, d) - ag.minimum(a, c)).clamp(min=0)

    def distance(self, eps: float) -> Tensor:
        """The squared distance between the centres, in diagonals of the hull."""
        a, b, c, d = self.corners
        return ((a + b - c - d) / 2).square().sum(-1) / (self.hull().square().sum(-1) + eps)


@explained
def box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """Intersection over union: an (N, M) matrix, for N and M boxes. Leading dimensions broadcast."""
    return _Pairs(boxes1, boxes2).iou


@explained
def generalized_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """`box_iou`, less the empty share of the box around each pair (Rezatofighi et al. 2019)."""
    pairs = _Pairs(boxes1, boxes2)
    hull = _area(pairs.hull())
    return pairs.iou - (hull - pairs.union) / hull


@explained
def distance_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = 1e-7) -> Tensor:
    """`box_iou`, less the squared relative distance between the centres (Zheng et al. 2020)."""
    pairs = _Pairs(boxes1, boxes2)
    return pairs.iou - pairs.distance(eps)


@explained
def complete_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = 1e-7) -> Tensor:
    """`distance_box_iou`, less a term for unlike aspect ratios, whose weight gets no gradient."""
    pairs = _Pairs(boxes1, boxes2)
    a, b, c, d = pairs.corners
    first, second = ((sides[..., 0] / sides[..., 1]).atan() for sides in (b - a, d - c))
    unlike = ((first - second) * (2 / math.pi)).square()
    weight = (unlike / (1 - pairs.iou + unlike + eps)).detach()
    return pairs.iou - pairs.distance(eps) - weight * unlike


@explained
def box_convert(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    """Convert between corners ("xyxy"), a corner and sides ("xywh"), and the centre and sides ("cxcywh")."""
    check_choice("in_fmt", in_fmt, _FORMATS)
    check_choice("out_fmt", out_fmt, _FORMATS)
    boxes = checked_boxes(boxes)
    if in_fmt == out_fmt:
        return boxes.clone()
    point, sides = boxes[..., :2], boxes[..., 2:]
    sides = sides - point if in_fmt == "xyxy" else sides
    start = point - sides / 2 if in_fmt == "cxcywh" else point
    if out_fmt == "xyxy":
        return ag.cat([start, start + sides], -1)
    return ag.cat([start + sides / 2 if out_fmt == "cxcywh" else start, sides], -1)


@explained
def clip_boxes_to_image(boxes: Tensor, size: Sequence[int]) -> Tensor:
    """Move the boxes' edges into an image of this (height, width)."""
    (height, width), edges = size, checked_boxes(boxes).unbind(-1)
    return ag.stack([x.clamp(0, most) for x, most in zip(edges, [width, height] * 2, strict=True)], -1)


@explained
def remove_small_boxes(boxes: Tensor, min_size: float) -> Tensor:
    """The indices of the boxes whose sides are both at least `min_size`."""
    start, end = _corners(checked_boxes(boxes, 2))
    return (end - start >= min_size).all(1).nonzero()[:, 0]


@explained
def masks_to_boxes(masks: Tensor) -> Tensor:
    """For (N, height, width) masks, the first and last column and row that are not 0. Zeros if all are."""
    if masks.ndim != 3:
        raise ValueError("masks must have shape (N, height, width)")
    if not masks.numel():
        return ag.zeros(len(masks), 4)
    lines = [(masks != 0).any(dim).long() for dim in (1, 2)]
    lasts = [(line * ag.arange(line.shape[1])).amax(1) for line in lines]
    return ag.stack([*[line.argmax(1) for line in lines], *lasts], 1).float()


def _suppress(boxes: Tensor, scores: Tensor, groups: Tensor, threshold: float) -> Tensor:
    boxes = checked_boxes(boxes, 2).detach()
    order = shaped("scores", scores, boxes.shape[:1]).detach().argsort(descending=True, stable=True)
    boxes = boxes if boxes.is_floating_point() else boxes.double()
    groups = shaped("idxs", groups, boxes.shape[:1])
    return order[survivors.apply(boxes[order], groups[order], threshold=float(threshold))]


@explained
def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """Non-maximum suppression: the indices of the boxes that stay, from the highest score down.

    A box goes if its IoU with a better one that stays is above `iou_threshold`.
    """
    return _suppress(boxes, scores, ag.zeros(len(boxes), dtype=ag.int64), iou_threshold)


@explained
def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """`nms`, in which only boxes with equal `idxs`, such as classes, suppress each other."""
    groups = ag.as_tensor(idxs)
    if groups.is_floating_point():  # detectors often keep the class in a column beside the box
        groups = groups.unique(return_inverse=True)[1]
    return _suppress(boxes, scores, integers("idxs", groups), iou_threshold)


def _centres_and_sides(boxes: Tensor) -> tuple[Tensor, Tensor]:
    start, end = _corners(boxes)
    return (start + end) / 2, end - start


@explained
def encode_boxes(boxes: Tensor, proposals: Tensor) -> Tensor:
    """The offsets that take each proposal to its box (Girshick et al. 2014).

    They are the centre's shift in units of the proposal's sides, and the logarithm of each side's growth.
    """
    (centres, sides), (origins, units) = _centres_and_sides(boxes), _centres_and_sides(proposals)
    return ag.cat([(centres - origins) / units, (sides / units).log()], -1)


@explained
def decode_boxes(offsets: Tensor, proposals: Tensor) -> Tensor:
    """The inverse of `encode_boxes`. A side grows at most 64 times."""
    (shifts, growths), (origins, units) = _corners(offsets), _centres_and_sides(proposals)
    centres, halves = origins + shifts * units, units * growths.clamp(max=_MOST_GROWTH).exp() / 2
    return ag.cat([centres - halves, centres + halves], -1)
