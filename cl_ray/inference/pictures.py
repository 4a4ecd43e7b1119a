"""Answers drawn on frames, and pixels as PNG."""

from collections.abc import Sequence

import cv2
import numpy as np

from cl_ray.core.results import Detection, Prediction
from cl_ray.data import draw_boxes, draw_mask


def annotate(pixels: np.ndarray, prediction: Prediction) -> np.ndarray:
    """The mask or the boxes, with the domain in the corner."""
    if prediction.mask is not None:
        pixels = draw_mask(pixels, prediction.mask, prediction.classes)
    heading = prediction.domain + (" (unknown)" if prediction.unknown else "")
    return draw_detections(pixels, prediction.detections or [], heading)


def draw_detections(pixels: np.ndarray, found: Sequence[Detection], heading: str = "") -> np.ndarray:
    """`heading` goes in the corner. Where captions compete for room, the surest detection keeps its own."""
    rows = [
        (d.box, d.label, f"{d.label}{'' if d.track is None else f' #{d.track}'} {d.score:.2f}")
        for d in sorted(found, key=lambda detection: -detection.score)
    ]
    if heading:
        rows.insert(0, ((0, 0, 0, 0), heading, heading))
    boxes, labels, captions = zip(*rows, strict=True) if rows else ((), (), ())
    return draw_boxes(pixels, boxes, labels, captions)


def png(pixels: np.ndarray) -> bytes:
    """Of a mask or an RGB frame."""
    return cv2.imencode(".png", pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()
