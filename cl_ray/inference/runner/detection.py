"""From the detectors' candidate boxes to detections."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from cl_ray.core.boxes import overlaps
from cl_ray.core.resizing import Letterbox, crop
from cl_ray.core.results import Detection
from cl_ray.models.yolo.specialists.arbitration import Arbitration
from cl_ray.models.yolo.specialists.verdict import SpecialistClaims, lowest_score, verdict

Run = Callable[[str, np.ndarray], list[np.ndarray]]
Json = dict[str, Any]


def detect(
    run: Run, detectors: Sequence[Json], limits: Json, frame: np.ndarray, confidence: float | None
) -> list[Detection]:
    """The first head of the first detector is the expert's own. Every other head is a specialist."""
    _, *specialists = (head for detector in detectors for head in detector["heads"])
    rules = [Arbitration.from_json(head["arbitration"]) for head in specialists]
    shown = limits["confidence"] if confidence is None else confidence
    lowest = lowest_score(rules, shown)
    base, *claims = (found for detector in detectors for found in _find(run, detector, limits, frame, lowest))
    looks = [head["embedder"] and partial(_embed, run, head["embedder"], frame) for head in specialists]
    return verdict(base, map(SpecialistClaims, rules, claims, looks), confidence, shown)


def _embed(run: Run, embedder: Json, frame: np.ndarray, claim: Detection) -> np.ndarray:
    return run(embedder["file"], crop(frame, claim.box, tuple(embedder["size"])))[0]


def _find(run: Run, detector: Json, limits: Json, frame: np.ndarray, lowest: float) -> list[list[Detection]]:
    letterbox = Letterbox.of(frame, detector["long_side"], detector["stride"])
    outputs, by_head = run(detector["file"], letterbox.image), []
    for index, head in enumerate(detector["heads"]):
        boxes, scores, labels = outputs[3 * index : 3 * index + 3]
        kept = _suppress(boxes, scores, labels, lowest, limits)
        boxes, inside = letterbox.to_frame(boxes[kept])
        rows = zip(labels[kept][inside].tolist(), scores[kept][inside].tolist(), boxes[inside].tolist(), strict=True)
        by_head.append([Detection(head["classes"][label], score, tuple(box)) for label, score, box in rows])
    return by_head


def _suppress(boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, lowest: float, limits: Json) -> list[int]:
    """The indices that survive non-maximum suppression within each class, best first."""
    waiting = np.flatnonzero(scores >= lowest)
    waiting = waiting[np.argsort(-scores[waiting], kind="stable")][: limits["most_candidates"]]
    kept: list[int] = []
    while len(waiting) and len(kept) < limits["most_detections"]:
        best, rest = waiting[0], waiting[1:]
        kept.append(best)
        waiting = rest[(labels[rest] != labels[best]) | (overlaps(boxes[[best]], boxes[rest])[0] <= limits["nms_iou"])]
    return kept
