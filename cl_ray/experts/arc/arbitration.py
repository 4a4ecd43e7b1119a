"""Who gets an object that both the base and a specialist claim."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import BaseModel

from cl_ray.results import Detection

SAME_OBJECT = 0.5
"""The IoU from which two boxes are on one object."""
SURE = 0.5
"""The score from which the base is taken at its word."""


class Arbitration(BaseModel, frozen=True):
    mode: Literal["fitted", "veto", "none"]
    thresholds: dict[str, float]
    """For each new class, the score from which it is reported."""
    look_alikes: dict[str, tuple[str, ...]] = {}
    """For each new class, what the base calls it. Any other class that the base is sure of rules it out."""

    def rules_out(self, label: str, rival: Detection) -> bool:
        if self.mode == "none" or rival.score < SURE:
            return False
        return self.mode == "veto" or rival.label not in (label, *self.look_alikes[label])


def arbitrate(
    base: Sequence[Detection], claims: Sequence[tuple[Arbitration, Sequence[Detection]]], confidence: float | None
) -> tuple[list[Detection], list[Detection]]:
    """The base's detections that stand, and the specialists'. `base` is sorted, best first.

    Each specialist meets the base alone, so a later class never changes an earlier one's answers. A lower `confidence`
    shows a specialist's doubtful detections too, but only those above its threshold displace a label.
    """
    displaced: set[int] = set()
    accepted = []
    for rule, detections in claims:
        for detection, same in zip(detections, overlaps(detections, base) >= SAME_OBJECT, strict=True):
            threshold, rivals = rule.thresholds[detection.label], np.flatnonzero(same).tolist()
            if detection.score < (threshold if confidence is None else confidence):
                continue
            if rivals and rule.rules_out(detection.label, base[rivals[0]]):
                continue
            if rivals and rule.mode == "fitted" and detection.score >= threshold:
                displaced.update(index for index in rivals if not rule.rules_out(detection.label, base[index]))
                detection = replace(detection, base_label=base[rivals[0]].label)
            accepted.append(detection)
    return [detection for index, detection in enumerate(base) if index not in displaced], accepted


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
