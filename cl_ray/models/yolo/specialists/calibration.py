"""Fitting a specialist's thresholds to held-out frames."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cl_ray.core.boxes import CONFIDENCE
from cl_ray.core.hardware import Hardware
from cl_ray.core.results import Detection
from cl_ray.data import Boxes
from cl_ray.data.examples import Split
from cl_ray.metrics.detection import Hits, match
from cl_ray.models.base import Expert
from cl_ray.models.scoring import predict_split
from cl_ray.models.yolo.arbitration import FLOOR, Arbitration
from cl_ray.models.yolo.specialists.expert import on_its_base
from cl_ray.store import Network, Objects

LOWEST_THRESHOLD = FLOOR
RECALL_WEIGHT = 2
"""The threshold maximises an F-score in which a missed object costs as much as this many false alarms."""


def with_rule(specialist: Network, rule: Arbitration) -> Network:
    return specialist.model_copy(update={"arbitration": rule.to_json()})


def held_out_hits(
    specialist: Network, rule: Arbitration, objects: Objects, hardware: Hardware, held_out: Split
) -> dict[str, Hits]:
    """Of the claims that would stand at the lowest threshold."""
    lenient = replace(rule, thresholds=dict.fromkeys(specialist.classes, LOWEST_THRESHOLD))
    expert = on_its_base(with_rule(specialist, lenient), objects, hardware)
    return match(answers(expert, held_out, None), held_out.classes)


def best_threshold(hits: Hits) -> float:
    if not hits.correct.any():
        return CONFIDENCE
    order = np.argsort(-hits.scores)
    weighted = hits.correct[order].cumsum() / (np.arange(1, len(order) + 1) + RECALL_WEIGHT * hits.objects)
    last = int(weighted.argmax())
    scores = [*hits.scores[order], LOWEST_THRESHOLD]
    # Halfway to the next detection: with a clean gap below it, the weakest hit seen is no place for the line.
    return round(float(scores[last] + scores[last + 1]) / 2, 4)


def answers(expert: Expert, split: Split, confidence: float | None) -> Iterator[tuple[Boxes, Sequence[Detection]]]:
    for _, truth, answer in predict_split(split, lambda frames: expert.predict(frames, confidence)):
        assert isinstance(answer, list)
        yield truth, answer
