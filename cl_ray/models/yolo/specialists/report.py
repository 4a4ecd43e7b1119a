"""Measuring a new class in the system that will serve it, on frames that decided nothing."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from cl_ray.core.boxes import SAME_OBJECT, overlaps
from cl_ray.data.examples import Example, Split
from cl_ray.data.splitting import spread
from cl_ray.metrics.detection import BoxMetric, forgetting, interval, match
from cl_ray.models.base import Expert
from cl_ray.models.scoring import ALL_DETECTIONS, predict_split, score_expert
from cl_ray.models.yolo.arbitration import Arbitration
from cl_ray.models.yolo.specialists.calibration import answers
from cl_ray.models.yolo.specialists.learning import LearnedClass
from cl_ray.models.yolo.specialists.spec import SpecialistSpec
from cl_ray.store import Network

MOST_COMPARED = 64
Serve = Callable[[Network | None], Expert]
"""The whole system, with this specialist for the class or without the class."""


def report(
    spec: SpecialistSpec, learned: LearnedClass, previous: Network | None, serve: Serve, other_labels: Sequence[str]
) -> dict[str, Any]:
    """`other_labels` are those of the store's other new classes."""
    network, negatives = learned.network, learned.negatives
    system, rule = serve(network), Arbitration.from_json(network.arbitration)
    metrics: dict[str, Any] = learned.notes | {"thresholds": rule.thresholds, "look_alikes": rule.look_alikes}
    if split := spec.reported or spec.held_out:
        scored = system if learned.scored == network else serve(learned.scored)
        metrics |= _score(scored, learned.scored, split) | {"scored_on": "validation" if spec.reported else "held-out"}
    if spec.negatives:
        alarms = _alarms(system, network.classes, negatives.counted)
        metrics["negatives"] = {
            "trained_on": len(negatives.learned),
            "held_out": len(negatives.counted),
            "false_alarms": sum(alarms.values()),
            "alarm_frames": [negatives.names[image] for image in alarms],
            "interval": interval(len(alarms), len(negatives.counted)),
            "review": negatives.review,
        }
    if previous:
        old = serve(previous)
        metrics["previous"] = _score(old, previous, split) if split else {}
        if split:
            metrics["replaced"] = metrics["previous"]["map"]
        if spec.negatives:
            # Too few to set any apart are confirmed false alarms. What matters then is whether they are gone.
            frames = negatives.counted or negatives.learned
            before, after = (sum(_alarms(each, network.classes, frames).values()) for each in (old, system))
            metrics["previous"]["alarms"] = {"frames": len(frames), "before": before, "after": after}
    if other_labels:
        metrics["takes"] = _taken(serve(None), system, other_labels, (split or spec.train).plus(negatives.counted))
    if spec.base_data:
        metrics |= forgetting(*(score_expert(each, spec.base_data) for each in (serve(None), system)))
    return metrics


def _score(system: Expert, specialist: Network, split: Split) -> dict[str, Any]:
    thresholds = Arbitration.from_json(specialist.arbitration).thresholds
    metric, shown = BoxMetric(split.classes), []
    for truth, found in answers(system, split, ALL_DETECTIONS):
        metric.add(truth, found)
        shown.append((truth, [each for each in found if each.score >= thresholds.get(each.label, 1)]))
    hits = match(shown, split.classes).values()
    correct, claims = sum(int(each.correct.sum()) for each in hits), sum(len(each.correct) for each in hits)
    objects = sum(each.objects for each in hits)
    return metric.result() | {
        "frames": len(split),
        "precision": 100 * correct / max(1, claims),
        "recall": 100 * correct / max(1, objects),
        "false_alarms": claims - correct,
        "counts": {"correct": correct, "found": claims, "objects": objects},
        "intervals": {"precision": interval(correct, claims), "recall": interval(correct, objects)},
    }


def _alarms(system: Expert, classes: tuple[str, ...], frames: Sequence[Example]) -> Counter[str | bytes]:
    """By image, for those that have any."""
    pairs = zip(frames, answers(system, Split(classes, frames), None), strict=True)
    return Counter(frame.image for frame, (_, found) in pairs for each in found if each.label in classes)


def _taken(before: Expert, after: Expert, labels: Sequence[str], split: Split) -> dict[str, dict[str, int]]:
    """For each earlier class that loses objects in these frames: how many it `had`, and how many are `taken`."""

    def both(frames: list[Any]) -> list[Any]:
        return list(zip(before.predict(frames), after.predict(frames), strict=True))

    had, taken = Counter[str](), Counter[str]()
    for _, _, (old, new) in predict_split(split, both, spread(len(split), MOST_COMPARED).tolist()):
        for found in (found for found in old if found.label in labels):
            had[found.label] += 1
            same = [each for each in new if each.label == found.label]
            taken[found.label] += not (overlaps([found], same) >= SAME_OBJECT).any()
    return {label: {"had": had[label], "taken": count} for label, count in taken.items() if count}
