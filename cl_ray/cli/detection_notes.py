"""What `train`, `add-domain`, `add-class` and `list` say about a detector's version, from its metrics."""

from typing import Any


def detection_notes(metrics: dict[str, Any]) -> list[str]:
    if "precision" not in metrics:
        return []
    notes = [
        f"precision {metrics['precision']:.1f} and recall {metrics['recall']:.1f} at its threshold, with "
        f"{metrics['false_alarms']} false alarms on {metrics['frames']} {metrics['scored_on']} frames.",
        f"its private copy of the base starts at: {metrics['depth']}.",
    ]
    if negatives := metrics.get("negatives"):
        notes.append(f"{negatives['false_alarms']} false alarms on {negatives['held_out']} held-out ordinary frames.")
        notes += [f"review {frame}: it seems to hold the class, so it was left out." for frame in negatives["review"]]
    if "forgetting" in metrics:
        notes.append(
            f"Forgetting Measure {metrics['forgetting']:.2f}: the base's mAP50-95 went from "
            f"{metrics['base_map_before']:.2f} to {metrics['base_map_after']:.2f}."
        )
    return notes
