"""Fitting a specialist's arbitration to held-out frames, and counting its hits and false alarms."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cl_ray.config import SpecialistSettings
from cl_ray.core.boxes import CONFIDENCE, SAME_OBJECT, overlaps
from cl_ray.core.hardware import Hardware
from cl_ray.core.results import Detection
from cl_ray.data import Boxes
from cl_ray.data.examples import Split
from cl_ray.metrics.detection import Hits, match
from cl_ray.models.base import Expert
from cl_ray.models.scoring import predict_split
from cl_ray.models.yolo.arbitration import FLOOR, Arbitration, Likeness
from cl_ray.models.yolo.expert import YoloExpert
from cl_ray.models.yolo.specialists.expert import on_its_base
from cl_ray.models.yolo.specialists.second_look import Embedder
from cl_ray.store import Network, Objects

LOWEST_THRESHOLD = FLOOR
LOOK_ALIKE_SHARE = 0.01
"""A base class that covers this share of the new class's objects is a look-alike."""
FEWEST_DISPUTED = 20
"""With fewer objects on look-alikes, their spread is unknown and there is no second look."""
RECALL_WEIGHT = 2
"""The threshold maximises an F-score in which a missed object costs as much as this many false alarms."""


def calibrate(
    specialist: Network,
    objects: Objects,
    hardware: Hardware,
    settings: SpecialistSettings,
    labelled: Split,
    held_out: Split,
) -> Network:
    """`labelled` shows what the class looks like to frozen networks, so training frames do for that."""

    def ruled(rule: Arbitration) -> Network:
        return specialist.model_copy(update={"arbitration": rule.to_json()})

    rule = Arbitration(mode=settings.arbitration, thresholds=dict.fromkeys(specialist.classes, CONFIDENCE))
    if rule.mode != "fitted":
        return ruled(rule)
    alike, disputed = look_alikes(YoloExpert(specialist.root, objects, hardware), labelled)
    rule = replace(rule, look_alikes=alike)
    disputed = {label: boxes for label, boxes in disputed.items() if len(boxes) >= FEWEST_DISPUTED}
    if settings.second_look and disputed:
        specialist = specialist.model_copy(update={"embedder": (weights := Embedder.store(objects))})
        embedder = Embedder(weights, objects, hardware)
        seen = {n: [embedder.embed(labelled.image(i), [box])[0] for i, box in boxes] for n, boxes in disputed.items()}
        likeness = {label: _likeness(np.stack(rows), settings.second_look) for label, rows in seen.items()}
        rule = replace(rule, likeness=likeness)
    hits = count_hits(on_its_base(ruled(rule), objects, hardware), held_out, LOWEST_THRESHOLD)
    return ruled(replace(rule, thresholds={label: best_threshold(h) for label, h in hits.items()}))


def look_alikes(
    base: Expert, split: Split
) -> tuple[dict[str, tuple[str, ...]], dict[str, list[tuple[int, list[float]]]]]:
    """For each class: what the base calls it, and the frame and box of each object that the base finds too."""
    objects: Counter[str] = Counter()
    called: dict[str, Counter[str]] = {label: Counter() for label in split.classes}
    disputed: dict[str, list[tuple[int, list[float]]]] = {label: [] for label in split.classes}
    for frame, (truth, detections) in enumerate(_answers(base, split, CONFIDENCE)):
        for box, index, same in zip(
            truth.xyxy, truth.labels, overlaps(truth.xyxy, detections) >= SAME_OBJECT, strict=True
        ):
            objects[label := split.classes[index]] += 1
            called[label].update({detections[i].label for i in np.flatnonzero(same).tolist()})
            if same.any():
                disputed[label].append((frame, box.tolist()))
    alike = {
        label: tuple(sorted(name for name, count in names.items() if count >= LOOK_ALIKE_SHARE * objects[label]))
        for label, names in called.items()
    }
    return alike, disputed


def count_hits(expert: Expert, split: Split, confidence: float | None) -> dict[str, Hits]:
    return match(_answers(expert, split, confidence), split.classes)


def best_threshold(hits: Hits) -> float:
    if not hits.correct.any():
        return CONFIDENCE
    order = np.argsort(-hits.scores)
    weighted = hits.correct[order].cumsum() / (np.arange(1, len(order) + 1) + RECALL_WEIGHT * hits.objects)
    last = int(weighted.argmax())
    scores = [*hits.scores[order], LOWEST_THRESHOLD]
    # Halfway to the next detection: with a clean gap below it, the weakest hit seen is no place for the line.
    return round(float(scores[last] + scores[last + 1]) / 2, 4)


def _answers(expert: Expert, split: Split, confidence: float | None) -> Iterator[tuple[Boxes, Sequence[Detection]]]:
    for _, truth, answer in predict_split(split, lambda frames: expert.predict(frames, confidence)):
        assert isinstance(answer, list)
        yield truth, answer


def _likeness(embeddings: np.ndarray, doubted_share: float) -> Likeness:
    prototype = embeddings.mean(0) / np.linalg.norm(embeddings.mean(0))
    # Each object against the mean of the others, as a new one would be.
    others = embeddings.sum(0) - embeddings
    similarity = (embeddings * others).sum(1) / np.linalg.norm(others, axis=1)
    line, softness = float(np.quantile(similarity, doubted_share)), max(0.01, float(similarity.std()) / 4)
    return Likeness(prototype=tuple(prototype.astype(float).round(5)), line=line, softness=softness)
