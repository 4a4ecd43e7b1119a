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
    if prediction.detections:
        pixels = draw_detections(pixels, prediction.detections)
    caption = prediction.domain + (" (unknown)" if prediction.unknown else "")
    return draw_boxes(pixels, [(0, 0, 0, 0)], [prediction.domain], [caption])


def draw_detections(pixels: np.ndarray, found: Sequence[Detection]) -> np.ndarray:
    captions = [f"{d.label}{'' if d.track is None else f' #{d.track}'} {d.score:.2f}" for d in found]
    return draw_boxes(pixels, [d.box for d in found], [d.label for d in found], captions)


def png(pixels: np.ndarray) -> bytes:
    """Of a mask or an RGB frame."""
    return cv2.imencode(".png", pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()
