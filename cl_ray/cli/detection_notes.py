"""What `train`, `add-domain`, `add-class` and `list` say about a detector's version, from its metrics."""

from collections.abc import Iterator, Sequence
from typing import Any

Metrics = dict[str, Any]
MOST_LISTED = 10
FEW_OBJECTS = 30


def detection_notes(metrics: Metrics) -> list[str]:
    """Sentences, each to follow the version's name."""
    parts = (_method, _counts, _ordinary_frames, _beside_previous, _condition, _cost_to_others)
    return [note for part in parts for note in part(metrics)]


def detection_counts(metrics: Metrics) -> str | None:
    """A new class in one line."""
    if not (counts := metrics.get("counts")):
        return None
    found = f"finds {counts['correct']} of {counts['objects']} ({_range(metrics['intervals']['recall'])})"
    if not (negatives := metrics.get("negatives", {})).get("held_out"):
        return f"{found}; false alarms not counted"
    return f"{found}; {_alarms(negatives['false_alarms'])} in {negatives['held_out']} ordinary frames"


def _method(metrics: Metrics) -> Iterator[str]:
    for label, names in metrics.get("look_alikes", {}).items():
        if names and (coverage := metrics.get("coverage", {}).get(label)):
            yield f"the base boxes {coverage:.0f}% of the objects labelled {label}, as {_either(names)}."
    if metrics.get("method") == "crops":
        yield "learned as a check on the crops of the base's boxes, without training."
    elif metrics.get("depth") is not None:
        check = ", and a check on the crops of its boxes" if metrics.get("method") == "both" else ""
        yield f"learned as a specialist of depth {metrics['depth']}{check}."


def _counts(metrics: Metrics) -> Iterator[str]:
    if "precision" not in metrics:
        return
    frames = f"on {metrics['frames']} {metrics['scored_on']} frame{'s' * (metrics['frames'] != 1)}"
    if not (counts := metrics.get("counts")):
        yield f"precision {metrics['precision']:.1f} and recall {metrics['recall']:.1f} {frames}."
        return
    precision, recall = (_range(metrics["intervals"][key]) for key in ("precision", "recall"))
    yield (
        f"{frames} it finds {counts['correct']} of {counts['objects']} objects (recall {recall}), and "
        f"{counts['correct']} of its {counts['found']} boxes are right (precision {precision}). "
        "The ranges are 95% intervals."
    )
    if counts["objects"] < FEW_OBJECTS:
        yield "so few objects say little. Label more in a validation split to know how good it is."


def _ordinary_frames(metrics: Metrics) -> Iterator[str]:
    negatives = metrics.get("negatives", {})
    if counted := negatives.get("held_out"):
        likely = f": expect one in {_range(negatives['interval'])} of such frames" if "interval" in negatives else ""
        yield f"{_alarms(negatives['false_alarms'])} in {counted} ordinary frames that were set apart{likely}."
    elif "method" in metrics:
        yield "false alarms were not counted. That takes --negatives with 60 frames, or 100 with --extend."
    if frames := metrics.get("condition_frames"):
        yield f"it also learned against the objects of {frames} frames of the store's conditions."
    if cautious := metrics.get("cautious"):
        yield (
            f"{_either(cautious)} has seen too few ordinary frames to know its look-alikes, so its threshold is "
            "cautious and it will miss more. Give it 60 frames or more from your cameras, with "
            "add-class --extend --negatives SOURCE."
        )
    if indistinct := metrics.get("indistinct"):
        yield (
            f"the crops of {_either(indistinct)} are hard to tell from its look-alikes, so it misses most objects to "
            "avoid false alarms. Add pictures in which it is large, or try specialist.second_look=0."
        )
    for frame in negatives.get("alarm_frames", ())[:MOST_LISTED]:
        yield f"review {frame}: it is counted as a false alarm, unless it does hold the class."
    for frame in (review := negatives.get("review", ()))[:MOST_LISTED]:
        yield f"review {frame}: it seems to hold the class, so it was left out."
    if len(review) > MOST_LISTED:
        yield f"{len(review) - MOST_LISTED} more frames were left out. --json lists them all."


def _beside_previous(metrics: Metrics) -> Iterator[str]:
    previous = metrics.get("previous", {})
    if old := previous.get("counts"):
        yield (
            f"old and new on those frames: mAP50-95 {previous['map']:.1f} and {metrics['map']:.1f}; objects found "
            f"{old['correct']} and {metrics['counts']['correct']}; wrong boxes {previous['false_alarms']} and "
            f"{metrics['false_alarms']}."
        )
    if own := metrics.get("own_crops"):
        yield f"old and new on the {own['count']} crops of it that it keeps: {own['before']} and {own['after']} pass."
    if alarms := previous.get("alarms"):
        which = "that were set apart" if metrics["negatives"]["held_out"] else "that the new version learned from"
        yield f"old and new on {alarms['frames']} negatives {which}: {alarms['before']} and {alarms['after']} alarms."


def _condition(metrics: Metrics) -> Iterator[str]:
    same_as = metrics.get("same_as", {})
    for label, theirs in metrics.get("starts_from", {}).items():
        if label in same_as:
            yield f"{label} has the same objects as the base's {theirs}: it starts from its weights, and replaces it."
        else:
            yield f"the base calls {label} {theirs}, so it starts from those weights."
    if before := metrics.get("ap_of_base"):
        changes = (f"{label} {ap:.1f} to {metrics['ap'].get(label, 0):.1f}" for label, ap in before.items())
        yield f"mAP50-95 of each class, from the base to this expert: {', '.join(changes)}."
    if kept := metrics.get("kept_by_base"):
        yield f"the base still answers for {', '.join(kept)}: held-out frames did not show that training beats it."


def _cost_to_others(metrics: Metrics) -> Iterator[str]:
    for label, counts in metrics.get("takes", {}).items():
        yield f"it takes {counts['taken']} of the {counts['had']} objects that {label} had in the frames compared."
    if "forgetting" in metrics:
        yield (
            f"Forgetting Measure {metrics['forgetting']:.2f}: the mAP50-95 of the base's classes went from "
            f"{metrics['base_map_before']:.2f} to {metrics['base_map_after']:.2f}."
        )
        by_loss = sorted(metrics.get("base_ap", {}).items(), key=lambda item: item[1][1] - item[1][0])
        if changes := [f"{label} {old:.1f} to {new:.1f}" for label, (old, new) in by_loss if old - new >= 0.1]:
            yield f"the classes that lost most: {', '.join(changes[:MOST_LISTED])}."


def _range(bounds: Sequence[float]) -> str:
    return f"{bounds[0]:.0f} to {bounds[1]:.0f}%"


def _alarms(count: int) -> str:
    return f"{count} false alarm{'s' * (count != 1)}"


def _either(names: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
