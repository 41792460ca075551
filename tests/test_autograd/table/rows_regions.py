"""Pooling regions. These are torchvision's, not PyTorch's: `tests/peer/test_regions.py` has a peer."""

import math
from fractions import Fraction

import numpy as np
from scipy.ndimage import map_coordinates

from tests.test_autograd.table.row import At, Row, S, T


def each_bin(value):
    """A reference, from a function that gives one bin's channels."""

    def reference(x, boxes, output_size, spatial_scale=1.0, *others, **settings):
        if isinstance(boxes, list):
            boxes = [[i, *box] for i, some in enumerate(boxes) for box in some]
        size = np.broadcast_to(output_size, 2).tolist()
        out = np.zeros((len(boxes), x.shape[1], *size))
        for k, i, j in np.ndindex(len(boxes), *size):
            x1, y1, x2, y2 = np.multiply(boxes[k][1:], spatial_scale)
            axes = (y1, y2, i, size[0]), (x1, x2, j, size[1])
            out[k, :, i, j] = value(x[int(boxes[k][0])], axes, *others, **settings)
        return out

    return reference


@each_bin
def roi_pool(image, axes):
    def pixels(start, end, i, count):
        first, last = (int(np.sign(edge) * math.floor(abs(edge) + 0.5)) for edge in (start, end))
        step = Fraction(max(last - first + 1, 1), count)
        return slice(max(first + math.floor(i * step), 0), max(first + math.ceil((i + 1) * step), 0))

    window = image[:, pixels(*axes[0]), pixels(*axes[1])]
    return window.max((1, 2)) if window.size else 0


@each_bin
def roi_align(image, axes, sampling_ratio=-1, aligned=False):
    def points(start, end, i, count):
        step = (end - start if aligned else max(end - start, 1)) / count
        samples = sampling_ratio if sampling_ratio > 0 else math.ceil(step)
        return [start - aligned / 2 + step * (i + (s + 0.5) / samples) for s in range(samples)]

    grid = [(y, x) for y in points(*axes[0]) for x in points(*axes[1])]
    inside = [(y, x) for y, x in grid if -1 <= y <= image.shape[1] and -1 <= x <= image.shape[2]]
    if not inside:
        return 0
    sums = [map_coordinates(plane, np.transpose(inside), order=1, mode="nearest").sum() for plane in image]
    return np.divide(sums, len(grid))


def nms(boxes, scores, iou_threshold):
    def cells(box):
        return {(x, y) for x in range(box[0], box[2]) for y in range(box[1], box[3])}

    kept, areas = [], [cells(box) for box in boxes.astype(int)]
    for i in sorted(range(len(boxes)), key=lambda i: -scores[i]):
        if all(len(areas[i] & areas[j]) / len(areas[i] | areas[j]) <= iou_threshold for j in kept):
            kept.append(i)
    return np.array(kept, np.int64)


def random_rois(count, images, side, seed=0):
    """Some lie partly outside. Eighths are exact in float32."""
    rng = np.random.default_rng([count, seed])
    starts = rng.integers(-16, 8 * side, (count, 2)) / 8
    ends = starts + rng.integers(0, 8 * side, (count, 2)) / 8
    return np.column_stack([rng.integers(images, size=count), starts, ends])


def whole_boxes(count):
    rng = np.random.default_rng(count)
    starts = rng.integers(8, size=(count, 2))
    return np.hstack([starts, starts + rng.integers(1, 7, (count, 2))]).astype(float)


# Every number is an image's index too, since the compiled table rolls them.
SMALL = np.array([[1, 0.25, 0.5, 2.75, 2.5], [2, 1, 0, 2.5, 2], [1, 0, 1.25, 2, 2.875]])
ODD = np.array(
    [
        [0, -3, -2.5, 9, 8],  # larger than the image
        [1, 20, 20, 30, 30],  # outside it
        [1, 3, 3, 1, 2],  # inside out
        [0, 2.5, 1.5, 2.5, 1.5],  # a point
        [0, -1.5, -0.5, 0.5, 4.5],  # halves round away from 0
    ]
)
SHARED = [
    S(T(3, 2, 4, 5), SMALL, 2),
    S(T(2, 3, 5, 6), ODD, (2, 4)),
    S(T(2, 1, 5, 6), 2 * random_rois(4, 1, 5), (3, 2), 0.5),
    S(T(3, 2, 4, 4), [SMALL[:1, 1:], np.zeros((0, 4)), SMALL[1:, 1:]], 2),
    S(T(1, 2, 1, 1), ODD[:1], 1),
    S(T(2, 2, 3, 3), np.zeros((0, 5)), 2),
    S(T(3, 0, 3, 3), SMALL, 2),
    S(T(2, 83, 9, 11), random_rois(12, 2, 9), (4, 2)),
]
BAD = [
    *[S(T(2, 1, 4, 4), np.array([[image, 0.0, 0, 2, 2]]), 2) for image in (-1, 2, np.nan)],
    *[S(T(2, 1, 4, 4), np.array([[0, 0.0, 0, edge, 2]]), 2) for edge in (1e30, -np.inf, np.nan)],
    S(T(3, 1, 4, 4), SMALL[:, 1:], 2),
    S(T(3, 1, 4, 4), [SMALL], 2),
    S(T(3, 4, 4), SMALL, 2),
    S(T(3, 1, 0, 4), SMALL, 2),
    S(np.zeros((3, 1, 4, 4), int), SMALL, 2),
    S(T(3, 1, 4, 4), SMALL, 0),
    S(T(3, 1, 4, 4), SMALL, 2, 0.0),
]
ALIGNED = [
    S(T(2, 2, 5, 6), ODD, (2, 4), sampling_ratio=samples, aligned=aligned)
    for samples, aligned in [(2, False), (0, True), (1, True)]
]
TIES = S(At(np.ones((3, 1, 3, 3))), SMALL, 2)
SUPPRESSED = [
    S(whole_boxes(count), np.random.default_rng(0).integers(9, size=count) / 8, threshold)
    for count, threshold in [(12, 0.3), (0, 0.5), (70, 0.5), (9, 0.0)]
]


def ours(samples):
    return [sample.ours_only() for sample in samples]


ROWS = [
    Row("ops.roi_pool", roi_pool, ours([*SHARED, TIES]), BAD),
    Row(
        "ops.roi_align", roi_align, ours([*SHARED, *ALIGNED]), [*BAD, S(T(3, 1, 4, 4), SMALL, 2, 1.0, 10**9)]
    ),
    Row(
        "ops.nms",
        nms,
        ours(SUPPRESSED),
        [S(whole_boxes(3), np.ones(2), 0.5), S(np.ones((3, 5)), np.ones(3), 0.5)],
        vmap=False,
    ),
]
