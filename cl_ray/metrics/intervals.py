"""How sure a change of score is.

Neighbouring frames of a drive rise and fall together, so they are no independent evidence. The jackknife here leaves
out one long run of frames at a time, and Student's t allows for there being few runs.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cl_ray.core.results import Answer
from cl_ray.data.examples import Split
from cl_ray.metrics import per_class
from cl_ray.metrics.detection import BoxMetric
from cl_ray.metrics.segmentation import MaskMetric

Interval = list[float] | None
STUDENT_T = {4: 3.182, 5: 2.776, 6: 2.571}
"""Two-sided 95%, by the number of runs. Fewer frames than the least of these give no interval."""


class Jackknife:
    """Takes a split's answers in order, and scores it without each run of frames."""

    def __init__(self, split: Split) -> None:
        self._classes, self._frames, self._added = split.classes, len(split), 0
        runs = range(min(max(STUDENT_T), len(split)))
        self._masks = [MaskMetric(split.classes) for _ in runs] if split.has_masks else []
        self._boxes: list[list[tuple[Any, Any]]] = [[] for _ in runs]

    def add(self, truth: Any, answer: Answer, classes: Sequence[str]) -> None:
        run = self._added * len(self._boxes) // self._frames
        self._added += 1
        if isinstance(answer, np.ndarray):
            self._masks[run].add(truth, answer, classes)
        else:
            self._boxes[run].append((truth, answer))

    def replicates(self) -> list[dict[str, float]]:
        """Each class's score without each run."""
        return [per_class(self._without(run).result()) for run in range(len(self._boxes))]

    def _without(self, run: int) -> MaskMetric | BoxMetric:
        if self._masks:
            masks = MaskMetric(self._classes)
            masks.confusion = sum(each.confusion for each in self._masks) - self._masks[run].confusion
            return masks
        boxes = BoxMetric(self._classes)
        for frames in self._boxes[:run] + self._boxes[run + 1 :]:
            for truth, detections in frames:
                boxes.add(truth, detections)
        return boxes


def intervals_of_change(
    changes: Mapping[str, float], before: Jackknife, after: Jackknife
) -> tuple[Interval, dict[str, Interval]]:
    """For the mean of the classes' `changes`, and for each. A class that shows in only one run has no interval."""
    pairs = zip(before.replicates(), after.replicates(), strict=True)
    replicates = np.array([[new.get(c, np.nan) - old.get(c, np.nan) for c in changes] for old, new in pairs])
    if len(replicates) not in STUDENT_T or not changes:
        return None, dict.fromkeys(changes)
    whole = np.array(list(changes.values()))
    # All that is known of such a class's change comes from the run that is left out.
    overall = _interval(whole.mean(), np.nan_to_num(replicates).mean(1))
    return overall, {label: _interval(whole[i], replicates[:, i]) for i, label in enumerate(changes)}


def _interval(estimate: float, replicates: np.ndarray) -> Interval:
    margin = STUDENT_T[len(replicates)] * np.sqrt((len(replicates) - 1) * replicates.var())
    return None if np.isnan(margin) else [float(estimate - margin), float(estimate + margin)]


def verdict(interval: Interval) -> str:
    if interval is None:
        return "too few frames to tell"
    low, high = interval
    return "better" if low > 0 else "worse" if high < 0 else "the same" if low == high else "no clear change"
