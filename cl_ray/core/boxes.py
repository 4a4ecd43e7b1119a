"""Box geometry, and the limits of every detector. It needs no torch: exports carry a copy."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from cl_ray.core.resizing import Letterbox
from cl_ray.core.results import Detection

CONFIDENCE = 0.25
NMS_IOU = 0.7
MOST_CANDIDATES, MOST_DETECTIONS = 3000, 300
LIMITS = {
    "confidence": CONFIDENCE,
    "nms_iou": NMS_IOU,
    "most_candidates": MOST_CANDIDATES,
    "most_detections": MOST_DETECTIONS,
}
SAME_OBJECT = 0.5
"""The IoU from which two boxes are on one object."""


def overlaps(first: Sequence[Detection] | np.ndarray, second: Sequence[Detection] | np.ndarray) -> np.ndarray:
    """The IoU of each of the first boxes with each of the second."""
    a, b = (
        boxes if isinstance(boxes, np.ndarray) else np.array([found.box for found in boxes]).reshape(-1, 4)
        for boxes in (first, second)
    )
    a, b = a[:, None], b[None]
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(2)
    areas = (a[..., 2:] - a[..., :2]).prod(2) + (b[..., 2:] - b[..., :2]).prod(2)
    return shared / (areas - shared + 1e-9)


def detections_of(
    candidates: Sequence[np.ndarray],
    classes: Sequence[str],
    letterbox: Letterbox,
    lowest: float,
    limits: Mapping[str, Any] = LIMITS,
) -> list[Detection]:
    """A head's boxes, scores and labels, after non-maximum suppression within each class. Best first."""
    boxes, scores, labels = candidates
    order = np.flatnonzero(scores >= lowest)
    order = order[np.argsort(-scores[order], kind="stable")][: limits["most_candidates"]]
    # OpenCV takes corners and sizes, and tells classes apart by shifting boxes, which must not be negative.
    corners = boxes[order, :2] - boxes[order].min(initial=0)
    rectangles: Any = np.hstack([corners, boxes[order, 2:] - boxes[order, :2]])
    survivors = cv2.dnn.NMSBoxesBatched(
        rectangles, scores[order].tolist(), labels[order].tolist(), 0, limits["nms_iou"]
    )
    kept = order[np.asarray(survivors, int)[: limits["most_detections"]]]
    boxes, inside = letterbox.to_frame(boxes[kept])
    rows = zip(labels[kept][inside].tolist(), scores[kept][inside].tolist(), boxes[inside].tolist(), strict=True)
    return [Detection(classes[label], score, tuple(box)) for label, score, box in rows]
