"""Box geometry, and the limits of every detector. It needs only numpy: exports carry a copy."""

from collections.abc import Sequence

import numpy as np

from cl_ray.core.results import Detection

CONFIDENCE = 0.25
NMS_IOU = 0.7
MOST_CANDIDATES, MOST_DETECTIONS = 3000, 300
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
