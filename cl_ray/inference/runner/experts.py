"""One expert's answer to a frame, from its graphs. Exports and the compiled back ends both run this."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from cl_ray.core.resizing import fit_size, fit_stride, resize
from cl_ray.core.results import Answer, Prediction, Route
from cl_ray.inference.runner.detection import detect

RunGraph = Callable[..., list[np.ndarray]]
"""From a graph's file and its inputs by name, to its outputs."""


def answer(
    run: RunGraph, expert: dict[str, Any], limits: dict[str, Any], frame: np.ndarray, confidence: float | None
) -> Answer:
    if "detectors" in expert:
        return detect(run, expert["detectors"], limits, frame, confidence)
    return _segment(run, expert["segmenter"], frame)


def prediction(route: Route, version: str, classes: tuple[str, ...], found: Answer) -> Prediction:
    mask, detections = (found, None) if isinstance(found, np.ndarray) else (None, found)
    return Prediction(
        route.domain, route.unknown, route.scores, version=version, classes=classes, mask=mask, detections=detections
    )


def _segment(run: RunGraph, segmenter: dict[str, Any], frame: np.ndarray) -> np.ndarray:
    size = frame.shape[1], frame.shape[0]
    if segmenter["long_side"] is None:
        return run(segmenter["file"], frame)[0]
    image = resize(frame, fit_stride(size, segmenter["long_side"], segmenter["stride"]))
    mask_size = fit_size(size, min(max(size), segmenter["largest_mask"]))
    features = {"features": run(segmenter["backbone"], image)[0]} if "backbone" in segmenter else {}
    mask, _ = run(segmenter["file"], image, **features, mask_size=np.array(mask_size, np.int64))
    return cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
