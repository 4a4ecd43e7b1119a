"""mIoU, mAP and box matching: arrays in, numbers out."""

from typing import Any

HEADLINE = {"segmentation": "miou", "detection": "map"}


def headline(scores: dict[str, Any]) -> float | None:
    return scores.get("miou", scores.get("map"))
