"""mIoU and mAP, as percentages. Classes are matched by name."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cl_ray.data import IGNORE, Boxes
from cl_ray.results import Detection

HEADLINE = {"segmentation": "miou", "detection": "map"}


def headline(scores: dict[str, Any]) -> float | None:
    return scores.get("miou", scores.get("map"))


class MaskMetric:
    """IoU over all the pixels of a split. The mean is over the classes present in the truth."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes = list(classes)
        # The last column counts predictions of classes that the truth does not have.
        self.confusion = np.zeros((len(classes), len(classes) + 1), np.int64)

    def add(self, truth: np.ndarray, mask: np.ndarray, mask_classes: Sequence[str]) -> None:
        columns = len(self.classes) + 1
        table = np.array([self.classes.index(n) if n in self.classes else columns - 1 for n in mask_classes], np.int32)
        pairs = truth.astype(np.int32) * columns + table[mask]
        counts = np.bincount(pairs.ravel(), minlength=(IGNORE + 1) * columns)
        self.confusion += counts.reshape(-1, columns)[: len(self.classes)]

    def result(self) -> dict[str, Any]:
        hits, present = self.confusion.diagonal(), self.confusion.sum(1)
        union = present + self.confusion.sum(0)[:-1] - hits
        iou = {name: 100 * float(hits[i] / union[i]) for i, name in enumerate(self.classes) if present[i]}
        return {"miou": float(np.mean(list(iou.values()))) if iou else 0.0, "iou": iou}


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
        for found in detections:
            if found.label in self.classes:
                annotation = self._annotation(found.box, self.classes.index(found.label), self.detections)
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
