"""Scoring one expert on one split."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cl_ray.evaluation.metrics import BoxMetric, MaskMetric
from cl_ray.experts.base import Answer, Expert
from cl_ray.training.lesson import Split

CHUNK = 8
ALL_DETECTIONS = 0.001
"""mAP ranks detections, so it wants the doubtful ones too."""


class Tally:
    """The metric that suits a split's labels."""

    def __init__(self, split: Split) -> None:
        self.split = split
        self.masks = any(example.dataset and example.dataset.task == "segmentation" for example in split.examples)
        self.metric: Any = (MaskMetric if self.masks else BoxMetric)(split.classes)

    def truth(self, index: int) -> Any:
        return self.split.mask(index) if self.masks else self.split.boxes(index)

    def add(self, truth: Any, answer: Answer, classes: Sequence[str]) -> None:
        self.metric.add(truth, answer, classes)

    def result(self) -> dict[str, Any]:
        return {**self.metric.result(), "frames": len(self.split)}


def chunks(split: Split) -> Iterator[tuple[range, list[np.ndarray]]]:
    for first in range(0, len(split), CHUNK):
        indices = range(first, min(first + CHUNK, len(split)))
        yield indices, [split.image(index) for index in indices]


def score_expert(expert: Expert, split: Split) -> dict[str, Any]:
    tally = Tally(split)
    for indices, frames in chunks(split):
        for index, answer in zip(indices, expert.predict(frames, ALL_DETECTIONS), strict=True):
            tally.add(tally.truth(index), answer, expert.classes)
    return tally.result()
