"""mAP as a percentage, and which detections are hits. Classes are matched by name."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cl_ray.core.boxes import SAME_OBJECT, overlaps
from cl_ray.core.names import index_of
from cl_ray.core.results import Detection
from cl_ray.data import Boxes


class BoxMetric:
    """COCO's mAP over the truth's classes."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes = list(classes)
        self.images = 0
        self.truths: list[dict[str, Any]] = []
        self.detections: list[dict[str, Any]] = []

    def add(self, truth: Boxes, detections: Sequence[Detection], classes: Sequence[str] = ()) -> None:
        self.images += 1
        for box, label, skipped in zip(truth.xyxy.tolist(), truth.labels, truth.crowd | truth.difficult, strict=True):
            self.truths.append({**self._annotation(box, int(label), self.truths), "iscrowd": int(skipped)})
        indices = _indices(detections, self.classes)
        for found in detections:
            if (index := indices[found.label]) is not None:
                annotation = self._annotation(found.box, index, self.detections)
                self.detections.append({**annotation, "score": found.score})

    def result(self) -> dict[str, Any]:
        from faster_coco_eval import COCO, COCOeval_faster

        present = sorted({truth["category_id"] for truth in self.truths if not truth["iscrowd"]})
        precision = np.zeros((10, 1, len(self.classes)))
        if present and self.detections:
            frame = {
                "images": [{"id": index + 1} for index in range(self.images)],
                "categories": [{"id": index, "name": name} for index, name in enumerate(self.classes)],
            }
            truths, found = (COCO({**frame, "annotations": boxes}) for boxes in (self.truths, self.detections))
            evaluation = COCOeval_faster(truths, found, "bbox", print_function=lambda *_: None)
            evaluation.evaluate()
            evaluation.accumulate()
            # Axes: IoU threshold, recall, class, area, most detections.
            precision = 100 * evaluation.eval["precision"][:, :, :, 0, -1]
        return {
            "map": float(precision[:, :, present].mean()) if present else 0.0,
            "map50": float(precision[0][:, present].mean()) if present else 0.0,
            "ap": {self.classes[index]: float(precision[:, :, index].mean()) for index in present},
        }

    def _annotation(self, box: Sequence[float], label: int, others: list[dict[str, Any]]) -> dict[str, Any]:
        width, height = box[2] - box[0], box[3] - box[1]
        place = {"bbox": [box[0], box[1], width, height], "area": width * height}
        return {"id": len(others) + 1, "image_id": self.images, "category_id": label, **place}


class Hits(NamedTuple):
    """One class's detections over a split."""

    scores: np.ndarray
    correct: np.ndarray
    objects: int


def match(answers: Iterable[tuple[Boxes, Sequence[Detection]]], classes: Sequence[str]) -> dict[str, Hits]:
    rows: dict[str, list[tuple[float, bool]]] = {label: [] for label in classes}
    objects: Counter[str] = Counter()
    for truth, detections in answers:
        indices = _indices(detections, classes)
        for index, label in enumerate(classes):
            own, found = truth.labels == index, [each for each in detections if indices[each.label] == index]
            skipped = (truth.crowd | truth.difficult)[own]
            objects[label] += int((~skipped).sum())
            free = np.ones(len(skipped), bool)
            for detection, ious in zip(found, overlaps(found, truth.xyxy[own]), strict=True):
                matches = np.flatnonzero((ious >= SAME_OBJECT) & free & ~skipped)
                if len(matches):
                    free[matches[ious[matches].argmax()]] = False
                if len(matches) or not (ious[skipped] >= SAME_OBJECT).any():
                    rows[label].append((detection.score, bool(len(matches))))
    return {
        label: Hits(np.array([score for score, _ in found]), np.array([hit for _, hit in found], bool), objects[label])
        for label, found in rows.items()
    }


def forgetting(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """The Forgetting Measure, from two results on the same data of the base's classes."""
    return {
        "base_map_before": before["map"],
        "base_map_after": after["map"],
        "forgetting": before["map"] - after["map"],
        "base_ap": {label: [ap, after["ap"][label]] for label, ap in before["ap"].items()},
    }


def interval(count: int, total: int) -> tuple[float, float]:
    """The 95% Wilson interval of a share, in percent."""
    z2 = 1.96**2
    centre, spread = count + z2 / 2, math.sqrt(z2 * (count * (total - count) / max(1, total) + z2 / 4))
    return max(0.0, 100 * (centre - spread) / (total + z2)), min(100.0, 100 * (centre + spread) / (total + z2))


def _indices(detections: Sequence[Detection], classes: Sequence[str]) -> dict[str, int | None]:
    return {label: index_of(label, classes) for label in {found.label for found in detections}}
