"""Boxes and regions, spelled like `torchvision.ops`. A box is (x1, y1, x2, y2)."""

from nn.detection.boxes import (
    batched_nms,
    box_area,
    box_convert,
    box_iou,
    clip_boxes_to_image,
    complete_box_iou,
    decode_boxes,
    distance_box_iou,
    encode_boxes,
    generalized_box_iou,
    masks_to_boxes,
    nms,
    remove_small_boxes,
)
from nn.detection.precision import Objects, average_precisions, mean_average_precision, precision_and_recall
from nn.detection.regions import RoIAlign, RoIPool, roi_align, roi_pool

__all__ = [
    "batched_nms", "box_area", "box_convert", "box_iou", "clip_boxes_to_image", "complete_box_iou",
    "decode_boxes", "distance_box_iou", "encode_boxes", "generalized_box_iou", "masks_to_boxes", "nms",
    "remove_small_boxes", "Objects", "average_precisions", "mean_average_precision", "precision_and_recall",
    "RoIAlign", "RoIPool", "roi_align", "roi_pool",
]  # fmt: skip
