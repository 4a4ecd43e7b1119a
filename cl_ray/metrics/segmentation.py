"""mIoU, as a percentage. Classes are matched by name."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cl_ray.core.names import index_of
from cl_ray.data import IGNORE

ANYTHING_ELSE = "(anything else)"
"""The rest of a frame in which one class is labelled. It has no score. In brackets, which no class's name can have."""


class MaskMetric:
    """IoU over all the pixels of a split. The mean is over the classes present in the truth."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes = list(classes)
        # The last column counts predictions of classes that the truth does not have.
        self.confusion = np.zeros((len(classes), len(classes) + 1), np.int64)

    def add(self, truth: np.ndarray, mask: np.ndarray, mask_classes: Sequence[str]) -> None:
        columns = len(self.classes) + 1
        places = (index_of(name, self.classes) for name in mask_classes)
        table = np.array([columns - 1 if place is None else place for place in places], np.int32)
        pairs = truth.astype(np.int32) * columns + table[mask]
        counts = np.bincount(pairs.ravel(), minlength=(IGNORE + 1) * columns)
        self.confusion += counts.reshape(-1, columns)[: len(self.classes)]

    def result(self) -> dict[str, Any]:
        hits, present = self.confusion.diagonal(), self.confusion.sum(1)
        union = present + self.confusion.sum(0)[:-1] - hits
        scored = (i for i, name in enumerate(self.classes) if present[i] and name != ANYTHING_ELSE)
        iou = {self.classes[i]: 100 * float(hits[i] / union[i]) for i in scored}
        return {"miou": float(np.mean(list(iou.values()))) if iou else 0.0, "iou": iou}
