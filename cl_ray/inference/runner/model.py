"""The router and the experts of an export, behind one `predict`."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime

from cl_ray.core.resizing import fit_size, fit_stride, resize
from cl_ray.core.results import Prediction, Route
from cl_ray.inference.runner.detection import detect

INDEX, FORMAT = "export.json", 1


class ExportedModel:
    """Each graph is read when it is first needed. `providers` are ONNX Runtime's."""

    def __init__(self, folder: str | os.PathLike[str], providers: Sequence[str] = ("CPUExecutionProvider",)) -> None:
        self.folder, self.providers = Path(folder), list(providers)
        self.index = json.loads((self.folder / INDEX).read_text("utf-8"))
        if self.index["format"] != FORMAT:
            raise ValueError(f"{folder} has format {self.index['format']}. Use the runner that came with it.")
        self.domains: dict[str, Any] = self.index["domains"]
        self._sessions: dict[str, onnxruntime.InferenceSession] = {}

    def route(self, frame: np.ndarray) -> Route:
        router, fallback = self.index["router"], self.index["fallback"]
        if router is None:
            return Route(fallback)
        (distances,) = self.run(router["file"], resize(frame, tuple(router["size"])) if router["size"] else frame)
        scores = dict(zip(router["thresholds"], distances.tolist(), strict=True))
        nearest = min(scores, key=scores.__getitem__)
        unknown = scores[nearest] > router["thresholds"][nearest]
        return Route(fallback if unknown and fallback else nearest, unknown, scores)

    def predict(self, frame: np.ndarray, *, domain: str | None = None, confidence: float | None = None) -> Prediction:
        """`frame` is RGB, height x width x 3, uint8. `domain` skips the router; `confidence` replaces thresholds."""
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,):
            raise ValueError(f"A frame is height x width x 3 uint8, not {frame.shape} {frame.dtype}.")
        route = self.route(frame) if domain is None else Route(domain)
        expert = self.domains[route.domain]
        mask, detections = None, None
        if self.index["task"] == "segmentation":
            mask = self._segment(expert["segmenter"], frame)
        else:
            detections = detect(self.run, expert["detectors"], self.index["boxes"], frame, confidence)
        classes, version = tuple(expert["classes"]), expert["version"]
        return Prediction(**vars(route), version=version, classes=classes, mask=mask, detections=detections)

    def run(self, file: str, image: np.ndarray, **inputs: np.ndarray) -> list[np.ndarray]:
        if file not in self._sessions:
            self._sessions[file] = onnxruntime.InferenceSession(self.folder / file, providers=self.providers)
        return self._sessions[file].run(None, {"image": np.ascontiguousarray(image), **inputs})

    def _segment(self, segmenter: dict[str, Any], frame: np.ndarray) -> np.ndarray:
        size = frame.shape[1], frame.shape[0]
        if segmenter["long_side"] is None:
            return self.run(segmenter["file"], frame)[0]
        image = resize(frame, fit_stride(size, segmenter["long_side"], segmenter["stride"]))
        mask_size = fit_size(size, min(max(size), segmenter["largest_mask"]))
        mask, _ = self.run(segmenter["file"], image, mask_size=np.array(mask_size, np.int64))
        return cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
