"""The one scoring loop: a model's answers on a split, and the tally that they go into."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from cl_ray.core.results import Answer, Route
from cl_ray.data.examples import Split
from cl_ray.metrics import headline
from cl_ray.metrics.detection import BoxMetric
from cl_ray.metrics.segmentation import MaskMetric
from cl_ray.models.base import Expert
from cl_ray.store import Objects
from cl_ray.store.objects import Pending

CHUNK = 8
ALL_DETECTIONS = 0.001
"""mAP ranks detections, so it wants the doubtful ones too."""
_Output = TypeVar("_Output")


def predict_split(
    split: Split, predict: Callable[[list[np.ndarray]], Sequence[_Output]], indices: Sequence[int] | None = None
) -> Iterator[tuple[int, Any, _Output]]:
    """Each example's index, its mask or boxes, and what `predict` made of its frame."""
    indices = range(len(split)) if indices is None else indices
    for first in range(0, len(indices), CHUNK):
        chunk = indices[first : first + CHUNK]
        for index, output in zip(chunk, predict([split.image(index) for index in chunk]), strict=True):
            yield index, split.truth(index), output


class Tally:
    """The metric that suits a split's labels and, if a router chose among `domains`, where the frames went."""

    def __init__(self, split: Split, domains: Sequence[str] = ()) -> None:
        self.metric: Any = (MaskMetric if split.has_masks else BoxMetric)(split.classes)
        self.frames, self.unknown = 0, 0
        self.routed_to = Counter(dict.fromkeys(domains, 0))

    def add(self, truth: Any, answer: Answer, classes: Sequence[str], route: Route | None = None) -> None:
        self.metric.add(truth, answer, classes)
        self.frames += 1
        if route and self.routed_to:
            self.routed_to[route.domain] += 1
            self.unknown += route.unknown

    def result(self) -> dict[str, Any]:
        score = {**self.metric.result(), "frames": self.frames}
        if self.routed_to:
            score |= {"unknown": 100 * self.unknown / self.frames, "routed_to": dict(self.routed_to)}
        return score


def score_expert(expert: Expert, split: Split) -> dict[str, Any]:
    tally = Tally(split)
    for _, truth, answer in predict_split(split, lambda frames: expert.predict(frames, ALL_DETECTIONS)):
        tally.add(truth, answer, expert.classes)
    return tally.result()


def interim_score(reload: Callable[[Objects], Expert], objects: Objects, split: Split) -> float:
    """Score a network in training as it would be served. `reload` saves it and loads it, and nothing is written."""
    return headline(score_expert(reload(Pending(objects.folder)), split)) or 0.0
