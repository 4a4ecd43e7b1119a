"""One expert's answer to a frame, from its graphs. Exports and the compiled back ends both run this."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from cl_ray.core.resizing import MOST_NATIVE_PIXELS, best_classes, fit_area, fit_size, fit_stride, resize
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
        mask, _ = run(segmenter["file"], resize(frame, fit_area(size, MOST_NATIVE_PIXELS)))
    else:
        image = resize(frame, fit_stride(size, segmenter["long_side"], segmenter["stride"]))
        mask = _mask(run, segmenter, image, fit_size(size, min(max(size), segmenter["largest_mask"])))
    return cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)


def _mask(run: RunGraph, segmenter: dict[str, Any], image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    if "backbone" not in segmenter:
        # The graph would make the mask too, but it takes ten times as long.
        _, logits = run(segmenter["file"], image, mask_size=np.ones(2, np.int64))
        return best_classes(logits, size)
    (features,) = run(segmenter["backbone"], image)
    logits, *margins = run(segmenter["file"], image, features=features)
    mask = best_classes(logits, size)
    if margins:
        # An added class is painted wherever its margin is the best, and above zero.
        best = best_classes(np.concatenate([np.zeros_like(logits[:1]), *margins]), size)
        mask[best > 0] = np.take(segmenter["added"], best[best > 0] - 1)
    return mask
