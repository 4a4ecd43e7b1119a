"""Scoring single frames: to find the worst ones, and for precision and recall."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cl_ray.core.boxes import CONFIDENCE
from cl_ray.core.results import Answer
from cl_ray.metrics.detection import match
from cl_ray.metrics.segmentation import MaskMetric
from cl_ray.store import Network


class FrameScore(NamedTuple):
    quality: float
    """The frame's mIoU, or the F1 of its boxes."""
    correct: int = 0
    found: int = 0
    objects: int = 0
    labels: tuple[str, ...] = ()
    """Of all that was reported, whether or not the data labels such things."""


def thresholds_of(specialists: Iterable[Network]) -> dict[str, float]:
    rules = (network.arbitration for network in specialists if network.arbitration)
    return {label: threshold for rule in rules for label, threshold in rule["thresholds"].items()}


def reported(answer: Answer, thresholds: Mapping[str, float]) -> Answer:
    """What a user sees of an answer that holds the doubtful detections too."""
    if isinstance(answer, np.ndarray):
        return answer
    return [found for found in answer if found.score >= thresholds.get(found.label, CONFIDENCE)]


def score_frame(truth: Any, classes: Sequence[str], answer: Answer, answer_classes: Sequence[str]) -> FrameScore:
    if isinstance(answer, np.ndarray):
        metric = MaskMetric(classes)
        metric.add(truth, answer, answer_classes)
        return FrameScore(metric.result()["miou"])
    hits = match([(truth, answer)], classes).values()
    correct, found = sum(int(h.correct.sum()) for h in hits), sum(len(h.correct) for h in hits)
    objects = sum(h.objects for h in hits)
    quality = 200 * correct / (found + objects) if found + objects else 100.0
    return FrameScore(quality, correct, found, objects, tuple(detection.label for detection in answer))


def box_counts(frame_scores: Sequence[FrameScore]) -> dict[str, Any]:
    correct, found, objects = np.sum([(each.correct, each.found, each.objects) for each in frame_scores], 0).tolist()
    labels = Counter(label for each in frame_scores for label in each.labels)
    return {"precision": 100 * correct / max(1, found), "recall": 100 * correct / max(1, objects), "boxes": labels}
